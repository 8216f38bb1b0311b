//! A cloud decides the labels in the API group of its classes, but a file of instance types may not list them.

use std::collections::BTreeMap;

use dovetail_manifest::Source;
use dovetail_model::{Cluster, Name, Phase, Requirement};

const CAUSE: &str = "the types of --instance-types lack this label";

/// A warning for each requirement of a pool, and each distinct selector of pods, that is on such a label.
pub(super) fn unanswered(cluster: &Cluster, pool_sources: &BTreeMap<Name, Source>) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut selectors: BTreeMap<&Requirement, String> = BTreeMap::new();
    // The file's format is KWOK's, so for KWOK's pools it is the whole truth.
    for (name, pool) in
        cluster.pools.iter().filter(|(_, pool)| !dovetail_kwok::CLASS_KIND.includes(&pool.template.class))
    {
        let Ok(catalog) = cluster.catalog_for(pool) else { continue };
        let (labels, prefix) = (pool.node_labels(), format!("{}/", pool.template.class.group));
        let is_unanswered = |Requirement { key, .. }: &&Requirement| {
            key.starts_with(&prefix) && !catalog.decides(key, pool.provider_labels()) && !labels.contains_key(key)
        };
        let source = pool_sources.get(name).map(|source| format!("{source}: ")).unwrap_or_default();
        for rule in pool.template.requirements.iter().map(|each| &each.requirement).filter(is_unanswered) {
            warnings.push(format!(
                "{source}NodePool {name}: the plan does not enforce {rule}, and may buy types that break it: {CAUSE}"
            ));
        }
        let pods = cluster.pods().values().filter(|pod| pod.phase != Phase::Finished);
        let daemons = cluster.daemon_sets.values().map(|daemon| ("DaemonSet", &daemon.id, &daemon.needs));
        for (kind, id, needs) in daemons.chain(pods.map(|pod| ("Pod", &pod.id, &pod.needs))) {
            for selector in needs.nodes.0.iter().flat_map(|term| &term.labels).filter(is_unanswered) {
                selectors.entry(selector).or_insert_with(|| format!("{kind} {id}"));
            }
        }
    }
    warnings.extend(selectors.into_iter().map(|(selector, first)| {
        format!("{first}, and any other that selects {selector}: the plan cannot tell which types meet that: {CAUSE}")
    }));
    warnings
}
