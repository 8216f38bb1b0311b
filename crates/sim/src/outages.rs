//! The times for which a workload that had a Ready pod, and wants one, has none.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Name, ObjectId, Pod, SignedDuration, Timestamp};

use crate::setup::workload_of;
use crate::{WorkloadKind, World};

/// Jobs, daemons and pods with no controller have no outages. A terminating pod does not count as Ready.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outage {
    /// What a user calls the workload.
    pub workload: ObjectId,
    pub start: Timestamp,
    /// Up to now, if the outage has not ended.
    pub duration: SignedDuration,
    /// What took the last Ready pod: the reason for its eviction, `deploy` or `node_failed`.
    pub cause: &'static str,
}

#[derive(Default)]
pub(crate) struct Outages {
    /// By workload, the UIDs of its Ready pods.
    ready: BTreeMap<ObjectId, BTreeSet<Name>>,
    /// By UID, why a Ready pod has just been deleted.
    causes: BTreeMap<Name, &'static str>,
    /// By workload, the index of its outage that has not ended.
    ongoing: BTreeMap<ObjectId, usize>,
    all: Vec<Outage>,
}

impl Outages {
    /// Call this before the pod is deleted.
    pub(crate) fn blame(&mut self, pod: &Pod, cause: &'static str) {
        if serves(pod) {
            self.causes.insert(pod.uid.clone(), cause);
        }
    }

    pub(crate) fn forget(&mut self, workload: &ObjectId, now: Timestamp) {
        self.end(workload, now);
        self.ready.remove(workload);
    }

    pub(crate) fn until(&self, now: Timestamp) -> Vec<Outage> {
        let mut all = self.all.clone();
        for index in self.ongoing.values() {
            all[*index].duration = now.duration_since(all[*index].start);
        }
        all
    }

    fn end(&mut self, workload: &ObjectId, now: Timestamp) {
        if let Some(index) = self.ongoing.remove(workload) {
            self.all[index].duration = now.duration_since(self.all[index].start);
        }
    }
}

impl World {
    pub(crate) fn record_readiness(&mut self, before: Option<&Pod>, after: Option<&Pod>) {
        let (is_serving, now) = (after.is_some_and(serves), self.clock.now);
        let Some(pod) = after.or(before).filter(|_| before.is_some_and(serves) != is_serving) else { return };
        let cause = self.recorder.outages.causes.remove(&pod.uid).unwrap_or("node_failed");
        let Some((workload, is_wanted)) = workload_of(pod).and_then(|id| self.demand_for(&id)) else { return };
        let outages = &mut self.recorder.outages;
        let ready = outages.ready.entry(workload.clone()).or_default();
        if is_serving {
            ready.insert(pod.uid.clone());
            outages.end(&workload, now);
        } else if ready.remove(&pod.uid) && ready.is_empty() && is_wanted {
            outages.ongoing.insert(workload.clone(), outages.all.len());
            outages.all.push(Outage { workload, start: now, duration: SignedDuration::ZERO, cause });
        }
    }

    pub(crate) fn end_unwanted_outage(&mut self, id: &ObjectId) {
        if let Some((workload, false)) = self.demand_for(id) {
            self.recorder.outages.end(&workload, self.clock.now);
        }
    }

    /// The workload's title, and whether it wants a pod.
    fn demand_for(&self, id: &ObjectId) -> Option<(ObjectId, bool)> {
        let workload = self.workloads.get(id).filter(|it| it.spec.kind != WorkloadKind::Job)?;
        let title = &workload.spec.title;
        let deployment = workload.deployment.as_ref().and(self.server.cluster.workloads.deployments.get(title));
        Some((title.clone(), deployment.map_or(workload.wanted > 0, |it| it.replicas > 0)))
    }
}

pub(crate) fn serves(pod: &Pod) -> bool {
    pod.ready && pod.deleting.is_none()
}
