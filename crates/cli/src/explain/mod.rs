//! `dovetail explain`

mod expiry_and_repair;
mod floor;
mod node;
mod pod;
mod pool;
mod pool_controls;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use dovetail_api::field::closest;
use dovetail_model::{Cluster, Machine, MachineId, Name, ObjectId, Timestamp};
use dovetail_offline::input::Input;
use dovetail_planner::{ClaimForecast, Forecast, Gates};

use crate::all_nodes::AllNodesFlag;
use crate::cluster_access::ClusterAccess;
use crate::forecast_settings::ForecastSettings;
use crate::input;
use crate::output::{self, Format, Qualified};

/// Say where a pod goes and why, why a node stays or goes, or what a pool can launch
///
/// It reads the files that -f names or, without -f, the live cluster. It changes nothing.
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Examples:
  dovetail explain pod shop/web-5d9c7b8f6-x2x7k
  dovetail explain node ip-10-0-1-17.ec2.internal -o json
  dovetail explain nodepool default -f pool.yaml")]
pub(crate) enum Subject {
    /// Where a pod goes and why, or which rules keep it from every pool
    #[command(alias = "pods", alias = "po")]
    Pod {
        /// The replicas of a workload in a file are named NAME-0, NAME-1 and so on
        #[arg(value_name = "NAMESPACE/NAME")]
        name: String,
        #[command(flatten)]
        common: Common,
    },
    /// Why a node stays or goes, its drift, expiry and health, what keeping it costs, and what would free it
    #[command(alias = "nodes", alias = "no", alias = "nodeclaim")]
    Node {
        /// The name of a Node or of a NodeClaim
        name: String,
        #[command(flatten)]
        common: Common,
    },
    /// A pool's effective settings and policies, its rollout, its use against its limits, and the types that match it
    #[command(alias = "nodepools")]
    Nodepool {
        /// The name of a NodePool
        name: String,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Debug, clap::Args)]
#[command(mut_arg("files", |files| files.conflicts_with_all(["kubeconfig", "context"])))]
pub(crate) struct Common {
    #[command(flatten)]
    input: input::Args,

    #[command(flatten)]
    all_nodes: AllNodesFlag,

    /// A report for people, or JSON for programs
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterAccess,

    #[command(flatten)]
    settings: ForecastSettings,
}

impl Common {
    fn load(&self) -> Result<Input> {
        let mut input = self.input.read(&self.cluster, self.all_nodes.for_input(self.settings.for_input()))?.load()?;
        self.all_nodes.apply(&mut input)?;
        output::warn(input.warnings());
        Ok(input)
    }
}

/// What the reports on a node and on a pool are both made from.
struct ExplainContext<'a> {
    cluster: &'a Cluster,
    forecast: Forecast,
    claims: BTreeMap<Name, ClaimForecast>,
    gates: Gates,
    now: Timestamp,
}

impl<'a> ExplainContext<'a> {
    fn new(cluster: &'a Cluster, settings: &ForecastSettings, now: Timestamp) -> Self {
        let forecast = settings.forecast(cluster, now);
        Self { cluster, claims: forecast.claims(), forecast, gates: settings.gates(), now }
    }

    fn claim_forecast(&self, machine: &Machine<'_>) -> Option<&ClaimForecast> {
        self.claims.get(&machine.claim?.meta.name)
    }
}

pub(crate) fn run(mut subject: Subject) -> Result<()> {
    let (Subject::Pod { common, .. } | Subject::Node { common, .. } | Subject::Nodepool { common, .. }) = &mut subject;
    common.settings.adopt_gates(&common.input);
    match subject {
        Subject::Pod { name, common } => {
            let input = common.load()?;
            let (cluster, id) =
                (input.cluster(), ObjectId::parse(&name).unwrap_or_else(|| ObjectId::new("default", name)));
            let pod = cluster.pods().get(&id).ok_or_else(|| {
                let mut similar = cluster.pods().keys().filter(|other| other.name.starts_with(id.name.as_str()));
                not_found("pod", &id.to_string(), similar.next().map(ToString::to_string).as_deref())
            })?;
            let options = common.settings.solver.options();
            let plan = pod::plan_with(cluster, pod, &common.settings, input.now());
            Ok(common.output.print(&Qualified::new(&input, pod::Report::new(cluster, pod, &plan, &options)))?)
        }
        Subject::Node { name, common } => {
            let input = common.load()?;
            let cluster = input.cluster();
            let missing = || {
                let names = cluster.nodes().keys().chain(cluster.claims().keys());
                not_found("Node or NodeClaim", &name, closest(&name, names.map(|name| name.as_str())))
            };
            let ids = [MachineId::Node(name.as_str().into()), MachineId::Claim(name.as_str().into())];
            let machine = ids.iter().find_map(|id| cluster.machine(id)).ok_or_else(missing)?;
            let context = ExplainContext::new(cluster, &common.settings, input.now());
            let outcome = context.forecast.outcome(&machine.id()).ok_or_else(missing)?;
            Ok(common.output.print(&Qualified::new(&input, node::Report::new(&context, &machine, &outcome)))?)
        }
        Subject::Nodepool { name, common } => {
            let input = common.load()?;
            let pools = &input.cluster().pools;
            let similar = || closest(&name, pools.keys().map(|name| name.as_str()));
            let pool = pools.get(name.as_str()).ok_or_else(|| not_found("NodePool", &name, similar()))?;
            let context = ExplainContext::new(input.cluster(), &common.settings, input.now());
            Ok(common
                .output
                .print(&Qualified::new(&input, pool::Report::new(&context, pool, &common.settings.solver.options())))?)
        }
    }
}

/// What `explain node` prints. `None` if there is no such machine.
pub(crate) fn of_machine(
    cluster: &Cluster,
    id: &MachineId,
    settings: &ForecastSettings,
    now: Timestamp,
) -> Option<String> {
    let (machine, context) = (cluster.machine(id)?, ExplainContext::new(cluster, settings, now));
    Some(node::Report::new(&context, &machine, &context.forecast.outcome(&machine.id())?).to_string())
}

/// What `explain pod` prints.
pub(crate) fn of_pod(cluster: &Cluster, id: &ObjectId, settings: &ForecastSettings, now: Timestamp) -> Option<String> {
    let (pod, options) = (cluster.pods().get(id)?, settings.solver.options());
    Some(pod::Report::new(cluster, pod, &pod::plan_with(cluster, pod, settings, now), &options).to_string())
}

fn not_found(kind: &str, name: &str, similar: Option<&str>) -> anyhow::Error {
    let hint = similar.map(|similar| format!("; did you mean {similar}?")).unwrap_or_default();
    anyhow!("there is no {kind} {name}{hint}")
}
