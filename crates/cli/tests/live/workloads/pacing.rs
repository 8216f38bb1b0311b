//! Deployments of several replicas and no PodDisruptionBudget.

use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::TestCluster;
use dovetail_testbed::manifests::with;
use dovetail_testbed::objects::{is_serving, text};
use serde_json::json;

use super::scenario::{Scenario, small_app};

pub(super) async fn two_replicas_go_one_after_the_other(cluster: &TestCluster) -> Result<()> {
    let scenario = Scenario::start(cluster, "pair", 1, &[small_app("pair", 2)]).await?;
    scenario.delay_readiness(Duration::from_secs(4));
    scenario.consolidate().await?;
    let history = scenario.until_moved().await?;
    assert_eq!((history.fewest_serving, history.pods.len()), (1, 4), "{history:?}");
    Ok(())
}

/// A pod is bound at once, so any start that takes seconds shows whether the next eviction waits for readiness.
pub(super) async fn slow_pods_stay_within_max_unavailable(cluster: &TestCluster) -> Result<()> {
    let scenario = Scenario::start(cluster, "slow", 3, &[small_app("slow", 12)]).await?;
    scenario.delay_readiness(Duration::from_secs(5));
    scenario.consolidate().await?;
    let history = scenario.until_moved().await?;
    assert_eq!(history.fewest_serving, 9, "{history:?}");
    Ok(())
}

pub(super) async fn successors_that_are_never_ready_stop_the_move(cluster: &TestCluster) -> Result<()> {
    const NAME: &str = "broken";
    let app = with(small_app(NAME, 30), "spec/progressDeadlineSeconds", json!(10));
    let scenario = Scenario::start(cluster, NAME, 7, &[app]).await?;
    scenario.delay_readiness(Duration::MAX);
    scenario.consolidate().await?;
    scenario.until_kept("has not become Ready").await?;

    // A quarter of 30 is 7, rounded down.
    assert_eq!(scenario.history().await?.fewest_serving, 23);
    for pod in scenario.pods().await?.into_iter().filter(is_serving) {
        let node = cluster.get("nodes", text(&pod["spec"]["nodeName"])).await?;
        assert!(node["metadata"]["deletionTimestamp"].is_null(), "{node:#}");
    }
    Ok(())
}
