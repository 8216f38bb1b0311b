//! The CRD of DisruptionPolicy, and the right to list them, come and go under a running controller.

use anyhow::Result;
use dovetail_api::crd;
use dovetail_testbed::Components;
use serde_json::json;

use crate::stage::manifests::{class, pool};
use crate::stage::{Stage, condition, items};

#[tokio::test]
async fn policies_may_be_absent_forbidden_installed_and_removed() -> Result<()> {
    let stage = Stage::start(Components::ApiServer).await?;
    let remove_crd = ["delete", "crd", "disruptionpolicies.dovetail.dev"];
    stage.kubectl(&remove_crd).await?;
    let role = stage.kubectl(&["get", "clusterrole", "dovetail-kwok", "--output=json"]).await?;
    let rules = serde_json::from_str::<serde_json::Value>(&role)?["rules"].take();
    let older: Vec<_> = items(&rules).iter().filter(|rule| rule["apiGroups"][0] != "dovetail.dev").collect();
    stage.patch("clusterrole", "dovetail-kwok", json!({"rules": older})).await?;

    let mut controller = stage.controller().start().await?;
    let is_at_work = async |name: &str| {
        stage.create(&[class(name, 0), pool(name)]).await?;
        let is_ready = async || Ok(condition(&stage.get("nodepools", name).await?, "Ready")["status"] == "True");
        stage.until("the pool to be ready", is_ready).await
    };
    is_at_work("before").await?;
    assert!(!controller.log()?.contains("cannot be listed"), "rights and CRDs of an older release block disruption");

    stage.install_crds(&json!(crd::find("dovetail.dev/v1alpha1", "DisruptionPolicy")).to_string()).await?;
    let window = json!({"schedule": "@daily", "duration": "1h", "timeZone": "Nowhere"});
    let policy = json!({
        "apiVersion": "dovetail.dev/v1alpha1", "kind": "DisruptionPolicy", "metadata": {"name": "lost"},
        "spec": {"allowWindows": [window]},
    });
    stage.create(&[policy]).await?;
    assert!(stage.until_event("Unreadable", "unlisted-policies").await?.contains("forbidden"));

    stage.patch("clusterrole", "dovetail-kwok", json!({"rules": rules})).await?;
    assert!(stage.until_event("Unreadable", "lost").await?.starts_with("spec.allowWindows[0].timeZone"));

    stage.kubectl(&remove_crd).await?;
    let has_noticed = async || Ok(controller.log()?.matches("CRD is not installed").count() == 2);
    stage.until("the controller to miss the CRD", has_noticed).await?;
    is_at_work("after").await?;
    controller.ensure_running()
}
