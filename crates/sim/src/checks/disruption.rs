//! What holds voluntary disruption back.

use dovetail_model::{BudgetSize, Claim, ClaimStatus, Cluster, ConsolidationPolicy, DisruptionReason, DoNotDisrupt};
use dovetail_model::{Machine, Name, ObjectId, Pod, Policy, Pool, PoolStatus, SignedDuration, Timestamp, keys};

use super::causes::Cause;
use super::{CHOSEN, CLOCK_SKEW, Rule, STALENESS, is_replacement, machine_of_pod, only_waits, pods_of};
use crate::kubernetes::passes_node_filters;
use crate::{ScenarioEvent, World};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
/// An expired node whose drain takes longer passes its turn on.
const LONGEST_TURN: SignedDuration = SignedDuration::from_mins(5);

/// How many nodes of these pools may be disrupted at once.
pub(super) struct Budget {
    pub(super) pools: Vec<Name>,
    pub(super) size: BudgetSize,
    pub(super) nodes: usize,
}

impl World {
    /// Goes by the controller's view, since other pods can take the room while the request is on its way.
    pub(super) fn check_room(&mut self, id: &ObjectId, uid: &Name) {
        let Some(view) = self.process.as_ref().map(|process| process.index.cluster()) else { return };
        let pod = view.pods().get(id).filter(|pod| pod.uid == *uid);
        let Some((pod, home)) = pod.and_then(|pod| Some((pod, machine_of_pod(view, pod)?))) else {
            return;
        };
        let is_open = |other: &Machine<'_>| other.id() != home.id() && !other.is_deleting();
        let has_room = || {
            view.machines()
                .filter(is_open)
                .filter_map(|it| it.node)
                .any(|node| passes_node_filters(view, pod, node, false))
        };
        let lacks_room = !home.is_deleting() && pod.is_movable() && !has_room();
        self.violate(Rule::Room, lacks_room.then(|| format!("{id} is evicted, and no node has room for it")));
    }

    pub(super) fn note_choice(&mut self, claim: &Claim, status: &ClaimStatus) {
        let reason = chosen_for(status).filter(|_| chosen_for(&claim.status).is_none());
        if let Some((pool, reason)) = claim.pool().and_then(|pool| self.server.cluster.pools.get(pool)).zip(reason) {
            // A halted pool replaces only the nodes of its new revision, which ignore budgets and schedules.
            let is_rolled_back = reason == DisruptionReason::Drifted
                && is_halted(pool)
                && claim.meta.annotations.get(keys::POOL_HASH) == Some(&pool.template_hash);
            self.checks
                .budgets
                .insert(claim.meta.name.clone(), (!is_rolled_back).then(|| self.budgets_of(pool, reason)));
            self.checks.disrupted.remove(&claim.meta.name);
            self.checks.turns.remove(&claim.meta.name);
        }
    }

    pub(super) fn check_eviction(&mut self, pod: &Pod) {
        let is_protected = pod.do_not_disrupt == DoNotDisrupt::Always;
        self.violate(Rule::Protection, is_protected.then(|| format!("{} is protected, and is evicted", pod.id)));
        self.check_move_of(pod);
    }

    /// A pod's move begins with its eviction, or with the start of its successor.
    pub(super) fn check_move_of(&mut self, pod: &Pod) {
        let claim = machine_of_pod(&self.server.cluster, pod).and_then(|machine| machine.claim);
        if let Some(claim) = claim.filter(|claim| self.is_voluntary(claim)).cloned() {
            self.check_disruption(&claim);
        }
    }

    pub(super) fn check_voluntary_deletion(&mut self, claim: &Claim) {
        // With a `terminationGracePeriod`, a drifted node goes whatever its pods say.
        let overrides = claim.spec.termination_grace_period.is_some()
            && chosen_for(&claim.status) == Some(DisruptionReason::Drifted);
        let protected = pods_of(&self.server.cluster, claim).find(|pod| is_protected(pod) && !overrides);
        let detail = protected.map(|pod| format!("{} is deleted under the protected pod {}", claim.meta.name, pod.id));
        self.violate(Rule::Protection, detail);
        self.check_disruption(claim);
        if self.checks.is_bad_day {
            self.violate(Rule::Policy, self.passed_nodes_per_hour());
        }
    }

    pub(super) fn check_halt(&mut self, pool: &Name, status: &PoolStatus) {
        let halt = status.conditions.get("RolloutHalted").filter(|it| it.status == Some(true));
        let Some(halt) = halt.filter(|it| it.reason == "NodesFailedToJoin" && self.checks.is_bad_day) else { return };
        let can_fail_a_node = |(_, event): &(_, ScenarioEvent)| match event {
            ScenarioEvent::FaultRates(rates) => rates.never_joins > 0.0,
            event => matches!(event, ScenarioEvent::ZoneOutage(..) | ScenarioEvent::NodeFailures(..)),
        };
        let is_unfounded = !self.scenario.timeline.iter().any(can_fail_a_node);
        self.violate(
            Rule::Halt,
            is_unfounded.then(|| format!("{pool} halts, though no node failed: {}", halt.message)),
        );
    }

    /// The budgets that hold at all times: the pool's own, and those that its policies share among pools.
    pub(super) fn budgets_of(&self, pool: &Pool, reason: DisruptionReason) -> Vec<Budget> {
        let cluster = &self.server.cluster;
        let own = pool.disruption.budgets.iter().filter(|it| it.window.is_none() && covers(&it.reasons, reason));
        let own = own.map(|budget| (vec![pool.meta.name.clone()], budget.size));
        let policies = policies_of(cluster, pool).filter(|_| reason != DisruptionReason::Unhealthy);
        let shared = policies.filter_map(|it| Some((pools_of(cluster, it), it.shared_budget?)));
        own.chain(shared).map(|(pools, size)| Budget { nodes: self.in_nodes(&pools, size), size, pools }).collect()
    }

    /// A percentage may be of the pools as they were a moment ago.
    fn in_nodes(&self, pools: &[Name], size: BudgetSize) -> usize {
        let present = self.server.cluster.claims().values().filter_map(Claim::pool);
        let departed = self.checks.departures.iter().filter(|(time, _)| self.now() < *time + STALENESS);
        let claims = present.chain(departed.map(|(_, pool)| pool));
        share_of(claims.filter(|pool| pools.contains(pool)).count(), size)
    }

    /// Judges the first move of a pod from a chosen node, or else its deletion. A choice alone harms nothing, and may be
    /// taken back. Only chosen nodes count against a budget, since the controller may not yet know of other losses.
    pub(super) fn check_disruption(&mut self, claim: &Claim) {
        let name = &claim.meta.name;
        if self.checks.disrupted.contains(name) {
            return;
        }
        if self.may_be_expired(claim) {
            return self.check_turn(claim);
        }
        let Some(budgets) = self.checks.budgets.get(name).map_or(Some(&[][..]), Option::as_deref) else { return };
        let others = self.checks.disrupted.iter().filter_map(|other| self.server.cluster.claims().get(other));
        let others = others.filter(|it| self.is_voluntary(it) && self.holds_budget(it));
        let others: Vec<_> = others.filter_map(Claim::pool).collect();
        let overspent = budgets.iter().find_map(|Budget { pools, nodes, .. }| {
            let used = others.iter().filter(|pool| pools.contains(pool)).count();
            (used >= *nodes).then(|| format!("{name} is disrupted beside {used} others, under a budget of {nodes}"))
        });
        self.violate(Rule::Budget, overspent);
        if self.checks.is_bad_day {
            self.violate(Rule::Policy, self.prohibition(claim).map(|why| format!("{name} is disrupted, though {why}")));
        }
        self.checks.disrupted.insert(name.clone());
    }

    /// Expired nodes go a tenth of their pool at a time, beside those that its budget allows.
    fn check_turn(&mut self, claim: &Claim) {
        let (cluster, name, now) = (&self.server.cluster, &claim.meta.name, self.clock.now);
        let Some(pool) = cluster.pool_of(claim).filter(|_| !self.checks.turns.contains_key(name)) else { return };
        let budgets = self.checks.budgets.get(name).into_iter().flatten().flatten();
        let budget = budgets.map(|budget| budget.nodes).min().unwrap_or(usize::MAX);
        let most = budget.saturating_add(self.in_nodes(std::slice::from_ref(&pool.meta.name), BudgetSize::Percent(10)));
        let recent = self.checks.turns.iter().filter(|(_, began)| now + STALENESS < **began + LONGEST_TURN);
        let others = recent.filter_map(|(other, _)| cluster.claims().get(other));
        let used = others.filter(|other| other.pool() == claim.pool() && self.holds_budget(other)).count();
        let detail = (used >= most).then(|| format!("{name} expires beside {used} others, where {most} may go"));
        self.checks.turns.insert(name.clone(), now);
        self.violate(Rule::Budget, detail.filter(|_| self.checks.is_bad_day));
    }

    fn holds_budget(&self, claim: &Claim) -> bool {
        let cluster = &self.server.cluster;
        // A node that has waited does not take its share back when the last of those pods ends.
        let has_waited = self.checks.waited.contains(&claim.meta.name)
            && !pods_of(cluster, claim).any(|it| it.is_movable() && it.deleting.is_none());
        !claim.status.conditions.is_true("InstanceTerminating")
            && !only_waits(cluster, &cluster.machine_of_claim(claim))
            && !has_waited
    }

    /// What has forbidden the claim's disruption for so long that the controller must know of it.
    fn prohibition(&self, claim: &Claim) -> Option<&'static str> {
        let (name, reason, now) = (claim.pool()?, chosen_for(&claim.status)?, self.clock.now);
        if reason == DisruptionReason::Unhealthy {
            return None;
        }
        let under = |cluster: &Cluster| {
            let pool = cluster.pools.get(name)?;
            // Replacement ahead of expiry has the reason `Drifted` too. It starts no sooner than half way.
            let may_be_expiring =
                claim.spec.expire_after.is_some_and(|life| now + CLOCK_SKEW >= claim.meta.created + life / 2);
            let is_for_drift = reason == DisruptionReason::Drifted && !may_be_expiring;
            let is_closed = |time| is_closed_by_schedule(cluster, pool, reason, time);
            lasting_prohibition(cluster, claim, reason)
                .or((is_for_drift && policies_of(cluster, pool).any(|it| it.new_nodes_only))
                    .then_some("changes apply to new nodes only"))
                .or((is_closed(now - STALENESS) && is_closed(now + CLOCK_SKEW)).then_some("a schedule forbids it"))
        };
        self.recent_definitions().map(under).reduce(Option::and).flatten()
    }

    fn passed_nodes_per_hour(&self) -> Option<String> {
        let (cluster, since) = (&self.server.cluster, self.clock.now - HOUR + STALENESS);
        cluster.policies.values().find_map(|policy| {
            let (most, pools) = (policy.nodes_per_hour? as usize, pools_of(cluster, policy));
            let is_rolled_back = |claim: &Name| matches!(self.checks.budgets.get(claim), Some(None));
            let deletions = self.checks.deletions.iter().filter(|(claim, _)| !is_rolled_back(claim)).map(|(_, it)| it);
            let lost =
                deletions.filter(|it| it.cause == Cause::Voluntary && it.time > since && pools.contains(&it.pool));
            let lost = lost.count();
            (lost > most).then(|| format!("{lost} nodes go in an hour, where {} allows {most}", policy.meta.name))
        })
    }
}

pub(super) fn share_of(nodes: usize, size: BudgetSize) -> usize {
    match size {
        BudgetSize::Nodes(count) => count as usize,
        BudgetSize::Percent(percent) => (nodes * percent as usize).div_ceil(100),
    }
}

/// What forbids the claim's disruption for this reason, until someone edits an object.
pub(super) fn lasting_prohibition(cluster: &Cluster, claim: &Claim, reason: DisruptionReason) -> Option<&'static str> {
    let pool = cluster.pools.get(claim.pool()?)?;
    let is_consolidation = reason != DisruptionReason::Drifted;
    // A replacement that no pod has used goes as an empty node, without waiting for `consolidateAfter`.
    let is_spare = reason == DisruptionReason::Empty && is_replacement(claim);
    if policies_of(cluster, pool).any(|policy| policy.paused) {
        Some("a policy is paused")
    } else if is_consolidation && pool.replicas.is_some() {
        Some("its pool is static")
    } else if is_consolidation && pool.disruption.consolidate_after.is_none() && !is_spare {
        Some("consolidateAfter is Never")
    } else if reason == DisruptionReason::Underutilized && pool.disruption.policy == ConsolidationPolicy::WhenEmpty {
        Some("its pool consolidates only empty nodes")
    } else {
        None
    }
}

pub(super) fn policies_of<'a>(cluster: &'a Cluster, pool: &'a Pool) -> impl Iterator<Item = &'a Policy> {
    cluster.policies.values().filter(|policy| policy.selector.matches(&pool.meta.labels))
}

/// A halted pool replaces none of its drifted nodes, and launches none for the moves of other pools.
pub(super) fn is_halted(pool: &Pool) -> bool {
    pool.status.conditions.is_true("RolloutHalted")
}

pub(super) fn is_protected(pod: &Pod) -> bool {
    pod.do_not_disrupt == DoNotDisrupt::Always && pod.deleting.is_none()
}

fn pools_of(cluster: &Cluster, policy: &Policy) -> Vec<Name> {
    let selected = cluster.pools.values().filter(|pool| policy.selector.matches(&pool.meta.labels));
    selected.map(|pool| pool.meta.name.clone()).collect()
}

pub(super) fn chosen_for(status: &ClaimStatus) -> Option<DisruptionReason> {
    let condition = status.conditions.get(CHOSEN).filter(|it| it.status == Some(true))?;
    DisruptionReason::ALL.into_iter().find(|reason| condition.reason == reason.as_str())
}

fn covers(reasons: &Option<Vec<DisruptionReason>>, reason: DisruptionReason) -> bool {
    reasons.as_ref().is_none_or(|reasons| reasons.contains(&reason))
}

/// Whether a scheduled budget of no nodes is active, or a policy has windows for the reason and none is open.
fn is_closed_by_schedule(cluster: &Cluster, pool: &Pool, reason: DisruptionReason, time: Timestamp) -> bool {
    let budgets = pool.disruption.budgets.iter().filter(|it| it.size == BudgetSize::Nodes(0));
    let mut freezes = budgets.filter(|it| covers(&it.reasons, reason)).filter_map(|it| it.window.as_ref());
    let has_no_open_window = |policy: &Policy| {
        let mut windows = policy.windows.iter().filter(|it| covers(&it.reasons, reason)).peekable();
        windows.peek().is_some() && windows.all(|it| is_active(&it.schedule, it.duration, time) == Some(false))
    };
    freezes.any(|(schedule, duration)| is_active(schedule, *duration, time) == Some(true))
        || policies_of(cluster, pool).any(has_no_open_window)
}

/// Reads only hourly schedules, such as `10 * * * *`.
fn is_active(schedule: &str, duration: SignedDuration, time: Timestamp) -> Option<bool> {
    let minute: i64 = schedule.strip_suffix(" * * * *")?.parse().ok()?;
    Some((time.as_second() - minute * 60).rem_euclid(HOUR.as_secs()) < duration.as_secs())
}
