//! A static pool keeps its size, so each node that goes gets one successor.

use dovetail_model::{Cluster, LabelSource, Machine, Plan, Pool, PoolRequirement, Requirement, Target, keys};
use dovetail_solver::{Candidate, Move, Options};

use super::Found;
use crate::disruption::{EffectivePolicy, KeepReason};
use crate::replicas::replica;

/// Unless `is_live`, the moves are for all waves, each of which gives its share of `limits.nodes` back.
pub(super) fn replace(
    cluster: &Cluster,
    pool: &Pool,
    candidates: &[Candidate],
    most: usize,
    options: &Options,
    is_live: bool,
) -> Found {
    let name = &pool.meta.name;
    let machines: Vec<_> = cluster.machines().filter(|machine| machine.pool() == Some(name)).collect();
    let limit = pool.limits.get(keys::NODES).map_or(usize::MAX, |limit| (*limit).max(0) as usize);
    let replicas = pool.replicas.unwrap_or_default().max(0) as usize;
    let in_service = machines.iter().filter(|it| !it.is_deleting() && !it.is_starting()).count();
    let all_stay = |why: KeepReason| Found {
        moves: Vec::new(),
        holds: candidates.iter().map(|each| (each.machine.clone(), why.clone())).collect(),
    };
    let deletes_first = limit <= replicas;
    if deletes_first && !EffectivePolicy::of(cluster, pool).deletes_first() {
        return all_stay(KeepReason::AtNodeLimit(name.clone()));
    }
    if is_live && (in_service != replicas || machines.iter().any(Machine::is_starting)) {
        return all_stay(KeepReason::Scaling(name.clone()));
    }
    let most = if is_live && !deletes_first { most.min(limit.saturating_sub(machines.len())) } else { most };
    let mut found = Found::default();
    for each in candidates {
        if found.moves.len() == most {
            break;
        }
        match successor(cluster, pool, each, options) {
            // The pool buys it by itself, once the source has gone.
            Ok(step) if deletes_first && is_live => found.moves.push(Move { plan: Plan::default(), ..step }),
            Ok(step) => found.moves.push(step),
            Err(why) => found.holds.push((each.machine.clone(), why)),
        }
    }
    found
}

/// The cheapest node that holds the source's pods, in its zone if the pool still allows that.
fn successor(cluster: &Cluster, pool: &Pool, source: &Candidate, options: &Options) -> Result<Move, KeepReason> {
    let machine = cluster.machine(&source.machine);
    let zone = machine.as_ref().and_then(|machine| machine.label(keys::ZONE));
    let cheapest = replica(cluster, pool, zone, options).map_err(KeepReason::NoReplica)?;
    let all_closed = Options { closed: cluster.machines().map(|machine| machine.id()).collect(), ..options.clone() };
    let zone = cheapest.market.label(keys::ZONE);
    let mut refusal = KeepReason::Queued;
    for (zone, options) in [(zone, &all_closed), (None, &all_closed), (None, options)] {
        let shop = selling_one(cluster, pool, zone);
        let Found { moves, holds } = dovetail_solver::replace(&shop, std::slice::from_ref(source), 1, options).into();
        if let Some(mut step) = moves.into_iter().next() {
            if step.plan.placements.iter().all(|each| each.target != Target::New(0)) {
                step.plan.new_nodes = vec![cheapest.clone()];
            }
            return Ok(step);
        }
        refusal = holds.into_iter().next().map_or(refusal, |(_, why)| why);
    }
    Err(refusal)
}

/// The cluster, with this pool as the only one, and able to launch one node for pods.
fn selling_one(cluster: &Cluster, pool: &Pool, zone: Option<&str>) -> Cluster {
    let claims =
        cluster.claims().values().filter(|it| it.pool() == Some(&pool.meta.name) && it.meta.deleting.is_none());
    let limits = [(keys::NODES.into(), claims.count() as i64 + 1)].into();
    let mut pool = Pool { replicas: None, limits, ..pool.clone() };
    let in_zone = |zone| PoolRequirement { requirement: Requirement::equals(keys::ZONE, zone), min_values: None };
    pool.template.requirements.extend(zone.map(in_zone));
    let mut shop = cluster.clone();
    shop.pools = [(pool.meta.name.clone(), pool)].into();
    shop
}
