//! The pods that take the place of evicted ones. Nothing links the two but their owner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cluster, Name, ObjectId, Pod, SignedDuration, Timestamp};

use super::Mover;
use crate::Outcome;
use crate::context::Context;
use crate::time::{after, minutes, seconds};

/// How long a wave waits for a successor to bind.
const PATIENCE: SignedDuration = seconds(10);
/// A StatefulSet makes it only once the evicted pod has ended.
const STATEFUL_PATIENCE: SignedDuration = seconds(30);
/// A successor that is unschedulable at this age did not just meet a scheduler that was behind.
const STRANDED: SignedDuration = seconds(3);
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
    successor: Option<(ObjectId, Timestamp)>,
}

impl Eviction {
    fn is_sibling(&self, pod: &Pod) -> bool {
        pod.owner.is_some() && (&self.pod.id.namespace, &self.pod.owner) == (&pod.id.namespace, &pod.owner)
    }

    fn is_stuck(&self, cluster: &Cluster) -> bool {
        self.successor.as_ref().and_then(|(id, _)| cluster.pods().get(id)).is_some_and(|pod| pod.is_provisionable())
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
        self.evictions.push(Eviction { pod, of_move, pools, at, is_answered: false, successor: None });
    }

    /// Returns whether the eviction was a move's.
    pub(super) fn eviction_finished(&mut self, pod: &ObjectId, uid: &Name, outcome: &Outcome) -> bool {
        let index = self.evictions.iter().position(|each| (&each.pod.id, &each.pod.uid) == (pod, uid));
        let Some(index) = index else { return false };
        match outcome {
            Outcome::Done | Outcome::Failed(_) => self.evictions[index].is_answered = true,
            _ => drop(self.evictions.remove(index)),
        }
        true
    }

    /// The latest eviction is served first: an earlier one may never get a successor.
    pub(super) fn pod_came(&mut self, pod: &Pod, now: Timestamp) {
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

    /// Whatever keeps one replica from binding may keep them all.
    pub(super) fn has_stuck_sibling(&self, cluster: &Cluster, pod: &Pod) -> bool {
        self.evictions.iter().any(|each| each.is_sibling(pod) && each.is_stuck(cluster))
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
        self.successors.evictions.retain(|each| !each.is_over(cx));
        for each in &mut self.successors.evictions {
            let Some(&(_, came)) = each.successor.as_ref() else { continue };
            if each.is_stuck(cx.cluster) && cx.reached(after(came, STRANDED)) {
                let why = format!("the pod that replaces {} found no node", each.pod.id);
                self.restraint.pools_failed(cx, std::mem::take(&mut each.pools), &why);
            }
        }
    }
}
