//! KWOKNodeClass: the node class of simulated machines.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use serde::{Deserialize, Serialize};

use crate::resource::cluster_resource;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct KwokNodeClass {
    #[serde(default)]
    pub metadata: ObjectMeta,
    pub spec: Option<KwokNodeClassSpec>,
    pub status: Option<KwokNodeClassStatus>,
}

cluster_resource!(
    KwokNodeClass,
    KwokNodeClassSpec,
    "karpenter.kwok.sh",
    "v1alpha1",
    "KWOKNodeClass",
    "kwoknodeclasses"
);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KwokNodeClassSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_registration_delay: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KwokNodeClassStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Vec<Condition>>,
}
