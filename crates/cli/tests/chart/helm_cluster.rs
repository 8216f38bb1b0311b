//! A testbed with Helm, for the release `dovetail`.

use std::ops::Deref;
use std::path::PathBuf;

use anyhow::{Context, Result};
use dovetail_testbed::helm::{Helm, NAMESPACE, Version};
use dovetail_testbed::manifests::with;
use dovetail_testbed::objects::{ZONE, has_taint, items, text};
use dovetail_testbed::{Options, Program, ProgramBuilder, TestCluster, Testbed};
use serde_json::{Value, json};

use crate::DOVETAIL;

pub(crate) const REPLICAS: &str = "app.kubernetes.io/name=dovetail";

pub(crate) struct HelmCluster {
    pub(crate) helm: Helm,
    cluster: TestCluster,
}

impl Deref for HelmCluster {
    type Target = TestCluster;

    fn deref(&self) -> &TestCluster {
        &self.cluster
    }
}

impl HelmCluster {
    /// The cluster has no CRD and no node, and the release must meet the restricted Pod Security Standard.
    pub(crate) async fn start(version: Version) -> Result<Self> {
        let cluster = TestCluster::on(DOVETAIL, Testbed::start(Options::default()).await?).await?;
        cluster.kubectl(&["label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted"]).await?;
        Ok(Self { helm: Helm::on(&cluster, version).await?, cluster })
    }

    /// Installs or upgrades the release, and returns its notes.
    pub(crate) async fn upgrade(&self, flags: &[&str], values: Value) -> Result<String> {
        let values = with(values, "settings/clusterName", json!("testbed"));
        self.helm.with_chart(&[&["upgrade", "--install", "dovetail", "--timeout=3m"], flags].concat(), &values).await
    }

    /// Adds a node that Dovetail did not launch, and waits until pods can be bound to it.
    pub(crate) async fn add_node(&self, name: &str, zone: &str) -> Result<()> {
        self.add_labelled_node(name, json!({ZONE: zone})).await
    }

    /// The node has its labels from the start. The scheduler could bind a pod before a later label arrived.
    pub(crate) async fn add_labelled_node(&self, name: &str, mut labels: Value) -> Result<()> {
        labels["kubernetes.io/hostname"] = json!(name);
        labels["kubernetes.io/os"] = json!("linux");
        let room = json!({"cpu": "4", "memory": "16Gi", "pods": "20"});
        let node = json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
            "spec": {"taints": [{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]},
            "status": {"capacity": room, "allocatable": room},
        });
        self.kubectl_with_input(&["create", "--filename=-"], &node.to_string()).await?;
        let is_ready = async || Ok(!has_taint(&self.get("nodes", name).await?, "node.kubernetes.io/not-ready"));
        self.until(&format!("node {name} to be Ready"), is_ready).await
    }

    /// Waits until this many replicas run and no other exists, and returns one.
    pub(crate) async fn until_replicas(&self, count: usize) -> Result<Value> {
        self.until(&format!("just {count} replicas"), async || {
            Ok([self.pods(REPLICAS).await?.len(), self.running_pods(REPLICAS).await?.len()] == [count; 2])
        })
        .await?;
        Ok(self.list("pods", REPLICAS).await?.pop().unwrap_or_default())
    }

    pub(crate) async fn account_of(&self, pod: &Value) -> Result<PathBuf> {
        self.kubeconfig_for(NAMESPACE, text(&pod["spec"]["serviceAccountName"])).await
    }

    /// No container runs on the testbed, so this returns the real binary with the pod's arguments, variables and account.
    pub(crate) async fn program_of(&self, pod: &Value) -> Result<ProgramBuilder> {
        let container = &pod["spec"]["containers"][0];
        let program = self.program(DOVETAIL).args(items(&container["args"]).iter().map(text));
        let mut program = program.env("KUBECONFIG", self.account_of(pod).await?);
        program = program.env("DISABLE_LEADER_ELECTION", "false").env("LEADER_ELECTION_NAMESPACE", NAMESPACE);
        // The testbed picks free ports.
        for variable in items(&container["env"]).iter().filter(|each| !text(&each["name"]).ends_with("_PORT")) {
            program = program.env(text(&variable["name"]), variable["value"].as_str().context("a value is no text")?);
        }
        Ok(program)
    }
}

/// Fails if the API server has refused the controller anything.
pub(crate) fn assert_nothing_was_forbidden(controller: &Program) -> Result<()> {
    let log = controller.log()?;
    assert!(!log.contains("forbidden"), "{log}");
    Ok(())
}
