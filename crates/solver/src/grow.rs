//! Places pods one at a time, growing planned nodes to hold them.
//!
//! This is slower and dearer than packing, but follows any rule. It takes the pods that must share a host, and
//! whatever packing leaves over, as when a limit allows only a few nodes.

use std::cmp::Reverse;

use crate::engine::{Board, Purchase, View};
use crate::shortlist::Order;

pub(crate) fn grow(board: &mut Board<'_>, mut groups: Vec<usize>) {
    // A pod whose neighbour is still waiting gets another turn once that one has a place.
    while !groups.is_empty() {
        let before = board.mark();
        for &group in &groups {
            let mut search = Search::new(board, group);
            while board.waiting(group) > 0 && search.place_some(board) {}
        }
        let progressed = board.mark() != before;
        let ties = &board.problem.topology.ties;
        groups.retain(|group| progressed && board.waiting(*group) > 0 && !ties[*group].rules.is_empty());
    }
}

/// The bins that are still worth trying for a group. Room only shrinks, so one that is full stays full.
struct Search {
    group: usize,
    roomy: Vec<usize>,
    /// New nodes that might grow within the size cap, and past it.
    growable: [Vec<usize>; 2],
}

impl Search {
    fn new(board: &Board<'_>, group: usize) -> Self {
        let (bins, access) = (board.bins(), board.problem.access(group));
        let size = &board.problem.groups[group].size;
        let roomy = (0..bins.len()).filter(|bin| size.fits_in(&bins[*bin].free));
        let can_hold = |lane: usize| {
            board.problem.supply.lanes[lane].on_sale(&access.0[lane]).any(|(_, slot)| size.fits_in(&slot.room))
        };
        let lanes: Vec<_> = access.lanes().map(|(lane, _)| lane).filter(|lane| can_hold(*lane)).collect();
        let is_growable = |bin: &usize| bins[*bin].purchase().is_some_and(|purchase| lanes.contains(&purchase.lane));
        let growable: Vec<_> = (0..bins.len()).filter(is_growable).collect();
        Self { group, roomy: roomy.collect(), growable: [growable.clone(), growable] }
    }

    fn place_some(&mut self, board: &mut Board<'_>) -> bool {
        self.use_free_room(board)
            || self.enlarge(board, false)
            || self.buy(board, false)
            || self.enlarge(board, true)
            || self.buy(board, true)
    }

    fn use_free_room(&mut self, board: &mut Board<'_>) -> bool {
        let size = &board.problem.groups[self.group].size;
        self.roomy.retain(|bin| size.fits_in(&board.bins()[*bin].free));
        self.roomy.iter().any(|bin| board.place(self.group, *bin, u32::MAX, View::Buyer) > 0)
    }

    fn enlarge(&mut self, board: &mut Board<'_>, past_cap: bool) -> bool {
        let (problem, group) = (board.problem, self.group);
        let mut enlarged = None;
        self.growable[usize::from(past_cap)].retain(|&bin| {
            let Some(current) = board.bins()[bin].purchase() else { return false };
            if enlarged.is_some() || board.broken_rule(group, bin, View::Buyer).is_some() {
                return true;
            }
            let order =
                Order::of(problem, current.lane, board.bins()[bin].contents.iter().copied().chain([(group, 1)]));
            let cap = if past_cap { u32::MAX } else { problem.size_cap(current.lane) };
            let Some(larger) = order.shortlist(&board.ledger_without(current), cap) else { return false };
            let before = board.mark();
            board.amend(bin, larger);
            match board.place(group, bin, 1, View::Buyer) {
                0 => board.undo_to(before),
                _ => enlarged = Some(bin),
            }
            enlarged.is_some()
        });
        self.roomy.extend(enlarged.filter(|bin| !self.roomy.contains(bin)));
        enlarged.is_some()
    }

    fn buy(&mut self, board: &mut Board<'_>, past_cap: bool) -> bool {
        let (problem, group) = (board.problem, self.group);
        let lanes = problem.access(group).lanes().map(|(lane, _)| lane);
        let mut purchases: Vec<Purchase> = lanes
            .filter(|lane| board.broken_shared_rule(group, problem.supply.lanes[*lane].locale).is_none())
            .filter_map(|lane| {
                let cap = if past_cap { u32::MAX } else { problem.size_cap(lane) };
                Order::of(problem, lane, [(group, 1)]).shortlist(board.ledger(), cap)
            })
            .collect();
        purchases.sort_by_key(|purchase| {
            let crowding = board.crowding(group, problem.supply.lanes[purchase.lane].locale);
            (crowding, Reverse(problem.supply.weight(purchase.lane)), purchase.slot(problem).price)
        });
        for purchase in purchases {
            let before = board.mark();
            let bin = board.open(purchase);
            if board.place(group, bin, 1, View::Buyer) > 0 {
                self.roomy.push(bin);
                self.growable.iter_mut().for_each(|bins| bins.push(bin));
                return true;
            }
            board.undo_to(before);
        }
        false
    }
}
