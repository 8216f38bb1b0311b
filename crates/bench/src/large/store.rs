//! The objects behind the loopback server, and their watches.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

/// Placeholders for a pod's own values in the text that it shares with its replicas.
pub(super) const NAME: &str = "<name>";
pub(super) const NODE: &str = "<node>";

/// An object as JSON text, which replicas share. A text for each pod would take over a gigabyte.
pub(super) struct Stored {
    pub(super) text: Arc<str>,
    pub(super) node: Option<String>,
}

impl Stored {
    fn render(&self, name: &str) -> String {
        match &self.node {
            Some(node) => self.text.replace(NAME, name).replace(NODE, node),
            None => self.text.to_string(),
        }
    }
}

#[derive(Default)]
struct Collection {
    objects: BTreeMap<String, Stored>,
    /// Recent changes, for a watch that starts in the past.
    events: Vec<(u64, String)>,
    watchers: Vec<UnboundedSender<String>>,
}

/// Collections by their plural. All objects are in one namespace.
#[derive(Default)]
pub(super) struct Store {
    version: u64,
    collections: BTreeMap<String, Collection>,
}

impl Store {
    fn collection(&mut self, plural: &str) -> &mut Collection {
        self.collections.entry(plural.into()).or_default()
    }

    pub(super) fn names(&mut self, plural: &str) -> Vec<String> {
        self.collection(plural).objects.keys().cloned().collect()
    }

    pub(super) fn get(&mut self, plural: &str, name: &str) -> Option<Value> {
        serde_json::from_str(&self.collection(plural).objects.get(name)?.render(name)).ok()
    }

    pub(super) fn node_of(&mut self, pod: &str) -> Option<String> {
        self.collection("pods").objects.get(pod)?.node.clone()
    }

    /// Adds a pod with no event, before any watch has started.
    pub(super) fn load_pod(&mut self, name: String, pod: Stored) {
        self.collection("pods").objects.insert(name, pod);
    }

    /// Returns the object as it is stored.
    pub(super) fn put(&mut self, mut object: Value) -> String {
        let kind = object["kind"].as_str().unwrap_or_default().to_lowercase();
        let plural = if kind.ends_with('s') { kind + "es" } else { kind + "s" };
        let metadata = &mut object["metadata"];
        let name = metadata["name"].as_str().unwrap_or_default().to_owned();
        metadata["resourceVersion"] = (self.version + 1).to_string().into();
        metadata["generation"] = 1.into();
        if metadata.get("uid").is_none() {
            metadata["uid"] = format!("{:036}", self.version).into();
        }
        let text = object.to_string();
        let before = self.collection(&plural).objects.insert(name, Stored { text: text.as_str().into(), node: None });
        self.announce(&plural, if before.is_some() { "MODIFIED" } else { "ADDED" }, &text);
        text
    }

    pub(super) fn delete(&mut self, plural: &str, name: &str) {
        if let Some(mut object) = self.get(plural, name) {
            self.collection(plural).objects.remove(name);
            object["metadata"]["resourceVersion"] = (self.version + 1).to_string().into();
            self.announce(plural, "DELETED", &object.to_string());
        }
    }

    fn announce(&mut self, plural: &str, change: &str, object: &str) {
        self.version += 1;
        let (version, line) = (self.version, format!("{{\"type\":\"{change}\",\"object\":{object}}}\n"));
        let collection = self.collection(plural);
        collection.watchers.retain(|watcher| watcher.send(line.clone()).is_ok());
        collection.events.push((version, line));
    }

    /// Up to `limit` objects whose names come after `after`, of one node's if that is given.
    pub(super) fn page(&mut self, plural: &str, after: &str, limit: usize, node: Option<&str>) -> String {
        let version = self.version.to_string();
        let objects = self.collection(plural).objects.range::<str, _>((Excluded(after), Unbounded));
        let mut objects = objects.filter(|(_, object)| node.is_none() || object.node.as_deref() == node).peekable();
        let page: Vec<_> = objects.by_ref().take(limit).collect();
        let last = page.last().filter(|_| objects.peek().is_some()).map_or("", |(name, _)| name);
        let items: Vec<_> = page.iter().map(|(name, object)| object.render(name)).collect();
        let metadata = json!({"resourceVersion": version, "continue": last});
        format!("{{\"metadata\":{metadata},\"items\":[{}]}}", items.join(","))
    }

    pub(super) fn watch(&mut self, plural: &str, since: u64) -> UnboundedReceiver<String> {
        let ((sender, receiver), collection) = (mpsc::unbounded_channel(), self.collection(plural));
        for (_, line) in collection.events.iter().filter(|(version, _)| *version > since) {
            sender.send(line.clone()).ok();
        }
        collection.watchers.push(sender);
        receiver
    }

    pub(super) fn is_watched(&mut self, plural: &str) -> bool {
        self.collection(plural).watchers.iter().any(|watcher| !watcher.is_closed())
    }

    /// Tells every watcher that its position is lost, so that it lists again.
    pub(super) fn expire_watches(&mut self) {
        let gone = json!({"type": "ERROR", "object": {"status": "Failure", "reason": "Expired", "code": 410}});
        for collection in self.collections.values_mut() {
            collection.watchers.drain(..).for_each(|watcher| drop(watcher.send(format!("{gone}\n"))));
        }
    }
}
