//! The preferences of a pod that still count as rules.

use std::cmp::Reverse;

use dovetail_model::{AffinityTerm, NodeTerm, SchedulingSpec, Spread, Weighted, keys};

use crate::PreferencePolicy;

/// A set of one pod's wishes, as bits. A pod with more than 32 has the rest share the last.
pub(crate) type WishSet = u32;
pub(crate) const ALL_WISHES: WishSet = WishSet::MAX;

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

/// In the order in which a pod with no place gives them up, which is Karpenter's.
#[derive(Debug, Clone, Default)]
pub(crate) struct Wishes<'a>(Vec<(WishSet, Wish<'a>)>);

impl<'a> Wishes<'a> {
    /// `soft_taints` says whether any pool has one.
    pub(crate) fn of(
        needs: &'a SchedulingSpec,
        policy: PreferencePolicy,
        soft_taints: bool,
        given_up: WishSet,
    ) -> Self {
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
        let bits = (0..).map(|index: u32| 1 << index.min(WishSet::BITS - 1));
        Self(bits.zip(wishes).filter(|(bit, _)| given_up & bit == 0).collect())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Wish<'a>> {
        self.0.iter().map(|(_, wish)| *wish)
    }

    /// The one to give up for want of a place.
    pub(crate) fn first(&self) -> Option<WishSet> {
        self.0.first().map(|(bit, _)| *bit)
    }

    /// The preference that is likeliest to cost money: keeping to separate hosts, then choosing among nodes.
    pub(crate) fn dearest(&self) -> Option<WishSet> {
        let rank = |wish: &Wish| match wish {
            Wish::AntiAffinity(AffinityTerm { key, .. }) | Wish::Spread(Spread { key, .. })
                if key == keys::HOSTNAME =>
            {
                Some(0)
            }
            Wish::Node(_) => Some(1),
            Wish::Affinity(_) | Wish::AntiAffinity(_) | Wish::Spread(_) => Some(2),
            Wish::EarliestTerm | Wish::NoSoftTaints => None,
        };
        self.0.iter().filter_map(|(bit, wish)| Some((rank(wish)?, *bit))).min().map(|(_, bit)| bit)
    }

    /// Preferred node terms are alternatives, so only the heaviest that is left applies.
    pub(crate) fn node_term(&self) -> Option<&'a NodeTerm> {
        self.iter().find_map(|wish| if let Wish::Node(term) = wish { Some(term) } else { None })
    }

    pub(crate) fn wants_earliest_term(&self) -> bool {
        matches!(self.0.first(), Some((_, Wish::EarliestTerm)))
    }

    pub(crate) fn avoids_soft_taints(&self) -> bool {
        matches!(self.0.last(), Some((_, Wish::NoSoftTaints)))
    }
}

fn heaviest_first<T>(terms: &[Weighted<T>]) -> impl Iterator<Item = &T> {
    let mut terms: Vec<_> = terms.iter().collect();
    terms.sort_by_key(|term| Reverse(term.weight));
    terms.into_iter().map(|weighted| &weighted.term)
}
