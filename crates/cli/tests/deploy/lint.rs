//! Each language's own linter.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::tofu::Tofu;
use crate::{deploy, run};

/// From PyPI, because conda-forge's 1.47.1 does not start.
const CFN_LINT: &str = "cfn-lint==1.64.0";

#[test]
fn cfn_lint_finds_nothing() -> Result<()> {
    let venv = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cfn-lint");
    if !venv.join("bin/pip").exists() {
        run(Command::new("python3").args(["-m", "venv"]).arg(&venv))?;
    }
    run(Command::new(venv.join("bin/pip")).args(["install", "--disable-pip-version-check", "--no-compile", CFN_LINT]))?;
    // One region of each partition. The schemas come with the package, so nothing is called.
    run(Command::new(venv.join("bin/cfn-lint"))
        .env_clear()
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .args(["--include-checks", "I", "--regions", "us-east-1", "us-gov-west-1", "cn-north-1", "--template"])
        .arg(deploy("cloudformation/dovetail.yaml")))?;
    Ok(())
}

#[test]
fn terraform_files_are_formatted() -> Result<()> {
    let directories = [deploy("terraform"), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/deploy")];
    run(Tofu::new()?.command(&["fmt", "-check", "-recursive"]).args(directories)).map(drop)
}
