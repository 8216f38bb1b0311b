//! Splits the search's result into moves, and judges each on its own.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{NewNode, Plan, Price};

use super::search::{CRUMB, Search};
use super::{Move, Stay};
use crate::MinValuesPolicy;
use crate::engine::{Bin, Seat, View};
use crate::grow::grow;
use crate::output::{new_node, placements};

/// One spot node gives way to another only for this many cheaper types, or it would chase the cheapest, which is
/// also the likeliest to be interrupted.
pub const SPOT_TO_SPOT_TYPES: usize = 15;

/// Sources and new nodes, as bins, that are tied together by the groups that move.
#[derive(Default)]
struct Part {
    sources: Vec<usize>,
    new: Vec<usize>,
    seats: Vec<Seat>,
}

/// Each part of the result as a move, or why it is none. Refusals come first.
pub(super) fn of(mut search: Search<'_>) -> Vec<Result<Move, Stay>> {
    let mut sources: Vec<_> =
        search.sources.keys().copied().filter(|bin| search.scene.board.bins()[*bin].is_vacated).collect();
    let density = |bin: &usize| search.sources[bin].eviction_cost / search.sources[bin].price;
    sources.sort_by(|a, b| density(a).total_cmp(&density(b)));
    let mut seats = search.scene.arrivals();
    let mut refusals = Vec::new();
    // Dropping one source can change what a spread allows the others, so each drop means another replay.
    loop {
        let mut dropped = replay(&mut search, &sources, seats);
        if sources.len() == dropped.len() && !dropped.is_empty() {
            refusals.push(Err(Stay::HeldByAffinity));
        }
        let is_spare = |bin: &Bin| bin.purchase().is_some() && bin.contents.is_empty();
        seats = search.scene.arrivals();
        if dropped.is_empty() && !search.scene.board.bins().iter().any(is_spare) {
            let mut moves = Vec::new();
            for part in parts(&search, &sources) {
                let judged = if search.is_forced { Ok(force(&mut search, &part)) } else { judge(&mut search, &part) };
                match judged {
                    Ok(judged) => moves.push(Ok(judged)),
                    Err(stay) => {
                        refusals.push(Err(stay));
                        dropped.extend(part.sources);
                    }
                }
            }
            if dropped.is_empty() {
                return refusals.into_iter().chain(moves).collect();
            }
        }
        sources.retain(|bin| !dropped.contains(bin));
    }
}

/// Goes back to the start and straight to the result, which leaves the placements in an order that is valid.
/// Returns the sources that turn out to have to stay.
fn replay(search: &mut Search<'_>, sources: &[usize], mut seats: Vec<Seat>) -> Vec<usize> {
    let Search { scene, is_forced, .. } = search;
    let mut purchases = BTreeMap::new();
    for seat in &seats {
        purchases.extend(scene.board.bins()[seat.bin].purchase().map(|purchase| (seat.bin, purchase.clone())));
    }
    scene.board.undo_to(scene.start);
    let reopened: BTreeMap<_, _> =
        purchases.into_iter().map(|(bin, purchase)| (bin, scene.board.open(purchase))).collect();
    seats.iter_mut().for_each(|seat| seat.bin = reopened.get(&seat.bin).copied().unwrap_or(seat.bin));
    let held = if *is_forced { Vec::new() } else { scene.rehearse(sources, &seats) };
    sources.iter().for_each(|bin| scene.board.vacate(*bin));
    scene.take_seats(seats, View::Scheduler);
    let left_over = scene.board.waiting_groups();
    grow(&mut scene.board, left_over, View::Buyer);
    let stuck: BTreeSet<_> = scene.homes_of_waiting(sources).into_iter().chain(held).collect();
    stuck.into_iter().collect()
}

fn parts(search: &Search<'_>, sources: &[usize]) -> Vec<Part> {
    let (board, homes) = (&search.scene.board, &search.scene.homes);
    let (groups, existing) = (board.problem.groups.len(), board.problem.machines.len());
    // A forest over the groups, and after them the bins.
    let mut parents: Vec<_> = (0..groups + board.bins().len()).collect();
    let root = |parents: &mut Vec<usize>, mut node: usize| {
        while parents[node] != node {
            parents[node] = parents[parents[node]];
            node = parents[node];
        }
        node
    };
    let leaving = sources.iter().flat_map(|bin| homes[*bin].iter().map(|(group, _)| (*group, *bin)));
    let arriving =
        board.seats(search.scene.start).filter(|seat| seat.bin >= existing).map(|seat| (seat.group, seat.bin));
    for (group, bin) in leaving.chain(arriving) {
        let (group, bin) = (root(&mut parents, group), root(&mut parents, groups + bin));
        parents[group] = bin;
    }

    let mut parts: indexmap::IndexMap<usize, Part, rustc_hash::FxBuildHasher> = Default::default();
    sources.iter().for_each(|bin| parts.entry(root(&mut parents, groups + bin)).or_default().sources.push(*bin));
    (existing..board.bins().len())
        .for_each(|bin| parts.entry(root(&mut parents, groups + bin)).or_default().new.push(bin));
    board
        .seats(search.scene.start)
        .for_each(|seat| parts.entry(root(&mut parents, seat.group)).or_default().seats.push(seat));
    parts.into_values().collect()
}

fn judge(search: &mut Search<'_>, part: &Part) -> Result<Move, Stay> {
    let problem = search.scene.board.problem;
    let board = &mut search.scene.board;
    let sources = || part.sources.iter().map(|bin| &search.sources[bin]);
    let purchases: Vec<_> = part.new.iter().filter_map(|bin| board.bins()[*bin].purchase().cloned()).collect();
    let (before, eviction_cost) = sources().fold((0.0, 0.0), |(price, eviction_cost), source| {
        (price + source.price, eviction_cost + source.eviction_cost)
    });
    let after: f64 = purchases.iter().map(|purchase| purchase.slot(problem).price.per_hour()).sum();
    let saving = Price::from_dollars(before - after);
    if !purchases.is_empty() && before - after < CRUMB {
        return Err(Stay::NothingCheaper(Price::from_dollars(after)));
    }
    let is_spot_to_spot = sources().all(|source| source.is_spot)
        && purchases.iter().any(|each| problem.supply.lanes[each.lane].is_spot());
    if is_spot_to_spot && !search.terms.spot_to_spot {
        return Err(Stay::SpotGate { saving });
    }
    if before - after < eviction_cost {
        return Err(Stay::NotWorthEvictions { saving, eviction_cost: Price::from_dollars(eviction_cost) });
    }

    // Each new node may cost more in the same proportion, so the move repays whichever types are launched.
    let needs_variety = is_spot_to_spot && part.sources.len() == 1;
    let most = if needs_variety { before - CRUMB } else { before - eviction_cost.max(CRUMB) };
    let mut new_nodes = Vec::new();
    for (bin, purchase) in part.new.iter().zip(&purchases) {
        let price = purchase.slot(problem).price;
        let ceiling = price.max(Price::from_dollars(price.per_hour() * most / after.max(CRUMB)));
        let Some(mut node) = new_node(board, *bin, Some(ceiling)) else { continue };
        if node.min_values_relaxed && problem.options.min_values == MinValuesPolicy::Strict {
            return Err(Stay::MinValues);
        }
        if needs_variety && problem.supply.lanes[purchase.lane].is_spot() {
            if node.instance_types.len() < SPOT_TO_SPOT_TYPES {
                return Err(Stay::TooFewSpotTypes { saving, types: node.instance_types.len() });
            }
            if problem.supply.pools[problem.supply.lanes[purchase.lane].pool].min_values().next().is_none() {
                node.instance_types.truncate(SPOT_TO_SPOT_TYPES);
            }
        }
        new_nodes.push(node);
    }
    Ok(assemble(search, part, new_nodes, eviction_cost))
}

fn force(search: &mut Search<'_>, part: &Part) -> Move {
    let new_nodes = part.new.iter().filter_map(|bin| new_node(&mut search.scene.board, *bin, None)).collect();
    assemble(search, part, new_nodes, 0.0)
}

fn assemble(search: &Search<'_>, part: &Part, new_nodes: Vec<NewNode>, eviction_cost: f64) -> Move {
    let board = &search.scene.board;
    let mut leaving: Vec<_> = part.sources.iter().flat_map(|bin| &search.scene.homes[*bin]).copied().collect();
    leaving.sort_unstable();
    let members: Vec<_> = leaving.iter().map(|(_, member)| *member).collect();
    let mut rest = &members[..];
    let by_group =
        leaving.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, rest.split_off(..run.len()).unwrap_or_default()));
    let placements = placements(board, part.seats.iter().copied(), by_group.collect(), &part.new);
    Move {
        sources: part.sources.iter().map(|bin| board.problem.machines[*bin].0.id()).collect(),
        plan: Plan { new_nodes, placements, unplaced: Vec::new() },
        before: Price::from_dollars(part.sources.iter().map(|bin| search.sources[bin].price).sum()),
        eviction_cost: Price::from_dollars(eviction_cost),
    }
}
