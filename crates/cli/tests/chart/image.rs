use std::process::Command;

use anyhow::Result;
use dovetail_testbed::{Tool, stdout_of};

const DOCKERFILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../Dockerfile");

#[test]
fn hadolint_finds_nothing() -> Result<()> {
    let hadolint = Tool::Hadolint.install()?.join("bin/hadolint");
    stdout_of(Command::new(hadolint).args(["--failure-threshold=style", DOCKERFILE])).map(drop)
}

#[test]
fn the_builder_has_the_workspaces_rust() -> Result<()> {
    let builder = format!(" rust:{}-", env!("CARGO_PKG_RUST_VERSION"));
    assert!(std::fs::read_to_string(DOCKERFILE)?.contains(&builder), "the Dockerfile does not build on{builder}");
    Ok(())
}
