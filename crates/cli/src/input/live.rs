//! Reading a live cluster, whichever provider its nodes are from.

use anyhow::Result;
use dovetail_cloud::{ClassKind, Provider};
use dovetail_controller::Error::{List, MissingCrds};
use dovetail_controller::load;
use dovetail_kwok::Kwok;
use dovetail_state::{GatedKinds, Index};
use serde_json::Value;

use crate::cluster_access::ClusterAccess;

pub(crate) const EC2: ClassKind = ClassKind {
    group: dovetail_state::ClassKind::EC2.group,
    version: "v1",
    kind: dovetail_state::ClassKind::EC2.kind,
    plural: "ec2nodeclasses",
};

/// The cluster's KWOK pools or, if it has none, its EC2 pools. The index has no catalogs yet.
/// The pools, classes, overlays and policies come as JSON too.
pub(super) async fn fetch(access: &ClusterAccess, gated: GatedKinds) -> Result<(Index, Vec<Value>)> {
    let connection = access.connect().await?;
    let load = async |kind| {
        let (index, definitions) = load(&connection, kind, gated).await?;
        Ok((index, definitions.iter().filter_map(|each| serde_json::from_str(each.get()).ok()).collect()))
    };
    let as_kwok = match load(Kwok::CLASS_KIND).await {
        Ok((index, definitions)) if !index.cluster().pools.is_empty() => return Ok((index, definitions)),
        // A reader has no rights to the classes of a provider that the cluster does not use.
        Err(List { resource, cause }) if !resource.contains(Kwok::CLASS_KIND.plural) => {
            return Err(List { resource, cause }.into());
        }
        unused => unused,
    };
    match load(EC2).await {
        Ok((index, _)) if index.cluster().pools.is_empty() && matches!(as_kwok, Err(List { .. })) => Ok(as_kwok?),
        Err(error) if as_kwok.is_ok() || matches!(error, MissingCrds(_)) => Ok(as_kwok?),
        as_ec2 => Ok(as_ec2?),
    }
}
