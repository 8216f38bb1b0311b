//! Gate and tickets: a new node admits only the pods that were planned for it, until they have come.

mod daemons;
mod exceptions;
mod strays;

use dovetail_model::{Claim, Cluster, Effect, Kind, Machine, Node, Pod, Resources, SignedDuration, Taint};
use dovetail_model::{Timestamp, keys};

use crate::conditions::{INITIALIZED, REGISTERED};
use crate::context::Context;
use crate::draft::NodeDraft;
use crate::lifecycle::Memo;
use crate::provisioning::Arrivals;
use crate::time::{after, seconds};
use crate::{DecisionKind, Request};

/// How long a usable node stays gated at most when none of its own pods is missing.
const LONGEST_HOLD: SignedDuration = seconds(30);
/// A held gate depends on pods that have nothing else to do with its node.
const HOLD_POLL: SignedDuration = SignedDuration::from_millis(500);

/// Why steering has been given up for a machine.
#[derive(Debug, Default)]
pub(crate) struct Trouble {
    pub(crate) ticket_refused: bool,
    /// Pods that pass any gate have taken the room.
    pub(crate) overrun: bool,
    /// The gate's deadline has passed, and that has been reported.
    pub(crate) expired: bool,
}

/// The writes that take all of steering off the cluster's nodes. Tickets cannot be removed, and match nothing then.
pub fn sweep(cluster: &Cluster) -> Vec<Request> {
    let sweep_node = |node| {
        let mut draft = NodeDraft::new(node);
        lift_all(&mut draft);
        draft.into_write()
    };
    cluster.nodes().values().filter(|node| node.problem.is_none()).filter_map(sweep_node).collect()
}

pub(crate) fn lift_all(node: &mut NodeDraft<'_>) {
    node.untaint(keys::STEERING_TAINT);
    daemons::release(node);
}

pub(crate) fn run(
    cx: &mut Context<'_>,
    memo: &mut Memo,
    arrivals: Arrivals,
    machine: &Machine<'_>,
    claim: &Claim,
    node: Option<&mut NodeDraft<'_>>,
) {
    if !cx.settings.steering {
        return node.into_iter().for_each(lift_all);
    }
    // The write that registers a Node names its owner. Only that write can set a gate in time.
    let is_joining = node.as_ref().is_none_or(|node| node.owner.is_some());
    let is_gated = machine.node.is_some_and(Node::is_gated);
    if !is_joining && !is_gated {
        return node.into_iter().for_each(|node| daemons::review_hold(cx, machine, node));
    }
    let gate = Taint::new(keys::STEERING_TAINT, claim.meta.name.clone(), Effect::NoSchedule);
    let mut waiting: Vec<&Pod> =
        cx.cluster.planned_pods(claim).filter(|pod| pod.node.is_none()).map(|pod| &**pod).collect();
    let is_steered = !memo.steering.ticket_refused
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
        open(cx, machine, node);
    } else {
        review_gate(cx, memo, arrivals, machine, claim, node, &waiting);
    }
}

fn review_gate(
    cx: &mut Context<'_>,
    memo: &mut Memo,
    arrivals: Arrivals,
    machine: &Machine<'_>,
    claim: &Claim,
    node: &mut NodeDraft<'_>,
    waiting: &[&Pod],
) {
    let Some(usable) = first_usable(machine) else { return };
    // The controller may have been away when the node came.
    let start = usable.max(claim.status.conditions.true_since(REGISTERED).unwrap_or(cx.now));
    if cx.reached(if waiting.is_empty() { after(start, LONGEST_HOLD) } else { arrivals.deadline(start) }) {
        if !waiting.is_empty() && !std::mem::replace(&mut memo.steering.expired, true) {
            cx.tell(Kind::NodeClaim, &claim.meta, DecisionKind::GateExpired { waiting: waiting.len() });
        }
        return open(cx, machine, node);
    }
    let room = free_room(cx.cluster, machine);
    if waiting.iter().any(|pod| pod.needs.requests.exceeds(&room).is_none()) {
        return;
    }
    memo.steering.overrun |= !waiting.is_empty();
    if daemons::are_at_risk(cx, machine) || (waiting.is_empty() && strays::could_come(cx, machine)) {
        cx.poll(HOLD_POLL);
    } else {
        open(cx, machine, node);
    }
}

/// Initialization counts too: a node can stop being Ready, and its kubelet's clock may be off.
fn first_usable(machine: &Machine<'_>) -> Option<Timestamp> {
    let initialized = machine.claim.and_then(|claim| claim.status.conditions.true_since(INITIALIZED));
    machine.node?.ready_since().into_iter().chain(initialized).min()
}

/// Leaves the node without a gate. Daemons that a gate kept out always go first: a rival can come at any moment.
fn open(cx: &mut Context<'_>, machine: &Machine<'_>, node: &mut NodeDraft<'_>) {
    node.untaint(keys::STEERING_TAINT);
    let go_first =
        if node.seen.is_gated() { daemons::are_late(cx, machine) } else { daemons::are_at_risk(cx, machine) };
    if go_first {
        daemons::hold(node, cx.now);
    }
}

pub(crate) fn free_room(cluster: &Cluster, machine: &Machine<'_>) -> Resources {
    let mut room = machine.allocatable().into_owned();
    if let Some(requests) = machine.node_name().and_then(|node| cluster.requests_on(node)) {
        room -= requests;
    }
    room
}
