//! The gauges of what the fleet costs and could save.

use std::collections::BTreeMap;

use dovetail_model::{Bill, Cluster, Price};
use dovetail_planner::Savings;
use prometheus_client::registry::Registry;

use super::series::{Gauge, POOL_LABEL, Series, gauge, gauges, label_set};

pub(super) struct Money {
    cost: Series<Gauge>,
    open: Gauge,
    blocked: Series<Gauge>,
}

impl Money {
    pub(super) fn new(r: &mut Registry) -> Self {
        Self {
            cost: gauges(r, "dovetail_fleet_cost_dollars_per_hour", "The price of the launched machines"),
            open: gauge(r, "dovetail_saving_open_dollars_per_hour", "What consolidation has yet to save"),
            blocked: gauges(r, "dovetail_saving_blocked_dollars_per_hour", "What nodes that must stay would save"),
        }
    }

    pub(super) fn show_costs<'a>(&mut self, by_pool: impl Iterator<Item = (&'a str, Price)>) {
        self.cost.replace(by_pool.map(|(pool, cost)| (label_set(&[(POOL_LABEL, pool)]), cost.per_hour())));
    }

    pub(super) fn show_savings(&mut self, Savings { open, blocked }: &Savings) {
        self.open.set(open.per_hour());
        self.blocked.replace(blocked.iter().map(|(cause, it)| (label_set(&[("cause", cause)]), it.per_hour())));
    }
}

/// The gauges of the whole fleet's bill.
pub(super) struct BillGauges {
    list: Gauge,
    effective: Gauge,
    unused: Gauge,
    used: Series<Gauge>,
}

impl BillGauges {
    pub(super) fn new(r: &mut Registry) -> Self {
        Self {
            list: gauge(r, "dovetail_fleet_list_cost_dollars_per_hour", "The fleet's cost before discounts"),
            effective: gauge(r, "dovetail_fleet_effective_cost_dollars_per_hour", "The fleet's bill"),
            unused: gauge(r, "dovetail_commitment_unused_dollars_per_hour", "What is paid for unused commitments"),
            used: gauges(r, "dovetail_commitment_used_ratio", "The share of a commitment that the fleet uses"),
        }
    }

    pub(super) fn show(&mut self, bill: &Bill) {
        self.list.set(bill.list.per_hour());
        self.effective.set(bill.effective.per_hour());
        self.unused.set(bill.unused.per_hour());
        self.used
            .replace(bill.use_by_name().into_iter().map(|(name, used)| (label_set(&[("commitment", name)]), used)));
    }
}

/// Every pool that exists or still has a claim. A machine is paid for until its claim is released.
pub(super) fn costs_by_pool(cluster: &Cluster) -> BTreeMap<&str, Price> {
    let mut costs: BTreeMap<_, _> = cluster.pools.keys().map(|name| (name.as_str(), Price::ZERO)).collect();
    for (claim, pool) in cluster.machines().filter_map(|machine| machine.claim.zip(machine.pool())) {
        let catalog = cluster.catalogs.get(pool).filter(|_| claim.is_launched());
        let offering = catalog.and_then(|catalog| catalog.offering_of(&claim.meta.labels));
        let cost = costs.entry(pool).or_default();
        *cost = *cost + offering.map_or(Price::ZERO, |offering| offering.price);
    }
    costs
}
