//! EC2's types and prices: those of the built-in snapshot, or those that AWS gives now.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use dovetail_aws_catalog::{ASSUMED_SPOT_SHARE, Prices, Snapshot, TypeFacts};
use dovetail_model::Name;

use crate::api::Aws;

/// The instance types of one region, and their prices.
#[derive(Debug)]
pub struct PriceList {
    pub(super) region: Name,
    pub(super) types: Vec<TypeFacts>,
    pub(super) prices: Prices,
    /// The types of each zone. Only AWS can tell them.
    pub(super) offered: Option<BTreeMap<Name, BTreeSet<Name>>>,
}

impl PriceList {
    pub(super) fn built_in() -> Self {
        let snapshot = Snapshot::built_in();
        Self {
            region: snapshot.region.clone(),
            types: snapshot.types.clone(),
            prices: snapshot.prices(),
            offered: None,
        }
    }

    /// Every call is a read.
    pub async fn current(aws: &impl Aws) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let (mut types, offerings, prices) = tokio::try_join!(
            aws.describe_instance_types(),
            aws.describe_instance_type_offerings(),
            crate::current_prices(aws),
        )?;
        if prices.on_demand.is_empty() {
            return Err(format!("AWS lists no prices for {}", aws.region()).into());
        }
        types.iter_mut().for_each(|facts| Snapshot::built_in().complete(facts));
        let mut offered = BTreeMap::<Name, BTreeSet<Name>>::new();
        for offering in offerings {
            offered.entry(offering.zone.into()).or_default().insert(offering.instance_type.into());
        }
        Ok(Self { region: aws.region().into(), types, prices, offered: Some(offered) })
    }

    pub(super) fn is_current(&self) -> bool {
        self.offered.is_some()
    }

    /// Where the figures are from. `regions` are those that they are used for.
    pub(super) fn describe(&self, regions: &BTreeSet<Name>) -> Vec<String> {
        let region = &self.region;
        if self.is_current() {
            let currency = if region.starts_with("cn-") { ", in yuan" } else { "" };
            return vec![format!("EC2 types and prices are those that AWS now gives for {region}{currency}.")];
        }
        let date = Snapshot::built_in().date;
        let others: Vec<_> = regions.iter().filter(|other| *other != region).map(Name::as_str).collect();
        let caveat = if others.is_empty() { String::new() } else { format!("; those of {} differ", others.join(", ")) };
        vec![
            format!("EC2 types and on-demand prices are from the built-in snapshot of {region} on {date}{caveat}."),
            format!(
                "Spot is assumed to cost {:.0}% of on-demand, and every zone to have every type.",
                ASSUMED_SPOT_SHARE * 100.0
            ),
        ]
    }
}
