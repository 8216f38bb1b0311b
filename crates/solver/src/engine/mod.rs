//! The placement engine: can this pod go here, and if not, why? Every change to a [`Board`] can be undone.

mod bin;
mod ledger;
mod obstacle;
mod residents;

use std::cell::OnceCell;
use std::collections::BTreeMap;

use dovetail_model::{Name, Price};
use fixedbitset::FixedBitSet;

pub(crate) use bin::{Bin, Purchase, Site};
pub(crate) use ledger::Ledger;
pub(crate) use obstacle::{Obstacle, View};

use crate::problem::Problem;
use crate::topology::Counts;

/// The machines that exist or are planned, with the pods placed so far.
pub(crate) struct Board<'p> {
    pub(crate) problem: &'p Problem<'p>,
    bins: Vec<Bin<'p>>,
    counts: Counts<'p>,
    ledger: Ledger<'p>,
    /// By group: the pods that have no place yet.
    waiting: Vec<u32>,
    has_waiting: FixedBitSet,
    /// Groups of a lower priority are not counted as waiting.
    pub(crate) least_priority: i32,
    /// By group, for those with shared tallies: where it could have a new node.
    prospects: Vec<Prospects>,
    /// What the new nodes cost together, in dollars per hour.
    spent: f64,
    /// By node and driver: volumes that are attached though no pod there uses them. Few solves ask.
    idle_attachments: OnceCell<BTreeMap<(&'p Name, &'p Name), usize>>,
    log: Vec<Step>,
}

/// The locales in which a group could have a node of its own, best first.
#[derive(Debug, Clone, Default)]
pub(crate) struct Prospects {
    pub(crate) locales: Vec<usize>,
    /// For each of them, the heaviest pool's weight and the cheapest price in it.
    pub(crate) terms: Vec<(i32, Price)>,
}

#[derive(Debug, Clone)]
enum Step {
    Open,
    Amend { bin: usize, before: Purchase },
    Place(Seat),
    Lift(Seat),
    Vacate { bin: usize },
}

/// Some pods of a group in a bin.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Seat {
    pub(crate) group: usize,
    pub(crate) bin: usize,
    pub(crate) pods: u32,
}

/// A state to go back to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark(usize);

impl<'p> Board<'p> {
    pub(crate) fn new(problem: &'p Problem<'p>) -> Self {
        let mut counts = Counts::new(&problem.topology, &problem.locales);
        let bins = residents::existing_bins(problem, &mut counts);
        let waiting = problem.groups.iter().map(|group| group.members.len() as u32).collect();
        let mut board = Self {
            problem,
            bins,
            counts,
            ledger: Ledger::new(problem),
            waiting,
            least_priority: i32::MIN,
            has_waiting: (0..problem.groups.len()).collect(),
            prospects: Vec::new(),
            spent: 0.0,
            idle_attachments: OnceCell::new(),
            log: Vec::new(),
        };
        board.prospects = board.find_prospects();
        board
    }

    pub(crate) fn bins(&self) -> &[Bin<'p>] {
        &self.bins
    }

    pub(crate) fn ledger(&self) -> &Ledger<'p> {
        &self.ledger
    }

    pub(crate) fn spent(&self) -> f64 {
        self.spent
    }

    pub(crate) fn waiting(&self, group: usize) -> u32 {
        self.waiting[group]
    }

    pub(crate) fn waiting_groups(&self) -> Vec<usize> {
        self.has_waiting
            .ones()
            .filter(|group| self.problem.groups[*group].pod.priority >= self.least_priority)
            .collect()
    }

    pub(crate) fn prospects(&self, group: usize) -> &Prospects {
        &self.prospects[group]
    }

    /// The nodes that were opened or amended since `mark`.
    pub(crate) fn purchases(&self, mark: Mark) -> impl Iterator<Item = &Purchase> {
        let steps = &self.log[mark.0..];
        let opened = steps.iter().filter(|step| matches!(step, Step::Open)).count();
        let amended =
            steps.iter().filter_map(|step| if let Step::Amend { bin, .. } = step { Some(*bin) } else { None });
        amended.chain(self.bins.len() - opened..self.bins.len()).filter_map(|bin| self.bins[bin].purchase())
    }

    /// The placements since `mark`, in order.
    pub(crate) fn seats(&self, mark: Mark) -> impl Iterator<Item = Seat> {
        self.log[mark.0..].iter().filter_map(|step| if let Step::Place(seat) = step { Some(*seat) } else { None })
    }

    /// Places as many of the group's waiting pods in the bin as the rules allow, up to `most`.
    pub(crate) fn place(&mut self, group: usize, bin: usize, most: u32, view: View) -> u32 {
        let most = most.min(self.waiting[group]);
        if most == 0 || self.obstacle(group, bin, view).is_some() {
            return 0;
        }
        let most = most.min(self.problem.groups[group].size.copies_in(&self.bins[bin].free));
        let at_once = if self.problem.topology.ties[group].rules.is_empty() { most } else { 1 };
        let mut pods = 0;
        while pods == 0 || (pods < most && self.broken_rule(group, bin, view).is_none()) {
            self.seat(group, bin, at_once as i32);
            pods += at_once;
        }
        self.log.push(Step::Place(Seat { group, bin, pods }));
        pods
    }

    /// Records pods that run in the bin already, whatever the rules say of that now. This is not undone.
    pub(crate) fn assume(&mut self, Seat { group, bin, pods }: Seat) {
        self.seat(group, bin, pods as i32);
    }

    /// Takes pods out of their bin, to wait for another.
    pub(crate) fn lift(&mut self, seat: Seat) {
        self.seat(seat.group, seat.bin, -(seat.pods as i32));
        self.log.push(Step::Lift(seat));
    }

    /// Lifts all of a bin's pods and closes it. A new node is given back. A machine that exists keeps its share of
    /// the limits and its place in the topology, as it will until its pods have moved.
    pub(crate) fn vacate(&mut self, bin: usize) {
        for (group, pods) in self.bins[bin].contents.clone() {
            self.lift(Seat { group, bin, pods });
        }
        self.count_node(bin, -1);
        self.bins[bin].is_vacated = true;
        self.log.push(Step::Vacate { bin });
    }

    /// Adds a new node. The caller has found that the ledger affords each of its slots.
    pub(crate) fn open(&mut self, purchase: Purchase) -> usize {
        self.bins.push(Bin::bought(self.problem, purchase));
        self.log.push(Step::Open);
        self.count_node(self.bins.len() - 1, 1);
        self.bins.len() - 1
    }

    /// Changes a new node's types within its lane. They must suit its pods, and [`Self::ledger_without`] afford them.
    pub(crate) fn amend(&mut self, bin: usize, purchase: Purchase) {
        if let Some(before) = self.exchange(bin, purchase) {
            self.log.push(Step::Amend { bin, before });
        }
    }

    /// The ledger as if this new node had not been bought.
    pub(crate) fn ledger_without(&self, purchase: &Purchase) -> Ledger<'p> {
        let mut ledger = self.ledger.clone();
        ledger.charge(&self.problem.supply.lanes[purchase.lane], &purchase.slots, -1);
        ledger
    }

    /// Counts pods in a locale before they have a bin there. Whoever does so takes them out again with -1.
    pub(crate) fn pencil_in(&mut self, group: usize, locale: usize, pods: i32) {
        for tally in &self.problem.topology.ties[group].feeds {
            self.counts.add_shared(*tally, locale, pods);
        }
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark(self.log.len())
    }

    pub(crate) fn undo_to(&mut self, mark: Mark) {
        for step in self.log.split_off(mark.0).into_iter().rev() {
            match step {
                Step::Place(Seat { group, bin, pods }) => self.seat(group, bin, -(pods as i32)),
                Step::Amend { bin, before } => drop(self.exchange(bin, before)),
                Step::Lift(Seat { group, bin, pods }) => self.seat(group, bin, pods as i32),
                Step::Vacate { bin } => {
                    self.bins[bin].is_vacated = false;
                    self.count_node(bin, 1);
                }
                Step::Open => {
                    self.count_node(self.bins.len() - 1, -1);
                    self.bins.pop();
                }
            }
        }
    }

    fn seat(&mut self, group: usize, bin: usize, pods: i32) {
        let bin = &mut self.bins[bin];
        bin.add(group, &self.problem.groups[group].size, pods);
        self.counts.add_pods(&self.problem.topology.ties[group].feeds, &mut bin.position, pods);
        self.waiting[group] = self.waiting[group].saturating_add_signed(-pods);
        self.has_waiting.set(group, self.waiting[group] > 0);
    }

    /// Counts a new node, its daemons and its charge in, or with -1 out.
    fn count_node(&mut self, bin: usize, change: i32) {
        let Bin { site: Site::New(purchase), position, .. } = &mut self.bins[bin] else { return };
        let lane = &self.problem.supply.lanes[purchase.lane];
        self.ledger.charge(lane, &purchase.slots, change.into());
        self.spent += purchase.slot(self.problem).price.per_hour() * f64::from(change);
        self.counts.add_machine(position, change);
        for daemon in lane.daemons_on(purchase.slot(self.problem).index) {
            self.counts.add_pods(&self.problem.daemon_feeds[daemon], position, change);
        }
    }

    fn exchange(&mut self, bin: usize, purchase: Purchase) -> Option<Purchase> {
        let Site::New(current) = &mut self.bins[bin].site else { return None };
        if current.slots[0] == purchase.slots[0] {
            let lane = &self.problem.supply.lanes[purchase.lane];
            self.ledger.charge(lane, &current.slots, -1);
            self.ledger.charge(lane, &purchase.slots, 1);
            return Some(std::mem::replace(current, purchase));
        }
        let (before, contents) = (current.clone(), self.bins[bin].contents.clone());
        contents.iter().for_each(|&(group, pods)| self.seat(group, bin, -(pods as i32)));
        self.count_node(bin, -1);
        self.bins[bin] = Bin::bought(self.problem, purchase);
        self.count_node(bin, 1);
        contents.iter().for_each(|&(group, pods)| self.seat(group, bin, pods as i32));
        Some(before)
    }

    fn find_prospects(&self) -> Vec<Prospects> {
        let problem = self.problem;
        let mut known = rustc_hash::FxHashMap::default();
        let find = |group: usize| {
            let mut found: Vec<_> = (problem.access(group).lanes())
                .filter_map(|(index, types)| {
                    let lane = &problem.supply.lanes[index];
                    let suits = |slot: &_| self.ledger.affords(lane, slot);
                    let size = &problem.groups[group].size;
                    let (_, slot) = lane.on_sale(types).find(|(_, slot)| size.fits_in(&slot.room) && suits(slot))?;
                    Some((lane.locale, (problem.supply.weight(index), slot.price)))
                })
                .collect();
            found.sort_by_key(|&(locale, (weight, price))| (locale, std::cmp::Reverse(weight), price));
            found.dedup_by_key(|(locale, _)| *locale);
            found.sort_by_key(|&(_, (weight, price))| (std::cmp::Reverse(weight), price));
            let (locales, terms) = found.into_iter().unzip();
            Prospects { locales, terms }
        };
        let of_group = |group: usize| match problem.topology.ties[group].shared_keys.is_empty() {
            true => Prospects::default(),
            false => known
                .entry((problem.access_of[group], &problem.groups[group].size))
                .or_insert_with(|| find(group))
                .clone(),
        };
        (0..problem.groups.len()).map(of_group).collect()
    }
}
