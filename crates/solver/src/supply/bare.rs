//! Chooses nodes that are launched for no pod in particular, such as those of a static pool.

use dovetail_model::{Cluster, FilterFailure, NewNode, Pool};
use fixedbitset::FixedBitSet;

use super::{AllowedTypes, NodeTemplate};
use crate::engine::Quotas;
use crate::node_request::NodeRequest;
use crate::output::node_for;
use crate::problem::Problem;
use crate::{MinValuesPolicy, Options};

/// The pool's cheapest node in each market that holds its daemons. If no market has one, the error says why. The caller
/// must check the pool's limits.
pub fn bare_nodes(cluster: &Cluster, pool: &Pool, options: &Options) -> Result<Vec<NewNode>, String> {
    let mut alone = cluster.clone();
    alone.assumptions.only_pool = Some(pool.meta.name.clone());
    alone.assumptions.limits.insert(pool.meta.name.clone(), Default::default());
    alone.catalog_for(pool).map_err(|problem| problem.to_string())?;
    let daemons = alone.daemons();
    let problem = Problem::new(&alone, &daemons, &[], options);
    let templates = &problem.supply.templates;
    let Some(launchable) = problem.supply.pools.first().filter(|_| !templates.is_empty()) else {
        return Err("no instance type meets spec.template.spec.requirements".into());
    };
    let allowed_types = AllowedTypes(templates.iter().map(types_with_room).collect());
    if allowed_types.templates().next().is_none() {
        return Err("no instance type that it allows has room for the DaemonSets".into());
    }
    let is_strict = options.min_values == MinValuesPolicy::Strict;
    let few_markets = allowed_types.unmet_market_min_values(launchable, templates);
    if let Some((key, wanted, found)) = few_markets.filter(|_| is_strict) {
        return Err(too_few(key, wanted, found));
    }

    let quotas = Quotas::new(&problem);
    let (mut nodes, mut refusal) = (Vec::new(), None);
    for (template, types) in allowed_types.templates() {
        let request = NodeRequest::sized(&problem, template, types.clone(), problem.axes.zero());
        let Some((cheapest, _)) = request.fitting_offerings(&quotas).next() else { continue };
        let purchase = request.add_fallbacks(&quotas, request.with_min_values(&quotas, cheapest), usize::MAX);
        match request.unmet_min_values(&purchase) {
            Some(FilterFailure::MinValues { key, wanted, found }) if is_strict => {
                refusal = Some(too_few(&key, wanted, found))
            }
            unmet_min_values => {
                nodes.push(node_for(&problem, &purchase, unmet_min_values.is_some() || few_markets.is_some()))
            }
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

fn types_with_room(template: &NodeTemplate<'_>) -> FixedBitSet {
    let mut types = template.types.clone();
    template
        .offerings
        .iter()
        .filter(|offering| offering.is_overfull)
        .for_each(|offering| types.remove(offering.type_index));
    types
}
