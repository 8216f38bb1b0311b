//! A pool's own labels, such as `team In [a, b]`, take one value on each node. A variant is one such choice.

use std::collections::BTreeMap;
use std::rc::Rc;

use dovetail_model::{Labels, Name, Requirement, satisfying_values};

use super::LaunchablePool;
use crate::Interner;
use crate::group::Group;

/// Spreading over several keys with many values multiplies the variants. Each requirement set gets at most this many.
const MOST_COMBINATIONS: usize = 256;

/// The distinct sets of node requirements that would satisfy some group. The empty set comes first.
pub(super) fn requirement_sets<'a>(groups: &[Group<'a>]) -> Interner<Vec<&'a Requirement>> {
    let of_group = |group: &Group<'a>| {
        let preferred = group.preferences.node_term().map_or(&[][..], |term| &term.labels);
        let volumes = group.volumes.filters.iter().filter_map(|filter| filter.0.first()).flat_map(|term| &term.labels);
        let also: Vec<_> = preferred.iter().chain(volumes).collect();
        group.pod.needs.nodes.0.iter().map(move |term| term.labels.iter().chain(also.iter().copied()).collect())
    };
    std::iter::once(Vec::new()).chain(groups.iter().flat_map(of_group)).collect()
}

/// The pool's labels in each variant that a requirement set needs. A topology key takes every allowed value, and any
/// other key takes the first.
pub(super) fn variants(
    launchable: &LaunchablePool<'_>,
    requirement_sets: &Interner<Vec<&Requirement>>,
    topology_keys: &[&str],
) -> Vec<Rc<Labels>> {
    let fixed = launchable.pool.node_labels();
    let mut unset: BTreeMap<&Name, Vec<&Requirement>> = BTreeMap::new();
    for requirement in &launchable.requirements {
        if !launchable.catalog.decides(&requirement.key, launchable.pool.provider_labels())
            && !fixed.contains_key(&requirement.key)
        {
            unset.entry(&requirement.key).or_default().push(requirement);
        }
    }
    let mut variants = Interner::default();
    for requirement_set in requirement_sets.iter().take(if unset.is_empty() { 1 } else { usize::MAX }) {
        let mut combinations = vec![fixed.clone()];
        for (key, own) in &unset {
            let requirements: Vec<_> =
                own.iter().chain(requirement_set.iter().filter(|each| each.key == **key)).copied().collect();
            if requirements.iter().all(|requirement| requirement.allows(None)) {
                continue;
            }
            let mut values = satisfying_values(&requirements);
            values.truncate(if topology_keys.contains(&key.as_str()) { usize::MAX } else { 1 });
            let with = |labels: &Labels, value: &Name| {
                labels.clone().into_iter().chain([((*key).clone(), value.clone())]).collect()
            };
            let product = combinations.iter().flat_map(|labels| values.iter().map(|value| with(labels, value)));
            combinations = product.take(MOST_COMBINATIONS).collect();
        }
        variants.extend(combinations);
    }
    variants.into_iter().map(Rc::new).collect()
}
