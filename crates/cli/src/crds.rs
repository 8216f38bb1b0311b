//! `dovetail crds`

use std::io::Write;

use anyhow::Result;
use dovetail_api::crd;

/// Print the CustomResourceDefinitions as YAML
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dovetail crds | kubectl apply --server-side -f -")]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for definition in crd::all() {
        write!(out, "---\n{}", serde_saphyr::to_string(definition)?)?;
    }
    Ok(())
}
