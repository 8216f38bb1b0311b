//! Guards the replacement of drifted nodes: a canary, then waves that double, each after the last has baked.

mod health;
mod record;

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, Machine, MachineId, Name, Pool, SignedDuration, Timestamp, keys};

use super::EffectivePolicy;
use super::worth::movable_pods;
use crate::conditions::{DISRUPTION_REASON, Editor};
use crate::context::Context;
use crate::drift;
use crate::time::{after, minutes, seconds, whole_seconds};
pub use record::{Halt, HaltReason, Phase, Rollout};

pub(crate) const HALTED: &str = "RolloutHalted";

const BUSY_POLL: SignedDuration = seconds(1);
const IDLE_POLL: SignedDuration = seconds(5);
/// How long a proven rollout waits for a deleted node to give up its pods.
const HAND_OVER: SignedDuration = minutes(5);
/// Pods that have been Ready for this long are no longer in the trouble that they were in before.
const RECOVERY: SignedDuration = minutes(1);
/// Any node can fail to join, so once a revision has worked, it takes this many to halt.
const FAILURES_ONCE_PROVEN: u32 = 2;

/// By pool. Each record is written to its pool, and nothing is done on it until the pool shows it.
#[derive(Debug, Default)]
pub(crate) struct Rollouts {
    pools: BTreeMap<Name, Followed>,
    next_look: Timestamp,
}

/// A restart forgets the times, which only makes a bake or a halt take longer.
#[derive(Debug)]
struct Followed {
    uid: Name,
    /// `None` once it is over, until the annotation is gone.
    rollout: Option<Rollout>,
    is_shown: bool,
    steady_since: Option<Timestamp>,
    troubled_since: Option<Timestamp>,
}

/// What the mover has to act on.
#[derive(Debug, Default)]
pub(crate) struct News {
    /// A pool shows a new record.
    pub(crate) is_shown: bool,
    /// The pools whose rollouts start afresh.
    pub(crate) restarted: Vec<Name>,
}

impl Rollouts {
    pub(crate) fn recover(&mut self, cluster: &Cluster) {
        for pool in cluster.pools.values().filter(|pool| pool.meta.annotations.contains_key(keys::ROLLOUT)) {
            self.pools.insert(pool.meta.name.clone(), Followed::new(pool, Rollout::recorded(pool)));
        }
    }

    /// Starts a wave of these sources, if the rollout is still as it was when they were chosen.
    pub(crate) fn begin_wave(&mut self, cx: &Context<'_>, pool: &Pool, basis: &Rollout, sources: &[MachineId]) -> bool {
        let (cluster, mut rollout) = (cx.cluster, Rollout::or_new(cx.cluster, pool));
        let is_settled = self.pools.get(&pool.meta.name).is_none_or(|each| each.is_shown);
        if !is_settled || rollout != *basis || rollout.phase != Phase::Ready {
            return false;
        }
        let machines = sources.iter().filter_map(|id| cluster.machine(id));
        rollout.watch(machines.flat_map(|machine| movable_pods(cluster, &machine)).map(|pod| &**pod));
        rollout.left = drifted(cx, pool).max(sources.len());
        rollout.total = rollout.total.max(rollout.left);
        // A wave that the budget or the canary cut short has shown no more than its own size.
        rollout.size = sources.len().min(rollout.next_size(&EffectivePolicy::of(cluster, pool)));
        (rollout.phase, rollout.wave) = (Phase::Moving, rollout.wave.saturating_add(1));
        (rollout.began, rollout.ended) = (whole_seconds(cx.now), None);
        self.pools.insert(pool.meta.name.clone(), Followed::new(pool, Some(rollout)));
        self.next_look = cx.now;
        true
    }

    /// `Some(true)` if the sources of a wave may be drained, and `None` if the pool has yet to show that.
    pub(crate) fn is_moving(&self, cluster: &Cluster, pool: &Pool) -> Option<bool> {
        let Some(Followed { rollout: Some(rollout), is_shown, .. }) = self.pools.get(&pool.meta.name) else {
            return Some(false);
        };
        let is_moving = rollout.phase == Phase::Moving && rollout.successor(cluster, pool).is_none();
        (*is_shown || !is_moving).then_some(is_moving)
    }

    pub(crate) fn is_troubled(&self, pool: &Name) -> bool {
        self.pools.get(pool).is_some_and(|each| each.rollout.is_some() && each.steady_since.is_none())
    }

    pub(crate) fn are_active(&self) -> bool {
        self.pools.values().filter_map(|each| each.rollout.as_ref()).any(is_active)
    }

    /// A node that a wave of this pool launched is of no use.
    pub(crate) fn node_failed(&mut self, cluster: &Cluster, pool: &Name, halt: Halt) {
        let Some((followed, pool)) = self.pools.get_mut(pool).zip(cluster.pools.get(pool)) else { return };
        let is_current = |rollout: &&mut Rollout| is_active(rollout) && rollout.successor(cluster, pool).is_none();
        let Some(rollout) = followed.rollout.as_mut().filter(is_current) else { return };
        rollout.failures = rollout.failures.saturating_add(1);
        if !rollout.is_proven || rollout.failures >= FAILURES_ONCE_PROVEN {
            stop(rollout, pool, halt);
        }
        followed.is_shown = false;
    }

    /// `moving` are the pools that have moves of a wave under way.
    pub(crate) fn follow(&mut self, cx: &mut Context<'_>, moving: &BTreeSet<&Name>) -> News {
        let (cluster, mut news) = (cx.cluster, News::default());
        if self.pools.is_empty() {
            return news;
        }
        let is_due = cx.now >= self.next_look;
        self.pools.retain(|name, each| {
            let Some(pool) = cluster.pools.get(name).filter(|pool| pool.meta.uid == each.uid) else { return false };
            if is_due {
                let before = each.rollout.clone();
                match before.as_ref().and_then(|rollout| rollout.successor(cluster, pool)) {
                    Some(fresh) => {
                        *each = Followed::new(pool, Some(fresh));
                        news.restarted.push(name.clone());
                    }
                    None => each.advance(cx, pool, moving.contains(name)),
                }
                each.is_shown &= each.rollout == before;
            }
            if is_due || !each.is_shown {
                let is_shown =
                    cx.annotate_pool(pool, keys::ROLLOUT, each.rollout.as_ref().and_then(Rollout::annotation));
                news.is_shown |= is_shown && !each.is_shown;
                each.is_shown = is_shown;
            }
            each.rollout.is_some() || !each.is_shown
        });
        if is_due {
            self.next_look = after(cx.now, if self.are_active() { BUSY_POLL } else { IDLE_POLL });
        }
        cx.reached(self.next_look);
        news
    }
}

impl Followed {
    fn new(pool: &Pool, rollout: Option<Rollout>) -> Self {
        Self { uid: pool.meta.uid.clone(), rollout, is_shown: false, steady_since: None, troubled_since: None }
    }

    fn advance(&mut self, cx: &Context<'_>, pool: &Pool, has_moves: bool) {
        let Some(rollout) = &mut self.rollout else { return };
        let (rules, now, left) = (EffectivePolicy::of(cx.cluster, pool), cx.now, drifted(cx, pool));
        if !is_active(rollout) {
            let is_well = || rollout.halt().is_none() || health::of(cx.cluster, pool, rollout).trouble.is_none();
            if left == 0 && is_well() {
                self.rollout = None;
            }
            return;
        }
        let health = health::of(cx.cluster, pool, rollout);
        self.steady_since = health.trouble.is_none().then(|| self.steady_since.unwrap_or(now));
        if rollout.phase == Phase::Moving {
            if !has_moves && !is_handing_over(cx, pool, rollout) {
                (rollout.phase, rollout.ended) = (Phase::Baking, Some(whole_seconds(now)));
                self.steady_since = self.steady_since.map(|_| now);
            }
            return;
        }
        let has_lasted = |since: Option<Timestamp>, span| since.is_some_and(|since| now >= after(since, span));
        if let Some(halt) = health.trouble {
            if has_lasted(Some(*self.troubled_since.get_or_insert(now)), rules.ready_timeout()) {
                stop(rollout, pool, halt);
            }
        } else if has_lasted(self.steady_since, rules.bake_time()) {
            if left < rollout.left {
                (rollout.size, rollout.failures) = (rollout.size.saturating_mul(2), 0);
                rollout.is_proven |= health.has_proof;
            }
            rollout.phase = Phase::Ready;
            rollout.watched.clear();
        } else if has_lasted(self.steady_since, RECOVERY) {
            self.troubled_since = None;
        }
    }
}

fn is_active(rollout: &Rollout) -> bool {
    matches!(rollout.phase, Phase::Moving | Phase::Baking)
}

fn stop(rollout: &mut Rollout, pool: &Pool, halt: Halt) {
    rollout.phase = Phase::Halted(halt);
    rollout.resumed = pool.meta.annotations.get(keys::RESUME_ROLLOUT).cloned();
}

fn machines<'a>(cx: &Context<'a>, pool: &Pool) -> impl Iterator<Item = Machine<'a>> + use<'a> {
    let cluster = cx.cluster;
    cx.index.claims_of(cluster, &pool.meta.name).map(|claim| cluster.machine_of_claim(claim))
}

fn drifted(cx: &Context<'_>, pool: &Pool) -> usize {
    machines(cx, pool).filter(|machine| !machine.is_deleting() && drift::recorded(machine).is_some()).count()
}

/// Whether a source that was deleted with its pods on it still has some.
fn is_handing_over(cx: &Context<'_>, pool: &Pool, rollout: &Rollout) -> bool {
    machines(cx, pool).any(|machine| {
        let Some((claim, deleted)) = machine.claim.and_then(|claim| Some((claim, claim.meta.deleting?))) else {
            return false;
        };
        deleted >= rollout.began
            && claim.status.conditions.get(DISRUPTION_REASON).is_some_and(|it| it.reason == "Drifted")
            && (!rollout.is_proven || cx.now < after(deleted, HAND_OVER))
            && movable_pods(cx.cluster, &machine).next().is_some()
    })
}

/// A pool has the condition only while its rollout is halted.
pub(crate) fn set_condition(conditions: &mut Editor<'_>, cluster: &Cluster, pool: &Pool) {
    match Rollout::of(cluster, pool).as_ref().and_then(Rollout::halt) {
        Some(Halt { reason, evidence }) => conditions.set(HALTED, Some(true), &format!("{reason:?}"), evidence),
        None => conditions.clear(HALTED),
    }
}
