//! What the DisruptionPolicies that select a pool ask for together. Where they differ, the most cautious wins.

use std::fmt;

use dovetail_model::{AllowWindow, Cluster, DisruptionReason, Name, Policy, Pool, SignedDuration, Timestamp};

use super::schedule::Schedule;
use crate::time::minutes;

const CANARY_NODES: usize = 1;
const BAKE_TIME: SignedDuration = minutes(1);
const READY_TIMEOUT: SignedDuration = minutes(10);

#[derive(Debug, Clone)]
pub struct EffectivePolicy<'a>(Vec<&'a Policy>);

/// How a policy holds disruption back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PolicyBlock {
    pub policy: Name,
    pub kind: PolicyBlockKind,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PolicyBlockKind {
    Invalid(String),
    Paused,
    WindowClosed { opens: Option<Timestamp> },
    SharedBudget(usize),
    NodesPerHour(usize),
    NewNodesOnly,
}

impl<'a> EffectivePolicy<'a> {
    pub fn of(cluster: &'a Cluster, pool: &Pool) -> Self {
        Self(cluster.policies.values().filter(|policy| policy.selector.matches(&pool.meta.labels)).collect())
    }

    pub fn policies(&self) -> &[&'a Policy] {
        &self.0
    }

    pub fn canary_nodes(&self) -> usize {
        self.all(|it| it.canary_nodes).min().map_or(CANARY_NODES, |nodes| nodes.max(1) as usize)
    }

    pub fn bake_time(&self) -> SignedDuration {
        self.all(|it| it.bake_time).max().unwrap_or(BAKE_TIME)
    }

    pub fn ready_timeout(&self) -> SignedDuration {
        self.all(|it| it.ready_timeout).min().unwrap_or(READY_TIMEOUT)
    }

    pub(crate) fn nodes_per_hour(&self) -> Option<u32> {
        self.all(|it| it.nodes_per_hour).min()
    }

    pub(crate) fn saving_per_eviction(&self) -> Option<f64> {
        self.all(|it| it.saving_per_eviction).reduce(f64::max)
    }

    pub(crate) fn deletes_first(&self) -> bool {
        self.all(|it| it.delete_first).min() == Some(true)
    }

    pub(crate) fn resizes_for_daemons(&self) -> bool {
        self.all(|it| it.resize_for_daemon_sets).min() == Some(true)
    }

    pub(crate) fn new_nodes_only(&self) -> Option<PolicyBlock> {
        self.0.iter().find(|it| it.new_nodes_only).map(|policy| PolicyBlock::new(policy, PolicyBlockKind::NewNodesOnly))
    }

    /// What forbids every disruption for this reason now.
    pub(crate) fn stop(&self, reason: DisruptionReason, now: Timestamp) -> Option<PolicyBlock> {
        self.stops(reason, now).next()
    }

    /// Each policy that does.
    pub fn stops(&self, reason: DisruptionReason, now: Timestamp) -> impl Iterator<Item = PolicyBlock> {
        self.0.iter().filter_map(move |policy| {
            let kind =
                problem(policy).map(PolicyBlockKind::Invalid).or(policy.paused.then_some(PolicyBlockKind::Paused));
            Some(PolicyBlock::new(policy, kind.or_else(|| closed_window(policy, reason, now))?))
        })
    }

    fn all<T>(&self, setting: fn(&Policy) -> Option<T>) -> impl Iterator<Item = T> {
        self.0.iter().filter_map(move |policy| setting(policy))
    }
}

fn problem(policy: &Policy) -> Option<String> {
    policy.problem.clone().or_else(|| {
        let (index, window) = policy.windows.iter().enumerate().find(|(_, window)| schedule(window).is_none())?;
        Some(format!("spec.allowWindows[{index}].schedule: {:?} is not a cron schedule", window.schedule))
    })
}

fn schedule(window: &AllowWindow) -> Option<Schedule> {
    Some(Schedule::parse(&window.schedule)?.in_zone(window.zone.clone()))
}

fn closed_window(policy: &Policy, reason: DisruptionReason, now: Timestamp) -> Option<PolicyBlockKind> {
    let covers = |window: &&AllowWindow| window.reasons.as_ref().is_none_or(|reasons| reasons.contains(&reason));
    let mut windows = policy.windows.iter().filter(covers).peekable();
    windows.peek()?;
    let opens = windows.filter_map(|window| schedule(window)?.first_open_hit(window.duration, now)).min();
    opens.is_none_or(|opens| now < opens).then_some(PolicyBlockKind::WindowClosed { opens })
}

/// When a window of any policy may next open or close.
pub(super) fn next_window_edge(cluster: &Cluster, now: Timestamp) -> Option<Timestamp> {
    let windows = cluster.policies.values().flat_map(|policy| &policy.windows);
    windows.filter_map(|window| schedule(window)?.next_edge(window.duration, now)).min()
}

impl PolicyBlock {
    pub(super) fn new(policy: &Policy, kind: PolicyBlockKind) -> Self {
        Self { policy: policy.meta.name.clone(), kind }
    }

    /// Whether it only makes nodes wait their turn.
    pub(super) fn is_passing(&self) -> bool {
        matches!(self.kind, PolicyBlockKind::SharedBudget(1..) | PolicyBlockKind::NodesPerHour(1..))
    }

    pub(super) fn remedy(&self) -> String {
        let step = match self.kind {
            PolicyBlockKind::Invalid(_) => "correct or delete",
            PolicyBlockKind::Paused => "remove spec.paused from",
            PolicyBlockKind::WindowClosed { .. } => "wait for a window, or change spec.allowWindows of",
            PolicyBlockKind::SharedBudget(_) => "wait, or raise spec.sharedBudget of",
            PolicyBlockKind::NodesPerHour(_) => "wait, or raise spec.nodesPerHour of",
            PolicyBlockKind::NewNodesOnly => "remove spec.rollout.newNodesOnly from",
        };
        format!("{step} DisruptionPolicy {}", self.policy)
    }
}

impl fmt::Display for PolicyBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DisruptionPolicy {} ", self.policy)?;
        match &self.kind {
            PolicyBlockKind::Invalid(problem) => write!(f, "is invalid: {problem}"),
            PolicyBlockKind::Paused => f.write_str("is paused"),
            PolicyBlockKind::WindowClosed { opens: Some(opens) } => write!(f, "has no window open until {opens}"),
            PolicyBlockKind::WindowClosed { opens: None } => f.write_str("has no window that ever opens"),
            PolicyBlockKind::SharedBudget(most) => write!(f, "has nothing left of its shared budget, which is {most}"),
            PolicyBlockKind::NodesPerHour(most) => {
                write!(f, "has nothing left of its nodes per hour, which are {most}")
            }
            PolicyBlockKind::NewNodesOnly => f.write_str("applies changes to new nodes only"),
        }
    }
}
