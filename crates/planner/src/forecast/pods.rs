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
    /// What happens to the machine's pods if it is removed for this cause.
    pub fn special_pods(&self, machine: &MachineId, cause: Cause) -> Vec<(ObjectId, PodHandling)> {
        let (cluster, Some(machine)) = (&self.cluster, self.cluster.machine(machine)) else { return Vec::new() };
        let pacer = Pacer::new(cluster, &self.inputs.pacing, self.now);
        let waits = cause.is_voluntary() && cause != Cause::Underutilized;
        let pods = cluster.movable_pods(&machine).filter_map(|pod| {
            let handling = match pacer.step(&machine, pod, cause) {
                _ if waits && is_awaited(cluster, &machine, pod, self.now) => PodHandling::IsAwaited,
                PodStep::Reparent { .. } if waits && blocks_own_successor(cluster, pod, &self.options) => {
                    PodHandling::GoesDown(NoOverlap::NoPlace)
                }
                PodStep::Reparent { .. } => PodHandling::StartsFirst,
                PodStep::EvictLast(why) => PodHandling::GoesDown(why),
                PodStep::Evict | PodStep::Wait(_) => return None,
            };
            Some((pod.id.clone(), handling))
        });
        pods.collect()
    }
}
