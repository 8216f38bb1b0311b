//! The search: audited moves that renew nodes, and then those that consolidate the rest.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, MachineId, Name, ObjectId, Price, Timestamp};
use dovetail_solver::{Candidate, ConsolidationParams, Move, Options, repack};

use super::field::Field;
use super::flaws::keep_sound;
use super::ledger::Ledger;
use super::renewal::{self, Outdated, ReplacementPlan, without_limits};
use super::worth::Balance;
use super::{KeepReason, Purpose};
use crate::Gates;

/// When `Balanced` refuses a move, the search is repeated with the pool's tolls at these multiples.
const HIGHER_TOLLS: [f64; 4] = [1.5, 2.5, 4.0, 8.0];

/// What a proposal depends on besides the cluster and the time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct DisruptionInputs {
    pub terms: ConsolidationParams,
    pub gates: Gates,
    /// Neither sources nor destinations.
    pub busy: BTreeSet<MachineId>,
    /// Their machines are not sources, but may be destinations.
    pub pools_backing_off: BTreeSet<Name>,
    pub machines_backing_off: BTreeSet<MachineId>,
    /// Evicting these again weighs more.
    pub recently_moved: BTreeSet<ObjectId>,
    /// By pool: disruptions that are under way or done, and that the cluster does not show to its hourly count.
    pub reserved: BTreeMap<Name, usize>,
    /// These have moves under way, which must end before the next are planned.
    pub renewing: BTreeSet<(Name, Purpose)>,
    /// When each claim that was bought to make room for daemons took over.
    pub resized: BTreeMap<Name, Timestamp>,
    /// The moves are to be carried out. Then renewals go one wave at a time, and nodes with no movable pods, which
    /// another step removes, are neither sources nor destinations.
    pub is_live: bool,
}

impl DisruptionInputs {
    pub(super) fn ledger<'a>(&self, cluster: &'a Cluster, now: Timestamp) -> Ledger<'a> {
        let mut ledger = Ledger::of(cluster, now);
        self.reserved.iter().for_each(|(pool, nodes)| ledger.reserve(pool, *nodes));
        ledger
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct DisruptionPlan {
    /// The replacements of outdated nodes.
    pub renewals: Vec<ReplacementPlan>,
    /// Every node that is drifted, near its expiry or too full for a daemon.
    pub outdated: Vec<Outdated>,
    /// Of consolidation, valid beside the renewals. They are the whole target, whatever budgets allow at once.
    pub moves: Vec<Move>,
    /// Why consolidation leaves machines alone. One that is neither here nor in a move is not worth removing.
    pub kept: Vec<(MachineId, KeepReason)>,
    /// The earliest time at which the clock alone may change the answer.
    pub next_change: Option<Timestamp>,
}

/// The moves that replace what is outdated, and that lead to the cheapest fleet that is worth its evictions.
pub fn propose(cluster: &Cluster, situation: &DisruptionInputs, options: &Options, now: Timestamp) -> DisruptionPlan {
    let mut field = Field::survey(cluster, situation, options, now);
    let (renewals, outdated) = renewal::plan(cluster, &mut field, situation, now);
    field.close_unsettled(cluster, now);
    let shop = field.shop(cluster);
    let Outcome { mut moves, mut refused } = search(&shop, &field.candidates, &field.terms, &field.options);
    refused.extend(super::headroom::review(&shop, &field.candidates, &mut moves));
    if !field.earlier.is_empty() {
        let shop = if situation.is_live { shop } else { without_limits(shop) };
        refused.extend(keep_sound(&shop, &field.earlier, &mut moves).into_iter().map(|(id, _)| (id, KeepReason::Busy)));
    }
    field.kept.extend(refused);
    DisruptionPlan { renewals, outdated, moves, kept: field.kept, next_change: field.next_change }
}

/// The moves that passed, and the sources of those that did not.
struct Outcome {
    moves: Vec<Move>,
    refused: Vec<(MachineId, KeepReason)>,
}

fn search(cluster: &Cluster, candidates: &[Candidate], terms: &ConsolidationParams, options: &Options) -> Outcome {
    let balance = Balance::new(cluster);
    let mut best = Outcome::vet(cluster, &balance, repack(cluster, candidates, terms, options));
    let first_refused = best.refused.clone();
    let mut objectors = best.objectors();
    let mut strict = objectors.clone();
    for factor in HIGHER_TOLLS {
        if objectors.is_empty() {
            break;
        }
        // The rate goes into the weights, so that a pool's toll can rise even from a rate of nothing.
        let reweigh = |each: &Candidate| {
            let pool = cluster.machine(&each.machine).and_then(|machine| machine.pool());
            let is_strict = pool.is_some_and(|pool| strict.contains(pool));
            let rate = if is_strict { terms.saving_in(pool).max(0.25) * factor } else { terms.saving_in(pool) };
            Candidate { eviction_weight: each.eviction_weight * rate, ..each.clone() }
        };
        let dearer: Vec<_> = candidates.iter().map(reweigh).collect();
        let flat = ConsolidationParams { saving_per_eviction: 1.0, saving_by_pool: BTreeMap::new(), ..terms.clone() };
        let moves = repack(cluster, &dearer, &flat, options);
        let outcome = Outcome::vet(cluster, &balance, moves);
        objectors = outcome.objectors();
        strict.extend(objectors.iter().cloned());
        if outcome.saving() > best.saving() {
            best = outcome;
        }
    }
    let removed: BTreeSet<_> = best.moves.iter().flat_map(|each| &each.sources).collect();
    let refused = first_refused.into_iter().filter(|(id, _)| !removed.contains(id)).collect();
    Outcome { refused, ..best }
}

impl Outcome {
    fn vet(cluster: &Cluster, balance: &Balance<'_>, proposed: Vec<Move>) -> Self {
        let (mut moves, mut refused) = (Vec::new(), Vec::new());
        for each in proposed {
            match balance.objector(&each) {
                Some(pool) => {
                    refused.extend(each.sources.into_iter().map(|id| (id, KeepReason::Unbalanced(pool.clone()))))
                }
                None => moves.push(each),
            }
        }
        refused.extend(keep_sound(cluster, &[], &mut moves));
        Self { moves, refused }
    }

    fn objectors(&self) -> BTreeSet<Name> {
        let pool =
            |(_, why): &(_, KeepReason)| if let KeepReason::Unbalanced(pool) = why { Some(pool.clone()) } else { None };
        self.refused.iter().filter_map(pool).collect()
    }

    fn saving(&self) -> Price {
        self.moves.iter().map(Move::saving).sum()
    }
}
