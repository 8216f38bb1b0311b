//! A list that takes the place of a broken watch. What it lacks went while nobody was looking.

use std::collections::BTreeMap;

use dovetail_model::{Kind, Name, ObjectId, ObjectRef};

use super::Index;
use crate::revisions::Epoch;

#[derive(Debug)]
pub(super) struct Relist {
    epoch: Epoch,
    has_past: bool,
    /// What was known before, and has not come again, with its UID.
    unlisted: BTreeMap<ObjectId, Name>,
}

impl Index {
    /// Whatever is held now must be older than the list.
    pub fn begin_list(&mut self, kind: Kind) {
        let unlisted = self.revisions.uids(kind);
        let has_past = !unlisted.is_empty() || self.revisions.has_removals();
        let relist = Relist { epoch: self.revisions.begin_epoch(), has_past, unlisted };
        self.relists.insert(kind, relist);
    }

    /// A first list has nothing to compare with.
    pub fn is_relisting(&self, kind: Kind) -> bool {
        self.relists.get(&kind).is_some_and(|relist| relist.has_past)
    }

    /// Call it for each object of the list. Returns whether that is to be applied, which the version held need not be.
    pub fn note_listed(&mut self, object: &ObjectRef, uid: &str, version: Option<u64>) -> bool {
        let is_news = !self.revisions.holds(object, uid, version);
        if let Some(relist) = self.relists.get_mut(&object.kind) {
            relist.unlisted.remove(&object.id);
            if is_news {
                self.revisions.forget_before(relist.epoch, object, uid);
            }
        }
        is_news
    }

    /// What has gone, with its UID. Each is still to be removed.
    pub fn end_list(&mut self, kind: Kind) -> impl Iterator<Item = (ObjectRef, Name)> + use<> {
        let unlisted = self.relists.remove(&kind).into_iter().flat_map(|relist| relist.unlisted);
        unlisted.map(move |(id, uid)| (ObjectRef { kind, id }, uid))
    }
}
