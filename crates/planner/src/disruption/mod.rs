//! Removing nodes by choice, and what limits that.

mod blockers;
mod budgets;
mod candidates;
mod empty;
mod flaws;
mod kept;
mod moves;
mod schedule;
mod worth;

pub use blockers::{Blocker, blocker};
pub(crate) use blockers::{overlapping_budgets, protection};
pub(crate) use budgets::bad_schedule;
pub use budgets::{Allowance, allowance};
pub use candidates::{Proposal, Situation, propose};
pub(crate) use empty::Empties;
pub use kept::Kept;
pub(crate) use moves::{Mover, Refit, Refitted, is_spare};
pub(crate) use worth::pod_cost;
pub use worth::{budget_reason, price_of};
pub(crate) use {budgets::waves, candidates::Field, worth::Balance};
