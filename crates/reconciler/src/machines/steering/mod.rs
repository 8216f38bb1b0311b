//! Gate and tickets: a new node admits only the pods that were planned for it, until they have come.

mod cross_domain;
mod daemons;
mod exceptions;
mod storage;

use dovetail_model::conditions::{INITIALIZED, REGISTERED};
use dovetail_model::{Claim, Cluster, Effect, Machine, Node, Pod, Taint, Timestamp, keys};
use dovetail_planner::free_room;
use dovetail_planner::timing::after;

use crate::decision::DecisionKind;
use crate::provisioning::BindingProgress;
use crate::request::Request;
use crate::runtime::{Context, NodeDraft};
use crate::timing::{LONGEST_IDLE_GATE, STEERING_POLL};

/// Why steering has been given up for a machine, and when its gate's time began.
#[derive(Debug, Default)]
pub(crate) struct SteeringState {
    pub(crate) ticket_refused: bool,
    /// Pods that pass any gate have taken the room.
    pub(crate) room_taken: bool,
    /// When the node was first seen without its startup taints.
    untainted: Option<Timestamp>,
    /// When the node was last seen waiting for storage.
    awaited_storage: Option<Timestamp>,
}

/// The writes that take all of steering off the cluster's nodes, and undo the patches of pods.
/// Tickets cannot be removed, and match nothing then.
pub fn sweep(cluster: &Cluster) -> Vec<Request> {
    let sweep_node = |node| {
        let mut draft = NodeDraft::new(node);
        lift_steering(&mut draft);
        draft.into_request()
    };
    let nodes = cluster.nodes().values().filter(|node| node.problem.is_none());
    nodes.filter_map(sweep_node).chain(restore_pods(cluster)).collect()
}

/// The next write for each pod that has a patch of ours.
pub(crate) fn restore_pods(cluster: &Cluster) -> impl Iterator<Item = Request> {
    cluster.pods().values().filter(|pod| pod.deleting.is_none()).filter_map(|held| {
        let (pod, uid) = (held.id.clone(), held.uid.clone());
        if held.reparented.is_some() || held.failed_starts.is_some() {
            return Some(Request::RestoreOwner { pod, uid, failed_starts: None });
        }
        held.own_deletion_cost.map(|_| Request::SetDeletionCost { pod, uid, cost: None })
    })
}

pub(crate) fn lift_steering(node: &mut NodeDraft<'_>) {
    node.untaint(keys::STEERING_TAINT);
    daemons::release(node);
}

pub(super) fn run(
    cx: &mut Context<'_>,
    state: &mut SteeringState,
    bindings: BindingProgress,
    machine: &Machine<'_>,
    claim: &Claim,
    mut node: Option<&mut NodeDraft<'_>>,
) {
    if !cx.settings.steering {
        return node.into_iter().for_each(lift_steering);
    }
    // The write that registers a Node names its owner. Only that write can set a gate in time.
    let is_joining = node.as_ref().is_none_or(|node| node.owner.is_some());
    let is_gated = machine.node.is_some_and(Node::is_gated);
    let awaits_storage = node.is_some() && storage::is_awaited(cx, machine, claim);
    if let Some(node) = node.as_deref_mut().filter(|_| awaits_storage) {
        state.awaited_storage = Some(cx.now);
        daemons::hold(node, cx.now);
    }
    if !is_joining && !is_gated {
        return node.into_iter().filter(|_| !awaits_storage).for_each(|node| daemons::review_hold(cx, machine, node));
    }
    let gate = Taint::new(keys::STEERING_TAINT, claim.meta.name.clone(), Effect::NoSchedule);
    let mut waiting: Vec<&Pod> =
        cx.cluster.planned_pods(claim).filter(|pod| pod.node.is_none()).map(|pod| &**pod).collect();
    let is_steered = !state.ticket_refused
        && (is_gated || !cx.index.starts_alone(&claim.meta.name))
        && !exceptions::apply(cx, machine, claim, &gate, &waiting);
    if !is_steered {
        waiting.clear();
    }
    for pod in &waiting {
        if !pod.tickets.contains(&claim.meta.name) && !gate.is_tolerated_by(&pod.needs.tolerations) {
            cx.send(Request::AddTicket { pod: pod.id.clone(), uid: pod.uid.clone(), claim: claim.meta.name.clone() });
        }
    }
    let Some(node) = node else { return };
    if is_joining && !waiting.is_empty() {
        node.taint(gate);
    } else if is_joining || !is_steered {
        lift_gate(cx, machine, node);
    } else if !awaits_storage && node.seen.is_held_for_daemons() {
        daemons::release(node);
    } else if !awaits_storage {
        review_gate(cx, state, bindings, machine, claim, node, &waiting);
    }
}

fn review_gate(
    cx: &mut Context<'_>,
    state: &mut SteeringState,
    bindings: BindingProgress,
    machine: &Machine<'_>,
    claim: &Claim,
    node: &mut NodeDraft<'_>,
    waiting: &[&Pod],
) {
    let Some(usable) = first_usable(machine) else { return };
    let is_starting = |taint: &Taint| claim.spec.startup_taints.iter().any(|it| it.is_same(taint));
    let usable = match claim.status.conditions.true_since(INITIALIZED) {
        _ if claim.spec.startup_taints.is_empty() => usable,
        None if node.seen.taints.iter().any(is_starting) => return,
        initialized => usable.max(*state.untainted.get_or_insert(initialized.unwrap_or(cx.now))),
    };
    // The controller may have been away when the node came.
    let start = usable.max(claim.status.conditions.true_since(REGISTERED).unwrap_or(cx.now));
    let start = start.max(state.awaited_storage.unwrap_or(start));
    let deadline = if waiting.is_empty() {
        after(start, LONGEST_IDLE_GATE)
    } else {
        bindings.deadline_for(cx, waiting.iter().copied(), start)
    };
    if cx.due_or_requeue(deadline) {
        if !waiting.is_empty() {
            cx.emit_first(claim, DecisionKind::GateExpired { waiting: waiting.len() });
        }
        return lift_gate(cx, machine, node);
    }
    let room = free_room(cx.cluster, machine);
    if waiting.iter().any(|pod| pod.needs.requests.exceeds(&room).is_none()) {
        return;
    }
    state.room_taken |= !waiting.is_empty();
    if daemons::are_at_risk(cx, machine) || (waiting.is_empty() && cross_domain::could_come(cx, machine)) {
        cx.requeue_after(STEERING_POLL);
    } else {
        lift_gate(cx, machine, node);
    }
}

/// Initialization counts too: a node can stop being Ready, and its kubelet's clock may be off.
fn first_usable(machine: &Machine<'_>) -> Option<Timestamp> {
    let initialized = machine.claim.and_then(|claim| claim.status.conditions.true_since(INITIALIZED));
    machine.node?.ready_since().into_iter().chain(initialized).min()
}

/// Leaves the node without a gate. DaemonSets that the gate kept out always go first, since another pod can come.
fn lift_gate(cx: &mut Context<'_>, machine: &Machine<'_>, node: &mut NodeDraft<'_>) {
    node.untaint(keys::STEERING_TAINT);
    let go_first =
        if node.seen.is_gated() { daemons::are_late(cx, machine) } else { daemons::are_at_risk(cx, machine) };
    if go_first {
        daemons::hold(node, cx.now);
    }
}
