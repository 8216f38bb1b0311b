//! Brings nodes up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::simulation::{Write, true_condition};
use super::{Delays, DevicePlugin, Hooks, pods};

/// The API server puts this taint on every new Node.
const NOT_READY: &str = "node.kubernetes.io/not-ready";

enum Boot {
    Due(Instant),
    /// A node turns Ready only once, so that a test can make it unhealthy afterwards.
    Done,
}

pub(super) struct Boots {
    delays: Delays,
    random: ChaCha8Rng,
    by_uid: HashMap<String, Boot>,
}

impl Boots {
    pub(super) fn new(delays: Delays) -> Self {
        Self { delays, random: ChaCha8Rng::seed_from_u64(delays.seed), by_uid: HashMap::new() }
    }

    pub(super) fn next_write(&mut self, node: &Node, pods: &[Arc<Pod>], hooks: &Hooks, now: Instant) -> Option<Write> {
        let boot = self.by_uid.entry(node.uid()?).or_insert_with(|| {
            Boot::Due(now + self.delays.node_ready + self.delays.node_ready_jitter.mul_f64(self.random.random()))
        });
        if let Some(write) = hooks.device_plugins.iter().find_map(|plugin| report_devices(node, plugin, pods)) {
            return Some(write);
        }
        if is_ready(node) {
            *boot = Boot::Done;
            return lift_not_ready_taint(node);
        }
        let is_due = matches!(*boot, Boot::Due(time) if time <= now);
        let is_stalled = hooks.unready_nodes.as_ref().is_some_and(|stalled| stalled(node));
        (is_due && !is_stalled)
            .then(|| patch_status(node, json!({"phase": "Running", "conditions": [true_condition("Ready")]})))
    }
}

pub(super) fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn lift_not_ready_taint(node: &Node) -> Option<Write> {
    let taints = node.spec.as_ref()?.taints.as_ref()?;
    let kept: Vec<_> = taints.iter().filter(|taint| taint.key != NOT_READY).collect();
    (kept.len() < taints.len()).then(|| Write::patch(&node.metadata, path(node), json!({"spec": {"taints": kept}})))
}

fn report_devices(node: &Node, plugin: &DevicePlugin, pods: &[Arc<Pod>]) -> Option<Write> {
    let (key, value) = &plugin.pod_label;
    let plugin_runs = pods.iter().any(|pod| {
        pods::node_name(pod) == node.metadata.name.as_deref()
            && pod.labels().get(key) == Some(value)
            && pods::is_running(pod)
    });
    let count = if plugin_runs { plugin.count } else { 0 }.to_string();
    let reported = node.status.as_ref().and_then(|status| status.allocatable.as_ref()?.get(&plugin.resource));
    (reported.map_or("0", |quantity| &quantity.0) != count).then(|| {
        let devices = json!({&plugin.resource: count});
        patch_status(node, json!({"capacity": devices, "allocatable": devices}))
    })
}

fn patch_status(node: &Node, status: Value) -> Write {
    Write::patch(&node.metadata, format!("{}/status", path(node)), json!({"status": status}))
}

fn path(node: &Node) -> String {
    format!("/api/v1/nodes/{}", node.name_any())
}
