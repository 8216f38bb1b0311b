//! Places the placeholders of CapacityBuffers and ProvisioningRequests in the room that real pods leave.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cluster, FilterFailure, FilterStep, Machine, MachineId, Name, NewNode, Placement, Plan, Pod};
use dovetail_model::{
    DisruptionReason, ObjectId, ProvisioningRequest, Target, Timestamp, Unplaced, UnschedulableReason,
};
use dovetail_solver::Options;

use super::buffer_room::{BufferPlacement, BufferRoom, with_placeholders};
use super::pods::{audited, provision, withdraw};
use crate::budgets::BudgetTracker;

#[derive(Debug, Default)]
pub struct BufferPlan {
    /// The nodes for placeholders alone. Their indexes follow those of the new nodes for pending pods.
    pub new_nodes: Vec<NewNode>,
    /// A placement on a new node of either kind names it by [`Target::machine`].
    pub placements: Vec<BufferPlacement>,
    pub unplaced: Vec<Unplaced>,
    /// Some pools launch nothing for buffers, since pending pods need their limits.
    pub yields_limits: bool,
}

/// `pending` is the plan for real pods, which has yet to be carried out. A placeholder stays where it was `before`
/// if the audit allows that. One that no node may be launched for can end up with neither a place nor a reason.
pub fn plan_buffers(
    cluster: &Cluster,
    pending: &Plan,
    before: &BufferRoom,
    options: &Options,
    now: Timestamp,
    may_launch_for: impl Fn(&Pod) -> bool,
) -> BufferPlan {
    let placeholders = cluster.placeholder_sets().flat_map(|(_, pods)| pods);
    let mut unplaced: BTreeMap<_, _> = placeholders.map(|pod| (pod.id.clone(), pod)).collect();
    if unplaced.is_empty() {
        return BufferPlan::default();
    }
    let (mut cluster, mut options) = (cluster.clone(), options.clone());
    cluster.assume_carried_out(pending);
    let given_up = yield_limits(&mut cluster, pending, &options, now);
    let wanted = before.placements().iter().filter(|each| !given_up.contains(&each.machine)).filter_map(|each| {
        Some(BufferPlacement { pod: unplaced.get(&each.pod.id)?.clone(), machine: each.machine.clone() })
    });
    let mut placements = still_valid(&cluster, wanted.collect());
    for each in &placements {
        unplaced.remove(&each.pod.id);
    }
    if unplaced.is_empty() {
        return BufferPlan { placements, ..BufferPlan::default() };
    }
    let yields_limits = !given_up.is_empty();
    options.closed.extend(given_up);
    let only_checks = |pod: &Arc<Pod>| request_of(&cluster, pod).is_some_and(|it| !it.may_launch());
    let (checked, others): (Vec<_>, Vec<_>) = unplaced.into_values().partition(only_checks);
    let in_service = place_in_service(&with_placeholders(&cluster, &placements), &checked, &options);
    placements.extend(
        in_service.placements.into_iter().map(|it| BufferPlacement { machine: it.target.machine(), pod: it.pod }),
    );

    let with_placed = with_placeholders(&cluster, &placements);
    let mut plan = provision(&with_placed, &others, &options);
    let may_launch_for = |pod: &Pod| may_launch_for(pod) && request_of(&cluster, pod).is_none_or(|it| !it.is_late(now));
    if !withdraw(&mut plan, |each| matches!(each.target, Target::New(_)) && !may_launch_for(&each.pod)).is_empty() {
        plan = audited(&with_placed, plan);
    }
    let placed = placements.iter().map(|it| &it.pod).chain(plan.placements.iter().map(|it| &it.pod));
    let partial = partly_placed(&cluster, placed);
    let is_whole = |pod: &Pod| pod.group.as_ref().is_none_or(|request| !partial.contains(&request.id));
    withdraw(&mut plan, |each| !is_whole(&each.pod));
    placements.retain(|each| is_whole(&each.pod));
    plan.unplaced.extend(in_service.unplaced);
    placements.extend(plan.placements.into_iter().map(|Placement { pod, target }| match target {
        Target::Existing(machine) => BufferPlacement { pod, machine },
        Target::New(index) => BufferPlacement { pod, machine: Target::New(pending.new_nodes.len() + index).machine() },
    }));
    BufferPlan { new_nodes: plan.new_nodes, placements, unplaced: plan.unplaced, yields_limits }
}

fn request_of<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a ProvisioningRequest> {
    cluster.provisioning_requests.get(&pod.provisioning_request()?)
}

/// Uses only the room that is there now.
fn place_in_service(cluster: &Cluster, pods: &[Arc<Pod>], options: &Options) -> Plan {
    if pods.is_empty() {
        return Plan::default();
    }
    let (mut cluster, mut options) = (cluster.clone(), options.clone());
    options.closed.extend(cluster.machines().filter(|it| !it.is_in_service()).map(|it| it.id()));
    let closed = cluster.pools.keys().map(|pool| (pool.clone(), "the request launches nothing".into()));
    cluster.assumptions.closed_pools = closed.collect();
    provision(&cluster, pods, &options)
}

/// The requests that have only some of their placeholders among these. Half a request is of no use.
fn partly_placed<'a>(cluster: &Cluster, placed: impl Iterator<Item = &'a Arc<Pod>>) -> BTreeSet<ObjectId> {
    let mut counts = BTreeMap::<_, usize>::new();
    placed.filter_map(|pod| pod.group.as_ref()).for_each(|request| *counts.entry(&request.id).or_default() += 1);
    counts.retain(|id, count| {
        cluster.provisioning_requests.get(*id).is_some_and(|request| *count < request.placeholder_count(cluster))
    });
    counts.into_keys().cloned().collect()
}

/// A claim's room is not known until it is launched, so its placements are kept without an audit.
fn still_valid(cluster: &Cluster, placements: Vec<BufferPlacement>) -> Vec<BufferPlacement> {
    let is_launching = |id: &MachineId| {
        let machine = cluster.machine(id).filter(|machine| !machine.is_deleting() && !machine.is_unreadable());
        machine.and_then(|machine| machine.claim).is_some_and(|claim| !claim.is_launched() && !claim.is_overdue())
    };
    let (mut valid, mut others): (Vec<_>, Vec<_>) = placements.into_iter().partition(|it| is_launching(&it.machine));
    others.retain(|each| cluster.machine(&each.machine).is_some_and(|it| it.takes_pods() && it.id() == each.machine));
    // Claims do not record the order of placements, and a pod with a spread may be valid only after others.
    loop {
        let placed = |each: &BufferPlacement| Placement {
            pod: each.pod.clone(),
            target: Target::Existing(each.machine.clone()),
        };
        let plan = Plan { placements: others.iter().map(placed).collect(), ..Plan::default() };
        let passed = audited(&with_placeholders(cluster, &valid), plan).placements;
        let passed: BTreeSet<_> = passed.iter().map(|each| &each.pod.id).collect();
        valid.extend(others.extract_if(.., |each| passed.contains(&each.pod.id)));
        if passed.is_empty() || others.is_empty() {
            return valid;
        }
    }
}

/// Returns the idle machines that use up a limit which pending pods need. They lose their placeholders, so that they
/// are removed as empty, and their pools launch nothing for buffers.
fn yield_limits(cluster: &mut Cluster, pending: &Plan, options: &Options, now: Timestamp) -> BTreeSet<MachineId> {
    let (mut waiting, mut pools) = (Vec::<Arc<Pod>>::new(), BTreeSet::<&Name>::new());
    for Unplaced { pods, reason } in &pending.unplaced {
        let UnschedulableReason::Pools(verdicts) = reason else { continue };
        let is_limit = |cut: &FilterStep| matches!(cut.refusal, FilterFailure::Limit { .. });
        let limited: Vec<_> = verdicts.iter().filter(|it| it.cuts.iter().any(is_limit)).collect();
        waiting.extend(pods.iter().filter(|_| !limited.is_empty()).cloned());
        pools.extend(limited.iter().map(|verdict| &verdict.pool));
    }
    // A node that cannot be removed frees nothing, and consolidation would keep moving placeholders back to it.
    pools.retain(|name| {
        cluster.pools.get(*name).is_some_and(|pool| pool.disruption.consolidate_after.is_some())
            && BudgetTracker::of(cluster, now).will_have_room(name, DisruptionReason::Empty)
    });
    let is_idle = |machine: &Machine<'_>| {
        machine.pool().is_some_and(|pool| pools.contains(pool))
            && machine.is_in_service()
            && !machine.is_deleting()
            && !cluster.has_movable_pods(machine)
    };
    let (mut without, mut idle) = (cluster.clone(), BTreeSet::new());
    for machine in cluster.machines().filter(is_idle) {
        machine.claim.map(|claim| without.remove_claim(&claim.meta.name));
        machine.node_name().map(|node| without.remove_node(node));
        idle.insert(machine.id());
    }
    if idle.is_empty() || provision(&without, &waiting, options).placements.is_empty() {
        return BTreeSet::new();
    }
    let closed = pools.into_iter().map(|pool| (pool.clone(), "pending pods need its limits".into()));
    cluster.assumptions.closed_pools.extend(closed);
    idle
}
