//! How many steps a plan takes under the budgets now in force. A percentage allows less as its pool shrinks.

use std::collections::BTreeMap;

use dovetail_model::{Cause, DisruptionReason, Name};
use dovetail_solver::Move;

use super::Forecast;
use crate::budgets::{BudgetTracker, count_nodes, smallest_budget};
use crate::cost::budget_reason;
use crate::disruption::{ReplacementPlan, needs_wave};

impl Forecast {
    /// By pool, how many waves the replacements take if each wave succeeds. Pools proceed side by side.
    pub fn replacement_waves(&self, plans: &[ReplacementPlan]) -> BTreeMap<Name, usize> {
        let (cluster, now) = (&self.cluster, self.now);
        let at = (!cluster.assumptions.ignores_schedules).then_some(now);
        let (mut budgets, mut waves) = (BudgetTracker::of(cluster, now), BTreeMap::<Name, usize>::new());
        for ReplacementPlan { cause, pool: name, moves, rollout, .. } in plans {
            let Some(pool) = cluster.pools.get(name) else { continue };
            let limit = budgets.limit(name, cause.budget_reason());
            let of_policies = limit.policy.map_or(usize::MAX, |_| limit.allowance.budget);
            let nodes = cluster.machines().filter(|it| it.pool() == Some(name) && !it.is_starting()).count();
            let sources: Vec<_> =
                moves.iter().flat_map(|it| &it.sources).filter_map(|id| cluster.machine(id)).collect();
            let untested = sources.iter().filter(|machine| !needs_wave(cluster, machine, pool, now)).count();

            let mut size = if *cause == Cause::Drifted { rollout.first_size(cluster, pool, now) } else { usize::MAX };
            *waves.entry(name.clone()).or_default() +=
                steps(nodes, sources.len(), added(moves, name), |nodes, gone| {
                    let budget = smallest_budget(pool, nodes, cause.budget_reason(), at).min(of_policies);
                    let removed = budget.min(size.saturating_add(untested.saturating_sub(gone))).max(1);
                    if gone.saturating_add(removed) > untested {
                        size = size.saturating_mul(2);
                    }
                    removed
                });
        }
        waves
    }

    /// How many rounds of removals the moves of consolidation take. Pools proceed side by side.
    pub fn rounds(&self, moves: &[Move]) -> usize {
        let (cluster, now) = (&self.cluster, self.now);
        let mut by_pool = BTreeMap::<&Name, Vec<DisruptionReason>>::new();
        for machine in moves.iter().flat_map(|each| &each.sources).filter_map(|id| cluster.machine(id)) {
            if let Some(pool) = machine.pool() {
                by_pool.entry(pool).or_default().push(budget_reason(cluster, &machine));
            }
        }
        let of_pool = |(name, mut reasons): (&Name, Vec<_>)| {
            let pool = cluster.pools.get(name)?;
            let (nodes, used) = count_nodes(cluster.machines().filter(|machine| machine.pool() == Some(name)));
            // The tighter budget goes first, since every removal counts against both.
            reasons.sort_by_cached_key(|reason| smallest_budget(pool, nodes, *reason, Some(now)));
            Some(steps(nodes, reasons.len(), added(moves, name), |nodes, gone| {
                let room = |reason| smallest_budget(pool, nodes, reason, Some(now)).saturating_sub(used);
                reasons[gone..].iter().enumerate().take_while(|(taken, reason)| *taken < room(**reason)).count()
            }))
        };
        by_pool.into_iter().filter_map(of_pool).max().unwrap_or(0)
    }
}

/// Counts the steps in which a pool of `nodes` loses `removed` and gains `added` at the same pace. `step` is told the
/// pool's size and how many have gone, and returns how many go next.
fn steps(nodes: usize, removed: usize, added: usize, mut step: impl FnMut(usize, usize) -> usize) -> usize {
    let (mut gone, mut steps) = (0, 0);
    while gone < removed {
        gone += step((nodes + added * gone / removed).saturating_sub(gone), gone).clamp(1, removed);
        steps += 1;
    }
    steps
}

fn added(moves: &[Move], pool: &Name) -> usize {
    moves.iter().flat_map(|each| &each.plan.new_nodes).filter(|node| node.pool == *pool).count()
}
