//! A real ReplicaSet scales in where Dovetail's deletion costs say.

use std::collections::BTreeSet;

use anyhow::Result;
use dovetail_testbed::manifests::{app, class, pool, with};
use dovetail_testbed::objects::count_each;
use dovetail_testbed::{Options, TestCluster};
use serde_json::{Value, json};

use crate::DOVETAIL;

const COST: &str = "controller.kubernetes.io/pod-deletion-cost";

fn cost(pod: &Value) -> Option<&str> {
    pod["metadata"]["annotations"][COST].as_str()
}

fn node(pod: &Value) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap_or_default()
}

#[tokio::test]
async fn a_scale_in_empties_nodes_and_a_sweep_leaves_the_users_costs() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let mut controller = cluster.controller().start().await?;
    let consolidating = with(pool("main"), "spec/disruption", json!({"consolidateAfter": "1h"}));
    cluster.apply_all(&[class("main", 2), consolidating, app("web", "main", 30, "2", "1Gi")]).await?;
    cluster.until_running("app=web", 30).await?;
    let own = with(app("own", "main", 4, "10m", "1Mi"), "spec/template/metadata/annotations", json!({COST: "7"}));
    cluster.apply_all(&[own]).await?;
    cluster.until_running("app=own", 4).await?;

    let pods = cluster.list("pods", "app=web").await?;
    let by_node = count_each(pods.iter().map(node));
    let fullest = by_node.values().copied().max().unwrap_or_default();
    assert!(by_node.len() >= 4, "{by_node:?}");
    let ranked = async || Ok(cluster.list("pods", "app=web").await?.iter().filter_map(cost).count() >= 28);
    cluster.until("all pods but the last two to have a cost", ranked).await?;

    // Left alone, the ReplicaSet would thin out the fullest nodes, and empty none of them.
    cluster.patch("deployments", "web", json!({"spec": {"replicas": fullest}})).await?;
    cluster.until("the scale-in", async || Ok(cluster.list("pods", "app=web").await?.len() == fullest)).await?;
    let pods = cluster.list("pods", "app=web").await?;
    let left: BTreeSet<_> = pods.iter().map(node).collect();
    assert!(left.len() < by_node.len(), "{by_node:?} became {left:?}");

    controller.terminate().await?;
    assert_eq!(cluster.command("sweep").await?.0, 0);
    let pods = cluster.list("pods", "").await?;
    assert_eq!(pods.iter().filter_map(cost).collect::<Vec<_>>(), ["7"; 4]);
    Ok(())
}
