//! Removes machines that must go, whatever that costs.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Cluster, MachineId, Pod, UnschedulableReason};

use super::search::Search;
use super::{Candidate, ConsolidationParams, Move, applicants, first_hopeless, moves};
use crate::Options;
use crate::attempt::pack_and_grow;
use crate::pack::Spending;
use crate::problem::Problem;
use crate::survey::verdicts;

/// Once some machines can go, this many more tries fill the places of those that cannot.
const REFILLS: usize = 3;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Replacement {
    pub moves: Vec<Move>,
    /// The machines that were tried and must stay, each with a pod that would have nowhere to go.
    pub stuck: Vec<(MachineId, Arc<Pod>, UnschedulableReason)>,
}

/// Removes up to `most` of the candidates, from the front, and packs their pods together as cheaply as it can.
pub fn replace(cluster: &Cluster, candidates: &[Candidate], most: usize, options: &Options) -> Replacement {
    let (mut stuck, mut queue) = (Vec::new(), Vec::new());
    for each in candidates {
        match first_hopeless(cluster, &each.machine) {
            Some((pod, reason)) => stuck.push((each.machine.clone(), pod.clone(), reason)),
            None => queue.push(each),
        }
    }
    if queue.is_empty() || most == 0 {
        return Replacement { moves: Vec::new(), stuck };
    }
    let (daemons, terms) = (cluster.daemons(), ConsolidationParams::default());
    let applicants = applicants(cluster, &daemons, &queue, options);
    let problem = Problem::new(cluster, &daemons, &applicants, options);
    let mut search = Search::new(&problem, &queue, &terms);
    search.is_forced = true;
    let queue: Vec<_> = queue.iter().filter_map(|each| search.scene.bin_of(&each.machine)).collect();
    let (mut queue, mut chosen, mut refills) = (queue.into_iter(), Vec::new(), 0);
    let mut reasons = BTreeMap::new();
    loop {
        if refills <= REFILLS {
            chosen.extend(queue.by_ref().take(most - chosen.len()));
        }
        let scene = &mut search.scene;
        scene.board.undo_to(scene.start);
        chosen.iter().for_each(|bin| scene.board.vacate(*bin));
        let holes: Vec<_> = (0..scene.board.bins().len()).filter(|bin| scene.board.bins()[*bin].takes_pods()).collect();
        pack_and_grow(&mut scene.board, &mut scene.packer, &holes, Spending::Careful);
        let staying = scene.homes_of_waiting(&chosen);
        if staying.is_empty() {
            break;
        }
        for &bin in &staying {
            let Some(&(group, member)) = scene.homes[bin].iter().find(|(group, _)| scene.board.waiting(*group) > 0)
            else {
                continue;
            };
            let reason =
                reasons.entry(group).or_insert_with(|| UnschedulableReason::Pools(verdicts(&mut scene.board, group)));
            stuck.push((problem.machines[bin].0.id(), applicants[member].pod.clone(), reason.clone()));
        }
        chosen.retain(|bin| !staying.contains(bin));
        refills += usize::from(!chosen.is_empty());
    }
    Replacement { moves: moves::of(search).into_iter().flatten().collect(), stuck }
}
