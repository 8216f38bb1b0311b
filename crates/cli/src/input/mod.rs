//! The cluster that the read-only commands read.

mod apply;
mod definitions;
mod ec2;
mod live;
mod price_list;
pub(crate) mod pricing;
mod reader;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use definitions::Definitions;
use dovetail_api::manifest::{self, Source};
use dovetail_model::{Cluster, Kind, Name, PoolProblem, Timestamp};
use dovetail_sim::Setup;
use dovetail_state::{Files, Index, Loaded};
use pricing::Pricing;
pub(crate) use reader::Reader;
use serde_json::Value;

use crate::cluster_access::ClusterAccess;
use crate::output::Qualified;
use crate::solver_settings::FeatureGates;

#[derive(Debug, clap::Args)]
#[group(id = "input")]
pub(crate) struct Args {
    /// Pools, classes, workloads, dumps and snapshots: files or folders of YAML or JSON, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    #[command(flatten)]
    prices: pricing::Args,
}

/// What was read, before workloads are expanded.
pub(crate) struct Read {
    objects: Objects,
    context: Context,
}

/// What is known besides the index.
struct Context {
    is_live: bool,
    gates: FeatureGates,
    pricing: Pricing,
    /// When the snapshot was taken, if one was read.
    time: Option<Timestamp>,
    definitions: Definitions,
    warnings: Vec<String>,
}

enum Objects {
    Files(Box<Files>),
    Live(Box<Index>),
}

/// A cluster to plan for.
pub(crate) struct Input {
    loaded: Loaded,
    context: Context,
    /// Everything that a plan leaves out, and why.
    pub(crate) warnings: Vec<String>,
    /// What stands in for the cloud's own answers, as sentences.
    pub(crate) assumptions: Vec<String>,
}

impl Args {
    /// With every other setting at its default.
    pub(crate) fn of_files(files: Vec<PathBuf>, instance_types: Option<PathBuf>) -> Self {
        Self { files, prices: pricing::Args::of_file(instance_types) }
    }

    /// The files if there are any, and otherwise the live cluster, which is only read.
    pub(crate) fn read(&self, access: &ClusterAccess, gates: FeatureGates) -> Result<Read> {
        if self.is_live() {
            return Ok(self.prices.read_live(access, gates, |_, _, _| None::<()>)?.0);
        }
        self.open(gates)?.finish()
    }

    /// Reads the files, and leaves room for more objects after them.
    pub(crate) fn open(&self, gates: FeatureGates) -> Result<Reader> {
        let mut reader = Reader::new(self.prices.pricing()?, gates);
        manifest::read(&self.files, |document| reader.add(&document))?;
        Ok(reader)
    }

    pub(crate) fn pricing(&self) -> Result<Pricing> {
        self.prices.pricing()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.files.is_empty()
    }

    pub(crate) fn reads(&self, path: &Path) -> bool {
        self.files.iter().any(|file| file == path)
    }
}

impl Read {
    pub(crate) fn load(self) -> Result<Input> {
        let loaded = match self.objects {
            Objects::Files(files) => files.finish()?,
            Objects::Live(index) => Loaded::from(*index),
        };
        Ok(Input::new(loaded, self.context))
    }
}

impl Input {
    fn new(mut loaded: Loaded, mut context: Context) -> Self {
        let mut warnings = [&context.warnings[..], &loaded.warnings].concat();
        let Loaded { index, pool_sources, .. } = &mut loaded;
        let assumptions = context.pricing.set_catalogs(index, &mut warnings);
        warnings.extend(problems(index.cluster(), pool_sources, context.gates));
        if context.pricing.has_price_list() {
            warnings.extend(price_list::unanswered(index.cluster(), pool_sources));
        }
        let mut seen = BTreeSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        Self { loaded, context, warnings, assumptions }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        self.loaded.index.cluster()
    }

    pub(crate) fn index(&self) -> &Index {
        &self.loaded.index
    }

    pub(crate) fn into_setup(self) -> Setup {
        Setup::new(self.loaded.index, self.loaded.tolerances)
    }

    pub(crate) fn snapshot_time(&self) -> Option<Timestamp> {
        self.context.time
    }

    /// The time to decide at.
    pub(crate) fn now(&self) -> Timestamp {
        self.context.time.unwrap_or_else(Timestamp::now)
    }

    pub(crate) fn is_live(&self) -> bool {
        self.context.is_live
    }

    /// The pools, classes, overlays or policies, as JSON.
    pub(crate) fn definitions<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.context.definitions.of_kind(kind)
    }

    pub(crate) fn qualify<R>(&self, report: R) -> Qualified<'_, R> {
        Qualified { report, assumptions: &self.assumptions }
    }
}

fn problems(cluster: &Cluster, pool_sources: &BTreeMap<Name, Source>, gates: FeatureGates) -> Vec<String> {
    let of_pools = cluster.pools.iter().filter_map(|(name, pool)| {
        let problem = match cluster.catalog_for(pool).err()? {
            PoolProblem::Static if gates.planner.static_capacity => return None,
            PoolProblem::Static => "it is static, and has no effect without --feature-gates StaticCapacity=true".into(),
            problem => problem.to_string(),
        };
        let source = pool_sources.get(name).map(|source| format!("{source}: ")).unwrap_or_default();
        Some(format!("{source}NodePool {name}: {problem}"))
    });
    let is_told = |name| cluster.pools.get(name).is_some_and(|pool| pool.problem.is_some());
    let of_others =
        cluster.problems.iter().filter(|(object, _)| object.kind != Kind::NodePool || !is_told(&object.id.name));
    of_pools.chain(of_others.map(|(object, problem)| format!("{object}: {problem}"))).collect()
}
