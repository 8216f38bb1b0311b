//! What happens next, in order.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Interruption, Kind, Name, ObjectId, SignedDuration, Timestamp};
use dovetail_reconciler::{Computation, Outcome, Request};

use crate::server::News;

/// Counts the controller's processes. What was meant for an earlier one is dropped.
pub(crate) type Life = u64;

pub(crate) enum Task {
    Chore(Chore),
    /// An index into the timeline.
    Happen(usize),
    /// An index into the curves.
    FollowCurve(usize),
    Sample,
    /// By provider ID.
    Join(Name),
    End(Name),
    Announce(Interruption),
    /// Hands the queued interruption with this receipt to the controller.
    DeliverInterruption(Life, u64),
    /// Each with the pod's UID.
    PodStarts(ObjectId, Name),
    PodStops(ObjectId, Name),
    PodCompletes(ObjectId, Name),
    /// A controller starts, or a standby takes over.
    Start {
        is_warm: bool,
    },
    LoseLease(Life),
    /// With the number of the watch's connection.
    Watch(u64, Box<News>),
    Relist(Life, Kind),
    /// A write lands whatever has become of its sender.
    Request(Life, Box<Request>),
    Reply(Life, Box<(Request, Outcome, Vec<News>)>),
    Compute(Life, Box<Computation>),
}

/// Work that reads the state as it is, so that one run serves many causes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Chore {
    ScheduleNew,
    ScheduleAll,
    Workload(ObjectId),
    Budgets,
    Node(Name),
    AllNodes,
}

pub(crate) struct Agenda {
    pub(crate) now: Timestamp,
    tasks: BTreeMap<(Timestamp, u64), Task>,
    due: BTreeSet<Chore>,
    serial: u64,
}

impl Agenda {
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

    /// Unless it is due already.
    pub(crate) fn soon(&mut self, delay: SignedDuration, chore: Chore) {
        if self.due.insert(chore.clone()) {
            self.after(delay, Task::Chore(chore));
        }
    }

    pub(crate) fn cancel(&mut self, is_cancelled: impl Fn(&Task) -> bool) {
        self.tasks.retain(|_, task| !is_cancelled(task));
    }

    pub(crate) fn next_time(&self) -> Option<Timestamp> {
        self.tasks.first_key_value().map(|((time, _), _)| *time)
    }

    /// The first task that is due by `limit`. The clock moves to it or, with none, to the limit.
    pub(crate) fn next(&mut self, limit: Timestamp) -> Option<Task> {
        let Some(entry) = self.tasks.first_entry().filter(|entry| entry.key().0 <= limit) else {
            self.now = self.now.max(limit);
            return None;
        };
        self.now = entry.key().0;
        let task = entry.remove();
        if let Task::Chore(chore) = &task {
            self.due.remove(chore);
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
