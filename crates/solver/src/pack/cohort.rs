//! Items that can have the same types form a cohort, which has its own menu and its own prices.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::menu::{Offer, menu};
use super::shadow::{Rates, rates};
use crate::engine::Ledger;
use crate::problem::Problem;

pub(super) struct Cohort {
    /// By lane, then cheapest first.
    pub(super) offers: Vec<Offer>,
    /// The offers that set its prices.
    pub(super) benchmarks: Vec<Offer>,
    /// How many offerings it can have. The fewer, the sooner it is served.
    pub(super) breadth: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CohortKey {
    pub(super) access: usize,
    /// Of the pools that serve it.
    pub(super) weight: i32,
    /// The size cap is at least this.
    pub(super) least_cpus: u32,
}

#[derive(Default)]
pub(super) struct Cohorts(FxHashMap<CohortKey, Rc<Cohort>>);

impl Cohorts {
    pub(super) fn get<'p>(&mut self, problem: &'p Problem<'p>, ledger: &Ledger<'p>, key: CohortKey) -> Rc<Cohort> {
        let cohort = self.0.entry(key).or_insert_with(|| {
            let access = &problem.accesses.distinct[key.access];
            let lanes = || access.lanes().filter(|(lane, _)| problem.supply.weight(*lane) == key.weight);
            let menu = |(lane, types)| menu(problem, ledger, lane, types, problem.size_cap(lane).max(key.least_cpus));
            let offers: Vec<_> = lanes().flat_map(menu).collect();
            let breadth = lanes().map(|(_, types)| types.count_ones(..)).sum();
            Rc::new(Cohort { benchmarks: benchmarks(problem, &offers), offers, breadth })
        });
        cohort.clone()
    }
}

/// What a unit of each resource costs in a pool, for this much demand packed perfectly and with no limit.
pub(crate) fn pool_rates<'p>(problem: &'p Problem<'p>, pool: usize, demand: &[f64]) -> Rates {
    let unlimited = Ledger::unlimited(problem);
    let lanes = problem.supply.pools[pool].lanes.clone();
    let offers: Vec<_> =
        lanes.flat_map(|lane| menu(problem, &unlimited, lane, &problem.supply.lanes[lane].types, u32::MAX)).collect();
    rates(demand, &benchmarks(problem, &offers))
}

/// Reservations run out, so they say nothing of what the next pod will cost, unless there is nothing else.
fn benchmarks(problem: &Problem<'_>, offers: &[Offer]) -> Vec<Offer> {
    let is_reserved = |offer: &Offer| problem.supply.lanes[offer.lane].slots[offer.slot].reserved.is_some();
    let only_reserved = offers.iter().all(is_reserved);
    let mut by_price: Vec<_> = offers.iter().filter(|offer| only_reserved || !is_reserved(offer)).collect();
    by_price.sort_by(|a, b| a.price.total_cmp(&b.price));
    let mut benchmarks: Vec<Offer> = Vec::new();
    for offer in by_price {
        if !benchmarks.iter().rev().any(|cheaper| offer.room.fits_in(&cheaper.room)) {
            benchmarks.push(offer.clone());
        }
    }
    benchmarks
}
