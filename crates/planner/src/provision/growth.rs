//! Spare room for a pool that keeps growing. Without it, pods that arrive one by one each get a node of their own.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cluster, Machine, Name, NewNode, ObjectId, Plan, Pod, Resources, SchedulingSpec, SignedDuration};
use dovetail_model::{Target, Timestamp, keys};
use dovetail_solver::{Options, SizeCap, solve};

use super::pods::{audited, provision, with_staying_pods};
use crate::cost::free_room;
use crate::timing::{GROWTH_HORIZON, LONGEST_GROWTH_STEP, SHORTEST_GROWTH_STEP, after, whole_seconds};

/// A purchase is raised to this times the square root of the pool's requests, in CPUs. Small nodes lose room to daemons
/// and large ones stand partly empty, and the sum is least for a size that goes with that root. The next type up adds
/// about half as much again.
const SPARE_PER_ROOT: f64 = 0.6;
/// The pool's average pod is that of this many of its nodes.
const NODES_SAMPLED: usize = 50;
/// A purchase gets this many times as long to fill as the growth so far would take.
const PATIENCE: f64 = 1.5;

/// A pool that keeps growing, and what it buys beyond its pending pods.
struct Growth {
    spare: Resources,
    /// By then, pods should have filled what is bought now.
    until: Timestamp,
}

/// As [`provision`], with larger nodes for the pools that keep growing. No node is launched for spare room alone.
pub fn provision_for_growth(cluster: &Cluster, pods: &[Arc<Pod>], options: &Options, now: Timestamp) -> Plan {
    let cluster = &*with_staying_pods(cluster, now);
    let exact = provision(cluster, pods, options);
    let pools: BTreeSet<_> = exact.new_nodes.iter().map(|node| node.pool.clone()).collect();
    let requests: BTreeMap<_, _> = pools.iter().map(|pool| (pool, requested_cpu(cluster, pool))).collect();
    let of_pool =
        |(pool, cpu): (&&Name, &i64)| Some((Name::clone(pool), Growth::of(cluster, pool, *cpu, &exact, now)?));
    let growing: BTreeMap<_, _> = requests.iter().filter_map(of_pool).collect();
    let mut plan = with_spare_room(cluster, pods, &exact, &growing, options).unwrap_or(exact);
    for NewNode { pool, annotations, .. } in &mut plan.new_nodes {
        annotations.extend(requests.get(&*pool).map(|cpu| (keys::POOL_CPU.into(), cpu.to_string().into())));
        annotations
            .extend(growing.get(pool).map(|growth| (keys::GROWING_UNTIL.into(), growth.until.to_string().into())));
    }
    plan
}

/// For each pool that has grown, until when that was last expected to go on.
pub(crate) fn growth_ends(cluster: &Cluster, now: Timestamp) -> BTreeMap<&Name, Timestamp> {
    let mut ends = BTreeMap::new();
    for (claim, pool) in cluster.claims().values().filter_map(|claim| Some((claim, claim.pool()?))) {
        let until = claim.meta.annotations.get(keys::GROWING_UNTIL).and_then(|text| text.parse::<Timestamp>().ok());
        if let Some(until) = until.filter(|until| *until <= after(now, LONGEST_GROWTH_STEP)) {
            ends.entry(pool).and_modify(|latest: &mut Timestamp| *latest = until.max(*latest)).or_insert(until);
        }
    }
    ends
}

/// Whether the pool has no more free room than growth explains. A node's room counts as far as the pool's mix of CPU
/// and memory can use it, and once it holds an average pod.
pub(crate) fn is_short_of_room(cluster: &Cluster, pool: &Name) -> bool {
    let sample = sample_requests(cluster, pool);
    let usable = |free: Resources| (free.cpu as f64).min(free.memory as f64 * sample.cpu as f64 / sample.memory as f64);
    let free = machines_of(cluster, pool).filter(Machine::is_in_service).map(|it| usable(free_room(cluster, &it)));
    let free: f64 = free.filter(|cpu| *cpu >= sample.cpu as f64 / sample.pods.max(1) as f64).sum();
    free < 2.0 * suitable_purchase(requested_cpu(cluster, pool))
}

/// Solves again, with the spare room added to the requests of one pod in each market that gets a node. `None` if there
/// is none, or if it would change anything but the size of the new nodes.
fn with_spare_room(
    cluster: &Cluster,
    pods: &[Arc<Pod>],
    exact: &Plan,
    growing: &BTreeMap<Name, Growth>,
    options: &Options,
) -> Option<Plan> {
    if pods.iter().any(|pod| cluster.gang_of(pod).is_some()) {
        return None;
    }
    let mut enlarged = BTreeMap::new();
    for (pool, Growth { spare, .. }) in growing.iter().filter(|(_, growth)| growth.spare.cpu > 0) {
        let nodes = exact.new_nodes.iter().zip(exact.pods_by_new_node()).filter(|(node, _)| node.pool == *pool);
        let by_market: BTreeMap<_, _> = nodes.filter_map(|(node, pods)| Some((&node.market, *pods.first()?))).collect();
        let count = by_market.len() as i64;
        for pod in by_market.into_values() {
            let mut needs = SchedulingSpec::clone(&pod.needs);
            needs.requests += &Resources::new(spare.cpu / count, spare.memory / count, spare.pods / count);
            enlarged.insert(&pod.id, (pod, Arc::new(Pod { needs: Arc::new(needs), ..Pod::clone(pod) })));
        }
    }
    enlarged.first_key_value()?;
    let pods: Vec<_> = pods.iter().map(|pod| enlarged.get(&pod.id).map_or(pod, |(_, larger)| larger).clone()).collect();
    let mut plan = solve(cluster, &pods, options);
    for placement in &mut plan.placements {
        let Some((pod, larger)) = enlarged.get(&placement.pod.id) else { continue };
        if let Target::New(index) = placement.target {
            plan.new_nodes[index].requests -= &larger.needs.requests;
            plan.new_nodes[index].requests += &pod.needs.requests;
        }
        placement.pod = Arc::clone(pod);
    }
    let largest = |plan: &Plan| plan.new_nodes.iter().map(|node| node.allocatable.cpu).max().unwrap_or(0);
    let cap = if let SizeCap::Cpus(cpus) = options.size_cap { i64::from(cpus) * 1000 } else { i64::MAX };
    let plan = audited(cluster, plan);
    let is_as_good = pods_by_pool(&plan) == pods_by_pool(exact) && largest(&plan) <= cap.max(largest(exact));
    is_as_good.then(|| Plan { unplaced: exact.unplaced.clone(), ..plan })
}

/// Each placed pod, with the pool of its node if that is new.
fn pods_by_pool(plan: &Plan) -> BTreeSet<(Option<&Name>, &ObjectId)> {
    let pool =
        |target: &Target| if let Target::New(index) = target { Some(&plan.new_nodes[*index].pool) } else { None };
    plan.placements.iter().map(|each| (pool(&each.target), &each.pod.id)).collect()
}

impl Growth {
    fn of(cluster: &Cluster, pool: &Name, requested: i64, plan: &Plan, now: Timestamp) -> Option<Self> {
        let (per_second, mut bought) = (growth(cluster, pool, requested, now)?, Resources::default());
        plan.new_nodes.iter().filter(|node| node.pool == *pool).for_each(|node| bought += &node.requests);
        // Devices decide what such a node costs, and spare CPUs would hold no more of its pods.
        if bought.iter().any(|(resource, _)| resource.contains('/')) {
            return None;
        }
        let suitable = if is_short_of_room(cluster, pool) && !pods_run_alone(cluster, pool) {
            suitable_purchase(requested)
        } else {
            0.0
        };
        let cpu = (suitable - bought.cpu as f64).clamp(0.0, per_second * GROWTH_HORIZON.as_secs_f64());
        let types = plan.new_nodes.iter().filter(|node| node.pool == *pool).map(|node| node.allocatable.cpu as f64);
        let fills_in = SignedDuration::try_from_secs_f64(PATIENCE * (types.sum::<f64>() + cpu) / per_second).ok()?;
        let sample = sample_requests(cluster, pool);
        let part = |amount: i64| (amount as f64 * cpu / sample.cpu.max(1) as f64) as i64;
        Some(Self {
            spare: Resources::new(part(sample.cpu), part(sample.memory), part(sample.pods)),
            until: whole_seconds(after(now, fills_in.clamp(SHORTEST_GROWTH_STEP, LONGEST_GROWTH_STEP))),
        })
    }
}

/// In millicpus a second, if the pool's requests have grown after each of its last two launches for pending pods. The
/// slower step counts, so that one large batch is no trend.
fn growth(cluster: &Cluster, pool: &Name, requested: i64, now: Timestamp) -> Option<f64> {
    let earliest = after(now, LONGEST_GROWTH_STEP * -2);
    let claims = cluster.claims().values().filter(|it| it.meta.created >= earliest && it.pool() == Some(pool));
    let mut launches: Vec<(Timestamp, i64)> = claims
        .filter_map(|claim| Some((claim.meta.created, claim.meta.annotations.get(keys::POOL_CPU)?.parse().ok()?)))
        .collect();
    launches.sort_by_key(|launch| Reverse(*launch));
    let (mut later, mut slowest) = ((now, requested), f64::MAX);
    for _ in 0..2 {
        // A launch whose pods have yet to arrive belongs to the same step.
        let is_earlier =
            |(time, cpu): &&(Timestamp, i64)| later.0.duration_since(*time) >= SHORTEST_GROWTH_STEP && *cpu != later.1;
        let earlier = *launches.iter().find(is_earlier)?;
        let span = Some(later.0.duration_since(earlier.0)).filter(|span| *span <= LONGEST_GROWTH_STEP)?;
        slowest = slowest.min((later.1 as f64 - earlier.1 as f64) / span.as_secs_f64());
        later = earlier;
    }
    (slowest > 0.0).then_some(slowest)
}

/// In millicpus, as `requested` is.
fn suitable_purchase(requested: i64) -> f64 {
    SPARE_PER_ROOT * (requested.max(0) as f64 * 1000.0).sqrt()
}

fn requested_cpu(cluster: &Cluster, pool: &Name) -> i64 {
    let requests = machines_of(cluster, pool).filter_map(|it| cluster.requests_on(it.node_name()?));
    requests.fold(0, |sum, requests| sum.saturating_add(requests.cpu))
}

/// Whether most of the pool's pods keep their replicas off their node, so that spare room would stay unused.
fn pods_run_alone(cluster: &Cluster, pool: &Name) -> bool {
    let runs_alone = |pod: &&Arc<Pod>| {
        !pod.needs.host_ports.is_empty() || pod.needs.anti_affinity.iter().any(|term| term.key == keys::HOSTNAME)
    };
    let pods = machines_of(cluster, pool).take(NODES_SAMPLED).flat_map(|it| cluster.movable_pods(&it));
    let (alone, others): (Vec<_>, Vec<_>) = pods.partition(runs_alone);
    alone.len() > others.len()
}

fn sample_requests(cluster: &Cluster, pool: &Name) -> Resources {
    let (nodes, mut sum) = (machines_of(cluster, pool).take(NODES_SAMPLED), Resources::default());
    nodes.flat_map(|it| cluster.movable_pods(&it)).for_each(|pod| sum += &pod.needs.requests);
    sum
}

fn machines_of<'a>(cluster: &'a Cluster, pool: &Name) -> impl Iterator<Item = Machine<'a>> {
    cluster.machines().filter(move |it| it.pool() == Some(pool) && !it.is_deleting())
}
