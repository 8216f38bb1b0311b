//! Backs off from moves that failed or did not save, so that a steady workload comes to rest.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, KeepReason, Kind, Name, Price, Resources, Timestamp};
use dovetail_planner::timing::after;
use dovetail_planner::{Move, price_of};

use super::operation::Operation;
use crate::decision::{About, DecisionKind};
use crate::runtime::{Backoff, Context};
use crate::timing::{Delays, POOL_BACKOFF, SAVING_WATCH};

#[derive(Debug, Default)]
pub(super) struct DisruptionBackoff {
    /// By claim.
    pub(super) sources: Backoff<Name>,
    pub(super) pools: Backoff<Name>,
    /// For each move that has ended lately, until when its saving is expected to last.
    watched: Vec<(CostBeforeMove, Timestamp)>,
}

/// What the pools that a move touches cost before it began.
#[derive(Debug, Default)]
pub(super) struct CostBeforeMove(BTreeMap<Name, PoolCost>);

#[derive(Debug, Clone, Default)]
struct PoolCost {
    price: Price,
    requests: Resources,
}

impl CostBeforeMove {
    pub(super) fn of_each(cluster: &Cluster, moves: &[Move]) -> Vec<Self> {
        let costs = if moves.is_empty() { BTreeMap::new() } else { pool_costs(cluster, &BTreeSet::new()) };
        let of = |each: &Move| {
            let sources = each.sources.iter().filter_map(|id| cluster.machine(id)?.pool());
            let pools = sources.chain(each.plan.new_nodes.iter().map(|node| &node.pool));
            Self(pools.map(|pool| (pool.clone(), costs.get(pool).cloned().unwrap_or_default())).collect())
        };
        moves.iter().map(of).collect()
    }

    pub(super) fn pools(&self) -> Vec<Name> {
        self.0.keys().cloned().collect()
    }

    /// Whether the pools cost as much as they did, with about the same asked of them. Where much less is asked,
    /// the load has risen and fallen since, and that is when consolidation is needed most.
    fn is_back(&self, pool_costs: &BTreeMap<&Name, PoolCost>) -> bool {
        let (then, now) = (total(self.0.values()), total(self.0.keys().filter_map(|pool| pool_costs.get(pool))));
        let is_alike = now.requests.exceeds(&then.requests).is_none()
            && then.requests.iter().all(|(resource, amount)| now.requests.get(resource) >= amount - amount / 10);
        then.price > Price::ZERO && now.price >= then.price && is_alike
    }
}

fn total<'a>(pool_costs: impl Iterator<Item = &'a PoolCost>) -> PoolCost {
    pool_costs.fold(PoolCost::default(), |mut sum, cost| {
        sum.price = sum.price + cost.price;
        sum.requests += &cost.requests;
        sum
    })
}

/// By pool, for the machines that are in service and have the pods that they were bought for.
fn pool_costs<'a>(cluster: &'a Cluster, left_out: &BTreeSet<&Name>) -> BTreeMap<&'a Name, PoolCost> {
    let mut pool_costs = BTreeMap::<_, PoolCost>::new();
    for claim in cluster.claims().values().filter(|claim| !left_out.contains(&claim.meta.name)) {
        let machine = cluster.machine_of_claim(claim);
        let is_in_service = machine.is_in_service() && !machine.is_deleting() && claim.planned_pods.is_empty();
        if let Some(pool) = claim.pool().filter(|_| is_in_service) {
            let cost = pool_costs.entry(pool).or_default();
            cost.price = cost.price + price_of(cluster, &machine).unwrap_or_default();
            cluster.movable_pods(&machine).for_each(|pod| cost.requests += &pod.needs.requests);
        }
    }
    pool_costs
}

impl DisruptionBackoff {
    pub(super) fn source_failed(&mut self, claim: &Name, delays: Delays, now: Timestamp) {
        self.sources.fail(claim.clone(), delays, now);
    }

    pub(super) fn pools_failed(&mut self, cx: &mut Context<'_>, pools: Vec<Name>, why: &KeepReason) {
        for pool in pools {
            if let Some(delay) = self.pools.fail(pool.clone(), POOL_BACKOFF, cx.now) {
                cx.emit(
                    About::named(cx.cluster, Kind::NodePool, &pool),
                    DecisionKind::BackingOff { why: why.clone(), delay },
                );
            }
        }
    }

    pub(super) fn watch_saving(&mut self, before: CostBeforeMove, now: Timestamp) {
        self.watched.push((before, after(now, SAVING_WATCH)));
    }

    /// Looks for savings that did not arrive, or did not last.
    pub(super) fn review_savings(&mut self, cx: &mut Context<'_>, moves: &[Operation]) {
        self.watched.retain(|(_, until)| cx.now < *until);
        if self.watched.is_empty() {
            return;
        }
        let costs = pool_costs(cx.cluster, &moves.iter().flat_map(|each| &each.replacements).collect());
        for (before, _) in self.watched.extract_if(.., |(before, _)| before.is_back(&costs)).collect::<Vec<_>>() {
            self.pools_failed(cx, before.pools(), &KeepReason::SavingLost);
        }
    }

    pub(super) fn next_end(&self, now: Timestamp) -> Option<Timestamp> {
        self.sources.next_end(now).into_iter().chain(self.pools.next_end(now)).min()
    }
}
