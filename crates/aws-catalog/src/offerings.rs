//! The ways to buy a type: by zone, capacity type, tenancy, reservation and partition.

use std::sync::Arc;

use dovetail_model::{Labels, Name, Offering, Price, keys as core};

use crate::labels::text;
use crate::prices::scaled;
use crate::{Inputs, Reservation, Strategy, TypeFacts, Zone, keys};

/// A reservation is paid for already. A trace of the on-demand price still ranks one against another.
const RESERVED_SHARE: f64 = 1e-7;
/// An estimate, since only the prices of shared hardware are read.
const DEDICATED_MARKUP: f64 = 1.1;

/// The label sets that all types share.
pub(crate) struct Markets<'a> {
    inputs: &'a Inputs<'a>,
    markets: Vec<Market<'a>>,
}

struct Market<'a> {
    zone: &'a Zone,
    terms: Terms<'a>,
    labels: Arc<Labels>,
}

#[derive(Clone, Copy)]
enum Terms<'a> {
    OnDemand { markup: f64 },
    Spot { markup: f64 },
    Reserved(&'a Reservation),
}

impl<'a> Markets<'a> {
    pub(crate) fn new(inputs: &'a Inputs<'a>) -> Self {
        let partitions: Vec<Option<u32>> = match inputs.placement_group {
            Some(group) if group.strategy == Strategy::Partition && group.partitions > 0 => {
                (1..=group.partitions).map(Some).collect()
            }
            _ => vec![None],
        };
        let mut markets = Vec::new();
        for zone in inputs.zones {
            for (terms, mut labels) in terms_in(zone, inputs.reservations) {
                labels.insert(core::ZONE.into(), zone.name.clone());
                labels.extend(zone.id.clone().map(|id| (keys::ZONE_ID.into(), id)));
                for partition in &partitions {
                    labels.extend(partition.map(|number| (keys::PLACEMENT_GROUP_PARTITION.into(), text(number))));
                    markets.push(Market { zone, terms, labels: Arc::new(labels.clone()) });
                }
            }
        }
        Self { inputs, markets }
    }

    pub(crate) fn offerings(&self, facts: &TypeFacts) -> Vec<Offering> {
        self.markets.iter().filter_map(|market| self.offering(facts, market)).collect()
    }

    fn offering(&self, facts: &TypeFacts, &Market { zone, terms, ref labels }: &Market<'_>) -> Option<Offering> {
        if zone.offered.as_ref().is_some_and(|offered| !offered.contains(&facts.name)) {
            return None;
        }
        let prices = self.inputs.prices;
        let open = Offering { labels: labels.clone(), available: !zone.turned_off, ..Offering::default() };
        let (price, markup) = match terms {
            Terms::OnDemand { markup } if facts.on_demand => (prices.on_demand(&facts.name), markup),
            Terms::Spot { markup } if facts.spot => (prices.spot(&facts.name, &zone.name), markup),
            Terms::Reserved(reservation) if reservation.instance_type == facts.name => {
                return Some(Offering {
                    price: prices.on_demand(&facts.name).map_or(Price::ZERO, |price| scaled(price, RESERVED_SHARE)),
                    available: open.available && !reservation.expiring && reservation.places > 0,
                    reserved: Some(reservation.places),
                    ..open
                });
            }
            _ => return None,
        };
        Some(match price {
            Some(price) => Offering { price: scaled(price, markup), ..open },
            None => Offering { available: false, awaits_price: open.available, ..open },
        })
    }
}

/// Dedicated comes first: a node's offering is the first whose labels it has, and a dedicated one has both's.
fn terms_in<'a>(zone: &Zone, reservations: &'a [Reservation]) -> Vec<(Terms<'a>, Labels)> {
    let labels = |pairs: &[(&str, &str)]| pairs.iter().map(|&(key, value)| (Name::from(key), value.into())).collect();
    let (on_demand, spot) = ((core::CAPACITY_TYPE, core::ON_DEMAND), (core::CAPACITY_TYPE, core::SPOT));
    let dedicated = (keys::TENANCY, keys::DEDICATED_TENANCY);
    let mut terms = vec![
        (Terms::OnDemand { markup: DEDICATED_MARKUP }, labels(&[on_demand, dedicated])),
        (Terms::Spot { markup: DEDICATED_MARKUP }, labels(&[spot, dedicated])),
        (Terms::OnDemand { markup: 1.0 }, labels(&[on_demand])),
        (Terms::Spot { markup: 1.0 }, labels(&[spot])),
    ];
    for reservation in reservations.iter().filter(|reservation| reservation.zone == zone.name) {
        let mut labels: Labels = labels(&[
            (core::CAPACITY_TYPE, core::RESERVED),
            (keys::RESERVATION_ID, &reservation.id),
            (keys::RESERVATION_TYPE, &reservation.kind),
            (keys::RESERVATION_INTERRUPTIBLE, &text(reservation.interruptible)),
        ]);
        labels.extend(reservation.dedicated.then(|| (dedicated.0.into(), dedicated.1.into())));
        terms.push((Terms::Reserved(reservation), labels));
    }
    terms
}
