//! The controller's settings, under Karpenter's names.
//!
//! No setting has a `value_name`, so that an error names its variable as well as its flag.

use std::num::NonZeroU32;

use dovetail_controller::LeaseName;
use dovetail_model::{SignedDuration, parse_duration};
use dovetail_planner::Gates;
use tracing::Level;

use super::aws::AwsSettings;
use crate::cluster_access::ClusterAccess;
use crate::solver_settings::SolverSettings;

/// Run the controller: launch nodes for pending pods, and remove those that are not worth their price
///
/// A setting is a flag or a variable, and the flag wins.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  AWS_REGION=us-west-2 dovetail run --cluster-name shop --leader-election-namespace kube-system
  dovetail run --cluster-name shop --dry-run
  dovetail run --provider kwok --context test")]
pub(crate) struct Args {
    /// Where machines come from
    #[arg(long, default_value = "aws")]
    pub(super) provider: Provider,

    /// The kwok provider's instance types, as JSON in Karpenter's format [default: 144 built-in types]
    #[arg(long, env = "INSTANCE_TYPES_FILE_PATH")]
    pub(super) instance_types_file_path: Option<String>,

    /// Only say what would be launched and removed. It takes no Lease and writes nothing, so Karpenter can run too
    #[arg(long, env = "DRY_RUN", default_value = "false", value_parser = boolean)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub(super) dry_run: bool,

    #[command(flatten)]
    pacing: Pacing,

    /// Act without holding the Lease. Safe only if no other replica runs
    #[arg(long, env = "DISABLE_LEADER_ELECTION", default_value = "false", value_parser = boolean)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    disable_leader_election: bool,

    /// The Lease that the replicas compete for
    #[arg(long, env = "LEADER_ELECTION_NAME", default_value = LeaseName::KARPENTERS, value_parser = name)]
    leader_election_name: String,

    /// The namespace of that Lease [default: the pod's own, or that of the kubeconfig's context]
    #[arg(long, env = "LEADER_ELECTION_NAMESPACE", value_parser = optional_name)]
    leader_election_namespace: Option<String>,

    /// The port of /metrics
    #[arg(long, env = "METRICS_PORT", default_value = "8080")]
    metrics_port: u16,

    /// Serve no series for single nodes, pods and conditions
    #[arg(long, env = "DISABLE_CLUSTER_STATE_OBSERVABILITY", default_value = "false", value_parser = boolean)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    disable_cluster_state_observability: bool,

    /// The port of /healthz and /readyz
    #[arg(long, env = "HEALTH_PROBE_PORT", default_value = "8081")]
    health_probe_port: u16,

    /// Writes to the API server a second, in the long run
    #[arg(long, env = "KUBE_CLIENT_QPS", default_value = "200", value_parser = count)]
    kube_client_qps: NonZeroU32,

    /// Writes to the API server in one burst
    #[arg(long, env = "KUBE_CLIENT_BURST", default_value = "300", value_parser = count)]
    kube_client_burst: NonZeroU32,

    /// How much is logged: debug, info, warn or error
    #[arg(long, env = "LOG_LEVEL", default_value = "info", value_parser = level)]
    pub(super) log_level: Level,

    /// Where logs go: stdout, stderr or files, separated by commas
    #[arg(long, env = "LOG_OUTPUT_PATHS", default_value = "stdout")]
    pub(super) log_output_paths: String,

    #[command(flatten)]
    pub(crate) aws: AwsSettings,

    #[command(flatten)]
    pub(super) cluster: ClusterAccess,

    #[command(flatten)]
    pub(crate) solver: SolverSettings,

    #[command(flatten)]
    pub(crate) inert: Inert,
}

// The reconciler's settings that no single plan depends on.
#[derive(Debug, clap::Args)]
pub(crate) struct Pacing {
    /// Keep each new node for its planned pods, with a taint and tolerations. When off, no pod is patched, so no
    /// successor starts before its pod is evicted
    #[arg(long, env = "STEERING", default_value = "on", ignore_case = true)]
    steering: Switch,

    /// Have scale-ins and deploys empty the nodes that should go, with a taint and pod-deletion-cost. It needs
    /// steering
    #[arg(long, env = "SCALE_IN_STEERING", default_value = "true", value_parser = boolean)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    scale_in_steering: bool,

    /// Plan a batch of pending pods once none has joined it for this long
    #[arg(long, env = "BATCH_IDLE_DURATION", default_value = "1s", value_parser = duration)]
    batch_idle_duration: SignedDuration,

    /// Plan a batch of pending pods this long after its first, at the latest
    #[arg(long, env = "BATCH_MAX_DURATION", default_value = "10s", value_parser = duration)]
    batch_max_duration: SignedDuration,

    /// Repair a node by deleting it at once, with no replacement first and no graceful drain
    #[arg(long, env = "LEGACY_NODE_REPAIR", default_value = "false", value_parser = boolean)]
    #[arg(action = clap::ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    legacy_node_repair: bool,
}

impl Pacing {
    pub(crate) fn reconciler_settings(&self, solver: &SolverSettings) -> dovetail_reconciler::Settings {
        dovetail_reconciler::Settings {
            batch_idle: self.batch_idle_duration,
            batch_max: self.batch_max_duration,
            steering: self.steering == Switch::On,
            steers_scale_in: self.scale_in_steering,
            solver: solver.options(),
            consolidation: solver.consolidation(),
            gates: Gates {
                legacy_node_repair: self.legacy_node_repair,
                no_pod_patches: self.steering == Switch::Off,
                ..solver.feature_gates.planner
            },
            ..Default::default()
        }
    }
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Provider {
    /// EC2 instances that join an EKS cluster
    Aws,
    /// Simulated machines, for a cluster in which KWOK or the like plays their kubelets
    Kwok,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Switch {
    On,
    Off,
}

impl Args {
    pub(crate) fn controller_settings(&self) -> dovetail_controller::Settings {
        let mut reconciler = self.pacing.reconciler_settings(&self.solver);
        reconciler.gates.reboot_for_repair = self.aws.sizing.reboots_for_repair();
        dovetail_controller::Settings {
            reconciler,
            gated: self.solver.kinds(),
            scheduler: self.solver.scheduler_config.clone(),
            has_election: !self.disable_leader_election,
            lease: LeaseName {
                namespace: self.leader_election_namespace.clone().filter(|name| !name.is_empty()),
                name: self.leader_election_name.clone(),
            },
            observes_objects: !self.disable_cluster_state_observability,
            metrics_port: self.metrics_port,
            health_probe_port: self.health_probe_port,
            writes_per_second: self.kube_client_qps,
            write_burst: self.kube_client_burst,
        }
    }
}

/// Karpenter's settings that mean nothing here. They are accepted, so that its Deployment carries over.
#[derive(Debug, clap::Args)]
pub(crate) struct Inert {
    #[arg(long, env = "KARPENTER_SERVICE", hide = true)]
    karpenter_service: Option<String>,
    #[arg(long, env = "LOG_ERROR_OUTPUT_PATHS", hide = true)]
    log_error_output_paths: Option<String>,
    #[arg(long, env = "MEMORY_LIMIT", hide = true, allow_negative_numbers = true)]
    memory_limit: Option<i64>,
    #[arg(long, env = "CPU_REQUESTS", hide = true, allow_negative_numbers = true)]
    cpu_requests: Option<i64>,
    #[arg(long, env = "ENABLE_PROFILING", hide = true)]
    #[arg(value_parser = boolean, num_args = 0..=1, default_missing_value = "true")]
    enable_profiling: Option<bool>,
    #[arg(long, env = "DISABLE_CONTROLLER_WARMUP", hide = true)]
    #[arg(value_parser = boolean, num_args = 0..=1, default_missing_value = "true")]
    disable_controller_warmup: Option<bool>,
    #[arg(long, env = "IGNORE_DRA_REQUESTS", hide = true)]
    #[arg(value_parser = boolean, num_args = 0..=1, default_missing_value = "true")]
    ignore_dra_requests: Option<bool>,
}

impl Inert {
    /// Those that were given, each with why it has no effect.
    pub(crate) fn in_use(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        [
            (self.karpenter_service.is_some(), "KARPENTER_SERVICE", "there is no webhook"),
            (
                self.disable_controller_warmup.is_some(),
                "DISABLE_CONTROLLER_WARMUP",
                "a standby always keeps its cache warm",
            ),
            (self.log_error_output_paths.is_some(), "LOG_ERROR_OUTPUT_PATHS", "every line goes to LOG_OUTPUT_PATHS"),
            (self.memory_limit.is_some(), "MEMORY_LIMIT", "there is no garbage collector to tune"),
            (self.cpu_requests.is_some(), "CPU_REQUESTS", "decisions take one thread"),
            (self.enable_profiling.is_some(), "ENABLE_PROFILING", "there is no pprof endpoint"),
            (self.ignore_dra_requests.is_some(), "IGNORE_DRA_REQUESTS", "resource claims always count"),
        ]
        .into_iter()
        .filter_map(|(given, setting, why)| given.then_some((setting, why)))
    }
}

fn duration(text: &str) -> Result<SignedDuration, String> {
    let duration = parse_duration(text).map_err(|error| error.to_string())?;
    if duration.is_negative() || duration > SignedDuration::from_hours(24) {
        return Err("write a duration from 0s to 24h".into());
    }
    Ok(duration)
}

pub(crate) fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
    let is_name = is_plain && text.starts_with(char::is_alphanumeric);
    is_name.then(|| text.to_owned()).ok_or("write a Kubernetes name: lower-case letters, digits, `-` and `.`")
}

fn optional_name(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Ok(String::new()) } else { name(text) }
}

fn count(text: &str) -> Result<NonZeroU32, &'static str> {
    let count = text.parse().ok().filter(|count| *count <= 1_000_000);
    count.and_then(NonZeroU32::new).ok_or("write a whole number from 1 to 1000000")
}

pub(crate) fn boolean(text: &str) -> Result<bool, &'static str> {
    match text.to_lowercase().as_str() {
        "true" | "t" | "1" | "on" => Ok(true),
        "false" | "f" | "0" | "off" => Ok(false),
        _ => Err("write true or false"),
    }
}

fn level(text: &str) -> Result<Level, &'static str> {
    match text.to_lowercase().as_str() {
        "debug" => Ok(Level::DEBUG),
        "info" | "" => Ok(Level::INFO),
        "warn" => Ok(Level::WARN),
        "error" => Ok(Level::ERROR),
        _ => Err("write debug, info, warn or error"),
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    #[test]
    fn steering_and_legacy_repair_reach_the_planner() {
        let gates = |flags: &[&str]| {
            let command = Args::augment_args(Command::new("run")).mut_args(|flag| flag.env(None));
            let args = Args::from_arg_matches(&command.no_binary_name(true).get_matches_from(flags)).unwrap();
            args.controller_settings().reconciler.gates
        };
        assert_eq!(gates(&[]), Gates::default());
        assert_eq!(gates(&["--steering=off"]), Gates { no_pod_patches: true, ..Gates::default() });
        assert_eq!(
            gates(&["--legacy-node-repair", "--feature-gates=NodeRepair=true"]),
            Gates { node_repair: true, legacy_node_repair: true, ..Gates::default() }
        );
    }
}
