//! `dovetail explain` and `dovetail plan` on a live cluster.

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
    testbed.wait_for_right("default", "reader", "list", "pods").await?;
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

/// A node of 16 CPUs, which the pod `web` hardly uses.
const OVERSIZED: &str = "
apiVersion: v1
kind: Node
metadata:
  name: large
  labels:
    karpenter.sh/initialized: 'true'
    karpenter.sh/capacity-type: on-demand
    node.kubernetes.io/instance-type: c-16x-amd64-linux
    topology.kubernetes.io/zone: test-zone-a
spec: {providerID: 'kwok://large'}
status:
  capacity: {cpu: 16, memory: 32Gi, pods: 110}
  conditions: [{type: Ready, status: 'True'}]
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: large
  labels:
    karpenter.sh/nodepool: default
    karpenter.sh/capacity-type: on-demand
    kubernetes.io/arch: amd64
    kubernetes.io/os: linux
spec: {requirements: [], nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}}
";
const EC2_POOL: &str = "
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata: {name: default}
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{id: subnet-1}]
  securityGroupSelectorTerms: [{id: sg-1}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec: {template: {spec: {requirements: [], nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}}}}
";
const EC2_TYPES: &str = r#"[{"name": "c-16x-amd64-linux", "architecture": "amd64", "operatingSystems": ["linux"],
    "resources": {"cpu": "16", "memory": "32Gi"},
    "offerings": [{"Price": 0.5, "Requirements": [
        {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["test-zone-a"]},
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}]}]}]"#;
const LAUNCHED: &str = r#"{"status": {"providerID": "kwok://large", "lastPodEventTime": "2020-01-01T00:00:00Z"}}"#;
const READY: &str = r#"{"status": {"conditions": [{"type": "Ready", "status": "True", "reason": "Ready",
    "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}"#;

#[tokio::test]
async fn plans_the_current_context_with_no_right_but_to_read() -> Result<()> {
    let testbed = Testbed::start(Components::ApiServer).await?;
    let set_status = async |object, status| {
        testbed.kubectl(&["patch", object, "--subresource=status", "--type=merge", "--patch", status]).await
    };
    testbed.install_crds(&dovetail(&["crds"])?).await?;
    testbed.apply(include_str!("../../../../examples/pool.yaml")).await?;
    testbed.apply(OVERSIZED).await?;
    let owned =
        "name: web, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: '1', controller: true}],";
    let running = POD.replace("  serviceAccountName", "  nodeName: large\n  serviceAccountName");
    testbed.apply(&running.replace("name: web,", owned)).await?;
    set_status("nodeclaim/large", LAUNCHED).await?;
    testbed.wait_for_right("default", "reader", "list", "pods").await?;
    let kubeconfig = testbed.kubeconfig_for("default", "reader").await?;
    let run = |arguments: &[&str]| -> Result<Value> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dovetail"));
        let output = command.env("KUBECONFIG", &kubeconfig).args(arguments).args(["-o", "json"]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(serde_json::from_slice(&output.stdout)?)
    };

    let plan = run(&["plan"])?;
    assert_eq!([&plan["removedNodes"][0]["name"], &plan["newNodes"][0]["instanceType"]], ["large", "c-4x-amd64-linux"]);
    assert_eq!(run(&["explain", "node", "large"])?["outcome"], "removed");

    // With an administrator's rights, a write would go through.
    let kinds = "nodepools,kwoknodeclasses,nodeclaims,disruptionpolicies,nodes,pods,daemonsets,deployments";
    let list =
        ["get", kinds, "-A", "-o", "jsonpath={range .items[*]}{.metadata.uid}={.metadata.resourceVersion} {end}"];
    let versions = testbed.kubectl(&list).await?;
    let file = testbed.directory().join("edit.yaml");
    let preview = |edit: &str| -> Result<_> {
        std::fs::write(&file, edit)?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_dovetail"));
        command.env("KUBECONFIG", testbed.kubeconfig()).args(["plan", "--exit-code", "--apply"]).arg(&file);
        let output = command.output()?;
        Ok((output.status.code(), String::from_utf8([output.stdout, output.stderr].concat())?))
    };
    let saved = testbed.kubectl(&["get", "nodepools,kwoknodeclasses", "-o", "yaml"]).await?;
    let (code, said) = preview(&saved)?;
    assert!(code == Some(0) && said.contains("would replace no node") && !said.contains("warning"), "{said}");
    let edited = saved.replace("\n    template:\n", "\n    template:\n      metadata: {labels: {team: a}}\n");
    let (code, said) = preview(&format!("{edited}\n---\n{}", include_str!("../../../../examples/workloads.yaml")))?;
    assert!(code == Some(2) && said.contains("NodePool default changed spec.template.metadata.labels"), "{said}");
    let (code, said) = preview(&saved.replace("\n    template:\n", "\n    replicas: 1\n    template:\n"))?;
    assert!(code == Some(1) && said.contains("replicas cannot be added"), "{said}");
    assert_eq!(testbed.kubectl(&list).await?, versions);

    // The same node in a cluster on EC2, which has no CRD of KWOK's and so grants no right to it.
    testbed
        .kubectl(&["delete", "nodeclaim/large", "nodepool/default", "crd/kwoknodeclasses.karpenter.kwok.sh"])
        .await?;
    let groups = "['', apps, policy, storage.k8s.io, node.k8s.io, karpenter.sh, karpenter.k8s.aws]";
    let role = POD.split("---").nth(1).unwrap_or_default();
    testbed.apply(&role.replace("apiGroups: ['*']", &format!("apiGroups: {groups}"))).await?;
    testbed.apply(EC2_POOL).await?;
    testbed.apply(&OVERSIZED.replace("karpenter.kwok.sh, kind: KWOK", "karpenter.k8s.aws, kind: EC2")).await?;
    set_status("nodeclaim/large", LAUNCHED).await?;
    set_status("ec2nodeclass/default", READY).await?;
    let of_snapshot = run(&["explain", "nodepool", "default"])?;
    assert!(of_snapshot["instanceTypesOfClass"].as_u64() > Some(1000), "{of_snapshot}");
    assert!(
        of_snapshot["assumptions"].to_string().contains("zone test-zone-a (which the input names)"),
        "{of_snapshot}"
    );
    let types = testbed.directory().join("types.json");
    std::fs::write(&types, EC2_TYPES)?;
    assert_eq!(run(&["plan", &format!("--instance-types={}", types.display())])?["today"]["costPerHour"], 0.5);
    Ok(())
}
