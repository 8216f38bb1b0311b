//! Removing nodes by choice, and what limits that.

mod blockers;
mod budgets;
mod candidates;
mod empty;
mod field;
mod flaws;
mod headroom;
mod hourly;
mod kept;
mod ledger;
mod moves;
mod policy;
mod purpose;
mod renewal;
pub(crate) mod rollout;
mod savings;
mod schedule;
mod turns;
mod worth;

pub use blockers::{Blocker, blocker};
pub(crate) use blockers::{overlapping_budgets, protection};
pub(crate) use budgets::bad_schedule;
pub use budgets::{Allowance, allowance};
pub use candidates::{DisruptionInputs, DisruptionPlan, propose};
pub(crate) use empty::Empties;
pub use kept::KeepReason;
pub(crate) use moves::{Mover, Refit, Refitted, is_replacement, is_spare};
pub use policy::{EffectivePolicy, PolicyBlock, PolicyBlockKind};
pub use purpose::Purpose;
pub use renewal::{Due, Outdated, ReplacementPlan};
pub(crate) use renewal::{crowded_out_daemons, waves as renewal_waves};
pub use rollout::{Halt, HaltReason, Phase, Rollout};
pub use savings::{Savings, fullness};
pub(crate) use worth::pod_cost;
pub use worth::{budget_reason, price_of};
pub(crate) use {budgets::waves, field::Field, worth::Balance};
