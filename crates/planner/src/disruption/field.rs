//! Which nodes a move may remove, and which it may count on.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, ConsolidationPolicy, DisruptionReason, Machine, MachineId, Name};
use dovetail_model::{Pod, Pool, Target, Timestamp};
use dovetail_solver::{Candidate, ConsolidationParams, Move, Options};

use super::blockers::{Blocker, BudgetIndex, is_overridden};
use super::ledger::{Ledger, Limit};
use super::renewal::Dues;
use super::worth::{budget_reason, movable_pods, pod_cost, price_of};
use super::{DisruptionInputs, EffectivePolicy, KeepReason, Purpose, Rollout, budgets, hourly, policy};
use crate::conditions::INITIALIZED;
use crate::drift::drift_of;
use crate::time::after;

/// Even a pod that its owner calls worthless weighs this much, or it would be moved for any crumb.
const LEAST_WEIGHT: f64 = 0.25;
const RECENTLY_MOVED_FACTOR: f64 = 3.0;

/// Every machine, as a candidate for consolidation or with the reason why it is none.
pub(crate) struct Field {
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) kept: Vec<(MachineId, KeepReason)>,
    pub(crate) dues: Dues,
    /// With every machine closed that a move must not count on.
    pub(crate) options: Options,
    /// Those that are closed for no other reason than that they go soon.
    pub(super) only_outgoing: BTreeSet<MachineId>,
    /// With the prices that policies put on evictions.
    pub(crate) terms: ConsolidationParams,
    /// The moves that have been planned on it so far.
    pub(super) earlier: Vec<Move>,
    /// By pool, why its new nodes are in doubt.
    doubts: BTreeMap<Name, KeepReason>,
    pub(super) next_change: Option<Timestamp>,
}

impl Field {
    pub(crate) fn survey(cluster: &Cluster, situation: &DisruptionInputs, options: &Options, now: Timestamp) -> Self {
        let judge = Judge::new(cluster, situation, now);
        let drift = |machine: &Machine<'_>| drift_of(cluster, machine, now);
        let dues = Dues::of(cluster, &mut Ledger::of(cluster, now), drift, &situation.resized, now);
        let (mut candidates, mut kept, mut options) = (Vec::new(), Vec::new(), options.clone());
        let mut only_outgoing = BTreeSet::new();
        let mut changes: Vec<_> =
            cluster.pools.values().filter_map(|pool| budgets::next_window_edge(pool, now)).collect();
        changes.extend(
            [policy::next_window_edge(cluster, now), hourly::next_lapse(cluster, now), dues.next_change]
                .iter()
                .flatten(),
        );
        for machine in cluster.machines() {
            let (id, settling) = (machine.id(), settling_until(cluster, &machine, now));
            let is_outgoing = dues.outgoing.contains(&id);
            let verdict = judge.verdict(&machine, is_outgoing);
            changes.extend(settling);
            if let Err(KeepReason::Blocked(Blocker::PodProtected { until, .. })) = &verdict {
                changes.extend(*until);
            } else if matches!(&id, MachineId::Claim(name) if dues.claims.contains_key(name))
                && let Some(Blocker::PodProtected { until, .. }) = judge.blocker(&machine, |_| true)
            {
                changes.extend(until);
            }
            let is_usable = machine.is_in_service() && machine.is_ready() && !judge.is_in_doubt(&machine);
            if !is_usable || verdict == Err(KeepReason::Empty) || situation.busy.contains(&id) {
                options.closed.insert(id.clone());
            } else if is_outgoing && options.closed.insert(id.clone()) {
                only_outgoing.insert(id.clone());
            }
            match verdict {
                Ok(candidate) => candidates.push(candidate),
                Err(why) => kept.push((id, why)),
            }
        }
        let rate =
            |pool: &Pool| Some((pool.meta.name.clone(), EffectivePolicy::of(cluster, pool).saving_per_eviction()?));
        let terms = ConsolidationParams {
            saving_by_pool: cluster.pools.values().filter_map(rate).collect(),
            ..situation.terms.clone()
        };
        let (doubts, next_change) = (judge.doubts, changes.into_iter().min());
        Self { candidates, kept, dues, options, only_outgoing, terms, earlier: Vec::new(), doubts, next_change }
    }

    /// For consolidation, a node within its pool's `consolidateAfter` is no destination either.
    pub(crate) fn close_unsettled(&mut self, cluster: &Cluster, now: Timestamp) {
        let unsettled = cluster.machines().filter(|machine| settling_until(cluster, machine, now).is_some());
        self.options.closed.extend(unsettled.map(|machine| machine.id()));
    }

    /// The cluster, in which a pool whose new nodes are in doubt launches nothing.
    pub(crate) fn shop<'a>(&self, cluster: &'a Cluster) -> Cow<'a, Cluster> {
        let mut shop = Cow::Borrowed(cluster);
        for (name, why) in &self.doubts {
            if let Some(pool) = shop.to_mut().pools.get_mut(name) {
                pool.problem = Some(why.to_string());
            }
        }
        shop
    }

    /// Later moves leave the sources and the targets of these alone.
    pub(super) fn count_on(&mut self, moves: &[Move]) {
        let targets = moves.iter().flat_map(|each| &each.plan.placements).filter_map(|each| match &each.target {
            Target::Existing(id) => Some(id),
            Target::New(_) => None,
        });
        let taken: BTreeSet<_> = moves.iter().flat_map(|each| &each.sources).chain(targets).collect();
        let busy = self.candidates.extract_if(.., |each| taken.contains(&each.machine));
        self.kept.extend(busy.map(|each| (each.machine, KeepReason::Busy)));
        self.only_outgoing.retain(|id| !taken.contains(id));
        self.options.closed.extend(taken.into_iter().cloned());
    }
}

pub(super) struct Judge<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) situation: &'a DisruptionInputs,
    now: Timestamp,
    pod_budgets: BudgetIndex<'a>,
    limits: BTreeMap<(&'a Name, DisruptionReason), Limit>,
    doubts: BTreeMap<Name, KeepReason>,
    /// By node.
    nominees: BTreeMap<&'a Name, &'a Pod>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(cluster: &'a Cluster, situation: &'a DisruptionInputs, now: Timestamp) -> Self {
        let (mut ledger, mut limits, mut doubts) = (situation.ledger(cluster, now), BTreeMap::new(), BTreeMap::new());
        for (name, pool) in &cluster.pools {
            for reason in [DisruptionReason::Empty, DisruptionReason::Underutilized] {
                limits.insert((name, reason), ledger.limit_ahead(name, reason));
            }
            let doubt = Rollout::of(cluster, pool).and_then(|rollout| match rollout.halt() {
                Some(halt) => Some(KeepReason::Halted { pool: name.clone(), halt: halt.clone() }),
                None => (rollout.is_on_trial() && situation.is_live).then(|| KeepReason::OnTrial(name.clone())),
            });
            doubts.extend(doubt.map(|why| (name.clone(), why)));
        }
        let nominees = cluster.unbound_pods().filter_map(|pod| Some((pod.nominated_node.as_ref()?, &**pod))).collect();
        Self { cluster, situation, now, pod_budgets: BudgetIndex::new(cluster), limits, doubts, nominees }
    }

    /// The pool of a machine that nothing but a budget keeps from being replaced.
    pub(super) fn renewable_pool(&self, machine: &Machine<'a>, purpose: Purpose) -> Result<&'a Pool, KeepReason> {
        let pool = self.working_pool(machine, false)?;
        let (name, rules) = (|| pool.meta.name.clone(), EffectivePolicy::of(self.cluster, pool));
        if pool.replicas.is_some() && !self.situation.gates.static_capacity {
            return Err(KeepReason::StaticGateOff(name()));
        }
        if let Some(brake) = rules.new_nodes_only().filter(|_| purpose == Purpose::Drift) {
            return Err(KeepReason::Braked(brake));
        }
        if purpose == Purpose::Resizing && !rules.resizes_for_daemons() {
            return Err(KeepReason::NoResizing(name()));
        }
        let waits = |why: &&KeepReason| purpose != Purpose::Drift || matches!(why, KeepReason::Halted { .. });
        if let Some(why) = self.doubts.get(&pool.meta.name).filter(waits) {
            return Err(why.clone());
        }
        if let Some(blocker) = self.blocker(machine, |blocker| !is_overridden(blocker, machine, purpose)) {
            return Err(KeepReason::Blocked(blocker));
        }
        if let Some(pod) = self.awaited_pod(machine) {
            return Err(KeepReason::AwaitsPod(pod.id.clone()));
        }
        if self.situation.machines_backing_off.contains(&machine.id()) { Err(KeepReason::BackingOff) } else { Ok(pool) }
    }

    pub(super) fn blocker(&self, machine: &Machine<'_>, counts: impl Fn(&Blocker) -> bool) -> Option<Blocker> {
        self.pod_budgets.blocker(machine, self.now, counts)
    }

    /// It is of a revision that has yet to show that it works.
    fn is_in_doubt(&self, machine: &Machine<'_>) -> bool {
        machine.pool().is_some_and(|pool| self.doubts.contains_key(pool))
            && drift_of(self.cluster, machine, self.now).is_none()
    }

    /// Lasting reasons come before those that pass, since they are the ones that a user has to act on.
    fn verdict(&self, machine: &Machine<'a>, is_outgoing: bool) -> Result<Candidate, KeepReason> {
        let (cluster, situation, id) = (self.cluster, self.situation, machine.id());
        let pool = self.working_pool(machine, true)?;
        let name = || pool.meta.name.clone();
        if pool.replicas.is_some() {
            return Err(KeepReason::StaticPool(name()));
        }
        let (reason, only_empty) =
            (budget_reason(cluster, machine), pool.disruption.policy == ConsolidationPolicy::WhenEmpty);
        if pool.disruption.consolidate_after.is_none() {
            return Err(KeepReason::Never(name()));
        }
        if only_empty && reason != DisruptionReason::Empty {
            return Err(KeepReason::OnlyWhenEmpty(name()));
        }
        if let Some(blocker) = self.blocker(machine, |_| true) {
            return Err(KeepReason::Blocked(blocker));
        }
        if let Some(pod) = movable_pods(cluster, machine).find(|pod| pod.tolerates_disruption()) {
            return Err(KeepReason::ToleratesDisruption(pod.id.clone()));
        }
        if let Some(pod) = self.awaited_pod(machine) {
            return Err(KeepReason::AwaitsPod(pod.id.clone()));
        }
        if let Some(until) = settling_until(cluster, machine, self.now) {
            return Err(KeepReason::Settling { pool: name(), until });
        }
        let limit = |reason| &self.limits[&(&pool.meta.name, reason)];
        let spent = |reason| limit(reason).refusal(&pool.meta.name, reason);
        let (price, has_pods) = (price_of(cluster, machine), movable_pods(cluster, machine).next().is_some());
        match spent(reason) {
            // An empty node that only waits its turn is still on its way out.
            Some(_) if situation.is_live && !has_pods && limit(reason).allowance.budget > 0 => {
                return Err(KeepReason::Empty);
            }
            Some(why) => return Err(why),
            None if !has_pods && (situation.is_live || price.is_none()) => return Err(KeepReason::Empty),
            None => {}
        }
        if let Some(why) = self.doubts.get(&pool.meta.name).filter(|_| has_pods) {
            return Err(why.clone());
        }
        // Moving its pods for a saving would go round the guard of a rollout.
        if is_outgoing && has_pods && drift_of(cluster, machine, self.now).is_some() {
            return Err(KeepReason::Queued);
        }
        if situation.machines_backing_off.contains(&id) || situation.pools_backing_off.contains(&pool.meta.name) {
            return Err(KeepReason::BackingOff);
        }
        Ok(Candidate {
            machine: id,
            price: price.ok_or(KeepReason::UnknownPrice)?,
            eviction_weight: movable_pods(cluster, machine).map(|pod| self.weight(pod)).sum(),
            replaceable: !only_empty && spent(DisruptionReason::Underutilized).is_none(),
        })
    }

    /// The pool of a machine that has been put in service.
    fn working_pool(&self, machine: &Machine<'a>, must_be_ready: bool) -> Result<&'a Pool, KeepReason> {
        let (claim, name) = machine.claim.zip(machine.pool()).ok_or(KeepReason::NotManaged)?;
        if machine.is_deleting() {
            return Err(KeepReason::Leaving);
        }
        if self.situation.busy.contains(&machine.id()) {
            return Err(KeepReason::Busy);
        }
        if let Some(problem) = claim.problem.as_ref().or(machine.node.and_then(|node| node.problem.as_ref())) {
            return Err(KeepReason::Unreadable(problem.clone()));
        }
        if !machine.is_in_service() {
            return Err(KeepReason::NotInitialized);
        }
        if must_be_ready && !machine.is_ready() {
            return Err(KeepReason::NotReady);
        }
        let pool = self.cluster.pools.get(name).ok_or_else(|| KeepReason::PoolMissing(name.clone()))?;
        match &pool.problem {
            Some(problem) => Err(KeepReason::PoolInvalid { pool: name.clone(), problem: problem.clone() }),
            None => Ok(pool),
        }
    }

    fn awaited_pod(&self, machine: &Machine<'a>) -> Option<&'a Pod> {
        let planned = self.cluster.planned_pods(machine.claim?).next();
        planned.map(|pod| &**pod).or_else(|| self.nominees.get(machine.node_name()?).copied())
    }

    fn weight(&self, pod: &Pod) -> f64 {
        let factor = if self.situation.recently_moved.contains(&pod.id) { RECENTLY_MOVED_FACTOR } else { 1.0 };
        pod_cost(pod).max(LEAST_WEIGHT) * factor
    }
}

/// When the pool's `consolidateAfter` ends for this machine, if it has yet to.
fn settling_until(cluster: &Cluster, machine: &Machine<'_>, now: Timestamp) -> Option<Timestamp> {
    let (claim, pool) = (machine.claim?, cluster.pools.get(machine.pool()?)?);
    let span = pool.disruption.consolidate_after.filter(|span| span.is_positive() && pool.replicas.is_none())?;
    let since = claim.status.last_pod_event.or(claim.status.conditions.true_since(INITIALIZED));
    Some(after(since.unwrap_or(claim.meta.created), span)).filter(|until| now < *until)
}
