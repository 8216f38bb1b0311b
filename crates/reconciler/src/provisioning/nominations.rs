//! Pods that should bind to a node in service without our help.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{MachineId, ObjectId, Timestamp};
use dovetail_planner::timing::{EXPECTED_DISRUPTION, after};

use crate::runtime::{Task, WorkQueue};
use crate::timing::NOMINATION_HOLD;

#[derive(Debug, Default)]
pub(crate) struct Nominations {
    by_pod: BTreeMap<ObjectId, (MachineId, Timestamp)>,
    by_machine: BTreeMap<MachineId, Demand>,
}

#[derive(Debug, Default)]
struct Demand {
    pods: usize,
    held_until: Timestamp,
}

impl Nominations {
    /// Returns since when the pod has been nominated to this machine, unless the nomination is new.
    pub(super) fn add(
        &mut self,
        pod: &ObjectId,
        machine: &MachineId,
        queue: &mut WorkQueue,
        now: Timestamp,
    ) -> Option<Timestamp> {
        if let Some((_, since)) = self.by_pod.get(pod).filter(|(current, _)| current == machine) {
            return Some(*since);
        }
        self.remove(pod, queue, now);
        self.by_pod.insert(pod.clone(), (machine.clone(), now));
        self.by_machine.entry(machine.clone()).or_default().pods += 1;
        queue.add(Task::Machine(machine.clone()));
        None
    }

    pub(super) fn remove(&mut self, pod: &ObjectId, queue: &mut WorkQueue, now: Timestamp) {
        if let Some((machine, _)) = self.by_pod.remove(pod)
            && let Some(demand) = self.by_machine.get_mut(&machine)
        {
            demand.pods = demand.pods.saturating_sub(1);
            demand.held_until = after(now, NOMINATION_HOLD);
            queue.add(Task::Machine(machine));
        }
    }

    pub(crate) fn hold(&mut self, machine: MachineId, now: Timestamp) {
        self.by_machine.entry(machine).or_default().held_until = after(now, NOMINATION_HOLD);
    }

    pub(super) fn contains(&self, pod: &ObjectId) -> bool {
        self.by_pod.contains_key(pod)
    }

    pub(super) fn pods(&self) -> impl Iterator<Item = &ObjectId> {
        self.by_pod.keys()
    }

    /// From when nobody counts on the machine. `None` while a pod does.
    pub(crate) fn free_from(&self, machine: &MachineId) -> Option<Timestamp> {
        let demand = self.by_machine.get(machine);
        demand.map_or(Some(Timestamp::MIN), |demand| (demand.pods == 0).then_some(demand.held_until))
    }

    /// The machines that a pod counts on.
    pub(crate) fn machines(&self, now: Timestamp) -> impl Iterator<Item = &MachineId> {
        self.by_machine.iter().filter(move |(_, demand)| demand.pods > 0 || now < demand.held_until).map(|(id, _)| id)
    }

    /// Of those, the machines whose pods have all been expected for longer than a drain takes.
    pub(crate) fn long_awaiting(&self, now: Timestamp) -> BTreeSet<&MachineId> {
        let mut machines: BTreeSet<_> = self.by_pod.values().map(|(machine, _)| machine).collect();
        let recent = self.by_pod.values().filter(|(_, since)| now < after(*since, EXPECTED_DISRUPTION));
        recent.for_each(|(machine, _)| _ = machines.remove(machine));
        machines
    }

    pub(super) fn next_end(&self, now: Timestamp) -> Option<Timestamp> {
        let end = |demand: &Demand| if demand.pods > 0 { after(now, NOMINATION_HOLD) } else { demand.held_until };
        self.by_machine.values().map(end).filter(|end| now < *end).min()
    }

    pub(super) fn forget_machine(&mut self, machine: &MachineId) {
        self.by_machine.remove(machine);
    }
}
