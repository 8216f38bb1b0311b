//! DisruptionPolicy: Dovetail's own settings for the pools that it selects.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use crate::resource::resource;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct DisruptionPolicy {
    #[serde(default)]
    pub metadata: ObjectMeta,
    pub spec: DisruptionPolicySpec,
}

resource!(
    DisruptionPolicy,
    DisruptionPolicySpec,
    ClusterResourceScope,
    "dovetail.dev",
    "v1alpha1",
    "DisruptionPolicy",
    "disruptionpolicies"
);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DisruptionPolicySpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_pool_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_windows: Option<Vec<AllowWindow>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes_per_hour: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_budget: Option<IntOrString>,
    /// A percentage of what an average pod costs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saving_per_eviction: Option<String>,
    /// A percentage of the on-demand price of the best fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price_ceiling: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resize_for_daemon_sets: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<WorkloadPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force_expiry: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadPolicy {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pace_by_owner: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_before_stop: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass_blocking_budgets: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_downtime: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_lost_work: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AllowWindow {
    pub schedule: String,
    pub duration: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasons: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_nodes: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bake_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_timeout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_nodes_only: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_first: Option<bool>,
}
