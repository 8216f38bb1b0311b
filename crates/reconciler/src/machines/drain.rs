//! Getting a node's pods and volumes off it.

use std::collections::BTreeSet;

use dovetail_model::{Cluster, Name, Node, ObjectId, Pod, SignedDuration, Timestamp};
use dovetail_planner::timing::{after, seconds};

use crate::decision::DecisionKind;
use crate::request::Request;
use crate::runtime::Context;
use crate::timing::{DEADLINE_TOLERANCE, DRAIN_RECHECK, STUCK_POD_AGE};

/// Evicts the first drain tier that has pods left. Returns whether the node is drained.
pub(super) fn drain(cx: &mut Context<'_>, node: &Node, deadline: Option<Timestamp>) -> bool {
    let mut pods: Vec<&Pod> = cx.cluster.pods_on(&node.meta.name).map(|pod| &**pod).collect();
    pods.retain(|pod| {
        is_drainable(pod) && pod.deleting.is_none_or(|end| !cx.due_or_requeue(after(end, STUCK_POD_AGE)))
    });
    let Some(current) = pods.iter().map(|pod| drain_tier(pod)).min() else { return true };
    for pod in pods {
        if let Some(deadline) = deadline.filter(|deadline| must_be_deleted(cx, pod, *deadline)) {
            let grace_period = seconds(deadline.duration_since(cx.now).as_secs().max(1));
            cx.send(Request::DeletePod { pod: pod.id.clone(), uid: pod.uid.clone(), grace_period });
        } else if drain_tier(pod) == current
            && pod.deleting.is_none()
            && let Err(blocker) = cx.evict(pod)
        {
            cx.emit_once(node, DecisionKind::FailedDraining(blocker.to_string()));
            cx.requeue_after(DRAIN_RECHECK);
        }
    }
    false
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

/// The order of a drain: ordinary pods, DaemonSets' pods, critical pods, and critical DaemonSets' pods.
fn drain_tier(pod: &Pod) -> (bool, bool) {
    (pod.critical, pod.is_daemon())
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
