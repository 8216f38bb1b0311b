//! The controllers of Deployments, StatefulSets and Jobs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Name, ObjectId, Phase, Pod, SignedDuration, VolumeClaim};
use dovetail_state::ModelObject;
use rand::RngExt;

use super::REACTION;
use crate::clock::{Resync, Task};
use crate::server::whole_seconds;
use crate::setup::workload_of;
use crate::{Workload, WorkloadKind, World};

pub(crate) struct Controlled {
    pub(crate) spec: Workload,
    /// What a load curve is a share of.
    pub(crate) base: usize,
    pub(crate) wanted: usize,
    pub(crate) revision: u32,
    /// For a job: how long each pod runs.
    pub(crate) runs: Option<SignedDuration>,
    /// By name, the revision of each pod.
    pub(crate) pods: BTreeMap<Name, u32>,
    /// For a StatefulSet: by name, the volumes of each pod that it has had.
    pub(crate) volumes: BTreeMap<Name, Vec<Name>>,
}

impl Controlled {
    pub(crate) fn new(spec: Workload) -> Self {
        let (pods, volumes) = Default::default();
        Self { base: spec.replicas, wanted: spec.replicas, spec, revision: 0, runs: None, pods, volumes }
    }
}

impl World {
    pub(crate) fn create_pod(&mut self, id: ObjectId, template: &Pod) {
        self.server.put(Pod {
            id,
            uid: Name::default(),
            tickets: Vec::new(),
            node: None,
            nominated_node: None,
            phase: Phase::Pending,
            unschedulable: false,
            ready: false,
            created: whole_seconds(self.clock.now),
            started: None,
            deleting: None,
            ..template.clone()
        });
    }

    pub(crate) fn edit_workload(&mut self, id: &ObjectId, edit: impl FnOnce(&mut Controlled)) {
        if let Some(workload) = self.workloads.get_mut(id) {
            edit(workload);
            self.clock.resync_after(REACTION, Resync::Workload(id.clone()));
        }
    }

    pub(super) fn begin_run(&mut self, pod: &Pod) {
        if let Some(runs) = workload_of(pod).and_then(|id| self.workloads.get(&id)?.runs) {
            self.clock.after(runs, Task::PodCompletes(pod.id.clone(), pod.uid.clone()));
        }
    }

    pub(crate) fn complete_pod(&mut self, id: &ObjectId, uid: &Name) {
        if let Some(owner) = self
            .stop_pod(id, uid, Task::PodCompletes)
            .filter(|pod| pod.deleting.is_none())
            .and_then(|pod| workload_of(&pod))
        {
            self.edit_workload(&owner, |job| job.wanted = job.wanted.saturating_sub(1));
        }
    }

    pub(super) fn reconcile_workload(&mut self, id: &ObjectId) {
        let Some(workload) = self.workloads.get_mut(id) else { return };
        let cluster = &self.server.cluster;
        let (mut current, mut outdated) = (Vec::new(), Vec::new());
        workload.pods.retain(|name, revision| {
            let pod = cluster.pods().get(&ObjectId::new(id.namespace.clone(), name.clone()));
            let list = if *revision == workload.revision { &mut current } else { &mut outdated };
            list.extend(pod.filter(|pod| pod.deleting.is_none()).cloned());
            pod.is_some()
        });
        let (created, deleted) = match workload.spec.kind {
            WorkloadKind::StatefulSet => ordinals(id, workload, current, outdated),
            WorkloadKind::ReplicaSet | WorkloadKind::Job => {
                let (count, deleted) = replicas(workload.wanted, current, outdated, &mut self.rng);
                ((0..count).map(|_| format!("{}-{:x}", id.name, self.server.next_serial()).into()).collect(), deleted)
            }
        };
        workload.pods.extend(created.iter().map(|name: &Name| (name.clone(), workload.revision)));
        let template = workload.spec.template.clone();
        let volumes: Vec<_> = created.iter().map(|name| workload.volumes.get(name).cloned()).collect();
        for (name, own) in created.into_iter().zip(volumes) {
            let volume_claims = own.unwrap_or_else(|| self.claim_volumes(&template, &name));
            let pod = Pod { volume_claims, ..Pod::clone(&template) };
            self.create_pod(ObjectId::new(id.namespace.clone(), name), &pod);
        }
        deleted.iter().for_each(|pod| self.server.delete_pod(pod, self.clock.now));
    }

    /// A claim that is named after the template's pod is that pod's alone, so a new pod gets one like it.
    fn claim_volumes(&mut self, template: &Pod, pod: &Name) -> Vec<Name> {
        let claim = |name: &Name| {
            let [model, own] = [name.clone(), name.replace(&*template.id.name, pod).into()]
                .map(|name| ObjectId::new(template.id.namespace.clone(), name));
            let claims = &self.server.cluster.storage.claims;
            if let Some(model) = claims.get(&model).filter(|_| !claims.contains_key(&own)) {
                let fresh = VolumeClaim { volume: None, selected_node: None, ..model.clone() };
                self.server.put(ModelObject::VolumeClaim(own.clone(), fresh));
            }
            own.name
        };
        template.volume_claims.iter().map(claim).collect()
    }
}

type Pods = Vec<Arc<Pod>>;

/// How many to create, and which to delete. An update surges by a quarter, and may lack a quarter.
fn replicas(wanted: usize, mut current: Pods, mut outdated: Pods, rng: &mut impl RngExt) -> (usize, Pods) {
    let room = (wanted + wanted.div_ceil(4)).saturating_sub(current.len() + outdated.len());
    let created = wanted.saturating_sub(current.len()).min(room);
    if outdated.is_empty() && current.len() <= wanted {
        return (created, Vec::new());
    }
    let mut crowds = BTreeMap::<_, usize>::new();
    current.iter().chain(&outdated).for_each(|pod| *crowds.entry(pod.node.clone()).or_default() += 1);
    for pods in [&mut current, &mut outdated] {
        pods.sort_by_cached_key(|pod| {
            (pod.node.is_some(), pod.ready, pod.deletion_cost, Reverse(crowds[&pod.node]), rng.random::<u32>())
        });
    }
    let kept = current.split_off(current.len().saturating_sub(wanted));
    let ready = kept.iter().chain(&outdated).filter(|pod| pod.ready).count();
    let unready = outdated.iter().filter(|pod| !pod.ready).count();
    outdated.truncate(unready + ready.saturating_sub(wanted - wanted / 4));
    (created, [current, outdated].concat())
}

/// A pod comes back once it is gone, and an update takes one at a time.
fn ordinals(id: &ObjectId, workload: &Controlled, current: Pods, mut outdated: Pods) -> (Vec<Name>, Pods) {
    let mut known: Vec<_> = workload.volumes.keys().cloned().collect();
    known.sort_by_key(Name::len);
    let further = (0..)
        .map(|ordinal| Name::from(format!("{}-{ordinal}", id.name)))
        .filter(|it| !workload.volumes.contains_key(it));
    let names: Vec<_> = known.into_iter().chain(further).take(workload.wanted).collect();
    let all = || current.iter().chain(&outdated);
    let mut deleted: Pods = all().filter(|pod| !names.contains(&pod.id.name)).cloned().collect();
    if deleted.is_empty() && all().filter(|pod| pod.ready).count() == workload.wanted {
        deleted.extend(outdated.pop());
    }
    (names.into_iter().filter(|name| !workload.pods.contains_key(name)).collect(), deleted)
}
