//! The `dovetail` command.

mod cluster_access;
mod crds;
mod ec2_sizing;
mod explain;
mod input;
mod output;
mod plan;
mod run;
mod solver_settings;
mod sweep;
mod validate;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// A Kubernetes node autoscaler that launches the cheapest machines for pending pods
#[derive(Debug, Parser)]
#[command(name = "dovetail", version)]
enum Command {
    Plan(plan::Args),
    #[command(subcommand)]
    Explain(explain::Subject),
    Run(Box<run::Args>),
    Sweep(sweep::Args),
    Validate(validate::Args),
    Crds(crds::Args),
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Plan(args) => plan::run(args)?,
            Self::Explain(subject) => explain::run(subject)?,
            Self::Run(args) => run::run(*args)?,
            Self::Sweep(args) => sweep::run(args)?,
            Self::Validate(args) => return validate::run(args),
            Self::Crds(args) => crds::run(args)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn main() -> ExitCode {
    Command::parse().run().unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::FAILURE
    })
}
