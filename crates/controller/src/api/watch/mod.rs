//! Watches, each of which starts with a list.
//!
//! kube's own watcher is not used because it does not say whether it is connected, and nothing may be decided while one
//! watch lags behind the others. Objects are passed on as JSON text, so one that cannot be parsed never breaks a
//! stream.

#[cfg(test)]
mod tests;

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::Client;
use kube::api::{WatchEvent, WatchParams};
use kube::core::{Request, Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc::Sender;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::connection::within_timeout;
use super::list::{ListMeta, Pages};
use super::{Resource, Unavailable, installed};
use crate::error::{Error, explain};

/// How long a kind counts as connected between two watches.
const LONGEST_GAP: Duration = Duration::from_secs(1);
/// The API server ends each watch after this long. A connection that stays silent for longer is dead.
const WATCH_SECONDS: u32 = 120;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Between two tries of a kind that most clusters will never serve.
const ABSENT_KIND_PAUSE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(crate) enum Update {
    /// A list begins. Its objects follow as `Applied`.
    Listing,
    /// The list is complete: what was known before it began, and was not in it, is gone.
    Listed,
    /// The kind is optional, and listing it is forbidden. This applies until the next `Listed`.
    Forbidden(String),
    /// The kind's CRD. It comes before each object that has fields which Dovetail does not know.
    Crd(serde_json::Value),
    Applied(Box<RawValue>),
    Deleted(Box<RawValue>),
    /// The watch is open, so changes arrive as they happen.
    Connected,
    Disconnected,
}

/// The running watches, one for each kind. Dropping this stops them.
#[derive(Default)]
pub(crate) struct Watches(JoinSet<Result<(), Error>>);

impl Watches {
    /// Runs [`follow`] in a task of its own.
    pub(crate) fn start<T: From<(Resource, Update)> + Send + 'static>(
        &mut self,
        client: Client,
        resource: Resource,
        updates: Sender<T>,
        reconnect: impl Future<Output = ()> + Send + 'static,
    ) {
        self.0.spawn(follow(client, resource, updates, reconnect));
    }

    /// Waits until a watch fails in a way that no retry can fix.
    pub(crate) async fn failure(&mut self) -> Error {
        loop {
            match self.0.join_next().await {
                Some(Ok(Ok(()))) => {}
                Some(Ok(Err(error))) => return error,
                Some(Err(panic)) => return Error::Stopped(panic.to_string()),
                None => return pending().await,
            }
        }
    }
}

/// Sends every object of one kind, and then every change, until the receiver is dropped.
///
/// When `reconnect` completes, the watch resumes on a new connection, in case the old one has died silently.
///
/// Fails if etcd has been restored from a backup. The cached objects would then look newer than the restored ones, so
/// the caller must discard its cache.
async fn follow<T: From<(Resource, Update)>>(
    client: Client,
    resource: Resource,
    updates: Sender<T>,
    reconnect: impl Future<Output = ()>,
) -> Result<(), Error> {
    let mut reconnect = pin!(futures::FutureExt::fuse(reconnect));
    let mut watcher = Watcher { client, resource, updates, version: None, latest: None, unavailable: None };
    let mut pause = SHORTEST_PAUSE;
    while !watcher.updates.is_closed() {
        let began = Instant::now();
        let result = match watcher.detect_restore().await {
            Ok(Some((latest, current))) => {
                watcher.send(Update::Disconnected).await;
                return Err(Error::EtcdRestored { resource: resource.to_string(), latest, current });
            }
            Ok(None) => tokio::select! {
                biased;
                () = &mut reconnect => continue,
                result = watcher.catch_up_and_watch() => result,
            },
            Err(error) => Err(error),
        };
        if result.is_ok() && began.elapsed() > LONGEST_PAUSE {
            pause = SHORTEST_PAUSE;
            continue;
        }
        if let Err(error) = &result
            && let Some(unavailable) = Unavailable::diagnose(&watcher.client, resource, error).await
        {
            watcher.report_unavailable(unavailable).await;
            let pause = if resource.is_often_absent() { ABSENT_KIND_PAUSE } else { LONGEST_PAUSE };
            tokio::time::timeout(pause, &mut reconnect).await.ok();
            continue;
        }
        watcher.send(Update::Disconnected).await;
        match result {
            Err(kube::Error::Api(status)) if needs_relist(&status) => {
                watcher.version = None;
                pause = SHORTEST_PAUSE;
            }
            // The API server answers 429 while it fills its cache, at its start or after a CRD is installed.
            Err(kube::Error::Api(status)) if status.code == 429 => tracing::debug!(%resource, "a watch must wait"),
            Err(error) => tracing::warn!(%resource, error = explain(&error), "a watch failed, and will be retried"),
            Ok(()) => {}
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    Ok(())
}

/// Whether the watch's `resourceVersion` is too old for the server, or too new for its cache.
fn needs_relist(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 410 || causes.any(|cause| cause.reason == "ResourceVersionTooLarge")
}

struct Watcher<T> {
    client: Client,
    resource: Resource,
    updates: Sender<T>,
    /// The `resourceVersion` up to which every change has been sent. With `None`, the next try starts with a list.
    version: Option<String>,
    /// The latest `resourceVersion` seen. Unlike `version`, it is kept when a relist is needed.
    latest: Option<u64>,
    /// Why the kind was unavailable at the last try, if it was.
    unavailable: Option<Unavailable>,
}

impl<T: From<(Resource, Update)>> Watcher<T> {
    /// Detects a restore of etcd. If the server's current version is below the latest one seen, returns both.
    ///
    /// Only a list with no `resourceVersion` can show this, since it is a consistent read. A watch from a future
    /// version is accepted and stays silent, and a lagging cache can reject a valid version as too large.
    async fn detect_restore(&self) -> kube::Result<Option<(u64, u64)>> {
        let Some(latest) = self.latest else { return Ok(None) };
        let page = self.between_watches(Pages::first_only(self.resource).next(&self.client)).await?;
        let current = page.and_then(|page| page.metadata.version.parse().ok());
        Ok(current.filter(|current| *current < latest).map(|current| (latest, current)))
    }

    /// Awaits a request that is made while no watch is open, and sends `Disconnected` if it is slow.
    async fn between_watches<R>(&self, request: impl Future<Output = R>) -> R {
        let mut request = pin!(request);
        if let Ok(reply) = tokio::time::timeout(LONGEST_GAP, &mut request).await {
            return reply;
        }
        self.send(Update::Disconnected).await;
        request.await
    }

    /// Reports an optional kind as unavailable but connected, so that decisions go on. The next try starts with a list.
    async fn report_unavailable(&mut self, unavailable: Unavailable) {
        (self.version, self.latest) = (None, None);
        let (resource, has_changed) =
            (self.resource, self.unavailable.replace(unavailable.clone()).as_ref() != Some(&unavailable));
        match unavailable {
            Unavailable::NotServed => {
                has_changed.then(|| tracing::info!(%resource, "an optional CRD is not installed"));
                self.send(Update::Listing).await;
                self.send(Update::Listed).await;
            }
            Unavailable::Forbidden(cause) => {
                has_changed.then(|| tracing::warn!(%resource, cause, "a list is forbidden, and will be retried"));
                self.send(Update::Forbidden(cause)).await;
            }
        }
        self.send(Update::Connected).await;
    }

    fn advance_to(&mut self, version: String) {
        self.unavailable = None;
        self.latest = version.parse().ok();
        self.version = Some(version);
    }

    async fn catch_up_and_watch(&mut self) -> kube::Result<()> {
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list().await?,
        };
        let params = WatchParams::default().timeout(WATCH_SECONDS);
        let request = Request::new(self.resource.path()).watch(&params, &version).map_err(kube::Error::BuildRequest)?;
        self.advance_to(version);

        let client = self.client.clone();
        let mut events =
            pin!(self.between_watches(within_timeout(client.request_events::<Box<RawValue>>(request))).await?);
        self.send(Update::Connected).await;
        let silence_limit = Duration::from_secs(u64::from(WATCH_SECONDS) + 15);
        let silent = |_| kube::Error::Service("the connection has gone silent".into());
        while let Some(event) = tokio::time::timeout(silence_limit, events.next()).await.map_err(silent)? {
            let (version, update) = match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    self.send_crd_for(&object).await?;
                    (version_of(&object)?, Update::Applied(object))
                }
                WatchEvent::Deleted(object) => (version_of(&object)?, Update::Deleted(object)),
                WatchEvent::Bookmark(bookmark) => {
                    self.advance_to(bookmark.metadata.resource_version);
                    continue;
                }
                WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
            };
            self.send(update).await;
            self.advance_to(version);
        }
        Ok(())
    }

    /// If the continue token expires, the next try reads pages again. client-go would ask for the whole list at once,
    /// which takes memory without bound.
    async fn list(&self) -> kube::Result<String> {
        self.send(Update::Listing).await;
        let (mut pages, mut version) = (Pages::of(self.resource), String::new());
        while let Some(page) = pages.next(&self.client).await? {
            version = page.metadata.version;
            for object in page.items {
                self.send_crd_for(&object).await?;
                self.send(Update::Applied(object)).await;
            }
        }
        self.send(Update::Listed).await;
        Ok(version)
    }

    async fn send_crd_for(&self, object: &RawValue) -> kube::Result<()> {
        if let Some(crd) = installed::crd_for(&self.client, self.resource, object.get()).await? {
            self.send(Update::Crd(crd)).await;
        }
        Ok(())
    }

    async fn send(&self, update: Update) {
        // If the receiver is gone, the loop in `follow` ends at its next iteration.
        self.updates.send((self.resource, update).into()).await.ok();
    }
}

fn version_of(object: &RawValue) -> kube::Result<String> {
    #[derive(Deserialize)]
    struct Versioned {
        metadata: ListMeta,
    }

    Ok(serde_json::from_str::<Versioned>(object.get()).map_err(kube::Error::SerdeError)?.metadata.version)
}
