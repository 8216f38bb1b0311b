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
    pub canary_nodes: Option<u32>,
    pub bake_time: Option<SignedDuration>,
    pub ready_timeout: Option<SignedDuration>,
    pub new_nodes_only: bool,
    pub delete_first: Option<bool>,
    pub resize_for_daemon_sets: Option<bool>,
    /// The field that is wrong, and why. Such a policy blocks voluntary disruption of its pools.
    pub problem: Option<String>,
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
