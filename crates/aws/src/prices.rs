//! Current prices, from the Pricing API and the spot price history. Nothing here writes to AWS.

use std::collections::BTreeMap;

use dovetail_aws_catalog::{Prices, SpotPrices};
use dovetail_model::{Name, Price};
use serde_json::Value;

use crate::api::{Aws, Error};

/// The region's on-demand and spot prices, or an error if either cannot be read.
pub async fn current_prices(aws: &impl Aws) -> Result<Prices, Error> {
    let (on_demand, spot) = futures::try_join!(on_demand_prices(aws), spot_prices(aws))?;
    Ok(Prices { on_demand, spot: Some(spot) })
}

/// By type, for Linux. In China they are in yuan, as its spot prices are.
pub async fn on_demand_prices(aws: &impl Aws) -> Result<BTreeMap<Name, Price>, Error> {
    let terms = |tenancy, family| {
        [
            ("regionCode", aws.region()),
            ("operatingSystem", "Linux"),
            ("preInstalledSw", "NA"),
            ("capacitystatus", "Used"),
            ("marketoption", "OnDemand"),
            ("tenancy", tenancy),
            ("productFamily", family),
        ]
    };
    let (virtual_machines, metal) =
        (terms("Shared", "Compute Instance"), terms("Dedicated", "Compute Instance (bare metal)"));
    let (virtual_machines, metal) = futures::try_join!(aws.get_products(&virtual_machines), aws.get_products(&metal))?;
    let currency = if is_in_china(aws.region()) { "CNY" } else { "USD" };
    Ok(virtual_machines.iter().chain(&metal).filter_map(|product| hourly_price(product, currency)).collect())
}

pub(crate) async fn spot_prices(aws: &impl Aws) -> Result<SpotPrices, Error> {
    let mut history = aws.describe_spot_price_history().await?;
    history.sort_by_key(|record| record.since);
    let mut prices = SpotPrices::new();
    for record in history {
        if let Some(price) = parse(&record.price) {
            prices.entry(record.instance_type.into()).or_default().insert(record.zone.into(), price);
        }
    }
    Ok(prices)
}

pub(crate) fn is_in_china(region: &str) -> bool {
    region.starts_with("cn-")
}

fn hourly_price(product: &str, currency: &str) -> Option<(Name, Price)> {
    let product: Value = serde_json::from_str(product).ok()?;
    let name = product.pointer("/product/attributes/instanceType")?.as_str()?;
    let terms = product.pointer("/terms/OnDemand")?.as_object()?.values();
    let dimensions = terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|all| all.values());
    let price = dimensions.filter_map(|dimension| parse(dimension["pricePerUnit"][currency].as_str()?)).max()?;
    Some((name.into(), price))
}

/// AWS lists zero for what is not sold.
fn parse(amount: &str) -> Option<Price> {
    amount.parse().ok().filter(|amount: &f64| amount.is_finite() && *amount > 0.0).map(Price::from_dollars)
}
