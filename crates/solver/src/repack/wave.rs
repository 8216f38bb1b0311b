//! Checks moves under way against the cluster as it is now, and picks the pods to evict next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cluster, MachineId, ObjectId, Pod};
use rustc_hash::FxHashMap;

use super::scene::Scene;
use super::{first_hopeless, movable_pods};
use crate::Options;
use crate::attempt::pack_and_grow;
use crate::engine::{Seat, View};
use crate::group::Applicant;
use crate::pack::Spending;
use crate::problem::Problem;
use crate::settle::settle;
use crate::vector::CPU;
use crate::wishes::ALL_WISHES;

/// When no pod can take its slot yet, this many other places are tried for one.
const DETOURS: usize = 16;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Drain {
    /// The sources of all moves under way. If room runs short, the last ones are given up first.
    pub sources: Vec<MachineId>,
    /// Where their pods were last meant to go. It may be stale, partial or empty.
    pub slots: BTreeMap<ObjectId, MachineId>,
    /// The pods that may be evicted now.
    pub evictable: BTreeSet<ObjectId>,
    /// The last wave's target, which is kept while it has pods to take.
    pub target: Option<MachineId>,
    /// Nothing leads an evicted pod to its slot, so it may take the room of one that leaves later.
    pub is_unsteered: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct EvictionBatch {
    /// A place for each movable pod of every source that is not stranded.
    pub slots: BTreeMap<ObjectId, MachineId>,
    /// The sources that must stay, each with a pod that has no place.
    pub stranded: Vec<(MachineId, Arc<Pod>)>,
    /// An open machine, and evictable pods that kube-scheduler would let onto it now, in any order and any number.
    /// Largest first.
    pub batch: Option<(MachineId, Vec<Arc<Pod>>)>,
}

/// Finds every pod of the sources a place in room that exists. Nothing is bought.
pub fn next_eviction_batch(cluster: &Cluster, drain: &Drain, options: &Options) -> EvictionBatch {
    let mut wave = EvictionBatch::default();
    let mut sources = Vec::new();
    for machine in &drain.sources {
        match first_hopeless(cluster, machine) {
            Some((pod, _)) => wave.stranded.push((machine.clone(), pod.clone())),
            None => sources.push(machine),
        }
    }
    let mut options = options.clone();
    options.closed.extend(drain.sources.iter().cloned());
    // The slots were chosen with preferences in mind. What matters now is what kube-scheduler will allow.
    let pods = sources.iter().flat_map(|machine| movable_pods(cluster, machine));
    let applicants: Vec<_> = pods.map(|pod| Applicant { pod, given_up: ALL_WISHES }).collect();
    let daemons = cluster.daemons();
    let problem = Problem::new(cluster, &daemons, &applicants, &options);
    let scene = Scene::new(&problem);
    let sources = sources.into_iter().filter_map(|machine| scene.bin_of(machine)).collect();
    let mut refit = Refit { scene, drain, sources, seats: Vec::new() };
    refit.seats = refit.last_seats();

    while let Err(stuck) = refit.all_fit() {
        let stranded =
            stuck.iter().map(|&(bin, member)| (problem.machines[bin].0.id(), applicants[member].pod.clone()));
        wave.stranded.extend(stranded);
        refit.sources.retain(|bin| stuck.iter().all(|(other, _)| other != bin));
    }
    let batch = refit.next_batch();
    wave.slots = refit.slots(batch.as_ref());
    wave.batch = batch.map(|(bin, leavers)| {
        (problem.machines[bin].0.id(), leavers.iter().map(|leaver| applicants[leaver.member].pod.clone()).collect())
    });
    wave
}

#[derive(Debug, Clone, Copy)]
struct Leaver {
    member: usize,
    group: usize,
    home: usize,
}

struct Refit<'r, 'p> {
    scene: Scene<'p>,
    drain: &'r Drain,
    sources: Vec<usize>,
    /// Pods of a group are interchangeable, so any of them may take any of its seats.
    seats: Vec<Seat>,
}

impl Refit<'_, '_> {
    fn leavers(&self) -> impl Iterator<Item = Leaver> {
        let of =
            |home: usize| self.scene.homes[home].iter().map(move |&(group, member)| Leaver { member, group, home });
        self.sources.iter().copied().flat_map(of)
    }

    fn pod(&self, leaver: &Leaver) -> &Pod {
        self.scene.board.problem.applicants[leaver.member].pod
    }

    fn last_seats(&self) -> Vec<Seat> {
        let seat = |leaver: Leaver| {
            let bin = self.scene.bin_of(self.drain.slots.get(&self.pod(&leaver).id)?)?;
            Some(Seat { group: leaver.group, bin, pods: 1 })
        };
        self.leavers().filter_map(seat).collect()
    }

    /// Renews the seats if every pod has one. Otherwise names sources to keep, each with a pod that has none.
    fn all_fit(&mut self) -> Result<(), Vec<(usize, usize)>> {
        let before = self.scene.board.mark();
        self.sources.iter().for_each(|bin| self.scene.board.vacate(*bin));
        let vacated = self.scene.board.mark();
        // The old seats first. If they leave someone out, packing afresh may not.
        for seats in [self.seats.clone(), Vec::new()] {
            self.scene.board.undo_to(vacated);
            self.seat_everyone(seats);
            if self.scene.all_placed() {
                self.seats = self.scene.arrivals();
                self.scene.board.undo_to(before);
                return Ok(());
            }
        }
        self.scene.board.undo_to(vacated);
        self.seat_everyone(self.seats.clone());
        let is_waiting = |(group, _): &&(usize, usize)| self.scene.board.waiting(*group) > 0;
        let with_pod = |bin: usize| Some((bin, self.scene.homes[bin].iter().find(is_waiting)?.1));
        let stuck: Vec<_> = self.scene.homes_of_waiting(&self.sources).into_iter().filter_map(with_pod).collect();
        self.scene.board.undo_to(before);
        Err(stuck)
    }

    fn seat_everyone(&mut self, seats: Vec<Seat>) {
        self.scene.take_seats(seats, View::Scheduler);
        let Scene { board, packer, .. } = &mut self.scene;
        let holes: Vec<_> = (0..board.bins().len()).filter(|bin| board.bins()[*bin].takes_pods()).collect();
        pack_and_grow(board, packer, &holes, Spending::Nothing);
        settle(board, View::Scheduler, |_| true);
    }

    /// By group, largest first.
    fn evictable(&self) -> Vec<Leaver> {
        let mut leavers: Vec<_> =
            self.leavers().filter(|leaver| self.drain.evictable.contains(&self.pod(leaver).id)).collect();
        let groups = &self.scene.board.problem.groups;
        leavers.sort_by_key(|leaver| (std::cmp::Reverse(groups[leaver.group].size[CPU]), leaver.group));
        leavers
    }

    fn next_batch(&mut self) -> Option<(usize, Vec<Leaver>)> {
        let leavers = self.evictable();
        let batch = if self.drain.is_unsteered {
            // Those with the least choice go while their room is still free.
            let confined: Vec<_> = leavers.iter().copied().filter(|leaver| self.is_confined(leaver)).collect();
            self.planned_batch(&confined, None).or_else(|| self.planned_batch(&leavers, None))
        } else {
            self.planned_batch(&leavers, self.drain.target.as_ref().and_then(|target| self.scene.bin_of(target)))
        };
        batch.or_else(|| self.detour(&leavers))
    }

    /// By other pods, or by a volume.
    fn is_confined(&self, leaver: &Leaver) -> bool {
        let problem = self.scene.board.problem;
        !problem.topology.ties[leaver.group].rules.is_empty()
            || !problem.groups[leaver.group].volumes.filters.is_empty()
    }

    /// The last target if it can take more, or else the target of the largest pod that can go.
    fn planned_batch(&mut self, leavers: &[Leaver], last: Option<usize>) -> Option<(usize, Vec<Leaver>)> {
        let mut bins_of: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        self.seats.iter().for_each(|seat| bins_of.entry(seat.group).or_default().push(seat.bin));
        let wanted = leavers.iter().filter_map(|leaver| bins_of.get(&leaver.group)).flatten().copied();
        let targets: crate::Interner<_> = last.into_iter().chain(wanted).collect();
        targets
            .into_iter()
            .find_map(|target| Some((target, self.batch_for(target, leavers))).filter(|(_, batch)| !batch.is_empty()))
    }

    fn batch_for(&mut self, target: usize, leavers: &[Leaver]) -> Vec<Leaver> {
        let problem = self.scene.board.problem;
        let mut open: FxHashMap<_, _> =
            self.seats.iter().filter(|seat| seat.bin == target).map(|seat| (seat.group, seat.pods)).collect();
        let (mut batch, mut tallies_in_play) = (Vec::new(), BTreeSet::new());
        let before = self.scene.board.mark();
        for leaver in leavers {
            // Replacements come in any order, so two pods of a batch must not be able to sway each other's rules.
            let ties = &problem.topology.ties[leaver.group];
            let tallies = || ties.rules.iter().map(|rule| rule.tally).chain(ties.feeds.iter().copied());
            let Some(seats @ 1..) = open.get_mut(&leaver.group) else { continue };
            if !tallies().any(|tally| tallies_in_play.contains(&tally)) && self.send(leaver, target) {
                *seats -= 1;
                tallies_in_play.extend(tallies());
                batch.push(*leaver);
            }
        }
        self.scene.board.undo_to(before);
        batch
    }

    fn send(&mut self, leaver: &Leaver, target: usize) -> bool {
        self.scene.board.problem.machines[target].0.is_in_service()
            && self.scene.send(leaver.group, leaver.home, target)
    }

    /// A spread can bar every planned slot until other pods have moved. Then one pod goes where it is allowed to,
    /// provided that the rest still fit.
    fn detour(&mut self, leavers: &[Leaver]) -> Option<(usize, Vec<Leaver>)> {
        let before = self.scene.board.mark();
        let mut tries = 0;
        for &leaver in leavers {
            for target in 0..self.scene.homes.len() {
                if tries == DETOURS || !self.send(&leaver, target) {
                    continue;
                }
                tries += 1;
                let planned = self.seats.clone();
                let rest_fit = self.all_fit().is_ok();
                self.scene.board.undo_to(before);
                if rest_fit {
                    return Some((target, vec![leaver]));
                }
                self.seats = planned;
            }
        }
        None
    }

    fn slots(&self, batch: Option<&(usize, Vec<Leaver>)>) -> BTreeMap<ObjectId, MachineId> {
        let mut bins_of: FxHashMap<usize, Vec<usize>> = FxHashMap::default();
        self.seats.iter().for_each(|seat| {
            bins_of.entry(seat.group).or_default().extend(std::iter::repeat_n(seat.bin, seat.pods as usize))
        });
        let id = |bin: usize| self.scene.board.problem.machines[bin].0.id();
        let mut slots = BTreeMap::new();
        for (target, leaver) in
            batch.into_iter().flat_map(|(target, leavers)| leavers.iter().map(move |leaver| (*target, leaver)))
        {
            let bins = bins_of.entry(leaver.group).or_default();
            if let Some(index) = bins.iter().position(|bin| *bin == target) {
                bins.swap_remove(index);
            }
            slots.insert(self.pod(leaver).id.clone(), id(target));
        }
        for leaver in self.leavers() {
            let pod = &self.pod(&leaver).id;
            if !slots.contains_key(pod) {
                slots.extend(bins_of.get_mut(&leaver.group).and_then(Vec::pop).map(|bin| (pod.clone(), id(bin))));
            }
        }
        slots
    }
}
