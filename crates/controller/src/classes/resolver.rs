//! Looks one class up, again and again.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use dovetail_cloud::{ClusterFacts, Error, Lookup, Provider, Resolution};
use dovetail_model::{Catalog, Meta, ProviderCondition, ResolvedClass};
use serde_json::Value;
use tokio::sync::mpsc::Sender;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::ClassUpdate;
use crate::event_loop::Message;
use crate::leadership::LeaderGuard;

const TIMEOUT: Duration = Duration::from_mins(5);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_mins(1);
const WARM_UP_PERIOD: Duration = Duration::from_mins(10);
const CATALOG_PERIOD: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Version {
    pub(super) meta: Meta,
    pub(super) json: Arc<str>,
}

impl Version {
    /// A write to the status must not cause a lookup, which would cause a write.
    pub(super) fn has_same_inputs(&self, other: &Meta) -> bool {
        (self.meta.generation, &self.meta.annotations) == (other.generation, &other.annotations)
    }
}

pub(super) struct ClassResolver<P: Provider> {
    provider: Arc<P>,
    version: watch::Receiver<Version>,
    facts: watch::Receiver<Arc<ClusterFacts>>,
    messages: Sender<Message<P::Class>>,
    /// The result of the last lookup that gave one.
    class: Option<Arc<P::Class>>,
    /// The last catalog that was sent.
    catalog: Option<Arc<Catalog>>,
    /// The generation of the last spec that was found to be valid or invalid.
    resolved_generation: Option<i64>,
}

impl<P: Provider> ClassResolver<P> {
    pub(super) fn new(
        provider: Arc<P>,
        version: watch::Receiver<Version>,
        facts: watch::Receiver<Arc<ClusterFacts>>,
        messages: Sender<Message<P::Class>>,
    ) -> Self {
        Self { provider, version, facts, messages, class: None, catalog: None, resolved_generation: None }
    }

    pub(super) async fn run(self, guard: LeaderGuard) {
        tokio::select! {
            biased;
            () = guard.begun() => {}
            () = self.warm_up() => {}
        }
        guard.run(self.follow()).await;
    }

    /// Has the provider read its types and prices, so that a standby's first real lookup is quick.
    async fn warm_up(&self) {
        loop {
            let (json, cluster) = (self.version.borrow().json.clone(), self.facts.borrow().clone());
            let lookup = Lookup { json: &json, previous: None, cluster: &cluster, read_only: true };
            timeout(TIMEOUT, self.provider.resolve(lookup)).await.ok();
            sleep(WARM_UP_PERIOD).await;
        }
    }

    async fn follow(mut self) {
        let (mut changes, mut retry) = (self.version.clone(), FIRST_RETRY);
        loop {
            let Version { meta, json } = changes.borrow_and_update().clone();
            let result = self.look_up(&json).await;
            let pause = match &result {
                Ok(resolved) => resolved.again_in,
                Err(Error::InvalidClass { .. }) => None,
                Err(Error::Unavailable(_)) => Some(retry),
            };
            retry = if result.is_ok() { FIRST_RETRY } else { LONGEST_RETRY.min(retry * 2) };
            let resolved = self.take(&meta, result);
            self.send_update(resolved).await;
            let due = async {
                match pause {
                    Some(pause) => timeout(pause, changes.changed()).await.unwrap_or(Ok(())),
                    None => changes.changed().await,
                }
            };
            if self.polling_catalog_during(due).await.is_err() {
                return;
            }
        }
    }

    async fn look_up(&mut self, json: &str) -> Result<Resolution<P::Class>, Error> {
        let (provider, previous, cluster) = (self.provider.clone(), self.class.clone(), self.facts.borrow().clone());
        let lookup = Lookup { json, previous: previous.as_deref(), cluster: &cluster, read_only: false };
        let timed_out = |_| Err(Error::Unavailable(format!("no answer within {} s", TIMEOUT.as_secs())));
        self.polling_catalog_during(timeout(TIMEOUT, provider.resolve(lookup))).await.unwrap_or_else(timed_out)
    }

    /// `None` leaves the last result in force.
    fn take(&mut self, meta: &Meta, result: Result<Resolution<P::Class>, Error>) -> Option<ResolvedClass> {
        let generation = meta.generation;
        let failure = |status, reason: &str, message| {
            Some(ProviderCondition { kind: ResolvedClass::READY.into(), status, reason: reason.into(), message })
        };
        if let Err(error) = &result {
            tracing::warn!(kind = P::CLASS_KIND.kind, object = %meta.name, %error, "the class could not be looked up");
        }
        let failure = match result {
            Err(Error::Unavailable(_)) if self.resolved_generation == Some(generation) => return None,
            Err(Error::Unavailable(cause)) => failure(None, "LookupFailed", cause),
            Err(invalid) => {
                self.resolved_generation = Some(generation);
                failure(Some(false), "NodeClassNotReady", invalid.to_string())
            }
            Ok(Resolution { class, findings, status, launch_spec, .. }) => {
                self.resolved_generation = Some(generation);
                let unusable = || failure(Some(false), "NodeClassNotReady", "too little of it was found".into());
                let failure = class.is_none().then(unusable).flatten();
                self.class = class.map(Arc::new).or(self.class.take());
                let fields = status.map(Value::Object).map(|mut fields| {
                    fields.sort_all_objects();
                    fields.to_string()
                });
                return Some(ResolvedClass { generation, findings, failure, fields, launch_spec });
            }
        };
        Some(ResolvedClass { generation, failure, ..ResolvedClass::default() })
    }

    /// Prices and zones change while the task waits.
    async fn polling_catalog_during<T>(&mut self, awaited: impl Future<Output = T>) -> T {
        let follow = async {
            while self.class.is_some() {
                sleep(CATALOG_PERIOD).await;
                self.send_update(None).await;
            }
            pending().await
        };
        tokio::select! {
            result = awaited => result,
            never = follow => never,
        }
    }

    async fn send_update(&mut self, resolved: Option<ResolvedClass>) {
        let current = self.class.as_ref().map(|class| self.provider.catalog(class));
        let catalog = current.clone().filter(|_| current != self.catalog);
        if catalog.is_some() || resolved.is_some() {
            let Meta { name, uid, .. } = self.version.borrow().meta.clone();
            let update =
                ClassUpdate { name, uid, catalog, resolved: resolved.map(Arc::new), class: self.class.clone() };
            self.messages.send(Message::Class(update)).await.ok();
        }
        // This comes last, since the future may be dropped while it waits to send.
        self.catalog = current;
    }
}
