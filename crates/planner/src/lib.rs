//! Decisions, as pure functions of a snapshot, a time and a seed. Internal to Dovetail: no stable API.
//!
//! Nothing here has memory or asks for a write. The crate `reconciler` carries these decisions out, and the offline
//! commands print them. Each module uses only those above it in this list:
//!
//! - `timing`, `settings`, `schedule`, `policy`: the durations and settings that decisions depend on
//! - `cost`, `deadlines`, `drift`, `pdbs`, `repair`: facts about one machine or pod
//! - `workloads`: how a pod may leave its node, given its owner's other pods
//! - `blockers`: what forbids the disruption of a node
//! - `rollout`: the waves in which a pool's drifted nodes are replaced
//! - `provision`: what to launch for pending pods, CapacityBuffers and static pools
//! - `disruption`: which nodes to remove or replace, within budgets and policies
//! - `forecast`: both together, for `plan`, `explain`, `top` and shadow mode

mod blockers;
mod cost;
mod deadlines;
mod disruption;
pub mod drift;
mod forecast;
mod pdbs;
mod policy;
mod provision;
mod repair;
mod rollout;
mod schedule;
mod settings;
pub mod timing;
mod workloads;

pub use blockers::{blocker, blocker_for, eviction_blocker, lasting_blocker, protection};
pub use cost::{budget_reason, free_room, fullness, price_of};
pub use deadlines::{
    annotated_deadline, effective_expiry, expiry, firm_deadline, is_expired, postponed_expiry, startup_deadline,
};
pub use disruption::{BudgetTracker, DisruptionInputs, DisruptionPlan, Savings, allowance, propose};
pub use disruption::{DrainPlan, DrainQuery, Revalidation, bad_schedule, next_steps, recent_disruptions};
pub use disruption::{MovePhase, MoveRecord, MoveRole, RecordedMove, chosen_cause, recorded_moves};
pub use disruption::{Outdated, OutdatedReason, ReplacementPlan, crowded_out_daemons, needs_wave, outgoing_machines};
pub use disruption::{format_recent_disruptions, ignores_budgets, only_waits};
pub use dovetail_solver::{ConsolidationParams, Drain, MinValuesPolicy, Move, Options, PreferencePolicy, SizeCap};
pub use drift::{Drift, ObservedInstance, drift_of, revision};
pub use forecast::{ClaimForecast, Costs, Expiry, Forecast, NodeOutcome, PodHandling, Removed, Shadow};
pub use policy::EffectivePolicy;
pub use provision::{BufferPlacement, BufferPlan, BufferRoom, ends_regardless, plan_buffers};
pub use provision::{ScaleDownRank, has_instance_types, next_replica, offerings_of, offerings_within};
pub use provision::{audited, claim_for, offering_of, pods_to_place, provision, random_name, withdraw};
pub use repair::{Diagnosis, NoRepair, diagnose, exceeds_cut_off, repair_time};
pub use rollout::{Rollout, RolloutPhase, WaveHealth, is_kept_for_rollback};
pub use settings::Gates;
pub use workloads::{
    Pacer, PacingInputs, PodStep, Progress, blocks_own_successor, is_awaited, needs_its_siblings, pods_to_move,
};
