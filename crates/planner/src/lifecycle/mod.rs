//! One machine, from its claim to its end.

mod activity;
mod drain;
mod initialization;
mod launch;
mod news;
mod registration;
mod termination;

use dovetail_model::{Instance, Kind, Machine, MachineId, Meta, Name, Timestamp};

use crate::conditions::{INITIALIZED, LAUNCHED, REGISTERED};
use crate::context::Context;
use crate::draft::{ClaimDraft, NodeDraft, is_unreadable};
use crate::memory::Memory;
use crate::{Removal, What, steering};
pub(crate) use activity::is_pod_event;
pub(crate) use launch::launch_finished;
pub(crate) use news::{claim_changed, node_changed};

/// What is worth remembering about a machine. Losing it costs a repeated call or a longer wait, no more.
#[derive(Debug, Default)]
pub(crate) struct Memo {
    first_launch: Option<Timestamp>,
    launch_error: Option<String>,
    /// A launch's result, until the claim has recorded it.
    instance: Option<Box<Instance>>,
    node_missing_since: Option<Timestamp>,
    draining_since: Option<Timestamp>,
    /// The warnings that have been given, so that each is given once.
    told: Vec<What>,
    /// Its claim is to be deleted.
    pub(crate) removal: Option<Removal>,
    pub(crate) pod_event: Option<Timestamp>,
    /// A listing lacked its instance, and its Node is not Ready.
    pub(crate) skips_drain: bool,
    /// The provider has said so when asked to terminate it.
    pub(crate) instance_gone: bool,
    pub(crate) steering: steering::Trouble,
}

impl Memo {
    pub(crate) fn tell_once(&mut self, cx: &mut Context<'_>, kind: Kind, meta: &Meta, what: What) {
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
        if machine.is_none_or(|machine| machine.is_leaving() || machine.node.is_none() || is_unreadable(&machine)) {
            memory.empties.withdraw(name, cx.agenda);
        }
    }
    let Some(machine) = machine.filter(|machine| !is_unreadable(machine)) else { return };
    let mut claim = machine.claim.map(|claim| ClaimDraft::new(claim, cx.now));
    let mut node = machine.node.map(NodeDraft::new);
    match (&mut claim, &mut node) {
        (None, Some(node)) if !machine.is_leaving() || !cx.index.is_ours(node.seen) => steering::lift_all(node),
        (claim, node) if machine.is_leaving() => {
            termination::run(cx, memory.machines.entry(id.clone()).or_default(), claim.as_mut(), node.as_mut());
        }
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
    let Memory { machines, provisioner, empties, .. } = memory;
    let memo = machines.entry(machine.id()).or_default();
    if memo.removal.is_none() {
        memo.removal = launch::run(cx, memo, claim);
    }
    if memo.removal.is_none() && claim.seen.is_launched() {
        memo.removal = registration::run(cx, memo, claim, node.as_deref_mut());
    }
    if let Some(node) = node.as_deref_mut().filter(|_| memo.removal.is_none()) {
        memo.removal = initialization::run(cx, machine, claim, node);
    }
    if memo.removal.is_some() {
        return claim.delete = true;
    }
    steering::run(cx, memo, machine, claim.seen, node.as_deref_mut());
    provisioner.keep_list(cx, machine, claim, memo.steering.overrun);
    if let Some(node) = node {
        activity::run(cx, memo, claim);
        empties.review(cx, memo, provisioner, machine, claim, node);
    }
    // A new claim gets its first status with its launch, which spares a write.
    if !claim.wanted.status.conditions.0.is_empty() {
        claim.conditions().sum_up(&[LAUNCHED, REGISTERED, INITIALIZED]);
    }
}

/// The memo of a claim that still exists, and is the one that a finished call was for.
pub(crate) fn memo_of<'a>(cx: &Context<'_>, memory: &'a mut Memory, claim: &Name, uid: &Name) -> Option<&'a mut Memo> {
    cx.cluster.claims().get(claim).filter(|current| current.meta.uid == *uid)?;
    Some(memory.machines.entry(MachineId::Claim(claim.clone())).or_default())
}
