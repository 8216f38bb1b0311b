//! The objects that own a workload's pods, as the API server holds them, and the patches of a pod's owner.

use dovetail_model::{Cluster, Deployment, FailedStarts, Kind, ObjectId, ObjectRef, OwnerRef, Pod};
use dovetail_model::{Reparenting, ReplicaSet, StatefulSet};
use dovetail_reconciler::Outcome;
use dovetail_state::ModelObject;

use super::workloads::Controlled;
use crate::server::WatchEvent;
use crate::setup::{replica_set_name, workload_of};
use crate::{Workload, World};

impl World {
    /// Creates the workload and its objects, unless it exists. What the setup lacks has Kubernetes' defaults.
    pub(crate) fn add_workload(&mut self, id: &ObjectId, spec: &Workload) {
        if self.workloads.contains_key(id) {
            return;
        }
        let written = self.setup.index.cluster().workloads.replica_sets.get(id).cloned();
        let uid = written.as_ref().map(|it| it.uid.clone()).filter(|uid| !uid.is_empty());
        let mut workload = Controlled::new(spec.clone(), uid.unwrap_or_else(|| self.server.new_uid()));
        if spec.owner_kind() == "ReplicaSet" {
            let assumed = || Some(OwnerRef { name: spec.title.name.clone(), uid: self.server.new_uid() });
            workload.deployment = written.map_or_else(assumed, |it| it.deployment);
        }
        self.workloads.insert(id.clone(), workload);
        self.apply_owner(id);
    }

    /// Gives the workload's Deployment, StatefulSet or Job the values that the setup has, but for its size.
    pub(crate) fn apply_owner(&mut self, id: &ObjectId) {
        let Some(workload) = self.workloads.get(id) else { return };
        match written_owner(self.setup.index.cluster(), &workload.spec) {
            Some(ModelObject::Deployment(_, deployment)) => self.put_deployment(id, deployment),
            Some(ModelObject::StatefulSet(_, set)) => drop(self.server.put(ModelObject::StatefulSet(id.clone(), set))),
            Some(ModelObject::Job(_, job)) => drop(self.server.put(ModelObject::Job(id.clone(), job))),
            _ => {}
        }
        self.publish_owners(id);
    }

    /// Replaces all but the replicas of the workload's Deployment, if it has one.
    pub(crate) fn put_deployment(&mut self, id: &ObjectId, written: Deployment) {
        let Some(workload) = self.workloads.get_mut(id).filter(|it| it.deployment.is_some()) else { return };
        let title = workload.spec.title.clone();
        workload.has_default_strategy =
            written.rolling_update == Deployment::with_defaults(written.replicas).rolling_update;
        let replicas = self.server.cluster.workloads.deployments.get(&title).map_or(0, |held| held.replicas);
        self.server.put(ModelObject::Deployment(title, Deployment { replicas, ..written }));
        self.publish_owners(id);
    }

    /// The workload's Deployment at the size that is wanted now. A ReplicaSet with none is updated as if it had one.
    pub(super) fn deployment_for(&self, id: &ObjectId) -> Option<Deployment> {
        let workload = self.workloads.get(id)?;
        let held = self.server.cluster.workloads.deployments.get(&workload.spec.title);
        let Some(held) = held.filter(|_| workload.deployment.is_some()) else {
            return Some(Deployment::with_defaults(workload.wanted as u32));
        };
        let replicas = (held.replicas as usize + workload.wanted).saturating_sub(workload.share) as u32;
        let strategy = if workload.has_default_strategy { &Deployment::with_defaults(replicas) } else { held };
        Some(Deployment { replicas, rolling_update: strategy.rolling_update, ..held.clone() })
    }

    /// Writes the workload's size to its objects.
    pub(crate) fn publish_owners(&mut self, id: &ObjectId) {
        let (deployment, size) = (self.deployment_for(id), self.size_of(id));
        let Some(workload) = self.workloads.get_mut(id) else { return };
        let mut objects = Vec::new();
        if let Some(deployment) = deployment.filter(|_| workload.deployment.is_some()) {
            workload.share = workload.wanted;
            objects.push(ModelObject::Deployment(workload.spec.title.clone(), deployment));
        }
        match workload.spec.owner_kind() {
            // The newest comes first, so that a watch never shows a rollout as over before it has begun.
            "ReplicaSet" => objects.extend(workload.revisions.iter().rev().map(|(number, revision)| {
                let set = ReplicaSet {
                    uid: replica_set_name(&workload.uid, *number),
                    replicas: revision.replicas as u32,
                    deployment: workload.deployment.clone(),
                    is_failing: revision.is_failing,
                };
                ModelObject::ReplicaSet(replica_set_id(id, *number), set)
            })),
            "StatefulSet" => {
                let held = self.server.cluster.workloads.stateful_sets.get(id).cloned().unwrap_or_default();
                let set = StatefulSet { replicas: workload.wanted as u32, ..held };
                objects.push(ModelObject::StatefulSet(id.clone(), set));
            }
            _ => {}
        }
        for object in objects {
            if ModelObject::of(&self.server.cluster, &object.reference()).as_ref() != Some(&object) {
                self.server.put(object);
            }
        }
        self.note_size(id, size);
    }

    pub(super) fn remove_replica_set(&mut self, id: &ObjectId, revision: u32) {
        self.server.remove_if_present(ObjectRef { kind: Kind::ReplicaSet, id: replica_set_id(id, revision) });
    }

    /// Deletes the workload's objects. The garbage collector then deletes its pods, the reparented ones included.
    pub fn delete_workload(&mut self, id: &ObjectId) {
        let Some(workload) = self.workloads.remove(id) else { return };
        let title = workload.spec.title.clone();
        self.recorder.outages.forget(&title, self.clock.now);
        let owner = match workload.spec.owner_kind() {
            "StatefulSet" => Some(ObjectRef { kind: Kind::StatefulSet, id: id.clone() }),
            "Job" => Some(ObjectRef { kind: Kind::Job, id: id.clone() }),
            _ => workload.deployment.map(|_| ObjectRef { kind: Kind::Deployment, id: title }),
        };
        owner.into_iter().for_each(|owner| self.server.remove_if_present(owner));
        workload.revisions.keys().for_each(|number| self.remove_replica_set(id, *number));
        for name in workload.pods.into_keys() {
            if let Some(pod) = self.server.cluster.pods().get(&ObjectId::new(id.namespace.clone(), name)).cloned() {
                self.server.delete_pod(&pod, self.clock.now);
            }
        }
    }

    pub(crate) fn reparent(&mut self, pod: Pod, to: &OwnerRef, record: &Reparenting) -> Result<WatchEvent, Outcome> {
        let is_owner = pod.owner_of_kind("ReplicaSet").is_some_and(|owner| owner.name == record.replica_set.name);
        if pod.deleting.is_some() || pod.reparented.is_some() || !is_owner || !self.has_replica_set(&pod, record) {
            return Err(Outcome::Conflict);
        }
        let deployment = workload_of(&pod).and_then(|id| self.workloads.get(&id)?.deployment.as_ref());
        let owner_exists = deployment == Some(to);
        Ok(self.change_owner(Pod { reparented: Some(Box::new(record.clone())), ..pod }, owner_exists))
    }

    pub(crate) fn restore_owner(&mut self, pod: Pod, failed_starts: Option<FailedStarts>) -> WatchEvent {
        let owner_exists = pod.reparented.as_ref().is_none_or(|record| self.has_replica_set(&pod, record));
        self.change_owner(Pod { reparented: None, failed_starts, ..pod }, owner_exists)
    }

    /// The garbage collector deletes a pod whose owner does not exist.
    fn change_owner(&mut self, pod: Pod, owner_exists: bool) -> WatchEvent {
        let reply = self.server.put(pod.clone());
        if !owner_exists {
            self.server.delete_pod(&pod, self.clock.now);
        }
        reply
    }

    fn has_replica_set(&self, pod: &Pod, Reparenting { replica_set, .. }: &Reparenting) -> bool {
        let id = ObjectId::new(pod.id.namespace.clone(), replica_set.name.clone());
        self.server.cluster.workloads.replica_sets.get(&id).is_some_and(|held| held.uid == replica_set.uid)
    }
}

/// The workload's Deployment, StatefulSet or Job as `written` has it, or else with Kubernetes' defaults.
pub(crate) fn written_owner(written: &Cluster, spec: &Workload) -> Option<ModelObject> {
    let (all, id) = (&written.workloads, spec.title.clone());
    Some(match spec.owner_kind() {
        "ReplicaSet" => {
            let deployment = all.deployments.get(&id).cloned();
            ModelObject::Deployment(id, deployment.unwrap_or(Deployment::with_defaults(0)))
        }
        "StatefulSet" => ModelObject::StatefulSet(id.clone(), all.stateful_sets.get(&id).cloned().unwrap_or_default()),
        "Job" => ModelObject::Job(id.clone(), all.jobs.get(&id).cloned().unwrap_or_default()),
        _ => return None,
    })
}

fn replica_set_id(workload: &ObjectId, revision: u32) -> ObjectId {
    ObjectId::new(workload.namespace.clone(), replica_set_name(&workload.name, revision))
}
