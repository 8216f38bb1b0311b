//! The preferences of a pod that still count as rules.

use std::cmp::Reverse;

use dovetail_model::{AffinityTerm, Needs, NodeTerm, Spread, Weighted};

use crate::PreferencePolicy;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Wish<'a> {
    /// A new node meets the earliest of the required node terms that can be met, and not just any of them.
    EarliestTerm,
    Affinity(&'a AffinityTerm),
    AntiAffinity(&'a AffinityTerm),
    Node(&'a NodeTerm),
    Spread(&'a Spread),
    /// A new node has no `PreferNoSchedule` taint that the pod does not tolerate.
    NoSoftTaints,
}

/// In the order in which they are given up, which is Karpenter's.
#[derive(Debug, Clone, Default)]
pub(crate) struct Wishes<'a>(pub(crate) Vec<Wish<'a>>);

impl<'a> Wishes<'a> {
    /// What is left after giving up `given_up` of them. `soft_taints` says whether any pool has one.
    pub(crate) fn of(needs: &'a Needs, policy: PreferencePolicy, soft_taints: bool, given_up: u8) -> Self {
        let mut wishes = Vec::new();
        wishes.extend((needs.nodes.0.len() > 1).then_some(Wish::EarliestTerm));
        if policy != PreferencePolicy::Ignore {
            let preferences = &needs.preferences;
            wishes.extend(heaviest_first(&preferences.affinity).map(Wish::Affinity));
            wishes.extend(heaviest_first(&preferences.anti_affinity).map(Wish::AntiAffinity));
            wishes.extend(heaviest_first(&preferences.nodes).map(Wish::Node));
            wishes.extend(preferences.spread.iter().map(Wish::Spread));
        }
        wishes.extend(soft_taints.then_some(Wish::NoSoftTaints));
        let given_up = if given_up == u8::MAX { wishes.len() } else { wishes.len().min(given_up.into()) };
        wishes.drain(..given_up);
        Self(wishes)
    }

    /// Preferred node terms are alternatives, so only the heaviest that is left applies.
    pub(crate) fn node_term(&self) -> Option<&'a NodeTerm> {
        self.0.iter().find_map(|wish| if let Wish::Node(term) = wish { Some(*term) } else { None })
    }

    pub(crate) fn wants_earliest_term(&self) -> bool {
        matches!(self.0.first(), Some(Wish::EarliestTerm))
    }

    pub(crate) fn avoids_soft_taints(&self) -> bool {
        matches!(self.0.last(), Some(Wish::NoSoftTaints))
    }

    /// Whether any is one that the policy `Ignore` would drop.
    pub(crate) fn has_preferences(&self) -> bool {
        self.0.iter().any(|wish| !matches!(wish, Wish::EarliestTerm | Wish::NoSoftTaints))
    }
}

fn heaviest_first<T>(terms: &[Weighted<T>]) -> impl Iterator<Item = &T> {
    let mut terms: Vec<_> = terms.iter().collect();
    terms.sort_by_key(|term| Reverse(term.weight));
    terms.into_iter().map(|weighted| &weighted.term)
}
