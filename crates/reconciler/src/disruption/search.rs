//! When to search for moves, and with which inputs.

use std::collections::BTreeMap;

use dovetail_model::conditions::INITIALIZED;
use dovetail_model::{Cause, Cluster, ConsolidationPolicy, DisruptionReason, Machine, MachineId, Name};
use dovetail_model::{Pool, Price, Timestamp};
use dovetail_planner::timing::after;
use dovetail_planner::{BudgetTracker, DisruptionInputs, DisruptionPlan, MoveRecord, Savings, drift, is_expired};

use super::DisruptionExecutor;
use super::operation::Operation;
use crate::computation::Query;
use crate::machines::Machines;
use crate::provisioning::Provisioner;
use crate::runtime::Context;
use crate::timing::{CANDIDATE_LOOKAHEAD, LONGEST_CANDIDATE_WAIT, QUICK_POLL, SEARCH_PERIOD, WAVE_SEARCH_PERIOD};

/// With steering, a pool's sources may number this many times its budget.
const ROUNDS_PLANNED: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Searcher {
    pub(super) is_outdated: bool,
    /// The next wave of replacements may be due.
    pub(super) is_urgent: bool,
    pub(super) result: Option<DisruptionPlan>,
    /// How many plans in a row were outdated by the time that they arrived.
    pub(super) stale_plans: u32,
    is_running: bool,
    began: Timestamp,
    not_before: Timestamp,
    /// When the clock alone may change the result.
    next_change: Option<Timestamp>,
    /// The end of the wait for more candidates.
    waits_until: Option<Timestamp>,
}

impl DisruptionExecutor {
    pub(super) fn search(&mut self, cx: &mut Context<'_>, machines: &Machines, provisioner: &Provisioner) {
        let searcher = &mut self.searcher;
        searcher.is_outdated |= searcher.next_change.is_some_and(|time| cx.due_or_requeue(time));
        let not_before =
            if searcher.is_urgent { after(searcher.began, WAVE_SEARCH_PERIOD) } else { searcher.not_before };
        if searcher.is_running || !searcher.is_outdated || !cx.due_or_requeue(not_before) {
            return;
        }
        if !provisioner.has_solved() {
            return cx.requeue_after(QUICK_POLL);
        }
        // In a shrinking pool, more nodes are always about to be free to go.
        let shrinks_until = self.scale_in.shrinking(cx.now).map(|(_, (_, until))| until).min();
        if !searcher.is_urgent && shrinks_until.is_none() && searcher.waits_for_more_candidates(cx, provisioner) {
            return;
        }

        let ends = [
            shrinks_until,
            self.backoff.next_end(cx.now),
            self.successors.next_change(cx.now),
            provisioner.next_change(cx.now),
            cx.outbox.refused_patches().next_end(cx.now),
        ];
        self.searcher = Searcher {
            is_running: true,
            began: cx.now,
            not_before: after(cx.now, SEARCH_PERIOD),
            next_change: ends.into_iter().flatten().min(),
            stale_plans: self.searcher.stale_plans,
            ..Searcher::default()
        };
        let cluster = provisioner.buffers.room.assumed_in(cx.cluster).into_owned();
        cx.compute(cluster, Query::Search(Box::new(self.inputs(cx, machines, provisioner))), provisioner.options(cx));
    }

    pub(super) fn take_plan(&mut self, cx: &mut Context<'_>, machines: &Machines, provisioner: &mut Provisioner) {
        let Some(plan) = self.searcher.result.take() else { return };
        self.searcher.is_running = false;
        self.searcher.next_change = self.searcher.next_change.into_iter().chain(plan.next_change).min();
        let (moves, makes_room) = (&self.operations.moves, plan.at_limit.values().any(Option::is_some));
        let has_moves = makes_room || !plan.moves.is_empty() || !plan.replacements.is_empty();
        let is_free = |pool: &&Name| moves.is_empty() && !plan.at_limit.contains_key(*pool) && !makes_room_in(cx, pool);
        let have_room = cx.cluster.pools.keys().filter(is_free);
        have_room.for_each(|pool| self.backoff.has_room(pool));
        let mut savings = Savings::of(cx.cluster, &plan);
        savings.open = savings.open + moves.iter().map(|each| saving_left(cx.cluster, each)).sum();
        self.reasons.report(cx, &plan, has_moves || !moves.is_empty(), savings);
        if has_moves {
            // Whatever is not started now is worth another search.
            self.searcher.is_outdated = true;
            self.start_plan(cx, machines, provisioner, plan);
        } else {
            self.searcher.stale_plans = 0;
        }
    }

    pub(super) fn inputs(&self, cx: &Context<'_>, machines: &Machines, provisioner: &Provisioner) -> DisruptionInputs {
        let (cluster, mut unrecorded_hourly) = (cx.cluster, BTreeMap::<Name, usize>::new());
        for (pool, nodes) in self.queued(cluster).map(|(pool, _)| (pool, 1)).chain(self.hourly.unrecorded(cluster)) {
            *unrecorded_hourly.entry(pool.clone()).or_default() += nodes;
        }
        let under_way = self.operations.moves.iter().map(|each| (each.pool.clone(), each.cause()));
        let scaling = cluster.pools.values().filter(|pool| is_scaling(cx, provisioner, pool));
        let scaling = scaling.flat_map(|pool| {
            [Cause::Drifted, Cause::Expired, Cause::Resized, Cause::Unhealthy].map(|it| (pool.meta.name.clone(), it))
        });
        // Pods whose own drain is held can count on a node for ever, which must not keep an outdated one.
        let long_awaiting = provisioner.nominations.long_awaiting(cx.now);
        let must_go = |it: Machine<'_>| {
            it.claim.is_some_and(|claim| is_expired(claim, cx.now))
                || (drift::recorded(&it).is_some() && long_awaiting.contains(&it.id()))
        };
        let nominated = provisioner.nominations.machines(cx.now).filter(|id| !cluster.machine(id).is_some_and(must_go));
        let gates = cx.settings.gates;
        let mut inputs = DisruptionInputs {
            params: cx.settings.consolidation.clone(),
            gates,
            pacing: cx.pacing(),
            repair_policies: if gates.repairs_by_moves() { cx.settings.cloud.repair_policies } else { &[] },
            busy: machines.markers().in_moves.keys().chain(nominated).cloned().collect(),
            empty: self.empty_machines().collect(),
            pools_backing_off: self.backoff.pools.delayed(cx.now).cloned().collect(),
            machines_backing_off: self.backoff.sources.delayed(cx.now).cloned().map(MachineId::Claim).collect(),
            owners_backing_off: self.backoff.owners.delayed(cx.now).cloned().collect(),
            floors_backing_off: self.backoff.floors.delayed(cx.now).cloned().collect(),
            waste_lasts_until: None,
            shrinking_since: self.scale_in.shrinking(cx.now).map(|(pool, (since, _))| (pool.clone(), since)).collect(),
            pools_making_room: self.backoff.pools_making_room(cx, provisioner.offerings.any_is_backing_off(cx.now)),
            recently_moved: self.successors.recently_moved(),
            unrecorded_hourly,
            waiting: under_way.chain(scaling).collect(),
            resized: self.resized.clone(),
        };
        let mut budgets = inputs.budgets(cluster, cx.now);
        let most_removed = cluster.pools.keys().map(|pool| (pool.clone(), self.most_removed(cx, &mut budgets, pool)));
        inputs.params.most_removed = most_removed.collect();
        inputs
    }

    /// How many sources a new consolidation may have. None while those of earlier ones still queue for the budget.
    fn most_removed(&self, cx: &Context<'_>, budgets: &mut BudgetTracker<'_>, pool: &Name) -> usize {
        let queued = self.queued(cx.cluster).filter(|each| *each == (pool, Cause::Underutilized)).count();
        let reasons = [DisruptionReason::Underutilized, DisruptionReason::Empty];
        let allowances = reasons.map(|reason| budgets.limit_for_planning(pool, reason).allowance);
        let Some(allowance) = allowances.into_iter().find(|each| each.budget > 0) else { return 0 };
        let most = match allowance.left().saturating_sub(queued) {
            left @ 1.. if cx.settings.steering => {
                left.saturating_add(allowance.budget.saturating_mul(ROUNDS_PLANNED - 1))
            }
            left => left,
        };
        most.min(budgets.left_this_hour(pool))
    }
}

impl Searcher {
    fn waits_for_more_candidates(&mut self, cx: &mut Context<'_>, provisioner: &Provisioner) -> bool {
        let cluster = cx.cluster;
        let eligible_from =
            cluster.claims().values().filter(|claim| claim.meta.deleting.is_none()).filter_map(|claim| {
                let disruption = &cluster.pool_of(claim)?.disruption;
                let since = claim.status.last_pod_event.or(claim.status.conditions.true_since(INITIALIZED))?;
                let span =
                    disruption.consolidate_after.filter(|_| disruption.policy != ConsolidationPolicy::WhenEmpty)?;
                let free = provisioner.nominations.free_from(&MachineId::Claim(claim.meta.name.clone()))?;
                Some(after(since, span).max(free))
            });
        let is_soon = |time: &Timestamp| cx.now < *time && *time <= after(cx.now, CANDIDATE_LOOKAHEAD);
        let Some(next) = eligible_from.filter(is_soon).min() else { return false };
        self.not_before = next.min(*self.waits_until.get_or_insert(after(next, LONGEST_CANDIDATE_WAIT)));
        !cx.due_or_requeue(self.not_before)
    }
}

/// A static pool replaces nodes only while it has exactly its `replicas`, all in service.
fn is_scaling(cx: &Context<'_>, provisioner: &Provisioner, pool: &Pool) -> bool {
    let machines = || cx.index.machines_of(cx.cluster, &pool.meta.name);
    pool.replicas.is_some_and(|replicas| {
        provisioner.claims_in_creation().any(|claim| claim.pool() == Some(&pool.meta.name))
            || machines().any(|it| it.is_starting())
            || machines().filter(|it| !it.is_deleting()).count() as i64 != replicas
    })
}

/// While a node that was deleted to make room still drains, the pool's limit only seems to have room.
fn makes_room_in(cx: &Context<'_>, pool: &Name) -> bool {
    let mut records = cx.index.claims_of(cx.cluster, pool).filter_map(MoveRecord::on);
    records.any(|(record, _)| record.deletes_first && record.cause == Cause::Underutilized)
}

/// The share of a move's saving that falls to the sources that are still there.
fn saving_left(cluster: &Cluster, operation: &Operation) -> Price {
    let price = |claim: &Name| cluster.machine_named(claim).and_then(|it| cluster.cost_of(&it)).unwrap_or_default();
    let (before, left) =
        (operation.record.before, operation.sources().map(|source| price(&source.claim)).sum::<Price>());
    match before.saturating_sub(operation.replacements.iter().map(price).sum()) {
        Price::ZERO => Price::ZERO,
        saving => Price::from_dollars(saving.per_hour() * left.per_hour() / before.per_hour()),
    }
}
