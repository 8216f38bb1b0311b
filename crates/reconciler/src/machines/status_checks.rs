//! Failed status checks. One wrong answer from the cloud must not drain a fleet, so they get repair's cut-off.

use dovetail_model::{Cause, InterruptionKind, Machine, Timestamp};
use dovetail_planner::exceeds_cut_off;
use dovetail_planner::timing::{after, whole_seconds};

use super::Machines;
use crate::decision::{CloudReport, DecisionKind};
use crate::runtime::Context;
use crate::timing::{REPAIR_DRAIN, REPAIR_RECHECK, STATUS_CHECK_MEMORY, STATUS_CHECK_WAIT};

/// When the cloud first and last reported the failure.
#[derive(Debug, Clone, Copy)]
pub(super) struct FailedCheck {
    first: Timestamp,
    last: Timestamp,
}

impl FailedCheck {
    pub(super) fn reported(earlier: Option<Self>, now: Timestamp) -> Self {
        Self { first: earlier.filter(|it| it.lasts(now)).map_or(now, |it| it.first), last: now }
    }

    fn lasts(&self, now: Timestamp) -> bool {
        now < after(self.last, STATUS_CHECK_MEMORY)
    }
}

impl Machines {
    /// Has the claim deleted with a deadline, unless the cut-off spares its node.
    pub(super) fn act_on_failed_check(&mut self, cx: &mut Context<'_>, machine: &Machine<'_>) {
        let (cluster, now) = (cx.cluster, cx.now);
        let failure = |it: &Machine<'_>| self.states.get(&it.id())?.failed_check.filter(|check| check.lasts(now));
        let Some((claim, check)) = machine.claim.zip(failure(machine)) else { return };
        if machine.is_ready() {
            if !cx.due_or_requeue(after(check.first, STATUS_CHECK_WAIT)) {
                return;
            }
            if exceeds_cut_off(cluster, machine.pool(), |node| failure(&cluster.machine_of_node(node)).is_some()) {
                cx.emit_once(claim, DecisionKind::RemovalBlocked(CloudReport::StatusCheckFailed));
                return cx.requeue_after(REPAIR_RECHECK);
            }
        }
        let state = self.state_of(claim);
        // The pods of a Ready node may still serve, so they get the time that repair gives them.
        let deadline = whole_seconds(if machine.is_ready() { after(now, REPAIR_DRAIN) } else { now });
        state.forced_deadline = state.forced_deadline.into_iter().chain([deadline]).min();
        if !matches!(state.must_delete, Some(Cause::Interrupted(_))) {
            state.must_delete = Some(Cause::Interrupted(InterruptionKind::StatusCheckFailed));
        }
    }
}
