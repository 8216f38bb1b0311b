//! Which replica acts. The rules and timings are those of Karpenter's Lease, so the two can share it.
//!
//! Times here are a replica's own, from a steady clock. The times on the Lease are only compared with each other, so
//! clocks that disagree do no harm.

use dovetail_model::{Name, SignedDuration, Timestamp};
use dovetail_planner::timing::after;

use crate::timing::{LEASE_DURATION, RENEW_DEADLINE, RENEW_PERIOD, STANDBY_PERIOD};

/// What a Lease says.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lease {
    /// Empty once it has been released.
    pub holder: Name,
    pub renewed: Option<Timestamp>,
    pub duration: SignedDuration,
}

/// What to do about a Lease that has just been read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeaseAction {
    Wait,
    /// Name this replica as its holder, on the condition that it has not changed.
    Write,
    /// Another replica has taken it from this one, which must stop for good.
    StepDown,
}

#[derive(Debug)]
pub struct Election {
    identity: Name,
    /// The last state of the Lease, and when it was first seen.
    seen: Option<(Lease, Timestamp)>,
    has_won: bool,
}

impl Election {
    pub const DURATION: SignedDuration = LEASE_DURATION;

    pub fn new(identity: Name) -> Self {
        Self { identity, seen: None, has_won: false }
    }

    /// `None` is a Lease that does not exist. Deleting one does not end its holder's term.
    pub fn read(&mut self, lease: Option<Lease>, now: Timestamp) -> LeaseAction {
        if let Some(lease) = lease.filter(|lease| self.seen.as_ref().is_none_or(|(last, _)| last != lease)) {
            self.seen = Some((lease, now));
        }
        match &self.seen {
            Some((lease, _)) if lease.holder.is_empty() || lease.holder == self.identity => LeaseAction::Write,
            Some(_) if self.has_won => LeaseAction::StepDown,
            Some((lease, since)) if now < after(*since, lease.duration) => LeaseAction::Wait,
            _ => LeaseAction::Write,
        }
    }

    /// A write that was sent at this time has succeeded. Returns until when this replica may act.
    pub fn written(&mut self, sent: Timestamp) -> Timestamp {
        (self.has_won, self.seen) = (true, None);
        after(sent, RENEW_DEADLINE)
    }

    /// How long to wait before reading the Lease again.
    pub fn pause(&self) -> SignedDuration {
        if self.has_won { RENEW_PERIOD } else { STANDBY_PERIOD }
    }
}
