//! A node that a move removes.

use dovetail_model::{Cluster, DisruptionReason, Machine, MachineId, Name, Timestamp};

use super::{Memos, machine_named};
use crate::context::Context;
use crate::disruption::blockers::{blocker_among, is_overridden};
use crate::disruption::worth::movable_pods;
use crate::disruption::{Blocker, KeepReason, Purpose};

#[derive(Debug)]
pub(super) struct Source {
    pub(super) claim: Name,
    pub(super) purpose: Purpose,
    /// Whose budgets it spends.
    pub(super) reason: DisruptionReason,
    pub(super) is_admitted: bool,
    pub(super) has_evicted: bool,
    /// It is deleted with its pods on it, and its termination drains them.
    pub(super) is_handed_over: bool,
    /// Since when it has been ready to be deleted.
    pub(super) emptied: Option<Timestamp>,
    /// When it last got anywhere.
    pub(super) stirred: Timestamp,
}

impl Source {
    pub(super) fn new(claim: Name, purpose: Purpose, reason: DisruptionReason, now: Timestamp) -> Self {
        let reason = if purpose.is_renewal() { DisruptionReason::Drifted } else { reason };
        let (is_admitted, has_evicted, is_handed_over) = (false, false, false);
        Self { claim, purpose, reason, is_admitted, has_evicted, is_handed_over, emptied: None, stirred: now }
    }

    pub(super) fn id(&self) -> MachineId {
        MachineId::Claim(self.claim.clone())
    }

    pub(super) fn machine<'a>(&self, cluster: &'a Cluster) -> Option<Machine<'a>> {
        machine_named(cluster, &self.claim)
    }

    /// Whether it is tainted, and its pods have been read since.
    pub(super) fn is_sealed(&self, cx: &mut Context<'_>, memos: &Memos) -> bool {
        let node = self.machine(cx.cluster).and_then(|machine| machine.node_name());
        self.is_admitted && memos.get(&self.id()).zip(node).is_some_and(|(memo, node)| memo.is_sealed(cx, node))
    }

    pub(super) fn blocker(&self, cx: &Context<'_>) -> Option<Blocker> {
        let machine = self.machine(cx.cluster)?;
        blocker_among(cx.cluster, &machine, cx.now, |blocker| !is_overridden(blocker, &machine, self.purpose))
    }

    /// What keeps it for good. PodDisruptionBudgets that are spent do not: the move's own evictions spend them.
    pub(super) fn lasting_blocker(&self, cx: &Context<'_>) -> Option<KeepReason> {
        let lasting = self.blocker(cx).filter(|it| !matches!(it, Blocker::BudgetSpent { .. }));
        lasting.map(KeepReason::Blocked).or_else(|| {
            let machine = self.machine(cx.cluster).filter(|_| !self.purpose.is_renewal())?;
            let pod = movable_pods(cx.cluster, &machine).find(|pod| pod.tolerates_disruption())?;
            Some(KeepReason::ToleratesDisruption(pod.id.clone()))
        })
    }
}
