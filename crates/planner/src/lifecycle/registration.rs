//! From an instance to a Node that carries what its claim promised.

use dovetail_model::{Claim, Kind, LabelSource, Name, Node, ObjectRef, SignedDuration, keys};

use super::Memo;
use crate::conditions::REGISTERED;
use crate::context::Context;
use crate::draft::{ClaimDraft, NodeDraft, has_taint, set_finalizer};
use crate::time::{after, minutes, seconds};
use crate::{Removal, What};

const TIMEOUT: SignedDuration = minutes(15);
/// From then on, new pods are not planned on it.
const OVERDUE: SignedDuration = minutes(5);
/// A claim whose Node is gone ends without a drain, so make sure that it stays gone.
const LOSS_CONFIRMED: SignedDuration = seconds(10);

pub(super) fn run(
    cx: &mut Context<'_>,
    memo: &mut Memo,
    claim: &mut ClaimDraft<'_>,
    node: Option<&mut NodeDraft<'_>>,
) -> Option<Removal> {
    let Some(node) = node else { return await_node(cx, memo, claim) };
    memo.node_missing_since = None;
    let is_labelled = node.seen.meta.labels.label(keys::REGISTERED) == Some("true");
    let is_tainted = has_taint(node.seen, keys::UNREGISTERED_TAINT);
    if is_labelled || (!is_tainted && claim.seen.status.conditions.is_true(REGISTERED)) {
        node.untaint(keys::UNREGISTERED_TAINT);
        claim.wanted.status.node_name = Some(node.seen.meta.name.clone());
        claim.conditions().affirm(REGISTERED);
        return None;
    }
    if !is_tainted {
        memo.tell_once(cx, Kind::NodeClaim, &claim.seen.meta, What::UnregisteredTaintMissing);
    }
    register(claim.seen, node);
    None
}

fn register(claim: &Claim, node: &mut NodeDraft<'_>) {
    let Node { meta, .. } = &mut node.wanted;
    meta.labels.extend(claim.meta.labels.clone());
    meta.labels.insert(keys::REGISTERED.into(), "true".into());
    meta.annotations.extend(claim.meta.annotations.clone().into_iter().filter(|(key, _)| key != keys::MOVE));
    set_finalizer(meta, true);
    if meta.labels.label(keys::DO_NOT_SYNC_TAINTS) != Some("true") {
        claim.spec.taints.iter().chain(&claim.spec.startup_taints).for_each(|taint| node.taint(taint.clone()));
    }
    node.untaint(keys::UNREGISTERED_TAINT);
    node.owner = Some((&claim.meta).into());
}

fn await_node(cx: &mut Context<'_>, memo: &mut Memo, claim: &mut ClaimDraft<'_>) -> Option<Removal> {
    let Claim { meta, status, .. } = claim.seen;
    if !status.conditions.is_true(REGISTERED) && memo.node_missing_since.is_none() {
        let reason = if cx.reached(after(meta.created, OVERDUE)) { Claim::NODE_OVERDUE } else { "NodeNotFound" };
        claim.conditions().set(REGISTERED, None, reason, "the node has not joined yet");
        return cx.reached(after(meta.created, TIMEOUT)).then_some(Removal::RegistrationTimeout);
    }
    let is_unreadable =
        |name: &Name| cx.cluster.problems.contains_key(&ObjectRef::cluster_scoped(Kind::Node, name.clone()));
    if status.node_name.as_ref().is_some_and(is_unreadable) {
        return None;
    }
    cx.reached(after(*memo.node_missing_since.get_or_insert(cx.now), LOSS_CONFIRMED)).then_some(Removal::NodeDeleted)
}
