//! `dovetail plan`

pub(crate) mod repacking;
pub(crate) mod report;
mod table;

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use dovetail_model::Timestamp;
use dovetail_planner::Outlook;
use report::Report;

use crate::cluster_access::ClusterAccess;
use crate::input::{self, Input};
use crate::output::{self, Format};
use crate::solver_settings::SolverSettings;

/// Show what would be launched for pending pods, and what repacking the running ones would save
///
/// It reads the files that -f names or, without -f, the live cluster. It changes nothing.
///
/// Exits with 0 once it has a plan, even one that leaves pods out, and with 1 if the input cannot be used.
#[derive(Debug, clap::Args)]
#[command(mut_arg("files", |files| files.conflicts_with_all(["kubeconfig", "context"])))]
#[command(after_help = "Examples:
  dovetail plan --context prod
  dovetail plan -f pool.yaml -f manifests/ -o json
  helm template shop ./chart | dovetail plan -f pool.yaml -f -")]
pub(crate) struct Args {
    #[command(flatten)]
    input: input::Args,

    /// A table for people, or JSON for programs
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterAccess,

    #[command(flatten)]
    solver: SolverSettings,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let read = args.input.read(&args.cluster, args.solver.feature_gates)?;
    let started = Instant::now();
    let input = read.load()?;
    check_pools(&input)?;
    let outlook = Outlook::new(input.cluster(), args.solver.terms(), args.solver.options(), Timestamp::now());
    let proposal = outlook.proposal();
    let solve_time = started.elapsed();

    output::warn(&input.warnings);
    Ok(args.output.print(&input.qualify(Report::new(&input, &outlook, &proposal, solve_time)))?)
}

fn check_pools(input: &Input) -> Result<()> {
    let cluster = input.cluster();
    if cluster.pools.values().any(|pool| cluster.catalog_for(pool).is_ok()) {
        return Ok(());
    }
    let (subject, advice) = match input.is_live {
        true => ("the cluster", " whose class is a KWOKNodeClass or an EC2NodeClass"),
        false => ("the input", ": add one, and its node class, with -f"),
    };
    ensure!(!input.warnings.is_empty(), "{subject} has no NodePool{advice}");
    bail!("{subject} has no NodePool that can launch nodes\n  {}", input.warnings.join("\n  "))
}
