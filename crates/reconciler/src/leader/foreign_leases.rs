//! Other controllers' Leases. While one of them is renewed, nothing may be done.

use std::collections::BTreeMap;

use dovetail_model::{Name, ObjectId, Timestamp};
use dovetail_planner::timing::after;

use super::election::{Election, Lease};
use crate::timing::ABANDONED_LEASE_AGE;

#[derive(Debug, Default)]
pub struct ForeignLeases(BTreeMap<ObjectId, Seen>);

#[derive(Debug)]
struct Seen {
    lease: Lease,
    foreign: ForeignLease,
    live_until: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ForeignLease {
    pub lease: ObjectId,
    /// The last holder that the Lease had.
    pub holder: Name,
    /// The Lease has been seen to change. Otherwise its controller may be gone.
    pub is_renewed: bool,
}

impl ForeignLeases {
    /// `now` is from a steady clock, and `wall` from the one that Leases show.
    pub fn read(&mut self, id: ObjectId, lease: Lease, now: Timestamp, wall: Timestamp) {
        let before = self.0.get(&id);
        if before.is_some_and(|before| before.lease == lease) {
            return;
        }
        // A release counts as a change: that controller's standby is about to take the Lease.
        let is_abandoned = before.is_none()
            && (lease.holder.is_empty() || lease.renewed.is_some_and(|time| after(time, ABANDONED_LEASE_AGE) < wall));
        let holder = before.filter(|_| lease.holder.is_empty()).map_or(&lease.holder, |it| &it.foreign.holder).clone();
        let live_until = if is_abandoned { now } else { after(now, lease.duration.max(Election::DURATION)) };
        let foreign = ForeignLease { lease: id.clone(), holder, is_renewed: before.is_some() };
        self.0.insert(id, Seen { lease, foreign, live_until });
    }

    /// Deleting a Lease does not end its holder's term.
    pub fn live(&self, now: Timestamp) -> Option<&ForeignLease> {
        self.0.values().find(|seen| now < seen.live_until).map(|seen| &seen.foreign)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dovetail_planner::timing::seconds;

    fn at(second: i64) -> Timestamp {
        after(Timestamp::UNIX_EPOCH, seconds(second))
    }

    /// The seconds, up to 60, at which a Lease is live. Each reading is a time, a holder and when it renewed.
    fn live_seconds(readings: &[(i64, &str, i64)]) -> usize {
        let mut leases = ForeignLeases::default();
        let mut is_live = |second: &i64| {
            if let Some((_, holder, renewed)) = readings.iter().rfind(|(time, ..)| time <= second) {
                let lease = Lease { holder: (*holder).into(), renewed: Some(at(*renewed)), duration: seconds(1) };
                leases.read(ObjectId::new("karpenter", "lease"), lease, at(*second), at(1000 + second));
            }
            leases.live(at(*second)).inspect(|foreign| assert_eq!(foreign.holder, "k")).is_some()
        };
        (0..60).filter(&mut is_live).count()
    }

    #[test]
    fn a_lease_is_live_until_it_has_stood_still() {
        assert_eq!(live_seconds(&[(0, "k", 1000)]), 15);
        assert_eq!(live_seconds(&[(0, "k", 1000), (10, "k", 1010)]), 25);
        assert_eq!(live_seconds(&[(0, "k", 1000), (10, "", 1010)]), 25);
    }

    #[test]
    fn one_that_is_left_over_counts_only_once_it_changes() {
        assert_eq!(live_seconds(&[(0, "k", 0)]), 0);
        assert_eq!(live_seconds(&[(0, "", 1000)]), 0);
        assert_eq!(live_seconds(&[(0, "k", 0), (2, "k", 2)]), 15);
    }
}
