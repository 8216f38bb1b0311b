//! Pods that cannot move without harm.

use anyhow::Result;
use dovetail_testbed::manifests::{class, one_per_node, pool, with};
use dovetail_testbed::objects::{condition, is_serving, name_of};
use dovetail_testbed::{Program, Recorder, TestCluster};
use serde_json::json;

use super::scenario::{Scenario, small_app};

pub(super) async fn a_recreated_pod_is_never_doubled(cluster: &TestCluster) -> Result<()> {
    const NAME: &str = "recreate";
    let app = with(small_app(NAME, 1), "spec/strategy/type", json!("Recreate"));
    only_drift_moves(&Scenario::start(cluster, NAME, 1, &[app]).await?, "Recreate").await
}

pub(super) async fn a_pod_with_a_read_write_once_volume_is_never_doubled(cluster: &TestCluster) -> Result<()> {
    const NAME: &str = "volume";
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": NAME},
        "provisioner": "disks.example.com", "volumeBindingMode": "WaitForFirstConsumer",
    });
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": NAME, "namespace": "default"},
        "spec": {"storageClassName": NAME, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": NAME}}]);
    let app = with(small_app(NAME, 1), "spec/template/spec/volumes", volumes);
    only_drift_moves(&Scenario::start(cluster, NAME, 1, &[class, claim, app]).await?, "PersistentVolumeClaim").await
}

async fn only_drift_moves(scenario: &Scenario<'_>, reason: &str) -> Result<()> {
    scenario.consolidate().await?;
    scenario.until_kept(reason).await?;
    assert_eq!(scenario.history().await?.fewest_serving, 1);

    scenario.drift().await?;
    let history = scenario.until_moved().await?;
    assert_eq!((history.fewest_serving, history.pods.len(), history.reparented.len()), (0, 2, 0), "{history:?}");
    Ok(())
}

pub(super) async fn a_bare_pod_and_a_job_are_waited_for(cluster: &TestCluster) -> Result<()> {
    const NAME: &str = "batch";
    let template = with(small_app(NAME, 1)["spec"]["template"].clone(), "metadata/labels", json!({"app": "work"}));
    let bare = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare", "namespace": "default", "labels": {"app": "work"}},
        "spec": template["spec"],
    });
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once", "namespace": "default"},
        "spec": {"backoffLimit": 0, "template": with(template, "spec/restartPolicy", json!("Never"))},
    });
    let scenario = Scenario::start(cluster, NAME, 1, &[bare, job, small_app(NAME, 2)]).await?;
    let both_run = async || Ok(cluster.list("pods", "app=work").await?.into_iter().filter(is_serving).count() == 2);
    cluster.until("the bare pod and the Job to run", both_run).await?;
    let (work, claim) = (Recorder::start(cluster, "work").await?, cluster.in_pool("nodeclaims", NAME).await?.remove(0));
    scenario.consolidate().await?;
    scenario.until_kept("default/bare").await?;
    assert_eq!(scenario.history().await?.fewest_serving, 2);

    scenario.drift().await?;
    // The alert for a stuck drain skips claims with this reason.
    let waits = async || {
        Ok(condition(&cluster.get("nodeclaims", name_of(&claim)).await?, "Drained")["reason"] == "AwaitingCompletion")
    };
    cluster.until("the claim to wait", waits).await?;
    assert!(scenario.until_settled(2).await?.iter().all(|pod| pod["spec"]["nodeName"] != *scenario.sources[0]));
    assert_eq!(work.history().await?.fewest_serving, 2);

    let succeeded = json!({"status": {"phase": "Succeeded"}}).to_string();
    for pod in cluster.list("pods", "app=work").await? {
        cluster.kubectl(&["patch", "pod", name_of(&pod), "--subresource=status", "--patch", &succeeded]).await?;
    }
    assert_eq!(scenario.until_moved().await?.fewest_serving, 1);
    let is_complete = async || Ok(condition(&cluster.get("jobs", "once").await?, "Complete")["status"] == "True");
    cluster.until("the Job to complete", is_complete).await
}

pub(super) async fn an_expired_node_keeps_a_pod_that_has_no_other_place(
    cluster: &TestCluster,
    controller: &Program,
) -> Result<()> {
    const NAME: &str = "expired";
    let pool = with(with(pool(NAME), "spec/limits/cpu", json!("1")), "spec/template/spec/expireAfter", json!("30s"));
    // If its successor could start first, the node would be deleted first to make room.
    let app = with(one_per_node(NAME, NAME, 1), "spec/strategy", json!({"type": "Recreate"}));
    cluster.apply_all(&[class(NAME, 0), pool, app]).await?;
    cluster
        .until("a Ready pod", async || Ok(cluster.list("pods", "app=expired").await?.iter().any(is_serving)))
        .await?;
    let recorder = Recorder::start(cluster, NAME).await?;
    let until_expired = async |count: f64| {
        let is_counted = async || Ok(controller.metric("dovetail_nodeclaims_expired", NAME).await? == count);
        cluster.until(&format!("{count} expired claims"), is_counted).await
    };
    cluster.until_event("ExpiryBlocked", NAME).await?;
    until_expired(1.0).await?;
    assert_eq!(recorder.history().await?.fewest_serving, 1);

    cluster.kubectl(&["delete", "deployment", NAME]).await?;
    cluster.until_machines(NAME, 0).await?;
    until_expired(0.0).await
}
