//! The StatefulSet controller.

use dovetail_model::{Name, ObjectId};

use super::workloads::{Pass, Pods, active};
use crate::World;

impl World {
    /// A pod comes back once it is gone, and an update takes one at a time.
    pub(super) fn reconcile_stateful_set(&mut self, id: &ObjectId) -> Option<Pass> {
        let mut pods = self.pods_by_revision(id);
        let workload = self.workloads.get(id)?;
        let current = active(pods.remove(&workload.revision).as_ref());
        let mut outdated: Pods = pods.values().flat_map(|pods| active(Some(pods))).collect();
        let mut known: Vec<_> = workload.volumes.keys().cloned().collect();
        known.sort_by_key(Name::len);
        let further = (0..)
            .map(|ordinal| Name::from(format!("{}-{ordinal}", id.name)))
            .filter(|it| !workload.volumes.contains_key(it));
        let names: Vec<_> = known.into_iter().chain(further).take(workload.wanted).collect();
        let all = || current.iter().chain(&outdated);
        let mut deleted: Pods = all().filter(|pod| !names.contains(&pod.id.name)).cloned().collect();
        if deleted.is_empty() && all().filter(|pod| pod.ready).count() == workload.wanted {
            deleted.extend(outdated.pop());
        }
        let missing = names.into_iter().filter(|name| !workload.pods.contains_key(name));
        Some(Pass { created: missing.map(|name| (name, workload.revision)).collect(), deleted })
    }
}
