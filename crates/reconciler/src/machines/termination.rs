//! From the deletion of a claim or its Node to the end of both, and of their instance.

use dovetail_model::conditions::{AWAITING_COMPLETION, DRAINED, INSTANCE_TERMINATING, VOLUMES_DETACHED};
use dovetail_model::{Cause, Node, Timestamp, keys};
use dovetail_planner::timing::{after, whole_seconds};
use dovetail_planner::{annotated_deadline, firm_deadline, pool_to_record_in};

use super::MachineState;
use super::drain::{DrainProgress, attachments, drain};
use super::duplicates::{is_duplicate, is_twin_draining};
use crate::decision::DecisionKind;
use crate::request::Request;
use crate::runtime::{ClaimDraft, Context, NodeDraft, has_finalizer, has_taint, set_finalizer};
use crate::timing::{FIRM_DEADLINE_LEAD, QUICK_POLL, SHORTEST_DRAIN, VOLUME_RECHECK};

pub(super) fn run(
    cx: &mut Context<'_>,
    state: &mut MachineState,
    mut claim: Option<&mut ClaimDraft<'_>>,
    mut node: Option<&mut NodeDraft<'_>>,
) {
    let holds_node = node.as_ref().is_some_and(|node| has_finalizer(&node.seen.meta));
    if !holds_node && !claim.as_ref().is_some_and(|claim| has_finalizer(&claim.seen.meta)) {
        return;
    }
    let deadline = claim.as_deref_mut().and_then(|claim| deadline(cx, state, claim));
    let is_ending = claim.as_ref().is_some_and(|claim| claim.seen.status.conditions.is_true(INSTANCE_TERMINATING));
    if let Some(node) = node.as_deref_mut().filter(|_| !state.instance_gone) {
        node.mark_disrupted();
        node.wanted.meta.labels.insert(keys::EXCLUDE_FROM_LOAD_BALANCERS.into(), "karpenter".into());
        // Without our finalizer the Node would vanish at once, and its pods with it.
        node.delete = holds_node && node.seen.meta.deleting.is_none();
        let is_dead = state.skips_drain && node.seen.ready_since().is_none();
        if !is_ending && !is_dead && !is_drained_and_detached(cx, state, claim.as_deref_mut(), node.seen, deadline) {
            return;
        }
    }
    let has_instance = claim.is_some() || node.as_ref().is_some_and(|node| node.seen.provider_id.is_some());
    let seen_node = node.as_ref().map(|node| node.seen);
    if has_instance && !state.instance_gone && !is_duplicate(cx, claim.as_ref().map(|claim| claim.seen), seen_node) {
        if seen_node.is_some_and(|node| is_twin_draining(cx, node)) && !has_passed(cx, deadline) {
            return cx.requeue_after(VOLUME_RECHECK);
        }
        return terminate(cx, state, claim, seen_node);
    }
    // The Node goes first, since a restart resumes the termination from the claim.
    match (node, claim) {
        (Some(node), _) if node.seen.meta.deleting.is_none() => node.delete = true,
        (Some(node), _) if holds_node => set_finalizer(&mut node.wanted.meta, false),
        // Until its pool lists it, the claim is all that tells a restart of this disruption.
        (_, Some(claim)) if pool_to_record_in(cx.cluster, claim.seen, cx.now).is_some() => cx.requeue_after(QUICK_POLL),
        (_, Some(claim)) => set_finalizer(&mut claim.wanted.meta, false),
        (_, None) => {}
    }
}

/// When the node ends, whatever its pods say. The annotation comes first, so that others can bring it forward.
fn deadline(cx: &mut Context<'_>, state: &MachineState, claim: &mut ClaimDraft<'_>) -> Option<Timestamp> {
    let seen = claim.seen;
    let annotated = annotated_deadline(seen);
    let granted = || {
        let (deleted, period) = seen.meta.deleting.zip(seen.spec.termination_grace_period)?;
        // A firm deadline that passed while no controller ran still leaves time for a short drain.
        let firm =
            firm_deadline(seen).map(|firm| if deleted < firm { firm } else { after(deleted, FIRM_DEADLINE_LEAD) });
        // A node that is replaced ahead of its expiry gives its pods all the time that they would have had.
        let is_early =
            state.deletion_cause(seen) == Some(Cause::Expired) && firm_deadline(seen).is_some_and(|it| deleted < it);
        let own = (!is_early).then(|| after(deleted, period));
        own.into_iter().chain(firm).min().map(whole_seconds)
    };
    let deadline = annotated.or_else(granted).into_iter().chain(state.forced_deadline).min()?;
    if annotated != Some(deadline) {
        claim.wanted.meta.annotations.insert(keys::TERMINATION_TIMESTAMP.into(), deadline.to_string().into());
    }
    cx.emit_once(seen, DecisionKind::TerminationDeadline(deadline));
    Some(deadline)
}

fn has_passed(cx: &mut Context<'_>, deadline: Option<Timestamp>) -> bool {
    deadline.is_some_and(|deadline| cx.due_or_requeue(deadline))
}

/// Whether the node's pods and volumes have gone.
fn is_drained_and_detached(
    cx: &mut Context<'_>,
    state: &mut MachineState,
    mut claim: Option<&mut ClaimDraft<'_>>,
    node: &Node,
    deadline: Option<Timestamp>,
) -> bool {
    let cause = claim.as_ref().and_then(|claim| state.deletion_cause(claim.seen));
    let mut report = |kind, status, reason| {
        if let Some(claim) = &mut claim {
            claim.conditions().set(kind, status, reason, "");
        }
    };
    // A Node that could not be registered may refuse our taint too, but its own keeps pods off as well.
    if !has_taint(node, keys::DISRUPTED_TAINT) && !has_taint(node, keys::UNREGISTERED_TAINT) {
        state.tainted_since = None;
        return false;
    }
    let since = *state.tainted_since.get_or_insert(cx.now);
    // The watch of pods may lag by any amount, and would then show a node as emptier than it is.
    let knows_pods = state.is_tainted_and_pods_listed(cx, &node.meta.name, Timestamp::MIN) || has_passed(cx, deadline);
    let progress = drain(cx, node, cause, deadline, state.awaits_replacement);
    if progress != DrainProgress::Done || !cx.due_or_requeue(after(since, SHORTEST_DRAIN)) || !knows_pods {
        report(
            DRAINED,
            None,
            if progress == DrainProgress::AwaitingCompletion { AWAITING_COMPLETION } else { "Draining" },
        );
        return false;
    }
    report(DRAINED, Some(true), DRAINED);
    let attached = attachments(cx.cluster, node, cx.now);
    if attached.is_empty() {
        report(VOLUMES_DETACHED, Some(true), VOLUMES_DETACHED);
    } else if has_passed(cx, deadline) {
        report(VOLUMES_DETACHED, Some(false), "TerminationGracePeriodElapsed");
    } else {
        report(VOLUMES_DETACHED, None, "AwaitingVolumeDetachment");
        cx.emit_once(node, DecisionKind::AwaitingVolumes(attached));
        cx.requeue_after(VOLUME_RECHECK);
        return false;
    }
    true
}

/// Asks until the instance is gone, also for a claim that records no launch: there may have been one.
fn terminate(cx: &mut Context<'_>, state: &MachineState, claim: Option<&mut ClaimDraft<'_>>, node: Option<&Node>) {
    if let Some(claim) = claim {
        let seen = claim.seen;
        let provider_id = seen.status.provider_id.as_ref().or(state.launch.unrecorded_instance()).cloned();
        if provider_id.is_some() {
            claim.conditions().affirm(INSTANCE_TERMINATING);
        }
        cx.send(Request::Terminate {
            claim: seen.meta.name.clone(),
            claim_uid: Some(seen.meta.uid.clone()),
            provider_id,
        });
    } else if let Some(provider_id) = node.and_then(|node| node.provider_id.clone()) {
        cx.send(Request::Terminate { claim: Default::default(), claim_uid: None, provider_id: Some(provider_id) });
    }
}
