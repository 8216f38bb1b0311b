//! The controller dies while successors start. Each scenario is held at another step, so one crash hits them all.

use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::manifests::{reparenting, with};
use dovetail_testbed::objects::{is_serving, name_of};
use dovetail_testbed::{Options, TestCluster};
use kube::ResourceExt;
use serde_json::json;

use super::scenario::{Scenario, small_app};
use super::start_before_stop::until_undone;
use crate::DOVETAIL;
use crate::switching::assert_says;

#[tokio::test]
async fn a_crash_at_any_step_leaves_one_pod_of_the_replica_set() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let mut controller = cluster.controller().start().await?;
    let start = |name| Box::pin(Scenario::of_one_pod(&cluster, name));
    let (launching, starting, ready, evicted, overdue, swept) = tokio::try_join!(
        start("launching"),
        start("starting"),
        start("ready"),
        start("evicted"),
        start("overdue"),
        start("swept")
    )?;

    cluster.kubelets().keep_nodes_unready(|node| node.name_any().starts_with("kwok-launching-"));
    launching.consolidate().await?;
    let finalizers = |finalizers| json!({"metadata": {"finalizers": finalizers}});
    cluster.patch("pod", &evicted.first_pods[0], finalizers(json!(["example.com/hold"]))).await?;
    evicted.consolidate().await?;
    tokio::try_join!(starting.until_doubled(), ready.until_doubled(), overdue.until_doubled(), swept.until_doubled())?;
    cluster.until_machines(launching.name, 2).await?;
    cluster.until_event("Evicted", &evicted.first_pods[0]).await?;

    controller.kill();
    ready.delay_readiness(Duration::ZERO);
    cluster
        .until("two Ready pods", async || Ok(ready.pods().await?.into_iter().filter(is_serving).count() == 2))
        .await?;
    cluster.apply_all(&[with(small_app(overdue.name, 1), "spec/progressDeadlineSeconds", json!(1))]).await?;
    controller.restart().await?;
    cluster.kubelets().keep_nodes_unready(|_| false);
    cluster.patch("pod", &evicted.first_pods[0], finalizers(json!(null))).await?;
    tokio::try_join!(
        launching.until_moved_without_downtime(),
        ready.until_moved_without_downtime(),
        evicted.until_moved_without_downtime(),
        until_undone(&cluster, &overdue),
    )?;
    starting.delay_readiness(Duration::ZERO);
    starting.until_moved_without_downtime().await?;

    controller.kill();
    the_sweep_and_release_undo_what_is_left(&cluster, &swept, &overdue).await
}

async fn the_sweep_and_release_undo_what_is_left(
    cluster: &TestCluster,
    doubled: &Scenario<'_>,
    failed: &Scenario<'_>,
) -> Result<()> {
    let first = &doubled.first_pods[0];
    let [restored, cleared] = [first, &failed.first_pods[0]].map(|pod| format!("pod/default/{pod} restored"));
    assert_says(&cluster.command("sweep").await?, 0, &[&restored, &cleared]);
    let pod = doubled.until_settled(1).await?.remove(0);
    assert_eq!(name_of(&pod), first);
    assert_eq!(cluster.command("sweep").await?, (0, "No node has a steering taint.\n".into()));

    cluster.patch("pod", first, reparenting(&pod, &cluster.get("deployments", doubled.name).await?)).await?;
    cluster.until("a successor", async || Ok(doubled.pods().await?.len() == 2)).await?;
    // The CRDs are not Karpenter's, so a step is left.
    assert_says(&cluster.command("release").await?, 2, &[&format!("pod/default/{first} released")]);
    assert_eq!(name_of(&doubled.until_settled(1).await?[0]), first);
    assert_eq!(doubled.history().await?.fewest_serving, 1);
    Ok(())
}
