//! Pods that should bind to an open node without our help.

use std::collections::BTreeMap;

use dovetail_model::{MachineId, ObjectId, SignedDuration, Timestamp};

use crate::agenda::{Agenda, Task};
use crate::time::{after, seconds};

/// An evicted pod's replacement has a new name, and needs a moment to appear and bind.
const LINGER: SignedDuration = seconds(20);

#[derive(Debug, Default)]
pub(crate) struct Nominations {
    by_pod: BTreeMap<ObjectId, (MachineId, Timestamp)>,
    by_machine: BTreeMap<MachineId, Demand>,
}

#[derive(Debug, Default)]
struct Demand {
    pods: usize,
    lingers_until: Timestamp,
}

impl Nominations {
    /// Returns since when the pod has been nominated to this machine, unless that is news.
    pub(super) fn add(
        &mut self,
        pod: &ObjectId,
        machine: &MachineId,
        agenda: &mut Agenda,
        now: Timestamp,
    ) -> Option<Timestamp> {
        if let Some((_, since)) = self.by_pod.get(pod).filter(|(current, _)| current == machine) {
            return Some(*since);
        }
        self.remove(pod, agenda, now);
        self.by_pod.insert(pod.clone(), (machine.clone(), now));
        self.by_machine.entry(machine.clone()).or_default().pods += 1;
        agenda.wake(Task::Machine(machine.clone()));
        None
    }

    pub(super) fn remove(&mut self, pod: &ObjectId, agenda: &mut Agenda, now: Timestamp) {
        if let Some((machine, _)) = self.by_pod.remove(pod)
            && let Some(demand) = self.by_machine.get_mut(&machine)
        {
            demand.pods = demand.pods.saturating_sub(1);
            demand.lingers_until = after(now, LINGER);
            agenda.wake(Task::Machine(machine));
        }
    }

    pub(crate) fn linger(&mut self, machine: MachineId, now: Timestamp) {
        self.by_machine.entry(machine).or_default().lingers_until = after(now, LINGER);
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
        demand.map_or(Some(Timestamp::MIN), |demand| (demand.pods == 0).then_some(demand.lingers_until))
    }

    /// Those that a pod counts on.
    pub(crate) fn machines(&self, now: Timestamp) -> impl Iterator<Item = &MachineId> {
        self.by_machine
            .iter()
            .filter(move |(_, demand)| demand.pods > 0 || now < demand.lingers_until)
            .map(|(id, _)| id)
    }

    pub(super) fn next_lapse(&self, now: Timestamp) -> Option<Timestamp> {
        let end = |demand: &Demand| if demand.pods > 0 { after(now, LINGER) } else { demand.lingers_until };
        self.by_machine.values().map(end).filter(|end| now < *end).min()
    }

    pub(super) fn forget_machine(&mut self, machine: &MachineId) {
        self.by_machine.remove(machine);
    }
}
