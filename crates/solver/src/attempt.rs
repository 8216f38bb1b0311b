//! One solve with a fixed set of preferences: the strategies in turn, then the plan.

use dovetail_model::{NewNode, Placement, Plan, Reason, Target, Unplaced};

use crate::engine::{Bin, Board, Mark, Purchase, Seat, View};
use crate::grow::grow;
use crate::pack::pack;
use crate::problem::Problem;
use crate::settle::settle;
use crate::shortlist::Order;
use crate::survey::verdicts;

pub(crate) struct Attempt<'p> {
    board: Board<'p>,
    start: Mark,
}

impl<'p> Attempt<'p> {
    pub(crate) fn run(problem: &'p Problem<'p>) -> Self {
        let mut board = Board::new(problem);
        let start = board.mark();
        settle(&mut board, |bin| bin.machine().is_some_and(|machine| machine.is_open()));

        let before_buying = board.mark();
        let mut pairing = board.waiting_groups();
        pairing.retain(|group| problem.topology.ties[*group].pairs_on_host);
        let is_orderly = pairing.is_empty();
        grow(&mut board, pairing);
        pack(&mut board);
        let left_over = board.waiting_groups();
        if !is_orderly || !left_over.is_empty() {
            grow(&mut board, left_over);
            replay(&mut board, before_buying);
        }
        Self { board, start }
    }

    /// The applicants that have no place, and a wish left to give up.
    pub(crate) fn disappointed(&self) -> Vec<usize> {
        let groups = &self.board.problem.groups;
        let waiting = self.board.waiting_groups().into_iter().filter(|group| !groups[*group].wishes.0.is_empty());
        waiting.flat_map(|group| self.left_over(group)).copied().collect()
    }

    pub(crate) fn into_plan(mut self) -> Plan {
        // What a buyer would not do, kube-scheduler may: with a limit reached, a zone that has no node does not count.
        settle(&mut self.board, |_| true);
        let problem = self.board.problem;
        let reason = |board: &mut Board<'p>, group| Reason::Pools(verdicts(board, group));
        let mut unplaced = problem.hopeless.clone();
        for group in self.board.waiting_groups() {
            let pods = self.left_over(group).iter().map(|member| problem.applicants[*member].pod.clone()).collect();
            unplaced.push(Unplaced { pods, reason: reason(&mut self.board, group) });
        }

        let existing = problem.machines.len();
        let new_nodes = (existing..self.board.bins().len()).filter_map(|bin| self.finish_node(bin)).collect();
        let mut placed = vec![0; problem.groups.len()];
        let mut placements = Vec::with_capacity(problem.applicants.len());
        for Seat { group, bin, pods } in self.board.seats(self.start) {
            let target = match self.board.bins()[bin].machine() {
                Some(machine) => Target::Existing(machine.id()),
                None => Target::New(bin - existing),
            };
            let members = &problem.groups[group].members[placed[group]..][..pods as usize];
            let pods = members.iter().map(|member| problem.applicants[*member].pod.clone());
            placements.extend(pods.map(|pod| Placement { pod, target: target.clone() }));
            placed[group] += members.len();
        }
        Plan { new_nodes, placements, unplaced }
    }

    fn left_over(&self, group: usize) -> &'p [usize] {
        let members = &self.board.problem.groups[group].members;
        &members[members.len() - self.board.waiting(group) as usize..]
    }

    /// Fallback types come last, so that under a limit they never take the room of a node.
    fn finish_node(&mut self, index: usize) -> Option<NewNode> {
        let problem = self.board.problem;
        let bin = &self.board.bins()[index];
        let current = bin.purchase()?;
        let order = Order::of(problem, current.lane, bin.contents.iter().copied());
        let ledger = self.board.ledger_without(current);
        let purchase = order.widen(&ledger, order.varied(&ledger, current.slots[0]));

        let (lane, slot) = (&problem.supply.lanes[purchase.lane], purchase.slot(problem));
        let seller = &problem.supply.pools[lane.pool];
        let mut requests = dovetail_model::Resources::default();
        lane.daemons_on(slot.index).for_each(|daemon| requests += &problem.daemons[daemon].needs.requests);
        for &(group, pods) in &bin.contents {
            (0..pods).for_each(|_| requests += &problem.groups[group].pod.needs.requests);
        }
        let few_markets = |&(group, _): &(usize, u32)| {
            problem.access(group).short_of_markets(seller, &problem.supply.lanes).is_some()
        };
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
        self.board.amend(index, purchase);
        Some(node)
    }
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
