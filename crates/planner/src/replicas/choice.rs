//! Which node a static pool gets next.

use std::collections::BTreeMap;

use dovetail_model::{Cluster, LabelSource, Machine, NewNode, Pool, keys};
use dovetail_solver::{Options, bare_nodes};

/// The cheapest node that the pool's template allows, or why there is none. The caller checks `limits.nodes`.
///
/// It is in `zone` if that is possible. Beyond that a reservation comes first, and then the zone where the pool has
/// the fewest nodes.
pub(crate) fn replica(
    cluster: &Cluster,
    pool: &Pool,
    zone: Option<&str>,
    options: &Options,
) -> Result<NewNode, String> {
    let mut population = BTreeMap::<String, usize>::new();
    let claims = cluster.claims().values().filter(|claim| claim.pool() == Some(&pool.meta.name));
    for claim in claims.filter(|claim| claim.meta.deleting.is_none()) {
        if let Some(zone) = Machine::new(Some(claim), None).label(keys::ZONE) {
            *population.entry(zone.into()).or_default() += 1;
        }
    }
    let rank = |node: &NewNode| {
        let own = node.market.label(keys::ZONE);
        let is_reserved = node.market.label(keys::CAPACITY_TYPE) == Some(keys::RESERVED);
        let neighbours = own.and_then(|own| population.get(own)).copied().unwrap_or(0);
        (zone.is_some() && own != zone, !is_reserved, node.min_values_relaxed, neighbours, node.price)
    };
    bare_nodes(cluster, pool, options)?.into_iter().min_by_key(rank).ok_or_else(|| "nothing is on offer".into())
}
