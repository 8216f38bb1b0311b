//! Plans the next wave of replacements for the outdated nodes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use dovetail_model::conditions::DISRUPTION_REASON;
use dovetail_model::{Cause, Cluster, DisruptionReason, KeepReason, Machine, MachineId, Name, Pool, Target, Timestamp};

use dovetail_solver::{Move, Options, Repacking};

use super::audit::retain_valid;
use super::candidates::DisruptionCandidates;
use super::delete_first::{awaits_successor, delete_first, is_reserved};
use super::eligibility::{DisruptionInputs, Eligibility};
use super::outdated::{OutdatedReason, PACE_DIVISOR};
use super::preemption::add_move_by_preemption;
use super::replace_static::{is_at_node_limit, replace_static, source, waits_for};
use super::weights::{uses_lighter_pool, without_lighter_pools};
use crate::blockers::yields_to_grace_period;
use crate::budgets::BudgetTracker;
use crate::policy::EffectivePolicy;
use crate::rollout::{Rollout, WaveSize};

use crate::deadlines::is_expired;
use crate::timing::{EXPECTED_DISRUPTION, after};
use crate::workloads::{assume_awaited_stay, pods_to_move};

/// Nodes of one pool that are replaced for one cause.
#[derive(Debug, Clone, PartialEq)]
pub struct ReplacementPlan {
    pub cause: Cause,
    pub pool: Name,
    pub moves: Vec<Move>,
    /// The pool's rollout when this was planned. The wave does not start if that has changed since.
    pub rollout: Rollout,
    /// The pool is at a limit, so each source is deleted first. The new nodes are launched once that has made room.
    pub deletes_first: bool,
}

impl ReplacementPlan {
    pub(super) fn sources(&self) -> impl Iterator<Item = (MachineId, Cause)> {
        self.moves.iter().flat_map(|each| &each.sources).map(|id| (id.clone(), self.cause))
    }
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
pub fn needs_wave(cluster: &Cluster, machine: &Machine<'_>, pool: &Pool, now: Timestamp) -> bool {
    pool.replicas.is_some() || pods_to_move(cluster, machine, Cause::Drifted, now).next().is_some()
}

/// An expired node goes whatever the budgets say, and so does one whose pods are down because of a rollout.
pub fn ignores_budgets(machine: &Machine<'_>, cause: Cause, now: Timestamp) -> bool {
    cause == Cause::RolledBack || (cause == Cause::Expired && machine.claim.is_some_and(|claim| is_expired(claim, now)))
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
    let mut planner = ReplacementPlanner { cluster, inputs, eligibility, budgets, now };
    let (mut queues, mut outdated, mut plans) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new(), Vec::new());
    for (name, reasons) in &candidates.outdated.claims {
        let Some(machine) = cluster.machine_named(name) else { continue };
        let mut verdicts = reasons.iter().map(|reason| (reason, planner.may_replace(&machine, reason.cause())));
        let Some(first) = verdicts.next() else { continue };
        // Drift that a policy switches off must not keep a node from being replaced ahead of its expiry.
        let is_off = first
            .1
            .as_ref()
            .is_err_and(|why| first.0.cause() == Cause::Unhealthy || matches!(why, KeepReason::BlockedByPolicy(_)));
        // What holds the whole node may not hold the few pods that would make room on it.
        let is_held = first.1.is_err();
        let takes_over = |reason: &OutdatedReason| is_off || (is_held && reason.cause().keeps_source());
        let (reason, verdict) = verdicts.find(|(it, verdict)| takes_over(it) && verdict.is_ok()).unwrap_or(first);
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
        // A static pool's `limits.nodes` is counted for one plan at a time.
        if pool.replicas.is_some() && plans.iter().any(|it: &ReplacementPlan| it.pool == *name) {
            continue;
        }
        let rollout = Rollout::or_new(cluster, pool);
        let (Repacking { moves, kept }, deletes_first) = planner.next_wave(candidates, pool, cause, &rollout, queue);
        let removed = moves.iter().flat_map(|each| &each.sources).inspect(|_| planner.budgets.add_planned(name));
        for (id, hold) in kept.into_iter().map(|(id, why)| (id, Some(why))).chain(removed.map(|id| (id.clone(), None)))
        {
            outdated.entry(id).and_modify(|each| each.hold = hold);
        }
        if !moves.is_empty() {
            candidates.reserve(&moves);
            plans.push(ReplacementPlan { cause, pool: name.clone(), moves, rollout, deletes_first });
        }
    }
    (plans, outdated.into_values().collect())
}

struct ReplacementPlanner<'a> {
    cluster: &'a Cluster,
    inputs: &'a DisruptionInputs,
    eligibility: Eligibility<'a>,
    budgets: BudgetTracker<'a>,
    now: Timestamp,
}

impl<'a> ReplacementPlanner<'a> {
    fn may_replace(&mut self, machine: &Machine<'a>, cause: Cause) -> Result<&'a Pool, KeepReason> {
        let (pool, reason) = (self.eligibility.for_replacement(machine, cause)?, cause.budget_reason());
        let (name, obeys_budgets) = (&pool.meta.name, !ignores_budgets(machine, cause, self.now));
        if obeys_budgets && let Some(why) = self.budgets.limit_for_planning(name, reason).keep_reason(name, reason) {
            return Err(why);
        }
        if obeys_budgets
            && cause != Cause::Unhealthy
            && self.inputs.empty.contains(&machine.id())
            && self.budgets.limit(name, DisruptionReason::Empty).allowance.budget > 0
        {
            return Err(KeepReason::Empty);
        }
        let is_chosen = machine.claim.is_some_and(|claim| claim.status.conditions.is_true(DISRUPTION_REASON));
        if is_chosen { Err(KeepReason::Busy) } else { Ok(pool) }
    }

    /// Also returns whether the sources are deleted first.
    fn next_wave(
        &mut self,
        candidates: &mut DisruptionCandidates,
        pool: &Pool,
        cause: Cause,
        rollout: &Rollout,
        mut queue: Vec<Machine<'a>>,
    ) -> (Repacking, bool) {
        let (cluster, name, now) = (self.cluster, &pool.meta.name, self.now);
        let is_canary = cause == Cause::Drifted && !rollout.is_proven;
        queue.sort_by_cached_key(|machine| {
            let has_broken_pod = cluster.movable_pods(machine).any(|pod| !pod.ready && rollout.watches(pod));
            let is_forced = self.eligibility.blocker(machine, |_| true).is_some_and(|it| yields_to_grace_period(&it));
            let created = machine.claim.map(|claim| claim.meta.created);

            let (is_tested, risk) = (needs_wave(cluster, machine, pool, now), is_canary.then(|| self.risk(machine)));
            (is_tested, !has_broken_pod, !cluster.has_movable_pods(machine), is_forced, risk, created)
        });
        let mut budget = self.budgets.limit_for_planning(name, cause.budget_reason()).allowance.left();
        if queue.iter().any(|machine| ignores_budgets(machine, cause, now)) {
            // Admission will not hold these nodes back, so the plan cannot count on drains that have yet to end.
            let left = self.budgets.limit(name, cause.budget_reason()).allowance.left();
            budget = if cause == Cause::Expired { left.max(turns_left(cluster, name, now)) } else { usize::MAX };
        }
        let untested = queue.iter().take_while(|machine| !needs_wave(cluster, machine, pool, now)).count();
        let most = |wave: usize| budget.min(untested.saturating_add(wave));
        let WaveSize { nodes, on_new_nodes } = rollout.wave_size(cluster, pool, cause, now);
        if nodes == 0 {
            queue.truncate(untested);
        }
        let mut assumed = assume_awaited_stay(cluster, queue.iter().map(|machine| (machine.id(), cause)), now);
        reopen(&mut assumed, pool, cause);
        let sources = queue.iter().map(|it| (it.id(), cause)).chain(candidates.earlier_sources.iter().cloned());
        let with_earlier = assume_awaited_stay(cluster, sources, now);
        let find = |cluster: &Cluster, options: &Options| {
            let found = find_moves(cluster, candidates, options, pool, &queue, most(nodes));
            let is_too_large = most(on_new_nodes) < most(nodes)
                && found.moves.iter().any(|each| uses_new_nodes(self.cluster, each, name));
            if is_too_large {
                find_moves(cluster, candidates, options, pool, &queue, most(on_new_nodes))
            } else {
                found
            }
        };
        let mut found = find(&assumed, &candidates.options);
        if matches!(cause, Cause::Drifted | Cause::Expired) && uses_lighter_pool(cluster, &found.moves, pool) {
            let (heavier, options) = without_lighter_pools(&assumed, &candidates.options, pool.weight);
            let within = find(&heavier, &options);
            if !within.moves.is_empty() {
                found = within;
            } else if !pool.limits.is_empty() {
                let deleted = delete_first(&heavier, &self.eligibility.pacer, pool, &queue, &options, now);
                let can_wait = || !queue.iter().any(|machine| ignores_budgets(machine, cause, now));
                if !deleted.moves.is_empty() || (can_wait() && awaits_successor(&heavier, pool, &options, now)) {
                    return (deleted, true);
                }
            }
        }
        if pool.replicas.is_none() {
            // A node that is replaced to make room for a daemon would gain nothing by preempting one.
            if found.moves.is_empty() && cause != Cause::Resized {
                add_move_by_preemption(
                    &assumed,
                    &mut found,
                    &queue,
                    most(nodes.min(on_new_nodes)),
                    &candidates.options,
                );
            }
            found.kept.extend(retain_valid(&assumed, &[], &mut found.moves));
            if !candidates.earlier_moves.is_empty() {
                // A move that clashes with an earlier one is planned again when that has begun.
                retain_valid(&with_earlier, &candidates.earlier_moves, &mut found.moves);
            }
            candidates.earlier_moves.extend(found.moves.iter().cloned());
            candidates
                .earlier_sources
                .extend(found.moves.iter().flat_map(|it| &it.sources).map(|id| (id.clone(), cause)));
        }
        if !found.moves.is_empty() || budget == 0 {
            return (found, is_at_node_limit(pool));
        }
        let may_free_reservation = EffectivePolicy::of(cluster, pool).deletes_first(candidates.gates.terminate_first);
        queue.retain(|it| match cause {
            Cause::Unhealthy => true,
            _ if pool.replicas.is_some() && it.is_ready() && waits_for(&assumed, it).is_some() => false,
            Cause::Drifted | Cause::Expired if is_reserved(it) && may_free_reservation => true,
            Cause::Expired => ignores_budgets(it, cause, now) && (!pool.limits.is_empty() || !it.is_ready()),
            _ => false,
        });
        let Repacking { moves, kept } =
            delete_first(cluster, &self.eligibility.pacer, pool, &queue, &candidates.options, now);
        found.kept.extend(kept);
        (Repacking { moves, ..found }, true)
    }

    /// What a bad revision would harm if the machine were its canary. The least comes first, but a machine with no Ready
    /// pod proves nothing.
    fn risk(&self, machine: &Machine<'a>) -> impl Ord + use<> {
        let pacer = &self.eligibility.pacer;
        let pods: Vec<_> =
            pods_to_move(self.cluster, machine, Cause::Drifted, self.now).filter(|pod| pod.ready).collect();
        let last: Vec<_> = pacer.last_pods(machine).collect();
        let going_down = last.iter().filter(|pod| pacer.replicas(pod) == 1 && pacer.no_overlap(machine, pod).is_some());
        let stateful =
            pods.iter().filter(|pod| pod.owner_of_kind("StatefulSet").is_some() || !pod.volume_claims.is_empty());
        (pods.is_empty(), going_down.count(), stateful.count(), last.len(), pods.len())
    }
}

/// An expired or unhealthy node does not wait for its pool's canary, which may never end. It does wait for a halt.
pub(super) fn reopen(cluster: &mut Cow<'_, Cluster>, pool: &Pool, cause: Cause) {
    if matches!(cause, Cause::Expired | Cause::Unhealthy)
        && Rollout::of(cluster, pool).is_some_and(|it| it.halt().is_none())
    {
        cluster.to_mut().assumptions.closed_pools.remove(&pool.meta.name);
    }
}

/// How many more expired nodes may go outside the budgets. One whose drain takes long passes its turn on.
fn turns_left(cluster: &Cluster, pool: &Name, now: Timestamp) -> usize {
    let claims = || cluster.claims().values().filter(|claim| claim.pool() == Some(pool));
    let draining = claims().filter(|it| it.meta.deleting.is_some_and(|since| now < after(since, EXPECTED_DISRUPTION)));
    let draining = draining.filter(|claim| Cause::stored_on(claim).is_none_or(|cause| cause == Cause::Expired));
    (claims().count() / PACE_DIVISOR).max(1).saturating_sub(draining.count())
}

fn find_moves(
    cluster: &Cluster,
    candidates: &DisruptionCandidates,
    options: &Options,
    pool: &Pool,
    queue: &[Machine<'_>],
    most: usize,
) -> Repacking {
    let sources: Vec<_> = queue.iter().map(|it| source(cluster, it)).collect();
    if pool.replicas.is_some() {
        return replace_static(cluster, pool, &sources, most, options, candidates.gates);
    }
    let found = dovetail_solver::replace(cluster, &sources, most, options);
    if !found.moves.is_empty() || sources.is_empty() {
        return found;
    }
    let closed = options.closed.difference(&candidates.closed_as_outgoing).cloned().collect();
    let options = Options { closed, ..options.clone() };
    Some(dovetail_solver::replace(cluster, &sources, most, &options)).filter(|it| !it.moves.is_empty()).unwrap_or(found)
}

/// Whether the move puts pods on what the pool launches today.
fn uses_new_nodes(cluster: &Cluster, each: &Move, pool: &Name) -> bool {
    each.plan.placements.iter().any(|placement| match &placement.target {
        Target::New(_) => true,
        Target::Existing(id) => cluster.machine(id).is_some_and(|machine| machine.pool() == Some(pool)),
    })
}
