//! A claim's list of planned pods, from its creation until its node opens.

use dovetail_model::{Claim, Machine, MachineId, Name, Resources, SignedDuration, Timestamp};

use super::{Miss, Provisioner};
use crate::agenda::Task;
use crate::conditions::INITIALIZED;
use crate::context::Context;
use crate::draft::{ClaimDraft, is_unreadable};
use crate::steering::free_room;
use crate::time::{after, seconds};
use crate::{DecisionKind, Outcome};

/// How long kube-scheduler takes to fill a node that has opened.
const SCATTERING: SignedDuration = seconds(3);
/// An API server that is starting refuses everything for a moment.
const REFUSALS_IGNORED: u32 = 3;

impl Provisioner {
    /// Crosses off the intents that the claim has caught up with, or never will.
    pub(crate) fn settle(&mut self, cx: &mut Context<'_>, name: &Name, machine: Option<&Machine<'_>>) {
        let claim = machine.and_then(|machine| machine.claim);
        if let Some(claim) = claim {
            self.intents.confirm(cx, claim);
        }
        let live = claim.filter(|_| machine.is_some_and(|each| !each.is_deleting() && !is_unreadable(each)));
        let mut settled = false;
        if live.is_none_or(Claim::is_launched) && !self.is_creating(name) {
            settled |= self.intents.unlaunched.remove(name);
        }
        if let Some(pods) = self.intents.additions.get_mut(name) {
            pods.retain(|pod| claim.is_none_or(|claim| !claim.planned_pods.contains(pod)));
            let too_late = live.is_none_or(Claim::is_overdue) || machine.is_some_and(Machine::is_in_service);
            if too_late && !pods.is_empty() {
                self.batch.add_pod(cx.now);
            }
            if too_late || pods.is_empty() {
                self.intents.additions.remove(name);
                settled = true;
            }
        }
        if settled {
            cx.agenda.wake(Task::Provision);
        }
    }

    /// `overrun` says that other pods have taken the room, so that waiting is in vain.
    pub(crate) fn keep_list(
        &mut self,
        cx: &mut Context<'_>,
        machine: &Machine<'_>,
        claim: &mut ClaimDraft<'_>,
        overrun: bool,
    ) {
        let seen = claim.seen;
        if let Some(pods) = self.intents.additions.get(&seen.meta.name) {
            claim.wanted.planned_pods = cx.cluster.planned_pods(seen).map(|pod| &pod.id).chain(pods).cloned().collect();
        } else if !seen.planned_pods.is_empty()
            && machine.is_in_service()
            && let Some(initialized) = seen.status.conditions.true_since(INITIALIZED)
            && (overrun
                || cx.cluster.planned_pods(seen).next().is_none()
                || is_crowded_out(cx, machine, seen, initialized)
                || cx.reached(self.arrivals.deadline(initialized)))
        {
            claim.wanted.planned_pods.clear();
        }
    }

    /// The claim's node has opened or is overdue, and its list is gone. Whoever did not come is planned again.
    pub(super) fn list_cleared(&mut self, cx: &mut Context<'_>, previous: &Claim) {
        let machine = MachineId::Claim(previous.meta.name.clone());
        self.nominations.linger(machine.clone(), cx.now);
        self.count_misses(cx, previous, if previous.is_overdue() { Miss::NoNode } else { Miss::NotBound });
        for pod in cx.cluster.planned_pods(previous) {
            // This keeps the node until the next solve has decided.
            self.nominations.add(&pod.id, &machine, cx.agenda, cx.now);
            self.batch.add_pod(cx.now);
        }
    }

    /// The claim was bought in vain for the pods that still wait for it.
    pub(crate) fn count_misses(&mut self, cx: &mut Context<'_>, claim: &Claim, miss: Miss) {
        for pod in cx.cluster.planned_pods(claim).filter(|pod| pod.node.is_none()) {
            let delay = self.misses.left_over(pod, miss, claim.meta.created, cx.now);
            if let Some(retry_in) = delay.filter(|_| miss == Miss::NotBound) {
                cx.tell_pod(
                    pod,
                    DecisionKind::DidNotBind { machine: MachineId::Claim(claim.meta.name.clone()), retry_in },
                );
            }
        }
    }

    pub(crate) fn create_finished(&mut self, cx: &mut Context<'_>, name: &Name, outcome: &Outcome) {
        if let Some(claim) = cx.cluster.claims().get(name) {
            self.intents.confirm(cx, claim);
        }
        let Some(creation) = self.intents.creations.get_mut(name) else { return };
        match outcome {
            Outcome::Forbidden(_) if creation.refusals < REFUSALS_IGNORED => return creation.refusals += 1,
            Outcome::Forbidden(_) => {
                for pod in creation.claim.planned_pods.iter().filter_map(|pod| cx.cluster.pods().get(pod)) {
                    self.misses.refused(pod, Miss::NoNode, cx.now);
                }
            }
            // The name belongs to a claim that is not ours.
            Outcome::AlreadyExists if !creation.in_doubt => {}
            // It has come and gone.
            Outcome::Done => {}
            _ => return creation.in_doubt = true,
        }
        self.intents.creations.remove(name);
        self.intents.unlaunched.remove(name);
        self.batch.add_pod(cx.now);
        cx.agenda.wake(Task::Provision);
    }
}

/// Whether other pods have taken the room of those on the list, as they do where there is no gate. While more nodes
/// are about to open, those may yet take the pods in.
fn is_crowded_out(cx: &mut Context<'_>, machine: &Machine<'_>, claim: &Claim, initialized: Timestamp) -> bool {
    cx.poll(seconds(1));
    let mut wanted = Resources::default();
    cx.cluster.planned_pods(claim).for_each(|pod| wanted += &pod.needs.requests);
    cx.now >= after(initialized, SCATTERING)
        && cx.index.starts_alone(&claim.meta.name)
        && wanted.exceeds(&free_room(cx.cluster, machine)).is_some()
}
