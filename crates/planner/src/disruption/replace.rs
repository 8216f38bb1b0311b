//! Plans the next wave of replacements for nodes that are drifted, near their expiry, or too full for a DaemonSet.

use std::collections::BTreeMap;

use dovetail_model::conditions::DISRUPTION_REASON;
use dovetail_model::{Cause, Cluster, DisruptionReason, KeepReason, Machine, MachineId, Name, Pool, Target, Timestamp};
use dovetail_solver::{Candidate, Move, Options, Repacking};

use super::audit::retain_valid;
use super::budget_tracker::BudgetTracker;
use super::candidates::DisruptionCandidates;
use super::eligibility::{DisruptionInputs, Eligibility};
use super::outdated::OutdatedReason;
use super::replace_static::replace_static;
use super::rollout::{Rollout, WaveSize};
use crate::blockers::yields_to_grace_period;
use crate::cost::price_of;

/// Nodes of one pool that are replaced for one cause.
#[derive(Debug, Clone, PartialEq)]
pub struct ReplacementPlan {
    pub cause: Cause,
    pub pool: Name,
    pub moves: Vec<Move>,
    /// The pool's rollout when this was planned. The wave does not start if that has changed since.
    pub rollout: Rollout,
}

/// A node that should be replaced.
#[derive(Debug, Clone, PartialEq)]
pub struct Outdated {
    pub machine: MachineId,
    pub reason: OutdatedReason,
    /// Why the node is not replaced now. `None` if a move removes it.
    pub hold: Option<KeepReason>,
}

/// Whether replacing the machine tests what its pool launches. Removing an empty node of a dynamic pool does not.
pub fn needs_wave(cluster: &Cluster, machine: &Machine<'_>, pool: &Pool) -> bool {
    pool.replicas.is_some() || cluster.has_movable_pods(machine)
}

/// Each plan uses the room that the earlier ones leave, and reserves its own in `candidates`.
pub(super) fn plan_replacements(
    cluster: &Cluster,
    candidates: &mut DisruptionCandidates,
    inputs: &DisruptionInputs,
    now: Timestamp,
) -> (Vec<ReplacementPlan>, Vec<Outdated>) {
    if candidates.outdated.claims.is_empty() {
        return Default::default();
    }
    let (eligibility, budgets) = (Eligibility::new(cluster, inputs, now), inputs.budgets(cluster, now));
    let mut planner = ReplacementPlanner { cluster, inputs, eligibility, budgets };
    let (mut queues, mut outdated, mut plans) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new(), Vec::new());
    for (name, reasons) in &candidates.outdated.claims {
        let Some(machine) = cluster.machine_named(name) else { continue };
        let mut verdicts = reasons.iter().map(|reason| (reason, planner.may_replace(&machine, reason.cause())));
        let Some(first) = verdicts.next() else { continue };
        // Drift that a policy switches off must not keep a node from being replaced ahead of its expiry.
        let is_off = matches!(&first.1, Err(KeepReason::BlockedByPolicy(_)));
        let (reason, verdict) = verdicts.find(|(_, verdict)| is_off && verdict.is_ok()).unwrap_or(first);
        if let Ok(pool) = &verdict {
            queues.entry((reason.cause(), &pool.meta.name)).or_default().push(machine);
        }
        let hold = Some(verdict.err().unwrap_or(KeepReason::AwaitsWave));
        outdated.insert(machine.id(), Outdated { machine: machine.id(), reason: reason.clone(), hold });
    }
    for ((cause, name), queue) in
        queues.into_iter().filter(|((cause, it), _)| !inputs.waiting.contains(&((*it).clone(), *cause)))
    {
        let pool = &cluster.pools[name];
        let rollout = Rollout::or_new(cluster, pool);
        let Repacking { moves, kept } = planner.next_wave(candidates, pool, cause, &rollout, queue);
        let removed = moves.iter().flat_map(|each| &each.sources).inspect(|_| planner.budgets.add_planned(name));
        for (id, hold) in kept.into_iter().map(|(id, why)| (id, Some(why))).chain(removed.map(|id| (id.clone(), None)))
        {
            outdated.entry(id).and_modify(|each| each.hold = hold);
        }
        if !moves.is_empty() {
            candidates.reserve(&moves);
            plans.push(ReplacementPlan { cause, pool: name.clone(), moves, rollout });
        }
    }
    (plans, outdated.into_values().collect())
}

struct ReplacementPlanner<'a> {
    cluster: &'a Cluster,
    inputs: &'a DisruptionInputs,
    eligibility: Eligibility<'a>,
    budgets: BudgetTracker<'a>,
}

impl<'a> ReplacementPlanner<'a> {
    fn may_replace(&mut self, machine: &Machine<'a>, cause: Cause) -> Result<&'a Pool, KeepReason> {
        let (pool, reason) = (self.eligibility.for_replacement(machine, cause)?, cause.budget_reason());
        let name = &pool.meta.name;
        if let Some(why) = self.budgets.limit_for_planning(name, reason).keep_reason(name, reason) {
            return Err(why);
        }
        if self.inputs.empty.contains(&machine.id())
            && self.budgets.limit(name, DisruptionReason::Empty).allowance.budget > 0
        {
            return Err(KeepReason::Empty);
        }
        let is_chosen = machine.claim.is_some_and(|claim| claim.status.conditions.is_true(DISRUPTION_REASON));
        if is_chosen { Err(KeepReason::Busy) } else { Ok(pool) }
    }

    fn next_wave(
        &mut self,
        candidates: &mut DisruptionCandidates,
        pool: &Pool,
        cause: Cause,
        rollout: &Rollout,
        mut queue: Vec<Machine<'a>>,
    ) -> Repacking {
        let (cluster, name) = (self.cluster, &pool.meta.name);
        queue.sort_by_cached_key(|machine| {
            let has_broken_pod = cluster.movable_pods(machine).any(|pod| !pod.ready && rollout.watches(pod));
            let is_forced = self.eligibility.blocker(machine, |_| true).is_some_and(|it| yields_to_grace_period(&it));
            let created = machine.claim.map(|claim| claim.meta.created);
            (
                needs_wave(cluster, machine, pool),
                !has_broken_pod,
                !cluster.has_movable_pods(machine),
                is_forced,
                created,
            )
        });
        let budget = self.budgets.limit_for_planning(name, cause.budget_reason()).allowance.left();
        let untested = queue.iter().take_while(|machine| !needs_wave(cluster, machine, pool)).count();
        let most = |wave: usize| budget.min(untested.saturating_add(wave));
        let WaveSize { nodes, on_new_nodes } = rollout.wave_size(cluster, pool, cause);
        if nodes == 0 {
            queue.truncate(untested);
        }
        let mut found = find_moves(cluster, candidates, pool, &queue, most(nodes));
        if most(on_new_nodes) < most(nodes) && found.moves.iter().any(|each| uses_new_nodes(cluster, each, name)) {
            found = find_moves(cluster, candidates, pool, &queue, most(on_new_nodes));
        }
        if pool.replicas.is_none() {
            found.kept.extend(retain_valid(cluster, &[], &mut found.moves));
            if !candidates.earlier_moves.is_empty() {
                // A move that clashes with an earlier one is planned again when that has begun.
                retain_valid(cluster, &candidates.earlier_moves, &mut found.moves);
            }
            candidates.earlier_moves.extend(found.moves.iter().cloned());
        }
        found
    }
}

fn find_moves(
    cluster: &Cluster,
    candidates: &DisruptionCandidates,
    pool: &Pool,
    queue: &[Machine<'_>],
    most: usize,
) -> Repacking {
    let source = |machine: &Machine<'_>| {
        let price = price_of(cluster, machine).unwrap_or_default();
        Candidate { machine: machine.id(), price, eviction_weight: 0.0, replaceable: true }
    };
    let (sources, options): (Vec<_>, _) = (queue.iter().map(source).collect(), &candidates.options);
    if pool.replicas.is_some() {
        return replace_static(cluster, pool, &sources, most, options);
    }
    let found = dovetail_solver::replace(cluster, &sources, most, options);
    if !found.moves.is_empty() || sources.is_empty() {
        return found;
    }
    let options = Options { closed: candidates.strictly_closed(), ..options.clone() };
    Some(dovetail_solver::replace(cluster, &sources, most, &options)).filter(|it| !it.moves.is_empty()).unwrap_or(found)
}

/// Whether the move puts pods on what the pool launches today.
fn uses_new_nodes(cluster: &Cluster, each: &Move, pool: &Name) -> bool {
    each.plan.placements.iter().any(|placement| match &placement.target {
        Target::New(_) => true,
        Target::Existing(id) => cluster.machine(id).is_some_and(|machine| machine.pool() == Some(pool)),
    })
}
