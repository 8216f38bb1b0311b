//! The gauges of each pool's limits, budgets and rollout.

use std::collections::BTreeMap;

use dovetail_model::{Allowance, Cluster, DisruptionReason, Timestamp, keys};
use dovetail_planner::{Rollout, allowance, is_expired};
use prometheus_client::registry::Registry;

use crate::report::series::{Gauge, LabelSet, POOL_LABEL, Series, gauges, in_units, label_set, resource_type};

pub(super) struct PoolGauges {
    usage: Series<Gauge>,
    limit: Series<Gauge>,
    allowed_disruptions: Series<Gauge>,
    consuming_budgets: Series<Gauge>,
    halted_rollouts: Series<Gauge>,
    expired_claims: Series<Gauge>,
}

impl PoolGauges {
    pub(super) fn new(r: &mut Registry) -> Self {
        Self {
            usage: gauges(r, "karpenter_nodepools_usage", "What a pool counts against its limits"),
            limit: gauges(r, "karpenter_nodepools_limit", "A pool's limits"),
            allowed_disruptions: gauges(r, "karpenter_nodepools_allowed_disruptions", "What a pool's budgets allow"),
            consuming_budgets: gauges(r, "karpenter_nodepools_nodes_consuming_budgets", "Nodes that hold a budget"),
            halted_rollouts: gauges(r, "dovetail_rollout_halted", "1 while a pool's rollout is halted"),
            expired_claims: gauges(r, "dovetail_nodeclaims_expired", "NodeClaims past their expiry, and not deleted"),
        }
    }

    pub(super) fn measure(&mut self, cluster: &Cluster, now: Timestamp) {
        let usage = cluster.pool_usage();
        let (mut used, mut limits) = (Vec::new(), Vec::new());
        for (name, pool) in &cluster.pools {
            let total = usage.get(name).cloned().unwrap_or_default();
            let always = [keys::CPU, keys::MEMORY, keys::PODS, keys::NODES].into_iter();
            let resources =
                always.chain(pool.limits.keys().map(|key| key.as_str())).chain(total.iter().map(|each| each.0));
            used.extend(resources.map(|resource| pool_resource(name, resource, total.get(resource))));
            limits.extend(pool.limits.iter().map(|(resource, limit)| pool_resource(name, resource, *limit)));
        }
        self.usage.replace(used);
        self.limit.replace(limits);

        let allowances = allowances(cluster, now);
        let budget = |it: &Allowance| it.budget.min(i32::MAX as usize) as f64;
        self.allowed_disruptions.replace(allowances.iter().map(|(labels, it)| (labels.clone(), budget(it))));
        self.consuming_budgets.replace(allowances.into_iter().map(|(labels, it)| (labels, it.used as f64)));
        self.halted_rollouts.replace(halted_rollouts(cluster));
        self.expired_claims.replace(expired_claims(cluster, now));
    }
}

/// 1 for each pool whose rollout is halted, and 0 for the others.
fn halted_rollouts(cluster: &Cluster) -> impl Iterator<Item = (LabelSet, f64)> {
    cluster.pools.iter().map(|(name, pool)| {
        let reason = Rollout::of(cluster, pool).and_then(|rollout| Some(format!("{:?}", rollout.halt()?.reason)));
        let labels = label_set(&[(POOL_LABEL, name), ("reason", reason.as_deref().unwrap_or_default())]);
        (labels, f64::from(reason.is_some()))
    })
}

/// The number for each pool, which is 0 for most.
fn expired_claims(cluster: &Cluster, now: Timestamp) -> impl Iterator<Item = (LabelSet, f64)> {
    let mut counts: BTreeMap<_, _> = cluster.pools.keys().map(|pool| (pool, 0.0)).collect();
    for pool in cluster.claims().values().filter(|claim| is_expired(claim, now)).filter_map(|claim| claim.pool()) {
        *counts.entry(pool).or_default() += 1.0;
    }
    counts.into_iter().map(|(pool, count)| (label_set(&[(POOL_LABEL, pool)]), count))
}

/// By pool and reason. Karpenter 1.14 capitalizes the reason and 1.15 does not, so each comes in both spellings.
fn allowances(cluster: &Cluster, now: Timestamp) -> Vec<(LabelSet, Allowance)> {
    let mut by_pool = BTreeMap::<_, Vec<_>>::new();
    cluster.machines().for_each(|machine| by_pool.entry(machine.pool()).or_default().push(machine));
    let mut series = Vec::new();
    for (name, pool) in &cluster.pools {
        for reason in DisruptionReason::ALL {
            let machines = by_pool.get(&Some(name)).into_iter().flatten().copied();
            let allowance = allowance(pool, machines, reason, now);
            let spellings = [reason.as_str(), &reason.as_str().to_lowercase()];
            series.extend(spellings.map(|reason| (label_set(&[(POOL_LABEL, name), ("reason", reason)]), allowance)));
        }
    }
    series
}

fn pool_resource(pool: &str, resource: &str, amount: i64) -> (LabelSet, f64) {
    (label_set(&[("resource_type", &resource_type(resource)), (POOL_LABEL, pool)]), in_units(resource, amount))
}
