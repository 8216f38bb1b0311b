//! The Job controller.

use std::sync::Arc;

use dovetail_model::{Name, ObjectId, Owner, Pod};
use dovetail_state::ModelObject;

use super::workloads::{Pass, Pods, active};
use crate::clock::Task;
use crate::setup::workload_of;
use crate::{Job, Workload, WorkloadKind, World};

impl World {
    /// Each run is a Job of its own, with the retries that the setup gives its template.
    pub(crate) fn start_job(&mut self, Job { pod, pods, runs }: Job) {
        let name = Name::from(format!("{}-{}", pod.id.name, self.server.next_serial()));
        let id = ObjectId::new(pod.id.namespace.clone(), name.clone());
        let template = Arc::new(Pod { owner: Some(Owner { kind: "Job".into(), name }), ..Pod::clone(&pod) });
        self.add_workload(&id, &Workload { title: pod.id.clone(), kind: WorkloadKind::Job, template, replicas: pods });
        self.edit_workload(&id, |job| job.runs = Some(runs));
    }

    pub(super) fn begin_run(&mut self, pod: &Pod) {
        if let Some(runs) = workload_of(pod).and_then(|id| self.workloads.get(&id)?.runs) {
            self.clock.after(runs, Task::PodCompletes(pod.id.clone(), pod.uid.clone()));
        }
    }

    pub(crate) fn complete_pod(&mut self, id: &ObjectId, uid: &Name) {
        let completed = self.stop_pod(id, uid, Task::PodCompletes).filter(|pod| pod.deleting.is_none());
        let Some(owner) = completed.and_then(|pod| workload_of(&pod)) else { return };
        self.edit_workload(&owner, |job| {
            job.pods.remove(&id.name);
            job.wanted = job.wanted.saturating_sub(1);
        });
    }

    /// A Job forgets the pods that complete and those that it deletes. Any other that stops has failed.
    pub(super) fn reconcile_job(&mut self, id: &ObjectId) -> Option<Pass> {
        let known = self.workloads.get(id)?.pods.len();
        let pods = self.pods_by_revision(id);
        let running: Pods = pods.values().flat_map(|pods| active(Some(pods))).collect();
        self.count_failures(id, (known - running.len()) as u32);
        let job = self.workloads.get(id)?;
        let (wanted, revision) = (if job.has_failed { 0 } else { job.wanted }, job.revision);
        if wanted == 0 && job.runs.is_some() {
            self.delete_workload(id);
            return None;
        }
        let created = (running.len()..wanted).map(|_| (self.generate_name(id), revision)).collect();
        let deleted = self.surplus(running.clone(), wanted, &pods);
        let job = self.workloads.get_mut(id)?;
        job.pods = running.iter().map(|pod| (pod.id.name.clone(), revision)).collect();
        for pod in &deleted {
            job.pods.remove(&pod.id.name);
        }
        Some(Pass { created, deleted })
    }

    fn count_failures(&mut self, id: &ObjectId, failures: u32) {
        let retries = self.server.cluster.workloads.jobs.get(id).and_then(|job| job.retries_left);
        let Some((retries, job)) = retries.filter(|_| failures > 0).zip(self.workloads.get_mut(id)) else { return };
        if failures > retries {
            job.has_failed = true;
            self.recorder.history.failed_jobs.push(id.clone());
        }
        self.note_failures(id, failures.min(retries));
        let retries_left = Some(retries.saturating_sub(failures));
        self.server.put(ModelObject::Job(id.clone(), dovetail_model::Job { retries_left }));
    }
}
