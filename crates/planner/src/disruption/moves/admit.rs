//! Sources take their turns at their pools' budgets.

use std::collections::BTreeSet;

use dovetail_model::{Cluster, ConsolidationPolicy, DisruptionReason, Machine, Name, Pool, SignedDuration, Timestamp};

use super::renewals::{Standing, standing};
use super::successors::Successors;
use super::{Mover, Source};
use crate::agenda::Task;
use crate::conditions::DISRUPTION_REASON;
use crate::context::Context;
use crate::disruption::ledger::Ledger;
use crate::disruption::worth::movable_pods;
use crate::disruption::{Allowance, Empties, KeepReason, Purpose, budget_reason};
use crate::time::{after, minutes, whole_seconds};

/// A source that has gained a pod waits this long at most for `consolidateAfter` to pass again.
const LONGEST_SETTLING: SignedDuration = minutes(2);

impl Mover {
    /// The budgets, with what has been granted and does not show yet.
    pub(in crate::disruption) fn ledger<'a>(&self, cx: &Context<'a>, empties: &Empties) -> Ledger<'a> {
        let (cluster, mut ledger) = (cx.cluster, Ledger::of(cx.cluster, cx.now));
        let admitted = self.sources().filter(|each| each.is_admitted).filter_map(|it| cluster.claims().get(&it.claim));
        let unrecorded = admitted.filter(|claim| !claim.status.conditions.is_true(DISRUPTION_REASON));
        for pool in unrecorded.filter_map(|claim| claim.pool()).chain(empties.unrecorded(cluster)) {
            ledger.take(pool);
        }
        self.unsaved.unseen(cluster).for_each(|(pool, nodes)| ledger.reserve(pool, nodes));
        ledger
    }

    /// The pool and purpose of each source that has yet to be admitted.
    pub(in crate::disruption) fn queued<'a>(
        &'a self,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = (&'a Name, Purpose)> {
        let queued = self.sources().filter(|each| !each.is_admitted);
        queued.filter_map(|source| Some((cluster.claims().get(&source.claim)?.pool()?, source.purpose)))
    }

    pub(super) fn admit(&mut self, cx: &mut Context<'_>, empties: &Empties) {
        let cluster = cx.cluster;
        // Until its taint, a source can gain pods, and then it is no longer empty.
        for source in self.sources_mut().filter(|source| source.reason == DisruptionReason::Empty) {
            source.reason = source.machine(cluster).map_or(source.reason, |machine| budget_reason(cluster, &machine));
        }
        let mut ledger = self.ledger(cx, empties);
        let (mut released, mut waiting, mut served) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for each in &mut self.moves {
            let (deletes_first, purpose) = (each.deletes_first(cluster), each.record.purpose);
            let is_moving = || self.rollouts.is_moving(cluster, cluster.pools.get(&each.pool)?);
            let wave = if purpose == Purpose::Drift { is_moving() } else { None };
            for source in each.sources.iter_mut().filter(|source| !source.has_evicted) {
                let (Some(machine), Some(pool)) = (source.machine(cluster), pool_of(cluster, source)) else {
                    released.push((source.claim.clone(), "its NodePool is gone".to_owned()));
                    continue;
                };
                let name = &pool.meta.name;
                let limit = ledger.limit(name, source.reason);
                let Allowance { budget, used } = limit.allowance;
                let standing = match limit.brake() {
                    Some(brake) if budget == 0 => Standing::Stays(brake.to_string()),
                    _ if budget == 0 || (!purpose.is_renewal() && !allows(pool, source.reason)) => {
                        Standing::Stays(format!("NodePool {name} no longer allows its disruption"))
                    }
                    _ => standing(cx, &machine, pool, purpose, wave),
                };
                if let Standing::Stays(why) = standing {
                    released.push((source.claim.clone(), why));
                    continue;
                }
                let has_turn = used < budget && self.turns.is_up(name, purpose);
                let is_idle = !each.record.is_draining || standing == Standing::Waits;
                if !source.is_admitted && (is_idle || (!has_turn && waiting.contains(&(name, purpose)))) {
                    continue;
                }
                let settling =
                    settling_until(cx, &self.successors, &machine, pool, each.began).filter(|_| !purpose.is_renewal());
                let is_free = || settling.is_none() && source.blocker(cx).is_none();
                if !source.is_admitted && !has_turn {
                    waiting
                        .extend((ledger.will_have_room(name, source.reason) && is_free()).then_some((name, purpose)));
                } else if let Some(until) = settling.filter(|until| *until > after(cx.now, LONGEST_SETTLING)) {
                    let why = source.lasting_blocker(cx).unwrap_or(KeepReason::Settling { pool: name.clone(), until });
                    released.push((source.claim.clone(), why.to_string()));
                } else if source.is_admitted {
                    source.is_handed_over |= deletes_first;
                    if used > budget || settling.is_some() {
                        // Its turn is not handed on until its claim shows that it has ended.
                        (source.is_admitted, source.is_handed_over) = (false, false);
                        if used > budget {
                            ledger.give_back(name);
                        }
                        cx.agenda.wake(Task::RemoveEmpty(name.clone()));
                    }
                } else if let Some(why) = source.lasting_blocker(cx) {
                    released.push((source.claim.clone(), why.to_string()));
                } else if is_free() {
                    // One that is still marked from an earlier turn is counted already.
                    if machine.claim.is_none_or(|claim| !claim.status.conditions.is_true(DISRUPTION_REASON)) {
                        ledger.take(name);
                    }
                    (source.is_admitted, source.is_handed_over) = (true, deletes_first);
                    (source.stirred, each.progress) = (cx.now, cx.now);
                    self.progress.insert(name.clone(), cx.now);
                    served.insert((name, purpose));
                }
            }
        }
        self.pass_turns(cx, &waiting, &served);
        for (claim, why) in released {
            self.release(cx, &claim, why);
        }
    }

    fn pass_turns(
        &mut self,
        cx: &mut Context<'_>,
        waiting: &BTreeSet<(&Name, Purpose)>,
        served: &BTreeSet<(&Name, Purpose)>,
    ) {
        let has_stopped = |each: &(&Name, Purpose)| each.1 != Purpose::Emptiness && !waiting.contains(each);
        let stopped: Vec<_> = self.turns.waiting().filter(has_stopped).map(|(pool, it)| (pool.clone(), it)).collect();
        for (pool, purpose) in stopped {
            self.turns.set_waiting(&pool, purpose, false);
            cx.agenda.wake(Task::RemoveEmpty(pool));
        }
        waiting.iter().for_each(|(pool, purpose)| self.turns.set_waiting(pool, *purpose, true));
        for (pool, purpose) in served {
            self.turns.serve(pool, *purpose);
            cx.agenda.wake(Task::RemoveEmpty((*pool).clone()));
        }
    }

    /// With no move left, none waits.
    pub(super) fn give_up_turns(&mut self, cx: &mut Context<'_>) {
        self.pass_turns(cx, &BTreeSet::new(), &BTreeSet::new());
    }
}

/// When `consolidateAfter` ends for the pods that have come since the move began, if it has yet to. Those that
/// replace evicted ones are no sign that the node is in use.
fn settling_until(
    cx: &Context<'_>,
    successors: &Successors,
    machine: &Machine<'_>,
    pool: &Pool,
    began: Timestamp,
) -> Option<Timestamp> {
    let span = pool.disruption.consolidate_after.filter(|span| span.is_positive())?;
    let pods = movable_pods(cx.cluster, machine).filter(|pod| !successors.has_moved(&pod.id));
    let latest = pods.map(|pod| pod.started.unwrap_or(pod.created)).max()?;
    Some(after(latest, span)).filter(|until| latest >= whole_seconds(began) && cx.now < *until)
}

fn pool_of<'a>(cluster: &'a Cluster, source: &Source) -> Option<&'a Pool> {
    cluster.pools.get(cluster.claims().get(&source.claim)?.pool()?)
}

fn allows(Pool { disruption, .. }: &Pool, reason: DisruptionReason) -> bool {
    disruption.consolidate_after.is_some()
        && (reason == DisruptionReason::Empty || disruption.policy != ConsolidationPolicy::WhenEmpty)
}
