//! When a node's pods last changed, and whether that is long enough ago to remove it.

use dovetail_model::conditions::{CONSOLIDATABLE, INITIALIZED};
use dovetail_model::{Claim, ConsolidationPolicy, KeepReason, Machine, Name, Pod, Pool, Timestamp, keys};
use dovetail_planner::timing::{after, whole_seconds};
use dovetail_planner::{SteadyLoad, blocker, is_kept_for_rollback, nodes_to_spare};

use super::{MachineState, Machines};
use crate::decision::DecisionKind;
use crate::provisioning::Provisioner;
use crate::runtime::{ClaimDraft, Context, Task};
use crate::timing::{EMPTY_NODE_RECHECK, OVERFLOW_WAIT, POD_EVENT_DEBOUNCE, QUICK_POLL, STEADY_LOAD_DELAY};

impl Machines {
    pub(crate) fn pod_changed(&mut self, cx: &mut Context<'_>, previous: Option<&Pod>, current: Option<&Pod>) {
        // A pod other than a DaemonSet's has bound, finished, begun to terminate or vanished without doing so.
        let active_uid = |pod: Option<&Pod>| {
            let pod = pod.filter(|it| it.node.is_some() && it.deleting.is_none() && !it.is_daemon())?;
            (pod.phase != dovetail_model::Phase::Finished).then(|| pod.uid.clone())
        };
        let is_pod_event = active_uid(previous) != active_uid(current);
        for pod in previous.into_iter().chain(current) {
            let name = pod.node.as_ref().or(pod.nominated_node.as_ref());
            let Some(node) = name.and_then(|name| cx.cluster.nodes().get(name)) else { continue };
            let machine = cx.cluster.machine_of_node(node);
            if let Some(claim) = machine.claim.filter(|_| is_pod_event && pod.node.is_some()) {
                self.state_of(claim).last_pod_event = Some(cx.now);
            }
            if machine.claim.is_some() || machine.is_deleting() {
                cx.queue.add(Task::Machine(machine.id()));
            }
        }
    }

    /// Whether the claim's node is empty, and nothing but a budget keeps it.
    pub(crate) fn is_due_as_empty(&self, cx: &mut Context<'_>, provisioner: &Provisioner, name: &Name) -> bool {
        let is_usable = |it: &Machine<'_>| it.is_in_service() && !it.is_deleting() && !it.is_unreadable();
        let Some(machine) = cx.cluster.machine_named(name).filter(is_usable) else { return false };
        let (id, Some((claim, node))) = (machine.id(), machine.claim.zip(machine.node_name())) else { return false };
        let last_pod_event = self.states.get(&id).and_then(|state| state.last_pod_event);
        let is_idle = !cx.cluster.has_movable_pods(&machine)
            && cx.cluster.pool_of(claim).is_some()
            && !self.markers.in_moves.contains_key(&id)
            && (self.is_spare(cx, provisioner, &machine) || is_consolidatable(cx, claim, last_pod_event))
            && claim.planned_pods.is_empty()
            && !provisioner.buffers.room.any_on(&id)
            && !cx.index.has_nominees(node)
            && provisioner.nominations.free_from(&id).is_some_and(|time| cx.due_or_requeue(time));
        if !is_idle {
            return false;
        }
        if !provisioner.has_solved() {
            cx.requeue_after(QUICK_POLL);
            return false;
        }
        let waited =
            claim.status.conditions.true_since(CONSOLIDATABLE).is_some_and(|it| cx.now >= after(it, OVERFLOW_WAIT));
        let is_kept_for_overflow =
            !waited && cx.cluster.pool_of(claim).is_some_and(|pool| nodes_to_spare(cx.cluster, pool) == Some(0));
        if is_kept_for_overflow || is_kept_for_rollback(cx.cluster, &machine) {
            cx.requeue_after(EMPTY_NODE_RECHECK);
            return false;
        }
        let Some(blocker) = blocker(cx.cluster, &machine, cx.now) else { return true };
        cx.emit_once(claim, DecisionKind::DisruptionBlocked(KeepReason::Blocked(blocker)));
        cx.requeue_after(EMPTY_NODE_RECHECK);
        false
    }
}

pub(super) fn run(cx: &mut Context<'_>, state: &MachineState, claim: &mut ClaimDraft<'_>) {
    let recorded = claim.seen.status.last_pod_event;
    if let Some(event) = state.last_pod_event.map(whole_seconds).filter(|event| Some(*event) > recorded)
        && recorded.is_none_or(|recorded| cx.due_or_requeue(after(recorded, POD_EVENT_DEBOUNCE)))
    {
        claim.wanted.status.last_pod_event = Some(event);
    }
    if is_consolidatable(cx, &claim.wanted, state.last_pod_event) {
        claim.conditions().affirm(CONSOLIDATABLE);
    } else {
        claim.conditions().clear(CONSOLIDATABLE);
    }
}

/// Only consolidation reads the record, so a node that it never repacks gets none.
pub(super) fn record_load(
    cx: &mut Context<'_>,
    state: &mut MachineState,
    machine: &Machine<'_>,
    claim: &mut ClaimDraft<'_>,
) {
    let is_repacked = cx.cluster.pool_of(claim.seen).is_some_and(|Pool { replicas, disruption, .. }| {
        replicas.is_none()
            && disruption.consolidate_after.is_some()
            && disruption.policy != ConsolidationPolicy::WhenEmpty
    });
    state.load = is_repacked.then(|| SteadyLoad::of(cx.cluster, machine, state.load, cx.now)).flatten();
    if let Some(load) = state.load.filter(|load| cx.due_or_requeue(after(load.since, STEADY_LOAD_DELAY))) {
        claim.wanted.meta.annotations.insert(keys::STEADY_LOAD.into(), load.annotation());
    }
}

/// Whether the pool's `consolidateAfter` has passed. `last_pod_event` may be later than the claim has recorded.
fn is_consolidatable(cx: &mut Context<'_>, claim: &Claim, last_pod_event: Option<Timestamp>) -> bool {
    let pool = cx.cluster.pool_of(claim).filter(|pool| pool.replicas.is_none());
    let span = pool.and_then(|pool| pool.disruption.consolidate_after);
    span.zip(claim.status.conditions.true_since(INITIALIZED)).is_some_and(|(span, initialized)| {
        cx.due_or_requeue(after(last_pod_event.max(claim.status.last_pod_event).unwrap_or(initialized), span))
    })
}
