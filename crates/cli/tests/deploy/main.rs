//! The policy, the CloudFormation template and the Terraform files under `deploy/`.

mod cloudformation;
mod example;
mod iam;
mod lint;
mod module;
mod policy;
mod rules;
#[allow(dead_code, reason = "the live tests use the rest")]
#[path = "../live/stage/mod.rs"]
mod stage;
mod tofu;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

fn deploy(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy").join(path)
}

/// Returns what the command printed, if it succeeds.
fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let args: Vec<_> = command.get_args().collect();
    ensure!(output.status.success(), "{:?} {args:?}: {}\n{stdout}{stderr}", command.get_program(), output.status);
    Ok(stdout)
}
