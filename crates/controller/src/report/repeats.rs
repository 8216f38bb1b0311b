//! Suppresses a report that was made a moment ago.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::{Duration, Instant};

const QUIET_PERIOD: Duration = Duration::from_secs(120);
/// Two generations of this size are remembered, which takes a few megabytes at most.
const GENERATION_SIZE: usize = 25_000;

/// One report of a decision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Occurrence {
    /// The ID is the same for every repeat.
    pub(super) id: u64,
    /// The count starts at 1.
    pub(super) count: u32,
}

#[derive(Default)]
pub(super) struct Repeats {
    hasher: RandomState,
    /// By ID: when it was last reported, and how often.
    recent: BTreeMap<u64, (Instant, u32)>,
    older: BTreeMap<u64, (Instant, u32)>,
}

impl Repeats {
    /// `None` if the same was admitted within the quiet period.
    pub(super) fn admit(&mut self, what: impl Hash, now: Instant) -> Option<Occurrence> {
        let id = self.hasher.hash_one(what);
        let count = match self.recent.get(&id).or_else(|| self.older.get(&id)) {
            Some((told, _)) if now.duration_since(*told) < QUIET_PERIOD => return None,
            Some((_, count)) => count.saturating_add(1),
            None => 1,
        };
        if self.recent.len() >= GENERATION_SIZE {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(id, (now, count));
        Some(Occurrence { id, count })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_waits_out_the_quiet_period_and_is_counted() {
        let (mut repeats, start) = (Repeats::default(), Instant::now());
        let first = repeats.admit("a", start).unwrap();
        assert_eq!(repeats.admit("a", start + QUIET_PERIOD / 2), None);
        assert_eq!(repeats.admit("b", start).map(|other| other.count), Some(1));
        assert_eq!(repeats.admit("a", start + QUIET_PERIOD), Some(Occurrence { id: first.id, count: 2 }));
    }

    #[test]
    fn memory_is_bounded_and_the_latest_are_kept() {
        let (mut repeats, now, total) = (Repeats::default(), Instant::now(), 3 * GENERATION_SIZE + 1);
        assert!((0..total).all(|number| repeats.admit(number, now).is_some()));
        assert_eq!(repeats.recent.len() + repeats.older.len(), GENERATION_SIZE + 1);
        assert_eq!(repeats.admit(total - GENERATION_SIZE, now), None);
    }
}
