//! One solve with a fixed set of preferences: the strategies in turn, then the plan.

use dovetail_model::{Plan, Unplaced, UnschedulableReason};

use crate::engine::{Bin, Board, Mark, Purchase, Seat, View};
use crate::grow::grow;
use crate::output::{new_node, placements, share_fallbacks};
use crate::pack::{Packer, Spending};
use crate::problem::Problem;
use crate::settle::settle;
use crate::shortlist::Order;
use crate::survey::verdicts;
use crate::wishes::WishSet;

pub(crate) struct Attempt<'p> {
    board: Board<'p>,
    start: Mark,
}

impl<'p> Attempt<'p> {
    pub(crate) fn run(problem: &'p Problem<'p>) -> Self {
        let mut board = Board::new(problem);
        let start = board.mark();
        settle(&mut board, View::Scheduler, |bin| bin.machine().is_some_and(|machine| machine.is_in_service()));
        let before_buying = board.mark();
        let mut packer = Packer::new(problem);
        let mut buy = |board: &mut Board<'p>| {
            let bins: Vec<_> = (0..board.bins().len()).filter(|bin| board.bins()[*bin].takes_pods()).collect();
            pack_and_grow(board, &mut packer, &bins, Spending::Careful)
        };
        if buy(&mut board) {
            return Self { board, start };
        }
        // Packing all pods together is cheapest, but where a limit cannot hold them all, priority decides.
        let outranking = outranking(&board, before_buying);
        if !outranking.is_empty() {
            board.undo_to(before_buying);
            for priority in outranking.into_iter().chain([i32::MIN]) {
                board.least_priority = priority;
                buy(&mut board);
            }
        }
        replay(&mut board, before_buying);
        Self { board, start }
    }

    /// The applicants that have no place and a wish left, each with the wish to give up.
    pub(crate) fn disappointed(&self) -> Vec<(usize, WishSet)> {
        let groups = &self.board.problem.groups;
        let waiting =
            self.board.waiting_groups().into_iter().filter_map(|group| Some((group, groups[group].wishes.first()?)));
        waiting.flat_map(|(group, wish)| self.left_over(group).iter().map(move |member| (*member, wish))).collect()
    }

    pub(crate) fn into_plan(mut self) -> Plan {
        // What a buyer would not do, kube-scheduler may: with a limit reached, a zone that has no node does not count.
        let left_over = self.board.waiting_groups();
        grow(&mut self.board, left_over, View::Scheduler);
        let problem = self.board.problem;
        let reason = |board: &mut Board<'p>, group| UnschedulableReason::Pools(verdicts(board, group));
        let mut unplaced = problem.hopeless.clone();
        for group in self.board.waiting_groups() {
            let pods = self.left_over(group).iter().map(|member| problem.applicants[*member].pod.clone()).collect();
            unplaced.push(Unplaced { pods, reason: reason(&mut self.board, group) });
        }

        let new: Vec<_> = (problem.machines.len()..self.board.bins().len()).collect();
        share_fallbacks(&mut self.board, &new);
        let new_nodes = new.iter().filter_map(|bin| new_node(&mut self.board, *bin, None)).collect();
        let members = problem.groups.iter().map(|group| &group.members[..]).enumerate().collect();
        let placements = placements(&self.board, self.board.seats(self.start), members, &new);
        Plan { new_nodes, placements, unplaced }
    }

    fn left_over(&self, group: usize) -> &'p [usize] {
        let members = &self.board.problem.groups[group].members;
        &members[members.len() - self.board.waiting(group) as usize..]
    }
}

/// Places the waiting pods in `bins` or on new nodes. Returns whether packing alone did it all.
pub(crate) fn pack_and_grow(board: &mut Board<'_>, packer: &mut Packer, bins: &[usize], spending: Spending) -> bool {
    if spending == Spending::Nothing {
        packer.pack(board, bins, spending);
        settle(board, View::Buyer, |_| true);
        return false;
    }
    let mut pairing = board.waiting_groups();
    pairing.retain(|group| board.problem.topology.ties[*group].follows_on_host);
    let (first_new, has_pairs) = (board.bins().len(), !pairing.is_empty());
    grow(board, pairing, View::Buyer);
    let bins: Vec<_> = bins.iter().copied().chain(first_new..board.bins().len()).collect();
    packer.pack(board, &bins, spending);
    let left_over = board.waiting_groups();
    let is_done = left_over.is_empty();
    grow(board, left_over, View::Buyer);
    is_done && !has_pairs
}

/// If a pool has limits and some pod waits while one of a lower priority has a place: the priorities above the lowest,
/// from the top.
fn outranking(board: &Board<'_>, since: Mark) -> Vec<i32> {
    let problem = board.problem;
    let priority = |group: usize| problem.groups[group].pod.priority;
    let highest_waiting = board.waiting_groups().into_iter().map(priority).max();
    let is_limited = problem.supply.pools.iter().any(|seller| !seller.pool.limits.is_empty());
    if !is_limited || board.seats(since).all(|seat| Some(priority(seat.group)) >= highest_waiting) {
        return Vec::new();
    }
    let mut priorities: Vec<_> = (0..problem.groups.len()).map(priority).collect();
    priorities.dedup();
    priorities.pop();
    priorities
}

/// Makes the placements since `mark` again, with every new node there from the start, as kube-scheduler will see it:
/// a node that was bought late can add an empty domain to an earlier pod's spread. Nodes shrink to what they keep,
/// and those left empty go.
fn replay(board: &mut Board<'_>, mark: Mark) {
    let existing = board.problem.machines.len();
    loop {
        let seats: Vec<_> = board.seats(mark).collect();
        let purchases: Vec<_> = board.bins()[existing..].iter().map(|bin| right_sized(board, bin)).collect();
        board.undo_to(mark);
        let bins: Vec<_> = purchases.into_iter().map(|purchase| Some(board.open(purchase?))).collect();
        let mut all_hold = true;
        for Seat { group, bin, pods } in seats {
            let bin = bin.checked_sub(existing).map_or(Some(bin), |new| bins[new]);
            all_hold &= bin.is_some_and(|bin| board.place(group, bin, pods, View::Scheduler) == pods);
        }
        if all_hold {
            return;
        }
    }
}

fn right_sized<'p>(board: &Board<'p>, bin: &Bin<'p>) -> Option<Purchase> {
    let current = bin.purchase().filter(|_| !bin.contents.is_empty())?;
    let order = Order::of(board.problem, current.lane, bin.contents.iter().copied());
    // All nodes are resized against the same ledger, so none may take more of it than it has now.
    let lane = &board.problem.supply.lanes[current.lane];
    let ledger = board.ledger().only_what_is_charged(lane, &current.slots);
    order.shortlist(&ledger, current.slot(board.problem).cpus).or_else(|| Some(current.clone()))
}
