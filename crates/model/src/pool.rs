//! NodePools, with their defaults filled in.

use std::collections::BTreeMap;

use crate::{
    ClassRef, Conditions, Labels, Meta, Name, PoolRequirement, ProviderLabels, Resources, SignedDuration, Taint, keys,
};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pool {
    pub meta: Meta,
    pub template: Template,
    /// Karpenter's hash of the template, by which it tells drift.
    pub template_hash: Name,
    pub weight: i32,
    pub limits: Limits,
    /// Set on a static pool.
    pub replicas: Option<i64>,
    pub disruption: Disruption,
    pub status: PoolStatus,
    /// The paths of the fields that were left out, and so hold their default.
    pub defaulted: Vec<Name>,
    /// The field that is wrong, and why. Such a pool launches and disrupts nothing.
    pub problem: Option<String>,
}

impl Pool {
    pub fn provider_labels(&self) -> &'static ProviderLabels {
        self.template.class.provider.labels()
    }

    /// The labels that the pool puts on each of its nodes.
    pub fn node_labels(&self) -> Labels {
        let mut labels = self.template.labels.clone();
        labels.insert(keys::NODE_POOL.into(), self.meta.name.clone());
        labels.insert(self.template.class.label_key(), self.template.class.name.clone());
        labels
    }
}

/// Ceilings on a pool's total capacity, and on [`keys::NODES`]. Absent means no limit.
pub type Limits = BTreeMap<Name, i64>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Template {
    pub labels: Labels,
    pub annotations: Labels,
    pub class: ClassRef,
    pub requirements: Vec<PoolRequirement>,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
    /// `None` is `Never`.
    pub expire_after: Option<SignedDuration>,
    pub termination_grace_period: Option<SignedDuration>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Disruption {
    pub policy: ConsolidationPolicy,
    /// `None` is `Never`.
    pub consolidate_after: Option<SignedDuration>,
    pub budgets: Vec<Budget>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ConsolidationPolicy {
    WhenEmpty,
    #[default]
    WhenEmptyOrUnderutilized,
    Balanced,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Budget {
    pub size: BudgetSize,
    /// `None` is every reason.
    pub reasons: Option<Vec<DisruptionReason>>,
    /// A cron schedule in UTC, and how long the budget holds after each hit. `None` is always.
    pub window: Option<(Name, SignedDuration)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BudgetSize {
    Nodes(u32),
    Percent(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DisruptionReason {
    Empty,
    Underutilized,
    Drifted,
    Unhealthy,
}

impl DisruptionReason {
    pub const ALL: [Self; 4] = [Self::Empty, Self::Underutilized, Self::Drifted, Self::Unhealthy];
    /// The reasons that a DisruptionPolicy applies to. It does not hold repair back.
    pub const VOLUNTARY: [Self; 3] = [Self::Empty, Self::Underutilized, Self::Drifted];

    /// The reason as a budget spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Underutilized => "Underutilized",
            Self::Drifted => "Drifted",
            Self::Unhealthy => "Unhealthy",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PoolStatus {
    pub conditions: Conditions,
    pub resources: Resources,
    pub nodes: Option<i64>,
    pub class_generation: Option<i64>,
}

/// Why a pool launches nothing for pending pods.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PoolProblem {
    #[error("{0}")]
    Invalid(String),
    /// An [assumption](crate::Assumptions::closed_pools) rules the pool out.
    #[error("{0}")]
    Closed(String),
    #[error("it is being deleted")]
    Deleting,
    #[error("it is static, so spec.replicas alone decides what it launches")]
    Static,
    #[error("spec.template.spec.nodeClassRef: {} {:?} does not exist", .0.kind, .0.name)]
    ClassMissing(ClassRef),
    #[error("spec.template.spec.nodeClassRef: {} {:?} is not ready: {}", .0.kind, .0.name, .1)]
    ClassNotReady(ClassRef, String),
    #[error("the instance types of {} {:?} are not known", .0.kind, .0.name)]
    NoCatalog(ClassRef),
}
