//! The audit of moves that are carried out together.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_check::audit;
use dovetail_model::{Cluster, KeepReason, MachineId, ObjectId, Placement, Plan, Target};
use dovetail_solver::Move;

/// What is wrong with one move.
#[derive(Debug, Clone)]
pub(super) struct AuditFailure {
    /// The first problem that was found.
    pub(super) problem: String,
    /// The move's pods that have no place, or an invalid one.
    pub(super) pods: BTreeSet<ObjectId>,
}

/// Drops the moves that are not valid together and with `earlier`, and returns their sources.
pub(super) fn retain_valid(cluster: &Cluster, earlier: &[Move], moves: &mut Vec<Move>) -> Vec<(MachineId, KeepReason)> {
    let mut kept = Vec::new();
    // The moves that are left may have depended on one that is dropped.
    while !moves.is_empty() {
        let mut found = if earlier.is_empty() {
            audit_moves(cluster, moves)
        } else {
            audit_moves(cluster, &[earlier, moves].concat())
        };
        let (own, before) = (found.split_off(earlier.len()), moves.len());
        let caused = found.into_iter().flatten().next();
        for (each, failure) in std::mem::take(moves).into_iter().zip(own) {
            match failure.or_else(|| caused.clone()) {
                Some(AuditFailure { problem, .. }) => {
                    kept.extend(each.sources.into_iter().map(|id| (id, KeepReason::FailedAudit(problem.clone()))));
                }
                None => moves.push(each),
            }
        }
        if moves.len() == before {
            break;
        }
    }
    kept
}

/// One answer for each move.
pub(super) fn audit_moves(cluster: &Cluster, moves: &[Move]) -> Vec<Option<AuditFailure>> {
    let mut found = vec![None; moves.len()];
    let (mut afterwards, mut whole, mut move_of_new_node) = (cluster.clone(), Plan::default(), Vec::new());
    for (index, each) in moves.iter().enumerate() {
        let placed: BTreeSet<_> = each.plan.placements.iter().map(|each| &each.pod.id).collect();
        for source in each.sources.iter().filter_map(|id| cluster.machine(id)) {
            for pod in cluster.movable_pods(&source).filter(|pod| !placed.contains(&pod.id)) {
                note(&mut found[index], Some(&pod.id), || format!("pod {} has no place", pod.id));
            }
            afterwards.assume_deleting(&source.id());
        }
        let offset = whole.new_nodes.len();
        whole.placements.extend(each.plan.placements.iter().map(|placement| match placement.target {
            Target::New(node) => Placement { pod: placement.pod.clone(), target: Target::New(offset + node) },
            Target::Existing(_) => placement.clone(),
        }));
        whole.new_nodes.extend(each.plan.new_nodes.iter().cloned());
        move_of_new_node.resize(whole.new_nodes.len(), index);
    }
    let faults = audit(&afterwards, &whole);
    let placements = moves
        .iter()
        .enumerate()
        .flat_map(|(index, each)| each.plan.placements.iter().map(move |placement| (&placement.pod.id, index)));
    let move_of_pod: BTreeMap<_, _> = if faults.is_empty() { BTreeMap::new() } else { placements.collect() };
    for fault in faults {
        let by_pod = fault.pod.as_ref().and_then(|pod| move_of_pod.get(pod));
        let culprit = by_pod.or_else(|| move_of_new_node.get(fault.new_node()?));
        // A fault that names no move counts against them all.
        for failure in &mut found[culprit.map_or(0..moves.len(), |&index| index..index + 1)] {
            note(failure, fault.pod.as_ref(), || fault.problem.to_string());
        }
    }
    found
}

fn note(failure: &mut Option<AuditFailure>, pod: Option<&ObjectId>, problem: impl FnOnce() -> String) {
    failure.get_or_insert_with(|| AuditFailure { problem: problem(), pods: BTreeSet::new() }).pods.extend(pod.cloned());
}
