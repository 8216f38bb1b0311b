//! What the DisruptionPolicies that select a pool ask for together. Where they differ, the most cautious wins.

use dovetail_model::{AllowWindow, Cause, Cluster, DisruptionReason, KeepReason, Policy, PolicyBlock, PolicyBlockKind};
use dovetail_model::{Pool, SignedDuration, Timestamp};

use super::schedule::Schedule;
use crate::timing::{DEFAULT_BAKE_TIME, DEFAULT_READY_TIMEOUT};

const CANARY_NODES: usize = 1;

#[derive(Debug, Clone)]
pub struct EffectivePolicy<'a>(Vec<&'a Policy>);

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
        self.all(|it| it.bake_time).max().unwrap_or(DEFAULT_BAKE_TIME)
    }

    pub fn ready_timeout(&self) -> SignedDuration {
        self.all(|it| it.ready_timeout).min().unwrap_or(DEFAULT_READY_TIMEOUT)
    }

    pub fn nodes_per_hour(&self) -> Option<u32> {
        self.all(|it| it.nodes_per_hour).min()
    }

    pub(crate) fn saving_per_eviction(&self) -> Option<f64> {
        self.all(|it| it.saving_per_eviction).reduce(f64::max)
    }

    pub(crate) fn deletes_first(&self) -> bool {
        self.all(|it| it.delete_first).min() == Some(true)
    }

    fn resizes_for_daemons(&self) -> bool {
        self.all(|it| it.resize_for_daemon_sets).min() == Some(true)
    }

    fn new_nodes_only(&self) -> Option<PolicyBlock> {
        self.0.iter().find(|it| it.new_nodes_only).map(|policy| PolicyBlock::new(policy, PolicyBlockKind::NewNodesOnly))
    }

    /// Whether the policies want the pool's nodes replaced for this cause at all.
    pub fn wants_replacement(&self, pool: &Pool, cause: Cause) -> Result<(), KeepReason> {
        match cause {
            Cause::Drifted => self.new_nodes_only().map(KeepReason::BlockedByPolicy).map_or(Ok(()), Err),
            Cause::Resized if !self.resizes_for_daemons() => Err(KeepReason::NoResizing(pool.meta.name.clone())),
            _ => Ok(()),
        }
    }

    /// Each policy that forbids every disruption for this reason now.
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
pub(super) fn next_window_change(cluster: &Cluster, now: Timestamp) -> Option<Timestamp> {
    let windows = cluster.policies.values().flat_map(|policy| &policy.windows);
    windows.filter_map(|window| schedule(window)?.next_edge(window.duration, now)).min()
}
