use anyhow::Result;
use dovetail_testbed::Options;
use serde_json::json;

use crate::stage::manifests::{app, class, pool, with};
use crate::stage::{Stage, name_of};

#[tokio::test]
async fn a_node_too_full_for_a_new_daemon_is_reported_and_then_resized() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let _controller = stage.controller().start().await?;
    stage.create(&[class("full", 0), pool("full"), app("web", "full", 1, "1800m", "1Gi")]).await?;
    stage.until_running("app=web", 1).await?;
    let full = stage.hosts("app=web").await?.remove(0);

    let mut daemon = with(app("agent", "full", 0, "500m", "64Mi"), "kind", json!("DaemonSet"));
    daemon["spec"].as_object_mut().and_then(|spec| spec.remove("replicas"));
    stage.create(&[daemon]).await?;
    assert!(stage.until_event("NoRoomForDaemonSet", "agent").await?.contains(name_of(&full)));

    let policy = json!({
        "apiVersion": "dovetail.dev/v1alpha1", "kind": "DisruptionPolicy", "metadata": {"name": "resize"},
        "spec": {"resizeForDaemonSets": true},
    });
    stage.create(&[policy]).await?;
    stage.until("the full node to go", async || Ok(stage.get("nodes", name_of(&full)).await.is_err())).await?;
    stage.until_running("app=web", 1).await?;
    stage.until_daemons_run_everywhere(1).await
}
