//! Evicts the pods of admitted sources, one destination at a time.
//!
//! Each batch places the remaining pods again, soft-taints every destination but one, evicts the pods meant for that
//! one, and waits for their successors to bind.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use dovetail_model::{Cause, Cluster, KeepReason, MachineId, Name, ObjectId, Pod, Resources, Timestamp};
use dovetail_planner::timing::after;
use dovetail_planner::{Drain, DrainPlan, DrainQuery, free_room, lasting_blocker, next_steps};

use super::DisruptionExecutor;
use super::launch::is_usable;
use super::operation::{Operation, Source};
use crate::computation::Query;
use crate::decision::{Phase, SourceState};
use crate::machines::Machines;
use crate::request::Outcome;
use crate::runtime::Context;
use crate::timing::UNSTEERED_SOURCE_BACKOFF;
use crate::timing::{LONGEST_DRAIN_PAUSE, LONGEST_TAINT_WAIT, SHORTEST_DRAIN_PAUSE, TAINT_PROPAGATION};

#[derive(Debug, Default)]
pub(super) struct DrainState {
    phase: DrainPhase,
    /// Where each pod of a source was last planned to go.
    pub(super) by_pod: BTreeMap<ObjectId, MachineId>,
    /// The machines that `by_pod` names.
    pub(super) destinations: BTreeSet<MachineId>,
    /// The destination of the current batch, which alone has no soft taint.
    pub(super) current: Option<MachineId>,
    /// Machines with room for a buffer look the emptiest to kube-scheduler, so they would attract every batch.
    pub(super) buffer_hosts: BTreeSet<MachineId>,
    /// The spot machines that have room for a pod of the current batch that should stay on demand.
    pub(super) spot_hosts: BTreeSet<MachineId>,
    pub(super) is_outdated: bool,
    /// The sources that had pods ready to be evicted in the last plan.
    with_evictable_pods: BTreeSet<MachineId>,
    /// How many sources the last plan could take pods from.
    planned_sources: usize,
    /// When a move last evicted or reparented a pod.
    last_eviction: Timestamp,
}

#[derive(Debug, Default)]
enum DrainPhase {
    #[default]
    AwaitingBinding,
    /// The last plan had no pod to evict at this time.
    Paused(Timestamp),
    Planning,
    Planned(Box<DrainPlan>),
    AwaitingTaints {
        pods: Vec<Arc<Pod>>,
        since: Timestamp,
        /// When kube-scheduler will have seen the soft taints. `None` while they are being written.
        in_effect: Option<Timestamp>,
    },
}

impl DrainState {
    pub(super) fn planned(&mut self, plan: DrainPlan, is_wanted: bool) {
        self.phase = if is_wanted { DrainPhase::Planned(Box::new(plan)) } else { DrainPhase::AwaitingBinding };
    }

    /// Forgets the destinations of pods that are on no source any more.
    pub(super) fn moves_ended(&mut self, cluster: &Cluster, remaining: &[Operation]) {
        let sources = remaining.iter().flat_map(Operation::sources);
        let nodes: BTreeSet<_> = sources.filter_map(|source| source.machine(cluster)?.node_name()).collect();
        let node_of = |pod: &_| cluster.pods().get(pod).and_then(|pod| pod.node.as_ref());
        self.by_pod.retain(|pod, _| node_of(pod).is_some_and(|node| nodes.contains(node)));
        self.destinations = self.by_pod.values().cloned().collect();
        if remaining.is_empty() {
            self.current = None;
            // A computation that still runs is waited for, so that there are never two.
            if !matches!(self.phase, DrainPhase::Planning) {
                self.phase = DrainPhase::AwaitingBinding;
            }
        }
    }
}

impl DisruptionExecutor {
    pub(super) fn take_drain_plan(&mut self, cx: &mut Context<'_>) {
        let cluster = cx.cluster;
        let DrainPlan { batch, sources, blocked, with_evictable_pods, waiting } = match mem::take(&mut self.drain.phase)
        {
            DrainPhase::Planned(plan) => *plan,
            other => return self.drain.phase = other,
        };
        // A source has not stalled while a successor of the last eviction can still become Ready.
        for operation in &mut self.operations.moves {
            let mut is_waiting = false;
            for source in operation.sources_mut() {
                let since = source.admitted_at.max(self.drain.last_eviction);
                if waiting.get(&source.id()).is_some_and(|longest| cx.now < after(since, *longest)) {
                    (source.last_progress, is_waiting) = (cx.now, true);
                    self.admission
                        .last_progress
                        .extend(source.machine(cluster).and_then(|it| it.pool()).map(|pool| (pool.clone(), cx.now)));
                }
            }
            operation.last_progress = if is_waiting { cx.now } else { operation.last_progress };
        }
        let stranded = BTreeMap::from_iter(batch.stranded);
        for (id, why) in blocked {
            let (MachineId::Claim(claim) | MachineId::Node(claim)) = &id;
            let Some((operation, machine)) = self.operations.with_source(claim).zip(cluster.machine(&id)) else {
                continue;
            };
            let cause = operation.cause();
            if !cause.replaces() || lasting_blocker(cluster, &machine, cause, cx.now).is_some() {
                operation.release(cx, &mut self.backoff, claim, why);
            } else if let Some(source) = operation.sources_mut().find(|source| source.claim == *claim) {
                // The pods cannot be evicted in batches, so delete the claim and let termination drain it.
                source.drains_by_termination = !stranded.contains_key(&id);
            }
        }
        for (MachineId::Claim(claim) | MachineId::Node(claim), pod) in stranded {
            if !cx.settings.steering {
                self.backoff.source_failed(&claim, UNSTEERED_SOURCE_BACKOFF, cx.now);
            }
            self.release(cx, &claim, KeepReason::DestinationLost(pod.id.clone()));
        }
        let unplanned = self.move_sources().filter(|source| !sources.contains(&source.id()));
        let pods = unplanned.filter_map(|source| source.machine(cluster)).flat_map(|it| cluster.movable_pods(&it));
        let mut by_pod: BTreeMap<_, _> =
            pods.filter_map(|pod| Some((pod.id.clone(), self.drain.by_pod.get(&pod.id)?.clone()))).collect();
        by_pod.extend(batch.destinations);
        let drain = &mut self.drain;
        drain.destinations = by_pod.values().cloned().collect();
        (drain.by_pod, drain.with_evictable_pods) = (by_pod, with_evictable_pods);
        drain.phase = match batch.batch {
            Some((destination, pods)) => {
                drain.spot_hosts = spot_hosts(cluster, &destination, &pods);
                drain.current = Some(destination);
                DrainPhase::AwaitingTaints { pods, since: cx.now, in_effect: Some(cx.now) }
            }
            None => DrainPhase::Paused(cx.now),
        };
    }

    pub(super) fn evict_next_batch(&mut self, cx: &mut Context<'_>, machines: &mut Machines) {
        let mut is_drained = |source: &&Source| {
            !source.drains_by_termination && source.is_tainted_and_pods_listed(cx, machines, Timestamp::MIN)
        };
        let sources = self.operations.moves.iter().flat_map(|each| each.sources().map(|source| (source, each.cause())));

        let tainted: BTreeMap<_, _> =
            sources.filter(|(source, _)| is_drained(source)).map(|(it, cause)| (it.id(), cause)).collect();
        self.drain.is_outdated |= tainted.len() != self.drain.planned_sources;
        if matches!(self.drain.phase, DrainPhase::AwaitingTaints { .. }) {
            self.publish_markers(cx, machines);
        }
        let needs_plan = match &mut self.drain.phase {
            DrainPhase::AwaitingBinding => !self.successors.are_awaited(cx, None),
            DrainPhase::Paused(since) => {
                let pause = if self.drain.is_outdated { SHORTEST_DRAIN_PAUSE } else { LONGEST_DRAIN_PAUSE };
                cx.due_or_requeue(after(*since, pause))
            }
            DrainPhase::Planning | DrainPhase::Planned(_) => false,
            DrainPhase::AwaitingTaints { pods, since, in_effect } => {
                let are_written = machines.markers().are_soft_taints_in_place(cx.cluster);
                *in_effect = are_written.then(|| in_effect.unwrap_or(after(cx.now, TAINT_PROPAGATION)));
                if cx.due_or_requeue(in_effect.unwrap_or(after(*since, LONGEST_TAINT_WAIT))) {
                    let pods = mem::take(pods);
                    let has_evicted = self.evict(cx, &pods, &tainted);
                    self.drain.phase =
                        if has_evicted { DrainPhase::AwaitingBinding } else { DrainPhase::Paused(cx.now) };
                    cx.requeue_after(SHORTEST_DRAIN_PAUSE);
                }
                false
            }
        };
        if needs_plan && !tainted.is_empty() {
            self.ask_for_drain_plan(cx, tainted.into_keys().collect());
        }
    }

    fn ask_for_drain_plan(&mut self, cx: &mut Context<'_>, tainted: Vec<MachineId>) {
        let (cluster, moves) = (cx.cluster, &self.operations.moves);

        let draining = moves.iter().filter(|each| each.is_draining() && !each.drains_by_termination(cluster));
        let mut sources: Vec<_> = draining.flat_map(Operation::sources).collect();
        sources.sort_by_key(|source| (!source.is_evicting(), !source.is_admitted()));
        let sources = sources.into_iter().map(Source::id).collect();

        let mut options = cx.settings.solver.clone();
        let launching = moves.iter().filter(|each| !each.is_draining()).flat_map(|each| &each.replacements);
        options.closed.extend(launching.cloned().map(MachineId::Claim).chain(self.move_sources().map(Source::id)));
        options.closed.extend(cluster.machines().filter(|machine| !is_usable(machine)).map(|machine| machine.id()));
        // A pod that is sent to one of these is evicted twice, so only a search may choose them.
        let going = self.outgoing.machines.iter().cloned().chain(self.empty_machines());
        options.closed.extend(going.filter(|id| !self.drain.destinations.contains(id)));

        let pods = tainted.iter().filter_map(|id| cluster.machine(id)).flat_map(|each| cluster.movable_pods(&each));
        let must_wait = |pod: &Pod| cx.outbox.holds(&pod.id, cx.now) || self.successors.holds_back(cluster, pod);
        let withheld = pods.filter(|pod| must_wait(pod)).map(|pod| pod.id.clone()).collect();
        let (destinations, target) = (self.drain.by_pod.clone(), self.drain.current.clone());
        let drain = Drain { sources, destinations, target, is_unsteered: !cx.settings.steering, ..Drain::default() };
        (self.drain.phase, self.drain.is_outdated, self.drain.planned_sources) =
            (DrainPhase::Planning, false, tainted.len());
        let causes = moves.iter().flat_map(|each| each.sources().map(|source| (source.id(), each.cause()))).collect();
        let query = DrainQuery { drain, causes, tainted, withheld, pacing: cx.pacing() };
        cx.compute(cluster.clone(), Query::Drain(query), options);
    }

    /// Evicts the pods of the batch that may still go, and still fit. Returns whether there were any.
    fn evict(&mut self, cx: &mut Context<'_>, batch: &[Arc<Pod>], tainted: &BTreeMap<MachineId, Cause>) -> bool {
        let cluster = cx.cluster;
        // While the batch was planned, its destination may have failed, or become a source of a newer move.
        let takes_pods = |id: &&MachineId| {
            cluster.machine(id).is_some_and(|machine| is_usable(&machine))
                && self.move_sources().all(|it| it.id() != **id)
        };
        let Some(destination) = self.drain.current.as_ref().filter(takes_pods) else { return false };
        let steps = next_steps(cluster, (destination, batch), tainted, &cx.pacing(), &cx.settings.solver, cx.now);
        let has_steps = !steps.is_empty();
        for (pod, step) in steps {
            let Some(claim) = cluster.machine_of_pod(&pod).and_then(|machine| machine.claim) else { continue };
            let Some(operation) = self.operations.with_source(&claim.meta.name) else { continue };
            match cx.move_pod(&pod, step) {
                Ok(()) => {
                    operation.set_phase(cx, Phase::Committed);
                    self.successors.expect(&pod, operation, cx.now);
                }
                Err(why @ KeepReason::Workload(_)) => operation.release(cx, &mut self.backoff, &claim.meta.name, why),
                Err(_) => {}
            }
        }
        has_steps
    }

    pub(crate) fn eviction_finished(&mut self, cx: &mut Context<'_>, pod: &ObjectId, uid: &Name, outcome: &Outcome) {
        let Some(pod) = self.successors.eviction_finished(pod, uid, outcome) else { return };
        let Some(claim) = cx.cluster.machine_of_pod(&pod).and_then(|machine| machine.claim) else { return };
        let (name, is_done) = (&claim.meta.name, *outcome == Outcome::Done);
        if let Some(operation) = self.operations.moves.iter_mut().find(|each| each.source(name).is_some()) {
            // An eviction that timed out may have done nothing, so a pause or a budget still stops its source.
            if is_done && operation.source(name).is_some_and(Source::is_admitted) {
                operation.set_state(cx, name, SourceState::Evicting);
            }
            operation.last_progress = if is_done { cx.now } else { operation.last_progress };
        }
        if is_done {
            self.drain.last_eviction = cx.now;
            self.admission.last_progress.extend(claim.pool().map(|pool| (pool.clone(), cx.now)));
            // A source whose pods only wait for their batch has not stalled.
            let waiting = mem::take(&mut self.drain.with_evictable_pods);
            let sources = self.operations.moves.iter_mut().flat_map(Operation::sources_mut);
            sources.filter(|source| waiting.contains(&source.id())).for_each(|source| source.last_progress = cx.now);
        }
    }
}

fn spot_hosts(cluster: &Cluster, destination: &MachineId, batch: &[Arc<Pod>]) -> BTreeSet<MachineId> {
    let pods: Vec<_> = batch.iter().filter(|pod| pod.on_demand_floor.is_some()).collect();
    if pods.is_empty() || cluster.machine(destination).is_none_or(|it| it.is_spot()) {
        return BTreeSet::new();
    }
    let has_room = |room: Resources| pods.iter().any(|pod| pod.needs.requests.exceeds(&room).is_none());
    cluster.lasting_machines().filter(|it| it.is_spot() && has_room(free_room(cluster, it))).map(|it| it.id()).collect()
}
