//! Against a real Karpenter with its KWOK provider: `KARPENTER_BINARY` is the program, and `KARPENTER_CRDS` a folder.

use std::time::Duration;

use anyhow::{Context, Result};
use dovetail_testbed::{Options, Program, Testbed};
use serde_json::json;

use super::{POOL, assert_says, main_pool, recorded, strict_budget};
use crate::stage::manifests::{app, class, loners};
use crate::stage::{Stage, condition, name_of, text};

/// Long enough for either controller to have judged every claim.
const JUDGING: Duration = Duration::from_secs(15);

async fn apply_its_crds(testbed: &Testbed) -> Result<()> {
    let folder = std::env::var("KARPENTER_CRDS").context("KARPENTER_CRDS")?;
    let files = std::fs::read_dir(folder)?.map(|file| Ok(std::fs::read_to_string(file?.path())?));
    testbed.install_crds(&files.collect::<Result<Vec<_>>>()?.join("\n---\n")).await
}

async fn stage_with_its_crds() -> Result<Stage> {
    let testbed = Testbed::start(Options::default()).await?;
    apply_its_crds(&testbed).await?;
    Stage::on(testbed).await
}

/// In a namespace of its own, so that the two do not share a Lease.
async fn start_karpenter(stage: &Stage) -> Result<Program> {
    stage.create(&[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "karpenter"}})]).await?;
    let program = stage.program(std::env::var("KARPENTER_BINARY").context("KARPENTER_BINARY")?);
    program.env("DISABLE_LEADER_ELECTION", "false").env("LEADER_ELECTION_NAMESPACE", "karpenter").start().await
}

/// It needs new nodes.
async fn scale_up(stage: &Stage, name: &str) -> Result<()> {
    stage.create(&[app(name, POOL, 20, "3", "2Gi")]).await?;
    stage.until_running(&format!("app={name}"), 20).await?;
    stage.until_settled().await?;
    tokio::time::sleep(JUDGING).await;
    Ok(())
}

#[tokio::test]
#[ignore = "needs KARPENTER_BINARY and KARPENTER_CRDS"]
async fn a_fleet_for_1000_pods_goes_over_and_back() -> Result<()> {
    let stage = stage_with_its_crds().await?;
    let mut karpenter = start_karpenter(&stage).await?;
    let shapes = [("100m", "128Mi"), ("250m", "512Mi"), ("500m", "1Gi"), ("1", "3Gi"), ("2", "2Gi")];
    let apps = shapes.iter().enumerate().map(|(n, (cpu, memory))| app(&format!("app-{n}"), POOL, 200, cpu, memory));
    stage.create(&[class(POOL, 2), main_pool()].into_iter().chain(apps).collect::<Vec<_>>()).await?;
    stage.until_running("pool=main", 1000).await?;
    println!("Karpenter has built {} nodes", stage.until_settled().await?);
    let census = stage.census().await?;
    assert_says(&stage.command("takeover check").await?, 0, &["would launch and remove no node"]);

    let mut dovetail = stage.elected_dovetail().await?;
    stage.until_logged(&dovetail, "holds the Lease karpenter/karpenter-leader-election").await?;
    karpenter.terminate().await?;
    scale_up(&stage, "under-dovetail").await?;
    stage.assert_untouched(&census).await?;
    stage.an_edit_drifts_every_claim().await?;

    let census = stage.census().await?;
    assert_says(&stage.command("release").await?, 1, &["still renews the Lease kube-system/"]);
    dovetail.terminate().await?;
    assert_says(&stage.command("release").await?, 0, &["Karpenter can be started."]);
    let _karpenter = start_karpenter(&stage).await?;
    scale_up(&stage, "under-karpenter").await?;
    stage.assert_untouched(&census).await?;
    stage.an_edit_drifts_every_claim().await
}

/// Leaves a claim that is launched and has no Node, and one whose drain a PodDisruptionBudget holds up.
async fn begin_a_launch_and_a_drain(stage: &Stage, name: &str) -> Result<[String; 2]> {
    stage.create(&[class(POOL, 25), strict_budget()]).await?;
    let host = stage.hosts("app=held").await?.remove(0);
    stage.kubectl(&["delete", "node", name_of(&host), "--wait=false"]).await?;
    stage.create(&[app(name, POOL, 1, "20", "1Gi")]).await?;
    let mut names = [String::new(), String::new()];
    let have_begun = async || {
        let claims = stage.list("nodeclaims", "").await?;
        let draining = claims.iter().find(|claim| condition(claim, "Drained")["reason"] == "Draining");
        let booting = claims.iter().find(|claim| {
            let is_large = text(&claim["status"]["allocatable"]["cpu"]).starts_with("31");
            is_large && condition(claim, "Registered")["status"] != "True"
        });
        names = [booting, draining].map(|claim| claim.map(name_of).unwrap_or_default().to_owned());
        Ok(booting.is_some() && draining.is_some())
    };
    stage.until("a launch and a drain", have_begun).await?;
    Ok(names)
}

async fn finish_both(stage: &Stage, name: &str, draining: &str) -> Result<()> {
    stage.until_running(&format!("app={name}"), 1).await?;
    stage.get("nodeclaims", draining).await?;
    stage.kubectl(&["delete", "pdb", "held"]).await?;
    stage.until("the drain to end", async || Ok(stage.get("nodeclaims", draining).await.is_err())).await?;
    stage.until_running("app=held", 1).await?;
    stage.until_settled().await.map(drop)
}

#[tokio::test]
#[ignore = "needs KARPENTER_BINARY and KARPENTER_CRDS"]
async fn a_launch_and_a_drain_in_flight_are_finished_by_the_other() -> Result<()> {
    let stage = stage_with_its_crds().await?;
    let mut karpenter = start_karpenter(&stage).await?;
    let mut held = app("held", POOL, 1, "1", "1Gi");
    held["spec"]["template"]["spec"]["nodeSelector"]["tier"] = "back".into();
    let mut web = loners("web", POOL, 3);
    web["spec"]["template"]["spec"]["nodeSelector"]["tier"] = "front".into();
    stage.create(&[class(POOL, 0), main_pool(), held, web]).await?;
    stage.until_running("pool=main", 4).await?;
    stage.until_settled().await?;

    let [booting, draining] = begin_a_launch_and_a_drain(&stage, "first").await?;
    karpenter.kill();
    recorded::record(&stage).await?;
    let census = stage.census().await?;
    let mut dovetail = stage.elected_dovetail().await?;
    finish_both(&stage, "first", &draining).await?;
    assert_eq!(condition(&stage.get("nodeclaims", &booting).await?, "Ready")["status"], "True");
    stage.assert_untouched(&census).await?;

    // A simulated machine that has no Node ends with its controller, so Karpenter launches another.
    let [booting, draining] = begin_a_launch_and_a_drain(&stage, "second").await?;
    dovetail.kill();
    assert_says(&stage.command("release").await?, 0, &[&format!("nodeclaim/{booting} deleted")]);
    let census = stage.census().await?;
    let _karpenter = start_karpenter(&stage).await?;
    finish_both(&stage, "second", &draining).await?;
    stage.assert_untouched(&census).await
}

#[tokio::test]
#[ignore = "needs KARPENTER_BINARY and KARPENTER_CRDS"]
async fn karpenter_keeps_a_fleet_that_was_built_under_our_crds() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let mut dovetail = stage.elected_dovetail().await?;
    stage.create(&[class(POOL, 0), main_pool(), loners("web", POOL, 5)]).await?;
    stage.until_running("app=web", 5).await?;
    stage.until_settled().await?;
    let census = stage.census().await?;
    dovetail.terminate().await?;
    assert_says(&stage.command("release").await?, 2, &["Apply Karpenter's CRDs"]);
    apply_its_crds(&stage).await?;
    assert_says(&stage.command("release").await?, 0, &["Karpenter can be started."]);
    let _karpenter = start_karpenter(&stage).await?;
    scale_up(&stage, "under-karpenter").await?;
    stage.assert_untouched(&census).await?;
    stage.an_edit_drifts_every_claim().await
}
