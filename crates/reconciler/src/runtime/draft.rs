//! A claim or a Node as it should be. A task edits a copy, and the difference becomes one write for each object.

use dovetail_model::{Claim, Effect, Kind, Meta, Node, Taint, Timestamp, keys};

use super::conditions::ConditionEditor;
use crate::request::{MetaPatch, Precondition, Request};

pub(crate) struct ClaimDraft<'a> {
    pub(crate) seen: &'a Claim,
    pub(crate) wanted: Claim,
    now: Timestamp,
}

impl<'a> ClaimDraft<'a> {
    pub(crate) fn new(seen: &'a Claim, now: Timestamp) -> Self {
        Self { seen, wanted: seen.clone(), now }
    }

    pub(crate) fn conditions(&mut self) -> ConditionEditor<'_> {
        ConditionEditor::new(&mut self.wanted.status.conditions, &self.seen.meta, self.now)
    }

    /// Metadata goes before status, so a claim that says it is launched has its instance's labels.
    pub(crate) fn into_request(self) -> Option<Request> {
        let Self { seen, wanted, .. } = self;
        let claim = Precondition::from(&seen.meta);
        let meta = MetaPatch::between(&seen.meta, &wanted.meta);
        let planned_pods = (seen.planned_pods != wanted.planned_pods).then_some(wanted.planned_pods);
        if !meta.is_empty() || planned_pods.is_some() {
            Some(Request::PatchClaim { claim, meta, planned_pods })
        } else if seen.status != wanted.status && seen.problem.is_none() {
            // The write replaces the whole status, and would drop what could not be read.
            Some(Request::SetClaimStatus { claim, status: Box::new(wanted.status) })
        } else {
            None
        }
    }
}

pub(crate) struct NodeDraft<'a> {
    pub(crate) seen: &'a Node,
    pub(crate) wanted: Node,
    pub(crate) owner: Option<Precondition>,
    pub(crate) delete: bool,
}

impl<'a> NodeDraft<'a> {
    pub(crate) fn new(seen: &'a Node) -> Self {
        Self { seen, wanted: seen.clone(), owner: None, delete: false }
    }

    /// A taint of the same key and effect that is already there stays as it is.
    pub(crate) fn taint(&mut self, taint: Taint) {
        if !self.wanted.taints.iter().any(|each| each.is_same(&taint)) {
            self.wanted.taints.push(taint);
        }
    }

    pub(crate) fn untaint(&mut self, key: &str) {
        self.wanted.taints.retain(|taint| taint.key != key);
    }

    pub(crate) fn mark_disrupted(&mut self) {
        self.taint(Taint::new(keys::DISRUPTED_TAINT, "", Effect::NoSchedule));
    }

    /// A patch goes before a deletion.
    pub(crate) fn into_request(self) -> Option<Request> {
        let Self { seen, wanted, owner, delete } = self;
        let node = Precondition::from(&seen.meta);
        let meta = MetaPatch::between(&seen.meta, &wanted.meta);
        let cordoned = (seen.cordoned != wanted.cordoned).then_some(wanted.cordoned);
        let taints = (seen.taints != wanted.taints).then_some(wanted.taints);
        if !meta.is_empty() || taints.is_some() || cordoned.is_some() {
            return Some(Request::PatchNode { node, meta, taints, cordoned, owner });
        }
        delete.then_some(Request::Delete { kind: Kind::Node, object: node })
    }
}

pub(crate) fn has_taint(node: &Node, key: &str) -> bool {
    node.taints.iter().any(|taint| taint.key == key)
}

pub(crate) fn has_finalizer(meta: &Meta) -> bool {
    meta.finalizers.iter().any(|finalizer| finalizer == keys::TERMINATION_FINALIZER)
}

pub(crate) fn set_finalizer(meta: &mut Meta, present: bool) {
    if !present {
        meta.finalizers.retain(|finalizer| finalizer != keys::TERMINATION_FINALIZER);
    } else if !has_finalizer(meta) {
        meta.finalizers.push(keys::TERMINATION_FINALIZER.into());
    }
}
