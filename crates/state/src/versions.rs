//! Watch events and the replies to writes arrive in any order. This module tells new versions from stale ones.

use std::collections::{BTreeMap, VecDeque};

use dovetail_model::{Kind, Name, ObjectId, ObjectRef};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rustc_hash::FxHashMap;

/// Only a message that was in flight when an object was deleted can be late, so older removals are safe to forget.
const REMEMBERED_REMOVALS: usize = 100_000;

#[derive(Debug, Default)]
pub(crate) struct Versions {
    held: BTreeMap<ObjectRef, Version>,
    removed: FxHashMap<Name, Epoch>,
    removal_order: VecDeque<Name>,
    epoch: Epoch,
}

/// A counter of lists. It tells the versions that came before a list was requested from those that came since.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(u32);

#[derive(Debug)]
struct Version {
    uid: Name,
    version: Option<u64>,
    /// When this version came.
    epoch: Epoch,
    /// When the object first came, or was last in a list.
    listed: Epoch,
}

impl Versions {
    /// Records the object, unless it has been removed or a later version is held.
    pub(crate) fn admit(&mut self, object: &ObjectRef, metadata: &ObjectMeta) -> bool {
        let uid = Name::from(metadata.uid.as_deref().unwrap_or_default());
        let version = metadata.resource_version.as_ref().and_then(|version| version.parse().ok());
        self.admit_version(object, uid, version)
    }

    pub(crate) fn admit_version(&mut self, object: &ObjectRef, uid: Name, version: Option<u64>) -> bool {
        if self.removed.contains_key(&uid) {
            return false;
        }
        if let Some(held) = self.held.get(object)
            && let (Some(version), Some(held_version)) = (version, held.version)
        {
            if held.uid == uid && version < held_version {
                return false;
            }
            if held.uid != uid && version > held_version {
                self.record_removal(held.uid.clone());
            }
        }
        let epoch = self.epoch;
        match self.held.get_mut(object).filter(|held| held.uid == uid) {
            Some(held) => (held.version, held.epoch) = (version, epoch),
            None => drop(self.held.insert(object.clone(), Version { uid, version, epoch, listed: epoch })),
        }
        true
    }

    /// The name and UID that are held, so that the object can share their text.
    pub(crate) fn identity(&self, object: &ObjectRef) -> Option<(ObjectId, Name)> {
        self.held.get_key_value(object).map(|(object, held)| (object.id.clone(), held.uid.clone()))
    }

    /// Records a removal. Returns whether it is of the object that is held, and not of another with the same name.
    pub(crate) fn remove(&mut self, object: &ObjectRef, uid: Option<&str>) -> bool {
        let held = self.held.get(object).map(|held| held.uid.clone());
        let Some(uid) = uid.map(Name::from).or_else(|| held.clone()) else {
            return false;
        };
        let is_held = held.as_ref() == Some(&uid);
        self.record_removal(uid);
        is_held && self.held.remove(object).is_some()
    }

    /// Records that a list has the object, and says whether this very version is held.
    pub(crate) fn mark_listed(&mut self, object: &ObjectRef, uid: &str, version: Option<u64>) -> bool {
        let Some(held) = self.held.get_mut(object) else { return false };
        held.listed = self.epoch;
        version.is_some() && held.uid == uid && held.version == version
    }

    pub(crate) fn has_history(&self, kind: Kind) -> bool {
        !self.removed.is_empty() || self.of_kind(kind).next().is_some()
    }

    pub(crate) fn begin_epoch(&mut self) -> Epoch {
        self.epoch.0 += 1;
        self.epoch
    }

    /// Lets an object of a list override what was known before it, a removal included. After etcd is restored from a
    /// backup, the current object has the lower version.
    pub(crate) fn forget_before(&mut self, epoch: Epoch, object: &ObjectRef, uid: &str) {
        if let Some(held) = self.held.get_mut(object).filter(|held| held.epoch < epoch) {
            held.version = None;
        }
        if self.removed.get(uid).is_some_and(|removed| *removed < epoch) {
            self.removed.remove(uid);
        }
    }

    /// What was known before `epoch` and has been in no list since, with its UID.
    pub(crate) fn unlisted_since(&self, kind: Kind, epoch: Epoch) -> Vec<(ObjectRef, Name)> {
        let unlisted = self.of_kind(kind).filter(|(_, held)| held.listed < epoch);
        unlisted.map(|(object, held)| (object.clone(), held.uid.clone())).collect()
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&ObjectRef, &Version)> {
        let from = self.held.range(ObjectRef { kind, id: ObjectId::default() }..);
        from.take_while(move |(object, _)| object.kind == kind)
    }

    fn record_removal(&mut self, uid: Name) {
        if !uid.is_empty() && self.removed.insert(uid.clone(), self.epoch).is_none() {
            self.removal_order.push_back(uid);
        }
        if self.removal_order.len() > REMEMBERED_REMOVALS
            && let Some(oldest) = self.removal_order.pop_front()
        {
            self.removed.remove(&oldest);
        }
    }
}
