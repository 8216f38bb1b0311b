//! `dovetail plan`

mod fleet;
mod impact;
mod preview;
pub(crate) mod repacking;
pub(crate) mod replacing;
pub(crate) mod report;
mod table;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;
use std::{io, panic, thread};

use anyhow::{Result, bail, ensure};
use dovetail_model::{Cluster, PoolProblem};
use impact::{Course, Impact};
use preview::{Preview, Repacking, Summary};
use report::Report;

use crate::cluster_access::ClusterAccess;
use crate::input::{self, Input};
use crate::output::{self, Format};
use crate::solver_settings::SolverSettings;

/// No error exits with it.
const WOULD_ROLL: u8 = 2;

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
  dovetail plan --apply pool.yaml --exit-code    # a preview: pool.yaml is NOT applied
  dovetail plan -f pool.yaml -f manifests/ -o json
  helm template shop ./chart | dovetail plan -f pool.yaml -f -")]
pub(crate) struct Args {
    #[command(flatten)]
    input: input::Args,

    /// PREVIEW ONLY, NOTHING IS APPLIED: show which nodes would be replaced if you applied these files
    #[arg(long, value_name = "FILE", num_args = 1..)]
    apply: Vec<PathBuf>,

    /// With --apply, exit with 2 if the files would or may replace nodes. Errors still exit with 1
    #[arg(long, requires = "apply")]
    exit_code: bool,

    /// A table for people, or JSON for programs
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterAccess,

    #[command(flatten)]
    solver: SolverSettings,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let stdin = Path::new("-");
    let is_shared = args.input.reads(stdin) && args.apply.iter().any(|path| path == stdin);
    ensure!(!is_shared, "-f and --apply cannot both read standard input");
    let read = args.input.read(&args.cluster, args.solver.feature_gates)?;
    let started = Instant::now();
    let input = read.load()?;
    if !args.apply.is_empty() {
        return preview(&args, input, started);
    }
    check_pools(&input)?;
    let outlook = args.solver.outlook(input.cluster(), input.now());
    let course = Course { proposal: outlook.proposal(), outlook };
    let solve_time = started.elapsed();

    output::warn(&input.warnings);
    args.output.print(&input.qualify(Report::new(&input, &course, None, solve_time)))?;
    Ok(ExitCode::SUCCESS)
}

fn preview(args: &Args, input: Input, started: Instant) -> Result<ExitCode> {
    let (unedited, now) = (input.cluster().clone(), input.now());
    let (input, edits) = input.with_applied(&args.apply)?;
    // An edit that breaks the last working pool is worth showing.
    if !has_working_pool(&unedited) {
        check_pools(&input)?;
    }
    let (cluster, repacks) = (input.cluster(), edits.iter().any(impact::bears_on_repacking));
    let course = |cluster: &Cluster| {
        let outlook = args.solver.outlook(cluster, now);
        Course { proposal: if repacks { outlook.proposal() } else { outlook.renewals() }, outlook }
    };
    let (mut after, before) = thread::scope(|scope| {
        let before = scope.spawn(|| course(&unedited));
        (course(cluster), before.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    });
    // Consolidation is told apart, so that the plan of a file that changes nothing is empty.
    let repacking = repacks.then(|| Repacking::new(&before.proposal.moves, &std::mem::take(&mut after.proposal.moves)));
    after.proposal.kept.clear();
    impact::name_fields(cluster, &mut after.proposal.outdated, &edits);
    let impact = Impact::of(&before, &after);
    let plan = Report::new(&input, &after, Some((&unedited, &impact)), started.elapsed());
    let preview = Summary::new(cluster, &edits, &impact, repacking);
    let code = if args.exit_code && preview.would_roll { ExitCode::from(WOULD_ROLL) } else { ExitCode::SUCCESS };

    output::warn(&input.warnings);
    match args.output.print(&input.qualify(Preview { preview, plan })) {
        // The exit code is the verdict, even if `head` has stopped reading.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(code),
    }
}

fn has_working_pool(cluster: &Cluster) -> bool {
    cluster.pools.values().any(|pool| matches!(cluster.catalog_for(pool), Ok(_) | Err(PoolProblem::Static)))
}

pub(crate) fn check_pools(input: &Input) -> Result<()> {
    if has_working_pool(input.cluster()) {
        return Ok(());
    }
    let (subject, advice) = match input.is_live() {
        true => ("the cluster", " whose class is a KWOKNodeClass or an EC2NodeClass"),
        false => ("the input", ": add one, and its node class, with -f"),
    };
    ensure!(!input.warnings.is_empty(), "{subject} has no NodePool{advice}");
    bail!("{subject} has no NodePool that can launch nodes\n  {}", input.warnings.join("\n  "))
}
