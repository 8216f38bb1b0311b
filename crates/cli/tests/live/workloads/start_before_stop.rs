//! A Deployment of one replica, whose successor starts first.

use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::manifests::{app, class, pdb, pool, with};
use dovetail_testbed::objects::{FAILED_STARTS, ZONE, annotation, has_taint, is_serving, name_of};
use dovetail_testbed::{Program, Recorder, TestCluster};
use serde_json::json;

use super::scenario::{Scenario, small_app};

const SLOW_START: Duration = Duration::from_secs(4);

pub(super) async fn one_replica_never_stops_serving(cluster: &TestCluster) -> Result<()> {
    let scenario = Scenario::of_one_pod(cluster, "single").await?;
    scenario.delay_readiness(SLOW_START);
    scenario.consolidate().await?;
    scenario.until_moved_without_downtime().await
}

pub(super) async fn a_policy_passes_a_blocking_budget(cluster: &TestCluster) -> Result<()> {
    const NAME: &str = "pinned";
    let budget = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": NAME}}});
    let scenario = Scenario::start(cluster, NAME, 1, &[with(pdb(NAME, 0), "spec", budget), small_app(NAME, 1)]).await?;
    scenario.delay_readiness(SLOW_START);
    scenario.consolidate().await?;
    scenario.until_kept("PodDisruptionBudget pinned").await?;
    assert_eq!(scenario.history().await?.pods.len(), 1);

    scenario.apply_policy(json!({"workloads": {"passBlockingBudgets": true}})).await?;
    scenario.until_moved_without_downtime().await
}

/// The successor must fit while the old pod still counts for its zone.
pub(super) async fn a_hard_zone_spread_holds(cluster: &TestCluster) -> Result<()> {
    const NAME: &str = "spread";
    let rule = json!([{
        "maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "minDomains": 2,
        "labelSelector": {"matchLabels": {"app": NAME}},
    }]);
    let app = with(small_app(NAME, 1), "spec/template/spec/topologySpreadConstraints", rule);
    let scenario = Scenario::start(cluster, NAME, 1, &[app]).await?;
    let zone = async || anyhow::Ok(cluster.hosts("app=spread").await?[0]["metadata"]["labels"][ZONE].clone());
    let old_zone = zone().await?;
    scenario.drift().await?;
    scenario.until_moved_without_downtime().await?;
    assert_ne!(zone().await?, old_zone);
    Ok(())
}

pub(super) async fn a_successor_that_is_never_ready_is_given_up(cluster: &TestCluster) -> Result<()> {
    const NAME: &str = "unready";
    let app = with(small_app(NAME, 1), "spec/progressDeadlineSeconds", json!(10));
    let scenario = Scenario::start(cluster, NAME, 1, &[app]).await?;
    scenario.delay_readiness(Duration::MAX);
    scenario.consolidate().await?;
    until_undone(cluster, &scenario).await?;
    assert_eq!(scenario.history().await?.pods.len(), 2);
    Ok(())
}

/// The Deployment's deadline is 10 minutes, which no wait of this test would outlast.
pub(super) async fn a_full_quota_is_not_waited_for(cluster: &TestCluster) -> Result<()> {
    const NAME: &str = "quota";
    let objects = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAME}}),
        with(small_app(NAME, 1), "metadata/namespace", json!(NAME)),
    ];
    let scenario = Scenario::start(cluster, NAME, 1, &objects).await?;
    cluster.kubectl(&["create", "quota", NAME, "--namespace", NAME, "--hard=pods=1"]).await?;
    let is_full = async || Ok(cluster.get("resourcequotas", NAME).await?["status"]["used"]["pods"] == "1");
    cluster.until("the quota to be counted", is_full).await?;
    scenario.consolidate().await?;
    until_undone(cluster, &scenario).await?;
    assert_eq!(scenario.history().await?.pods.len(), 1);
    Ok(())
}

/// Waits until the first pod is its ReplicaSet's only one again, and its node is back in service.
pub(super) async fn until_undone(cluster: &TestCluster, scenario: &Scenario<'_>) -> Result<()> {
    let (first, source) = (&scenario.first_pods[0], &scenario.sources[0]);
    let has_failed = async || Ok(annotation(&cluster.get("pods", first).await?, FAILED_STARTS).starts_with("count=1,"));
    cluster.until(&format!("a failed start on {first}"), has_failed).await?;
    assert_eq!(name_of(&scenario.until_settled(1).await?[0]), first);
    let is_released = async || Ok(!has_taint(&cluster.get("nodes", source).await?, "karpenter.sh/disrupted"));
    cluster.until(&format!("{source} to lose its taint"), is_released).await?;
    // The replacement is empty, and goes. A source that did not back off would need one.
    cluster.until_machines(scenario.name, 1).await?;
    let history = scenario.history().await?;
    assert_eq!((history.fewest_serving, history.reparented.len()), (1, 1), "{history:?}");
    assert_eq!(scenario.pods().await?[0]["spec"]["nodeName"], **source);
    Ok(())
}

pub(super) async fn a_rollout_leaves_only_the_new_version(cluster: &TestCluster, controller: &Program) -> Result<()> {
    let scenario = Scenario::of_one_pod(cluster, "rolled").await?;
    scenario.until_doubled().await?;
    let has_an_age = async || Ok(controller.metric("dovetail_reparented_pod_oldest_seconds", "").await? > 0.0);
    cluster.until("the age of the reparenting to show", has_an_age).await?;

    cluster.kubectl(&["set", "image", "deployment/rolled", "main=next"]).await?;
    let image = |pod: &serde_json::Value| pod["spec"]["containers"][0]["image"].clone();
    let has_only_next = async || Ok(scenario.pods().await?.iter().all(|pod| image(pod) == "next"));
    cluster
        .until("a pod of the new version", async || Ok(scenario.pods().await?.iter().any(|pod| image(pod) == "next")))
        .await?;
    scenario.delay_readiness(Duration::ZERO);
    cluster.until("the old version to go", has_only_next).await?;
    assert_eq!(scenario.until_moved().await?.fewest_serving, 1);
    Ok(())
}

pub(super) async fn a_deleted_deployment_leaves_no_pod(cluster: &TestCluster) -> Result<()> {
    const NAME: &str = "deleted";
    let scenario = Scenario::of_one_pod(cluster, NAME).await?;
    scenario.until_doubled().await?;
    let old = scenario.history().await?.pods;
    cluster.kubectl(&["delete", "deployment", NAME]).await?;
    cluster.apply_all(&[small_app(NAME, 1)]).await?;
    for pod in &old {
        cluster.until_gone("pods", pod).await?;
    }
    scenario.delay_readiness(Duration::ZERO);
    scenario.until_moved().await.map(drop)
}

/// Only kube-scheduler's scores keep this pod's successor off the node that expires.
pub(super) async fn a_pod_that_tolerates_every_taint_leaves_an_expired_node(cluster: &TestCluster) -> Result<()> {
    const NAME: &str = "tolerant";
    let pool = with(pool(NAME), "spec/template/spec/expireAfter", json!("45s"));
    cluster.apply_all(&[class(NAME, 0), pool, app("neighbour", NAME, 1, "1500m", "1Gi")]).await?;
    cluster.until_running("app=neighbour", 1).await?;
    let tolerant = with(small_app(NAME, 1), "spec/template/spec/tolerations", json!([{"operator": "Exists"}]));
    cluster.apply_all(&[tolerant]).await?;
    let is_ready = async || Ok(cluster.list("pods", "app=tolerant").await?.iter().any(is_serving));
    cluster.until("a Ready pod", is_ready).await?;
    let (recorder, node) = (Recorder::start(cluster, NAME).await?, cluster.hosts("app=tolerant").await?.remove(0));
    cluster.patch("nodepool", NAME, json!({"spec": {"template": {"spec": {"expireAfter": "Never"}}}})).await?;

    cluster.until_gone("nodes", name_of(&node)).await?;
    cluster.until("a Ready pod", is_ready).await?;
    let history = recorder.history().await?;
    assert_eq!((history.fewest_serving, history.pods.len()), (1, 2), "{history:?}");
    Ok(())
}
