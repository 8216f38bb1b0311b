//! What the cloud announces. An interruption is acknowledged only once its consequences would outlast a crash.

use std::collections::BTreeSet;

use dovetail_model::conditions::INSTANCE_TERMINATING;
use dovetail_model::keys;
use dovetail_model::{Cause, Claim, Cluster, Interruption, InterruptionKind, LabelSource, MachineId, Name, Timestamp};
use dovetail_planner::timing::after;
use dovetail_planner::{annotated_deadline, offerings_of};

use super::Machines;
use super::status_checks::FailedCheck;
use crate::decision::DecisionKind;
use crate::provisioning::Provisioner;
use crate::runtime::{Context, Task};
use crate::timing::{ACK_TIMEOUT, REPAIR_DRAIN};

#[derive(Debug)]
pub(super) struct PendingAck {
    receipt: u64,
    arrived: Timestamp,
    /// The claims that must be deleted, and must store the interruption as their cause.
    claims: Vec<Name>,
    /// The claims must also store a deadline that is near.
    is_forced: bool,
}

impl Machines {
    pub(crate) fn interrupted(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &mut Provisioner,
        interruption: &Interruption,
        receipt: u64,
    ) {
        let (cluster, kind) = (cx.cluster, interruption.kind);
        let what = || DecisionKind::Interrupted(interruption.clone());
        let mut claims: Vec<_> = cluster.claims().values().filter(|claim| self.concerns(interruption, claim)).collect();
        if matches!(kind, InterruptionKind::ZonalShiftActive | InterruptionKind::ZonalShiftCleared) {
            let pools: BTreeSet<_> = claims.drain(..).filter_map(|claim| claim.pool()).collect();
            pools.into_iter().filter_map(|name| cluster.pools.get(name)).for_each(|pool| cx.emit(pool, what()));
        }
        for &claim in &claims {
            // The cloud also announces the terminations that it was asked for.
            let is_expected = claim.status.conditions.is_true(INSTANCE_TERMINATING);
            if !is_expected {
                cluster.machine_of_claim(claim).node.into_iter().for_each(|node| cx.emit(node, what()));
                cx.emit(claim, what());
            }
            let state = self.state_of(claim);
            let is_certain = kind != InterruptionKind::StatusCheckFailed;
            if kind.deletes_claim()
                && is_certain
                && !is_expected
                && !matches!(state.must_delete, Some(Cause::Interrupted(_)))
            {
                state.must_delete = Some(Cause::Interrupted(kind));
            }
            match kind {
                InterruptionKind::StatusCheckFailed if !is_expected => {
                    state.failed_check = Some(FailedCheck::reported(state.failed_check, cx.now));
                }
                InterruptionKind::Terminating => state.skips_drain = true,
                InterruptionKind::SpotInterrupted | InterruptionKind::ReservationInterrupted if claim.is_launched() => {
                    provisioner.offerings.reclaimed(offerings_of(cluster, claim), cx.now);
                }
                _ => {}
            }
            cx.queue.add(Task::claim(&claim.meta.name));
        }
        let claims = claims.iter().filter(|_| kind.deletes_claim()).map(|claim| claim.meta.name.clone()).collect();
        let is_forced = kind == InterruptionKind::StatusCheckFailed;
        self.acks.push(PendingAck { receipt, arrived: cx.now, claims, is_forced });
    }

    /// The receipts of the interruptions that the cluster shows to have been acted on.
    pub(crate) fn take_acknowledged(&mut self, cluster: &Cluster, now: Timestamp) -> Vec<u64> {
        self.acks.retain(|ack| now < after(ack.arrived, ACK_TIMEOUT));
        let is_stored = |ack: &mut PendingAck| {
            ack.claims.iter().filter_map(|name| cluster.claims().get(name)).all(|claim| {
                let has_cause = matches!(Cause::stored_on(claim), Some(Cause::Interrupted(_)));
                claim.meta.deleting.is_some()
                    && (has_cause || claim.status.conditions.is_true(INSTANCE_TERMINATING))
                    && (!ack.is_forced || annotated_deadline(claim).is_some_and(|end| end <= after(now, REPAIR_DRAIN)))
            })
        };
        self.acks.extract_if(.., is_stored).map(|ack| ack.receipt).collect()
    }

    fn concerns(&self, Interruption { subject, kind }: &Interruption, claim: &Claim) -> bool {
        let has_label = |key: &str| claim.meta.labels.label(key) == Some(subject);
        match kind {
            InterruptionKind::ZonalShiftActive | InterruptionKind::ZonalShiftCleared => has_label(keys::ZONE),
            InterruptionKind::ReservationExpiring => claim.reservation() == Some(subject),
            _ => {
                let unrecorded =
                    || self.states.get(&MachineId::Claim(claim.meta.name.clone()))?.launch.unrecorded_instance();
                let provider_id = claim.status.provider_id.as_ref().or_else(unrecorded);
                provider_id.and_then(|id| id.rsplit('/').next()) == Some(subject)
            }
        }
    }
}
