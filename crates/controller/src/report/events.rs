//! Kubernetes events. They have queues and rates of their own, so they never delay a write.

use std::num::NonZeroU32;

use dovetail_model::Timestamp;
use dovetail_reconciler::{Decision, DecisionKind, Severity};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::Method;
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::mpsc::{self, Receiver, Sender};

use super::repeats::Occurrence;
use crate::api::{self, Resource};
use crate::error::explain;
use crate::leadership::LeaderGuard;
use crate::writes::bodies::time;

/// Dashboards and alerts select events by Karpenter's name.
const SOURCE: &str = "karpenter";
const QUEUE_LENGTH: usize = 1000;
const RATE: Quota = quota(25, 100);
/// A scale-up nominates thousands of pods at once, and each such event says little.
const NOMINATION_RATE: Quota = quota(5, 50);
const LONGEST_NAME_PREFIX: usize = 230;

const fn quota(per_second: u32, burst: u32) -> Quota {
    Quota::per_second(NonZeroU32::new(per_second).unwrap()).allow_burst(NonZeroU32::new(burst).unwrap())
}

pub(crate) struct Events {
    about_pods: Sender<Event>,
    /// These go first, so that many events about pods cannot delay those about nodes.
    about_others: Sender<Event>,
    nominations: DefaultDirectRateLimiter,
}

struct Event {
    resource: Resource,
    decision: Decision,
    message: String,
    occurrence: Occurrence,
    time: Timestamp,
}

impl Events {
    pub(crate) fn start(client: Client, guard: LeaderGuard) -> Self {
        let (about_pods, pods) = mpsc::channel(QUEUE_LENGTH);
        let (about_others, others) = mpsc::channel(QUEUE_LENGTH);
        tokio::spawn(guard.run(send_all(client, others, pods)));
        Self { about_pods, about_others, nominations: RateLimiter::direct(NOMINATION_RATE) }
    }

    /// False if the decision has an event, and there was no room for it.
    pub(super) fn publish(
        &self,
        resource: Resource,
        decision: &Decision,
        message: String,
        occurrence: Occurrence,
    ) -> bool {
        if decision.what.event_reason().is_none() {
            return true;
        }
        if matches!(decision.what, DecisionKind::Nominated { .. }) && self.nominations.check().is_err() {
            return false;
        }
        let queue = if decision.pod().is_some() { &self.about_pods } else { &self.about_others };
        queue
            .try_send(Event { resource, decision: decision.clone(), message, occurrence, time: Timestamp::now() })
            .is_ok()
    }
}

async fn send_all(client: Client, mut first: Receiver<Event>, mut second: Receiver<Event>) {
    let limiter = RateLimiter::direct(RATE);
    loop {
        limiter.until_ready().await;
        let event = tokio::select! {
            biased;
            Some(event) = first.recv() => event,
            Some(event) = second.recv() => event,
            else => return,
        };
        if let Err(error) = event.send(&client).await {
            tracing::debug!(object = %event.decision.object, error = explain(&error), "an event could not be recorded");
        }
    }
}

impl Event {
    /// A repeat raises the count of the first event, unless that has expired.
    async fn send(&self, client: &Client) -> kube::Result<String> {
        let id = &self.decision.object.id;
        let namespace = if id.namespace.is_empty() { "default" } else { &id.namespace };
        let path = format!("/api/v1/namespaces/{namespace}/events");
        let prefix = id.name[..id.name.floor_char_boundary(LONGEST_NAME_PREFIX)].trim_end_matches(['-', '.']);
        let name = format!("{prefix}.{:016x}", self.occurrence.id);
        if self.occurrence.count > 1 {
            let patch = json!({"count": self.occurrence.count, "lastTimestamp": time(self.time)});
            match api::send(client, Method::PATCH, &format!("{path}/{name}"), "merge-patch+json", &patch).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                result => return result,
            }
        }
        api::send(client, Method::POST, &path, "json", &self.body(&name)).await
    }

    fn body(&self, name: &str) -> Value {
        let Decision { object, uid, what } = &self.decision;
        json!({
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": self.resource.api_version(),
                "kind": self.resource.kind_name,
                "namespace": object.id.namespace,
                "name": object.id.name,
                "uid": uid,
            },
            "type": if what.severity() == Severity::Warning { "Warning" } else { "Normal" },
            "reason": what.event_reason(),
            "message": self.message,
            "source": {"component": SOURCE},
            "reportingComponent": SOURCE,
            "count": self.occurrence.count,
            "firstTimestamp": time(self.time),
            "lastTimestamp": time(self.time),
        })
    }
}
