//! A scale-up, from pending pods to the deletion of their pool. It must pass under Karpenter's CRDs and under ours.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::manifests::{app, class, one_per_node, pool, with};
use crate::objects::{GATE, INSTANCE_TYPE, ZONE, condition, count_each, items, label, name_of, text, tickets};
use crate::{Delays, Options, Program, TestCluster};

const PODS: usize = 56;

/// Nodes turn Ready one by one, so that without steering kube-scheduler would fill the first and depart from the plan.
pub fn staggered_boots() -> Options {
    let delays =
        Delays { node_ready: Duration::from_secs(1), node_ready_jitter: Duration::from_secs(3), ..Delays::default() };
    Options { delays, ..Options::default() }
}

/// Runs the scale-up, and returns the pool's spec as the API server gave it back.
pub async fn check(cluster: &TestCluster) -> Result<Value> {
    let spread = json!([{
        "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]);
    let objects = [
        class("main", 2),
        with(pool("main"), "spec/limits", json!({"cpu": "500"})),
        with(app("web", "main", 32, "700m", "1Gi"), "spec/template/spec/topologySpreadConstraints", spread),
        app("cache", "main", 19, "1500m", "7Gi"),
        one_per_node("solo", "main", 5),
    ];
    cluster.apply_all(&objects).await?;
    // The controller starts once all are pending, so that it sees one batch, as `plan` does.
    cluster
        .until("every pod to be unschedulable", async || {
            let pods = cluster.list("pods", "").await?;
            Ok(pods.iter().filter(|pod| condition(pod, "PodScheduled")["status"] == "False").count() == PODS)
        })
        .await?;
    let pods_before = cluster.list("pods", "").await?;
    let mut controller = cluster.controller().start().await?;
    cluster.until_running("pool=main", PODS).await?;
    let nodes = cluster.until_nodes_ready().await?;

    let cost = check_placement(cluster, &objects).await?;
    check_machines(cluster).await?;
    check_reports(cluster, &controller, nodes, cost).await?;
    for (before, mut after) in pods_before.into_iter().zip(cluster.list("pods", "").await?) {
        let own = items(&after["spec"]["tolerations"]).iter().filter(|each| each["key"] != GATE);
        after["spec"]["tolerations"] = own.cloned().collect();
        after["spec"].as_object_mut().map(|spec| spec.remove("nodeName"));
        assert_eq!(after["spec"], before["spec"], "a pod gained more than its tickets");
    }
    let (pool, class) = (cluster.get("nodepools", "main").await?, cluster.get("kwoknodeclasses", "main").await?);
    assert_eq!([&pool["metadata"]["generation"], &class["metadata"]["generation"]], [1, 1], "a spec was written to");

    // A pod that outlives its pool is rightly reported with a warning, so the pods go first.
    cluster.kubectl(&["delete", "deployments", "--all"]).await?;
    cluster.until("the pods to go", async || Ok(cluster.list("pods", "").await?.is_empty())).await?;
    cluster.kubectl(&["delete", "nodepools", "--all"]).await?;
    cluster.until("the pool's machines to go", async || Ok(cluster.list("nodeclaims", "").await?.is_empty())).await?;
    cluster.until("its nodes to go", async || Ok(cluster.nodes().await?.is_empty())).await?;
    cluster.kubectl(&["delete", "kwoknodeclasses", "main"]).await?;
    cluster.until("its series to go", async || Ok(!controller.metrics().await?.contains("\"main\""))).await?;
    assert!(controller.terminate().await?.success());
    for line in controller.log()?.lines() {
        let entry: Value = serde_json::from_str(line)?;
        assert!(entry["level"] == "INFO" && entry["time"].is_string() && entry["message"].is_string(), "{line}");
    }
    Ok(pool["spec"].clone())
}

/// Checks that the fleet is the planned one, and returns its cost.
async fn check_placement(cluster: &TestCluster, objects: &[Value]) -> Result<f64> {
    let file = cluster.directory().join("manifests.json");
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
    let output = Command::new(cluster.binary()).args(["plan", "-o", "json", "-f"]).arg(file).output()?;
    let plan: Value = serde_json::from_slice(&output.stdout)?;
    let nodes = cluster.list("nodes", "").await?;
    assert_eq!(
        count_each(nodes.iter().map(|node| label(node, INSTANCE_TYPE))),
        count_each(items(&plan["newNodes"]).iter().map(|node| text(&node["instanceType"]))),
        "the fleet is not the one that `plan` prints"
    );

    let (pods, hosts) = (cluster.list("pods", "").await?, cluster.hosts("").await?);
    let claim_of = |node: &Value| text(&node["metadata"]["ownerReferences"][0]["name"]).to_owned();
    let on_plan = pods.iter().zip(&hosts).filter(|(pod, host)| tickets(pod) == [claim_of(host)]).count();
    // A ticket does not confine its pod, so a few take the spare room of a node that has opened.
    assert!(on_plan * 4 >= PODS * 3, "only {on_plan} of {PODS} pods run where they were planned");

    let web = cluster.hosts("app=web").await?;
    assert_eq!(count_each(web.iter().map(|node| label(node, ZONE))).len(), 4);
    assert_eq!(count_each(cluster.hosts("app=solo").await?.iter().map(name_of)).len(), 5);
    nodes.iter().map(|node| Ok(label(node, "eks-node-viewer/instance-price").parse::<f64>()?)).sum()
}

async fn check_machines(cluster: &TestCluster) -> Result<()> {
    for claim in cluster.list("nodeclaims", "").await? {
        let node = cluster.get("nodes", text(&claim["status"]["nodeName"])).await?;
        for kind in ["Launched", "Registered", "Initialized"] {
            assert_eq!(condition(&claim, kind)["status"], "True", "{kind} of {claim}");
        }
        assert_eq!(claim["metadata"]["ownerReferences"][0]["kind"], "NodePool");
        assert_eq!(claim["status"]["capacity"], node["status"]["capacity"]);
        assert_eq!(claim["status"]["allocatable"], node["status"]["allocatable"]);
        assert_eq!(node["metadata"]["ownerReferences"][0]["uid"], claim["metadata"]["uid"]);
        assert_eq!(node["metadata"]["finalizers"], json!(["karpenter.sh/termination"]));
        assert_eq!(items(&node["spec"]["taints"]), [] as [Value; 0]);
        assert_eq!(label(&node, "karpenter.sh/initialized"), "true");
        assert_eq!(label(&node, "karpenter.kwok.sh/kwoknodeclass"), "main");
        assert_eq!(label(&node, "beta.kubernetes.io/instance-type"), label(&claim, INSTANCE_TYPE));
    }
    Ok(())
}

async fn check_reports(cluster: &TestCluster, controller: &Program, nodes: usize, cost: f64) -> Result<()> {
    let all = cluster.list("nodes", "").await?;
    let cpus =
        all.iter().map(|node| text(&node["status"]["capacity"]["cpu"]).parse::<u32>()).sum::<Result<u32, _>>()?;
    cluster
        .until("the pool's status to count its nodes", async || {
            let pool = cluster.get("nodepools", "main").await?;
            let counted =
                pool["status"]["nodes"] == nodes && text(&pool["status"]["resources"]["cpu"]).parse() == Ok(cpus);
            Ok(counted && condition(&pool, "Ready")["status"] == "True")
        })
        .await?;
    assert_eq!(condition(&cluster.get("kwoknodeclasses", "main").await?, "Ready")["status"], "True");
    for reason in ["Launched", "Registered", "Initialized"] {
        cluster.until_event(reason, "main-").await?;
    }
    cluster.until_event("Nominated", "").await?;

    for (name, label, expected) in [
        ("karpenter_nodeclaims_created_total", r#"reason="provisioned",nodepool="main""#, nodes as f64),
        ("karpenter_nodes_created_total", r#"nodepool="main""#, nodes as f64),
        ("karpenter_cloudprovider_duration_seconds_count", r#"method="Create""#, nodes as f64),
        ("karpenter_cluster_state_node_count", "", nodes as f64),
        ("karpenter_cluster_state_synced", "", 1.0),
        ("karpenter_pods_startup_duration_seconds_count", "", PODS as f64),
        ("karpenter_nodepools_usage", r#"resource_type="cpu",nodepool="main""#, cpus.into()),
        ("karpenter_nodepools_limit", r#"resource_type="cpu",nodepool="main""#, 500.0),
        ("dovetail_fleet_cost_dollars_per_hour", "", cost),
        ("dovetail_steering_misses_total", "", 0.0),
        ("dovetail_failed_writes_total", "", 0.0),
    ] {
        let is_right = async || {
            let found = controller.metric(name, label).await?;
            anyhow::ensure!((found - expected).abs() < 1e-4, "it is {found}");
            Ok(true)
        };
        cluster.until(&format!("{name} to be {expected}"), is_right).await?;
    }
    assert_eq!(controller.probe("/healthz").await?, "ok");
    Ok(())
}
