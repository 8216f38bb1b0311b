//! `dovetail cost`

mod csv;
mod page;
mod report;
mod savings;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use dovetail_offline::cost::{Grouping, SavingsQuery};
use dovetail_offline::input::{AllNodes, Features, Input};
use dovetail_planner::Allocation;
use indicatif::{ProgressBar, ProgressStyle};
use report::{Breakdown, Report};
use savings::SavingsList;

use crate::all_nodes::AllNodesFlag;
use crate::cluster_access::ClusterAccess;
use crate::forecast_settings::ForecastSettings;
use crate::input;
use crate::output::{self, Qualified};

/// Show who spends what the nodes cost, and which edits would save most. Changes nothing
///
/// It reads the files that -f names or, without -f, the live cluster, whatever runs its nodes. Each node's cost is
/// divided among its pods by their requests. Usage is not read.
#[derive(Debug, clap::Args)]
#[command(mut_arg("files", |files| files.conflicts_with_all(["kubeconfig", "context"])))]
#[command(after_help = "Examples:
  dovetail cost --context prod
  dovetail cost --by label:team -o csv > teams.csv
  dovetail cost --savings
  dovetail cost -f snapshot.json --report cost.html")]
pub(crate) struct Args {
    #[command(flatten)]
    input: input::Args,

    /// What a row is: namespace, workload, pool, or label:KEY
    #[arg(long, value_name = "GROUP", default_value = "namespace", value_parser = str::parse::<Grouping>)]
    by: Grouping,

    /// Also list the edits that would save most. It repacks the cluster once for each that it tries
    #[arg(long)]
    savings: bool,

    /// Also write one HTML page with the costs and the savings
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    #[command(flatten)]
    all_nodes: AllNodesFlag,

    /// A table for people, CSV for spreadsheets, or JSON for programs
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterAccess,

    #[command(flatten)]
    settings: ForecastSettings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

pub(crate) fn run(mut args: Args) -> Result<()> {
    args.settings.adopt_gates(&args.input);
    ensure!(
        !args.savings || args.output != Format::Csv,
        "CSV holds only the costs; use --savings with a table or JSON"
    );
    let lists_savings = args.savings || args.report.is_some();
    let features = Features { other_nodes: true, recommendations: lists_savings, ..args.settings.for_input() };
    let mut input = args.input.read(&args.cluster, features)?.load()?;
    ensure!(
        input.cluster().machines().next().is_some(),
        "there are no nodes to price. `dovetail plan` prices workloads that do not run yet"
    );
    let (all, now) = (input.all_nodes()?, input.now());
    let allocation = Allocation::of(&all.priced, now);
    let mut report = Report::new(&all.priced, &allocation, &args.by, now);
    report.warnings = [input.warnings(), &input.recommendations().warnings, &report.warnings].concat();
    output::warn(&report.warnings);

    let mut assumptions = all.price_assumptions.clone();
    if lists_savings {
        // With no node of its own, Dovetail could save nothing.
        let takes_all = args.all_nodes.is_set || input.cluster().claims().is_empty();
        assumptions.extend(all.plan_assumptions.iter().filter(|_| takes_all).cloned());
        report.savings = Some(find_savings(&args.settings, &input, &all, takes_all, &report)?);
    }
    assumptions.extend(if lists_savings { input.assumptions() } else { input.price_assumptions() });

    if let Some(path) = &args.report {
        let mut groupings = vec![Grouping::Namespace, Grouping::Workload, Grouping::Pool];
        groupings.retain(|each| *each != args.by);
        let others: Vec<_> = groupings.iter().map(|by| Breakdown::new(&all.priced, &allocation, by)).collect();
        let page = page::render(args.input.name(&args.cluster).as_deref(), &report, &others, &assumptions);
        fs::write(path, page).with_context(|| path.display().to_string())?;
    }
    match args.output {
        Format::Csv => csv::print(&report.breakdown)?,
        Format::Table => output::Format::Table.print(&Qualified { report, assumptions })?,
        Format::Json => output::Format::Json.print(&Qualified { report, assumptions })?,
    }
    Ok(())
}

/// The progress bar shows only on a terminal.
fn find_savings(
    settings: &ForecastSettings,
    input: &Input,
    all: &AllNodes,
    takes_all: bool,
    report: &Report,
) -> Result<SavingsList> {
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template("Repacking {wide_bar} {pos} of {len}")?);
    let query = SavingsQuery {
        cluster: if takes_all { &all.managed } else { input.cluster() },
        managed: &all.managed,
        priced: &all.priced,
        recommendations: input.recommendations(),
        params: settings.solver.consolidation(),
        gates: settings.gates(),
        options: settings.solver.options(),
        now: report.time,
    };
    let savings = query.run(|ended, all| {
        bar.set_length(all as u64);
        bar.set_position(ended as u64);
    });
    bar.finish_and_clear();
    Ok(SavingsList::new(savings, report.total_per_hour))
}
