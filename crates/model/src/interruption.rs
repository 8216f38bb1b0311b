//! Events that a cloud announces, such as a spot interruption or scheduled maintenance.

use crate::Name;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interruption {
    /// An instance's ID, which is the last segment of its provider ID, unless the kind says otherwise.
    pub subject: Name,
    pub kind: InterruptionKind,
}

/// Each kind causes the claim to be deleted, unless its comment says otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InterruptionKind {
    /// A spot instance is being reclaimed. Its offering also backs off.
    SpotInterrupted,
    /// Causes only a Kubernetes Event.
    RebalanceRecommended,
    /// The instance is stopping or stopped.
    Stopping,
    /// The instance is shutting down or terminated.
    Terminating,
    /// The reservation's owner takes the instance back. Its offering backs off too.
    ReservationInterrupted,
    /// Maintenance or retirement is scheduled.
    ScheduledChange,
    /// A status check has failed for long enough. The node is terminated at once, ignoring PodDisruptionBudgets.
    StatusCheckFailed,
    /// The subject is the ID of a reservation whose instances will be terminated. Every claim in it is deleted.
    ReservationExpiring,
    /// The subject is a zone's name. Causes only a Kubernetes Event, on each pool that has a node there.
    ZonalShiftActive,
    /// A zonal shift has ended. It is handled like `ZonalShiftActive`.
    ZonalShiftCleared,
}
