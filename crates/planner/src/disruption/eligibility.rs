//! Whether one node may be consolidated or replaced, and if not, why.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use dovetail_model::conditions::INITIALIZED;
use dovetail_model::{Blocker, Cause, Cluster, ConsolidationPolicy, DisruptionReason, KeepReason, Machine, MachineId};
use dovetail_model::{Claim, Name, ObjectId, Owner, Pod, Pool, RepairPolicy, SignedDuration, Timestamp};
use dovetail_model::{WorkloadHold, keys};
use dovetail_solver::{Candidate, ConsolidationParams};

use super::weights::nodes_to_spare;
use crate::blockers::{indexed_blocker, is_overridden};
use crate::budgets::{BudgetLimit, BudgetTracker};
use crate::cost::{budget_reason, is_dear_fallback, pod_cost, pools_near_limit, price_of};
use crate::deadlines::is_expired;
use crate::drift::drift_of;
use crate::pdbs::PdbIndex;
use crate::policy::EffectivePolicy;
use crate::provision::{growth_ends, is_short_of_room};
use crate::repair::diagnose;
use crate::rollout::{is_kept_for_rollback, unproven_reason};
use crate::settings::Gates;
use crate::steady_load::SteadyLoad;
use crate::timing::{LONGEST_CHURN, after};
use crate::workloads::{Pacer, PacingInputs, is_unfinished_work, lost_work, pods_to_move};

/// Even a pod that its owner calls worthless weighs this much, or it would be moved for any saving at all.
const LEAST_WEIGHT: f64 = 0.25;
const RECENTLY_MOVED_FACTOR: f64 = 3.0;
/// In a shrinking pool, the next scale-in may take a pod for free.
const SHRINKING_FACTOR: f64 = 2.25;

/// What a plan depends on besides the cluster and the time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DisruptionInputs {
    pub params: ConsolidationParams,
    pub gates: Gates,
    pub pacing: PacingInputs,
    /// The conditions for which moves repair nodes.
    pub repair_policies: &'static [RepairPolicy],
    /// Machines that are neither sources nor destinations, since a move or a pending pod counts on them.
    pub busy: BTreeSet<MachineId>,
    /// Empty machines that are about to be removed, so that they need no replacing.
    pub empty: BTreeSet<MachineId>,
    /// The machines of these pools are not sources, but may be destinations.
    pub pools_backing_off: BTreeSet<Name>,
    pub machines_backing_off: BTreeSet<MachineId>,
    /// The machines that run pods of these owners are not consolidated. Each has its namespace.
    pub owners_backing_off: BTreeSet<(Name, Owner)>,
    /// No pod of these owners moves off spot for a floor, since the last one's successor landed on spot again.
    pub floors_backing_off: BTreeSet<(Name, Owner)>,
    /// The pools that keep losing pods to scale-ins.
    pub shrinking_since: BTreeMap<Name, Timestamp>,
    /// Evictions have the price that they will have at this later time, if every load stays as it is.
    pub waste_lasts_until: Option<Timestamp>,
    /// These pools have just deleted nodes to make room for pending pods, and delete no more for now.
    pub pools_making_room: BTreeSet<Name>,
    /// Evicting these pods again costs more.
    pub recently_moved: BTreeSet<ObjectId>,
    /// By pool, the disruptions that count against `nodesPerHour` and that the cluster does not show.
    pub unrecorded_hourly: BTreeMap<Name, usize>,
    /// These pools start no replacements for these causes, as while an earlier wave is under way.
    pub waiting: BTreeSet<(Name, Cause)>,
    /// When each claim that was launched to make room for a DaemonSet took over.
    pub resized: BTreeMap<Name, Timestamp>,
}

impl DisruptionInputs {
    /// Whether the machine's pool has been shrinking for its `consolidateAfter`. Another pod that leaves is then no sign
    /// of a passing dip.
    pub(super) fn has_shrunk(&self, cluster: &Cluster, machine: &Machine<'_>, now: Timestamp) -> bool {
        let since = machine.pool().and_then(|pool| self.shrinking_since.get(pool));
        since.zip(consolidate_after(cluster, machine)).is_some_and(|(since, span)| after(*since, span) <= now)
    }

    pub fn budgets<'a>(&self, cluster: &'a Cluster, now: Timestamp) -> BudgetTracker<'a> {
        let mut budgets = BudgetTracker::of(cluster, now);
        self.unrecorded_hourly.iter().for_each(|(pool, nodes)| budgets.add_hourly(pool, *nodes));
        budgets
    }
}

pub(super) struct Eligibility<'a> {
    cluster: &'a Cluster,
    inputs: &'a DisruptionInputs,
    now: Timestamp,
    pdbs: Rc<PdbIndex<'a>>,
    pub(super) pacer: Pacer<'a>,
    /// The pods of candidates for consolidation whose successors would start first.
    pub(super) overlapping: RefCell<Vec<ObjectId>>,
    limits: BTreeMap<(&'a Name, DisruptionReason), BudgetLimit>,
    /// By pool, why nothing shows that its new nodes work.
    pub(super) unproven_pools: BTreeMap<Name, KeepReason>,
    growth_ends: BTreeMap<&'a Name, Timestamp>,
    /// The pools whose free room new pods are about to fill.
    growing: BTreeSet<&'a Name>,
    /// For each pool whose limit has sent pods to lighter pools, how many nodes it can spare.
    pub(super) spare_nodes: BTreeMap<&'a Name, usize>,
    /// By node, a pod that is nominated to it.
    nominees: BTreeMap<&'a Name, &'a Pod>,
}

impl<'a> Eligibility<'a> {
    pub(super) fn new(cluster: &'a Cluster, inputs: &'a DisruptionInputs, now: Timestamp) -> Self {
        let (mut budgets, mut limits) = (inputs.budgets(cluster, now), BTreeMap::new());
        for name in cluster.pools.keys() {
            for reason in [DisruptionReason::Empty, DisruptionReason::Underutilized] {
                limits.insert((name, reason), budgets.limit_for_planning(name, reason));
            }
        }
        let unproven = |(name, pool): (&Name, _)| Some((name.clone(), unproven_reason(cluster, pool)?));
        let unproven_pools = cluster.pools.iter().filter_map(unproven).collect();
        let nominees = cluster.unbound_pods().filter_map(|pod| Some((pod.nominated_node.as_ref()?, &**pod))).collect();
        let pdbs = Rc::new(PdbIndex::new(cluster));
        let pacer = Pacer::new(cluster, &inputs.pacing, now).with_index(pdbs.clone());
        let (growth_ends, overlapping) = (growth_ends(cluster, now), RefCell::default());
        // Pods that are pending may wait for a repack at the pool's limit, which must not wait for them in turn.
        let has_pending = cluster.unbound_pods().any(|pod| cluster.awaits_node(pod));
        let at_limit = if has_pending { pools_near_limit(cluster) } else { BTreeSet::new() };
        let is_growing = |(pool, until): &(&&Name, &Timestamp)| {
            now < **until && !at_limit.contains(**pool) && is_short_of_room(cluster, pool)
        };
        let growing = growth_ends.iter().filter(is_growing).map(|(pool, _)| *pool).collect();
        let spare = |(name, pool): (&'a Name, _)| Some((name, nodes_to_spare(cluster, pool)?));
        let spare_nodes = cluster.pools.iter().filter_map(spare).collect();
        Self {
            cluster,
            inputs,
            now,
            pdbs,
            pacer,
            overlapping,
            growth_ends,
            growing,
            spare_nodes,
            limits,
            unproven_pools,
            nominees,
        }
    }

    /// Returns the machine's pool, if nothing but a budget keeps the machine from being replaced.
    pub(super) fn for_replacement(&self, machine: &Machine<'a>, cause: Cause) -> Result<&'a Pool, KeepReason> {
        let pool = self.pool_in_service(machine, false)?;
        if pool.replicas.is_some() && !self.inputs.gates.static_capacity {
            return Err(KeepReason::StaticGateOff(pool.meta.name.clone()));
        }
        EffectivePolicy::of(self.cluster, pool).wants_replacement(pool, cause)?;
        if cause == Cause::Unhealthy
            && diagnose(self.cluster, machine, self.inputs.repair_policies, true)
                .is_some_and(|it| it.calls_for_reboot(machine, self.inputs.gates, self.now))
        {
            return Err(KeepReason::Rebooting);
        }
        // A rollout's own waves go on while its canary is pending. A node that must go may use other pools and free room.
        let must_go = matches!(cause, Cause::Unhealthy | Cause::RolledBack)
            || (cause == Cause::Expired && machine.claim.is_some_and(|claim| is_expired(claim, self.now)));
        let applies =
            |why: &&KeepReason| !must_go && (cause != Cause::Drifted || matches!(why, KeepReason::Halted { .. }));
        if let Some(why) = self.unproven_pools.get(&pool.meta.name).filter(applies) {
            return Err(why.clone());
        }
        if let Some(blocker) =
            self.blocker(machine, |blocker| !is_overridden(self.cluster, blocker, machine, cause, self.now))
        {
            return Err(KeepReason::Blocked(blocker));
        }
        let counts = |why: &KeepReason| !matches!(why, KeepReason::Blocked(it) if is_overridden(self.cluster, it, machine, cause, self.now));
        if let Some(why) = self.pacer.hold(machine, cause).filter(counts) {
            return Err(why);
        }
        // Only a pod affinity brings the successors together again. Any that land apart would never start.
        let is_tied = |pod: &Pod| pod.needs.affinity.iter().any(|term| term.key == keys::HOSTNAME);
        let may_stay = !must_go && !cause.keeps_source();
        if (may_stay || (cause == Cause::Expired && machine.is_ready()))
            && let Some(why) =
                self.shared_volume(machine, |pod, other| pod.node == other.node && !is_tied(pod) && !is_tied(other))
        {
            return Err(why);
        }
        // Such a pod's successor may come back to the node and end with it, which is risked only once the node must go.
        let is_careful = may_stay && !EffectivePolicy::of(self.cluster, pool).allows_downtime();
        if is_careful
            && self.cluster.movable_pods(machine).any(|pod| pod.tolerates_disruption())
            && let Some(pod) = self.pacer.last_pods(machine).find(|pod| pod.tolerates_disruption())
        {
            return Err(KeepReason::ToleratesDisruption(pod.id.clone()));
        }
        if let Some(pod) = self.awaited_pod(machine) {
            return Err(KeepReason::AwaitsPod(pod.id.clone()));
        }
        let rests = |pod: &Pod| {
            pod.owner.clone().is_some_and(|it| self.inputs.floors_backing_off.contains(&(pod.id.namespace.clone(), it)))
        };
        let is_backing_off = self.inputs.machines_backing_off.contains(&machine.id())
            || (cause == Cause::BelowFloor
                && pods_to_move(self.cluster, machine, cause, self.now).any(|pod| rests(pod)));
        if is_backing_off { Err(KeepReason::BackingOff) } else { Ok(pool) }
    }

    /// Lasting reasons come before transient ones, since they are the ones that a user has to act on.
    pub(super) fn for_consolidation(&self, machine: &Machine<'a>, is_outgoing: bool) -> Result<Candidate, KeepReason> {
        let (cluster, inputs, id) = (self.cluster, self.inputs, machine.id());
        let pool = self.pool_in_service(machine, true)?;
        let name = &pool.meta.name;
        if pool.replicas.is_some() {
            return Err(KeepReason::StaticPool(name.clone()));
        }
        let reason = budget_reason(cluster, machine);
        let only_empty = pool.disruption.policy == ConsolidationPolicy::WhenEmpty;
        if pool.disruption.consolidate_after.is_none() {
            return Err(KeepReason::ConsolidationDisabled(name.clone()));
        }
        if only_empty && reason != DisruptionReason::Empty {
            return Err(KeepReason::OnlyWhenEmpty(name.clone()));
        }
        if let Some(blocker) = self.blocker(machine, |_| true) {
            return Err(KeepReason::Blocked(blocker));
        }
        if let Some(pod) = cluster.movable_pods(machine).find(|pod| pod.tolerates_disruption()) {
            return Err(KeepReason::ToleratesDisruption(pod.id.clone()));
        }
        if let Some(why) = self.shared_volume(machine, |_, _| true) {
            return Err(why);
        }
        if let Some(why) = self.pacer.hold_for_saving(machine, &mut self.overlapping.borrow_mut()) {
            return Err(why);
        }
        if let Some(pod) = self.awaited_pod(machine) {
            return Err(KeepReason::AwaitsPod(pod.id.clone()));
        }
        if let Some(until) = self.in_use_until(machine) {
            return Err(KeepReason::WithinConsolidateAfter { pool: name.clone(), until });
        }
        let priced_at = inputs.waste_lasts_until.unwrap_or(self.now);
        let load = self.lasting_load(machine, priced_at);
        // Room that has stood free for hours is of no use to the pods that it was kept for.
        let is_old = load.is_some_and(|it| it.is_old(self.now));
        if self.spare_nodes.get(name) == Some(&0) && !is_old {
            return Err(KeepReason::LighterPoolsFirst(name.clone()));
        }
        // An empty node that only waits for its share of the budget is removed in the end.
        let is_empty = !cluster.has_movable_pods(machine) && !is_kept_for_rollback(cluster, machine);
        if is_empty && self.limits[&(name, reason)].allowance.budget > 0 {
            return Err(KeepReason::Empty);
        }
        if self.growing.contains(name) && !is_old {
            return Err(KeepReason::PoolGrowing { pool: name.clone(), until: self.growth_ends[name] });
        }
        let spent = |reason| self.limits[&(name, reason)].keep_reason(name, reason);
        if let Some(why) = spent(reason).or_else(|| self.unproven_pools.get(name).cloned()) {
            return Err(why);
        }
        // Moving a drifted node's pods for a saving would bypass the canary of its rollout.
        if is_outgoing && drift_of(cluster, machine, self.now).is_some() {
            return Err(KeepReason::AwaitsWave);
        }
        let rests = |pod: &Pod| {
            pod.owner
                .as_ref()
                .is_some_and(|it| inputs.owners_backing_off.contains(&(pod.id.namespace.clone(), it.clone())))
        };
        if inputs.machines_backing_off.contains(&id)
            || inputs.pools_backing_off.contains(name)
            || (!inputs.owners_backing_off.is_empty() && cluster.movable_pods(machine).any(|pod| rests(pod)))
        {
            return Err(KeepReason::BackingOff);
        }
        let price = cluster.cost_of(machine).ok_or(KeepReason::UnknownPrice)?;
        let factor = if inputs.shrinking_since.contains_key(name) { SHRINKING_FACTOR } else { 1.0 };
        Ok(Candidate {
            machine: id,
            price,
            lasting_share: load.map_or(1.0, |load| load.share_at(priced_at)),
            ignores_spot_gate: price_of(cluster, machine).is_some_and(|price| is_dear_fallback(machine, price)),
            lost_work: lost_work(cluster, machine, price, self.now),
            eviction_weight: factor * cluster.movable_pods(machine).map(|pod| self.weight(pod)).sum::<f64>(),
            replaceable: !only_empty && spent(DisruptionReason::Underutilized).is_none(),
        })
    }

    pub(super) fn blocker(&self, machine: &Machine<'_>, counts: impl Fn(&Blocker) -> bool) -> Option<Blocker> {
        indexed_blocker(self.cluster, &self.pdbs, machine, self.now, counts)
    }

    /// Whether the machine is of a revision that has yet to show that it works.
    pub(super) fn is_unproven(&self, machine: &Machine<'_>) -> bool {
        machine.pool().is_some_and(|pool| self.unproven_pools.contains_key(pool))
            && drift_of(self.cluster, machine, self.now).is_none()
    }

    fn pool_in_service(&self, machine: &Machine<'a>, must_be_ready: bool) -> Result<&'a Pool, KeepReason> {
        let (claim, name) = machine.claim.zip(machine.pool()).ok_or(KeepReason::NotManaged)?;
        if machine.is_deleting() {
            return Err(KeepReason::Deleting);
        }
        if self.inputs.busy.contains(&machine.id()) {
            return Err(KeepReason::Busy);
        }
        if let Some(problem) = claim.problem.as_ref().or(machine.node.and_then(|node| node.problem.as_ref())) {
            return Err(KeepReason::Unreadable(problem.clone()));
        }
        if machine.is_rebooting() {
            return Err(KeepReason::Rebooting);
        }
        if !machine.is_in_service() {
            return Err(KeepReason::NotInitialized);
        }
        if must_be_ready && !machine.is_ready() {
            return Err(KeepReason::NotReady);
        }
        let pool = self.cluster.pools.get(name).ok_or_else(|| KeepReason::PoolMissing(name.clone()))?;
        match &pool.problem {
            Some(problem) => Err(KeepReason::PoolInvalid { pool: name.clone(), problem: problem.clone() }),
            None => Ok(pool),
        }
    }

    /// Waste counts from the end of the pool's growth, so that its small nodes are merged once. But growth can go on for
    /// days, and must not keep waste for that long.
    pub(super) fn lasting_load(&self, machine: &Machine<'_>, at: Timestamp) -> Option<SteadyLoad> {
        // With no steering, an evicted pod takes a buffer's room and the buffer launches again, so the saving never comes.
        if self.inputs.pacing.no_pod_patches && !self.cluster.buffers.is_empty() {
            return None;
        }
        let mut load = SteadyLoad::of(self.cluster, machine, None, self.now)?;
        if let Some(end) = self.growth_ends.get(machine.pool()?).filter(|_| !load.is_old(at)) {
            load.since = load.since.max(*end);
        }
        Some(load)
    }

    /// When the pool's `consolidateAfter` ends for the machine as a source, unless it has ended.
    fn in_use_until(&self, machine: &Machine<'_>) -> Option<Timestamp> {
        let cluster = self.cluster;
        let quiet = quiet_from(cluster, machine).filter(|until| self.now < *until)?;
        // A Job counts in neither a load nor a decline, so neither frees its node.
        if cluster.movable_pods(machine).any(|pod| is_unfinished_work(pod)) {
            return Some(quiet);
        }
        let until = consolidate_after_end(cluster, machine, self.now)?;
        let arrived = cluster.movable_pods(machine).map(|pod| pod.started.unwrap_or(pod.created)).max();
        let settled = arrived.zip(consolidate_after(cluster, machine)).map(|(arrived, span)| after(arrived, span));
        let shrunk = settled.filter(|_| self.inputs.has_shrunk(cluster, machine, self.now));
        Some(shrunk.map_or(until, |settled| settled.min(until))).filter(|until| self.now < *until)
    }

    /// Names a pod that shares a `ReadWriteOnce` volume with another, if `counts` is true for the two.
    fn shared_volume(&self, machine: &Machine<'a>, counts: impl Fn(&Pod, &Pod) -> bool) -> Option<KeepReason> {
        self.cluster.movable_pods(machine).find_map(|pod| {
            let (claim, _) = self.cluster.volume_holders(pod).find(|(_, other)| counts(pod, other))?;
            Some(KeepReason::Workload(WorkloadHold::SharedVolume { pod: pod.id.clone(), claim: claim.name.clone() }))
        })
    }

    fn awaited_pod(&self, machine: &Machine<'a>) -> Option<&'a Pod> {
        let planned = self.cluster.planned_pods(machine.claim?).next();
        planned.map(|pod| &**pod).or_else(|| self.nominees.get(machine.node_name()?).copied())
    }

    fn weight(&self, pod: &Pod) -> f64 {
        let factor = if self.inputs.recently_moved.contains(&pod.id) { RECENTLY_MOVED_FACTOR } else { 1.0 };
        pod_cost(pod).max(LEAST_WEIGHT) * factor
    }
}

/// When the pool's `consolidateAfter` ends for this machine, unless it has ended. Pods that come and go without changing
/// its load would otherwise hold it for ever.
pub(super) fn consolidate_after_end(cluster: &Cluster, machine: &Machine<'_>, now: Timestamp) -> Option<Timestamp> {
    let (quiet, span) = (quiet_from(cluster, machine).filter(|end| now < *end)?, consolidate_after(cluster, machine)?);
    let steady = SteadyLoad::of(cluster, machine, None, now).map(|load| after(after(load.since, span), LONGEST_CHURN));
    Some(steady.map_or(quiet, |steady| steady.min(quiet))).filter(|end| now < *end)
}

/// When `consolidateAfter` has passed since a pod last came or went.
fn quiet_from(cluster: &Cluster, machine: &Machine<'_>) -> Option<Timestamp> {
    let Claim { meta, status, .. } = machine.claim?;
    let since = status.last_pod_event.or(status.conditions.true_since(INITIALIZED));
    Some(after(since.unwrap_or(meta.created), consolidate_after(cluster, machine)?))
}

fn consolidate_after(cluster: &Cluster, machine: &Machine<'_>) -> Option<SignedDuration> {
    let pool = cluster.pools.get(machine.pool()?)?;
    pool.disruption.consolidate_after.filter(|span| span.is_positive() && pool.replicas.is_none())
}
