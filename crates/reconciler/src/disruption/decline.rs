//! Tells a pool that keeps losing pods from one that has had a single drop.

use dovetail_model::Timestamp;
use dovetail_planner::timing::after;

use crate::timing::{LONGEST_DECLINE_PAUSE, SHORTEST_DECLINE, SHORTEST_DECLINE_PAUSE};

/// A rise of more than this share ends a decline. A deploy's surge is less.
const RISE: f64 = 0.1;

#[derive(Debug, Default)]
pub(super) struct Decline {
    /// The fewest pods since the first fall or, with none, the last count.
    pods: usize,
    falls: Option<Falls>,
}

#[derive(Debug, Clone, Copy)]
struct Falls {
    first: Timestamp,
    last: Timestamp,
    /// The decline is over unless the next fall comes by then.
    until: Timestamp,
}

impl Decline {
    pub(super) fn observe(&mut self, pods: usize, now: Timestamp) {
        let allowed_rise = if self.span(now).is_some() { (self.pods as f64 * RISE) as usize } else { 0 };
        self.falls.take_if(|falls| now >= falls.until || pods > self.pods + allowed_rise);
        if pods < self.pods {
            let first = self.falls.map_or(now, |falls| falls.first);
            let pause = match self.falls.filter(|_| now >= after(first, SHORTEST_DECLINE)) {
                Some(falls) => now.duration_since(falls.last).saturating_mul(2),
                None => LONGEST_DECLINE_PAUSE,
            };
            let until = after(now, pause.clamp(SHORTEST_DECLINE_PAUSE, LONGEST_DECLINE_PAUSE));
            self.falls = Some(Falls { first, last: now, until });
        }
        self.pods = if self.falls.is_some() { self.pods.min(pods) } else { pods };
    }

    /// If the pool is shrinking now, since when, and until when that is expected to go on.
    pub(super) fn span(&self, now: Timestamp) -> Option<(Timestamp, Timestamp)> {
        let falls = self.falls.filter(|it| now < it.until && it.last >= after(it.first, SHORTEST_DECLINE))?;
        Some((falls.first, falls.until))
    }
}

#[cfg(test)]
mod tests {
    use dovetail_planner::timing::seconds;

    use super::*;

    /// The decline's first and last second, after these counts at these seconds.
    fn span(counts: &[(i64, usize)]) -> Option<(i64, i64)> {
        let (mut decline, at) = (Decline::default(), |second| after(Timestamp::UNIX_EPOCH, seconds(second)));
        counts.iter().for_each(|(second, pods)| decline.observe(*pods, at(*second)));
        decline.span(at(counts.last()?.0)).map(|(since, until)| (since.as_second(), until.as_second()))
    }

    #[test]
    fn only_repeated_falls_are_a_decline() {
        assert_eq!(span(&[(0, 100), (10, 60), (15, 50), (200, 50)]), None, "one drop");
        assert_eq!(span(&[(0, 105), (10, 100), (50, 105), (90, 100)]), None, "two deploys");
        assert_eq!(span(&[(0, 100), (10, 98), (110, 96)]), Some((10, 310)));
        assert_eq!(span(&[(0, 100), (10, 98), (110, 96), (120, 100)]), Some((10, 310)), "a surge");
        assert_eq!(span(&[(0, 100), (10, 98), (110, 96), (120, 110)]), None, "a rise");
        assert_eq!(span(&[(0, 100), (10, 98), (110, 96), (310, 96)]), None, "a standstill");
    }
}
