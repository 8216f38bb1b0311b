//! Carries out voluntary disruptions. Each is one `Operation`, whatever its cause.
//!
//! One task runs them all: `search`, `start`, `launch`, `admission`, `drain` and `finish`. That task writes to no claim
//! or Node, but for the deletion of a source. It states the markers that each machine should have, and the machine's
//! own task writes them.

mod admission;
mod backoff;
mod decline;
mod drain;
mod finish;
mod hourly;
mod launch;
mod markers;
mod operation;
mod reasons;
mod reparented;
mod rollouts;
mod scale_in;
mod search;
mod start;
mod successors;

use std::collections::BTreeMap;

use dovetail_model::conditions::{CONSOLIDATABLE, DISRUPTION_REASON, INSTANCE_TERMINATING};
use dovetail_model::{Cause, Claim, Cluster, KeepReason, Name, Node, Pod, Timestamp, keys};

use dovetail_planner::timing::after;
use dovetail_planner::{PacingInputs, may_be_tied};

use crate::computation::QueryResult;
use crate::machines::Machines;
use crate::provisioning::Provisioner;
use crate::request::is_soft_taint;
use crate::runtime::{Context, Task};
use crate::timing::{EMPTY_NODE_RECHECK, PAUSE_PER_MACHINE, QUICK_POLL, STEP_DEBOUNCE};
use admission::AdmissionQueue;
use backoff::DisruptionBackoff;
use drain::DrainState;
use hourly::PendingHourlyCounts;
use markers::OutgoingNodes;
pub(crate) use operation::Source;
use operation::{Operation, Operations};
use reasons::ReportedReasons;
use rollouts::Rollouts;
use scale_in::ScaleIn;
use search::Searcher;
use successors::Successors;

#[derive(Debug, Default)]
pub(crate) struct DisruptionExecutor {
    operations: Operations,
    searcher: Searcher,
    admission: AdmissionQueue,
    drain: DrainState,
    successors: Successors,
    backoff: DisruptionBackoff,
    rollouts: Rollouts,
    outgoing: OutgoingNodes,
    scale_in: ScaleIn,
    hourly: PendingHourlyCounts,
    reasons: ReportedReasons,
    /// When each claim that was launched to make room for a DaemonSet took over.
    resized: BTreeMap<Name, Timestamp>,
    paused_until: Option<Timestamp>,
}

impl DisruptionExecutor {
    pub(crate) fn run(&mut self, cx: &mut Context<'_>, machines: &mut Machines, provisioner: &mut Provisioner) {
        if self.paused_until.is_some_and(|end| !cx.due_or_requeue(end)) {
            return;
        }
        self.take_plan(cx, machines, provisioner);
        self.follow_rollouts(cx);
        self.follow_reparented_pods(cx);
        let has_outgoing_changed = self.review_outgoing(cx);
        let is_due = self.are_operations_due(cx);
        if is_due {
            self.advance(cx, machines, provisioner);
        }
        if is_due || has_outgoing_changed {
            self.publish_markers(cx, machines);
        }
        self.hourly.store(cx);
        self.watch_successors(cx);
        self.search(cx, machines, provisioner);
        let involved = machines.markers().in_moves.len().try_into().unwrap_or(i32::MAX);
        let pause = PAUSE_PER_MACHINE.saturating_mul(involved);
        self.paused_until = (pause > STEP_DEBOUNCE).then(|| after(cx.now, pause));
    }

    /// Takes every operation as far as it can go now.
    fn advance(&mut self, cx: &mut Context<'_>, machines: &mut Machines, provisioner: &mut Provisioner) {
        self.operations.all_mut().for_each(|operation| _ = operation.notice_deletions(cx, &mut self.backoff));
        self.await_replacements(cx, provisioner);
        self.take_drain_plan(cx);
        self.release_stalled(cx);
        self.admission.next_review = after(cx.now, EMPTY_NODE_RECHECK);
        self.admit(cx);
        self.move_sources().filter(|it| it.is_admitted()).for_each(|it| provisioner.vacate_buffers(cx, &it.id()));
        self.drain.buffer_hosts = provisioner.buffers.hosts();
        self.delete_sources(cx, machines, provisioner);
        self.reopen_sources(cx);
        self.evict_next_batch(cx, machines);
        self.conclude(cx);
        if !self.operations.moves.is_empty() {
            cx.requeue_after(QUICK_POLL);
        }
        if !self.operations.empty.is_empty() {
            cx.due_or_requeue(self.admission.next_review);
        }
    }

    /// Empty nodes can queue for hours, as outside a budget's window. Each pass reads the whole fleet, so they alone
    /// cause one only when a budget may have changed.
    fn are_operations_due(&self, cx: &mut Context<'_>) -> bool {
        let Operations { moves, empty } = &self.operations;
        !moves.is_empty()
            || (!empty.is_empty() && cx.due_or_requeue(self.admission.next_review))
            || empty.values().flat_map(Operation::sources).any(Source::is_admitted)
    }

    pub(crate) fn computed(&mut self, cx: &mut Context<'_>, result: QueryResult) {
        match result {
            QueryResult::Search(plan) => self.searcher.result = Some(plan),
            QueryResult::Drain(plan) => self.drain.planned(plan, !self.operations.moves.is_empty()),
            QueryResult::ScaleIn(plan) => {
                self.scale_in.result = Some(plan);
                return cx.queue.add(Task::ScaleIn);
            }
        }
        cx.queue.add(Task::Disrupt);
    }

    /// Something has changed that a search or an eviction batch depends on.
    pub(crate) fn changed(&mut self, cx: &mut Context<'_>) {
        (self.searcher.is_outdated, self.drain.is_outdated, self.scale_in.is_outdated) = (true, true, true);
        cx.queue.add(Task::ScaleIn);
        cx.queue.add(Task::Disrupt);
    }

    pub(crate) fn budgets_changed(&mut self, cx: &mut Context<'_>) {
        self.admission.next_review = Timestamp::MIN;
        cx.queue.add(Task::Disrupt);
    }

    pub(crate) fn pod_changed(&mut self, cx: &mut Context<'_>, previous: Option<&Pod>, current: Option<&Pod>) {
        if let Some(pod) = previous.filter(|pod| current.is_none_or(|current| current.uid != pod.uid)) {
            self.successors.pod_removed(pod, cx.now);
        }
        if let Some(pod) = current.filter(|pod| previous.is_none_or(|previous| previous.uid != pod.uid)) {
            self.successors.pod_created(pod, cx.now);
        }
        let has_place = |pod: &Pod| pod.node.is_some() || pod.nominated_node.is_some() || pod.is_daemon();
        // A pod that a limit or a full node keeps pending is a reason to move others.
        let has_limits = cx.cluster.pools.values().any(|it| !it.limits.is_empty());
        let may_need_room = |pod: &Pod| (has_limits || may_be_tied(pod)) && cx.cluster.is_provisionable(pod);
        if previous != current && previous.into_iter().chain(current).any(|pod| has_place(pod) || may_need_room(pod)) {
            self.changed(cx);
        }
        cx.queue.add(Task::Disrupt);
    }

    /// A kubelet's heartbeat changes nothing that matters here, and no plan reads the soft taint.
    pub(crate) fn node_changed(&mut self, cx: &mut Context<'_>, previous: Option<&Node>, current: Option<&Node>) {
        fn relevant(node: &Node) -> impl PartialEq {
            let Node { meta, taints, cordoned, allocatable, problem, .. } = node;
            let conditions: Vec<_> = node.conditions.0.iter().map(|it| (&it.kind, it.status, it.since)).collect();
            let taints: Vec<_> = taints.iter().filter(|taint| !is_soft_taint(taint)).collect();
            (&meta.labels, &meta.annotations, meta.deleting, taints, cordoned, allocatable, problem, conditions)
        }
        if previous.map(relevant) != current.map(relevant) {
            self.changed(cx);
        } else if previous.map(|node| &node.taints) != current.map(|node| &node.taints) {
            cx.queue.add(Task::Disrupt);
        }
    }

    pub(crate) fn claim_changed(&mut self, cx: &mut Context<'_>, previous: Option<&Claim>, current: Option<&Claim>) {
        // The clock alone changes these, and the last search has said when to search again.
        let relevant = |claim: &Claim| {
            let mut claim = claim.clone();
            claim.status.conditions.0.retain(|condition| condition.kind != CONSOLIDATABLE);
            claim.meta.annotations.remove(keys::STEADY_LOAD);
            claim.meta.version = Name::default();
            claim
        };
        if previous.map(relevant) != current.map(relevant) {
            self.changed(cx);
        }
        let Some(previous) = previous else { return };
        let current = current.filter(|claim| claim.meta.uid == previous.meta.uid);
        if previous.meta.deleting.is_none() && current.is_none_or(|claim| claim.meta.deleting.is_some()) {
            self.hourly.add(cx.cluster, previous, cx.now);
        }
        let holds_budget = |claim: &Claim| {
            claim.status.conditions.is_true(DISRUPTION_REASON)
                && !claim.status.conditions.is_true(INSTANCE_TERMINATING)
                && !claim.awaits_completion()
        };
        if current.is_none_or(|claim| holds_budget(previous) && !holds_budget(claim)) {
            self.budgets_changed(cx);
        }
    }

    /// The sources of moves. Provisioning must not count on them, while it may on an empty node.
    pub(crate) fn move_sources(&self) -> impl Iterator<Item = &Source> {
        self.operations.moves.iter().flat_map(Operation::sources)
    }

    /// The cause of the move that the claim is a source of.
    pub(crate) fn cause_of(&self, claim: &Claim) -> Option<Cause> {
        self.operations.moves.iter().find(|each| each.source(&claim.meta.name).is_some()).map(Operation::cause)
    }

    /// The replacements that exist in addition to a source that has yet to be deleted.
    pub(crate) fn surge<'a>(&'a self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Name> {
        let remains = |source: &Source| source.machine(cluster).is_some_and(|machine| !machine.is_deleting());
        self.operations.moves.iter().filter(move |each| each.sources().any(remains)).flat_map(|each| &each.replacements)
    }

    /// The pacing of the moves under way.
    fn pacing(&self, cx: &Context<'_>) -> PacingInputs {
        let moves = self.operations.moves.iter();
        let making_room = moves.filter(|each| each.record.deletes_first && each.cause() == Cause::Underutilized);
        PacingInputs { making_room: making_room.map(|each| each.pool.clone()).collect(), ..cx.pacing() }
    }

    /// Takes a source out of its operation.
    fn release(&mut self, cx: &mut Context<'_>, claim: &Name, why: KeepReason) {
        if let Some(operation) = self.operations.with_source(claim) {
            operation.release(cx, &mut self.backoff, claim, why);
        }
    }
}
