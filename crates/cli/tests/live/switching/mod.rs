//! From Karpenter to Dovetail and back.

mod beside;
mod karpenter;
mod recorded;
mod release;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use dovetail_testbed::TestCluster;
use dovetail_testbed::manifests::{pool, with};
use dovetail_testbed::objects::{condition, name_of, text};
use serde_json::{Value, json};

const POOL: &str = "main";

/// Consolidation is off, and drift is not.
fn main_pool() -> Value {
    let mut pool = with(pool(POOL), "spec/template/metadata/labels", json!({"team": "shop"}));
    let small =
        json!({"key": "karpenter.kwok.sh/instance-cpu", "operator": "In", "values": ["2", "4", "8", "16", "32"]});
    let custom = json!({"key": "tier", "operator": "In", "values": ["front", "back"]});
    pool["spec"]["template"]["spec"]["requirements"].as_array_mut().expect("it has some").extend([small, custom]);
    pool
}

/// The UIDs of what a switch must leave alone.
#[derive(Debug)]
struct Inventory(BTreeSet<String>);

/// Lists the claims, nodes and pods, less those that are being deleted or drained already.
async fn inventory(cluster: &TestCluster) -> Result<Inventory> {
    let mut objects = [cluster.list("nodeclaims", "").await?, cluster.list("nodes", "").await?].concat();
    objects.retain(|object| object["metadata"]["deletionTimestamp"].is_null());
    let pods = cluster.list("pods", "app!=held").await?;
    let named = |object: &Value| format!("{} {}", name_of(object), text(&object["metadata"]["uid"]));
    Ok(Inventory(objects.iter().chain(&pods).map(named).collect()))
}

/// No node was replaced, no pod evicted, and nothing has drifted.
async fn assert_untouched(cluster: &TestCluster, Inventory(before): &Inventory) -> Result<()> {
    let lost: Vec<_> = before.difference(&inventory(cluster).await?.0).cloned().collect();
    ensure!(lost.is_empty(), "these are gone: {lost:?}");
    for claim in cluster.list("nodeclaims", "").await? {
        ensure!(condition(&claim, "Drifted").is_null(), "{claim:#}");
    }
    Ok(())
}

/// Under a budget of no nodes, an edit marks every claim, and undoing it unmarks them.
async fn an_edit_drifts_every_claim(cluster: &TestCluster) -> Result<()> {
    let edit = async |spec: Value| {
        cluster
            .kubectl(&["patch", "nodepool", POOL, "--type=merge", "--patch", &json!({"spec": spec}).to_string()])
            .await
    };
    edit(json!({"disruption": {"budgets": [{"nodes": "0"}]}})).await?;
    for (team, reason) in [("other", json!("NodePoolDrifted")), ("shop", Value::Null)] {
        edit(json!({"template": {"metadata": {"labels": {"team": team}}}})).await?;
        let are_marked = async || {
            Ok(cluster
                .list("nodeclaims", "")
                .await?
                .iter()
                .all(|claim| condition(claim, "Drifted")["reason"] == reason))
        };
        cluster.until(&format!("every claim's drift to be {reason}"), are_marked).await?;
    }
    edit(json!({"disruption": {"budgets": [{"nodes": "10%"}]}})).await.map(drop)
}

#[track_caller]
pub(crate) fn assert_says((code, said): &(i32, String), expected: i32, parts: &[&str]) {
    assert_eq!(*code, expected, "{said}");
    parts.iter().for_each(|part| assert!(said.contains(part), "{part:?} is not in:\n{said}"));
}

/// A PodDisruptionBudget that keeps the pods of the app `held` from being evicted.
fn strict_budget() -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "held", "namespace": "default"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "held"}}},
    })
}
