//! How the last wave has turned out so far.

use std::collections::BTreeMap;

use dovetail_model::conditions::INITIALIZED;
use dovetail_model::{Cluster, Halt, HaltReason, Machine, Pod, Pool, Timestamp, keys};

use super::{Rollout, owner_hash};
use crate::cost::{free_room, weight_of};
use crate::deadlines::startup_deadline;

use crate::drift;
use crate::policy::EffectivePolicy;
use crate::timing::{CLOCK_SKEW, WAVE_AFTEREFFECTS, after};

pub struct WaveHealth {
    /// What the rollout halts for, if it lasts.
    pub problem: Option<Halt>,
    /// The problem may only be that a new node is still starting, so the rollout does not halt before this time.
    pub halts_from: Timestamp,
    /// When the oldest of the pods that are not Ready was created.
    pub unready_since: Option<Timestamp>,
    /// A new pod is Ready on a node that is what the pool launches now.
    pub has_proof: bool,
}

#[derive(Default)]
struct Workload<'a> {
    has_ready_pod: bool,
    oldest_unready: Option<&'a Pod>,
}

impl WaveHealth {
    pub fn of(cluster: &Cluster, pool: &Pool, rollout: &Rollout) -> Self {
        let since = after(rollout.began, -CLOCK_SKEW);
        let is_new = |pod: &&Pod| pod.created >= since && pod.deleting.is_none() && pod.is_movable();
        let is_current = |machine: &Machine<'_>| {
            machine.pool() == Some(&pool.meta.name) || machine.claim.is_some_and(|claim| claim.meta.created >= since)
        };
        // A pod that waits for stock or for a limit says nothing of the new nodes.
        let has_been_served = |pod: &&Pod| {
            let has_room = |it: &Machine<'_>| pod.needs.requests.exceeds(&free_room(cluster, it)).is_none();
            let is_planned = |it: &Machine<'_>| it.planning_claim().is_some_and(|it| it.planned_pods.contains(&pod.id));
            let launched = cluster.machines().filter(|it| it.claim.is_some_and(|claim| claim.is_launched()));
            launched
                .filter(|it| is_current(it) && drift::recorded(it).is_none())
                .any(|it| is_planned(&it) || has_room(&it))
        };
        let unbound = cluster.unbound_pods().map(|pod| &**pod).filter(is_new);
        let mut pods: Vec<&Pod> = unbound.filter(|pod| rollout.watches(pod)).filter(has_been_served).collect();
        let mut has_proof = false;
        for machine in cluster.machines().filter(|machine| !machine.is_deleting() && drift::recorded(machine).is_none())
        {
            let before = pods.len();
            pods.extend(cluster.movable_pods(&machine).map(|pod| &**pod).filter(is_new));
            // Pods go to a lighter pool when this one can launch nothing, so they have not tried its nodes.
            let is_lighter = weight_of(cluster, &machine).is_some_and(|weight| weight < pool.weight);
            has_proof |= is_current(&machine) && !is_lighter && pods[before..].iter().any(|pod| pod.ready);
        }
        let mut workloads = BTreeMap::<_, Workload<'_>>::new();
        for pod in pods.into_iter().filter(|pod| rollout.watches(pod)) {
            let workload = workloads.entry(owner_hash(pod)).or_default();
            workload.has_ready_pod |= pod.ready;
            if !pod.ready && workload.oldest_unready.is_none_or(|oldest| pod.created < oldest.created) {
                workload.oldest_unready = Some(pod);
            }
        }
        // A later pod counts only if its workload has no Ready one.
        let until = rollout.ended.map_or(Timestamp::MAX, |ended| after(ended, WAVE_AFTEREFFECTS));
        let unready_pods =
            |each: &Workload<'_>| each.oldest_unready.is_some_and(|pod| pod.created <= until || !each.has_ready_pod);
        let unready_pods: Vec<_> =
            workloads.values().filter(|each| unready_pods(each)).filter_map(|each| each.oldest_unready).collect();
        let problem = missing_replica(cluster, pool, since).or_else(|| unready(&unready_pods));
        let halts_from = problem.as_ref().and_then(|_| startup_wait(cluster, pool, rollout, &unready_pods));
        // A workload knows best how long its pods take, unless a policy says.
        let own_deadline = |pod: &&Pod| {
            let stated = cluster.deployment_of(pod).map(|(_, it)| it.progress_deadline).unwrap_or_default();
            Some(after(pod.started?, stated.max(rollout.time_to_start(pod))))
        };
        let own_deadline = unready_pods.iter().map(own_deadline).min().flatten();
        let halts_from =
            halts_from.max(own_deadline.filter(|_| !EffectivePolicy::of(cluster, pool).sets_ready_timeout()));
        let unready_since = unready_pods.iter().map(|pod| pod.started.unwrap_or(pod.created)).min();
        Self { problem, halts_from: halts_from.unwrap_or(Timestamp::MIN), unready_since, has_proof }
    }
}

/// A pod that a halted rollout has put on this node, and whose workload has become Ready on no node of that revision.
pub(crate) fn harmed_pod<'a>(cluster: &'a Cluster, machine: &Machine<'_>, now: Timestamp) -> Option<&'a Pod> {
    let is_current = |it: &Machine<'_>| it.pool() == machine.pool() && drift::drift_of(cluster, it, now).is_none();
    let mut unready = cluster.movable_pods(machine).filter(|pod| !pod.ready && pod.deleting.is_none()).peekable();
    unready.peek()?;
    let rollout = halted_for_pods(cluster, machine).filter(|_| machine.is_ready() && is_current(machine))?;
    let works_on_revision = |pod: &Pod| {
        let mut siblings = pod.owner.iter().flat_map(|owner| cluster.bound_pods_of(&pod.id.namespace, owner));
        siblings.any(|it| it.ready && cluster.machine_of_pod(it).is_some_and(|it| is_current(&it)))
    };
    unready.map(|pod| &**pod).find(|pod| rollout.watches(pod) && !works_on_revision(pod))
}

/// Whether the node is of the old revision, and the pods that a halted rollout has harmed may need its room.
pub fn is_kept_for_rollback(cluster: &Cluster, machine: &Machine<'_>) -> bool {
    let rollout =
        drift::recorded(machine).filter(|_| machine.is_ready()).and_then(|_| halted_for_pods(cluster, machine));
    let pool = machine.pool().and_then(|pool| cluster.pools.get(pool));
    rollout.zip(pool).is_some_and(|(rollout, pool)| WaveHealth::of(cluster, pool, &rollout).unready_since.is_some())
}

fn halted_for_pods(cluster: &Cluster, machine: &Machine<'_>) -> Option<Rollout> {
    let rollout = Rollout::of(cluster, cluster.pools.get(machine.pool()?)?)?;
    (rollout.halt()?.reason == HaltReason::PodsNotReady).then_some(rollout)
}

/// A node that is launched after its source has gone gets as long to start as any other, and its pods then get the
/// ready timeout. Only the wave's first attempts count, or a pool whose nodes never start would never halt.
fn startup_wait(cluster: &Cluster, pool: &Pool, rollout: &Rollout, unready: &[&Pod]) -> Option<Timestamp> {
    let ready_timeout = EffectivePolicy::of(cluster, pool).ready_timeout();
    let first_attempts = after(rollout.began, -CLOCK_SKEW)..=after(rollout.ended?, ready_timeout);
    let wait = |machine: Machine<'_>| {
        let claim = machine.claim.filter(|it| first_attempts.contains(&it.meta.created) && !machine.is_deleting())?;
        let is_replica = pool.replicas.is_some() && machine.pool() == Some(&pool.meta.name);
        let waits_for_it = |pod: &&Pod| {
            claim.planned_pods.contains(&pod.id) || (pod.node.is_some() && pod.node.as_ref() == machine.node_name())
        };
        (is_replica || unready.iter().any(waits_for_it)).then(|| {
            match claim.status.conditions.true_since(INITIALIZED) {
                Some(initialized) => after(initialized, ready_timeout),
                None => startup_deadline(claim),
            }
        })
    };
    cluster.machines().filter_map(wait).max()
}

/// A static pool that deletes first launches its replacements outside any move.
fn missing_replica(cluster: &Cluster, pool: &Pool, since: Timestamp) -> Option<Halt> {
    // A pool that its limit keeps short of its replicas has no node that failed.
    let replicas = pool.replicas?.min(pool.limits.get(keys::NODES).copied().unwrap_or(i64::MAX));
    let machines = || cluster.machines().filter(|it| it.pool() == Some(&pool.meta.name) && !it.is_deleting());
    // Nothing can be launched in the place of a node that is still draining.
    let draining = cluster.machines().filter(|it| it.pool() == Some(&pool.meta.name) && it.is_deleting());
    let draining = draining.filter(|it| cluster.has_movable_pods(it)).count();
    let joined = machines().filter(|machine| !machine.is_starting()).count();
    let late = machines().filter(Machine::is_starting).filter_map(|it| it.claim).find(|it| it.meta.created >= since);
    let which = late.map_or(String::new(), |claim| format!(", and {} has not joined", claim.meta.name));
    (((joined + draining) as i64) < replicas).then(|| Halt {
        reason: HaltReason::NodesFailedToJoin,
        evidence: format!("the pool has {joined} of {replicas} nodes{which}"),
    })
}

fn unready(pods: &[&Pod]) -> Option<Halt> {
    let pod = pods.iter().min_by_key(|pod| &pod.id)?;
    let place = pod.node.as_ref().map_or("has found no node".into(), |node| format!("is not Ready on node {node}"));
    let owner = pod.owner.as_ref().map_or(String::new(), |owner| format!("{} {}", owner.kind, owner.name));
    let others = match pods.len() - 1 {
        0 => String::new(),
        1 => "; so it is with 1 other workload".into(),
        count => format!("; so it is with {count} other workloads"),
    };
    let evidence = format!("pod {} {place}, though {owner} was Ready before it was moved{others}", pod.id);
    Some(Halt { reason: HaltReason::PodsNotReady, evidence })
}
