//! Whether a pool could launch a node for some pods.

use dovetail_model::{Claim, InstanceType, Labels, Meta, Name, Node, Offering, Pod, Pool, Resources, keys};

use super::{claims_of, machine_of_pod};
use crate::World;
use crate::kubernetes::{TopologyFilter, passes_node_filters};

impl World {
    pub(super) fn can_launch_for(&self, pod: &Pod, pool: &Pool) -> bool {
        // Nodes that hold only a buffer's room give their share of the limits up to real pods.
        let yields = |claim: &Claim| !pod.is_placeholder() && self.is_removable_and_empty(claim);
        let claims = claims_of(&self.server.cluster, &pool.meta.name);
        let mut used = Resources::default();
        for claim in claims.filter(|claim| claim.meta.deleting.is_none() && !yields(claim)) {
            used += &claim.status.capacity;
            used.set(keys::NODES, used.get(keys::NODES) + 1);
        }
        let is_within_limits = |node: &Node| {
            let added = |resource: &Name| if resource == keys::NODES { 1 } else { node.capacity.get(resource) };
            pool.limits.iter().all(|(resource, limit)| used.get(resource) + added(resource) <= *limit)
        };
        // A pod with a floor may have to stay on demand.
        let is_on_demand = machine_of_pod(&self.server.cluster, pod).is_some_and(|it| !it.is_spot());
        let keeps_floor = |node: &Node| {
            pod.on_demand_floor.is_none()
                || !is_on_demand
                || node.meta.labels.get(keys::CAPACITY_TYPE).is_none_or(|it| it != keys::SPOT)
        };
        pool.replicas.is_none()
            && self
                .new_nodes(pool)
                .filter(is_within_limits)
                .filter(keeps_floor)
                .any(|node| self.would_bind(&[pod], node))
    }

    /// Whether one new node of a static pool would take all these pods, beside the pending pods that bind there first.
    pub(super) fn has_successor(&self, pool: &Pool, pods: &[&Pod]) -> bool {
        let is_uncontested = |node: Node| {
            let mut bound = Vec::new();
            for pending in self.server.cluster.unbound_pods().filter(|pod| pod.is_movable()) {
                bound.push(&**pending);
                if !self.would_bind(&bound, node.clone()) {
                    bound.pop();
                }
            }
            self.would_bind(&[&bound, pods].concat(), node)
        };
        // Which of the nodes that would do is launched is up to the controller.
        let mut nodes = self.new_nodes(pool).filter(|node| self.would_bind(pods, node.clone())).peekable();
        nodes.peek().is_some() && nodes.all(is_uncontested)
    }

    /// One Node for each offering that the pool allows, with the room that its daemons leave.
    fn new_nodes<'a>(&'a self, pool: &'a Pool) -> impl Iterator<Item = Node> {
        let types = self.setup.index.cluster().catalogs.get(&pool.meta.name).into_iter().flat_map(|it| it.types());
        let node = |(instance_type, offering): (&InstanceType, &Offering)| {
            let mut labels = pool.node_labels();
            labels.extend(instance_type.labels.clone().into_iter().chain(Labels::clone(&offering.labels)));
            labels.insert(keys::HOSTNAME.into(), "new".into());
            let (taints, mut allocatable) = (pool.template.taints.clone(), instance_type.allocatable.clone());
            for daemon in self.server.cluster.daemon_sets.values().filter(|it| it.runs_on(None, &labels, &taints)) {
                allocatable -= &daemon.needs.requests;
            }
            let meta = Meta { name: "new".into(), labels, ..Meta::default() };
            Node { meta, taints, allocatable, capacity: instance_type.capacity.clone(), ..Node::default() }
        };
        let nodes = types.flat_map(|it| it.offerings.iter().map(move |offering| (it, offering))).map(node);
        nodes.filter(|node| pool.template.requirements.iter().all(|it| it.requirement.matches(&node.meta.labels)))
    }

    /// Whether kube-scheduler could bind all these pods to the new node, once they have left their own.
    fn would_bind(&self, pods: &[&Pod], node: Node) -> bool {
        let mut cluster = self.server.cluster.clone();
        pods.iter().for_each(|pod| drop(cluster.remove_pod(&pod.id)));
        cluster.insert_node(node.clone());
        pods.iter().all(|pod| {
            let binds =
                passes_node_filters(&cluster, pod, &node, true) && TopologyFilter::of(&cluster, pod).allow(&node);
            cluster.insert_pod(Pod { node: Some(node.meta.name.clone()), ..Pod::clone(pod) });
            binds
        })
    }
}
