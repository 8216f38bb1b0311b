//! When to solve.

use dovetail_model::{SignedDuration, Timestamp};
use dovetail_planner::timing::after;

use crate::settings::Settings;

#[derive(Debug, Default)]
pub(super) struct Batch {
    /// When the batch's first and latest pods came.
    arrivals: Option<(Timestamp, Timestamp)>,
    /// When pods that were solved before deserve another try.
    retry: Option<Timestamp>,
    urgent: bool,
}

impl Batch {
    pub(super) fn add_pod(&mut self, now: Timestamp) {
        self.arrivals = Some((self.arrivals.map_or(now, |(first, _)| first), now));
    }

    pub(super) fn retry_within(&mut self, delay: SignedDuration, now: Timestamp) {
        self.retry_by(after(now, delay));
    }

    pub(super) fn retry_by(&mut self, time: Timestamp) {
        self.retry = Some(self.retry.map_or(time, |earlier| earlier.min(time)));
    }

    pub(super) fn close_now(&mut self) {
        self.urgent = true;
    }

    /// A retry waits for an open batch: cutting that short would pack its pods worse.
    pub(super) fn due(&self, settings: &Settings) -> Option<Timestamp> {
        match self.arrivals {
            _ if self.urgent => Some(Timestamp::MIN),
            Some((first, latest)) => Some(after(latest, settings.batch_idle).min(after(first, settings.batch_max))),
            None => self.retry,
        }
    }
}
