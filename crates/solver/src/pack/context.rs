//! The context of one packing: the types that the pools of one weight offer each item, and what the items are worth at
//! those prices.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use super::demand::{Demand, Item};
use super::draft::Load;
use super::dual_prices::{UnitPrices, unit_prices};
use super::efficient_types::BinType;
use super::fill::{Fill, FillCandidate};
use super::type_set::{TypeSet, TypeSetCache, TypeSetKey};
use crate::Interner;
use crate::engine::Quotas;
use crate::problem::Problem;
use crate::vector::Vector;

/// A node considers at most this many items of each bucket. More would take longer and add little choice.
const ITEMS_PER_BUCKET: usize = 4;

/// Pods of an item that have no place yet. Lists of these are sorted by item.
#[derive(Debug, Clone, Copy)]
pub(super) struct Unpacked {
    pub(super) item: usize,
    pub(super) pods: u32,
}

pub(super) struct PackingContext<'s, 'p> {
    pub(super) problem: &'p Problem<'p>,
    pub(super) demand: &'s Demand<'p>,
    pub(super) type_sets: Vec<Rc<TypeSet>>,
    /// For each item, an index into `type_sets`. It is `None` if these pools cannot pack the item.
    type_set_of: Vec<Option<usize>>,
    /// The steps of search so far. The search is bounded by steps, so that a result never depends on a clock.
    pub(super) steps: Cell<usize>,
}

impl<'s, 'p> PackingContext<'s, 'p> {
    /// Clears the entry in `left` of an item that these pools could hold but the packer cannot place. That leaves its
    /// pods to `grow`, so that they do not fall through to a pool of lower weight.
    pub(super) fn new(
        problem: &'p Problem<'p>,
        demand: &'s Demand<'p>,
        type_sets: &mut TypeSetCache,
        quotas: &Quotas<'p>,
        weight: i32,
        left: &mut [u32],
    ) -> Self {
        let mut context =
            Self { problem, demand, type_sets: Vec::new(), type_set_of: vec![None; left.len()], steps: Cell::new(0) };
        let mut known = Interner::default();
        for (index, item) in demand.items.iter().enumerate().filter(|(index, _)| left[*index] > 0).collect::<Vec<_>>() {
            let templates = || {
                problem
                    .allowed_types(item.group)
                    .templates()
                    .filter(|(template, _)| problem.supply.weight(*template) == weight)
            };
            let is_allowed =
                |template: usize| demand.allows_location(index, problem.supply.templates[template].location);
            let mut find_type_set = |min_size_cap: u32, with_last_resorts: bool| {
                let key = TypeSetKey {
                    allowed_types: problem.allowed_types_of[item.group],
                    weight,
                    min_size_cap,
                    with_last_resorts,
                };
                let (type_set, is_new) = known.insert_full(key);
                if is_new {
                    context.type_sets.push(type_sets.get(problem, quotas, key));
                }
                let fits = |bin_type: &BinType| item.size.fits_in(&bin_type.room) && is_allowed(bin_type.template);
                context.type_sets[type_set].bin_types.iter().rev().any(fits).then_some(type_set)
            };
            let mut type_set = find_type_set(0, false);
            if type_set.is_none() {
                // No usual type under the size cap holds the pod, so widen the set as little as will do.
                let offerings =
                    templates().filter(|(template, _)| is_allowed(*template)).flat_map(|(template, types)| {
                        let template = &problem.supply.templates[template];
                        template.available(types).filter(|(_, offering)| {
                            item.size.fits_in(&offering.room) && quotas.allows(template, offering)
                        })
                    });
                let least = offerings.map(|(_, offering)| (offering.is_last_resort, offering.cpus)).min();
                let Some((is_last_resort, min_size_cap)) = least else { continue };
                type_set = find_type_set(0, is_last_resort).or_else(|| find_type_set(min_size_cap, is_last_resort));
                left[index] *= u32::from(type_set.is_some());
            }
            context.type_set_of[index] = type_set;
        }
        context
    }

    pub(super) fn serves(&self, item: usize) -> bool {
        self.type_set_of[item].is_some()
    }

    /// The index of the item's type set. Call this only if [`Self::serves`] is true.
    #[inline]
    pub(super) fn type_set(&self, item: usize) -> usize {
        self.type_set_of[item].unwrap_or_default()
    }

    #[inline]
    pub(super) fn item(&self, item: usize) -> &'s Item<'p> {
        &self.demand.items[item]
    }

    pub(super) fn count_steps(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps);
    }

    /// Whether the item's pods may run on this type of this template.
    #[inline]
    pub(super) fn accepts(&self, item: usize, template: usize, instance_type: usize) -> bool {
        self.problem.allowed_types(self.item(item).group).0[template].contains(instance_type)
            && self.demand.allows_location(item, self.problem.supply.templates[template].location)
    }

    /// The unit prices of each type set, given the pods that are still unpacked.
    pub(super) fn unit_prices(&self, unpacked: &[Unpacked]) -> Vec<UnitPrices> {
        let mut demands: Vec<UnitPrices> = vec![UnitPrices::new(); self.type_sets.len()];
        for entry in unpacked {
            let demand = &mut demands[self.type_set(entry.item)];
            demand.resize(self.problem.axes.len(), 0.0);
            demand
                .iter_mut()
                .zip(self.item(entry.item).size.iter())
                .for_each(|(sum, size)| *sum += *size as f64 * f64::from(entry.pods));
        }
        let price = |(demand, type_set): (UnitPrices, &Rc<TypeSet>)| {
            self.count_steps(if demand.is_empty() { 0 } else { 4 * type_set.pricing_types.len() });
            if demand.is_empty() { demand } else { unit_prices(&demand, &type_set.pricing_types) }
        };
        demands.into_iter().zip(&self.type_sets).map(price).collect()
    }

    /// What one of the item's pods is worth, in dollars per hour.
    #[inline]
    pub(super) fn value(&self, item: usize, unit_prices: &[UnitPrices]) -> f64 {
        self.item(item).size.dot(&unit_prices[self.type_set(item)])
    }

    /// The entries of each bucket, as indexes into `unpacked`.
    pub(super) fn buckets(&self, unpacked: &[Unpacked]) -> impl Iterator<Item = Range<usize>> {
        let starting_at = move |start: usize| {
            let bucket = self.item(unpacked.get(start)?.item).bucket;
            Some(start..start + unpacked[start..].partition_point(|entry| self.item(entry.item).bucket == bucket))
        };
        std::iter::successors(starting_at(0), move |last| starting_at(last.end))
    }

    /// Picks a few items from each of `buckets`, among those that `suits` accepts. `values` has one value for each entry
    /// of `unpacked`.
    pub(super) fn candidates(
        &self,
        unpacked: &[Unpacked],
        values: &[f64],
        buckets: impl Iterator<Item = Range<usize>>,
        suits: impl Fn(usize) -> bool,
    ) -> Vec<FillCandidate<'s, 'p>> {
        self.count_steps(unpacked.len());
        let mut candidates = Vec::new();
        for bucket in buckets {
            let suitable = bucket.filter(|index| unpacked[*index].pods > 0 && suits(unpacked[*index].item));
            candidates.extend(suitable.take(ITEMS_PER_BUCKET).map(|index| {
                let Unpacked { item, pods } = unpacked[index];
                FillCandidate { index: item, item: self.item(item), pods, value: values[index] }
            }));
        }
        candidates
    }

    /// The least that any of these entries requests of each resource. `None` if there are none.
    fn least_size(&self, entries: &[Unpacked]) -> Option<Vector> {
        let mut sizes = entries.iter().map(|entry| self.item(entry.item).size);
        let mut least = sizes.next()?.clone();
        sizes.for_each(|size| least.lower_to(size));
        Some(least)
    }

    /// Packs as many pods as possible into the free room of existing bins. `suits` takes an item and an index into
    /// `bin_loads`.
    pub(super) fn fill_free_room(
        &self,
        unpacked: &mut Vec<Unpacked>,
        bin_loads: &mut [Load],
        suits: impl Fn(usize, usize) -> bool,
    ) {
        let Some(smallest) = self.least_size(unpacked) else { return };
        // A large repack has thousands of bins and items, so a bucket that cannot fit is passed over whole.
        let with_size = |bucket: Range<usize>| Some((self.least_size(&unpacked[bucket.clone()])?, bucket));
        let mut buckets: Vec<_> = self.buckets(unpacked).filter_map(with_size).collect();
        let unit_prices = self.unit_prices(unpacked);
        let values: Vec<_> = unpacked.iter().map(|entry| self.value(entry.item, &unit_prices)).collect();
        for (index, bin_load) in bin_loads.iter_mut().enumerate() {
            while smallest.fits_in(&bin_load.free) {
                let fitting = buckets.iter().filter(|(least, _)| least.fits_in(&bin_load.free)).map(|it| it.1.clone());
                let has_place = |item| bin_load.room_for(self.item(item)) > 0 && suits(item, index);
                let candidates = self.candidates(unpacked, &values, fitting, has_place);
                if candidates.is_empty() {
                    break;
                }
                let mut fill = Fill::new(self, candidates, Load { items: Vec::new(), ..bin_load.clone() });
                fill.top_up();
                fill.improve();
                for &(item, pods) in &fill.load.items {
                    bin_load.add(item, self.item(item), pods as i32);
                    take(unpacked, item, pods);
                }
                for (_, bucket) in &mut buckets {
                    bucket.start += unpacked[bucket.clone()].iter().take_while(|entry| entry.pods == 0).count();
                }
            }
        }
        unpacked.retain(|entry| entry.pods > 0);
    }
}

pub(super) fn take(unpacked: &mut [Unpacked], item: usize, pods: u32) {
    if let Ok(index) = unpacked.binary_search_by_key(&item, |entry| entry.item) {
        unpacked[index].pods -= pods;
    }
}

pub(super) fn unpacked_pods(unpacked: &[Unpacked], item: usize) -> u32 {
    unpacked.binary_search_by_key(&item, |entry| entry.item).map_or(0, |index| unpacked[index].pods)
}
