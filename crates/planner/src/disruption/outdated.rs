//! Which nodes should be replaced or give up pods at any price, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use dovetail_model::{Cause, Claim, Cluster, DisruptionReason, Machine, MachineId, Name, ObjectId, Pod, Pool};
use dovetail_model::{RepairPolicy, Resources, SignedDuration, Timestamp, keys};
use serde::Serialize;

use crate::budgets::BudgetTracker;
use crate::deadlines::{LEAD_DIVISOR, effective_expiry, expiry, expiry_lead};
use crate::drift;
use crate::drift::Drift;
use crate::policy::EffectivePolicy;
use crate::repair::{diagnose, repair_time};
use crate::rollout::{Rollout, harmed_pod};
use crate::timing::{EXPECTED_DISRUPTION, FLOOR_WAIT, PREEMPTION_WAIT, REPLACEMENT_INTERVAL, after, minutes};
use crate::workloads::{crowded_nodes, crowding_by_daemons, pods_to_leave_spot, refused_daemons};

/// Whatever the budget, this share of a pool at most is started in one interval.
pub(super) const PACE_DIVISOR: usize = 10;
/// Planning for each such node reads every pending pod. The rest have their turn once these have made room.
const MOST_CROWDED_BY_DAEMONS: usize = 200;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum OutdatedReason {
    Drifted(Drift),
    Expiring {
        deadline: Timestamp,
    },
    /// For a pod of this DaemonSet.
    NoRoom {
        daemon: ObjectId,
        resource: Name,
    },
    /// This condition of the Node has lasted for longer than is tolerated.
    Unhealthy {
        condition: Name,
    },
    /// The node is of a revision whose rollout has halted, and this pod does not become Ready on it.
    HarmsPods {
        pod: ObjectId,
    },
    /// This pending pod can run on no other node. The node stays, and some of its pods move.
    Crowded {
        pod: ObjectId,
    },
    /// This pod's workload has too few replicas on demand. The node stays, and the pod moves.
    BelowFloor {
        pod: ObjectId,
    },
}

impl OutdatedReason {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Drifted(_) => Cause::Drifted,
            Self::Expiring { .. } => Cause::Expired,
            Self::NoRoom { .. } => Cause::Resized,
            Self::Unhealthy { .. } => Cause::Unhealthy,
            Self::HarmsPods { .. } => Cause::RolledBack,
            Self::Crowded { .. } => Cause::Crowded,
            Self::BelowFloor { .. } => Cause::BelowFloor,
        }
    }
}

impl fmt::Display for OutdatedReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drifted(drift) => write!(f, "it has drifted: {drift}"),
            Self::Expiring { deadline } => write!(f, "it expires at {deadline}"),
            Self::Unhealthy { condition } => write!(f, "its condition {condition} calls for repair"),
            Self::HarmsPods { pod } => write!(f, "pod {pod} does not become Ready on it"),
            Self::Crowded { pod } => write!(f, "pod {pod} needs room on it, and can run nowhere else"),
            Self::BelowFloor { pod } => write!(f, "pod {pod} should leave spot, to meet {}", keys::MIN_ON_DEMAND),
            Self::NoRoom { daemon, resource } => write!(f, "it has too little {resource} free for DaemonSet {daemon}"),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct OutdatedNodes {
    /// By claim. Of several reasons, the one that is most likely to be acted on comes first.
    pub(crate) claims: BTreeMap<Name, Vec<OutdatedReason>>,
    /// The machines that are replaced now or soon. A pod that is moved there would be evicted twice.
    pub(crate) outgoing: BTreeSet<MachineId>,
    /// By claim, when its replacement starts ahead of its expiry.
    pub(crate) expiry_starts: BTreeMap<Name, Timestamp>,
    pub(crate) next_change: Option<Timestamp>,
}

impl OutdatedNodes {
    /// `drift` judges a machine. `resized` is when each claim that was bought to make room for daemons took over.
    /// Nodes are repaired by `repair_policies`.
    pub(crate) fn of(
        cluster: &Cluster,
        drift: impl Fn(&Machine<'_>) -> Option<Drift>,
        resized: &BTreeMap<Name, Timestamp>,
        repair_policies: &[RepairPolicy],
        now: Timestamp,
    ) -> Self {
        let (mut outdated, mut by_pool) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        for machine in cluster.claims().values().map(|claim| cluster.machine_of_claim(claim)) {
            if let Some(pool) = machine.pool().filter(|_| !machine.is_deleting()) {
                by_pool.entry(pool).or_default().push(machine);
            } else if let Some(deleted) = machine.claim.and_then(|claim| claim.meta.deleting) {
                // A drain that takes longer passes its turn on.
                outdated.has_come(after(deleted, EXPECTED_DISRUPTION), now);
            }
        }
        let mut budgets = BudgetTracker::of(cluster, now);
        let (daemons, crowded) = (crowded_out_daemons(cluster), crowded_nodes(cluster));
        for (pool, machines) in by_pool.iter().filter_map(|(name, it)| Some((cluster.pools.get(*name)?, it))) {
            let policy = EffectivePolicy::of(cluster, pool);
            let budget = budgets.limit(&pool.meta.name, DisruptionReason::Drifted).allowance.budget;
            let may_replace = budget > 0 && Rollout::of(cluster, pool).is_none_or(|it| it.halt().is_none());
            let starts = early_starts(pool, machines, budget, &policy);
            for (machine, claim) in machines.iter().filter_map(|machine| Some((machine, machine.claim?))) {
                let name = &claim.meta.name;
                let (mut reasons, mut is_outgoing) = (Vec::new(), false);
                reasons.extend(outdated.due_for_repair(cluster, machine, repair_policies, now));
                let harmed = pool.replicas.is_none().then(|| harmed_pod(cluster, machine, now)).flatten();
                reasons.extend(harmed.map(|pod| OutdatedReason::HarmsPods { pod: pod.id.clone() }));
                let expired = effective_expiry(claim).filter(|deadline| outdated.has_come(*deadline, now));
                reasons.extend(expired.map(|deadline| OutdatedReason::Expiring { deadline }));
                outdated.outgoing.extend((!reasons.is_empty()).then(|| machine.id()));
                if let Some(drift) = drift(machine) {
                    reasons.push(OutdatedReason::Drifted(drift));
                    is_outgoing |= policy.wants_replacement(pool, Cause::Drifted).is_ok();
                }
                if let Some((&start, (deadline, life))) = starts.get(name).zip(lifespan(claim)) {
                    reasons.extend(
                        (outdated.has_come(start, now) && expired.is_none())
                            .then_some(OutdatedReason::Expiring { deadline }),
                    );
                    is_outgoing |= now >= after(start, -(life / LEAD_DIVISOR));
                    outdated.expiry_starts.insert(name.clone(), start);
                }
                if let Some((pod, no_room)) = machine.node_name().and_then(|node| daemons.get(node)) {
                    // A node that was launched for this pod and has no room either would be replaced without end.
                    let is_new_pod = resized.get(name).is_none_or(|since| pod.created > *since);
                    if is_new_pod && outdated.has_come(after(pod.created, PREEMPTION_WAIT), now) {
                        reasons.push(no_room.clone());
                        is_outgoing |= policy.wants_replacement(pool, Cause::Resized).is_ok();
                    }
                }
                if let Some(crowding) = machine.node_name().and_then(|node| crowded.get(node))
                    && crowding.needs_move(cluster)
                    && outdated.has_come(after(crowding.waiting.created, PREEMPTION_WAIT), now)
                {
                    reasons.push(OutdatedReason::Crowded { pod: crowding.waiting.id.clone() });
                }
                outdated.outgoing.extend((is_outgoing && may_replace).then(|| machine.id()));
                outdated.claims.extend((!reasons.is_empty()).then(|| (name.clone(), reasons)));
            }
        }
        outdated
    }

    /// Adds the nodes with pods that should leave spot. This reads every pod on spot, and makes no node outgoing.
    pub(crate) fn with_floors(mut self, cluster: &Cluster, now: Timestamp) -> Self {
        let mut by_claim = BTreeMap::new();
        for pod in pods_to_leave_spot(cluster).into_iter().filter(|pod| pod.ready) {
            if self.has_come(after(pod.ready_since.unwrap_or(pod.created), FLOOR_WAIT), now)
                && let Some(claim) = cluster.machine_of_pod(pod).and_then(|machine| machine.claim)
            {
                by_claim.insert(&claim.meta.name, OutdatedReason::BelowFloor { pod: pod.id.clone() });
            }
        }
        by_claim.into_iter().for_each(|(claim, reason)| self.claims.entry(claim.clone()).or_default().push(reason));
        self
    }

    /// Adds the nodes that can make room for a DaemonSet's pod. A new DaemonSet can make this read every pod.
    pub(crate) fn with_room_for_daemons(mut self, cluster: &Cluster, now: Timestamp) -> Self {
        let (mut by_node, mut places) = (BTreeMap::<_, Vec<_>>::new(), 0..MOST_CROWDED_BY_DAEMONS);
        refused_daemons(cluster).for_each(|(node, pod)| by_node.entry(node).or_default().push(pod));
        let may_move_pods = |machine: &Machine<'_>| {
            let pool = machine.claim.and_then(|claim| cluster.pool_of(claim));
            pool.is_some_and(|pool| EffectivePolicy::of(cluster, pool).wants_replacement(pool, Cause::Crowded).is_ok())
        };
        for (node, waiting) in by_node {
            let Some(machine) = cluster.nodes().machine(node).filter(may_move_pods) else { continue };
            if let Some((claim, crowding)) = machine.claim.zip(crowding_by_daemons(cluster, machine, waiting))
                && crowding.needs_move(cluster)
                && self.has_come(after(crowding.waiting.created, PREEMPTION_WAIT), now)
            {
                if places.next().is_some() {
                    let reason = OutdatedReason::Crowded { pod: crowding.waiting.id.clone() };
                    self.claims.entry(claim.meta.name.clone()).or_default().push(reason);
                }
                self.outgoing.insert(machine.id());
            }
        }
        self
    }

    pub(crate) fn reasons(&self, machine: &Machine<'_>) -> impl Iterator<Item = &OutdatedReason> + use<'_> {
        machine.claim.and_then(|claim| self.claims.get(&claim.meta.name)).into_iter().flatten()
    }

    fn due_for_repair(
        &mut self,
        cluster: &Cluster,
        machine: &Machine<'_>,
        policies: &[RepairPolicy],
        now: Timestamp,
    ) -> Option<OutdatedReason> {
        repair_time(machine.node?, policies).filter(|due| self.has_come(*due, now))?;
        let diagnosis = diagnose(cluster, machine, policies, true)?;
        diagnosis.repair.ok().filter(|due| self.has_come(*due, now))?;
        Some(OutdatedReason::Unhealthy { condition: diagnosis.condition.kind })
    }

    fn has_come(&mut self, time: Timestamp, now: Timestamp) -> bool {
        if now < time {
            self.next_change = Some(self.next_change.map_or(time, |next| next.min(time)));
        }
        now >= time
    }
}

/// The machines that will be replaced soon. This goes by the conditions on claims, which is quick enough to ask often.
pub fn outgoing_machines(cluster: &Cluster, now: Timestamp) -> BTreeSet<MachineId> {
    OutdatedNodes::of(cluster, drift::recorded, &BTreeMap::new(), &[], now).outgoing
}

/// A claim in a file may have no `creationTimestamp`, and so no known age.
fn lifespan(claim: &Claim) -> Option<(Timestamp, SignedDuration)> {
    expiry(claim).zip(claim.spec.expire_after).filter(|_| claim.meta.created != Timestamp::default())
}

/// Works back from the last deadline, so that every node has an interval of its own. None starts before half its life.
fn early_starts<'a>(
    pool: &Pool,
    machines: &[Machine<'a>],
    budget: usize,
    policy: &EffectivePolicy<'_>,
) -> BTreeMap<&'a Name, Timestamp> {
    let side_by_side = if pool.problem.is_some() { 1 } else { budget.min(machines.len() / PACE_DIVISOR).max(1) };
    let hourly = policy.nodes_per_hour().map_or(SignedDuration::ZERO, |nodes| minutes(60) / nodes.max(1) as i32);
    let gap = (REPLACEMENT_INTERVAL / side_by_side as i32).max(hourly);
    let mut claims: Vec<_> = machines
        .iter()
        .filter_map(|it| Some((lifespan(it.claim?)?, expiry_lead(it.claim?)?, &it.claim?.meta)))
        .collect();
    claims.sort_by_key(|((deadline, _), _, meta)| (*deadline, &meta.name));
    let (mut starts, mut next) = (BTreeMap::new(), Timestamp::MAX);
    for ((deadline, life), lead, meta) in claims.into_iter().rev() {
        next = after(deadline, -lead).min(after(next, -gap));
        starts.insert(&meta.name, next.max(after(meta.created, life / 2)));
    }
    starts
}

/// By node: a daemon's pod that kube-scheduler has refused, and that does not fit in what the node has free.
pub fn crowded_out_daemons(cluster: &Cluster) -> BTreeMap<&Name, (&Pod, OutdatedReason)> {
    let judge = |name: &Name, pod: &Pod| {
        let node = cluster.nodes().get(name)?;
        let mut free = node.room().into_owned();
        free -= cluster.requests_on(&node.meta.name).unwrap_or(&Resources::default());
        let resource =
            pod.needs.requests.exceeds(&free).filter(|_| cluster.machine_of_node(node).is_in_service())?.into();
        let daemon = ObjectId::new(pod.id.namespace.clone(), pod.owner.as_ref()?.name.clone());
        Some(OutdatedReason::NoRoom { daemon, resource })
    };
    refused_daemons(cluster).filter_map(|(node, pod)| Some((node, (&**pod, judge(node, pod)?)))).collect()
}
