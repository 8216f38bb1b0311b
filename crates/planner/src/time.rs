//! Arithmetic on times that come from cluster data, and so may be anything.

use dovetail_model::{SignedDuration, Timestamp};

pub(crate) const fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

pub(crate) const fn minutes(count: i64) -> SignedDuration {
    SignedDuration::from_mins(count)
}

/// Saturates where `+` would panic.
pub(crate) fn after(time: Timestamp, span: SignedDuration) -> Timestamp {
    time.checked_add(span).unwrap_or(if span.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}

/// The time as the API server will give it back.
pub(crate) fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

/// A delay that doubles with each failure.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Backoff {
    pub(crate) first: SignedDuration,
    pub(crate) longest: SignedDuration,
}

impl Backoff {
    pub(crate) fn delay(self, failures: u32) -> SignedDuration {
        self.first.saturating_mul(1 << failures.saturating_sub(1).min(30)).min(self.longest)
    }
}
