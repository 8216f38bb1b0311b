//! The controller, left to itself, finds a node for every pod that its first plan has a place for.

use std::sync::Arc;

use anyhow::Result;
use dovetail_model::{Cluster, Plan, Pod, VolumeProblem};
use dovetail_solver::Options;
use dovetail_testbed::{Components, PATIENCE};

use super::Findings;
use super::generate::Scenario;
use super::stage::Stage;

pub(super) const KINDS: [&str; 2] = ["placeable pod that was bound", "node launched"];

pub(super) async fn run(scenario: &Scenario, findings: &mut Findings) -> Result<()> {
    let stage = Stage::start(Components::Everything).await?;
    let testbed = &stage.testbed;
    let holds = async |condition: fn(&Cluster) -> bool| Ok(condition(stage.read_back(scenario).await?.cluster()));
    stage.create(&[&scenario.foundations[..], &scenario.pools, &scenario.daemon_sets].concat()).await?;
    stage.create(&scenario.batch).await?;
    // So that the controller's first batch is the one that is planned here.
    testbed.wait_for("the scheduler to give up on each pod", PATIENCE, async || holds(all_pods_wait).await).await?;
    let plan = plan(stage.read_back(scenario).await?.cluster());

    let types = testbed.directory().join("instance-types.json");
    std::fs::write(&types, scenario.instance_types.to_string())?;
    let program = testbed.program(env!("CARGO_BIN_EXE_dovetail")).args(["run", "--provider", "kwok"]);
    let mut dovetail = program.env("INSTANCE_TYPES_FILE_PATH", types).start().await?;
    let rest = testbed.wait_for("nothing to be left to do", PATIENCE, async || holds(is_at_rest).await).await;
    dovetail.ensure_running()?;

    let (index, before) = (stage.read_back(scenario).await?, findings.disagreements.len());
    if let Err(error) = rest {
        findings.disagree(format!("{error:#}"));
    }
    judge(&plan, index.cluster(), findings);
    if findings.disagreements.len() > before {
        stage.dump(findings.seed).await?;
    }
    Ok(())
}

fn judge(first: &Plan, cluster: &Cluster, findings: &mut Findings) {
    for placement in &first.placements {
        match cluster.pods().get(&placement.pod.id) {
            Some(pod) if pod.node.is_some() => findings.count("placeable pod that was bound"),
            _ => findings.disagree(format!("{} was placeable, and is still Pending", placement.pod.id)),
        }
    }
    first.unplaced.iter().flat_map(|unplaced| &unplaced.pods).for_each(|_| findings.count("pod with no placement"));
    first.new_nodes.iter().for_each(|_| findings.count("node in the first plan"));
    // The pools never remove a node, so each launch has left its claim.
    cluster.claims().keys().for_each(|_| findings.count("node launched"));
    // The scheduler takes pods in an order of its own, so some may need a second plan. None should need a third.
    let (launched, allowed) = (cluster.claims().len(), 2 * first.new_nodes.len());
    if launched > allowed {
        findings.disagree(format!("{launched} nodes were launched for a plan of {}", first.new_nodes.len()));
    }
}

fn pending(cluster: &Cluster) -> Vec<Arc<Pod>> {
    cluster.unbound_pods().filter(|pod| !pod.is_daemon()).cloned().collect()
}

fn plan(cluster: &Cluster) -> Plan {
    dovetail_solver::solve(cluster, &pending(cluster), &Options::default())
}

fn all_pods_wait(cluster: &Cluster) -> bool {
    let has_claims = |pod| !matches!(cluster.storage.needs_of(pod), Err(VolumeProblem::MissingClaim(_)));
    pending(cluster).iter().all(|pod| pod.is_provisionable() && has_claims(pod))
}

fn is_at_rest(cluster: &Cluster) -> bool {
    let awaits_volume = |pod| matches!(cluster.storage.needs_of(pod), Err(VolumeProblem::Provisioning(..)));
    cluster.machines().all(|machine| machine.is_open())
        && !cluster.unbound_pods().any(|pod| awaits_volume(pod))
        && plan(cluster).placements.is_empty()
}
