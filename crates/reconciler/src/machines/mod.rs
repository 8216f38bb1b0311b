//! One machine, from its claim's launch to its termination. A machine's task makes all writes to its claim and Node.

mod attempt;
mod consolidatable;
mod deletion;
mod drain;
mod drift_marks;
mod duplicates;
mod garbage;
mod initialization;
mod interruption;
mod launch;
mod markers;
mod reboot;
mod registration;
mod status_checks;
mod steering;
mod tagging;
mod termination;
mod transitions;

use std::collections::BTreeMap;
use std::mem;

use dovetail_model::conditions::{INITIALIZED, LAUNCHED, REGISTERED};
use dovetail_model::{Cause, Claim, Machine, MachineId, Name, Timestamp, keys};
use dovetail_planner::timing::{after, whole_seconds};
use dovetail_planner::{ObservedInstance, SteadyLoad, blocker};

use crate::decision::{About, DecisionKind};
use crate::provisioning::Provisioner;
use crate::request::{Outcome, Request};
use crate::runtime::{ClaimDraft, Context, NodeDraft, Task, has_taint};
use crate::timing::{LAST_BINDING, REPAIR_DRAIN};
use attempt::Attempts;
use deletion::{due_repair, is_expired_by_force, is_repaired_at_once, set_cause};
pub(crate) use drift_marks::DriftInputs;
use drift_marks::mark_drift;
use duplicates::report_duplicates;
use garbage::GarbageCollector;
use interruption::PendingAck;
use launch::LaunchState;
pub(crate) use markers::DesiredMarkers;
use reboot::RebootProgress;
use status_checks::FailedCheck;
use steering::SteeringState;
pub use steering::sweep;
pub(crate) use steering::{lift_steering, restore_pods};
pub(crate) use transitions::StartResult;

#[derive(Debug, Default)]
pub(crate) struct Machines {
    states: BTreeMap<MachineId, MachineState>,
    markers: DesiredMarkers,
    collector: GarbageCollector,
    acks: Vec<PendingAck>,
}

/// What is remembered about a machine. Losing it costs a repeated call or a longer wait, and no more.
#[derive(Debug, Default)]
struct MachineState {
    launch: LaunchState,
    node_missing_since: Option<Timestamp>,
    /// Since when the patch that registers the Node has been tried.
    registering_since: Option<Timestamp>,
    /// Since when the patch that labels the Node as initialized has been tried.
    initializing_since: Option<Timestamp>,
    /// Since when the Node has been seen with a taint that keeps pods off for good.
    tainted_since: Option<Timestamp>,
    /// When the last listing of the Node's pods was asked for.
    pods_listed: Option<Timestamp>,
    last_pod_event: Option<Timestamp>,
    load: Option<SteadyLoad>,
    /// The claim is to be deleted outside the budgets, as soon as that works.
    must_delete: Option<Cause>,
    /// The cause of the last attempt to delete the claim, until the claim stores it.
    deleted_for: Option<Cause>,
    /// The cloud says that the instance is gone. That counts only while the Node is not Ready.
    skips_drain: bool,
    /// The provider has confirmed that the instance is gone, when asked to terminate it.
    instance_gone: bool,
    /// The instance or the node is broken, so the drain is to end at this time.
    forced_deadline: Option<Timestamp>,
    /// The claim was deleted first, and the nodes for its pods are not there yet.
    awaits_replacement: bool,
    failed_check: Option<FailedCheck>,
    /// A listing showed that the instance now runs on demand.
    lost_reservation: bool,
    /// From the last listing that showed the instance.
    observed: Option<ObservedInstance>,
    is_tagged: bool,
    reboot: RebootProgress,
    steering: SteeringState,
}

impl Machines {
    pub(crate) fn start(&mut self, cx: &mut Context<'_>) {
        cx.cluster.machines().for_each(|machine| cx.queue.add(Task::Machine(machine.id())));
        cx.queue.add(Task::CollectGarbage);
        for claim in cx.cluster.claims().values().filter(|claim| !claim.is_launched()) {
            self.state_of(claim).launch.attempts = Attempts::after_restart(claim, cx.now);
        }
    }

    pub(crate) fn reconcile(&mut self, cx: &mut Context<'_>, provisioner: &mut Provisioner, id: &MachineId) {
        let Some(machine) = cx.cluster.machine(id).filter(|machine| machine.id() == *id) else { return };
        self.act_on_failed_check(cx, &machine);
        // A patch of an unreadable Node could drop the taints that were not understood.
        let mut node = machine.node.filter(|node| node.problem.is_none()).map(NodeDraft::new);
        let mut claim = machine.claim.map(|claim| ClaimDraft::new(claim, cx.now));
        let mut deletion = None;
        match (&mut claim, &mut node) {
            (claim, None) if machine.node.is_some() => {
                let Some(claim) = claim.as_mut().filter(|claim| claim.seen.meta.deleting.is_some()) else { return };
                self.state_of(claim.seen).store_cause(claim);
            }
            (None, Some(node)) if !machine.is_deleting() || !cx.index.is_ours(node.seen) => lift_steering(node),
            (claim, node) if machine.is_deleting() => {
                let state = self.states.entry(id.clone()).or_default();
                // The deadline is set only once deleted. Left on a node that recovers, it would cut a later drain short.
                let is_repaired =
                    machine.claim.is_some_and(|claim| state.deletion_cause(claim) == Some(Cause::Unhealthy));
                if state.forced_deadline.is_none()
                    && let Some(drain) =
                        due_repair(cx, &machine).map(|it| it.policy.drain).or(is_repaired.then_some(REPAIR_DRAIN))
                {
                    let drain = if cx.settings.gates.legacy_node_repair { Default::default() } else { drain };
                    state.forced_deadline = Some(whole_seconds(after(cx.now, drain)));
                }
                if claim.as_ref().is_some_and(|claim| claim.seen.meta.deleting.is_none()) {
                    deletion = Some(*state.must_delete.get_or_insert(Cause::NodeDeleted));
                } else {
                    claim.iter_mut().for_each(|claim| state.store_cause(claim));
                    state.awaits_replacement = provisioner.awaits_replacement(cx, &machine);
                    termination::run(cx, state, claim.as_mut(), node.as_mut());
                }
            }
            (Some(claim), node) if claim.seen.problem.is_some() => node.iter_mut().for_each(lift_steering),
            (Some(claim), node) => deletion = self.reconcile_live(cx, provisioner, &machine, claim, node.as_mut()),
            (None, _) => {}
        }
        node.and_then(NodeDraft::into_request).into_iter().for_each(|request| cx.send(request));
        match (claim, deletion) {
            (Some(claim), Some(cause)) => self.store_cause_and_delete(cx, claim.seen, cause),
            (claim, _) => claim.and_then(ClaimDraft::into_request).into_iter().for_each(|request| cx.send(request)),
        }
    }

    /// For a machine that is not being deleted. Returns the cause, if its claim is to be deleted now.
    fn reconcile_live(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &mut Provisioner,
        machine: &Machine<'_>,
        claim: &mut ClaimDraft<'_>,
        mut node: Option<&mut NodeDraft<'_>>,
    ) -> Option<Cause> {
        let (id, is_spare) = (machine.id(), self.is_spare(cx, provisioner, machine));
        let repair = due_repair(cx, machine).filter(|_| !machine.is_rebooting());
        if let Some(diagnosis) = &repair
            && machine.is_in_service()
            && diagnosis.calls_for_reboot(machine, cx.settings.gates, cx.now)
        {
            self.request_reboot(cx, machine, claim, diagnosis);
        }
        let (state, markers) = (self.states.entry(id.clone()).or_default(), &self.markers);
        report_duplicates(cx, machine);
        // Once a spare node is in service, pods can bind at any moment, so it is removed as any empty node is.
        let is_unused = is_spare && machine.is_starting() && blocker(cx.cluster, machine, cx.now).is_none();
        // Health is judged afresh each time, so that a node that recovers before its deletion gets through is kept.
        state.must_delete = (state.must_delete.filter(|cause| *cause != Cause::Unhealthy))
            .or(is_unused.then_some(Cause::Spare))
            .or((machine.is_starting() && provisioner.has_abandoned(&claim.seen.meta.name))
                .then_some(Cause::GangIncomplete))
            .or((repair.is_some() && is_repaired_at_once(cx, machine)).then_some(Cause::Unhealthy))
            .or(reboot::is_lost(machine).then_some(Cause::Unhealthy))
            .or_else(|| is_expired_by_force(cx, machine).then_some(Cause::Expired))
            .or_else(|| launch::run(cx, &mut state.launch, claim))
            .or_else(|| claim.seen.is_launched().then(|| registration::run(cx, state, claim, node.as_deref_mut()))?)
            .or_else(|| initialization::run(cx, state, machine, claim, node.as_deref_mut()?));
        if state.must_delete.is_some() {
            return state.must_delete;
        }
        let chosen = markers.chosen.get(&id).copied();
        state.deleted_for = state.deleted_for.filter(|_| chosen.is_some());
        set_cause(claim, None);
        tagging::run(cx, state, claim, node.as_deref_mut());
        mark_drift(cx, machine, state.observed.as_ref(), claim);
        steering::run(cx, &mut state.steering, provisioner.bindings, machine, claim.seen, node.as_deref_mut());
        provisioner.update_planned_pods(cx, machine, claim, state.steering.room_taken);
        markers.annotate(&id, claim, is_spare);
        provisioner.buffers.room.annotate(&mut claim.wanted.meta);
        if let Some(node) = node {
            let is_tainted = has_taint(node.seen, keys::DISRUPTED_TAINT);
            state.tainted_since = is_tainted.then(|| state.tainted_since.unwrap_or(cx.now));
            consolidatable::run(cx, state, claim);
            consolidatable::record_load(cx, state, machine, claim);
            markers.apply(&id, claim, node);
            reboot::run(cx, state, claim, node);
        }
        // A new claim gets its first status with its launch, which saves a write.
        if !claim.wanted.status.conditions.0.is_empty() {
            claim.conditions().sum_up(&[LAUNCHED, REGISTERED, INITIALIZED]);
        }
        None
    }

    /// Takes note of how a request about a machine ended.
    pub(crate) fn finished(
        &mut self,
        cx: &mut Context<'_>,
        provisioner: &mut Provisioner,
        request: Request,
        outcome: Outcome,
    ) {
        let cluster = cx.cluster;
        let current = |name: &Name, uid: &Name| cluster.claims().get(name).filter(|claim| claim.meta.uid == *uid);
        match (request, outcome) {
            (Request::Launch { claim, attempt }, outcome) => {
                self.launch_finished(cx, provisioner, &claim, attempt, outcome)
            }
            (Request::TagInstance { claim }, Outcome::Done) if current(&claim.meta.name, &claim.meta.uid).is_some() => {
                self.state_of(&claim).is_tagged = true;
            }
            (Request::Reboot { claim }, Outcome::Done) if current(&claim.meta.name, &claim.meta.uid).is_some() => {
                self.state_of(&claim).reboot = RebootProgress::Issued;
            }
            (Request::Terminate { claim, claim_uid: Some(uid), .. }, outcome)
                if let Some(claim) = current(&claim, &uid) =>
            {
                let state = self.state_of(claim);
                state.instance_gone |= state.launch.attempts.shows_end(cx, claim, &outcome);
            }
            (
                Request::Terminate { claim_uid: None, provider_id: Some(id), .. },
                end @ (Outcome::Terminating | Outcome::Terminated | Outcome::NotFound),
            ) => self.orphan_terminated(cx, &id, end != Outcome::Terminating),
            (Request::ReadPods { node, asked }, Outcome::Done) => {
                let machine = cluster.nodes().get(&node).map(|node| cluster.machine_of_node(node).id());
                if let Some(state) = machine.and_then(|id| self.states.get_mut(&id)) {
                    state.pods_listed = Some(asked);
                }
            }
            (Request::LookUpInstance { provider_id }, outcome) => self.instance_looked_up(cx, &provider_id, &outcome),
            (Request::ListInstances, Outcome::Instances(instances)) => {
                self.instances_listed(cx, provisioner, instances)
            }
            // A failed test of the pod's UID has the same status code as a policy's refusal.
            (Request::AddTicket { pod, uid, claim }, Outcome::Forbidden(error))
                if cluster.pods().get(&pod).is_some_and(|current| current.uid == uid) =>
            {
                let state = self.states.get_mut(&MachineId::Claim(claim.clone()));
                if state.is_some_and(|state| !mem::replace(&mut state.steering.ticket_refused, true)) {
                    cx.queue.add(Task::claim(&claim));
                    cx.emit(About::pod(pod, uid), DecisionKind::TicketRefused(error));
                }
            }
            _ => {}
        }
    }

    /// Whether the node is tainted, and the cluster shows every pod that was bound to it before that and before `since`.
    pub(crate) fn is_tainted_and_pods_listed(
        &self,
        cx: &mut Context<'_>,
        machine: &Machine<'_>,
        since: Timestamp,
    ) -> bool {
        let state = self.states.get(&machine.id()).zip(machine.node_name());
        state.is_some_and(|(state, node)| state.is_tainted_and_pods_listed(cx, node, since))
    }

    fn state_of(&mut self, claim: &Claim) -> &mut MachineState {
        self.states.entry(MachineId::Claim(claim.meta.name.clone())).or_default()
    }
}

impl MachineState {
    /// If the pods have yet to be listed, this asks for that, and the task runs again.
    fn is_tainted_and_pods_listed(&self, cx: &mut Context<'_>, node: &Name, since: Timestamp) -> bool {
        let Some(since) = self.tainted_since.map(|tainted| after(tainted, LAST_BINDING).max(since)) else {
            return false;
        };
        if cx.due_or_requeue(since) && self.pods_listed < Some(since) {
            cx.send(Request::ReadPods { node: node.clone(), asked: cx.now });
        }
        self.pods_listed >= Some(since)
    }
}

/// Lets the pods of a machine that stays, but has not come up, be planned again. The claim must first show that it is
/// overdue, or they would be planned on it once more.
fn release_pods(claim: &mut ClaimDraft<'_>) {
    if claim.seen.is_overdue() {
        claim.wanted.planned_pods.clear();
    }
}
