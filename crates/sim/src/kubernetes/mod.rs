//! What Kubernetes does by itself. No pod is preempted, and no container crashes.

mod budgets;
mod daemons;
mod nodes;
mod rules;
mod scheduler;
mod scores;
mod workloads;

use dovetail_model::{Kind, Pod, SignedDuration};
use dovetail_state::ModelObject;
pub(crate) use nodes::Kubelets;
pub use nodes::{NodeStartup, PodStartup};
pub(crate) use rules::{Neighbours, suits};
pub(crate) use workloads::Controlled;

use crate::World;
use crate::agenda::{Chore, Task, millis, seconds};
use crate::server::News;
use crate::setup::workload_of;

/// How long a controller takes to answer a change.
const REACTION: SignedDuration = millis(100);
/// kube-scheduler's shortest back-off.
const RETRY: SignedDuration = seconds(1);

impl World {
    pub(crate) fn react(&mut self, News { object, state, .. }: &News, previous: Option<&Pod>) {
        match (object.kind, state) {
            (Kind::Pod, Some(ModelObject::Pod(pod))) => self.pod_changed(previous, Some(pod)),
            (Kind::Pod, _) => self.pod_changed(previous, None),
            (Kind::Node, _) => {
                self.agenda.soon(REACTION, Chore::Node(object.id.name.clone()));
                self.agenda.soon(RETRY, Chore::ScheduleAll);
            }
            (Kind::NodeClaim, _) => {
                let name = &object.id.name;
                self.checks.claim_changed(name, self.server.cluster.claims().get(name), self.agenda.now);
            }
            _ => {}
        }
    }

    fn pod_changed(&mut self, before: Option<&Pod>, after: Option<&Pod>) {
        let Some(pod) = after.or(before) else { return };
        let (now, timing) = (self.agenda.now, self.scenario.timing);
        let is_new = |field: fn(&Pod) -> bool| after.is_some_and(field) && !before.is_some_and(field);
        if before.is_none() && pod.node.is_none() {
            self.agenda.soon(REACTION, Chore::ScheduleNew);
        } else if after.is_none() || before.is_some_and(|it| it.node != pod.node || it.tickets != pod.tickets) {
            self.agenda.soon(RETRY, Chore::ScheduleAll);
        }
        if is_new(|pod| pod.node.is_some() && !pod.ready) {
            self.agenda.after(timing.pod_start, Task::PodStarts(pod.id.clone(), pod.uid.clone()));
        }
        if let Some(end) =
            after.and_then(|pod| pod.deleting).filter(|end| before.and_then(|it| it.deleting) != Some(*end))
        {
            self.agenda.at(end.min(now + timing.pod_stop), Task::PodStops(pod.id.clone(), pod.uid.clone()));
        }
        let health = |pod: &Pod| (pod.ready, pod.deleting.is_some());
        if before.map(health) != after.map(health) {
            if let Some(id) = workload_of(pod) {
                self.agenda.soon(REACTION, Chore::Workload(id));
            }
            self.doubt_budgets(pod);
        }
        if let Some(node) = pod.node.as_ref().filter(|_| after.is_none() && pod.is_daemon()) {
            self.agenda.soon(REACTION, Chore::Node(node.clone()));
        }
    }

    pub(crate) fn do_chore(&mut self, chore: Chore) {
        match chore {
            Chore::ScheduleNew => self.schedule(false),
            Chore::ScheduleAll => self.schedule(true),
            Chore::Workload(id) => self.reconcile_workload(&id),
            Chore::AllNodes => self.revisit_nodes(),
            Chore::Budgets => self.update_budgets(),
            Chore::Node(name) => {
                self.tend_node(&name);
                self.place_daemons(&name);
            }
        }
    }
}
