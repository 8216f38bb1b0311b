//! A pool at its limit has no room for replacements. If pods are pending for that, the nodes that use the limit worst
//! are deleted first, and their pods are packed together with the pending ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Cause, Cluster, DisruptionReason, FilterFailure, Machine, Name, Plan, Pod, Resources};
use dovetail_model::{Timestamp, UnschedulableReason, keys};
use dovetail_solver::{Move, Options};

use super::candidates::DisruptionCandidates;
use super::eligibility::DisruptionInputs;
use crate::provision::{pods_to_place, provision, withdraw};
use crate::workloads::{Pacer, PodStep, is_unfinished_work};

/// Each further source takes another solve.
const MOST_SOURCES: usize = 8;
/// A node whose pods request more than this share of the limited resource would free too little of it.
const WELL_USED: f64 = 0.9;

/// By pool that pods are pending for, the move that lets some of them run, if there is one now.
pub(super) fn make_room(
    cluster: &Cluster,
    inputs: &DisruptionInputs,
    options: &Options,
    now: Timestamp,
) -> BTreeMap<Name, Option<Move>> {
    let is_limited = cluster.pools.values().any(|pool| !pool.limits.is_empty());
    let pending = if is_limited { pods_to_place(cluster, now) } else { Vec::new() };
    let plan = if pending.is_empty() { Plan::default() } else { provision(cluster, &pending, options) };
    let mut found = BTreeMap::new();
    for (pool, resource) in limits_reached(&plan) {
        let is_changing = |it: Machine<'_>| it.pool() == Some(pool) && (it.is_starting() || it.is_deleting());
        let is_free = !cluster.machines().any(is_changing)
            && !inputs.pools_making_room.contains(pool)
            && plan.new_nodes.is_empty()
            && found.values().all(Option::is_none);
        let sources = if is_free { sources(cluster, inputs, options, (pool, resource), now) } else { Vec::new() };
        let tries = (1..=sources.len()).filter_map(|count| repack(cluster, &sources[..count], &pending, options));
        let best = tries.rev().max_by_key(|(placed, _)| *placed).filter(|(placed, _)| *placed > plan.placements.len());
        found.insert(pool.clone(), best.map(|(_, each)| each));
    }
    found
}

/// By pool, the resource whose limit leaves pods without a place.
fn limits_reached(plan: &Plan) -> BTreeMap<&Name, &Name> {
    let verdicts = plan.unplaced.iter().flat_map(|each| match &each.reason {
        UnschedulableReason::Pools(verdicts) => &verdicts[..],
        _ => &[],
    });
    let limits = verdicts.filter_map(|verdict| match verdict.decisive()? {
        FilterFailure::Limit { resource, limit: 1.., .. } => Some((&verdict.pool, resource)),
        _ => None,
    });
    limits.collect()
}

/// The nodes that use the limit worst, as far as the budget and their pods' owners let them go at once.
fn sources<'a>(
    cluster: &'a Cluster,
    inputs: &DisruptionInputs,
    options: &Options,
    (pool, resource): (&Name, &Name),
    now: Timestamp,
) -> Vec<Machine<'a>> {
    let mut inputs = inputs.clone();
    inputs.pacing.making_room.insert(pool.clone());
    let candidates = DisruptionCandidates::evaluate(cluster, &inputs, options, now);
    let used = |machine: &Machine<'_>| {
        let mut requests = Resources::default();
        cluster.movable_pods(machine).for_each(|pod| requests += &pod.needs.requests);
        match machine.claim.filter(|_| resource != keys::NODES) {
            Some(claim) => requests.get(resource) as f64 / claim.status.capacity.get(resource) as f64,
            // Any node can give way to a larger one, and the fewer pods it has the better.
            None => -1.0 / requests.pods as f64,
        }
    };
    let machines = candidates.eligible.iter().filter(|it| it.replaceable).filter_map(|it| cluster.machine(&it.machine));
    let mut worst: Vec<_> = machines.filter(|it| it.pool() == Some(pool)).map(|it| (used(&it), it)).collect();
    worst.retain(|(used, _)| *used < WELL_USED);
    worst.sort_by(|a, b| a.0.total_cmp(&b.0));

    let mut budgets = inputs.budgets(cluster, now);
    let budget = budgets.limit(pool, DisruptionReason::Underutilized).allowance.left();
    let mut pacer = Pacer::new(cluster, &inputs.pacing, now);
    let mut may_go = |machine: &Machine<'a>| {
        cluster.movable_pods(machine).all(|pod| {
            let step = pacer.step(machine, pod, Cause::Underutilized);
            pacer.take(pod);
            !matches!(step, PodStep::Wait(_)) && !is_unfinished_work(pod) && !pod.is_placeholder()
        })
    };
    let most = MOST_SOURCES.min(budget).min(budgets.left_this_hour(pool));
    worst.into_iter().map(|(_, machine)| machine).filter(|machine| may_go(machine)).take(most).collect()
}

/// Also returns how many of the pending pods get a place. `None` if an owner would end with fewer pods than it has.
fn repack(
    cluster: &Cluster,
    sources: &[Machine<'_>],
    pending: &[Arc<Pod>],
    options: &Options,
) -> Option<(usize, Move)> {
    let pool = cluster.pool_of(sources.first()?.claim?)?;
    let (mut freed, mut limits) = (cluster.clone(), cluster.limits_of(pool).clone());
    for source in sources {
        freed.assume_deleting(&source.id());
        for (resource, limit) in limits.iter_mut().filter(|(_, limit)| **limit > 0) {
            let own = if resource == keys::NODES { 1 } else { source.claim?.status.capacity.get(resource) };
            *limit = limit.saturating_add(own);
        }
    }
    freed.assumptions.limits.insert(pool.meta.name.clone(), limits);
    let evicted: Vec<_> = sources.iter().flat_map(|source| cluster.movable_pods(source)).cloned().collect();
    let mut plan = provision(&freed, &[&evicted, pending].concat(), options);

    let mut gains = BTreeMap::<_, i64>::new();
    let changes = evicted.iter().map(|pod| (pod, -1)).chain(plan.placements.iter().map(|each| (&each.pod, 1)));
    changes.for_each(|(pod, change)| *gains.entry((&pod.id.namespace, &pod.owner)).or_default() += change);
    let placed = gains.into_values().map(|gain| usize::try_from(gain).ok()).sum::<Option<usize>>()?;
    withdraw(&mut plan, |each| each.pod.node.is_none());
    plan.unplaced.clear();
    Some((placed, Move::forced(cluster, sources.iter().map(Machine::id).collect(), plan)))
}
