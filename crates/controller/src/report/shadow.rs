//! The logs and metrics of a dry run. None has a name of Karpenter's, whose dashboards would add the two up.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{LabelSource, keys};
use dovetail_planner::{Costs, Removed, Shadow};
use prometheus_client::registry::Registry;

use super::money::Money;
use super::series::{Gauge, LabelSet, POOL_LABEL, Series, gauge, gauges, label_set};

pub(crate) struct ShadowReport {
    money: Money,
    planned_cost: Series<Gauge>,
    launches: Series<Gauge>,
    removals: Series<Gauge>,
    evictions: Gauge,
    unplaced: Gauge,
    /// The lines of the last plan, which are not repeated.
    told: BTreeSet<String>,
}

impl ShadowReport {
    pub(crate) fn new(r: &mut Registry) -> Self {
        Self {
            money: Money::new(r),
            planned_cost: gauges(r, "dovetail_dry_run_fleet_cost_dollars_per_hour", "What the fleet would cost"),
            launches: gauges(r, "dovetail_dry_run_launches", "Nodes that would be launched"),
            removals: gauges(r, "dovetail_dry_run_removals", "Nodes that would be removed"),
            evictions: gauge(r, "dovetail_dry_run_evictions", "Pods that would be evicted"),
            unplaced: gauge(r, "dovetail_dry_run_unplaced_pods", "Pending pods that would have no place"),
            told: BTreeSet::new(),
        }
    }

    pub(crate) fn show(&mut self, shadow: &Shadow) {
        let before = std::mem::take(&mut self.told);
        let mut is_news = |line: String| self.told.insert(line.clone()) && !before.contains(&line);
        let (mut launches, mut removals) = (BTreeMap::<LabelSet, f64>::new(), BTreeMap::<LabelSet, f64>::new());
        let mut orders = BTreeMap::<_, usize>::new();
        for (node, reason) in &shadow.launches {
            let instance_type = node.instance_types.first().map_or("", |name| name.as_str());
            let [zone, bought] =
                [keys::ZONE, keys::CAPACITY_TYPE].map(|key| node.market.label(key).unwrap_or_default());
            let labels = [(POOL_LABEL, &*node.pool), ("reason", reason), ("instance_type", instance_type)];
            *launches.entry(label_set(&labels)).or_default() += 1.0;
            *orders.entry((&node.pool, *reason, instance_type, zone, bought, node.price)).or_default() += 1;
        }
        for ((pool, reason, instance_type, zone, bought, price), count) in orders {
            let message = format!("would launch {count} × {bought} {instance_type} in {zone}, at {price} each");
            if is_news(format!("{pool} {reason} {message}")) {
                tracing::info!(kind = "NodePool", object = %pool, reason, "{message}");
            }
        }
        for Removed { claim, node, pool, why } in &shadow.removals {
            *removals.entry(label_set(&[(POOL_LABEL, pool), ("reason", why.as_str())])).or_default() += 1.0;
            let message = format!("would remove node {} as {}", node.as_ref().unwrap_or(claim), why.as_str());
            if is_news(message.clone()) {
                tracing::info!(kind = "NodeClaim", object = %claim, reason = why.as_str(), "{message}");
            }
        }
        let (Costs { today, planned }, Shadow { evictions, unplaced_pods, .. }) = (shadow.total(), shadow);
        let message = format!("the fleet costs {today}, and would cost {planned} after {evictions} evictions");
        if is_news(format!("{message} {unplaced_pods}")) {
            tracing::info!(
                launches = shadow.launches.len(),
                removals = shadow.removals.len(),
                unplaced_pods,
                "{message}"
            );
        }

        self.money.show_costs(shadow.costs.iter().map(|(pool, costs)| (pool.as_str(), costs.today)));
        self.money.show_savings(&shadow.savings);
        let planned = shadow.costs.iter().map(|(pool, it)| (label_set(&[(POOL_LABEL, pool)]), it.planned.per_hour()));
        self.planned_cost.replace(planned);
        self.launches.replace(launches);
        self.removals.replace(removals);
        self.evictions.set(*evictions as f64);
        self.unplaced.set(*unplaced_pods as f64);
    }
}
