//! `dovetail plan`

mod changes;
mod fleet;
mod inventory;
pub(crate) mod kept;
pub(crate) mod names;
mod preview;
pub(crate) mod repacking;
pub(crate) mod replacing;
mod report;
pub(crate) mod special_pods;
mod table;
pub(crate) mod targets;
pub(crate) mod under_way;
pub(crate) mod unplaced;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Error, Result, anyhow, ensure};
use dovetail_model::{Cluster, keys};
use dovetail_offline::input::{Input, NoWorkingPool};
use dovetail_offline::preview::{ForecastRun, Preview};
use inventory::WithInventory;
use preview::PreviewReport;
use report::Report;

use crate::all_nodes::AllNodesFlag;
use crate::cluster_access::ClusterAccess;
use crate::forecast_settings::ForecastSettings;
use crate::input;
use crate::output::{self, Format};

/// Errors exit with 1, so a script can tell this verdict from a failure.
const WOULD_ROLL: u8 = 2;
const ALL_NODES_HINT: &str = "No node has a NodeClaim. --all-nodes shows what Dovetail would save on them.";

/// Show what would be launched, replaced and repacked, or preview an edit. Changes nothing
///
/// It reads the files that -f names or, without -f, the live cluster. It never writes to a cluster, not even with
/// --apply.
///
/// Exits with 0 once it has a plan, even one that leaves pods out, and with 1 if the input cannot be used.
#[derive(Debug, clap::Args)]
#[command(mut_arg("files", |files| files.conflicts_with_all(["kubeconfig", "context"])))]
#[command(after_help = "Examples:
  dovetail plan --context prod
  dovetail plan --all-nodes                      # what a cluster with no Karpenter would save
  dovetail plan --apply pool.yaml --exit-code    # a preview: pool.yaml is NOT applied
  dovetail plan -f pool.yaml -f manifests/ -o json
  dovetail plan -f pool.yaml -f manifests/ --at-max-replicas
  kustomize build overlays/prod | dovetail plan -f -
  helm template shop ./chart | dovetail plan -f pool.yaml -f -")]
pub(crate) struct Args {
    #[command(flatten)]
    input: input::Args,

    #[command(flatten)]
    all_nodes: AllNodesFlag,

    /// PREVIEW ONLY, NOTHING IS APPLIED: show which nodes would be replaced if you applied these files
    #[arg(long, value_name = "FILE", num_args = 1..)]
    apply: Vec<PathBuf>,

    /// With --apply, exit with 2 if the files would or may replace nodes. Errors still exit with 1
    #[arg(long, requires = "apply", conflicts_with = "all_nodes")]
    exit_code: bool,

    /// A table for people, or JSON for programs
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterAccess,

    #[command(flatten)]
    settings: ForecastSettings,
}

pub(crate) fn run(mut args: Args) -> Result<ExitCode> {
    args.settings.adopt_gates(&args.input);
    let stdin = Path::new("-");
    let is_shared = args.input.reads(stdin) && args.apply.iter().any(|path| path == stdin);
    ensure!(!is_shared, "-f and --apply cannot both read standard input");
    let read = args.input.read(&args.cluster, args.all_nodes.for_input(args.settings.for_input()))?;
    let started = Instant::now();
    let mut input = read.load()?;
    if !args.apply.is_empty() {
        if !args.all_nodes.is_set {
            return preview(&args, input, started);
        }
        // No edit can make such nodes drift, so what matters is the whole plan with the files.
        input = input.with_applied(&args.apply)?.0;
    }
    args.all_nodes.apply(&mut input)?;
    let has_only_other_nodes = !args.all_nodes.is_set && has_only_other_nodes(input.cluster());
    input.check_pools().map_err(|error| match naming_the_flag(error.into()) {
        error if has_only_other_nodes => anyhow!("{error}\n{ALL_NODES_HINT}"),
        error => error,
    })?;
    let forecast = args.settings.forecast(input.cluster(), input.now());
    let run = ForecastRun { disruptions: forecast.plan(), forecast };
    let solve_time = started.elapsed();
    input.warn_of_floors(&run.forecast.pending);
    if !args.settings.gates().no_pod_patches {
        input.warn_of_steering();
    }

    output::warn(input.warnings());
    args.output.print(&WithInventory::new(&input, Report::new(&input, &run, None, solve_time)))?;
    if has_only_other_nodes && matches!(args.output, Format::Table) {
        output::print(format_args!("\n{ALL_NODES_HINT}\n"))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn has_only_other_nodes(cluster: &Cluster) -> bool {
    cluster.claims().is_empty() && cluster.nodes().values().any(|it| it.meta.labels.contains_key(keys::INSTANCE_TYPE))
}

fn preview(args: &Args, input: Input, started: Instant) -> Result<ExitCode> {
    let now = input.now();
    let preview =
        Preview::new(input, &args.apply, |cluster| args.settings.forecast(cluster, now)).map_err(naming_the_flag)?;
    let (input, report) = (&preview.input, PreviewReport::new(&preview, started.elapsed()));

    output::warn(input.warnings());
    args.output.print_verdict(&WithInventory::new(input, report))?;
    Ok(if args.exit_code && preview.would_roll() { ExitCode::from(WOULD_ROLL) } else { ExitCode::SUCCESS })
}

/// Adds the flag that takes a pool to the error about files that hold none.
fn naming_the_flag(error: Error) -> Error {
    match error.downcast_ref() {
        Some(NoWorkingPool::NoneInFiles) => anyhow!("{error}, with -f"),
        _ => error,
    }
}
