//! Successors: the pods that take the place of evicted ones. Nothing links the two but their owner.

use std::collections::{BTreeMap, BTreeSet};

use std::sync::Arc;

use dovetail_model::{Cause, Cluster, KeepReason, Name, ObjectId, Owner, Pod, Timestamp};
use dovetail_planner::timing::after;

use super::DisruptionExecutor;
use super::backoff::Consolidation;
use super::operation::Operation;
use crate::request::Outcome;
use crate::runtime::Context;
use crate::timing::{LONGEST_SUCCESSOR_WAIT, MISSING_SUCCESSOR_WAIT, RECENTLY_MOVED, SUCCESSOR_TIMEOUT};
use crate::timing::{OWNER_BACKOFF, SUCCESSOR_WAIT, UNSCHEDULABLE_SUCCESSOR_AGE};

#[derive(Debug, Default)]
pub(super) struct Successors {
    /// The evictions whose successors have yet to bind.
    evictions: Vec<Eviction>,
    /// Each successor, with the time until which it counts as recently moved.
    moved: BTreeMap<ObjectId, Timestamp>,
}

#[derive(Debug)]
struct Eviction {
    pod: Arc<Pod>,
    of_move: Name,
    cause: Cause,
    /// Set if the move is for a saving, until a failure of the successor has been counted.
    consolidation: Option<Consolidation>,
    at: Timestamp,
    /// When the pod was seen to have gone.
    ended: Option<Timestamp>,
    is_answered: bool,
    /// The pod's owner has created a pod since, whichever eviction that was for.
    owner_is_active: bool,
    successor: Option<(ObjectId, Timestamp)>,
}

impl Eviction {
    fn is_sibling(&self, pod: &Pod) -> bool {
        pod.owner.is_some() && (&self.pod.id.namespace, &self.pod.owner) == (&pod.id.namespace, &pod.owner)
    }

    fn is_unschedulable(&self, cluster: &Cluster) -> bool {
        self.successor
            .as_ref()
            .and_then(|(id, _)| cluster.pods().get(id))
            .is_some_and(|pod| cluster.is_provisionable(pod))
    }

    /// A ReplicaSet replaces a pod at once, unless something such as a quota or a webhook refuses it.
    fn is_unreplaced(&self, cluster: &Cluster) -> bool {
        let Pod { id, uid, owner, .. } = &*self.pod;
        // A ReplicaSet that is scaled down, as in a rollout, owes no pod.
        let lacks_pods = |owner: &Owner| {
            let set = cluster.workloads.replica_sets.get(&ObjectId::new(id.namespace.clone(), owner.name.clone()));
            let pods = cluster.bound_pods_of(&id.namespace, owner).filter(|pod| pod.deleting.is_none());
            set.is_none_or(|set| pods.count() < set.replicas as usize)
        };
        !self.owner_is_active
            && owner.as_ref().is_some_and(|owner| owner.kind == "ReplicaSet" && lacks_pods(owner))
            && cluster.pods().get(id).is_none_or(|pod| pod.uid != *uid || pod.deleting.is_some())
    }

    /// The pod has gone and no other has come, which nothing shows for an owner whose replicas are not known.
    fn is_missed(&self, cluster: &Cluster) -> bool {
        let is_known =
            self.pod.owner_of_kind("ReplicaSet").is_some_and(|id| cluster.workloads.replica_sets.contains_key(&id));
        !is_known && !self.owner_is_active && !cluster.pods().contains_key(&self.pod.id) && !self.pod.runs_to_completion
    }

    fn has_failed(&self, cluster: &Cluster) -> bool {
        self.is_unschedulable(cluster) || self.is_unreplaced(cluster)
    }

    fn failure(&self) -> KeepReason {
        match self.successor {
            Some(_) => KeepReason::SuccessorUnschedulable(self.pod.id.clone()),
            None => KeepReason::SuccessorMissing(self.pod.id.clone()),
        }
    }

    /// When the batch stops waiting. A StatefulSet creates the successor only once the evicted pod has ended.
    fn awaited_until(&self) -> Timestamp {
        let due = match self.pod.owner_of_kind("StatefulSet") {
            Some(_) => self.ended.unwrap_or(after(self.at, self.pod.grace_period)),
            None => self.at,
        };
        after(due, SUCCESSOR_WAIT).min(after(self.at, LONGEST_SUCCESSOR_WAIT))
    }

    fn is_over(&self, cx: &Context<'_>) -> bool {
        let pods = cx.cluster.pods();
        match &self.successor {
            _ if cx.now >= after(self.at, SUCCESSOR_TIMEOUT) => true,
            // The outbox has dropped the eviction, since the pod changed while it queued.
            _ if !self.is_answered => !cx.outbox.holds(&self.pod.id, cx.now),
            Some((id, _)) => pods.get(id).is_none_or(|pod| pod.node.is_some() || pod.deleting.is_some()),
            None => self.pod.owner.is_none() && pods.get(&self.pod.id).is_none_or(|pod| pod.deleting.is_some()),
        }
    }
}

impl Successors {
    /// Call this in the step that sends the eviction, since the successor may show before the reply does.
    pub(super) fn expect(&mut self, pod: &Arc<Pod>, operation: &Operation, at: Timestamp) {
        self.evictions.retain(|each| each.pod.uid != pod.uid);
        let (pod, of_move) = (pod.clone(), operation.record.id.clone());
        let consolidation = Consolidation { pool: operation.pool.clone(), began: operation.began };
        self.evictions.push(Eviction {
            pod,
            of_move,
            cause: operation.cause(),
            consolidation: (!operation.cause().replaces()).then_some(consolidation),
            at,
            ended: None,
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
    pub(super) fn pod_created(&mut self, pod: &Pod, now: Timestamp) {
        self.evictions.iter_mut().for_each(|each| each.owner_is_active |= each.is_sibling(pod));
        if let Some(each) = self.evictions.iter_mut().rfind(|each| each.successor.is_none() && each.is_sibling(pod)) {
            each.successor = Some((pod.id.clone(), now));
            self.moved.insert(pod.id.clone(), after(now, RECENTLY_MOVED));
        }
    }

    pub(super) fn pod_removed(&mut self, pod: &Pod, now: Timestamp) {
        self.evictions.iter_mut().filter(|each| each.pod.uid == pod.uid).for_each(|each| each.ended = Some(now));
    }

    /// Whether a pod of this move, or of any, is still on its way to a node.
    pub(super) fn are_awaited(&self, cx: &mut Context<'_>, of_move: Option<&Name>) -> bool {
        self.evictions.iter().filter(|each| of_move.is_none_or(|id| *id == each.of_move)).any(|each| {
            !each.is_over(cx) && !each.is_unschedulable(cx.cluster) && !cx.due_or_requeue(each.awaited_until())
        })
    }

    /// Whether a pod that the move evicted has no successor on a node.
    pub(super) fn have_failed(&self, cluster: &Cluster, of_move: &Name) -> bool {
        self.evictions.iter().any(|each| each.of_move == *of_move && each.has_failed(cluster))
    }

    /// Whatever keeps one replica from being made, or from binding, may keep them all.
    pub(super) fn holds_back(&self, cluster: &Cluster, pod: &Pod) -> bool {
        self.evictions.iter().any(|each| each.is_sibling(pod) && (each.has_failed(cluster) || each.is_missed(cluster)))
    }

    pub(super) fn has_moved(&self, pod: &ObjectId) -> bool {
        self.moved.contains_key(pod)
    }

    pub(super) fn recently_moved(&self) -> BTreeSet<ObjectId> {
        self.moved.keys().cloned().collect()
    }

    pub(super) fn next_change(&mut self, now: Timestamp) -> Option<Timestamp> {
        self.moved.retain(|_, until| now < *until);
        // A move's pods stop counting one by one, and one search after the last will do.
        self.moved.values().max().copied()
    }
}

impl DisruptionExecutor {
    pub(super) fn watch_successors(&mut self, cx: &mut Context<'_>) {
        let cluster = cx.cluster;
        let ended: Vec<_> = self.successors.evictions.extract_if(.., |each| each.is_over(cx)).collect();
        // kube-scheduler may prefer spot for this owner every time, and its pods must not be evicted without end.
        for each in ended.iter().filter(|each| each.cause == Cause::BelowFloor) {
            let successor = each.successor.as_ref().and_then(|(id, _)| cluster.pods().get(id));
            if let Some(owner) =
                each.pod.owner.clone().filter(|_| !successor.is_some_and(|it| cluster.runs_on_demand(it)))
            {
                self.backoff.floors.fail((each.pod.id.namespace.clone(), owner), OWNER_BACKOFF, cx.now);
            }
        }
        // With no steering, a buffer's room attracts successors. The buffer then buys the node back, again and again.
        for each in ended.iter().filter(|each| each.consolidation.is_some() && !cx.settings.steering) {
            let host = each.successor.as_ref().and_then(|(id, _)| cluster.machine_of_pod(cluster.pods().get(id)?));
            if let Some(owner) = &each.pod.owner
                && host.is_some_and(|host| self.drain.buffer_hosts.contains(&host.id()))
            {
                let until = after(cx.now, OWNER_BACKOFF.longest);
                self.backoff.owners.pause((each.pod.id.namespace.clone(), owner.clone()), until, cx.now);
            }
        }
        // The owner's other pods are no longer held back, and would be lost one after another.
        for each in ended.iter().filter(|each| each.is_answered && each.has_failed(cluster)) {
            let has_sibling = |machine| cluster.movable_pods(&machine).any(|pod| each.is_sibling(pod));
            let sources = self.move_sources().filter(|source| source.machine(cluster).is_some_and(has_sibling));
            for claim in sources.map(|source| source.claim.clone()).collect::<Vec<_>>() {
                self.release(cx, &claim, each.failure());
            }
        }
        for each in self.successors.evictions.iter_mut().filter(|each| each.has_failed(cluster)) {
            let due = each
                .successor
                .as_ref()
                .map_or(after(each.at, MISSING_SUCCESSOR_WAIT), |(_, came)| after(*came, UNSCHEDULABLE_SUCCESSOR_AGE));
            if cx.due_or_requeue(due)
                && let Some(consolidation) = each.consolidation.take()
            {
                self.backoff.successor_failed(cx, &each.pod, consolidation, each.failure());
            }
        }
    }
}
