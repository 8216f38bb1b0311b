//! The main job, from pending pods to a pool that is deleted again.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::{Delays, Options, Program};
use serde_json::{Value, json};

use super::manifests::{app, class, loners, pool, with};
use super::{DOVETAIL, INSTANCE_TYPE, Stage, ZONE, condition, items, label, metric, name_of, tally, text, tickets};

const PODS: usize = 56;

/// Nodes that turn Ready one by one are what tempts kube-scheduler away from a plan.
pub(crate) fn staggered_boots() -> Options {
    let delays =
        Delays { node_ready: Duration::from_secs(1), node_ready_jitter: Duration::from_secs(3), ..Delays::default() };
    Options { delays, ..Options::default() }
}

/// Returns the pool's spec as the API server gave it back.
pub(crate) async fn check(stage: &Stage) -> Result<Value> {
    let spread = json!([{
        "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }]);
    let objects = [
        class("main", 2),
        with(pool("main"), "spec/limits", json!({"cpu": "500"})),
        with(app("web", "main", 32, "700m", "1Gi"), "spec/template/spec/topologySpreadConstraints", spread),
        app("cache", "main", 19, "1500m", "7Gi"),
        loners("solo", "main", 5),
    ];
    stage.create(&objects).await?;
    // The controller starts once all are pending, so that it sees one batch, as `plan` does.
    stage
        .until("every pod to be unschedulable", async || {
            let pods = stage.list("pods", "").await?;
            Ok(pods.iter().filter(|pod| condition(pod, "PodScheduled")["status"] == "False").count() == PODS)
        })
        .await?;
    let pods_before = stage.list("pods", "").await?;
    let mut controller = stage.controller().start().await?;
    stage.until_running("pool=main", PODS).await?;
    let nodes = stage.until_settled().await?;

    let cost = check_placement(stage, &objects).await?;
    check_machines(stage).await?;
    check_reports(stage, &controller, nodes, cost).await?;
    for (before, mut after) in pods_before.into_iter().zip(stage.list("pods", "").await?) {
        let own = items(&after["spec"]["tolerations"]).iter().filter(|each| each["key"] != super::GATE);
        after["spec"]["tolerations"] = own.cloned().collect();
        after["spec"].as_object_mut().map(|spec| spec.remove("nodeName"));
        assert_eq!(after["spec"], before["spec"], "a pod gained more than its tickets");
    }
    let (pool, class) = (stage.get("nodepools", "main").await?, stage.get("kwoknodeclasses", "main").await?);
    assert_eq!([&pool["metadata"]["generation"], &class["metadata"]["generation"]], [1, 1], "a spec was written to");

    stage.kubectl(&["delete", "deployments,nodepools", "--all"]).await?;
    stage.until("the pool's machines to go", async || Ok(stage.list("nodeclaims", "").await?.is_empty())).await?;
    stage.until("its nodes to go", async || Ok(stage.nodes().await?.is_empty())).await?;
    stage.kubectl(&["delete", "kwoknodeclasses", "main"]).await?;
    stage.until("its series to go", async || Ok(!controller.metrics().await?.contains("\"main\""))).await?;
    assert!(controller.terminate().await?.success());
    for line in controller.log()?.lines() {
        let entry: Value = serde_json::from_str(line)?;
        assert!(entry["level"] == "INFO" && entry["time"].is_string() && entry["message"].is_string(), "{line}");
    }
    Ok(pool["spec"].clone())
}

/// Returns the fleet's cost.
async fn check_placement(stage: &Stage, objects: &[Value]) -> Result<f64> {
    let file = stage.directory().join("manifests.json");
    std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
    let output = Command::new(DOVETAIL).args(["plan", "-o", "json", "-f"]).arg(file).output()?;
    let plan: Value = serde_json::from_slice(&output.stdout)?;
    let nodes = stage.list("nodes", "").await?;
    assert_eq!(
        tally(nodes.iter().map(|node| label(node, INSTANCE_TYPE))),
        tally(items(&plan["newNodes"]).iter().map(|node| text(&node["instanceType"]))),
        "the fleet is not the one that `plan` prints"
    );

    let (pods, hosts) = (stage.list("pods", "").await?, stage.hosts("").await?);
    let claim_of = |node: &Value| text(&node["metadata"]["ownerReferences"][0]["name"]).to_owned();
    let on_plan = pods.iter().zip(&hosts).filter(|(pod, host)| tickets(pod) == [claim_of(host)]).count();
    // A ticket does not confine its pod, so a few take the spare room of a node that has opened.
    assert!(on_plan * 4 >= PODS * 3, "only {on_plan} of {PODS} pods run where they were planned");

    let web = stage.hosts("app=web").await?;
    assert_eq!(tally(web.iter().map(|node| label(node, ZONE))).len(), 4);
    assert_eq!(tally(stage.hosts("app=solo").await?.iter().map(name_of)).len(), 5);
    nodes.iter().map(|node| Ok(label(node, "eks-node-viewer/instance-price").parse::<f64>()?)).sum()
}

async fn check_machines(stage: &Stage) -> Result<()> {
    for claim in stage.list("nodeclaims", "").await? {
        let node = stage.get("nodes", text(&claim["status"]["nodeName"])).await?;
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

async fn check_reports(stage: &Stage, controller: &Program, nodes: usize, cost: f64) -> Result<()> {
    let all = stage.list("nodes", "").await?;
    let cpus =
        all.iter().map(|node| text(&node["status"]["capacity"]["cpu"]).parse::<u32>()).sum::<Result<u32, _>>()?;
    stage
        .until("the pool's status to count its nodes", async || {
            let pool = stage.get("nodepools", "main").await?;
            let counted =
                pool["status"]["nodes"] == nodes && text(&pool["status"]["resources"]["cpu"]).parse() == Ok(cpus);
            Ok(counted && condition(&pool, "Ready")["status"] == "True")
        })
        .await?;
    assert_eq!(condition(&stage.get("kwoknodeclasses", "main").await?, "Ready")["status"], "True");
    for reason in ["Launched", "Registered", "Initialized"] {
        stage.until_event(reason, "main-").await?;
    }
    stage.until_event("Nominated", "").await?;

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
            let found = metric(controller, name, label).await?;
            anyhow::ensure!((found - expected).abs() < 1e-4, "it is {found}");
            Ok(true)
        };
        stage.until(&format!("{name} to be {expected}"), is_right).await?;
    }
    assert_eq!(controller.probe("/healthz").await?, "ok");
    Ok(())
}
