//! `dovetail explain` on a live cluster.

use std::process::Command;

use anyhow::{Result, ensure};
use dovetail_testbed::{Components, Testbed};
use serde_json::Value;

const POD: &str = "
apiVersion: v1
kind: ServiceAccount
metadata: {name: reader, namespace: default}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: ServiceAccount, name: reader, namespace: default}]
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: default}
spec:
  serviceAccountName: reader
  containers: [{name: main, image: pause, resources: {limits: {cpu: 3}}}]
";
const UNSCHEDULABLE: &str =
    r#"{"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}}"#;

fn dovetail(arguments: &[&str]) -> Result<String> {
    let output = Command::new(env!("CARGO_BIN_EXE_dovetail")).args(arguments).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[tokio::test]
async fn explains_with_no_right_but_to_read() -> Result<()> {
    let testbed = Testbed::start(Components::ApiServer).await?;
    testbed.install_crds(&dovetail(&["crds"])?).await?;
    testbed.apply(include_str!("../../../../examples/pool.yaml")).await?;
    testbed.apply(POD).await?;
    let kubeconfig = format!("--kubeconfig={}", testbed.kubeconfig_for("default", "reader").await?.display());
    let explain = |kind, name| -> Result<Value> {
        Ok(serde_json::from_str(&dovetail(&["explain", kind, name, &kubeconfig, "-o", "json"])?)?)
    };

    assert_eq!(explain("pod", "default/web")?["outcome"], "needsNoNode");
    testbed.kubectl(&["patch", "pod", "web", "--subresource=status", "--patch", UNSCHEDULABLE]).await?;
    assert_eq!(explain("pod", "default/web")?["newNode"]["instanceType"], "c-4x-amd64-linux");
    assert_eq!(explain("nodepool", "default")?["instanceTypes"][0]["name"], "c-1x-amd64-linux");
    Ok(())
}
