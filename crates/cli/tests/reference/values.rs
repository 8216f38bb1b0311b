//! The values files of Karpenter's users render with our chart.

use std::path::PathBuf;

use anyhow::{Context, Result};
use dovetail_testbed::helm::{self, Helm, Version};
use serde_json::{Value, json};

/// Each file, and its keys that the chart does not have.
const FILES: [(&str, &[&str]); 6] = [
    ("blueprints-add-ons-subchart.yaml", &["settings.aws"]),
    ("gen3-gitops.yaml", &["skipCrds", "webhook"]),
    ("gitops-lab-subchart.yaml", &[]),
    ("k8s-io-prow.yaml", &[]),
    (
        "pytorch-ci.yaml",
        &[
            "logEncoding",
            "resources",
            "controller.livenessProbe",
            "controller.readinessProbe",
            "podDisruptionBudget.enabled",
            "podDisruptionBudget.minAvailable",
        ],
    ),
    ("saas-gitops-helmrelease.yaml", &["settings.interruptionQueueName"]),
];

/// Takes the values out of a HelmRelease or a parent chart's, and names the cluster if they do not.
fn unwrap(file: &str) -> Result<Value> {
    let last = helm::objects(file)?.pop().context("the file is empty")?;
    let mut values = last.pointer("/spec/values").or(last.get("karpenter")).unwrap_or(&last).clone();
    let name = &mut values["settings"]["clusterName"];
    if name.as_str().is_none_or(str::is_empty) {
        *name = json!("example");
    }
    Ok(values)
}

#[tokio::test]
async fn real_values_files_render_and_keep_their_meaning() -> Result<()> {
    let directory = std::env::var_os("DOVETAIL_REFERENCE_DIR").context("DOVETAIL_REFERENCE_DIR is not set")?;
    let directory = PathBuf::from(directory).join("karpenter/manifests/values");
    assert_eq!(directory.read_dir()?.count(), FILES.len());
    for version in [Version::Three, Version::Four] {
        let helm = Helm::offline(version).await?;
        for (name, unknown) in FILES {
            let values = unwrap(&std::fs::read_to_string(directory.join(name))?)?;
            let output = helm.with_chart(&["template", "dovetail"], &values).await.context(name)?;
            assert_eq!(helm::unknown_keys(&output), unknown, "{name}");

            let objects = helm::objects(&output)?;
            let deployment = objects.iter().find(|object| object["kind"] == "Deployment").context(name)?;
            for (value, field) in [
                ("/controller/resources", "/spec/containers/0/resources"),
                ("/controller/metrics/port", "/spec/containers/0/ports/0/containerPort"),
                ("/dnsPolicy", "/spec/dnsPolicy"),
                ("/nodeSelector", "/spec/nodeSelector"),
                ("/podAnnotations", "/metadata/annotations"),
                ("/serviceAccount/name", "/spec/serviceAccountName"),
                ("/tolerations", "/spec/tolerations"),
            ] {
                if let Some(given) = values.pointer(value) {
                    assert_eq!(deployment["spec"]["template"].pointer(field), Some(given), "{name}: {value}");
                }
            }
        }
    }
    Ok(())
}
