use anyhow::Result;
use dovetail_testbed::manifests::{pool, with};
use dovetail_testbed::{TestCluster, scale_up};
use serde_json::json;

use crate::DOVETAIL;

#[tokio::test]
async fn pending_pods_run_on_the_planned_fleet() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, scale_up::staggered_boots()).await?;
    let spec = scale_up::check(&cluster).await?;
    assert_eq!(spec, with(pool("main"), "spec/limits", json!({"cpu": "500"}))["spec"]);
    Ok(())
}
