//! The cluster that `plan` and `explain` read.

mod ec2;
mod live;
mod price_list;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use dovetail_api::manifest::{self, Document, Source};
use dovetail_api::{Ec2NodeClass, NodeClaim};
use dovetail_kwok::catalog;
use dovetail_model::{Catalog, Cluster, Kind, Name};
use dovetail_state::{ClassKind, Files, Index, Loaded};
use dovetail_validate::Validator;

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
    instance_types: Option<Catalog>,
    ec2: ec2::Classes,
    warnings: Vec<String>,
}

enum Objects {
    Files(Box<Files>),
    Live(Box<Index>),
}

/// A cluster to plan for.
pub(crate) struct Input {
    index: Index,
    pub(crate) is_live: bool,
    /// Everything that a plan leaves out, and why.
    pub(crate) warnings: Vec<String>,
    /// What stands in for the cloud's own answers, as sentences.
    assumptions: Vec<String>,
}

impl Args {
    /// The files if there are any, and otherwise the live cluster, which is only read.
    pub(crate) fn read(&self, access: &ClusterAccess, gates: FeatureGates) -> Result<Read> {
        let instance_types = self.instance_types()?;
        let mut warnings = Vec::new();
        if self.files.is_empty() {
            let (index, classes) = block_on(live::fetch(access, gates.node_overlay))?;
            let ec2 = ec2::Classes::new(&self.ec2, classes)?;
            return Ok(Read { objects: Objects::Live(index.into()), instance_types, ec2, warnings });
        }
        let (mut files, mut validator, mut classes) = (Files::new(gates.node_overlay), Validator::default(), vec![]);
        manifest::read(&self.files, |document| -> Result<()> {
            files.add(&document)?;
            warnings.extend(admit(&mut validator, &document)?);
            if document.is::<Ec2NodeClass>() {
                classes.push(document.parse()?);
            }
            Ok(())
        })?;
        let ec2 = ec2::Classes::new(&self.ec2, classes)?;
        Ok(Read { objects: Objects::Files(files.into()), instance_types, ec2, warnings })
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
        let Self { objects, instance_types, ec2, mut warnings } = self;
        let is_live = matches!(objects, Objects::Live(_));
        let Loaded { mut index, pool_sources, warnings: left_out } = match objects {
            Objects::Files(files) => files.finish()?,
            Objects::Live(index) => Loaded { index: *index, pool_sources: BTreeMap::new(), warnings: Vec::new() },
        };
        warnings.extend(left_out);

        let has_price_list = instance_types.is_some();
        let catalog = Arc::new(instance_types.unwrap_or_else(catalog::built_in));
        let classes: BTreeSet<_> = index.cluster().pools.values().map(|pool| pool.template.class.clone()).collect();
        let (of_ec2, others): (Vec<_>, Vec<_>) =
            classes.into_iter().partition(|class| !has_price_list && ClassKind::EC2.includes(class));
        for class in others {
            index.set_catalog(class, catalog.clone());
        }
        let assumptions = ec2.set_catalogs(&of_ec2, &mut index, &mut warnings);

        warnings.extend(problems(index.cluster(), &pool_sources));
        if has_price_list {
            warnings.extend(price_list::unanswered(index.cluster(), &pool_sources));
        }
        Ok(Input { index, is_live, warnings, assumptions })
    }
}

impl Input {
    pub(crate) fn cluster(&self) -> &Cluster {
        self.index.cluster()
    }

    pub(crate) fn qualify<R>(&self, report: R) -> Qualified<'_, R> {
        Qualified { report, assumptions: &self.assumptions }
    }
}

fn problems(cluster: &Cluster, pool_sources: &BTreeMap<Name, Source>) -> Vec<String> {
    let of_pools = cluster.pools.iter().filter_map(|(name, pool)| {
        let problem = cluster.catalog_for(pool).err()?;
        let source = pool_sources.get(name).map(|source| format!("{source}: ")).unwrap_or_default();
        Some(format!("{source}NodePool {name}: {problem}"))
    });
    let is_told = |name| cluster.pools.get(name).is_some_and(|pool| pool.problem.is_some());
    let of_others =
        cluster.problems.iter().filter(|(object, _)| object.kind != Kind::NodePool || !is_told(&object.id.name));
    of_pools.chain(of_others.map(|(object, problem)| format!("{object}: {problem}"))).collect()
}
