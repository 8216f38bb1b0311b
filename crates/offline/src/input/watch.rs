//! Watches a live cluster, and keeps the catalogs of its classes up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dovetail_cloud::{ClassKind, Provider};
use dovetail_controller::{Connection, Observer};
use dovetail_kwok::Kwok;
use dovetail_model::{ClassRef, Cluster, Name};
use dovetail_state::GatedKinds;
use tokio::time::sleep;

use super::Pricing;

const SYNC_POLL: Duration = Duration::from_millis(50);

pub struct ClusterWatch {
    observer: Observer,
    pricing: Pricing,
    /// What the catalogs were last made from.
    priced: Option<Classes>,
}

#[derive(PartialEq)]
struct Classes {
    in_use: BTreeSet<ClassRef>,
    json: BTreeMap<Name, Arc<str>>,
}

impl ClusterWatch {
    /// Returns once every kind has been listed.
    pub async fn start(connection: &Connection, pricing: Pricing, gated: GatedKinds) -> Result<Self> {
        Ok(Self { observer: observe(connection, gated).await?, pricing, priced: None })
    }

    /// Applies the changes that arrive within `duration`. Fails if a watch cannot go on.
    pub async fn follow_for(&mut self, duration: Duration) -> Result<()> {
        Ok(self.observer.follow_during(sleep(duration)).await?)
    }

    /// `None` while a watch is down.
    pub async fn cluster(&mut self) -> Result<Option<&Cluster>> {
        let Self { observer, pricing, priced } = self;
        if !observer.is_synced() {
            return Ok(None);
        }
        let in_use = observer.index().cluster().pools.values().map(|pool| pool.template.class.clone()).collect();
        let current = Some(Classes { in_use, json: observer.classes().clone() });
        if *priced != current {
            let classes = observer.classes().values().filter(|json| json.contains(ClassKind::EC2.kind));
            classes.filter_map(|json| serde_json::from_str(json).ok()).for_each(|class| pricing.add_class(class));
            if priced.is_none() {
                pricing.ask_aws().await?;
            }
            pricing.set_catalogs(observer.index(), &mut Vec::new());
            *priced = current;
        }
        Ok(Some(observer.index().cluster()))
    }
}

/// The cluster's KWOK pools or, if it has none, its EC2 pools.
async fn observe(connection: &Connection, gated: GatedKinds) -> Result<Observer> {
    let synced = async |kind| {
        let mut observer = Observer::start(connection, kind, gated).await?;
        while !observer.is_synced() {
            observer.follow_during(sleep(SYNC_POLL)).await?;
        }
        Ok(observer)
    };
    let Ok(mut as_kwok) = synced(Kwok::CLASS_KIND).await else { return synced(ClassKind::EC2).await };
    if as_kwok.index().cluster().pools.is_empty() { synced(ClassKind::EC2).await.or(Ok(as_kwok)) } else { Ok(as_kwok) }
}
