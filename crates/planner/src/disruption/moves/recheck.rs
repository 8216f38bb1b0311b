//! Holds a proposal, which is stale by now, to the cluster as it is.

use std::collections::BTreeSet;

use dovetail_model::{Cluster, LabelSource, Machine, MachineId, Name, NewNode, ObjectId, Price, Target, keys};
use dovetail_solver::{ConsolidationParams, Move};

use crate::disruption::flaws::flaws;
use crate::disruption::worth::movable_pods;
use crate::disruption::{Balance, price_of};
use crate::plan::withdraw;

/// Leaving a source out can upset the spreads of the others. After this many audits, a faulty move is dropped whole.
const TRIMS: usize = 4;

pub(super) struct Recheck<'a> {
    /// With the claims that are being created, since they count against limits.
    pub(super) cluster: &'a Cluster,
    /// The machines that may still go, and those that may no longer take pods.
    pub(super) candidates: BTreeSet<MachineId>,
    pub(super) closed: &'a BTreeSet<MachineId>,
    /// `None` for moves that need not save.
    pub(super) terms: Option<&'a ConsolidationParams>,
    /// Whether a move may go on without the sources that have changed. Its new nodes are then larger than they need
    /// be, so planning it again is better, unless the cluster never holds still for as long as a search takes.
    pub(super) may_trim: bool,
}

impl Recheck<'_> {
    /// The moves that are still allowed, and sound together.
    pub(super) fn sound(&self, moves: Vec<Move>) -> Vec<Move> {
        let balance = self.may_trim.then(|| Balance::new(self.cluster));
        let current = moves.into_iter().filter_map(|each| self.up_to_date(each, balance.as_ref()));
        let mut moves: Vec<_> = current.collect();
        for audits in 0.. {
            let found = flaws(self.cluster, &moves);
            if found.iter().all(Option::is_none) {
                break;
            }
            let mend = |(each, flaw): (Move, Option<BTreeSet<ObjectId>>)| match flaw {
                None => Some(each),
                Some(pods) if pods.is_empty() || audits >= TRIMS => None,
                Some(pods) => self.trimmed(each, |source| !self.holds_any(source, &pods), balance.as_ref()?),
            };
            let pods = found.into_iter().map(|flaw| flaw.map(|flaw| flaw.pods));
            moves = moves.into_iter().zip(pods).filter_map(mend).collect();
        }
        moves
    }

    /// Gives the placements their pods as they are now. Pods that have come since are left to the audit.
    fn up_to_date(&self, mut each: Move, balance: Option<&Balance<'_>>) -> Option<Move> {
        let (pods, candidates) = (self.pods_of(&each), &self.candidates);
        let (mut has_lost_pods, mut shut_out) = (false, BTreeSet::new());
        for placement in &mut each.plan.placements {
            match self.cluster.pods().get(&placement.pod.id).filter(|pod| pods.contains(&pod.id)) {
                Some(pod) => placement.pod = pod.clone(),
                None => has_lost_pods = true,
            }
            if matches!(&placement.target, Target::Existing(id) if self.closed.contains(id)) {
                shut_out.insert(placement.pod.id.clone());
            }
        }
        if !has_lost_pods && shut_out.is_empty() && each.sources.iter().all(|id| candidates.contains(id)) {
            return Some(each);
        }
        self.trimmed(each, |source| candidates.contains(&source.id()) && !self.holds_any(source, &shut_out), balance?)
    }

    /// The move with only these sources, if that still repays and keeps every rule for moves.
    fn trimmed(&self, mut each: Move, goes: impl Fn(&Machine<'_>) -> bool, balance: &Balance<'_>) -> Option<Move> {
        let cluster = self.cluster;
        let sources: Vec<_> = each.sources.iter().filter_map(|id| cluster.machine(id)).filter(goes).collect();
        each.sources = sources.iter().map(Machine::id).collect();
        let (pods, evictions) = (self.pods_of(&each), each.plan.placements.len());
        withdraw(&mut each.plan, |placement| !pods.contains(&placement.pod.id));
        each.before = sources.iter().filter_map(|source| price_of(cluster, source)).sum();
        each.eviction_cost = scaled(each.eviction_cost, each.plan.placements.len() as f64 / evictions.max(1) as f64);
        let Some(terms) = self.terms else { return (!sources.is_empty()).then_some(each) };

        let (most, after) = (each.before.saturating_sub(each.eviction_cost), each.plan.price());
        let is_spot_to_spot = sources.iter().all(is_spot) && each.plan.new_nodes.iter().any(|it| is_spot(&*it.market));
        // A single spot source needs its 15 types, which only a search can find.
        if after >= most || (is_spot_to_spot && !(terms.spot_to_spot && sources.len() > 1)) {
            return None;
        }
        for node in &mut each.plan.new_nodes {
            self.cap_fallbacks(node, scaled(node.price, most.per_hour() / after.per_hour()))?;
        }
        balance.objector(&each).is_none().then_some(each)
    }

    /// `None` if that could leave the list less varied than its pool asks.
    fn cap_fallbacks(&self, node: &mut NewNode, ceiling: Price) -> Option<()> {
        let (pool, catalog) = self.cluster.pools.get(&node.pool).zip(self.cluster.catalogs.get(&node.pool))?;
        let is_cheap = |name: &&Name| {
            let mut offerings = catalog.instance_type(name).into_iter().flat_map(|each| &each.offerings);
            offerings.any(|each| each.labels == node.market && each.price <= ceiling)
        };
        let cheap: Vec<_> = node.instance_types.iter().filter(is_cheap).cloned().collect();
        let needs_variety = pool.template.requirements.iter().any(|each| each.min_values.is_some());
        (!needs_variety || cheap.len() == node.instance_types.len()).then(|| node.instance_types = cheap)
    }

    fn pods_of(&self, each: &Move) -> BTreeSet<ObjectId> {
        let sources = each.sources.iter().filter_map(|id| self.cluster.machine(id));
        sources.flat_map(|source| movable_pods(self.cluster, &source)).map(|pod| pod.id.clone()).collect()
    }

    fn holds_any(&self, source: &Machine<'_>, pods: &BTreeSet<ObjectId>) -> bool {
        movable_pods(self.cluster, source).any(|pod| pods.contains(&pod.id))
    }
}

fn is_spot(labels: &impl LabelSource) -> bool {
    labels.label(keys::CAPACITY_TYPE) == Some(keys::SPOT)
}

fn scaled(price: Price, factor: f64) -> Price {
    Price::from_dollars(price.per_hour() * factor)
}
