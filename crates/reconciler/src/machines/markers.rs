//! The annotation, condition and taints that voluntary disruptions want on claims and Nodes.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::conditions::DISRUPTION_REASON;
use dovetail_model::{Cluster, DisruptionReason, Effect, Machine, MachineId, Name, Taint, keys};
use dovetail_planner::MoveRecord;

use super::Machines;
use crate::provisioning::Provisioner;
use crate::request::is_soft_taint;
use crate::runtime::{ClaimDraft, Context, NodeDraft, Task, has_taint};

/// A machine that is named nowhere here loses its markers, so undoing an operation only takes forgetting it.
#[derive(Debug, Default)]
pub(crate) struct DesiredMarkers {
    /// Every machine that a move counts on, with the move's annotation for a source or a replacement.
    pub(crate) in_moves: BTreeMap<MachineId, Option<Name>>,
    /// The admitted sources. They get the condition `DisruptionReason`, and then the taint that keeps pods off.
    pub(crate) chosen: BTreeMap<MachineId, DisruptionReason>,
    /// The machines that evicted pods should avoid.
    pub(crate) soft_tainted: BTreeSet<MachineId>,
}

impl Machines {
    pub(crate) fn markers(&self) -> &DesiredMarkers {
        &self.markers
    }

    pub(crate) fn set_markers(&mut self, cx: &mut Context<'_>, markers: DesiredMarkers) {
        fn differing<'a, V: PartialEq>(
            a: &'a BTreeMap<MachineId, V>,
            b: &'a BTreeMap<MachineId, V>,
        ) -> impl Iterator<Item = &'a MachineId> {
            a.keys().chain(b.keys()).filter(|id| a.get(id) != b.get(id))
        }
        let (old, new) = (&self.markers, &markers);
        let changed = differing(&old.in_moves, &new.in_moves).chain(differing(&old.chosen, &new.chosen));
        for id in changed.chain(old.soft_tainted.symmetric_difference(&new.soft_tainted)) {
            cx.queue.add(Task::Machine(id.clone()));
        }
        self.markers = markers;
    }

    /// The caller must be the machine's own task, which then removes the condition and the taint.
    pub(crate) fn unchoose(&mut self, id: &MachineId) {
        self.markers.chosen.remove(id);
    }

    /// Whether the machine was launched for a move that is over, and no pod has a use for it.
    pub(super) fn is_spare(&self, cx: &Context<'_>, provisioner: &Provisioner, machine: &Machine<'_>) -> bool {
        let Some(claim) = machine.claim.filter(|claim| MoveRecord::is_replacement(claim)) else { return false };
        // A static pool wants its nodes even when they are empty, and its count alone says which are too many.
        cx.cluster.pool_of(claim).is_none_or(|pool| pool.replicas.is_none())
            && !self.markers.in_moves.contains_key(&machine.id())
            && claim.planned_pods.is_empty()
            && !cx.cluster.has_movable_pods(machine)
            && !provisioner.buffers.room.any_on(&machine.id())
            && !provisioner.is_adding_to(&claim.meta.name)
    }
}

impl DesiredMarkers {
    /// A spare machine keeps its annotation, so that it is still known as spare after a restart.
    pub(super) fn annotate(&self, id: &MachineId, claim: &mut ClaimDraft<'_>, is_spare: bool) {
        let annotations = &mut claim.wanted.meta.annotations;
        match self.in_moves.get(id).cloned().flatten() {
            Some(annotation) => drop(annotations.insert(keys::MOVE.into(), annotation)),
            None if is_spare => {}
            None => drop(annotations.remove(keys::MOVE)),
        }
    }

    /// The hard taint is there only while the condition is, so a tainted node always counts against its budget.
    pub(super) fn apply(&self, id: &MachineId, claim: &mut ClaimDraft<'_>, node: &mut NodeDraft<'_>) {
        match self.chosen.get(id) {
            Some(reason) => {
                claim.conditions().set(DISRUPTION_REASON, Some(true), reason.as_str(), "");
                if claim.seen.status.conditions.is_true(DISRUPTION_REASON) {
                    node.mark_disrupted();
                }
            }
            None if has_taint(node.seen, keys::DISRUPTED_TAINT) => node.untaint(keys::DISRUPTED_TAINT),
            None => claim.conditions().clear(DISRUPTION_REASON),
        }
        if self.soft_tainted.contains(id) {
            node.taint(Taint::new(keys::STEERING_TAINT, "", Effect::PreferNoSchedule));
        } else {
            node.wanted.taints.retain(|taint| !is_soft_taint(taint));
        }
    }

    /// Whether the Nodes that moves concern have the soft taint where they should, and nowhere else.
    pub(crate) fn are_soft_taints_in_place(&self, cluster: &Cluster) -> bool {
        self.in_moves.keys().chain(&self.soft_tainted).all(|id| {
            let node = cluster.machine(id).filter(|each| !each.is_deleting()).and_then(|each| each.node);
            node.is_none_or(|node| node.taints.iter().any(is_soft_taint) == self.soft_tainted.contains(id))
        })
    }
}
