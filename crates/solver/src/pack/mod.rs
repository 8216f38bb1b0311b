//! Packs the waiting pods by price, many at a time.
//!
//! Rules over zones and other shared domains are settled first, by pinning pods to regions. What is left is vector
//! bin packing with a menu of bins: `buy` drafts one node after another at the prices of `shadow`, and `repair`
//! improves on the result. Only then is the engine asked to place the pods.

mod buy;
mod cohort;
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
use crate::problem::Problem;
use crate::shortlist::Order;
use buy::Means;
pub(crate) use buy::nodes_by_lane;
use cohort::Cohorts;
pub(crate) use cohort::pool_rates;
use demand::Demand;
use draft::{Draft, Load};
pub(crate) use shadow::Rates;
use shop::{Shop, Want};

/// How far a packing may go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spending {
    /// Only into free room.
    Nothing,
    /// New nodes too, as they first come.
    Hasty,
    /// New nodes too, with a search for cheaper ones.
    Careful,
}

/// Keeps what one packing can pass on to the next.
pub(crate) struct Packer {
    cohorts: Cohorts,
    nodes_by_lane: Vec<u32>,
    pub(crate) rng: ChaCha8Rng,
}

impl Packer {
    pub(crate) fn new(problem: &Problem<'_>) -> Self {
        let rng = ChaCha8Rng::seed_from_u64(problem.options.seed);
        Self { cohorts: Cohorts::default(), nodes_by_lane: nodes_by_lane(problem), rng }
    }

    /// Packs the waiting pods into the free room of `bins`, in that order, and then into new nodes.
    pub(crate) fn pack(&mut self, board: &mut Board<'_>, bins: &[usize], spending: Spending) {
        let problem = board.problem;
        let pinning = pin::pin(board);
        if pinning.lots.is_empty() {
            return;
        }
        let demand = Demand::new(problem, pinning);
        let mut left: Vec<_> = demand.items.iter().map(|item| item.pods).collect();
        let mut holes: Vec<_> = bins.iter().map(|bin| Load::of_bin(&board.bins()[*bin])).collect();
        let mut drafts: Vec<Draft> = Vec::new();
        let mut means = Means { ledger: board.ledger().clone(), nodes_by_lane: self.nodes_by_lane.clone() };

        let mut weights: Vec<_> = problem.supply.pools.iter().map(|seller| seller.pool.weight).collect();
        weights.dedup();
        for weight in weights {
            let shop = Shop::new(problem, &demand, &mut self.cohorts, &means.ledger, weight, &mut left);
            let served = (0..left.len()).filter(|item| shop.serves(*item));
            let mut wants: Vec<_> = served.map(|item| Want { item, pods: left[item] }).collect();
            wants.iter().for_each(|want| left[want.item] = 0);
            shop.fill_holes(&mut wants, &mut holes, |item, hole| {
                demand.is_in_region(item, board.bins()[bins[hole]].position.locale)
                    && board.mismatch(demand.items[item].group, bins[hole], View::Buyer).is_none()
            });
            let bought = match spending {
                Spending::Nothing => continue,
                Spending::Hasty => buy::buy(&shop, wants, means, None, 0.0, &mut self.rng),
                Spending::Careful => repair::best_fleet(&shop, &wants, &means, &mut self.rng),
            };
            bought.unmet.iter().for_each(|want| left[want.item] = want.pods);
            means = bought.means;
            drafts.extend(bought.drafts);
        }
        commit(board, &demand, bins.iter().copied().zip(&holes), &drafts);
    }
}

/// Opens the drafts and places their pods, in the order in which they were pinned.
fn commit<'h>(
    board: &mut Board<'_>,
    demand: &Demand<'_>,
    holes: impl Iterator<Item = (usize, &'h Load)>,
    drafts: &[Draft],
) {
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
    holes.for_each(|(bin, load)| reserve(bin, load));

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
