//! Which Nodes, or which claims, name each instance. There should be one, but a kubelet can join under a second
//! name, and a backup can bring a claim back.

use crate::{Meta, Name, SharedMap, Timestamp};

/// The holders of each provider ID, in an order that follows from the objects alone, so a restart finds it again.
#[derive(Debug, Clone, Default)]
pub(crate) struct ProviderIds(SharedMap<Name, Vec<Holder>>);

/// One that stays comes before one that is being deleted, and then the older one.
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

    /// Whether no other holder comes before the object, which may be one that has gone or is yet to be inserted.
    pub(crate) fn leads(&self, id: &str, meta: &Meta) -> bool {
        let rival = self.0.get(id).into_iter().flatten().find(|holder| holder.name != meta.name);
        rival.is_none_or(|rival| Holder::of(meta) < *rival)
    }
}
