//! Which nodes to remove or replace by choice, and what limits that.
//!
//! `propose` is the entry. It asks `candidates` which nodes may go, plans to `replace` the outdated ones and to
//! `consolidate` the rest, and has the moves audited.

mod audit;
mod balanced;
mod candidates;
mod commitments;
mod consolidate;
mod delete_first;
mod drain;
mod eligibility;
mod make_room;
mod move_record;
mod outdated;

mod preemption;
mod propose;
mod replace;
mod replace_static;
mod revalidate;
mod weights;

pub(crate) use balanced::BalancedPolicy;
pub(crate) use candidates::DisruptionCandidates;
pub(crate) use commitments::MovePricer;
pub use commitments::outlook;
pub use drain::{DrainPlan, DrainQuery, next_steps};
pub use eligibility::DisruptionInputs;
pub use move_record::{MovePhase, MoveRecord, MoveRole, RecordedMove, chosen_cause, recorded_moves};
pub(crate) use outdated::OutdatedNodes;
pub use outdated::{OutdatedReason, crowded_out_daemons, outgoing_machines};

pub(crate) use preemption::assume_preempted;
pub(crate) use propose::propose_replacements;
pub use propose::{DisruptionPlan, Savings, propose};
pub use replace::{Outdated, ReplacementPlan, ignores_budgets, needs_wave};
pub use revalidate::Revalidation;
pub use weights::nodes_to_spare;
pub(crate) use weights::without_lighter_pools;
