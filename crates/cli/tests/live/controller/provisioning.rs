use anyhow::Result;
use serde_json::json;

use crate::stage::manifests::{pool, with};
use crate::stage::{Stage, scale_up};

#[tokio::test]
async fn pending_pods_run_on_the_planned_fleet() -> Result<()> {
    let stage = Stage::start(scale_up::staggered_boots()).await?;
    let spec = scale_up::check(&stage).await?;
    assert_eq!(spec, with(pool("main"), "spec/limits", json!({"cpu": "500"}))["spec"]);
    Ok(())
}
