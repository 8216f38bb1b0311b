use anyhow::Result;
use dovetail_testbed::manifests::{app, class, pool, with};
use dovetail_testbed::objects::{condition, name_of};
use dovetail_testbed::{Options, TestCluster};
use serde_json::json;

use crate::DOVETAIL;

#[tokio::test]
async fn a_buffer_is_filled_used_refilled_and_given_back() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let _controller = cluster.controller().env("FEATURE_GATES", "CapacityBuffer=true").start().await?;
    let until_reason = async |kind: &str, reason: &str| {
        let has_it = async || Ok(condition(&cluster.get("capacitybuffers", "spare").await?, kind)["reason"] == reason);
        cluster.until(reason, has_it).await
    };
    let buffer = json!({
        "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer",
        "metadata": {"name": "spare", "namespace": "default"},
        "spec": {"scalableRef": {"kind": "Deployment", "name": "web"}, "replicas": 1},
    });
    let disruption = json!({"consolidateAfter": "0s", "consolidationPolicy": "WhenEmpty"});
    cluster.apply_all(&[class("roomy", 0), with(pool("roomy"), "spec/disruption", disruption), buffer]).await?;
    until_reason("ReadyForProvisioning", "ScalableRefNotFound").await?;

    cluster.apply_all(&[app("web", "roomy", 0, "3", "1Gi")]).await?;
    until_reason("Provisioning", "FitsExistingCapacity").await?;
    assert_eq!(cluster.get("capacitybuffers", "spare").await?["status"]["replicas"], 1);
    assert!(cluster.until_event("Unconsolidatable", "roomy").await?.contains("CapacityBuffer default/spare"));
    let ready = cluster.in_pool("nodes", "roomy").await?.remove(0);

    cluster.kubectl(&["scale", "deployment", "web", "--replicas=1"]).await?;
    cluster.until_running("app=web", 1).await?;
    assert_eq!(name_of(&cluster.hosts("app=web").await?[0]), name_of(&ready));
    cluster.until_machines("roomy", 2).await?;

    cluster.kubectl(&["delete", "cb", "spare"]).await?;
    cluster.until_machines("roomy", 1).await
}
