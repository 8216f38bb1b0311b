//! Starts and stops pods.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::simulation::{Write, true_condition};
use super::{Delays, Hooks, nodes};

/// When each pod, by UID, is due to start and to stop.
pub(super) struct Timers {
    delays: Delays,
    starts: HashMap<String, Instant>,
    stops: HashMap<String, Instant>,
    /// The pods that were started with their readiness delayed.
    delayed: HashSet<String>,
}

impl Timers {
    pub(super) fn new(delays: Delays) -> Self {
        Self { delays, starts: HashMap::new(), stops: HashMap::new(), delayed: HashSet::new() }
    }

    pub(super) fn next_write(
        &mut self,
        pod: &Pod,
        node_named: impl Fn(&str) -> Option<Arc<Node>>,
        hooks: &Hooks,
        now: Instant,
    ) -> Option<Write> {
        let node = node_name(pod)?;
        if let Some(grace_seconds) = pod.metadata.deletion_grace_period_seconds {
            // With no grace period left, only finalizers hold the pod.
            let grace = Duration::from_secs(grace_seconds.try_into().ok().filter(|&seconds| seconds > 0)?);
            let due = self.stops.entry(pod.uid()?).or_insert(now + self.delays.pod_stop);
            *due = (*due).min(now + grace);
            return (*due <= now).then(|| finish_deleting(pod));
        }
        let (uid, is_pending) = (pod.uid()?, phase(pod) == Some("Pending"));
        let awaits_readiness = self.delayed.contains(&uid) && is_running(pod) && !is_ready(pod);
        let node = node_named(node).filter(|node| (is_pending || awaits_readiness) && nodes::is_ready(node))?;
        let running_for =
            now.checked_duration_since(*self.starts.entry(uid.clone()).or_insert(now + self.delays.pod_start))?;
        let delay = pod.labels().get("app").and_then(|app| hooks.readiness_delays.get(app));
        if delay.is_some() {
            self.delayed.insert(uid);
        }
        let is_ready = delay.is_none_or(|delay| running_for >= *delay)
            && hooks.unready_pods.as_ref().is_none_or(|matches| !matches(&node));
        (is_pending || is_ready).then(|| start(pod, is_ready))
    }
}

/// Whether the pod runs and is not being deleted.
pub(crate) fn is_running(pod: &Pod) -> bool {
    phase(pod) == Some("Running") && pod.metadata.deletion_timestamp.is_none()
}

pub(super) fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}

fn start(pod: &Pod, is_ready: bool) -> Write {
    let now = Timestamp::now().to_string();
    let containers: Vec<_> = (pod.spec.iter().flat_map(|spec| &spec.containers))
        .map(|container| {
            json!({
                "name": container.name, "image": container.image, "imageID": "", "restartCount": 0,
                "started": true, "ready": is_ready, "state": {"running": {"startedAt": now}},
            })
        })
        .collect();
    let mut conditions = ["Initialized", "ContainersReady", "Ready"].map(true_condition);
    if !is_ready {
        conditions[1..].iter_mut().for_each(|condition| condition["status"] = json!("False"));
    }
    let status =
        json!({"phase": "Running", "startTime": now, "conditions": conditions, "containerStatuses": containers});
    Write::patch(&pod.metadata, format!("{}/status", path(pod)), json!({"status": status}))
}

fn finish_deleting(pod: &Pod) -> Write {
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.metadata.uid}});
    Write::new(&pod.metadata, Method::DELETE, path(pod), options)
}

fn path(pod: &Pod) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", pod.namespace().unwrap_or_default(), pod.name_any())
}
