//! Eight large nodes that have lost their large pods become a few small ones.

use std::collections::BTreeSet;

use anyhow::Result;
use dovetail_testbed::manifests::{app, class, pdb, pool, with};
use dovetail_testbed::objects::{ZONE, condition, count_each, has_taint, is_gated, items, label, name_of};
use dovetail_testbed::{Options, Program, Release, TestCluster};
use serde_json::{Value, json};

use crate::DOVETAIL;

const NODES: usize = 8;
const REPLICAS: usize = 8;
const BUDGET: usize = 3;
const MOVE: &str = "dovetail.dev/move";
const DISRUPTED: &str = "karpenter.sh/disrupted";

#[tokio::test]
async fn many_nodes_become_few_within_every_budget() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let controller = cluster.controller().start().await?;
    let sources = oversized_fleet(&cluster).await?;
    let seen = until_consolidated(&cluster, &sources).await?;

    assert!(cluster.until_nodes_ready().await? < NODES);
    let web = cluster.hosts("app=web").await?;
    let by_zone = count_each(web.iter().map(|node| label(node, ZONE)));
    assert!(by_zone.values().max() <= by_zone.values().min().map(|least| least + 1).as_ref(), "{by_zone:?}");
    assert!(seen.soft_taint);
    assert!(seen.pods.len() <= 4 * REPLICAS, "a pod was evicted twice");
    assert!(cluster.until_event("ConsolidationApproved", "main-").await?.contains("evictions"));
    assert_eq!(count(&controller, "nodeclaims_created_total", r#"reason="provisioned""#).await?, NODES);
    assert_eq!(count(&controller, "nodeclaims_disrupted_total", "").await?, NODES);
    assert_eq!(count(&controller, "nodepools_allowed_disruptions", "Underutilized").await?, BUDGET);
    assert_eq!(count(&controller, "voluntary_disruption_queue_failures_total", "").await?, 0);
    let moves = count(&controller, "voluntary_disruption_decisions_total", "underutilized").await?;
    assert_eq!(controller.log()?.matches("it should save").count(), moves);
    assert!(count(&controller, "voluntary_disruption_decision_evaluation_duration_seconds_count", "").await? > 0);

    let freeze =
        json!({"nodes": "0", "schedule": "* * * * *", "duration": "1h", "reasons": ["Underutilized", "Empty"]});
    cluster.apply_all(&[consolidating(json!([{"nodes": "5"}, freeze]))]).await?;
    let only_drift = async || {
        let allowed = async |reason| count(&controller, "nodepools_allowed_disruptions", reason).await;
        Ok([allowed("Underutilized").await?, allowed("Empty").await?, allowed("Drifted").await?] == [0, 0, 5])
    };
    cluster.until("the scheduled budget to show", only_drift).await
}

#[tokio::test]
async fn a_move_outlives_kill_9() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let mut controller = cluster.controller().start().await?;
    let sources = oversized_fleet(&cluster).await?;
    let is_booting = async || Ok(cluster.list("nodeclaims", "kwok-partition").await?.len() > NODES);
    cluster.until("a replacement to launch", is_booting).await?;
    controller.restart().await?;
    cluster.until_event("Evicted", "").await?;
    controller.restart().await?;
    until_consolidated(&cluster, &sources).await.map(drop)
}

#[tokio::test]
async fn nodes_are_consolidated_with_steering_off() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let _controller = cluster.controller_of(Release::KwokUnsteered).start().await?;
    let sources = oversized_fleet(&cluster).await?;
    assert!(!until_consolidated(&cluster, &sources).await?.soft_taint);
    Ok(())
}

async fn count(controller: &Program, name: &str, label: &str) -> Result<usize> {
    Ok(controller.metric(&format!("karpenter_{name}"), label).await? as usize)
}

fn consolidating(budgets: Value) -> Value {
    with(pool("main"), "spec/disruption", json!({"consolidateAfter": "1s", "budgets": budgets}))
}

/// Builds large nodes that hold only small pods, turns consolidation on, and returns the names of the nodes.
pub(crate) async fn oversized_fleet(cluster: &TestCluster) -> Result<BTreeSet<String>> {
    let spread = |app: Value, key: &str| {
        let rule = json!([{
            "maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": app["spec"]["selector"],
        }]);
        with(app, "spec/template/spec/topologySpreadConstraints", rule)
    };
    let ballast = spread(app("ballast", "main", NODES, "14", "1Gi"), ZONE);
    cluster.apply_all(&[class("main", 2), pool("main"), ballast]).await?;
    cluster.until_running("app=ballast", NODES).await?;
    assert_eq!(cluster.until_nodes_ready().await?, NODES);
    let web = spread(app("web", "main", REPLICAS, "400m", "256Mi"), ZONE);
    cluster.apply_all(&[web, app("db", "main", REPLICAS, "300m", "512Mi"), pdb("db", 1)]).await?;
    cluster.until_running("pool=main", NODES + 2 * REPLICAS).await?;
    cluster.kubectl(&["delete", "deployment/ballast"]).await?;
    cluster.until("the large pods to go", async || Ok(cluster.pods("app=ballast").await?.is_empty())).await?;
    // The nodes are listed before consolidation is on, so that no replacement is among them.
    let nodes = cluster.list("nodes", "").await?.iter().map(|node| name_of(node).to_owned()).collect();
    cluster.apply_all(&[consolidating(json!([{"nodes": BUDGET.to_string()}]))]).await?;
    Ok(nodes)
}

#[derive(Default)]
pub(crate) struct Seen {
    soft_taint: bool,
    pods: BTreeSet<String>,
}

/// Waits for a clean fleet with none of the sources, and checks the budgets on the way.
pub(crate) async fn until_consolidated(cluster: &TestCluster, sources: &BTreeSet<String>) -> Result<Seen> {
    let mut seen = Seen::default();
    let is_done = async || {
        let (claims, nodes) = (cluster.list("nodeclaims", "").await?, cluster.list("nodes", "").await?);
        let is_true = |object: &Value, kind| condition(object, kind)["status"] == "True";
        let is_going = |claim: &&Value| is_true(claim, "DisruptionReason") && !is_true(claim, "InstanceTerminating");
        assert!(claims.iter().filter(is_going).count() <= BUDGET);
        let pods = cluster.list("pods", "").await?;
        let serves = |pod: &&Value| is_true(pod, "Ready") && pod["metadata"]["deletionTimestamp"].is_null();
        assert!(pods.iter().filter(serves).filter(|pod| label(pod, "app") == "db").count() >= REPLICAS - 1);
        seen.pods.extend(pods.iter().map(|pod| name_of(pod).to_owned()));
        for node in &nodes {
            assert!(node["metadata"]["annotations"][MOVE].is_null());
            seen.soft_taint |= items(&node["spec"]["taints"]).iter().any(|taint| taint["effect"] == "PreferNoSchedule");
        }

        let is_clean = nodes.iter().all(|node| !is_gated(node) && !has_taint(node, DISRUPTED))
            && claims.iter().all(|claim| claim["metadata"]["annotations"][MOVE].is_null())
            && pods.iter().filter(serves).count() == 2 * REPLICAS;
        let is_spare = |node: &Value| pods.iter().all(|pod| pod["spec"]["nodeName"] != name_of(node));
        let has_source = nodes.iter().any(|node| sources.contains(name_of(node)));
        Ok(!has_source && is_clean && claims.len() == nodes.len() && !nodes.iter().any(is_spare))
    };
    cluster.until("the large nodes to go", is_done).await?;
    Ok(seen)
}
