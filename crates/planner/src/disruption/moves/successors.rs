//! The pods that take the place of evicted ones. Nothing links the two but their owner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cluster, Name, ObjectId, Pod, SignedDuration, Timestamp};

use super::Mover;
use crate::Outcome;
use crate::context::Context;
use crate::disruption::worth::movable_pods;
use crate::time::{after, minutes, seconds};

/// How long a wave waits for a successor to bind.
const PATIENCE: SignedDuration = seconds(10);
/// A StatefulSet makes it only once the evicted pod has ended.
const STATEFUL_PATIENCE: SignedDuration = seconds(30);
/// A successor that is unschedulable at this age did not just meet a scheduler that was behind.
const STRANDED: SignedDuration = seconds(3);
/// A ReplicaSet that has made no pod for this long is not just waiting for a quota that the evicted pod used.
const UNREPLACED: SignedDuration = minutes(1);
const WATCHED: SignedDuration = minutes(5);
const RECENT: SignedDuration = minutes(30);

#[derive(Debug, Default)]
pub(super) struct Successors {
    /// Those whose successors have yet to bind.
    evictions: Vec<Eviction>,
    /// With the time until which they count as recently moved.
    moved: BTreeMap<ObjectId, Timestamp>,
}

#[derive(Debug)]
struct Eviction {
    pod: Arc<Pod>,
    of_move: Name,
    /// Those that back off if the successor is stranded. Emptied once they have.
    pools: Vec<Name>,
    at: Timestamp,
    is_answered: bool,
    /// Its owner has made a pod since, whichever eviction that was for.
    owner_is_active: bool,
    successor: Option<(ObjectId, Timestamp)>,
}

impl Eviction {
    fn is_sibling(&self, pod: &Pod) -> bool {
        pod.owner.is_some() && (&self.pod.id.namespace, &self.pod.owner) == (&pod.id.namespace, &pod.owner)
    }

    fn is_stuck(&self, cluster: &Cluster) -> bool {
        self.successor.as_ref().and_then(|(id, _)| cluster.pods().get(id)).is_some_and(|pod| pod.is_provisionable())
    }

    /// A ReplicaSet replaces a pod at once, unless something such as a quota or a webhook refuses it.
    fn is_unreplaced(&self, cluster: &Cluster) -> bool {
        let Pod { id, uid, owner, .. } = &*self.pod;
        !self.owner_is_active
            && owner.as_ref().is_some_and(|owner| owner.kind == "ReplicaSet")
            && cluster.pods().get(id).is_none_or(|pod| pod.uid != *uid || pod.deleting.is_some())
    }

    fn has_failed(&self, cluster: &Cluster) -> bool {
        self.is_stuck(cluster) || self.is_unreplaced(cluster)
    }

    fn failure(&self) -> String {
        match self.successor {
            Some(_) => format!("the pod that replaces {} found no node", self.pod.id),
            None => format!("no pod has replaced {}", self.pod.id),
        }
    }

    fn is_over(&self, cx: &Context<'_>) -> bool {
        let pods = cx.cluster.pods();
        match &self.successor {
            _ if cx.now >= after(self.at, WATCHED) => true,
            // The outbox has dropped it, since the pod changed while it queued.
            _ if !self.is_answered => !cx.outbox.holds(&self.pod.id, cx.now),
            Some((id, _)) => pods.get(id).is_none_or(|pod| pod.node.is_some() || pod.deleting.is_some()),
            None => self.pod.owner.is_none() && pods.get(&self.pod.id).is_none_or(|pod| pod.deleting.is_some()),
        }
    }
}

impl Successors {
    /// Call it before the eviction is sent: the successor may show before the reply does.
    pub(super) fn expect(&mut self, pod: &Arc<Pod>, of_move: &Name, pools: Vec<Name>, at: Timestamp) {
        self.evictions.retain(|each| each.pod.uid != pod.uid);
        let (pod, of_move) = (pod.clone(), of_move.clone());
        self.evictions.push(Eviction {
            pod,
            of_move,
            pools,
            at,
            is_answered: false,
            owner_is_active: false,
            successor: None,
        });
    }

    /// Returns the pod, if the eviction was a move's and may have worked.
    pub(super) fn eviction_finished(&mut self, pod: &ObjectId, uid: &Name, outcome: &Outcome) -> Option<Arc<Pod>> {
        let index = self.evictions.iter().position(|each| (&each.pod.id, &each.pod.uid) == (pod, uid))?;
        if !matches!(outcome, Outcome::Done | Outcome::Failed(_)) {
            self.evictions.remove(index);
            return None;
        }
        self.evictions[index].is_answered = true;
        Some(self.evictions[index].pod.clone())
    }

    /// The latest eviction is served first: an earlier one may never get a successor.
    pub(super) fn pod_came(&mut self, pod: &Pod, now: Timestamp) {
        self.evictions.iter_mut().for_each(|each| each.owner_is_active |= each.is_sibling(pod));
        if let Some(each) = self.evictions.iter_mut().rfind(|each| each.successor.is_none() && each.is_sibling(pod)) {
            each.successor = Some((pod.id.clone(), now));
            self.moved.insert(pod.id.clone(), after(now, RECENT));
        }
    }

    /// Whether a pod of this move, or of any, is still on its way to a node.
    pub(super) fn are_awaited(&self, cx: &mut Context<'_>, of_move: Option<&Name>) -> bool {
        self.evictions.iter().filter(|each| of_move.is_none_or(|id| *id == each.of_move)).any(|each| {
            let is_stateful = each.pod.owner.as_ref().is_some_and(|owner| owner.kind == "StatefulSet");
            let deadline = after(each.at, if is_stateful { STATEFUL_PATIENCE } else { PATIENCE });
            !each.is_over(cx) && !each.is_stuck(cx.cluster) && !cx.reached(deadline)
        })
    }

    /// Whatever keeps one replica from being made, or from binding, may keep them all.
    pub(super) fn holds_back(&self, cluster: &Cluster, pod: &Pod) -> bool {
        self.evictions.iter().any(|each| each.is_sibling(pod) && each.has_failed(cluster))
    }

    pub(super) fn has_moved(&self, pod: &ObjectId) -> bool {
        self.moved.contains_key(pod)
    }

    pub(super) fn recently_moved(&self) -> BTreeSet<ObjectId> {
        self.moved.keys().cloned().collect()
    }

    pub(super) fn next_lapse(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.moved.retain(|_, until| now < *until);
        // The pods of a move lapse one by one, and one search after the last will do.
        self.moved.values().max().copied()
    }
}

impl Mover {
    pub(super) fn watch_successors(&mut self, cx: &mut Context<'_>) {
        let cluster = cx.cluster;
        let ended: Vec<_> = self.successors.evictions.extract_if(.., |each| each.is_over(cx)).collect();
        // Its siblings are no longer held back, and would be lost in turn.
        for each in ended.iter().filter(|each| each.is_answered && each.has_failed(cluster)) {
            let has_sibling = |machine| movable_pods(cluster, &machine).any(|pod| each.is_sibling(pod));
            let sources = self.sources().filter(|source| source.machine(cluster).is_some_and(has_sibling));
            for claim in sources.map(|source| source.claim.clone()).collect::<Vec<_>>() {
                self.release(cx, &claim, each.failure());
            }
        }
        for each in self.successors.evictions.iter_mut().filter(|each| each.has_failed(cluster)) {
            let due = each.successor.as_ref().map_or(after(each.at, UNREPLACED), |(_, came)| after(*came, STRANDED));
            if cx.reached(due) {
                self.restraint.pools_failed(cx, std::mem::take(&mut each.pools), &each.failure());
            }
        }
    }
}
