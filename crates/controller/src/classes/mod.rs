//! The provider's view of each node class. Each has a task of its own, so a slow lookup stalls no other.

mod follower;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_cloud::{ClassInUse, ClusterFacts, Provider};
use dovetail_model::{Catalog, Claim, LaunchError, Meta, Name, ResolvedClass};
use follower::{Follower, Version};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::event_loop::Message;
use crate::leadership::LeaderGuard;

/// From a class's task.
pub(crate) struct News<C> {
    pub(crate) name: Name,
    pub(crate) uid: Name,
    pub(crate) catalog: Option<Arc<Catalog>>,
    /// `None` if only the catalog has changed.
    pub(crate) reading: Option<Arc<ResolvedClass>>,
    class: Option<Arc<C>>,
}

pub(crate) struct Classes<P: Provider> {
    provider: Arc<P>,
    facts: watch::Receiver<Arc<ClusterFacts>>,
    messages: Sender<Message<P::Class>>,
    guard: LeaderGuard,
    runtime: Handle,
    known: BTreeMap<Name, Known<P::Class>>,
}

struct Known<C> {
    version: watch::Sender<Version>,
    /// Runs while the class has its finalizer, and is not being deleted.
    task: Option<Task>,
    reading: Option<Arc<ResolvedClass>>,
    /// From the last lookup that gave one.
    class: Option<Arc<C>>,
}

struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl<P: Provider> Classes<P> {
    /// Call it inside the runtime that does the I/O.
    pub(crate) fn new(
        provider: Arc<P>,
        facts: watch::Receiver<Arc<ClusterFacts>>,
        messages: Sender<Message<P::Class>>,
        guard: LeaderGuard,
    ) -> Self {
        Self { provider, facts, messages, guard, runtime: Handle::current(), known: BTreeMap::new() }
    }

    /// Takes in the newest version of a class.
    pub(crate) fn see(&mut self, meta: &Meta, json: &str) {
        let version = Version { meta: meta.clone(), json: json.into() };
        self.known.retain(|name, known| *name != meta.name || known.version.borrow().meta.uid == meta.uid);
        let known = self.known.entry(meta.name.clone()).or_insert_with(|| Known {
            version: watch::Sender::new(version.clone()),
            task: None,
            reading: None,
            class: None,
        });
        known.version.send_if_modified(|held| !std::mem::replace(held, version).asks_the_same(meta));
        // A lookup may make what only the finalizer would clean up.
        let is_guarded = P::CLASS_FINALIZER.is_none_or(|ours| meta.finalizers.iter().any(|each| each == ours));
        if meta.deleting.is_some() {
            known.task = None;
        } else if is_guarded && known.task.is_none() {
            let (provider, facts, messages) = (self.provider.clone(), self.facts.clone(), self.messages.clone());
            let follower = Follower::new(provider, known.version.subscribe(), facts, messages);
            known.task = Some(Task(self.runtime.spawn(follower.run(self.guard.clone())).abort_handle()));
        }
    }

    pub(crate) fn retain(&mut self, exists: impl Fn(&Name) -> bool) {
        self.known.retain(|name, _| exists(name));
    }

    /// False if the news is of a class that has gone.
    pub(crate) fn take(&mut self, news: &News<P::Class>) -> bool {
        let Some(known) = self.known.get_mut(&news.name) else { return false };
        if known.version.borrow().meta.uid != news.uid {
            return false;
        }
        known.reading = news.reading.clone().or(known.reading.take());
        known.class = news.class.clone().or(known.class.take());
        true
    }

    /// Whether each class that can be looked up has been, well or badly.
    pub(crate) fn have_been_read(&self) -> bool {
        self.known.values().all(|known| known.task.is_none() || known.reading.is_some())
    }

    pub(crate) fn resume(&self, claim: &Claim) {
        self.provider.resume(claim, self.known.get(&claim.spec.class.name).and_then(|known| known.class.as_deref()));
    }

    pub(crate) fn json(&self, name: &str) -> Option<Arc<str>> {
        Some(self.known.get(name)?.version.borrow().json.clone())
    }

    /// A launch waits for a lookup of the current spec. Only a verdict against the class ends its claim.
    pub(crate) fn for_launch(&self, name: &str) -> Result<Arc<P::Class>, LaunchError> {
        let kind = P::CLASS_KIND.kind;
        let unready = |why: &str| LaunchError::ClassNotReady(format!("{kind} {name:?} {why}"));
        let known = self.known.get(name).ok_or_else(|| unready("does not exist"))?;
        let meta = &known.version.borrow().meta;
        if meta.deleting.is_some() {
            return Err(unready("is being deleted"));
        }
        let reading = known.reading.as_ref().filter(|reading| reading.generation == meta.generation);
        match (reading.map(|reading| reading.readiness()), &known.class) {
            (Some(ready), Some(class)) if ready.status == Some(true) => Ok(class.clone()),
            (Some(ready), _) if ready.status == Some(false) => Err(LaunchError::ClassNotReady(ready.message)),
            _ => Err(LaunchError::Other(format!("{kind} {name:?} has not been looked up yet"))),
        }
    }

    pub(crate) fn in_use(&self) -> Vec<ClassInUse<P::Class>> {
        let each = self.known.values();
        each.map(|known| ClassInUse { json: known.version.borrow().json.clone(), class: known.class.clone() }).collect()
    }
}
