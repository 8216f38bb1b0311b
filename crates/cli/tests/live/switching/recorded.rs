//! The takeover of objects that a real Karpenter 1.13 left, with a launch and a drain in flight.
//!
//! The test in `karpenter.rs` records them afresh if `KARPENTER_RECORDING` names a file.

use std::collections::BTreeSet;

use anyhow::Result;
use dovetail_testbed::Options;
use serde_json::{Value, json};

use super::release::give_crds_the_defaults;
use super::{POOL, assert_says, strict_budget};
use crate::stage::manifests::{app, class};
use crate::stage::{Stage, condition, items, name_of, text};

const RECORDING: &str = include_str!("recording.json");
const HASH: &str = "karpenter.sh/nodepool-hash";

pub(super) async fn record(stage: &Stage) -> Result<()> {
    let Some(file) = std::env::var_os("KARPENTER_RECORDING") else { return Ok(()) };
    let mut list: Value =
        serde_json::from_str(&stage.kubectl(&["get", "nodepools,nodeclaims,nodes,pods", "-o=json"]).await?)?;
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
async fn restore(stage: &Stage, recorded: &[Value]) -> Result<()> {
    for mut object in recorded.iter().cloned() {
        for owner in object["metadata"].get_mut("ownerReferences").and_then(Value::as_array_mut).into_iter().flatten() {
            let resource = format!("{}s", text(&owner["kind"]).to_lowercase());
            owner["uid"] = stage.get(&resource, text(&owner["name"])).await?["metadata"]["uid"].take();
        }
        let (kind, name) = (text(&object["kind"]).to_owned(), name_of(&object).to_owned());
        stage.kubectl_with_input(&["create", "-f", "-"], &object.to_string()).await?;
        if kind != "Pod" {
            let status = json!({"status": object["status"]}).to_string();
            stage.kubectl(&["patch", &kind, &name, "--subresource=status", "--type=merge", "--patch", &status]).await?;
        }
    }
    for object in recorded.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_string()) {
        stage.kubectl(&["delete", text(&object["kind"]), name_of(object), "--wait=false"]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn what_karpenter_left_is_adopted_and_handed_back_alike() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let recorded: Vec<Value> = serde_json::from_str(RECORDING)?;
    stage.create(&[class(POOL, 0), strict_budget()]).await?;
    restore(&stage, &recorded).await?;
    let theirs: Vec<_> = recorded.iter().filter(|object| object["kind"] == "NodeClaim").collect();
    let draining = theirs.iter().find(|claim| claim["metadata"]["deletionTimestamp"].is_string()).expect("one drains");
    let census = stage.census().await?;
    let verdict = stage.command("takeover check").await?;
    assert_says(&verdict, 0, &["Nothing that was checked stands in the way"]);
    assert!(!verdict.1.contains("would differ"), "{}", verdict.1);

    let mut dovetail = stage.controller().start().await?;
    stage.until_running("app=first", 1).await?;
    stage.until_event("FailedDraining", "").await?;
    stage.kubectl(&["delete", "pdb", "held"]).await?;
    stage.until("the drain to end", async || Ok(stage.get("nodeclaims", name_of(draining)).await.is_err())).await?;
    assert_eq!(stage.until_settled().await?, theirs.len() - 1, "a machine was bought twice");
    stage.create(&[app("more", POOL, 1, "25", "1Gi")]).await?;
    stage.until_running("app=more", 1).await?;
    stage.until_settled().await?;
    stage.assert_untouched(&census).await?;
    stage.an_edit_drifts_every_claim().await?;

    dovetail.terminate().await?;
    give_crds_the_defaults(&stage).await?;
    assert_says(&stage.command("release").await?, 0, &["Karpenter can be started."]);
    let model =
        theirs.iter().find(|it| condition(it, "Ready")["status"] == "True" && *it != draining).expect("one is ready");
    let label_keys = |claim: &Value| {
        claim["metadata"]["labels"].as_object().into_iter().flat_map(|it| it.keys().cloned()).collect::<BTreeSet<_>>()
    };
    let pool = stage.get("nodepools", POOL).await?;
    for object in stage.list("nodeclaims", "").await?.iter().chain([&pool]) {
        for key in [HASH, "karpenter.sh/nodepool-hash-version"] {
            assert_eq!(object["metadata"]["annotations"][key], model["metadata"]["annotations"][key], "{object:#}");
        }
    }
    for claim in stage.list("nodeclaims", "").await? {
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
