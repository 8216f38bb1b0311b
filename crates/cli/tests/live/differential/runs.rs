//! The controller runs until it is idle. No pod that has a place may stay Pending, and few nodes may be launched.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use dovetail_model::{Cluster, Plan, Pod, Spread, VolumeProblem};
use dovetail_solver::Options;
use dovetail_testbed::{Components, PATIENCE};

use super::Findings;
use super::generate::Scenario;
use super::server::Server;

pub(super) const KINDS: [&str; 2] = ["pod that was bound", "node launched"];

pub(super) async fn run(scenario: &Scenario, findings: &mut Findings) -> Result<()> {
    let server = Server::start(Components::Everything).await?;
    let testbed = &server.testbed;
    let holds = async |condition: fn(&Cluster) -> bool| Ok(condition(server.read_back(scenario).await?.cluster()));
    server.create(&[&scenario.prerequisites[..], &scenario.pools, &scenario.daemon_sets].concat()).await?;
    server.create(&scenario.batch).await?;
    // So that the controller's first batch is the one that is planned here.
    testbed.wait_for("the scheduler to give up on each pod", PATIENCE, async || holds(all_pods_wait).await).await?;
    let plan = plan(server.read_back(scenario).await?.cluster());

    let types = testbed.directory().join("instance-types.json");
    std::fs::write(&types, scenario.instance_types.to_string())?;
    let program = testbed.program(env!("CARGO_BIN_EXE_dovetail")).args(["run", "--provider", "kwok"]);
    let mut dovetail = program.env("INSTANCE_TYPES_FILE_PATH", types).start().await?;
    let rest = testbed.wait_for("nothing to be left to do", PATIENCE, async || holds(is_idle).await).await;
    dovetail.ensure_running()?;

    let (index, before) = (server.read_back(scenario).await?, findings.disagreements.len());
    if let Err(error) = rest {
        findings.disagree(format!("{error:#}"));
    }
    compare(&plan, index.cluster(), findings);
    if findings.disagreements.len() > before {
        server.dump(findings.seed).await?;
    }
    Ok(())
}

fn compare(first: &Plan, cluster: &Cluster, findings: &mut Findings) {
    // By workload, since the scheduler may give a place to any replica: the pods bound, less those planned.
    let mut surplus = BTreeMap::<&str, isize>::new();
    for placement in &first.placements {
        *surplus.entry(workload(&placement.pod)).or_default() -= 1;
    }
    for pod in cluster.pods().values().filter(|pod| pod.node.is_some() && !pod.is_daemon()) {
        *surplus.entry(workload(pod)).or_default() += 1;
        findings.count("pod that was bound");
    }
    // Where not all pods can run, the scheduler may favour others than the plan did.
    let others_were_favoured = surplus.values().any(|surplus| *surplus > 0);
    for (workload, surplus) in surplus.into_iter().filter(|(_, surplus)| *surplus < 0) {
        if others_were_favoured {
            (surplus..0).for_each(|_| findings.count("planned pod left Pending while an unplanned one was bound"));
        } else if pending(cluster)
            .iter()
            .any(|pod| self::workload(pod) == workload && spreads_among_others(cluster, pod))
        {
            (surplus..0).for_each(|_| findings.count("planned pod left Pending by another workload's skew"));
        } else {
            findings.disagree(format!("{} placeable pods of {workload} are still Pending", -surplus));
        }
    }
    first.placements.iter().for_each(|_| findings.count("pod in the first plan"));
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

/// Such a pod's place holds only if it is bound before those others, and the scheduler takes pods in its own order.
fn spreads_among_others(cluster: &Cluster, pod: &Pod) -> bool {
    let counted = |spread: &Spread| cluster.bound_pods_matching(&spread.selector, |each| *each == pod.id.namespace);
    pod.needs.spread.iter().flat_map(counted).any(|other| workload(other) != workload(pod))
}

/// Replicas differ in the number that ends their names.
fn workload(pod: &Pod) -> &str {
    pod.id.name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('-')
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

fn is_idle(cluster: &Cluster) -> bool {
    let awaits_volume = |pod| matches!(cluster.storage.needs_of(pod), Err(VolumeProblem::Provisioning(..)));
    cluster.machines().all(|machine| machine.is_in_service())
        && !cluster.unbound_pods().any(|pod| awaits_volume(pod))
        && plan(cluster).placements.is_empty()
}
