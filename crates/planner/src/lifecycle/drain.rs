//! Getting a node's pods and volumes off it.

use std::collections::BTreeSet;

use dovetail_model::{Cluster, Kind, Name, Node, ObjectId, Pod, SignedDuration, Timestamp};

use super::Memo;
use crate::context::Context;
use crate::disruption::{Blocker, overlapping_budgets, protection};
use crate::time::{after, minutes, seconds};
use crate::{DecisionKind, Request};

/// A pod that outlives its grace period by this much has a kubelet that will not answer.
const STUCK: SignedDuration = minutes(1);
/// A pod that ends this close to the deadline is not worth another deletion.
const SLACK: SignedDuration = seconds(2);
/// No event on the node tells that a PodDisruptionBudget has changed, or a protection run out.
const RECHECK: SignedDuration = seconds(5);

/// Evicts the first wave that has pods left. Returns whether there are none.
pub(super) fn drain(cx: &mut Context<'_>, memo: &mut Memo, node: &Node, deadline: Option<Timestamp>) -> bool {
    let mut pods: Vec<&Pod> = cx.cluster.pods_on(&node.meta.name).map(|pod| &**pod).collect();
    pods.retain(|pod| is_drainable(pod) && pod.deleting.is_none_or(|end| !cx.reached(after(end, STUCK))));
    let Some(current) = pods.iter().map(|pod| wave(pod)).min() else { return true };
    for pod in pods {
        let (id, uid) = (pod.id.clone(), pod.uid.clone());
        if let Some(deadline) = deadline.filter(|deadline| must_be_deleted(cx, pod, *deadline)) {
            let grace_period = seconds(deadline.duration_since(cx.now).as_secs().max(1));
            cx.send(Request::DeletePod { pod: id, uid, grace_period });
        } else if wave(pod) == current && pod.deleting.is_none() {
            match obstacle(cx, pod) {
                Some(blocker) => {
                    memo.tell_once(cx, Kind::Node, &node.meta, DecisionKind::FailedDraining(blocker.to_string()));
                    cx.poll(RECHECK);
                }
                None => cx.send(Request::Evict { pod: id, uid }),
            }
        }
    }
    false
}

/// What the Eviction API does not know of, or would answer only with an internal error.
fn obstacle(cx: &Context<'_>, pod: &Pod) -> Option<Blocker> {
    protection(pod, cx.now).or_else(|| overlapping_budgets(cx.cluster, pod))
}

/// Whether only a deletion now lets the pod have its grace period and still end by the deadline.
fn must_be_deleted(cx: &mut Context<'_>, pod: &Pod, deadline: Timestamp) -> bool {
    match pod.deleting {
        Some(end) => end > after(deadline.max(cx.now), SLACK),
        None => cx.reached(after(deadline, -pod.grace_period.max(SignedDuration::ZERO))),
    }
}

fn is_drainable(pod: &Pod) -> bool {
    !pod.is_static() && !pod.tolerates_disruption()
}

/// Ordinary pods, daemons, critical pods, critical daemons.
fn wave(pod: &Pod) -> (bool, bool) {
    (pod.critical, pod.is_daemon())
}

/// The attachments that must go before the instance does. Those of pods that stay to the end never will.
pub(super) fn attachments(cluster: &Cluster, node: &Node, now: Timestamp) -> Vec<Name> {
    let storage = &cluster.storage;
    let stays = |pod: &Pod| !is_drainable(pod) || pod.deleting.is_some_and(|end| now >= after(end, STUCK));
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
