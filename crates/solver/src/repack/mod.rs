//! Finds a cheaper fleet for pods that run, and the way to it.
//!
//! The search minimises the fleet's price plus a toll for each eviction. `search` chooses the nodes to remove,
//! `moves` splits the result into parts that can be carried out apart, and `wave` says which pods can go right now.
//! `forced` removes machines that must go at any price.

mod forced;
mod moves;
mod scene;
mod search;
mod wave;

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Cluster, Daemon, MachineId, Name, Plan, Pod, Price, UnschedulableReason};
pub use forced::{Replacement, replace};
pub use moves::SPOT_TO_SPOT_TYPES;
use rustc_hash::FxHashMap;
pub use wave::{Drain, EvictionBatch, next_eviction_batch};

use crate::Options;
use crate::group::{Applicant, volume_needs};
use crate::problem::Problem;
use crate::relax::{relax, workload};
use crate::wishes::{WishSet, Wishes};
use search::Search;

/// A machine that nothing forbids removing.
#[derive(Debug, Clone, PartialEq)]
pub struct Candidate {
    pub machine: MachineId,
    pub price: Price,
    /// What evicting its movable pods weighs, an ordinary pod being 1.
    pub eviction_weight: f64,
    /// False if it may only be deleted, with its pods going to room that is free.
    pub replaceable: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ConsolidationParams {
    /// What each ordinary eviction must save, as a multiple of what the pool's average pod costs when packed well.
    pub saving_per_eviction: f64,
    /// By pool, where that differs.
    pub saving_by_pool: BTreeMap<Name, f64>,
    /// The feature gate `SpotToSpotConsolidation`.
    pub spot_to_spot: bool,
    /// By pool, the most machines to remove. Absent means no limit.
    pub most_removed: BTreeMap<Name, usize>,
}

impl Default for ConsolidationParams {
    fn default() -> Self {
        Self {
            saving_per_eviction: 1.0,
            saving_by_pool: BTreeMap::new(),
            spot_to_spot: false,
            most_removed: BTreeMap::new(),
        }
    }
}

impl ConsolidationParams {
    pub fn saving_in(&self, pool: Option<&Name>) -> f64 {
        pool.and_then(|pool| self.saving_by_pool.get(pool)).copied().unwrap_or(self.saving_per_eviction)
    }
}

/// Machines to remove, and where their pods go. Moves share no pods, no workloads and no new nodes.
#[derive(Debug, Clone, PartialEq)]
pub struct Move {
    /// Those that save most for their evictions come first.
    pub sources: Vec<MachineId>,
    /// Its new nodes list only types with which it still saves.
    pub plan: Plan,
    /// What the sources cost.
    pub before: Price,
    /// What it must save to be worth its evictions.
    pub eviction_cost: Price,
}

impl Move {
    pub fn saving(&self) -> Price {
        self.before.saturating_sub(self.plan.price())
    }
}

/// Why removing one machine on its own is not worth it.
#[derive(Debug, Clone, PartialEq)]
pub enum Stay {
    /// This pod would have nowhere to go.
    Homeless(Arc<Pod>, UnschedulableReason),
    /// Its pods would need new nodes of this price, which is no less than its own.
    NothingCheaper(Price),
    /// It would save, but less than its evictions cost.
    NotWorthEvictions { saving: Price, eviction_cost: Price },
    /// It may only be deleted, and its pods do not fit in the room that is free.
    NeedsReplacement,
    /// Spot would replace spot, and the feature gate is off.
    SpotGate { saving: Price },
    /// Spot would replace spot with only this many cheaper types to choose from.
    TooFewSpotTypes { saving: Price, types: usize },
    /// Its pods could run elsewhere, but rules between them let none go first.
    HeldByAffinity,
    /// The cheaper types are less varied than the pool's `minValues` ask.
    MinValues,
}

/// The moves that lead to the cheapest fleet that is worth its evictions. Only `options.closed` machines, and those
/// that are removed, are given no pods.
pub fn repack(
    cluster: &Cluster,
    candidates: &[Candidate],
    terms: &ConsolidationParams,
    options: &Options,
) -> Vec<Move> {
    let free_to_go: Vec<_> =
        candidates.iter().filter(|each| first_hopeless(cluster, &each.machine).is_none()).collect();
    if free_to_go.is_empty() {
        return Vec::new();
    }
    let daemons = cluster.daemons();
    let applicants = applicants(cluster, &daemons, &free_to_go, options);
    let problem = Problem::new(cluster, &daemons, &applicants, options);
    let mut search = Search::new(&problem, &free_to_go, terms);
    search.run();
    moves::of(search).into_iter().flatten().collect()
}

/// The move that removes just this machine, or why there is none. [`repack`] may still find one that includes it.
pub fn evaluate_single(
    cluster: &Cluster,
    candidate: &Candidate,
    terms: &ConsolidationParams,
    options: &Options,
) -> Result<Move, Stay> {
    if let Some((pod, reason)) = first_hopeless(cluster, &candidate.machine) {
        return Err(Stay::Homeless(pod.clone(), reason));
    }
    let daemons = cluster.daemons();
    let applicants = applicants(cluster, &daemons, &[candidate], options);
    let problem = Problem::new(cluster, &daemons, &applicants, options);
    let mut search = Search::new(&problem, &[candidate], terms);
    search.force_only_source()?;
    moves::of(search).pop().unwrap_or(Err(Stay::NeedsReplacement))
}

fn movable_pods<'a>(cluster: &'a Cluster, machine: &MachineId) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
    let node =
        cluster.machine(machine).filter(|machine| !machine.is_deleting()).and_then(|machine| machine.node_name());
    node.into_iter().flat_map(|node| cluster.pods_on(node)).filter(|pod| pod.is_movable())
}

fn first_hopeless<'a>(cluster: &'a Cluster, machine: &MachineId) -> Option<(&'a Arc<Pod>, UnschedulableReason)> {
    movable_pods(cluster, machine).find_map(|pod| Some((pod, volume_needs(cluster, pod).err()?)))
}

/// The candidates' pods, with the preferences that they would keep if they were all pending. Holding them to more
/// would pin their nodes for good; holding them to less would undo what provisioning paid for.
fn applicants<'a>(
    cluster: &'a Cluster,
    daemons: &[Daemon],
    candidates: &[&Candidate],
    options: &Options,
) -> Vec<Applicant<'a>> {
    let pods = candidates.iter().flat_map(|each| movable_pods(cluster, &each.machine));
    let mut applicants: Vec<_> = pods.map(|pod| Applicant { pod, given_up: 0 }).collect();
    let soft_taints = crate::group::has_soft_taints(cluster);
    if applicants.iter().all(|each| Wishes::of(&each.pod.needs, options.preferences, soft_taints, 0).first().is_none())
    {
        return applicants;
    }
    let mut afresh = options.clone();
    afresh.closed.extend(cluster.machines().map(|machine| machine.id()));
    // The trial buys a whole second fleet, which no limit would allow.
    let mut unlimited = cluster.clone();
    unlimited.pools.values_mut().for_each(|pool| pool.limits.retain(|_, limit| *limit == 0));
    relax(&unlimited, daemons, &mut applicants, &afresh);
    let mut most: FxHashMap<_, WishSet> = FxHashMap::default();
    for each in &applicants {
        *most.entry(workload(each.pod)).or_default() |= each.given_up;
    }
    applicants.iter().map(|each| Applicant { given_up: most[&workload(each.pod)], ..*each }).collect()
}
