//! Where placeholders have their room.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cluster, Machine, MachineId, Meta, Name, ObjectId, Pod, keys};
use dovetail_solver::Move;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Seat {
    pub(crate) pod: Arc<Pod>,
    pub(crate) machine: MachineId,
}

/// Claims record their seats, so that a restart or `plan` need not find the same packing again.
#[derive(Debug, Default)]
pub(crate) struct Seats {
    /// In an order in which they were valid.
    all: Vec<Seat>,
    /// By machine, such as `shop/web=3,shop/db=1`.
    records: BTreeMap<MachineId, Name>,
}

impl Seats {
    pub(crate) fn new(all: Vec<Seat>) -> Self {
        let mut counts = BTreeMap::<&MachineId, BTreeMap<ObjectId, usize>>::new();
        for (machine, buffer) in all.iter().filter_map(|seat| Some((&seat.machine, seat.pod.buffer()?))) {
            *counts.entry(machine).or_default().entry(buffer).or_default() += 1;
        }
        let record = |counts: BTreeMap<_, _>| {
            counts.iter().map(|(buffer, count)| format!("{buffer}={count}")).collect::<Vec<_>>().join(",").into()
        };
        let records = counts.into_iter().map(|(machine, counts)| (machine.clone(), record(counts))).collect();
        Self { all, records }
    }

    /// What the claims say, as far as the buffers still ask for it.
    pub(crate) fn recorded(cluster: &Cluster) -> Self {
        let mut unseated: BTreeMap<_, _> = cluster.buffers.iter().map(|(id, it)| (id, it.placeholders())).collect();
        let mut seats = Vec::new();
        for claim in cluster.claims().values().filter(|claim| claim.meta.deleting.is_none()) {
            let record = claim.meta.annotations.get(keys::BUFFER_ROOM).map_or("", Name::as_str);
            for (buffer, count) in record.split(',').filter_map(|entry| entry.split_once('=')) {
                let pods = ObjectId::parse(buffer).and_then(|id| unseated.get_mut(&id)).into_iter().flatten();
                let seat = |pod| Seat { pod, machine: MachineId::Claim(claim.meta.name.clone()) };
                seats.extend(pods.take(count.parse().unwrap_or(0)).map(seat));
            }
        }
        Self::new(seats)
    }

    pub(crate) fn all(&self) -> &[Seat] {
        &self.all
    }

    pub(crate) fn any_on(&self, machine: &MachineId) -> bool {
        self.records.contains_key(machine)
    }

    pub(crate) fn put_record(&self, claim: &mut Meta) {
        match self.records.get(&MachineId::Claim(claim.name.clone())) {
            Some(record) => claim.annotations.insert(keys::BUFFER_ROOM.into(), record.clone()),
            None => claim.annotations.remove(keys::BUFFER_ROOM),
        };
    }

    pub(crate) fn differing<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a MachineId> {
        let machines = self.records.keys().chain(other.records.keys());
        machines.filter(|id| self.records.get(id) != other.records.get(id)).collect()
    }
}

/// The cluster with the placeholders in it: bound to their nodes, or planned on claims that have none yet.
pub(crate) fn seated<'a>(cluster: &'a Cluster, seats: &[Seat]) -> Cow<'a, Cluster> {
    let (mut seated, mut claims) = (Cow::Borrowed(cluster), BTreeMap::new());
    for Seat { pod, machine } in seats {
        let Some(machine) = cluster.machine(machine).filter(|machine| !machine.is_deleting()) else { continue };
        seated.to_mut().insert_pod(Pod { node: machine.node_name().cloned(), ..Pod::clone(pod) });
        if let Some(claim) = machine.claim.filter(|_| machine.node.is_none()) {
            claims.entry(&claim.meta.name).or_insert_with(|| claim.clone()).planned_pods.push(pod.id.clone());
        }
    }
    for claim in claims.into_values() {
        seated.to_mut().insert_claim(claim);
    }
    seated
}

/// In a [`seated`] cluster: a buffer with room on a machine that has no real pod to move.
pub(crate) fn held_for(cluster: &Cluster, machine: &Machine<'_>) -> Option<ObjectId> {
    let mut buffers = cluster.pods_on(machine.node_name()?).filter(|pod| pod.is_movable()).map(|pod| pod.buffer());
    buffers.next()?.filter(|_| buffers.all(|buffer| buffer.is_some()))
}

/// The move as real pods see it.
pub(crate) fn without_placeholders(mut each: Move) -> Move {
    each.plan.placements.retain(|placement| !placement.pod.is_placeholder());
    each
}
