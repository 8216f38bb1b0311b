//! Reading a live cluster, whichever provider its nodes are from.

use std::sync::Arc;

use anyhow::Result;
use dovetail_cloud::{ClassKind, Error, Lookup, Provider, Reading, Target, Termination};
use dovetail_controller::Error::{List, MissingCrds};
use dovetail_controller::load;
use dovetail_kwok::{Kwok, catalog};
use dovetail_model::{Attempt, Catalog, Claim, Instance, Launch, LaunchError};
use dovetail_state::Index;

use crate::cluster_access::ClusterAccess;

/// The cluster's KWOK pools or, if it has none, its EC2 pools.
pub(super) async fn fetch(access: &ClusterAccess, types: Option<Catalog>, overlays: bool) -> Result<Index> {
    let connection = access.connect().await?;
    let kwok = Kwok::new(connection.client.clone(), types.clone().unwrap_or_else(catalog::built_in));
    let as_kwok = match load(&connection, &kwok, overlays).await {
        Ok(index) if !index.cluster().pools.is_empty() => return Ok(index),
        // A reader has no rights to the classes of a provider that the cluster does not use.
        Err(List { resource, cause }) if !resource.contains(Kwok::CLASS_KIND.plural) => {
            return Err(List { resource, cause }.into());
        }
        unused => unused,
    };
    match load(&connection, &Ec2PriceList(types.map(Arc::new)), overlays).await {
        Ok(index) if index.cluster().pools.is_empty() && matches!(as_kwok, Err(List { .. })) => Ok(as_kwok?),
        Err(error) if as_kwok.is_ok() || matches!(error, MissingCrds(_)) => Ok(as_kwok?),
        as_ec2 => Ok(as_ec2?),
    }
}

/// Gives each EC2NodeClass the instance types of a file. It never talks to AWS.
struct Ec2PriceList(Option<Arc<Catalog>>);

const READ_ONLY: &str = "a price list has no machines";

impl Provider for Ec2PriceList {
    type Class = Arc<Catalog>;

    const NAME: &'static str = "price list";
    const CLASS_KIND: ClassKind = ClassKind {
        group: dovetail_state::ClassKind::EC2.group,
        version: "v1",
        kind: dovetail_state::ClassKind::EC2.kind,
        plural: "ec2nodeclasses",
    };

    async fn resolve(&self, _: Lookup<'_, Arc<Catalog>>) -> Result<Reading<Arc<Catalog>>, Error> {
        self.0.clone().map(Reading::of).ok_or_else(|| Error::Unavailable("no instance types were given".into()))
    }

    fn catalog(&self, class: &Arc<Catalog>) -> Arc<Catalog> {
        class.clone()
    }

    async fn launch(&self, _: &Claim, _: Attempt, _: &Arc<Catalog>) -> Result<Launch, LaunchError> {
        Err(LaunchError::Other(READ_ONLY.into()))
    }

    async fn terminate(&self, _: &Target) -> Result<Termination, Error> {
        Err(Error::Unavailable(READ_ONLY.into()))
    }

    async fn list(&self) -> Result<Vec<Instance>, Error> {
        Err(Error::Unavailable(READ_ONLY.into()))
    }
}
