//! A pool's own labels, such as `team In [a, b]`, take one value on each node. A variant is one such choice.

use std::collections::BTreeMap;
use std::rc::Rc;

use dovetail_model::{Labels, Name, Requirement, satisfying_values};

use super::Seller;
use crate::Interner;
use crate::group::Group;

/// Spreading over several keys of many values multiplies variants. Past this many for one ask, the rest are left out.
const MOST_COMBINATIONS: usize = 256;

/// Each distinct set of requirements that some group could be satisfied by. The empty one comes first.
pub(super) fn asks<'a>(groups: &[Group<'a>]) -> Interner<Vec<&'a Requirement>> {
    let of_group = |group: &Group<'a>| {
        let wished = group.wishes.node_term().map_or(&[][..], |term| &term.labels);
        let volumes = group.volumes.filters.iter().filter_map(|filter| filter.0.first()).flat_map(|term| &term.labels);
        let also: Vec<_> = wished.iter().chain(volumes).collect();
        group.pod.needs.nodes.0.iter().map(move |term| term.labels.iter().chain(also.iter().copied()).collect())
    };
    std::iter::once(Vec::new()).chain(groups.iter().flat_map(of_group)).collect()
}

/// The pool's labels under each choice that some ask calls for: every value of a topology key, and one of any other.
pub(super) fn variants(
    seller: &Seller<'_>,
    asks: &Interner<Vec<&Requirement>>,
    topology_keys: &[&str],
) -> Vec<Rc<Labels>> {
    let fixed = seller.pool.node_labels();
    let mut open: BTreeMap<&Name, Vec<&Requirement>> = BTreeMap::new();
    for requirement in &seller.requirements {
        if !seller.catalog.decides(&requirement.key) && !fixed.contains_key(&requirement.key) {
            open.entry(&requirement.key).or_default().push(requirement);
        }
    }
    let mut variants = Interner::default();
    for ask in asks.iter().take(if open.is_empty() { 1 } else { usize::MAX }) {
        let mut combinations = vec![fixed.clone()];
        for (key, own) in &open {
            let requirements: Vec<_> = own.iter().chain(ask.iter().filter(|each| each.key == **key)).copied().collect();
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
