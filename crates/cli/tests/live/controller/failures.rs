//! A cloud that does not deliver, and machines that lose their other half.

use std::time::Duration;

use anyhow::Result;
use dovetail_testbed::Options;
use serde_json::{Value, json};

use crate::stage::manifests::{app, class, loners, pool, with};
use crate::stage::{INSTANCE_TYPE, Stage, ZONE, condition, label, metric, name_of, text};

fn faulty_class(name: &str, fault: &str, offerings: &str) -> Value {
    with(class(name, 0), "metadata/annotations", json!({format!("dovetail.dev/{fault}"): offerings}))
}

#[tokio::test]
async fn pods_get_past_what_is_out_of_stock_or_stuck() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let controller = stage.controller().start().await?;

    let stuck = [faulty_class("failing", "launch-fails", "*"), faulty_class("silent", "never-registers", "*")];
    let rest = [pool("failing"), loners("failing", "failing", 1), pool("silent"), loners("silent", "silent", 1)];
    stage.create(&[&stuck[..], &rest].concat()).await?;
    stage
        .until("two claims to be stuck", async || {
            let (failing, silent) =
                (stage.in_pool("nodeclaims", "failing").await?, stage.in_pool("nodeclaims", "silent").await?);
            Ok(failing.iter().any(|claim| text(&condition(claim, "Launched")["message"]).contains("launch-fails"))
                && silent.iter().any(|claim| condition(claim, "Launched")["status"] == "True"))
        })
        .await?;

    let either = |name: &str| with(pool(name), "spec/template/metadata/labels", json!({"team": "either"}));
    let anywhere = with(loners("pools", "either", 1), "spec/template/spec/nodeSelector", json!({"team": "either"}));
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
    stage.create(&objects).await?;
    // What one pool finds out of stock all avoid, so these go one by one.
    for (workload, key, expected) in [
        (loners("types", "types", 1), INSTANCE_TYPE, "s-1x-amd64-linux"),
        (loners("zones", "zones", 2), ZONE, "test-zone-c"),
        (anywhere, "karpenter.sh/nodepool", "second"),
    ] {
        let selector = format!("app={}", name_of(&workload));
        stage.create(std::slice::from_ref(&workload)).await?;
        stage.until_running(&selector, workload["spec"]["replicas"].as_u64().unwrap_or_default() as usize).await?;
        for host in stage.hosts(&selector).await? {
            assert_eq!(label(&host, key), expected);
        }
    }
    stage.until_event("InsufficientCapacityError", "preferred-").await?;
    stage.until_machines("preferred", 0).await?;
    assert!(metric(&controller, "karpenter_cloudprovider_errors_total", "InsufficientCapacityError").await? >= 2.0);
    assert_eq!(stage.in_pool("nodeclaims", "silent").await?.len(), 1);
    assert!(stage.in_pool("nodes", "silent").await?.is_empty());

    stage.create(&[class("failing", 0)]).await?;
    stage.until_running("app=failing", 1).await
}

#[tokio::test]
async fn instances_and_claims_that_lost_each_other_are_collected() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let by_hand = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "by-hand"}, "spec": {"providerID": "kwok://by-hand"},
    });
    stage.create(&[class("main", 0), pool("main"), loners("web", "main", 3), by_hand]).await?;
    let mut controller = stage.controller().start().await?;
    stage.until_running("app=web", 3).await?;
    let initialized = async || {
        Ok(stage.list("nodeclaims", "").await?.iter().all(|claim| condition(claim, "Ready")["status"] == "True"))
    };
    stage.until("the claims to be ready", initialized).await?;
    controller.kill();
    stage.create(&[app("web", "main", 0, "1", "1Gi")]).await?;

    let claims = stage.list("nodeclaims", "").await?;
    let [forgotten, bereft, sound] = &claims[..] else { anyhow::bail!("expected 3 claims, not {}", claims.len()) };
    let node_of = |claim| text(Value::pointer(claim, "/status/nodeName").unwrap_or_default());
    let cut_loose = json!({"metadata": {"finalizers": null, "ownerReferences": null}});
    stage.patch("node", node_of(forgotten), cut_loose.clone()).await?;
    for (resource, name) in [("nodeclaim", name_of(forgotten)), ("node", node_of(bereft))] {
        stage.patch(resource, name, cut_loose.clone()).await?;
        stage.kubectl(&["delete", resource, name]).await?;
    }
    // An instance is spared for its first minute, and the first listing comes at start.
    tokio::time::sleep(Duration::from_secs(61)).await;
    controller.restart().await?;

    stage.until_machines("main", 1).await?;
    assert_eq!(name_of(&stage.list("nodeclaims", "").await?[0]), name_of(sound));
    let nodes = stage.list("nodes", "").await?;
    assert_eq!(nodes.iter().map(name_of).collect::<Vec<_>>(), ["by-hand", node_of(sound)]);
    Ok(())
}
