//! Pods that did not bind where they were planned. Their delay is what keeps a wrong model from buying for ever.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Needs, ObjectId, Pod, SignedDuration, Timestamp};

use crate::time::{Backoff, after, minutes, seconds};

const BACKOFF: Backoff = Backoff { first: minutes(1), longest: minutes(24 * 60) };
/// Other pods may simply have been quicker, above all with steering off.
const FREE_MISSES: u32 = 2;

/// Pods that stand in for one another, so that a new name wipes no record. An edit of their needs does.
type Workload = (ObjectId, Arc<Needs>);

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
    pub(super) fn left_over(&mut self, pod: &Pod, bought: Timestamp, now: Timestamp) -> Option<SignedDuration> {
        let record = self.0.entry(workload(pod)).or_default();
        // Creation times are cut to whole seconds.
        if now >= record.until && after(bought, seconds(1)) > record.latest {
            record.raise(1, now);
        }
        (now < record.until).then(|| record.until.duration_since(now))
    }

    /// The pod had room on an open node all along. Returns its delay.
    pub(super) fn refused(&mut self, pod: &Pod, now: Timestamp) -> SignedDuration {
        let record = self.0.entry(workload(pod)).or_default();
        if now >= record.until {
            record.raise(FREE_MISSES + 1, now);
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

    pub(super) fn tidy(&mut self, now: Timestamp) {
        self.0.retain(|_, record| now < after(record.until, BACKOFF.longest));
    }
}

impl Record {
    fn raise(&mut self, at_least: u32, now: Timestamp) {
        self.count = self.count.saturating_add(1).max(at_least);
        self.latest = now;
        self.until = if self.count > FREE_MISSES { after(now, BACKOFF.delay(self.count - FREE_MISSES)) } else { now };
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
