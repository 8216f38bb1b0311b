//! Where the real scheduler puts the replicas.

use anyhow::Result;
use dovetail_testbed::helm::NAMESPACE;
use dovetail_testbed::objects::{ZONE, condition, label, text};
use serde_json::{Value, json};

use crate::helm_cluster::{HelmCluster, REPLICAS};

/// Waits for a rollout to finish, and returns the replicas' zones in order.
async fn zones(cluster: &HelmCluster) -> Result<Vec<String>> {
    cluster.kubectl(&["rollout", "status", "deployment/dovetail", "--namespace", NAMESPACE, "--timeout=3m"]).await?;
    cluster.until_replicas(2).await?;
    let mut zones: Vec<_> = cluster.hosts(REPLICAS).await?.iter().map(|node| label(node, ZONE).to_owned()).collect();
    zones.sort();
    Ok(zones)
}

/// Values that draw the replicas to zone a, so that only a hard rule keeps one out of it.
fn preferring_zone_a(revision: &str) -> Value {
    let preference = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]});
    let preferred =
        json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": preference}]});
    json!({"affinity": {"nodeAffinity": preferred}, "podLabels": {"revision": revision}})
}

pub(crate) async fn replicas_keep_to_different_zones(cluster: &HelmCluster) -> Result<()> {
    // With one zone there is nothing to spread over. Zone c, which has only a node of a pool, does not count.
    cluster.add_labelled_node("c-1", json!({ZONE: "c", "karpenter.sh/nodepool": "main"})).await?;
    for name in ["a-1", "a-2", "a-3"] {
        cluster.add_node(name, "a").await?;
    }
    assert_eq!(zones(cluster).await?, ["a", "a"]);

    cluster.add_node("b-1", "b").await?;
    for revision in ["first", "second"] {
        cluster.upgrade(&[], preferring_zone_a(revision)).await?;
        assert_eq!(zones(cluster).await?, ["a", "b"], "after the {revision} upgrade");
    }
    Ok(())
}

pub(crate) async fn the_spread_can_be_relaxed(cluster: &HelmCluster) -> Result<()> {
    cluster.kubectl(&["cordon", "b-1"]).await?;
    cluster.kubectl(&["delete", "pods", "--namespace", NAMESPACE, "--field-selector=spec.nodeName=b-1"]).await?;
    let is_held_by_the_spread =
        |pod: &Value| text(&condition(pod, "PodScheduled")["message"]).contains("topology spread");
    let one_waits = async || Ok(cluster.list("pods", REPLICAS).await?.iter().any(is_held_by_the_spread));
    cluster.until("a replica to wait for zone b", one_waits).await?;

    let relaxed = json!([{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}]);
    cluster.upgrade(&[], json!({"topologySpreadConstraints": relaxed})).await?;
    assert_eq!(zones(cluster).await?, ["a", "a"]);
    Ok(())
}
