//! Each app here needs one node for each replica, and no pool gives a node back, so a node too many would show.

use std::time::Duration;

use anyhow::Result;
use dovetail_model::Timestamp;
use dovetail_testbed::Options;
use serde_json::Value;

use crate::stage::manifests::{class, loners, pool};
use crate::stage::{Stage, condition, metric, name_of, text};

const REPLICAS: usize = 5;

#[tokio::test]
async fn kill_9_at_any_stage_launches_nothing_twice() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    // Slow writes spread the claims over all stages, so that each kill catches several of them.
    let mut controller = stage.controller().env("KUBE_CLIENT_QPS", "12").env("KUBE_CLIENT_BURST", "1").start().await?;
    type Moment = fn(&Value) -> bool;
    let moments: [(&str, Moment); 4] = [
        ("created", |_| true),
        ("launched", |claim| claim["metadata"]["labels"]["kwok-partition"].is_string()),
        ("recorded", |claim| claim["status"]["providerID"].is_string()),
        ("registered", |claim| condition(claim, "Registered")["status"] == "True"),
    ];
    for (round, (name, has_come)) in moments.into_iter().enumerate() {
        stage.create(&[class(name, round as u32 % 2), pool(name), loners(name, name, REPLICAS)]).await?;
        stage.until(name, async || Ok(stage.in_pool("nodeclaims", name).await?.iter().any(has_come))).await?;
        controller.restart().await?;
        stage.until_running(&format!("app={name}"), REPLICAS).await?;
    }
    assert_eq!(stage.until_settled().await?, 4 * REPLICAS);

    let doomed = stage.in_pool("nodeclaims", "created").await?;
    stage.kubectl(&["delete", "deployment/created", "nodepool/created", "--wait=false"]).await?;
    let is_deleting = async || {
        Ok(stage.get("nodes", text(&doomed[0]["status"]["nodeName"])).await?["metadata"]["deletionTimestamp"]
            .is_string())
    };
    stage.until("a termination to begin", is_deleting).await?;
    controller.restart().await?;
    stage.until_machines("created", 0).await?;
    assert_eq!(stage.until_settled().await?, 3 * REPLICAS);
    Ok(())
}

#[tokio::test]
async fn machines_keep_booting_through_a_crash_unless_terminated() -> Result<()> {
    const BOOT: u32 = 24;
    const DOWNTIME: Duration = Duration::from_secs(12);
    let stage = Stage::start(Options::default()).await?;
    let mut controller = stage.controller().start().await?;
    for name in ["kept", "ended-before", "ended-during", "ended-after"] {
        stage.create(&[class(name, BOOT), pool(name), loners(name, name, 1)]).await?;
    }
    let launched = async || {
        Ok(stage.list("nodeclaims", "").await?.iter().filter(|claim| claim["status"]["providerID"].is_string()).count()
            == 4)
    };
    stage.until("4 launches", launched).await?;
    let end = async |name: &str| {
        stage.kubectl(&["delete", "deployments,nodepools", name]).await?;
        let selector = format!("karpenter.sh/nodepool={name}");
        stage.kubectl(&["delete", "nodeclaims", "--selector", &selector, "--wait=false", "--ignore-not-found"]).await
    };

    end("ended-before").await?;
    stage.until_machines("ended-before", 0).await?;
    controller.kill();
    end("ended-during").await?;
    tokio::time::sleep(DOWNTIME).await;
    let restarted = Timestamp::now().as_second();
    controller.restart().await?;
    end("ended-after").await?;
    stage.until_machines("ended-after", 0).await?;

    stage.until_running("app=kept", 1).await?;
    let (claim, node) =
        (stage.in_pool("nodeclaims", "kept").await?.remove(0), stage.hosts("app=kept").await?.remove(0));
    let second = |value: &Value| text(value).parse().map(Timestamp::as_second);
    let launched = second(&condition(&claim, "Launched")["lastTransitionTime"])?;
    let boot_began = second(&node["metadata"]["creationTimestamp"])? - i64::from(BOOT);
    assert!(boot_began >= launched, "the Node came early");
    assert!(boot_began < restarted, "the boot began anew at the restart");
    // By now the others are overdue, and too young for the garbage collector to have hidden them.
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert_eq!(stage.list("nodes", "").await?.iter().map(name_of).collect::<Vec<_>>(), [name_of(&node)]);
    assert_eq!(stage.until_settled().await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_restart_of_the_api_server_launches_nothing_twice() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let mut controller = stage.controller().env("KUBE_CLIENT_QPS", "20").env("KUBE_CLIENT_BURST", "1").start().await?;
    stage.create(&[class("main", 2), pool("main"), loners("web", "main", 12)]).await?;
    let launched = async || Ok(stage.list("nodeclaims", "kwok-partition").await?.len() > 1);
    stage.until("launches to be under way", launched).await?;
    stage.restart_api_server().await?;

    stage.until_running("app=web", 12).await?;
    stage.create(&[loners("web", "main", 14)]).await?;
    stage.until_running("app=web", 14).await?;
    assert_eq!(stage.until_settled().await?, 14);
    controller.ensure_running()?;
    assert_eq!(metric(&controller, "karpenter_nodeclaims_disrupted_total", "").await?, 0.0);
    assert!(controller.log()?.contains("every watch is connected again"));
    Ok(())
}
