//! NodeOverlay: a correction to the price or capacity of matching instance types.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use serde::{Deserialize, Serialize};

use crate::resource::cluster_resource;
use crate::{Requirement, ResourceList};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct NodeOverlay {
    #[serde(default)]
    pub metadata: ObjectMeta,
    pub spec: NodeOverlaySpec,
    pub status: Option<NodeOverlayStatus>,
}

cluster_resource!(NodeOverlay, NodeOverlaySpec, "karpenter.sh", "v1alpha1", "NodeOverlay", "nodeoverlays");

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeOverlaySpec {
    pub requirements: Vec<Requirement>,
    /// The price per hour, in place of the provider's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<String>,
    /// A signed amount or percentage, such as `+0.5` or `-10%`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_adjustment: Option<String>,
    /// Extended resources to add.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<ResourceList>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeOverlayStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Vec<Condition>>,
}
