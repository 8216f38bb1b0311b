//! What a real API server must do under Dovetail's CRDs and under Karpenter's alike.

use std::process::Command;

use anyhow::Result;
use dovetail_api::crd;
use dovetail_testbed::{Components, Testbed};
use serde_json::{Value, json};

#[path = "mod.rs"]
pub(crate) mod cases;

pub(crate) fn our_crds() -> Result<String> {
    Ok(String::from_utf8(Command::new(env!("CARGO_BIN_EXE_dovetail")).arg("crds").output()?.stdout)?)
}

pub(crate) async fn start(crds: &str) -> Result<Testbed> {
    let testbed = Testbed::start(Components::ApiServer).await?;
    testbed.install_crds(crds).await?;
    Ok(testbed)
}

pub(crate) async fn assert_verdicts(testbed: &Testbed) -> Result<()> {
    let mut wrong = Vec::new();
    for case in cases::all() {
        let outcome = dry_run(testbed, &case.object).await?;
        if outcome.is_ok() != case.is_accepted {
            wrong.push(format!("{}: {:?}", case.label, outcome.err()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_updates(testbed).await
}

async fn dry_run(testbed: &Testbed, object: &Value) -> Result<Result<(), String>> {
    let text = |key| object[key].as_str().unwrap_or_default();
    let definition = json!(crd::find(text("apiVersion"), text("kind")));
    let plural = definition["spec"]["names"]["plural"].as_str().unwrap_or_default();
    let namespace = if definition["spec"]["scope"] == "Namespaced" { "namespaces/default/" } else { "" };
    let url = format!("/apis/{}/{namespace}{plural}?dryRun=All&fieldValidation=Strict", text("apiVersion"));
    let request =
        http::Request::post(url).header("content-type", "application/json").body(object.to_string().into())?;
    match testbed.client().request_text(request).await {
        Ok(_) => Ok(Ok(())),
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => Ok(Err(status.message)),
        Err(other) => Err(other.into()),
    }
}

async fn assert_updates(testbed: &Testbed) -> Result<()> {
    for kind in ["NodePool", "NodeClaim"] {
        testbed.apply(&cases::valid(kind).to_string()).await?;
    }
    let class_ref = |change| json!({"template": {"spec": {"nodeClassRef": change}}});
    for (kind, spec, is_accepted) in [
        ("nodepool", class_ref(json!({"name": "b"})), true),
        ("nodepool", class_ref(json!({"kind": "Other"})), false),
        ("nodepool", class_ref(json!({"group": "other.io"})), false),
        ("nodepool", json!({"replicas": 1}), false),
        // The usual way to stop all disruption in a hurry, on a pool with no `disruption`.
        ("nodepool", json!({"disruption": {"budgets": [{"nodes": "0"}]}}), true),
        ("nodepool", json!({"weight": 5}), true),
        ("nodepool", json!({"disruption": {"consolidateAfter": "1m"}}), true),
        ("nodepool", json!({"disruption": {"consolidateAfter": null}}), false),
        ("nodeclaim", json!({"expireAfter": "1h"}), false),
    ] {
        let patch = json!({"spec": spec}).to_string();
        let outcome = testbed.kubectl(&["patch", kind, "a", "--type=merge", "--patch", &patch]).await;
        assert_eq!(outcome.is_ok(), is_accepted, "{kind} {patch}: {outcome:?}");
    }
    Ok(())
}
