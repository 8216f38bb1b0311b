//! What a listing of instances shows: instances and claims that have lost each other, or their reservation.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Claim, Cluster, Instance, Kind, LabelSource, Labels, MachineId, Name, ObjectRef};
use dovetail_model::{SignedDuration, Timestamp, keys};

use crate::agenda::Task;
use crate::conditions::LAUNCHED;
use crate::context::Context;
use crate::draft::has_finalizer;
use crate::drift::Sighting;
use crate::memory::Memory;
use crate::time::{after, minutes};
use crate::{Cause, Decision, DecisionKind, Request};

const PERIOD: SignedDuration = minutes(2);
const PERIOD_WITH_RESERVATIONS: SignedDuration = minutes(1);
/// A cloud's listing may lag behind its launches, and clocks differ.
const YOUNG: SignedDuration = minutes(1);

#[derive(Debug, Default)]
pub(crate) struct Collector {
    next_listing: Timestamp,
    /// When the listing that is under way was first asked for. It may be as old as that.
    asked: Option<Timestamp>,
    /// By provider ID: those of the last listing that are still to be told to end.
    orphans: BTreeMap<Name, Instance>,
}

pub(crate) fn run(cx: &mut Context<'_>, memory: &mut Memory) {
    let mut orphans = std::mem::take(&mut memory.collector.orphans);
    orphans.retain(|_, instance| is_orphan(cx, memory, instance) && dispose_of(cx, instance));
    let collector = &mut memory.collector;
    collector.orphans = orphans;
    if cx.reached(collector.next_listing) {
        collector.asked.get_or_insert(cx.now);
        cx.outbox.tidy(cx.now);
        cx.send(Request::ListInstances);
    }
}

/// Only a listing that worked gets here.
pub(crate) fn listed(cx: &mut Context<'_>, memory: &mut Memory, instances: Vec<Instance>) {
    let Some(asked) = memory.collector.asked.take() else { return };
    let alive: BTreeSet<_> = instances.iter().map(|instance| &instance.provider_id).collect();
    let cluster = cx.cluster;
    let has_reservations = cluster.claims().values().any(|claim| is_bought(&claim.meta.labels, keys::RESERVED));
    memory.collector.next_listing = after(cx.now, if has_reservations { PERIOD_WITH_RESERVATIONS } else { PERIOD });
    let settled = after(asked, -YOUNG.max(cx.settings.cloud.visibility_lag));
    for claim in instances.iter().filter_map(|instance| claim_of_lost_reservation(cluster, instance, settled)) {
        memory.machines.entry(MachineId::Claim(claim.meta.name.clone())).or_default().lost_reservation = true;
        cx.agenda.wake(Task::claim(&claim.meta.name));
    }
    for instance in &instances {
        let Some(claim) = cluster.claim_with_provider_id(&instance.provider_id) else { continue };
        let memo = memory.machines.entry(MachineId::Claim(claim.meta.name.clone())).or_default();
        let sighting = Sighting::after(memo.network.as_ref(), cluster, claim, instance);
        if memo.network.replace(sighting.clone()).unwrap_or_default() != sighting {
            cx.agenda.wake(Task::claim(&claim.meta.name));
        }
    }
    for claim in cluster.claims().values().filter(|claim| is_bereft(cluster, claim, &alive, settled)) {
        let memo = memory.machines.entry(MachineId::Claim(claim.meta.name.clone())).or_default();
        memo.removal.get_or_insert(Cause::InstanceGone);
        memo.skips_drain = true;
        cx.agenda.wake(Task::claim(&claim.meta.name));
    }
    let orphans =
        instances.into_iter().filter(|each| after(each.launched, YOUNG) <= asked && is_orphan(cx, memory, each));
    memory.collector.orphans = orphans.map(|instance| (instance.provider_id.clone(), instance)).collect();
}

fn is_bought(labels: &Labels, how: &str) -> bool {
    labels.label(keys::CAPACITY_TYPE) == Some(how)
}

/// A listing tells the whole truth only of what was launched by the time `settled`.
fn claim_of_lost_reservation<'a>(cluster: &'a Cluster, instance: &Instance, settled: Timestamp) -> Option<&'a Claim> {
    let claim = cluster.claim_with_provider_id(&instance.provider_id)?;
    let is_lost = is_bought(&claim.meta.labels, keys::RESERVED) && is_bought(&instance.labels, keys::ON_DEMAND);
    (is_lost && instance.launched <= settled).then_some(claim)
}

/// A Ready Node outweighs a listing: its kubelet runs on something.
fn is_bereft(cluster: &Cluster, claim: &Claim, alive: &BTreeSet<&Name>, settled: Timestamp) -> bool {
    let launched = claim.status.conditions.true_since(LAUNCHED);
    claim.problem.is_none()
        && claim.status.provider_id.as_ref().is_some_and(|id| !alive.contains(id))
        && launched.is_some_and(|launched| launched <= settled)
        && cluster.machine_of_claim(claim).node.is_none_or(|node| node.ready_since().is_none())
}

fn is_orphan(cx: &Context<'_>, memory: &Memory, instance: &Instance) -> bool {
    let Instance { provider_id, claim: name, .. } = instance;
    // An instance that names no claim may be that of one whose provider ID cannot be read.
    let may_own = |claim: &Claim| claim.problem.is_some() && !claim.is_launched();
    cx.cluster.claim_with_provider_id(provider_id).is_none()
        && !(name.is_empty() && cx.cluster.claims().values().any(may_own))
        && cx.cluster.claims().get(name).is_none_or(|claim| claim.is_launched() && claim.problem.is_none())
        && !cx.cluster.problems.contains_key(&ObjectRef::cluster_scoped(Kind::NodeClaim, name.clone()))
        && !memory.provisioner.is_creating(name)
}

/// Returns whether there is more to do here.
fn dispose_of(cx: &mut Context<'_>, instance: &Instance) -> bool {
    let Instance { provider_id, claim, .. } = instance;
    match cx.cluster.node_with_provider_id(provider_id) {
        Some(node) if node.problem.is_some() => return false,
        // Deleting it starts a drain, if the Node has our finalizer.
        Some(node) if node.meta.deleting.is_none() => {
            cx.send(Request::Delete { kind: Kind::Node, object: (&node.meta).into() });
        }
        Some(node) if has_finalizer(&node.meta) && cx.index.is_ours(node) => {}
        _ => cx.send(Request::Terminate {
            claim: claim.clone(),
            claim_uid: None,
            provider_id: Some(provider_id.clone()),
        }),
    }
    true
}

/// An instance with no claim has been told to end, or is `gone`.
pub(crate) fn terminate_finished(cx: &mut Context<'_>, memory: &mut Memory, provider_id: &Name, gone: bool) {
    if memory.collector.orphans.remove(provider_id).is_some() {
        cx.decisions.push(Decision::general(DecisionKind::OrphanTerminated { provider_id: provider_id.clone() }));
    }
    if let Some(node) = cx.cluster.node_with_provider_id(provider_id).filter(|_| gone) {
        memory.machines.entry(MachineId::Node(node.meta.name.clone())).or_default().instance_gone = true;
    }
}
