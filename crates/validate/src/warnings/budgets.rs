//! Finds budgets that block disruption for ever. It uses the planner's code, so a schedule is read exactly as the
//! controller reads it.

use std::collections::BTreeMap;

use dovetail_api::Budget;
use dovetail_model::{self as model, BudgetSize, DisruptionReason, Pool, SignedDuration, Timestamp, parse_duration};
use dovetail_planner::allowance;

use crate::Fault;

const VOLUNTARY: [&str; 3] = ["Underutilized", "Empty", "Drifted"];

pub(super) fn check(budgets: &[Budget]) -> Vec<Fault> {
    let path = |index: usize, field| format!("spec.disruption.budgets[{index}].{field}");
    if let Some(index) = budgets.iter().position(has_bad_schedule) {
        return vec![(
            path(index, "schedule"),
            "not a cron schedule, so it blocks all voluntary disruption for ever".into(),
        )];
    }

    let mut reasons_by_budgets = BTreeMap::<Vec<usize>, Vec<&str>>::new();
    for reason in VOLUNTARY.into_iter().chain(["Unhealthy"]) {
        let forbidding = (0..budgets.len()).filter(|&index| forbids(&budgets[index], reason));
        reasons_by_budgets.entry(forbidding.collect()).or_default().push(reason);
    }
    let faults = reasons_by_budgets.into_iter().filter_map(|(indices, reasons)| {
        let blocked = match reasons.starts_with(&VOLUNTARY) {
            true => "all voluntary disruption".to_owned(),
            false => format!("the disruption of {} nodes", reasons.join(" and ")),
        };
        if let Some(&index) = indices.iter().find(|&&index| budgets[index].schedule.is_none()) {
            return Some((path(index, "nodes"), format!("this budget blocks {blocked} for ever")));
        }
        let pool = pool_with(indices.iter().map(|&index| &budgets[index]), 0);
        let cause = format!("the budgets of 0 leave no gap between their windows, so they block {blocked} for ever");
        let &last = indices.last()?;
        sample_times().all(|now| allows_none(&pool, now)).then(|| (path(last, "duration"), cause))
    });
    faults.collect()
}

/// Whether the schedule cannot be parsed. Only then does a budget of one node allow none.
pub(super) fn has_bad_schedule(budget: &Budget) -> bool {
    allows_none(&pool_with([budget], 1), Timestamp::UNIX_EPOCH)
}

fn forbids(budget: &Budget, reason: &str) -> bool {
    budget.nodes.as_ref().is_some_and(|nodes| nodes.trim_end_matches('%').parse() == Ok(0))
        && budget.reasons.as_ref().is_none_or(|reasons| reasons.iter().any(|listed| listed == reason))
}

/// A pool whose budgets have the windows of `budgets`, and allow `nodes` for any reason.
fn pool_with<'a>(budgets: impl IntoIterator<Item = &'a Budget>, nodes: u32) -> Pool {
    let window =
        |budget: &Budget| Some((budget.schedule.as_ref()?.into(), parse_duration(budget.duration.as_ref()?).ok()?));
    let mut pool = Pool::default();
    pool.disruption.budgets = budgets
        .into_iter()
        .map(|budget| model::Budget { size: BudgetSize::Nodes(nodes), reasons: None, window: window(budget) })
        .collect();
    pool
}

fn allows_none(pool: &Pool, now: Timestamp) -> bool {
    allowance(pool, [], DisruptionReason::Empty, now).budget == 0
}

/// The last minute of each day of a year, then each minute of a week.
fn sample_times() -> impl Iterator<Item = Timestamp> {
    const DAY: i64 = 24 * 60;
    let minutes = (1..=366).map(|day| day * DAY - 1).chain(0..7 * DAY);
    minutes.map(|minutes| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes))
}
