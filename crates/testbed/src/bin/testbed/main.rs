//! The testbed as a command. `cargo xtask` builds and runs it.

mod demo;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use dovetail_testbed::{Binaries, Options, Testbed, Tool};
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Install the control plane, unless it is on PATH, and every other program that tests run
    Install,
    /// Run an empty cluster until Ctrl-C
    Up,
    /// Show Dovetail buying nodes for an example
    Demo {
        /// Leave the cluster running until Ctrl-C
        #[arg(long)]
        keep: bool,
        /// The binary to run [default: the one just built]
        #[arg(long)]
        binary: Option<PathBuf>,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    let command = Command::parse();
    let mut interrupt = signal(SignalKind::interrupt())?;
    tokio::select! {
        result = run(command) => result,
        _ = interrupt.recv() => Ok(()),
    }
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Install => {
            Binaries::find_or_install()?;
            Tool::ALL.into_iter().try_for_each(|tool| tool.install().map(drop))
        }
        Command::Up => run_until_interrupted(&Testbed::start(Options::default()).await?).await,
        Command::Demo { keep, binary } => {
            let (testbed, _dovetail) = demo::run(&binary.map_or_else(|| sibling_program("dovetail"), Ok)?).await?;
            if keep { run_until_interrupted(&testbed).await } else { Ok(()) }
        }
    }
}

fn sibling_program(name: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(name))
}

async fn run_until_interrupted(testbed: &Testbed) -> Result<()> {
    println!("\nThe cluster runs until Ctrl-C. In another terminal:\n");
    println!("    export KUBECONFIG={}", testbed.kubeconfig().display());
    println!("    {} get nodes,pods", testbed.binaries().path("kubectl").display());
    std::future::pending().await
}
