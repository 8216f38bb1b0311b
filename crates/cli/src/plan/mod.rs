//! `dovetail plan`

pub(crate) mod report;
mod table;

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use dovetail_planner::{pods_to_place, provision};
use report::Report;

use crate::input::{self, Input};
use crate::output::{self, Format};
use crate::solver_settings::SolverSettings;

/// Show the nodes that would be launched for the workloads in some files, with no cluster
///
/// Exits with 0 once it has a plan, even one that leaves pods out, and with 1 if the input cannot be used.
#[derive(Debug, clap::Args)]
#[command(mut_arg("files", |files| files.required(true)))]
pub(crate) struct Args {
    #[command(flatten)]
    input: input::Args,

    /// A table for people, or JSON for programs
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    solver: SolverSettings,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let parsed = args.input.parse(args.solver.feature_gates)?;
    let started = Instant::now();
    let input = parsed.load()?;
    check_pools(&input)?;
    let cluster = input.cluster();
    let plan = provision(cluster, &pods_to_place(cluster), &args.solver.options());
    let solve_time = started.elapsed();

    output::warn(&input.warnings);
    Ok(args.output.print(&Report::new(&input, &plan, solve_time))?)
}

fn check_pools(input: &Input) -> Result<()> {
    let cluster = input.cluster();
    if cluster.pools.values().any(|pool| cluster.catalog_for(pool).is_ok()) {
        return Ok(());
    }
    ensure!(!input.warnings.is_empty(), "the input has no NodePool: add one, and its node class, with -f");
    bail!("the input has no NodePool that can launch nodes\n  {}", input.warnings.join("\n  "))
}
