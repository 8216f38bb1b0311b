//! Finite things that nodes share: pool limits and reservations.

use std::collections::BTreeMap;

use dovetail_model::{Claim, FilterFailure, LabelSource, Labels, Machine, Name, keys};

use crate::problem::Problem;
use crate::supply::{Lane, Slot};

#[derive(Debug, Clone)]
pub(crate) struct Ledger<'a> {
    /// By pool.
    limits: Vec<Vec<Account<'a>>>,
    /// By market and type. Pools that can use the same reservation share it.
    reservations_left: BTreeMap<(&'a Labels, &'a Name), i64>,
}

#[derive(Debug, Clone)]
struct Account<'a> {
    resource: &'a Name,
    limit: i64,
    used: i64,
}

impl Account<'_> {
    fn cost_of(&self, slot: &Slot<'_>) -> i64 {
        if self.resource == keys::NODES { 1 } else { slot.instance_type.capacity.get(self.resource) }
    }
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(problem: &Problem<'a>) -> Self {
        let (cluster, supply) = (problem.cluster, &problem.supply);
        let is_limited = supply.pools.iter().any(|seller| !seller.pool.limits.is_empty());
        let usage = if is_limited { cluster.pool_usage() } else { BTreeMap::new() };
        let limits = supply.pools.iter().map(|seller| {
            let used = |resource| usage.get(&seller.pool.meta.name).map_or(0, |used| used.get(resource));
            seller
                .pool
                .limits
                .iter()
                .map(|(resource, limit)| Account { resource, limit: *limit, used: used(resource) })
                .collect()
        });
        let mut reservations_left = BTreeMap::new();
        for lane in &supply.lanes {
            for (slot, total) in lane.slots.iter().filter_map(|slot| Some((slot, slot.reserved?))) {
                let (market, name) = (&*lane.market.labels, &slot.instance_type.name);
                reservations_left.entry((market, name)).or_insert_with(|| {
                    let taken = cluster.claims().values().filter(|claim| draws_on(claim, market, name)).count();
                    i64::from(total) - taken as i64
                });
            }
        }
        Self { limits: limits.collect(), reservations_left }
    }

    pub(crate) fn unlimited(problem: &Problem<'a>) -> Self {
        Self { limits: vec![Vec::new(); problem.supply.pools.len()], reservations_left: BTreeMap::new() }
    }

    /// Why one more node of this slot cannot be had.
    #[inline]
    pub(crate) fn refusal(&self, lane: &Lane<'a>, slot: &Slot<'a>) -> Option<FilterFailure> {
        let left = || self.reservations_left.get(&(&*lane.market.labels, &slot.instance_type.name));
        if slot.reserved.is_some() && left().is_some_and(|left| *left <= 0) {
            return Some(FilterFailure::ReservationFull);
        }
        let mut accounts = self.limits[lane.pool].iter();
        let overdrawn = accounts.find(|account| account.used.saturating_add(account.cost_of(slot)) > account.limit)?;
        Some(FilterFailure::Limit {
            resource: overdrawn.resource.clone(),
            limit: overdrawn.limit,
            used: overdrawn.used,
        })
    }

    #[inline]
    pub(crate) fn affords(&self, lane: &Lane<'a>, slot: &Slot<'a>) -> bool {
        self.refusal(lane, slot).is_none()
    }

    /// A ledger with nothing left but what a node that may be any of `slots` has been charged.
    pub(crate) fn only_what_is_charged(&self, lane: &Lane<'a>, slots: &[usize]) -> Self {
        let mut ledger = self.clone();
        ledger.limits[lane.pool].iter_mut().for_each(|account| account.used = account.limit);
        ledger.reservations_left.values_mut().for_each(|left| *left = 0);
        ledger.charge(lane, slots, -1);
        ledger
    }

    /// Charges for one node that may turn out to be any of `slots`, or with -1 refunds it.
    pub(crate) fn charge(&mut self, lane: &Lane<'a>, slots: &[usize], times: i64) {
        let slots = || slots.iter().map(|slot| &lane.slots[*slot]);
        for account in &mut self.limits[lane.pool] {
            let most = slots().map(|slot| account.cost_of(slot)).max().unwrap_or(0);
            account.used = account.used.saturating_add(most * times);
        }
        for slot in slots().filter(|slot| slot.reserved.is_some()) {
            self.reservations_left
                .entry((&*lane.market.labels, &slot.instance_type.name))
                .and_modify(|left| *left -= times);
        }
    }
}

/// A claim that is being deleted still holds its place until its machine has stopped.
fn draws_on(claim: &Claim, market: &Labels, instance_type: &Name) -> bool {
    let machine = Machine::new(Some(claim), None);
    market.iter().all(|(key, value)| machine.label(key) == Some(value))
        && machine.label(keys::INSTANCE_TYPE).is_none_or(|name| name == instance_type)
}
