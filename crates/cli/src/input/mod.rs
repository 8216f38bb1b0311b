//! The cluster that `plan` and `explain` read.

mod apply;
mod definitions;
mod ec2;
mod live;
mod price_list;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use definitions::Definitions;
use dovetail_api::manifest::{self, Document, Source};
use dovetail_api::{Ec2NodeClass, NodeClaim, crd};
use dovetail_kwok::catalog;
use dovetail_model::{Catalog, Cluster, Kind, Name, PoolProblem};
use dovetail_state::{ClassKind, Files, Index, Loaded};
use dovetail_validate::Validator;
pub(crate) use live::EC2;
use serde_json::Value;

use crate::cluster_access::{ClusterAccess, block_on};
use crate::output::Qualified;
use crate::solver_settings::FeatureGates;

#[derive(Debug, clap::Args)]
#[group(id = "input")]
pub(crate) struct Args {
    /// Pools, classes, workloads and cluster dumps: files or folders of YAML or JSON, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,

    /// The machines on offer, as JSON in the KWOK provider's format [default: the built-in types of EC2 or KWOK]
    #[arg(long, value_name = "FILE")]
    instance_types: Option<PathBuf>,

    #[command(flatten)]
    ec2: ec2::Args,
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
    instance_types: Option<Arc<Catalog>>,
    ec2: ec2::Classes,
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
    assumptions: Vec<String>,
}

impl Args {
    /// The files if there are any, and otherwise the live cluster, which is only read.
    pub(crate) fn read(&self, access: &ClusterAccess, gates: FeatureGates) -> Result<Read> {
        let (instance_types, is_live) = (self.instance_types()?.map(Arc::new), self.files.is_empty());
        let (mut warnings, mut classes, mut definitions) = (Vec::new(), Vec::new(), Definitions::default());
        let objects = if is_live {
            let (index, objects) = block_on(live::fetch(access, gates.kinds))?;
            for object in objects {
                if object["kind"] == ClassKind::EC2.kind {
                    // The index reports those that cannot be read.
                    classes.extend(serde_json::from_value(object.clone()).ok());
                }
                definitions.insert(object);
            }
            Objects::Live(index.into())
        } else {
            let (mut files, mut validator) = (Files::new(gates.kinds), Validator::default());
            manifest::read(&self.files, |document| -> Result<()> {
                files.add(&document)?;
                if crd::find(&document.api_version, &document.kind).is_some() && !document.is::<NodeClaim>() {
                    warnings.extend(admit(&mut validator, &document)?);
                    definitions.insert(document.to_value()?);
                }
                if document.is::<Ec2NodeClass>() {
                    classes.push(document.parse()?);
                }
                Ok(())
            })?;
            Objects::Files(files.into())
        };
        let ec2 = ec2::Classes::new(&self.ec2, classes)?;
        Ok(Read { objects, context: Context { is_live, gates, instance_types, ec2, definitions, warnings } })
    }

    pub(crate) fn is_live(&self) -> bool {
        self.files.is_empty()
    }

    pub(crate) fn reads(&self, path: &Path) -> bool {
        self.files.iter().any(|file| file == path)
    }

    fn instance_types(&self) -> Result<Option<Catalog>> {
        let read = |path: &PathBuf| -> Result<_> { Ok(catalog::parse(&std::fs::read_to_string(path)?)?) };
        self.instance_types.as_ref().map(|path| read(path).with_context(|| path.display().to_string())).transpose()
    }
}

/// Refuses a pool, class or overlay that an API server would refuse. One that has a UID is in a cluster already,
/// perhaps under other CRDs, so its faults are returned as warnings.
fn admit(validator: &mut Validator, document: &Document<'_>) -> Result<Vec<String>> {
    let verdict = validator.check(document);
    let faults: Vec<_> = verdict.iter().flat_map(|verdict| &verdict.errors).map(ToString::to_string).collect();
    ensure!(faults.is_empty() || document.to_value()?["metadata"]["uid"].is_string(), "{}", faults.join("\n  "));
    Ok(faults)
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
        let has_price_list = context.instance_types.is_some();
        let catalog = context.instance_types.clone().unwrap_or_else(|| Arc::new(catalog::built_in()));
        let classes: BTreeSet<_> = index.cluster().pools.values().map(|pool| pool.template.class.clone()).collect();
        let (of_ec2, others): (Vec<_>, Vec<_>) =
            classes.into_iter().partition(|class| !has_price_list && ClassKind::EC2.includes(class));
        for class in others {
            index.set_catalog(class, catalog.clone());
        }
        let assumptions = context.ec2.set_catalogs(&of_ec2, index, &mut warnings);

        warnings.extend(problems(index.cluster(), pool_sources, context.gates));
        if has_price_list {
            warnings.extend(price_list::unanswered(index.cluster(), pool_sources));
        }
        let mut seen = BTreeSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        Self { loaded, context, warnings, assumptions }
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        self.loaded.index.cluster()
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
