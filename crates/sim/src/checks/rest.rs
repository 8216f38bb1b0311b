//! What must hold in the end, once nothing has gone wrong for a while.

use dovetail_model::{Buffer, Claim, Cluster, DisruptionReason, Effect, Machine, Name, Node, Pod, Pool};
use dovetail_model::{SignedDuration, Taint, keys};

use super::causes::Cause;
use super::disruption::{is_halted, is_protected, lasting_prohibition, policies_of, share_of};
use super::{CHOSEN, Rule, claims_of, is_replacement, is_unfinished, machine_of_pod, only_waits, pods_of};
use crate::World;
use crate::kubernetes::passes_node_filters;
use crate::outages::serves;
use crate::setup::workload_of;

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
        let is_held = |it: &Machine<'_>| it.is_deleting() && self.may_drain_for_ever(it);
        let mark = cluster
            .machines()
            .filter(|it| !is_held(it))
            .find_map(|it| Some(format!("{} is left on {}", mark_on(cluster, &it)?, it.id())));
        let leftovers = [
            (Rule::NoLeftInstance, stray.map(|id| format!("{id} serves as no node"))),
            (Rule::NoLeftMark, mark),
            (Rule::AtRest, (!self.has_rested(span)).then(|| format!("the last write was at {}", self.last_write))),
        ];
        for (rule, detail) in self.unfinished_work().into_iter().chain(leftovers) {
            self.violate(rule, detail);
        }
    }

    fn unfinished_work(&self) -> [(Rule, Option<String>); 8] {
        let cluster = &self.server.cluster;
        let staying = || cluster.claims().values().filter(|claim| claim.meta.deleting.is_none());
        let stays = |claim: Option<&Claim>| claim.map(|claim| format!("{} stays", claim.meta.name));
        let pod = cluster.pods().values().find(|pod| self.should_run(pod));
        let reparented = cluster.reparented_pods().find(|pod| pod.deleting.is_none());
        let buffer = cluster.buffers.values().find(|buffer| self.should_have_more_room(buffer));
        [
            (Rule::PodsRun, pod.map(|pod| format!("{} does not run", pod.id))),
            (Rule::BuffersHaveRoom, buffer.map(|buffer| format!("{} is short of room", buffer.id))),
            (Rule::StaticPoolsHaveReplicas, cluster.pools.values().find_map(|pool| wrong_size(cluster, pool))),
            (Rule::NoEmptyNode, stays(staying().find(|claim| self.should_go_as_empty(claim)))),
            (Rule::NoDriftedNode, stays(staying().find(|claim| self.should_go_as_drifted(claim)))),
            (Rule::NoExpiredNode, stays(staying().find(|claim| self.should_go_as_expired(claim)))),
            (Rule::NoUnhealthyNode, stays(cluster.claims().values().find(|claim| self.should_go_as_unhealthy(claim)))),
            (Rule::NoReparentedPod, reparented.map(|pod| format!("{} stays reparented", pod.id))),
        ]
    }

    /// Whether the pod does not run, and could. A pod on a failed node is up to repair, which has a rule of its own.
    fn should_run(&self, pod: &Pod) -> bool {
        match machine_of_pod(&self.server.cluster, pod) {
            _ if pod.is_daemon() => false,
            Some(machine) => machine.is_ready() && (pod.deleting.is_some() || (!pod.ready && !self.is_sick(pod))),
            // Its volume is attached to another pod's node, so no new node can run it.
            None if self.server.cluster.volume_holders(pod).next().is_some() => false,
            // A limit that has room for each pod of a gang alone may have none for all of them.
            None => {
                let mut pools =
                    self.server.cluster.pools.values().filter(|it| pod.group.is_none() || it.limits.is_empty());
                pools.any(|pool| self.can_launch_for(pod, pool))
            }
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
        // The pods that a halted rollout has harmed may need the room on its old nodes.
        let is_kept_for_rollback = has_drifted(cluster, claim)
            && cluster.pool_of(claim).is_some_and(is_halted)
            && cluster.pods().values().any(|pod| pod.is_movable() && !pod.ready);
        !keeps_buffer_room && !is_kept_for_rollback && self.is_removable_and_empty(claim)
    }

    pub(super) fn is_removable_and_empty(&self, claim: &Claim) -> bool {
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

    fn should_go_as_drifted(&self, claim: &Claim) -> bool {
        let cluster = &self.server.cluster;
        let pool = self.pool_that_allows(claim, DisruptionReason::Drifted);
        pool.filter(|_| has_drifted(cluster, claim)).is_some_and(|pool| {
            self.can_be_replaced(claim, pool) && !policies_of(cluster, pool).any(|policy| policy.new_nodes_only)
        })
    }

    /// No budget or policy keeps an expired node. With a firm deadline, nothing does.
    fn should_go_as_expired(&self, claim: &Claim) -> bool {
        let is_replaceable = || self.server.cluster.pool_of(claim).is_some_and(|it| self.can_be_replaced(claim, it));
        is_short_lived(claim)
            && (claim.spec.termination_grace_period.is_some() || self.forces_expiry(claim) || is_replaceable())
    }

    fn should_go_as_unhealthy(&self, claim: &Claim) -> bool {
        let cluster = &self.server.cluster;
        let is_due = cluster.machine_of_claim(claim).node.is_some_and(|it| self.repair_time(cluster, it).is_some());
        let is_replaceable =
            |pool| self.has_budget(pool, DisruptionReason::Unhealthy) && self.has_replacement(claim, pool);
        is_due
            && (self.scenario.settings.gates.legacy_node_repair || cluster.pool_of(claim).is_some_and(is_replaceable))
    }

    fn can_be_replaced(&self, claim: &Claim, pool: &Pool) -> bool {
        let cluster = &self.server.cluster;
        let pods = || pods_of(cluster, claim).filter(|pod| pod.is_movable());
        let is_blocked = claim.spec.termination_grace_period.is_none() && pods().any(|it| holds_drain(cluster, it));
        // Pods that share a `ReadWriteOnce` volume could leave only all at once, which `Rule::LastReadyPod` forbids.
        let shares_volume = pods().any(|pod| cluster.volume_holders(pod).next().is_some());
        !is_blocked
            && !shares_volume
            && !is_halted(pool)
            && !pods().any(|pod| self.stays_for_its_workload(pod))
            && self.has_replacement(claim, pool)
    }

    fn has_replacement(&self, claim: &Claim, pool: &Pool) -> bool {
        let cluster = &self.server.cluster;
        // The placeholders of a buffer need new room first, as pods do.
        let buffers = cluster.buffers.values().filter(|_| claim.meta.annotations.contains_key(keys::BUFFER_ROOM));
        let placeholders: Vec<_> = buffers.filter_map(|buffer| buffer.placeholders().next()).collect();
        let pods = || pods_of(cluster, claim).filter(|pod| pod.is_movable()).chain(&placeholders);
        match pool.replicas {
            Some(replicas) => {
                let claims = claims_of(cluster, &pool.meta.name).count() as i64;
                let deletes_first = policies_of(cluster, pool).any(|policy| policy.delete_first == Some(true));
                // A node that waited for a pod would keep its replacement from being launched.
                let deletes_first = deletes_first && !pods().any(|pod| is_unfinished(pod));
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
        }
    }

    /// Whether the pod is Ready, and its workload has a pod that is not or has failed to start one.
    fn stays_for_its_workload(&self, pod: &Pod) -> bool {
        let is_degraded = |id| self.pods_of_workload(&id).any(|other| !serves(other));
        serves(pod) && (pod.failed_starts.is_some() || workload_of(pod).is_some_and(is_degraded))
    }

    /// The claim's pool, if that and its policies allow the disruption sooner or later.
    fn pool_that_allows(&self, claim: &Claim, reason: DisruptionReason) -> Option<&Pool> {
        let cluster = &self.server.cluster;
        let pool = cluster.pool_of(claim)?;
        (self.has_budget(pool, reason) && lasting_prohibition(cluster, claim, reason).is_none()).then_some(pool)
    }

    /// Nodes that are stuck draining use up a budget for good. So do those that are not Ready, but not for repair.
    fn has_budget(&self, pool: &Pool, reason: DisruptionReason) -> bool {
        let cluster = &self.server.cluster;
        let is_stuck =
            |it: &&Machine<'_>| it.is_deleting() || (!it.is_ready() && reason != DisruptionReason::Unhealthy);
        self.budgets_of(pool, reason).iter().all(|budget| {
            let counts = |it: &Machine<'_>| {
                it.pool().is_some_and(|pool| budget.pools.contains(pool)) && !only_waits(cluster, it)
            };
            let machines: Vec<_> = cluster.machines().filter(counts).collect();
            machines.iter().filter(is_stuck).count() < share_of(machines.len(), budget.size)
        })
    }

    /// A drain with no deadline waits for as long as a pod is protected. One by choice also waits for workloads, and
    /// for unfinished work until its claim expires.
    fn may_drain_for_ever(&self, machine: &Machine<'_>) -> bool {
        let cluster = &self.server.cluster;
        let Some(claim) = machine.claim.filter(|claim| claim.spec.termination_grace_period.is_none()) else {
            return false;
        };
        let is_by_choice = self.checks.deletions.get(&claim.meta.name).is_some_and(|it| it.cause != Cause::Forced);
        let waits = |pod: &Pod| self.stays_for_its_workload(pod) || (is_unfinished(pod) && !is_short_lived(claim));
        pods_of(cluster, claim).any(|pod| holds_drain(cluster, pod) || (is_by_choice && waits(pod)))
    }
}

fn is_short_lived(claim: &Claim) -> bool {
    claim.spec.expire_after.is_some_and(|life| life < LONG_LIFE)
}

fn wrong_size(cluster: &Cluster, pool: &Pool) -> Option<String> {
    let (replicas, claims) = (pool.replicas?, || claims_of(cluster, &pool.meta.name));
    let staying = claims().filter(|claim| claim.meta.deleting.is_none()).count() as i64;
    let is_at_limit = pool.limits.get(keys::NODES).is_some_and(|limit| claims().count() as i64 >= *limit);
    (staying > replicas || (staying < replicas && !is_at_limit))
        .then(|| format!("{} has {staying} nodes for {replicas} replicas", pool.meta.name))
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
    let Some(node) = machine.node.filter(|_| !machine.is_deleting()) else { return Some("a finalizer") };
    let claim = machine.claim;
    let is_ours = |taint: &Taint| match taint.key.as_str() {
        // A drifted node has the soft taint until it is replaced, and a surplus one until it is needed or gone.
        keys::STEERING_TAINT if taint.effect == Effect::PreferNoSchedule => {
            !claim.is_some_and(|claim| has_drifted(cluster, claim) || may_be_surplus(cluster, claim))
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

/// Whether the node is empty, its pool has a whole such node's CPUs free, or a heavier pool has a limit.
fn may_be_surplus(cluster: &Cluster, claim: &Claim) -> bool {
    let Some(pool) = cluster.pool_of(claim) else { return false };
    let used = |it: &Machine<'_>| it.node_name().and_then(|node| cluster.requests_on(node)).map_or(0, |sum| sum.cpu);
    let of_pool = cluster.machines().filter(|it| it.pool() == claim.pool());
    let free: i64 = of_pool.map(|it| it.allocatable().cpu - used(&it)).sum();
    !pods_of(cluster, claim).any(|pod| pod.is_movable())
        || free >= cluster.machine_of_claim(claim).allocatable().cpu
        || cluster.pools.values().any(|other| other.weight > pool.weight && !other.limits.is_empty())
}
