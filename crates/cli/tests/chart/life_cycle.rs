//! Install, upgrade and uninstall.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use dovetail_testbed::helm::{CHART, NAMESPACE, Version};
use dovetail_testbed::manifests::{class, one_per_node, pool, reparenting};
use dovetail_testbed::objects::{
    FAILED_STARTS, GATE, REPARENTED, annotation, controller_kind, has_taint, name_of, tickets,
};
use serde_json::{Value, json};

use crate::helm_cluster::{HelmCluster, assert_nothing_was_forbidden};
use crate::{crds, rights};

const SWEEP: &str = "job-name=dovetail-sweep";

#[tokio::test]
async fn with_helm_3() -> Result<()> {
    check(Version::Three).await
}

#[tokio::test]
async fn with_helm_4() -> Result<()> {
    check(Version::Four).await
}

async fn check(version: Version) -> Result<()> {
    let cluster = HelmCluster::start(version).await?;
    cluster.add_node("a-1", "a").await?;
    cluster.add_node("b-1", "b").await?;
    an_older_chart_installs(&cluster).await?;
    an_upgrade_finishes_on_two_nodes(&cluster).await?;
    the_controller_gates_three_nodes(&cluster).await?;
    uninstalling_takes_the_gates_and_no_node(&cluster).await
}

async fn an_older_chart_installs(cluster: &HelmCluster) -> Result<()> {
    let chart = cluster.directory().join("older-chart");
    ensure!(Command::new("cp").args(["-R", CHART]).arg(&chart).status()?.success(), "cannot copy the chart");
    std::fs::write(chart.join("files/crds.yaml"), crds::older()?)?;
    let install = ["install", "dovetail", &chart.to_string_lossy(), "--wait", "--set=settings.provider=kwok"];
    let notes = cluster.helm.run(&install).await?;
    assert!(notes.contains("controller.image.repository is a placeholder"), "{notes}");
    assert!(crds::are_older(cluster).await?);
    cluster.until_replicas(2).await.map(drop)
}

async fn an_upgrade_finishes_on_two_nodes(cluster: &HelmCluster) -> Result<()> {
    let values = json!({
        "settings": {"provider": "kwok", "batchIdleDuration": "3s"},
        "controller": {"image": {"repository": "example.com/dovetail", "tag": "next"}},
    });
    let notes = cluster.upgrade(&["--wait"], values).await?;
    assert!(!notes.contains("WARNING"), "{notes}");
    assert!(!crds::are_older(cluster).await?);
    cluster.kubectl(&["rollout", "status", "deployment/dovetail", "--namespace", NAMESPACE, "--timeout=3m"]).await?;
    assert_eq!(cluster.until_replicas(2).await?["spec"]["containers"][0]["image"], "example.com/dovetail:next");
    Ok(())
}

async fn gated(cluster: &HelmCluster) -> Result<usize> {
    Ok(cluster.list("nodes", "").await?.iter().filter(|node| has_taint(node, GATE)).count())
}

async fn the_controller_gates_three_nodes(cluster: &HelmCluster) -> Result<()> {
    // A node that is not Ready keeps its gate.
    cluster.kubelets().keep_nodes_unready(|_| true);
    cluster.apply_all(&[class("main", 1), pool("main"), one_per_node("web", "main", 3)]).await?;
    let controller = cluster.program_of(&cluster.until_replicas(2).await?).await?.start().await?;
    cluster.until("3 nodes to be gated", async || Ok(gated(cluster).await? == 3)).await?;
    let all_have_tickets =
        async || Ok(cluster.list("pods", "app=web").await?.iter().all(|pod| !tickets(pod).is_empty()));
    cluster.until("each pod to have a ticket", all_have_tickets).await?;
    assert_nothing_was_forbidden(&controller)
}

async fn uninstalling_takes_the_gates_and_no_node(cluster: &HelmCluster) -> Result<()> {
    let pods = cluster.list("pods", "app=web").await?;
    cluster.patch("pod", name_of(&pods[0]), reparenting(&pods[0], &cluster.get("deployments", "web").await?)).await?;
    let failed = json!({"metadata": {"annotations": {FAILED_STARTS: "count=1,last=2026-01-01T00:00:00Z"}}});
    cluster.patch("pod", name_of(&pods[1]), failed).await?;
    tokio::try_join!(cluster.helm.run(&["uninstall", "dovetail"]), run_the_sweep(cluster, &pods))?;
    assert_eq!(gated(cluster).await?, 0);
    cluster.until("the surplus pod to go", async || Ok(cluster.pods("app=web").await?.len() == 3)).await?;
    for pod in cluster.list("pods", "app=web").await? {
        let marks = [controller_kind(&pod), annotation(&pod, REPARENTED), annotation(&pod, FAILED_STARTS)];
        assert_eq!(marks, ["ReplicaSet", "", ""]);
    }
    for (resource, count) in [("nodes", 5), ("nodeclaims", 3), ("nodepools", 1), ("kwoknodeclasses", 1)] {
        let objects = cluster.list(resource, "").await?;
        let staying = objects.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
        assert_eq!(staying.count(), count, "{resource}");
    }
    let kinds = "all,serviceaccounts,poddisruptionbudgets,roles,rolebindings,clusterroles,clusterrolebindings,\
        validatingadmissionpolicies,validatingadmissionpolicybindings";
    let list = ["get", kinds, "--all-namespaces", "--selector=app.kubernetes.io/instance=dovetail", "--output=name"];
    cluster
        .until("the rest of the release to go", async || {
            let left = cluster.kubectl(&list).await?;
            ensure!(left.is_empty(), "{left}");
            Ok(true)
        })
        .await
}

async fn run_the_sweep(cluster: &HelmCluster, pods: &[Value]) -> Result<()> {
    cluster.until_running(SWEEP, 1).await?;
    assert!(
        !cluster.may(NAMESPACE, "dovetail", &["patch", "nodes", "--all-namespaces"]).await?,
        "the controller could put a gate back"
    );
    assert_eq!(gated(cluster).await?, 3);
    rights::the_sweep_may_only_undo(cluster, &pods[0], &pods[2]).await?;
    let pod = cluster.list("pods", SWEEP).await?.pop().context("the sweep's pod has gone")?;
    let mut sweep = cluster.program_of(&pod).await?.spawn()?;
    cluster.until("the sweep to exit", async || Ok(sweep.ensure_running().is_err())).await?;
    let log = sweep.log()?;
    let lines: Vec<_> = log.lines().collect();
    assert!(lines.len() >= 4 && lines[..3].iter().all(|line| line.ends_with(" untainted")), "{log}");
    // The ReplicaSet deletes one pod as soon as it has the first back, and that may be the second.
    let restored = [&pods[0], &pods[1]].map(|pod| format!("pod/default/{} restored", name_of(pod)));
    assert!(lines[3..] == restored || lines[3..] == restored[..1], "{log}");
    let succeeded = json!({"status": {"phase": "Succeeded"}}).to_string();
    let patch =
        ["patch", "pod", name_of(&pod), "--namespace", NAMESPACE, "--subresource=status", "--patch", &succeeded];
    cluster.kubectl(&patch).await.map(drop)
}

pub(crate) async fn the_placeholder_image_needs_no_sweep(cluster: &HelmCluster) -> Result<()> {
    cluster.helm.run(&["uninstall", "dovetail", "--timeout=1m"]).await.map(drop)
}

pub(crate) async fn a_failed_sweep_keeps_no_rights(cluster: &HelmCluster) -> Result<()> {
    let notes = cluster.upgrade(&[], json!({"controller": {"image": {"repository": "example.com/missing"}}})).await?;
    assert!(!notes.contains("WARNING"), "the release did not take back its CRDs: {notes}");
    let run_out_of_time = async {
        cluster.until_running(SWEEP, 1).await?;
        let deadline = json!({"spec": {"activeDeadlineSeconds": 1}}).to_string();
        cluster.kubectl(&["patch", "job", "dovetail-sweep", "--namespace", NAMESPACE, "--patch", &deadline]).await
    };
    let (uninstalled, patched) = tokio::join!(cluster.helm.run(&["uninstall", "dovetail"]), run_out_of_time);
    patched?;
    assert!(uninstalled.is_err_and(|error| error.to_string().contains("dovetail-sweep")));
    for resource in ["nodes", "pods"] {
        let has_no_right =
            async || Ok(!cluster.may(NAMESPACE, "dovetail-sweep", &["patch", resource, "--all-namespaces"]).await?);
        cluster.until("the sweep to lose its rights", has_no_right).await?;
    }
    assert_eq!(cluster.helm.run(&["list", "--short"]).await?, "");
    Ok(())
}
