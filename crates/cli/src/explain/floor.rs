//! The floors of on-demand replicas that bear on a pod or a node.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use dovetail_model::{Cluster, FloorStatus, Machine, Pod, keys};
use serde::Serialize;

use crate::plan::names::workload;

#[derive(Debug, Serialize)]
pub(super) struct Floor {
    workload: String,
    #[serde(flatten)]
    status: FloorStatus,
}

impl Floor {
    pub(super) fn of(cluster: &Cluster, pod: &Arc<Pod>) -> Option<Self> {
        cluster.floor_status(pod).map(|status| Self { workload: workload(cluster, pod), status })
    }

    /// Those that the machine's pods count towards.
    pub(super) fn on(cluster: &Cluster, machine: &Machine<'_>) -> Vec<Self> {
        let pods = cluster.movable_pods(machine).filter(|pod| pod.on_demand_floor.is_some() && !machine.is_spot());
        let by_owner: BTreeMap<_, _> =
            pods.map(|pod| ((&pod.id.namespace, pod.owner.as_ref().ok_or(&pod.id.name)), pod)).collect();
        by_owner.into_values().filter_map(|pod| Self::of(cluster, pod)).collect()
    }
}

impl fmt::Display for Floor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} {}", keys::MIN_ON_DEMAND, self.workload, self.status)
    }
}
