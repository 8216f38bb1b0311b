//! Improves on a greedy fleet: other starts, then many small demolitions that are kept unless they cost more.

use rand::{Rng, RngExt};

use super::buy::{Fleet, Means, buy};
use super::draft::Draft;
use super::shadow::Rates;
use super::shop::{Shop, Want};

/// Steps of search that one solve may spend beyond its first fleet: a few milliseconds.
const EFFORT: usize = 300_000;
const STARTS: usize = 8;
const START_NOISE: f64 = 0.01;
const DEMOLITION_NOISE: f64 = 0.03;
const DEMOLITIONS_PER_NODE: usize = 20;
const HOLES_TRIED: usize = 48;

pub(super) fn best_fleet<'p>(shop: &Shop<'_, 'p>, wants: &[Want], means: &Means<'p>, rng: &mut impl Rng) -> Fleet<'p> {
    let start = shop.effort.get();
    let mut best = buy(shop, wants.to_vec(), means.clone(), None, 0.0, rng);
    if best.drafts.len() < 2 {
        return best;
    }
    let first = shop.effort.get();
    let rates = shop.rates(wants);
    let unmet = |fleet: &Fleet| fleet.unmet.iter().map(|want| want.pods).sum::<u32>();
    let mut bias = vec![1.0; shop.demand.items.len()];
    correct(shop, &mut bias, &best, &rates);
    for _ in 1..STARTS.min(1 + EFFORT / 2 / (first - start).max(1)) {
        let other = buy(shop, wants.to_vec(), means.clone(), Some(&bias), START_NOISE, rng);
        correct(shop, &mut bias, &other, &rates);
        if (unmet(&other), other.price()) < (unmet(&best), best.price()) {
            best = other;
        }
    }
    for _ in 0..DEMOLITIONS_PER_NODE * best.drafts.len() {
        if shop.effort.get() > first + EFFORT || best.drafts.len() < 2 {
            break;
        }
        demolish(shop, &mut best, &rates, rng);
    }
    best
}

/// Items that ended up on wasteful nodes are worth more next time, so they are placed while good company remains.
fn correct(shop: &Shop<'_, '_>, bias: &mut [f64], fleet: &Fleet<'_>, rates: &[Rates]) {
    let worth = |draft: &Draft| {
        draft.load.items.iter().map(|&(item, pods)| shop.value(item, rates) * bias[item] * f64::from(pods)).sum::<f64>()
    };
    let mut markups = vec![(0.0, 0.0); bias.len()];
    let mean = fleet.price() / fleet.drafts.iter().map(worth).sum::<f64>();
    for draft in &fleet.drafts {
        let markup = draft.price / worth(draft) / mean;
        for &(item, pods) in &draft.load.items {
            markups[item] = (markups[item].0 + markup * f64::from(pods), markups[item].1 + f64::from(pods));
        }
    }
    for (bias, (sum, pods)) in bias.iter_mut().zip(markups).filter(|(_, (_, pods))| *pods > 0.0) {
        *bias *= (sum / pods).clamp(0.5, 2.0);
    }
}

/// Dissolves a few nodes, puts what it can of their pods in the others' holes, and buys for the rest.
fn demolish<'p>(shop: &Shop<'_, 'p>, fleet: &mut Fleet<'p>, rates: &[Rates], rng: &mut impl Rng) {
    let doomed = choose(shop, &fleet.drafts, rates, rng);
    let mut means = fleet.means.clone();
    let mut wants: Vec<Want> = Vec::new();
    for draft in doomed.iter().map(|index| &fleet.drafts[*index]) {
        means.charge(shop.problem, draft, -1);
        for &(item, pods) in &draft.load.items {
            match wants.binary_search_by_key(&item, |want| want.item) {
                Ok(index) => wants[index].pods += pods,
                Err(index) => wants.insert(index, Want { item, pods }),
            }
        }
    }

    let mut refills = Vec::new();
    let (count, offset) = (fleet.drafts.len(), rng.random_range(0..fleet.drafts.len()));
    for index in
        (0..count).map(|index| (index + offset) % count).filter(|index| !doomed.contains(index)).take(HOLES_TRIED)
    {
        let draft = &mut fleet.drafts[index];
        let instance_type = shop.problem.supply.lanes[draft.lane].slots[draft.slot].index;
        shop.spend(wants.len());
        for want in &mut wants {
            let pods = draft.load.room_for(shop.item(want.item)).min(want.pods);
            if pods > 0 && shop.accepts(want.item, draft.lane, instance_type) {
                draft.load.add(want.item, shop.item(want.item), pods as i32);
                want.pods -= pods;
                refills.push((index, want.item, pods));
            }
        }
    }
    wants.retain(|want| want.pods > 0);

    let rebought = buy(shop, wants, means, None, DEMOLITION_NOISE, rng);
    let saving = doomed.iter().map(|index| fleet.drafts[*index].price).sum::<f64>() - rebought.price();
    // At the same price, more nodes only mean more to look after.
    if rebought.unmet.is_empty() && (saving > 1e-9 || (saving > -1e-9 && rebought.drafts.len() <= doomed.len())) {
        doomed.iter().rev().for_each(|index| drop(fleet.drafts.swap_remove(*index)));
        fleet.drafts.extend(rebought.drafts);
        fleet.means = rebought.means;
    } else {
        refills
            .into_iter()
            .for_each(|(index, item, pods)| fleet.drafts[index].load.add(item, shop.item(item), -(pods as i32)));
    }
}

/// Two to four drafts, sorted, each the most wasteful of a few drawn at random.
fn choose(shop: &Shop<'_, '_>, drafts: &[Draft], rates: &[Rates], rng: &mut impl Rng) -> Vec<usize> {
    let waste = |index: &usize| {
        let draft = &drafts[*index];
        shop.spend(draft.load.items.len());
        draft.price
            - draft.load.items.iter().map(|&(item, pods)| shop.value(item, rates) * f64::from(pods)).sum::<f64>()
    };
    let mut doomed = Vec::new();
    for rank in 0..rng.random_range(2..=4) {
        let draws = if rank == 0 { 2 + drafts.len() / 8 } else { 2 + drafts.len() / 32 }.min(64);
        let drawn = (0..draws).map(|_| rng.random_range(0..drafts.len())).map(|index| (waste(&index), index));
        doomed.extend(drawn.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, index)| index));
    }
    doomed.sort_unstable();
    doomed.dedup();
    doomed
}
