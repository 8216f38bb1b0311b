//! What the reconciler is configured with.

use dovetail_model::{Cluster, RepairPolicy, SignedDuration, Timestamp};
use dovetail_planner::{ConsolidationParams, Gates, Options, Shadow};

#[derive(Debug, Clone, PartialEq)]
pub struct Settings {
    /// A batch of pending pods closes when no pod has joined it for this long.
    pub batch_idle: SignedDuration,
    /// A batch also closes this long after its first pod.
    pub batch_max: SignedDuration,
    pub steering: bool,
    /// Has no effect without `steering`.
    pub steers_scale_in: bool,
    /// These are used as they are, seed included, so that the controller plans what `plan` prints.
    pub solver: Options,
    /// What a move must save. The reconciler sets `most_removed` itself.
    pub consolidation: ConsolidationParams,
    pub gates: Gates,
    pub cloud: CloudTraits,
}

/// What decisions must know of the provider. The default is a cloud that needs none of it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CloudTraits {
    /// Holds a class until its claims have gone, and the provider has cleaned up.
    pub class_finalizer: Option<&'static str>,
    /// Record on a claim that its instance has been tagged. With none, no instance is.
    pub tagged_annotations: &'static [&'static str],
    /// How long after a launch the cloud may still deny that the instance exists.
    pub visibility_lag: SignedDuration,
    pub repair_policies: &'static [RepairPolicy],
}

impl Settings {
    /// What a controller with these settings would do with a cluster that another controller runs.
    pub fn shadow(&self, cluster: &Cluster, now: Timestamp) -> Shadow {
        Shadow::of(cluster, self.consolidation.clone(), self.gates, self.solver.clone(), now)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_idle: SignedDuration::from_secs(1),
            batch_max: SignedDuration::from_secs(10),
            steering: true,
            steers_scale_in: true,
            solver: Options::default(),
            consolidation: ConsolidationParams::default(),
            gates: Gates::default(),
            cloud: CloudTraits::default(),
        }
    }
}
