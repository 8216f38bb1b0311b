//! Follows a cluster, and has no means to write to it.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::sync::Arc;

use dovetail_model::{Kind, Name};
use dovetail_state::{ClassKind, GatedKinds, Index};
use tokio::sync::mpsc::{self, Receiver};

use crate::Error;
use crate::api::watch::{self, Update};
use crate::api::{Connection, Resource};
use crate::mirror::{Header, Mirror};

const BACKLOG: usize = 1024;

pub struct Observer {
    mirror: Mirror,
    updates: Receiver<(Resource, Update)>,
    disconnected: BTreeSet<Kind>,
    /// As JSON, by name.
    classes: BTreeMap<Name, Arc<str>>,
}

impl Observer {
    pub async fn start(connection: &Connection, kind: ClassKind, gated: GatedKinds) -> Result<Self, Error> {
        let watched = Resource::all(kind, gated);
        watch::check_access(&connection.client, &watched).await?;
        let (sender, updates) = mpsc::channel(BACKLOG);
        for &resource in &watched {
            tokio::spawn(watch::follow(connection.client.clone(), resource, sender.clone(), pending()));
        }
        Ok(Self {
            mirror: Mirror::new(kind, gated, connection.minor_version),
            updates,
            disconnected: watched.iter().map(|resource| resource.kind).collect(),
            classes: BTreeMap::new(),
        })
    }

    /// Takes in changes until `work` is done.
    pub async fn follow_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let follow = async {
            while let Some((resource, update)) = self.updates.recv().await {
                self.take(resource.kind, update);
            }
            pending().await
        };
        tokio::select! {
            biased;
            result = work => result,
            never = follow => never,
        }
    }

    /// Otherwise the index paints a false picture, such as a node with no pods.
    pub fn is_synced(&self) -> bool {
        self.disconnected.is_empty()
    }

    /// It has no catalogs but those that the caller gives it.
    pub fn index(&mut self) -> &mut Index {
        &mut self.mirror.index
    }

    pub fn classes(&self) -> &BTreeMap<Name, Arc<str>> {
        &self.classes
    }

    fn take(&mut self, kind: Kind, update: Update) {
        match update {
            Update::Applied(object) => {
                self.mirror.apply(kind, object.get());
                if kind == Kind::NodeClass {
                    self.classes.insert(Header::of(object.get()).id().name, object.get().into());
                }
            }
            Update::Deleted(object) => drop(self.mirror.remove(kind, object.get())),
            Update::Listing => self.mirror.index.begin_list(kind),
            Update::Listed => {
                for (object, uid) in self.mirror.index.end_list(kind) {
                    self.mirror.index.remove(&object, Some(&uid));
                }
                self.mirror.set_forbidden(kind, None);
            }
            Update::Forbidden(cause) => drop(self.mirror.set_forbidden(kind, Some(&cause))),
            Update::Connected => drop(self.disconnected.remove(&kind)),
            Update::Disconnected => drop(self.disconnected.insert(kind)),
        }
        if kind == Kind::NodeClass {
            let Mirror { index, class_kind, .. } = &self.mirror;
            self.classes.retain(|name, _| index.cluster().classes.contains_key(&class_kind.named(name.clone())));
        }
    }
}
