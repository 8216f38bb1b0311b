//! The cluster that a command works on, read from files or from an API server.

mod apply;
mod definitions;
mod floors;
mod live;
pub(crate) mod node_groups;
mod other_nodes;
mod owners;
mod patches;
mod price_list;
mod pricing;
mod reader;
pub(crate) mod recommendations;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use definitions::Definitions;
use dovetail_cloud::Assumption;
use dovetail_manifest::Source;
use dovetail_model::{ClassKind, Cluster, Kind, Name, Plan, PoolProblem, Timestamp};
use dovetail_sim::Setup;
use dovetail_state::{Files, GatedKinds, Index, Inventory, Loaded, Scale, SchedulerConfig};
pub use other_nodes::{AllNodes, STARTER_POOL};
use patches::Versions;
pub use pricing::{CatalogSources, PriceOptions, Pricing};
pub(crate) use reader::{Reader, Refused};
pub(crate) use recommendations::Recommendation;
pub use recommendations::Recommendations;
use serde_json::Value;
pub use watch::ClusterWatch;

use crate::commitments;
use crate::snapshot::SavedUserData;

/// The settings that change how the input is read.
#[derive(Debug, Clone, Default)]
pub struct Features {
    pub kinds: GatedKinds,
    pub static_capacity: bool,
    pub scheduler: SchedulerConfig,
    pub scale: Scale,
    /// Nodes with no claim will be priced, so the cluster need not have Karpenter's CRDs.
    pub other_nodes: bool,
    /// Whether to read VerticalPodAutoscalers.
    pub recommendations: bool,
}

/// The objects as they were read. Workloads have no pods yet, and classes have no catalogs.
pub struct RawInput {
    objects: Objects,
    context: Context,
}

/// What is known about the input besides its objects.
struct Context {
    is_live: bool,
    features: Features,
    pricing: Pricing,
    snapshot_time: Option<Timestamp>,
    definitions: Definitions,
    versions: Versions,
    user_data: SavedUserData,
    recommendations: Recommendations,
    warnings: Vec<String>,
}

impl Context {
    fn new(is_live: bool, features: Features, pricing: Pricing) -> Self {
        let (snapshot_time, definitions, versions, user_data, recommendations, warnings) = Default::default();
        Self { is_live, features, pricing, snapshot_time, definitions, versions, user_data, recommendations, warnings }
    }
}

enum Objects {
    Files(Box<Files>),
    Live(Box<Index>),
}

/// A cluster to plan for.
pub struct Input {
    loaded: Loaded,
    /// The cluster to show in place of the index's, once that holds assumed pools.
    shown: Option<Cluster>,
    context: Context,
    warnings: Vec<String>,
    pub(crate) assumptions: Vec<Assumption>,
}

/// Why the input can launch no node.
#[derive(Debug, thiserror::Error)]
pub enum NoWorkingPool {
    #[error("the cluster has no NodePool whose class is {}", one_of(.0))]
    NoneInCluster(Vec<ClassKind>),
    #[error("the input has no NodePool: add one, and its node class")]
    NoneInFiles,
    #[error("{subject} has no NodePool that can launch nodes\n  {}", warnings.join("\n  "))]
    Unusable { subject: &'static str, warnings: Vec<String> },
}

fn one_of(kinds: &[ClassKind]) -> String {
    let article = |kind: &str| if kind.starts_with(['A', 'E', 'I', 'O', 'U']) { "an" } else { "a" };
    kinds.iter().map(|ClassKind { kind, .. }| format!("{} {kind}", article(kind))).collect::<Vec<_>>().join(" or ")
}

impl RawInput {
    /// A path is a file, a folder, or `-` for standard input.
    pub async fn from_files(paths: &[PathBuf], pricing: Pricing, features: Features) -> Result<Self> {
        let mut input = Reader::open(paths, pricing, features)?.finish();
        input.context.ask_clouds().await?;
        Ok(input)
    }

    pub fn with_warnings(mut self, warnings: Vec<String>) -> Self {
        self.context.warnings.extend(warnings);
        self
    }

    /// Makes the pods of the workloads, and gives each class its catalog.
    pub fn load(self) -> Result<Input> {
        let loaded = match self.objects {
            Objects::Files(files) => files.finish()?,
            Objects::Live(index) => Loaded::from(*index),
        };
        Ok(Input::new(loaded, self.context))
    }
}

impl Input {
    fn new(mut loaded: Loaded, context: Context) -> Self {
        let mut warnings = [&context.warnings[..], &loaded.warnings].concat();
        let Loaded { index, pool_sources, .. } = &mut loaded;
        let assumptions = context.pricing.set_catalogs(index, &mut warnings);
        warnings.extend(problems(index.cluster(), pool_sources, &context.features));
        warnings.extend(commitments::warnings(index.cluster(), context.snapshot_time.unwrap_or_else(Timestamp::now)));
        if context.features.scale == Scale::Max && (context.is_live || context.snapshot_time.is_some()) {
            warnings
                .push("only workloads in files are planned at their maximum; the cluster's count as they run".into());
        }
        if context.pricing.has_price_list() {
            warnings.extend(price_list::unanswered(index.cluster(), pool_sources));
        }
        let mut seen = BTreeSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        Self { loaded, shown: None, context, warnings, assumptions }
    }

    pub fn cluster(&self) -> &Cluster {
        self.shown.as_ref().unwrap_or(self.loaded.index.cluster())
    }

    /// The time to decide at: the snapshot's if one was read, and otherwise the clock's.
    pub fn now(&self) -> Timestamp {
        self.context.snapshot_time.unwrap_or_else(Timestamp::now)
    }

    /// Adds a warning for each DaemonSet that keeps new nodes from being steered.
    pub fn warn_of_steering(&mut self) {
        let daemons = dovetail_planner::daemons_that_limit_steering(self.cluster());
        let warnings: Vec<_> = daemons.map(|(daemon, detail)| format!("DaemonSet {}: {detail}", daemon.id)).collect();
        self.warnings.extend(warnings);
    }

    /// Adds a warning for each workload that the plan leaves below its floor of on-demand replicas.
    pub fn warn_of_floors(&mut self, plan: &Plan) {
        self.warnings.extend(floors::unmet(self.cluster(), plan));
    }

    pub fn inventory(&self) -> &Inventory {
        &self.loaded.inventory
    }

    /// Everything that a plan leaves out, and why.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What was assumed in place of the cloud's own answers and of missing objects, as sentences.
    pub fn assumptions(&self) -> Vec<String> {
        [self.price_assumptions(), owners::assumptions(self.cluster())].concat()
    }

    /// As [`Self::assumptions`], for a command that moves no pod.
    pub fn price_assumptions(&self) -> Vec<String> {
        let texts = self.assumptions.iter().map(|assumption| assumption.text.clone());
        texts.chain(commitments::assumption(self.cluster(), self.now())).collect()
    }

    pub fn recommendations(&self) -> &Recommendations {
        &self.context.recommendations
    }

    /// Fails unless some pool can launch nodes. A static pool counts.
    pub fn check_pools(&self) -> Result<(), NoWorkingPool> {
        let cluster = self.cluster();
        if cluster.pools.values().any(|pool| matches!(cluster.catalog_for(pool), Ok(_) | Err(PoolProblem::Static))) {
            return Ok(());
        }
        Err(match (self.warnings.is_empty(), self.context.is_live) {
            (true, true) => NoWorkingPool::NoneInCluster(self.class_kinds()),
            (true, false) => NoWorkingPool::NoneInFiles,
            (false, is_live) => {
                let subject = if is_live { "the cluster" } else { "the input" };
                NoWorkingPool::Unusable { subject, warnings: self.warnings.clone() }
            }
        })
    }

    pub(crate) fn class_kinds(&self) -> Vec<ClassKind> {
        self.context.pricing.class_kinds()
    }

    pub(crate) fn index(&self) -> &Index {
        &self.loaded.index
    }

    pub(crate) fn into_setup(self) -> Setup {
        Setup::new(self.loaded.index, self.loaded.pdb_specs)
    }

    pub(crate) fn snapshot_time(&self) -> Option<Timestamp> {
        self.context.snapshot_time
    }

    /// The pools, classes, overlays or policies, as JSON.
    pub(crate) fn definitions<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.context.definitions.of_kind(kind)
    }
}

/// A warning for each pool that launches nothing, and for each other object that cannot be read.
fn problems(cluster: &Cluster, pool_sources: &BTreeMap<Name, Source>, features: &Features) -> Vec<String> {
    let of_pools = cluster.pools.iter().filter_map(|(name, pool)| {
        let problem = match cluster.catalog_for(pool).err()? {
            PoolProblem::Static if features.static_capacity => return None,
            PoolProblem::Static => "it is static, and has no effect without --feature-gates StaticCapacity=true".into(),
            problem => problem.to_string(),
        };
        let source = pool_sources.get(name).map(|source| format!("{source}: ")).unwrap_or_default();
        Some(format!("{source}NodePool {name}: {problem}"))
    });
    let is_reported = |name| cluster.pools.get(name).is_some_and(|pool| pool.problem.is_some());
    let of_others =
        cluster.problems.iter().filter(|(object, _)| object.kind != Kind::NodePool || !is_reported(&object.id.name));
    let hidden = cluster.hidden_prices.iter().map(|(overlay, text)| format!("NodeOverlay {overlay}: {text}"));
    let of_others = of_others.chain(&cluster.ignored_fields);
    let of_others = of_others.map(|(object, problem)| format!("{object}: {problem}"));
    let requests = cluster.provisioning_requests.values().filter(|it| !it.has_ended());
    let of_requests = requests.filter_map(|it| Some(format!("{}: {}", it.reference(), it.problem()?)));
    of_pools.chain(of_others).chain(hidden).chain(of_requests).collect()
}
