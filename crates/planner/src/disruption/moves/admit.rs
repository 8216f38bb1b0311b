//! Sources take their turns at their pools' budgets.

use std::collections::BTreeMap;

use dovetail_model::{Cluster, ConsolidationPolicy, DisruptionReason, Machine, Name, Pool, SignedDuration, Timestamp};

use super::refit::lasting_blocker;
use super::successors::Successors;
use super::{Mover, Source};
use crate::agenda::Task;
use crate::conditions::DISRUPTION_REASON;
use crate::context::Context;
use crate::disruption::worth::movable_pods;
use crate::disruption::{Allowance, Empties, Kept, blocker, budget_reason};
use crate::time::{after, minutes, whole_seconds};

/// A source that has gained a pod waits this long at most for `consolidateAfter` to pass again.
const LONGEST_SETTLING: SignedDuration = minutes(2);

impl Mover {
    /// How many sources of the pool have been admitted, and do not show it yet.
    pub(crate) fn unrecorded(&self, cluster: &Cluster, pool: &Name) -> usize {
        let claims =
            self.sources().filter(|each| each.is_admitted).filter_map(|each| cluster.claims().get(&each.claim));
        claims.filter(|claim| claim.pool() == Some(pool) && !claim.status.conditions.is_true(DISRUPTION_REASON)).count()
    }

    pub(super) fn admit(&mut self, cx: &mut Context<'_>, empties: &Empties) {
        let cluster = cx.cluster;
        // Until its taint, a source can gain pods, and then it is no longer empty.
        for source in self.sources_mut().filter(|source| source.reason == DisruptionReason::Empty) {
            source.reason = source.machine(cluster).map_or(source.reason, |machine| budget_reason(cluster, &machine));
        }
        let (mut budgets, mut used) = (BTreeMap::new(), BTreeMap::new());
        for (source, pool) in self.sources().filter_map(|source| Some((source, pool_of(cluster, source)?))) {
            let pool = &pool.meta.name;
            budgets.entry((pool, source.reason)).or_insert_with(|| {
                let Allowance { budget, used: shown } = cx.allowance(pool, source.reason);
                used.insert(pool, shown + self.unrecorded(cluster, pool) + empties.unrecorded(cluster, pool));
                budget
            });
        }
        let mut released = Vec::new();
        for each in &mut self.moves {
            for source in each.sources.iter_mut().filter(|source| !source.has_evicted) {
                let (Some(machine), Some(pool)) = (source.machine(cluster), pool_of(cluster, source)) else {
                    released.push((source.claim.clone(), "its NodePool is gone".to_owned()));
                    continue;
                };
                let name = &pool.meta.name;
                let (budget, used) = (budgets[&(name, source.reason)], used.entry(name).or_default());
                if budget == 0 || !allows(pool, source.reason) {
                    released.push((source.claim.clone(), format!("NodePool {name} no longer allows its disruption")));
                    continue;
                }
                if !source.is_admitted && (!each.record.is_draining || *used >= budget) {
                    continue;
                }
                let settling = settling_until(cx, &self.successors, &machine, pool, each.began);
                let lasting = || lasting_blocker(cluster, &machine, cx.now);
                if let Some(until) = settling.filter(|until| *until > after(cx.now, LONGEST_SETTLING)) {
                    let why = lasting().unwrap_or(Kept::Settling { pool: name.clone(), until });
                    released.push((source.claim.clone(), why.to_string()));
                } else if source.is_admitted {
                    if *used > budget || settling.is_some() {
                        // Its turn is not handed on until its claim shows that it has ended.
                        (source.is_admitted, *used) = (false, *used - usize::from(*used > budget));
                        cx.agenda.wake(Task::RemoveEmpty(name.clone()));
                    }
                } else if let Some(why) = lasting() {
                    released.push((source.claim.clone(), why.to_string()));
                } else if settling.is_none() && blocker(cluster, &machine, cx.now).is_none() {
                    // One that is still marked from an earlier turn is counted already.
                    let is_counted = machine.claim.is_some_and(|it| it.status.conditions.is_true(DISRUPTION_REASON));
                    *used += usize::from(!is_counted);
                    (source.is_admitted, source.stirred, each.progress) = (true, cx.now, cx.now);
                    self.progress.insert(name.clone(), cx.now);
                }
            }
        }
        for (claim, why) in released {
            self.release(cx, &claim, why);
        }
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
