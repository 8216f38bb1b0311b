//! What has been reported about each object, so that a decision that is made again and again is reported once.

use std::collections::BTreeMap;

use dovetail_model::{Cluster, Name, ObjectRef, Timestamp};

use crate::decision::{About, DecisionKind};

/// For one object. A drain that is stuck on many pods in turn must not use memory without bound.
const REMEMBERED: usize = 16;

/// By object: its UID, and its decisions with their times, the latest first.
#[derive(Debug, Default)]
pub(crate) struct Reported(BTreeMap<ObjectRef, (Name, Vec<(DecisionKind, Timestamp)>)>);

impl Reported {
    /// Returns whether the decision is new.
    pub(super) fn add(&mut self, about: &About, what: &DecisionKind, now: Timestamp) -> bool {
        let (_, decisions) = self.0.entry(about.object.clone()).or_insert_with(|| (about.uid.clone(), Vec::new()));
        let is_new = decisions.iter().all(|(earlier, _)| earlier != what);
        if is_new {
            decisions.truncate(REMEMBERED - 1);
            decisions.reserve_exact(1);
            decisions.insert(0, (what.clone(), now));
        }
        is_new
    }

    pub(crate) fn about(&self, object: &ObjectRef) -> impl Iterator<Item = &(DecisionKind, Timestamp)> + use<'_> {
        self.0.get(object).into_iter().flat_map(|(_, decisions)| decisions)
    }

    /// The decisions that match will be reported again.
    pub(crate) fn forget(&mut self, object: &ObjectRef, matches: impl Fn(&DecisionKind) -> bool) {
        if let Some((_, decisions)) = self.0.get_mut(object) {
            decisions.retain(|(what, _)| !matches(what));
            if decisions.is_empty() {
                self.0.remove(object);
            }
        }
    }

    /// Forgets an object that is gone, or has been created anew.
    pub(crate) fn object_changed(&mut self, cluster: &Cluster, object: &ObjectRef) {
        if self.0.get(object).is_some_and(|(uid, _)| *uid != About::object(cluster, object.clone()).uid) {
            self.0.remove(object);
        }
    }
}
