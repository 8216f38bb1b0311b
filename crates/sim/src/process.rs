//! One run of the controller: its index, its reconciler and its watches.

use std::collections::BTreeMap;

use dovetail_model::{Change, Cluster, Kind, ObjectRef, SignedDuration, Timestamp};
use dovetail_reconciler::{Input, Reconciler, Request};
use dovetail_state::{Index, ModelObject};
use rand::RngExt;

use crate::World;
use crate::agenda::{Life, Task, millis, seconds};
use crate::server::News;

const GATHERING: SignedDuration = Reconciler::GATHERING;
const CATCHING_UP: SignedDuration = Reconciler::CATCHING_UP;
pub(crate) const WATCH_LAG: SignedDuration = millis(20);

/// Stands between the controller and the world, to show that the checks notice a bug.
pub trait BugInjector {
    fn see(&mut self, _object: &mut ModelObject) {}

    /// `view` is the cluster as the controller has it.
    fn send(&mut self, _view: &Cluster, _writes: &mut Vec<Request>) {}
}

pub(crate) struct Process {
    pub(crate) index: Index,
    /// `None` while the process is a standby.
    pub(crate) planner: Option<Reconciler>,
    pub(crate) life: Life,
    /// The leader has stopped renewing its Lease, and a standby is about to take over.
    pub(crate) is_doomed: bool,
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
        let may_step = self.planner.is_some() && self.watches.values().all(|watch| !watch.is_down);
        self.step_at.filter(|_| may_step).map(|due| due.max(self.caught_up_at))
    }

    pub(crate) fn observe(&mut self, event: Input, now: Timestamp) {
        if let Some(planner) = &mut self.planner {
            planner.observe(self.index.cluster(), event, now + self.clock_skew);
            self.step_at = Some(self.step_at.map_or(now + GATHERING, |due| due.min(now + GATHERING)));
        }
    }

    pub(crate) fn pass_on(&mut self, changes: Vec<Change>, now: Timestamp) {
        for change in changes {
            self.observe(Input::Changed(change), now);
        }
    }
}

impl World {
    /// A warm start is a standby that takes over, and keeps its index. Every start lists and watches each kind again.
    pub(crate) fn start_controller(&mut self, is_warm: bool) {
        let (now, life) = (self.agenda.now, self.server.next_serial());
        let most = self.mishaps.clock_skew.as_secs();
        let clock_skew = seconds(self.rng.random_range(-most..=most));
        let standby = self.process.take().filter(|_| is_warm);
        let (step_at, caught_up_at) = (Some(now), if standby.is_some() { now + CATCHING_UP } else { now });
        let (index, watches) = (standby.map_or_else(|| self.setup.index.blank_copy(), |it| it.index), BTreeMap::new());
        self.process =
            Some(Process { index, planner: None, life, is_doomed: false, clock_skew, watches, step_at, caught_up_at });
        for kind in ModelObject::KINDS {
            self.list(kind);
        }
        for (object, json) in self.server.unmodelled.clone() {
            self.show_json(&object, Some(&json));
        }
        if let Some(process) = &mut self.process {
            process.planner = Some(Reconciler::new(self.scenario.settings.clone(), self.rng.random()));
        }
        for receipt in self.cloud.queue.keys().copied().collect::<Vec<_>>() {
            self.deliver_interruption_after(CATCHING_UP * 2, receipt);
        }
    }

    /// With no controller running, the message waits for the next one to start.
    pub(crate) fn deliver_interruption_after(&mut self, delay: SignedDuration, receipt: u64) {
        if let Some(process) = &self.process {
            self.agenda.after(delay, Task::DeliverInterruption(process.life, receipt));
        }
    }

    pub(crate) fn deliver_interruption(&mut self, receipt: u64) {
        if let Some(interruption) = self.cloud.queue.get(&receipt).cloned() {
            self.tell(Input::Interrupted { interruption, receipt });
        }
    }

    pub(crate) fn publish(&mut self, news: News) {
        let (now, kind) = (self.agenda.now, news.object.kind);
        let Some(process) = &mut self.process else { return };
        let watch = process.watches.entry(kind).or_default();
        if watch.is_down {
            return;
        }
        if self.rng.random_bool(self.mishaps.broken_watch) {
            *watch = Watch { is_down: true, ..Watch::default() };
            return self.agenda.after(seconds(self.rng.random_range(1..10)), Task::Relist(process.life, kind));
        }
        let lag = if self.rng.random_bool(self.mishaps.stale_watch) {
            seconds(self.rng.random_range(1..30)).min(self.longest_fault)
        } else {
            WATCH_LAG
        };
        watch.busy_until = watch.busy_until.max(now + lag);
        self.agenda.at(watch.busy_until, Task::Watch(watch.connection, Box::new(news)));
    }

    pub(crate) fn deliver(&mut self, connection: u64, news: News) {
        let watch = self.process.as_ref().and_then(|process| process.watches.get(&news.object.kind));
        if watch.is_some_and(|watch| watch.connection == connection) {
            self.show(news);
        }
    }

    pub(crate) fn relist(&mut self, kind: Kind) {
        self.list(kind);
        if let Some(process) = &mut self.process {
            process.caught_up_at = self.agenda.now + CATCHING_UP;
        }
    }

    fn list(&mut self, kind: Kind) {
        let (connection, now) = (self.server.next_serial(), self.agenda.now);
        self.process.iter_mut().for_each(|process| process.index.begin_list(kind));
        for news in self.server.list(kind) {
            let index = self.process.as_mut().map(|process| &mut process.index);
            if index.is_some_and(|index| index.note_listed(&news.object, &news.uid, Some(news.version))) {
                self.show(news);
            }
        }
        let Some(process) = &mut self.process else { return };
        for (object, uid) in process.index.end_list(kind) {
            let changes = process.index.remove(&object, Some(&uid));
            process.pass_on(changes, now);
        }
        process.watches.insert(kind, Watch { connection, ..Watch::default() });
    }

    pub(crate) fn show(&mut self, News { object, uid, version, state }: News) {
        let Some(process) = &mut self.process else { return };
        let changes = match state {
            Some(mut state) => {
                self.tamper.iter_mut().for_each(|tamper| tamper.see(&mut state));
                process.index.apply_model_object(state, &uid, version)
            }
            None => process.index.remove(&object, Some(&uid)),
        };
        process.pass_on(changes, self.agenda.now);
    }

    /// `json` is `None` once the object is gone.
    pub(crate) fn show_json(&mut self, object: &ObjectRef, json: Option<&str>) {
        let Some(process) = &mut self.process else { return };
        let changes = match json {
            Some(json) => process.index.apply_json(object.kind, dovetail_kwok::CLASS_KIND, json),
            None => process.index.remove(object, None),
        };
        process.pass_on(changes, self.agenda.now);
    }

    pub(crate) fn step(&mut self) {
        let now = self.agenda.now;
        let Some(Process { planner: Some(planner), index, clock_skew, step_at, life, .. }) = &mut self.process else {
            return;
        };
        let (mut step, life) = (planner.step(index.cluster(), now + *clock_skew), *life);
        debug_assert!(step.wake_at.is_none_or(|due| due > now + *clock_skew), "the controller would never sleep");
        *step_at = step.wake_at.map(|due| (due - *clock_skew).max(now + GATHERING));
        self.tamper.iter_mut().for_each(|tamper| tamper.send(index.cluster(), &mut step.writes));
        step.decisions.iter().for_each(|decision| self.ledger.note(decision, now));
        if self.log.is_on {
            self.log.decisions.extend(step.decisions.into_iter().map(|decision| (now, decision)));
        }
        step.acknowledged.iter().for_each(|receipt| drop(self.cloud.queue.remove(receipt)));
        step.jobs.into_iter().for_each(|job| self.agenda.after(millis(50), Task::Compute(life, Box::new(job))));
        self.send(life, step.writes);
    }
}
