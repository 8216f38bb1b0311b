//! How many waves a plan's renewals take.

use std::collections::BTreeMap;

use dovetail_model::DisruptionReason::Drifted;
use dovetail_model::{Cluster, Name, Timestamp};

use super::ReplacementPlan;
use crate::disruption::budgets::smallest_budget;
use crate::disruption::ledger::Ledger;
use crate::disruption::worth::movable_pods;
use crate::disruption::{EffectivePolicy, Purpose};

/// By pool, under the budgets now in force, if every wave passes. A percentage allows less as the pool shrinks.
pub(crate) fn waves(cluster: &Cluster, renewals: &[ReplacementPlan], now: Timestamp) -> BTreeMap<Name, usize> {
    let (mut ledger, mut waves) = (Ledger::of(cluster, now), BTreeMap::<Name, usize>::new());
    for ReplacementPlan { purpose, pool: name, moves, rollout } in renewals {
        let Some(pool) = cluster.pools.get(name) else { continue };
        let limit = ledger.limit(name, Drifted);
        let of_policies = limit.brake().map_or(usize::MAX, |_| limit.allowance.budget);
        let nodes = cluster.machines().filter(|it| it.pool() == Some(name) && !it.is_starting()).count();
        let added = moves.iter().flat_map(|each| &each.plan.new_nodes).filter(|node| node.pool == *name).count();
        let sources: Vec<_> =
            moves.iter().flat_map(|each| &each.sources).filter_map(|id| cluster.machine(id)).collect();
        // Empty nodes go outside the guard.
        let free = sources.iter().filter(|it| pool.replicas.is_none() && movable_pods(cluster, it).next().is_none());
        let (free, mut gone) = (free.count(), 0);
        let mut size = if *purpose == Purpose::Drift {
            rollout.next_size(&EffectivePolicy::of(cluster, pool))
        } else {
            usize::MAX
        };
        while gone < sources.len() {
            let nodes = (nodes + added * gone / sources.len()).saturating_sub(gone);
            let budget = smallest_budget(pool, nodes, Drifted, now).min(of_policies).max(1);
            gone += budget.min(size.saturating_add(free.saturating_sub(gone))).min(sources.len());
            if gone > free {
                size = size.saturating_mul(2);
            }
            *waves.entry(name.clone()).or_default() += 1;
        }
    }
    waves
}
