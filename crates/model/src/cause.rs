//! Why a claim is deleted.

use std::fmt;

use crate::{Claim, DisruptionReason, InterruptionKind, keys};

/// The first nine are the causes of operations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Empty,
    Underutilized,
    Drifted,
    /// Its `expireAfter` has run out, or soon will.
    Expired,
    /// The node had no room for a DaemonSet's pod.
    Resized,
    /// Pods do not become Ready on the node, and its rollout has halted for that.
    RolledBack,
    /// Node repair.
    Unhealthy,
    /// Pending pods can run only on the node, so some of its other pods move. The claim is never deleted for this.
    Crowded,
    /// Some pods move off the spot node, to make up their floors of on-demand replicas. It stays too.
    BelowFloor,
    /// A static pool has more nodes than `replicas`.
    Overprovisioned,
    /// The claim was a replacement, and its move was undone before the node came up.
    Spare,
    /// The claim was launched for a gang or a ProvisioningRequest, whose other nodes cannot be had.
    GangIncomplete,
    OutOfCapacity,
    ClassNotReady,
    LaunchTimeout,
    /// The launch kept failing, and the claim's pods have been planned again.
    LaunchStalled,
    RegistrationTimeout,
    InitializationTimeout,
    NodeDeleted,
    InstanceGone,
    Interrupted(InterruptionKind),
}

/// Each cause but an interruption, with its name in metrics and annotations, and its description.
const CAUSES: [(Cause, &str, &str); 20] = [
    (Cause::Empty, "empty", "its node is empty"),
    (Cause::Underutilized, "underutilized", "its pods fit better on other nodes"),
    (Cause::Drifted, "drifted", "it has drifted"),
    (Cause::Expired, "expired", "its expireAfter is running out"),
    (Cause::Resized, "resized", "it has no room for a DaemonSet's pod"),
    (Cause::RolledBack, "rolled_back", "its pods do not become Ready, and its rollout has halted"),
    (Cause::Unhealthy, "unhealthy", "its node is unhealthy"),
    (Cause::Crowded, "crowded", "pods that can run nowhere else need room on it"),
    (Cause::BelowFloor, "below_floor", "pods on it should run on demand"),
    (Cause::Overprovisioned, "overprovisioned", "its pool has more nodes than replicas"),
    (Cause::Spare, "spare", "the move that it was bought for has been undone"),
    (Cause::GangIncomplete, "gang_incomplete", "the rest of the gang that it was bought for has no place"),
    (Cause::OutOfCapacity, "insufficient_capacity", "there is no capacity for it"),
    (Cause::ClassNotReady, "nodeclass_not_ready", "its node class is not ready"),
    (Cause::LaunchTimeout, "launch_timeout", "it did not launch in time"),
    (Cause::LaunchStalled, "launch_stalled", "its launch keeps failing, and its pods are planned again"),
    (Cause::RegistrationTimeout, "registration_timeout", "its node did not join in time"),
    (Cause::InitializationTimeout, "initialization_timeout", "its node did not become usable in time"),
    (Cause::NodeDeleted, "node_deleted", "its Node was deleted"),
    (Cause::InstanceGone, "instance_gone", "its instance no longer exists"),
];

impl Cause {
    /// Whether the nodes are replaced at any price, where consolidation must save.
    pub fn replaces(self) -> bool {
        matches!(self, Self::Drifted | Self::Expired | Self::Resized | Self::RolledBack | Self::Unhealthy)
    }

    /// Whether a move takes only some pods off its sources, which then stay.
    pub fn keeps_source(self) -> bool {
        matches!(self, Self::Crowded | Self::BelowFloor)
    }

    /// Whether Dovetail chose to remove the node, as opposed to reacting to a failure or to someone else.
    pub fn is_voluntary(self) -> bool {
        (self.replaces() && self != Self::Unhealthy)
            || self.keeps_source()
            || matches!(self, Self::Empty | Self::Underutilized | Self::Spare | Self::Overprovisioned)
    }

    /// The reason whose budgets a voluntary disruption spends.
    pub fn budget_reason(self) -> DisruptionReason {
        match self {
            Self::Empty => DisruptionReason::Empty,
            Self::Unhealthy => DisruptionReason::Unhealthy,
            _ if self.replaces() => DisruptionReason::Drifted,
            _ => DisruptionReason::Underutilized,
        }
    }

    /// The name that metrics and annotations use.
    pub fn as_str(self) -> &'static str {
        self.words().0
    }

    pub fn parse(name: &str) -> Option<Self> {
        let interruptions = InterruptionKind::ALL.into_iter().map(Self::Interrupted);
        CAUSES.iter().map(|(cause, ..)| *cause).chain(interruptions).find(|cause| cause.as_str() == name)
    }

    /// The cause that a deleted claim records. A claim that someone else deleted has none.
    pub fn stored_on(claim: &Claim) -> Option<Self> {
        Self::parse(claim.meta.annotations.get(keys::DELETION_CAUSE)?)
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Interrupted(kind) => (kind.metric_label(), kind.description()),
            _ => CAUSES.iter().find(|(cause, ..)| *cause == self).map_or(("", ""), |(_, name, text)| (*name, *text)),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.words().1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_that_deletes_a_claim_is_read_back_as_it_was_stored() {
        let interruptions = InterruptionKind::ALL.into_iter().filter(|kind| kind.deletes_claim());
        for cause in CAUSES.iter().map(|(cause, ..)| *cause).chain(interruptions.map(Cause::Interrupted)) {
            assert_eq!(Cause::parse(cause.as_str()), Some(cause));
        }
        assert_eq!(Cause::parse(""), None);
    }
}
