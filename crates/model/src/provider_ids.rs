//! Indexes Nodes, or claims, by provider ID. Each ID should have one, but a kubelet can join under a second name, and
//! restoring a backup can bring a claim back.

use crate::{Meta, Name, SharedMap, Timestamp};

/// The objects with each provider ID. Their order depends only on the objects, so it is the same after a restart.
#[derive(Debug, Clone, Default)]
pub(crate) struct ProviderIds(SharedMap<Name, Vec<Holder>>);

/// An object with a provider ID. Objects being deleted sort last, and otherwise the oldest sorts first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Holder {
    is_deleting: bool,
    created: Timestamp,
    name: Name,
}

impl Holder {
    fn of(meta: &Meta) -> Self {
        Self { is_deleting: meta.deleting.is_some(), created: meta.created, name: meta.name.clone() }
    }
}

impl ProviderIds {
    pub(crate) fn insert(&mut self, id: Option<&Name>, meta: &Meta) {
        if let Some(id) = id {
            let holders = self.0.entry(id.clone()).or_default();
            holders.push(Holder::of(meta));
            holders.sort();
        }
    }

    pub(crate) fn remove(&mut self, id: Option<&Name>, name: &str) {
        let Some(id) = id else { return };
        let Some(holders) = self.0.get_mut(id) else { return };
        holders.retain(|holder| holder.name != name);
        if holders.is_empty() {
            self.0.remove(id);
        }
    }

    pub(crate) fn holders(&self, id: &str) -> impl Iterator<Item = &Name> + use<'_> {
        self.0.get(id).into_iter().flatten().map(|holder| &holder.name)
    }

    /// Whether the object sorts first among those with the ID. The object itself need not be in the index.
    pub(crate) fn is_first(&self, id: &str, meta: &Meta) -> bool {
        let other = self.0.get(id).into_iter().flatten().find(|holder| holder.name != meta.name);
        other.is_none_or(|other| Holder::of(meta) < *other)
    }
}
