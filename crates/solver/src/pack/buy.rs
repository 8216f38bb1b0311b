//! Greedy packing: drafts one node at a time, choosing the type and the pods that give the most value per dollar.

use std::cmp::Reverse;

use dovetail_model::{LabelSource, keys};
use rand::{Rng, RngExt};
use rustc_hash::FxHashMap;

use super::context::{PackingContext, Unpacked, take, unpacked_pods};
use super::draft::{DraftNode, Load};
use super::dual_prices::UnitPrices;
use super::efficient_types::BinType;
use super::fill::{Fill, FillCandidate};
use super::pin::ANYWHERE;
use crate::Interner;
use crate::engine::Quotas;
use crate::problem::Problem;

const TYPES_TRIED: usize = 6;
/// A node this close to the best possible value ends the search. Perfect nodes would use up the pods that other nodes
/// need.
const GOOD_ENOUGH: f64 = 0.995;
/// Pods that may not share a host need many nodes. No node may then cost more than this times an even share of the
/// total.
const EVEN_SHARE_SLACK: f64 = 1.5;
/// Each node is first given this times its share of such pods, by value, so that they are not all left until the end.
const HOST_LIMITED_SURPLUS: f64 = 1.3;

#[derive(Clone)]
pub(super) struct Packing<'p> {
    pub(super) drafts: Vec<DraftNode>,
    /// The pods for which the quotas allowed no node.
    pub(super) unmet: Vec<Unpacked>,
    pub(super) quota_state: QuotaState<'p>,
}

/// The state that each drafted node changes for the next one.
#[derive(Clone)]
pub(super) struct QuotaState<'p> {
    pub(super) quotas: Quotas<'p>,
    /// For each template, the number of machines in its zone, or in its partition of the zone.
    pub(super) nodes_by_template: Vec<u32>,
}

impl<'p> QuotaState<'p> {
    /// Charges for the draft. With `times` of -1, refunds it.
    pub(super) fn charge(&mut self, problem: &Problem<'p>, draft: &DraftNode, times: i32) {
        self.quotas.charge(&problem.supply.templates[draft.template], &[draft.offering], times.into());
        self.nodes_by_template[draft.template] = self.nodes_by_template[draft.template].saturating_add_signed(times);
    }
}

pub(crate) fn nodes_by_template(problem: &Problem<'_>) -> Vec<u32> {
    let markets = || problem.supply.templates.iter().map(|template| &*template.market.labels);
    let mut partition_keys = problem.supply.pools.iter().filter_map(|each| each.pool.provider_labels().partition);
    // Reading a label of every machine is slow, so it is done only if some market is in a partition.
    let partition = partition_keys.find(|key| markets().any(|labels| labels.contains_key(*key)));
    let mut by_place: FxHashMap<_, u32> = FxHashMap::default();
    for (machine, _) in &problem.machines {
        *by_place.entry(place(machine, partition)).or_default() += 1;
    }
    markets().map(|labels| by_place.get(&place(labels, partition)).copied().unwrap_or(0)).collect()
}

/// The zone, and the value of the label `partition`.
fn place<'a>(labels: &'a impl LabelSource, partition: Option<&str>) -> [Option<&'a str>; 2] {
    [labels.label(keys::ZONE), partition.and_then(|key| labels.label(key))]
}

impl Packing<'_> {
    pub(super) fn price(&self) -> f64 {
        self.drafts.iter().map(|draft| draft.price).sum()
    }
}

/// Drafts nodes for the pods in `unpacked`. Each item's value is multiplied by its `bias`, and varied at random by up
/// to the fraction `noise`.
pub(super) fn buy<'p>(
    context: &PackingContext<'_, 'p>,
    mut unpacked: Vec<Unpacked>,
    quota_state: QuotaState<'p>,
    bias: Option<&[f64]>,
    noise: f64,
    rng: &mut impl Rng,
) -> Packing<'p> {
    let mut packing = Packing { drafts: Vec::new(), unmet: Vec::new(), quota_state };
    while !unpacked.is_empty() {
        let unit_prices = context.unit_prices(&unpacked);
        let mut jitter = || if noise > 0.0 { 1.0 + noise * (2.0 * rng.random::<f64>() - 1.0) } else { 1.0 };
        let values: Vec<_> = unpacked
            .iter()
            .map(|entry| context.value(entry.item, &unit_prices) * bias.map_or(1.0, |bias| bias[entry.item]) * jitter())
            .collect();
        let choice = NodeChoice::new(context, &unpacked, &values, &unit_prices);
        match choice.best_draft(&packing.quota_state.quotas, &packing.quota_state.nodes_by_template) {
            None => {
                let primary = choice.primary;
                packing.unmet.push(unpacked.remove(primary));
            }
            Some(draft) => {
                // Repeat the draft for only a part of the remaining pods, so that later nodes can adapt to the mix and
                // go to other zones.
                let possible = draft
                    .load
                    .items
                    .iter()
                    .map(|&(item, pods)| unpacked_pods(&unpacked, item) / pods)
                    .min()
                    .unwrap_or(0);
                let repeats = if choice.nodes_needed > 1 { 1 } else { (possible / 6).max(1) };
                let template = &context.problem.supply.templates[draft.template];
                for _ in 0..repeats {
                    if !packing.quota_state.quotas.allows(template, &template.offerings[draft.offering]) {
                        break;
                    }
                    packing.quota_state.charge(context.problem, &draft, 1);
                    draft.load.items.iter().for_each(|&(item, pods)| take(&mut unpacked, item, pods));
                    packing.drafts.push(draft.clone());
                }
                unpacked.retain(|entry| entry.pods > 0);
            }
        }
    }
    packing.unmet.sort_by_key(|entry| entry.item);
    packing
}

/// Chooses the type and the pods of the next node.
struct NodeChoice<'t, 's, 'p> {
    context: &'t PackingContext<'s, 'p>,
    unpacked: &'t [Unpacked],
    /// The value of one pod, for each entry of `unpacked`.
    values: &'t [f64],
    /// The unit prices of the primary entry's type set.
    unit_prices: &'t UnitPrices,
    /// The entry of `unpacked` that this node is drafted for. Other pods only fill the rest of the node.
    primary: usize,
    /// The value of all unpacked pods that have the primary entry's type set.
    value_left: f64,
    /// The fewest nodes that those pods need, given their rules per host.
    nodes_needed: u32,
    /// The entries with a limit of pods per host, each with the number of nodes that it still needs. The highest number
    /// comes first.
    host_limited: Vec<(usize, u32)>,
}

impl<'t, 's, 'p> NodeChoice<'t, 's, 'p> {
    /// Picks the primary entry. It comes from the type set with the fewest offerings, and within that from the pinned
    /// location set with the most value left. Unpinned pods come last and fill gaps until then, so that only one node
    /// ends up partly full.
    fn new(
        context: &'t PackingContext<'s, 'p>,
        unpacked: &'t [Unpacked],
        values: &'t [f64],
        unit_prices: &'t [UnitPrices],
    ) -> Self {
        let key = |entry: &Unpacked| (context.type_set(entry.item), context.item(entry.item).location_set);
        let worth = |index: usize| values[index] * f64::from(unpacked[index].pods);
        let mut distinct = Interner::default();
        // For each distinct key: the value of its pods, and its first entry, which is its largest.
        let mut totals: Vec<(f64, usize)> = Vec::new();
        for (index, entry) in unpacked.iter().enumerate() {
            match distinct.insert_full(key(entry)) {
                (_, true) => totals.push((worth(index), index)),
                (known, false) => totals[known].0 += worth(index),
            }
        }
        let rank = |&(type_set, location_set): &(usize, usize)| {
            (context.type_sets[type_set].offering_count, location_set == ANYWHERE)
        };
        let first = distinct.iter().zip(&totals).min_by(|a, b| rank(a.0).cmp(&rank(b.0)).then(b.1.0.total_cmp(&a.1.0)));
        let primary = first.map_or(0, |(_, (_, largest))| *largest);
        let type_set = context.type_set(unpacked[primary].item);

        let location_sets =
            distinct.iter().filter(|(each, location_set)| *each == type_set && *location_set != ANYWHERE).count()
                as u32;
        let need = |entry: &Unpacked| {
            let item = context.item(entry.item);
            entry.pods.div_ceil(item.per_node.max(1))
                * if item.location_set == ANYWHERE { 1 } else { location_sets.max(1) }
        };
        let limited = unpacked.iter().enumerate().filter(|(_, entry)| context.item(entry.item).per_node < u32::MAX);
        let mut host_limited: Vec<_> = limited.map(|(index, entry)| (index, need(entry))).collect();
        host_limited.sort_by_key(|(_, need)| Reverse(*need));
        let own = host_limited.iter().find(|(index, _)| context.type_set(unpacked[*index].item) == type_set);
        let value_left =
            distinct.iter().zip(&totals).filter(|((each, _), _)| *each == type_set).map(|(_, (value, _))| value).sum();
        context.count_steps(2 * unpacked.len());
        Self {
            context,
            unpacked,
            values,
            unit_prices: &unit_prices[type_set],
            primary,
            value_left,
            nodes_needed: own.map_or(1, |(_, need)| *need),
            host_limited,
        }
    }

    fn best_draft(&self, quotas: &Quotas<'p>, nodes_by_template: &[u32]) -> Option<DraftNode> {
        let context = self.context;
        let bin_types = self.promising_types(quotas, nodes_by_template);
        let cheapest =
            context.type_sets[self.type_set()].bin_types.iter().map(|bin_type| bin_type.price).fold(f64::MAX, f64::min);
        let mut best: Option<(f64, DraftNode)> = None;
        for (best_case, bin_type) in bin_types {
            if best.as_ref().is_some_and(|(score, _)| *score >= best_case * GOOD_ENOUGH) {
                break;
            }
            let (value, load) = self.fill(bin_type);
            let draft = self.right_size(bin_type, load, quotas);
            // A small remainder of pods would still need a whole node, so count that node's waste against this draft.
            let left = self.value_left - value;
            let remainder_waste = if left > self.value_left * 1e-9 { (cheapest - left).max(0.0) } else { 0.0 };
            let score = value / (draft.price + remainder_waste);
            if best.as_ref().is_none_or(|(best, _)| score > *best) {
                best = Some((score, draft));
            }
        }
        best.map(|(_, draft)| draft)
    }

    /// The bin types with the highest possible value per dollar, each with that figure. Ties go to the template with
    /// fewer nodes, which spreads the nodes over the zones.
    fn promising_types(&self, quotas: &Quotas<'p>, nodes_by_template: &[u32]) -> Vec<(f64, &'t BinType)> {
        let (context, templates) = (self.context, &self.context.problem.supply.templates);
        let primary = self.unpacked[self.primary].item;
        let mut bin_types: Vec<&BinType> = (context.type_sets[self.type_set()].bin_types.iter())
            .filter(|bin_type| {
                context.demand.allows_location(primary, templates[bin_type.template].location)
                    && context.item(primary).size.fits_in(&bin_type.room)
            })
            .filter(|bin_type| {
                quotas.allows(&templates[bin_type.template], &templates[bin_type.template].offerings[bin_type.offering])
            })
            .collect();
        let Some(&sample) = bin_types.first() else { return Vec::new() };
        context.count_steps(4 * bin_types.len());

        let mut reachable: UnitPrices = smallvec::smallvec![0.0; self.unit_prices.len()];
        let (size, mut are_alike) = (context.item(primary).size, true);
        for entry in self
            .unpacked
            .iter()
            .filter(|entry| entry.item == primary || context.accepts(entry.item, sample.template, sample.instance_type))
        {
            let item = context.item(entry.item);
            let pods = f64::from(entry.pods.min(item.per_node));
            are_alike &= item.size == size;
            reachable.iter_mut().zip(item.size.iter()).for_each(|(sum, size)| *sum += *size as f64 * pods);
        }
        if self.nodes_needed > 1 {
            self.keep_within_even_share(&mut bin_types, sample);
        }
        let best_case = |bin_type: &BinType| {
            // Pods of one size leave a known part of each type unused.
            let copies = if are_alike { f64::from(size.copies_in(&bin_type.room)) } else { 0.0 };
            let usable = bin_type.room.iter().zip(size.iter());
            let usable = usable.map(|(room, size)| if are_alike { *size as f64 * copies } else { *room as f64 });
            let fillable = usable.zip(&reachable).map(|(room, reachable)| reachable.min(room));
            fillable.zip(self.unit_prices).map(|(amount, price)| amount * price).sum::<f64>() / bin_type.price
        };
        let mut ranked: Vec<_> = bin_types.into_iter().map(|bin_type| (best_case(bin_type), bin_type)).collect();
        let tie_break = |bin_type: &BinType| (templates[bin_type.template].pool, nodes_by_template[bin_type.template]);
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| tie_break(a.1).cmp(&tie_break(b.1))));
        let mut types = Interner::default();
        let holds_all =
            |bin_type: &BinType| bin_type.room.iter().zip(&reachable).all(|(room, all)| *all <= *room as f64);
        let last_node = ranked.iter().copied().find(|(_, bin_type)| holds_all(bin_type));
        let mut is_new =
            |(_, bin_type): &(f64, &BinType)| types.insert((templates[bin_type.template].pool, bin_type.instance_type));
        let mut promising: Vec<_> = ranked.into_iter().filter(&mut is_new).take(TYPES_TRIED).collect();
        // One node for all that is left can beat several that each look better.
        promising.extend(last_node.filter(is_new));
        promising
    }

    /// Drops the bin types that are too large, given how many nodes the rules per host require anyway.
    fn keep_within_even_share(&self, bin_types: &mut Vec<&BinType>, sample: &BinType) {
        let mut urgent = self.context.problem.axes.zero();
        for candidate in self
            .host_limited_items(sample)
            .take_while(|(_, need)| *need >= self.nodes_needed)
            .map(|(candidate, _)| candidate)
        {
            urgent.add(candidate.item.size, candidate.item.per_node.min(candidate.pods).into());
        }
        let share = EVEN_SHARE_SLACK * self.value_left / f64::from(self.nodes_needed);
        if bin_types.iter().all(|bin_type| bin_type.price <= share) {
            return;
        }
        // A node reduces the number of nodes still needed only if it holds pods of every item that needs the most.
        let holders = bin_types.iter().filter(|bin_type| urgent.fits_in(&bin_type.room));
        if let Some(least) = holders.map(|bin_type| bin_type.price).min_by(f64::total_cmp) {
            bin_types.retain(|bin_type| bin_type.price <= share.max(least) && urgent.fits_in(&bin_type.room));
        }
    }

    fn fill(&self, bin_type: &BinType) -> (f64, Load) {
        let context = self.context;
        let suits = |item: usize| {
            context.item(item).size.fits_in(&bin_type.room)
                && context.accepts(item, bin_type.template, bin_type.instance_type)
        };
        let candidates = context.candidates(self.unpacked, self.values, context.buckets(self.unpacked), suits);
        let mut fill = Fill::new(context, candidates, Load::empty(&bin_type.room));

        // When the rules per host, rather than room, decide how many nodes are needed, every node must take its share
        // of the pods that need the most nodes.
        let is_bound_by_hosts =
            f64::from(2 * self.nodes_needed) * bin_type.price >= self.value_left && self.nodes_needed > 1;
        let host_limited_value: f64 = self
            .host_limited
            .iter()
            .map(|(entry, _)| self.values[*entry] * f64::from(self.unpacked[*entry].pods))
            .sum();
        let target_value = HOST_LIMITED_SURPLUS * host_limited_value * bin_type.price / self.value_left;
        for (candidate, need) in self.host_limited_items(bin_type) {
            if fill.value >= target_value && !(is_bound_by_hosts && need >= self.nodes_needed) {
                break;
            }
            fill.add_fixed(&candidate, candidate.item.per_node);
        }
        fill.add_fixed(&self.candidate(self.primary), 1);
        fill.top_up();
        if fill.value < GOOD_ENOUGH * bin_type.room.dot(self.unit_prices) {
            fill.improve();
        }
        (fill.value, fill.load)
    }

    /// Moves the load to the cheapest bin type of the same template that holds it.
    fn right_size(&self, bin_type: &BinType, mut load: Load, quotas: &Quotas<'p>) -> DraftNode {
        let (context, template) = (self.context, &self.context.problem.supply.templates[bin_type.template]);
        let mut used = bin_type.room.clone();
        used.add(&load.free, -1);
        let holds = |other: &&BinType| {
            used.fits_in(&other.room)
                && quotas.allows(template, &template.offerings[other.offering])
                && load.items.iter().all(|(item, _)| context.accepts(*item, other.template, other.instance_type))
        };
        let bin_types = &context.type_sets[self.type_set()].bin_types;
        let bin_type = bin_types[bin_types.partition_point(|other| other.template < bin_type.template)..]
            .iter()
            .find(holds)
            .unwrap_or(bin_type);
        load.free = bin_type.room.clone();
        load.free.add(&used, -1);
        DraftNode { template: bin_type.template, offering: bin_type.offering, price: bin_type.price, load }
    }

    fn host_limited_items(&self, bin_type: &BinType) -> impl Iterator<Item = (FillCandidate<'s, 'p>, u32)> {
        let limited = self.host_limited.iter().map(|&(entry, need)| (self.candidate(entry), need));
        limited
            .filter(|(candidate, _)| self.context.accepts(candidate.index, bin_type.template, bin_type.instance_type))
    }

    fn candidate(&self, entry: usize) -> FillCandidate<'s, 'p> {
        let Unpacked { item, pods } = self.unpacked[entry];
        FillCandidate { index: item, item: self.context.item(item), pods, value: self.values[entry] }
    }

    fn type_set(&self) -> usize {
        self.context.type_set(self.unpacked[self.primary].item)
    }
}
