//! PodDisruptionBudgets, and the Eviction API.

use std::collections::BTreeSet;

use dovetail_model::{Cluster, Pod, PodBudget};
use dovetail_reconciler::Outcome;
use dovetail_state::ModelObject;

use super::REACTION;
use crate::World;
use crate::clock::Resync;
use crate::setup::workload_of;

impl World {
    pub(super) fn mark_pdbs_stale(&mut self, pod: &Pod) {
        self.stale_pdbs.extend(budgets_of(&self.server.cluster, pod).map(|budget| budget.id.clone()));
        if !self.stale_pdbs.is_empty() {
            self.clock.resync_after(REACTION, Resync::Budgets);
        }
    }

    pub(crate) fn update_budgets(&mut self) {
        for id in std::mem::take(&mut self.stale_pdbs) {
            let cluster = &self.server.cluster;
            let Some((held, spec)) = cluster.pod_budgets.get(&id).zip(self.setup.pdb_specs.get(&id)) else {
                continue;
            };
            let pods = cluster.bound_pods_matching(&held.selector, |namespace| *namespace == id.namespace);
            let owners: BTreeSet<_> = pods.iter().filter_map(|pod| workload_of(pod)).collect();
            let owned: usize = owners.iter().filter_map(|owner| self.workloads.get(owner)).map(|it| it.wanted).sum();
            let expected = owned + pods.iter().filter(|pod| workload_of(pod).is_none()).count();
            let healthy = pods.iter().filter(|pod| pod.ready && pod.deleting.is_none()).count();
            let budget = spec.settle(held.clone(), expected, healthy);
            if budget != *held {
                self.server.put(ModelObject::PodBudget(budget));
            }
        }
    }

    pub(crate) fn evict(&mut self, pod: &Pod) -> Result<(), Outcome> {
        if pod.deleting.is_some() {
            return Ok(());
        }
        self.update_budgets();
        match budgets_of(&self.server.cluster, pod).collect::<Vec<_>>()[..] {
            [_, _, ..] => return Err(Outcome::Failed("the pod has more than one PodDisruptionBudget".into())),
            [budget] if budget.disruptions_allowed <= 0 && (pod.ready || !budget.allows_unhealthy) => {
                return Err(Outcome::EvictionRefused("it would violate the pod's disruption budget".into()));
            }
            _ => {}
        }
        self.check_workload(pod);
        self.recorder.count_eviction(&self.server.cluster, pod);
        self.server.delete_pod(pod, self.clock.now);
        Ok(())
    }
}

fn budgets_of<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a PodBudget> {
    let selects =
        |budget: &&PodBudget| budget.id.namespace == pod.id.namespace && budget.selector.matches(&*pod.labels);
    cluster.pod_budgets.values().filter(selects)
}
