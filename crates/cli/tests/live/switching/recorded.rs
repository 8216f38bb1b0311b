//! The takeover of objects that a real Karpenter 1.13 left, with a launch and a drain in flight.
//!
//! The test in `karpenter.rs` records them afresh if `KARPENTER_RECORDING` names a file.

use std::collections::BTreeSet;

use anyhow::Result;
use dovetail_testbed::manifests::{app, class};
use dovetail_testbed::objects::{condition, items, name_of, text};
use dovetail_testbed::{Options, TestCluster};
use serde_json::{Value, json};

use super::release::give_crds_the_defaults;
use super::{POOL, an_edit_drifts_every_claim, assert_says, assert_untouched, inventory, strict_budget};
use crate::DOVETAIL;

const RECORDING: &str = include_str!("recording.json");
const HASH: &str = "karpenter.sh/nodepool-hash";

pub(super) async fn record(cluster: &TestCluster) -> Result<()> {
    let Some(file) = std::env::var_os("KARPENTER_RECORDING") else { return Ok(()) };
    let mut list: Value =
        serde_json::from_str(&cluster.kubectl(&["get", "nodepools,nodeclaims,nodes,pods", "-o=json"]).await?)?;
    for object in list["items"].as_array_mut().into_iter().flatten() {
        let is_pod = object["kind"] == "Pod";
        let unwanted =
            ["resourceVersion", "uid", "generation", "creationTimestamp", if is_pod { "ownerReferences" } else { "" }];
        object["metadata"]
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|key, _| !unwanted.contains(&key.as_str())));
        if is_pod {
            object["status"].take();
        }
    }
    let lines: Vec<_> = items(&list["items"]).iter().map(Value::to_string).collect();
    Ok(std::fs::write(file, format!("[\n{}\n]\n", lines.join(",\n")))?)
}

/// Owners come before what they own, and get new UIDs.
async fn restore(cluster: &TestCluster, recorded: &[Value]) -> Result<()> {
    for mut object in recorded.iter().cloned() {
        for owner in object["metadata"].get_mut("ownerReferences").and_then(Value::as_array_mut).into_iter().flatten() {
            let resource = format!("{}s", text(&owner["kind"]).to_lowercase());
            owner["uid"] = cluster.get(&resource, text(&owner["name"])).await?["metadata"]["uid"].take();
        }
        let (kind, name) = (text(&object["kind"]).to_owned(), name_of(&object).to_owned());
        cluster.kubectl_with_input(&["create", "-f", "-"], &object.to_string()).await?;
        if kind != "Pod" {
            let status = json!({"status": object["status"]}).to_string();
            cluster
                .kubectl(&["patch", &kind, &name, "--subresource=status", "--type=merge", "--patch", &status])
                .await?;
        }
    }
    for object in recorded.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_string()) {
        cluster.kubectl(&["delete", text(&object["kind"]), name_of(object), "--wait=false"]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn what_karpenter_left_is_adopted_and_handed_back_alike() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let recorded: Vec<Value> = serde_json::from_str(RECORDING)?;
    cluster.apply_all(&[class(POOL, 0), strict_budget()]).await?;
    restore(&cluster, &recorded).await?;
    // A PodDisruptionBudget does not protect a pod that is still Pending.
    cluster.until_running("app=held", 1).await?;
    let theirs: Vec<_> = recorded.iter().filter(|object| object["kind"] == "NodeClaim").collect();
    let draining = theirs.iter().find(|claim| claim["metadata"]["deletionTimestamp"].is_string()).expect("one drains");
    let before = inventory(&cluster).await?;
    let verdict = cluster.command("takeover check").await?;
    assert_says(&verdict, 0, &["Nothing that was checked stands in the way"]);
    assert!(!verdict.1.contains("would differ"), "{}", verdict.1);

    let mut dovetail = cluster.controller().start().await?;
    cluster.until_running("app=first", 1).await?;
    cluster.until_event("FailedDraining", "").await?;
    cluster.kubectl(&["delete", "pdb", "held"]).await?;
    cluster.until_gone("nodeclaims", name_of(draining)).await?;
    assert_eq!(cluster.until_nodes_ready().await?, theirs.len() - 1, "a machine was bought twice");
    cluster.apply_all(&[app("more", POOL, 1, "25", "1Gi")]).await?;
    cluster.until_running("app=more", 1).await?;
    cluster.until_nodes_ready().await?;
    assert_untouched(&cluster, &before).await?;
    an_edit_drifts_every_claim(&cluster).await?;

    dovetail.terminate().await?;
    give_crds_the_defaults(&cluster).await?;
    assert_says(&cluster.command("release").await?, 0, &["Karpenter can be started."]);
    let model =
        theirs.iter().find(|it| condition(it, "Ready")["status"] == "True" && *it != draining).expect("one is ready");
    let label_keys = |claim: &Value| {
        claim["metadata"]["labels"].as_object().into_iter().flat_map(|it| it.keys().cloned()).collect::<BTreeSet<_>>()
    };
    let pool = cluster.get("nodepools", POOL).await?;
    for object in cluster.list("nodeclaims", "").await?.iter().chain([&pool]) {
        for key in [HASH, "karpenter.sh/nodepool-hash-version"] {
            assert_eq!(object["metadata"]["annotations"][key], model["metadata"]["annotations"][key], "{object:#}");
        }
    }
    for claim in cluster.list("nodeclaims", "").await? {
        let required =
            items(&pool["spec"]["template"]["spec"]["requirements"]).iter().map(|it| text(&it["key"]).to_owned());
        assert!(required.collect::<BTreeSet<_>>().is_subset(&label_keys(&claim)), "{claim:#}");
        assert_eq!(claim["spec"]["expireAfter"], model["spec"]["expireAfter"]);
        for kind in ["Launched", "Registered", "Initialized", "Ready"] {
            assert_eq!(condition(&claim, kind)["status"], condition(model, kind)["status"], "{claim:#}");
        }
    }
    Ok(())
}
