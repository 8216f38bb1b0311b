//! Which nodes consolidation may remove, and the audited moves that remove some of them.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, ConsolidationPolicy, DisruptionReason, Machine, MachineId, Name, ObjectId};
use dovetail_model::{Pod, Pool, Price, Timestamp};
use dovetail_solver::{Candidate, Move, Options, Terms, repack};

use super::blockers::{Blocker, BudgetIndex};
use super::budgets::{Allowance, allowance, next_window_edge};
use super::flaws::flaws;
use super::kept::Kept;
use super::worth::{Balance, budget_reason, movable_pods, pod_cost, price_of};
use crate::conditions::INITIALIZED;
use crate::time::after;

/// Even a pod that its owner calls worthless weighs this much, or it would be moved for any crumb.
const LEAST_WEIGHT: f64 = 0.25;
const RECENTLY_MOVED_FACTOR: f64 = 3.0;
/// When `Balanced` refuses a move, the search is repeated with the pool's tolls at these multiples.
const HIGHER_TOLLS: [f64; 4] = [1.5, 2.5, 4.0, 8.0];

/// What a proposal depends on besides the cluster and the time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Situation {
    pub terms: Terms,
    /// Neither sources nor destinations.
    pub busy: BTreeSet<MachineId>,
    /// Their machines are not sources, but may be destinations.
    pub pools_backing_off: BTreeSet<Name>,
    pub machines_backing_off: BTreeSet<MachineId>,
    /// Evicting these again weighs more.
    pub recently_moved: BTreeSet<ObjectId>,
    /// Nodes with no movable pods are removed by another step, so they are neither sources nor destinations.
    pub leave_empty: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Proposal {
    /// Valid together. They are the whole target, whatever budgets allow at once.
    pub moves: Vec<Move>,
    /// A machine that is neither here nor in a move could go, but is not worth removing.
    pub kept: Vec<(MachineId, Kept)>,
    /// The earliest time at which the clock alone may change the answer.
    pub next_change: Option<Timestamp>,
}

/// The moves that lead to the cheapest fleet that is allowed and worth its evictions.
pub fn propose(cluster: &Cluster, situation: &Situation, options: &Options, now: Timestamp) -> Proposal {
    let Field { candidates, mut kept, options, next_change } = Field::survey(cluster, situation, options, now);
    let Outcome { moves, refused } = search(cluster, &candidates, &situation.terms, &options);
    kept.extend(refused);
    Proposal { moves, kept, next_change }
}

/// Every machine, as a candidate or with the reason why it is none.
pub(crate) struct Field {
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) kept: Vec<(MachineId, Kept)>,
    /// With every machine closed that a move must not count on.
    pub(crate) options: Options,
    next_change: Option<Timestamp>,
}

impl Field {
    pub(crate) fn survey(cluster: &Cluster, situation: &Situation, options: &Options, now: Timestamp) -> Self {
        let judge = Judge::new(cluster, situation, now);
        let (mut candidates, mut kept, mut options) = (Vec::new(), Vec::new(), options.clone());
        let mut changes: Vec<_> = cluster.pools.values().filter_map(|pool| next_window_edge(pool, now)).collect();
        for machine in cluster.machines() {
            let (id, verdict, settling) = (machine.id(), judge.verdict(&machine), judge.settling_until(&machine));
            changes.extend(settling);
            if let Err(Kept::Blocked(Blocker::PodProtected { until, .. })) = &verdict {
                changes.extend(*until);
            }
            let is_steady = machine.is_open() && is_ready(&machine) && settling.is_none();
            if !is_steady || verdict == Err(Kept::Empty) || situation.busy.contains(&id) {
                options.closed.insert(id.clone());
            }
            match verdict {
                Ok(candidate) => candidates.push(candidate),
                Err(why) => kept.push((id, why)),
            }
        }
        Self { candidates, kept, options, next_change: changes.into_iter().min() }
    }
}

struct Judge<'a> {
    cluster: &'a Cluster,
    situation: &'a Situation,
    now: Timestamp,
    pod_budgets: BudgetIndex<'a>,
    allowances: BTreeMap<(&'a Name, DisruptionReason), Allowance>,
    /// By node.
    nominees: BTreeMap<&'a Name, &'a Pod>,
}

impl<'a> Judge<'a> {
    fn new(cluster: &'a Cluster, situation: &'a Situation, now: Timestamp) -> Self {
        let mut by_pool = BTreeMap::<_, Vec<_>>::new();
        cluster.machines().for_each(|machine| by_pool.entry(machine.pool()).or_default().push(machine));
        let mut allowances = BTreeMap::new();
        for (name, pool) in &cluster.pools {
            for reason in [DisruptionReason::Empty, DisruptionReason::Underutilized] {
                let machines = by_pool.get(&Some(name)).into_iter().flatten().copied();
                allowances.insert((name, reason), allowance(pool, machines, reason, now));
            }
        }
        let nominees = cluster.unbound_pods().filter_map(|pod| Some((pod.nominated_node.as_ref()?, &**pod))).collect();
        Self { cluster, situation, now, pod_budgets: BudgetIndex::new(cluster), allowances, nominees }
    }

    /// Lasting reasons come before those that pass, since they are the ones that a user has to act on.
    fn verdict(&self, machine: &Machine<'a>) -> Result<Candidate, Kept> {
        let (cluster, situation, id) = (self.cluster, self.situation, machine.id());
        let pool = self.working_pool(machine)?;
        let name = || pool.meta.name.clone();
        let (reason, only_empty) =
            (budget_reason(cluster, machine), pool.disruption.policy == ConsolidationPolicy::WhenEmpty);
        if pool.disruption.consolidate_after.is_none() {
            return Err(Kept::Never(name()));
        }
        if only_empty && reason != DisruptionReason::Empty {
            return Err(Kept::OnlyWhenEmpty(name()));
        }
        if let Some(blocker) = self.pod_budgets.blocker(machine, self.now) {
            return Err(Kept::Blocked(blocker));
        }
        if let Some(pod) = movable_pods(cluster, machine).find(|pod| pod.tolerates_disruption()) {
            return Err(Kept::ToleratesDisruption(pod.id.clone()));
        }
        if let Some(pod) = self.awaited_pod(machine) {
            return Err(Kept::AwaitsPod(pod.id.clone()));
        }
        if let Some(until) = self.settling_until(machine) {
            return Err(Kept::Settling { pool: name(), until });
        }
        let spent = |reason| self.allowances.get(&(&pool.meta.name, reason)).filter(|each| each.left() == 0);
        let (price, has_pods) = (price_of(cluster, machine), movable_pods(cluster, machine).next().is_some());
        match spent(reason) {
            // An empty node that only waits its turn is still on its way out.
            Some(allowance) if situation.leave_empty && !has_pods && allowance.budget > 0 => return Err(Kept::Empty),
            Some(&allowance) => return Err(Kept::PoolBudget { pool: name(), reason, allowance }),
            None if !has_pods && (situation.leave_empty || price.is_none()) => return Err(Kept::Empty),
            None => {}
        }
        if situation.machines_backing_off.contains(&id) || situation.pools_backing_off.contains(&pool.meta.name) {
            return Err(Kept::BackingOff);
        }
        Ok(Candidate {
            machine: id,
            price: price.ok_or(Kept::UnknownPrice)?,
            eviction_weight: movable_pods(cluster, machine).map(|pod| self.weight(pod)).sum(),
            replaceable: !only_empty && spent(DisruptionReason::Underutilized).is_none(),
        })
    }

    /// The pool of a machine that is in service, if it is one that consolidates.
    fn working_pool(&self, machine: &Machine<'a>) -> Result<&'a Pool, Kept> {
        let (claim, name) = machine.claim.zip(machine.pool()).ok_or(Kept::NotManaged)?;
        if machine.is_leaving() {
            return Err(Kept::Leaving);
        }
        if self.situation.busy.contains(&machine.id()) {
            return Err(Kept::Busy);
        }
        if let Some(problem) = claim.problem.as_ref().or(machine.node.and_then(|node| node.problem.as_ref())) {
            return Err(Kept::Unreadable(problem.clone()));
        }
        if !machine.is_open() {
            return Err(Kept::NotInitialized);
        }
        if !is_ready(machine) {
            return Err(Kept::NotReady);
        }
        let pool = self.cluster.pools.get(name).ok_or_else(|| Kept::PoolMissing(name.clone()))?;
        match (&pool.problem, pool.replicas) {
            (Some(problem), _) => Err(Kept::PoolInvalid { pool: name.clone(), problem: problem.clone() }),
            (None, Some(_)) => Err(Kept::StaticPool(name.clone())),
            (None, None) => Ok(pool),
        }
    }

    fn awaited_pod(&self, machine: &Machine<'a>) -> Option<&'a Pod> {
        let planned = self.cluster.planned_pods(machine.claim?).next();
        planned.map(|pod| &**pod).or_else(|| self.nominees.get(machine.node_name()?).copied())
    }

    /// When the pool's `consolidateAfter` ends for this machine, if it has yet to.
    fn settling_until(&self, machine: &Machine<'_>) -> Option<Timestamp> {
        let (claim, pool) = (machine.claim?, self.cluster.pools.get(machine.pool()?)?);
        let span = pool.disruption.consolidate_after.filter(|span| span.is_positive() && pool.replicas.is_none())?;
        let since = claim.status.last_pod_event.or(claim.status.conditions.true_since(INITIALIZED));
        Some(after(since.unwrap_or(claim.meta.created), span)).filter(|until| self.now < *until)
    }

    fn weight(&self, pod: &Pod) -> f64 {
        let factor = if self.situation.recently_moved.contains(&pod.id) { RECENTLY_MOVED_FACTOR } else { 1.0 };
        pod_cost(pod).max(LEAST_WEIGHT) * factor
    }
}

fn is_ready(machine: &Machine<'_>) -> bool {
    machine.node.is_some_and(|node| node.ready_since().is_some())
}

/// The moves that passed, and the sources of those that did not.
struct Outcome {
    moves: Vec<Move>,
    refused: Vec<(MachineId, Kept)>,
}

fn search(cluster: &Cluster, candidates: &[Candidate], terms: &Terms, options: &Options) -> Outcome {
    let balance = Balance::new(cluster);
    let mut best = Outcome::vet(cluster, &balance, repack(cluster, candidates, terms, options));
    let first_refused = best.refused.clone();
    let mut objectors = best.objectors();
    let mut strict = objectors.clone();
    for factor in HIGHER_TOLLS {
        if objectors.is_empty() {
            break;
        }
        // The rate goes into the weights, so that a pool's toll can rise even from a rate of nothing.
        let reweigh = |each: &Candidate| {
            let pool = cluster.machine(&each.machine).and_then(|machine| machine.pool());
            let is_strict = pool.is_some_and(|pool| strict.contains(pool));
            let rate = if is_strict { terms.saving_per_eviction.max(0.25) * factor } else { terms.saving_per_eviction };
            Candidate { eviction_weight: each.eviction_weight * rate, ..each.clone() }
        };
        let dearer: Vec<_> = candidates.iter().map(reweigh).collect();
        let moves = repack(cluster, &dearer, &Terms { saving_per_eviction: 1.0, ..terms.clone() }, options);
        let outcome = Outcome::vet(cluster, &balance, moves);
        objectors = outcome.objectors();
        strict.extend(objectors.iter().cloned());
        if outcome.saving() > best.saving() {
            best = outcome;
        }
    }
    let removed: BTreeSet<_> = best.moves.iter().flat_map(|each| &each.sources).collect();
    let refused = first_refused.into_iter().filter(|(id, _)| !removed.contains(id)).collect();
    Outcome { refused, ..best }
}

impl Outcome {
    fn vet(cluster: &Cluster, balance: &Balance<'_>, moves: Vec<Move>) -> Self {
        let mut outcome = Self { moves, refused: Vec::new() };
        let objections = outcome.moves.iter().map(|each| balance.objector(each).cloned().map(Kept::Unbalanced));
        outcome.refuse(objections.collect());
        let faults = |moves: &[Move]| {
            flaws(cluster, moves).into_iter().map(|flaw| flaw.map(|flaw| Kept::FailedAudit(flaw.problem))).collect()
        };
        // The moves that are left may have depended on one that is dropped.
        while !outcome.moves.is_empty() && outcome.refuse(faults(&outcome.moves)) {}
        outcome
    }

    /// Drops each move that has an objection, and says whether there was one.
    fn refuse(&mut self, objections: Vec<Option<Kept>>) -> bool {
        let before = self.moves.len();
        for (each, objection) in std::mem::take(&mut self.moves).into_iter().zip(objections) {
            match objection {
                Some(why) => self.refused.extend(each.sources.into_iter().map(|source| (source, why.clone()))),
                None => self.moves.push(each),
            }
        }
        self.moves.len() < before
    }

    fn objectors(&self) -> BTreeSet<Name> {
        let pool = |(_, why): &(_, Kept)| if let Kept::Unbalanced(pool) = why { Some(pool.clone()) } else { None };
        self.refused.iter().filter_map(pool).collect()
    }

    fn saving(&self) -> Price {
        self.moves.iter().map(Move::saving).sum()
    }
}
