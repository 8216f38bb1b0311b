//! The machines that a pool can buy.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use crate::{Claim, ExpectedLabels, Labels, Name, Price, Requirement, Resources, keys};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct InstanceType {
    pub name: Name,
    /// What every node of the type is labelled with, its name and architecture among them.
    pub labels: Labels,
    /// What pool limits count.
    pub capacity: Resources,
    pub allocatable: Resources,
    pub offerings: Vec<Offering>,
    /// A NodeOverlay added to its resources.
    pub capacity_overlaid: bool,
}

/// One way to buy a type.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Offering {
    /// The labels that depend on how the type is bought: zone and capacity type, and such as a reservation's ID.
    pub labels: Arc<Labels>,
    pub price: Price,
    pub available: bool,
    /// It is unavailable only because its price is not known, so a NodeOverlay that sets one puts it on sale.
    pub awaits_price: bool,
    /// For a reservation: how many machines it holds for this cluster, those that already run included.
    pub reserved: Option<u32>,
    /// A NodeOverlay set or adjusted its price.
    pub price_overlaid: bool,
}

/// Whether offerings with these labels are on sale to a buyer with these requirements. Dedicated hardware carries fees
/// that no price shows, so it is on sale only once a requirement rules out shared hardware.
pub fn is_on_sale_to<'a>(offering: &Labels, requirements: impl IntoIterator<Item = &'a Requirement>) -> bool {
    offering.get(keys::TENANCY).is_none_or(|tenancy| tenancy == keys::SHARED_TENANCY)
        || requirements.into_iter().any(|each| each.key == keys::TENANCY && !each.allows(Some(keys::SHARED_TENANCY)))
}

/// What a cloud runs out of.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OfferingKey {
    pub instance_type: Name,
    pub zone: Name,
    pub capacity_type: Name,
}

impl OfferingKey {
    /// `labels` are those of an offering, or of a node that was bought from one.
    pub fn new(instance_type: &Name, labels: &Labels) -> Self {
        let label = |key| labels.get(key).cloned().unwrap_or_default();
        Self {
            instance_type: instance_type.clone(),
            zone: label(keys::ZONE),
            capacity_type: label(keys::CAPACITY_TYPE),
        }
    }

    /// An empty field stands for every value, so that one key can mean a whole zone, or all spot.
    pub fn covers(&self, other: &Self) -> bool {
        let covers = |own: &Name, other: &Name| own.is_empty() || own == other;
        covers(&self.instance_type, &other.instance_type)
            && covers(&self.zone, &other.zone)
            && covers(&self.capacity_type, &other.capacity_type)
    }
}

impl fmt::Display for OfferingKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { instance_type, zone, capacity_type } = self;
        let space = if capacity_type.is_empty() { "" } else { " " };
        let instance_type = if instance_type.is_empty() { "instances" } else { instance_type };
        write!(f, "{capacity_type}{space}{instance_type} in {}", if zone.is_empty() { "any zone" } else { zone })
    }
}

/// The offerings that share their labels, such as all that is sold on demand in one zone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Market {
    pub labels: Arc<Labels>,
    /// Cheapest first.
    pub offers: Vec<Offer>,
}

/// An offering, as its market lists it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Offer {
    /// An index into [`Catalog::types`].
    pub instance_type: usize,
    pub price: Price,
    pub available: bool,
    pub reserved: Option<u32>,
}

/// Instance types, indexed once for every decision that follows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Catalog {
    types: Vec<InstanceType>,
    markets: Vec<Market>,
    keys: BTreeSet<Name>,
    /// By label and value, the indexes of the types that have it.
    holders: BTreeMap<Name, BTreeMap<Name, Vec<usize>>>,
}

impl Catalog {
    /// `well_known` are further labels that the provider decides, even where none of these types has them.
    pub fn new(mut types: Vec<InstanceType>, well_known: &[&str]) -> Self {
        types.sort_by(|a, b| a.name.cmp(&b.name));
        types.dedup_by(|a, b| a.name == b.name);
        let mut offers: BTreeMap<&Arc<Labels>, Vec<Offer>> = BTreeMap::new();
        for (instance_type, InstanceType { offerings, .. }) in types.iter().enumerate() {
            for &Offering { ref labels, price, available, reserved, .. } in offerings {
                offers.entry(labels).or_default().push(Offer { instance_type, price, available, reserved });
            }
        }
        let markets: Vec<_> = offers
            .into_iter()
            .map(|(labels, mut offers)| {
                offers.sort_by_key(|offer| offer.price);
                Market { labels: labels.clone(), offers }
            })
            .collect();
        let labels = types.iter().map(|each| &each.labels).chain(markets.iter().map(|market| &*market.labels));
        let declared = well_known.iter().map(|key| Name::from(*key));
        let keys = labels.flat_map(|labels| labels.keys().cloned()).chain(declared).collect();
        let mut holders = BTreeMap::<Name, BTreeMap<Name, Vec<usize>>>::new();
        for (index, each) in types.iter().enumerate() {
            for (key, value) in &each.labels {
                holders.entry(key.clone()).or_default().entry(value.clone()).or_default().push(index);
            }
        }
        Self { types, markets, keys, holders }
    }

    /// The same provider's catalog with other types, such as these ones corrected.
    pub fn with_types(&self, types: Vec<InstanceType>) -> Self {
        Self::new(types, &self.keys.iter().map(Name::as_str).collect::<Vec<_>>())
    }

    /// Sorted by name.
    pub fn types(&self) -> &[InstanceType] {
        &self.types
    }

    pub fn markets(&self) -> &[Market] {
        &self.markets
    }

    pub fn instance_type(&self, name: &str) -> Option<&InstanceType> {
        self.types.binary_search_by(|each| each.name.as_str().cmp(name)).ok().map(|index| &self.types[index])
    }

    /// Whether the provider decides this label. A pool's other labels are its own to choose.
    pub fn decides(&self, key: &str) -> bool {
        self.keys.contains(keys::stable(key))
    }

    /// For each value that a type has for the label, the indexes of all that have it.
    pub fn holders(&self, key: &str) -> impl Iterator<Item = &[usize]> {
        self.holders.get(key).into_iter().flat_map(|values| values.values().map(Vec::as_slice))
    }

    pub fn decided_keys(&self) -> &BTreeSet<Name> {
        &self.keys
    }

    /// What a simulated cloud may launch for the claim, cheapest first.
    pub fn offerings_for(&self, claim: &Claim) -> Vec<(&InstanceType, &Offering)> {
        // A label that is already on the claim binds too, so that a half-recorded launch is repeated exactly.
        let agrees = |labels: &Labels| {
            labels.iter().all(|(key, value)| claim.meta.labels.get(key).is_none_or(|recorded| recorded == value))
        };
        let decided: Vec<_> = claim.requirements().filter(|each| self.decides(&each.key)).collect();
        let is_listed =
            |name: &Name| decided.iter().all(|each| each.key != keys::INSTANCE_TYPE || each.allows(Some(name)));
        let types = self.types().iter().filter(|each| is_listed(&each.name) && agrees(&each.labels));
        let mut allowed: Vec<_> = types
            .flat_map(|each| each.offerings.iter().map(move |offering| (each, offering)))
            .filter(|(each, offering)| {
                let labels = ExpectedLabels(&[&each.labels, &offering.labels, &claim.meta.labels]);
                agrees(&offering.labels) && decided.iter().all(|requirement| requirement.matches(&labels))
            })
            .collect();
        allowed.sort_by_key(|(_, offering)| offering.price);
        allowed
    }

    /// The offering that a node or launched claim with these labels was bought from.
    pub fn offering_of(&self, labels: &Labels) -> Option<&Offering> {
        let offerings = &self.instance_type(labels.get(keys::INSTANCE_TYPE)?)?.offerings;
        offerings.iter().find(|offering| offering.labels.iter().all(|(key, value)| labels.get(key) == Some(value)))
    }
}
