//! Chooses the machines to remove: many at once by rank, then each alone, then a few at a time at random.

use std::collections::BTreeMap;

use dovetail_model::{LabelSource, Name, Resources, UnschedulableReason, keys};
use rand::RngExt;

use super::scene::Scene;
use super::{Candidate, ConsolidationParams, Stay};
use crate::attempt::pack_and_grow;
use crate::engine::Mark;
use crate::pack::{Rates, Spending, pool_rates};
use crate::problem::Problem;
use crate::supply::Lane;
use crate::survey::verdicts;
use crate::vector::{CPU, MEMORY, Vector};

/// Less than this, in dollars per hour, is rounding.
pub(super) const CRUMB: f64 = 1e-7;
/// A small change looks for room on this many machines.
const HOLES_TRIED: usize = 48;
/// The most trials that it takes to narrow down how many machines to remove at once.
const BULK_TRIALS: usize = 12;

/// A candidate on the board.
pub(super) struct Source<'p> {
    pub(super) bin: usize,
    pub(super) pool: Option<&'p Name>,
    /// In dollars per hour, as is `eviction_cost`.
    pub(super) price: f64,
    pub(super) eviction_cost: f64,
    pub(super) is_spot: bool,
    replaceable: bool,
}

pub(super) struct Search<'p> {
    pub(super) scene: Scene<'p>,
    pub(super) terms: &'p ConsolidationParams,
    /// The sources go whatever that costs, and may be drained all at once.
    pub(super) is_forced: bool,
    /// Every pool would answer with spot, which may not replace spot.
    is_spot_barred: bool,
    /// By bin.
    pub(super) sources: BTreeMap<usize, Source<'p>>,
    /// By pool: what its resources are worth.
    rates: BTreeMap<&'p Name, Rates>,
    /// By pool: how many more machines may go.
    allowances: BTreeMap<&'p Name, usize>,
}

impl<'p> Search<'p> {
    pub(super) fn new(problem: &'p Problem<'p>, candidates: &[&Candidate], terms: &'p ConsolidationParams) -> Self {
        let scene = Scene::new(problem);
        let (mut rates, mut average_pods) = (BTreeMap::new(), BTreeMap::new());
        for (pool, seller) in problem.supply.pools.iter().enumerate() {
            let name = &seller.pool.meta.name;
            let nodes = problem.machines.iter().filter(|(machine, _)| machine.pool() == Some(name));
            let pods =
                nodes.filter_map(|(machine, _)| machine.node_name()).flat_map(|node| problem.cluster.pods_on(node));
            let mut requests = Resources::default();
            pods.filter(|pod| pod.is_movable()).for_each(|pod| requests += &pod.needs.requests);
            let demand = problem.axes.vector(&requests);
            let pool_rates = pool_rates(problem, pool, &demand.iter().map(|amount| *amount as f64).collect::<Vec<_>>());
            average_pods.insert(name, demand.dot(&pool_rates) / requests.pods.max(1) as f64);
            rates.insert(name, pool_rates);
        }
        let source = |candidate: &&Candidate| {
            let bin = scene.bin_of(&candidate.machine)?;
            let (machine, price) = (&problem.machines[bin].0, candidate.price.per_hour());
            let average_pod =
                machine.pool().and_then(|pool| average_pods.get(pool)).copied().filter(|value| *value > 0.0);
            let average_pod = average_pod.unwrap_or(price / scene.homes[bin].len().max(1) as f64);
            let eviction_cost = terms.saving_in(machine.pool()) * candidate.eviction_weight * average_pod;
            let is_spot = machine.label(keys::CAPACITY_TYPE) == Some(keys::SPOT);
            Some((
                bin,
                Source { bin, pool: machine.pool(), price, eviction_cost, is_spot, replaceable: candidate.replaceable },
            ))
        };
        let sources = candidates.iter().filter_map(source).collect();
        let allowances = terms.most_removed.iter().map(|(pool, most)| (pool, *most)).collect();
        let sells_spot =
            |lanes: &[Lane<'_>]| lanes.iter().any(|it| it.is_spot() && it.on_sale(&it.types).next().is_some());
        let is_spot_barred = !terms.spot_to_spot
            && !problem.supply.lanes.iter().any(|lane| lane.slots.iter().any(|slot| slot.reserved.is_some()))
            && problem.supply.pools.iter().all(|seller| sells_spot(&problem.supply.lanes[seller.lanes.clone()]));
        Self { scene, terms, is_forced: false, is_spot_barred, sources, rates, allowances }
    }

    pub(super) fn run(&mut self) {
        let mut lines: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for source in self.sources.values().filter(|source| source.price > source.eviction_cost) {
            let may_buy = source.replaceable && (self.terms.spot_to_spot || !source.is_spot);
            lines.entry((!may_buy, source.pool)).or_default().push(source.bin);
        }
        for ((only_delete, pool), bins) in lines {
            let mut ranked = self.rank(&bins);
            ranked.truncate(self.allowance(pool));
            self.remove_in_bulk(&ranked, if only_delete { Spending::Nothing } else { Spending::Hasty });
        }
        let alone = self.sources.keys().copied().filter(|bin| self.may_go(*bin));
        let mut alone: Vec<_> = alone.map(|bin| (self.waste(bin), bin)).collect();
        alone.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, bin) in alone {
            self.try_few(&[bin]);
        }
        self.shuffle();
    }

    fn may_be_replaced(&self, source: &Source<'_>) -> bool {
        source.replaceable && !(source.is_spot && self.is_spot_barred)
    }

    /// Removes the one source whatever that costs, for `moves` to judge.
    pub(super) fn force_only_source(&mut self) -> Result<(), Stay> {
        let Some(source) = self.sources.values().next() else { return Err(Stay::NeedsReplacement) };
        let (bin, replaceable) = (source.bin, source.replaceable);
        self.scene.board.vacate(bin);
        let holes = self.holes();
        let spending = if replaceable { Spending::Careful } else { Spending::Nothing };
        pack_and_grow(&mut self.scene.board, &mut self.scene.packer, &holes, spending);
        let Some(&group) = self.scene.board.waiting_groups().first() else { return Ok(()) };
        if !replaceable {
            return Err(Stay::NeedsReplacement);
        }
        let problem = self.scene.board.problem;
        let pod = problem.applicants[problem.groups[group].members[0]].pod.clone();
        Err(Stay::Homeless(pod, UnschedulableReason::Pools(verdicts(&mut self.scene.board, group))))
    }

    /// Fewest evictions per dollar first, but taking from each zone and each mix of memory and CPU in proportion:
    /// the machines that stay must suit the pods that come.
    fn rank(&self, bins: &[usize]) -> Vec<usize> {
        let problem = self.scene.board.problem;
        let mut classes: BTreeMap<_, Vec<&Source>> = BTreeMap::new();
        for source in bins.iter().map(|bin| &self.sources[bin]) {
            let total = |axis: usize| {
                self.scene.homes[source.bin]
                    .iter()
                    .map(|(group, _)| problem.groups[*group].size[axis] as f64)
                    .sum::<f64>()
            };
            let mix = ((total(MEMORY) / total(CPU).max(1.0)) as u64).max(1).ilog2();
            classes.entry((problem.machines[source.bin].0.label(keys::ZONE), mix)).or_default().push(source);
        }
        let density =
            |source: &Source| (source.eviction_cost + CRUMB * self.scene.homes[source.bin].len() as f64) / source.price;
        let mut ranked = Vec::new();
        for mut class in classes.into_values() {
            class.sort_by(|a, b| density(a).total_cmp(&density(b)));
            let (whole, mut before) = (class.iter().map(|source| source.price).sum::<f64>(), 0.0);
            for source in class {
                let share =
                    if self.scene.homes[source.bin].is_empty() { 0.0 } else { (before + source.price / 2.0) / whole };
                ranked.push((share, density(source), source.bin));
                before += source.price;
            }
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        ranked.into_iter().map(|(_, _, bin)| bin).collect()
    }

    /// Removes the first so many, found on a grid that is refined around the best.
    fn remove_in_bulk(&mut self, ranked: &[usize], spending: Spending) {
        let mut gains = BTreeMap::from([(0, 0.0)]);
        let (mut best, mut step) = (0, ranked.len().div_ceil(4));
        let mut counts: Vec<_> = (1..=4).map(|point| (point * step).min(ranked.len())).collect();
        while step > 0 && gains.len() <= BULK_TRIALS {
            for count in counts.into_iter().filter(|count| *count <= ranked.len()) {
                let gain = *gains.entry(count).or_insert_with(|| {
                    let before = self.scene.board.mark();
                    let removal = self.remove_first(ranked, count, spending);
                    self.scene.board.undo_to(before);
                    removal.map_or(f64::MIN, |(gain, _)| gain)
                });
                best = if gain > gains[&best] + CRUMB { count } else { best };
            }
            step = if step == 1 { 0 } else { step.div_ceil(2) };
            counts = vec![best.saturating_sub(step), best + step];
        }
        if best > 0 {
            let before = self.scene.board.mark();
            let spending = if spending == Spending::Hasty { Spending::Careful } else { spending };
            match self.remove_first(ranked, best, spending) {
                Some((gain, removed)) if gain > CRUMB => self.accept(&removed),
                _ => self.scene.board.undo_to(before),
            }
        }
    }

    /// Returns the gain, and the bins removed: those whose pods have nowhere to go are left out.
    fn remove_first(&mut self, ranked: &[usize], count: usize, spending: Spending) -> Option<(f64, Vec<usize>)> {
        let mut bins = ranked[..count].to_vec();
        let before = self.scene.board.mark();
        for _ in 0..3 {
            let spent = self.scene.board.spent();
            bins.iter().for_each(|bin| self.scene.board.vacate(*bin));
            // The machines that are least likely to go later are filled first.
            let mut holes = self.holes();
            let rank: BTreeMap<_, _> = ranked.iter().zip(0..).collect();
            holes.sort_by_key(|bin| std::cmp::Reverse(rank.get(bin).copied().unwrap_or(usize::MAX)));
            pack_and_grow(&mut self.scene.board, &mut self.scene.packer, &holes, spending);
            if self.scene.all_placed() {
                return Some((self.gain(&bins, spent), bins));
            }
            let stuck = self.scene.homes_of_waiting(&bins);
            bins.retain(|bin| !stuck.contains(bin));
            self.scene.board.undo_to(before);
        }
        None
    }

    /// Dissolves a few machines, new or not, each the most wasteful of a few drawn at random.
    fn shuffle(&mut self) {
        // With nothing to buy, several spot machines fit no better than each did alone.
        let open = self.sources.values().filter(|source| !(source.is_spot && self.is_spot_barred)).count();
        for _ in 0..(8 * open).min(100 + open) {
            let bins = self.scene.board.bins().len();
            let mut few = Vec::new();
            for _ in 0..self.scene.packer.rng.random_range(1..=3) {
                let draws = (4 + self.sources.len() / 8).min(32);
                let drawn: Vec<_> = (0..draws).map(|_| self.scene.packer.rng.random_range(0..bins)).collect();
                let wasteful = drawn.into_iter().filter(|bin| self.may_go(*bin)).map(|bin| (self.waste(bin), bin));
                few.extend(wasteful.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, bin)| bin));
            }
            few.sort_unstable();
            few.dedup();
            self.try_few(&few);
        }
    }

    fn try_few(&mut self, bins: &[usize]) {
        let sources: Vec<_> = bins.iter().filter_map(|bin| self.sources.get(bin)).collect();
        let is_allowed = |source: &&Source| {
            sources.iter().filter(|other| other.pool == source.pool).count() <= self.allowance(source.pool)
        };
        if bins.is_empty() || !sources.iter().all(is_allowed) {
            return;
        }
        let may_buy = sources.iter().all(|source| self.may_be_replaced(source));
        let spending = if may_buy { Spending::Hasty } else { Spending::Nothing };
        let needs_gate = !self.terms.spot_to_spot && sources.iter().any(|source| source.is_spot);
        let (before, spent) = (self.scene.board.mark(), self.scene.board.spent());
        bins.iter().for_each(|bin| self.scene.board.vacate(*bin));
        let holes = self.some_holes();
        pack_and_grow(&mut self.scene.board, &mut self.scene.packer, &holes, spending);
        // Trading new nodes for others at the same price costs nothing, and may open the way to a saving.
        let least = if bins.iter().any(|bin| self.sources.contains_key(bin)) { CRUMB } else { -CRUMB };
        if self.scene.all_placed() && self.gain(bins, spent) > least && !(needs_gate && self.bought_spot(before)) {
            self.accept(bins);
        } else {
            self.scene.board.undo_to(before);
        }
    }

    fn accept(&mut self, bins: &[usize]) {
        for pool in bins.iter().filter_map(|bin| self.sources.get(bin)?.pool) {
            self.allowances.entry(pool).and_modify(|allowance| *allowance = allowance.saturating_sub(1));
        }
    }

    fn allowance(&self, pool: Option<&Name>) -> usize {
        pool.and_then(|pool| self.allowances.get(pool)).copied().unwrap_or(usize::MAX)
    }

    /// What removing `bins` has saved beyond its toll, the board having `spent` this much before.
    fn gain(&self, bins: &[usize], spent: f64) -> f64 {
        let freed: f64 =
            bins.iter().filter_map(|bin| self.sources.get(bin)).map(|source| source.price - source.eviction_cost).sum();
        freed + spent - self.scene.board.spent()
    }

    fn may_go(&self, index: usize) -> bool {
        let bin = &self.scene.board.bins()[index];
        bin.purchase().is_some()
            || (!bin.is_vacated && self.sources.get(&index).is_some_and(|source| source.price > source.eviction_cost))
    }

    /// What the machine costs beyond the worth of its pods and the toll of removing it.
    fn waste(&self, index: usize) -> f64 {
        let (problem, bin) = (self.scene.board.problem, &self.scene.board.bins()[index]);
        let (pool, price) = match (self.sources.get(&index), bin.purchase()) {
            (Some(source), _) => (source.pool, source.price - source.eviction_cost),
            (None, Some(purchase)) => {
                let pool = problem.supply.pools[problem.supply.lanes[purchase.lane].pool].pool;
                (Some(&pool.meta.name), purchase.slot(problem).price.per_hour())
            }
            (None, None) => return 0.0,
        };
        let rates = pool.and_then(|pool| self.rates.get(pool)).map_or(&[][..], |rates| rates);
        price
            - bin
                .contents
                .iter()
                .map(|&(group, pods)| problem.groups[group].size.dot(rates) * f64::from(pods))
                .sum::<f64>()
    }

    fn holes(&self) -> Vec<usize> {
        let bins = self.scene.board.bins();
        (0..bins.len()).filter(|bin| bins[*bin].takes_pods()).collect()
    }

    /// A run of machines, from a random one on, that each have room for some waiting pod.
    fn some_holes(&mut self) -> Vec<usize> {
        let board = &self.scene.board;
        let (bins, waiting) = (board.bins(), board.waiting_groups());
        let offset = self.scene.packer.rng.random_range(0..bins.len());
        // In a tight fleet this looks at every machine, so it asks only about sizes that hold no other.
        let mut least: Vec<&Vector> = Vec::new();
        for size in waiting.iter().map(|group| &board.problem.groups[*group].size) {
            if !least.iter().any(|other| other.fits_in(size)) {
                least.retain(|other| !size.fits_in(other));
                least.push(size);
            }
        }
        let has_room = |bin: &usize| least.iter().any(|size| size.fits_in(&bins[*bin].free)) && bins[*bin].takes_pods();
        (offset..bins.len()).chain(0..offset).filter(has_room).take(HOLES_TRIED).collect()
    }

    fn bought_spot(&self, since: Mark) -> bool {
        let board = &self.scene.board;
        board.purchases(since).any(|purchase| board.problem.supply.lanes[purchase.lane].is_spot())
    }
}
