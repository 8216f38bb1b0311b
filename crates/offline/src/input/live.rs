//! Reading a live cluster, whichever provider its nodes are from.

use anyhow::Result;
use dovetail_cloud::{ClassKind, Provider};
use dovetail_controller::Error::{List, MissingCrds};
use dovetail_controller::{Connection, load};
use dovetail_kwok::Kwok;
use dovetail_state::{GatedKinds, Index};
use serde_json::Value;

use super::definitions::{Definitions, is_definition};
use super::{Context, Features, Objects, Pricing, RawInput};

impl RawInput {
    pub async fn from_cluster(connection: &Connection, pricing: Pricing, features: Features) -> Result<Self> {
        Ok(Self::from_cluster_keeping(connection, pricing, features, |_, _, _| None::<()>).await?.0)
    }

    /// Also returns what `keep` makes of each object's API version, kind and JSON.
    pub(crate) async fn from_cluster_keeping<T>(
        connection: &Connection,
        mut pricing: Pricing,
        features: Features,
        mut keep: impl FnMut(&str, &str, &str) -> Option<T>,
    ) -> Result<(Self, Vec<T>)> {
        let (index, objects) = fetch(connection, features.kinds, |api_version, kind, json| {
            let definition = is_definition(api_version, kind).then(|| serde_json::from_str(json).ok()).flatten();
            Some((definition, keep(api_version, kind, json))).filter(|it| it.0.is_some() || it.1.is_some())
        })
        .await?;
        let (mut definitions, mut kept) = (Definitions::default(), Vec::new());
        for (definition, own) in objects {
            kept.extend(own);
            let Some::<Value>(object) = definition else { continue };
            // The index reports those that cannot be read.
            if object["kind"] == ClassKind::EC2.kind
                && let Ok(class) = serde_json::from_value(object.clone())
            {
                pricing.add_class(class);
            }
            definitions.insert(object);
        }
        pricing.ask_aws().await?;
        let context =
            Context { is_live: true, features, pricing, snapshot_time: None, definitions, warnings: Vec::new() };
        Ok((Self { objects: Objects::Live(index.into()), context }, kept))
    }
}

/// The cluster's KWOK pools or, if it has none, its EC2 pools. The index has no catalogs yet.
async fn fetch<T>(
    connection: &Connection,
    gated: GatedKinds,
    mut keep: impl FnMut(&str, &str, &str) -> Option<T>,
) -> Result<(Index, Vec<T>)> {
    let mut load = async |kind| load(connection, kind, gated, &mut keep).await;
    let as_kwok = match load(Kwok::CLASS_KIND).await {
        Ok((index, kept)) if !index.cluster().pools.is_empty() => return Ok((index, kept)),
        // A reader has no rights to the classes of a provider that the cluster does not use.
        Err(List { resource, cause }) if !resource.contains(Kwok::CLASS_KIND.plural) => {
            return Err(List { resource, cause }.into());
        }
        unused => unused,
    };
    match load(ClassKind::EC2).await {
        Ok((index, _)) if index.cluster().pools.is_empty() && matches!(as_kwok, Err(List { .. })) => Ok(as_kwok?),
        Err(error) if as_kwok.is_ok() || matches!(error, MissingCrds(_)) => Ok(as_kwok?),
        as_ec2 => Ok(as_ec2?),
    }
}
