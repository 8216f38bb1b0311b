//! One machine, from its claim to its end.

mod activity;
mod attempt;
mod drain;
mod duplicates;
mod expiry;
mod initialization;
mod launch;
mod news;
mod registration;
mod repair;
mod termination;
mod upkeep;

use dovetail_model::{Instance, Kind, Machine, MachineId, Meta, Name, SignedDuration, Timestamp, keys};

use crate::conditions::{CONSOLIDATABLE, INITIALIZED, LAUNCHED, REGISTERED};
use crate::context::Context;
use crate::disruption::{blocker, is_spare};
use crate::draft::{ClaimDraft, NodeDraft, has_taint, is_unreadable, set_disruption};
use crate::memory::Memory;
use crate::replicas::is_static;
use crate::time::{after, minutes, whole_seconds};
use crate::{Cause, DecisionKind, Request, drift, steering};
pub(crate) use activity::is_pod_event;
pub(crate) use attempt::doubt_launches;
pub(crate) use expiry::expiry;
pub(crate) use launch::launch_finished;
pub(crate) use news::{claim_changed, node_changed};
pub use repair::{Diagnosis, NoRepair, diagnose};
pub(crate) use termination::annotated_deadline;
pub(crate) use upkeep::reservation_label;

/// Between a taint and the look at its node's pods: time for a binding that was under way to land.
const LAST_BINDING: SignedDuration = SignedDuration::from_millis(500);

/// How long this process tries to patch a Node before a limit applies. It may have been away until now.
const PATCH_PATIENCE: SignedDuration = minutes(1);

/// What is worth remembering about a machine. Losing it costs a repeated call or a longer wait, no more.
#[derive(Debug, Default)]
pub(crate) struct Memo {
    first_launch: Option<Timestamp>,
    /// Its first launch has been handed out, and has had no answer.
    is_queued: bool,
    launch_error: Option<String>,
    pub(crate) attempts: attempt::Attempts,
    /// A launch's result, until the claim has recorded it.
    instance: Option<Box<Instance>>,
    node_missing_since: Option<Timestamp>,
    /// Since when the patch that registers its Node has been tried.
    registering_since: Option<Timestamp>,
    /// The same, for the patch that labels it as initialized.
    initializing_since: Option<Timestamp>,
    /// Since when its Node has been seen with a taint that keeps pods off for good.
    tainted_since: Option<Timestamp>,
    /// When the last reading of its pods was asked for.
    pub(crate) pods_read: Option<Timestamp>,
    /// The warnings that have been given, so that each is given once.
    told: Vec<DecisionKind>,
    /// Its claim is to be deleted.
    pub(crate) removal: Option<Cause>,
    /// Why a move or the removal of empty nodes has deleted the claim.
    pub(crate) deleted_for: Option<Cause>,
    pub(crate) pod_event: Option<Timestamp>,
    /// The cloud says that its instance is gone. That counts only while its Node is not Ready.
    pub(crate) skips_drain: bool,
    /// The provider has said so when asked to terminate it.
    pub(crate) instance_gone: bool,
    /// Its instance or its node is broken, so its drain is to end at this time.
    pub(crate) forced_end: Option<Timestamp>,
    /// A listing showed that its instance now runs on demand.
    pub(crate) lost_reservation: bool,
    /// From the last listing that showed its instance.
    pub(crate) network: Option<drift::Sighting>,
    pub(crate) is_tagged: bool,
    pub(crate) steering: steering::Trouble,
}

impl Memo {
    /// The provider ID of an instance that the claim has yet to record.
    pub(crate) fn unrecorded_instance(&self) -> Option<&Name> {
        self.instance.as_ref().map(|instance| &instance.provider_id)
    }

    /// Whether the node is tainted, and the cluster shows every pod that bound before that.
    pub(crate) fn is_sealed(&self, cx: &mut Context<'_>, node: &Name) -> bool {
        let since = self.tainted_since.map(|since| after(since, LAST_BINDING));
        since.is_some_and(|since| cx.reached(since) && self.has_read_pods(cx, node, since))
    }

    /// If not, they are read, and the task runs again.
    pub(crate) fn has_read_pods(&self, cx: &mut Context<'_>, node: &Name, since: Timestamp) -> bool {
        if self.pods_read < Some(since) {
            cx.send(Request::ReadPods { node: node.clone(), asked: cx.now });
        }
        self.pods_read >= Some(since)
    }

    pub(crate) fn tell_once(&mut self, cx: &mut Context<'_>, kind: Kind, meta: &Meta, what: DecisionKind) {
        const REMEMBERED: usize = 16;
        if !self.told.contains(&what) {
            self.told.truncate(REMEMBERED - 1);
            self.told.insert(0, what.clone());
            cx.tell(kind, meta, what);
        }
    }
}

pub(crate) fn reconcile(cx: &mut Context<'_>, memory: &mut Memory, id: &MachineId) {
    let machine = cx.cluster.machine(id).filter(|machine| machine.id() == *id);
    if let MachineId::Claim(name) = id {
        memory.provisioner.settle(cx, name, machine.as_ref());
        if machine.is_none_or(|machine| machine.is_deleting() || machine.node.is_none() || is_unreadable(&machine)) {
            memory.empties.withdraw(name, cx.agenda);
        }
    }
    // A patch of an unreadable Node could drop the taints that were not understood.
    let Some(machine) = machine.filter(|machine| machine.node.is_none_or(|node| node.problem.is_none())) else {
        return;
    };
    let mut claim = machine.claim.map(|claim| ClaimDraft::new(claim, cx.now));
    let mut node = machine.node.map(NodeDraft::new);
    match (&mut claim, &mut node) {
        (None, Some(node)) if !machine.is_deleting() || !cx.index.is_ours(node.seen) => {
            steering::lift_all(node);
            memory.mover.marks.put_soft_taint(id, node);
        }
        (claim, node) if machine.is_deleting() => {
            let memo = memory.machines.entry(id.clone()).or_default();
            // The deadline follows the deletion. Left on a node that recovers, it would cut a later drain short.
            if memo.forced_end.is_none() && repair::is_due(cx, memo, &machine) {
                memo.forced_end = Some(whole_seconds(cx.now));
            }
            termination::run(cx, memo, claim.as_mut(), node.as_mut());
        }
        (Some(claim), node) if claim.seen.problem.is_some() => node.iter_mut().for_each(steering::lift_all),
        (Some(claim), node) => live(cx, memory, &machine, claim, node.as_mut()),
        (None, _) => {}
    }
    if let Some(write) = node.and_then(NodeDraft::into_write) {
        cx.send(write);
    }
    if let Some(claim) = claim {
        claim.send(cx);
    }
}

fn live(
    cx: &mut Context<'_>,
    memory: &mut Memory,
    machine: &Machine<'_>,
    claim: &mut ClaimDraft<'_>,
    mut node: Option<&mut NodeDraft<'_>>,
) {
    let Memory { machines, provisioner, empties, mover, .. } = memory;
    let (id, marks) = (machine.id(), &mover.marks);
    let memo = machines.entry(machine.id()).or_default();
    // A static pool wants its nodes even when they are empty, and its count alone says which are too many.
    let is_spare = is_spare(cx, marks, claim.seen)
        && !is_static(cx.cluster, claim.seen)
        && !provisioner.buffers.seats.any_on(&id)
        && !provisioner.is_adding_to(&claim.seen.meta.name);
    // Once it is open, pods can bind at any moment, and it goes as other empty nodes do.
    if is_spare && machine.is_starting() && blocker(cx.cluster, machine, cx.now).is_none() {
        memo.removal.get_or_insert(Cause::Spare);
    }
    duplicates::report(cx, memo, machine);
    // Judged afresh each time, so that a node that recovers before its deletion gets through is kept.
    if memo.removal.is_none_or(|why| why == Cause::Unhealthy) {
        memo.removal = repair::is_due(cx, memo, machine).then_some(Cause::Unhealthy);
    }
    if memo.removal.is_none() {
        memo.removal = expiry::run(cx, claim);
    }
    if memo.removal.is_none() {
        memo.removal = launch::run(cx, memo, claim);
    }
    if memo.removal.is_none() && claim.seen.is_launched() {
        memo.removal = registration::run(cx, memo, claim, node.as_deref_mut());
    }
    if let Some(node) = node.as_deref_mut().filter(|_| memo.removal.is_none()) {
        memo.removal = initialization::run(cx, memo, machine, claim, node);
    }
    if memo.removal.is_some() {
        return claim.delete = true;
    }
    upkeep::run(cx, memo, claim, node.as_deref_mut());
    drift::mark(cx, machine, memo.network.as_ref(), claim);
    steering::run(cx, memo, provisioner.arrivals, machine, claim.seen, node.as_deref_mut());
    provisioner.keep_list(cx, machine, claim, memo.steering.overrun);
    marks.put_record(&id, claim, is_spare);
    provisioner.buffers.seats.put_record(&mut claim.wanted.meta);
    if let Some(node) = node {
        memo.tainted_since = has_taint(node.seen, keys::DISRUPTED_TAINT).then(|| memo.tainted_since.unwrap_or(cx.now));
        activity::run(cx, memo, claim);
        let is_due = !marks.involve(&id) && (is_spare || claim.wanted.status.conditions.is_true(CONSOLIDATABLE));
        let emptiness = empties.review(cx, memo, provisioner, machine, is_due);
        set_disruption(claim, node, marks.disruption(&id).or(emptiness));
        marks.put_soft_taint(&id, node);
    }
    // A new claim gets its first status with its launch, which spares a write.
    if !claim.wanted.status.conditions.0.is_empty() {
        claim.conditions().sum_up(&[LAUNCHED, REGISTERED, INITIALIZED]);
    }
}

/// Lets the pods of a machine that stays, but has not come up, be planned again. The claim must show that it is
/// overdue first, or they would be planned on it once more.
fn release_pods(claim: &mut ClaimDraft<'_>) {
    if claim.seen.is_overdue() {
        claim.wanted.planned_pods.clear();
    }
}

/// The memo of a claim that still exists, and is the one that a finished call was for.
pub(crate) fn memo_of<'a>(cx: &Context<'_>, memory: &'a mut Memory, claim: &Name, uid: &Name) -> Option<&'a mut Memo> {
    cx.cluster.claims().get(claim).filter(|current| current.meta.uid == *uid)?;
    Some(memory.machines.entry(MachineId::Claim(claim.clone())).or_default())
}
