//! No workload loses its last Ready pod, and no work is destroyed. Scenarios run side by side on a control plane, and
//! each has a class, a pool and an app of its name.

mod crashes;
mod pacing;
mod scenario;
mod start_before_stop;
mod staying;

use anyhow::Result;
use dovetail_testbed::{Options, TestCluster};
use futures::FutureExt;
use futures::future::try_join_all;

use serde_json::json;

use crate::DOVETAIL;
use scenario::{Scenario, small_app};

#[tokio::test]
async fn a_successor_starts_before_the_last_ready_pod_stops() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let controller = cluster.controller().start().await?;
    try_join_all([
        start_before_stop::one_replica_never_stops_serving(&cluster).boxed_local(),
        start_before_stop::a_policy_passes_a_blocking_budget(&cluster).boxed_local(),
        start_before_stop::a_hard_zone_spread_holds(&cluster).boxed_local(),
        start_before_stop::a_successor_that_is_never_ready_is_given_up(&cluster).boxed_local(),
        start_before_stop::a_full_quota_is_not_waited_for(&cluster).boxed_local(),
        start_before_stop::a_rollout_leaves_only_the_new_version(&cluster, &controller).boxed_local(),
        start_before_stop::a_deleted_deployment_leaves_no_pod(&cluster).boxed_local(),
        start_before_stop::a_pod_that_tolerates_every_taint_leaves_an_expired_node(&cluster).boxed_local(),
    ])
    .await?;
    let log = controller.log()?;
    assert!(!log.contains("Dovetail may not change"), "{log}");
    Ok(())
}

#[tokio::test]
async fn pods_move_in_turn_or_not_at_all() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let controller = cluster.controller().start().await?;
    try_join_all([
        pacing::two_replicas_go_one_after_the_other(&cluster).boxed_local(),
        pacing::slow_pods_stay_within_max_unavailable(&cluster).boxed_local(),
        pacing::successors_that_are_never_ready_stop_the_move(&cluster).boxed_local(),
        staying::a_recreated_pod_is_never_doubled(&cluster).boxed_local(),
        staying::a_pod_with_a_read_write_once_volume_is_never_doubled(&cluster).boxed_local(),
        staying::a_bare_pod_and_a_job_are_waited_for(&cluster).boxed_local(),
        staying::an_expired_node_keeps_a_pod_that_has_no_other_place(&cluster, &controller).boxed_local(),
    ])
    .await
    .map(drop)
}

#[tokio::test]
async fn without_the_right_to_list_workloads_a_last_ready_pod_stays() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let mut rules = cluster.get("clusterroles", "dovetail-kwok").await?["rules"].take();
    let resources = rules.as_array_mut().into_iter().flatten().filter_map(|rule| rule["resources"].as_array_mut());
    for resource in resources.flatten().filter(|it| *it == "deployments" || *it == "replicasets") {
        *resource = json!("none");
    }
    cluster.patch("clusterrole", "dovetail-kwok", json!({"rules": rules})).await?;
    let mut controller = cluster.controller().start().await?;
    let scenario = Scenario::start(&cluster, "unlisted", 1, &[small_app("unlisted", 1)]).await?;
    scenario.consolidate().await?;
    scenario.until_kept("last Ready pod").await?;
    assert_eq!(scenario.history().await?.fewest_serving, 1);
    controller.ensure_running()
}
