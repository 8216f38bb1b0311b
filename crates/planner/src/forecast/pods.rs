//! The pods of a removed node that are not simply evicted.

use dovetail_model::{Cause, MachineId, NoOverlap, ObjectId};

use super::Forecast;
use crate::workloads::{Pacer, PodStep, blocks_own_successor, is_awaited};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PodHandling {
    /// Its successor starts first.
    StartsFirst,
    /// It is its workload's last Ready pod, and is evicted although no successor can start first.
    GoesDown(NoOverlap),
    /// The node stays until the pod has ended.
    IsAwaited,
}

impl Forecast {
    /// What happens to the pods of these machines, if each is removed for its cause.
    pub fn special_pods(
        &self,
        removals: impl IntoIterator<Item = (MachineId, Cause)>,
    ) -> Vec<(MachineId, ObjectId, PodHandling)> {
        let (cluster, mut special) = (&self.cluster, Vec::new());
        let pacer = Pacer::new(cluster, &self.inputs.pacing, self.now);
        for (machine, cause) in removals.into_iter().filter_map(|(id, cause)| Some((cluster.machine(&id)?, cause))) {
            let waits = cause.is_voluntary() && cause != Cause::Underutilized;
            for pod in cluster.movable_pods(&machine) {
                let handling = match pacer.step(&machine, pod, cause) {
                    _ if waits && is_awaited(cluster, &machine, pod, self.now) => PodHandling::IsAwaited,
                    PodStep::Reparent { .. } if waits && blocks_own_successor(cluster, pod, &self.options) => {
                        PodHandling::GoesDown(NoOverlap::NoPlace)
                    }
                    PodStep::Reparent { .. } => PodHandling::StartsFirst,
                    PodStep::EvictLast(why) => PodHandling::GoesDown(why),
                    PodStep::Evict | PodStep::Wait(_) => continue,
                };
                special.push((machine.id(), pod.id.clone(), handling));
            }
        }
        special
    }
}
