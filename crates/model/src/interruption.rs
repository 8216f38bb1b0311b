//! What a cloud announces of its own accord.

use crate::Name;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interruption {
    /// An instance's ID, which is the last segment of its provider ID, unless the kind says otherwise.
    pub subject: Name,
    pub kind: InterruptionKind,
}

/// Each deletes the claim, unless it says otherwise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InterruptionKind {
    /// Its offering backs off too.
    SpotInterrupted,
    /// Only an event.
    RebalanceRecommended,
    /// Stopping or stopped.
    Stopping,
    /// Shutting down or terminated.
    Terminating,
    /// The reservation's owner takes the instance back. Its offering backs off too.
    ReservationInterrupted,
    /// Maintenance or retirement lies ahead.
    ScheduledChange,
    /// A check has failed for long enough. The node ends at once, whatever its pods' budgets say.
    StatusCheckFailed,
    /// The subject is the ID of a reservation whose instances will be ended. It concerns every claim in it.
    ReservationExpiring,
    /// The subject is a zone's name. Only an event, on the pools that have a node there.
    ZonalShiftActive,
    /// Likewise.
    ZonalShiftCleared,
}
