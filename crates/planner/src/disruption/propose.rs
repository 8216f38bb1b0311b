//! The search: audited moves that replace outdated nodes, and then moves that consolidate the rest.

use std::collections::BTreeMap;

use dovetail_model::{Cluster, KeepReason, MachineId, Name, Outlook, Price, Timestamp};
use dovetail_solver::{Move, Options, Repacking};
use serde::Serialize;

use super::candidates::DisruptionCandidates;
use super::commitments::{MovePricer, after_moves};
use super::consolidate::consolidate;
use super::eligibility::DisruptionInputs;
use super::make_room::make_room;
use super::replace::{Outdated, ReplacementPlan, plan_replacements};
use crate::cost::fullness;
use crate::workloads::{assume_awaited_stay, assume_overlap};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct DisruptionPlan {
    pub replacements: Vec<ReplacementPlan>,
    /// Every node that should be replaced.
    pub outdated: Vec<Outdated>,
    /// The moves of consolidation, which are valid together with the replacements.
    pub moves: Vec<Move>,
    /// The pools at whose limits pods are pending. Each has a move that makes room, if no other move does. Its sources
    /// are deleted first.
    pub at_limit: BTreeMap<Name, Option<Move>>,
    /// Why consolidation leaves machines alone. For a machine that is neither here nor in a move, the reason is
    /// [`KeepReason::NoWorthwhileMove`].
    pub kept: Vec<(MachineId, KeepReason)>,
    /// The earliest time at which the clock alone may change the plan.
    pub next_change: Option<Timestamp>,
    /// With the plan's moves.
    pub outlook: Option<Outlook>,
}

impl DisruptionPlan {
    /// The moves that make room on a node, and remove none.
    pub fn displacements(&self) -> impl Iterator<Item = &Move> {
        self.replacements.iter().filter(|each| each.cause.keeps_source()).flat_map(|each| &each.moves)
    }
}

pub fn propose(cluster: &Cluster, inputs: &DisruptionInputs, options: &Options, now: Timestamp) -> DisruptionPlan {
    let (plan, mut candidates) = propose_replacements(cluster, inputs, options, now);
    let cluster = candidates.without_unproven_pools(cluster);
    let cluster = assume_awaited_stay(&cluster, plan.replacements.iter().flat_map(ReplacementPlan::sources), now);
    let cluster = assume_overlap(&cluster, &candidates.overlapping);
    candidates.close_recently_changed();

    let Repacking { moves, kept } = consolidate(&cluster, &candidates);
    let mut at_limit = make_room(&cluster, inputs, options, now);
    // Other moves may free enough of the limit, and need the same nodes.
    at_limit.values_mut().filter(|_| !moves.is_empty() || !plan.replacements.is_empty()).for_each(|each| *each = None);
    let is_source = |id: &MachineId| at_limit.values().flatten().any(|each| each.sources.contains(id));
    candidates.kept.extend(kept);
    candidates.kept.retain(|(id, _)| !is_source(id));
    let outlook = after_moves(&candidates.options.outlook, &moves);
    DisruptionPlan { moves, at_limit, outlook, kept: candidates.kept, next_change: candidates.next_change, ..plan }
}

/// The first half of [`propose`].
pub(crate) fn propose_replacements(
    cluster: &Cluster,
    inputs: &DisruptionInputs,
    options: &Options,
    now: Timestamp,
) -> (DisruptionPlan, DisruptionCandidates) {
    let mut candidates = DisruptionCandidates::evaluate(cluster, inputs, options, now);
    let cluster = candidates.without_unproven_pools(cluster);
    let (replacements, outdated) = plan_replacements(&cluster, &mut candidates, inputs, now);
    (DisruptionPlan { replacements, outdated, ..DisruptionPlan::default() }, candidates)
}

/// What a fleet could still save, and what stands in the way.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Savings {
    /// The saving of the moves that are worth their evictions, and of empty nodes.
    pub open: Price,
    /// By cause, what its nodes would save. Where no search has found that out, it is the unused share of their price.
    pub blocked: BTreeMap<&'static str, Price>,
}

impl Savings {
    pub fn of(cluster: &Cluster, plan: &DisruptionPlan) -> Self {
        let mut savings = Self { open: plan.moves.iter().map(Move::saving).sum(), ..Self::default() };
        let mut pricer = MovePricer::new(cluster, &plan.outlook);
        for (id, why) in &plan.kept {
            let Some(machine) = cluster.machine(id) else { continue };
            let Some(price) = cluster.cost_of(&machine) else { continue };
            if *why == KeepReason::Empty {
                savings.open = savings.open + pricer.removal(id).map_or(Price::ZERO, |each| each.saving());
            } else if !why.is_transient() && !matches!(why, KeepReason::Covered(_)) {
                let unused = || Price::from_dollars(price.per_hour() * (1.0 - fullness(cluster, &machine)));
                let blocked = savings.blocked.entry(why.cause()).or_default();
                *blocked = *blocked + why.blocked_saving().unwrap_or_else(unused);
            }
        }
        savings
    }
}
