//! Backing off from moves that failed or did not pay, so that a steady workload comes to rest.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, Kind, MachineId, Name, ObjectRef, Price, Resources, SignedDuration, Timestamp};
use dovetail_solver::Move;

use super::Underway;
use crate::context::Context;
use crate::disruption::price_of;
use crate::disruption::worth::movable_pods;
use crate::time::{Backoff, after, minutes, seconds};
use crate::{Decision, DecisionKind};

const MACHINES: Backoff = Backoff { first: minutes(2), longest: minutes(120) };
const CROWDED_OUT: Backoff = Backoff { first: seconds(10), ..MACHINES };
const POOLS: Backoff = Backoff { first: minutes(5), longest: minutes(240) };
/// How long after a move its saving is expected to last.
const WATCHED: SignedDuration = minutes(10);

#[derive(Debug, Default)]
pub(super) struct Restraint {
    machines: Strikes<MachineId>,
    pools: Strikes<Name>,
    /// Of moves that have ended, each with the end of its watch.
    watched: Vec<(Baseline, Timestamp)>,
}

/// The pools that a move touches, before it began.
#[derive(Debug, Default)]
pub(super) struct Baseline(BTreeMap<Name, Bill>);

#[derive(Debug, Clone, Default)]
struct Bill {
    price: Price,
    requests: Resources,
}

impl Baseline {
    pub(super) fn of_each(cluster: &Cluster, moves: &[Move]) -> Vec<Self> {
        let bills = if moves.is_empty() { BTreeMap::new() } else { bills(cluster, &BTreeSet::new()) };
        let of = |each: &Move| {
            let sources = each.sources.iter().filter_map(|id| cluster.machine(id)?.pool());
            let pools = sources.chain(each.plan.new_nodes.iter().map(|node| &node.pool));
            Self(pools.map(|pool| (pool.clone(), bills.get(pool).cloned().unwrap_or_default())).collect())
        };
        moves.iter().map(of).collect()
    }

    pub(super) fn pools(&self) -> Vec<Name> {
        self.0.keys().cloned().collect()
    }

    /// Whether the pools cost as much as they did, with about the same asked of them. Where much less is asked,
    /// the load has risen and fallen since, and that is when consolidation is needed most.
    fn is_back(&self, bills: &BTreeMap<&Name, Bill>) -> bool {
        let (then, now) = (total(self.0.values()), total(self.0.keys().filter_map(|pool| bills.get(pool))));
        let is_alike = now.requests.exceeds(&then.requests).is_none()
            && then.requests.iter().all(|(resource, amount)| now.requests.get(resource) >= amount - amount / 10);
        then.price > Price::ZERO && now.price >= then.price && is_alike
    }
}

fn total<'a>(bills: impl Iterator<Item = &'a Bill>) -> Bill {
    bills.fold(Bill::default(), |mut sum, bill| {
        sum.price = sum.price + bill.price;
        sum.requests += &bill.requests;
        sum
    })
}

/// By pool, for the machines that are in service and have the pods that they were bought for.
fn bills<'a>(cluster: &'a Cluster, left_out: &BTreeSet<&Name>) -> BTreeMap<&'a Name, Bill> {
    let mut bills = BTreeMap::<_, Bill>::new();
    for claim in cluster.claims().values().filter(|claim| !left_out.contains(&claim.meta.name)) {
        let machine = cluster.machine_of_claim(claim);
        let is_in_service = machine.is_in_service() && !machine.is_deleting() && claim.planned_pods.is_empty();
        if let Some(pool) = claim.pool().filter(|_| is_in_service) {
            let bill = bills.entry(pool).or_default();
            bill.price = bill.price + price_of(cluster, &machine).unwrap_or_default();
            movable_pods(cluster, &machine).for_each(|pod| bill.requests += &pod.needs.requests);
        }
    }
    bills
}

impl Restraint {
    pub(super) fn machine_failed(&mut self, machine: MachineId, now: Timestamp) {
        self.machines.add(machine, MACHINES, now);
    }

    pub(super) fn forgive(&mut self, claim: &Name) {
        self.machines.0.remove(&MachineId::Claim(claim.clone()));
    }

    /// With no steering, pods take one another's room as a matter of course. A new plan is likely to work.
    pub(super) fn crowded_out(&mut self, machine: MachineId, now: Timestamp) {
        self.machines.add(machine, CROWDED_OUT, now);
    }

    pub(super) fn pools_failed(&mut self, cx: &mut Context<'_>, pools: Vec<Name>, why: &str) {
        for pool in pools {
            if let Some(delay) = self.pools.add(pool.clone(), POOLS, cx.now) {
                let what = DecisionKind::BackingOff { why: why.into(), delay };
                cx.decisions.push(Decision::about_object(
                    cx.cluster,
                    ObjectRef::cluster_scoped(Kind::NodePool, pool),
                    what,
                ));
            }
        }
    }

    pub(super) fn watch(&mut self, baseline: Baseline, now: Timestamp) {
        self.watched.push((baseline, after(now, WATCHED)));
    }

    /// Looks for savings that did not arrive, or did not last.
    pub(super) fn review(&mut self, cx: &mut Context<'_>, underway: &[Underway]) {
        self.watched.retain(|(_, until)| cx.now < *until);
        if self.watched.is_empty() {
            return;
        }
        let bills = bills(cx.cluster, &underway.iter().flat_map(|each| &each.replacements).collect());
        let lost: Vec<_> = self.watched.extract_if(.., |(baseline, _)| baseline.is_back(&bills)).collect();
        for (baseline, _) in lost {
            self.pools_failed(cx, baseline.pools(), "the saving of a move did not arrive");
        }
    }

    pub(super) fn machines(&self, now: Timestamp) -> BTreeSet<MachineId> {
        self.machines.in_force(now).map(|(machine, _)| machine.clone()).collect()
    }

    pub(super) fn pools(&self, now: Timestamp) -> BTreeSet<Name> {
        self.pools.in_force(now).map(|(pool, _)| pool.clone()).collect()
    }

    pub(super) fn next_lapse(&self, now: Timestamp) -> Option<Timestamp> {
        let of_pools = self.pools.in_force(now).map(|(_, until)| until);
        self.machines.in_force(now).map(|(_, until)| until).chain(of_pools).min()
    }
}

/// How often each has failed, and until when it rests.
#[derive(Debug)]
struct Strikes<K>(BTreeMap<K, (u32, Timestamp)>);

impl<K> Default for Strikes<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Strikes<K> {
    /// Returns the delay. A failure during a rest has the same cause, and is not counted.
    fn add(&mut self, key: K, backoff: Backoff, now: Timestamp) -> Option<SignedDuration> {
        self.0.retain(|_, (_, until)| now < after(*until, backoff.longest));
        let (count, until) = self.0.entry(key).or_default();
        (now >= *until).then(|| {
            *count = count.saturating_add(1);
            *until = after(now, backoff.delay(*count));
            backoff.delay(*count)
        })
    }

    fn in_force(&self, now: Timestamp) -> impl Iterator<Item = (&K, Timestamp)> {
        self.0.iter().map(|(key, (_, until))| (key, *until)).filter(move |(_, until)| now < *until)
    }
}
