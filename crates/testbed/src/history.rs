//! What happened to an app's pods. It is read from a watch, so it misses no moment.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::objects::{REPARENTED, is_serving};
use crate::{PATIENCE, Testbed};

#[derive(Debug, Clone, Default)]
pub struct History {
    /// The fewest pods that were Ready and not terminating at any one time.
    pub fewest_serving: usize,
    /// The name of each pod that existed.
    pub pods: BTreeSet<String>,
    pub reparented: BTreeSet<String>,
    /// Each pod that exists, with its `resourceVersion` and whether it serves.
    present: BTreeMap<String, (Option<String>, bool)>,
}

impl History {
    fn apply(&mut self, pod: &Pod) {
        self.pods.insert(pod.name_any());
        self.reparented.extend(pod.annotations().get(REPARENTED).map(|_| pod.name_any()));
        self.present.insert(pod.name_any(), (pod.resource_version(), is_serving(&json!(pod))));
    }

    fn serving(&self) -> usize {
        self.present.values().filter(|(_, serves)| *serves).count()
    }
}

/// Records a [`History`] until it is dropped.
pub struct Recorder<'a> {
    testbed: &'a Testbed,
    selector: String,
    history: watch::Receiver<History>,
    task: JoinHandle<Result<()>>,
}

impl<'a> Recorder<'a> {
    /// Follows the pods with the label `app=APP` from now on.
    pub async fn start(testbed: &'a Testbed, app: &str) -> Result<Self> {
        let (api, selector) = (Api::<Pod>::all(testbed.client()), format!("app={app}"));
        let list = api.list(&ListParams::default().labels(&selector)).await?;
        let mut first = History::default();
        list.items.iter().for_each(|pod| first.apply(pod));
        first.fewest_serving = first.serving();
        let version = list.metadata.resource_version.context("the list has no resourceVersion")?;
        let (sender, history) = watch::channel(first);
        let task = tokio::spawn(follow(api, WatchParams::default().labels(&selector), version, sender));
        Ok(Self { testbed, selector, history, task })
    }

    /// Waits for the watch to catch up with the API server.
    pub async fn history(&self) -> Result<History> {
        let has_caught_up = async || {
            let pods = self.testbed.pods(&self.selector).await?;
            self.history.has_changed().context("the watch has failed")?;
            let present = &self.history.borrow().present;
            let is_current = |pod: &Pod| present.get(&pod.name_any()).is_some_and(|it| it.0 == pod.resource_version());
            Ok(pods.len() == present.len() && pods.iter().all(is_current))
        };
        self.testbed.wait_for("the watch of pods to catch up", PATIENCE, has_caught_up).await?;
        Ok(self.history.borrow().clone())
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// It never lists again, since that could skip an outage.
async fn follow(
    api: Api<Pod>,
    params: WatchParams,
    mut version: String,
    history: watch::Sender<History>,
) -> Result<()> {
    loop {
        let mut events = std::pin::pin!(api.watch(&params, &version).await?);
        while let Some(event) = events.try_next().await? {
            let (pod, exists) = match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => (pod, true),
                WatchEvent::Deleted(pod) => (pod, false),
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(status) => bail!("{status:?}"),
            };
            version = pod.resource_version().unwrap_or_default();
            history.send_modify(|history| {
                history.apply(&pod);
                if !exists {
                    history.present.remove(&pod.name_any());
                }
                history.fewest_serving = history.fewest_serving.min(history.serving());
            });
        }
    }
}
