//! The next eviction batch of the moves under way: which pods may go now, and where all remaining pods fit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cause, Cluster, KeepReason, Machine, MachineId, NoOverlap, ObjectId, Placement, Plan, Pod};
use dovetail_model::{SignedDuration, Target, Timestamp, WorkloadHold};
use dovetail_solver::{Drain, EvictionBatch, Options, next_eviction_batch};

use super::preemption::{assume_preempted, must_fit_beside_daemons};
use crate::blockers::lasting_blocker;
use crate::pdbs::{is_charged, pdbs_of};
use crate::policy::EffectivePolicy;
use crate::provision::audited;
use crate::workloads::{Pacer, PacingInputs, PodStep, assume_awaited_stay, blocks_own_successor, has_place_beside};

#[derive(Debug)]
pub struct DrainQuery {
    /// Its `evictable` pods are yet to be filled in.
    pub drain: Drain,
    /// The cause of each source's move.
    pub causes: BTreeMap<MachineId, Cause>,
    /// The sources that pods may be evicted from.
    pub tainted: Vec<MachineId>,
    /// Pods that must wait, whatever their owners and PodDisruptionBudgets allow.
    pub withheld: BTreeSet<ObjectId>,
    pub pacing: PacingInputs,
}

#[derive(Debug, Clone, Default)]
pub struct DrainPlan {
    pub batch: EvictionBatch,
    /// The sources that were planned for.
    pub sources: BTreeSet<MachineId>,
    /// The sources that cannot be drained in batches.
    pub blocked: Vec<(MachineId, KeepReason)>,
    pub with_evictable_pods: BTreeSet<MachineId>,
    /// The sources with a pod that waits for other pods to become Ready, and how long one of those may take.
    pub waiting: BTreeMap<MachineId, SignedDuration>,
}

impl DrainQuery {
    pub fn run(self, cluster: &Cluster, options: &Options, now: Timestamp) -> DrainPlan {
        let Self { mut drain, causes, tainted, withheld, pacing } = self;
        let (actual, cluster) = (cluster, &*assume_awaited_stay(cluster, causes.clone(), now));
        let (pacer, mut plan, mut queues) = (Pacer::new(cluster, &pacing, now), DrainPlan::default(), Vec::new());
        for (machine, cause) in tainted.iter().filter_map(|id| cluster.machine(id).zip(causes.get(id).copied())) {
            if let Some(why) = batch_blocker(actual, &machine, cause, now) {
                plan.blocked.push((machine.id(), why));
                continue;
            }
            let (mut pods, mut wait) = (Vec::new(), None);
            let bound = machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node));
            for pod in bound.filter(|pod| pod.deleting.is_none() && (pod.is_movable() || pod.reparented.is_some())) {
                match pod.reparented.is_none().then(|| pacer.step(&machine, pod, cause)) {
                    None | Some(PodStep::Wait(KeepReason::Workload(WorkloadHold::Starting(_)))) => {
                        wait = wait.max(pacer.deadline(pod));
                    }
                    Some(PodStep::Wait(KeepReason::Workload(hold))) if !cause.replaces() && hold.is_lasting() => {
                        plan.blocked.push((machine.id(), KeepReason::Workload(hold)));
                    }
                    Some(step) if !withheld.contains(&pod.id) && PdbAllowance::default().take(cluster, pod, &step) => {
                        pods.push(pod.id.clone());
                    }
                    Some(_) => {}
                }
            }
            if plan.blocked.last().is_none_or(|(id, _)| *id != machine.id()) {
                plan.waiting.extend(wait.map(|wait| (machine.id(), wait)));
                plan.with_evictable_pods.extend((!pods.is_empty()).then(|| machine.id()));
                queues.push((cluster.movable_pods(&machine).count(), pods));
            }
        }
        // A source stops costing only when it is empty, so the one with the fewest pods goes first.
        queues.sort();
        drain.evictable = queues.iter().flat_map(|(_, pods)| pods).cloned().collect();
        let wanted = || queues.iter().flat_map(|(_, pods)| pods).filter_map(|pod| drain.destinations.get(pod));
        drain.target = wanted().find(|id| Some(*id) == drain.target.as_ref()).or(wanted().next()).cloned();
        plan.batch = next_eviction_batch(&assume_preempted(cluster), &drain, options);
        DrainPlan { sources: drain.sources.into_iter().collect(), ..plan }
    }
}

/// Of a batch that was planned on an older snapshot, the pods that may still go and still fit, each with its step.
///
/// `tainted` has the cause of each source that pods may leave. A step that is a wait means that its source must stay.
pub fn next_steps(
    cluster: &Cluster,
    (destination, batch): (&MachineId, &[Arc<Pod>]),
    tainted: &BTreeMap<MachineId, Cause>,
    pacing: &PacingInputs,
    options: &Options,
    now: Timestamp,
) -> Vec<(Arc<Pod>, PodStep)> {
    /// More evictions would queue in the outbox, and be sent long after they were checked.
    const LARGEST_BATCH: usize = 32;
    let (mut pacer, mut allowance) = (Pacer::new(cluster, pacing, now), PdbAllowance::default());
    let (mut is_unblocked, mut steps, mut placements) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    let pods = batch.iter().filter_map(|pod| cluster.pods().get(&pod.id).filter(|current| current.uid == pod.uid));
    let preempted = &*assume_preempted(cluster);
    let has_room =
        |pod: &Pod| !must_fit_beside_daemons(cluster, pod, destination) || has_place_beside(cluster, pod, destination);
    for pod in pods.filter(|pod| pod.deleting.is_none() && pod.is_movable() && has_room(pod)) {
        let Some((source, cause)) = cluster.machine_of_pod(pod).and_then(|it| Some((it, *tainted.get(&it.id())?)))
        else {
            continue;
        };
        let step = pacer.step(&source, pod, cause);
        if placements.len() < LARGEST_BATCH
            && *is_unblocked.entry(source.id()).or_insert_with(|| batch_blocker(cluster, &source, cause, now).is_none())
            && allowance.take(cluster, pod, &step)
        {
            pacer.take(pod);
            let moving = (&**pod, pacer.replicas(pod));
            steps.insert(&pod.id, with_place(preempted, (&source, cause), moving, step, destination, options));
            placements.push(Placement { pod: pod.clone(), target: Target::Existing(destination.clone()) });
        }
    }
    let valid = audited(preempted, Plan { placements, ..Plan::default() }).placements;
    valid.into_iter().filter_map(|each| steps.remove(&each.pod.id).map(|step| (each.pod, step))).collect()
}

/// The destination was planned as if the pod had gone. While it runs, its successor may have to go elsewhere.
fn with_place(
    cluster: &Cluster,
    (source, cause): (&Machine<'_>, Cause),
    (pod, replicas): (&Pod, u32),
    step: PodStep,
    destination: &MachineId,
    options: &Options,
) -> PodStep {
    let PodStep::Reparent { record, .. } = &step else { return step };
    let (is_last, why) = (record.awaited == 1, NoOverlap::NoPlace);
    if has_place_beside(cluster, pod, destination) || (cause.replaces() && !blocks_own_successor(cluster, pod, options))
    {
        return step;
    }
    let may_go_down = cause.replaces() || EffectivePolicy::of_machine(cluster, source).allows_downtime();
    if is_last && replicas == 1 && may_go_down && PdbAllowance::default().take(cluster, pod, &PodStep::Evict) {
        return PodStep::EvictLast(why);
    }
    PodStep::Wait(KeepReason::Workload(WorkloadHold::LastReadyPod { pod: pod.id.clone(), why }))
}

/// Batches override no blocker, so the rules of a replacement are those of consolidation.
fn batch_blocker(cluster: &Cluster, machine: &Machine<'_>, cause: Cause, now: Timestamp) -> Option<KeepReason> {
    lasting_blocker(cluster, machine, if cause.replaces() { Cause::Underutilized } else { cause }, now)
}

/// By PodDisruptionBudget, the evictions that a batch has taken from it.
#[derive(Default)]
struct PdbAllowance(BTreeMap<ObjectId, i32>);

impl PdbAllowance {
    /// Whether the step can be taken on top of the earlier ones.
    fn take(&mut self, cluster: &Cluster, pod: &Pod, step: &PodStep) -> bool {
        match step {
            PodStep::Wait(_) => false,
            PodStep::Reparent { .. } => true,
            _ => pdbs_of(cluster, pod).filter(|pdb| is_charged(pdb, pod)).all(|pdb| {
                let taken = self.0.entry(pdb.id.clone()).or_default();
                *taken += 1;
                *taken <= pdb.disruptions_allowed
            }),
        }
    }
}
