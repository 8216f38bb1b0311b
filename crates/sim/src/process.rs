//! One run of the controller: its index, its reconciler and its watches.

use std::collections::BTreeMap;

use dovetail_model::{Change, Cluster, Kind, ObjectRef, SignedDuration, Timestamp};
use dovetail_reconciler::{Input, Reconciler, Request};
use dovetail_state::{Index, ModelObject};
use rand::RngExt;

use crate::World;
use crate::clock::{ProcessId, Task, millis, seconds};
use crate::server::WatchEvent;

const STEP_DEBOUNCE: SignedDuration = Reconciler::STEP_DEBOUNCE;
const WATCH_CATCH_UP: SignedDuration = Reconciler::WATCH_CATCH_UP;
pub(crate) const WATCH_LAG: SignedDuration = millis(20);

/// Stands between the controller and the world, to show that the checks notice a bug.
pub trait BugInjector {
    fn see(&mut self, _object: &mut ModelObject) {}

    /// `view` is the cluster as the controller has it.
    fn send(&mut self, _view: &Cluster, _requests: &mut Vec<Request>) {}
}

pub(crate) struct Process {
    pub(crate) index: Index,
    /// `None` while the process is a standby.
    pub(crate) reconciler: Option<Reconciler>,
    pub(crate) process_id: ProcessId,
    /// The leader has stopped renewing its Lease, and a standby is about to take over.
    pub(crate) is_losing_lease: bool,
    clock_skew: SignedDuration,
    watches: BTreeMap<Kind, Watch>,
    step_at: Option<Timestamp>,
    caught_up_at: Timestamp,
}

#[derive(Clone, Copy, Default)]
struct Watch {
    connection: u64,
    is_down: bool,
    /// When the latest event arrives. No later event may overtake it.
    busy_until: Timestamp,
}

impl Process {
    /// No step is taken while a watch is down, since the other watches would give an inconsistent view.
    pub(crate) fn next_step(&self) -> Option<Timestamp> {
        let may_step = self.reconciler.is_some() && self.watches.values().all(|watch| !watch.is_down);
        self.step_at.filter(|_| may_step).map(|due| due.max(self.caught_up_at))
    }

    pub(crate) fn observe(&mut self, event: Input, now: Timestamp) {
        if let Some(reconciler) = &mut self.reconciler {
            reconciler.observe(self.index.cluster(), event, now + self.clock_skew);
            self.step_at = Some(self.step_at.map_or(now + STEP_DEBOUNCE, |due| due.min(now + STEP_DEBOUNCE)));
        }
    }

    pub(crate) fn observe_changes(&mut self, changes: Vec<Change>, now: Timestamp) {
        for change in changes {
            self.observe(Input::Changed(change), now);
        }
    }
}

impl World {
    /// A warm start is a standby that takes over, and keeps its index. Every start lists and watches each kind again.
    pub(crate) fn start_controller(&mut self, is_warm: bool) {
        let (now, process_id) = (self.clock.now, self.server.next_serial());
        let most = self.fault_rates.clock_skew.as_secs();
        let clock_skew = seconds(self.rng.random_range(-most..=most));
        let standby = self.process.take().filter(|_| is_warm);
        let (step_at, caught_up_at) = (Some(now), if standby.is_some() { now + WATCH_CATCH_UP } else { now });
        let (index, watches) = (standby.map_or_else(|| self.setup.index.blank_copy(), |it| it.index), BTreeMap::new());
        self.process = Some(Process {
            index,
            reconciler: None,
            process_id,
            is_losing_lease: false,
            clock_skew,
            watches,
            step_at,
            caught_up_at,
        });
        for kind in ModelObject::KINDS {
            self.list(kind);
        }
        for (object, json) in self.server.unmodelled.clone() {
            self.apply_json_to_index(&object, Some(&json));
        }
        if let Some(process) = &mut self.process {
            process.reconciler = Some(Reconciler::new(self.scenario.settings.clone(), self.rng.random()));
        }
        for receipt in self.cloud.queue.keys().copied().collect::<Vec<_>>() {
            self.deliver_interruption_after(WATCH_CATCH_UP * 2, receipt);
        }
    }

    /// With no controller running, the message waits for the next one to start.
    pub(crate) fn deliver_interruption_after(&mut self, delay: SignedDuration, receipt: u64) {
        if let Some(process) = &self.process {
            self.clock.after(delay, Task::DeliverInterruption(process.process_id, receipt));
        }
    }

    pub(crate) fn deliver_interruption(&mut self, receipt: u64) {
        if let Some(interruption) = self.cloud.queue.get(&receipt).cloned() {
            self.observe(Input::Interrupted { interruption, receipt });
        }
    }

    pub(crate) fn publish(&mut self, event: WatchEvent) {
        let (now, kind) = (self.clock.now, event.object.kind);
        let Some(process) = &mut self.process else { return };
        let watch = process.watches.entry(kind).or_default();
        if watch.is_down {
            return;
        }
        if self.rng.random_bool(self.fault_rates.broken_watch) {
            *watch = Watch { is_down: true, ..Watch::default() };
            return self.clock.after(seconds(self.rng.random_range(1..10)), Task::Relist(process.process_id, kind));
        }
        let lag = if self.rng.random_bool(self.fault_rates.stale_watch) {
            seconds(self.rng.random_range(1..30)).min(self.longest_fault)
        } else {
            WATCH_LAG
        };
        watch.busy_until = watch.busy_until.max(now + lag);
        self.clock.at(watch.busy_until, Task::Watch(watch.connection, Box::new(event)));
    }

    pub(crate) fn deliver(&mut self, connection: u64, event: WatchEvent) {
        let watch = self.process.as_ref().and_then(|process| process.watches.get(&event.object.kind));
        if watch.is_some_and(|watch| watch.connection == connection) {
            self.apply_to_index(event);
        }
    }

    pub(crate) fn relist(&mut self, kind: Kind) {
        self.list(kind);
        if let Some(process) = &mut self.process {
            process.caught_up_at = self.clock.now + WATCH_CATCH_UP;
        }
    }

    fn list(&mut self, kind: Kind) {
        let (connection, now) = (self.server.next_serial(), self.clock.now);
        self.process.iter_mut().for_each(|process| process.index.begin_list(kind));
        for event in self.server.list(kind) {
            let index = self.process.as_mut().map(|process| &mut process.index);
            if index.is_some_and(|index| index.note_listed(&event.object, &event.uid, Some(event.version))) {
                self.apply_to_index(event);
            }
        }
        let Some(process) = &mut self.process else { return };
        for (object, uid) in process.index.end_list(kind) {
            let changes = process.index.remove(&object, Some(&uid));
            process.observe_changes(changes, now);
        }
        process.watches.insert(kind, Watch { connection, ..Watch::default() });
    }

    pub(crate) fn apply_to_index(&mut self, WatchEvent { object, uid, version, state }: WatchEvent) {
        let Some(process) = &mut self.process else { return };
        let changes = match state {
            Some(mut state) => {
                self.bug_injector.iter_mut().for_each(|bug_injector| bug_injector.see(&mut state));
                process.index.apply_model_object(state, &uid, version)
            }
            None => process.index.remove(&object, Some(&uid)),
        };
        process.observe_changes(changes, self.clock.now);
    }

    /// `json` is `None` once the object is gone.
    pub(crate) fn apply_json_to_index(&mut self, object: &ObjectRef, json: Option<&str>) {
        let Some(process) = &mut self.process else { return };
        let changes = match json {
            Some(json) => process.index.apply_json(object.kind, dovetail_kwok::CLASS_KIND, json),
            None => process.index.remove(object, None),
        };
        process.observe_changes(changes, self.clock.now);
    }

    pub(crate) fn step(&mut self) {
        let now = self.clock.now;
        let Some(Process { reconciler: Some(reconciler), index, clock_skew, step_at, process_id, .. }) =
            &mut self.process
        else {
            return;
        };
        let (mut step, process_id) = (reconciler.step(index.cluster(), now + *clock_skew), *process_id);
        debug_assert!(step.wake_at.is_none_or(|due| due > now + *clock_skew), "the controller would never sleep");
        *step_at = step.wake_at.map(|due| (due - *clock_skew).max(now + STEP_DEBOUNCE));
        self.bug_injector.iter_mut().for_each(|bug_injector| bug_injector.send(index.cluster(), &mut step.requests));
        step.decisions.iter().for_each(|decision| self.recorder.record_decision(decision, now));
        if self.log.is_on {
            self.log.decisions.extend(step.decisions.into_iter().map(|decision| (now, decision)));
        }
        step.acknowledged.iter().for_each(|receipt| drop(self.cloud.queue.remove(receipt)));
        step.computations
            .into_iter()
            .for_each(|computation| self.clock.after(millis(50), Task::Compute(process_id, Box::new(computation))));
        self.send(process_id, step.requests);
    }
}
