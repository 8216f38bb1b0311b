//! What the controllers of Deployments, StatefulSets and Jobs have in common.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Name, ObjectId, Owner, OwnerRef, Phase, Pod, SignedDuration, VolumeClaim};
use dovetail_state::ModelObject;

use super::REACTION;
use super::replica_sets::Revision;
use crate::clock::Resync;
use crate::server::whole_seconds;
use crate::setup::replica_set_name;
use crate::{Workload, WorkloadKind, World};

pub(super) type Pods = Vec<Arc<Pod>>;
/// By revision, the pods that their controller counts. A reparented pod is not among them.
pub(super) type PodsByRevision = BTreeMap<u32, Pods>;

/// What one pass of a controller does.
#[derive(Default)]
pub(super) struct Pass {
    /// Each new pod's name and revision.
    pub(super) created: Vec<(Name, u32)>,
    pub(super) deleted: Pods,
}

pub(crate) struct Controlled {
    pub(crate) spec: Workload,
    /// What a load curve is a share of.
    pub(crate) base: usize,
    pub(crate) wanted: usize,
    pub(crate) revision: u32,
    /// By name, the revision of each pod.
    pub(crate) pods: BTreeMap<Name, u32>,
    /// While this is set, a quota refuses every new pod.
    pub(crate) is_over_quota: bool,
    /// The UID of the pods' first owner.
    pub(super) uid: Name,

    /// For a ReplicaSet: what is kept of each revision.
    pub(super) revisions: BTreeMap<u32, Revision>,
    pub(crate) deployment: Option<OwnerRef>,
    /// How many of the Deployment's replicas are this workload's. A snapshot may have caught it with two ReplicaSets.
    pub(super) share: usize,
    /// Whether the Deployment's `maxSurge` and `maxUnavailable` are a quarter, and so follow its size.
    pub(super) has_default_strategy: bool,

    /// For a StatefulSet: by name, the volumes of each pod that it has had.
    pub(crate) volumes: BTreeMap<Name, Vec<Name>>,

    /// For a Job: how long each pod runs.
    pub(crate) runs: Option<SignedDuration>,
    pub(super) has_failed: bool,
}

impl Controlled {
    pub(super) fn new(spec: Workload, uid: Name) -> Self {
        Self {
            base: spec.replicas,
            wanted: spec.replicas,
            revision: 0,
            pods: BTreeMap::new(),
            is_over_quota: false,
            uid,
            revisions: [(0, Revision::new(spec.template.clone()))].into(),
            deployment: None,
            share: 0,
            has_default_strategy: true,
            volumes: BTreeMap::new(),
            runs: None,
            has_failed: false,
            spec,
        }
    }

    /// Takes in a pod that exists at the start.
    pub(crate) fn adopt(&mut self, pod: &Pod) {
        // A Job has counted the failure of a terminating pod already.
        if self.spec.kind != WorkloadKind::Job || pod.deleting.is_none() {
            self.pods.insert(pod.id.name.clone(), 0);
        }
        self.revisions.entry(0).and_modify(|first| first.replicas += usize::from(pod.is_movable()));
    }

    fn owner(&self, id: &ObjectId, revision: u32) -> Owner {
        let kind = self.spec.owner_kind();
        let name = if kind == "ReplicaSet" { replica_set_name(&id.name, revision) } else { id.name.clone() };
        Owner { kind: kind.into(), name }
    }
}

impl World {
    pub(crate) fn create_pod(&mut self, id: ObjectId, template: &Pod) {
        self.server.put(Pod {
            id,
            uid: Name::default(),
            tickets: Vec::new(),
            reparented: None,
            failed_starts: None,
            node: None,
            nominated_node: None,
            phase: Phase::Pending,
            unschedulable: false,
            ready: false,
            ready_since: None,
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

    pub(super) fn reconcile_workload(&mut self, id: &ObjectId) {
        let Some(kind) = self.workloads.get(id).map(|workload| workload.spec.kind) else { return };
        let pass = match kind {
            WorkloadKind::ReplicaSet => self.reconcile_replica_sets(id),
            WorkloadKind::StatefulSet => self.reconcile_stateful_set(id),
            WorkloadKind::Job => self.reconcile_job(id),
        };
        self.publish_owners(id);
        let Some(Pass { created, deleted }) = pass else { return };
        created.into_iter().for_each(|(name, revision)| self.create_replica(id, name, revision));
        for pod in deleted {
            self.recorder.outages.blame(&pod, "deploy");
            self.server.delete_pod(&pod, self.clock.now);
        }
        self.end_unwanted_outage(id);
    }

    /// Also forgets the pods that have gone.
    pub(super) fn pods_by_revision(&mut self, id: &ObjectId) -> PodsByRevision {
        let mut found = PodsByRevision::new();
        let Some(workload) = self.workloads.get_mut(id) else { return found };
        workload.pods.retain(|name, revision| {
            let pod = self.server.cluster.pods().get(&ObjectId::new(id.namespace.clone(), name.clone()));
            found.entry(*revision).or_default().extend(pod.filter(|pod| pod.reparented.is_none()).cloned());
            pod.is_some()
        });
        found
    }

    fn create_replica(&mut self, id: &ObjectId, name: Name, revision: u32) {
        let Some(workload) = self.workloads.get_mut(id).filter(|workload| !workload.is_over_quota) else { return };
        workload.pods.insert(name.clone(), revision);
        let earlier = workload.revisions.get(&revision).filter(|_| revision != workload.revision);
        let template = earlier.map_or(&workload.spec.template, |it| &it.template).clone();
        let (owner, own) = (Some(workload.owner(id, revision)), workload.volumes.get(&name).cloned());
        let runs_to_completion = template.runs_to_completion || workload.spec.kind == WorkloadKind::Job;
        let volume_claims = own.unwrap_or_else(|| self.claim_volumes(&template, &name));
        let pod = Pod { volume_claims, owner, runs_to_completion, ..Pod::clone(&template) };
        self.create_pod(ObjectId::new(id.namespace.clone(), name), &pod);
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

/// The pods that are not terminating.
pub(super) fn active(pods: Option<&Pods>) -> Pods {
    pods.into_iter().flatten().filter(|pod| pod.deleting.is_none()).cloned().collect()
}
