//! Which types of which lanes a group's labels, taints and volumes allow, whatever its size.

use std::collections::BTreeSet;

use dovetail_model::{Effect, ExpectedLabels, LabelSource, Name, NodeFilter, NodeTerm, Taint, Toleration, keys};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{Lane, Seller, Supply};
use crate::group::Group;
use crate::topology::{Feeds, Rule, Test, Ties};
use crate::{Interner, MinValuesPolicy};

/// By lane, the types allowed.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Access(pub(crate) Vec<FixedBitSet>);

impl Access {
    /// The lanes that have any.
    pub(crate) fn lanes(&self) -> impl Iterator<Item = (usize, &FixedBitSet)> {
        self.0.iter().enumerate().filter(|(_, types)| !types.is_clear())
    }

    /// A `minValues` on a label of markets, such as zone, that this access falls short of: its key, and how many
    /// values are wanted and found. A claim is fixed to one market, so this counts those that it could have had.
    pub(crate) fn short_of_markets<'s>(
        &self,
        seller: &'s Seller<'_>,
        lanes: &[Lane<'_>],
    ) -> Option<(&'s Name, u32, u32)> {
        seller.min_values().find_map(|(key, wanted)| {
            let open = seller.lanes.clone().filter(|lane| !self.0[*lane].is_clear()).map(|lane| &lanes[lane]);
            let market_labels =
                open.filter(|lane| !lane.setting().varies_by_type(key)).map(|lane| [&*lane.market.labels]);
            let layers: Vec<_> = market_labels.collect();
            let values: BTreeSet<_> =
                layers.iter().map(|layer| ExpectedLabels(layer).label(key).map(Name::from)).collect();
            (1..wanted as usize).contains(&values.len()).then_some((key, wanted, values.len() as u32))
        })
    }
}

/// All of a group that its access depends on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Filter<'a> {
    pub(crate) tolerations: &'a [Toleration],
    pub(crate) avoids_soft_taints: bool,
    pub(crate) nodes: &'a NodeFilter,
    /// The one of `nodes` to meet, and the preferred term.
    pub(crate) terms: Vec<&'a NodeTerm>,
    pub(crate) volumes: Vec<&'a NodeFilter>,
    /// The daemons that it cannot share a host with.
    pub(crate) rivals: Vec<usize>,
    /// If there are any, a new host must run one of these daemons.
    pub(crate) companions: Vec<usize>,
}

impl<'a> Filter<'a> {
    /// `daemon_feeds` are by daemon.
    pub(crate) fn of(group: &Group<'a>, ties: &Ties<'a>, daemon_feeds: &[Feeds]) -> Self {
        let daemons_counted_by = |applies: &dyn Fn(&Rule) -> bool| {
            let counts = |feeds: &Feeds| ties.rules.iter().any(|rule| feeds.contains(&rule.tally) && applies(rule));
            (0..daemon_feeds.len()).filter(|daemon| counts(&daemon_feeds[*daemon])).collect()
        };
        let has_ceiling = |rule: &Rule| ties.host.ceilings.iter().any(|(tally, _)| *tally == rule.tally);
        let needs_daemon = |rule: &Rule| {
            matches!(rule.test, Test::Together { term, first_of: None } if term.key == keys::HOSTNAME)
                && ties.partners.is_empty()
        };
        Self {
            tolerations: &group.pod.needs.tolerations,
            avoids_soft_taints: group.wishes.avoids_soft_taints(),
            nodes: &group.pod.needs.nodes,
            terms: group.wishes.node_term().into_iter().collect(),
            volumes: group.volumes.filters.clone(),
            rivals: daemons_counted_by(&|rule| matches!(rule.test, Test::Apart) && has_ceiling(rule)),
            companions: daemons_counted_by(&needs_daemon),
        }
    }

    pub(crate) fn keep_companions(&self, types: &mut FixedBitSet, lane: &Lane<'_>) {
        if let Some(hosts) =
            self.companions.iter().map(|daemon| lane.daemon_types[*daemon].clone()).reduce(|a, b| &a | &b)
        {
            types.intersect_with(&hosts);
        }
    }

    pub(crate) fn first_untolerated<'t>(&self, taints: impl IntoIterator<Item = &'t Taint>) -> Option<&'t Taint> {
        let matters = |taint: &Taint| self.avoids_soft_taints || taint.effect != Effect::PreferNoSchedule;
        taints.into_iter().find(|taint| matters(taint) && !taint.is_tolerated_by(self.tolerations))
    }
}

/// Groups with different filters often end up with the same access, and are then packed together.
#[derive(Default)]
pub(crate) struct Accesses<'a> {
    pub(crate) distinct: Interner<Access>,
    by_filter: FxHashMap<Filter<'a>, usize>,
}

impl<'a> Accesses<'a> {
    pub(crate) fn of(
        &mut self,
        group: &Group<'a>,
        filter: &Filter<'a>,
        supply: &Supply<'a>,
        policy: MinValuesPolicy,
    ) -> usize {
        let terms = if group.wishes.wants_earliest_term() { &filter.nodes.0[..] } else { &[] };
        for term in terms {
            let mut narrowed = filter.clone();
            narrowed.terms.push(term);
            let access = self.intern(&narrowed, supply, policy);
            let mut on_sale = self.distinct[access].lanes().flat_map(|(lane, types)| supply.lanes[lane].on_sale(types));
            if on_sale.any(|(_, slot)| group.size.fits_in(&slot.room)) {
                return access;
            }
        }
        self.intern(filter, supply, policy)
    }

    fn intern(&mut self, filter: &Filter<'a>, supply: &Supply<'a>, policy: MinValuesPolicy) -> usize {
        if let Some(known) = self.by_filter.get(filter) {
            return *known;
        }
        let mut access = Access(supply.lanes.iter().map(|lane| allowed_types(filter, lane, supply)).collect());
        for seller in supply.pools.iter().filter(|_| policy == MinValuesPolicy::Strict) {
            if access.short_of_markets(seller, &supply.lanes).is_some() {
                access.0[seller.lanes.clone()].iter_mut().for_each(FixedBitSet::clear);
            }
        }
        let (index, _) = self.distinct.insert_full(access);
        self.by_filter.insert(filter.clone(), index);
        index
    }
}

fn allowed_types(filter: &Filter<'_>, lane: &Lane<'_>, supply: &Supply<'_>) -> FixedBitSet {
    let mut types = lane.types.clone();
    if filter.first_untolerated(lane.taints).is_some() {
        types.clear();
        return types;
    }
    for nodes in filter.volumes.iter().chain([&filter.nodes]) {
        supply.matcher.keep_filter(&mut types, lane.setting(), nodes);
    }
    filter.terms.iter().for_each(|term| supply.matcher.keep_term(&mut types, lane.setting(), term));
    filter.rivals.iter().for_each(|daemon| types.difference_with(&lane.daemon_types[*daemon]));
    filter.keep_companions(&mut types, lane);
    types
}
