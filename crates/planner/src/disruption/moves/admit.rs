//! Sources take their turns at their pools' budgets.

use std::collections::BTreeMap;

use dovetail_model::{Cluster, ConsolidationPolicy, DisruptionReason, Name, Pool};

use super::refit::lasting_blocker;
use super::{Mover, Source};
use crate::agenda::Task;
use crate::conditions::DISRUPTION_REASON;
use crate::context::Context;
use crate::disruption::{Allowance, Empties, blocker};

impl Mover {
    /// How many sources of the pool have been admitted, and do not show it yet.
    pub(crate) fn unrecorded(&self, cluster: &Cluster, pool: &Name) -> usize {
        let claims =
            self.sources().filter(|each| each.is_admitted).filter_map(|each| cluster.claims().get(&each.claim));
        claims.filter(|claim| claim.pool() == Some(pool) && !claim.status.conditions.is_true(DISRUPTION_REASON)).count()
    }

    pub(super) fn admit(&mut self, cx: &mut Context<'_>, empties: &Empties) {
        let cluster = cx.cluster;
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
                } else if source.is_admitted && *used > budget {
                    (source.is_admitted, *used) = (false, *used - 1);
                    cx.agenda.wake(Task::RemoveEmpty(name.clone()));
                } else if source.is_admitted || !each.record.is_draining || *used >= budget {
                    continue;
                } else if blocker(cluster, &machine, cx.now).is_none() {
                    // One that is still marked from an earlier turn is counted already.
                    let is_counted = machine.claim.is_some_and(|it| it.status.conditions.is_true(DISRUPTION_REASON));
                    *used += usize::from(!is_counted);
                    (source.is_admitted, source.stirred, self.progress) = (true, cx.now, cx.now);
                } else if let Some(blocker) = lasting_blocker(cluster, &machine, cx.now) {
                    released.push((source.claim.clone(), blocker.to_string()));
                }
            }
        }
        for (claim, why) in released {
            self.release(cx, &claim, why);
        }
    }
}

fn pool_of<'a>(cluster: &'a Cluster, source: &Source) -> Option<&'a Pool> {
    cluster.pools.get(cluster.claims().get(&source.claim)?.pool()?)
}

fn allows(Pool { disruption, .. }: &Pool, reason: DisruptionReason) -> bool {
    disruption.consolidate_after.is_some()
        && (reason == DisruptionReason::Empty || disruption.policy != ConsolidationPolicy::WhenEmpty)
}
