//! What the pools of one weight offer each item, and what the items are worth there.

use std::cell::Cell;

use dovetail_model::{LabelSource, keys};
use rustc_hash::FxHashMap;

use super::demand::{Demand, Item};
use super::draft::Load;
use super::fill::{Candidate, Fill};
use super::menu::{Offer, menu};
use super::shadow::{Rates, rates};
use crate::Interner;
use crate::engine::Ledger;
use crate::problem::Problem;

/// Of a bucket's items, a node looks at this many. More would add time, and little choice.
const ITEMS_PER_BUCKET: usize = 4;

/// Pods of an item that have no place yet. Lists of these are sorted by item.
#[derive(Debug, Clone, Copy)]
pub(super) struct Want {
    pub(super) item: usize,
    pub(super) pods: u32,
}

/// Items that can have the same types. Each cohort has its own prices.
pub(super) struct Cohort {
    /// By lane, then cheapest first.
    pub(super) offers: Vec<Offer>,
    /// The offers that set its prices.
    benchmarks: Vec<Offer>,
    /// How many offerings it can have. The fewer, the sooner it is served.
    pub(super) breadth: usize,
}

pub(super) struct Shop<'s, 'p> {
    pub(super) problem: &'p Problem<'p>,
    pub(super) demand: &'s Demand<'p>,
    pub(super) cohorts: Vec<Cohort>,
    /// By item, for those that are served here.
    cohort_of: Vec<Option<usize>>,
    /// How many machines each lane's zone has already.
    pub(super) nodes_by_lane: Vec<u32>,
    /// Steps of search so far. Effort is bounded by these, so that a result never depends on a clock.
    pub(super) effort: Cell<usize>,
}

impl<'s, 'p> Shop<'s, 'p> {
    /// An item that these pools could hold, but not by packing, is taken out of `left`: it must not fall to a
    /// lighter pool.
    pub(super) fn new(
        problem: &'p Problem<'p>,
        demand: &'s Demand<'p>,
        ledger: &Ledger<'p>,
        weight: i32,
        left: &mut [u32],
    ) -> Self {
        let mut shop = Self {
            problem,
            demand,
            cohorts: Vec::new(),
            cohort_of: vec![None; left.len()],
            nodes_by_lane: nodes_by_lane(problem),
            effort: Cell::new(0),
        };
        let mut known = Interner::default();
        for (index, item) in demand.items.iter().enumerate().filter(|(index, _)| left[*index] > 0).collect::<Vec<_>>() {
            let lanes =
                || problem.access(item.group).lanes().filter(|(lane, _)| problem.supply.weight(*lane) == weight);
            let in_region = |lane: usize| demand.is_in_region(index, problem.supply.lanes[lane].locale);
            let mut serving = |least_cpus: u32| {
                let (cohort, is_new) = known.insert_full((problem.access_of[item.group], least_cpus));
                if is_new {
                    let menus = lanes().map(|(lane, types)| {
                        menu(problem, ledger, lane, types, problem.size_cap(lane).max(least_cpus))
                    });
                    shop.cohorts.push(Cohort::new(
                        problem,
                        menus.flatten().collect(),
                        lanes().map(|(_, types)| types.count_ones(..)).sum(),
                    ));
                }
                let fits = |offer: &Offer| item.size.fits_in(&offer.room) && in_region(offer.lane);
                shop.cohorts[cohort].offers.iter().rev().any(fits).then_some(cohort)
            };
            let mut cohort = serving(0);
            if cohort.is_none() {
                // The size cap yields to the smallest type that holds the pod.
                let slots = lanes().filter(|(lane, _)| in_region(*lane)).flat_map(|(lane, types)| {
                    let lane = &problem.supply.lanes[lane];
                    lane.on_sale(types).filter(|(_, slot)| item.size.fits_in(&slot.room) && ledger.affords(lane, slot))
                });
                let Some(least_cpus) = slots.map(|(_, slot)| slot.cpus).min() else { continue };
                cohort = serving(least_cpus);
                left[index] *= u32::from(cohort.is_some());
            }
            shop.cohort_of[index] = cohort;
        }
        shop
    }

    pub(super) fn serves(&self, item: usize) -> bool {
        self.cohort_of[item].is_some()
    }

    /// Only for an item that is served.
    #[inline]
    pub(super) fn cohort(&self, item: usize) -> usize {
        self.cohort_of[item].unwrap_or_default()
    }

    #[inline]
    pub(super) fn item(&self, item: usize) -> &'s Item<'p> {
        &self.demand.items[item]
    }

    pub(super) fn spend(&self, steps: usize) {
        self.effort.set(self.effort.get() + steps);
    }

    /// Whether the item's pods may run on this type of this lane.
    #[inline]
    pub(super) fn accepts(&self, item: usize, lane: usize, instance_type: usize) -> bool {
        self.problem.access(self.item(item).group).0[lane].contains(instance_type)
            && self.demand.is_in_region(item, self.problem.supply.lanes[lane].locale)
    }

    /// By cohort, what its resources are worth while this much is wanted.
    pub(super) fn rates(&self, wants: &[Want]) -> Vec<Rates> {
        let mut demands: Vec<Rates> = vec![Rates::new(); self.cohorts.len()];
        for want in wants {
            let demand = &mut demands[self.cohort(want.item)];
            demand.resize(self.problem.axes.len(), 0.0);
            demand
                .iter_mut()
                .zip(self.item(want.item).size.iter())
                .for_each(|(sum, size)| *sum += *size as f64 * f64::from(want.pods));
        }
        let price = |(demand, cohort): (Rates, &Cohort)| {
            self.spend(if demand.is_empty() { 0 } else { 4 * cohort.benchmarks.len() });
            if demand.is_empty() { demand } else { rates(&demand, &cohort.benchmarks) }
        };
        demands.into_iter().zip(&self.cohorts).map(price).collect()
    }

    /// What one of the item's pods is worth, in dollars per hour.
    #[inline]
    pub(super) fn value(&self, item: usize, rates: &[Rates]) -> f64 {
        self.item(item).size.dot(&rates[self.cohort(item)])
    }

    /// A few wants from each bucket, of those that `suits` lets through. `values` are by want.
    pub(super) fn candidates(
        &self,
        wants: &[Want],
        values: &[f64],
        suits: impl Fn(usize) -> bool,
    ) -> Vec<Candidate<'s, 'p>> {
        self.spend(wants.len());
        let mut candidates = Vec::new();
        let (mut bucket, mut taken) = (None, 0);
        for (index, want) in wants.iter().enumerate() {
            let item = self.item(want.item);
            if bucket.replace(item.bucket) != Some(item.bucket) {
                taken = 0;
            }
            if taken < ITEMS_PER_BUCKET && want.pods > 0 && suits(want.item) {
                taken += 1;
                candidates.push(Candidate { index: want.item, item, pods: want.pods, value: values[index] });
            }
        }
        candidates
    }

    /// Puts what it can in room that is paid for already. `suits` takes an item and an index into `holes`.
    pub(super) fn fill_holes(&self, wants: &mut Vec<Want>, holes: &mut [Load], suits: impl Fn(usize, usize) -> bool) {
        let mut sizes = wants.iter().map(|want| self.item(want.item).size);
        let Some(mut smallest) = sizes.next().cloned() else { return };
        sizes.for_each(|size| smallest.lower_to(size));
        let rates = self.rates(wants);
        let values: Vec<_> = wants.iter().map(|want| self.value(want.item, &rates)).collect();
        for (index, hole) in holes.iter_mut().enumerate() {
            while smallest.fits_in(&hole.free) {
                let candidates =
                    self.candidates(wants, &values, |item| hole.room_for(self.item(item)) > 0 && suits(item, index));
                if candidates.is_empty() {
                    break;
                }
                let mut fill = Fill::new(self, candidates, Load { items: Vec::new(), ..hole.clone() });
                fill.top_up();
                for &(item, pods) in &fill.load.items {
                    hole.add(item, self.item(item), pods as i32);
                    take(wants, item, pods);
                }
            }
        }
        wants.retain(|want| want.pods > 0);
    }
}

impl Cohort {
    fn new(problem: &Problem<'_>, offers: Vec<Offer>, breadth: usize) -> Self {
        // Reservations run out, so they say nothing of what the next pod will cost, unless there is nothing else.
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
        Self { offers, benchmarks, breadth }
    }
}

fn nodes_by_lane(problem: &Problem<'_>) -> Vec<u32> {
    let mut by_zone: FxHashMap<_, u32> = FxHashMap::default();
    problem.machines.iter().for_each(|(machine, _)| *by_zone.entry(machine.label(keys::ZONE)).or_default() += 1);
    problem
        .supply
        .lanes
        .iter()
        .map(|lane| by_zone.get(&lane.market.labels.label(keys::ZONE)).copied().unwrap_or(0))
        .collect()
}

pub(super) fn take(wants: &mut [Want], item: usize, pods: u32) {
    if let Ok(index) = wants.binary_search_by_key(&item, |want| want.item) {
        wants[index].pods -= pods;
    }
}

pub(super) fn wanted(wants: &[Want], item: usize) -> u32 {
    wants.binary_search_by_key(&item, |want| want.item).map_or(0, |index| wants[index].pods)
}
