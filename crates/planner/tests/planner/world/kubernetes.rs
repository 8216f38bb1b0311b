//! Kubelets, workload controllers, and a scheduler that scatters pods as kube-scheduler does.

use std::sync::Arc;

use dovetail_model::*;

use super::{GPU, World, condition, has_taint, is_shunned};

/// From a Node's creation until it is Ready.
const READY_AFTER: SignedDuration = SignedDuration::from_secs(2);
/// How long a pod takes to end, if its grace period allows.
const SHUTDOWN: SignedDuration = SignedDuration::from_secs(1);

impl World {
    pub(super) fn run_kubernetes(&mut self) {
        self.boot_nodes();
        for node in self.cluster.nodes().values().cloned().collect::<Vec<_>>() {
            self.run_kubelet(node);
        }
        self.end_pods();
        self.run_replica_sets();
        self.run_daemon_sets();
        self.schedule();
        self.run_pod_budgets();
    }

    pub(super) fn run_pod_budgets(&mut self) {
        for (name, tolerance) in self.tolerances.clone() {
            let id = ObjectId::new("default", name.clone());
            let is_healthy = |pod: &&Arc<Pod>| owner(pod) == name && pod.ready && pod.deleting.is_none();
            let healthy = self.cluster.pods().values().filter(is_healthy).count();
            let allowed = (healthy + tolerance).saturating_sub(self.replica_sets[&name].1) as i32;
            let is_met = healthy + tolerance >= self.replica_sets[&name].1;
            let budget = self.cluster.pod_budgets.get_mut(&id).unwrap();
            let before = budget.clone();
            (budget.disruptions_allowed, budget.allows_unhealthy) = (allowed, is_met);
            if *budget != before {
                self.unseen.insert(ObjectRef { kind: Kind::PodDisruptionBudget, id });
            }
        }
    }

    fn boot_nodes(&mut self) {
        let now = self.now;
        for (uid, _) in self.booting.extract_if(.., |_, time| *time <= now).collect::<Vec<_>>() {
            let Some(Instance { provider_id, labels, capacity, .. }) = self.instances.get(&uid).cloned() else {
                continue;
            };
            let mut meta = Meta { labels, ..self.meta(&format!("node-{provider_id}")) };
            meta.labels.insert(keys::HOSTNAME.into(), meta.name.clone());
            let mut allocatable = capacity.clone();
            allocatable.set(GPU, 0);
            let taints = vec![
                Taint::new(keys::UNREGISTERED_TAINT, "", Effect::NoExecute),
                Taint::new(keys::NOT_READY_TAINT, "", Effect::NoSchedule),
            ];
            self.put_node(Node {
                meta,
                provider_id: Some(provider_id),
                taints,
                capacity,
                allocatable,
                ..Node::default()
            });
        }
    }

    fn run_kubelet(&mut self, before: Node) {
        let mut node = before.clone();
        let is_alive = self.instances.values().any(|instance| Some(&instance.provider_id) == node.provider_id.as_ref());
        if !is_alive && node.meta.finalizers.is_empty() {
            return self.delete_node(node);
        }
        let is_ready = is_alive && self.now >= node.meta.created + READY_AFTER;
        if is_ready != node.ready_since().is_some() {
            node.conditions = Conditions(vec![condition("Ready", is_ready, self.whole_now())]);
            node.taints.retain(|taint| taint.key != keys::NOT_READY_TAINT);
            node.taints.extend((!is_ready).then(|| Taint::new(keys::NOT_READY_TAINT, "", Effect::NoSchedule)));
        }
        if node.cordoned != has_taint(&node, keys::UNSCHEDULABLE_TAINT) {
            node.taints.retain(|taint| taint.key != keys::UNSCHEDULABLE_TAINT);
            node.taints.extend(node.cordoned.then(|| Taint::new(keys::UNSCHEDULABLE_TAINT, "", Effect::NoSchedule)));
        }
        if self.cluster.pods_on(&node.meta.name).any(|pod| owner(pod) == "device-plugin") {
            node.allocatable.set(GPU, node.capacity.get(GPU));
        }
        if node != before {
            self.put_node(node);
        }
    }

    fn end_pods(&mut self) {
        let has_ended = |pod: &&Arc<Pod>| {
            pod.deleting.is_some_and(|end| self.now >= end.min(end - pod.grace_period + SHUTDOWN))
                || pod.node.as_ref().is_some_and(|node| !self.cluster.nodes().contains_key(node))
                || (pod.is_daemon()
                    && pod.needs.nodes.0[0].names.iter().any(|it| !self.cluster.nodes().contains_key(&it.values[0])))
        };
        for pod in self.cluster.pods().values().filter(has_ended).cloned().collect::<Vec<_>>() {
            self.remove_pod(&pod.id);
        }
    }

    fn run_replica_sets(&mut self) {
        for (name, (template, replicas)) in self.replica_sets.clone() {
            let is_replica = |pod: &&Arc<Pod>| owner(pod) == name && pod.deleting.is_none();
            let pods: Vec<_> = self.cluster.pods().values().filter(is_replica).cloned().collect();
            for pod in pods.iter().skip(replicas) {
                self.put_pod(Pod { deleting: Some(self.now + pod.grace_period), ..Pod::clone(pod) });
            }
            for _ in pods.len()..replicas {
                self.create_pod("ReplicaSet", &name, template.clone());
            }
        }
    }

    fn run_daemon_sets(&mut self) {
        let mut missing = Vec::new();
        for (daemon, node) in
            self.cluster.daemon_sets.values().flat_map(|it| self.cluster.nodes().values().map(move |node| (it, node)))
        {
            let name = &node.meta.name;
            let pin = NodeFilter(vec![NodeTerm {
                labels: Vec::new(),
                names: vec![Requirement::equals("name", name.clone())],
            }]);
            let mut pods = self.cluster.pods_on(name).chain(self.cluster.unbound_pods());
            if daemon.runs_on(Some(name), &node.meta.labels, &node.taints)
                && !pods.any(|pod| owner(pod) == daemon.id.name && pod.needs.nodes == pin)
            {
                missing.push((
                    daemon.id.name.clone(),
                    SchedulingSpec { nodes: pin, ..SchedulingSpec::clone(&daemon.needs) },
                ));
            }
        }
        for (name, needs) in missing {
            self.create_pod("DaemonSet", &name, Pod { needs: Arc::new(needs), ..Pod::default() });
        }
    }

    pub(crate) fn create_pod(&mut self, kind: &str, owner: &str, template: Pod) {
        let (id, uid) = (ObjectId::new("default", self.next_name(owner)), self.next_name("uid"));
        let owner = Some(Owner { kind: kind.into(), name: owner.into() });
        self.put_pod(Pod { id, uid, owner, created: self.now, ..template });
    }

    /// Oldest pod first, each to the emptiest node that takes it. One with a soft taint is a last resort.
    fn schedule(&mut self) {
        let mut queue: Vec<_> = self.cluster.unbound_pods().filter(|pod| pod.deleting.is_none()).cloned().collect();
        queue.sort_by_key(|pod| pod.uid.clone());
        for pod in queue {
            let offers = self.cluster.nodes().values().filter_map(|node| Some((self.room_for(&pod, node)?, node)));
            match offers.max_by_key(|(room, node)| (!is_shunned(node), *room)).map(|(_, node)| node.meta.name.clone()) {
                Some(node) => {
                    let started = Some(self.now);
                    let labels = &self.cluster.nodes()[&node].meta.labels;
                    let ready = self.poison.as_ref().is_none_or(|poison| !poison.matches(labels));
                    let pod = Pod::clone(&pod);
                    self.put_pod(Pod {
                        node: Some(node),
                        phase: Phase::Running,
                        unschedulable: false,
                        ready,
                        started,
                        ..pod
                    });
                }
                None if !pod.unschedulable => self.put_pod(Pod { unschedulable: true, ..Pod::clone(&pod) }),
                None => {}
            }
        }
    }

    fn room_for(&self, pod: &Pod, node: &Node) -> Option<i64> {
        let mut room = node.allocatable.clone();
        room -= self.cluster.requests_on(&node.meta.name).unwrap_or(&Resources::default());
        let barriers =
            node.taints.iter().filter(|it| it.key != keys::STEERING_TAINT || !pod.tickets.contains(&it.value));
        let fits = pod.needs.requests.exceeds(&room).is_none()
            && !self.unbindable.contains(owner(pod))
            && first_untolerated(barriers, &pod.needs.tolerations).is_none()
            && pod.needs.nodes.matches(Some(&node.meta.name), &node.meta.labels);
        fits.then_some(room.cpu)
    }
}

fn owner(pod: &Pod) -> &str {
    pod.owner.as_ref().map_or("", |owner| &owner.name)
}
