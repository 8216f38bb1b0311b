//! Makes the recordings, with the binary of an earlier release.
//!
//! `DOVETAIL_RECORD_BINARY` is that binary, and `DOVETAIL_RECORD_TO` the directory to write to.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use dovetail_testbed::manifests::{app, class, one_per_node, pdb, pool, with};
use dovetail_testbed::objects::{ZONE, annotation, condition, name_of};
use dovetail_testbed::{Delays, Options, TestCluster, stdout_of};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::recording::Recording;
use super::{LAUNCH_ATTEMPT, MOVE, rollout_policy};

async fn start(options: Options) -> Result<TestCluster> {
    TestCluster::start(&std::env::var("DOVETAIL_RECORD_BINARY").context("DOVETAIL_RECORD_BINARY")?, options).await
}

fn write(name: &str, content: &str) -> Result<PathBuf> {
    let path = PathBuf::from(std::env::var_os("DOVETAIL_RECORD_TO").context("DOVETAIL_RECORD_TO")?).join(name);
    std::fs::write(&path, content)?;
    Ok(path)
}

/// Builds three nodes of 16 CPUs whose pods would fit on one of 4.
async fn build_oversized_fleet(cluster: &TestCluster) -> Result<()> {
    let large = with(one_per_node("large", "main", 3), "spec/template/spec/containers", containers("14"));
    cluster.apply_all(&[class("main", 0), pool("main"), large]).await?;
    cluster.until_running("app=large", 3).await?;
    cluster.until_nodes_ready().await?;
    cluster.apply_all(&[app("web", "main", 3, "1200m", "1Gi"), pdb("web", 1)]).await?;
    cluster.until_running("app=web", 3).await?;
    cluster.kubectl(&["delete", "deployment/large", "--cascade=foreground"]).await?;
    cluster.until("the large pods to go", async || Ok(cluster.pods("app=large").await?.is_empty())).await
}

fn containers(cpu: &str) -> Value {
    app("", "", 0, cpu, "1Gi")["spec"]["template"]["spec"]["containers"].take()
}

fn consolidating_pool() -> Value {
    with(pool("main"), "spec/disruption", json!({"consolidateAfter": "0s", "budgets": [{"nodes": "2"}]}))
}

#[tokio::test]
#[ignore = "records with DOVETAIL_RECORD_BINARY"]
async fn a_snapshot() -> Result<()> {
    let cluster = start(Options::default()).await?;
    // The built-in instance types would make the file ten times as large.
    let instance_type = |cpus: u32| {
        let offering = [(ZONE, "a"), ("karpenter.sh/capacity-type", "on-demand")]
            .map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
        json!({
            "name": format!("c-{cpus}x"), "architecture": "amd64", "operatingSystems": ["linux"],
            "resources": {"cpu": cpus.to_string(), "memory": format!("{}Gi", 2 * cpus)},
            "offerings": [{"Price": f64::from(cpus) / 32.0, "Requirements": offering}],
        })
    };
    let types = cluster.directory().join("instance-types.json");
    std::fs::write(&types, json!([2, 4, 16].map(instance_type)).to_string())?;
    let mut controller = cluster.controller().env("INSTANCE_TYPES_FILE_PATH", &types).start().await?;
    build_oversized_fleet(&cluster).await?;
    controller.terminate().await?;
    cluster.apply_all(&[consolidating_pool(), app("giant", "main", 1, "9000", "1Gi")]).await?;
    let is_unschedulable = |pod: &Value| condition(pod, "PodScheduled")["status"] == "False";
    cluster.until("a pod to wait", async || Ok(cluster.list("pods", "").await?.iter().any(is_unschedulable))).await?;

    let mut snapshot = Command::new(cluster.binary());
    snapshot.arg("snapshot").arg("--kubeconfig").arg(cluster.kubeconfig()).arg("--instance-types").arg(types);
    let file = write("snapshot.json", &stdout_of(&mut snapshot)?)?;
    let plan = stdout_of(Command::new(cluster.binary()).args(["plan", "-o", "json", "-f"]).arg(file))?;
    write("snapshot-plan.json", &plan).map(drop)
}

#[tokio::test]
#[ignore = "records with DOVETAIL_RECORD_BINARY"]
async fn a_move_that_drains() -> Result<()> {
    // With slow pods, the PodDisruptionBudget leaves seconds between two evictions.
    let pod_start = Duration::from_secs(5);
    let cluster = start(Options { delays: Delays { pod_start, ..Delays::default() }, ..Options::default() }).await?;
    let mut controller = cluster.controller().start().await?;
    build_oversized_fleet(&cluster).await?;
    cluster.apply_all(&[consolidating_pool()]).await?;
    cluster.until_event("Evicted", "web-").await?;
    controller.kill();
    let claims = cluster.list("nodeclaims", "").await?;
    assert!(
        claims.len() == 4 && claims.iter().all(|claim| annotation(claim, MOVE).contains("draining")),
        "{claims:#?}"
    );
    // Kinds are listed one by one, so Kubernetes' controllers must be at rest.
    tokio::time::sleep(2 * pod_start).await;
    write("move.json", &Recording::of(&cluster).await?.to_string()).map(drop)
}

#[tokio::test]
#[ignore = "records with DOVETAIL_RECORD_BINARY"]
async fn a_halted_rollout() -> Result<()> {
    let cluster = start(Options::default()).await?;
    cluster.kubelets().keep_pods_unready(|node| node.labels().get("image").is_some_and(|image| image == "new"));
    let mut controller = cluster.controller().start().await?;
    let pool = |image| with(pool("main"), "spec/template/metadata/labels", json!({"image": image}));
    cluster.apply_all(&[class("main", 0), pool("old"), rollout_policy("10s"), one_per_node("web", "main", 3)]).await?;
    cluster.until_running("app=web", 3).await?;
    cluster.until_nodes_ready().await?;
    cluster.apply_all(&[pool("new")]).await?;
    let has_halted =
        async || Ok(condition(&cluster.get("nodepools", "main").await?, "RolloutHalted")["status"] == "True");
    cluster.until("the halt", has_halted).await?;
    cluster.until_machines("main", 3).await?;
    controller.terminate().await?;
    write("rollout.json", &Recording::of(&cluster).await?.to_string()).map(drop)
}

#[tokio::test]
#[ignore = "records with DOVETAIL_RECORD_BINARY"]
async fn a_launch() -> Result<()> {
    let cluster = start(Options::default()).await?;
    cluster.apply_all(&[class("main", 5), pool("main"), app("web", "main", 3, "1200m", "1Gi")]).await?;
    let is_unschedulable = |pod: &&Value| condition(pod, "PodScheduled")["status"] == "False";
    let all_wait = async || Ok(cluster.list("pods", "").await?.iter().filter(is_unschedulable).count() == 3);
    cluster.until("every pod to be unschedulable", all_wait).await?;
    // With slow writes, the kill comes before the launch's result is stored.
    let mut controller = cluster.controller().env("KUBE_CLIENT_QPS", "1").env("KUBE_CLIENT_BURST", "1").start().await?;
    let has_attempt = |claim: &Value| !annotation(claim, LAUNCH_ATTEMPT).is_empty();
    cluster.until("an attempt", async || Ok(cluster.list("nodeclaims", "").await?.iter().any(has_attempt))).await?;
    controller.kill();
    assert_eq!(cluster.list("nodes", "").await?.iter().map(name_of).collect::<Vec<_>>(), [""; 0]);
    write("launch.json", &Recording::of(&cluster).await?.to_string()).map(drop)
}
