//! `dovetail crds`

use std::io::Write;

use anyhow::Result;
use dovetail_api::crd;

/// Print the CustomResourceDefinitions as YAML
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dovetail crds | kubectl create -f -                 # adds those that are missing, and keeps Karpenter's
  dovetail crds | kubectl apply --server-side -f -    # replaces them all")]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for definition in crd::all() {
        write!(out, "---\n{}", serde_saphyr::to_string(definition)?)?;
    }
    Ok(())
}
