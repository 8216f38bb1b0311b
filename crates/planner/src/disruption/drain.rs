//! The next eviction batch of the moves under way: which pods may go now, and where all remaining pods fit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::Timestamp;
use dovetail_model::{Cause, Cluster, KeepReason, Machine, MachineId, ObjectId, Placement, Plan, Pod, Target};
use dovetail_solver::{Drain, EvictionBatch, Options, next_eviction_batch};

use crate::blockers::{is_charged, lasting_blocker, pdbs_of};
use crate::provision::audited;

#[derive(Debug)]
pub struct DrainQuery {
    /// Its `evictable` pods are yet to be filled in.
    pub drain: Drain,
    /// The sources that pods may be evicted from.
    pub tainted: Vec<MachineId>,
    /// Pods that must wait, whatever their PodDisruptionBudgets say.
    pub withheld: BTreeSet<ObjectId>,
}

#[derive(Debug, Clone)]
pub struct DrainPlan {
    pub batch: EvictionBatch,
    /// The sources that were planned for.
    pub sources: BTreeSet<MachineId>,
    /// The sources that cannot be drained in batches.
    pub blocked: Vec<(MachineId, KeepReason)>,
    pub with_evictable_pods: BTreeSet<MachineId>,
}

impl DrainQuery {
    pub fn run(self, cluster: &Cluster, options: &Options, now: Timestamp) -> DrainPlan {
        let Self { mut drain, tainted, withheld } = self;
        let (mut blocked, mut with_evictable_pods, mut queues) = (Vec::new(), BTreeSet::new(), Vec::new());
        for machine in tainted.iter().filter_map(|id| cluster.machine(id)) {
            if let Some(why) = batch_blocker(cluster, &machine, now) {
                blocked.push((machine.id(), why));
                continue;
            }
            let may_go = |pod: &&Arc<Pod>| {
                pod.deleting.is_none() && !withheld.contains(&pod.id) && PdbAllowance::default().take(cluster, pod)
            };
            let pods: Vec<_> = cluster.movable_pods(&machine).filter(may_go).map(|pod| pod.id.clone()).collect();
            with_evictable_pods.extend((!pods.is_empty()).then(|| machine.id()));
            queues.push((cluster.movable_pods(&machine).count(), pods));
        }
        // A source stops costing only when it is empty, so the one with the fewest pods goes first.
        queues.sort();
        drain.evictable = queues.iter().flat_map(|(_, pods)| pods).cloned().collect();
        let wanted = || queues.iter().flat_map(|(_, pods)| pods).filter_map(|pod| drain.destinations.get(pod));
        drain.target = wanted().find(|id| Some(*id) == drain.target.as_ref()).or(wanted().next()).cloned();
        let batch = next_eviction_batch(cluster, &drain, options);
        DrainPlan { batch, sources: drain.sources.into_iter().collect(), blocked, with_evictable_pods }
    }
}

/// Of a batch that was planned on an older snapshot, up to `most` pods that may still be evicted and still fit.
pub fn evictable(
    cluster: &Cluster,
    batch: &[Arc<Pod>],
    tainted: &[MachineId],
    destination: &MachineId,
    most: usize,
    now: Timestamp,
) -> Vec<Arc<Pod>> {
    let (mut allowance, mut is_unblocked) = (PdbAllowance::default(), BTreeMap::new());
    let pods = batch.iter().filter_map(|pod| cluster.pods().get(&pod.id).filter(|current| current.uid == pod.uid));
    let may_go = |pod: &&Arc<Pod>| {
        let Some(source) = cluster.machine_of_pod(pod).filter(|it| tainted.contains(&it.id())) else { return false };
        pod.deleting.is_none()
            && *is_unblocked.entry(source.id()).or_insert_with(|| batch_blocker(cluster, &source, now).is_none())
            && allowance.take(cluster, pod)
    };
    let placed = |pod: &Arc<Pod>| Placement { pod: pod.clone(), target: Target::Existing(destination.clone()) };
    let placements = pods.filter(may_go).take(most).map(placed).collect();
    audited(cluster, Plan { placements, ..Plan::default() }).placements.into_iter().map(|each| each.pod).collect()
}

/// Batches override no blocker, whatever the move's cause, so the rules are those of consolidation.
fn batch_blocker(cluster: &Cluster, machine: &Machine<'_>, now: Timestamp) -> Option<KeepReason> {
    lasting_blocker(cluster, machine, Cause::Underutilized, now)
}

/// By PodDisruptionBudget, the evictions that a batch has taken from it.
#[derive(Default)]
struct PdbAllowance(BTreeMap<ObjectId, i32>);

impl PdbAllowance {
    /// Whether the pod can be evicted on top of the earlier ones.
    fn take(&mut self, cluster: &Cluster, pod: &Pod) -> bool {
        pdbs_of(cluster, pod).filter(|pdb| is_charged(pdb, pod)).all(|pdb| {
            let taken = self.0.entry(pdb.id.clone()).or_default();
            *taken += 1;
            *taken <= pdb.disruptions_allowed
        })
    }
}
