use anyhow::Result;
use dovetail_testbed::Options;
use serde_json::{Value, json};

use crate::stage::manifests::{class, loners, pool, with};
use crate::stage::{Stage, condition, has_taint, label, metric, name_of};

#[tokio::test]
async fn nodes_go_only_when_nothing_forbids_it() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let controller = stage.controller().start().await?;
    tokio::try_join!(
        a_drain_waits_for_budgets(&stage),
        an_instance_waits_for_its_volumes(&stage),
        a_protected_node_stays(&stage),
        empty_nodes_go_within_the_budget(&stage),
    )?;
    for (name, label, expected) in [
        ("karpenter_voluntary_disruption_decisions_total", r#"reason="empty""#, 5.0),
        ("karpenter_nodeclaims_terminated_total", r#"nodepool="budgeted",capacity_type="on-demand""#, 3.0),
        ("karpenter_nodes_terminated_total", r#"nodepool="budgeted""#, 3.0),
    ] {
        stage.until(name, async || Ok(metric(&controller, name, label).await? == expected)).await?;
    }
    Ok(())
}

fn pod_budget(name: &str, app: &str, max_unavailable: u32) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name, "namespace": "default"},
        "spec": {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": app}}},
    })
}

fn shrinking_pool(name: &str, budget: &str) -> Value {
    with(pool(name), "spec/disruption", json!({"consolidateAfter": "1s", "budgets": [{"nodes": budget}]}))
}

async fn a_drain_waits_for_budgets(stage: &Stage) -> Result<()> {
    stage
        .create(&[class("drained", 0), pool("drained"), loners("db", "drained", 1), pod_budget("db", "db", 0)])
        .await?;
    stage.until_running("app=db", 1).await?;
    let (pod, node) = (stage.list("pods", "app=db").await?.remove(0), stage.hosts("app=db").await?.remove(0));
    stage.kubectl(&["delete", "node", name_of(&node), "--wait=false"]).await?;

    stage.until_event("FailedDraining", name_of(&node)).await?;
    // A replacement is bought while the pod is still held, and the shortest drain passes.
    stage.until_machines("drained", 2).await?;
    tokio::time::sleep(std::time::Duration::from_secs(7)).await;
    let draining = stage.get("nodes", name_of(&node)).await?;
    assert!(has_taint(&draining, "karpenter.sh/disrupted"));
    assert_eq!(label(&draining, "node.kubernetes.io/exclude-from-external-load-balancers"), "karpenter");
    assert!(stage.get("pods", name_of(&pod)).await?["metadata"]["deletionTimestamp"].is_null());

    stage.create(&[pod_budget("db", "db", 1)]).await?;
    stage.until_event("Evicted", name_of(&pod)).await?;
    stage.until_machines("drained", 1).await?;
    stage.until_running("app=db", 1).await?;
    assert_ne!(name_of(&stage.hosts("app=db").await?[0]), name_of(&node));
    Ok(())
}

async fn an_instance_waits_for_its_volumes(stage: &Stage) -> Result<()> {
    stage.create(&[class("attached", 0), pool("attached"), loners("disk", "attached", 1)]).await?;
    stage.until_running("app=disk", 1).await?;
    let (claim, node) =
        (stage.in_pool("nodeclaims", "attached").await?.remove(0), stage.hosts("app=disk").await?.remove(0));
    let attachment = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "disk"},
        "spec": {"attacher": "disks.example.com", "nodeName": name_of(&node), "source": {"persistentVolumeName": "disk"}},
    });
    stage.create(&[attachment, loners("disk", "attached", 0)]).await?;
    stage.until("the pod to go", async || Ok(stage.pods("app=disk").await?.is_empty())).await?;
    stage.kubectl(&["delete", "nodeclaim", name_of(&claim), "--wait=false"]).await?;

    stage.until_event("AwaitingVolumeDetachment", "").await?;
    assert_ne!(condition(&stage.get("nodeclaims", name_of(&claim)).await?, "InstanceTerminating")["status"], "True");
    stage.kubectl(&["delete", "volumeattachment", "disk"]).await?;
    stage.until_machines("attached", 0).await
}

async fn a_protected_node_stays(stage: &Stage) -> Result<()> {
    stage
        .create(&[class("protected", 0), shrinking_pool("protected", "100%"), loners("batch", "protected", 2)])
        .await?;
    stage.until_running("app=batch", 2).await?;
    let kept = stage.hosts("app=batch").await?.remove(0);
    let protect = |value: Value| json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": value}}});
    stage.patch("node", name_of(&kept), protect(json!("true"))).await?;
    stage.create(&[loners("batch", "protected", 0)]).await?;

    stage.until_machines("protected", 1).await?;
    assert!(stage.get("nodes", name_of(&kept)).await?["metadata"]["deletionTimestamp"].is_null());
    stage.patch("node", name_of(&kept), protect(Value::Null)).await?;
    stage.until_machines("protected", 0).await
}

async fn empty_nodes_go_within_the_budget(stage: &Stage) -> Result<()> {
    stage.create(&[class("budgeted", 0), shrinking_pool("budgeted", "0"), loners("idle", "budgeted", 3)]).await?;
    stage.until_running("app=idle", 3).await?;
    stage.create(&[loners("idle", "budgeted", 0)]).await?;
    let message = stage.until_event("DisruptionBlocked", "budgeted").await?;
    assert!(message.contains("budget"), "{message}");
    let leaving =
        |claims: &[Value]| claims.iter().filter(|claim| claim["metadata"]["deletionTimestamp"].is_string()).count();
    let claims = stage.in_pool("nodeclaims", "budgeted").await?;
    assert_eq!((claims.len(), leaving(&claims)), (3, 0));

    stage.create(&[shrinking_pool("budgeted", "1")]).await?;
    stage
        .until("the nodes to go one by one", async || {
            let claims = stage.in_pool("nodeclaims", "budgeted").await?;
            assert!(leaving(&claims) <= 1, "the budget allows one node at a time");
            Ok(claims.is_empty())
        })
        .await
}
