//! From a claim to an instance. The provider makes each attempt idempotent, so one in doubt is simply sent again.

use dovetail_model::{Attempt, Claim, Instance, Kind, LaunchError, SignedDuration};

use super::{Memo, memo_of};
use crate::conditions::LAUNCHED;
use crate::context::Context;
use crate::draft::{ClaimDraft, has_finalizer, set_finalizer};
use crate::memory::Memory;
use crate::provisioning::{offerings_of, offerings_within};
use crate::time::{after, minutes};
use crate::{Cause, DecisionKind, Outcome, Request};

const TIMEOUT: SignedDuration = minutes(5);
/// How long pods wait for a launch that fails or hangs, before they are planned on something else.
const PATIENCE: SignedDuration = minutes(1);

pub(super) fn run(cx: &mut Context<'_>, memo: &mut Memo, claim: &mut ClaimDraft<'_>) -> Option<Cause> {
    let seen = claim.seen;
    set_finalizer(&mut claim.wanted.meta, true);
    if seen.is_launched() {
        memo.instance = None;
        claim.conditions().affirm(LAUNCHED);
        return None;
    }
    if let Some(instance) = &memo.instance {
        record(claim, instance);
        claim.wanted.meta.annotations.extend(memo.attempts.annotations.clone());
        if is_in_use(cx, instance) {
            cx.poll(PATIENCE);
            return None;
        }
    }
    // Both limits need an attempt by this process: after a crash, the instance may well exist.
    let stalled = cx.reached(after(*memo.first_launch.get_or_insert(cx.now), PATIENCE));
    if (stalled || memo.launch_error.is_some()) && cx.reached(after(seen.meta.created, TIMEOUT)) {
        return Some(Cause::LaunchTimeout);
    }
    if stalled && cx.cluster.planned_pods(seen).next().is_some() {
        return Some(Cause::LaunchStalled);
    }
    if memo.instance.is_some() {
        return None;
    }
    let attempt = memo.attempts.next(claim).filter(|_| has_finalizer(&seen.meta))?;
    if let Some(error) = &memo.launch_error {
        claim.conditions().set(LAUNCHED, None, "LaunchFailed", error);
    }
    memo.is_queued = memo.launch_error.is_none();
    cx.send(Request::Launch { claim: Box::new(seen.clone()), attempt });
    None
}

/// Until the claim records its instance, it has no Node to drain, so giving it up would end these pods abruptly.
fn is_in_use(cx: &Context<'_>, instance: &Instance) -> bool {
    let node = cx.cluster.node_with_provider_id(&instance.provider_id);
    node.is_some_and(|node| cx.cluster.pods_on(&node.meta.name).any(|pod| pod.is_movable()))
}

fn record(claim: &mut ClaimDraft<'_>, instance: &Instance) {
    let Claim { meta, status, .. } = &mut claim.wanted;
    // Later ones win.
    let layers = [claim.seen.known_labels(), instance.labels.clone(), claim.seen.meta.labels.clone()];
    meta.labels = layers.into_iter().flatten().collect();
    status.provider_id = Some(instance.provider_id.clone());
    status.image_id = instance.image.clone();
    status.capacity = instance.capacity.clone();
    status.allocatable = instance.allocatable.clone();
    claim.conditions().affirm(LAUNCHED);
}

pub(crate) fn launch_finished(
    cx: &mut Context<'_>,
    memory: &mut Memory,
    claim: &Claim,
    attempt: Attempt,
    outcome: Outcome,
) {
    let shortages = match &outcome {
        Outcome::Launched(launch) => &launch.shortages[..],
        Outcome::LaunchFailed(LaunchError::OutOfCapacity(shortages) | LaunchError::Refused { shortages, .. }) => {
            shortages
        }
        _ => &[],
    };
    let tried = offerings_within(cx.cluster, claim, shortages);
    if let Outcome::LaunchFailed(LaunchError::OutOfCapacity(_)) = &outcome {
        // Unless something that the claim allows backs off, the next plan would be the same one.
        let allowed = offerings_of(cx.cluster, claim);
        if !allowed.iter().any(|offering| tried.contains(offering)) {
            memory.provisioner.stock.failed(allowed, cx.now);
        }
    }
    if !tried.is_empty() {
        memory.provisioner.stock.failed(tried, cx.now);
    }
    if matches!(outcome, Outcome::Launched(_)) {
        // A cloud launches only so many a second. A claim in a queue that moves has not stalled.
        memory.machines.values_mut().filter(|memo| memo.is_queued).for_each(|memo| memo.first_launch = Some(cx.now));
    }
    let Some(memo) = memo_of(cx, memory, &claim.meta.name, &claim.meta.uid) else { return };
    memo.is_queued = false;
    memo.attempts.finished(attempt, &outcome, cx.now);
    match outcome {
        Outcome::Launched(launch) => {
            memo.instance = Some(Box::new(launch.instance));
            // Recording it gets as long as launching it did.
            memo.first_launch = Some(cx.now);
            memo.launch_error = None;
        }
        Outcome::LaunchFailed(LaunchError::OutOfCapacity(offerings)) => {
            memo.removal.get_or_insert(Cause::OutOfCapacity);
            cx.tell(Kind::NodeClaim, &claim.meta, DecisionKind::OutOfCapacity { offerings });
        }
        Outcome::LaunchFailed(LaunchError::NoRoom(cause)) => {
            memo.removal.get_or_insert(Cause::OutOfCapacity);
            cx.tell(Kind::NodeClaim, &claim.meta, DecisionKind::NoRoom(cause));
        }
        Outcome::LaunchFailed(LaunchError::ClassNotReady(_)) => {
            memo.removal.get_or_insert(Cause::ClassNotReady);
        }
        Outcome::LaunchFailed(LaunchError::Other(error) | LaunchError::Refused { cause: error, .. })
        | Outcome::Failed(error)
        | Outcome::Forbidden(error) => {
            memo.launch_error = Some(error);
        }
        _ => {}
    }
}
