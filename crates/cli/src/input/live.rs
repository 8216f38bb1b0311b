//! Reading a live cluster, whichever provider its nodes are from.

use anyhow::Result;
use dovetail_api::Ec2NodeClass;
use dovetail_cloud::{ClassKind, Provider};
use dovetail_controller::Error::{List, MissingCrds};
use dovetail_controller::load;
use dovetail_kwok::Kwok;
use dovetail_state::Index;

use crate::cluster_access::ClusterAccess;

const EC2: ClassKind = ClassKind {
    group: dovetail_state::ClassKind::EC2.group,
    version: "v1",
    kind: dovetail_state::ClassKind::EC2.kind,
    plural: "ec2nodeclasses",
};

/// The cluster's KWOK pools or, if it has none, its EC2 pools and their classes. The index has no catalogs yet.
pub(super) async fn fetch(access: &ClusterAccess, overlays: bool) -> Result<(Index, Vec<Ec2NodeClass>)> {
    let connection = access.connect().await?;
    let as_kwok = match load(&connection, Kwok::CLASS_KIND, overlays).await {
        Ok((index, _)) if !index.cluster().pools.is_empty() => return Ok((index, Vec::new())),
        // A reader has no rights to the classes of a provider that the cluster does not use.
        Err(List { resource, cause }) if !resource.contains(Kwok::CLASS_KIND.plural) => {
            return Err(List { resource, cause }.into());
        }
        unused => unused.map(|(index, _)| (index, Vec::new())),
    };
    match load(&connection, EC2, overlays).await {
        Ok((index, _)) if index.cluster().pools.is_empty() && matches!(as_kwok, Err(List { .. })) => Ok(as_kwok?),
        Err(error) if as_kwok.is_ok() || matches!(error, MissingCrds(_)) => Ok(as_kwok?),
        as_ec2 => {
            let (index, classes) = as_ec2?;
            // The index reports those that cannot be read.
            Ok((index, classes.iter().filter_map(|class| serde_json::from_str(class.get()).ok()).collect()))
        }
    }
}
