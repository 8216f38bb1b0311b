use anyhow::Result;
use dovetail_testbed::manifests::{app, class, daemon_set, pool, with};
use dovetail_testbed::objects::name_of;
use dovetail_testbed::{Options, TestCluster};
use serde_json::json;

use crate::DOVETAIL;

#[tokio::test]
async fn a_node_too_full_for_a_new_daemon_is_reported_and_then_resized() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let _controller = cluster.controller().start().await?;
    // In any other pool, the pod would move to make room.
    let pool = with(pool("full"), "spec/disruption/consolidationPolicy", json!("WhenEmpty"));
    cluster.apply_all(&[class("full", 0), pool, app("web", "full", 1, "1800m", "1Gi")]).await?;
    cluster.until_running("app=web", 1).await?;
    let full = cluster.hosts("app=web").await?.remove(0);

    let mut daemon = with(app("agent", "full", 0, "500m", "64Mi"), "kind", json!("DaemonSet"));
    daemon["spec"].as_object_mut().and_then(|spec| spec.remove("replicas"));
    cluster.apply_all(&[daemon]).await?;
    assert!(cluster.until_event("NoRoomForDaemonSet", "agent").await?.contains(name_of(&full)));

    let policy = json!({
        "apiVersion": "dovetail.dev/v1alpha1", "kind": "DisruptionPolicy", "metadata": {"name": "resize"},
        "spec": {"resizeForDaemonSets": true},
    });
    cluster.apply_all(&[policy]).await?;
    cluster.until_gone("nodes", name_of(&full)).await?;
    cluster.until_running("app=web", 1).await?;
    cluster.until_daemons_run_everywhere(1).await
}

#[tokio::test]
async fn a_daemon_with_no_pod_is_counted_with_its_limit_range() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let _controller = cluster.controller().start().await?;
    let range = json!({
        "apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults", "namespace": "default"},
        "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "500m"}}]},
    });
    let containers = json!([{"name": "main", "image": "agent"}]);
    let daemon = with(daemon_set("agent", "main", "0", "0"), "spec/template/spec/containers", containers);
    cluster.apply_all(&[daemon, range, class("main", 0), pool("main"), app("web", "main", 1, "1700m", "1Gi")]).await?;
    cluster.until_running("app=web", 1).await?;

    let claims = cluster.in_pool("nodeclaims", "main").await?;
    let requests: Vec<_> = claims.iter().map(|claim| &claim["spec"]["resources"]["requests"]["cpu"]).collect();
    assert_eq!(requests, ["2200m"]);
    cluster.until_daemons_run_everywhere(1).await
}

#[tokio::test]
async fn a_pod_moves_to_make_room_for_a_new_daemon() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let _controller = cluster.controller().start().await?;
    let pool = with(pool("tight"), "spec/disruption/consolidateAfter", json!("1h"));
    cluster.apply_all(&[class("tight", 0), pool, app("web", "tight", 2, "900m", "256Mi")]).await?;
    cluster.until_running("app=web", 2).await?;
    let before = cluster.in_pool("nodes", "tight").await?;

    cluster.apply_all(&[daemon_set("agent", "tight", "500m", "64Mi")]).await?;
    cluster.until_event("NoRoomForDaemonSet", "agent").await?;
    cluster.until_daemons_run_everywhere(1).await?;
    cluster.until_running("app=web", 2).await?;
    let after = cluster.in_pool("nodes", "tight").await?;
    assert!(after.len() > before.len() && before.iter().all(|old| after.iter().any(|it| name_of(it) == name_of(old))));
    Ok(())
}
