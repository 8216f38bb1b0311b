//! Packs the waiting pods by price, many at a time.
//!
//! Rules over zones and other shared domains are settled first, by pinning pods to regions. What is left is vector
//! bin packing with a menu of bins: `buy` drafts one node after another at the prices of `shadow`, and `repair`
//! improves on the result. Only then is the engine asked to place the pods.

mod buy;
mod demand;
mod draft;
mod fill;
mod menu;
mod pin;
mod repair;
mod shadow;
mod shop;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::engine::{Board, View};
use crate::shortlist::Order;
use demand::Demand;
use draft::{Draft, Load};
use shop::{Shop, Want};

pub(crate) fn pack(board: &mut Board<'_>) {
    let problem = board.problem;
    let pinning = pin::pin(board);
    if pinning.lots.is_empty() {
        return;
    }
    let demand = Demand::new(problem, pinning);
    let mut left: Vec<_> = demand.items.iter().map(|item| item.pods).collect();
    let mut holes: Vec<_> = board.bins().iter().map(Load::of_bin).collect();
    let mut drafts: Vec<Draft> = Vec::new();
    let mut ledger = board.ledger().clone();
    let mut rng = ChaCha8Rng::seed_from_u64(problem.options.seed);

    let mut weights: Vec<_> = problem.supply.pools.iter().map(|seller| seller.pool.weight).collect();
    weights.dedup();
    for weight in weights {
        let shop = Shop::new(problem, &demand, &ledger, weight, &mut left);
        let mut wants: Vec<_> =
            (0..left.len()).filter(|item| shop.serves(*item)).map(|item| Want { item, pods: left[item] }).collect();
        wants.iter().for_each(|want| left[want.item] = 0);
        let suits = |item: usize, bin: usize| {
            demand.is_in_region(item, board.bins()[bin].position.locale)
                && board.mismatch(demand.items[item].group, bin, View::Buyer).is_none()
        };
        shop.fill_holes(&mut wants, &mut holes, suits);
        let bought = repair::best_fleet(&shop, &wants, &ledger, &mut rng);
        bought.unmet.iter().for_each(|want| left[want.item] = want.pods);
        ledger = bought.ledger;
        drafts.extend(bought.drafts);
    }
    commit(board, &demand, &holes, &drafts);
}

/// Opens the drafts and places their pods, in the order in which they were pinned.
fn commit(board: &mut Board<'_>, demand: &Demand<'_>, holes: &[Load], drafts: &[Draft]) {
    let problem = board.problem;
    let mut seats: Vec<Vec<(usize, u32)>> = vec![Vec::new(); demand.items.len()];
    let mut reserve =
        |bin: usize, load: &Load| load.items.iter().for_each(|&(item, pods)| seats[item].push((bin, pods)));
    for draft in drafts {
        let order = Order::of(
            problem,
            draft.lane,
            draft.load.items.iter().map(|&(item, pods)| (demand.items[item].group, pods)),
        );
        let cpus = problem.size_cap(draft.lane).max(problem.supply.lanes[draft.lane].slots[draft.slot].cpus);
        if let Some(purchase) = order.shortlist(board.ledger(), cpus) {
            reserve(board.open(purchase), &draft.load);
        }
    }
    holes.iter().enumerate().for_each(|(bin, load)| reserve(bin, load));

    // Lots of one item are interchangeable. Dealing seats out in turn keeps a workload's replicas apart where it can.
    let mut turns = vec![0; seats.len()];
    for &(lot, pods) in &demand.order {
        let (group, item) = demand.lots[lot];
        let seats = &mut seats[item];
        for _ in 0..pods {
            if seats.is_empty() {
                break;
            }
            let turn = turns[item] % seats.len();
            board.place(group, seats[turn].0, 1, View::Buyer);
            seats[turn].1 -= 1;
            turns[item] = turn + 1;
            if seats[turn].1 == 0 {
                seats.swap_remove(turn);
            }
        }
    }
}
