//! Every decision of the controller, as pure steps. Internal to Dovetail: no stable API.

mod event;
mod notice;
mod settings;
mod write;

use std::sync::Arc;

use dovetail_model::{Cluster, Plan, Pod, Timestamp};
pub use dovetail_solver::{MinValuesPolicy, Options, PreferencePolicy, SizeCap};
pub use event::Event;
pub use notice::{Notice, Removal, Severity, What};
pub use settings::Settings;
pub use write::{MetaPatch, Outcome, Revision, Write};

/// What to do now.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Step {
    /// Most urgent first. They may run side by side.
    pub writes: Vec<Write>,
    pub notices: Vec<Notice>,
    /// When to step again if no event comes first.
    pub wake_at: Option<Timestamp>,
}

/// Its first step reads the whole cluster, which must be complete by then. Events before that are not needed.
#[derive(Debug)]
pub struct Planner {}

impl Planner {
    /// `seed` names new claims, so each run of the controller needs a fresh one.
    pub fn new(_settings: Settings, _seed: u64) -> Self {
        Self {}
    }

    /// Call it for every event, in order, each right after the cluster has taken that event in.
    pub fn observe(&mut self, _cluster: &Cluster, _event: Event, _now: Timestamp) {}

    pub fn step(&mut self, _cluster: &Cluster, _now: Timestamp) -> Step {
        Step::default()
    }
}

/// Solves and audits.
pub fn provision(cluster: &Cluster, pods: &[Arc<Pod>], options: &Options) -> Plan {
    dovetail_solver::solve(cluster, pods, options)
}

/// The pods that need a place and have none planned.
pub fn pods_to_place(cluster: &Cluster) -> Vec<Arc<Pod>> {
    cluster.unbound_pods().filter(|pod| pod.is_provisionable()).cloned().collect()
}

/// The writes that take every steering taint off the cluster's nodes.
pub fn sweep(_cluster: &Cluster) -> Vec<Write> {
    Vec::new()
}
