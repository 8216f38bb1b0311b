//! Every decision of the controller, as pure steps. Internal to Dovetail: no stable API.
//!
//! A [`Reconciler`] is told of [`Input`]s, and each [`Step`] gives the [`Request`]s that follow. An event only marks the
//! tasks that it concerns. A task then reads the cluster as it is and asks for the next write, so it does not matter
//! which earlier writes a crash cut off.

mod agenda;
mod buffers;
mod changes;
mod class;
mod class_hash;
mod conditions;
mod context;
mod decision;
mod disruption;
mod draft;
mod drift;
mod election;
mod event;
mod garbage;
mod hand_back;
mod index;
mod interruption;
mod job;
mod lifecycle;
mod memory;
mod outbox;
mod outlook;
mod plan;
mod planner;
mod pool_hash;
mod provisioning;
mod removal;
mod replicas;
mod replies;
mod rivals;
mod settings;
mod shadow;
mod stand_ins;
mod status;
mod steering;
mod time;
mod urgency;
mod write;

pub use decision::{Decision, DecisionKind, Severity};
pub use disruption::{Allowance, Blocker, allowance, blocker};
pub use disruption::{
    DisruptionInputs, DisruptionPlan, KeepReason, Savings, budget_reason, fullness, price_of, propose,
};
pub use disruption::{
    Due, EffectivePolicy, Halt, HaltReason, Outdated, Phase, PolicyBlock, PolicyBlockKind, Purpose, ReplacementPlan,
    Rollout,
};
pub use dovetail_solver::{ConsolidationParams, Move, Stay};
pub use dovetail_solver::{MinValuesPolicy, Options, PreferencePolicy, SizeCap};
pub use drift::{Drift, drift_of, revision};
pub use election::{Election, Lease, LeaseAction};
pub use event::Input;
pub use hand_back::{HandBackWarning, hand_back, hand_back_warnings};
pub use job::{Computation, QueryResult};
pub use lifecycle::{Diagnosis, NoRepair, diagnose};
pub use outlook::{ClaimForecast, Expiry, Forecast, NodeOutcome};
pub use plan::{pods_to_place, provision};
pub use planner::{Reconciler, Step};
pub use removal::Cause;
pub use rivals::{ForeignLease, ForeignLeases};
pub use settings::{CloudTraits, Gates, Settings};
pub use shadow::{Costs, Removed, Shadow};
pub use steering::sweep;
pub use write::{MetaPatch, Outcome, Precondition, Request};
