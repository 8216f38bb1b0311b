//! What a node costs, what disturbing its pods costs, and how the policy `Balanced` weighs the two.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Cluster, ConsolidationPolicy, DisruptionReason, Machine, Name, Pod, Price};
use dovetail_solver::Move;

/// The least share of a pool's price that a move must save for each share of the pool that it disturbs.
const BALANCED_SCORE: f64 = 0.5;

/// The price of the offering that a managed machine was bought from.
pub fn price_of(cluster: &Cluster, machine: &Machine<'_>) -> Option<Price> {
    let catalog = cluster.catalogs.get(machine.pool()?)?;
    let metas = machine.node.map(|node| &node.meta).into_iter().chain(machine.claim.map(|claim| &claim.meta));
    let offering = metas.filter_map(|meta| catalog.offering_of(&meta.labels)).next()?;
    (!offering.awaits_price).then_some(offering.price)
}

/// The reason whose budgets cover consolidating the machine. Pods that cost nothing leave it empty.
pub fn budget_reason(cluster: &Cluster, machine: &Machine<'_>) -> DisruptionReason {
    if movable_pods(cluster, machine).all(|pod| pod_cost(pod) == 0.0) {
        DisruptionReason::Empty
    } else {
        DisruptionReason::Underutilized
    }
}

pub(super) fn movable_pods<'a>(
    cluster: &'a Cluster,
    machine: &Machine<'a>,
) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
    machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node)).filter(|pod| pod.is_movable())
}

/// Karpenter's disruption cost, in which an ordinary pod is 1.
pub(crate) fn pod_cost(pod: &Pod) -> f64 {
    (1.0 + f64::from(pod.deletion_cost) / f64::from(1 << 27) + f64::from(pod.priority) / f64::from(1 << 25))
        .clamp(0.0, 10.0)
}

#[derive(Debug, Clone, Copy, Default)]
struct Stake {
    price: f64,
    disruption: f64,
}

/// The totals of each pool whose policy is `Balanced`.
pub(crate) struct Balance<'a> {
    cluster: &'a Cluster,
    pools: BTreeMap<&'a Name, Stake>,
}

impl<'a> Balance<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, pools: stakes(cluster, cluster.machines().filter(|machine| !machine.is_deleting())) }
    }

    /// A pool that the move disturbs more than it repays. Pools share the saving by what their sources cost.
    pub(crate) fn objector(&self, step: &Move) -> Option<&'a Name> {
        let cluster = self.cluster;
        let sources = || step.sources.iter().filter_map(|id| cluster.machine(id));
        if self.pools.is_empty() || sources().all(|each| budget_reason(cluster, &each) == DisruptionReason::Empty) {
            return None;
        }
        let saved = step.saving().per_hour() / step.before.per_hour();
        stakes(cluster, sources()).into_iter().find_map(|(pool, moved)| {
            let whole = self.pools.get(pool)?;
            let repays = saved * moved.price / whole.price >= BALANCED_SCORE * moved.disruption / whole.disruption;
            (!repays).then_some(pool)
        })
    }
}

fn stakes<'a>(cluster: &'a Cluster, machines: impl Iterator<Item = Machine<'a>>) -> BTreeMap<&'a Name, Stake> {
    let is_balanced = |pool: &&Name| {
        cluster.pools.get(*pool).is_some_and(|pool| pool.disruption.policy == ConsolidationPolicy::Balanced)
    };
    let mut stakes = BTreeMap::<_, Stake>::new();
    for machine in machines {
        if let Some(pool) = machine.pool().filter(is_balanced) {
            let stake = stakes.entry(pool).or_default();
            stake.price += price_of(cluster, &machine).unwrap_or_default().per_hour();
            stake.disruption += 1.0 + movable_pods(cluster, &machine).map(|pod| pod_cost(pod)).sum::<f64>();
        }
    }
    stakes
}
