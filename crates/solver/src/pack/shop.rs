//! What the pools of one weight offer each item, and what the items are worth there.

use std::cell::Cell;
use std::rc::Rc;

use super::cohort::{Cohort, CohortKey, Cohorts};
use super::demand::{Demand, Item};
use super::draft::Load;
use super::fill::{Candidate, Fill};
use super::menu::Offer;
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

pub(super) struct Shop<'s, 'p> {
    pub(super) problem: &'p Problem<'p>,
    pub(super) demand: &'s Demand<'p>,
    pub(super) cohorts: Vec<Rc<Cohort>>,
    /// By item, for those that are served here.
    cohort_of: Vec<Option<usize>>,
    /// Steps of search so far. Effort is bounded by these, so that a result never depends on a clock.
    pub(super) effort: Cell<usize>,
}

impl<'s, 'p> Shop<'s, 'p> {
    /// An item that these pools could hold, but not by packing, is taken out of `left`: it must not fall to a
    /// lighter pool.
    pub(super) fn new(
        problem: &'p Problem<'p>,
        demand: &'s Demand<'p>,
        cohorts: &mut Cohorts,
        ledger: &Ledger<'p>,
        weight: i32,
        left: &mut [u32],
    ) -> Self {
        let mut shop =
            Self { problem, demand, cohorts: Vec::new(), cohort_of: vec![None; left.len()], effort: Cell::new(0) };
        let mut known = Interner::default();
        for (index, item) in demand.items.iter().enumerate().filter(|(index, _)| left[*index] > 0).collect::<Vec<_>>() {
            let lanes =
                || problem.access(item.group).lanes().filter(|(lane, _)| problem.supply.weight(*lane) == weight);
            let in_region = |lane: usize| demand.is_in_region(index, problem.supply.lanes[lane].locale);
            let mut serving = |least_cpus: u32| {
                let key = CohortKey { access: problem.access_of[item.group], weight, least_cpus };
                let (cohort, is_new) = known.insert_full(key);
                if is_new {
                    shop.cohorts.push(cohorts.get(problem, ledger, key));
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
        let price = |(demand, cohort): (Rates, &Rc<Cohort>)| {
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
                fill.improve();
                for &(item, pods) in &fill.load.items {
                    hole.add(item, self.item(item), pods as i32);
                    take(wants, item, pods);
                }
            }
        }
        wants.retain(|want| want.pods > 0);
    }
}

pub(super) fn take(wants: &mut [Want], item: usize, pods: u32) {
    if let Ok(index) = wants.binary_search_by_key(&item, |want| want.item) {
        wants[index].pods -= pods;
    }
}

pub(super) fn wanted(wants: &[Want], item: usize) -> u32 {
    wants.binary_search_by_key(&item, |want| want.item).map_or(0, |index| wants[index].pods)
}
