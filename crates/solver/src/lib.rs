//! Placement and packing. Internal to Dovetail: no stable API.

mod options;

use std::sync::Arc;

use dovetail_model::{Cluster, Plan, Pod, Reason, Unplaced};
pub use options::{MinValuesPolicy, Options, PreferencePolicy, SizeCap};

/// Places `pods` on the cluster's free room and on the cheapest new nodes.
pub fn solve(_cluster: &Cluster, pods: &[Arc<Pod>], _options: &Options) -> Plan {
    Plan { unplaced: vec![Unplaced { pods: pods.to_vec(), reason: Reason::Pools(Vec::new()) }], ..Plan::default() }
}
