//! The budgets of pools and of their policies together, as they are spent.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, DisruptionReason, Machine, Name, Pool, SignedDuration, Timestamp};

use super::budgets::{Allowance, counts, in_nodes, smallest_budget};
use super::policy::{EffectivePolicy, PolicyBlock, PolicyBlockKind};
use super::{KeepReason, hourly};
use crate::conditions::DISRUPTION_REASON;
use crate::time::{after, minutes};

/// A node that was chosen for disruption longer ago may be stuck, so nothing is planned on its share coming back.
const PASSING: SignedDuration = minutes(5);

pub(crate) struct Ledger<'a> {
    cluster: &'a Cluster,
    now: Timestamp,
    tallies: BTreeMap<&'a Name, Tally>,
    caps: BTreeMap<(&'a Name, DisruptionReason), Vec<Cap<'a>>>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Tally {
    nodes: usize,
    used: usize,
    /// Of `used`, those that can be expected to end soon: all of them, and the renewals among them.
    passing: usize,
    renewing: usize,
    /// Disruptions under way, and those of the last hour.
    hourly: usize,
}

struct Cap<'a> {
    budget: usize,
    /// Whose nodes count against it.
    pools: Vec<&'a Name>,
    /// `None` for the pool's own budgets.
    brake: Option<PolicyBlock>,
}

/// The cap that leaves the least.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Limit {
    pub(crate) allowance: Allowance,
    brake: Option<PolicyBlock>,
}

impl<'a> Ledger<'a> {
    pub(crate) fn of(cluster: &'a Cluster, now: Timestamp) -> Self {
        let mut tallies: BTreeMap<_, _> = cluster.pools.keys().map(|name| (name, Tally::default())).collect();
        let mut recent = BTreeSet::new();
        for pool in cluster.pools.values() {
            let claims = hourly::recorded(pool, now);
            tallies.entry(&pool.meta.name).or_default().hourly = claims.len();
            recent.extend(claims.into_keys());
        }
        for machine in cluster.machines() {
            if let Some((claim, tally)) = machine.claim.zip(machine.pool().and_then(|pool| tallies.get_mut(pool))) {
                tally.add(&machine, recent.contains(&claim.meta.name), now);
            }
        }
        Self { cluster, now, tallies, caps: BTreeMap::new() }
    }

    /// What may be disrupted now.
    pub(crate) fn limit(&mut self, pool: &Name, reason: DisruptionReason) -> Limit {
        self.tightest(pool, reason, |_| 0)
    }

    /// What may be planned. Launching takes a while, and by then others have had their turn.
    pub(crate) fn limit_ahead(&mut self, pool: &Name, reason: DisruptionReason) -> Limit {
        self.tightest(pool, reason, |it| if reason == DisruptionReason::Drifted { it.passing } else { it.renewing })
    }

    /// Whether the disruptions that should end soon are all that stands in the way.
    pub(crate) fn will_have_room(&mut self, pool: &Name, reason: DisruptionReason) -> bool {
        self.tightest(pool, reason, |it| it.passing).allowance.left() > 0
    }

    /// What the pool's policies leave of this hour.
    pub(crate) fn left_this_hour(&mut self, pool: &Name) -> usize {
        self.learn_caps(pool, DisruptionReason::Underutilized);
        let caps = self.caps.get(&(pool, DisruptionReason::Underutilized)).into_iter().flatten();
        let left = |cap: &Cap<'_>| cap.budget.saturating_sub(self.total(&cap.pools, |it| it.hourly));
        caps.filter(|cap| cap.is_hourly()).map(left).min().unwrap_or(usize::MAX)
    }

    /// Counts a disruption that the cluster does not show yet.
    pub(crate) fn take(&mut self, pool: &Name) {
        if let Some(tally) = self.tallies.get_mut(pool) {
            (tally.used, tally.passing, tally.hourly) = (tally.used + 1, tally.passing + 1, tally.hourly + 1);
        }
    }

    /// Counts one that is planned, so that it is not planned again in another pool.
    pub(crate) fn promise(&mut self, pool: &Name) {
        if let Some(tally) = self.tallies.get_mut(pool) {
            (tally.used, tally.hourly) = (tally.used + 1, tally.hourly + 1);
        }
    }

    /// Counts these many against the hour alone.
    pub(crate) fn reserve(&mut self, pool: &Name, nodes: usize) {
        if let Some(tally) = self.tallies.get_mut(pool) {
            tally.hourly += nodes;
        }
    }

    pub(crate) fn give_back(&mut self, pool: &Name) {
        if let Some(Tally { used, passing, hourly, .. }) = self.tallies.get_mut(pool) {
            [used, passing, hourly].into_iter().for_each(|count| *count = count.saturating_sub(1));
        }
    }

    /// A pool that does not exist allows nothing.
    fn tightest(&mut self, pool: &Name, reason: DisruptionReason, lent: impl Fn(&Tally) -> usize) -> Limit {
        self.learn_caps(pool, reason);
        let allowance = |cap: &Cap<'_>| {
            let used = |it: &Tally| if cap.is_hourly() { it.hourly } else { it.used.saturating_sub(lent(it)) };
            Allowance { budget: cap.budget, used: self.total(&cap.pools, used) }
        };
        let caps = self.caps.get(&(pool, reason)).into_iter().flatten().map(|cap| (allowance(cap), cap));
        match caps.min_by_key(|(it, _)| (it.budget > 0, it.budget as i128 - it.used as i128)) {
            Some((allowance, cap)) => Limit { allowance, brake: cap.brake.clone() },
            None => Limit { allowance: Allowance { budget: 0, used: 0 }, brake: None },
        }
    }

    fn learn_caps(&mut self, pool: &Name, reason: DisruptionReason) {
        if let Some((name, pool)) = self.cluster.pools.get_key_value(pool)
            && !self.caps.contains_key(&(name, reason))
        {
            self.caps.insert((name, reason), self.caps_of(pool, reason));
        }
    }

    fn caps_of(&self, pool: &'a Pool, reason: DisruptionReason) -> Vec<Cap<'a>> {
        let (rules, own) = (EffectivePolicy::of(self.cluster, pool), vec![&pool.meta.name]);
        if let brake @ Some(_) = rules.stop(reason, self.now) {
            return vec![Cap { budget: 0, pools: own, brake }];
        }
        let budget = smallest_budget(pool, self.total(&own, |it| it.nodes), reason, self.now);
        let mut caps = vec![Cap { budget, pools: own, brake: None }];
        for policy in rules.policies() {
            let selected = self.cluster.pools.values().filter(|pool| policy.selector.matches(&pool.meta.labels));
            let pools: Vec<_> = selected.map(|pool| &pool.meta.name).collect();
            let shared = policy.shared_budget.map(|size| in_nodes(size, self.total(&pools, |it| it.nodes)));
            let shared = shared.map(|most| (most, PolicyBlockKind::SharedBudget(most)));
            let hourly =
                policy.nodes_per_hour.map(|most| (most as usize, PolicyBlockKind::NodesPerHour(most as usize)));
            for (budget, kind) in shared.into_iter().chain(hourly) {
                caps.push(Cap { budget, pools: pools.clone(), brake: Some(PolicyBlock::new(policy, kind)) });
            }
        }
        caps
    }

    fn total(&self, pools: &[&Name], count: impl Fn(&Tally) -> usize) -> usize {
        pools.iter().filter_map(|pool| self.tallies.get(pool)).map(count).sum()
    }
}

impl Tally {
    fn add(&mut self, machine: &Machine<'_>, is_in_hourly_record: bool, now: Timestamp) {
        let Some(claim) = machine.claim else { return };
        let choice = claim.status.conditions.get(DISRUPTION_REASON).filter(|it| it.status == Some(true));
        let is_of_this_hour = claim.meta.deleting.is_none_or(|deleted| now < after(deleted, hourly::SPAN));
        self.hourly += usize::from(choice.is_some() && is_of_this_hour && !is_in_hourly_record);
        let Some(is_used) = counts(machine) else { return };
        let passing = choice.filter(|it| now < after(it.since, PASSING));
        self.nodes += 1;
        self.used += usize::from(is_used);
        self.passing += usize::from(passing.is_some());
        self.renewing += usize::from(passing.is_some_and(|it| it.reason == "Drifted"));
    }
}

impl Cap<'_> {
    fn is_hourly(&self) -> bool {
        matches!(self.brake, Some(PolicyBlock { kind: PolicyBlockKind::NodesPerHour(_), .. }))
    }
}

impl Limit {
    /// Why a node stays, if nothing is left.
    pub(crate) fn refusal(&self, pool: &Name, reason: DisruptionReason) -> Option<KeepReason> {
        (self.allowance.left() == 0).then(|| match &self.brake {
            Some(brake) => KeepReason::Braked(brake.clone()),
            None => KeepReason::PoolBudget { pool: pool.clone(), reason, allowance: self.allowance },
        })
    }

    pub(crate) fn brake(&self) -> Option<&PolicyBlock> {
        self.brake.as_ref()
    }
}
