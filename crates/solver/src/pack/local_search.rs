//! Improves on the greedy packing. It restarts a few times with adjusted values. Then it repeatedly removes a few nodes
//! and packs their pods again, and keeps each result that costs no more.

use rand::{Rng, RngExt};

use super::buy::{Packing, QuotaState, buy};
use super::context::{PackingContext, Unpacked};
use super::draft::DraftNode;
use super::dual_prices::UnitPrices;

/// The steps of search that one solve may take after its first packing. They take a few milliseconds.
const MAX_STEPS: usize = 300_000;
const STARTS: usize = 8;
const START_NOISE: f64 = 0.01;
const RECREATE_NOISE: f64 = 0.03;
const RUINS_PER_NODE: usize = 20;
const DESTINATIONS_TRIED: usize = 48;

pub(super) fn best_packing<'p>(
    context: &PackingContext<'_, 'p>,
    unpacked: &[Unpacked],
    quota_state: &QuotaState<'p>,
    rng: &mut impl Rng,
) -> Packing<'p> {
    let start = context.steps.get();
    let mut best = buy(context, unpacked.to_vec(), quota_state.clone(), None, 0.0, rng);
    if best.drafts.len() < 2 {
        return best;
    }
    let first = context.steps.get();
    let unit_prices = context.unit_prices(unpacked);
    let unmet = |packing: &Packing| packing.unmet.iter().map(|entry| entry.pods).sum::<u32>();
    let mut bias = vec![1.0; context.demand.items.len()];
    adjust_bias(context, &mut bias, &best, &unit_prices);
    for _ in 1..STARTS.min(1 + MAX_STEPS / 2 / (first - start).max(1)) {
        let other = buy(context, unpacked.to_vec(), quota_state.clone(), Some(&bias), START_NOISE, rng);
        adjust_bias(context, &mut bias, &other, &unit_prices);
        if (unmet(&other), other.price()) < (unmet(&best), best.price()) {
            best = other;
        }
    }
    for _ in 0..RUINS_PER_NODE * best.drafts.len() {
        if context.steps.get() > first + MAX_STEPS || best.drafts.len() < 2 {
            break;
        }
        ruin_and_recreate(context, &mut best, &unit_prices, rng);
    }
    best
}

/// Raises the bias of items that ended up on wasteful nodes. The next packing then places them earlier, while pods that
/// complement them are still available.
fn adjust_bias(context: &PackingContext<'_, '_>, bias: &mut [f64], packing: &Packing<'_>, unit_prices: &[UnitPrices]) {
    let worth = |draft: &DraftNode| {
        draft
            .load
            .items
            .iter()
            .map(|&(item, pods)| context.value(item, unit_prices) * bias[item] * f64::from(pods))
            .sum::<f64>()
    };
    let mut markups = vec![(0.0, 0.0); bias.len()];
    let mean = packing.price() / packing.drafts.iter().map(worth).sum::<f64>();
    for draft in &packing.drafts {
        let markup = draft.price / worth(draft) / mean;
        for &(item, pods) in &draft.load.items {
            markups[item] = (markups[item].0 + markup * f64::from(pods), markups[item].1 + f64::from(pods));
        }
    }
    for (bias, (sum, pods)) in bias.iter_mut().zip(markups).filter(|(_, (_, pods))| *pods > 0.0) {
        *bias *= (sum / pods).clamp(0.5, 2.0);
    }
}

/// Removes a few nodes, moves what it can of their pods into the free room of the others, and drafts new nodes for the
/// rest.
fn ruin_and_recreate<'p>(
    context: &PackingContext<'_, 'p>,
    packing: &mut Packing<'p>,
    unit_prices: &[UnitPrices],
    rng: &mut impl Rng,
) {
    let removed = choose_wasteful(context, &packing.drafts, unit_prices, rng);
    let mut quota_state = packing.quota_state.clone();
    let mut unpacked: Vec<Unpacked> = Vec::new();
    for draft in removed.iter().map(|index| &packing.drafts[*index]) {
        quota_state.charge(context.problem, draft, -1);
        for &(item, pods) in &draft.load.items {
            match unpacked.binary_search_by_key(&item, |entry| entry.item) {
                Ok(index) => unpacked[index].pods += pods,
                Err(index) => unpacked.insert(index, Unpacked { item, pods }),
            }
        }
    }

    let mut refills = Vec::new();
    let (count, offset) = (packing.drafts.len(), rng.random_range(0..packing.drafts.len()));
    for index in (0..count)
        .map(|index| (index + offset) % count)
        .filter(|index| !removed.contains(index))
        .take(DESTINATIONS_TRIED)
    {
        let draft = &mut packing.drafts[index];
        let instance_type = context.problem.supply.templates[draft.template].offerings[draft.offering].type_index;
        context.count_steps(unpacked.len());
        for entry in &mut unpacked {
            let pods = draft.load.room_for(context.item(entry.item)).min(entry.pods);
            if pods > 0 && context.accepts(entry.item, draft.template, instance_type) {
                draft.load.add(entry.item, context.item(entry.item), pods as i32);
                entry.pods -= pods;
                refills.push((index, entry.item, pods));
            }
        }
    }
    unpacked.retain(|entry| entry.pods > 0);

    let recreated = buy(context, unpacked, quota_state, None, RECREATE_NOISE, rng);
    let saving = removed.iter().map(|index| packing.drafts[*index].price).sum::<f64>() - recreated.price();
    // At an equal price, the change is kept only if it adds no nodes.
    if recreated.unmet.is_empty() && (saving > 1e-9 || (saving > -1e-9 && recreated.drafts.len() <= removed.len())) {
        removed.iter().rev().for_each(|index| drop(packing.drafts.swap_remove(*index)));
        packing.drafts.extend(recreated.drafts);
        packing.quota_state = recreated.quota_state;
    } else {
        refills
            .into_iter()
            .for_each(|(index, item, pods)| packing.drafts[index].load.add(item, context.item(item), -(pods as i32)));
    }
}

/// Picks up to four drafts, each the most wasteful of a random sample. Returns their indexes, sorted.
fn choose_wasteful(
    context: &PackingContext<'_, '_>,
    drafts: &[DraftNode],
    unit_prices: &[UnitPrices],
    rng: &mut impl Rng,
) -> Vec<usize> {
    let waste = |index: &usize| {
        let draft = &drafts[*index];
        context.count_steps(draft.load.items.len());
        draft.price
            - draft
                .load
                .items
                .iter()
                .map(|&(item, pods)| context.value(item, unit_prices) * f64::from(pods))
                .sum::<f64>()
    };
    let mut removed = Vec::new();
    for rank in 0..rng.random_range(2..=4) {
        let draws = if rank == 0 { 2 + drafts.len() / 8 } else { 2 + drafts.len() / 32 }.min(64);
        let drawn = (0..draws).map(|_| rng.random_range(0..drafts.len())).map(|index| (waste(&index), index));
        removed.extend(drawn.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, index)| index));
    }
    removed.sort_unstable();
    removed.dedup();
    removed
}
