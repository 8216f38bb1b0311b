//! Against a real Karpenter with its KWOK provider: `KARPENTER_BINARY` is the program, and `KARPENTER_CRDS` a folder.

use std::time::Duration;

use anyhow::{Context, Result};
use dovetail_testbed::manifests::{app, class, one_per_node};
use dovetail_testbed::objects::{condition, name_of, text};
use dovetail_testbed::{Options, Program, TestCluster, Testbed};
use serde_json::json;

use super::{
    POOL, an_edit_drifts_every_claim, assert_says, assert_untouched, inventory, main_pool, recorded, strict_budget,
};
use crate::DOVETAIL;

/// Long enough for either controller to have judged every claim.
const JUDGING: Duration = Duration::from_secs(15);

async fn apply_its_crds(testbed: &Testbed) -> Result<()> {
    let folder = std::env::var("KARPENTER_CRDS").context("KARPENTER_CRDS")?;
    let files = std::fs::read_dir(folder)?.map(|file| Ok(std::fs::read_to_string(file?.path())?));
    testbed.install_crds(&files.collect::<Result<Vec<_>>>()?.join("\n---\n")).await
}

async fn cluster_with_its_crds() -> Result<TestCluster> {
    let testbed = Testbed::start(Options::default()).await?;
    apply_its_crds(&testbed).await?;
    TestCluster::on(DOVETAIL, testbed).await
}

/// In a namespace of its own, so that the two do not share a Lease.
async fn start_karpenter(cluster: &TestCluster) -> Result<Program> {
    cluster.apply_all(&[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "karpenter"}})]).await?;
    let program = cluster.program(std::env::var("KARPENTER_BINARY").context("KARPENTER_BINARY")?);
    program.env("DISABLE_LEADER_ELECTION", "false").env("LEADER_ELECTION_NAMESPACE", "karpenter").start().await
}

/// It needs new nodes.
async fn scale_up(cluster: &TestCluster, name: &str) -> Result<()> {
    cluster.apply_all(&[app(name, POOL, 20, "3", "2Gi")]).await?;
    cluster.until_running(&format!("app={name}"), 20).await?;
    cluster.until_nodes_ready().await?;
    tokio::time::sleep(JUDGING).await;
    Ok(())
}

#[tokio::test]
#[ignore = "needs KARPENTER_BINARY and KARPENTER_CRDS"]
async fn a_fleet_for_1000_pods_goes_over_and_back() -> Result<()> {
    let cluster = cluster_with_its_crds().await?;
    let mut karpenter = start_karpenter(&cluster).await?;
    let shapes = [("100m", "128Mi"), ("250m", "512Mi"), ("500m", "1Gi"), ("1", "3Gi"), ("2", "2Gi")];
    let apps = shapes.iter().enumerate().map(|(n, (cpu, memory))| app(&format!("app-{n}"), POOL, 200, cpu, memory));
    cluster.apply_all(&[class(POOL, 2), main_pool()].into_iter().chain(apps).collect::<Vec<_>>()).await?;
    cluster.until_running("pool=main", 1000).await?;
    println!("Karpenter has built {} nodes", cluster.until_nodes_ready().await?);
    let before = inventory(&cluster).await?;
    assert_says(&cluster.command("takeover check").await?, 0, &["would launch and remove no node"]);

    let mut dovetail = cluster.controller_with_election().start().await?;
    cluster.until_logged(&dovetail, "holds the Lease karpenter/karpenter-leader-election").await?;
    karpenter.terminate().await?;
    scale_up(&cluster, "under-dovetail").await?;
    assert_untouched(&cluster, &before).await?;
    an_edit_drifts_every_claim(&cluster).await?;

    let before = inventory(&cluster).await?;
    assert_says(&cluster.command("release").await?, 1, &["still renews the Lease kube-system/"]);
    dovetail.terminate().await?;
    assert_says(&cluster.command("release").await?, 0, &["Karpenter can be started."]);
    let _karpenter = start_karpenter(&cluster).await?;
    scale_up(&cluster, "under-karpenter").await?;
    assert_untouched(&cluster, &before).await?;
    an_edit_drifts_every_claim(&cluster).await
}

/// Leaves a claim that is launched and has no Node, and one whose drain a PodDisruptionBudget holds up.
async fn begin_a_launch_and_a_drain(cluster: &TestCluster, name: &str) -> Result<[String; 2]> {
    cluster.apply_all(&[class(POOL, 25), strict_budget()]).await?;
    let host = cluster.hosts("app=held").await?.remove(0);
    cluster.kubectl(&["delete", "node", name_of(&host), "--wait=false"]).await?;
    cluster.apply_all(&[app(name, POOL, 1, "20", "1Gi")]).await?;
    let mut names = [String::new(), String::new()];
    let have_begun = async || {
        let claims = cluster.list("nodeclaims", "").await?;
        let draining = claims.iter().find(|claim| condition(claim, "Drained")["reason"] == "Draining");
        let booting = claims.iter().find(|claim| {
            let is_large = text(&claim["status"]["allocatable"]["cpu"]).starts_with("31");
            is_large && condition(claim, "Registered")["status"] != "True"
        });
        names = [booting, draining].map(|claim| claim.map(name_of).unwrap_or_default().to_owned());
        Ok(booting.is_some() && draining.is_some())
    };
    cluster.until("a launch and a drain", have_begun).await?;
    Ok(names)
}

async fn finish_both(cluster: &TestCluster, name: &str, draining: &str) -> Result<()> {
    cluster.until_running(&format!("app={name}"), 1).await?;
    cluster.get("nodeclaims", draining).await?;
    cluster.kubectl(&["delete", "pdb", "held"]).await?;
    cluster.until_gone("nodeclaims", draining).await?;
    cluster.until_running("app=held", 1).await?;
    cluster.until_nodes_ready().await.map(drop)
}

#[tokio::test]
#[ignore = "needs KARPENTER_BINARY and KARPENTER_CRDS"]
async fn a_launch_and_a_drain_in_flight_are_finished_by_the_other() -> Result<()> {
    let cluster = cluster_with_its_crds().await?;
    let mut karpenter = start_karpenter(&cluster).await?;
    let mut held = app("held", POOL, 1, "1", "1Gi");
    held["spec"]["template"]["spec"]["nodeSelector"]["tier"] = "back".into();
    let mut web = one_per_node("web", POOL, 3);
    web["spec"]["template"]["spec"]["nodeSelector"]["tier"] = "front".into();
    cluster.apply_all(&[class(POOL, 0), main_pool(), held, web]).await?;
    cluster.until_running("pool=main", 4).await?;
    cluster.until_nodes_ready().await?;

    let [booting, draining] = begin_a_launch_and_a_drain(&cluster, "first").await?;
    karpenter.kill();
    recorded::record(&cluster).await?;
    let before = inventory(&cluster).await?;
    let mut dovetail = cluster.controller_with_election().start().await?;
    finish_both(&cluster, "first", &draining).await?;
    assert_eq!(condition(&cluster.get("nodeclaims", &booting).await?, "Ready")["status"], "True");
    assert_untouched(&cluster, &before).await?;

    // A simulated machine that has no Node ends with its controller, so Karpenter launches another.
    let [booting, draining] = begin_a_launch_and_a_drain(&cluster, "second").await?;
    dovetail.kill();
    assert_says(&cluster.command("release").await?, 0, &[&format!("nodeclaim/{booting} deleted")]);
    let before = inventory(&cluster).await?;
    let _karpenter = start_karpenter(&cluster).await?;
    finish_both(&cluster, "second", &draining).await?;
    assert_untouched(&cluster, &before).await
}

#[tokio::test]
#[ignore = "needs KARPENTER_BINARY and KARPENTER_CRDS"]
async fn karpenter_keeps_a_fleet_that_was_built_under_our_crds() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let mut dovetail = cluster.controller_with_election().start().await?;
    cluster.apply_all(&[class(POOL, 0), main_pool(), one_per_node("web", POOL, 5)]).await?;
    cluster.until_running("app=web", 5).await?;
    cluster.until_nodes_ready().await?;
    let before = inventory(&cluster).await?;
    dovetail.terminate().await?;
    assert_says(&cluster.command("release").await?, 2, &["Apply Karpenter's CRDs"]);
    apply_its_crds(&cluster).await?;
    assert_says(&cluster.command("release").await?, 0, &["Karpenter can be started."]);
    let _karpenter = start_karpenter(&cluster).await?;
    scale_up(&cluster, "under-karpenter").await?;
    assert_untouched(&cluster, &before).await?;
    an_edit_drifts_every_claim(&cluster).await
}
