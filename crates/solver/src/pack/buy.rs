//! Drafts nodes one at a time, each the fill with the most value per dollar.

use std::cmp::Reverse;

use dovetail_model::{LabelSource, keys};
use rand::{Rng, RngExt};
use rustc_hash::FxHashMap;

use super::draft::{Draft, Load};
use super::fill::{Candidate, Fill};
use super::menu::Offer;
use super::pin::ANYWHERE;
use super::shadow::Rates;
use super::shop::{Shop, Want, take, wanted};
use crate::Interner;
use crate::engine::Ledger;
use crate::problem::Problem;

const TYPES_TRIED: usize = 6;
/// A fill this close to the best possible ends the search. Perfect nodes use up the pods that others need.
const GOOD_ENOUGH: f64 = 0.995;
/// Pods that may not share a node need many nodes. None may then cost more than this times an even share.
const EVEN_SHARE_SLACK: f64 = 1.5;
/// Such pods start each node with this times their share of the value, so that they do not pile up at the end.
const SEED_SURPLUS: f64 = 1.3;

#[derive(Clone)]
pub(super) struct Fleet<'p> {
    pub(super) drafts: Vec<Draft>,
    /// What the ledger could not afford.
    pub(super) unmet: Vec<Want>,
    pub(super) means: Means<'p>,
}

/// What buying a node changes for the next.
#[derive(Clone)]
pub(super) struct Means<'p> {
    pub(super) ledger: Ledger<'p>,
    /// How many machines each lane's zone, or partition of a zone, has.
    pub(super) nodes_by_lane: Vec<u32>,
}

impl<'p> Means<'p> {
    /// Buys the draft, or with -1 gives it back.
    pub(super) fn charge(&mut self, problem: &Problem<'p>, draft: &Draft, times: i32) {
        self.ledger.charge(&problem.supply.lanes[draft.lane], &[draft.slot], times.into());
        self.nodes_by_lane[draft.lane] = self.nodes_by_lane[draft.lane].saturating_add_signed(times);
    }
}

pub(crate) fn nodes_by_lane(problem: &Problem<'_>) -> Vec<u32> {
    const PLACE: [&str; 2] = [keys::ZONE, keys::PARTITION];
    let mut by_place: FxHashMap<_, u32> = FxHashMap::default();
    for (machine, _) in &problem.machines {
        *by_place.entry(PLACE.map(|key| machine.label(key))).or_default() += 1;
    }
    let places = problem.supply.lanes.iter().map(|lane| PLACE.map(|key| lane.market.labels.label(key)));
    places.map(|place| by_place.get(&place).copied().unwrap_or(0)).collect()
}

impl Fleet<'_> {
    pub(super) fn price(&self) -> f64 {
        self.drafts.iter().map(|draft| draft.price).sum()
    }
}

/// Each item's value is multiplied by its `bias`, and varied at random by the share `noise`.
pub(super) fn buy<'p>(
    shop: &Shop<'_, 'p>,
    mut wants: Vec<Want>,
    means: Means<'p>,
    bias: Option<&[f64]>,
    noise: f64,
    rng: &mut impl Rng,
) -> Fleet<'p> {
    let mut fleet = Fleet { drafts: Vec::new(), unmet: Vec::new(), means };
    while !wants.is_empty() {
        let rates = shop.rates(&wants);
        let mut jitter = || if noise > 0.0 { 1.0 + noise * (2.0 * rng.random::<f64>() - 1.0) } else { 1.0 };
        let values: Vec<_> = wants
            .iter()
            .map(|want| shop.value(want.item, &rates) * bias.map_or(1.0, |bias| bias[want.item]) * jitter())
            .collect();
        let turn = Turn::new(shop, &wants, &values, &rates);
        match turn.best_draft(&fleet.means.ledger, &fleet.means.nodes_by_lane) {
            None => {
                let lead = turn.lead;
                fleet.unmet.push(wants.remove(lead));
            }
            Some(draft) => {
                // A share of what is left at most, so that the mix can still adapt and the zones take turns.
                let possible =
                    draft.load.items.iter().map(|&(item, pods)| wanted(&wants, item) / pods).min().unwrap_or(0);
                let repeats = if turn.nodes_needed > 1 { 1 } else { (possible / 6).max(1) };
                let lane = &shop.problem.supply.lanes[draft.lane];
                for _ in 0..repeats {
                    if !fleet.means.ledger.affords(lane, &lane.slots[draft.slot]) {
                        break;
                    }
                    fleet.means.charge(shop.problem, &draft, 1);
                    draft.load.items.iter().for_each(|&(item, pods)| take(&mut wants, item, pods));
                    fleet.drafts.push(draft.clone());
                }
                wants.retain(|want| want.pods > 0);
            }
        }
    }
    fleet.unmet.sort_by_key(|want| want.item);
    fleet
}

/// The choice of one node.
struct Turn<'t, 's, 'p> {
    shop: &'t Shop<'s, 'p>,
    wants: &'t [Want],
    /// By want.
    values: &'t [f64],
    /// Those of the lead's cohort.
    rates: &'t Rates,
    /// The want that this node is for.
    lead: usize,
    /// The value of all that the lead's cohort still wants.
    owed: f64,
    /// The fewest nodes that the cohort's rules on hosts allow.
    nodes_needed: u32,
    /// The wants that are limited on each node, with how many nodes each still needs. Neediest first.
    scattered: Vec<(usize, u32)>,
}

impl<'t, 's, 'p> Turn<'t, 's, 'p> {
    /// Serves the narrowest cohort first, and in it the pinned region that is owed most. Pods that can go anywhere
    /// fill the gaps until then, so only one node ends up part full.
    fn new(shop: &'t Shop<'s, 'p>, wants: &'t [Want], values: &'t [f64], rates: &'t [Rates]) -> Self {
        let channel = |want: &Want| (shop.cohort(want.item), shop.item(want.item).region);
        let worth = |index: usize| values[index] * f64::from(wants[index].pods);
        let mut channels = Interner::default();
        let mut owed: Vec<(f64, usize)> = Vec::new();
        for (index, want) in wants.iter().enumerate() {
            match channels.insert_full(channel(want)) {
                (_, true) => owed.push((worth(index), index)),
                (known, false) => owed[known].0 += worth(index),
            }
        }
        let rank = |&(cohort, region): &(usize, usize)| (shop.cohorts[cohort].breadth, region == ANYWHERE);
        let first = channels.iter().zip(&owed).min_by(|a, b| rank(a.0).cmp(&rank(b.0)).then(b.1.0.total_cmp(&a.1.0)));
        let lead = first.map_or(0, |(_, (_, largest))| *largest);
        let cohort = shop.cohort(wants[lead].item);

        let regions = channels.iter().filter(|(each, region)| *each == cohort && *region != ANYWHERE).count() as u32;
        let need = |want: &Want| {
            let item = shop.item(want.item);
            want.pods.div_ceil(item.per_node.max(1)) * if item.region == ANYWHERE { 1 } else { regions.max(1) }
        };
        let limited = wants.iter().enumerate().filter(|(_, want)| shop.item(want.item).per_node < u32::MAX);
        let mut scattered: Vec<_> = limited.map(|(index, want)| (index, need(want))).collect();
        scattered.sort_by_key(|(_, need)| Reverse(*need));
        let own = scattered.iter().find(|(index, _)| shop.cohort(wants[*index].item) == cohort);
        let owed = channels.iter().zip(&owed).filter(|((each, _), _)| *each == cohort).map(|(_, (owed, _))| owed).sum();
        shop.spend(2 * wants.len());
        Self {
            shop,
            wants,
            values,
            rates: &rates[cohort],
            lead,
            owed,
            nodes_needed: own.map_or(1, |(_, need)| *need),
            scattered,
        }
    }

    fn best_draft(&self, ledger: &Ledger<'p>, nodes_by_lane: &[u32]) -> Option<Draft> {
        let shop = self.shop;
        let offers = self.promising_offers(ledger, nodes_by_lane);
        let cheapest = shop.cohorts[self.cohort()].offers.iter().map(|offer| offer.price).fold(f64::MAX, f64::min);
        let mut best: Option<(f64, Draft)> = None;
        for (promise, offer) in offers {
            if best.as_ref().is_some_and(|(score, _)| *score >= promise * GOOD_ENOUGH) {
                break;
            }
            let (value, load) = self.fill(offer);
            let draft = self.right_size(offer, load, ledger);
            // A crumb left over costs a whole node.
            let left = self.owed - value;
            let crumb = if left > self.owed * 1e-9 { (cheapest - left).max(0.0) } else { 0.0 };
            let score = value / (draft.price + crumb);
            if best.as_ref().is_none_or(|(best, _)| score > *best) {
                best = Some((score, draft));
            }
        }
        best.map(|(_, draft)| draft)
    }

    /// The offers that could hold most value per dollar, each with that figure. Between lanes that offer the same,
    /// the one with fewer nodes wins, which spreads a fleet over the zones.
    fn promising_offers(&self, ledger: &Ledger<'p>, nodes_by_lane: &[u32]) -> Vec<(f64, &'t Offer)> {
        let (shop, lanes) = (self.shop, &self.shop.problem.supply.lanes);
        let lead = self.wants[self.lead].item;
        let mut offers: Vec<&Offer> = (shop.cohorts[self.cohort()].offers.iter())
            .filter(|offer| {
                shop.demand.is_in_region(lead, lanes[offer.lane].locale) && shop.item(lead).size.fits_in(&offer.room)
            })
            .filter(|offer| ledger.affords(&lanes[offer.lane], &lanes[offer.lane].slots[offer.slot]))
            .collect();
        let Some(&sample) = offers.first() else { return Vec::new() };
        shop.spend(4 * offers.len());

        let mut reachable: Rates = smallvec::smallvec![0.0; self.rates.len()];
        for want in self
            .wants
            .iter()
            .filter(|want| want.item == lead || shop.accepts(want.item, sample.lane, sample.instance_type))
        {
            let item = shop.item(want.item);
            let pods = f64::from(want.pods.min(item.per_node));
            reachable.iter_mut().zip(item.size.iter()).for_each(|(sum, size)| *sum += *size as f64 * pods);
        }
        if self.nodes_needed > 1 {
            self.keep_within_even_share(&mut offers, sample);
        }
        let promise = |offer: &Offer| {
            let fillable = offer.room.iter().zip(&reachable).map(|(room, reachable)| reachable.min(*room as f64));
            fillable.zip(self.rates).map(|(amount, rate)| amount * rate).sum::<f64>() / offer.price
        };
        let mut ranked: Vec<_> = offers.into_iter().map(|offer| (promise(offer), offer)).collect();
        let tie_break = |offer: &Offer| (lanes[offer.lane].pool, nodes_by_lane[offer.lane]);
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| tie_break(a.1).cmp(&tie_break(b.1))));
        let mut types = Interner::default();
        ranked
            .into_iter()
            .filter(|(_, offer)| types.insert((lanes[offer.lane].pool, offer.instance_type)))
            .take(TYPES_TRIED)
            .collect()
    }

    fn keep_within_even_share(&self, offers: &mut Vec<&Offer>, sample: &Offer) {
        let mut urgent = self.shop.problem.axes.zero();
        for seed in self.seeds(sample).take_while(|(_, need)| *need >= self.nodes_needed).map(|(seed, _)| seed) {
            urgent.add(seed.item.size, seed.item.per_node.min(seed.pods).into());
        }
        let share = EVEN_SHARE_SLACK * self.owed / f64::from(self.nodes_needed);
        if offers.iter().all(|offer| offer.price <= share) {
            return;
        }
        // A node that cannot hold one pod of each urgent item brings the end no nearer.
        let holders = offers.iter().filter(|offer| urgent.fits_in(&offer.room));
        if let Some(least) = holders.map(|offer| offer.price).min_by(f64::total_cmp) {
            offers.retain(|offer| offer.price <= share.max(least) && urgent.fits_in(&offer.room));
        }
    }

    fn fill(&self, offer: &Offer) -> (f64, Load) {
        let shop = self.shop;
        let suits = |item: usize| {
            shop.item(item).size.fits_in(&offer.room) && shop.accepts(item, offer.lane, offer.instance_type)
        };
        let mut fill = Fill::new(shop, shop.candidates(self.wants, self.values, suits), Load::empty(&offer.room));

        let is_pressed = f64::from(2 * self.nodes_needed) * offer.price >= self.owed && self.nodes_needed > 1;
        let scattered_value: f64 =
            self.scattered.iter().map(|(want, _)| self.values[*want] * f64::from(self.wants[*want].pods)).sum();
        let quota = SEED_SURPLUS * scattered_value * offer.price / self.owed;
        for (seed, need) in self.seeds(offer) {
            if fill.value >= quota && !(is_pressed && need >= self.nodes_needed) {
                break;
            }
            fill.seed(&seed, seed.item.per_node);
        }
        fill.seed(&self.candidate(self.lead), 1);
        fill.top_up();
        if fill.value < GOOD_ENOUGH * offer.room.dot(self.rates) {
            fill.improve();
        }
        (fill.value, fill.load)
    }

    /// Moves the load to the cheapest offer of its lane that holds it.
    fn right_size(&self, offer: &Offer, mut load: Load, ledger: &Ledger<'p>) -> Draft {
        let (shop, lane) = (self.shop, &self.shop.problem.supply.lanes[offer.lane]);
        let mut used = offer.room.clone();
        used.add(&load.free, -1);
        let holds = |other: &&Offer| {
            used.fits_in(&other.room)
                && ledger.affords(lane, &lane.slots[other.slot])
                && load.items.iter().all(|(item, _)| shop.accepts(*item, other.lane, other.instance_type))
        };
        let offers = &shop.cohorts[self.cohort()].offers;
        let offer =
            offers[offers.partition_point(|other| other.lane < offer.lane)..].iter().find(holds).unwrap_or(offer);
        load.free = offer.room.clone();
        load.free.add(&used, -1);
        Draft { lane: offer.lane, slot: offer.slot, price: offer.price, load }
    }

    fn seeds(&self, offer: &Offer) -> impl Iterator<Item = (Candidate<'s, 'p>, u32)> {
        let seeds = self.scattered.iter().map(|&(want, need)| (self.candidate(want), need));
        seeds.filter(|(seed, _)| self.shop.accepts(seed.index, offer.lane, offer.instance_type))
    }

    fn candidate(&self, want: usize) -> Candidate<'s, 'p> {
        let Want { item, pods } = self.wants[want];
        Candidate { index: item, item: self.shop.item(item), pods, value: self.values[want] }
    }

    fn cohort(&self) -> usize {
        self.shop.cohort(self.wants[self.lead].item)
    }
}
