//! The budgets of pools and of their policies together, and how much of them is in use.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::conditions::DISRUPTION_REASON;
use dovetail_model::{Allowance, Cluster, DisruptionReason, KeepReason, Name, PolicyBlock, PolicyBlockKind, Pool};
use dovetail_model::{Claim, Timestamp, keys};

use super::of_pools::{in_nodes, is_only_unready, smallest_budget, uses_budget};
use crate::policy::EffectivePolicy;
use crate::timing::{EXPECTED_DISRUPTION, HOUR, after};

pub struct BudgetTracker<'a> {
    cluster: &'a Cluster,
    now: Timestamp,
    usage: BTreeMap<&'a Name, BudgetUsage>,
    /// Filled in on first use, since reading schedules is slow.
    budgets: BTreeMap<(&'a Name, DisruptionReason), Vec<ActiveBudget<'a>>>,
}

#[derive(Debug, Clone, Copy, Default)]
struct BudgetUsage {
    nodes: usize,
    used: usize,
    /// The part of `used` that is only not Ready.
    unready: usize,
    /// The part of `used` that can be expected to end soon.
    ending: usize,
    /// The part of `ending` that is for the reason `Drifted`.
    ending_drifted: usize,
    /// Disruptions under way, and those of the last hour.
    hourly: usize,
}

struct ActiveBudget<'a> {
    size: usize,
    /// The pools whose nodes count against it.
    pools: Vec<&'a Name>,
    /// `None` for the pool's own budgets.
    policy: Option<PolicyBlock>,
}

/// The budget that leaves the least.
#[derive(Debug, Clone, PartialEq)]
pub struct BudgetLimit {
    pub allowance: Allowance,
    /// `None` for the pool's own budgets.
    pub policy: Option<PolicyBlock>,
}

impl<'a> BudgetTracker<'a> {
    pub fn of(cluster: &'a Cluster, now: Timestamp) -> Self {
        let (mut usage, mut recent) = (BTreeMap::new(), BTreeSet::new());
        for (name, pool) in &cluster.pools {
            let claims = recent_disruptions(pool, now);
            usage.insert(name, BudgetUsage { hourly: claims.len(), ..BudgetUsage::default() });
            recent.extend(claims.into_keys());
        }
        for machine in cluster.machines() {
            let Some((claim, usage)) = machine.claim.zip(machine.pool().and_then(|pool| usage.get_mut(pool))) else {
                continue;
            };
            let chosen = claim.status.conditions.get(DISRUPTION_REASON).filter(|it| it.status == Some(true));
            let is_of_this_hour = claim.meta.deleting.is_none_or(|deleted| now < after(deleted, HOUR));
            let is_by_choice = chosen.is_some_and(|it| it.reason != DisruptionReason::Unhealthy.as_str());
            usage.hourly += usize::from(is_by_choice && is_of_this_hour && !recent.contains(&claim.meta.name));
            let Some(is_used) = uses_budget(&machine) else { continue };
            usage.nodes += 1;
            if cluster.assumptions.wave_size.is_none() || !claim.meta.annotations.contains_key(keys::MOVE) {
                let ending = chosen.filter(|it| now < after(it.since, EXPECTED_DISRUPTION));
                usage.used += usize::from(is_used);
                usage.unready += usize::from(is_used && is_only_unready(&machine));
                usage.ending += usize::from(ending.is_some());
                usage.ending_drifted +=
                    usize::from(ending.is_some_and(|it| it.reason == DisruptionReason::Drifted.as_str()));
            }
        }
        Self { cluster, now, usage, budgets: BTreeMap::new() }
    }

    /// What may be disrupted now.
    pub fn limit(&mut self, pool: &Name, reason: DisruptionReason) -> BudgetLimit {
        self.tightest(pool, reason, |_| 0)
    }

    /// For an empty node that is not Ready. Such nodes would otherwise use up the budget that their removal needs.
    pub fn limit_for_unready(&mut self, pool: &Name) -> BudgetLimit {
        self.tightest(pool, DisruptionReason::Empty, |it| it.unready)
    }

    /// What may be planned. Launching takes a while, and by then some disruptions under way have ended.
    pub fn limit_for_planning(&mut self, pool: &Name, reason: DisruptionReason) -> BudgetLimit {
        if reason != DisruptionReason::Drifted {
            return self.tightest(pool, reason, |it| it.ending_drifted);
        }
        let limit = self.tightest(pool, reason, |it| it.ending);
        match self.cluster.assumptions.wave_size.filter(|_| limit.allowance.budget > 0) {
            Some(_) => BudgetLimit { allowance: Allowance { budget: usize::MAX, used: 0 }, policy: None },
            None => limit,
        }
    }

    /// Whether there is budget left once the disruptions that should end soon have ended.
    pub fn will_have_room(&mut self, pool: &Name, reason: DisruptionReason) -> bool {
        self.tightest(pool, reason, |it| it.ending).allowance.left() > 0
    }

    /// How many more nodes the pool's policies allow in this hour.
    pub fn left_this_hour(&mut self, pool: &Name) -> usize {
        self.load(pool, DisruptionReason::Underutilized);
        let budgets = self.budgets.get(&(pool, DisruptionReason::Underutilized)).into_iter().flatten();
        let left = |each: &ActiveBudget<'_>| each.size.saturating_sub(self.total(&each.pools, |it| it.hourly));
        budgets.filter(|each| each.is_hourly()).map(left).min().unwrap_or(usize::MAX)
    }

    /// Counts a disruption that has begun, and that the cluster does not show yet.
    pub fn take(&mut self, pool: &Name) {
        self.add_planned(pool);
        self.usage.get_mut(pool).into_iter().for_each(|usage| usage.ending += 1);
    }

    pub fn give_back(&mut self, pool: &Name) {
        if let Some(BudgetUsage { used, ending, hourly, .. }) = self.usage.get_mut(pool) {
            [used, ending, hourly].into_iter().for_each(|count| *count = count.saturating_sub(1));
        }
    }

    /// Counts a planned disruption, so that a shared budget is not planned for again in another pool.
    pub(crate) fn add_planned(&mut self, pool: &Name) {
        self.add_hourly(pool, 1);
        self.usage.get_mut(pool).into_iter().for_each(|usage| usage.used += 1);
    }

    /// Counts disruptions against `nodesPerHour` alone.
    pub fn add_hourly(&mut self, pool: &Name, nodes: usize) {
        self.usage.get_mut(pool).into_iter().for_each(|usage| usage.hourly += nodes);
    }

    /// `ended` is the part of a pool's usage to leave out. A pool that does not exist allows nothing.
    fn tightest(
        &mut self,
        pool: &Name,
        reason: DisruptionReason,
        ended: impl Fn(&BudgetUsage) -> usize,
    ) -> BudgetLimit {
        self.load(pool, reason);
        let allowance = |each: &ActiveBudget<'_>| {
            let exempt =
                |it: &BudgetUsage| ended(it) + if reason == DisruptionReason::Unhealthy { it.unready } else { 0 };
            let used = |it: &BudgetUsage| if each.is_hourly() { it.hourly } else { it.used.saturating_sub(exempt(it)) };
            Allowance { budget: each.size, used: self.total(&each.pools, used) }
        };
        let budgets = self.budgets.get(&(pool, reason)).into_iter().flatten().map(|each| (allowance(each), each));
        match budgets.min_by_key(|(it, _)| (it.budget > 0, it.budget as i128 - it.used as i128)) {
            Some((allowance, each)) => BudgetLimit { allowance, policy: each.policy.clone() },
            None => BudgetLimit { allowance: Allowance { budget: 0, used: 0 }, policy: None },
        }
    }

    fn load(&mut self, pool: &Name, reason: DisruptionReason) {
        if let Some((name, pool)) = self.cluster.pools.get_key_value(pool)
            && !self.budgets.contains_key(&(name, reason))
        {
            self.budgets.insert((name, reason), self.active_budgets(pool, reason));
        }
    }

    fn active_budgets(&self, pool: &'a Pool, reason: DisruptionReason) -> Vec<ActiveBudget<'a>> {
        let (effective, own) = (EffectivePolicy::of(self.cluster, pool), vec![&pool.meta.name]);
        let time = (!self.cluster.assumptions.ignores_schedules).then_some(self.now);
        if let policy @ Some(_) = effective.stops_at(reason, time).next() {
            return vec![ActiveBudget { size: 0, pools: own, policy }];
        }
        let size = smallest_budget(pool, self.total(&own, |it| it.nodes), reason, time);
        let mut budgets = vec![ActiveBudget { size, pools: own, policy: None }];
        for policy in effective.policies().iter().filter(|_| reason != DisruptionReason::Unhealthy) {
            let selected = self.cluster.pools.values().filter(|pool| policy.selector.matches(&pool.meta.labels));
            let pools: Vec<_> = selected.map(|pool| &pool.meta.name).collect();
            let shared = policy.shared_budget.map(|size| in_nodes(size, self.total(&pools, |it| it.nodes)));
            let shared = shared.map(|most| (most, PolicyBlockKind::SharedBudget(most)));
            let hourly =
                policy.nodes_per_hour.map(|most| (most as usize, PolicyBlockKind::NodesPerHour(most as usize)));
            for (size, kind) in shared.into_iter().chain(hourly) {
                budgets.push(ActiveBudget { size, pools: pools.clone(), policy: Some(PolicyBlock::new(policy, kind)) });
            }
        }
        budgets
    }

    fn total(&self, pools: &[&Name], count: impl Fn(&BudgetUsage) -> usize) -> usize {
        pools.iter().filter_map(|pool| self.usage.get(pool)).map(count).sum()
    }
}

impl ActiveBudget<'_> {
    fn is_hourly(&self) -> bool {
        matches!(self.policy, Some(PolicyBlock { kind: PolicyBlockKind::NodesPerHour(_), .. }))
    }
}

impl BudgetLimit {
    /// Why a node stays, if no budget is left.
    pub fn keep_reason(&self, pool: &Name, reason: DisruptionReason) -> Option<KeepReason> {
        (self.allowance.left() == 0).then(|| match &self.policy {
            Some(block) => KeepReason::BlockedByPolicy(block.clone()),
            None => KeepReason::PoolBudget { pool: pool.clone(), reason, allowance: self.allowance },
        })
    }
}

/// By claim, when it was deleted by choice in the last hour. The claims are gone, so their pool keeps the list.
pub fn recent_disruptions(pool: &Pool, now: Timestamp) -> BTreeMap<Name, Timestamp> {
    let entries = pool.meta.annotations.get(keys::RECENT_DISRUPTIONS).into_iter().flat_map(|text| text.split(','));
    let entry = |text: &str| {
        let (claim, second) = text.split_once('@')?;
        Some((claim.into(), Timestamp::from_second(second.parse().ok()?).ok()?))
    };
    entries.filter_map(entry).filter(|(_, deleted)| now < after(*deleted, HOUR)).collect()
}

/// The pool whose list must show the deleted claim, and does not yet.
pub fn pool_to_record_in<'a>(cluster: &'a Cluster, claim: &Claim, now: Timestamp) -> Option<&'a Pool> {
    let chosen = claim.status.conditions.get(DISRUPTION_REASON).filter(|it| it.status == Some(true))?;
    cluster.pool_of(claim).filter(|pool| {
        chosen.reason != DisruptionReason::Unhealthy.as_str()
            && claim.meta.deleting.is_none_or(|deleted| now < after(deleted, HOUR))
            && EffectivePolicy::of(cluster, pool).nodes_per_hour().is_some()
            && !recent_disruptions(pool, now).contains_key(&claim.meta.name)
    })
}

pub fn format_recent_disruptions(claims: &BTreeMap<Name, Timestamp>) -> Name {
    claims.iter().map(|(claim, at)| format!("{claim}@{}", at.as_second())).collect::<Vec<_>>().join(",").into()
}

/// When a deletion next stops counting against `nodesPerHour`.
pub(crate) fn next_hourly_change(cluster: &Cluster, now: Timestamp) -> Option<Timestamp> {
    let deletions = cluster.pools.values().flat_map(|pool| recent_disruptions(pool, now).into_values());
    deletions.min().map(|first| after(first, HOUR))
}
