//! Reading a live cluster, whichever provider its nodes are from.

use anyhow::Result;
use dovetail_cloud::{ClassKind, Provider};
use dovetail_controller::Error::{List, MissingCrds};
use dovetail_controller::load;
use dovetail_kwok::Kwok;
use dovetail_state::{GatedKinds, Index};
use serde_json::Value;

use super::definitions::{Definitions, is_definition};
use super::{Context, Objects, Read, pricing};
use crate::cluster_access::{ClusterAccess, block_on};
use crate::solver_settings::FeatureGates;

impl pricing::Args {
    /// `keep` is shown the API version, kind and JSON of each object.
    pub(crate) fn read_live<T>(
        &self,
        access: &ClusterAccess,
        gates: FeatureGates,
        mut keep: impl FnMut(&str, &str, &str) -> Option<T>,
    ) -> Result<(Read, Vec<T>)> {
        let mut pricing = self.pricing()?;
        let (index, objects) = block_on(fetch(access, gates.kinds, |api_version, kind, json| {
            let definition = is_definition(api_version, kind).then(|| serde_json::from_str(json).ok()).flatten();
            Some((definition, keep(api_version, kind, json))).filter(|it| it.0.is_some() || it.1.is_some())
        }))?;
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
        pricing.ask_aws()?;
        let context = Context { is_live: true, gates, pricing, time: None, definitions, warnings: Vec::new() };
        Ok((Read { objects: Objects::Live(index.into()), context }, kept))
    }
}

/// The cluster's KWOK pools or, if it has none, its EC2 pools. The index has no catalogs yet.
async fn fetch<T>(
    access: &ClusterAccess,
    gated: GatedKinds,
    mut keep: impl FnMut(&str, &str, &str) -> Option<T>,
) -> Result<(Index, Vec<T>)> {
    let connection = access.connect().await?;
    let mut load = async |kind| load(&connection, kind, gated, &mut keep).await;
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
