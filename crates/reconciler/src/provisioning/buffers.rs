//! Keeps room for CapacityBuffers and ProvisioningRequests, after each solve for real pods.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use dovetail_model::conditions::INITIALIZED;
use dovetail_model::{MachineId, Name, ObjectId, Plan, Pod, Target, Timestamp};
use dovetail_planner::timing::after;
use dovetail_planner::{BufferPlacement, BufferPlan, BufferRoom, Options, plan_buffers};

use super::Provisioner;
use super::backoff::Miss;
use super::buffer_status::BufferStatuses;
use super::request_status::RequestStatuses;
use crate::runtime::{Context, Task};
use crate::timing::{BUFFER_NODE_TRIAL, BUFFER_RECHECK};

#[derive(Debug, Default)]
pub(crate) struct Buffers {
    pub(crate) room: BufferRoom,
    pub(crate) statuses: BufferStatuses,
    pub(crate) requests: RequestStatuses,
    /// The room has changed since a search was last told.
    pub(crate) has_room_changed: bool,
    /// By placeholder, where a move means it to go.
    destinations: BTreeMap<ObjectId, MachineId>,
    /// By claim: when it was launched, and for which placeholders.
    on_trial: BTreeMap<Name, (Timestamp, Vec<Arc<Pod>>)>,
}

impl Buffers {
    /// The machines that have placeholders, or are to get some in a move.
    pub(crate) fn hosts(&self) -> BTreeSet<MachineId> {
        let of = |placement: &BufferPlacement| {
            [Some(placement.machine.clone()), self.destinations.get(&placement.pod.id).cloned()]
        };
        self.room.placements().iter().flat_map(of).flatten().collect()
    }
}

impl Provisioner {
    /// Call this before anything is launched for `pending`.
    pub(super) fn plan_buffers(&mut self, cx: &Context<'_>, pending: &Plan, options: &Options) -> BufferPlan {
        if !cx.cluster.has_placeholders() {
            return BufferPlan::default();
        }
        let cluster = self.with_assumed_claims(cx.cluster);
        let solve = |this: &Self| {
            let may_launch_for = |pod: &Pod| this.workloads.delayed_until(pod, cx.now).is_none();
            plan_buffers(&cluster, pending, &this.buffers.room, options, cx.now, may_launch_for)
        };
        let plan = solve(self);
        // What was launched in vain must be counted before more is launched.
        if self.review_trials(cx, &plan) { solve(self) } else { plan }
    }

    /// `launched` has the claim, if any, of each new node of the plan for real pods. Returns the room as it was.
    pub(super) fn apply_buffer_plan(
        &mut self,
        cx: &mut Context<'_>,
        plan: BufferPlan,
        launched: Vec<Option<Name>>,
    ) -> BufferRoom {
        let BufferPlan { new_nodes, mut placements, unplaced, yields_limits } = plan;
        let mut pods = BTreeMap::<MachineId, Vec<Arc<Pod>>>::new();
        placements
            .iter()
            .for_each(|placement| pods.entry(placement.machine.clone()).or_default().push(placement.pod.clone()));
        let mut claims = launched;
        for node in &new_nodes {
            let pods = pods.remove(&Target::New(claims.len()).machine()).unwrap_or_default();
            let name = self.assume(cx, node, pods.len(), None).map(|claim| claim.meta.name.clone());
            if let Some(name) = &name {
                self.buffers.on_trial.insert(name.clone(), (cx.now, pods));
            }
            claims.push(name);
        }
        let claims: BTreeMap<_, _> =
            claims.into_iter().enumerate().map(|(at, it)| (Target::New(at).machine(), it)).collect();
        placements.retain_mut(|placement| match claims.get(&placement.machine) {
            Some(claim) => claim.clone().map(|name| placement.machine = MachineId::Claim(name)).is_some(),
            None => true,
        });
        self.buffers.statuses.update(cx, &placements, &unplaced, yields_limits);
        self.buffers.requests.update(cx, &placements, &unplaced).inspect(|deadline| self.batch.retry_by(*deadline));
        let demands = cx.cluster.buffers.values().flat_map(|buffer| &buffer.demand).map(|it| it.replicas as usize);
        let requests = cx.cluster.provisioning_requests.values().map(|it| it.placeholder_count(cx.cluster));
        let is_short = demands.chain(requests).sum::<usize>() > placements.len();
        if !cx.cluster.has_placeholders() {
            self.buffers.on_trial.clear();
            self.buffers.destinations.clear();
        } else if is_short || !self.buffers.on_trial.is_empty() {
            self.batch.retry_within(BUFFER_RECHECK, cx.now);
        }
        self.set_placements(cx, placements)
    }

    /// The placeholder keeps its place until its machine is admitted, since the move may yet be undone.
    pub(crate) fn plan_buffer_move(&mut self, placeholder: &Pod, target: MachineId) {
        self.buffers.destinations.insert(placeholder.id.clone(), target);
    }

    /// Moves the placeholders off a source that is about to be drained.
    pub(crate) fn vacate_buffers(&mut self, cx: &mut Context<'_>, source: &MachineId) {
        let Buffers { room, destinations, .. } = &mut self.buffers;
        if !room.any_on(source) {
            return;
        }
        let mut moved = |placement: &BufferPlacement| match placement.machine == *source {
            true => Some(BufferPlacement {
                pod: placement.pod.clone(),
                machine: destinations.remove(&placement.pod.id).filter(|it| it != source)?,
            }),
            false => Some(placement.clone()),
        };
        let placements = room.placements().iter().filter_map(&mut moved).collect();
        self.set_placements(cx, placements);
        // Placeholders with no destination must find the move's new nodes before those are removed as spare.
        self.batch.close_now();
        cx.queue.add(Task::Provision);
    }

    fn set_placements(&mut self, cx: &mut Context<'_>, placements: Vec<BufferPlacement>) -> BufferRoom {
        let before = mem::replace(&mut self.buffers.room, BufferRoom::new(placements));
        let room = &self.buffers.room;
        before.differing(room).into_iter().for_each(|machine| cx.queue.add(Task::Machine(machine.clone())));
        self.assumed.creations.values_mut().for_each(|creation| room.annotate(&mut creation.claim.meta));
        self.buffers.has_room_changed |= before.placements() != room.placements();
        before
    }

    /// Without this, a node that cannot come up, or that is not as planned, would be launched again for ever.
    /// Returns whether the delay of any buffer has changed.
    fn review_trials(&mut self, cx: &Context<'_>, plan: &BufferPlan) -> bool {
        let (cluster, now, mut has_changed) = (cx.cluster, cx.now, false);
        if self.buffers.on_trial.is_empty() {
            return false;
        }
        let room = BufferRoom::new(plan.placements.clone());
        for (name, (launched, pods)) in mem::take(&mut self.buffers.on_trial) {
            let id = MachineId::Claim(name.clone());
            let machine = cluster.machine(&id).filter(|machine| !machine.is_deleting());
            let claim = machine.and_then(|machine| machine.claim).filter(|claim| !claim.is_overdue());
            let is_used = room.any_on(&id)
                || claim.is_some_and(|claim| !claim.planned_pods.is_empty())
                || machine.is_some_and(|machine| cluster.has_movable_pods(&machine));
            let initialized = claim.and_then(|claim| claim.status.conditions.true_since(INITIALIZED));
            if !is_used {
                let miss = if claim.is_some() { Miss::NotBound } else { Miss::NoNode };
                // Also if there is room elsewhere now, since the launch itself may have caused that.
                for pod in &pods {
                    has_changed |= self.workloads.left_over(pod, miss, launched, now).is_some();
                }
            } else if initialized.is_some_and(|since| now >= after(since, BUFFER_NODE_TRIAL)) {
                pods.iter().for_each(|pod| has_changed |= self.workloads.bound(pod, now));
            } else {
                self.buffers.on_trial.insert(name, (launched, pods));
            }
        }
        has_changed
    }
}
