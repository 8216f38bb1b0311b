//! Each language's own linter.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use dovetail_testbed::{Tool, stdout_of};

use crate::deploy;
use crate::tofu::Tofu;

#[test]
fn cfn_lint_finds_nothing() -> Result<()> {
    // One region of each partition. The schemas come with the package, so nothing is called.
    stdout_of(
        Command::new(Tool::CfnLint.install()?.join("bin/cfn-lint"))
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .args(["--include-checks", "I", "--regions", "us-east-1", "us-gov-west-1", "cn-north-1", "--template"])
            .arg(deploy("cloudformation/dovetail.yaml")),
    )?;
    Ok(())
}

#[test]
fn terraform_files_are_formatted() -> Result<()> {
    let directories = [deploy("terraform"), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/deploy")];
    stdout_of(Tofu::new()?.command(&["fmt", "-check", "-recursive"]).args(directories)).map(drop)
}
