//! Pods that did not bind where they were planned. Their delay is what keeps a wrong model from buying for ever.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{ObjectId, Pod, SchedulingSpec, SignedDuration, Timestamp};

use crate::time::{Backoff, after, minutes, seconds};

const LONGEST: SignedDuration = minutes(24 * 60);
/// Other pods may simply have been quicker, above all with steering off.
const FREE_MISSES: u32 = 2;

/// Pods that stand in for one another, so that a new name wipes no record. An edit of their needs does.
type Workload = (ObjectId, Arc<SchedulingSpec>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Miss {
    /// The node was there, and kube-scheduler did not use it.
    NotBound,
    /// The node never came. The cure may lie outside the cluster, where only another try can find it.
    NoNode,
}

#[derive(Debug, Default)]
pub(super) struct Misses(BTreeMap<Workload, Record>);

#[derive(Debug, Default)]
struct Record {
    count: u32,
    latest: Timestamp,
    until: Timestamp,
}

impl Misses {
    /// The pod is left over from a claim that was created at `bought`. Claims of one round count once.
    pub(super) fn left_over(
        &mut self,
        pod: &Pod,
        miss: Miss,
        bought: Timestamp,
        now: Timestamp,
    ) -> Option<SignedDuration> {
        let record = self.0.entry(workload(pod)).or_default();
        // Creation times are cut to whole seconds.
        if now >= record.until && after(bought, seconds(1)) > record.latest {
            record.raise(miss, 1, now);
        }
        (now < record.until).then(|| record.until.duration_since(now))
    }

    /// A miss that is no accident, and so is never free. Returns the pod's delay.
    pub(super) fn refused(&mut self, pod: &Pod, miss: Miss, now: Timestamp) -> SignedDuration {
        let record = self.0.entry(workload(pod)).or_default();
        if now >= record.until {
            record.raise(miss, FREE_MISSES + 1, now);
        }
        record.until.duration_since(now)
    }

    /// A pod that was unschedulable has bound. Returns whether its fellows were being held back.
    pub(super) fn bound(&mut self, pod: &Pod, now: Timestamp) -> bool {
        !self.0.is_empty() && self.0.remove(&workload(pod)).is_some_and(|record| now < record.until)
    }

    pub(super) fn delayed_until(&self, pod: &Pod, now: Timestamp) -> Option<Timestamp> {
        if self.0.is_empty() {
            return None;
        }
        self.0.get(&workload(pod)).map(|record| record.until).filter(|until| now < *until)
    }

    /// Returns whether there was anything to forgive.
    pub(super) fn forgive_all(&mut self) -> bool {
        !std::mem::take(&mut self.0).is_empty()
    }

    pub(super) fn tidy(&mut self, now: Timestamp) {
        self.0.retain(|_, record| now < after(record.until, LONGEST));
    }
}

impl Record {
    fn raise(&mut self, miss: Miss, at_least: u32, now: Timestamp) {
        let backoff =
            Backoff { first: minutes(1), longest: if miss == Miss::NotBound { LONGEST } else { minutes(15) } };
        self.count = self.count.saturating_add(1).max(at_least);
        self.latest = now;
        self.until = if self.count > FREE_MISSES { after(now, backoff.delay(self.count - FREE_MISSES)) } else { now };
    }
}

/// A StatefulSet's pods keep their names, and differ in their volumes.
fn workload(pod: &Pod) -> Workload {
    let name = match &pod.owner {
        Some(owner) if owner.kind != "StatefulSet" => format!("{}/{}", owner.kind, owner.name).into(),
        _ => pod.id.name.clone(),
    };
    (ObjectId::new(pod.id.namespace.clone(), name), pod.needs.clone())
}
