//! What follows from a step of the life cycle, once the cluster shows that it has happened.

use dovetail_model::{Claim, Kind, MachineId, Node, keys};

use crate::conditions::{CONSISTENT, DRAINED, INITIALIZED, LAUNCHED, READY, REGISTERED, VOLUMES_DETACHED};
use crate::context::Context;
use crate::memory::Memory;
use crate::provisioning::{Miss, offerings_of};
use crate::{Cause, DecisionKind};

pub(crate) fn claim_changed(
    cx: &mut Context<'_>,
    memory: &mut Memory,
    previous: Option<&Claim>,
    current: Option<&Claim>,
) {
    let Some(previous) = previous else { return };
    let current = current.filter(|claim| claim.meta.uid == previous.meta.uid);
    if previous.meta.deleting.is_none() && current.is_none_or(|claim| claim.meta.deleting.is_some()) {
        deleted(cx, memory, previous);
    }
    let Some(claim) = current else {
        memory.machines.remove(&MachineId::Claim(previous.meta.name.clone()));
        if let Some(deleted) = previous.meta.deleting {
            let what =
                DecisionKind::Finalized { labels: previous.meta.labels.clone(), took: cx.now.duration_since(deleted) };
            cx.tell(Kind::NodeClaim, &previous.meta, what);
        }
        return;
    };
    let Claim { meta, status, .. } = claim;
    let became = |kind| status.conditions.is_true(kind) && !previous.status.conditions.is_true(kind);
    let node = || status.node_name.clone().unwrap_or_default();
    if became(LAUNCHED) {
        let provider_id = status.provider_id.clone().unwrap_or_default();
        cx.tell(Kind::NodeClaim, meta, DecisionKind::Launched { provider_id, labels: meta.labels.clone() });
        if meta.annotations.contains_key(keys::MOVE) {
            cx.tell(Kind::NodeClaim, meta, DecisionKind::AwaitedByMove);
        }
    }
    for condition in [READY, DRAINED, VOLUMES_DETACHED].into_iter().filter_map(|kind| status.conditions.get(kind)) {
        if previous.status.conditions.get(&condition.kind).is_some_and(|before| before.status != condition.status) {
            cx.tell(Kind::NodeClaim, meta, DecisionKind::Transition(condition.clone()));
        }
    }
    if became(REGISTERED) {
        memory.pools.record_registration(claim, true);
        cx.tell(Kind::NodeClaim, meta, DecisionKind::Registered { node: node(), labels: meta.labels.clone() });
    }
    if became(INITIALIZED) {
        memory.provisioner.stock.delivered(&meta.labels);
        cx.tell(
            Kind::NodeClaim,
            meta,
            DecisionKind::Initialized { node: node(), took: cx.now.duration_since(meta.created) },
        );
    }
    if let Some(condition) = status.conditions.get(CONSISTENT).filter(|condition| condition.status == Some(false))
        && previous.status.conditions.get(CONSISTENT).is_none_or(|before| before.status != Some(false))
    {
        cx.tell(Kind::NodeClaim, meta, DecisionKind::Inconsistent(condition.message.clone()));
    }
}

fn deleted(cx: &mut Context<'_>, memory: &mut Memory, claim: &Claim) {
    let memo = memory.machines.get(&MachineId::Claim(claim.meta.name.clone()));
    let decided = memo.and_then(|memo| memo.removal);
    let was_paid_for = claim.is_launched() || memo.is_some_and(|memo| memo.instance.is_some());
    let chosen = memory.mover.claim_deleted(cx, claim);
    if let Some(memo) = memory.machines.get_mut(&MachineId::Claim(claim.meta.name.clone())) {
        memo.deleted_for = chosen;
    }
    let Some(why) = decided.or(chosen) else { return };
    cx.tell(Kind::NodeClaim, &claim.meta, DecisionKind::Removed { why, labels: claim.meta.labels.clone() });
    let never_came_up = match why {
        _ if why.is_voluntary() => false,
        Cause::OutOfCapacity | Cause::Interrupted(_) | Cause::NodeDeleted => false,
        Cause::InstanceGone | Cause::Unhealthy => !claim.status.conditions.is_true(INITIALIZED),
        _ => true,
    };
    if never_came_up {
        // The cause may lie with the offering. Its pods try another, and this one rests for longer each time.
        memory.provisioner.stock.failed(offerings_of(cx.cluster, claim), cx.now);
        if !claim.status.conditions.is_true(REGISTERED) {
            memory.pools.record_registration(claim, false);
        }
        memory.mover.claim_failed(cx, claim, why);
    }
    // Or it may not, and then the pods must slow down, or they would pay for every offering in turn.
    if was_paid_for && (!why.is_voluntary() || why == Cause::Expired) {
        memory.provisioner.count_misses(cx, claim, Miss::NoNode);
    }
}

pub(crate) fn node_changed(cx: &mut Context<'_>, memory: &mut Memory, previous: Option<&Node>, current: Option<&Node>) {
    let Some(node) = previous.filter(|node| current.is_none_or(|current| current.meta.uid != node.meta.uid)) else {
        return;
    };
    memory.machines.remove(&MachineId::Node(node.meta.name.clone()));
    // If it had not registered, nothing on its claim says that it ever came.
    if let Some(claim) = cx.cluster.machine_of_node(node).claim {
        memory.machines.entry(MachineId::Claim(claim.meta.name.clone())).or_default().node_missing_since = Some(cx.now);
    }
    if let Some(deleted) = node.meta.deleting.filter(|_| cx.index.is_ours(node)) {
        let what = DecisionKind::Finalized { labels: node.meta.labels.clone(), took: cx.now.duration_since(deleted) };
        cx.tell(Kind::Node, &node.meta, what);
    }
}
