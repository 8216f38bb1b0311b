use std::collections::BTreeMap;
use std::rc::Rc;

use dovetail_model::{
    Catalog, ExpectedLabels, InstanceType, LabelSource, Labels, Market, OfferingKey, Price, Resources,
};
use dovetail_model::{Taint, first_untolerated, keys};
use fixedbitset::FixedBitSet;

use super::matcher::{Matcher, Setting};
use super::{Context, Seller};
use crate::topology::Locales;
use crate::vector::Vector;

/// Would-be nodes that differ only in their type: one pool, one variant, one market, one locale.
/// A claim's fallback types all come from its lane.
#[derive(Clone)]
pub(crate) struct Lane<'a> {
    pub(crate) pool: usize,
    pub(crate) catalog: &'a Catalog,
    pub(crate) taints: &'a [Taint],
    pub(crate) labels: Rc<Labels>,
    pub(crate) market: &'a Market,
    pub(crate) locale: usize,
    /// The types of `slots`.
    pub(crate) types: FixedBitSet,
    /// Cheapest first.
    pub(crate) slots: Vec<Slot<'a>>,
    /// By daemon: the types that it runs on.
    pub(crate) daemon_types: Vec<FixedBitSet>,
}

/// A type in a lane.
#[derive(Clone)]
pub(crate) struct Slot<'a> {
    pub(crate) instance_type: &'a InstanceType,
    /// Its index in the catalog.
    pub(crate) index: usize,
    pub(crate) price: Price,
    /// What its daemons leave for pods.
    pub(crate) room: Vector,
    /// Its daemons alone ask for more than it has, so it has no room.
    pub(crate) is_overfull: bool,
    pub(crate) cpus: u32,
    pub(crate) in_stock: bool,
    pub(crate) reserved: Option<u32>,
}

impl<'a> Lane<'a> {
    /// `None` if the pool's requirements leave nothing of the market.
    pub(super) fn new(
        pool: usize,
        seller: &Seller<'a>,
        labels: &Rc<Labels>,
        market: &'a Market,
        matcher: &Matcher,
        context: &Context<'a, '_>,
    ) -> Option<Self> {
        let catalog = seller.catalog;
        let setting = Setting { catalog, pool: labels, market: &market.labels };
        let mut types = offered(catalog, market);
        seller.requirements.iter().for_each(|requirement| matcher.keep_requirement(&mut types, setting, requirement));
        if types.is_clear() {
            return None;
        }
        let taints = &seller.pool.template.taints;
        let daemon_types = context.daemons.iter().map(|daemon| {
            let mut hosts = types.clone();
            match first_untolerated(taints, &daemon.needs.tolerations) {
                Some(_) => hosts.clear(),
                None => matcher.keep_filter(&mut hosts, setting, &daemon.needs.nodes),
            }
            hosts
        });
        let daemon_types = daemon_types.collect();
        let mut lane = Self {
            pool,
            catalog,
            taints,
            labels: labels.clone(),
            market,
            locale: 0,
            types,
            slots: Vec::new(),
            daemon_types,
        };
        lane.slots = lane.stock(context);
        Some(lane)
    }

    fn stock(&self, context: &Context<'a, '_>) -> Vec<Slot<'a>> {
        let options = context.options;
        let slot = |offer: &dovetail_model::Offer| {
            let instance_type = &self.catalog.types()[offer.instance_type];
            let mut overhead = Resources::default();
            self.daemons_on(offer.instance_type).for_each(|daemon| overhead += &context.daemons[daemon].needs.requests);
            let is_overfull = overhead.exceeds(&instance_type.allocatable).is_some();
            let room = if is_overfull {
                context.axes.zero()
            } else {
                context.axes.room(&instance_type.allocatable, &overhead)
            };
            let backing_off = !options.out_of_stock.is_empty()
                && options.out_of_stock.contains(&OfferingKey::new(&instance_type.name, &self.market.labels));
            Slot {
                instance_type,
                index: offer.instance_type,
                price: offer.price,
                room,
                is_overfull,
                cpus: u32::try_from(instance_type.capacity.cpu.saturating_add(500) / 1000).unwrap_or(u32::MAX),
                in_stock: offer.available && !backing_off && (offer.reserved.is_none() || options.use_reservations),
                reserved: offer.reserved,
            }
        };
        self.market.offers.iter().filter(|offer| self.types.contains(offer.instance_type)).map(slot).collect()
    }

    /// One lane for each locale. There are several only if pods spread over a label of types, such as architecture.
    pub(super) fn split(mut self, locales: &mut Locales<'_>) -> Vec<Self> {
        if !locales.keys().iter().any(|key| self.setting().varies_by_type(key)) {
            self.locale = locales.locate(&ExpectedLabels(&[&self.market.labels, &self.labels]));
            return vec![self];
        }
        let mut by_locale: BTreeMap<usize, Vec<Slot>> = BTreeMap::new();
        for slot in std::mem::take(&mut self.slots) {
            by_locale.entry(locales.locate(&ExpectedLabels(&self.layers(&slot)))).or_default().push(slot);
        }
        let lane = |(locale, slots): (usize, Vec<Slot<'a>>)| {
            let mut types = FixedBitSet::with_capacity(self.types.len());
            types.extend(slots.iter().map(|slot| slot.index));
            Self { locale, types, slots, ..self.clone() }
        };
        by_locale.into_iter().map(lane).collect()
    }

    pub(crate) fn setting(&self) -> Setting<'_> {
        Setting { catalog: self.catalog, pool: &self.labels, market: &self.market.labels }
    }

    /// The labels of a node of this slot, for [`ExpectedLabels`].
    pub(crate) fn layers<'s>(&'s self, slot: &Slot<'s>) -> [&'s Labels; 3] {
        [&self.market.labels, &slot.instance_type.labels, &self.labels]
    }

    pub(crate) fn daemons_on(&self, type_index: usize) -> impl Iterator<Item = usize> {
        (0..self.daemon_types.len()).filter(move |daemon| self.daemon_types[*daemon].contains(type_index))
    }

    /// The slots of `types` that are in stock, with their indexes, cheapest first.
    pub(crate) fn on_sale(&self, types: &FixedBitSet) -> impl Iterator<Item = (usize, &Slot<'a>)> {
        self.slots.iter().enumerate().filter(|(_, slot)| slot.in_stock && types.contains(slot.index))
    }

    pub(crate) fn is_spot(&self) -> bool {
        self.market.labels.label(keys::CAPACITY_TYPE) == Some(keys::SPOT)
    }

    /// How many other types a claim lists besides the one that it is planned on.
    pub(crate) fn fallbacks_wanted(&self) -> usize {
        match self.market.labels.label(keys::CAPACITY_TYPE) {
            Some(keys::SPOT) => 15,
            // Each listed type would hold a place in its reservation.
            Some(keys::RESERVED) => 0,
            _ => 5,
        }
    }
}

pub(crate) fn offered(catalog: &Catalog, market: &Market) -> FixedBitSet {
    let mut types = FixedBitSet::with_capacity(catalog.types().len());
    types.extend(market.offers.iter().map(|offer| offer.instance_type));
    types
}
