//! Places pods one at a time, growing planned nodes to hold them.
//!
//! This is slower and dearer than packing, but follows any rule. It takes the pods that must share a host, and
//! whatever packing leaves over, as when a limit allows only a few nodes.

use std::cmp::Reverse;

use crate::engine::{Board, Obstacle, Purchase, View};
use crate::pack::nodes_by_lane;
use crate::shortlist::Order;
use crate::topology::{Rule, Test};

/// As kube-scheduler sees it, a new node could undo the rules of pods placed before, so that view buys none.
pub(crate) fn grow(board: &mut Board<'_>, mut groups: Vec<usize>, view: View) {
    let mut nodes = if groups.is_empty() { Vec::new() } else { nodes_by_lane(board.problem) };
    // A pod whose neighbour is still waiting gets another turn once that one has a place.
    while !groups.is_empty() {
        let before = board.mark();
        for &group in &groups {
            let mut search = Search::new(board, group, view);
            while board.waiting(group) > 0 && search.place_some(board, &mut nodes) {}
        }
        let progressed = board.mark() != before;
        let ties = &board.problem.topology.ties;
        groups.retain(|group| progressed && board.waiting(*group) > 0 && !ties[*group].rules.is_empty());
    }
}

/// The bins that are still worth trying for a group. Only a spread lets a bin that has refused it relent.
struct Search {
    group: usize,
    view: View,
    roomy: Vec<usize>,
    /// New nodes that might grow within the size cap, and past it.
    growable: [Vec<usize>; 2],
}

impl Search {
    fn new(board: &Board<'_>, group: usize, view: View) -> Self {
        let (bins, access) = (board.bins(), board.problem.access(group));
        let size = &board.problem.groups[group].size;
        let roomy = (0..bins.len()).filter(|bin| size.fits_in(&bins[*bin].free));
        let can_hold = |lane: usize| {
            board.problem.supply.lanes[lane].on_sale(&access.0[lane]).any(|(_, slot)| size.fits_in(&slot.room))
        };
        let lanes: Vec<_> = access.lanes().map(|(lane, _)| lane).filter(|lane| can_hold(*lane)).collect();
        let is_growable = |bin: &usize| bins[*bin].purchase().is_some_and(|purchase| lanes.contains(&purchase.lane));
        let growable: Vec<_> = (0..bins.len()).filter(is_growable).collect();
        Self { group, view, roomy: roomy.collect(), growable: [growable.clone(), growable] }
    }

    fn place_some(&mut self, board: &mut Board<'_>, nodes_by_lane: &mut [u32]) -> bool {
        self.use_free_room(board)
            || [false, true].into_iter().any(|past_cap| {
                self.enlarge(board, past_cap) || (self.view == View::Buyer && self.buy(board, past_cap, nodes_by_lane))
            })
    }

    fn use_free_room(&mut self, board: &mut Board<'_>) -> bool {
        let mut is_placed = false;
        self.roomy.retain(|&bin| {
            is_placed = is_placed || board.place(self.group, bin, u32::MAX, self.view) > 0;
            is_placed
                || matches!(board.obstacle(self.group, bin, self.view), Some(Obstacle::Rule(rule)) if may_relent(rule))
        });
        is_placed
    }

    fn enlarge(&mut self, board: &mut Board<'_>, past_cap: bool) -> bool {
        let (problem, group) = (board.problem, self.group);
        let mut enlarged = None;
        self.growable[usize::from(past_cap)].retain(|&bin| {
            let Some(current) = board.bins()[bin].purchase() else { return false };
            if enlarged.is_some() {
                return true;
            }
            if let Some(rule) = board.broken_rule(group, bin, self.view) {
                return may_relent(rule);
            }
            let order =
                Order::of(problem, current.lane, board.bins()[bin].contents.iter().copied().chain([(group, 1)]));
            let cap = if past_cap { u32::MAX } else { problem.size_cap(current.lane) };
            let Some(larger) = order.shortlist(&board.ledger_without(current), cap) else { return false };
            let before = board.mark();
            board.amend(bin, larger);
            match board.place(group, bin, 1, self.view) {
                0 => board.undo_to(before),
                _ => enlarged = Some(bin),
            }
            enlarged.is_some()
        });
        self.roomy.extend(enlarged.filter(|bin| !self.roomy.contains(bin)));
        enlarged.is_some()
    }

    /// A node for one pod, or else for one pod and one of the waiting pods that it must share a host with.
    fn buy(&mut self, board: &mut Board<'_>, past_cap: bool, nodes_by_lane: &mut [u32]) -> bool {
        let (problem, group) = (board.problem, self.group);
        let partners = problem.topology.ties[group].partners.iter().filter(|partner| board.waiting(**partner) > 0);
        let parties: Vec<_> =
            std::iter::once(vec![group]).chain(partners.map(|partner| vec![*partner, group])).collect();
        for party in parties {
            let shortlist = |(lane, _)| {
                let cap = if past_cap { u32::MAX } else { problem.size_cap(lane) };
                Order::of(problem, lane, party.iter().map(|group| (*group, 1))).shortlist(board.ledger(), cap)
            };
            let mut purchases: Vec<Purchase> = problem.access(group).lanes().filter_map(shortlist).collect();
            purchases.sort_by_key(|purchase| {
                let lane = &problem.supply.lanes[purchase.lane];
                let crowding: u32 = party.iter().map(|group| board.crowding(*group, lane.locale)).sum();
                let price = purchase.slot(problem).price;
                (
                    crowding,
                    Reverse(problem.supply.weight(purchase.lane)),
                    price,
                    lane.pool,
                    nodes_by_lane[purchase.lane],
                )
            });
            for purchase in purchases {
                let (before, lane) = (board.mark(), purchase.lane);
                let bin = board.open(purchase);
                if party.iter().all(|group| board.place(*group, bin, 1, View::Buyer) > 0) {
                    nodes_by_lane[lane] += 1;
                    self.roomy.push(bin);
                    self.growable.iter_mut().for_each(|bins| bins.push(bin));
                    return true;
                }
                board.undo_to(before);
            }
        }
        false
    }
}

fn may_relent(rule: &Rule<'_>) -> bool {
    matches!(rule.test, Test::Spread { .. })
}
