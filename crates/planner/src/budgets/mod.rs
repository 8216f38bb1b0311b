//! How many nodes may be disrupted at once.

mod of_pools;
mod tracker;

pub use of_pools::{allowance, bad_schedule};
pub(crate) use of_pools::{count_nodes, next_budget_change, smallest_budget};
pub(crate) use tracker::{BudgetLimit, next_hourly_change};
pub use tracker::{BudgetTracker, format_recent_disruptions, pool_to_record_in, recent_disruptions};
