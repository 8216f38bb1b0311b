//! What the region sells and at what price, kept fresh.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use dovetail_aws_catalog::{Prices, Snapshot, TypeFacts};
use dovetail_model::Name;
use jiff::{SignedDuration, Timestamp};

use crate::Ec2;
use crate::api::{Aws, Error};
use crate::fault::Fault;
use crate::guarded::Guarded;
use crate::prices::{is_in_china, on_demand_prices, spot_prices};

const PERIOD: SignedDuration = SignedDuration::from_hours(12);
const SPOT_PERIOD: SignedDuration = SignedDuration::from_hours(1);
const RETRY: SignedDuration = SignedDuration::from_mins(5);
/// The first lookup of a class waits for prices, and a private VPC may have no route to them.
const PRICE_TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Inventory {
    pub types: Vec<TypeFacts>,
    /// The types of each zone.
    pub offered: BTreeMap<Name, BTreeSet<Name>>,
    pub prices: Prices,
}

#[derive(Debug, Default)]
pub(crate) struct Region {
    inventory: Guarded<Arc<Inventory>>,
    /// For the status of classes: which prices are not current, and why.
    notes: Guarded<Vec<String>>,
    /// Held through a refresh, so that there is one at a time.
    sources: tokio::sync::Mutex<Sources>,
}

#[derive(Debug, Clone, Default)]
struct Sources {
    types: Source,
    on_demand: Source,
    spot: Source,
}

#[derive(Debug, Clone, Default)]
struct Source {
    due: Timestamp,
    was_read: bool,
    fault: Option<Fault>,
}

impl Source {
    /// `None` if it is not due, or fails.
    async fn read<T>(
        &mut self,
        now: Timestamp,
        period: SignedDuration,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Option<T> {
        if now < self.due {
            return None;
        }
        let outcome = call.await;
        self.fault = outcome.as_ref().err().cloned();
        self.was_read |= outcome.is_ok();
        self.due = now + if outcome.is_ok() { period } else { RETRY };
        let failed = |fault: &Fault| tracing::warn!(error = fault.message(), "cannot refresh types or prices");
        outcome.inspect_err(failed).ok()
    }

    fn note(&self, before_any_reading: &str, after: &str) -> Option<String> {
        let state = if self.was_read { after } else { before_any_reading };
        Some(format!("{state}: {}", self.fault.as_ref()?.message()))
    }
}

impl Region {
    pub(crate) fn inventory(&self) -> Arc<Inventory> {
        self.inventory.lock().clone()
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        self.notes.lock().clone()
    }
}

impl<A: Aws> Ec2<A> {
    /// Whether the Pricing API is within reach.
    pub(crate) fn asks_for_prices(&self) -> bool {
        !self.settings.isolated_vpc && !self.aws.region().starts_with("us-gov")
    }

    /// Waits only for the first load. Later ones happen in the background.
    pub(crate) async fn load_region(&self) -> Result<(), Fault> {
        match self.region.inventory().types.is_empty() {
            true => self.refresh_region().await,
            false => Ok(()),
        }
    }

    /// Reads what is due. Whatever fails stays as it was, and is an error only while no type is known.
    pub(crate) async fn refresh_region(&self) -> Result<(), Fault> {
        let mut held = self.region.sources.lock().await;
        // A refresh that is dropped halfway must not count what it never stored as read.
        let mut sources = held.clone();
        let Sources { types, on_demand, spot } = &mut sources;
        let (aws, now, known) = (&self.aws, self.now(), self.region.inventory());
        if known.types.is_empty() {
            types.due = now;
        }
        if !self.asks_for_prices() {
            on_demand.due = Timestamp::MAX;
        }
        let (new_types, new_on_demand, new_spot) = futures::join!(
            types.read(now, PERIOD, read_types(aws)),
            on_demand.read(now, PERIOD, read_prices(on_demand_prices(aws))),
            spot.read(now, SPOT_PERIOD, read_prices(spot_prices(aws))),
        );

        let snapshot = Snapshot::built_in();
        let mut inventory = Inventory::clone(&known);
        if inventory.prices.on_demand.is_empty() {
            inventory.prices.on_demand = snapshot.on_demand.clone();
        }
        if let Some(Inventory { types, offered, .. }) = new_types {
            inventory.types = types;
            // A zone that EC2 leaves out keeps its types, or all its nodes would drift.
            inventory.offered.extend(offered);
        }
        match new_on_demand {
            // The snapshot's dollars would look cheap beside yuan.
            Some(prices) if is_in_china(aws.region()) => inventory.prices.on_demand = prices,
            Some(prices) => inventory.prices.on_demand.extend(prices),
            None => {}
        }
        // Beside the snapshot's dollars, spot in yuan would look dearer than on-demand.
        let is_one_currency = on_demand.was_read || !is_in_china(aws.region());
        for (name, by_zone) in new_spot.filter(|_| is_one_currency).into_iter().flatten() {
            inventory.prices.spot.get_or_insert_default().entry(name).or_default().extend(by_zone);
        }

        let from_snapshot = format!("on-demand prices are those of {} on {}", snapshot.region, snapshot.date);
        let notes = [
            on_demand.note(&from_snapshot, "on-demand prices may be stale"),
            spot.note("spot prices are estimates", "spot prices may be stale"),
        ];
        *self.region.notes.lock() = notes.into_iter().flatten().collect();
        let fault = types.fault.clone().filter(|_| inventory.types.is_empty());
        if inventory != *known {
            *self.region.inventory.lock() = Arc::new(inventory);
        }
        *held = sources;
        fault.map_or(Ok(()), Err)
    }
}

/// The types and their zones, with no prices.
async fn read_types(aws: &impl Aws) -> Result<Inventory, Fault> {
    let (mut types, offerings) =
        futures::try_join!(aws.describe_instance_types(), aws.describe_instance_type_offerings())?;
    if types.is_empty() || offerings.is_empty() {
        return Err(Fault::Passing("EC2 listed no instance types".into()));
    }
    types.sort_by(|a, b| a.name.cmp(&b.name));
    types.iter_mut().for_each(|facts| Snapshot::built_in().complete(facts));
    let mut inventory = Inventory { types, ..Inventory::default() };
    for offering in offerings {
        inventory.offered.entry(offering.zone.into()).or_default().insert(offering.instance_type.into());
    }
    Ok(inventory)
}

async fn read_prices<T>(
    call: impl Future<Output = Result<BTreeMap<Name, T>, Error>>,
) -> Result<BTreeMap<Name, T>, Fault> {
    let late = |_| Fault::Passing(format!("AWS gave no prices within {} s", PRICE_TIMEOUT.as_secs()));
    let prices = tokio::time::timeout(PRICE_TIMEOUT, call).await.map_err(late)??;
    if prices.is_empty() { Err(Fault::Passing("AWS listed no prices".into())) } else { Ok(prices) }
}
