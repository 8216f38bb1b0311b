//! The one path by which a claim is deleted, and the causes that need no budget.
//!
//! A restart during the drain must still know whether to pace it. A move marks its sources beforehand, and any other
//! voluntary cause is stored before the deletion. The rest are stored just after it, while the finalizer holds the claim.

use std::mem;

use dovetail_model::{Cause, Claim, Kind, Machine, MachineId, keys};
use dovetail_planner::timing::after;
use dovetail_planner::{
    Diagnosis, EffectivePolicy, chosen_cause, diagnose, effective_expiry, firm_deadline, repair_time,
};

use super::{MachineState, Machines};
use crate::decision::{About, DecisionKind};
use crate::request::Request;
use crate::runtime::{ClaimDraft, Context, Task};
use crate::timing::{COMPLETION_RECHECK, FIRM_DEADLINE_LEAD, REPAIR_RECHECK};

impl Machines {
    /// Makes one attempt. A caller whose checks still hold calls again, since the claim's version is a precondition.
    pub(crate) fn delete(&mut self, cx: &mut Context<'_>, claim: &Claim, cause: Cause) {
        self.state_of(claim).deleted_for = Some(cause);
        cx.send(Request::Delete { kind: Kind::NodeClaim, object: (&claim.meta).into() });
    }

    /// As [`Self::delete`], for a claim that no move has marked.
    pub(super) fn store_cause_and_delete(&mut self, cx: &mut Context<'_>, claim: &Claim, cause: Cause) {
        let is_paced = cause.is_voluntary() && cx.cluster.machine_of_claim(claim).node.is_some();
        let mut draft = ClaimDraft::new(claim, cx.now);
        set_cause(&mut draft, is_paced.then_some(cause));
        match draft.into_request() {
            Some(request) => cx.send(request),
            None => self.delete(cx, claim, cause),
        }
    }

    /// Why the claim is about to be deleted outside the budgets, if it is.
    pub(crate) fn pending_deletion(&self, claim: &Claim) -> Option<Cause> {
        self.states.get(&MachineId::Claim(claim.meta.name.clone()))?.must_delete
    }

    /// Has the claim's own task delete it. `None` withdraws that.
    pub(crate) fn set_pending_deletion(&mut self, cx: &mut Context<'_>, claim: &Claim, cause: Option<Cause>) {
        if mem::replace(&mut self.state_of(claim).must_delete, cause) != cause {
            cx.queue.add(Task::claim(&claim.meta.name));
        }
    }

    /// Why the claim has been deleted. `None` if someone else did that.
    pub(crate) fn deletion_cause(&self, claim: &Claim) -> Option<Cause> {
        match self.states.get(&MachineId::Claim(claim.meta.name.clone())) {
            Some(state) => state.deletion_cause(claim),
            None => MachineState::default().deletion_cause(claim),
        }
    }
}

impl MachineState {
    pub(super) fn store_cause(&self, claim: &mut ClaimDraft<'_>) {
        if let cause @ Some(_) = self.deletion_cause(claim.seen) {
            set_cause(claim, cause);
        }
    }

    /// An interruption takes the place of an earlier cause, since the instance now ends whatever its pods say.
    pub(super) fn deletion_cause(&self, claim: &Claim) -> Option<Cause> {
        let causes = [Cause::stored_on(claim), self.deleted_for, self.must_delete, chosen_cause(claim)];
        causes.into_iter().flatten().min_by_key(|cause| !matches!(cause, Cause::Interrupted(_)))
    }
}

pub(super) fn set_cause(claim: &mut ClaimDraft<'_>, cause: Option<Cause>) {
    let annotations = &mut claim.wanted.meta.annotations;
    match cause {
        Some(cause) => annotations.insert(keys::DELETION_CAUSE.into(), cause.as_str().into()),
        None => annotations.remove(keys::DELETION_CAUSE),
    };
}

/// Whether an expired claim is deleted here and now. Otherwise a move replaces it, once its pods have a place.
pub(super) fn is_expired_by_force(cx: &mut Context<'_>, machine: &Machine<'_>) -> bool {
    let Some((claim, expiry)) = machine.claim.and_then(|claim| Some((claim, effective_expiry(claim)?))) else {
        return false;
    };
    if !cx.due_or_requeue(expiry) {
        return false;
    }
    let pods = machine.node_name().into_iter().flat_map(|node| cx.cluster.pods_on(node));
    let lead = FIRM_DEADLINE_LEAD.saturating_add(pods.map(|pod| pod.grace_period).max().unwrap_or_default());
    cx.requeue_after(COMPLETION_RECHECK);
    is_beyond_moves(cx, machine)
        || EffectivePolicy::of_machine(cx.cluster, machine).forces_expiry()
        || firm_deadline(claim).is_some_and(|deadline| cx.due_or_requeue(after(deadline, -lead)))
}

/// Whether a node that is due for repair is deleted here and now. Otherwise a move launches its replacement first.
pub(super) fn is_repaired_at_once(cx: &Context<'_>, machine: &Machine<'_>) -> bool {
    cx.settings.gates.legacy_node_repair || is_beyond_moves(cx, machine)
}

/// No move takes a node that has yet to start, or has no pool.
fn is_beyond_moves(cx: &Context<'_>, machine: &Machine<'_>) -> bool {
    (machine.is_starting() && !machine.is_rebooting())
        || machine.claim.is_some_and(|claim| cx.cluster.pool_of(claim).is_none())
}

/// What is wrong with the node, if it is to be repaired now.
pub(super) fn due_repair(cx: &mut Context<'_>, machine: &Machine<'_>) -> Option<Diagnosis> {
    let (Some(claim), Some(node), true) = (machine.claim, machine.node, cx.settings.gates.node_repair) else {
        return None;
    };
    let (policies, subjects) = (cx.settings.cloud.repair_policies, [About::from(node), About::from(claim)]);
    // Every node is unready as it starts, so the pool's health is counted only once the toleration is over.
    if !repair_time(node, policies).is_some_and(|due| cx.due_or_requeue(due)) {
        subjects
            .iter()
            .for_each(|it| cx.reported.forget(&it.object, |it| matches!(it, DecisionKind::RepairBlocked(_))));
        return None;
    }
    let diagnosis = diagnose(cx.cluster, machine, policies, true)?;
    if let Err(why) = &diagnosis.repair {
        subjects.into_iter().for_each(|about| cx.emit_once(about, DecisionKind::RepairBlocked(why.clone())));
        cx.requeue_after(REPAIR_RECHECK);
    }
    diagnosis.repair.as_ref().is_ok_and(|due| cx.due_or_requeue(*due)).then_some(diagnosis)
}
