//! Matches a requirement against all of a catalog's types at once.

use std::cell::RefCell;

use dovetail_model::{Catalog, Labels, NodeFilter, NodeTerm, ProviderLabels, Requirement};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

/// The labels that a template's nodes share, whichever type each is.
#[derive(Clone, Copy)]
pub(crate) struct SharedLabels<'s> {
    pub(crate) provider: &'static ProviderLabels,
    pub(crate) catalog: &'s Catalog,
    pub(crate) pool: &'s Labels,
    pub(crate) market: &'s Labels,
}

impl SharedLabels<'_> {
    pub(crate) fn varies_by_type(&self, key: &str) -> bool {
        self.catalog.decides(key, self.provider) && !self.market.contains_key(self.provider.stable(key))
    }
}

/// Pools of several providers can share a catalog, and their aliases may differ.
type CatalogId = (*const Catalog, *const ProviderLabels);

/// Caches the types that match each requirement. A set of types has one bit for each of [`Catalog::types`].
#[derive(Default)]
pub(crate) struct Matcher {
    by_catalog: RefCell<FxHashMap<CatalogId, FxHashMap<Requirement, FixedBitSet>>>,
}

impl Matcher {
    pub(crate) fn keep_requirement(
        &self,
        types: &mut FixedBitSet,
        shared_labels: SharedLabels<'_>,
        requirement: &Requirement,
    ) {
        if !shared_labels.varies_by_type(&requirement.key) {
            if !requirement.matches(&shared_labels.provider.expected(&[shared_labels.market, shared_labels.pool])) {
                types.clear();
            }
            return;
        }
        let mut by_catalog = self.by_catalog.borrow_mut();
        let known = by_catalog.entry((shared_labels.catalog, shared_labels.provider)).or_default();
        if !known.contains_key(requirement) {
            known.insert(requirement.clone(), matching_types(shared_labels, requirement));
        }
        types.intersect_with(&known[requirement]);
    }

    pub(crate) fn keep_term(&self, types: &mut FixedBitSet, shared_labels: SharedLabels<'_>, term: &NodeTerm) {
        if !term.names.iter().all(|requirement| requirement.allows(None)) {
            types.clear();
        }
        term.labels.iter().for_each(|requirement| self.keep_requirement(types, shared_labels, requirement));
    }

    pub(crate) fn keep_filter(&self, types: &mut FixedBitSet, shared_labels: SharedLabels<'_>, filter: &NodeFilter) {
        let before = types.clone();
        types.clear();
        for term in &filter.0 {
            let mut matching = before.clone();
            self.keep_term(&mut matching, shared_labels, term);
            types.union_with(&matching);
        }
    }
}

/// The types that match the requirement. It is evaluated once for each value of the label, not for each type.
fn matching_types(SharedLabels { catalog, provider, .. }: SharedLabels<'_>, requirement: &Requirement) -> FixedBitSet {
    let (types, key) = (catalog.types(), requirement.key.as_str());
    let matches = |index: usize| requirement.matches(&provider.expected(&[&types[index].labels]));
    let mut matching = FixedBitSet::with_capacity(types.len());
    matching.set_range(.., requirement.matches(&provider.expected(&[])));
    // A deprecated alias counts only where the stable label is absent, so the stable label is applied last.
    for holders in catalog.holders(key).filter(|_| provider.stable(key) != key) {
        holders.iter().for_each(|index| matching.set(*index, matches(*index)));
    }
    for holders in catalog.holders(provider.stable(key)) {
        let verdict = matches(holders[0]);
        holders.iter().for_each(|index| matching.set(*index, verdict));
    }
    matching
}
