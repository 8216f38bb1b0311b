//! Allocates one node's devices as kube-scheduler does: the first that match, with backtracking.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use dovetail_model::Name;
use dovetail_model::device::{Attribute, Device, DeviceSet, Share};

use super::demand::{Alternative, Demand, Selection};

/// A search that takes more steps counts as failed. This also bounds its depth.
const MOST_STEPS: usize = 2000;
/// No node holds more pods.
pub(super) const MOST_COPIES: usize = 256;

/// A set of devices that remembers which of them each selection matches, since CEL is slow.
#[derive(Debug)]
pub(super) struct Matched {
    pub(super) set: DeviceSet,
    matches: Mutex<BTreeMap<Name, Arc<Matches>>>,
}

#[derive(Debug, Default)]
pub(super) struct Matches {
    pub(super) devices: Vec<bool>,
    /// A device for which a selector fails does not match.
    pub(super) error: Option<String>,
}

impl Matched {
    pub(super) fn new(set: DeviceSet) -> Arc<Self> {
        Arc::new(Self { set, matches: Mutex::default() })
    }

    pub(super) fn matches(&self, selection: &Selection) -> Arc<Matches> {
        let evaluate = || {
            let mut found = Matches::default();
            for device in &self.set.devices {
                let result = selection.matches(&self.set.driver, device);
                found.devices.push(result == Ok(true));
                found.error = found.error.or(result.err());
            }
            Arc::new(found)
        };
        let mut known = self.matches.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(selection.resource.clone()).or_insert_with(evaluate).clone()
    }

    pub(super) fn forget_matches(&self) {
        self.matches.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

/// The devices of one node, and which of them are taken.
#[derive(Clone)]
pub(super) struct Allocator<'a> {
    sets: &'a [Arc<Matched>],
    devices: Vec<(&'a Name, &'a Device)>,
    /// By device, the share of each of its allocations.
    allocations: Vec<Vec<Share>>,
    /// What is left of each driver's counters.
    counters: BTreeMap<(&'a Name, &'a Name), i64>,
}

struct Search<'a, 'd> {
    demand: &'d Demand,
    /// By request and alternative, the devices that match.
    candidates: Vec<Vec<Vec<usize>>>,
    /// By constraint, the values of the devices so far.
    values: Vec<Vec<&'a Attribute>>,
    steps: usize,
}

impl<'a> Allocator<'a> {
    pub(super) fn new(sets: &'a [Arc<Matched>]) -> Self {
        let each = || sets.iter().map(|it| &it.set);
        let devices: Vec<_> = each().flat_map(|set| set.devices.iter().map(move |it| (&set.driver, it))).collect();
        let counters = each().flat_map(|set| set.counters.iter().map(move |(name, it)| ((&set.driver, name), *it)));
        Self { sets, allocations: vec![Vec::new(); devices.len()], devices, counters: counters.collect() }
    }

    pub(super) fn take(&mut self, index: usize, share: Share) {
        self.allocations[index].push(share);
        if self.allocations[index].len() == 1 {
            self.add_counters(index, -1);
        }
    }

    /// Undoes the last [`Self::take`] of the device.
    fn give_back(&mut self, index: usize) {
        self.allocations[index].pop();
        if self.allocations[index].is_empty() {
            self.add_counters(index, 1);
        }
    }

    fn add_counters(&mut self, index: usize, sign: i64) {
        let (driver, device) = self.devices[index];
        for (name, amount) in &device.counters {
            let left = self.counters.entry((driver, name)).or_default();
            *left = left.saturating_add(amount.saturating_mul(sign));
        }
    }

    fn is_unused(&self, index: usize) -> bool {
        let (driver, device) = self.devices[index];
        self.allocations[index].is_empty()
            && device.counters.iter().all(|(name, it)| self.counters.get(&(driver, name)) >= Some(it))
    }

    /// What the selection would consume of the device, if that much is left.
    fn free_share(&self, index: usize, selection: &Selection) -> Option<Share> {
        let ((driver, device), earlier) = (self.devices[index], &self.allocations[index]);
        let share = selection.share_of(driver, device)?;
        let fits = |(key, amount): (&Name, &i64)| {
            earlier.iter().filter_map(|it| it.get(key)).fold(*amount, |sum, it| sum.saturating_add(*it))
                <= device.capacity[key]
        };
        let is_free = if earlier.is_empty() { self.is_unused(index) } else { device.allows_sharing };
        (is_free && share.iter().all(fits)).then_some(share)
    }

    fn matching(&self, selection: &Selection) -> Vec<usize> {
        let matches = self.sets.iter().flat_map(|set| set.matches(selection).devices.clone());
        matches.enumerate().filter_map(|(index, matches)| matches.then_some(index)).collect()
    }

    pub(super) fn count(&self, selection: &Selection) -> i64 {
        self.count_among(self.matching(selection))
    }

    pub(super) fn count_of_driver(&self, driver: &str) -> i64 {
        self.count_among((0..self.devices.len()).filter(|index| self.devices[*index].0 == driver).collect())
    }

    /// The most that can be taken at once. Partitions of one GPU exclude each other, so the smallest go first.
    fn count_among(&self, mut devices: Vec<usize>) -> i64 {
        devices.sort_by_key(|index| self.devices[*index].1.counters.values().max().copied());
        let (mut trial, mut count) = (self.clone(), 0);
        for index in devices {
            if trial.is_unused(index) {
                trial.take(index, Share::new());
                count += 1;
            }
        }
        count
    }

    /// How many pods with this demand get their devices, one after another.
    pub(super) fn copies(&self, demand: &Demand) -> i64 {
        let of_request = |request: &Vec<Alternative>| request.iter().map(|it| self.matching(&it.selection)).collect();
        let (candidates, mut trial) = (demand.requests.iter().map(of_request).collect(), self.clone());
        let mut search = Search { demand, candidates, values: Vec::new(), steps: 0 };
        let fits = |_: &usize| {
            (search.values, search.steps) = (vec![Vec::new(); demand.constraints.len()], 0);
            trial.serve(&mut search, 0)
        };
        (0..MOST_COPIES).take_while(fits).count() as i64
    }

    /// Takes devices for this request and all later ones, or else takes none.
    fn serve(&mut self, search: &mut Search<'a, '_>, request: usize) -> bool {
        let Some(alternatives) = search.demand.requests.get(request) else { return true };
        alternatives.iter().enumerate().any(|(index, alternative)| {
            let matching = &search.candidates[request][index];
            let count = alternative.count.unwrap_or(matching.len());
            let is_free = |device: &usize| self.free_share(*device, &alternative.selection).is_some();
            let free: Vec<_> = matching.iter().copied().filter(is_free).collect();
            count > 0 && self.pick(search, request, alternative, &free, count)
        })
    }

    fn pick(
        &mut self,
        search: &mut Search<'a, '_>,
        request: usize,
        of: &Alternative,
        free: &[usize],
        count: usize,
    ) -> bool {
        if count == 0 {
            return self.serve(search, request + 1);
        }
        for (position, &index) in free.iter().enumerate().take((free.len() + 1).saturating_sub(count)) {
            let values = search.values_for(of, self.devices[index].1);
            if values.is_none() && of.count.is_none() {
                // For a request of all devices this is an error to kube-scheduler, which then tries no alternative.
                search.steps = MOST_STEPS;
            }
            let Some((values, share)) = values.zip(self.free_share(index, &of.selection)) else { continue };
            search.steps += 1;
            if search.steps > MOST_STEPS {
                return false;
            }
            self.take(index, share);
            of.constraints.iter().zip(values).for_each(|(constraint, value)| search.values[*constraint].push(value));
            if self.pick(search, request, of, &free[position + 1..], count - 1) {
                return true;
            }
            self.give_back(index);
            for constraint in &of.constraints {
                search.values[*constraint].pop();
            }
        }
        false
    }
}

impl<'a> Search<'a, '_> {
    /// The device's value for each constraint of the alternative. `None` if it breaks one.
    fn values_for(&self, alternative: &Alternative, device: &'a Device) -> Option<Vec<&'a Attribute>> {
        let value = |index: &usize| {
            let constraint = &self.demand.constraints[*index];
            let value = device.attributes.get(&constraint.attribute)?;
            self.values[*index].iter().all(|other| (*other != value) == constraint.is_distinct).then_some(value)
        };
        alternative.constraints.iter().map(value).collect()
    }
}
