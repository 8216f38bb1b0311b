//! Why claims are deleted.

use std::fmt;

use dovetail_model::InterruptionKind;

use crate::interruption::words;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Empty,
    /// A move has drained it.
    Underutilized,
    Drifted,
    /// At its deadline, or by a move ahead of it.
    Expired,
    /// It had no room for a daemon.
    Resized,
    /// Node repair.
    Unhealthy,
    /// Its static pool has more nodes than `replicas`.
    Overprovisioned,
    /// The move that it was bought for was undone before it came up.
    Spare,
    OutOfCapacity,
    ClassNotReady,
    LaunchTimeout,
    /// Its launch kept failing, and its pods have been given to other claims.
    LaunchStalled,
    RegistrationTimeout,
    InitializationTimeout,
    NodeDeleted,
    InstanceGone,
    Interrupted(InterruptionKind),
}

impl Cause {
    pub fn is_voluntary(self) -> bool {
        matches!(
            self,
            Self::Empty
                | Self::Underutilized
                | Self::Spare
                | Self::Drifted
                | Self::Expired
                | Self::Resized
                | Self::Overprovisioned
        )
    }

    /// For a metric's label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Underutilized => "underutilized",
            Self::Drifted => "drifted",
            Self::Expired => "expired",
            Self::Resized => "resized",
            Self::Unhealthy => "unhealthy",
            Self::Overprovisioned => "overprovisioned",
            Self::Spare => "spare",
            Self::OutOfCapacity => "insufficient_capacity",
            Self::ClassNotReady => "nodeclass_not_ready",
            Self::LaunchTimeout => "launch_timeout",
            Self::LaunchStalled => "launch_stalled",
            Self::RegistrationTimeout => "registration_timeout",
            Self::InitializationTimeout => "initialization_timeout",
            Self::NodeDeleted => "node_deleted",
            Self::InstanceGone => "instance_gone",
            Self::Interrupted(kind) => words(kind).metric_label,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "its node is empty",
            Self::Underutilized => "its pods have been moved",
            Self::Drifted => "it has drifted",
            Self::Expired => "its expireAfter is running out",
            Self::Resized => "it has no room for a DaemonSet's pod",
            Self::Unhealthy => "its node is unhealthy",
            Self::Overprovisioned => "its pool has more nodes than replicas",
            Self::Spare => "the move that it was bought for has been undone",
            Self::OutOfCapacity => "there is no capacity for it",
            Self::ClassNotReady => "its node class is not ready",
            Self::LaunchTimeout => "it did not launch in time",
            Self::LaunchStalled => "its launch keeps failing, and its pods are planned again",
            Self::RegistrationTimeout => "its node did not join in time",
            Self::InitializationTimeout => "its node did not become usable in time",
            Self::NodeDeleted => "its Node was deleted",
            Self::InstanceGone => "its instance no longer exists",
            Self::Interrupted(kind) => words(*kind).text,
        })
    }
}
