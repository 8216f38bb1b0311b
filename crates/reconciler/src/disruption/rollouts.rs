//! Follows each pool's rollout from wave to wave. A change takes effect only once the pool's annotation stores it.

use std::collections::BTreeMap;

use dovetail_model::{Cause, Cluster, Halt, KeepReason, Machine, Name, Pool, Timestamp, keys};
use dovetail_planner::timing::{after, whole_seconds};
use dovetail_planner::{
    EffectivePolicy, Pacer, Rollout, RolloutPhase, WaveHealth, chosen_cause, drift, drift_of, pods_to_move,
};

use super::DisruptionExecutor;
use super::backoff::DisruptionBackoff;
use super::operation::Operation;
use crate::decision::AbortReason;
use crate::runtime::Context;
use crate::timing::{DELETED_SOURCE_WAIT, IDLE_ROLLOUT_POLL, POD_RECOVERY, QUICK_POLL};

#[derive(Debug, Default)]
pub(super) struct Rollouts {
    pools: BTreeMap<Name, RolloutState>,
    next_review: Timestamp,
}

/// A restart forgets the times, which only makes a bake or a halt take longer.
#[derive(Debug)]
struct RolloutState {
    pool_uid: Name,
    /// `None` once the rollout is over, until its annotation is gone.
    rollout: Option<Rollout>,
    is_stored: bool,
    healthy_since: Option<Timestamp>,
    unhealthy_since: Option<Timestamp>,
}

impl DisruptionExecutor {
    pub(super) fn follow_rollouts(&mut self, cx: &mut Context<'_>) {
        let (cluster, rollouts) = (cx.cluster, &mut self.rollouts);
        if rollouts.pools.is_empty() {
            return;
        }
        let is_due = cx.now >= rollouts.next_review;
        rollouts.pools.retain(|name, state| {
            let Some(pool) = cluster.pools.get(name).filter(|pool| pool.meta.uid == state.pool_uid) else {
                return false;
            };
            if is_due {
                let mut wave = self
                    .operations
                    .moves
                    .iter_mut()
                    .filter(|it| it.cause() == Cause::Drifted && it.pool == *name)
                    .peekable();
                let before = state.rollout.clone();
                match before.as_ref().and_then(|rollout| rollout.restarted(cluster, pool)) {
                    Some(fresh) => {
                        *state = RolloutState::new(pool, Some(fresh));
                        wave.for_each(|operation| stop_wave(cx, &mut self.backoff, operation));
                        // The edit may have corrected what failed.
                        cx.index
                            .claims_of(cluster, name)
                            .for_each(|claim| self.backoff.sources.forget(&claim.meta.name));
                    }
                    None if state.is_stored
                        && before.as_ref().is_some_and(|it| it.halt().is_some())
                        && wave.peek().is_some() =>
                    {
                        // The sources stay, so that pods can go back to them.
                        for operation in wave {
                            let claims: Vec<_> = operation.sources().map(|source| source.claim.clone()).collect();
                            claims
                                .iter()
                                .for_each(|it| operation.release(cx, &mut self.backoff, it, KeepReason::WaveStopped));
                        }
                    }
                    None => state.advance(cx, pool, &wave.map(|operation| &*operation).collect::<Vec<_>>()),
                }
                state.is_stored &= state.rollout == before;
            }
            if is_due || !state.is_stored {
                let is_stored =
                    cx.annotate_pool(pool, keys::ROLLOUT, state.rollout.as_ref().and_then(Rollout::annotation));
                if is_stored && !state.is_stored {
                    (self.searcher.is_outdated, self.searcher.is_urgent) = (true, true);
                }
                state.is_stored = is_stored;
            }
            state.rollout.is_some() || !state.is_stored
        });
        if is_due {
            rollouts.next_review = after(cx.now, if rollouts.are_active() { QUICK_POLL } else { IDLE_ROLLOUT_POLL });
        }
        cx.due_or_requeue(rollouts.next_review);
    }
}

/// What the pool launches has changed. Only the sources that are halfway through their drain are finished.
fn stop_wave(cx: &mut Context<'_>, backoff: &mut DisruptionBackoff, operation: &mut Operation) {
    if operation.is_reversible() {
        return operation.abort(cx, backoff, AbortReason::PoolChanged(operation.pool.clone()));
    }
    let untouched: Vec<_> = operation
        .sources()
        .filter(|it| !it.is_evicting() || it.is_drained(cx, Cause::Drifted))
        .map(|it| it.claim.clone())
        .collect();
    untouched.iter().for_each(|claim| operation.release(cx, backoff, claim, KeepReason::WaveStopped));
}

impl Rollouts {
    pub(super) fn recover(&mut self, cluster: &Cluster) {
        for pool in cluster.pools.values().filter(|pool| pool.meta.annotations.contains_key(keys::ROLLOUT)) {
            self.pools.insert(pool.meta.name.clone(), RolloutState::new(pool, Rollout::recorded(pool)));
        }
    }

    /// Starts a wave of these sources, if the rollout is still as it was when they were `planned`.
    pub(super) fn begin_wave(
        &mut self,
        cx: &Context<'_>,
        pool: &Pool,
        planned: &Rollout,
        sources: &[Machine<'_>],
    ) -> bool {
        let mut rollout = Rollout::or_new(cx.cluster, pool);
        let is_stored = self.pools.get(&pool.meta.name).is_none_or(|each| each.is_stored);
        if !is_stored || rollout != *planned || rollout.phase != RolloutPhase::Ready {
            return false;
        }
        rollout.begin_wave(cx.cluster, pool, sources, count_drifted(cx, pool), cx.now);
        self.pools.insert(pool.meta.name.clone(), RolloutState::new(pool, Some(rollout)));
        self.next_review = cx.now;
        true
    }

    /// Whether the pool stores that a wave is moving, so that its sources may be drained. Fails if none is.
    pub(super) fn is_wave_stored(&self, cluster: &Cluster, pool: &Pool) -> Result<bool, KeepReason> {
        match self.pools.get(&pool.meta.name) {
            Some(RolloutState { rollout: Some(rollout), is_stored, .. })
                if rollout.phase == RolloutPhase::Moving && rollout.restarted(cluster, pool).is_none() =>
            {
                Ok(*is_stored)
            }
            _ => Err(KeepReason::WaveStopped),
        }
    }

    /// Whether nothing has shown yet that the pool's new nodes work, and a wave is trying that or has failed.
    pub(super) fn is_canary_pending(&self, pool: &Name) -> bool {
        let rollout = self.pools.get(pool).and_then(|state| state.rollout.as_ref());
        rollout.is_some_and(|it| !it.is_proven && it.phase != RolloutPhase::Ready)
    }

    pub(super) fn has_problem(&self, pool: &Name) -> bool {
        self.pools.get(pool).is_some_and(|each| each.rollout.is_some() && each.healthy_since.is_none())
    }

    pub(super) fn is_active(&self, pool: &Name) -> bool {
        self.pools.get(pool).and_then(|each| each.rollout.as_ref()).is_some_and(Rollout::is_active)
    }

    pub(super) fn are_active(&self) -> bool {
        self.pools.values().filter_map(|each| each.rollout.as_ref()).any(Rollout::is_active)
    }

    /// A node that a wave of this pool launched is of no use.
    pub(super) fn node_failed(&mut self, cluster: &Cluster, pool: &Name, halt: Halt) {
        let Some((state, pool)) = self.pools.get_mut(pool).zip(cluster.pools.get(pool)) else { return };
        if let Some(rollout) =
            state.rollout.as_mut().filter(|it| it.is_active() && it.restarted(cluster, pool).is_none())
        {
            rollout.count_failure(pool, halt);
            state.is_stored = false;
        }
    }
}

impl RolloutState {
    fn new(pool: &Pool, rollout: Option<Rollout>) -> Self {
        Self { pool_uid: pool.meta.uid.clone(), rollout, is_stored: false, healthy_since: None, unhealthy_since: None }
    }

    fn advance(&mut self, cx: &Context<'_>, pool: &Pool, wave: &[&Operation]) {
        let Some(rollout) = &mut self.rollout else { return };
        let (policy, now, drifted) = (EffectivePolicy::of(cx.cluster, pool), cx.now, count_drifted(cx, pool));
        if !rollout.is_active() {
            let is_healthy = || rollout.halt().is_none() || WaveHealth::of(cx.cluster, pool, rollout).problem.is_none();
            // The conditions of claims follow an edit only a moment later.
            let will_drift = || {
                cx.index
                    .machines_of(cx.cluster, &pool.meta.name)
                    .any(|it| !it.is_deleting() && drift_of(cx.cluster, &it, now).is_some())
            };
            if drifted == 0 && !will_drift() && is_healthy() {
                self.rollout = None;
            }
            return;
        }
        let health = WaveHealth::of(cx.cluster, pool, rollout);
        self.healthy_since = health.problem.is_none().then(|| self.healthy_since.unwrap_or(now));
        let has_lasted = |since: Option<Timestamp>, span| since.is_some_and(|since| now >= after(since, span));
        let sources = || wave.iter().flat_map(|operation| operation.sources());
        if rollout.phase == RolloutPhase::Moving {
            let is_drained = !rollout.is_proven && sources().all(|source| source.is_drained(cx, Cause::Drifted));
            self.unhealthy_since = health.problem.as_ref().map(|_| self.unhealthy_since.unwrap_or(now));
            if (wave.is_empty() || is_drained) && !awaits_deleted_source(cx, pool, rollout) {
                (rollout.phase, rollout.ended) = (RolloutPhase::Baking, Some(whole_seconds(now)));
                (self.healthy_since, self.unhealthy_since) = (self.healthy_since.map(|_| now), None);
            } else if let Some(halt) = health.problem.filter(|_| !wave.is_empty()) {
                // Pacing keeps the wave's other pods waiting for this one, so the wave would never come to its bake.
                if [self.unhealthy_since, health.unready_since].iter().all(|it| has_lasted(*it, policy.ready_timeout()))
                    && now >= health.halts_from
                {
                    rollout.stop(pool, halt);
                }
            }
            return;
        }
        if let Some(halt) = health.problem {
            if has_lasted(Some(*self.unhealthy_since.get_or_insert(now)), policy.ready_timeout())
                && now >= health.halts_from
            {
                rollout.stop(pool, halt);
            }
        } else if has_lasted(self.healthy_since, policy.bake_time()) {
            rollout.pass_wave(drifted.saturating_sub(sources().count()), health.has_proof);
        } else if has_lasted(self.healthy_since, POD_RECOVERY) {
            self.unhealthy_since = None;
        }
    }
}

fn count_drifted(cx: &Context<'_>, pool: &Pool) -> usize {
    let machines = cx.index.machines_of(cx.cluster, &pool.meta.name);
    machines.filter(|machine| !machine.is_deleting() && drift::recorded(machine).is_some()).count()
}

/// Whether a source of the wave that was deleted with pods on it still has some. A canary waits for as long as they
/// are expected to leave.
fn awaits_deleted_source(cx: &Context<'_>, pool: &Pool, rollout: &Rollout) -> bool {
    let pacing = cx.pacing();
    let pacer = Pacer::new(cx.cluster, &pacing, cx.now);
    cx.index.machines_of(cx.cluster, &pool.meta.name).any(|machine| {
        let cause = |claim| Cause::stored_on(claim).or_else(|| chosen_cause(claim));
        machine.claim.and_then(|claim| claim.meta.deleting.zip(cause(claim))).is_some_and(|(deleted, cause)| {
            deleted >= rollout.began
                && cause.replaces()
                && (cx.now < after(deleted, DELETED_SOURCE_WAIT)
                    || (!rollout.is_proven && pacer.hold(&machine, cause).is_none()))
                && pods_to_move(cx.cluster, &machine, cause, cx.now).next().is_some()
        })
    })
}
