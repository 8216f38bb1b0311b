//! Zones that are out of use for a while.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::api::{Subnet, ZonalShift};

const FULL_FOR: SignedDuration = SignedDuration::from_mins(3);

#[derive(Debug, Default)]
pub(crate) struct Zones {
    /// Names by ID. The stock policy lacks DescribeAvailabilityZones, so they are learned from subnets and instances.
    names: BTreeMap<String, String>,
    pub shifts: Vec<ZonalShift>,
    /// Until when a spread placement group has no room in a zone.
    full_groups: BTreeMap<(String, String), Timestamp>,
}

impl Zones {
    pub(crate) fn learn(&mut self, id: &str, name: &str) {
        self.names.insert(id.into(), name.into());
    }

    pub(crate) fn learn_from(&mut self, subnets: &[Subnet]) {
        subnets.iter().for_each(|subnet| self.learn(&subnet.zone_id, &subnet.zone));
    }

    pub(crate) fn id_of(&self, name: &str) -> Option<&str> {
        self.names.iter().find(|(_, known)| *known == name).map(|(id, _)| id.as_str())
    }

    /// The names of the zones that traffic is shifted away from.
    pub(crate) fn shifted(&self, now: Timestamp) -> BTreeSet<String> {
        let in_force = self.shifts.iter().filter(|shift| shift.applied && shift.expiry.is_none_or(|end| now < end));
        in_force.filter_map(|shift| self.names.get(&shift.away_from).cloned()).collect()
    }

    pub(crate) fn fill_group(&mut self, group: &str, zone: &str, now: Timestamp) {
        self.full_groups.insert((group.into(), zone.into()), now + FULL_FOR);
    }

    pub(crate) fn is_group_full(&self, group: &str, zone: &str, now: Timestamp) -> bool {
        self.full_groups.get(&(group.into(), zone.into())).is_some_and(|until| now < *until)
    }
}
