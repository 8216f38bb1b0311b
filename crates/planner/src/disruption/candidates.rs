//! Which nodes a move may remove, and which it may put pods on.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{
    Blocker, Cause, Cluster, KeepReason, Machine, MachineId, Name, ObjectId, Pool, Target, Timestamp,
};
use dovetail_solver::{Candidate, ConsolidationParams, Move, Options};

use super::commitments::after_moves;
use super::eligibility::{DisruptionInputs, Eligibility, consolidate_after_end};
use super::outdated::OutdatedNodes;
use crate::budgets::{next_budget_change, next_hourly_change};
use crate::drift::drift_of;
use crate::policy::{EffectivePolicy, next_window_change};
use crate::settings::Gates;

use crate::workloads::retry_time;

/// Every machine, either as eligible for consolidation or with the reason why it is not.
pub(crate) struct DisruptionCandidates {
    pub(crate) eligible: Vec<Candidate>,
    pub(crate) kept: Vec<(MachineId, KeepReason)>,
    pub(crate) outdated: OutdatedNodes,
    /// The solver's options, with every machine closed that must not be a destination.
    pub(crate) options: Options,
    /// The machines that are closed only because they will be replaced soon.
    pub(super) closed_as_outgoing: BTreeSet<MachineId>,
    recently_changed: Vec<MachineId>,
    /// With the prices that policies put on evictions.
    pub(crate) params: ConsolidationParams,
    pub(super) gates: Gates,
    /// The moves that have been planned so far, which later ones must be valid with.
    pub(super) earlier_moves: Vec<Move>,
    pub(super) earlier_sources: Vec<(MachineId, Cause)>,
    /// The pods of eligible machines whose successors would start first.
    pub(super) overlapping: Vec<ObjectId>,
    unproven_pools: BTreeMap<Name, KeepReason>,
    pub(super) next_change: Option<Timestamp>,
}

impl DisruptionCandidates {
    pub(crate) fn evaluate(cluster: &Cluster, inputs: &DisruptionInputs, options: &Options, now: Timestamp) -> Self {
        Self::among(cluster, inputs, options, now, |_| true)
    }

    /// Judges only the machines for which `may_go` is true as sources, which takes a look at each of their pods.
    pub(super) fn among(
        cluster: &Cluster,
        inputs: &DisruptionInputs,
        options: &Options,
        now: Timestamp,
        may_go: impl Fn(&MachineId) -> bool,
    ) -> Self {
        let eligibility = Eligibility::new(cluster, inputs, now);
        let drift = |machine: &Machine<'_>| drift_of(cluster, machine, now);
        let outdated = OutdatedNodes::of(cluster, drift, &inputs.resized, inputs.repair_policies, now);
        let outdated = outdated.with_floors(cluster, now).with_room_for_daemons(cluster, now);
        let (mut eligible, mut kept, mut options) = (Vec::new(), Vec::new(), options.clone());
        let (mut closed_as_outgoing, mut recently_changed) = (BTreeSet::new(), Vec::new());
        let mut changes: Vec<_> = cluster.pools.values().filter_map(|pool| next_budget_change(pool, now)).collect();
        let others = [next_window_change(cluster, now), next_hourly_change(cluster, now), outdated.next_change];
        changes.extend(others.into_iter().flatten().chain(cluster.pricing.next_change(now)));
        for machine in cluster.machines() {
            let id = machine.id();
            let is_outgoing = outdated.outgoing.contains(&id);
            let verdict = match may_go(&id) || !cluster.has_movable_pods(&machine) {
                true => eligibility.for_consolidation(&machine, is_outgoing),
                false => Err(KeepReason::NoWorthwhileMove),
            };
            if let Some(end) = consolidate_after_end(cluster, &machine, now) {
                changes.push(end);
                recently_changed.extend((!inputs.has_shrunk(cluster, &machine, now)).then(|| id.clone()));
            }
            if verdict.is_ok()
                && let Some(load) = eligibility.lasting_load(&machine, now)
            {
                changes.extend(load.steps().map(|(from, _)| from).find(|from| now < *from));
            }
            if let Err(KeepReason::PoolGrowing { until, .. } | KeepReason::WithinConsolidateAfter { until, .. }) =
                &verdict
            {
                changes.push(*until);
            }
            if let Err(KeepReason::Blocked(Blocker::PodProtected { until, .. })) = &verdict {
                changes.extend(*until);
            } else if outdated.reasons(&machine).next().is_some()
                && let Some(Blocker::PodProtected { until, .. }) = eligibility.blocker(&machine, |_| true)
            {
                changes.extend(until);
            }
            if matches!(verdict, Err(KeepReason::Workload(_))) || outdated.reasons(&machine).next().is_some() {
                changes.extend(
                    cluster.movable_pods(&machine).filter_map(|pod| retry_time(pod)).filter(|time| now < *time),
                );
            }
            let is_usable = machine.is_in_service() && machine.is_ready() && !eligibility.is_unproven(&machine);
            if !is_usable || verdict == Err(KeepReason::Empty) || inputs.busy.contains(&id) {
                options.closed.insert(id.clone());
            } else if is_outgoing && options.closed.insert(id.clone()) {
                closed_as_outgoing.insert(id.clone());
            }
            match verdict {
                Ok(candidate) => eligible.push(candidate),
                Err(why) => kept.push((id, why)),
            }
        }
        let rate =
            |pool: &Pool| Some((pool.meta.name.clone(), EffectivePolicy::of(cluster, pool).saving_per_eviction()?));
        let saving_by_pool = cluster.pools.values().filter_map(rate).collect();
        let mut params = ConsolidationParams { saving_by_pool, ..inputs.params.clone() };
        for (pool, spare) in &eligibility.spare_nodes {
            let most = params.most_removed.entry(Name::clone(pool)).or_insert(usize::MAX);
            *most = *spare.min(most);
        }
        Self {
            eligible,
            kept,
            outdated,
            options,
            closed_as_outgoing,
            recently_changed,
            params,
            gates: inputs.gates,
            earlier_moves: Vec::new(),
            earlier_sources: Vec::new(),
            overlapping: eligibility.overlapping.into_inner(),
            unproven_pools: eligibility.unproven_pools,
            next_change: changes.into_iter().min(),
        }
    }

    /// For consolidation, a node within its pool's `consolidateAfter` is not a destination either.
    pub(crate) fn close_recently_changed(&mut self) {
        self.options.closed.extend(self.recently_changed.iter().cloned());
    }

    /// The closed machines, less the outgoing ones. A pool at its limit can only make room by filling those.
    pub(super) fn strictly_closed(&self) -> BTreeSet<MachineId> {
        self.options.closed.difference(&self.closed_as_outgoing).cloned().collect()
    }

    /// The cluster, assuming that a pool launches nothing while its rollout is halted or waits for its canary.
    pub(crate) fn without_unproven_pools<'a>(&self, cluster: &'a Cluster) -> Cow<'a, Cluster> {
        let mut cluster = Cow::Borrowed(cluster);
        for (pool, why) in &self.unproven_pools {
            cluster.to_mut().assumptions.closed_pools.insert(pool.clone(), why.to_string());
        }
        cluster
    }

    /// Keeps later moves away from the sources and destinations of these.
    pub(super) fn reserve(&mut self, moves: &[Move]) {
        let taken: BTreeSet<_> = machines_in(moves).collect();
        let reserved = self.eligible.extract_if(.., |each| taken.contains(&each.machine));
        self.kept.extend(reserved.map(|each| (each.machine, KeepReason::AfterReplacements)));
        self.closed_as_outgoing.retain(|id| !taken.contains(id));
        self.options.closed.extend(taken.into_iter().cloned());
        self.options.outlook = after_moves(&self.options.outlook, moves);
    }
}

/// The sources of the moves, and the existing machines that their pods go to.
pub(super) fn machines_in(moves: &[Move]) -> impl Iterator<Item = &MachineId> {
    let placements = moves.iter().flat_map(|each| &each.plan.placements);
    let destinations = placements.filter_map(|each| match &each.target {
        Target::Existing(id) => Some(id),
        Target::New(_) => None,
    });
    moves.iter().flat_map(|each| &each.sources).chain(destinations)
}
