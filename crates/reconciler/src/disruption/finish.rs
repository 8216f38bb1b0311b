//! How a source leaves its operation, and how an operation ends.

use dovetail_model::{Cause, DisruptionReason, KeepReason, Machine, MachineId, Pod, Timestamp};
use dovetail_planner::timing::{STUCK_POD_AGE, after};
use dovetail_planner::{Pacer, blocker, blocker_for, lasting_blocker, pods_to_move};

use super::DisruptionExecutor;
use super::backoff::DisruptionBackoff;
use super::operation::Operation;
use crate::decision::{Phase, SourceState};
use crate::machines::Machines;
use crate::provisioning::Provisioner;
use crate::runtime::{Context, Task};
use crate::timing::{DRAIN_STALL, QUEUE_STALL, QUICK_POLL, SOURCE_BACKOFF};

impl Operation {
    /// Whoever deleted a source, termination takes over from here. Returns whether any source has left.
    pub(super) fn notice_deletions(&mut self, cx: &mut Context<'_>, backoff: &mut DisruptionBackoff) -> bool {
        let mut has_changed = false;
        for index in self.source_indexes() {
            let Some(source) = self.source_at(index) else { continue };
            let (claim, is_admitted) = (source.claim.clone(), source.is_admitted());
            match source.machine(cx.cluster).filter(|machine| !machine.is_deleting()) {
                Some(machine) if machine.node.is_some() && !machine.is_unreadable() => continue,
                Some(_) => self.release(cx, backoff, &claim, KeepReason::NodeLost),
                None if is_admitted => {
                    self.set_state(cx, &claim, SourceState::Deleted);
                    self.set_phase(cx, Phase::Committed);
                }
                None => self.set_state(cx, &claim, SourceState::Released(KeepReason::Deleting)),
            }
            has_changed = true;
        }
        has_changed
    }
}

impl DisruptionExecutor {
    pub(super) fn release_stalled(&mut self, cx: &mut Context<'_>) {
        let (cluster, pacing) = (cx.cluster, self.pacing(cx));
        let pacer = Pacer::new(cluster, &pacing, cx.now);
        for operation in self.operations.moves.iter_mut().filter(|each| each.is_draining()) {
            let (cause, is_queue_stalled) = (operation.cause(), cx.now >= after(operation.last_progress, QUEUE_STALL));
            for index in operation.source_indexes() {
                let Some(source) = operation.source_at(index) else { continue };
                let Some((machine, pool)) = source.machine(cluster).and_then(|it| Some((it, it.pool()?))) else {
                    continue;
                };
                if cause == Cause::Drifted && self.rollouts.is_canary_pending(pool) && source.is_drained(cx, cause) {
                    source.last_progress = cx.now;
                }
                let held = || pacer.hold(&machine, cause).filter(|why| matches!(why, KeepReason::Workload(_)));
                let blocked =
                    || held().or_else(|| blocker_for(cluster, &machine, cause, cx.now).map(KeepReason::Blocked));
                let why = if source.is_admitted() {
                    // A pod that has been evicted may take its grace period. That still counts once it has gone.
                    let ends = cluster.movable_pods(&machine).filter_map(|pod| pod.deleting);
                    source.last_progress = ends.map(|end| end.min(cx.now)).fold(source.last_progress, Timestamp::max);
                    let has_stalled = cx.now >= after(source.last_progress, DRAIN_STALL);
                    has_stalled.then(|| blocked().unwrap_or(KeepReason::DrainStalled))
                } else if is_queue_stalled {
                    // Other moves of the pool free the budget that the source queues for, but they lift no blocker.
                    let last = self.admission.last_progress.get(pool);
                    let has_stalled = last.is_none_or(|last| cx.now >= after(*last, QUEUE_STALL));
                    blocked().or(has_stalled.then_some(KeepReason::NeverAdmitted))
                } else {
                    None
                };
                let Some(why) = why else { continue };
                let may_terminate = why == KeepReason::DrainStalled
                    && cause.replaces()
                    && !source.drains_by_termination
                    && !cluster.movable_pods(&machine).any(|pod| self.successors.holds_back(cluster, pod))
                    && needs_termination(cx, &pacer, &machine, cause);
                if may_terminate && !self.rollouts.has_problem(pool) {
                    (source.drains_by_termination, source.last_progress) = (true, cx.now);
                } else if may_terminate && self.rollouts.is_active(pool) {
                    // Its evicted pods may only be slow to start. If they are not, the rollout halts.
                    source.last_progress = cx.now;
                } else {
                    let claim = source.claim.clone();
                    operation.release(cx, &mut self.backoff, &claim, why);
                }
            }
        }
    }

    /// Deletes the claim of each source that termination is to drain, or that is still empty when its pods are listed.
    pub(super) fn delete_sources(
        &mut self,
        cx: &mut Context<'_>,
        machines: &mut Machines,
        provisioner: &mut Provisioner,
    ) {
        let cluster = cx.cluster;
        for operation in self.operations.all_mut().filter(|each| !each.cause().keeps_source()) {
            let cause = operation.cause();
            for index in operation.source_indexes() {
                let Some(source) = operation.source_at(index) else { continue };
                let Some((machine, claim)) = source.machine(cluster).and_then(|it| Some((it, it.claim?))) else {
                    continue;
                };
                // A StatefulSet's pod that no kubelet ends goes only with its Node, and only then does it come back.
                let is_stuck = |pod: &Pod| pod.deleting.is_some_and(|end| cx.now >= after(end, STUCK_POD_AGE));
                // Pods can go back to the canary's source for as long as it exists, and works.
                let is_canary =
                    cause == Cause::Drifted && machine.pool().is_some_and(|it| self.rollouts.is_canary_pending(it));
                let is_kept = is_canary
                    && machine.is_ready()
                    && !pods_to_move(cluster, &machine, cause, cx.now).any(|pod| is_stuck(pod));
                let is_done = || !is_kept && pods_to_move(cluster, &machine, cause, cx.now).all(|pod| is_stuck(pod));
                if !source.drains_by_termination && !is_done() {
                    source.list_pods_after = cx.now;
                    continue;
                }
                if !source.is_tainted_and_pods_listed(cx, machines, source.list_pods_after) {
                    continue;
                }
                if blocker_for(cluster, &machine, cause, cx.now).is_none() {
                    let is_empty = source.reason == DisruptionReason::Empty;
                    // The replacements must not be removed as spare before the source's pods are planned on them.
                    for name in operation
                        .replacements
                        .iter()
                        .filter(|_| pods_to_move(cluster, &machine, cause, cx.now).next().is_some())
                    {
                        provisioner.nominations.hold(MachineId::Claim(name.clone()), cx.now);
                    }
                    machines.delete(cx, claim, if is_empty { Cause::Empty } else { cause });
                } else if let Some(why) = lasting_blocker(cluster, &machine, cause, cx.now) {
                    operation.release(cx, &mut self.backoff, &claim.meta.name, why);
                }
            }
        }
    }

    /// A source that has made room keeps its taint until the successors are bound, or they would take that room.
    pub(super) fn reopen_sources(&mut self, cx: &mut Context<'_>) {
        for operation in self.operations.moves.iter_mut().filter(|each| each.cause().keeps_source()) {
            if self.successors.are_awaited(cx, Some(&operation.record.id)) {
                continue;
            }
            let drained = operation.sources().filter(|source| source.is_drained(cx, operation.cause()));
            for claim in drained.map(|source| source.claim.clone()).collect::<Vec<_>>() {
                // If other pods keep taking the room, the node gives up pods less and less often.
                self.backoff.source_failed(&claim, SOURCE_BACKOFF, cx.now);
                operation.set_state(cx, &claim, SourceState::MadeRoom);
            }
        }
    }

    /// An operation ends when it has no source left, and the successors of its last pods are bound.
    pub(super) fn conclude(&mut self, cx: &mut Context<'_>) {
        let is_over = |each: &Operation| each.sources().next().is_none();
        for (claim, mut operation) in self.operations.empty.extract_if(.., |_, each| is_over(each)) {
            operation.end(cx);
            cx.queue.add_at(Task::claim(&claim), after(cx.now, QUICK_POLL));
        }
        let has_ended = |each: &mut Operation| is_over(each) && !self.successors.are_awaited(cx, Some(&each.record.id));
        let ended: Vec<_> = self.operations.moves.extract_if(.., has_ended).collect();
        if ended.is_empty() {
            return;
        }
        for mut operation in ended {
            let (cause, is_committed) = (operation.cause(), *operation.phase() == Phase::Committed);
            operation.end(cx);
            self.searcher.is_urgent |= cause.replaces() && *operation.phase() == Phase::Done;
            match cause {
                Cause::Resized => self.resized.extend(operation.replacements.into_iter().map(|claim| (claim, cx.now))),
                Cause::Underutilized
                    if is_committed && !self.successors.have_failed(cx.cluster, &operation.record.id) =>
                {
                    self.backoff.pools.succeed(&operation.pool);
                }
                _ => {}
            }
        }
        self.resized.retain(|claim, _| cx.cluster.claims().contains_key(claim));
        self.drain.moves_ended(cx.cluster, &self.operations.moves);
        self.searcher.is_outdated = true;
    }
}

/// Batches cannot drain a node whose pods must move together, or whose PodDisruptionBudget stays spent. Termination
/// can, in the second case by its deadline.
fn needs_termination<'a>(cx: &Context<'_>, pacer: &Pacer<'a>, machine: &Machine<'a>, cause: Cause) -> bool {
    let has_rules = |pod: &Pod| {
        !pod.needs.affinity.is_empty()
            || !pod.needs.anti_affinity.is_empty()
            || !pod.needs.spread.is_empty()
            || cx.cluster.volume_holders(pod).next().is_some()
    };
    // Only the pacer knows that the right to pass a budget is lacking.
    matches!(pacer.hold(machine, cause), Some(KeepReason::Blocked(_)))
        || blocker(cx.cluster, machine, cx.now).is_some()
        || cx.cluster.movable_pods(machine).any(|pod| has_rules(pod))
}
