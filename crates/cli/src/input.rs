//! The cluster that `plan` and `explain` read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use dovetail_api::manifest::{self, Source};
use dovetail_kwok::{Kwok, catalog};
use dovetail_model::{Catalog, Cluster, Kind, Name, PoolProblem};
use dovetail_state::{ClassKind, Files, Index, Loaded};

use crate::cluster_access::{ClusterAccess, block_on};
use crate::solver_settings::FeatureGates;

#[derive(Debug, clap::Args)]
#[group(id = "input")]
pub(crate) struct Args {
    /// Pools, classes, workloads and cluster dumps: files or folders of YAML or JSON, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    /// The machines on offer, as JSON in the KWOK provider's format [default: KWOK's built-in types]
    #[arg(long, value_name = "FILE")]
    instance_types: Option<PathBuf>,
}

/// The files as they were parsed.
pub(crate) struct Parsed {
    files: Files,
    instance_types: Option<Catalog>,
}

/// A cluster to plan for.
pub(crate) struct Input {
    index: Index,
    /// Everything that a plan leaves out, and why.
    pub(crate) warnings: Vec<String>,
}

impl Args {
    pub(crate) fn parse(&self, gates: FeatureGates) -> Result<Parsed> {
        let instance_types = self.instance_types()?;
        let mut files = Files::new(gates.node_overlay);
        manifest::read(&self.files, |document| files.add(&document))?;
        Ok(Parsed { files, instance_types })
    }

    /// The files if there are any, and otherwise the live cluster, which is only read.
    pub(crate) fn load_or_fetch(&self, access: &ClusterAccess, gates: FeatureGates) -> Result<Input> {
        if !self.files.is_empty() {
            return self.parse(gates)?.load();
        }
        let catalog = self.instance_types()?.unwrap_or_else(catalog::built_in);
        let index = block_on(async {
            let connection = access.connect().await?;
            let provider = Kwok::new(connection.client.clone(), catalog);
            Ok(dovetail_controller::load(&connection, &provider, gates.node_overlay).await?)
        })?;
        Ok(Input { warnings: problems(index.cluster(), &BTreeMap::new()), index })
    }

    fn instance_types(&self) -> Result<Option<Catalog>> {
        let read = |path: &PathBuf| -> Result<_> { Ok(catalog::parse(&std::fs::read_to_string(path)?)?) };
        self.instance_types.as_ref().map(|path| read(path).with_context(|| path.display().to_string())).transpose()
    }
}

impl Parsed {
    pub(crate) fn load(self) -> Result<Input> {
        let Loaded { mut index, pool_sources, mut warnings } = self.files.finish()?;
        let for_every_kind = self.instance_types.is_some();
        let catalog = Arc::new(self.instance_types.unwrap_or_else(catalog::built_in));
        let classes: BTreeSet<_> = index.cluster().pools.values().map(|pool| pool.template.class.clone()).collect();
        for class in classes.into_iter().filter(|class| for_every_kind || ClassKind::KWOK.includes(class)) {
            index.set_catalog(class, catalog.clone());
        }
        warnings.extend(problems(index.cluster(), &pool_sources));
        Ok(Input { index, warnings })
    }
}

impl Input {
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
