//! What the controller's account may do, as the real API server sees it.

use anyhow::Result;
use dovetail_testbed::aws::AwsOptions;
use dovetail_testbed::helm::NAMESPACE;
use dovetail_testbed::objects::{GATE, tickets};
use serde_json::{Value, json};

use crate::helm_cluster::{HelmCluster, assert_nothing_was_forbidden};

pub(crate) async fn the_default_settings_start_the_controller(cluster: &HelmCluster) -> Result<()> {
    let aws = cluster.start_aws(AwsOptions::default()).await?;
    let controller = cluster.program_of(&cluster.until_replicas(2).await?).await?.aws(&aws).start().await?;
    assert_nothing_was_forbidden(&controller)?;
    for action in [["get", "secrets"], ["create", "pods"], ["create", "nodes"], ["delete", "nodepools.karpenter.sh"]] {
        assert!(
            !cluster.may(NAMESPACE, "dovetail", &[&action[..], &["--all-namespaces"]].concat()).await?,
            "{action:?}"
        );
    }
    for (lease, is_ours) in [("leases/karpenter-leader-election", true), ("leases/kube-scheduler", false)] {
        assert_eq!(cluster.may(NAMESPACE, "dovetail", &["update", lease, "--namespace=kube-system"]).await?, is_ours);
    }
    Ok(())
}

fn add(path: &str, value: Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

fn tolerate(toleration: Value) -> Value {
    add("/spec/tolerations/-", toleration)
}

fn ticket(claim: &str) -> Value {
    tolerate(json!({"key": GATE, "operator": "Equal", "value": claim, "effect": "NoSchedule"}))
}

/// Patches the pod `web`, as the controller.
async fn patch(cluster: &HelmCluster, operations: &[Value]) -> Result<String> {
    let (user, patch) = ("--as=system:serviceaccount:kube-system:dovetail", json!(operations).to_string());
    cluster.kubectl(&["patch", "pod", "web", user, "--type=json", "--patch", &patch]).await
}

pub(crate) async fn only_tickets_pass_the_policy(cluster: &HelmCluster) -> Result<()> {
    cluster.kubectl(&["run", "web", "--image=web", "--annotations=owner=shop"]).await?;
    for change in [
        add("/spec/containers/0/image", json!("other")),
        add("/spec/activeDeadlineSeconds", json!(1)),
        add("/metadata/labels/run", json!("other")),
        add("/metadata/finalizers", json!(["example.com/hold"])),
        json!({"op": "remove", "path": "/metadata/annotations"}),
        add("/spec/tolerations/0/tolerationSeconds", json!(1)),
        tolerate(json!({"operator": "Exists"})),
        tolerate(json!({"key": "gpu", "operator": "Equal", "value": "a", "effect": "NoSchedule"})),
        tolerate(json!({"key": GATE, "operator": "Exists", "effect": "NoSchedule"})),
        tolerate(json!({"key": GATE, "operator": "Equal", "value": "a", "effect": "NoExecute"})),
    ] {
        let answer = format!("{:?}", patch(cluster, &[ticket("beside"), change.clone()]).await);
        assert!(answer.contains("Dovetail may only add"), "{change}: {answer}");
    }
    patch(cluster, &[ticket("first")]).await?;
    patch(cluster, &[ticket("second")]).await?;
    assert_eq!(tickets(&cluster.get("pods", "web").await?), ["first", "second"]);
    // The policy does not apply to other users.
    cluster.kubectl(&["label", "pod", "web", "tier=front"]).await.map(drop)
}

pub(crate) async fn without_steering_no_pod_may_be_patched(cluster: &HelmCluster) -> Result<()> {
    cluster.upgrade(&[], json!({"settings": {"steering": false}})).await?;
    cluster
        .until("the right to go", async || Ok(!cluster.may(NAMESPACE, "dovetail", &["patch", "pods"]).await?))
        .await?;
    let policy = ["get", "validatingadmissionpolicy", "dovetail-tickets", "--ignore-not-found"];
    assert_eq!(cluster.kubectl(&policy).await?, "");
    Ok(())
}
