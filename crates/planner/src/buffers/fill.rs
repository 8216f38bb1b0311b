//! Seats for every placeholder, in the room that real pods leave.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{
    Cluster, FilterFailure, Machine, MachineId, Name, NewNode, Placement, Plan, Pod, UnschedulableReason,
};
use dovetail_model::{Target, Unplaced, keys};
use dovetail_solver::Options;

use super::{Seat, seated};
use crate::plan::{audited, provision, withdraw};
use crate::stand_ins::{stand_in_id, with_room_taken};

#[derive(Debug, Default)]
pub(crate) struct Filling {
    /// For placeholders alone. They are numbered on from the new nodes of the pending pods.
    pub(crate) new_nodes: Vec<NewNode>,
    /// A seat on a new node, of either kind, is on that node's stand-in.
    pub(crate) seats: Vec<Seat>,
    pub(crate) unplaced: Vec<Unplaced>,
    /// Some pools launch nothing for buffers, since pending pods need their limits.
    pub(crate) has_ceded: bool,
}

/// `pending` is the plan for real pods, which has yet to be carried out. A placeholder that no node may be bought for
/// can end up with neither a seat nor a reason.
pub(crate) fn fill(
    cluster: &Cluster,
    pending: &Plan,
    before: &[Seat],
    options: &Options,
    may_buy_for: impl Fn(&Pod) -> bool,
) -> Filling {
    let placeholders = cluster.buffers.values().flat_map(|buffer| buffer.placeholders());
    let mut unseated: BTreeMap<_, _> = placeholders.map(|pod| (pod.id.clone(), pod)).collect();
    if unseated.is_empty() {
        return Filling::default();
    }
    let (mut cluster, mut options) = (with_room_taken(cluster, pending, &BTreeSet::new()), options.clone());
    let ceded = cede_limits(&mut cluster, pending, &options);
    let wanted = before
        .iter()
        .filter(|seat| !ceded.contains(&seat.machine))
        .filter_map(|seat| Some(Seat { pod: unseated.get(&seat.pod.id)?.clone(), machine: seat.machine.clone() }));
    let mut seats = sound(&cluster, wanted.collect());
    for seat in &seats {
        unseated.remove(&seat.pod.id);
    }
    if unseated.is_empty() {
        return Filling { seats, ..Filling::default() };
    }
    let has_ceded = !ceded.is_empty();
    options.closed.extend(ceded);
    let cluster = seated(&cluster, &seats);
    let mut plan = provision(&cluster, &unseated.into_values().collect::<Vec<_>>(), &options);
    if !withdraw(&mut plan, |each| matches!(each.target, Target::New(_)) && !may_buy_for(&each.pod)).is_empty() {
        plan = audited(&cluster, plan);
    }
    seats.extend(plan.placements.into_iter().map(|Placement { pod, target }| match target {
        Target::Existing(machine) => Seat { pod, machine },
        Target::New(index) => Seat { pod, machine: stand_in_id(pending.new_nodes.len() + index) },
    }));
    Filling { new_nodes: plan.new_nodes, seats, unplaced: plan.unplaced, has_ceded }
}

/// Until a claim is launched its room is not known, so its seats are taken on trust.
fn sound(cluster: &Cluster, seats: Vec<Seat>) -> Vec<Seat> {
    let is_coming = |id: &MachineId| {
        let machine = cluster.machine(id).filter(|machine| !machine.is_deleting() && !machine.is_unreadable());
        machine.and_then(|machine| machine.claim).is_some_and(|claim| !claim.is_launched() && !claim.is_overdue())
    };
    let (mut sound, mut doubted): (Vec<_>, Vec<_>) = seats.into_iter().partition(|seat| is_coming(&seat.machine));
    doubted.retain(|seat| cluster.machine(&seat.machine).is_some_and(|it| it.takes_pods() && it.id() == seat.machine));
    // Claims do not record the order of seats, and one of a spread may be valid only after others.
    loop {
        let placed = |seat: &Seat| Placement { pod: seat.pod.clone(), target: Target::Existing(seat.machine.clone()) };
        let plan = Plan { placements: doubted.iter().map(placed).collect(), ..Plan::default() };
        let passed = audited(&seated(cluster, &sound), plan).placements;
        let passed: BTreeSet<_> = passed.iter().map(|each| &each.pod.id).collect();
        sound.extend(doubted.extract_if(.., |seat| passed.contains(&seat.pod.id)));
        if passed.is_empty() || doubted.is_empty() {
            return sound;
        }
    }
}

/// Where idle machines use up a limit that pending pods need, returns them, so that they go as empty. Their pools
/// then launch nothing for buffers.
fn cede_limits(cluster: &mut Cluster, pending: &Plan, options: &Options) -> BTreeSet<MachineId> {
    let (mut starved, mut pools) = (Vec::<Arc<Pod>>::new(), BTreeSet::<&Name>::new());
    for Unplaced { pods, reason } in &pending.unplaced {
        let UnschedulableReason::Pools(verdicts) = reason else { continue };
        let limited: Vec<_> = verdicts
            .iter()
            .filter(|it| it.cuts.iter().any(|cut| matches!(cut.refusal, FilterFailure::Limit { .. })))
            .collect();
        starved.extend(pods.iter().filter(|_| !limited.is_empty()).cloned());
        pools.extend(limited.iter().map(|verdict| &verdict.pool));
    }
    pools.retain(|name| cluster.pools.get(*name).is_some_and(|pool| pool.disruption.consolidate_after.is_some()));
    let is_idle = |machine: &Machine<'_>| {
        machine.pool().is_some_and(|pool| pools.contains(pool))
            && machine.is_in_service()
            && !machine.is_deleting()
            && machine.node_name().is_some_and(|node| !cluster.pods_on(node).any(|pod| pod.is_movable()))
    };
    let (mut without, mut idle) = (cluster.clone(), BTreeSet::new());
    for machine in cluster.machines().filter(is_idle) {
        machine.claim.map(|claim| without.remove_claim(&claim.meta.name));
        machine.node_name().map(|node| without.remove_node(node));
        idle.insert(machine.id());
    }
    if idle.is_empty() || provision(&without, &starved, options).placements.is_empty() {
        return BTreeSet::new();
    }
    for (_, pool) in cluster.pools.iter_mut().filter(|(name, _)| pools.contains(name)) {
        pool.limits.insert(keys::NODES.into(), 0);
    }
    idle
}
