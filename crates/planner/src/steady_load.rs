//! How long a node has had about the same load, and so the same waste. Its claim records that, for the next process.

use dovetail_model::{Cluster, Machine, Name, Resources, SignedDuration, Timestamp, keys};

use crate::timing::{LASTING_WASTE, after, whole_seconds};
use crate::workloads::is_unfinished_work;

/// A load has changed once it differs by this many percent of the node.
const CHANGE: u8 = 10;

/// What the pods that last request, in percent of the node's allocatable. Jobs come and go, so they do not count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SteadyLoad {
    pub since: Timestamp,
    cpu: u8,
    memory: u8,
}

impl SteadyLoad {
    /// The load as it is now, with the time of the first of `earlier` that it still matches. `None` if there is none.
    pub fn of(cluster: &Cluster, machine: &Machine<'_>, earlier: Option<Self>, now: Timestamp) -> Option<Self> {
        let mut requests = Resources::default();
        let pods = cluster.movable_pods(machine).filter(|pod| !is_unfinished_work(pod) && !pod.is_placeholder());
        pods.for_each(|pod| requests += &pod.needs.requests);
        let room = machine.allocatable();
        let percent = |used: i64, room: i64| (100.0 * used as f64 / room.max(1) as f64) as u8;
        let (cpu, memory) = (percent(requests.cpu, room.cpu), percent(requests.memory, room.memory));
        let is_same = |it: &Self| it.cpu.abs_diff(cpu) < CHANGE && it.memory.abs_diff(memory) < CHANGE;
        let known = Self::recorded(machine).into_iter().chain(earlier).find(is_same);
        (requests.pods > 0).then(|| known.unwrap_or(Self { since: whole_seconds(now), cpu, memory }))
    }

    pub fn annotation(&self) -> Name {
        format!("since={},cpu={},memory={}", self.since, self.cpu, self.memory).into()
    }

    fn recorded(machine: &Machine<'_>) -> Option<Self> {
        let text = machine.claim?.meta.annotations.get(keys::STEADY_LOAD)?;
        let field = |name: &str| text.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let percent = |name| field(name)?.parse().ok();
        Some(Self { since: field("since")?.parse().ok()?, cpu: percent("cpu")?, memory: percent("memory")? })
    }

    /// The share of the usual price that the node's evictions have at this time, if the load stays.
    pub(crate) fn share_at(&self, time: Timestamp) -> f64 {
        self.steps().take_while(|(from, _)| *from <= time).last().map_or(1.0, |(_, share)| share)
    }

    /// Whether the load has been steady for as long as makes a difference.
    pub(crate) fn is_old(&self, now: Timestamp) -> bool {
        self.steps().all(|(from, _)| from <= now)
    }

    /// When each lower share begins. The times are rounded up to a fifth of the wait, so that nodes of about the same
    /// age come due together, and one search can merge them.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (Timestamp, f64)> {
        LASTING_WASTE.into_iter().map(|(wait, share)| {
            let time = after(self.since, wait);
            let rest = (-time.as_second()).rem_euclid(wait.as_secs() / 5);
            (after(time, SignedDuration::from_secs(rest)), share)
        })
    }
}
