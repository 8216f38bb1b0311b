//! From the board back to the model.

use dovetail_model::{NewNode, Placement, Price, Resources, Target};
use rustc_hash::FxHashMap;

use crate::engine::{Board, Seat};
use crate::shortlist::Order;
use crate::supply::{Lane, Supply};

/// Gives the seats to pods, taking each group's from the front of `members`. `new` are the plan's new bins, sorted.
pub(crate) fn placements(
    board: &Board<'_>,
    seats: impl Iterator<Item = Seat>,
    mut members: FxHashMap<usize, &[usize]>,
    new: &[usize],
) -> Vec<Placement> {
    let mut placements = Vec::new();
    for Seat { group, bin, pods } in seats {
        let target = match board.bins()[bin].machine() {
            Some(machine) => Target::Existing(machine.id()),
            None => Target::New(new.partition_point(|other| *other < bin)),
        };
        let seated = members.get_mut(&group).and_then(|members| members.split_off(..pods as usize)).unwrap_or_default();
        let pods = seated.iter().map(|member| board.problem.applicants[*member].pod.clone());
        placements.extend(pods.map(|pod| Placement { pod, target: target.clone() }));
    }
    placements
}

/// A larger fallback type takes from its pool's limits, so where there are any, nodes get theirs in turn.
pub(crate) fn share_fallbacks(board: &mut Board<'_>, new: &[usize]) {
    let problem = board.problem;
    let Supply { pools, lanes, .. } = &problem.supply;
    for most in 1..=lanes.iter().map(Lane::fallbacks_wanted).max().unwrap_or(0) {
        for &index in new {
            let bin = &board.bins()[index];
            if let Some(current) = bin.purchase().filter(|each| !pools[lanes[each.lane].pool].pool.limits.is_empty()) {
                let order = Order::of(problem, current.lane, bin.contents.iter().copied());
                let ledger = board.ledger_without(current);
                board.amend(index, order.widen(&ledger, order.varied(&ledger, current.slots[0]), most));
            }
        }
    }
}

/// Lists the node's fallback types, up to a price. They come last, so that under a limit they never take the room of
/// a node.
pub(crate) fn new_node(board: &mut Board<'_>, index: usize, ceiling: Option<Price>) -> Option<NewNode> {
    let problem = board.problem;
    let bin = &board.bins()[index];
    let current = bin.purchase()?;
    let order = Order::of(problem, current.lane, bin.contents.iter().copied()).up_to(ceiling);
    let ledger = board.ledger_without(current);
    let purchase = order.widen(&ledger, order.varied(&ledger, current.slots[0]), usize::MAX);

    let (lane, slot) = (&problem.supply.lanes[purchase.lane], purchase.slot(problem));
    let seller = &problem.supply.pools[lane.pool];
    let mut requests = Resources::default();
    lane.daemons_on(slot.index).for_each(|daemon| requests += &problem.daemons[daemon].needs.requests);
    for &(group, pods) in &bin.contents {
        (0..pods).for_each(|_| requests += &problem.groups[group].pod.needs.requests);
    }
    let few_markets =
        |&(group, _): &(usize, u32)| problem.access(group).short_of_markets(seller, &problem.supply.lanes).is_some();
    let node = NewNode {
        pool: seller.pool.meta.name.clone(),
        labels: (*lane.labels).clone(),
        market: lane.market.labels.clone(),
        instance_types: purchase.slots.iter().map(|slot| lane.slots[*slot].instance_type.name.clone()).collect(),
        price: slot.price,
        allocatable: slot.instance_type.allocatable.clone(),
        requests,
        min_values_relaxed: order.shortfall(&purchase).is_some() || bin.contents.iter().any(few_markets),
    };
    board.amend(index, purchase);
    Some(node)
}
