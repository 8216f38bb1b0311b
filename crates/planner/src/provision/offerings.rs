//! Which offerings a pool or a claim can be launched from.

use std::collections::BTreeSet;

use dovetail_model::{Claim, Cluster, Labels, Limits, OfferingKey, Pool, Timestamp, keys};
use dovetail_solver::{Options, PriceCeilings, pool_types};

use crate::policy::EffectivePolicy;

/// What a claim was launched from or, before that, all that it could be launched from.
pub fn offerings_of(cluster: &Cluster, claim: &Claim) -> Vec<OfferingKey> {
    if claim.is_launched() {
        return offering_of(&claim.meta.labels).into_iter().collect();
    }
    let types = claim.pool().and_then(|pool| cluster.catalogs.get(pool)).into_iter().flat_map(|each| each.types());
    let listings: Vec<_> = claim.requirements().filter(|each| each.key == keys::INSTANCE_TYPE).collect();
    types
        .filter(|each| listings.iter().all(|listing| listing.allows(Some(&each.name))))
        .flat_map(|each| each.offerings.iter().map(move |offering| (each, offering)))
        .filter(|(each, offering)| {
            let layers = [&*offering.labels, &each.labels, &claim.meta.labels];
            claim.requirements().all(|requirement| requirement.matches(&claim.provider_labels().expected(&layers)))
        })
        .map(|(each, offering)| OfferingKey::new(&each.name, &offering.labels))
        .collect()
}

/// The offerings of the claim's pool that these shortages cover. One may stand for a whole zone, or all spot.
pub fn offerings_within(cluster: &Cluster, claim: &Claim, shortages: &[OfferingKey]) -> BTreeSet<OfferingKey> {
    let catalog = claim.pool().and_then(|pool| cluster.catalogs.get(pool));
    let mut covered = BTreeSet::new();
    for shortage in shortages {
        let types = catalog.into_iter().flat_map(|catalog| catalog.types());
        for each in types.filter(|each| shortage.instance_type.is_empty() || each.name == shortage.instance_type) {
            let offerings = each.offerings.iter().map(|offering| OfferingKey::new(&each.name, &offering.labels));
            covered.extend(offerings.filter(|offering| shortage.covers(offering)));
        }
    }
    covered
}

pub fn price_ceilings(cluster: &Cluster, now: Timestamp) -> PriceCeilings {
    let fixed = |pool: &Pool| Some((pool.meta.name.clone(), EffectivePolicy::of(cluster, pool).price_ceiling()?));
    PriceCeilings { fixed_by_pool: cluster.pools.values().filter_map(fixed).collect(), now }
}

pub fn offering_of(labels: &Labels) -> Option<OfferingKey> {
    Some(OfferingKey::new(labels.get(keys::INSTANCE_TYPE)?, labels))
}

/// Whether any instance type meets the pool's requirements, whatever its limits leave.
pub fn has_instance_types(cluster: &Cluster, pool: &Pool, options: &Options) -> bool {
    let mut cluster = cluster.clone();
    cluster.assumptions.only_pool = Some(pool.meta.name.clone());
    cluster.assumptions.limits.insert(pool.meta.name.clone(), Limits::new());
    !pool_types(&cluster, pool, options).is_empty()
}
