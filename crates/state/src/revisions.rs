//! Watch events and the replies to writes arrive in any order. This tells news from what is out of date.

use std::collections::{BTreeMap, VecDeque};

use dovetail_model::{Kind, Name, ObjectId, ObjectRef};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rustc_hash::FxHashMap;

/// Only what was on its way when an object went can be late, so older removals are safe to forget.
const REMEMBERED_REMOVALS: usize = 100_000;

#[derive(Debug, Default)]
pub(crate) struct Revisions {
    held: BTreeMap<ObjectRef, Revision>,
    removed: FxHashMap<Name, Epoch>,
    removal_order: VecDeque<Name>,
    epoch: Epoch,
}

/// Tells what was learnt before a list was requested from what was learnt since.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Epoch(u64);

#[derive(Debug)]
struct Revision {
    uid: Name,
    version: Option<u64>,
    epoch: Epoch,
}

impl Revisions {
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
                self.bury(held.uid.clone());
            }
        }
        self.held.insert(object.clone(), Revision { uid, version, epoch: self.epoch });
        true
    }

    /// Records a removal, and says whether it concerns the object that is held and not a namesake.
    pub(crate) fn remove(&mut self, object: &ObjectRef, uid: Option<&str>) -> bool {
        let held = self.held.get(object).map(|held| held.uid.clone());
        let Some(uid) = uid.map(Name::from).or_else(|| held.clone()) else {
            return false;
        };
        let is_held = held.as_ref() == Some(&uid);
        self.bury(uid);
        is_held && self.held.remove(object).is_some()
    }

    pub(crate) fn holds(&self, object: &ObjectRef, uid: &str, version: Option<u64>) -> bool {
        version.is_some() && self.held.get(object).is_some_and(|held| held.uid == uid && held.version == version)
    }

    pub(crate) fn has_removals(&self) -> bool {
        !self.removed.is_empty()
    }

    pub(crate) fn begin_epoch(&mut self) -> Epoch {
        self.epoch.0 += 1;
        self.epoch
    }

    /// Lets an object of a list outrank what was known before it, a removal included. After etcd is restored from a
    /// backup, the truth has the lower version.
    pub(crate) fn forget_before(&mut self, epoch: Epoch, object: &ObjectRef, uid: &str) {
        if let Some(held) = self.held.get_mut(object).filter(|held| held.epoch < epoch) {
            held.version = None;
        }
        if self.removed.get(uid).is_some_and(|removed| *removed < epoch) {
            self.removed.remove(uid);
        }
    }

    pub(crate) fn uids(&self, kind: Kind) -> BTreeMap<ObjectId, Name> {
        let from = self.held.range(ObjectRef { kind, id: ObjectId::default() }..);
        let of_kind = from.take_while(|(object, _)| object.kind == kind);
        of_kind.map(|(object, held)| (object.id.clone(), held.uid.clone())).collect()
    }

    fn bury(&mut self, uid: Name) {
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
