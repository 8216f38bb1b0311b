//! Exponential back-off by key.

use std::collections::BTreeMap;

use dovetail_model::{SignedDuration, Timestamp};
use dovetail_planner::timing::after;

use crate::timing::{Delays, QUICK_POLL};

#[derive(Debug)]
pub(crate) struct Backoff<K> {
    entries: BTreeMap<K, BackoffEntry>,
    next_cleanup: Timestamp,
}

#[derive(Debug, Default)]
struct BackoffEntry {
    failures: u32,
    last_failure: Option<Timestamp>,
    until: Timestamp,
    /// From then on, earlier failures no longer count.
    forgotten: Timestamp,
}

impl<K> Default for Backoff<K> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), next_cleanup: Timestamp::MIN }
    }
}

impl<K: Ord> Backoff<K> {
    /// Counts a failure and returns the delay. A failure during a delay has the same cause, and is not counted.
    pub(crate) fn fail(&mut self, key: K, delays: Delays, now: Timestamp) -> Option<SignedDuration> {
        self.fail_attempt(key, delays, Timestamp::MAX, now)
    }

    /// As [`Self::fail`], for an attempt that `began` earlier. Attempts that were under way together count once.
    pub(crate) fn fail_attempt(
        &mut self,
        key: K,
        delays: Delays,
        began: Timestamp,
        now: Timestamp,
    ) -> Option<SignedDuration> {
        let entry = self.entry(key, now);
        if now < entry.until || entry.last_failure.is_some_and(|last| began <= last) {
            return None;
        }
        (entry.failures, entry.last_failure) = (entry.failures.saturating_add(1), Some(now));
        let delay = match entry.failures.saturating_sub(delays.free) {
            0 => SignedDuration::ZERO,
            counted => delays.first.saturating_mul(1 << (counted - 1).min(30)).min(delays.longest),
        };
        entry.until = after(now, delay);
        entry.forgotten = after(entry.until, delays.longest.saturating_mul(2));
        Some(delay)
    }

    /// As [`Self::fail`], for a failure that is no accident and so is never free.
    pub(crate) fn fail_firmly(&mut self, key: K, delays: Delays, now: Timestamp)
    where
        K: Clone,
    {
        let entry = self.entry(key.clone(), now);
        entry.failures = entry.failures.max(delays.free);
        self.fail(key, delays, now);
    }

    /// Delays the key until then at least, without counting a failure.
    pub(crate) fn pause(&mut self, key: K, until: Timestamp, now: Timestamp) {
        let entry = self.entry(key, now);
        (entry.until, entry.forgotten) = (entry.until.max(until), entry.forgotten.max(until));
    }

    /// The next failure starts from the shortest delay again. A delay in force goes on.
    pub(crate) fn succeed(&mut self, key: &K) {
        self.entries.get_mut(key).into_iter().for_each(|entry| entry.failures = 0);
    }

    /// Also ends a delay in force.
    pub(crate) fn forget(&mut self, key: &K) {
        self.entries.remove(key);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn failures(&self, key: &K) -> u32 {
        self.entries.get(key).map_or(0, |entry| entry.failures)
    }

    /// The end of the key's delay, if one is in force.
    pub(crate) fn until(&self, key: &K, now: Timestamp) -> Option<Timestamp> {
        self.entries.get(key).map(|entry| entry.until).filter(|until| now < *until)
    }

    pub(crate) fn delayed(&self, now: Timestamp) -> impl Iterator<Item = &K> {
        self.entries.iter().filter(move |(_, entry)| now < entry.until).map(|(key, _)| key)
    }

    /// When the first delay in force ends.
    pub(crate) fn next_end(&self, now: Timestamp) -> Option<Timestamp> {
        self.entries.values().map(|entry| entry.until).filter(|until| now < *until).min()
    }

    fn entry(&mut self, key: K, now: Timestamp) -> &mut BackoffEntry {
        if now >= self.next_cleanup {
            self.entries.retain(|_, entry| now <= entry.forgotten);
            self.next_cleanup = after(now, QUICK_POLL);
        }
        self.entries.entry(key).or_insert_with(|| BackoffEntry { forgotten: now, ..BackoffEntry::default() })
    }
}

#[cfg(test)]
mod tests {
    use dovetail_planner::timing::seconds;

    use super::*;

    const DELAYS: Delays = Delays { first: seconds(10), longest: seconds(30), free: 1 };

    fn at(second: i64) -> Timestamp {
        after(Timestamp::UNIX_EPOCH, seconds(second))
    }

    #[test]
    fn delays_double_up_to_the_longest_and_are_forgotten_in_the_end() {
        let mut backoff = Backoff::default();
        let delays = [0, 1, 5, 11, 31, 61, 152].map(|now| backoff.fail((), DELAYS, at(now)).map(|it| it.as_secs()));
        assert_eq!(delays, [Some(0), Some(10), None, Some(20), Some(30), Some(30), Some(0)]);
    }

    #[test]
    fn attempts_that_were_under_way_together_count_once() {
        let mut backoff = Backoff::default();
        for (began, now) in [(0, 5), (1, 6), (5, 7), (6, 8)] {
            backoff.fail_attempt((), DELAYS, at(began), at(now));
        }
        assert_eq!((backoff.failures(&()), backoff.until(&(), at(8))), (2, Some(at(18))));
    }
}
