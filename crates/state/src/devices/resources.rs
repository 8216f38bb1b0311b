//! The resources that stand for devices: what a demand requests of them, and how much of them a node has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::device::{ACCESS_PREFIX, DEMAND_PREFIX, DRIVER_PREFIX};
use dovetail_model::{Name, Resources, keys};

use super::allocator::{Allocator, MOST_COPIES, Matched};
use super::demand::{Demand, Selection};

/// The selections and demands that pods have, with what the known devices say of each.
#[derive(Debug, Default)]
pub(super) struct DeviceResources {
    /// The extended resources that DeviceClasses serve.
    pub(super) extended: BTreeMap<Name, Arc<Selection>>,
    selections: BTreeMap<Name, (Arc<Selection>, Findings)>,
    /// The demands that are more than counts, by their digest: each with its resource, and whether any node can meet it.
    demands: BTreeMap<u32, (Demand, Name, bool)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Findings {
    /// The drivers that have a device that matches.
    drivers: BTreeSet<Name>,
    /// The drivers that have one that does not.
    partly: BTreeSet<Name>,
    /// The extended resources that lack a device that matches.
    outside: BTreeSet<Name>,
    /// Whether a device that matches can serve the selection several times.
    can_share: bool,
    error: Option<String>,
}

/// The devices of each node and of each type that a pool offers, and the sets whose driver would not run.
pub(super) struct Known<'a> {
    pub(super) nodes: Vec<&'a [Arc<Matched>]>,
    pub(super) without_driver: &'a [Arc<Matched>],
}

impl DeviceResources {
    pub(super) fn len(&self) -> usize {
        self.selections.len() + self.demands.len()
    }

    /// Takes one more node's devices into account. Returns whether some pod's requests may change for it.
    pub(super) fn observe(&mut self, sets: &[Arc<Matched>]) -> bool {
        let mut changed = false;
        for (selection, findings) in self.selections.values_mut() {
            let before = findings.clone();
            findings.add(selection, sets, &self.extended);
            changed |= *findings != before;
        }
        let mut unmet = self.demands.values().filter(|(.., is_met)| !is_met);
        changed || unmet.any(|(demand, ..)| Allocator::new(sets).copies(demand) > 0)
    }

    /// The requests that stand for a demand, and its digest if it is more than counts. `title` names it for people.
    pub(super) fn requests<'a>(
        &mut self,
        mut demand: Demand,
        title: &str,
        known: impl Fn() -> Known<'a>,
    ) -> Result<(Resources, Option<u32>), String> {
        for selection in demand.requests.iter().flatten().map(|it| &it.selection) {
            self.selections.entry(selection.resource.clone()).or_insert_with(|| {
                let mut findings = Findings::default();
                known().nodes.iter().for_each(|sets| findings.add(selection, sets, &self.extended));
                (selection.clone(), findings)
            });
        }
        demand.is_shared = demand.requests.iter().flatten().any(|it| self.findings(&it.selection).can_share);
        let (mut requests, is_counts) = (Resources::default(), demand.is_counts());
        for alternatives in &demand.requests {
            let usable = alternatives.iter().filter(|it| !self.findings(&it.selection).drivers.is_empty());
            let each = usable.map(|it| self.counted(&it.selection, it.count.unwrap_or(1) as i64, is_counts));
            // Which alternative a node serves is not known, so only what all of them take is counted here.
            let least = each.reduce(|a, b| a.iter().map(|(name, amount)| (name, amount.min(b.get(name)))).collect());
            requests += &least.ok_or_else(|| self.why_unmet(&alternatives[0].selection, &known()))?;
        }
        if is_counts {
            return Ok((requests, None));
        }
        if demand.is_access || demand.is_shared {
            requests = requests.drivers().map(|driver| (format!("{ACCESS_PREFIX}{driver}"), 1)).collect();
        }
        let digest = demand.digest();
        let (_, resource, is_met) = self.demands.entry(digest).or_insert_with(|| {
            let is_met = known().nodes.iter().any(|sets| Allocator::new(sets).copies(&demand) > 0);
            (demand, format!("{DEMAND_PREFIX}{title} ({digest:08x})").into(), is_met)
        });
        requests.set(resource, 1);
        let unmet = || format!("no node or type has devices that meet all counts and constraints of {title}");
        is_met.then_some((requests, Some(digest))).ok_or_else(unmet)
    }

    /// The amounts of a node, out of the devices that are not taken.
    pub(super) fn room(&self, sets: &[Arc<Matched>], allocator: &Allocator<'_>) -> Resources {
        let drivers = sets.iter().map(|it| &it.set.driver);
        let mut room: Resources =
            drivers.map(|it| (format!("{DRIVER_PREFIX}{it}"), allocator.count_of_driver(it))).collect();
        let narrow = self.selections.iter().filter(|(_, (_, findings))| !findings.is_whole_driver());
        for (resource, selection) in narrow.map(|(resource, (it, _))| (resource, it)).chain(&self.extended) {
            room.set(resource, allocator.count(selection));
        }
        for (demand, resource, _) in self.demands.values() {
            let copies = match demand.is_access {
                true => Allocator::new(sets).copies(demand).min(1) * MOST_COPIES as i64,
                false => allocator.copies(demand),
            };
            room.set(resource, copies);
            for it in sets.iter().filter(|_| demand.is_access || demand.is_shared) {
                room.set(&format!("{ACCESS_PREFIX}{}", it.set.driver), MOST_COPIES as i64);
            }
        }
        room
    }

    fn findings(&self, selection: &Selection) -> &Findings {
        &self.selections[&selection.resource].1
    }

    /// Devices also count against their driver, and against an extended resource that has them all. That keeps pods
    /// that ask in different ways off the same device.
    fn counted(&self, selection: &Selection, count: i64, has_own_resource: bool) -> Resources {
        let (findings, mut requests) = (self.findings(selection), Resources::default());
        if let (Some(driver), 1) = (findings.drivers.first(), findings.drivers.len()) {
            requests.set(&format!("{DRIVER_PREFIX}{driver}"), count);
        }
        if has_own_resource && !findings.is_whole_driver() {
            requests.set(&selection.resource, count);
        }
        let named = self.extended.keys().filter(|it| !findings.outside.contains(*it));
        named.for_each(|resource| requests.set(resource, count));
        requests
    }

    fn why_unmet(&self, selection: &Selection, known: &Known<'_>) -> String {
        let what = selection.describe();
        if let Some(found) = known.without_driver.iter().find(|set| set.matches(selection).devices.contains(&true)) {
            let (driver, label) = (&found.set.driver, keys::DRA_DRIVER_LABEL);
            return format!(
                "no DaemonSet of the driver {driver} would run on a new node with a device of {what}. \
                 If one would, give its pods the label {label}={driver}"
            );
        }
        match &self.findings(selection).error {
            Some(error) => format!("no node or type has a device of {what}: {error}"),
            None => format!("no node or type has a device of {what}"),
        }
    }
}

impl Findings {
    fn add(&mut self, selection: &Selection, sets: &[Arc<Matched>], extended: &BTreeMap<Name, Arc<Selection>>) {
        for set in sets {
            let own = set.matches(selection);
            self.error = self.error.take().or_else(|| own.error.clone());
            self.partly.extend(own.devices.contains(&false).then(|| set.set.driver.clone()));
            if !own.devices.contains(&true) {
                continue;
            }
            self.drivers.insert(set.set.driver.clone());
            let mut matching = set.set.devices.iter().zip(&own.devices).filter(|(_, matches)| **matches);
            self.can_share |= matching.any(|(device, _)| selection.can_share(&set.set.driver, device));
            let lacks_one =
                |class: &Selection| own.devices.iter().zip(&set.matches(class).devices).any(|(a, b)| *a && !b);
            self.outside.extend(extended.iter().filter(|(_, class)| lacks_one(class)).map(|(name, _)| name.clone()));
        }
    }

    /// If so, the driver's resource is enough, and the solver has one less to count.
    fn is_whole_driver(&self) -> bool {
        self.drivers.len() == 1 && self.drivers.is_disjoint(&self.partly)
    }
}
