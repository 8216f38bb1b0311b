//! `dovetail release` in the middle of a move.

use anyhow::Result;
use dovetail_testbed::Options;
use serde_json::json;

use super::{POOL, assert_says, main_pool, strict_budget};
use crate::stage::manifests::{class, loners, with};
use crate::stage::{Stage, condition, items, text};

/// Of Karpenter's CRDs, this is what `release` looks at.
pub(super) async fn give_crds_the_defaults(stage: &Stage) -> Result<()> {
    for (crd, parents) in [("nodepools", "spec/properties/template/properties/spec"), ("nodeclaims", "spec")] {
        let path =
            format!("/spec/versions/0/schema/openAPIV3Schema/properties/{parents}/properties/expireAfter/default");
        let patch = json!([{"op": "add", "path": path, "value": "720h"}]).to_string();
        stage.kubectl(&["patch", "crd", &format!("{crd}.karpenter.sh"), "--type=json", "--patch", &patch]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_move_is_undone_and_what_karpenter_would_roll_is_a_step() -> Result<()> {
    let stage = Stage::start(Options::default()).await?;
    let mut dovetail = stage.elected_dovetail().await?;
    stage.create(&[class(POOL, 0), main_pool(), loners("web", POOL, 3)]).await?;
    stage.until_running("app=web", 3).await?;
    stage.until_settled().await?;
    let census = stage.census().await?;
    assert_says(&stage.command("release").await?, 1, &["still renews the Lease"]);

    let edited = with(main_pool(), "spec/template/metadata/labels/team", json!("other"));
    stage.create(&[class(POOL, 600), edited.clone(), strict_budget()]).await?;
    stage.until_event("DisruptionWaitingReadiness", POOL).await?;
    let marks = async || -> Result<String> {
        let objects = [stage.list("nodeclaims", "").await?, stage.list("nodes", "").await?].concat();
        let staying = objects.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
        let parts = staying
            .map(|it| json!([it["spec"]["taints"], it["metadata"]["annotations"], condition(it, "DisruptionReason")]));
        Ok(json!(parts.collect::<Vec<_>>()).to_string())
    };
    let ours = ["dovetail.dev/move", "dovetail.dev/reserved"];
    stage
        .until("the move's marks", async || marks().await.map(|marks| ours.iter().all(|it| marks.contains(it))))
        .await?;
    dovetail.terminate().await?;
    let pause = json!({
        "apiVersion": "dovetail.dev/v1alpha1", "kind": "DisruptionPolicy", "metadata": {"name": "hold"}, "spec": {"paused": true},
    });
    stage.create(&[pause]).await?;

    let steps =
        ["deleted, with no pods on it", "Apply Karpenter's CRDs", "Karpenter would replace 3 claims of NodePool main"];
    assert_says(&stage.command("release").await?, 2, &steps);
    let left = marks().await?;
    assert!(ours.iter().chain(&["karpenter.sh/disrupted", "DisruptionReason"]).all(|it| !left.contains(it)), "{left}");
    assert!(census.0.is_subset(&stage.census().await?.0));

    give_crds_the_defaults(&stage).await?;
    stage.create(&[with(edited, "spec/disruption/budgets", json!([{"nodes": "0", "reasons": ["Drifted"]}]))]).await?;
    let (code, report) = stage.command("release -o json").await?;
    let report: serde_json::Value = serde_json::from_str(&report)?;
    assert_eq!((code, &report["ready"], &report["changed"]), (0, &json!(true), &json!([])), "{report:#}");
    assert!(text(&items(&report["notes"])[0]).contains("ignores DisruptionPolicy hold"), "{report:#}");
    Ok(())
}
