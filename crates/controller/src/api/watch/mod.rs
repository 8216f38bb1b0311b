//! Lists and watches.
//!
//! kube's watcher does not say whether it is connected, and nothing may be decided while one watch lags behind the
//! others. Objects pass through as text, so one that cannot be read never breaks a stream.

#[cfg(test)]
mod tests;

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::Client;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::{Request, Status};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc::Sender;
use tokio::time::Instant;

use super::connection::within_timeout;
use super::{Lack, Resource};
use crate::error::{Error, explain};

const PAGE_SIZE: u32 = 500;
/// As many as client-go makes.
const PAGE_RETRIES: u32 = 10;
/// How long a kind counts as connected between two watches.
const LONGEST_GAP: Duration = Duration::from_secs(1);
/// The API server ends each watch after this long, and a connection that outlasts it is dead.
const WATCH_SECONDS: u32 = 120;
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) enum Update {
    /// A list begins. Its objects follow as `Applied`.
    Listing,
    /// The list is complete: what was known before it began, and was not in it, is gone.
    Listed,
    /// The kind is optional, and there may be objects that cannot be listed. It holds until the next `Listed`.
    Forbidden(String),
    Applied(Box<RawValue>),
    Deleted(Box<RawValue>),
    /// Changes arrive as they happen.
    Connected,
    Disconnected,
}

#[derive(Deserialize)]
pub(crate) struct Page {
    pub(crate) items: Vec<Box<RawValue>>,
    metadata: Position,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Position,
}

#[derive(Deserialize)]
struct Position {
    #[serde(default, rename = "resourceVersion")]
    version: String,
    #[serde(default, rename = "continue")]
    next_page: String,
}

/// A list, read one page at a time.
pub(crate) struct Pages {
    resource: Resource,
    next: Option<ListParams>,
}

impl Pages {
    pub(crate) fn of(resource: Resource) -> Self {
        Self { resource, next: Some(ListParams::default().limit(PAGE_SIZE)) }
    }

    pub(super) fn first_only(resource: Resource) -> Self {
        Self { resource, next: Some(ListParams::default().limit(1)) }
    }

    pub(crate) async fn next(&mut self, client: &Client) -> kube::Result<Option<Page>> {
        let Some(params) = self.next.take() else { return Ok(None) };
        // To start again would add to the load that the server is shedding.
        let mut retries = if params.continue_token.is_some() { PAGE_RETRIES } else { 0 };
        let page: Page = loop {
            let request = Request::new(self.resource.path()).list(&params).map_err(kube::Error::BuildRequest)?;
            match within_timeout(client.request(request)).await {
                Err(kube::Error::Api(status)) if status.code == 429 && retries > 0 => {
                    let seconds = status.details.map_or(0, |details| details.retry_after_seconds);
                    tokio::time::sleep(Duration::from_secs(seconds.clamp(1, 30).into())).await;
                    retries -= 1;
                }
                page => break page?,
            }
        };
        let token = &page.metadata.next_page;
        self.next = (!token.is_empty()).then(|| params.continue_token(token));
        Ok(Some(page))
    }
}

/// Fails if waiting would not help: a CRD is missing, or a list is forbidden.
pub(crate) async fn check_access(client: &Client, resources: &[Resource]) -> Result<(), Error> {
    let mut missing = Vec::new();
    for &resource in resources.iter().filter(|resource| !resource.is_optional()) {
        match Pages::first_only(resource).next(client).await {
            Err(kube::Error::Api(status)) if status.code == 404 => missing.push(resource.to_string()),
            Err(kube::Error::Api(status)) if matches!(status.code, 401 | 403) => {
                return Err(Error::List { resource: resource.to_string(), cause: status.message });
            }
            _ => {}
        }
    }
    if missing.is_empty() { Ok(()) } else { Err(Error::MissingCrds(missing)) }
}

/// Sends every object of one kind, and then every change, for as long as anyone listens.
///
/// When `afresh` completes, the watch is resumed on a new connection, in case the old one has died in silence.
///
/// If the cluster's storage goes back in time, this ends the process. All that is held in memory would outrank the
/// restored objects, and a new process loses nothing.
pub(crate) async fn follow<T: From<(Resource, Update)>>(
    client: Client,
    resource: Resource,
    updates: Sender<T>,
    afresh: impl Future<Output = ()>,
) {
    if let Err(error) = keep_up(client, resource, updates, afresh).await {
        tracing::error!("{error}");
        std::process::exit(1);
    }
}

async fn keep_up<T: From<(Resource, Update)>>(
    client: Client,
    resource: Resource,
    updates: Sender<T>,
    afresh: impl Future<Output = ()>,
) -> Result<(), Error> {
    let mut afresh = pin!(futures::FutureExt::fuse(afresh));
    let mut watcher = Watcher { client, resource, updates, version: None, reached: None, lack: None };
    let mut pause = SHORTEST_PAUSE;
    while !watcher.updates.is_closed() {
        let began = Instant::now();
        let result = match watcher.rewind().await {
            Ok(Some((reached, current))) => {
                watcher.send(Update::Disconnected).await;
                return Err(Error::Rewound { resource: resource.to_string(), reached, current });
            }
            Ok(None) => tokio::select! {
                biased;
                () = &mut afresh => continue,
                result = watcher.catch_up_and_watch() => result,
            },
            Err(error) => Err(error),
        };
        if result.is_ok() && began.elapsed() > LONGEST_PAUSE {
            pause = SHORTEST_PAUSE;
            continue;
        }
        if let Err(error) = &result
            && let Some(lack) = Lack::behind(&watcher.client, resource, error).await
        {
            watcher.do_without(lack).await;
            tokio::time::timeout(LONGEST_PAUSE, &mut afresh).await.ok();
            continue;
        }
        watcher.send(Update::Disconnected).await;
        match result {
            Err(kube::Error::Api(status)) if is_lost_position(&status) => {
                watcher.version = None;
                pause = SHORTEST_PAUSE;
            }
            // The API server answers so while it fills its cache, at its start or after a CRD is installed.
            Err(kube::Error::Api(status)) if status.code == 429 => tracing::debug!(%resource, "a watch must wait"),
            Err(error) => tracing::warn!(%resource, error = explain(&error), "a watch failed, and will be retried"),
            Ok(()) => {}
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    Ok(())
}

/// The server has forgotten the version, or its cache has not reached it.
fn is_lost_position(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    status.code == 410 || causes.any(|cause| cause.reason == "ResourceVersionTooLarge")
}

struct Watcher<T> {
    client: Client,
    resource: Resource,
    updates: Sender<T>,
    /// All that happened up to this version has been sent.
    version: Option<String>,
    /// The latest version, which outlasts a lost position.
    reached: Option<u64>,
    /// Why the last try found nothing to watch.
    lack: Option<Lack>,
}

impl<T: From<(Resource, Update)>> Watcher<T> {
    /// The version that was reached and the current one, if that is lower.
    ///
    /// A watch from a future version is accepted and stays silent, and a lagging cache can call a sound version too
    /// large. A list that names no version is answered as of now, so it alone can tell.
    async fn rewind(&self) -> kube::Result<Option<(u64, u64)>> {
        let Some(reached) = self.reached else { return Ok(None) };
        let page = self.in_the_gap(Pages::first_only(self.resource).next(&self.client)).await?;
        let current = page.and_then(|page| page.metadata.version.parse().ok());
        Ok(current.filter(|current| *current < reached).map(|current| (reached, current)))
    }

    /// Awaits a request that is made while no watch is open, and says so if it drags on.
    async fn in_the_gap<R>(&self, request: impl Future<Output = R>) -> R {
        let mut request = pin!(request);
        if let Ok(reply) = tokio::time::timeout(LONGEST_GAP, &mut request).await {
            return reply;
        }
        self.send(Update::Disconnected).await;
        request.await
    }

    /// Lets decisions go on with no watch. The next try starts with a list.
    async fn do_without(&mut self, lack: Lack) {
        (self.version, self.reached) = (None, None);
        let (resource, is_news) = (self.resource, self.lack.replace(lack.clone()).as_ref() != Some(&lack));
        match lack {
            Lack::NotServed => {
                is_news.then(|| tracing::info!(%resource, "an optional CRD is not installed"));
                self.send(Update::Listing).await;
                self.send(Update::Listed).await;
            }
            Lack::Forbidden(cause) => {
                is_news.then(|| tracing::warn!(%resource, cause, "a list is forbidden, and will be retried"));
                self.send(Update::Forbidden(cause)).await;
            }
        }
        self.send(Update::Connected).await;
    }

    fn advance_to(&mut self, version: String) {
        self.lack = None;
        self.reached = version.parse().ok();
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
        let mut events = pin!(self.in_the_gap(within_timeout(client.request_events::<Box<RawValue>>(request))).await?);
        self.send(Update::Connected).await;
        let patience = Duration::from_secs(u64::from(WATCH_SECONDS) + 15);
        let silent = |_| kube::Error::Service("the connection has gone silent".into());
        while let Some(event) = tokio::time::timeout(patience, events.next()).await.map_err(silent)? {
            let (version, update) = match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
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

    async fn list(&self) -> kube::Result<String> {
        self.send(Update::Listing).await;
        let (mut pages, mut version) = (Pages::of(self.resource), String::new());
        while let Some(page) = pages.next(&self.client).await? {
            version = page.metadata.version;
            for object in page.items {
                self.send(Update::Applied(object)).await;
            }
        }
        self.send(Update::Listed).await;
        Ok(version)
    }

    async fn send(&self, update: Update) {
        // With no one listening, `follow` ends at its next turn.
        self.updates.send((self.resource, update).into()).await.ok();
    }
}

fn version_of(object: &RawValue) -> kube::Result<String> {
    Ok(serde_json::from_str::<Versioned>(object.get()).map_err(kube::Error::SerdeError)?.metadata.version)
}
