//! A running fleet, as its objects.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::types::{Types, ZONE};
use crate::workload::{App, HOST, Rule, claim_spec};

pub(crate) const LONG_AGO: &str = "2026-01-01T00:00:00Z";

/// A new node of a plan.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Machine {
    pub(crate) name: String,
    instance_type: String,
    zone: String,
    pods: Vec<String>,
}

pub(crate) fn by_name(apps: &[App]) -> BTreeMap<&str, &App> {
    apps.iter().map(|app| (app.name.as_str(), app)).collect()
}

impl Machine {
    /// The machine's pods, by app and ordinal, less those that the app no longer wants.
    pub(crate) fn tenants<'a>(&self, apps: &BTreeMap<&str, &'a App>) -> impl Iterator<Item = (&'a App, usize)> {
        self.pods.iter().filter_map(|pod| {
            let (app, ordinal) = pod.strip_prefix("default/")?.rsplit_once('-')?;
            Some((*apps.get(app)?, ordinal.parse().ok()?)).filter(|(app, ordinal)| *ordinal < app.replicas)
        })
    }

    /// The machine's Node and NodeClaim.
    pub(crate) fn objects(&self, types: &Types) -> [Value; 2] {
        let Self { name, instance_type, zone, .. } = self;
        let labels = json!({
            "karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": "on-demand",
            "karpenter.kwok.sh/kwoknodeclass": "default", "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": instance_type, ZONE: zone,
        });
        let metadata = |kind: &str| {
            json!({
                "name": name, "uid": format!("{:0>36}", format!("{kind}-{name}")), "labels": labels,
                "creationTimestamp": LONG_AGO, "finalizers": ["karpenter.sh/termination"],
            })
        };
        let (size, id) = (&types.sizes[instance_type], format!("kwok://{name}"));
        let mut node = json!({
            "apiVersion": "v1", "kind": "Node", "metadata": metadata("node"), "spec": {"providerID": id},
            "status": {"capacity": size, "allocatable": size, "conditions": conditions(&["Ready"])},
        });
        let joined = json!({HOST: name, "karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"});
        json_patch::merge(&mut node["metadata"]["labels"], &joined);
        let claim = json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": metadata("claim"), "spec": claim_spec(),
            "status": {
                "capacity": size, "allocatable": size, "providerID": id, "nodeName": name, "lastPodEventTime": LONG_AGO,
                "conditions": conditions(&["Launched", "Registered", "Initialized", "Ready", "Consolidatable"]),
            },
        });
        [node, claim]
    }
}

pub(crate) fn running_pod(app: &App, name: &str, node: &str) -> Value {
    let kind = if app.rule == Rule::EveryNode { "DaemonSet" } else { "ReplicaSet" };
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": app.name, "uid": app.name, "controller": true});
    let mut pod = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": app.pod_spec(),
        "metadata": {
            "namespace": "default", "name": name, "uid": format!("uid-of-{name}"), "creationTimestamp": LONG_AGO,
            "labels": {"app": app.name}, "ownerReferences": [owner],
        },
        "status": {"phase": "Running", "startTime": LONG_AGO, "conditions": conditions(&["PodScheduled", "Ready"])},
    });
    pod["spec"]["nodeName"] = node.into();
    pod
}

pub(crate) fn conditions(kinds: &[&str]) -> Value {
    let holds =
        |kind| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": LONG_AGO});
    kinds.iter().map(holds).collect()
}
