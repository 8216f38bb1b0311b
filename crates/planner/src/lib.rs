//! Decisions, as pure functions of a snapshot, a time and a seed. Internal to Dovetail: no stable API.
//!
//! Nothing here has memory or asks for a write. The crate `reconciler` carries these decisions out, and the offline
//! commands print them. Each module uses only those above it in this list:
//!
//! - `timing`, `settings`, `schedule`, `policy`: the durations and settings that decisions depend on
//! - `adoption`, `cost`, `deadlines`, `drift`, `gates`, `pdbs`, `repair`: facts about one machine or pod
//! - `budgets`: how many nodes may be disrupted at once
//! - `allocation`: each pod's share of the bill
//! - `workloads`: how a pod may leave its node, given its owner's other pods
//! - `steady_load`: how long a node has had the same load
//! - `blockers`: what forbids the disruption of a node
//! - `rollout`: the waves in which a pool's drifted nodes are replaced
//! - `provision`: what to launch for pending pods, CapacityBuffers and static pools
//! - `disruption`: which nodes to remove or replace, within budgets and policies
//! - `scale_in`: which nodes should lose their pods first, when workloads shrink or are deployed
//! - `forecast`: provisioning and disruption together, for `plan`, `explain`, `top` and shadow mode

mod adoption;
mod allocation;
mod blockers;
mod budgets;
mod cost;
mod deadlines;
mod disruption;
pub mod drift;
mod forecast;
mod gates;
mod pdbs;
mod policy;
mod provision;
mod repair;
mod rollout;
mod scale_in;
mod schedule;
mod settings;
mod steady_load;
pub mod timing;
mod workloads;

pub use adoption::{assume_adopted, is_adopted};
pub use allocation::{Allocation, Share, Shares};
pub use blockers::{blocker, blocker_for, eviction_blocker, lasting_blocker, protection};
pub use budgets::{
    BudgetTracker, allowance, bad_schedule, format_recent_disruptions, pool_to_record_in, recent_disruptions,
};
pub use cost::{budget_reason, free_room, fullness, price_of};
pub use deadlines::{
    annotated_deadline, effective_expiry, expiry, firm_deadline, is_expired, postponed_expiry, registration_start,
    startup_deadline,
};
pub use disruption::{DisruptionInputs, DisruptionPlan, Savings, propose};
pub use disruption::{DrainPlan, DrainQuery, Revalidation, next_steps};
pub use disruption::{MovePhase, MoveRecord, MoveRole, RecordedMove, chosen_cause, recorded_moves};
pub use disruption::{Outdated, OutdatedReason, ReplacementPlan, crowded_out_daemons, needs_wave, outgoing_machines};
pub use disruption::{ignores_budgets, nodes_to_spare, outlook};
pub use dovetail_solver::{ConsolidationParams, Drain, MinValuesPolicy, Move, Options, PreferencePolicy, SizeCap};
pub use drift::{Drift, ObservedInstance, drift_of, revision};
pub use forecast::{ClaimForecast, Costs, Expiry, Forecast, LaterSaving, NodeOutcome, PodHandling, Removed, Shadow};
pub use gates::{daemons_that_limit_steering, may_depend_on, may_start_the_node};
pub use policy::EffectivePolicy;
pub use provision::{BufferPlacement, BufferPlan, BufferRoom, ends_regardless, plan_buffers};
pub use provision::{ScaleDownRank, has_instance_types, next_replica, offerings_of, offerings_within};
pub use provision::{
    audited, claim_for, offering_of, pods_to_place, price_ceilings, provision, provision_for_growth, random_name,
    withdraw,
};
pub use repair::{Diagnosis, NoRepair, diagnose, exceeds_cut_off, recent_reboots, repair_time};
pub use rollout::{Rollout, RolloutPhase, WaveHealth, is_kept_for_rollback};
pub use scale_in::{ScaleInPlan, ScaleInQuery};
pub use settings::Gates;
pub use steady_load::SteadyLoad;
pub use workloads::{
    Pacer, PacingInputs, PodStep, Progress, blocks_own_successor, is_awaited, is_unfinished_work, may_be_tied,
    needs_its_siblings, pods_to_move,
};
