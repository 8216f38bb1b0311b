//! A list that takes the place of a broken watch. What it lacks went while nobody was looking.

use std::collections::BTreeMap;

use dovetail_model::{Kind, Name, ObjectId, ObjectRef};

use super::Index;
use crate::revisions::Epoch;

#[derive(Debug)]
pub(super) struct Relist {
    epoch: Epoch,
    /// What was known before, and has not come again, with its UID.
    unlisted: BTreeMap<ObjectId, Name>,
}

impl Index {
    /// Whatever is held now must be older than the list.
    pub fn begin_list(&mut self, kind: Kind) {
        let relist = Relist { epoch: self.revisions.begin_epoch(), unlisted: self.revisions.uids(kind) };
        self.relists.insert(kind, relist);
    }

    pub fn is_listing(&self, kind: Kind) -> bool {
        self.relists.contains_key(&kind)
    }

    /// Call it for each object of the list, before that is applied.
    pub fn note_listed(&mut self, object: &ObjectRef, uid: &str) {
        if let Some(relist) = self.relists.get_mut(&object.kind) {
            relist.unlisted.remove(&object.id);
            self.revisions.forget_before(relist.epoch, object, uid);
        }
    }

    /// What has gone, with its UID. Each is still to be removed.
    pub fn end_list(&mut self, kind: Kind) -> impl Iterator<Item = (ObjectRef, Name)> + use<> {
        let unlisted = self.relists.remove(&kind).into_iter().flat_map(|relist| relist.unlisted);
        unlisted.map(move |(id, uid)| (ObjectRef { kind, id }, uid))
    }
}
