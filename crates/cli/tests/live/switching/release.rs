//! `dovetail release` in the middle of a move.

use anyhow::Result;
use dovetail_testbed::manifests::{class, one_per_node, with};
use dovetail_testbed::objects::{condition, items, text};
use dovetail_testbed::{Options, TestCluster};
use serde_json::json;

use super::{POOL, assert_says, inventory, main_pool, strict_budget};
use crate::DOVETAIL;

/// Adds the defaults of Karpenter's CRDs that `release` looks for.
pub(super) async fn give_crds_the_defaults(cluster: &TestCluster) -> Result<()> {
    for (crd, parents) in [("nodepools", "spec/properties/template/properties/spec"), ("nodeclaims", "spec")] {
        let path =
            format!("/spec/versions/0/schema/openAPIV3Schema/properties/{parents}/properties/expireAfter/default");
        let patch = json!([{"op": "add", "path": path, "value": "720h"}]).to_string();
        cluster.kubectl(&["patch", "crd", &format!("{crd}.karpenter.sh"), "--type=json", "--patch", &patch]).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_move_is_undone_and_what_karpenter_would_roll_is_a_step() -> Result<()> {
    let cluster = TestCluster::start(DOVETAIL, Options::default()).await?;
    let mut dovetail = cluster.controller_with_election().start().await?;
    cluster.apply_all(&[class(POOL, 0), main_pool(), one_per_node("web", POOL, 3)]).await?;
    cluster.until_running("app=web", 3).await?;
    cluster.until_nodes_ready().await?;
    let before = inventory(&cluster).await?;
    assert_says(&cluster.command("release").await?, 1, &["still renews the Lease"]);

    let edited = with(main_pool(), "spec/template/metadata/labels/team", json!("other"));
    // The controller must know of the slow boot before the pool drifts, or the move would finish.
    cluster.apply_all(&[class(POOL, 600), strict_budget()]).await?;
    let has_read_the_class = async || {
        let class = cluster.get("kwoknodeclasses", POOL).await?;
        Ok(condition(&class, "Ready")["observedGeneration"] == class["metadata"]["generation"])
    };
    cluster.until("the controller to read the class", has_read_the_class).await?;
    cluster.apply_all(std::slice::from_ref(&edited)).await?;
    cluster.until_event("DisruptionWaitingReadiness", POOL).await?;
    let marks = async || -> Result<String> {
        let objects = [cluster.list("nodeclaims", "").await?, cluster.list("nodes", "").await?].concat();
        let staying = objects.iter().filter(|object| object["metadata"]["deletionTimestamp"].is_null());
        let parts = staying
            .map(|it| json!([it["spec"]["taints"], it["metadata"]["annotations"], condition(it, "DisruptionReason")]));
        Ok(json!(parts.collect::<Vec<_>>()).to_string())
    };
    let ours = ["dovetail.dev/move", "dovetail.dev/reserved"];
    cluster
        .until("the move's marks", async || marks().await.map(|marks| ours.iter().all(|it| marks.contains(it))))
        .await?;
    dovetail.terminate().await?;
    let pause = json!({
        "apiVersion": "dovetail.dev/v1alpha1", "kind": "DisruptionPolicy", "metadata": {"name": "hold"}, "spec": {"paused": true},
    });
    cluster.apply_all(&[pause]).await?;

    let steps =
        ["deleted, with no pods on it", "Apply Karpenter's CRDs", "Karpenter would replace 3 claims of NodePool main"];
    assert_says(&cluster.command("release").await?, 2, &steps);
    let left = marks().await?;
    assert!(ours.iter().chain(&["karpenter.sh/disrupted", "DisruptionReason"]).all(|it| !left.contains(it)), "{left}");
    assert!(before.0.is_subset(&inventory(&cluster).await?.0));

    give_crds_the_defaults(&cluster).await?;
    cluster
        .apply_all(&[with(edited, "spec/disruption/budgets", json!([{"nodes": "0", "reasons": ["Drifted"]}]))])
        .await?;
    let (code, report) = cluster.command("release -o json").await?;
    let report: serde_json::Value = serde_json::from_str(&report)?;
    assert_eq!((code, &report["ready"], &report["changed"]), (0, &json!(true), &json!([])), "{report:#}");
    assert!(text(&items(&report["notes"])[0]).contains("ignores DisruptionPolicy hold"), "{report:#}");
    Ok(())
}
