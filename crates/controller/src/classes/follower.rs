//! Looks one class up, again and again.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use dovetail_cloud::{ClusterFacts, Error, Lookup, Provider, Reading};
use dovetail_model::{Catalog, Meta, ProviderCondition, ResolvedClass};
use serde_json::Value;
use tokio::sync::mpsc::Sender;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::News;
use crate::event_loop::Message;
use crate::leadership::LeaderGuard;

const TIMEOUT: Duration = Duration::from_mins(5);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_mins(1);
const WARMING_PERIOD: Duration = Duration::from_mins(10);
const CATALOG_PERIOD: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Version {
    pub(super) meta: Meta,
    pub(super) json: Arc<str>,
}

impl Version {
    /// A write to the status must not cause a lookup, which would cause a write.
    pub(super) fn asks_the_same(&self, other: &Meta) -> bool {
        (self.meta.generation, &self.meta.annotations) == (other.generation, &other.annotations)
    }
}

pub(super) struct Follower<P: Provider> {
    provider: Arc<P>,
    version: watch::Receiver<Version>,
    facts: watch::Receiver<Arc<ClusterFacts>>,
    messages: Sender<Message<P::Class>>,
    /// The last that a lookup gave.
    class: Option<Arc<P::Class>>,
    /// The last that was passed on.
    catalog: Option<Arc<Catalog>>,
    /// That of the last spec on which there was a verdict.
    judged_generation: Option<i64>,
}

impl<P: Provider> Follower<P> {
    pub(super) fn new(
        provider: Arc<P>,
        version: watch::Receiver<Version>,
        facts: watch::Receiver<Arc<ClusterFacts>>,
        messages: Sender<Message<P::Class>>,
    ) -> Self {
        Self { provider, version, facts, messages, class: None, catalog: None, judged_generation: None }
    }

    pub(super) async fn run(self, guard: LeaderGuard) {
        tokio::select! {
            biased;
            () = guard.begun() => {}
            () = self.keep_warm() => {}
        }
        guard.run(self.follow()).await;
    }

    /// Has the provider read its types and prices, so that a standby's first real lookup is quick.
    async fn keep_warm(&self) {
        loop {
            let (json, cluster) = (self.version.borrow().json.clone(), self.facts.borrow().clone());
            let lookup = Lookup { json: &json, previous: None, cluster: &cluster, read_only: true };
            timeout(TIMEOUT, self.provider.resolve(lookup)).await.ok();
            sleep(WARMING_PERIOD).await;
        }
    }

    async fn follow(mut self) {
        let (mut changes, mut retry) = (self.version.clone(), FIRST_RETRY);
        loop {
            let Version { meta, json } = changes.borrow_and_update().clone();
            let result = self.look_up(&json).await;
            let pause = match &result {
                Ok(reading) => reading.again_in,
                Err(Error::InvalidClass { .. }) => None,
                Err(Error::Unavailable(_)) => Some(retry),
            };
            retry = if result.is_ok() { FIRST_RETRY } else { LONGEST_RETRY.min(retry * 2) };
            let reading = self.take(&meta, result);
            self.pass_on(reading).await;
            let due = async {
                match pause {
                    Some(pause) => timeout(pause, changes.changed()).await.unwrap_or(Ok(())),
                    None => changes.changed().await,
                }
            };
            if self.following_catalog(due).await.is_err() {
                return;
            }
        }
    }

    async fn look_up(&mut self, json: &str) -> Result<Reading<P::Class>, Error> {
        let (provider, previous, cluster) = (self.provider.clone(), self.class.clone(), self.facts.borrow().clone());
        let lookup = Lookup { json, previous: previous.as_deref(), cluster: &cluster, read_only: false };
        let timed_out = |_| Err(Error::Unavailable(format!("no answer within {} s", TIMEOUT.as_secs())));
        self.following_catalog(timeout(TIMEOUT, provider.resolve(lookup))).await.unwrap_or_else(timed_out)
    }

    /// `None` leaves the last reading in force.
    fn take(&mut self, meta: &Meta, result: Result<Reading<P::Class>, Error>) -> Option<ResolvedClass> {
        let generation = meta.generation;
        let failure = |status, reason: &str, message| {
            Some(ProviderCondition { kind: ResolvedClass::READY.into(), status, reason: reason.into(), message })
        };
        if let Err(error) = &result {
            tracing::warn!(kind = P::CLASS_KIND.kind, object = %meta.name, %error, "the class could not be looked up");
        }
        let failure = match result {
            Err(Error::Unavailable(_)) if self.judged_generation == Some(generation) => return None,
            Err(Error::Unavailable(cause)) => failure(None, "LookupFailed", cause),
            Err(invalid) => {
                self.judged_generation = Some(generation);
                failure(Some(false), "NodeClassNotReady", invalid.to_string())
            }
            Ok(Reading { class, findings, status, outline, .. }) => {
                self.judged_generation = Some(generation);
                let unusable = || failure(Some(false), "NodeClassNotReady", "too little of it was found".into());
                let failure = class.is_none().then(unusable).flatten();
                self.class = class.map(Arc::new).or(self.class.take());
                let fields = status.map(Value::Object).map(|mut fields| {
                    fields.sort_all_objects();
                    fields.to_string()
                });
                return Some(ResolvedClass { generation, findings, failure, fields, outline });
            }
        };
        Some(ResolvedClass { generation, failure, ..ResolvedClass::default() })
    }

    /// Prices and zones change while the task waits.
    async fn following_catalog<T>(&mut self, awaited: impl Future<Output = T>) -> T {
        let follow = async {
            while self.class.is_some() {
                sleep(CATALOG_PERIOD).await;
                self.pass_on(None).await;
            }
            pending().await
        };
        tokio::select! {
            result = awaited => result,
            never = follow => never,
        }
    }

    async fn pass_on(&mut self, reading: Option<ResolvedClass>) {
        let current = self.class.as_ref().map(|class| self.provider.catalog(class));
        let catalog = current.clone().filter(|_| current != self.catalog);
        if catalog.is_some() || reading.is_some() {
            let Meta { name, uid, .. } = self.version.borrow().meta.clone();
            let news = News { name, uid, catalog, reading: reading.map(Arc::new), class: self.class.clone() };
            self.messages.send(Message::Class(news)).await.ok();
        }
        // Not before, since this future may be dropped while it waits to send.
        self.catalog = current;
    }
}
