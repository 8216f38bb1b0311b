//! The scheduler binds each pod of a plan where the plan has it, in the plan's order.

use anyhow::{Context, Result};
use dovetail_model::{Cluster, InstanceType, NewNode, Placement, Plan, Target, format_quantity, keys};
use dovetail_solver::{MinValuesPolicy, Options, PreferencePolicy};
use serde_json::{Value, json};

use super::Findings;
use super::generate::{Random, Scenario};
use super::oracle::{Oracle, id};
use super::server::Server;

pub(super) const KINDS: [&str; 5] = [
    "placement on an existing node",
    "placement on a new node",
    "new node of its first type",
    "new node of a fallback type",
    "daemon pod on a new node",
];

pub(super) async fn confirm<'a>(
    server: &'a Server,
    scenario: &Scenario,
    cluster: &Cluster,
    mut oracle: Oracle<'a>,
    random: &Random,
    findings: &mut Findings,
) -> Result<()> {
    let pods: Option<Vec<_>> = scenario.batch.iter().map(|pod| cluster.pods().get(&id(pod)).cloned()).collect();
    let plan = dovetail_solver::solve(cluster, &pods.context("a pod was not read back")?, &options(random));
    let faults = dovetail_check::audit(cluster, &plan);
    if let Some(fault) = faults.first() {
        findings.disagree(format!("the plan fails its audit: {fault}"));
        return Ok(());
    }
    plan.unplaced.iter().flat_map(|unplaced| &unplaced.pods).for_each(|_| findings.count("pod with no placement"));

    let mut new_nodes_exist = false;
    for Placement { pod, target } in &plan.placements {
        if matches!(target, Target::New(_)) && !new_nodes_exist {
            drop(oracle);
            server.create_with_status(&launch(scenario, cluster, &plan, random, findings)?).await?;
            // A list brings the API server's cache up to date, and the scheduler starts from that.
            server.read_back(scenario).await?;
            (oracle, new_nodes_exist) = (Oracle::start(server).await?, true);
        }
        let (node, kind) = match target {
            Target::Existing(machine) => (machine.to_string(), "placement on an existing node"),
            Target::New(index) => (node_name(*index), "placement on a new node"),
        };
        findings.count(kind);
        if let Err(account) = oracle.bind(&pod.id, &node).await? {
            // Later placements may depend on this one.
            findings.disagree(format!("the scheduler does not bind {} to {node} as planned: {account}", pod.id));
            break;
        }
    }
    Ok(())
}

fn options(random: &Random) -> Options {
    use PreferencePolicy::{Bounded, Ignore, Respect};
    Options {
        seed: random.between(0..=1000) as u64,
        preferences: random.pick(&[Respect, Respect, Ignore, Bounded { share: 0.2 }]),
        min_values: random.pick(&[MinValuesPolicy::Strict, MinValuesPolicy::BestEffort]),
        ..Options::default()
    }
}

fn node_name(index: usize) -> String {
    format!("new-{index}")
}

/// The plan's new nodes, each of any type that it lists, and the pods that DaemonSets put on them.
fn launch(
    scenario: &Scenario,
    cluster: &Cluster,
    plan: &Plan,
    random: &Random,
    findings: &mut Findings,
) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for (index, planned) in plan.new_nodes.iter().enumerate() {
        let (name, first) = (node_name(index), &planned.instance_types[0]);
        let launched = random.maybe(0.4, || random.pick(&planned.instance_types)).unwrap_or_else(|| first.clone());
        findings.count(if launched == *first { "new node of its first type" } else { "new node of a fallback type" });
        let instance_type = cluster.catalogs[&planned.pool].instance_type(&launched).context("no such type")?;
        let labels = labels(&name, planned, instance_type);
        let pool = scenario.pools.iter().find(|pool| id(pool).name == planned.pool).context("no such pool")?;
        let allocatable = instance_type.allocatable.iter().map(|(name, amount)| (name, format_quantity(name, amount)));
        objects.push(json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": labels, "annotations": {"example.com/first-type": first}},
            "spec": {"taints": pool["spec"]["template"]["spec"]["taints"]},
            "status": {"capacity": Value::from_iter(allocatable)},
        }));
        let taints = &cluster.pools[&planned.pool].template.taints;
        for set in scenario
            .daemon_sets
            .iter()
            .filter(|set| cluster.daemon_sets[&id(set)].runs_on(Some(&name), &labels, taints))
        {
            findings.count("daemon pod on a new node");
            objects.push(daemon_pod(set, &name));
        }
    }
    Ok(objects)
}

fn labels(name: &str, planned: &NewNode, instance_type: &InstanceType) -> dovetail_model::Labels {
    let layers = [&planned.labels, &instance_type.labels, &planned.market].into_iter().cloned();
    layers.flatten().chain([(keys::HOSTNAME.into(), name.into())]).collect()
}

fn daemon_pod(set: &Value, node: &str) -> Value {
    let (id, mut pod) = (id(set), set["spec"]["template"].clone());
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    pod["metadata"]["namespace"] = json!(id.namespace);
    pod["metadata"]["name"] = json!(format!("{}-{node}", id.name));
    pod["spec"]["nodeName"] = json!(node);
    pod
}
