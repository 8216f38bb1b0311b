//! `dovetail sweep`

use std::io::Write;

use anyhow::Result;

use crate::cluster_access::{ClusterAccess, block_on};

/// Remove Dovetail's steering taints and cordons from every node, and restore the owners of pods
///
/// Run it after you stop the controller for good: a node that still has the taint dovetail.dev/reserved takes only
/// the pods that were planned for it. A node with the annotation dovetail.dev/held-for-daemons was cordoned by
/// Dovetail: it is uncordoned, and loses the annotation. Other taints and cordons stay.
///
/// A pod with the annotation dovetail.dev/reparented goes back to its ReplicaSet, which then deletes the pod that it has
/// too many. That annotation and dovetail.dev/failed-starts are removed.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dovetail sweep --context prod")]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterAccess,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let swept = block_on(async { Ok(dovetail_controller::sweep(&args.cluster.connect().await?).await?) })?;
    let mut out = std::io::stdout().lock();
    if swept.nodes.is_empty() {
        writeln!(out, "No node has a steering taint.")?;
    }
    for node in swept.nodes {
        writeln!(out, "node/{node} untainted")?;
    }
    for pod in swept.pods {
        writeln!(out, "pod/{pod} restored")?;
    }
    Ok(())
}
