//! Decisions, as pure functions of a snapshot, a time and a seed. Internal to Dovetail: no stable API.
//!
//! Nothing here has memory or asks for a write. The crate `reconciler` carries these decisions out, and the offline
//! commands print them. Each module uses only those above it in this list:
//!
//! - `timing`: the durations that decisions depend on
//! - `blockers`, `cost`, `deadlines`, `drift`, `repair`: facts about one machine
//! - `provision`: what to launch for pending pods, CapacityBuffers and static pools
//! - `disruption`: which nodes to remove or replace, within budgets and policies
//! - `forecast`: both together, for `plan`, `explain`, `top` and shadow mode

mod blockers;
mod cost;
mod deadlines;
mod disruption;
pub mod drift;
mod forecast;
mod provision;
mod repair;
mod settings;
pub mod timing;

pub use blockers::{blocker, blocker_for, eviction_blocker, lasting_blocker, protection};
pub use cost::{budget_reason, free_room, fullness, price_of};
pub use deadlines::{
    annotated_deadline, effective_expiry, expiry, firm_deadline, is_expired, postponed_expiry, startup_deadline,
};
pub use disruption::{BudgetTracker, DisruptionInputs, DisruptionPlan, EffectivePolicy, Savings, allowance, propose};
pub use disruption::{DrainPlan, DrainQuery, Revalidation, bad_schedule, evictable, recent_disruptions};
pub use disruption::{MovePhase, MoveRecord, MoveRole, RecordedMove, chosen_cause, recorded_moves};
pub use disruption::{Outdated, OutdatedReason, ReplacementPlan, crowded_out_daemons, needs_wave, outgoing_machines};
pub use disruption::{Rollout, RolloutPhase, WaveHealth, format_recent_disruptions};
pub use dovetail_solver::{ConsolidationParams, Drain, MinValuesPolicy, Move, Options, PreferencePolicy, SizeCap};
pub use drift::{Drift, ObservedInstance, drift_of, revision};
pub use forecast::{ClaimForecast, Costs, Expiry, Forecast, NodeOutcome, Removed, Shadow};
pub use provision::{BufferPlacement, BufferPlan, BufferRoom, ends_regardless, plan_buffers};
pub use provision::{ScaleDownRank, has_instance_types, next_replica, offerings_of, offerings_within};
pub use provision::{audited, claim_for, offering_of, pods_to_place, provision, random_name, withdraw};
pub use repair::{Diagnosis, NoRepair, diagnose, repair_time};
pub use settings::Gates;
