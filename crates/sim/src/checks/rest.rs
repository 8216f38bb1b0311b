//! What must hold in the end, once nothing has gone wrong for a while.

use dovetail_model::{Buffer, Claim, Cluster, DisruptionReason, Effect, InstanceType, Labels, Machine, Meta, Name};
use dovetail_model::{Node, Offering, Pod, Pool, Resources, SignedDuration, Taint, keys};

use super::disruption::{is_protected, lasting_prohibition, policies_of};
use super::{CHOSEN, Rule, claims_of, is_replacement, machine_of_pod, pods_of};
use crate::World;
use crate::kubernetes::{TopologyFilter, passes_node_filters};

/// A claim that lives longer than this does not expire within a run.
const LONG_LIFE: SignedDuration = SignedDuration::from_hours(24);

impl World {
    /// Whether the controller has changed nothing for this long.
    pub fn has_rested(&self, span: SignedDuration) -> bool {
        self.clock.now >= self.last_write + span
    }

    /// Whether the controller has no work left. A back-off, a window or a deadline can put work off for hours.
    pub(crate) fn has_converged(&self) -> bool {
        self.unfinished_work().iter().all(|(_, detail)| detail.is_none())
    }

    pub fn check_rest(&mut self, span: SignedDuration) {
        let cluster = &self.server.cluster;
        let is_in_service =
            |id: &Name| cluster.claim_with_provider_id(id).is_some() && cluster.node_with_provider_id(id).is_some();
        let stray = self.cloud.vms.keys().find(|id| !is_in_service(id));
        let mark = cluster.machines().find_map(|it| Some(format!("{} is left on {}", mark_on(cluster, &it)?, it.id())));
        let leftovers = [
            (Rule::NoLeftInstance, stray.map(|id| format!("{id} serves as no node"))),
            (Rule::NoLeftMark, mark),
            (Rule::AtRest, (!self.has_rested(span)).then(|| format!("the last write was at {}", self.last_write))),
        ];
        for (rule, detail) in self.unfinished_work().into_iter().chain(leftovers) {
            self.violate(rule, detail);
        }
    }

    fn unfinished_work(&self) -> [(Rule, Option<String>); 7] {
        let cluster = &self.server.cluster;
        let staying = || cluster.claims().values().filter(|claim| claim.meta.deleting.is_none());
        let stays = |claim: Option<&Claim>| claim.map(|claim| format!("{} stays", claim.meta.name));
        let is_unhealthy = |claim: &&Claim| {
            cluster.machine_of_claim(claim).node.is_some_and(|node| self.repair_time(cluster, node).is_some())
        };
        let pod = cluster.pods().values().find(|pod| self.should_run(pod));
        let buffer = cluster.buffers.values().find(|buffer| self.should_have_more_room(buffer));
        [
            (Rule::PodsRun, pod.map(|pod| format!("{} does not run", pod.id))),
            (Rule::BuffersHaveRoom, buffer.map(|buffer| format!("{} is short of room", buffer.id))),
            (Rule::StaticPoolsHaveReplicas, cluster.pools.values().find_map(|pool| wrong_size(cluster, pool))),
            (Rule::NoEmptyNode, stays(staying().find(|claim| self.should_go_as_empty(claim)))),
            (Rule::NoDriftedNode, stays(staying().find(|claim| self.should_be_replaced(claim)))),
            (Rule::NoExpiredNode, stays(staying().find(|it| it.spec.expire_after.is_some_and(|it| it < LONG_LIFE)))),
            (Rule::NoUnhealthyNode, stays(cluster.claims().values().find(is_unhealthy))),
        ]
    }

    /// Whether the pod does not run, and could. A pod on a failed node is up to repair, which has a rule of its own.
    fn should_run(&self, pod: &Pod) -> bool {
        match machine_of_pod(&self.server.cluster, pod) {
            _ if pod.is_daemon() => false,
            Some(machine) => machine.is_ready() && (pod.deleting.is_some() || (!pod.ready && !self.is_sick(pod))),
            None => self.server.cluster.pools.values().any(|pool| self.can_launch_for(pod, pool)),
        }
    }

    /// Each buffer is judged alone, as if it had all the free room.
    fn should_have_more_room(&self, buffer: &Buffer) -> bool {
        let cluster = &self.server.cluster;
        let Some(pod) = buffer.placeholders().next() else { return false };
        let places = |node: &Node| {
            let mut free = node.allocatable.clone();
            cluster.requests_on(&node.meta.name).inspect(|used| free -= used);
            pod.needs.requests.iter().map(|(resource, amount)| free.get(resource) / amount).min().unwrap_or(0)
        };
        let room: i64 =
            cluster.nodes().values().filter(|node| passes_node_filters(cluster, &pod, node, true)).map(places).sum();
        room < buffer.placeholders().count() as i64 && cluster.pools.values().any(|it| self.can_launch_for(&pod, it))
    }

    fn should_go_as_empty(&self, claim: &Claim) -> bool {
        let cluster = &self.server.cluster;
        let has_buffers = cluster.buffers.values().any(|buffer| buffer.placeholders().next().is_some());
        let keeps_buffer_room = has_buffers && claim.meta.annotations.contains_key(keys::BUFFER_ROOM);
        !keeps_buffer_room && self.is_removable_and_empty(claim)
    }

    fn is_removable_and_empty(&self, claim: &Claim) -> bool {
        let cluster = &self.server.cluster;
        // A pod whose drain is held gets room elsewhere, which waits for it.
        let is_awaited = |node: &Node| {
            let mut leaving = cluster.pods().values().filter(|pod| pod.node.is_some() && cluster.awaits_node(pod));
            leaving.any(|pod| passes_node_filters(cluster, pod, node, true))
        };
        !pods_of(cluster, claim).any(|pod| pod.is_movable())
            && !cluster.machine_of_claim(claim).node.is_some_and(is_awaited)
            && self.pool_that_allows(claim, DisruptionReason::Empty).is_some()
    }

    fn should_be_replaced(&self, claim: &Claim) -> bool {
        let cluster = &self.server.cluster;
        let pool = self.pool_that_allows(claim, DisruptionReason::Drifted);
        let Some(pool) = pool.filter(|_| has_drifted(cluster, claim)) else { return false };
        // The placeholders of a buffer need new room first, as pods do.
        let buffers = cluster.buffers.values().filter(|_| claim.meta.annotations.contains_key(keys::BUFFER_ROOM));
        let placeholders: Vec<_> = buffers.filter_map(|buffer| buffer.placeholders().next()).collect();
        let pods = || pods_of(cluster, claim).filter(|pod| pod.is_movable()).chain(&placeholders);
        let is_blocked = claim.spec.termination_grace_period.is_none() && pods().any(|it| holds_drain(cluster, it));
        let has_replacement = match pool.replicas {
            Some(replicas) => {
                let claims = claims_of(cluster, &pool.meta.name).count() as i64;
                let deletes_first = policies_of(cluster, pool).any(|policy| policy.delete_first == Some(true));
                let has_slot = |limit: &i64| claims < *limit || (deletes_first && *limit == replicas);
                pool.limits.get(keys::NODES).is_none_or(has_slot)
                    && self.has_successor(pool, &pods().map(|pod| &**pod).collect::<Vec<_>>())
            }
            // A limit that has room for each pod alone may have none for all of them.
            None => pods().all(|pod| {
                cluster
                    .pools
                    .values()
                    .any(|pool| pool.limits.is_empty() && !is_halted(pool) && self.can_launch_for(pod, pool))
            }),
        };
        has_replacement
            && !is_blocked
            && !is_halted(pool)
            && !policies_of(cluster, pool).any(|policy| policy.new_nodes_only)
    }

    /// The claim's pool, if that and its policies allow the disruption sooner or later. Nodes that are stuck draining or
    /// are not Ready use up a budget for good.
    fn pool_that_allows(&self, claim: &Claim, reason: DisruptionReason) -> Option<&Pool> {
        let cluster = &self.server.cluster;
        let pool = cluster.pools.get(claim.pool()?)?;
        let stuck = || cluster.machines().filter(|it| it.is_deleting() || !it.is_ready()).filter_map(|it| it.pool());
        let has_budget = (self.budgets_of(pool, reason).iter())
            .all(|budget| stuck().filter(|pool| budget.pools.contains(pool)).count() < budget.nodes);
        (has_budget && lasting_prohibition(cluster, claim, reason).is_none()).then_some(pool)
    }

    fn can_launch_for(&self, pod: &Pod, pool: &Pool) -> bool {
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
        pool.replicas.is_none()
            && self.new_nodes(pool).filter(is_within_limits).any(|node| self.would_bind(&[pod], node))
    }

    /// Whether one new node of a static pool would take all these pods. A pending pod that fits there comes first.
    fn has_successor(&self, pool: &Pool, pods: &[&Pod]) -> bool {
        let is_contested = self
            .server
            .cluster
            .unbound_pods()
            .any(|pod| pod.is_movable() && self.new_nodes(pool).any(|node| self.would_bind(&[pod], node)));
        !is_contested && self.new_nodes(pool).any(|node| self.would_bind(pods, node))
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

fn wrong_size(cluster: &Cluster, pool: &Pool) -> Option<String> {
    let (replicas, claims) = (pool.replicas?, || claims_of(cluster, &pool.meta.name));
    let staying = claims().filter(|claim| claim.meta.deleting.is_none()).count() as i64;
    let is_at_limit = pool.limits.get(keys::NODES).is_some_and(|limit| claims().count() as i64 >= *limit);
    (staying > replicas || (staying < replicas && !is_at_limit))
        .then(|| format!("{} has {staying} nodes for {replicas} replicas", pool.meta.name))
}

/// A halted pool replaces none of its nodes, and launches none for the moves of other pools.
fn is_halted(pool: &Pool) -> bool {
    pool.status.conditions.is_true("RolloutHalted")
}

fn has_drifted(cluster: &Cluster, claim: &Claim) -> bool {
    let pool = claim.pool().and_then(|pool| cluster.pools.get(pool));
    pool.is_some_and(|pool| claim.meta.annotations.get(keys::POOL_HASH) != Some(&pool.template_hash))
}

/// Whether `do-not-disrupt` or a PodDisruptionBudget keeps the pod where it is.
fn holds_drain(cluster: &Cluster, pod: &Pod) -> bool {
    let mut budgets = cluster.pod_budgets.values().filter(|budget| budget.selector.matches(&*pod.labels));
    is_protected(pod) || budgets.any(|it| it.disruptions_allowed <= 0 && (pod.ready || !it.allows_unhealthy))
}

/// What the controller has put on the machine, and should have taken off.
fn mark_on(cluster: &Cluster, machine: &Machine<'_>) -> Option<&'static str> {
    let Some(node) = machine.node else { return Some("a finalizer") };
    let claim = machine.claim;
    if machine.is_deleting() {
        // A drain with no deadline waits for as long as a pod is protected.
        let has_deadline = claim.is_none_or(|claim| claim.spec.termination_grace_period.is_some());
        let is_held = cluster.pods_on(&node.meta.name).any(|pod| holds_drain(cluster, pod));
        return (has_deadline || !is_held).then_some("a finalizer");
    }
    let is_ours = |taint: &Taint| match taint.key.as_str() {
        // A drifted node has the soft taint until it is replaced.
        keys::STEERING_TAINT if taint.effect == Effect::PreferNoSchedule => {
            !claim.is_some_and(|claim| has_drifted(cluster, claim))
        }
        key => [keys::STEERING_TAINT, keys::DISRUPTED_TAINT, keys::UNREGISTERED_TAINT].contains(&key),
    };
    // A replacement that no pod has used keeps its record while it waits to go as an empty node.
    let is_spare = |claim: &Claim| is_replacement(claim) && !pods_of(cluster, claim).any(|pod| pod.is_movable());
    let has_record = |claim: &Claim| claim.meta.annotations.contains_key(keys::MOVE) && !is_spare(claim);
    let marks = [
        (node.cordoned, "a cordon"),
        (node.taints.iter().any(is_ours), "a taint"),
        (claim.is_some_and(|claim| claim.status.conditions.is_true(CHOSEN)), "the condition DisruptionReason"),
        (claim.is_some_and(has_record), "the record of a move"),
    ];
    marks.into_iter().find_map(|(is_there, mark)| is_there.then_some(mark))
}
