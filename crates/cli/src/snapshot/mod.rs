//! `dovetail snapshot`

mod format;
mod hashes;
mod names;
mod trim;

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use dovetail_model::{Cluster, Timestamp};
pub(crate) use format::Opened;
use format::{Header, PriceList};
use serde_json::Value;
use trim::Trimmer;

use crate::cluster_access::ClusterAccess;
use crate::input::pricing;
use crate::output;
use crate::solver_settings::FeatureGates;

/// Save all that decisions depend on, prices included, as one file. Changes nothing
///
/// It leaves out images, commands, environment values, user data and unrelated annotations. `plan -f`, `explain -f`,
/// `top -f` and scenarios read it.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  dovetail snapshot > prod.json
  dovetail snapshot --replace-names > bug-report.json")]
pub(crate) struct Args {
    /// Replace names, labels and IDs with made-up ones
    #[arg(long)]
    replace_names: bool,

    #[command(flatten)]
    prices: pricing::Args,

    /// As the controller's. NodeOverlays and CapacityBuffers are saved only if their gates are on
    #[arg(long, env = "FEATURE_GATES", default_value = "", hide_default_value = true)]
    #[arg(value_parser = FeatureGates::parse)]
    feature_gates: FeatureGates,

    #[command(flatten)]
    cluster: ClusterAccess,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let mut trimmer = Trimmer::default();
    // As text, which takes a tenth of the memory.
    let keep = |api_version: &str, kind: &str, json: &str| Some(trimmer.trim(api_version, kind, json)?.to_string());
    let (read, mut items) = args.prices.read_live(&args.cluster, args.feature_gates, keep)?;
    let input = read.load()?;
    let cluster = input.cluster();
    items.retain(|item| !is_anothers(cluster, item));
    let mut header = Header::new(Timestamp::now(), input.index(), input.assumptions.clone());
    let mut prices = PriceList::all(input.index());
    if args.replace_names {
        names::replace(&mut header, &mut prices, &mut items)?;
        hashes::renew(cluster, &mut items, args.feature_gates.kinds)?;
    }
    output::warn(&input.warnings);
    let mut out = BufWriter::new(io::stdout().lock());
    format::write(&mut out, &header, &prices, &items)?;
    Ok(out.flush()?)
}

/// A pool or claim of another provider, which the index has left out.
fn is_anothers(cluster: &Cluster, item: &str) -> bool {
    let Some(object) = item.contains("nodeClassRef").then(|| serde_json::from_str::<Value>(item).ok()).flatten() else {
        return false;
    };
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    match object["kind"].as_str() {
        Some("NodePool") => !cluster.pools.contains_key(name),
        Some("NodeClaim") => !cluster.claims().contains_key(name),
        _ => false,
    }
}
