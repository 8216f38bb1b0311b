use anyhow::Result;
use dovetail_testbed::Options;
use serde_json::json;

use crate::stage::manifests::{app, class, pool, with};
use crate::stage::{Stage, condition, name_of};

#[tokio::test]
async fn a_buffer_is_filled_used_refilled_and_given_back() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let _controller = stage.controller().env("FEATURE_GATES", "CapacityBuffer=true").start().await?;
    let until_reason = async |kind: &str, reason: &str| {
        let has_it = async || Ok(condition(&stage.get("capacitybuffers", "spare").await?, kind)["reason"] == reason);
        stage.until(reason, has_it).await
    };
    let buffer = json!({
        "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer",
        "metadata": {"name": "spare", "namespace": "default"},
        "spec": {"scalableRef": {"kind": "Deployment", "name": "web"}, "replicas": 1},
    });
    let disruption = json!({"consolidateAfter": "0s", "consolidationPolicy": "WhenEmpty"});
    stage.create(&[class("roomy", 0), with(pool("roomy"), "spec/disruption", disruption), buffer]).await?;
    until_reason("ReadyForProvisioning", "ScalableRefNotFound").await?;

    stage.create(&[app("web", "roomy", 0, "3", "1Gi")]).await?;
    until_reason("Provisioning", "FitsExistingCapacity").await?;
    assert_eq!(stage.get("capacitybuffers", "spare").await?["status"]["replicas"], 1);
    assert!(stage.until_event("Unconsolidatable", "roomy").await?.contains("CapacityBuffer default/spare"));
    let ready = stage.in_pool("nodes", "roomy").await?.remove(0);

    stage.kubectl(&["scale", "deployment", "web", "--replicas=1"]).await?;
    stage.until_running("app=web", 1).await?;
    assert_eq!(name_of(&stage.hosts("app=web").await?[0]), name_of(&ready));
    stage.until_machines("roomy", 2).await?;

    stage.kubectl(&["delete", "cb", "spare"]).await?;
    stage.until_machines("roomy", 1).await
}
