//! A list that takes the place of a broken watch. What it lacks went while nobody was looking.

use dovetail_model::{Kind, Name, ObjectRef};

use super::Index;
use crate::revisions::Epoch;

#[derive(Debug)]
pub(super) struct Relist {
    epoch: Epoch,
    has_past: bool,
}

impl Index {
    /// Whatever is held now must be older than the list.
    pub fn begin_list(&mut self, kind: Kind) {
        let relist = Relist { has_past: self.revisions.has_past(kind), epoch: self.revisions.begin_epoch() };
        self.relists.insert(kind, relist);
    }

    /// A first list has nothing to compare with.
    pub fn is_relisting(&self, kind: Kind) -> bool {
        self.relists.get(&kind).is_some_and(|relist| relist.has_past)
    }

    /// Call it for each object of the list. Returns whether that is to be applied, which the version held need not be.
    pub fn note_listed(&mut self, object: &ObjectRef, uid: &str, version: Option<u64>) -> bool {
        let is_news = !self.revisions.sight(object, uid, version);
        if let Some(relist) = self.relists.get(&object.kind).filter(|_| is_news) {
            self.revisions.forget_before(relist.epoch, object, uid);
        }
        is_news
    }

    /// What has gone, with its UID. Each is still to be removed.
    pub fn end_list(&mut self, kind: Kind) -> impl Iterator<Item = (ObjectRef, Name)> + use<> {
        let gone = self.relists.remove(&kind).map(|relist| self.revisions.unsighted_since(kind, relist.epoch));
        gone.into_iter().flatten()
    }
}
