//! A board on which the applicants start out where they run.

use std::collections::BTreeMap;

use dovetail_model::{MachineId, Name};
use rustc_hash::FxHashMap;

use crate::engine::{Board, Mark, Seat, View};
use crate::pack::Packer;
use crate::problem::Problem;
use crate::topology::{Level, Test};

pub(super) struct Scene<'p> {
    pub(super) board: Board<'p>,
    pub(super) packer: Packer,
    /// Everyone is at home.
    pub(super) start: Mark,
    /// By bin: the applicants that run there, each with its group, sorted by group.
    pub(super) homes: Vec<Vec<(usize, usize)>>,
    bin_of: FxHashMap<MachineId, usize>,
}

impl<'p> Scene<'p> {
    pub(super) fn new(problem: &'p Problem<'p>) -> Self {
        let mut board = Board::new(problem);
        let machines = || problem.machines.iter().map(|(machine, _)| machine).zip(0..);
        let by_node: FxHashMap<&Name, usize> =
            machines().filter_map(|(machine, bin)| Some((machine.node_name()?, bin))).collect();
        let mut homes = vec![Vec::new(); problem.machines.len()];
        for (group, members) in problem.groups.iter().map(|group| &group.members).enumerate() {
            for &member in members {
                if let Some(&bin) = problem.applicants[member].pod.node.as_ref().and_then(|node| by_node.get(node)) {
                    homes[bin].push((group, member));
                    board.assume(Seat { group, bin, pods: 1 });
                }
            }
        }
        let bin_of = machines().map(|(machine, bin)| (machine.id(), bin)).collect();
        Self { start: board.mark(), board, packer: Packer::new(problem), homes, bin_of }
    }

    pub(super) fn bin_of(&self, machine: &MachineId) -> Option<usize> {
        self.bin_of.get(machine).copied()
    }

    /// The pods that are not where they began.
    pub(super) fn arrivals(&self) -> Vec<Seat> {
        let mut seats = Vec::new();
        for (bin, contents) in self.board.bins().iter().map(|bin| &bin.contents).enumerate() {
            let home = self.homes.get(bin).map_or(&[][..], Vec::as_slice);
            for &(group, pods) in contents {
                let at_home =
                    home.partition_point(|(each, _)| *each <= group) - home.partition_point(|(each, _)| *each < group);
                seats.extend(
                    Some(Seat { group, bin, pods: pods.saturating_sub(at_home as u32) }).filter(|seat| seat.pods > 0),
                );
            }
        }
        seats
    }

    /// Fills the seats, in whichever order the rules between pods allow.
    pub(super) fn take_seats(&mut self, mut seats: Vec<Seat>, view: View) {
        seats.sort_by_key(|seat| seat.group);
        loop {
            let before = self.board.mark();
            for of_group in seats.chunk_by_mut(|a, b| a.group == b.group) {
                // A spread lets each domain take a pod or two at a time.
                while of_group.iter_mut().fold(false, |progressed, seat| {
                    let placed = self.board.place(seat.group, seat.bin, seat.pods, view);
                    seat.pods -= placed;
                    progressed || placed > 0
                }) {}
            }
            seats.retain(|seat| seat.pods > 0);
            if seats.is_empty() || self.board.mark() == before {
                return;
            }
        }
    }

    /// Moves one pod, with all the others where they are, if kube-scheduler would.
    pub(super) fn send(&mut self, group: usize, home: usize, target: usize) -> bool {
        let before = self.board.mark();
        self.board.lift(Seat { group, bin: home, pods: 1 });
        let is_sent = self.board.place(group, target, 1, View::Scheduler) == 1;
        if !is_sent {
            self.board.undo_to(before);
        }
        is_sent
    }

    /// Pods leave one at a time, so a result can be sound and yet out of reach: two pods that must share a host
    /// cannot. Returns a source for each group whose affinity holds it back like that, and leaves the board as it was.
    pub(super) fn rehearse(&mut self, sources: &[usize], seats: &[Seat]) -> Vec<usize> {
        let topology = &self.board.problem.topology;
        // A spread that bars one slot opens another, so that is left to each wave.
        let can_be_held = |group: usize| {
            topology.ties[group].rules.iter().filter(|rule| !rule.wished).any(|rule| match rule.test {
                Test::Together { .. } => true,
                Test::Apart => topology.tallies[rule.tally].level != Level::Host,
                Test::Spread { .. } => false,
            })
        };
        if !seats.iter().any(|seat| can_be_held(seat.group)) {
            return Vec::new();
        }
        let mut targets: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        seats.iter().for_each(|seat| {
            targets.entry(seat.group).or_default().extend(std::iter::repeat_n(seat.bin, seat.pods as usize))
        });
        let mut leavers: Vec<_> =
            sources.iter().flat_map(|home| self.homes[*home].iter().map(|(group, _)| (*group, *home))).collect();
        let start = self.board.mark();
        loop {
            let before = leavers.len();
            leavers.retain(|&(group, home)| {
                let targets = targets.entry(group).or_default();
                let taken = targets.iter().position(|target| self.send(group, home, *target));
                taken.map(|index| targets.swap_remove(index)).is_none() && !targets.is_empty()
            });
            if leavers.len() == before {
                break;
            }
        }
        self.board.undo_to(start);
        let held: BTreeMap<_, _> = leavers.into_iter().filter(|(group, _)| can_be_held(*group)).collect();
        held.into_values().collect()
    }

    /// Of `bins`, from the last, enough to take back every pod that is still waiting. Those where the pod's rules
    /// would have it come first: keeping a source in one zone does nothing for a pod that its spread needs in another.
    pub(super) fn homes_of_waiting(&self, bins: &[usize]) -> Vec<usize> {
        let waiting = self.board.waiting_groups().into_iter().map(|group| (group, self.board.waiting(group)));
        let mut waiting: FxHashMap<_, _> = waiting.collect();
        let mut homes = Vec::new();
        for only_where_allowed in [true, false] {
            for &bin in bins.iter().rev() {
                let groups = || self.homes[bin].iter().map(|(group, _)| *group);
                let is_wanted = |group: usize| {
                    waiting.get(&group).is_some_and(|pods| *pods > 0)
                        && !(only_where_allowed && self.board.broken_rule(group, bin, View::Scheduler).is_some())
                };
                if groups().any(is_wanted) && !homes.contains(&bin) {
                    for group in groups() {
                        waiting.entry(group).and_modify(|pods| *pods = pods.saturating_sub(1));
                    }
                    homes.push(bin);
                }
            }
        }
        homes
    }

    pub(super) fn all_placed(&self) -> bool {
        self.board.waiting_groups().is_empty()
    }
}
