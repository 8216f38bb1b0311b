//! How long kube-scheduler gets to bind the pods that have room. Giving up on one that is only slow buys twice.

use dovetail_model::{SignedDuration, Timestamp};

use crate::time::{after, minutes, seconds};

const SHORTEST_WAIT: SignedDuration = seconds(30);
const LONGEST_WAIT: SignedDuration = minutes(3);
/// With no binding for this long, its queue is done. Its own back-off is at most 10 s.
const LULL: SignedDuration = seconds(15);

/// There is one queue for all nodes, so a planned pod that binds anywhere shows that it moves.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Arrivals {
    latest: Timestamp,
}

impl Arrivals {
    pub(super) fn record(&mut self, now: Timestamp) {
        self.latest = now;
    }

    /// When to stop waiting for pods that have had room since `start`. It moves on while others arrive.
    pub(crate) fn deadline(self, start: Timestamp) -> Timestamp {
        after(self.latest, LULL).clamp(after(start, SHORTEST_WAIT), after(start, LONGEST_WAIT))
    }
}
