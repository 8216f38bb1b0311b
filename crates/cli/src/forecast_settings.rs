//! The controller's settings that `plan`, `explain` and `top` take, so that they give the controller's answer.

use dovetail_model::{Cluster, Timestamp};
use dovetail_offline::input::Features;
use dovetail_planner::{Forecast, Gates};
use dovetail_state::Scale;

use crate::run::boolean;
use crate::solver_settings::SolverSettings;

#[derive(Debug, Clone, clap::Args)]
pub(crate) struct ForecastSettings {
    #[command(flatten)]
    pub(crate) solver: SolverSettings,

    /// As the controller's. With off it may not patch pods, so no successor starts before its pod is evicted
    #[arg(long, env = "STEERING", default_value = "on", value_parser = ["on", "off"], ignore_case = true)]
    steering: String,

    /// As the controller's: repair deletes an unhealthy node at once, with no replacement first
    #[arg(long, env = "LEGACY_NODE_REPAIR", default_value = "false", value_parser = boolean)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    legacy_node_repair: bool,

    /// Plan each workload of the files at the maximum of its HorizontalPodAutoscaler, ScaledObject or Ray autoscaler
    #[arg(long)]
    at_max_replicas: bool,
}

impl ForecastSettings {
    /// Takes over the gates of `--aws-feature-gates` that decisions read. The flag belongs to the input, which it sizes.
    pub(crate) fn adopt_gates(&mut self, input: &crate::input::Args) {
        self.solver.feature_gates.planner.reboot_for_repair = input.prices.sizing.reboots_for_repair();
    }

    pub(crate) fn for_input(&self) -> Features {
        Features { scale: if self.at_max_replicas { Scale::Max } else { Scale::AsWritten }, ..self.solver.for_input() }
    }

    pub(crate) fn gates(&self) -> Gates {
        Gates {
            no_pod_patches: self.steering.eq_ignore_ascii_case("off"),
            legacy_node_repair: self.legacy_node_repair,
            ..self.solver.feature_gates.planner
        }
    }

    pub(crate) fn forecast(&self, cluster: &Cluster, now: Timestamp) -> Forecast {
        Forecast::new(cluster, self.solver.consolidation(), self.gates(), self.solver.options(), now)
    }
}
