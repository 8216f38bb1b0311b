//! A testbed with Helm, for the release `dovetail`.

use std::ops::Deref;
use std::path::PathBuf;

use anyhow::{Context, Result};
use dovetail_testbed::helm::{Helm, NAMESPACE, Version};
use dovetail_testbed::{Options, Program, ProgramBuilder, Testbed};
use serde_json::{Value, json};

use crate::stage::manifests::with;
use crate::stage::{DOVETAIL, Stage, ZONE, items, text};

pub(crate) const REPLICAS: &str = "app.kubernetes.io/name=dovetail";

pub(crate) struct Cluster {
    pub(crate) helm: Helm,
    stage: Stage,
}

impl Deref for Cluster {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl Cluster {
    /// It has no CRD and no node, and the release must meet the restricted Pod Security Standard.
    pub(crate) async fn start(version: Version) -> Result<Self> {
        let stage = Stage::on(Testbed::start(Options::default()).await?).await?;
        stage.kubectl(&["label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted"]).await?;
        Ok(Self { helm: Helm::on(&stage, version).await?, stage })
    }

    /// Installs or upgrades the release, and returns its notes.
    pub(crate) async fn upgrade(&self, flags: &[&str], values: Value) -> Result<String> {
        let values = with(values, "settings/clusterName", json!("testbed"));
        self.helm.with_chart(&[&["upgrade", "--install", "dovetail", "--timeout=3m"], flags].concat(), &values).await
    }

    /// A node that Dovetail did not launch.
    pub(crate) async fn add_node(&self, name: &str, zone: &str) -> Result<()> {
        let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", ZONE: zone});
        let room = json!({"cpu": "4", "memory": "16Gi", "pods": "20"});
        let node = json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
            "spec": {"taints": [{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]},
            "status": {"capacity": room, "allocatable": room},
        });
        self.kubectl_with_input(&["create", "--filename=-"], &node.to_string()).await.map(drop)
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

    /// No container runs on the testbed, so this is the real binary with the pod's arguments, variables and account.
    pub(crate) async fn play(&self, pod: &Value) -> Result<ProgramBuilder> {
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

    /// Whether a service account may do something, such as `["patch", "pods"]`.
    pub(crate) async fn may(&self, account: &str, action: &[&str]) -> Result<bool> {
        let user = format!("--as=system:serviceaccount:{NAMESPACE}:{account}");
        match self.kubectl(&[&["auth", "can-i", "--quiet", &user], action].concat()).await {
            Ok(_) => Ok(true),
            // A no is a failure with no message.
            Err(error) if error.to_string().ends_with(": ") => Ok(false),
            Err(error) => Err(error),
        }
    }
}

/// Fails if the API server has refused the controller anything.
pub(crate) fn assert_nothing_was_forbidden(controller: &Program) -> Result<()> {
    let log = controller.log()?;
    assert!(!log.contains("forbidden"), "{log}");
    Ok(())
}
