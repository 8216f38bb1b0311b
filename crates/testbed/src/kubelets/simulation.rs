//! The loop that watches objects and sends writes.

use std::collections::HashMap;
use std::fmt::Debug;
use std::fs::File;
use std::io::Write as _;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use http::Method;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};
use k8s_openapi::jiff::Timestamp;
use k8s_openapi::serde::de::DeserializeOwned;
use kube::api::ObjectMeta;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Api, Client, Resource};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::nodes::Boots;
use super::{Delays, Hooks, pods, volumes};

const ROUND: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(500);
const CONCURRENT_WRITES: usize = 8;

/// One request, made because of one version of one object.
pub(super) struct Write {
    method: Method,
    path: String,
    body: Value,
    uid: String,
    version: String,
}

impl Write {
    pub(super) fn new(cause: &ObjectMeta, method: Method, path: String, body: Value) -> Self {
        let (uid, version) = (cause.uid.clone(), cause.resource_version.clone());
        Self { method, path, body, uid: uid.unwrap_or_default(), version: version.unwrap_or_default() }
    }

    /// A strategic merge that holds only if the object has not changed.
    pub(super) fn patch(object: &ObjectMeta, path: String, mut body: Value) -> Self {
        body["metadata"] = json!({"resourceVersion": object.resource_version});
        Self::new(object, Method::PATCH, path, body)
    }

    /// Succeeds too if the object has changed or gone, since the watch will then deliver that change.
    async fn send(&self, client: &Client) -> anyhow::Result<()> {
        let format = if self.method == Method::PATCH { "strategic-merge-patch+json" } else { "json" };
        let request = http::Request::builder()
            .method(&self.method)
            .uri(&self.path)
            .header(http::header::CONTENT_TYPE, format!("application/{format}"))
            .body(serde_json::to_vec(&self.body)?)?;
        match client.request_text(request).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
            result => Ok(result.map(drop)?),
        }
    }
}

pub(super) fn true_condition(kind: &str) -> Value {
    json!({"type": kind, "status": "True", "lastTransitionTime": Timestamp::now().to_string()})
}

/// Runs until the sender of `hooks` is dropped.
pub(super) async fn run(client: Client, delays: Delays, hooks: watch::Receiver<Hooks>, mut log: File) {
    let nodes = watch_all::<Node>(&client);
    let pods = watch_all::<Pod>(&client);
    let claims = watch_all::<PersistentVolumeClaim>(&client);
    let mut boots = Boots::new(delays);
    let mut timers = pods::Timers::new(delays);
    let mut versions_handled = HashMap::new();

    while hooks.has_changed().is_ok() {
        let (now, all_pods) = (Instant::now(), pods.state());
        let node_named = |name: &str| nodes.get(&ObjectRef::new(name));
        let mut writes = Vec::new();
        // Read after the nodes, so that a hook which was set before a node was created applies to it.
        let (all_nodes, hooks) = (nodes.state(), hooks.borrow().clone());
        writes.extend(all_nodes.iter().filter_map(|node| boots.next_write(node, &all_pods, &hooks, now)));
        writes.extend(all_pods.iter().filter_map(|pod| timers.next_write(pod, node_named, &hooks, now)));
        writes.extend(claims.state().iter().filter_map(|claim| volumes::provision(claim, node_named)));
        writes.retain(|write| versions_handled.get(&write.uid) != Some(&write.version));

        let send = async |write: Write| (write.send(&client).await, write);
        let mut results = stream::iter(writes).map(send).buffer_unordered(CONCURRENT_WRITES);
        let mut pause = ROUND;
        while let Some((result, write)) = results.next().await {
            if let Err(error) = result {
                writeln!(log, "{} {} {}: {error:#}", Timestamp::now(), write.method, write.path).ok();
                pause = RETRY;
            } else {
                versions_handled.insert(write.uid, write.version);
            }
        }
        tokio::time::sleep(pause).await;
    }
}

/// A copy of all objects of one kind, kept fresh in the background.
fn watch_all<K>(client: &Client) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let (store, writer) = reflector::store();
    let events = reflector::reflector(writer, watcher(Api::all(client.clone()), watcher::Config::default()));
    tokio::spawn(events.for_each(async |event| {
        if event.is_err() {
            tokio::time::sleep(RETRY).await;
        }
    }));
    store
}
