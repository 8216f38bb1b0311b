//! Pods with no place: what they have been told, and which of them are not worth solving again.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::sync::Arc;

use dovetail_model::{ObjectId, Pod, PoolVerdict, SignedDuration, Timestamp, UnschedulableReason};

use crate::time::{after, minutes};

/// A reason whose figures move with the cluster is repeated no more often than this.
const REPEAT: SignedDuration = minutes(5);

#[derive(Debug, Default)]
pub(super) struct UnplacedPods {
    told: BTreeMap<ObjectId, (Arc<UnschedulableReason>, Timestamp)>,
    /// Only an edit can help these.
    shelved: BTreeSet<ObjectId>,
    /// An edit, or a change in storage.
    shelved_with_volumes: BTreeSet<ObjectId>,
}

impl UnplacedPods {
    /// Returns whether the reason is news to the pod's owner.
    pub(super) fn add(&mut self, pod: &Pod, reason: &Arc<UnschedulableReason>, now: Timestamp) -> bool {
        if is_lasting(reason) {
            let shelf = if pod.volume_claims.is_empty() { &mut self.shelved } else { &mut self.shelved_with_volumes };
            shelf.insert(pod.id.clone());
        }
        let is_news = self.told.get(&pod.id).is_none_or(|(told, when)| {
            told != reason && (!is_same_kind(told, reason) || is_lasting(reason) || now >= after(*when, REPEAT))
        });
        if is_news {
            self.told.insert(pod.id.clone(), (reason.clone(), now));
        }
        is_news
    }

    pub(super) fn remove(&mut self, pod: &ObjectId) {
        if self.told.remove(pod).is_some() {
            self.shelved.remove(pod);
            self.shelved_with_volumes.remove(pod);
        }
    }

    pub(super) fn is_shelved(&self, pod: &ObjectId) -> bool {
        self.shelved.contains(pod) || self.shelved_with_volumes.contains(pod)
    }

    /// Whether the ordinary comings and goings of pods and nodes could help any of them.
    pub(super) fn any_hopeful(&self) -> bool {
        self.told.len() > self.shelved.len() + self.shelved_with_volumes.len()
    }

    pub(super) fn unshelve_all(&mut self) {
        self.shelved.clear();
        self.unshelve_those_with_volumes();
    }

    pub(super) fn unshelve_those_with_volumes(&mut self) {
        self.shelved_with_volumes.clear();
    }
}

fn is_lasting(reason: &UnschedulableReason) -> bool {
    let is_final = |pool: &PoolVerdict| pool.remaining() == 0 && pool.cuts.iter().all(|cut| cut.refusal.is_lasting());
    match reason {
        UnschedulableReason::Unreadable(_) | UnschedulableReason::UsesDra | UnschedulableReason::Volume(_) => true,
        UnschedulableReason::Pools(verdicts) => verdicts.iter().all(is_final),
        UnschedulableReason::FailedAudit(_) => false,
    }
}

fn is_same_kind(a: &UnschedulableReason, b: &UnschedulableReason) -> bool {
    let kind = |pool: &PoolVerdict| (pool.pool.clone(), pool.decisive().map(discriminant));
    match (a, b) {
        (UnschedulableReason::Pools(a), UnschedulableReason::Pools(b)) => a.iter().map(kind).eq(b.iter().map(kind)),
        _ => discriminant(a) == discriminant(b),
    }
}
