//! The flags that say which cluster a read-only command reads, and at which prices.

use std::path::{Path, PathBuf};

use anyhow::Result;
use dovetail_offline::input::{PriceOptions, Pricing, RawInput};

use crate::cluster_access::{ClusterAccess, block_on};
use crate::providers::{self, Ec2Sizing};
use crate::solver_settings::FeatureGates;

#[derive(Debug, clap::Args)]
#[group(id = "input")]
pub(crate) struct Args {
    /// Pools, classes, workloads, dumps and snapshots: files or folders of YAML or JSON, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    pub(crate) prices: PriceArgs,
}

#[derive(Debug, clap::Args)]
#[group(id = "prices")]
pub(crate) struct PriceArgs {
    /// The machines on offer, as JSON in the KWOK provider's format [default: the built-in types of EC2 or KWOK]
    #[arg(long, value_name = "FILE")]
    instance_types: Option<PathBuf>,

    /// Ask AWS for EC2's types and prices, with the usual AWS credentials and region [default: a built-in snapshot]
    #[arg(long, conflicts_with = "instance_types")]
    current_prices: bool,

    #[command(flatten)]
    sizing: Ec2Sizing,
}

impl Args {
    /// Reads the files if there are any, and otherwise the live cluster.
    pub(crate) fn read(&self, access: &ClusterAccess, gates: FeatureGates) -> Result<RawInput> {
        let (pricing, features) = (self.prices.pricing()?, gates.for_input());
        block_on(async {
            match self.is_live() {
                true => RawInput::from_cluster(&access.connect().await?, pricing, features).await,
                false => RawInput::from_files(&self.files, pricing, features).await,
            }
        })
    }

    pub(crate) fn is_live(&self) -> bool {
        self.files.is_empty()
    }

    pub(crate) fn reads(&self, path: &Path) -> bool {
        self.files.iter().any(|file| file == path)
    }
}

impl PriceArgs {
    pub(crate) fn pricing(&self) -> Result<Pricing> {
        Pricing::new(&PriceOptions {
            instance_types: self.instance_types.clone(),
            current_prices: self.current_prices,
            sources: providers::all(&self.sizing),
        })
    }
}
