use anyhow::Result;
use dovetail_testbed::manifests::{app, class, pool, with};
use dovetail_testbed::objects::{condition, name_of};
use dovetail_testbed::{Options, TestCluster};
use serde_json::json;

use crate::DOVETAIL;

#[tokio::test]
async fn static_pools_are_scaled_and_kept_whole() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let _controller = cluster.controller().env("FEATURE_GATES", "StaticCapacity=true,NodeRepair=true").start().await?;
    tokio::try_join!(kubectl_scales_a_pool(&cluster), an_unhealthy_node_is_replaced(&cluster))?;
    Ok(())
}

async fn scale(cluster: &TestCluster, replicas: usize) -> Result<()> {
    cluster.kubectl(&["scale", "nodepool", "fixed", &format!("--replicas={replicas}")]).await?;
    cluster.until_machines("fixed", replicas).await?;
    let read = ["get", "nodepool", "fixed", "--subresource=scale", "--output=jsonpath={.status.replicas}"];
    cluster.until("the scale's status", async || Ok(cluster.kubectl(&read).await?.trim() == replicas.to_string())).await
}

async fn kubectl_scales_a_pool(cluster: &TestCluster) -> Result<()> {
    let fixed = with(pool("fixed"), "spec/replicas", json!(0));
    cluster.apply_all(&[class("fixed", 0), fixed, app("web", "fixed", 1, "100m", "64Mi")]).await?;
    scale(cluster, 3).await?;
    cluster.until_running("app=web", 1).await?;
    cluster.until_claims_ready("fixed").await?;
    assert_eq!(condition(&cluster.get("nodepools", "fixed").await?, "Ready")["status"], "True");

    let host = cluster.hosts("app=web").await?.remove(0);
    scale(cluster, 1).await?;
    assert_eq!(name_of(&cluster.in_pool("nodes", "fixed").await?[0]), name_of(&host), "the empty nodes go first");
    Ok(())
}

async fn an_unhealthy_node_is_replaced(cluster: &TestCluster) -> Result<()> {
    let repaired = with(pool("repaired"), "spec/replicas", json!(1));
    // The drain honours `do-not-disrupt` for this long.
    let repaired = with(repaired, "spec/template/spec/terminationGracePeriod", json!("5s"));
    let protection = json!({"karpenter.sh/do-not-disrupt": "true"});
    let db = with(app("db", "repaired", 1, "100m", "64Mi"), "spec/template/metadata/annotations", protection);
    cluster.apply_all(&[class("repaired", 0), repaired, db]).await?;
    cluster.until_running("app=db", 1).await?;
    cluster.until_claims_ready("repaired").await?;

    let node = cluster.hosts("app=db").await?.remove(0);
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    let patch = json!({"status": {"conditions": [unready]}}).to_string();
    cluster.kubectl(&["patch", "node", name_of(&node), "--subresource=status", "--patch", &patch]).await?;
    assert!(cluster.until_event("DisruptionTerminating", "repaired").await?.contains("unhealthy"));
    cluster
        .until("the pod to run on a new node", async || {
            let hosts = cluster.running_pods("app=db").await?.into_iter().filter_map(|pod| pod.spec?.node_name);
            Ok(matches!(&hosts.collect::<Vec<_>>()[..], [host] if host != name_of(&node)))
        })
        .await
}
