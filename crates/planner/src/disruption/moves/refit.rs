//! The job before each wave: which pods may go, and where all of them would fit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cluster, Machine, MachineId, ObjectId, Phase, Pod, PodBudget, Timestamp};
use dovetail_solver::{Drain, Options, Wave, next_wave};

use crate::disruption::worth::movable_pods;
use crate::disruption::{Blocker, blocker, overlapping_budgets, protection};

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
    pub(super) wave: Wave,
    pub(super) sources: Vec<MachineId>,
    pub(super) blocked: Vec<(MachineId, Blocker)>,
    /// The sources that have pods ready to go.
    pub(super) eager: BTreeSet<MachineId>,
}

impl Refit {
    pub(crate) fn run(self, cluster: &Cluster, options: &Options, now: Timestamp) -> Refitted {
        let Self { mut drain, sealed, withheld } = self;
        let (mut blocked, mut eager, mut queues) = (Vec::new(), BTreeSet::new(), Vec::new());
        for machine in sealed.iter().filter_map(|id| cluster.machine(id)) {
            if let Some(blocker) = lasting_blocker(cluster, &machine, now) {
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
        Refitted { wave: next_wave(cluster, &drain, options), sources: drain.sources, blocked, eager }
    }
}

/// What protects a source, but for PodDisruptionBudgets that are spent: the move's own evictions spend them.
pub(super) fn lasting_blocker(cluster: &Cluster, machine: &Machine<'_>, now: Timestamp) -> Option<Blocker> {
    let first = blocker(cluster, machine, now)?;
    if !matches!(first, Blocker::BudgetSpent { .. }) {
        return Some(first);
    }
    cluster.pods_on(machine.node_name()?).filter(|pod| pod.deleting.is_none()).find_map(|pod| match pod {
        _ if pod.problem.is_some() => Some(Blocker::UnreadablePod(pod.id.clone())),
        _ if pod.needs.uses_dra => Some(Blocker::UsesDra(pod.id.clone())),
        _ => protection(pod, now).or_else(|| overlapping_budgets(cluster, pod).filter(|_| pod.is_movable())),
    })
}

/// By PodDisruptionBudget, the evictions that a batch has taken from it.
#[derive(Default)]
pub(super) struct Permits(BTreeMap<ObjectId, i32>);

impl Permits {
    /// Whether the pod can be evicted on top of the earlier ones, and be rid of its node by that.
    pub(super) fn take(&mut self, cluster: &Cluster, pod: &Pod) -> bool {
        let namespace = &pod.id.namespace;
        let budgets = cluster.pod_budgets.range(ObjectId::new(namespace.clone(), "")..).map(|(_, budget)| budget);
        let binds = |budget: &&PodBudget| {
            pod.phase != Phase::Pending
                && (pod.ready || !budget.always_allows_unhealthy)
                && budget.selector.matches(&*pod.labels)
        };
        !pod.tolerates_disruption()
            && budgets.take_while(|budget| budget.id.namespace == *namespace).filter(binds).all(|budget| {
                let taken = self.0.entry(budget.id.clone()).or_default();
                *taken += 1;
                *taken <= budget.disruptions_allowed
            })
    }
}
