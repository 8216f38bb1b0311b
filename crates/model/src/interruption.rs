//! Events that a cloud announces, such as a spot interruption or scheduled maintenance.

use crate::Name;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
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

impl InterruptionKind {
    pub const ALL: [Self; 10] = [
        Self::SpotInterrupted,
        Self::RebalanceRecommended,
        Self::Stopping,
        Self::Terminating,
        Self::ReservationInterrupted,
        Self::ScheduledChange,
        Self::StatusCheckFailed,
        Self::ReservationExpiring,
        Self::ZonalShiftActive,
        Self::ZonalShiftCleared,
    ];

    pub fn deletes_claim(self) -> bool {
        !matches!(self, Self::RebalanceRecommended | Self::ZonalShiftActive | Self::ZonalShiftCleared)
    }

    pub fn event_reason(self) -> &'static str {
        self.words().0
    }

    pub fn metric_label(self) -> &'static str {
        self.words().1
    }

    pub fn description(self) -> &'static str {
        self.words().2
    }

    /// Event reasons and metric labels are Karpenter's, where it has one.
    fn words(self) -> (&'static str, &'static str, &'static str) {
        use InterruptionKind::*;
        match self {
            SpotInterrupted => ("SpotInterrupted", "spot_interrupted", "the spot instance is being taken back"),
            RebalanceRecommended => {
                ("SpotRebalanceRecommendation", "rebalance_recommendation", "the spot instance may soon be taken back")
            }
            Stopping => ("InstanceStopping", "instance_stopped", "the instance is stopping"),
            Terminating => ("InstanceTerminating", "instance_terminated", "the instance is terminating"),
            ReservationInterrupted => (
                "CapacityReservationInstanceInterrupted",
                "capacity_reservation_interrupted",
                "the owner of the reservation is taking the instance back",
            ),
            ScheduledChange => ("InstanceUnhealthy", "scheduled_change", "the instance is due for maintenance"),
            StatusCheckFailed => ("InstanceUnhealthy", "instance_status", "the instance keeps failing a status check"),
            ReservationExpiring => {
                ("CapacityReservationExpiring", "capacity_reservation_expiring", "the reservation is about to end")
            }
            ZonalShiftActive => ("ZonalShiftActive", "zonal_shift", "nothing launches in the zone during its shift"),
            ZonalShiftCleared => ("ZonalShiftCleared", "zonal_shift", "the shift away from the zone has ended"),
        }
    }
}
