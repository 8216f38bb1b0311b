//! A static pool keeps its size, so each node that it removes gets exactly one replacement.

use dovetail_model::{
    Blocker, Cluster, DoNotDisrupt, KeepReason, LabelSource, Machine, ObjectId, Pool, Price, Target, WorkloadHold, keys,
};
use dovetail_solver::{Candidate, Move, Options, Repacking};

use crate::policy::EffectivePolicy;
use crate::provision::{next_replica, node_limit, provision};
use crate::settings::Gates;

/// A static pool at its `limits.nodes` has no room for a replacement. It launches one once the source has gone.
pub(super) fn is_at_node_limit(pool: &Pool) -> bool {
    pool.replicas.is_some_and(|replicas| node_limit(&pool.limits) <= replicas.max(0) as usize)
}

/// How many more nodes a static pool's limit allows. Those that are being deleted count too.
pub(super) fn free_places(cluster: &Cluster, pool: &Pool) -> usize {
    let nodes = cluster.machines().filter(|machine| machine.pool() == Some(&pool.meta.name)).count();
    node_limit(cluster.limits_of(pool)).saturating_sub(nodes)
}

/// A machine that goes whatever that costs.
pub(super) fn source(cluster: &Cluster, machine: &Machine<'_>) -> Candidate {
    let price = cluster.cost_of(machine).unwrap_or_default();
    Candidate {
        machine: machine.id(),
        price,
        eviction_weight: 0.0,
        lasting_share: 1.0,
        ignores_spot_gate: true,
        lost_work: Price::ZERO,
        replaceable: true,
    }
}

pub(super) fn replace_static(
    cluster: &Cluster,
    pool: &Pool,
    sources: &[Candidate],
    most: usize,
    options: &Options,
    gates: Gates,
) -> Repacking {
    let (name, mut found) = (&pool.meta.name, Repacking::default());
    let deletes_first = is_at_node_limit(pool);
    if deletes_first && !EffectivePolicy::of(cluster, pool).deletes_first(gates.terminate_first) {
        found.kept.extend(sources.iter().map(|each| (each.machine.clone(), KeepReason::AtNodeLimit(name.clone()))));
        return found;
    }
    let most = if deletes_first { most } else { most.min(free_places(cluster, pool)) };
    for source in sources {
        if found.moves.len() == most {
            break;
        }
        let hold = cluster.machine(&source.machine).filter(|_| deletes_first).and_then(|it| waits_for(cluster, &it));
        match hold.map_or_else(|| replace_one(cluster, pool, source, options), Err) {
            Ok(each) => found.moves.push(each),
            Err(why) => found.kept.push((source.machine.clone(), why)),
        }
    }
    found
}

/// Why the machine would outlast its drain, and so keep its replacement from being launched.
pub(super) fn waits_for(cluster: &Cluster, machine: &Machine<'_>) -> Option<KeepReason> {
    let pod = cluster.pods_on(machine.node_name()?).find(|pod| pod.is_assumed_to_stay)?;
    let is_work = pod.do_not_disrupt != DoNotDisrupt::Always;
    Some(match (pod.id.clone(), &pod.owner) {
        (pod, _) if !is_work => KeepReason::Blocked(Blocker::PodProtected { pod, until: None }),
        (pod, None) => KeepReason::Workload(WorkloadHold::NoController(pod)),
        (pod, Some(_)) => KeepReason::Workload(WorkloadHold::RunsToCompletion(pod)),
    })
}

/// The move to the cheapest node that holds the source's pods, in the source's zone if the pool still allows that.
pub(super) fn replace_one(
    cluster: &Cluster,
    pool: &Pool,
    source: &Candidate,
    options: &Options,
) -> Result<Move, KeepReason> {
    let (name, machine) = (&pool.meta.name, cluster.machine(&source.machine));
    let zone = machine.as_ref().and_then(|machine| machine.label(keys::ZONE));
    let cheapest = next_replica(cluster, pool, zone, options).map_err(KeepReason::NoReplica)?;
    let all_closed = Options { closed: cluster.machines().map(|machine| machine.id()).collect(), ..options.clone() };
    let mut one_more = cluster.clone();
    let nodes = cluster.claims().values().filter(|it| it.pool() == Some(name) && it.meta.deleting.is_none()).count();
    one_more.assumptions.only_pool = Some(name.clone());
    one_more.assumptions.limits.insert(name.clone(), [(keys::NODES.into(), nodes as i64 + 1)].into());
    let mut why = KeepReason::AwaitsWave;
    for (zone, options) in [(cheapest.market.get(keys::ZONE), &all_closed), (None, &all_closed), (None, options)] {
        one_more.assumptions.only_zone = zone.cloned();
        let Repacking { moves, kept } = dovetail_solver::replace(&one_more, std::slice::from_ref(source), 1, options);
        if let Some(mut each) = moves.into_iter().next() {
            if each.plan.placements.iter().all(|placement| placement.target != Target::New(0)) {
                each.plan.new_nodes = vec![cheapest.clone()];
                each.after = cluster.cost_of_new(&each.plan.new_nodes);
            }
            return rival(cluster, &each, options).map_or(Ok(each), |pod| Err(KeepReason::RoomContested(pod)));
        }
        why = kept.into_iter().next().map_or(why, |(_, why)| why);
    }
    Err(why)
}

/// A pending pod that would bind to the replacement first, and leave too little room for the source's pods.
fn rival(cluster: &Cluster, each: &Move, options: &Options) -> Option<ObjectId> {
    let (mut node, mut grown) = (each.plan.new_nodes.first()?.clone(), cluster.clone());
    let pending: Vec<_> = cluster.unbound_pods().filter(|pod| cluster.is_provisionable(pod)).cloned().collect();
    let replacement = Target::Existing(grown.assume_launched(&node));
    let mut rivals = provision(&grown, &pending, options).placements.into_iter().filter(|it| it.target == replacement);
    let last = rivals.find(|it| {
        node.requests += &it.pod.needs.requests;
        node.requests.exceeds(&node.allocatable).is_some()
    });
    last.map(|it| it.pod.id.clone())
}
