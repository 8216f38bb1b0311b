//! What the pools can buy, and which of it suits each group.

mod access;
mod bare;
mod lane;
mod matcher;
mod variant;

use std::cmp::Reverse;
use std::ops::Range;

use dovetail_model::{Catalog, Cluster, Daemon, Labels, Market, Name, Pool, Requirement};
use dovetail_model::{is_on_sale_to, satisfying_values};

pub(crate) use access::{Access, Accesses, Filter};
pub use bare::bare_nodes;
pub(crate) use lane::{Lane, Slot, offered};
pub(crate) use matcher::{Matcher, Setting};

use crate::Options;
use crate::group::Group;
use crate::topology::Locales;
use crate::vector::Axes;

pub(crate) struct Supply<'a> {
    /// Those that can launch, heaviest first. Between equal weights, the later name comes first.
    pub(crate) pools: Vec<Seller<'a>>,
    /// In the order of their pools.
    pub(crate) lanes: Vec<Lane<'a>>,
    pub(crate) matcher: Matcher,
}

/// A pool that can launch.
pub(crate) struct Seller<'a> {
    pub(crate) pool: &'a Pool,
    pub(crate) catalog: &'a Catalog,
    /// The catalog's, but for dedicated ones that neither the pool nor a pod asks for.
    pub(crate) markets: Vec<&'a Market>,
    pub(crate) lanes: Range<usize>,
    /// Its requirements, and its labels where the provider decides them too.
    pub(crate) requirements: Vec<Requirement>,
}

impl Seller<'_> {
    /// Its labels, with a value for each requirement of its own that can have one.
    pub(crate) fn likely_labels(&self) -> Labels {
        let value = |key: &Name| {
            let requirements: Vec<_> = self.requirements.iter().filter(|each| each.key == *key).collect();
            Some((key.clone(), satisfying_values(&requirements).into_iter().next()?))
        };
        self.requirements.iter().filter_map(|each| value(&each.key)).chain(self.pool.node_labels()).collect()
    }

    pub(crate) fn min_values(&self) -> impl Iterator<Item = (&Name, u32)> {
        let requirements = self.pool.template.requirements.iter();
        let asked = requirements.filter_map(|each| Some((&each.requirement.key, each.min_values?)));
        asked.filter(|(key, _)| self.catalog.decides(key))
    }
}

/// What a lane needs to know besides its pool.
pub(crate) struct Context<'a, 'c> {
    pub(crate) axes: &'c Axes<'a>,
    pub(crate) daemons: &'a [Daemon],
    pub(crate) options: &'a Options,
}

impl<'a> Supply<'a> {
    pub(crate) fn new(
        cluster: &'a Cluster,
        groups: &[Group<'a>],
        locales: &mut Locales<'a>,
        context: &Context<'a, '_>,
    ) -> Self {
        let mut supply = Self { pools: Vec::new(), lanes: Vec::new(), matcher: Matcher::default() };
        let asks = variant::asks(groups);
        for pool in by_weight(cluster) {
            let Ok(catalog) = cluster.catalog_for(pool) else { continue };
            let decided = pool.template.labels.iter().filter(|(key, _)| catalog.decides(key));
            let requirements = pool.template.requirements.iter().map(|each| each.requirement.clone());
            let requirements: Vec<_> = requirements
                .chain(decided.map(|(key, value)| Requirement::equals(key.clone(), value.clone())))
                .collect();
            let asked = || requirements.iter().chain(asks.iter().flatten().copied());
            let markets = catalog.markets().iter().filter(|market| is_on_sale_to(&market.labels, asked())).collect();
            let start = supply.lanes.len();
            let mut seller = Seller { pool, catalog, markets, lanes: start..start, requirements };
            for labels in variant::variants(&seller, &asks, locales.keys()) {
                for &market in &seller.markets {
                    let whole = Lane::new(supply.pools.len(), &seller, &labels, market, &supply.matcher, context);
                    supply.lanes.extend(whole.into_iter().flat_map(|lane| lane.split(locales)));
                }
            }
            seller.lanes.end = supply.lanes.len();
            supply.pools.push(seller);
        }
        supply
    }

    pub(crate) fn weight(&self, lane: usize) -> i32 {
        self.pools[self.lanes[lane].pool].pool.weight
    }
}

pub(crate) fn by_weight(cluster: &Cluster) -> Vec<&Pool> {
    let mut pools: Vec<_> = cluster.pools.values().rev().collect();
    pools.sort_by_key(|pool| Reverse(pool.weight));
    pools
}
