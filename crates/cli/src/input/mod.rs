//! The cluster that `plan` and `explain` read.

mod aws_labels;
mod live;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dovetail_api::NodeClaim;
use dovetail_api::manifest::{self, Document, Source};
use dovetail_kwok::catalog;
use dovetail_model::{Catalog, Cluster, Kind, Name, PoolProblem};
use dovetail_state::{ClassKind, Files, Index, Loaded};
use dovetail_validate::Validator;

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

/// What was read, before workloads are expanded.
pub(crate) enum Read {
    Files { files: Box<Files>, instance_types: Option<Catalog>, warnings: Vec<String> },
    Live(Box<Index>),
}

/// A cluster to plan for.
pub(crate) struct Input {
    index: Index,
    pub(crate) is_live: bool,
    /// Everything that a plan leaves out, and why.
    pub(crate) warnings: Vec<String>,
}

impl Args {
    /// The files if there are any, and otherwise the live cluster, which is only read.
    pub(crate) fn read(&self, access: &ClusterAccess, gates: FeatureGates) -> Result<Read> {
        let instance_types = self.instance_types()?;
        if self.files.is_empty() {
            return Ok(Read::Live(block_on(live::fetch(access, instance_types, gates.node_overlay))?.into()));
        }
        let (mut files, mut validator, mut warnings) = (Files::new(gates.node_overlay), Validator::default(), vec![]);
        manifest::read(&self.files, |document| -> Result<()> {
            files.add(&document)?;
            warnings.extend(admit(&mut validator, &document)?);
            Ok(())
        })?;
        Ok(Read::Files { files: files.into(), instance_types, warnings })
    }

    fn instance_types(&self) -> Result<Option<Catalog>> {
        let read = |path: &PathBuf| -> Result<_> { Ok(catalog::parse(&std::fs::read_to_string(path)?)?) };
        self.instance_types.as_ref().map(|path| read(path).with_context(|| path.display().to_string())).transpose()
    }
}

/// Refuses a pool, class or overlay that an API server would refuse. One that has a UID is in a cluster already,
/// perhaps under other CRDs, so its faults are returned as warnings.
fn admit(validator: &mut Validator, document: &Document<'_>) -> Result<Vec<String>> {
    let verdict = if document.is::<NodeClaim>() { None } else { validator.check(document) };
    let faults: Vec<_> = verdict.iter().flat_map(|verdict| &verdict.errors).map(ToString::to_string).collect();
    ensure!(faults.is_empty() || document.to_value()?["metadata"]["uid"].is_string(), "{}", faults.join("\n  "));
    Ok(faults)
}

impl Read {
    pub(crate) fn load(self) -> Result<Input> {
        let (files, instance_types, mut warnings) = match self {
            Self::Files { files, instance_types, warnings } => (files, instance_types, warnings),
            Self::Live(index) => {
                let warnings = problems(index.cluster(), &BTreeMap::new());
                return Ok(Input { index: *index, is_live: true, warnings });
            }
        };
        let Loaded { mut index, pool_sources, warnings: left_out } = files.finish()?;
        let for_every_kind = instance_types.is_some();
        let catalog = Arc::new(instance_types.unwrap_or_else(catalog::built_in));
        let classes: BTreeSet<_> = index.cluster().pools.values().map(|pool| pool.template.class.clone()).collect();
        for class in classes.into_iter().filter(|class| for_every_kind || ClassKind::KWOK.includes(class)) {
            index.set_catalog(class, catalog.clone());
        }
        warnings.extend(left_out.into_iter().chain(problems(index.cluster(), &pool_sources)));
        Ok(Input { index, is_live: false, warnings })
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
        let advice = if matches!(problem, PoolProblem::NoCatalog(_)) {
            "; give them and their prices with --instance-types"
        } else {
            ""
        };
        Some(format!("{source}NodePool {name}: {problem}{advice}"))
    });
    let is_told = |name| cluster.pools.get(name).is_some_and(|pool| pool.problem.is_some());
    let of_others =
        cluster.problems.iter().filter(|(object, _)| object.kind != Kind::NodePool || !is_told(&object.id.name));
    let of_others = of_others.map(|(object, problem)| format!("{object}: {problem}"));
    of_pools.chain(of_others).chain(aws_labels::unanswered(cluster, pool_sources)).collect()
}
