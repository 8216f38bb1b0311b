//! `cargo xtask`: tests, benchmarks, a demo and upkeep, with all the set-up that they need.

use std::env;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::thread::available_parallelism;

const USAGE: &str = "\
Usage: cargo xtask <COMMAND>

Commands:
  test [ARGS]    Run every Rust test, the live ones included. ARGS go to `cargo test`
  demo [--keep]  Show Dovetail buying nodes for an example. --keep leaves the cluster running
  bench [ARGS]   Measure a release build on generated workloads. See `bench --help`
  up             Run an empty cluster until Ctrl-C
  ec2-snapshot   Regenerate the built-in EC2 types and prices from AWS's APIs, for AWS_REGION";

fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().skip(1).collect();
    let result = match args.first().and_then(|command| command.to_str()) {
        Some("test") => test(&args[1..]),
        Some("bench") => bench(&args[1..]),
        Some("demo" | "up") => prepare("testbed").and_then(|mut testbed| Err(testbed.args(&args).exec())),
        Some("ec2-snapshot") => prepare("ec2-snapshot").and_then(|mut program| Err(program.args(&args[1..]).exec())),
        Some("help" | "--help" | "-h") => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(io::Error::new(ErrorKind::InvalidInput, format!("expected a command\n\n{USAGE}"))),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn test(args: &[OsString]) -> io::Result<()> {
    run(prepare("testbed")?.arg("install"))?;
    // Live tests mostly wait, so more of them than there are cores can run.
    let threads =
        env::var_os("RUST_TEST_THREADS").unwrap_or((available_parallelism()?.get() * 3 / 2).to_string().into());
    run(cargo().env("RUST_TEST_THREADS", threads).args(["test", "--workspace", "--no-fail-fast"]).args(args))
}

fn bench(args: &[OsString]) -> io::Result<()> {
    let program = env::current_exe()?.with_file_name("../release/bench");
    run(cargo().args(["build", "--release", "--package", "dovetail-autoscaler", "--package", "dovetail-bench"]))?;
    Err(Command::new(program).args(args).exec())
}

/// Builds the workspace's programs, and returns the command that runs one of them.
fn prepare(program: &str) -> io::Result<Command> {
    // Asked first, because the build may replace this very file.
    let program = env::current_exe()?.with_file_name(program);
    // `--examples` brings in the features of dev-dependencies, so `cargo test` can reuse all of this build.
    run(cargo().args(["build", "--workspace", "--bins", "--examples"]))?;
    Ok(Command::new(program))
}

fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    // `cargo run` describes this package in the environment. Build scripts that watch those variables, as ring's
    // does, would run again on each switch between plain Cargo and this command.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

fn run(command: &mut Command) -> io::Result<()> {
    let status = command.status()?;
    if status.success() {
        return Ok(());
    }
    let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
    Err(io::Error::other(format!("`{}` failed ({status})", words.join(" ".as_ref()).display())))
}
