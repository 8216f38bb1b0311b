//! Says why: what each pool and each machine makes of a pod.

use std::sync::Arc;

use dovetail_model::{
    Cluster, FilterStep, InstanceType, LabelSource, Labels, MachineId, Market, NodeFilter, Pod, Pool, PoolVerdict,
};
use dovetail_model::{ExpectedLabels, FilterFailure, Requirement, Resources, UnschedulableReason};
use fixedbitset::FixedBitSet;

use crate::engine::{Board, Purchase, View};
use crate::group::Applicant;
use crate::problem::Problem;
use crate::shortlist::Order;
use crate::supply::{Access, Lane, Seller, Setting, Slot, by_weight, offered};
use crate::topology::{Rule, Test};
use crate::wishes::ALL_WISHES;
use crate::{MinValuesPolicy, Options};

/// Pool by pool, how many offerings each of the pod's required rules removes. Empty if no node would help the pod.
pub fn survey(cluster: &Cluster, pod: &Arc<Pod>, options: &Options) -> Vec<PoolVerdict> {
    with_board(cluster, pod, options, |board| verdicts(board, 0)).unwrap_or_default()
}

/// For each machine that stays, the rule by which kube-scheduler would refuse the pod there, if any.
pub fn machine_verdicts(
    cluster: &Cluster,
    pod: &Arc<Pod>,
) -> Result<Vec<(MachineId, Option<FilterFailure>)>, UnschedulableReason> {
    with_board(cluster, pod, &Options::default(), |board| {
        let refusal = |bin| board.obstacle(0, bin, View::Scheduler).map(|obstacle| board.describe(obstacle, 0, bin));
        board.problem.machines.iter().enumerate().map(|(bin, (machine, _))| (machine.id(), refusal(bin))).collect()
    })
}

/// The types that meet a pool's requirements, by name.
pub fn pool_types<'a>(cluster: &'a Cluster, pool: &Pool, options: &Options) -> Vec<&'a InstanceType> {
    let problem = Problem::new(cluster, &[], &[], options);
    let sellers = problem.supply.pools.iter().filter(|seller| seller.pool.meta.name == pool.meta.name);
    let lanes = sellers.flat_map(|seller| &problem.supply.lanes[seller.lanes.clone()]);
    let types: FixedBitSet = lanes.flat_map(|lane| lane.types.ones()).collect();
    types.ones().filter_map(|index| cluster.catalogs.get(&pool.meta.name)?.types().get(index)).collect()
}

fn with_board<T>(
    cluster: &Cluster,
    pod: &Arc<Pod>,
    options: &Options,
    ask: impl FnOnce(&mut Board<'_>) -> T,
) -> Result<T, UnschedulableReason> {
    let (daemons, applicants) = (cluster.daemons(), [Applicant { pod, given_up: ALL_WISHES }]);
    let problem = Problem::new(cluster, &daemons, &applicants, options);
    match problem.hopeless.first() {
        Some(unplaced) => Err(unplaced.reason.clone()),
        None => Ok(ask(&mut Board::new(&problem))),
    }
}

pub(crate) fn verdicts(board: &mut Board<'_>, group: usize) -> Vec<PoolVerdict> {
    let problem = board.problem;
    let verdict = |pool: &Pool| {
        let name = pool.meta.name.clone();
        if let Some(seller) = problem.supply.pools.iter().find(|seller| seller.pool.meta.name == name) {
            return Funnel::new(problem, seller).run(board, group);
        }
        let markets = problem.cluster.catalogs.get(&name).map_or(&[][..], |catalog| catalog.markets());
        let offerings = markets.iter().map(|market| market.offers.len()).sum();
        let refusal = problem.cluster.catalog_for(pool).err().map(FilterFailure::Pool);
        PoolVerdict {
            pool: name,
            offerings,
            cuts: refusal.map(|refusal| FilterStep { refusal, removed: offerings }).into_iter().collect(),
        }
    };
    by_weight(problem.cluster).into_iter().map(verdict).collect()
}

/// A pool's offerings, as one rule after another thins them out. Lasting rules come first, so that a passing
/// shortage is never mistaken for one.
struct Funnel<'p> {
    problem: &'p Problem<'p>,
    seller: &'p Seller<'p>,
    left: Access,
    verdict: PoolVerdict,
}

impl<'p> Funnel<'p> {
    /// Starts with the cuts of the pool's own requirements, which its lanes have been through already.
    fn new(problem: &'p Problem<'p>, seller: &'p Seller<'p>) -> Self {
        let (catalog, lanes) = (seller.catalog, &problem.supply.lanes);
        let mut markets: Vec<_> = seller.markets.iter().map(|&market| (market, offered(catalog, market))).collect();
        let count = |markets: &[(&Market, FixedBitSet)]| markets.iter().map(|(_, types)| types.count_ones(..)).sum();
        let mut verdict =
            PoolVerdict { pool: seller.pool.meta.name.clone(), offerings: count(&markets), cuts: Vec::new() };
        let labels = lanes[seller.lanes.clone()]
            .first()
            .map_or_else(|| seller.likely_labels(), |lane| Labels::clone(&lane.labels));
        for requirement in &seller.requirements {
            for (market, types) in &mut markets {
                let setting = Setting { catalog, pool: &labels, market: &market.labels };
                problem.supply.matcher.keep_requirement(types, setting, requirement);
            }
            record(&mut verdict, count(&markets), || FilterFailure::PoolRequirement(requirement.clone()));
        }
        let own = |(index, lane): (usize, &Lane)| {
            if seller.lanes.contains(&index) { lane.types.clone() } else { FixedBitSet::new() }
        };
        Self { problem, seller, left: Access(lanes.iter().enumerate().map(own).collect()), verdict }
    }

    fn run(mut self, board: &mut Board<'p>, group: usize) -> PoolVerdict {
        let problem = self.problem;
        let filter = &problem.filters[group];
        if let Some(taint) = filter.first_untolerated(&self.seller.pool.template.taints) {
            self.cut(|_, types| types.clear(), || FilterFailure::Taint(taint.clone()));
        }
        self.cut_by_filter(filter.nodes, FilterFailure::NodeAffinity);
        filter.volumes.iter().for_each(|volume| self.cut_by_filter(volume, FilterFailure::VolumeAffinity));
        let overfull = self.slots().find_map(|(lane, slot)| overfull(problem, lane, slot));
        if let Some(refusal) = overfull {
            self.cut_slots(|_, slot| slot.is_overfull, refusal);
        }
        for (axis, &asked) in problem.groups[group].size.iter().enumerate() {
            let free = self.slots().map(|(_, slot)| slot.room[axis]).max().unwrap_or(0);
            let resource = problem.axes.name(axis).into();
            self.cut_slots(|_, slot| slot.room[axis] < asked, FilterFailure::Resources { resource, asked, free });
        }
        for daemon in &filter.rivals {
            let shuns = |rule: &&Rule| problem.daemon_feeds[*daemon].contains(&rule.tally);
            if let Some(rule) = problem.topology.ties[group].rules.iter().find(shuns) {
                self.cut(
                    |lane, types| types.difference_with(&lane.daemon_types[*daemon]),
                    || problem.topology.refusal(rule),
                );
            }
        }
        let rules = &problem.topology.ties[group].rules;
        if let Some(rule) = rules
            .iter()
            .find(|rule| filter.companions.iter().any(|daemon| problem.daemon_feeds[*daemon].contains(&rule.tally)))
        {
            self.cut(|lane, types| filter.keep_companions(types, lane), || problem.topology.refusal(rule));
        }
        let needs = &problem.groups[group].pod.needs;
        for key in needs.spread.iter().map(|spread| &spread.key).chain(needs.affinity.iter().map(|term| &term.key)) {
            let lacks = |lane: &Lane, slot: &Slot| ExpectedLabels(&lane.layers(slot)).label(key).is_none();
            self.cut_slots(lacks, FilterFailure::NoTopologyKey(key.clone()));
        }
        self.cut_slots(
            |_, slot| slot.reserved.is_some() && !problem.options.use_reservations,
            FilterFailure::ReservationsOff,
        );
        let awaits_price = |lane: &Lane, slot: &Slot| {
            slot.instance_type.offerings.iter().any(|each| each.awaits_price && each.labels == lane.market.labels)
        };
        self.cut_slots(awaits_price, FilterFailure::Unpriced);
        self.cut_slots(|_, slot| !slot.in_stock, FilterFailure::OutOfStock);
        let ledger = board.ledger();
        loop {
            let Some(refusal) = self.slots().find_map(|(lane, slot)| ledger.refusal(lane, slot)) else { break };
            self.cut_slots(|lane, slot| ledger.refusal(lane, slot).as_ref() == Some(&refusal), refusal.clone());
        }
        if problem.options.min_values == MinValuesPolicy::Strict {
            self.cut_by_min_values(board, group);
        }
        self.cut_lanes(|lane, slot| {
            let before = board.mark();
            let bin = board.open(Purchase { lane, slots: vec![slot] });
            let broken = board.broken_rule(group, bin, View::Buyer);
            board.undo_to(before);
            broken.map(|rule| match rule.test {
                Test::Spread { spread, .. } if spread.min_domains > 1 => FilterFailure::MinDomains {
                    key: spread.key.clone(),
                    max_skew: spread.max_skew,
                    min_domains: spread.min_domains,
                },
                _ => problem.topology.refusal(rule),
            })
        });
        self.verdict
    }

    fn cut_by_filter(&mut self, filter: &NodeFilter, refusal: fn(Option<Requirement>) -> FilterFailure) {
        let matcher = &self.problem.supply.matcher;
        if let [only] = filter.0.as_slice() {
            for each in &only.labels {
                self.cut(
                    |lane, types| matcher.keep_requirement(types, lane.setting(), each),
                    || refusal(Some(each.clone())),
                );
            }
        }
        // Of several terms, name what the first one lacks.
        let unmet = filter.0.first().and_then(|term| {
            let (lane, slot) =
                self.slots().find(|(lane, slot)| !filter.matches(None, &ExpectedLabels(&lane.layers(slot))))?;
            term.first_unmet(None, &ExpectedLabels(&lane.layers(slot))).cloned()
        });
        self.cut(|lane, types| matcher.keep_filter(types, lane.setting(), filter), || refusal(unmet));
    }

    fn cut_by_min_values(&mut self, board: &Board<'p>, group: usize) {
        let problem = self.problem;
        if let Some((key, wanted, found)) = self.left.short_of_markets(self.seller, &problem.supply.lanes) {
            self.cut(|_, types| types.clear(), || FilterFailure::MinValues { key: key.clone(), wanted, found });
        }
        self.cut_lanes(|lane, slot| {
            let order = Order::of(problem, lane, [(group, 1)]);
            order.shortfall(&order.varied(board.ledger(), slot))
        });
    }

    /// Asks about each lane's cheapest slot, and lets the answer stand for the lane.
    fn cut_lanes(&mut self, mut refusal: impl FnMut(usize, usize) -> Option<FilterFailure>) {
        for index in self.seller.lanes.clone() {
            let cheapest = self.problem.supply.lanes[index].on_sale(&self.left.0[index]).next().map(|(slot, _)| slot);
            if let Some(refusal) = cheapest.and_then(|slot| refusal(index, slot)) {
                self.left.0[index].clear();
                self.cut(|_, _| {}, || refusal);
            }
        }
    }

    fn cut_slots(&mut self, is_refused: impl Fn(&Lane<'p>, &Slot<'p>) -> bool, refusal: FilterFailure) {
        let thin = |lane: &Lane<'p>, types: &mut FixedBitSet| {
            lane.slots.iter().filter(|slot| is_refused(lane, slot)).for_each(|slot| types.remove(slot.index));
        };
        self.cut(thin, || refusal);
    }

    fn cut(&mut self, thin: impl Fn(&Lane<'p>, &mut FixedBitSet), refusal: impl FnOnce() -> FilterFailure) {
        let lanes = &self.problem.supply.lanes;
        // An offering counts once, however many of the pool's variants have it.
        let mut by_market: Vec<(&Market, FixedBitSet)> = Vec::new();
        for index in self.seller.lanes.clone() {
            let (lane, types) = (&lanes[index], &mut self.left.0[index]);
            if types.is_clear() {
                continue;
            }
            thin(lane, types);
            match by_market.iter_mut().find(|(market, _)| std::ptr::eq(*market, lane.market)) {
                Some((_, union)) => union.union_with(types),
                None => by_market.push((lane.market, types.clone())),
            }
        }
        record(&mut self.verdict, by_market.iter().map(|(_, types)| types.count_ones(..)).sum(), refusal);
    }

    fn slots(&self) -> impl Iterator<Item = (&'p Lane<'p>, &'p Slot<'p>)> {
        self.left.lanes().flat_map(|(index, types)| {
            let lane = &self.problem.supply.lanes[index];
            lane.slots.iter().filter(|slot| types.contains(slot.index)).map(move |slot| (lane, slot))
        })
    }
}

/// Names the daemon that asks for most of the resource that runs out.
fn overfull(problem: &Problem<'_>, lane: &Lane<'_>, slot: &Slot<'_>) -> Option<FilterFailure> {
    let daemons = || lane.daemons_on(slot.index).filter(|_| slot.is_overfull).map(|daemon| &problem.daemons[daemon]);
    let mut overhead = Resources::default();
    daemons().for_each(|daemon| overhead += &daemon.needs.requests);
    let resource = overhead.exceeds(&slot.instance_type.allocatable)?;
    let daemon = daemons().max_by_key(|daemon| daemon.needs.requests.get(resource))?;
    Some(FilterFailure::Daemons { resource: resource.into(), largest: daemon.id.clone() })
}

fn record(verdict: &mut PoolVerdict, left: usize, refusal: impl FnOnce() -> FilterFailure) {
    let removed = verdict.remaining().saturating_sub(left);
    if removed == 0 {
        return;
    }
    let refusal = refusal();
    match verdict.cuts.last_mut().filter(|last| last.refusal == refusal) {
        Some(last) => last.removed += removed,
        None => verdict.cuts.push(FilterStep { refusal, removed }),
    }
}
