use anyhow::Result;
use dovetail_testbed::Options;
use serde_json::json;

use crate::stage::manifests::{app, class, pool, with};
use crate::stage::{Stage, condition, name_of};

#[tokio::test]
async fn static_pools_are_scaled_and_kept_whole() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let _controller = stage.controller().env("FEATURE_GATES", "StaticCapacity=true,NodeRepair=true").start().await?;
    tokio::try_join!(kubectl_scales_a_pool(&stage), an_unhealthy_node_is_replaced(&stage))?;
    Ok(())
}

async fn scale(stage: &Stage, replicas: usize) -> Result<()> {
    stage.kubectl(&["scale", "nodepool", "fixed", &format!("--replicas={replicas}")]).await?;
    stage.until_machines("fixed", replicas).await?;
    let read = ["get", "nodepool", "fixed", "--subresource=scale", "--output=jsonpath={.status.replicas}"];
    stage.until("the scale's status", async || Ok(stage.kubectl(&read).await?.trim() == replicas.to_string())).await
}

async fn kubectl_scales_a_pool(stage: &Stage) -> Result<()> {
    let fixed = with(pool("fixed"), "spec/replicas", json!(0));
    stage.create(&[class("fixed", 0), fixed, app("web", "fixed", 1, "100m", "64Mi")]).await?;
    scale(stage, 3).await?;
    stage.until_running("app=web", 1).await?;
    assert_eq!(condition(&stage.get("nodepools", "fixed").await?, "Ready")["status"], "True");

    let host = stage.hosts("app=web").await?.remove(0);
    scale(stage, 1).await?;
    assert_eq!(name_of(&stage.in_pool("nodes", "fixed").await?[0]), name_of(&host), "the empty nodes go first");
    Ok(())
}

async fn an_unhealthy_node_is_replaced(stage: &Stage) -> Result<()> {
    let mended = with(pool("mended"), "spec/replicas", json!(1));
    let protection = json!({"karpenter.sh/do-not-disrupt": "true"});
    let db = with(app("db", "mended", 1, "100m", "64Mi"), "spec/template/metadata/annotations", protection);
    stage.create(&[class("mended", 0), mended, db]).await?;
    stage.until_running("app=db", 1).await?;

    let node = stage.hosts("app=db").await?.remove(0);
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let patch = json!({"status": {"conditions": [unready]}}).to_string();
    stage.kubectl(&["patch", "node", name_of(&node), "--subresource=status", "--patch", &patch]).await?;
    assert!(stage.until_event("DisruptionTerminating", "mended").await?.contains("unhealthy"));
    stage
        .until("the pod to run on a new node", async || {
            let hosts = stage.running_pods("app=db").await?.into_iter().filter_map(|pod| pod.spec?.node_name);
            Ok(matches!(&hosts.collect::<Vec<_>>()[..], [host] if host != name_of(&node)))
        })
        .await
}
