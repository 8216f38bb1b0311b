//! How long kube-scheduler gets to bind the pods that have room.

use dovetail_model::Timestamp;
use dovetail_planner::timing::after;

use crate::timing::{LONGEST_BINDING_WAIT, SCHEDULER_IDLE, SHORTEST_BINDING_WAIT};

/// kube-scheduler has one queue for all nodes, so a planned pod that binds anywhere shows that it makes progress.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct BindingProgress {
    latest: Timestamp,
}

impl BindingProgress {
    pub(super) fn record(&mut self, now: Timestamp) {
        self.latest = now;
    }

    /// When to stop waiting for pods that have had room since `start`. The time moves on while other pods bind.
    pub(crate) fn deadline(self, start: Timestamp) -> Timestamp {
        after(self.latest, SCHEDULER_IDLE)
            .clamp(after(start, SHORTEST_BINDING_WAIT), after(start, LONGEST_BINDING_WAIT))
    }
}
