//! Every decision of the controller, as pure steps. Internal to Dovetail: no stable API.
//!
//! A [`Planner`] is told of [`Event`]s, and each [`Step`] gives the [`Write`]s that follow. An event only marks the
//! tasks that it concerns. A task then reads the cluster as it is and asks for the next write, so it does not matter
//! which earlier writes a crash cut off.

mod agenda;
mod buffers;
mod changes;
mod class;
mod class_hash;
mod conditions;
mod context;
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
mod notice;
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

pub use disruption::{Allowance, Blocker, allowance, blocker};
pub use disruption::{Brake, BrakeKind, Due, Halt, HaltReason, Outdated, Phase, Purpose, Renewal, Rollout, Rules};
pub use disruption::{Kept, Proposal, Savings, Situation, budget_reason, fullness, price_of, propose};
pub use dovetail_solver::{MinValuesPolicy, Options, PreferencePolicy, SizeCap};
pub use dovetail_solver::{Move, Stay, Terms};
pub use drift::{Drift, drift_of, revision};
pub use election::{Election, Lease, Turn};
pub use event::Event;
pub use hand_back::{Surprise, hand_back, surprises};
pub use job::{Answer, Job};
pub use lifecycle::{Diagnosis, NoRepair, diagnose};
pub use notice::{Notice, Severity, What};
pub use outlook::{Expiry, Fate, Outlook, Prospect};
pub use plan::{pods_to_place, provision};
pub use planner::{Planner, Step};
pub use removal::Removal;
pub use rivals::{Rival, Rivals};
pub use settings::{CloudTraits, Gates, Settings};
pub use shadow::{Costs, Removed, Shadow};
pub use steering::sweep;
pub use write::{MetaPatch, Outcome, Revision, Write};
