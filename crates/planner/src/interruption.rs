//! What the cloud announces. It is acknowledged only once its consequences would outlast a crash.

use std::collections::BTreeSet;

use dovetail_model::{Claim, Cluster, Interruption, InterruptionKind, Kind, LabelSource, MachineId, Name};
use dovetail_model::{SignedDuration, Timestamp, keys};

use crate::agenda::Task;
use crate::conditions::INSTANCE_TERMINATING;
use crate::context::Context;
use crate::lifecycle::{annotated_deadline, reservation_label};
use crate::memory::Memory;
use crate::provisioning::offerings_of;
use crate::time::{after, minutes, whole_seconds};
use crate::{Cause, DecisionKind};

/// Capacity that is being taken back stays short for a while.
const REST: SignedDuration = minutes(3);
/// By then the sender has stopped waiting, and will send it again.
const FORGOTTEN: SignedDuration = minutes(1);

/// The interruptions that have yet to be acknowledged.
#[derive(Debug, Default)]
pub(crate) struct Receipts(Vec<Receipt>);

#[derive(Debug)]
struct Receipt {
    number: u64,
    arrived: Timestamp,
    /// The claims that must be seen as deleted.
    doomed: Vec<Name>,
    is_forced: bool,
}

pub(crate) fn arrived(cx: &mut Context<'_>, memory: &mut Memory, interruption: &Interruption, receipt: u64) {
    let Interruption { subject, kind } = interruption;
    let claims = cx.cluster.claims().values().filter(|claim| concerns(interruption, claim, memory));
    let claims: Vec<_> = claims.collect();
    let mut doomed = Vec::new();
    match kind {
        InterruptionKind::ZonalShiftActive | InterruptionKind::ZonalShiftCleared => {
            let pools: BTreeSet<_> = claims.iter().filter_map(|claim| claim.pool()).collect();
            for pool in pools.into_iter().filter_map(|name| cx.cluster.pools.get(name)) {
                cx.tell(Kind::NodePool, &pool.meta, DecisionKind::Interrupted(interruption.clone()));
            }
        }
        InterruptionKind::RebalanceRecommended => claims.iter().for_each(|claim| announce(cx, claim, subject, *kind)),
        _ => {
            for claim in claims {
                announce(cx, claim, subject, *kind);
                doom(cx, memory, claim, *kind);
                doomed.push(claim.meta.name.clone());
            }
        }
    }
    let is_forced = *kind == InterruptionKind::StatusCheckFailed;
    memory.receipts.0.push(Receipt { number: receipt, arrived: cx.now, doomed, is_forced });
}

fn concerns(Interruption { subject, kind }: &Interruption, claim: &Claim, memory: &Memory) -> bool {
    let has_label = |key: &str| claim.meta.labels.label(key) == Some(subject);
    match kind {
        InterruptionKind::ZonalShiftActive | InterruptionKind::ZonalShiftCleared => has_label(keys::ZONE),
        InterruptionKind::ReservationExpiring => has_label(&reservation_label(claim, "id")),
        _ => {
            let unrecorded = || memory.machines.get(&MachineId::Claim(claim.meta.name.clone()))?.unrecorded_instance();
            let provider_id = claim.status.provider_id.as_ref().or_else(unrecorded);
            provider_id.and_then(|id| id.rsplit('/').next()) == Some(subject)
        }
    }
}

fn announce(cx: &mut Context<'_>, claim: &Claim, subject: &Name, kind: InterruptionKind) {
    // The cloud also announces the terminations that it was asked for.
    if claim.status.conditions.is_true(INSTANCE_TERMINATING) {
        return;
    }
    let what = DecisionKind::Interrupted(Interruption { subject: subject.clone(), kind });
    if let Some(node) = cx.cluster.machine_of_claim(claim).node {
        cx.tell(Kind::Node, &node.meta, what.clone());
    }
    cx.tell(Kind::NodeClaim, &claim.meta, what);
}

fn doom(cx: &mut Context<'_>, memory: &mut Memory, claim: &Claim, kind: InterruptionKind) {
    let memo = memory.machines.entry(MachineId::Claim(claim.meta.name.clone())).or_default();
    memo.removal.get_or_insert(Cause::Interrupted(kind));
    match kind {
        InterruptionKind::StatusCheckFailed => drop(memo.forced_end.get_or_insert(whole_seconds(cx.now))),
        InterruptionKind::Terminating => memo.skips_drain = true,
        InterruptionKind::SpotInterrupted | InterruptionKind::ReservationInterrupted if claim.is_launched() => {
            memory.provisioner.stock.rest(offerings_of(cx.cluster, claim), after(cx.now, REST));
        }
        _ => {}
    }
    cx.agenda.wake(Task::claim(&claim.meta.name));
}

impl Receipts {
    /// Takes out those that the cluster shows to have been acted on.
    pub(crate) fn settle(&mut self, cluster: &Cluster, now: Timestamp) -> Vec<u64> {
        self.0.retain(|receipt| now < after(receipt.arrived, FORGOTTEN));
        let is_settled = |receipt: &mut Receipt| {
            receipt.doomed.iter().filter_map(|name| cluster.claims().get(name)).all(|claim| {
                let is_overdue = || annotated_deadline(claim).is_some_and(|deadline| deadline <= now);
                claim.meta.deleting.is_some() && (!receipt.is_forced || is_overdue())
            })
        };
        self.0.extract_if(.., is_settled).map(|receipt| receipt.number).collect()
    }
}

/// How a kind of interruption is told. Reasons and labels are Karpenter's, where it has one.
pub(crate) struct Words {
    pub(crate) event_reason: &'static str,
    pub(crate) metric_label: &'static str,
    pub(crate) text: &'static str,
}

pub(crate) fn words(kind: InterruptionKind) -> Words {
    use InterruptionKind::*;
    let (event_reason, metric_label, text) = match kind {
        SpotInterrupted => ("SpotInterrupted", "spot_interrupted", "the spot instance is being taken back"),
        RebalanceRecommended => {
            ("SpotRebalanceRecommendation", "rebalance_recommendation", "the spot instance may soon be taken back")
        }
        Stopping => ("InstanceStopping", "instance_stopped", "the instance is stopping"),
        Terminating => ("InstanceTerminating", "instance_terminated", "the instance is terminating"),
        ReservationInterrupted => (
            "CapacityReservationInstanceInterrupted",
            "capacity_reservation_interrupted",
            "the owner of the reservation is taking the instance back",
        ),
        ScheduledChange => ("InstanceUnhealthy", "scheduled_change", "the instance is due for maintenance"),
        StatusCheckFailed => ("InstanceUnhealthy", "instance_status", "the instance keeps failing a status check"),
        ReservationExpiring => {
            ("CapacityReservationExpiring", "capacity_reservation_expiring", "the reservation is about to end")
        }
        ZonalShiftActive => ("ZonalShiftActive", "zonal_shift", "nothing launches in the zone during its shift"),
        ZonalShiftCleared => ("ZonalShiftCleared", "zonal_shift", "the shift away from the zone has ended"),
    };
    Words { event_reason, metric_label, text }
}
