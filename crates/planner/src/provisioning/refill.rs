//! Carries out the filling of CapacityBuffers, after each solve for real pods.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cluster, MachineId, Name, ObjectId, Plan, Pod, SignedDuration, Timestamp};

use super::{Miss, Provisioner};
use crate::agenda::Task;
use crate::buffers::{Filling, Seat, Seats, Statuses, fill, seated};
use crate::conditions::INITIALIZED;
use crate::context::Context;
use crate::disruption::Mover;
use crate::stand_ins::stand_in_id;
use crate::time::{after, minutes, seconds};

/// How long a new node must be of use before its purchase counts as a success.
const PROBATION: SignedDuration = minutes(1);
/// While a buffer is short or a purchase is on probation: a net under the events that concern them.
const RECHECK: SignedDuration = seconds(30);

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    pub(crate) seats: Seats,
    pub(crate) statuses: Statuses,
    /// The seats have changed since a search was last told.
    pub(crate) are_moved: bool,
    /// By placeholder, where a move means it to go.
    slots: BTreeMap<ObjectId, MachineId>,
    /// By claim: when it was bought, and for which placeholders.
    on_probation: BTreeMap<Name, (Timestamp, Vec<Arc<Pod>>)>,
}

impl Buffers {
    /// The machines that have seats, or are to get some in a move.
    pub(crate) fn hosts(&self) -> BTreeSet<MachineId> {
        let of = |seat: &Seat| [Some(seat.machine.clone()), self.slots.get(&seat.pod.id).cloned()];
        self.seats.all().iter().flat_map(of).flatten().collect()
    }
}

impl Provisioner {
    /// Call it before anything is bought for `pending`.
    pub(super) fn plan_buffers(&mut self, cx: &Context<'_>, pending: &Plan, mover: &Mover) -> Filling {
        if cx.cluster.buffers.is_empty() {
            return Filling::default();
        }
        let (mut cluster, mut options) = (cx.cluster.clone(), self.options(cx));
        for claim in self.claims_in_creation() {
            cluster.insert_claim(claim.clone());
        }
        options.closed.extend(mover.source_machines());
        let plan = |this: &Self| {
            let may_buy_for = |pod: &Pod| this.misses.delayed_until(pod, cx.now).is_none();
            fill(&cluster, pending, this.buffers.seats.all(), &options, may_buy_for)
        };
        let filling = plan(self);
        // What was bought in vain must be counted before more is bought.
        if self.review_purchases(cx, &filling) { plan(self) } else { filling }
    }

    /// `bought` has the claim, if any, of each new node of the plan for real pods.
    pub(super) fn refill(&mut self, cx: &mut Context<'_>, filling: Filling, bought: Vec<Option<Name>>) {
        let Filling { new_nodes, mut seats, unplaced, has_ceded } = filling;
        let mut pods = BTreeMap::<MachineId, Vec<Arc<Pod>>>::new();
        seats.iter().for_each(|seat| pods.entry(seat.machine.clone()).or_default().push(seat.pod.clone()));
        let mut claims = bought;
        for node in &new_nodes {
            let pods = pods.remove(&stand_in_id(claims.len())).unwrap_or_default();
            let name = self.order(cx, node, pods.len(), None).map(|claim| claim.meta.name.clone());
            if let Some(name) = &name {
                self.buffers.on_probation.insert(name.clone(), (cx.now, pods));
            }
            claims.push(name);
        }
        let claims: BTreeMap<_, _> = claims.into_iter().enumerate().map(|(at, it)| (stand_in_id(at), it)).collect();
        seats.retain_mut(|seat| match claims.get(&seat.machine) {
            Some(claim) => claim.clone().map(|name| seat.machine = MachineId::Claim(name)).is_some(),
            None => true,
        });
        self.buffers.statuses.update(cx, &seats, &unplaced, has_ceded);
        let demands = cx.cluster.buffers.values().flat_map(|buffer| &buffer.demand);
        let is_short = demands.map(|demand| u64::from(demand.replicas)).sum::<u64>() > seats.len() as u64;
        if cx.cluster.buffers.is_empty() {
            self.buffers.on_probation.clear();
            self.buffers.slots.clear();
        } else if is_short || !self.buffers.on_probation.is_empty() {
            self.batch.retry_within(RECHECK, cx.now);
        }
        self.set_seats(cx, seats);
    }

    /// The cluster as a search for moves must see it.
    pub(crate) fn with_buffers<'a>(&self, cluster: &'a Cluster) -> Cow<'a, Cluster> {
        seated(cluster, self.buffers.seats.all())
    }

    /// The placeholder keeps its seat until its machine's turn comes, since the move may yet be undone.
    pub(crate) fn plan_reseating(&mut self, placeholder: &Pod, target: MachineId) {
        self.buffers.slots.insert(placeholder.id.clone(), target);
    }

    /// Moves the seats off a source that is about to be drained.
    pub(crate) fn vacate(&mut self, cx: &mut Context<'_>, source: &MachineId) {
        let Buffers { seats, slots, .. } = &mut self.buffers;
        if !seats.any_on(source) {
            return;
        }
        let mut moved = |seat: &Seat| match seat.machine == *source {
            true => {
                Some(Seat { pod: seat.pod.clone(), machine: slots.remove(&seat.pod.id).filter(|it| it != source)? })
            }
            false => Some(seat.clone()),
        };
        let seats = seats.all().iter().filter_map(&mut moved).collect();
        self.set_seats(cx, seats);
        // Those with no slot must find the move's new nodes before these go as spare.
        self.batch.hurry();
        cx.agenda.wake(Task::Provision);
    }

    fn set_seats(&mut self, cx: &mut Context<'_>, seats: Vec<Seat>) {
        let before = std::mem::replace(&mut self.buffers.seats, Seats::new(seats));
        let seats = &self.buffers.seats;
        before.differing(seats).into_iter().for_each(|machine| cx.agenda.wake(Task::Machine(machine.clone())));
        self.intents.creations.values_mut().for_each(|creation| seats.put_record(&mut creation.claim.meta));
        self.buffers.are_moved |= before.all() != seats.all();
    }

    /// Without this, a node that cannot come up, or that is not as planned, would be bought for ever.
    /// Returns whether the delay of any buffer has changed.
    fn review_purchases(&mut self, cx: &Context<'_>, filling: &Filling) -> bool {
        let (cluster, now, mut has_changed) = (cx.cluster, cx.now, false);
        if self.buffers.on_probation.is_empty() {
            return false;
        }
        let seats = Seats::new(filling.seats.clone());
        for (name, (bought, pods)) in std::mem::take(&mut self.buffers.on_probation) {
            let id = MachineId::Claim(name.clone());
            let machine = cluster.machine(&id).filter(|machine| !machine.is_deleting());
            let claim = machine.and_then(|machine| machine.claim).filter(|claim| !claim.is_overdue());
            let node = machine.and_then(|machine| machine.node_name());
            let is_used = seats.any_on(&id)
                || claim.is_some_and(|claim| !claim.planned_pods.is_empty())
                || node.is_some_and(|node| cluster.pods_on(node).any(|pod| pod.is_movable()));
            let initialized = claim.and_then(|claim| claim.status.conditions.true_since(INITIALIZED));
            if !is_used {
                let miss = if claim.is_some() { Miss::NotBound } else { Miss::NoNode };
                // With enough room elsewhere, the buffer has merely shrunk.
                for pod in pods.iter().filter(|_| !filling.new_nodes.is_empty()) {
                    has_changed |= self.misses.left_over(pod, miss, bought, now).is_some();
                }
            } else if initialized.is_some_and(|since| now >= after(since, PROBATION)) {
                pods.iter().for_each(|pod| has_changed |= self.misses.bound(pod, now));
            } else {
                self.buffers.on_probation.insert(name, (bought, pods));
            }
        }
        has_changed
    }
}
