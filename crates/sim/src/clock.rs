//! Virtual time, and the tasks that are scheduled in it.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Interruption, Kind, Name, ObjectId, SignedDuration, Timestamp};
use dovetail_reconciler::{Computation, Outcome, Request};

use crate::server::WatchEvent;

/// Identifies one run of the controller. Tasks that were meant for an earlier run are dropped.
pub(crate) type ProcessId = u64;

pub(crate) enum Task {
    Resync(Resync),
    /// An index into the timeline.
    ScenarioEvent(usize),
    /// An index into the curves.
    FollowCurve(usize),
    Sample,
    /// The instance with this provider ID registers its Node.
    Join(Name),
    /// The instance with this provider ID ceases to exist.
    End(Name),
    /// The cloud puts a message on its queue.
    Announce(Interruption),
    /// Hands the queued interruption with this receipt to the controller.
    DeliverInterruption(ProcessId, u64),
    /// These three carry the pod's UID, since a later pod may have the same name.
    PodStarts(ObjectId, Name),
    PodStops(ObjectId, Name),
    PodCompletes(ObjectId, Name),
    /// A controller starts, or a standby takes over.
    Start {
        is_warm: bool,
    },
    LoseLease(ProcessId),
    /// An event reaches the controller, unless the watch connection with this number has ended.
    Watch(u64, Box<WatchEvent>),
    Relist(ProcessId, Kind),
    /// A request arrives, even if its sender has crashed.
    Request(ProcessId, Box<Request>),
    Reply(ProcessId, Box<(Request, Outcome, Vec<WatchEvent>)>),
    Compute(ProcessId, Box<Computation>),
}

/// One pass of a Kubernetes controller. A pass reads the current state, so one pass serves many changes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resync {
    ScheduleNew,
    ScheduleAll,
    Workload(ObjectId),
    Budgets,
    Node(Name),
    AllNodes,
}

pub(crate) struct Clock {
    pub(crate) now: Timestamp,
    tasks: BTreeMap<(Timestamp, u64), Task>,
    due: BTreeSet<Resync>,
    serial: u64,
}

impl Clock {
    pub(crate) fn new(now: Timestamp) -> Self {
        Self { now, tasks: BTreeMap::new(), due: BTreeSet::new(), serial: 0 }
    }

    pub(crate) fn at(&mut self, time: Timestamp, task: Task) {
        self.serial += 1;
        self.tasks.insert((time.max(self.now), self.serial), task);
    }

    pub(crate) fn after(&mut self, delay: SignedDuration, task: Task) {
        self.at(self.now + delay, task);
    }

    /// Schedules the pass, unless one like it is already waiting.
    pub(crate) fn resync_after(&mut self, delay: SignedDuration, resync: Resync) {
        if self.due.insert(resync.clone()) {
            self.after(delay, Task::Resync(resync));
        }
    }

    pub(crate) fn cancel(&mut self, is_cancelled: impl Fn(&Task) -> bool) {
        self.tasks.retain(|_, task| !is_cancelled(task));
    }

    pub(crate) fn next_time(&self) -> Option<Timestamp> {
        self.tasks.first_key_value().map(|((time, _), _)| *time)
    }

    /// Returns the first task that is due by `limit`, and moves the clock to its time. With none, moves to `limit`.
    pub(crate) fn next(&mut self, limit: Timestamp) -> Option<Task> {
        let Some(entry) = self.tasks.first_entry().filter(|entry| entry.key().0 <= limit) else {
            self.now = self.now.max(limit);
            return None;
        };
        self.now = entry.key().0;
        let task = entry.remove();
        if let Task::Resync(resync) = &task {
            self.due.remove(resync);
        }
        Some(task)
    }
}

pub(crate) const fn millis(count: i64) -> SignedDuration {
    SignedDuration::from_millis(count)
}

pub(crate) const fn seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}
