//! Budgets that block disruption for ever.

use dovetail_api::Budget;

use crate::Fault;

pub(super) fn check(budgets: &[Budget]) -> Vec<Fault> {
    let faults = budgets.iter().enumerate().filter_map(|(index, budget)| {
        let (field, cause) = fault(budget)?;
        Some((format!("spec.disruption.budgets[{index}].{field}"), cause))
    });
    faults.collect()
}

fn fault(budget: &Budget) -> Option<(&'static str, String)> {
    let allows_none = budget.nodes.as_deref()?.trim_end_matches('%').parse() == Ok(0);
    let blocked = match budget.reasons.as_deref() {
        None => "all voluntary disruption".to_owned(),
        Some([]) => return None,
        Some(reasons) => format!("the disruption of {} nodes", reasons.join(" and ")),
    };
    (allows_none && budget.schedule.is_none()).then(|| ("nodes", format!("this budget blocks {blocked} for ever")))
}
