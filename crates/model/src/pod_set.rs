//! A set of pods, sorted by namespace and name. A map would store each name a second time.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use crate::{ObjectId, Pod};

#[derive(Debug, Clone, Default)]
pub(crate) struct PodSet(BTreeSet<ById>);

impl PodSet {
    pub(crate) fn insert(&mut self, pod: Arc<Pod>) {
        self.0.replace(ById(pod));
    }

    /// Returns whether the pod was in the set.
    pub(crate) fn remove(&mut self, id: &ObjectId) -> bool {
        self.0.remove(id)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.0.iter().map(|ById(pod)| pod)
    }
}

#[derive(Debug, Clone)]
struct ById(Arc<Pod>);

impl Borrow<ObjectId> for ById {
    fn borrow(&self) -> &ObjectId {
        &self.0.id
    }
}

impl Ord for ById {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.id.cmp(&other.0.id)
    }
}

impl PartialOrd for ById {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ById {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for ById {}
