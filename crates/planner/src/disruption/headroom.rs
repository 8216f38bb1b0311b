//! What the room of CapacityBuffers adds to the outcome of a search.

use std::collections::BTreeSet;

use dovetail_model::{Cluster, MachineId};
use dovetail_solver::{Candidate, Move};

use super::KeepReason;
use super::flaws::keep_sound;
use crate::buffers::{held_for, without_placeholders};

/// Drops the moves that real pods could not follow, and says which candidates stay for a buffer's sake.
///
/// Placeholders have their workload's labels, so in a search they can even out a spread or satisfy an affinity.
/// kube-scheduler will not see them.
pub(super) fn review(
    cluster: &Cluster,
    candidates: &[Candidate],
    moves: &mut Vec<Move>,
) -> Vec<(MachineId, KeepReason)> {
    let Some(first) = cluster.buffers.keys().next() else { return Vec::new() };
    let mut kept = Vec::new();
    if !moves.is_empty() {
        let mut bare = cluster.clone();
        for pod in cluster.pods().values().filter(|pod| pod.is_placeholder()) {
            bare.remove_pod(&pod.id);
        }
        let mut real = moves.iter().cloned().map(without_placeholders).collect();
        let refused: BTreeSet<_> = keep_sound(&bare, &[], &mut real).into_iter().map(|(id, _)| id).collect();
        for each in moves.extract_if(.., |each| each.sources.iter().any(|id| refused.contains(id))) {
            let buffer = each.plan.placements.iter().find_map(|it| it.pod.buffer()).unwrap_or_else(|| first.clone());
            kept.extend(each.sources.into_iter().map(|id| (id, KeepReason::Buffer(buffer.clone()))));
        }
    }
    let sources = moves.iter().flat_map(|each| &each.sources);
    let decided: BTreeSet<_> = sources.chain(kept.iter().map(|(id, _)| id)).cloned().collect();
    for id in candidates.iter().map(|each| &each.machine).filter(|id| !decided.contains(id)) {
        let buffer = cluster.machine(id).and_then(|machine| held_for(cluster, &machine));
        kept.extend(buffer.map(|buffer| (id.clone(), KeepReason::Buffer(buffer))));
    }
    kept
}
