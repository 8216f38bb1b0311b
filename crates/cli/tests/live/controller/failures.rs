//! Launches that fail, instances that have no claim, and claims that have no instance.

use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::manifests::{app, class, one_per_node, pool, with};
use dovetail_testbed::objects::{INSTANCE_TYPE, ZONE, condition, label, name_of, text};
use dovetail_testbed::{Options, TestCluster};
use serde_json::{Value, json};

use crate::DOVETAIL;

fn faulty_class(name: &str, fault: &str, offerings: &str) -> Value {
    with(class(name, 0), "metadata/annotations", json!({format!("dovetail.dev/{fault}"): offerings}))
}

#[tokio::test]
async fn pods_get_past_what_is_out_of_stock_or_stuck() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let controller = cluster.controller().start().await?;

    let stuck = [faulty_class("failing", "launch-fails", "*"), faulty_class("silent", "never-registers", "*")];
    let rest =
        [pool("failing"), one_per_node("failing", "failing", 1), pool("silent"), one_per_node("silent", "silent", 1)];
    cluster.apply_all(&[&stuck[..], &rest].concat()).await?;
    cluster
        .until("two claims to be stuck", async || {
            let (failing, silent) =
                (cluster.in_pool("nodeclaims", "failing").await?, cluster.in_pool("nodeclaims", "silent").await?);
            Ok(failing.iter().any(|claim| text(&condition(claim, "Launched")["message"]).contains("launch-fails"))
                && silent.iter().any(|claim| condition(claim, "Launched")["status"] == "True"))
        })
        .await?;

    let either = |name: &str| with(pool(name), "spec/template/metadata/labels", json!({"team": "either"}));
    let anywhere =
        with(one_per_node("pools", "either", 1), "spec/template/spec/nodeSelector", json!({"team": "either"}));
    let mut preferred = with(either("preferred"), "spec/weight", json!(10));
    preferred["spec"]["template"]["spec"]["requirements"][2]["values"] = json!(["spot"]);
    let objects = [
        faulty_class("types", "out-of-stock", "c"),
        faulty_class("zones", "out-of-stock", "test-zone-a, test-zone-b, test-zone-d"),
        faulty_class("preferred", "out-of-stock", "spot"),
        class("second", 0),
        pool("types"),
        pool("zones"),
        preferred,
        either("second"),
    ];
    cluster.apply_all(&objects).await?;
    // Every pool avoids an offering that one pool found out of stock, so these cases run one by one.
    for (workload, key, expected) in [
        (one_per_node("types", "types", 1), INSTANCE_TYPE, "s-1x-amd64-linux"),
        (one_per_node("zones", "zones", 2), ZONE, "test-zone-c"),
        (anywhere, "karpenter.sh/nodepool", "second"),
    ] {
        let selector = format!("app={}", name_of(&workload));
        cluster.apply_all(std::slice::from_ref(&workload)).await?;
        cluster.until_running(&selector, workload["spec"]["replicas"].as_u64().unwrap_or_default() as usize).await?;
        for host in cluster.hosts(&selector).await? {
            assert_eq!(label(&host, key), expected);
        }
    }
    cluster.until_event("InsufficientCapacityError", "preferred-").await?;
    cluster.until_machines("preferred", 0).await?;
    assert!(controller.metric("karpenter_cloudprovider_errors_total", "InsufficientCapacityError").await? >= 2.0);
    assert_eq!(cluster.in_pool("nodeclaims", "silent").await?.len(), 1);
    assert!(cluster.in_pool("nodes", "silent").await?.is_empty());

    cluster.apply_all(&[class("failing", 0)]).await?;
    cluster.until_running("app=failing", 1).await
}

#[tokio::test]
async fn instances_and_claims_that_lost_each_other_are_collected() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let by_hand = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "by-hand"}, "spec": {"providerID": "kwok://by-hand"},
    });
    cluster.apply_all(&[class("main", 0), pool("main"), one_per_node("web", "main", 3), by_hand]).await?;
    let mut controller = cluster.controller().start().await?;
    cluster.until_running("app=web", 3).await?;
    let initialized = async || {
        Ok(cluster.list("nodeclaims", "").await?.iter().all(|claim| condition(claim, "Ready")["status"] == "True"))
    };
    cluster.until("the claims to be ready", initialized).await?;
    controller.kill();
    cluster.apply_all(&[app("web", "main", 0, "1", "1Gi")]).await?;

    let claims = cluster.list("nodeclaims", "").await?;
    let [loses_claim, loses_node, intact] = &claims[..] else {
        anyhow::bail!("expected 3 claims, not {}", claims.len())
    };
    let node_of = |claim| text(Value::pointer(claim, "/status/nodeName").unwrap_or_default());
    let no_owners = json!({"metadata": {"finalizers": null, "ownerReferences": null}});
    cluster.patch("node", node_of(loses_claim), no_owners.clone()).await?;
    for (resource, name) in [("nodeclaim", name_of(loses_claim)), ("node", node_of(loses_node))] {
        cluster.patch(resource, name, no_owners.clone()).await?;
        cluster.kubectl(&["delete", resource, name]).await?;
    }
    // An instance is spared for its first minute, and the first listing comes at start.
    tokio::time::sleep(Duration::from_secs(61)).await;
    controller.restart().await?;

    cluster.until_machines("main", 1).await?;
    assert_eq!(name_of(&cluster.list("nodeclaims", "").await?[0]), name_of(intact));
    let nodes = cluster.list("nodes", "").await?;
    assert_eq!(nodes.iter().map(name_of).collect::<Vec<_>>(), ["by-hand", node_of(intact)]);
    Ok(())
}
