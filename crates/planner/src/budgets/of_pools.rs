//! How many nodes a pool's own budgets allow to be disrupted at once.

use dovetail_model::conditions::{DISRUPTION_REASON, INSTANCE_TERMINATING};
use dovetail_model::{Allowance, Budget, BudgetSize, DisruptionReason, Machine, Pool, Timestamp};

use crate::schedule::Schedule;

/// `machines` are the pool's. A pool with any budget that cannot be read allows nothing.
pub fn allowance<'a>(
    pool: &Pool,
    machines: impl IntoIterator<Item = Machine<'a>>,
    reason: DisruptionReason,
    now: Timestamp,
) -> Allowance {
    let machines: Vec<_> = machines.into_iter().collect();
    let (nodes, used) = count_nodes(machines.iter().copied());
    let exempt = machines.iter().filter(|it| reason == DisruptionReason::Unhealthy && is_only_unready(it)).count();
    Allowance { budget: smallest_budget(pool, nodes, reason, Some(now)), used: used - exempt }
}

/// The nodes that percentages are taken of, and those that count against a budget.
pub(crate) fn count_nodes<'a>(machines: impl IntoIterator<Item = Machine<'a>>) -> (usize, usize) {
    let (mut nodes, mut used) = (0, 0);
    for is_used in machines.into_iter().filter_map(|machine| uses_budget(&machine)) {
        nodes += 1;
        used += usize::from(is_used);
    }
    (nodes, used)
}

/// Whether the machine counts against a budget. `None` if percentages are not taken of it either.
pub(super) fn uses_budget(machine: &Machine<'_>) -> Option<bool> {
    let (claim, conditions) = (machine.claim?, &machine.claim?.status.conditions);
    (!machine.is_starting() && !conditions.is_true(INSTANCE_TERMINATING) && !claim.awaits_completion()).then(|| {
        conditions.is_true(DISRUPTION_REASON) || machine.is_deleting() || machine.is_rebooting() || !machine.is_ready()
    })
}

/// Such a node does not count against the budget for repair, or it would keep itself from being repaired.
pub(super) fn is_only_unready(machine: &Machine<'_>) -> bool {
    let is_chosen = machine.claim.is_some_and(|claim| claim.status.conditions.is_true(DISRUPTION_REASON));
    uses_budget(machine) == Some(true) && !is_chosen && !machine.is_deleting() && !machine.is_rebooting()
}

/// With no time, no scheduled budget is active.
pub(crate) fn smallest_budget(pool: &Pool, nodes: usize, reason: DisruptionReason, now: Option<Timestamp>) -> usize {
    let sizes = pool.disruption.budgets.iter().map(|budget| size(budget, nodes, reason, now));
    if pool.problem.is_some() { 0 } else { sizes.min().unwrap_or(usize::MAX) }
}

fn size(budget: &Budget, nodes: usize, reason: DisruptionReason, now: Option<Timestamp>) -> usize {
    let is_active = match &budget.window {
        None => true,
        Some((schedule, duration)) => match Schedule::parse(schedule) {
            Some(schedule) => now.is_some_and(|now| schedule.hit_within(*duration, now)),
            None => return 0,
        },
    };
    let applies = is_active && budget.reasons.as_ref().is_none_or(|reasons| reasons.contains(&reason));
    if applies { in_nodes(budget.size, nodes) } else { usize::MAX }
}

pub(super) fn in_nodes(size: BudgetSize, nodes: usize) -> usize {
    match size {
        BudgetSize::Nodes(count) => count as usize,
        BudgetSize::Percent(percent) => nodes.saturating_mul(percent as usize).div_ceil(100),
    }
}

/// When one of the pool's scheduled budgets may next begin or end.
pub(crate) fn next_budget_change(pool: &Pool, now: Timestamp) -> Option<Timestamp> {
    let windows = pool.disruption.budgets.iter().filter_map(|budget| budget.window.as_ref());
    windows.filter_map(|(schedule, duration)| Schedule::parse(schedule)?.next_edge(*duration, now)).min()
}

/// Describes the first of the pool's schedules that cannot be read.
pub fn bad_schedule(pool: &Pool) -> Option<String> {
    pool.disruption.budgets.iter().enumerate().find_map(|(index, budget)| {
        let (schedule, _) = budget.window.as_ref().filter(|(schedule, _)| Schedule::parse(schedule).is_none())?;
        Some(format!(
            "spec.disruption.budgets[{index}].schedule: {schedule:?} is not a cron schedule, so no node is disrupted"
        ))
    })
}
