//! A machine as its steps want it to be. They edit a copy, and the difference becomes one write for each object.

use dovetail_model::{Claim, DisruptionReason, Effect, Kind, Machine, Meta, Node, Taint, Timestamp, keys};

use crate::conditions::{DISRUPTION_REASON, Editor};
use crate::context::Context;
use crate::{MetaPatch, Precondition, Request};

pub(crate) struct ClaimDraft<'a> {
    pub(crate) seen: &'a Claim,
    pub(crate) wanted: Claim,
    pub(crate) delete: bool,
    now: Timestamp,
}

impl<'a> ClaimDraft<'a> {
    pub(crate) fn new(seen: &'a Claim, now: Timestamp) -> Self {
        Self { seen, wanted: seen.clone(), delete: false, now }
    }

    pub(crate) fn conditions(&mut self) -> Editor<'_> {
        Editor::new(&mut self.wanted.status.conditions, &self.seen.meta, self.now)
    }

    /// Metadata goes before status, so a claim that says it is launched has its instance's labels.
    pub(crate) fn into_write(self) -> Option<Request> {
        let Self { seen, wanted, .. } = self;
        let claim = Precondition::from(&seen.meta);
        let meta = MetaPatch::between(&seen.meta, &wanted.meta);
        let planned_pods = (seen.planned_pods != wanted.planned_pods).then_some(wanted.planned_pods);
        if self.delete {
            Some(Request::Delete { kind: Kind::NodeClaim, object: claim })
        } else if !meta.is_empty() || planned_pods.is_some() {
            Some(Request::PatchClaim { claim, meta, planned_pods })
        } else if seen.status != wanted.status && seen.problem.is_none() {
            // The write replaces the whole status, and would drop what could not be read.
            Some(Request::SetClaimStatus { claim, status: Box::new(wanted.status) })
        } else {
            None
        }
    }

    pub(crate) fn send(self, cx: &mut Context<'_>) {
        self.into_write().into_iter().for_each(|write| cx.send(write));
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
    pub(crate) fn into_write(self) -> Option<Request> {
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

/// Marks a machine as chosen for disruption, or with `None` unmarks it. The taint is there only while the condition
/// is, so a tainted node always counts against its budget.
pub(crate) fn set_disruption(claim: &mut ClaimDraft<'_>, node: &mut NodeDraft<'_>, reason: Option<DisruptionReason>) {
    match reason {
        Some(reason) => {
            claim.conditions().set(DISRUPTION_REASON, Some(true), &format!("{reason:?}"), "");
            if claim.seen.status.conditions.is_true(DISRUPTION_REASON) {
                node.mark_disrupted();
            }
        }
        None if has_taint(node.seen, keys::DISRUPTED_TAINT) => node.untaint(keys::DISRUPTED_TAINT),
        None => claim.conditions().clear(DISRUPTION_REASON),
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

/// Such a machine is left as it is.
pub(crate) fn is_unreadable(machine: &Machine<'_>) -> bool {
    machine.is_unreadable()
}
