//! The `dovetail` command.

mod all_nodes;
mod cluster_access;
mod commitments;
mod completions;
mod convert;
mod cost;
mod crds;
mod doctor;
mod explain;
mod forecast_settings;
mod history;
mod init;
mod input;
mod installed_settings;
mod output;
mod plan;
mod prices;
mod printable;
mod providers;
mod release;
mod run;
mod simulate;
mod snapshot;
mod solver_settings;
mod sweep;
mod takeover;
mod top;
mod unlistable;
mod validate;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

// glibc's allocator is slower, and keeps more of what a relist frees.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A Kubernetes node autoscaler that launches the cheapest machines for pending pods
#[derive(Debug, Parser)]
#[command(name = "dovetail", version)]
#[command(after_help = "Examples:
  dovetail init --cluster-name shop > pool.yaml    write a pool to start from
  dovetail plan -f pool.yaml -f app.yaml           see what it would buy
  dovetail plan                                    see what repacking the current cluster would save
  dovetail plan --apply pool.yaml                  see which nodes an edit would replace; applies nothing
  dovetail cost --savings                          see who spends what, and what would save most
  dovetail explain pod shop/web-0                  ask why a pod waits
  dovetail simulate examples/scenarios/week.yaml   run a week in virtual time, with no cluster

Every command exits with 0 on success and 1 on any error. Those that give a verdict exit with 2 if it is \"no\".")]
struct Cli {
    // So that these may also come before the command, as in kubectl.
    #[command(flatten)]
    _cluster: cluster_access::ClusterAccess,

    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Init(init::Args),
    Plan(plan::Args),
    #[command(subcommand)]
    Explain(explain::Subject),
    Top(top::Args),
    History(history::Args),
    Cost(cost::Args),
    Simulate(simulate::Args),
    Snapshot(snapshot::Args),
    Prices(prices::Args),
    Commitments(commitments::Args),
    Doctor(doctor::Args),
    Run(Box<run::Args>),
    #[command(subcommand)]
    Takeover(takeover::Command),
    Release(release::Args),
    Sweep(sweep::Args),
    Validate(validate::Args),
    Convert(convert::Args),
    Crds(crds::Args),
    #[command(alias = "completion")]
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Init(args) => init::run(args)?,
            Self::Plan(args) => return plan::run(args),
            Self::Explain(subject) => explain::run(subject)?,
            Self::Top(args) => top::run(args)?,
            Self::History(args) => history::run(args)?,
            Self::Cost(args) => cost::run(args)?,
            Self::Simulate(args) => simulate::run(args)?,
            Self::Snapshot(args) => snapshot::run(args)?,
            Self::Prices(args) => prices::run(args)?,
            Self::Commitments(args) => commitments::run(args)?,
            Self::Doctor(args) => return doctor::run(args),
            Self::Run(args) => run::run(*args)?,
            Self::Takeover(command) => return takeover::run(command),
            Self::Release(args) => return release::run(args),
            Self::Sweep(args) => sweep::run(args)?,
            Self::Validate(args) => return validate::run(args),
            Self::Convert(args) => convert::run(args)?,
            Self::Crds(args) => crds::run(args)?,
            Self::Completions(args) => completions::run(args, Cli::command())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// kubectl runs the binary as a plugin if it has this name.
fn parse() -> Result<Cli, clap::Error> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if let Some(program) = arguments.first_mut().filter(|it| Path::new(it).ends_with("kubectl-dovetail")) {
        *program = "kubectl dovetail".into();
    }
    Cli::try_parse_from(arguments)
}

fn main() -> ExitCode {
    let cli = match parse() {
        Ok(cli) => cli,
        Err(message) => {
            let _ = message.print();
            // As kubectl does, where clap would exit with 2.
            return if message.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    cli.command.run().unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let _ = writeln!(io::stderr(), "error: {}", printable::lines(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}
