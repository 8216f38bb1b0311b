//! Which attempt to launch a claim comes next, and whether an earlier one may have left an instance.
//!
//! An attempt is on the claim before it is sent, and gives way to the next only when it has certainly launched
//! nothing. So at most one attempt is ever in doubt, and a restart finds it.

use dovetail_model::conditions::LAUNCHED;
use dovetail_model::{Attempt, Claim, Labels, LaunchError, Timestamp, keys};
use dovetail_planner::timing::after;

use crate::request::Outcome;
use crate::runtime::{ClaimDraft, Context};

#[derive(Debug, Default)]
pub(super) struct Attempts {
    /// The highest attempt that may have reached the cloud.
    sent: u32,
    /// The highest attempt that certainly launched nothing.
    refused: u32,
    /// The latest time at which an instance may have been created.
    in_doubt_since: Option<Timestamp>,
    /// A termination has found the instance, so the cloud no longer lags.
    has_been_seen: bool,
    /// The annotations that a launch returned, until the claim has recorded them.
    pub(super) annotations: Labels,
}

impl Attempts {
    /// An earlier process may have sent the attempt of any unlaunched claim, up to this moment.
    pub(super) fn after_restart(claim: &Claim, now: Timestamp) -> Self {
        Self { sent: recorded(claim), in_doubt_since: Some(now), ..Self::default() }
    }

    /// The attempt to send. `None` until the claim records it.
    pub(super) fn next(&self, claim: &mut ClaimDraft<'_>) -> Option<Attempt> {
        let recorded = recorded(claim.seen);
        let number = recorded.max(self.sent).max(self.refused.saturating_add(1));
        claim.wanted.meta.annotations.insert(keys::LAUNCH_ATTEMPT.into(), number.to_string().into());
        (number == recorded).then_some(Attempt { number, may_be_repeat: number == self.sent })
    }

    pub(super) fn finished(&mut self, attempt: Attempt, outcome: &Outcome, now: Timestamp) {
        match outcome {
            Outcome::LaunchFailed(LaunchError::ClassNotReady(_)) => return,
            Outcome::LaunchFailed(error) if error.launched_nothing() => {
                (self.refused, self.in_doubt_since) = (attempt.number, None);
            }
            _ => self.in_doubt_since = Some(now),
        }
        if let Outcome::Launched(launch) = outcome {
            self.annotations = launch.annotations.clone();
        }
        self.sent = attempt.number;
    }

    /// Whether the answer to a termination shows that the claim has no instance, now or later.
    pub(super) fn shows_end(&mut self, cx: &Context<'_>, claim: &Claim, outcome: &Outcome) -> bool {
        self.has_been_seen |= *outcome == Outcome::Terminating;
        let launched = self.in_doubt_since.or(claim.status.conditions.true_since(LAUNCHED));
        let would_show = launched.is_none_or(|launched| after(launched, cx.settings.cloud.visibility_lag) <= cx.now);
        *outcome == Outcome::Terminated || (*outcome == Outcome::NotFound && (self.has_been_seen || would_show))
    }
}

fn recorded(claim: &Claim) -> u32 {
    claim.meta.annotations.get(keys::LAUNCH_ATTEMPT).and_then(|text| text.parse().ok()).unwrap_or(0)
}
