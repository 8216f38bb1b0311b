//! `dovetail crds`

use std::io::Write;

use anyhow::Result;
use dovetail_api::crd;

/// Print the CustomResourceDefinitions as YAML
///
/// Install them with `dovetail crds | kubectl apply --server-side -f -`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for definition in crd::all() {
        write!(out, "---\n{}", serde_saphyr::to_string(definition)?)?;
    }
    Ok(())
}
