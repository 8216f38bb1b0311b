//! Nodes that are bought for no pod, as those of a static pool are.

use dovetail_model::{Cluster, FilterFailure, NewNode, Pool, Resources};
use fixedbitset::FixedBitSet;

use super::{Access, Lane};
use crate::engine::{Ledger, Purchase};
use crate::problem::Problem;
use crate::shortlist::Order;
use crate::{MinValuesPolicy, Options};

/// In each market, the cheapest node of the pool that holds its daemons, or else why there is none in any.
/// The pool's limits are left to the caller.
pub fn bare_nodes(cluster: &Cluster, pool: &Pool, options: &Options) -> Result<Vec<NewNode>, String> {
    let pool = Pool { replicas: None, limits: Default::default(), ..pool.clone() };
    cluster.catalog_for(&pool).map_err(|problem| problem.to_string())?;
    let mut alone = cluster.clone();
    alone.pools = [(pool.meta.name.clone(), pool)].into();
    let daemons = alone.daemons();
    let problem = Problem::new(&alone, &daemons, &[], options);
    let lanes = &problem.supply.lanes;
    let Some(seller) = problem.supply.pools.first().filter(|_| !lanes.is_empty()) else {
        return Err("no instance type meets spec.template.spec.requirements".into());
    };
    let access = Access(lanes.iter().map(roomy_types).collect());
    if access.lanes().next().is_none() {
        return Err("no instance type that it allows has room for the DaemonSets".into());
    }
    let is_strict = options.min_values == MinValuesPolicy::Strict;
    let few_markets = access.short_of_markets(seller, lanes);
    if let Some((key, wanted, found)) = few_markets.filter(|_| is_strict) {
        return Err(too_few(key, wanted, found));
    }

    let ledger = Ledger::new(&problem);
    let (mut nodes, mut refusal) = (Vec::new(), None);
    for (lane, types) in access.lanes() {
        let order = Order::sized(&problem, lane, types.clone(), problem.axes.zero());
        let Some((cheapest, _)) = order.holders(&ledger).next() else { continue };
        let purchase = order.widen(&ledger, order.varied(&ledger, cheapest), usize::MAX);
        match order.shortfall(&purchase) {
            Some(FilterFailure::MinValues { key, wanted, found }) if is_strict => {
                refusal = Some(too_few(&key, wanted, found))
            }
            shortfall => nodes.push(node(&problem, &purchase, shortfall.is_some() || few_markets.is_some())),
        }
    }
    if nodes.is_empty() {
        return Err(refusal.unwrap_or_else(|| "every offering that it allows is out of stock".into()));
    }
    Ok(nodes)
}

fn too_few(key: &str, wanted: u32, found: u32) -> String {
    format!("minValues asks for {wanted} values of {key}, and {found} are on offer")
}

fn roomy_types(lane: &Lane<'_>) -> FixedBitSet {
    let mut types = lane.types.clone();
    lane.slots.iter().filter(|slot| slot.is_overfull).for_each(|slot| types.remove(slot.index));
    types
}

fn node(problem: &Problem<'_>, purchase: &Purchase, min_values_relaxed: bool) -> NewNode {
    let (lane, slot) = (&problem.supply.lanes[purchase.lane], purchase.slot(problem));
    let mut requests = Resources::default();
    lane.daemons_on(slot.index).for_each(|daemon| requests += &problem.daemons[daemon].needs.requests);
    NewNode {
        pool: problem.supply.pools[lane.pool].pool.meta.name.clone(),
        labels: (*lane.labels).clone(),
        market: lane.market.labels.clone(),
        instance_types: purchase.slots.iter().map(|slot| lane.slots[*slot].instance_type.name.clone()).collect(),
        price: slot.price,
        allocatable: slot.instance_type.allocatable.clone(),
        requests,
        min_values_relaxed,
    }
}
