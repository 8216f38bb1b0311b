//! Each app here needs one node for each replica, and no pool gives a node back, so a node too many would show.

use std::time::Duration;

use anyhow::Result;
use dovetail_model::Timestamp;
use dovetail_testbed::manifests::{class, one_per_node, pool};
use dovetail_testbed::objects::{condition, name_of, text};
use dovetail_testbed::{Options, TestCluster};
use serde_json::Value;

use crate::DOVETAIL;

const REPLICAS: usize = 5;

#[tokio::test]
async fn kill_9_at_any_stage_launches_nothing_twice() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    // Slow writes spread the claims over all stages, so that each kill catches several of them.
    let mut controller =
        cluster.controller().env("KUBE_CLIENT_QPS", "12").env("KUBE_CLIENT_BURST", "1").start().await?;
    type Moment = fn(&Value) -> bool;
    let moments: [(&str, Moment); 4] = [
        ("created", |_| true),
        ("launched", |claim| claim["metadata"]["labels"]["kwok-partition"].is_string()),
        ("recorded", |claim| claim["status"]["providerID"].is_string()),
        ("registered", |claim| condition(claim, "Registered")["status"] == "True"),
    ];
    for (round, (name, has_come)) in moments.into_iter().enumerate() {
        cluster.apply_all(&[class(name, round as u32 % 2), pool(name), one_per_node(name, name, REPLICAS)]).await?;
        cluster.until(name, async || Ok(cluster.in_pool("nodeclaims", name).await?.iter().any(has_come))).await?;
        controller.restart().await?;
        cluster.until_running(&format!("app={name}"), REPLICAS).await?;
    }
    assert_eq!(cluster.until_nodes_ready().await?, 4 * REPLICAS);

    let deleted = cluster.in_pool("nodeclaims", "created").await?;
    cluster.kubectl(&["delete", "deployment/created", "nodepool/created", "--wait=false"]).await?;
    // On a busy machine the Node may be gone before it is seen terminating.
    let is_leaving = async || {
        let is_untouched = |node: &Value| {
            name_of(node) == deleted[0]["status"]["nodeName"] && node["metadata"]["deletionTimestamp"].is_null()
        };
        Ok(!cluster.list("nodes", "").await?.iter().any(is_untouched))
    };
    cluster.until("a termination to begin", is_leaving).await?;
    controller.restart().await?;
    cluster.until_machines("created", 0).await?;
    assert_eq!(cluster.until_nodes_ready().await?, 3 * REPLICAS);
    Ok(())
}

#[tokio::test]
async fn machines_keep_booting_through_a_crash_unless_terminated() -> Result<()> {
    const BOOT: u32 = 24;
    const DOWNTIME: Duration = Duration::from_secs(12);
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let mut controller = cluster.controller().start().await?;
    for name in ["kept", "ended-before", "ended-during", "ended-after"] {
        cluster.apply_all(&[class(name, BOOT), pool(name), one_per_node(name, name, 1)]).await?;
    }
    let launched = async || {
        Ok(cluster
            .list("nodeclaims", "")
            .await?
            .iter()
            .filter(|claim| claim["status"]["providerID"].is_string())
            .count()
            == 4)
    };
    cluster.until("4 launches", launched).await?;
    let end = async |name: &str| {
        cluster.kubectl(&["delete", "deployments,nodepools", name]).await?;
        let selector = format!("karpenter.sh/nodepool={name}");
        cluster.kubectl(&["delete", "nodeclaims", "--selector", &selector, "--wait=false", "--ignore-not-found"]).await
    };

    end("ended-before").await?;
    cluster.until_machines("ended-before", 0).await?;
    controller.kill();
    end("ended-during").await?;
    tokio::time::sleep(DOWNTIME).await;
    let restarted = Timestamp::now().as_second();
    controller.restart().await?;
    end("ended-after").await?;
    cluster.until_machines("ended-after", 0).await?;

    cluster.until_running("app=kept", 1).await?;
    let (claim, node) =
        (cluster.in_pool("nodeclaims", "kept").await?.remove(0), cluster.hosts("app=kept").await?.remove(0));
    let second = |value: &Value| text(value).parse().map(Timestamp::as_second);
    let launched = second(&condition(&claim, "Launched")["lastTransitionTime"])?;
    let boot_began = second(&node["metadata"]["creationTimestamp"])? - i64::from(BOOT);
    assert!(boot_began >= launched, "the Node came early");
    assert!(boot_began < restarted, "the boot began anew at the restart");
    // By now the others are overdue, and too young for the garbage collector to have hidden them.
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert_eq!(cluster.list("nodes", "").await?.iter().map(name_of).collect::<Vec<_>>(), [name_of(&node)]);
    assert_eq!(cluster.until_nodes_ready().await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_restart_of_the_api_server_launches_nothing_twice() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let mut controller =
        cluster.controller().env("KUBE_CLIENT_QPS", "20").env("KUBE_CLIENT_BURST", "1").start().await?;
    cluster.apply_all(&[class("main", 2), pool("main"), one_per_node("web", "main", 12)]).await?;
    let launched = async || Ok(cluster.list("nodeclaims", "kwok-partition").await?.len() > 1);
    cluster.until("launches to be under way", launched).await?;
    cluster.restart_api_server().await?;

    cluster.until_running("app=web", 12).await?;
    cluster.apply_all(&[one_per_node("web", "main", 14)]).await?;
    cluster.until_running("app=web", 14).await?;
    assert_eq!(cluster.until_nodes_ready().await?, 14);
    controller.ensure_running()?;
    assert_eq!(controller.metric("karpenter_nodeclaims_disrupted_total", "").await?, 0.0);
    assert!(controller.log()?.contains("every watch is connected again"));
    Ok(())
}
