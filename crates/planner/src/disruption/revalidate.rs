//! Validates a plan again, since the cluster has changed while the search ran.

use std::collections::BTreeSet;

use dovetail_model::{Cluster, LabelSource, Machine, MachineId, Name, NewNode, ObjectId, Pool, Price, Target};
use dovetail_model::{Timestamp, keys};
use dovetail_solver::{ConsolidationParams, Move, Options};

use super::audit::audit_moves;
use super::balanced::BalancedPolicy;
use super::candidates::DisruptionCandidates;
use super::commitments::MovePricer;
use super::eligibility::{DisruptionInputs, Eligibility};
use super::propose::DisruptionPlan;
use super::replace::{ReplacementPlan, reopen};
use super::replace_static::free_places;
use crate::cost::{is_dear_fallback, price_of};
use crate::provision::withdraw;
use crate::workloads::assume_awaited_stay;

/// Leaving one source out can upset the spreads of the others. After this many audits, a faulty move is dropped whole.
const MOST_TRIMS: usize = 4;

/// Which machines may be sources and destinations now.
pub struct Revalidation<'a> {
    cluster: &'a Cluster,
    inputs: &'a DisruptionInputs,
    candidates: DisruptionCandidates,
    now: Timestamp,
}

/// Each method takes the cluster with the claims that are being created, since those count against limits.
impl<'a> Revalidation<'a> {
    pub fn new(
        cluster: &'a Cluster,
        plan: &DisruptionPlan,
        inputs: &'a DisruptionInputs,
        options: &Options,
        now: Timestamp,
    ) -> Self {
        let moves = plan.moves.iter().chain(plan.at_limit.values().flatten());
        let sources: BTreeSet<_> = moves.flat_map(|each| &each.sources).collect();
        let candidates = DisruptionCandidates::among(cluster, inputs, options, now, |id| sources.contains(id));
        Self { cluster, inputs, candidates, now }
    }

    pub fn replacements(&self, cluster: &Cluster, pool: &Pool, plan: ReplacementPlan) -> Vec<Move> {
        let sources: Vec<_> = plan.sources().collect();
        let cluster = &*assume_awaited_stay(cluster, sources, self.now);
        let ReplacementPlan { cause, mut moves, deletes_first, .. } = plan;
        let eligibility = Eligibility::new(self.cluster, self.inputs, self.now);
        let may_go = |machine: &Machine<'a>| {
            self.candidates.outdated.reasons(machine).any(|reason| reason.cause() == cause)
                && eligibility.for_replacement(machine, cause).is_ok()
        };
        let sources = moves.iter().flat_map(|each| &each.sources).filter_map(|id| self.cluster.machine(id));
        let eligible: BTreeSet<_> = sources.filter(may_go).map(|machine| machine.id()).collect();
        if pool.replicas.is_some() || deletes_first {
            moves.retain(|each| each.sources.iter().all(|id| eligible.contains(id)));
            moves.truncate(if deletes_first { usize::MAX } else { free_places(cluster, pool) });
            return moves;
        }
        let (mut cluster, closed) =
            (self.candidates.without_unproven_pools(cluster), &self.candidates.strictly_closed());
        reopen(&mut cluster, pool, cause);
        MoveCheck { cluster: &cluster, eligible, closed, params: None, may_trim: true }.valid(moves)
    }

    pub fn may_consolidate(&self, id: &MachineId) -> bool {
        self.candidates.eligible.iter().any(|each| each.machine == *id)
    }

    /// With `may_trim`, a move goes on without the sources that have changed. Its new nodes are then larger than they
    /// need be, so planning again is better, unless the cluster changes during every search.
    pub fn consolidation(mut self, cluster: &Cluster, mut moves: Vec<Move>, may_trim: bool) -> Vec<Move> {
        self.candidates.close_recently_changed();
        let DisruptionCandidates { eligible, options, params, .. } = &self.candidates;
        let eligible = eligible.iter().map(|each| each.machine.clone()).collect();
        let cluster = &self.candidates.without_unproven_pools(cluster);
        MovePricer::new(cluster, &options.outlook).retain_saving(&mut moves);
        MoveCheck { cluster, eligible, closed: &options.closed, params: Some(params), may_trim }.valid(moves)
    }
}

struct MoveCheck<'a> {
    cluster: &'a Cluster,
    /// The machines that may still be sources.
    eligible: BTreeSet<MachineId>,
    /// The machines that may no longer be destinations.
    closed: &'a BTreeSet<MachineId>,
    /// `None` for moves that need not save.
    params: Option<&'a ConsolidationParams>,
    may_trim: bool,
}

impl MoveCheck<'_> {
    /// The moves that are still allowed, and valid together.
    fn valid(&self, moves: Vec<Move>) -> Vec<Move> {
        let balanced = self.may_trim.then(|| BalancedPolicy::new(self.cluster));
        let current = moves.into_iter().filter_map(|each| self.up_to_date(each, balanced.as_ref()));
        let mut moves: Vec<_> = current.collect();
        for audits in 0.. {
            let found = audit_moves(self.cluster, &moves);
            if found.iter().all(Option::is_none) {
                break;
            }
            let repair = |(each, failure): (Move, Option<BTreeSet<ObjectId>>)| match failure {
                None => Some(each),
                Some(pods) if pods.is_empty() || audits >= MOST_TRIMS => None,
                Some(pods) => self.trimmed(each, |source| !self.holds_any(source, &pods), balanced.as_ref()?),
            };
            let pods = found.into_iter().map(|failure| failure.map(|failure| failure.pods));
            moves = moves.into_iter().zip(pods).filter_map(repair).collect();
        }
        moves
    }

    /// Gives the placements their pods as they are now. Pods that have come since are left to the audit.
    fn up_to_date(&self, mut each: Move, balanced: Option<&BalancedPolicy<'_>>) -> Option<Move> {
        let (pods, eligible) = (self.pods_of(&each), &self.eligible);
        let (mut has_lost_pods, mut on_closed) = (false, BTreeSet::new());
        for placement in &mut each.plan.placements {
            match self.cluster.pods().get(&placement.pod.id).filter(|pod| pods.contains(&pod.id)) {
                Some(pod) => placement.pod = pod.clone(),
                None => has_lost_pods = true,
            }
            if matches!(&placement.target, Target::Existing(id) if self.closed.contains(id)) {
                on_closed.insert(placement.pod.id.clone());
            }
        }
        if !has_lost_pods && on_closed.is_empty() && each.sources.iter().all(|id| eligible.contains(id)) {
            return Some(each);
        }
        self.trimmed(each, |source| eligible.contains(&source.id()) && !self.holds_any(source, &on_closed), balanced?)
    }

    /// The move with only these sources, if that still repays its evictions and keeps every rule for moves.
    fn trimmed(
        &self,
        mut each: Move,
        goes: impl Fn(&Machine<'_>) -> bool,
        balanced: &BalancedPolicy<'_>,
    ) -> Option<Move> {
        let cluster = self.cluster;
        let sources: Vec<_> = each.sources.iter().filter_map(|id| cluster.machine(id)).filter(goes).collect();
        each.sources = sources.iter().map(Machine::id).collect();
        let (pods, evictions) = (self.pods_of(&each), each.plan.placements.len());
        withdraw(&mut each.plan, |placement| !pods.contains(&placement.pod.id));
        each.before = sources.iter().filter_map(|source| cluster.cost_of(source)).sum();
        each.after = cluster.cost_of_new(&each.plan.new_nodes);
        each.eviction_cost = scaled(each.eviction_cost, each.plan.placements.len() as f64 / evictions.max(1) as f64);
        let Some(params) = self.params else { return (!sources.is_empty()).then_some(each) };

        let (most, after) = (each.before.saturating_sub(each.eviction_cost), each.after);
        let is_gated =
            |it: &Machine<'_>| is_spot(it) && !price_of(cluster, it).is_some_and(|price| is_dear_fallback(it, price));
        let is_spot_to_spot = sources.iter().all(is_gated) && each.plan.new_nodes.iter().any(|it| is_spot(&*it.market));
        // A single spot source needs its 15 types, which only a search can find.
        if after >= most || (is_spot_to_spot && !(params.spot_to_spot && sources.len() > 1)) {
            return None;
        }
        for node in &mut each.plan.new_nodes {
            let cost = cluster.cost_of_new(std::slice::from_ref(node));
            self.cap_fallbacks(node, scaled(cost, most.per_hour() / after.per_hour()))?;
        }
        balanced.rejecting_pool(&each).is_none().then_some(each)
    }

    /// `None` if that could leave the node's types less varied than its pool asks.
    fn cap_fallbacks(&self, node: &mut NewNode, ceiling: Price) -> Option<()> {
        let (pool, catalog) = self.cluster.pools.get(&node.pool).zip(self.cluster.catalogs.get(&node.pool))?;
        let terms = self.cluster.pricing.terms(node.market.label(keys::CAPACITY_TYPE).unwrap_or_default());
        let is_cheap = |name: &&Name| {
            catalog.instance_type(name).is_some_and(|listed| {
                let mut offerings = listed.offerings.iter();
                offerings.any(|each| each.labels == node.market && terms.contracted(listed, each.price) <= ceiling)
            })
        };
        let cheap: Vec<_> = node.instance_types.iter().filter(is_cheap).cloned().collect();
        let needs_variety = pool.template.requirements.iter().any(|each| each.min_values.is_some());
        (!needs_variety || cheap.len() == node.instance_types.len()).then(|| node.instance_types = cheap)
    }

    fn pods_of(&self, each: &Move) -> BTreeSet<ObjectId> {
        let sources = each.sources.iter().filter_map(|id| self.cluster.machine(id));
        sources.flat_map(|source| self.cluster.movable_pods(&source)).map(|pod| pod.id.clone()).collect()
    }

    fn holds_any(&self, source: &Machine<'_>, pods: &BTreeSet<ObjectId>) -> bool {
        self.cluster.movable_pods(source).any(|pod| pods.contains(&pod.id))
    }
}

fn is_spot(labels: &impl LabelSource) -> bool {
    labels.label(keys::CAPACITY_TYPE) == Some(keys::SPOT)
}

fn scaled(price: Price, factor: f64) -> Price {
    Price::from_dollars(price.per_hour() * factor)
}
