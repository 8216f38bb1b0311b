//! What moves put on claims and Nodes.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Claim, DisruptionReason, Effect, MachineId, Name, Taint, keys};

use super::Mover;
use super::record::{Record, Role};
use crate::agenda::Task;
use crate::context::Context;
use crate::draft::{ClaimDraft, NodeDraft};

#[derive(Debug, Default)]
pub(crate) struct Marks {
    /// Has an entry for every machine that a move counts on.
    involved: BTreeMap<MachineId, Mark>,
    /// Machines that will be removed later. They have the soft taint, so that no pod is evicted twice.
    /// During a wave, those with room for a buffer are here too.
    outgoing: BTreeSet<MachineId>,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Mark {
    record: Option<Name>,
    disruption: Option<DisruptionReason>,
    /// It has the soft taint.
    is_shunned: bool,
}

impl Marks {
    pub(crate) fn involve(&self, machine: &MachineId) -> bool {
        self.involved.contains_key(machine)
    }

    pub(crate) fn disruption(&self, machine: &MachineId) -> Option<DisruptionReason> {
        self.involved.get(machine)?.disruption
    }

    /// A spare machine keeps its record, so that a restart still knows it for one.
    pub(crate) fn put_record(&self, machine: &MachineId, claim: &mut ClaimDraft<'_>, is_spare: bool) {
        let annotations = &mut claim.wanted.meta.annotations;
        match self.involved.get(machine).and_then(|mark| mark.record.clone()) {
            Some(record) => drop(annotations.insert(keys::MOVE.into(), record)),
            None if is_spare => {}
            None => drop(annotations.remove(keys::MOVE)),
        }
    }

    pub(crate) fn put_soft_taint(&self, machine: &MachineId, node: &mut NodeDraft<'_>) {
        let taint = Taint::new(keys::STEERING_TAINT, "", Effect::PreferNoSchedule);
        if self.shuns(machine) {
            node.taint(taint);
        } else {
            node.wanted.taints.retain(|each| !each.is_same(&taint));
        }
    }

    /// A node with no claim is not ours to taint.
    fn shuns(&self, machine: &MachineId) -> bool {
        matches!(machine, MachineId::Claim(_))
            && self.involved.get(machine).map_or_else(|| self.outgoing.contains(machine), |mark| mark.is_shunned)
    }

    pub(super) fn machines(&self) -> impl ExactSizeIterator<Item = &MachineId> {
        self.involved.keys()
    }

    /// Whether every Node has the soft taint that should, and no other.
    pub(super) fn are_in_place(&self, cx: &Context<'_>) -> bool {
        self.involved.keys().chain(&self.outgoing).all(|id| {
            cx.cluster.machine(id).filter(|each| !each.is_deleting()).and_then(|each| each.node).is_none_or(|node| {
                let is_soft =
                    |taint: &Taint| taint.key == keys::STEERING_TAINT && taint.effect == Effect::PreferNoSchedule;
                node.taints.iter().any(is_soft) == self.shuns(id)
            })
        })
    }
}

pub(crate) fn is_replacement(claim: &Claim) -> bool {
    Record::on(claim).is_some_and(|(_, role)| role == Role::Replacement)
}

/// Whether the claim was bought for a move that is over, and no pod has a use for it.
pub(crate) fn is_spare(cx: &Context<'_>, marks: &Marks, claim: &Claim) -> bool {
    let machine = cx.cluster.machine_of_claim(claim);
    let mut pods = machine.node_name().into_iter().flat_map(|node| cx.cluster.pods_on(node));
    is_replacement(claim)
        && !marks.involve(&machine.id())
        && claim.planned_pods.is_empty()
        && !pods.any(|pod| pod.is_movable())
}

impl Mover {
    /// Works out the marks afresh, and wakes the machines whose marks have changed.
    pub(super) fn publish_marks(&mut self, cx: &mut Context<'_>) {
        let aim = self.waves.target.as_ref();
        let shuns = |id: &MachineId| cx.settings.steering && aim.is_some_and(|aim| aim != id);
        let as_target = |id: MachineId, record| (id.clone(), Mark { record, disruption: None, is_shunned: shuns(&id) });
        let mut marks: BTreeMap<_, _> = self.targets.iter().map(|id| as_target(id.clone(), None)).collect();
        for each in &self.moves {
            let record = each.record.annotation(Role::Replacement);
            for id in each.replacements.iter().cloned().map(MachineId::Claim) {
                let (id, mut mark) = as_target(id, Some(record.clone()));
                mark.is_shunned &=
                    self.targets.contains(&id) || self.buffer_hosts.contains(&id) || !each.record.is_draining;
                marks.insert(id, mark);
            }
            let record = each.record.annotation(Role::Source);
            for source in &each.sources {
                let disruption = source.is_admitted.then_some(source.reason);
                let mark = Mark { record: Some(record.clone()), disruption, is_shunned: cx.settings.steering };
                marks.insert(source.id(), mark);
            }
        }
        if cx.settings.steering {
            let idle = self.idle.iter().filter(|_| !self.moves.is_empty());
            let hosts = self.buffer_hosts.iter().filter(|id| shuns(id));
            let outgoing = self.renewals.outgoing.iter().chain(idle).chain(hosts).cloned().collect();
            let before = std::mem::replace(&mut self.marks.outgoing, outgoing);
            before.symmetric_difference(&self.marks.outgoing).for_each(|id| cx.agenda.wake(Task::Machine(id.clone())));
        }
        let before = std::mem::replace(&mut self.marks.involved, marks);
        for id in
            before.keys().chain(self.marks.involved.keys()).filter(|id| before.get(id) != self.marks.involved.get(id))
        {
            cx.agenda.wake(Task::Machine(id.clone()));
        }
    }
}
