//! What each way of buying a type costs.

use std::collections::BTreeMap;

use dovetail_model::{Name, Price};

/// What spot is taken to cost, as a share of on-demand, when its prices are not known. Real discounts tend to be deeper.
pub const ASSUMED_SPOT_SHARE: f64 = 0.7;

/// By type and then by zone name.
pub type SpotPrices = BTreeMap<Name, BTreeMap<Name, Price>>;

/// For Linux on shared hardware.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Prices {
    /// By type.
    pub on_demand: BTreeMap<Name, Price>,
    /// `None` if they have not been read, and then [`ASSUMED_SPOT_SHARE`] applies.
    pub spot: Option<SpotPrices>,
}

impl Prices {
    pub(crate) fn on_demand(&self, instance_type: &str) -> Option<Price> {
        // The price list gives zero for what cannot be bought by the hour.
        self.on_demand.get(instance_type).copied().filter(|price| *price > Price::ZERO)
    }

    pub(crate) fn spot(&self, instance_type: &str, zone: &str) -> Option<Price> {
        match &self.spot {
            Some(known) => known.get(instance_type)?.get(zone).copied(),
            None => Some(scaled(self.on_demand(instance_type)?, ASSUMED_SPOT_SHARE)),
        }
    }
}

pub(crate) fn scaled(price: Price, factor: f64) -> Price {
    Price::from_dollars(price.per_hour() * factor)
}
