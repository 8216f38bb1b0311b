//! Which nodes should be replaced, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use dovetail_model::{Claim, Cluster, DisruptionReason, Machine, MachineId, Name, ObjectId, Pod, Pool, Resources};
use dovetail_model::{SignedDuration, Timestamp};

use crate::disruption::ledger::Ledger;
use crate::disruption::{EffectivePolicy, Purpose, Rollout};
use crate::drift::{self, Drift};
use crate::lifecycle::expiry;
use crate::time::{after, minutes};

/// What one replacement is given, when those of a pool are spread out ahead of their deadlines.
const TURN: SignedDuration = minutes(15);
/// A replacement starts this share of the node's life before its end, or one turn if that is more.
const LEAD_DIVISOR: i32 = 20;
/// Whatever the budget, this share of a pool at most is started in one turn.
const PACE_DIVISOR: usize = 10;
/// A daemon's pod gets this long to find room by itself, as when it preempts or follows an older pod.
const DAEMON_PATIENCE: SignedDuration = minutes(1);

#[derive(Debug, Clone, PartialEq)]
pub enum Due {
    Drifted(Drift),
    Expiring {
        deadline: Timestamp,
    },
    /// For a pod of this DaemonSet.
    NoRoom {
        daemon: ObjectId,
        resource: Name,
    },
}

impl Due {
    pub fn purpose(&self) -> Purpose {
        match self {
            Self::Drifted(_) => Purpose::Drift,
            Self::Expiring { .. } => Purpose::Expiry,
            Self::NoRoom { .. } => Purpose::Resizing,
        }
    }
}

impl fmt::Display for Due {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drifted(drift) => write!(f, "it has drifted: {drift}"),
            Self::Expiring { deadline } => write!(f, "it expires at {deadline}"),
            Self::NoRoom { daemon, resource } => write!(f, "it has too little {resource} free for DaemonSet {daemon}"),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Dues {
    /// By claim. One that is due twice has the reason that is more likely to be acted on first.
    pub(crate) claims: BTreeMap<Name, Vec<Due>>,
    /// Those that go now or soon, so that a pod sent there would be evicted twice.
    pub(crate) outgoing: BTreeSet<MachineId>,
    /// By claim, when its replacement starts ahead of its expiry.
    pub(crate) starts: BTreeMap<Name, Timestamp>,
    pub(crate) next_change: Option<Timestamp>,
}

impl Dues {
    /// `drift` judges a machine. `resized` is when each claim that was bought to make room for daemons took over.
    pub(crate) fn of(
        cluster: &Cluster,
        ledger: &mut Ledger<'_>,
        drift: impl Fn(&Machine<'_>) -> Option<Drift>,
        resized: &BTreeMap<Name, Timestamp>,
        now: Timestamp,
    ) -> Self {
        let mut by_pool = BTreeMap::<_, Vec<_>>::new();
        for machine in cluster.claims().values().map(|claim| cluster.machine_of_claim(claim)) {
            if let Some(pool) = machine.pool().filter(|_| !machine.is_deleting()) {
                by_pool.entry(pool).or_default().push(machine);
            }
        }
        let (mut dues, crowded) = (Self::default(), crowded_out_daemons(cluster));
        for (pool, machines) in by_pool.iter().filter_map(|(name, it)| Some((cluster.pools.get(*name)?, it))) {
            let rules = EffectivePolicy::of(cluster, pool);
            let budget = ledger.limit(&pool.meta.name, DisruptionReason::Drifted).allowance.budget;
            let is_live = budget > 0 && Rollout::of(cluster, pool).is_none_or(|it| it.halt().is_none());
            let starts = early_starts(pool, machines, budget, &rules);
            for (machine, claim) in machines.iter().filter_map(|machine| Some((machine, machine.claim?))) {
                let name = &claim.meta.name;
                let (mut due, mut is_outgoing) = (Vec::new(), false);
                if let Some(drift) = drift(machine) {
                    due.push(Due::Drifted(drift));
                    is_outgoing |= rules.new_nodes_only().is_none();
                }
                if let Some((&start, (deadline, life))) = starts.get(name).zip(lifespan(claim)) {
                    due.extend(dues.has_come(start, now).then_some(Due::Expiring { deadline }));
                    is_outgoing |= now >= after(start, -(life / LEAD_DIVISOR));
                    dues.starts.insert(name.clone(), start);
                }
                if let Some((pod, no_room)) = machine.node_name().and_then(|node| crowded.get(node)) {
                    // A node that was bought for it and has no room either would be replaced without end.
                    let is_news = resized.get(name).is_none_or(|since| pod.created > *since);
                    if is_news && dues.has_come(after(pod.created, DAEMON_PATIENCE), now) {
                        due.push(no_room.clone());
                        is_outgoing |= rules.resizes_for_daemons();
                    }
                }
                dues.outgoing.extend((is_outgoing && is_live).then(|| machine.id()));
                dues.claims.extend((!due.is_empty()).then(|| (name.clone(), due)));
            }
        }
        dues
    }

    /// By the conditions on claims, which is quick enough to ask every second.
    pub(crate) fn recorded(cluster: &Cluster, now: Timestamp) -> Self {
        Self::of(cluster, &mut Ledger::of(cluster, now), drift::recorded, &BTreeMap::new(), now)
    }

    fn has_come(&mut self, time: Timestamp, now: Timestamp) -> bool {
        if now < time {
            self.next_change = Some(self.next_change.map_or(time, |next| next.min(time)));
        }
        now >= time
    }
}

/// A claim in a file may have no `creationTimestamp`, and so no known age.
fn lifespan(claim: &Claim) -> Option<(Timestamp, SignedDuration)> {
    expiry(claim).zip(claim.spec.expire_after).filter(|_| claim.meta.created != Timestamp::default())
}

/// Works back from the last deadline, so that every node has a turn of its own. None starts before half its life.
fn early_starts<'a>(
    pool: &Pool,
    machines: &[Machine<'a>],
    budget: usize,
    rules: &EffectivePolicy<'_>,
) -> BTreeMap<&'a Name, Timestamp> {
    let side_by_side = if pool.problem.is_some() { 1 } else { budget.min(machines.len() / PACE_DIVISOR).max(1) };
    let hourly = rules.nodes_per_hour().map_or(SignedDuration::ZERO, |nodes| minutes(60) / nodes.max(1) as i32);
    let gap = (TURN / side_by_side as i32).max(hourly);
    let mut claims: Vec<_> = machines.iter().filter_map(|it| Some((lifespan(it.claim?)?, &it.claim?.meta))).collect();
    claims.sort_by_key(|((deadline, _), meta)| (*deadline, &meta.name));
    let (mut starts, mut next) = (BTreeMap::new(), Timestamp::MAX);
    for ((deadline, life), meta) in claims.into_iter().rev() {
        next = after(deadline, -(life / LEAD_DIVISOR).max(TURN)).min(after(next, -gap));
        starts.insert(&meta.name, next.max(after(meta.created, life / 2)));
    }
    starts
}

/// By node: a daemon's pod that kube-scheduler has refused, and that does not fit in what the node has free.
pub(crate) fn crowded_out_daemons(cluster: &Cluster) -> BTreeMap<&Name, (&Pod, Due)> {
    let refused = cluster
        .unbound_pods()
        .filter(|pod| pod.is_daemon() && pod.unschedulable && pod.nominated_node.is_none() && pod.deleting.is_none());
    let judge = |pod: &'_ Pod| {
        let node = cluster.nodes().get(pod.needs.nodes.0.first()?.names.first()?.only_value()?)?;
        let mut free = node.allocatable.clone();
        free -= cluster.requests_on(&node.meta.name).unwrap_or(&Resources::default());
        let resource =
            pod.needs.requests.exceeds(&free).filter(|_| cluster.machine_of_node(node).is_in_service())?.into();
        let daemon = ObjectId::new(pod.id.namespace.clone(), pod.owner.as_ref()?.name.clone());
        Some((&node.meta.name, Due::NoRoom { daemon, resource }))
    };
    refused.filter_map(|pod| judge(pod).map(|(node, due)| (node, (&**pod, due)))).collect()
}
