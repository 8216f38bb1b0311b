//! Who needs to know of a change in the cluster.

use dovetail_model::{Claim, Cluster, DoNotDisrupt, Kind, MachineId, Name, Node, ObjectId, ObjectRef, Pod};

use crate::agenda::Task;
use crate::conditions::{DISRUPTION_REASON, INSTANCE_TERMINATING};
use crate::context::Context;
use crate::memory::Memory;
use crate::{Decision, DecisionKind, lifecycle};

/// The first look at a cluster.
pub(crate) fn start(cx: &mut Context<'_>, memory: &mut Memory) {
    let cluster = cx.cluster;
    let pools = cluster.pools.keys().map(|name| ObjectRef::cluster_scoped(Kind::NodePool, name.clone()));
    let classes = cluster.classes.keys().map(|class| ObjectRef::cluster_scoped(Kind::NodeClass, class.name.clone()));
    let daemons = cluster.daemon_sets.keys().map(|id| ObjectRef { kind: Kind::DaemonSet, id: id.clone() });
    for object in pools.chain(classes).chain(daemons) {
        other(cx, memory, object);
    }
    for object in cluster.problems.keys() {
        touched(cx, memory, object.clone());
    }
    for machine in cluster.machines() {
        cx.agenda.wake(Task::Machine(machine.id()));
    }
    lifecycle::doubt_launches(cx, memory);
    memory.provisioner.start(cluster, cx.now);
    memory.mover.recover(cx);
    cx.agenda.wake(Task::Provision);
    cx.agenda.wake(Task::CollectGarbage);
}

pub(crate) fn pod(cx: &mut Context<'_>, memory: &mut Memory, id: ObjectId, previous: Option<&Pod>) {
    let cluster = cx.cluster;
    let current = cluster.pods().get(&id).map(|pod| &**pod);
    memory.provisioner.pod_changed(cx, previous, current);
    memory.mover.pod_changed(cx, previous, current);
    let is_invalid = |pod: &&Pod| pod.do_not_disrupt == DoNotDisrupt::Invalid;
    if let Some(pod) = current.filter(|pod| is_invalid(pod) && previous.filter(is_invalid).is_none()) {
        cx.tell_pod(pod, DecisionKind::InvalidProtection);
    }
    for claim in cx.index.claims_planning(&id) {
        cx.agenda.wake(Task::claim(claim));
    }
    let is_activity = lifecycle::is_pod_event(previous, current);
    for pod in previous.into_iter().chain(current) {
        let name = pod.node.as_ref().or(pod.nominated_node.as_ref());
        let Some(node) = name.and_then(|name| cluster.nodes().get(name)) else { continue };
        let machine = cluster.machine_of_node(node);
        if machine.claim.is_some() && is_activity && pod.node.is_some() {
            memory.machines.entry(machine.id()).or_default().pod_event = Some(cx.now);
        }
        if machine.claim.is_some() || machine.is_deleting() {
            cx.agenda.wake(Task::Machine(machine.id()));
        }
    }
    touched(cx, memory, ObjectRef { kind: Kind::Pod, id });
}

pub(crate) fn node(cx: &mut Context<'_>, memory: &mut Memory, name: Name, previous: Option<&Node>) {
    let current = cx.cluster.nodes().get(&name);
    lifecycle::node_changed(cx, memory, previous, current);
    memory.provisioner.node_changed(cx, previous, current);
    memory.mover.node_changed(cx, previous, current);
    for claim in claims_of(cx.cluster, previous, current) {
        cx.agenda.wake(Task::claim(&claim.meta.name));
    }
    cx.agenda.wake(Task::Machine(MachineId::Node(name.clone())));
    touched(cx, memory, ObjectRef::cluster_scoped(Kind::Node, name));
}

/// The claims that a Node belonged to before and after a change.
pub(crate) fn claims_of<'a>(cluster: &'a Cluster, previous: Option<&Node>, current: Option<&Node>) -> Vec<&'a Claim> {
    let provider_ids = previous.into_iter().chain(current).filter_map(|node| node.provider_id.as_ref());
    provider_ids.filter_map(|id| cluster.claim_with_provider_id(id)).collect()
}

/// A change in one claim of an instance can hand the Node to another.
pub(crate) fn claims_sharing_instance<'a>(
    cluster: &'a Cluster,
    previous: Option<&Claim>,
    current: Option<&Claim>,
) -> Vec<&'a Claim> {
    let provider_ids = previous.into_iter().chain(current).filter_map(|claim| claim.status.provider_id.as_ref());
    provider_ids.flat_map(|id| cluster.claims_with_provider_id(id)).collect()
}

pub(crate) fn claim(cx: &mut Context<'_>, memory: &mut Memory, name: Name, previous: Option<&Claim>) {
    let current = cx.cluster.claims().get(&name);
    lifecycle::claim_changed(cx, memory, previous, current);
    memory.provisioner.claim_changed(cx, previous, current);
    memory.mover.changed(cx);
    cx.agenda.wake(Task::claim(&name));
    for claim in claims_sharing_instance(cx.cluster, previous, current) {
        cx.agenda.wake(Task::claim(&claim.meta.name));
    }
    if let Some(pool) = current.or(previous).and_then(Claim::pool) {
        memory.pools.claims_changed(pool, cx.agenda);
        cx.agenda.wake(Task::Scale(pool.clone()));
        let spends = |claim: &Claim| {
            let is_true = |kind| claim.status.conditions.is_true(kind);
            is_true(DISRUPTION_REASON) && !is_true(INSTANCE_TERMINATING)
        };
        if current.is_none_or(|claim| previous.is_some_and(spends) && !spends(claim)) {
            cx.agenda.wake(Task::RemoveEmpty(pool.clone()));
        }
    }
    if let Some(node) = previous.filter(|_| current.is_none()).and_then(|claim| cx.cluster.machine_of_claim(claim).node)
    {
        cx.agenda.wake(Task::Machine(MachineId::Node(node.meta.name.clone())));
    }
    if current.is_none() {
        let waiting = cx.cluster.classes.iter().filter(|(_, class)| class.meta.deleting.is_some());
        waiting.for_each(|(class, _)| cx.agenda.wake(Task::Class(class.clone())));
    }
    touched(cx, memory, ObjectRef::cluster_scoped(Kind::NodeClaim, name));
}

pub(crate) fn other(cx: &mut Context<'_>, memory: &mut Memory, object: ObjectRef) {
    let (cluster, name) = (cx.cluster, &object.id.name);
    let edited = memory.provisioner.other_changed(cx, &object);
    if edited || !matches!(object.kind, Kind::NodePool | Kind::NodeClass | Kind::DaemonSet | Kind::CapacityBuffer) {
        memory.mover.changed(cx);
    }
    match object.kind {
        Kind::NodePool => {
            memory.verdicts.announce(cx, &object);
            cx.agenda.wake(Task::Pool(name.clone()));
            cx.agenda.wake(Task::Scale(name.clone()));
            if memory.bases.review(cx, name) {
                memory.mover.changed(cx);
            }
            if edited {
                cx.agenda.wake(Task::RemoveEmpty(name.clone()));
                cx.index.claims_of(cluster, name).for_each(|claim| cx.agenda.wake(Task::claim(&claim.meta.name)));
            }
        }
        Kind::NodeClass => {
            memory.verdicts.announce(cx, &object);
            for class in cluster.classes.keys().filter(|class| class.name == *name) {
                cx.agenda.wake(Task::Class(class.clone()));
            }
            for pool in cluster.pools.values().filter(|pool| pool.template.class.name == *name) {
                cx.agenda.wake(Task::Pool(pool.meta.name.clone()));
                memory.bases.review(cx, &pool.meta.name);
            }
        }
        Kind::DisruptionPolicy => {
            cluster.pools.keys().for_each(|pool| cx.agenda.wake(Task::RemoveEmpty(pool.clone())));
        }
        _ => {}
    }
    touched(cx, memory, object);
}

/// What holds for an object of any kind.
fn touched(cx: &mut Context<'_>, memory: &mut Memory, object: ObjectRef) {
    match cx.cluster.problems.get(&object) {
        None => drop(memory.problems.remove(&object)),
        Some(problem) if memory.problems.get(&object) != Some(problem) => {
            memory.problems.insert(object.clone(), problem.clone());
            cx.decisions.push(Decision::about_object(
                cx.cluster,
                object.clone(),
                DecisionKind::Unreadable(problem.clone()),
            ));
        }
        Some(_) => {}
    }
    cx.outbox.changed(object);
}
