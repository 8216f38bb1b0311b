//! Kubelets, and the controllers that watch over nodes.

use dovetail_model::{
    Condition, Effect, Meta, Name, Node, ObjectId, Phase, Pod, SignedDuration, Taint, Timestamp, keys,
};

use crate::World;
use crate::agenda::{Chore, Task, seconds};
use crate::server::whole_seconds;

/// Kubernetes' defaults: until a silent node is marked, and then until its pods are deleted.
const SILENCE: SignedDuration = seconds(50);
const TOLERATION: SignedDuration = seconds(300);

impl World {
    pub(crate) fn join(&mut self, id: &Name) {
        let now = self.agenda.now;
        let Some(machine) = self.cloud.machines.get(id).filter(|machine| machine.ending.is_none()) else { return };
        if self.cloud.outage(&machine.labels, now).is_some() {
            return self.agenda.after(SILENCE, Task::Join(id.clone()));
        }
        let name = Name::from(format!("node-{}", machine.instance.claim));
        let mut labels = machine.labels.clone();
        labels.insert(keys::HOSTNAME.into(), name.clone());
        for (alias, stable) in keys::ALIASES {
            labels.extend(labels.get(stable).cloned().map(|value| (alias.into(), value)));
        }
        let taints = [(keys::UNREGISTERED_TAINT, Effect::NoExecute), (keys::NOT_READY_TAINT, Effect::NoSchedule)];
        let node = Node {
            meta: Meta { labels, ..self.server.new_meta(name.clone(), now) },
            provider_id: Some(id.clone()),
            taints: taints.map(|(key, effect)| Taint::new(key, "", effect)).into(),
            capacity: machine.instance.capacity.clone(),
            allocatable: machine.instance.allocatable.clone(),
            ..Node::default()
        };
        self.agenda.at(machine.ready_at, Task::Chore(Chore::Node(name)));
        self.server.put(node);
    }

    /// Since when its kubelet has said nothing. A node that is not of our cloud never fails.
    fn silent_since(&self, node: &Node) -> Option<Timestamp> {
        let id = node.provider_id.as_ref().filter(|_| !self.foreign_nodes.contains(&node.meta.name))?;
        match self.cloud.machines.get(id) {
            Some(machine) => machine.ending.or(self.cloud.outage(&machine.labels, self.agenda.now)),
            None => Some(Timestamp::UNIX_EPOCH),
        }
    }

    pub(super) fn tend_node(&mut self, name: &Name) {
        let (cluster, now) = (&self.server.cluster, self.agenda.now);
        let pods: Vec<_> = cluster.pods_on(name).cloned().collect();
        let Some(before) = cluster.nodes().get(name).cloned() else {
            return pods.iter().for_each(|pod| self.server.remove_pod(&pod.id));
        };
        let (mut node, silent_since) = (before.clone(), self.silent_since(&before));
        set_taint(&mut node, keys::UNSCHEDULABLE_TAINT, before.cordoned);
        let machine = node.provider_id.as_ref().and_then(|id| self.cloud.machines.get(id));
        let look_again = Task::Chore(Chore::Node(name.clone()));
        match (silent_since, machine) {
            (Some(since), _) if now < since + SILENCE => self.agenda.at(since + SILENCE, look_again),
            (Some(since), _) => {
                set_readiness(&mut node, None, now);
                if machine.is_none() {
                    node.meta.deleting.get_or_insert(whole_seconds(now));
                }
                let is_given_up = now >= since + SILENCE + TOLERATION;
                if !is_given_up {
                    self.agenda.at(since + SILENCE + TOLERATION, look_again);
                }
                for pod in pods.iter().filter(|pod| pod.deleting.is_none()) {
                    if is_given_up && pod.is_movable() {
                        self.server.delete_pod(&Pod { ready: false, ..Pod::clone(pod) }, now);
                    } else if pod.ready {
                        self.server.put(Pod { ready: false, ..Pod::clone(pod) });
                    }
                }
            }
            (None, Some(machine)) if now >= machine.ready_at => {
                // Whatever clears startup taints has run by now.
                let claim = cluster.machine_of_node(&before).claim;
                node.taints.retain(|taint| {
                    claim.is_none_or(|it| !it.spec.startup_taints.iter().any(|each| each.is_same(taint)))
                });
                if before.conditions.get("Ready").is_some_and(|ready| ready.status != Some(true)) {
                    for pod in &pods {
                        let resumed = if pod.deleting.is_some() { Task::PodStops } else { Task::PodStarts };
                        self.agenda.after(self.scenario.timing.pod_start, resumed(pod.id.clone(), pod.uid.clone()));
                    }
                }
                set_readiness(&mut node, Some(true), now);
            }
            (None, _) => {}
        }
        if node != before {
            self.server.put(node);
        }
    }

    /// The pod, if it is still that one and its kubelet runs. A silent kubelet gets the task again later.
    fn tended_pod(&mut self, id: &ObjectId, uid: &Name, task: fn(ObjectId, Name) -> Task) -> Option<Pod> {
        let pod = self.server.cluster.pods().get(id).filter(|pod| pod.uid == *uid)?;
        let node = self.server.cluster.nodes().get(pod.node.as_ref()?)?;
        if self.silent_since(node).is_some() {
            self.agenda.after(SILENCE, task(id.clone(), uid.clone()));
            return None;
        }
        Some(Pod::clone(pod))
    }

    pub(crate) fn start_pod(&mut self, id: &ObjectId, uid: &Name) {
        if let Some(pod) = self.tended_pod(id, uid, Task::PodStarts).filter(|pod| !pod.ready && pod.deleting.is_none())
        {
            self.begin_run(&pod);
            let started = pod.started.or(Some(whole_seconds(self.agenda.now)));
            self.server.put(Pod { phase: Phase::Running, ready: true, started, ..pod });
        }
    }

    /// Returns it if it has stopped.
    pub(crate) fn stop_pod(&mut self, id: &ObjectId, uid: &Name, task: fn(ObjectId, Name) -> Task) -> Option<Pod> {
        self.tended_pod(id, uid, task).inspect(|_| self.server.remove_pod(id))
    }
}

fn set_readiness(node: &mut Node, status: Option<bool>, now: Timestamp) {
    if node.conditions.get("Ready").is_none_or(|ready| ready.status != status) {
        node.conditions.0.retain(|condition| condition.kind != "Ready");
        let (kind, since) = ("Ready".into(), whole_seconds(now));
        let (reason, message) = Default::default();
        node.conditions.0.push(Condition { kind, status, reason, message, since, observed_generation: None });
    }
    set_taint(node, keys::NOT_READY_TAINT, false);
    set_taint(node, keys::UNREACHABLE_TAINT, status.is_none());
}

fn set_taint(node: &mut Node, key: &str, is_present: bool) {
    if !is_present {
        node.taints.retain(|taint| taint.key != key);
    } else if node.taints.iter().all(|taint| taint.key != key) {
        node.taints.push(Taint::new(key, "", Effect::NoSchedule));
    }
}
