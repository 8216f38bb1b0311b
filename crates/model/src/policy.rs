//! DisruptionPolicies: Dovetail's own settings for the pools that they select.

use jiff::tz::TimeZone;

use crate::{BudgetSize, DisruptionReason, Meta, Name, Selector, SignedDuration};

/// A setting that is `None` is left to other policies, or to its default.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    pub meta: Meta,
    /// Selects NodePools by their labels. A selector that cannot be read selects every pool.
    pub selector: Selector,
    pub paused: bool,
    /// A disruption reason that any window names is allowed only while one of those windows is open.
    pub windows: Vec<AllowWindow>,
    /// Counted across all the selected pools, as is `shared_budget`.
    pub nodes_per_hour: Option<u32>,
    pub shared_budget: Option<BudgetSize>,
    /// What each eviction must save, as a multiple of what an average pod costs.
    pub saving_per_eviction: Option<f64>,
    /// The most that a node may cost in a stock-out, as a multiple of the best fit's on-demand price.
    pub price_ceiling: Option<f64>,
    pub canary_nodes: Option<u32>,
    pub bake_time: Option<SignedDuration>,
    pub ready_timeout: Option<SignedDuration>,
    pub new_nodes_only: bool,
    pub delete_first: Option<bool>,
    pub resize_for_daemon_sets: Option<bool>,
    pub workloads: WorkloadPolicy,
    /// Deletes a claim as soon as its `expireAfter` runs out, whether or not its pods have a place.
    pub force_expiry: Option<bool>,
    /// The field that is wrong, and why. Such a policy blocks voluntary disruption of its pools.
    pub problem: Option<String>,
}

/// How the pods on a pool's nodes are moved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct WorkloadPolicy {
    /// On by default: an owner loses only as many Ready pods at once as it allows, and never its last of several.
    pub pace_by_owner: Option<bool>,
    /// On by default: the successor of a Deployment's last Ready pod starts first.
    pub start_before_stop: Option<bool>,
    /// A successor also starts first where a PodDisruptionBudget allows no eviction although every pod is Ready.
    pub pass_blocking_budgets: Option<bool>,
    /// Consolidation may evict a last Ready pod whose successor cannot start first.
    pub allow_downtime: Option<bool>,
    /// Pods that have no controller or run to completion are evicted as any other.
    pub allow_lost_work: Option<bool>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AllowWindow {
    /// A cron schedule, read in `zone`.
    pub schedule: Name,
    pub duration: SignedDuration,
    pub zone: TimeZone,
    /// `None` is every reason.
    pub reasons: Option<Vec<DisruptionReason>>,
}
