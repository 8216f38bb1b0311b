//! A list that follows a broken watch. An object that it lacks was deleted while the watch was down.

use dovetail_model::{Kind, Name, ObjectRef};

use super::Index;
use crate::versions::Epoch;

#[derive(Debug)]
pub(super) struct Relist {
    epoch: Epoch,
    has_history: bool,
}

impl Index {
    /// Whatever is held now must be older than the list.
    pub fn begin_list(&mut self, kind: Kind) {
        let relist = Relist { has_history: self.versions.has_history(kind), epoch: self.versions.begin_epoch() };
        self.relists.insert(kind, relist);
    }

    /// A first list has nothing to compare with.
    pub fn is_relisting(&self, kind: Kind) -> bool {
        self.relists.get(&kind).is_some_and(|relist| relist.has_history)
    }

    /// Records an object of the list. Returns whether to apply it, which is needless if that version is already held.
    pub fn note_listed(&mut self, object: &ObjectRef, uid: &str, version: Option<u64>) -> bool {
        let is_new = !self.versions.mark_listed(object, uid, version);
        if let Some(relist) = self.relists.get(&object.kind).filter(|_| is_new) {
            self.versions.forget_before(relist.epoch, object, uid);
        }
        is_new
    }

    /// The objects that the list lacked, with their UIDs. The caller removes them.
    pub fn end_list(&mut self, kind: Kind) -> impl Iterator<Item = (ObjectRef, Name)> + use<> {
        let gone = self.relists.remove(&kind).map(|relist| self.versions.unlisted_since(kind, relist.epoch));
        gone.into_iter().flatten()
    }
}
