//! The types that a new node lists: the cheapest that holds its pods, then what `minValues` and fallback call for.

use std::collections::BTreeSet;

use dovetail_model::{FilterFailure, Name, Price, keys};
use fixedbitset::FixedBitSet;

use crate::MinValuesPolicy;
use crate::engine::{Ledger, Purchase};
use crate::problem::Problem;
use crate::supply::{Lane, Slot};
use crate::vector::Vector;

/// What some pods ask of a node in a lane.
#[derive(Clone)]
pub(crate) struct Order<'p> {
    problem: &'p Problem<'p>,
    lane: usize,
    types: FixedBitSet,
    used: Vector,
    ceiling: Option<Price>,
}

impl<'p> Order<'p> {
    /// `contents` are groups, each with a number of pods.
    pub(crate) fn of(problem: &'p Problem<'p>, lane: usize, contents: impl IntoIterator<Item = (usize, u32)>) -> Self {
        let mut order = Self::sized(problem, lane, problem.supply.lanes[lane].types.clone(), problem.axes.zero());
        for (group, pods) in contents {
            order.types.intersect_with(&problem.access(group).0[lane]);
            order.used.add(&problem.groups[group].size, pods.into());
        }
        order
    }

    pub(crate) fn sized(problem: &'p Problem<'p>, lane: usize, types: FixedBitSet, used: Vector) -> Self {
        Self { problem, lane, types, used, ceiling: None }
    }

    /// Leaves out the types that cost more than this.
    pub(crate) fn up_to(self, ceiling: Option<Price>) -> Self {
        Self { ceiling, ..self }
    }

    /// The shortest list that will do, led by a type of at most `cpus`.
    pub(crate) fn shortlist(&self, ledger: &Ledger<'p>, cpus: u32) -> Option<Purchase> {
        let (first, _) = self.holders(ledger).find(|(_, slot)| slot.cpus <= cpus)?;
        let purchase = self.varied(ledger, first);
        let allowed =
            self.problem.options.min_values == MinValuesPolicy::BestEffort || self.shortfall(&purchase).is_none();
        allowed.then_some(purchase)
    }

    /// `first`, and the cheapest types that each bring a value that `minValues` still asks for.
    pub(crate) fn varied(&self, ledger: &Ledger<'p>, first: usize) -> Purchase {
        let mut purchase = Purchase { lane: self.lane, slots: vec![first] };
        for (key, wanted) in self.min_values() {
            let mut values = self.values(&purchase, key);
            for (index, slot) in self.fallbacks(ledger, first) {
                if values.len() >= wanted as usize {
                    break;
                }
                if value(slot, key).is_some_and(|value| values.insert(value)) {
                    purchase.slots.push(index);
                }
            }
        }
        purchase
    }

    /// The `minValues` that the list falls short of.
    pub(crate) fn shortfall(&self, purchase: &Purchase) -> Option<FilterFailure> {
        self.min_values().find_map(|(key, wanted)| {
            let found = self.values(purchase, key).len() as u32;
            (found < wanted).then(|| FilterFailure::MinValues { key: key.clone(), wanted, found })
        })
    }

    /// Adds fallback types until there are `most`, or as many as are wanted, and sorts them by price.
    pub(crate) fn widen(&self, ledger: &Ledger<'p>, mut purchase: Purchase, most: usize) -> Purchase {
        let missing = (1 + self.lane().fallbacks_wanted().min(most)).saturating_sub(purchase.slots.len());
        let unlisted = self.fallbacks(ledger, purchase.slots[0]).filter(|(index, _)| !purchase.slots.contains(index));
        let more: Vec<_> = unlisted.take(missing).map(|(index, _)| index).collect();
        purchase.slots.extend(more);
        purchase.slots[1..].sort_unstable();
        purchase
    }

    /// Cheapest first.
    pub(crate) fn holders(&self, ledger: &Ledger<'p>) -> impl Iterator<Item = (usize, &Slot<'p>)> {
        let lane = self.lane();
        let on_sale = lane.on_sale(&self.types).take(if self.types.is_clear() { 0 } else { usize::MAX });
        let on_sale = on_sale.take_while(|(_, slot)| self.ceiling.is_none_or(|ceiling| slot.price <= ceiling));
        on_sale.filter(move |(_, slot)| self.used.fits_in(&slot.room) && ledger.affords(lane, slot))
    }

    /// Those under the size cap come first. None is cheaper than `first`, or the provider would launch it instead.
    fn fallbacks(&self, ledger: &Ledger<'p>, first: usize) -> impl Iterator<Item = (usize, &Slot<'p>)> {
        let (lane, daemon_feeds) = (self.lane(), &self.problem.daemon_feeds);
        let Slot { price, cpus, index: first_type, .. } = lane.slots[first];
        let cap = self.problem.size_cap(self.lane).max(cpus);
        // The rules between pods were checked with the first type's daemons.
        let counts_alike = move |slot: &Slot| {
            let mut daemons = lane.daemon_types.iter().zip(daemon_feeds);
            daemons.all(|(types, feeds)| feeds.is_empty() || types.contains(slot.index) == types.contains(first_type))
        };
        let others = move || {
            self.holders(ledger)
                .filter(move |(index, slot)| *index != first && slot.price >= price && counts_alike(slot))
        };
        others().filter(move |(_, slot)| slot.cpus <= cap).chain(others().filter(move |(_, slot)| slot.cpus > cap))
    }

    fn lane(&self) -> &'p Lane<'p> {
        &self.problem.supply.lanes[self.lane]
    }

    /// Those on labels of types. A reserved launch has only one type to choose, and is exempt.
    fn min_values(&self) -> impl Iterator<Item = (&'p Name, u32)> {
        let lane = self.lane();
        let asked = self.problem.supply.pools[lane.pool].min_values();
        asked.filter(|(key, _)| lane.setting().varies_by_type(key) && lane.fallbacks_wanted() > 0)
    }

    fn values(&self, purchase: &Purchase, key: &str) -> BTreeSet<&'p Name> {
        purchase.slots.iter().filter_map(|slot| value(&self.lane().slots[*slot], key)).collect()
    }
}

fn value<'p>(slot: &Slot<'p>, key: &str) -> Option<&'p Name> {
    slot.instance_type.labels.get(keys::stable(key))
}
