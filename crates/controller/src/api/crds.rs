//! Which kinds a command reads, given the CustomResourceDefinitions that the cluster has.

use dovetail_state::{ClassKind, GatedKinds};
use kube::Client;

use super::Resource;
use super::list::check_access;
use super::optional::may_be_served;
use crate::error::Error;

/// Whether a cluster must have the CRDs of pools, classes and claims.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Crds {
    Required,
    /// A kind whose CRD is missing has no objects, as in a cluster that has never run Karpenter.
    Optional,
}

impl Crds {
    /// The kinds to list. Fails if one that is required cannot be.
    pub(crate) async fn resources(
        self,
        client: &Client,
        class: ClassKind,
        gated: GatedKinds,
    ) -> Result<Vec<Resource>, Error> {
        let mut resources = Vec::new();
        for resource in Resource::all(class, gated) {
            let may_lack = self == Self::Optional && resource.is_custom();
            if !may_lack || may_be_served(client, resource).await != Some(false) {
                resources.push(resource);
            }
        }
        check_access(client, &resources).await?;
        Ok(resources)
    }
}
