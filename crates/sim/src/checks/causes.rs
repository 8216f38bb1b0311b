//! Why a claim or a pod may be deleted.

use dovetail_model::{Claim, Cluster, Name, Node, Pod, RepairPolicy, SignedDuration, Timestamp, keys};

use super::{CHOSEN, CLOCK_SKEW, Rule, STALENESS, claims_of, is_replacement, machine_of_pod};
use crate::World;

const INITIALIZATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);
/// Repair stops while more than this share of a pool is unhealthy.
const MOST_UNHEALTHY_PERCENT: usize = 20;

pub(super) struct Deletion {
    pub(super) time: Timestamp,
    pub(super) pool: Name,
    pub(super) cause: Cause,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// An interruption, a lost instance or Node, expiry or repair.
    Forced,
    /// Its static pool has more claims than replicas.
    Surplus,
    Voluntary,
    FailedToStart,
}

impl World {
    pub(super) fn check_deletion(&mut self, claim: &Claim) {
        let (name, time) = (&claim.meta.name, self.clock.now);
        let Some(cause) = self.cause_of_deletion(claim) else {
            return self
                .violate(Rule::Cause, self.checks.is_bad_day.then(|| format!("{name} is deleted for no cause")));
        };
        let pool = claim.pool().cloned().unwrap_or_default();
        self.checks.deletions.insert(name.clone(), Deletion { time, pool, cause });
        if cause == Cause::Voluntary {
            self.check_voluntary_deletion(claim);
        }
    }

    /// A pod is deleted outright only at its drain's deadline, less its own grace period.
    pub(super) fn check_pod_deletion(&mut self, pod: &Pod) {
        let is_due = |claim: &Claim| {
            let deadline = claim.meta.deleting.zip(claim.spec.termination_grace_period).map(|(at, span)| at + span);
            self.checks.repairable.contains(&claim.meta.name)
                || deadline.is_some_and(|deadline| self.clock.now + CLOCK_SKEW + pod.grace_period >= deadline)
        };
        let is_early = !machine_of_pod(&self.server.cluster, pod).and_then(|it| it.claim).is_none_or(is_due);
        let detail = (is_early && self.checks.is_bad_day).then(|| format!("{} is deleted before any deadline", pod.id));
        self.violate(Rule::Protection, detail);
    }

    /// A pool's health changes by the second, so this goes by the controller's view.
    pub(super) fn note_repair(&mut self, name: &Name) {
        let Some(view) = self.process.as_ref().map(|process| process.index.cluster()) else { return };
        let node = view.claims().get(name).and_then(|claim| view.machine_of_claim(claim).node);
        if node.and_then(|node| self.repair_time(view, node)).is_some_and(|due| self.clock.now + CLOCK_SKEW >= due) {
            self.checks.repairable.insert(name.clone());
        }
    }

    /// When the node is due for repair. `None` if it is healthy, the gate is off or too much of its pool is unhealthy.
    pub(super) fn repair_time(&self, cluster: &Cluster, node: &Node) -> Option<Timestamp> {
        let settings = &self.scenario.settings;
        let end_of_toleration = |node: &Node| {
            let end = |policy: &RepairPolicy| {
                let condition = node.conditions.get(policy.condition).filter(|it| it.status == policy.status)?;
                Some(condition.since + policy.tolerated_for)
            };
            settings.cloud.repair_policies.iter().filter_map(end).min()
        };
        let due = end_of_toleration(node).filter(|_| settings.gates.node_repair)?;
        let pool = node.meta.labels.get(keys::NODE_POOL);
        let peers = || cluster.nodes().values().filter(|other| other.meta.labels.get(keys::NODE_POOL) == pool);
        let unhealthy = peers().filter_map(end_of_toleration).count();
        (unhealthy <= (peers().count() * MOST_UNHEALTHY_PERCENT).div_ceil(100)).then_some(due)
    }

    /// Whether the claim goes by choice. One that was chosen can still be overtaken by another cause.
    pub(super) fn is_voluntary(&self, claim: &Claim) -> bool {
        claim.status.conditions.is_true(CHOSEN)
            && !self.is_lost(claim)
            && self.checks.deletions.get(&claim.meta.name).is_none_or(|it| it.cause == Cause::Voluntary)
    }

    fn cause_of_deletion(&self, claim: &Claim) -> Option<Cause> {
        let (conditions, latest) = (&claim.status.conditions, self.clock.now + CLOCK_SKEW);
        let is_expired = claim.spec.expire_after.is_some_and(|life| latest >= claim.meta.created + life);
        let Some(registered) = conditions.true_since("Registered") else { return Some(Cause::FailedToStart) };
        if self.is_lost(claim) || is_expired || self.checks.repairable.contains(&claim.meta.name) {
            Some(Cause::Forced)
        } else if !conditions.is_true("Initialized")
            && (is_replacement(claim) || latest + CLOCK_SKEW >= registered + INITIALIZATION_TIMEOUT)
        {
            Some(Cause::FailedToStart)
        } else if self.is_surplus(claim) {
            Some(Cause::Surplus)
        } else {
            conditions.is_true(CHOSEN).then_some(Cause::Voluntary)
        }
    }

    /// Whether its instance is interrupted or gone, or its Node is.
    fn is_lost(&self, claim: &Claim) -> bool {
        let instance = claim.status.provider_id.as_ref().and_then(|id| self.cloud.vms.get(id));
        let node = self.server.cluster.machine_of_claim(claim).node;
        instance.is_none_or(|it| it.is_interrupted || it.ending.is_some())
            || node.is_none_or(|node| node.meta.deleting.is_some() && claim.meta.deleting.is_none())
    }

    /// The controller may not yet know of the claims that have just been lost in other ways.
    fn is_surplus(&self, claim: &Claim) -> bool {
        let Some(pool) = claim.pool() else { return false };
        let Some(replicas) = self.recent_definitions().filter_map(|it| it.pools.get(pool)?.replicas).min() else {
            return false;
        };
        let just_lost = self
            .checks
            .deletions
            .values()
            .filter(|it| it.pool == *pool && it.cause != Cause::Surplus && self.clock.now < it.time + STALENESS);
        let staying = claims_of(&self.server.cluster, pool).filter(|it| it.meta.deleting.is_none());
        (staying.count() + just_lost.count()) as i64 > replicas
    }
}
