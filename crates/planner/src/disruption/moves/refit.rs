//! The job before each wave: which pods may go, and where all of them would fit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cluster, Machine, MachineId, ObjectId, Pod, Timestamp};
use dovetail_solver::{Drain, EvictionBatch, Options, next_eviction_batch};

use crate::disruption::blockers::{budgets_of, is_charged};
use crate::disruption::worth::movable_pods;
use crate::disruption::{Blocker, KeepReason, blocker};

#[derive(Debug)]
pub(crate) struct Refit {
    /// With no evictable pods yet.
    pub(super) drain: Drain,
    /// The sources that pods may leave.
    pub(super) sealed: Vec<MachineId>,
    /// Pods that must wait, whatever their budgets say.
    pub(super) withheld: BTreeSet<ObjectId>,
}

#[derive(Debug, Clone)]
pub(crate) struct Refitted {
    pub(super) wave: EvictionBatch,
    pub(super) sources: Vec<MachineId>,
    pub(super) blocked: Vec<(MachineId, KeepReason)>,
    /// The sources that have pods ready to go.
    pub(super) eager: BTreeSet<MachineId>,
}

impl Refit {
    pub(crate) fn run(self, cluster: &Cluster, options: &Options, now: Timestamp) -> Refitted {
        let Self { mut drain, sealed, withheld } = self;
        let (mut blocked, mut eager, mut queues) = (Vec::new(), BTreeSet::new(), Vec::new());
        for machine in sealed.iter().filter_map(|id| cluster.machine(id)) {
            if let Some(blocker) = bar_to_waves(cluster, &machine, now) {
                blocked.push((machine.id(), blocker));
                continue;
            }
            let may_go = |pod: &&Arc<Pod>| {
                pod.deleting.is_none() && !withheld.contains(&pod.id) && Permits::default().take(cluster, pod)
            };
            let pods: Vec<_> = movable_pods(cluster, &machine).filter(may_go).map(|pod| pod.id.clone()).collect();
            eager.extend((!pods.is_empty()).then(|| machine.id()));
            queues.push((movable_pods(cluster, &machine).count(), pods));
        }
        // A source stops costing only when it is empty, so the one that is nearest to that goes first.
        queues.sort();
        drain.evictable = queues.iter().flat_map(|(_, pods)| pods).cloned().collect();
        let wanted = || queues.iter().flat_map(|(_, pods)| pods).filter_map(|pod| drain.slots.get(pod));
        drain.target = wanted().find(|slot| Some(*slot) == drain.target.as_ref()).or(wanted().next()).cloned();
        Refitted { wave: next_eviction_batch(cluster, &drain, options), sources: drain.sources, blocked, eager }
    }
}

/// What keeps waves from draining a source. PodDisruptionBudgets that are spent do not: the waves spend them.
pub(super) fn bar_to_waves(cluster: &Cluster, machine: &Machine<'_>, now: Timestamp) -> Option<KeepReason> {
    let lasting = blocker(cluster, machine, now).filter(|it| !matches!(it, Blocker::BudgetSpent { .. }));
    lasting.map(KeepReason::Blocked).or_else(|| {
        let pod = movable_pods(cluster, machine).find(|pod| pod.tolerates_disruption())?;
        Some(KeepReason::ToleratesDisruption(pod.id.clone()))
    })
}

/// By PodDisruptionBudget, the evictions that a batch has taken from it.
#[derive(Default)]
pub(super) struct Permits(BTreeMap<ObjectId, i32>);

impl Permits {
    /// Whether the pod can be evicted on top of the earlier ones.
    pub(super) fn take(&mut self, cluster: &Cluster, pod: &Pod) -> bool {
        budgets_of(cluster, pod).filter(|budget| is_charged(budget, pod)).all(|budget| {
            let taken = self.0.entry(budget.id.clone()).or_default();
            *taken += 1;
            *taken <= budget.disruptions_allowed
        })
    }
}
