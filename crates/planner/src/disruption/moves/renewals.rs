//! What is particular to the moves that replace outdated nodes.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Claim, Cluster, Machine, MachineId, Name, Pod, Pool, SignedDuration, Timestamp};

use super::record::{Record, Role};
use super::{Mover, Underway};
use crate::Cause;
use crate::conditions::DISRUPTION_REASON;
use crate::context::Context;
use crate::disruption::renewal::Dues;
use crate::disruption::worth::movable_pods;
use crate::disruption::{EffectivePolicy, Halt, HaltReason, Purpose, blocker};
use crate::drift::drift_of;
use crate::time::{after, minutes, seconds};

const REVIEW: SignedDuration = seconds(2);
/// Outgoing nodes keep their soft taint over a gap between waves of up to this.
const GAP: SignedDuration = minutes(1);

#[derive(Debug, Default)]
pub(super) struct Renewals {
    /// While renewals go on, the machines that they will remove.
    pub(super) outgoing: BTreeSet<MachineId>,
    /// When each claim that was bought to make room for daemons took over.
    pub(super) resized: BTreeMap<Name, Timestamp>,
    last_active: Option<Timestamp>,
    next_review: Timestamp,
}

impl Renewals {
    pub(super) fn move_ended(&mut self, each: &Underway, now: Timestamp) {
        if each.record.purpose == Purpose::Resizing {
            self.resized.extend(each.replacements.iter().map(|claim| (claim.clone(), now)));
        }
    }
}

impl Underway {
    /// A static pool at its limit buys a node only once the source has gone.
    pub(super) fn deletes_first(&self, cluster: &Cluster) -> bool {
        self.record.replacements == 0 && cluster.pools.get(&self.pool).is_some_and(|pool| pool.replicas.is_some())
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Standing {
    Goes,
    Waits,
    Stays(String),
}

/// Whether a source is still to go. `wave` is whether its pool's rollout is moving, if that is known.
pub(super) fn standing(
    cx: &Context<'_>,
    machine: &Machine<'_>,
    pool: &Pool,
    purpose: Purpose,
    wave: Option<bool>,
) -> Standing {
    let (cluster, rules) = (cx.cluster, || EffectivePolicy::of(cx.cluster, pool));
    if purpose == Purpose::Resizing && !rules().resizes_for_daemons() {
        return Standing::Stays("its pool no longer resizes for DaemonSets".into());
    }
    if purpose != Purpose::Drift {
        return Standing::Goes;
    }
    if drift_of(cluster, machine, cx.now).is_none() {
        return Standing::Stays("it is no longer drifted".into());
    }
    if let Some(brake) = rules().new_nodes_only() {
        return Standing::Stays(brake.to_string());
    }
    match wave {
        _ if !needs_wave(cluster, machine, pool) => Standing::Goes,
        Some(true) => Standing::Goes,
        None => Standing::Waits,
        Some(false) => Standing::Stays("the wave that it was part of has been stopped".into()),
    }
}

/// A node that goes with no pod moved and nothing launched puts nothing to the test.
pub(super) fn needs_wave(cluster: &Cluster, machine: &Machine<'_>, pool: &Pool) -> bool {
    pool.replicas.is_some() || movable_pods(cluster, machine).next().is_some()
}

impl Mover {
    pub(super) fn follow_rollouts(&mut self, cx: &mut Context<'_>) {
        let moving = self.moves.iter().filter(|each| each.record.purpose == Purpose::Drift).map(|each| &each.pool);
        let news = self.rollouts.follow(cx, &moving.collect());
        if news.is_shown {
            (self.searcher.is_outdated, self.searcher.is_urgent) = (true, true);
        }
        for pool in &news.restarted {
            for each in self.moves.iter_mut().filter(|it| it.record.purpose == Purpose::Drift && it.pool == *pool) {
                each.sources.retain(|source| source.has_evicted);
                each.setback = Some(format!("what NodePool {pool} launches has changed"));
            }
            // What failed may be what has been corrected.
            cx.index.claims_of(cx.cluster, pool).for_each(|claim| self.restraint.forgive(&claim.meta.name));
        }
    }

    /// Returns whether the outgoing machines have changed.
    pub(super) fn review_outgoing(&mut self, cx: &mut Context<'_>) -> bool {
        let renewals = &mut self.renewals;
        if self.rollouts.are_active() || self.moves.iter().any(|each| each.record.purpose.is_renewal()) {
            renewals.last_active = Some(cx.now);
        }
        let Some(last_active) = renewals.last_active else { return false };
        if !cx.reached(renewals.next_review) {
            return false;
        }
        renewals.last_active.take_if(|_| cx.now >= after(last_active, GAP));
        renewals.resized.retain(|claim, _| cx.cluster.claims().contains_key(claim));
        let outgoing = renewals.last_active.map(|_| Dues::recorded(cx.cluster, cx.now).outgoing).unwrap_or_default();
        renewals.next_review = after(cx.now, REVIEW);
        cx.reached(renewals.next_review);
        std::mem::replace(&mut renewals.outgoing, outgoing) != renewals.outgoing
    }

    /// Waves cannot drain a node whose pods must move together, or whose PodDisruptionBudget stays spent. Its
    /// termination can, the latter by its deadline. Returns whether the source is left to that.
    pub(super) fn hand_over_stalled(&mut self, cx: &Context<'_>, claim: &Name) -> bool {
        let cluster = cx.cluster;
        let Some(source) = self.moves.iter_mut().flat_map(|each| &mut each.sources).find(|it| it.claim == *claim)
        else {
            return false;
        };
        let Some((machine, pool)) = source.machine(cluster).and_then(|it| Some((it, it.pool()?))) else { return false };
        let pods = || movable_pods(cluster, &machine);
        let is_tied = |pod: &Pod| {
            !pod.needs.affinity.is_empty() || !pod.needs.anti_affinity.is_empty() || !pod.needs.spread.is_empty()
        };
        let is_safe = source.blocker(cx).is_none()
            && !self.rollouts.is_troubled(pool)
            && !pods().any(|pod| self.successors.holds_back(cluster, pod));
        let is_of_use = blocker(cluster, &machine, cx.now).is_some() || pods().any(|pod| is_tied(pod));
        let goes = source.purpose.is_renewal() && source.is_admitted && !source.is_handed_over && is_safe && is_of_use;
        if goes {
            (source.is_handed_over, source.stirred) = (true, cx.now);
        }
        goes
    }

    /// Why a claim that was chosen for disruption has been deleted.
    pub(crate) fn claim_deleted(&mut self, cx: &Context<'_>, claim: &Claim) -> Option<Cause> {
        let purpose = match claim.status.conditions.get(DISRUPTION_REASON)?.reason.as_str() {
            "Empty" => Purpose::Emptiness,
            "Underutilized" => Purpose::Consolidation,
            "Drifted" => Record::on(claim).map_or(Purpose::Drift, |(record, _)| record.purpose),
            _ => return None,
        };
        self.unsaved.add(cx.cluster, claim, cx.now);
        Some(purpose.removal())
    }

    /// A claim has been deleted because its node never came up.
    pub(crate) fn claim_failed(&mut self, cx: &mut Context<'_>, claim: &Claim, why: Cause) {
        let Some((record, Role::Replacement)) = Record::on(claim).filter(|_| claim.is_launched()) else { return };
        let is_its_wave = |each: &&Underway| each.record.id == record.id && !each.sources.is_empty();
        if let Some(each) = self.moves.iter().find(is_its_wave).filter(|_| record.purpose == Purpose::Drift) {
            let evidence = format!("NodeClaim {} was removed, because {why}", claim.meta.name);
            self.rollouts.node_failed(cx.cluster, &each.pool, Halt { reason: HaltReason::NodesFailedToJoin, evidence });
        }
    }
}
