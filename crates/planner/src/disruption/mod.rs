//! Removing nodes by choice, and what limits that.

mod blockers;
mod budgets;
mod empty;
mod schedule;

pub use blockers::{Blocker, blocker};
pub(crate) use blockers::{overlapping_budgets, protection};
pub(crate) use budgets::bad_schedule;
pub use budgets::{Allowance, allowance};
pub(crate) use empty::Empties;
