//! Getting a node's pods and volumes off it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{
    Cause, Cluster, KeepReason, LabelSource, Machine, Name, Node, ObjectId, Pod, SignedDuration, Timestamp, keys,
};
use dovetail_planner::timing::{STUCK_POD_AGE, after, seconds};
use dovetail_planner::{
    EffectivePolicy, MoveRecord, Pacer, PacingInputs, PodStep, blocks_own_successor, effective_expiry,
    eviction_blocker, is_awaited, is_unfinished_work, needs_its_siblings, protection, provision,
};

use crate::decision::DecisionKind;
use crate::request::Request;
use crate::runtime::Context;
use crate::timing::{
    COMPLETION_RECHECK, DEADLINE_TOLERANCE, DRAIN_RECHECK, LAUNCH_STALL, QUICK_POLL, REGISTRATION_OVERDUE,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum DrainProgress {
    Evicting,
    /// Only DaemonSets' pods are left, and pods that run to completion.
    AwaitingCompletion,
    Done,
}

/// Evicts the first drain tier that has pods left. A drain with a voluntary `cause` is paced, and waits for unfinished work.
pub(super) fn drain(
    cx: &mut Context<'_>,
    node: &Node,
    cause: Option<Cause>,
    deadline: Option<Timestamp>,
    awaits_replacement: bool,
) -> DrainProgress {
    let (cluster, now, cause) = (cx.cluster, cx.now, cause.filter(|cause| cause.is_voluntary()));
    let machine = cluster.machine_of_node(node);
    let pods = pods_to_drain(cx, &machine, cause.is_some());
    let is_left_to_end = |pod: &Pod| cause.is_some() && is_awaited(cluster, &machine, pod, now);
    let has_work = cluster.movable_pods(&machine).any(|pod| is_left_to_end(pod));
    let pacing = if cause.is_some() { cx.pacing() } else { PacingInputs::default() };
    let mut pacer = Pacer::new(cluster, &pacing, now);
    // A pod that is left to end needs the node's DaemonSets until then.
    let may_go = pods.iter().copied().filter(|pod| !(is_left_to_end(pod) || (has_work && pod.is_daemon())));
    // kube-scheduler keeps such a pod's successor off the node only while that is full. One that is held delays no other.
    let tier = first_tier(may_go, |pod| {
        pod.tolerates_disruption() && cause.is_some_and(|cause| !is_held(cx, &pacer, &machine, pod, cause))
    });
    let waits = has_work && deadline.is_none_or(|deadline| !cx.due_or_requeue(deadline));
    if waits {
        cx.requeue_after(COMPLETION_RECHECK);
        machine.claim.and_then(effective_expiry).map(|expiry| cx.due_or_requeue(expiry));
    }
    for &pod in &pods {
        if let Some(deadline) = deadline.filter(|deadline| must_be_deleted(cx, pod, *deadline)) {
            let grace_period = seconds(deadline.duration_since(cx.now).as_secs().max(1));
            cx.send(Request::DeletePod { pod: pod.id.clone(), uid: pod.uid.clone(), grace_period });
        } else if tier.contains(&pod.id) && pod.deleting.is_none() {
            let step = match cause {
                None => Some(PodStep::Evict),
                Some(_) if awaits_replacement => None,
                Some(cause) => paced_step(cx, &pacer, &machine, pod, cause),
            };
            take_step(cx, &mut pacer, node, pod, step);
        }
    }
    let is_protected_work = |pod: &Pod| is_unfinished_work(pod) && protection(pod, now).is_some();
    let only_waits = || {
        pods.iter().any(|pod| is_protected_work(pod))
            && pods.iter().all(|pod| pod.is_daemon() || is_protected_work(pod) || is_left_to_end(pod))
    };
    match tier.is_empty() {
        false if only_waits() => DrainProgress::AwaitingCompletion,
        false => DrainProgress::Evicting,
        true if waits => DrainProgress::AwaitingCompletion,
        true => DrainProgress::Done,
    }
}

/// The pods that the drain evicts or waits for.
fn pods_to_drain<'a>(cx: &mut Context<'a>, machine: &Machine<'_>, is_voluntary: bool) -> Vec<&'a Pod> {
    // A pod that tolerates every taint is moved once. A successor that comes back ends with the node.
    let began = machine.claim.and_then(|claim| claim.meta.deleting).filter(|_| is_voluntary);
    let is_moved = |pod: &Pod| !pod.asks_to_stay() && began.is_some_and(|began| pod.created < began);
    let cluster = cx.cluster;
    let pods = machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node)).map(|pod| &**pod);
    pods.filter(|pod| is_drainable(pod) || is_moved(pod))
        .filter(|pod| pod.deleting.is_none_or(|end| !cx.due_or_requeue(after(end, STUCK_POD_AGE))))
        .collect()
}

/// The pods to evict now. The order is: those that go first, ordinary pods, DaemonSets' pods, critical pods, and
/// critical DaemonSets' pods.
fn first_tier<'a>(pods: impl Iterator<Item = &'a Pod>, goes_first: impl Fn(&'a Pod) -> bool) -> BTreeSet<&'a ObjectId> {
    let mut tiers = BTreeMap::<_, BTreeSet<_>>::new();
    for pod in pods {
        tiers.entry((!goes_first(pod), pod.critical, pod.is_daemon())).or_default().insert(&pod.id);
    }
    tiers.into_values().next().unwrap_or_default()
}

/// With no step, the pod is looked at again soon.
fn take_step<'a>(cx: &mut Context<'_>, pacer: &mut Pacer<'a>, node: &Node, pod: &'a Pod, step: Option<PodStep>) {
    match step.map(|step| cx.move_pod(pod, step)) {
        Some(Ok(())) if cx.outbox.is_leaving(&pod.id) => pacer.take(pod),
        Some(Ok(())) => {}
        Some(Err(why)) if !why.is_transient() => {
            cx.emit_once(node, DecisionKind::FailedDraining(why.to_string()));
            cx.requeue_after(DRAIN_RECHECK);
        }
        _ => cx.requeue_after(QUICK_POLL),
    }
}

/// Whether the pod waits for something other than a successor that is starting.
fn is_held<'a>(cx: &Context<'a>, pacer: &Pacer<'a>, machine: &Machine<'_>, pod: &'a Pod, cause: Cause) -> bool {
    let is_refused = pod.deleting.is_none() && cx.outbox.holds(&pod.id, cx.now) && !cx.outbox.is_leaving(&pod.id);
    is_refused
        || eviction_blocker(cx.cluster, pod, cx.now).is_some()
        || matches!(paced_step(cx, pacer, machine, pod, cause), Some(PodStep::Wait(why)) if !why.is_transient())
}

/// `None` for a reparented pod, which is evicted once its successor is available.
fn paced_step<'a>(
    cx: &Context<'a>,
    pacer: &Pacer<'a>,
    machine: &Machine<'_>,
    pod: &'a Pod,
    cause: Cause,
) -> Option<PodStep> {
    let is_unplanned = |it: &&&Arc<Pod>| {
        cx.cluster.is_provisionable(it)
            && cx.now >= after(it.created, LAUNCH_STALL)
            && cx.index.claims_planning(&it.id).next().is_none()
    };
    // A restart, a back-off or a clock that is ahead can leave a pod unplanned, though it could get a node.
    let has_no_place =
        |it: &&Arc<Pod>| !provision(cx.cluster, &[Arc::clone(it)], &cx.settings.solver).unplaced.is_empty();
    let is_overdue = |it: &&Arc<Pod>| cx.now >= after(it.created, REGISTRATION_OVERDUE);
    let siblings = pacer.unbound_siblings(pod);
    let unplanned = || siblings.iter().find(is_unplanned);
    let gives_way = match blocks_replacement(cx, machine) {
        // The other nodes that the pod could get may be out of stock for hours.
        true => unplanned().is_some_and(|it| is_overdue(it) || has_no_place(it)),
        false => cause == Cause::Overprovisioned && unplanned().is_some_and(has_no_place),
    };
    // Pods that must run together can leave only together.
    if gives_way || (needs_its_siblings(pod) && siblings.iter().any(is_overdue)) {
        return Some(PodStep::Evict);
    }
    // The claim is deleted already, so it is too late to keep the node for a last Ready pod.
    let cause = if cause == Cause::Underutilized { Cause::Empty } else { cause };
    let has_expired = machine.claim.and_then(effective_expiry).is_some_and(|expiry| expiry <= cx.now);
    let is_forced = || has_expired && EffectivePolicy::of_machine(cx.cluster, machine).forces_expiry();
    pod.reparented.is_none().then(|| match pacer.step(machine, pod, cause) {
        // A policy that sets a maximum age waits for pods that are starting, and not for a workload that stays degraded.
        PodStep::Wait(why @ KeepReason::Workload(_)) if !why.is_transient() && is_forced() => PodStep::Evict,
        PodStep::Reparent { .. } if blocks_own_successor(cx.cluster, pod, &cx.settings.solver) => PodStep::Evict,
        step => step,
    })
}

/// Whether the node's replacement can be launched only once the node has gone.
fn blocks_replacement(cx: &Context<'_>, machine: &Machine<'_>) -> bool {
    let Some(pool) = machine.claim.and_then(|claim| cx.cluster.pool_of(claim)) else { return false };
    let claims = || cx.index.claims_of(cx.cluster, &pool.meta.name);
    let is_short = |replicas| (claims().filter(|claim| claim.meta.deleting.is_none()).count() as i64) < replicas;
    let is_at_limit = || pool.limits.get(keys::NODES).is_some_and(|limit| claims().count() as i64 >= *limit);
    let is_deleted_first = machine.claim.and_then(MoveRecord::on).is_some_and(|(record, _)| record.deletes_first);
    let frees_reservation = is_deleted_first && machine.label(keys::CAPACITY_TYPE) == Some(keys::RESERVED);
    frees_reservation || (pool.replicas.is_some_and(is_short) && is_at_limit())
}

/// Whether only a deletion now lets the pod have its grace period and still end by the deadline.
fn must_be_deleted(cx: &mut Context<'_>, pod: &Pod, deadline: Timestamp) -> bool {
    match pod.deleting {
        Some(end) => end > after(deadline.max(cx.now), DEADLINE_TOLERANCE),
        None => cx.due_or_requeue(after(deadline, -pod.grace_period.max(SignedDuration::ZERO))),
    }
}

fn is_drainable(pod: &Pod) -> bool {
    !pod.is_static() && !pod.tolerates_disruption()
}

/// The attachments that must go before the instance does. The volumes of pods that stay to the end never detach.
pub(super) fn attachments(cluster: &Cluster, node: &Node, now: Timestamp) -> Vec<Name> {
    let storage = &cluster.storage;
    let stays = |pod: &Pod| !is_drainable(pod) || pod.deleting.is_some_and(|end| now >= after(end, STUCK_POD_AGE));
    let kept: BTreeSet<_> = cluster
        .pods_on(&node.meta.name)
        .filter(|pod| stays(pod))
        .flat_map(|pod| pod.volume_claims.iter().map(|name| ObjectId::new(pod.id.namespace.clone(), name.clone())))
        .filter_map(|claim| storage.claims.get(&claim)?.volume.as_ref())
        .collect();
    let on_node = storage.attachments.iter().filter(|(_, attachment)| attachment.node == node.meta.name);
    on_node
        .filter(|(_, attachment)| attachment.volume.as_ref().is_some_and(|volume| !kept.contains(volume)))
        .map(|(name, _)| name.clone())
        .collect()
}
