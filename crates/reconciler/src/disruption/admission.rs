//! Admits sources as their pools' budgets allow. The causes take turns at a budget, so that none starves another.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::conditions::DISRUPTION_REASON;
use dovetail_model::{Allowance, Cause, Cluster, ConsolidationPolicy, DisruptionReason, KeepReason, Machine, Name};
use dovetail_model::{Pool, Timestamp};
use dovetail_planner::timing::{after, whole_seconds};
use dovetail_planner::{BudgetTracker, EffectivePolicy, blocker_for, budget_reason, drift_of, lasting_blocker};
use dovetail_planner::{Pacer, ignores_budgets, needs_wave, repair_time};

use super::DisruptionExecutor;
use super::operation::Operation;
use super::reasons::report_if_changed;
use super::rollouts::Rollouts;
use super::successors::Successors;
use crate::decision::{DecisionKind, SourceState};
use crate::runtime::Context;
use crate::timing::{LONGEST_CONSOLIDATE_AFTER_WAIT, STEP_DEBOUNCE};

#[derive(Debug, Default)]
pub(super) struct AdmissionQueue {
    /// The pools and causes with a source that is ready, and only waits for budget that will come back.
    waiting: BTreeSet<(Name, Cause)>,
    /// By pool, the causes that have been admitted, starting with the one admitted longest ago.
    served: BTreeMap<Name, Vec<Cause>>,
    /// By pool, when a source was last admitted or a pod evicted.
    pub(super) last_progress: BTreeMap<Name, Timestamp>,
    /// When the empty nodes that wait for a budget are next looked at.
    pub(super) next_review: Timestamp,
}

/// What to do with a source that has had no eviction yet.
enum Verdict {
    Unchanged,
    Admit,
    /// The source loses its share of the budget, and queues again.
    Requeue,
    Release(KeepReason),
}

/// One pass over all sources.
struct AdmissionPass<'a, 'b> {
    budgets: BudgetTracker<'a>,
    pacer: Pacer<'b>,
    queue: &'b AdmissionQueue,
    rollouts: &'b Rollouts,
    successors: &'b Successors,
    /// By pool, the sources of moves that queue. Replacements have been launched for them, so their share of
    /// `nodesPerHour` is kept from empty nodes.
    queued: BTreeMap<&'a Name, usize>,
    waiting: BTreeSet<(Name, Cause)>,
}

impl DisruptionExecutor {
    pub(super) fn admit(&mut self, cx: &mut Context<'_>) {
        let (cluster, mut queued, mut served) = (cx.cluster, BTreeMap::new(), BTreeSet::new());
        self.queued(cluster).for_each(|(pool, _)| *queued.entry(pool).or_default() += 1);
        let (budgets, waiting, pacing) = (self.budgets(cx), BTreeSet::new(), self.pacing(cx));
        let pacer = Pacer::new(cluster, &pacing, cx.now);
        let (queue, rollouts, successors) = (&self.admission, &self.rollouts, &self.successors);
        let mut pass = AdmissionPass { budgets, pacer, queue, rollouts, successors, queued, waiting };
        for operation in self.operations.all_mut() {
            let (cause, deletes_first) = (operation.cause(), operation.drains_by_termination(cluster));
            for index in operation.source_indexes() {
                let Some(source) = operation.source_at(index) else { continue };
                let Some(machine) = source.machine(cluster) else { continue };
                // Until its taint, a source can gain pods, and is then no longer empty.
                if source.reason == DisruptionReason::Empty {
                    source.reason = budget_reason(cluster, &machine);
                }
                if source.is_evicting() {
                    continue;
                }
                let (claim, reason, is_admitted) = (source.claim.clone(), source.reason, source.is_admitted());
                let verdict = pass.judge(cx, operation, &machine, reason, is_admitted);
                let Some(source) = operation.source_at(index) else { continue };
                match verdict {
                    Verdict::Unchanged => source.drains_by_termination |= is_admitted && deletes_first,
                    Verdict::Admit => {
                        (source.drains_by_termination, source.last_progress, source.admitted_at) =
                            (deletes_first, cx.now, cx.now);
                        operation.last_progress = cx.now;
                        operation.set_state(cx, &claim, SourceState::Admitted);
                        served.extend(machine.pool().map(|pool| (pool, cause)));
                    }
                    Verdict::Requeue => {
                        source.drains_by_termination = false;
                        operation.set_state(cx, &claim, SourceState::Queued);
                    }
                    Verdict::Release(why) => operation.release(cx, &mut self.backoff, &claim, why),
                }
            }
        }
        // A cause that has been served or has stopped waiting passes the turn on, which takes another pass.
        let waiting = pass.waiting;
        if !waiting.is_empty() && (!served.is_empty() || !self.admission.waiting.is_subset(&waiting)) {
            self.admission.next_review = Timestamp::MIN;
            cx.requeue_after(STEP_DEBOUNCE);
        }
        self.admission.waiting = waiting;
        for (pool, cause) in served {
            let order = self.admission.served.entry(pool.clone()).or_default();
            order.retain(|other| *other != cause);
            order.push(cause);
            self.admission.last_progress.insert(pool.clone(), cx.now);
        }
        self.admission.served.retain(|pool, _| cluster.pools.contains_key(pool));
        self.admission.last_progress.retain(|pool, _| cluster.pools.contains_key(pool));
    }

    /// The pool and cause of each source of a move that has yet to be admitted.
    pub(super) fn queued<'a>(&self, cluster: &'a Cluster) -> impl Iterator<Item = (&'a Name, Cause)> {
        self.operations.moves.iter().flat_map(move |each| {
            let queued = each.sources().filter(|source| !source.is_admitted());
            queued.filter_map(move |source| Some((source.machine(cluster)?.pool()?, each.cause())))
        })
    }

    /// The budgets, with what has been admitted or deleted and does not show yet.
    fn budgets<'a>(&self, cx: &Context<'a>) -> BudgetTracker<'a> {
        let (cluster, mut budgets) = (cx.cluster, BudgetTracker::of(cx.cluster, cx.now));
        let sources = self.operations.all().flat_map(Operation::sources);
        let unmarked = sources.filter(|source| source.is_admitted() && !source.is_marked(cluster));
        unmarked.filter_map(|source| source.machine(cluster)?.pool()).for_each(|pool| budgets.take(pool));
        self.hourly.unrecorded(cluster).for_each(|(pool, nodes)| budgets.add_hourly(pool, nodes));
        budgets
    }
}

impl AdmissionQueue {
    /// Whether no other cause waits that has gone without for longer.
    fn has_turn(&self, pool: &Name, cause: Cause) -> bool {
        let place = |cause: Cause| (self.served.get(pool).and_then(|it| it.iter().position(|it| *it == cause)), cause);
        self.waiting.iter().all(|(other_pool, other)| other_pool != pool || place(cause) <= place(*other))
    }
}

impl<'a: 'b, 'b> AdmissionPass<'a, 'b> {
    fn judge(
        &mut self,
        cx: &mut Context<'a>,
        operation: &Operation,
        machine: &Machine<'a>,
        reason: DisruptionReason,
        is_admitted: bool,
    ) -> Verdict {
        let (cluster, cause) = (cx.cluster, operation.cause());
        let Some((claim, pool)) = machine.claim.and_then(|claim| Some((claim, cluster.pool_of(claim)?))) else {
            return Verdict::Release(KeepReason::PoolMissing(machine.pool().cloned().unwrap_or_default()));
        };
        let (name, is_marked) = (&pool.meta.name, claim.status.conditions.is_true(DISRUPTION_REASON));
        let mut limit = match cause == Cause::Empty && reason == DisruptionReason::Empty && !machine.is_ready() {
            true => self.budgets.limit_for_unready(name),
            false => self.budgets.limit(name, reason),
        };
        let is_exempt = ignores_budgets(machine, cause, cx.now);
        if is_exempt {
            limit.allowance = Allowance { budget: usize::MAX, used: 0 };
        }
        let Allowance { budget, used } = limit.allowance;
        // An empty node keeps its place in the queue, since nothing has been launched for it.
        match limit.keep_reason(name, reason) {
            Some(why) if cause == Cause::Empty && !is_admitted && !is_marked => {
                report_if_changed(cx, claim, DecisionKind::DisruptionBlocked(why));
            }
            Some(why) if cause != Cause::Empty && budget == 0 => return Verdict::Release(why),
            _ => {}
        }
        let may_start = match self.is_still_due(cx, operation, machine, pool, reason) {
            Ok(is_due) => is_due && operation.is_draining(),
            Err(why) => return Verdict::Release(why),
        };
        let has_hourly_share =
            cause != Cause::Empty || self.budgets.left_this_hour(name) > *self.queued.get(name).unwrap_or(&0);
        let has_turn = is_exempt || (used < budget && self.queue.has_turn(name, cause));
        let is_known_to_wait = || !has_turn && self.waiting.contains(&(name.clone(), cause));
        if !is_admitted && (!may_start || !has_hourly_share || is_known_to_wait()) {
            return Verdict::Unchanged;
        }
        let in_use_until =
            (cause == Cause::Underutilized).then(|| self.in_use_until(cx, machine, pool, operation.began)).flatten();
        let is_free = || in_use_until.is_none() && blocker_for(cluster, machine, cause, cx.now).is_none();
        if !is_admitted && !has_turn {
            if self.budgets.will_have_room(name, reason) && is_free() {
                self.waiting.insert((name.clone(), cause));
            }
            return Verdict::Unchanged;
        }
        let lasting = || lasting_blocker(cluster, machine, cause, cx.now);
        if let Some(until) = in_use_until.filter(|until| *until > after(cx.now, LONGEST_CONSOLIDATE_AFTER_WAIT)) {
            return Verdict::Release(
                lasting().unwrap_or(KeepReason::WithinConsolidateAfter { pool: name.clone(), until }),
            );
        }
        match is_admitted {
            true if used > budget || budget == 0 => {
                self.budgets.give_back(name);
                Verdict::Requeue
            }
            // The budget is not handed on until the claim shows that its disruption has ended.
            true if in_use_until.is_some() => Verdict::Requeue,
            false if let Some(why) = lasting() => Verdict::Release(why),
            false if let Some(why @ KeepReason::Workload(_)) = self.pacer.hold(machine, cause) => Verdict::Release(why),
            false if is_free() => {
                // A claim that is still marked from an earlier admission is counted already.
                if !is_marked {
                    self.budgets.take(name);
                }
                Verdict::Admit
            }
            _ => Verdict::Unchanged,
        }
    }

    /// Fails if the cause no longer holds for the source. `false` means that its wave has yet to be stored on the pool.
    fn is_still_due(
        &self,
        cx: &Context<'_>,
        operation: &Operation,
        machine: &Machine<'_>,
        pool: &Pool,
        reason: DisruptionReason,
    ) -> Result<bool, KeepReason> {
        let (cluster, cause, Pool { disruption, .. }) = (cx.cluster, operation.cause(), pool);
        EffectivePolicy::of(cluster, pool).wants_replacement(pool, cause)?;
        let is_allowed = disruption.consolidate_after.is_some()
            && (reason == DisruptionReason::Empty || disruption.policy != ConsolidationPolicy::WhenEmpty);
        match cause {
            Cause::Underutilized if !is_allowed => Err(KeepReason::NoLongerAllowed(pool.meta.name.clone())),
            Cause::Drifted if drift_of(cluster, machine, cx.now).is_none() => Err(KeepReason::NoLongerDrifted),
            // A drained canary's source stays beyond its wave's moves.
            Cause::Drifted
                if machine
                    .claim
                    .and_then(|it| operation.source(&it.meta.name))
                    .is_some_and(|it| it.is_drained(cx, cause)) =>
            {
                Ok(true)
            }
            Cause::Unhealthy
                if machine.node.and_then(|node| repair_time(node, cx.settings.cloud.repair_policies)).is_none() =>
            {
                Err(KeepReason::Recovered)
            }
            Cause::Drifted if needs_wave(cluster, machine, pool, cx.now) => self.rollouts.is_wave_stored(cluster, pool),
            _ => Ok(true),
        }
    }

    /// When `consolidateAfter` ends for the pods that have come since the move began, unless it has ended. The
    /// successors of evicted pods are no sign that the node is in use.
    fn in_use_until(
        &self,
        cx: &Context<'_>,
        machine: &Machine<'_>,
        pool: &Pool,
        began: Timestamp,
    ) -> Option<Timestamp> {
        let span = pool.disruption.consolidate_after.filter(|span| span.is_positive())?;
        let pods = cx.cluster.movable_pods(machine).filter(|pod| !self.successors.has_moved(&pod.id));
        let latest = pods.map(|pod| pod.started.unwrap_or(pod.created)).max()?;
        Some(after(latest, span)).filter(|until| latest >= whole_seconds(began) && cx.now < *until)
    }
}
