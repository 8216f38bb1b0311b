//! A placement state in which every pod starts on the node where it runs.

use std::collections::BTreeMap;

use dovetail_model::{MachineId, Name};
use rustc_hash::FxHashMap;

use crate::engine::{Assignment, Checkpoint, Mode, PlacementState};
use crate::pack::Packer;
use crate::problem::Problem;
use crate::topology::{Level, RuleKind};

pub(super) struct RepackState<'p> {
    pub(super) state: PlacementState<'p>,
    pub(super) packer: Packer,
    /// The state before any pod has moved.
    pub(super) start: Checkpoint,
    /// For each bin, the pods that ran there at the start, as sorted pairs of a group and an index into the pods to
    /// place.
    pub(super) original_pods: Vec<Vec<(usize, usize)>>,
    bin_of: FxHashMap<MachineId, usize>,
}

impl<'p> RepackState<'p> {
    pub(super) fn new(problem: &'p Problem<'p>) -> Self {
        let mut state = PlacementState::new(problem);
        let machines = || problem.machines.iter().map(|(machine, _)| machine).zip(0..);
        let by_node: FxHashMap<&Name, usize> =
            machines().filter_map(|(machine, bin)| Some((machine.node_name()?, bin))).collect();
        let mut original_pods = vec![Vec::new(); problem.machines.len()];
        for (group, members) in problem.groups.iter().map(|group| &group.members).enumerate() {
            for &member in members {
                if let Some(&bin) = problem.pods_to_place[member].pod.node.as_ref().and_then(|node| by_node.get(node)) {
                    original_pods[bin].push((group, member));
                    state.assume(Assignment { group, bin, pods: 1 });
                }
            }
        }
        let bin_of = machines().map(|(machine, bin)| (machine.id(), bin)).collect();
        Self { start: state.checkpoint(), state, packer: Packer::new(problem), original_pods, bin_of }
    }

    pub(super) fn bin_of(&self, machine: &MachineId) -> Option<usize> {
        self.bin_of.get(machine).copied()
    }

    /// The assignments of the pods that are no longer in their original bin.
    pub(super) fn moved_pods(&self) -> Vec<Assignment> {
        let mut assignments = Vec::new();
        for (bin, contents) in self.state.bins().iter().map(|bin| &bin.contents).enumerate() {
            let origin = self.original_pods.get(bin).map_or(&[][..], Vec::as_slice);
            for &(group, pods) in contents {
                let unmoved = origin.partition_point(|(each, _)| *each <= group)
                    - origin.partition_point(|(each, _)| *each < group);
                assignments.extend(
                    Some(Assignment { group, bin, pods: pods.saturating_sub(unmoved as u32) })
                        .filter(|assignment| assignment.pods > 0),
                );
            }
        }
        assignments
    }

    /// Makes as many of the assignments as it can, in whichever order the rules between pods allow.
    pub(super) fn assign_all(&mut self, mut assignments: Vec<Assignment>, mode: Mode) {
        assignments.sort_by_key(|assignment| assignment.group);
        loop {
            let before = self.state.checkpoint();
            for of_group in assignments.chunk_by_mut(|a, b| a.group == b.group) {
                // A spread lets each domain take only a pod or two at a time, so go round the group's bins.
                while of_group.iter_mut().fold(false, |progressed, assignment| {
                    let placed = self.state.place(assignment.group, assignment.bin, assignment.pods, mode);
                    assignment.pods -= placed;
                    progressed || placed > 0
                }) {}
            }
            assignments.retain(|assignment| assignment.pods > 0);
            if assignments.is_empty() || self.state.checkpoint() == before {
                return;
            }
        }
    }

    /// Moves one pod, if kube-scheduler would accept that with all other pods where they are.
    pub(super) fn try_move(&mut self, group: usize, origin: usize, target: usize) -> bool {
        let before = self.state.checkpoint();
        self.state.unassign(Assignment { group, bin: origin, pods: 1 });
        let is_moved = self.state.place(group, target, 1, Mode::Scheduler) == 1;
        if !is_moved {
            self.state.undo_to(before);
        }
        is_moved
    }

    /// Checks that the result can be reached by evicting one pod at a time. That is not so for two pods that must share
    /// a host, for example. Returns one source for each group that its affinity holds back in this way. The state is
    /// left unchanged.
    pub(super) fn simulate_evictions(&mut self, sources: &[usize], assignments: &[Assignment]) -> Vec<usize> {
        let topology = &self.state.problem.topology;
        // A spread that rules out one destination allows another, so spreads are checked later, for each eviction
        // batch.
        let can_be_held = |group: usize| {
            topology.constraints[group].rules.iter().filter(|rule| !rule.is_preference).any(|rule| match rule.kind {
                RuleKind::Affinity { .. } => true,
                RuleKind::AntiAffinity => topology.counters[rule.counter].level != Level::Host,
                RuleKind::Spread { .. } => false,
            })
        };
        if !assignments.iter().any(|assignment| can_be_held(assignment.group)) {
            return Vec::new();
        }
        let mut targets: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        assignments.iter().for_each(|assignment| {
            targets
                .entry(assignment.group)
                .or_default()
                .extend(std::iter::repeat_n(assignment.bin, assignment.pods as usize))
        });
        let mut moving_pods: Vec<_> = sources
            .iter()
            .flat_map(|origin| self.original_pods[*origin].iter().map(|(group, _)| (*group, *origin)))
            .collect();
        let start = self.state.checkpoint();
        loop {
            let before = moving_pods.len();
            moving_pods.retain(|&(group, origin)| {
                let targets = targets.entry(group).or_default();
                let taken = targets.iter().position(|target| self.try_move(group, origin, *target));
                taken.map(|index| targets.swap_remove(index)).is_none() && !targets.is_empty()
            });
            if moving_pods.len() == before {
                break;
            }
        }
        self.state.undo_to(start);
        let held: BTreeMap<_, _> = moving_pods.into_iter().filter(|(group, _)| can_be_held(*group)).collect();
        held.into_values().collect()
    }

    /// Picks enough of `bins`, starting from the last, to take back every pod that is still waiting. Bins that the
    /// pod's rules allow come first, since keeping a source in one zone does not help a pod whose spread needs another
    /// zone.
    pub(super) fn sources_to_keep(&self, bins: &[usize]) -> Vec<usize> {
        let waiting = self.state.waiting_groups().into_iter().map(|group| (group, self.state.waiting(group)));
        let mut waiting: FxHashMap<_, _> = waiting.collect();
        let mut kept = Vec::new();
        for only_where_allowed in [true, false] {
            for &bin in bins.iter().rev() {
                let groups = || self.original_pods[bin].iter().map(|(group, _)| *group);
                let is_wanted = |group: usize| {
                    waiting.get(&group).is_some_and(|pods| *pods > 0)
                        && !(only_where_allowed && self.state.broken_rule(group, bin, Mode::Scheduler).is_some())
                };
                if groups().any(is_wanted) && !kept.contains(&bin) {
                    for group in groups() {
                        waiting.entry(group).and_modify(|pods| *pods = pods.saturating_sub(1));
                    }
                    kept.push(bin);
                }
            }
        }
        kept
    }

    pub(super) fn all_placed(&self) -> bool {
        self.state.waiting_groups().is_empty()
    }
}
