//! Finds the few selectors that may match a set of labels without trying all of them.

use dovetail_model::{Labels, Selector};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct SelectorIndex<'a> {
    by_label: FxHashMap<(&'a str, &'a str), Vec<usize>>,
    unanchored: Vec<usize>,
}

impl<'a> SelectorIndex<'a> {
    pub(super) fn insert(&mut self, selector: &'a Selector, id: usize) {
        // Charts put labels such as `component=server` on everything, so take the value that is least in use.
        let uses = |key, value| self.by_label.get(&(key, value)).map_or(0, Vec::len);
        let anchor = selector
            .anchors()
            .min_by_key(|anchor| anchor.values.iter().map(|value| uses(&anchor.key, value)).sum::<usize>());
        match anchor {
            Some(anchor) => {
                for value in &anchor.values {
                    self.by_label.entry((&anchor.key, value)).or_default().push(id);
                }
            }
            None => self.unanchored.push(id),
        }
    }

    /// The IDs of the selectors that may match. An ID can appear more than once.
    pub(super) fn candidates(&self, labels: &'a Labels) -> impl Iterator<Item = usize> {
        let anchored = labels.iter().filter_map(|(key, value)| self.by_label.get(&(key.as_str(), value.as_str())));
        anchored.flatten().chain(&self.unanchored).copied()
    }
}
