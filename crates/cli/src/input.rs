//! The cluster that `plan` and `explain` read from files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use dovetail_api::manifest::{self, Source};
use dovetail_model::{Catalog, Cluster, Kind, Name, PoolProblem};
use dovetail_state::{ClassKind, Files, Index, Loaded};

use crate::solver_settings::FeatureGates;

#[derive(Debug, clap::Args)]
#[group(id = "input")]
pub(crate) struct Args {
    /// Pools, classes, workloads and cluster dumps: files or folders of YAML or JSON, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    pub(crate) files: Vec<PathBuf>,

    /// The machines on offer, as JSON in the KWOK provider's format [default: KWOK's built-in types]
    #[arg(long, value_name = "FILE")]
    instance_types: Option<PathBuf>,
}

/// The input as it was parsed.
pub(crate) struct Parsed {
    files: Files,
    instance_types: InstanceTypes,
}

/// The instance types that the command line gives, if any.
pub(crate) struct InstanceTypes(Option<Catalog>);

/// A cluster to plan for.
pub(crate) struct Input {
    index: Index,
    /// Everything that the plan leaves out, and why.
    pub(crate) warnings: Vec<String>,
}

impl Args {
    pub(crate) fn parse(&self, gates: FeatureGates) -> Result<Parsed> {
        let instance_types = self.instance_types()?;
        let mut files = Files::new(gates.node_overlay);
        manifest::read(&self.files, |document| files.add(&document))?;
        Ok(Parsed { files, instance_types })
    }

    pub(crate) fn instance_types(&self) -> Result<InstanceTypes> {
        let read =
            |path: &PathBuf| -> Result<_> { Ok(dovetail_kwok::catalog::parse(&std::fs::read_to_string(path)?)?) };
        let catalog = self.instance_types.as_ref().map(|path| read(path).with_context(|| path.display().to_string()));
        catalog.transpose().map(InstanceTypes)
    }
}

impl Parsed {
    pub(crate) fn load(self) -> Result<Input> {
        let Loaded { index, pool_sources, mut warnings } = self.files.finish()?;
        let mut input = Input::new(index, self.instance_types, &pool_sources);
        warnings.append(&mut input.warnings);
        Ok(Input { warnings, ..input })
    }
}

impl Input {
    pub(crate) fn new(mut index: Index, types: InstanceTypes, pool_sources: &BTreeMap<Name, Source>) -> Self {
        let for_every_kind = types.0.is_some();
        let catalog = Arc::new(types.0.unwrap_or_else(dovetail_kwok::catalog::built_in));
        let classes: BTreeSet<_> = index.cluster().pools.values().map(|pool| pool.template.class.clone()).collect();
        for class in classes.into_iter().filter(|class| for_every_kind || ClassKind::KWOK.includes(class)) {
            index.set_catalog(class, catalog.clone());
        }
        Self { warnings: problems(index.cluster(), pool_sources), index }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        self.index.cluster()
    }
}

fn problems(cluster: &Cluster, pool_sources: &BTreeMap<Name, Source>) -> Vec<String> {
    let of_pools = cluster.pools.iter().filter_map(|(name, pool)| {
        let problem = cluster.catalog_for(pool).err()?;
        let source = pool_sources.get(name).map(|source| format!("{source}: ")).unwrap_or_default();
        let advice =
            if matches!(problem, PoolProblem::NoCatalog(_)) { "; give them with --instance-types" } else { "" };
        Some(format!("{source}NodePool {name}: {problem}{advice}"))
    });
    let is_told = |name| cluster.pools.get(name).is_some_and(|pool| pool.problem.is_some());
    let of_others =
        cluster.problems.iter().filter(|(object, _)| object.kind != Kind::NodePool || !is_told(&object.id.name));
    of_pools.chain(of_others.map(|(object, problem)| format!("{object}: {problem}"))).collect()
}
