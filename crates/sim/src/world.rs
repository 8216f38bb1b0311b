//! The whole simulation, and the loop that runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Name, ObjectId, SignedDuration, Timestamp};
use dovetail_reconciler::Input;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::checks::Checks;
use crate::clock::{Clock, Resync, Task, seconds};
use crate::cloud::Cloud;
use crate::controls::{Interceptor, Log};
use crate::kubernetes::{Controlled, Kubelets};
use crate::process::Process;
use crate::recorder::Recorder;
use crate::server::ApiServer;
use crate::{BugInjector, FaultRates, History, Scenario, Setup};

pub struct World {
    pub(crate) scenario: Scenario,
    /// The definitions now in force.
    pub(crate) setup: Arc<Setup>,
    pub(crate) fault_rates: FaultRates,
    pub(crate) clock: Clock,
    pub(crate) rng: ChaCha8Rng,
    pub(crate) server: ApiServer,
    pub(crate) cloud: Cloud,
    /// `None` between a crash and the restart.
    pub(crate) process: Option<Process>,
    pub(crate) workloads: BTreeMap<ObjectId, Controlled>,
    /// The Nodes that had no claim at the start, and so belong to someone else.
    pub(crate) foreign_nodes: BTreeSet<Name>,
    /// The PodDisruptionBudgets whose status may be out of date.
    pub(crate) stale_pdbs: BTreeSet<ObjectId>,
    /// The node at which the scheduler's next search begins.
    pub(crate) next_search_start: Name,
    /// kube-scheduler refuses the pods of these owners.
    pub(crate) held_owners: BTreeSet<Name>,
    pub(crate) kubelets: Kubelets,
    pub(crate) interceptor: Option<Interceptor>,
    /// The longest that a crashed controller stays down, or a stale watch stays silent.
    pub(crate) longest_fault: SignedDuration,
    pub(crate) log: Log,
    pub(crate) last_write: Timestamp,
    pub(crate) recorder: Recorder,
    pub(crate) checks: Checks,
    pub(crate) bug_injector: Option<Box<dyn BugInjector>>,
}

impl World {
    pub fn new(mut scenario: Scenario) -> Self {
        scenario.settings.cloud.visibility_lag = seconds(60);
        let (start, setup) = (scenario.start, scenario.setup.clone());
        let cluster = setup.index.cluster();
        let foreign = cluster.machines().filter(|machine| machine.claim.is_none());
        let mut world = Self {
            fault_rates: FaultRates::default(),
            clock: Clock::new(start),
            rng: ChaCha8Rng::seed_from_u64(scenario.seed),
            server: ApiServer::new(setup.index.blank_copy().cluster().clone()),
            cloud: Cloud::default(),
            process: None,
            workloads: BTreeMap::new(),
            foreign_nodes: foreign.filter_map(|machine| machine.node_name().cloned()).collect(),
            stale_pdbs: BTreeSet::new(),
            next_search_start: Name::default(),
            held_owners: BTreeSet::new(),
            kubelets: Kubelets::default(),
            interceptor: None,
            longest_fault: SignedDuration::MAX,
            log: Log::default(),
            last_write: start,
            recorder: Recorder::new(start),
            checks: Checks::default(),
            bug_injector: None,
            setup,
            scenario,
        };
        world.populate();
        world
    }

    pub fn inject_bugs(&mut self, bug_injector: Box<dyn BugInjector>) {
        self.bug_injector = Some(bug_injector);
    }

    /// From now on `sink` gets a line for each request and each decision.
    pub fn trace_to(&mut self, sink: fn(&str)) {
        self.recorder.sink = Some(sink);
    }

    /// Runs up to this time from the start.
    pub fn run_until(&mut self, elapsed: SignedDuration) {
        self.run_to(self.scenario.start + elapsed);
    }

    pub fn run_for(&mut self, duration: SignedDuration) {
        self.run_to(self.clock.now + duration);
    }

    /// Runs through the next moment at which anything happens, so that a caller can watch for a condition. If
    /// nothing happens by `limit`, runs up to that and returns false.
    pub fn advance(&mut self, limit: Timestamp) -> bool {
        self.spread_changes();
        let step_at = self.process.as_ref().and_then(Process::next_step);
        let due = self.clock.next_time().into_iter().chain(step_at).min().filter(|due| *due <= limit);
        self.run_to(due.unwrap_or(limit).max(self.clock.now));
        due.is_some()
    }

    /// Shows the API server's latest changes to all who watch it.
    fn spread_changes(&mut self) {
        while let Some((event, previous)) = self.server.changes.pop_front() {
            self.recorder.record_change(&event, previous.as_deref(), self.clock.now);
            self.react(&event, previous.as_deref());
            self.publish(event);
        }
    }

    fn run_to(&mut self, end: Timestamp) {
        loop {
            self.spread_changes();
            let step_at = self.process.as_ref().and_then(Process::next_step).filter(|due| *due <= end);
            match self.clock.next(step_at.unwrap_or(end)) {
                Some(task) => self.run(task),
                None if step_at.is_some() => self.step(),
                None => return,
            }
        }
    }

    pub fn finish(mut self) -> History {
        self.sample();
        self.recorder.close(self.clock.now, self.checks.violations)
    }

    fn run(&mut self, task: Task) {
        match task {
            Task::Resync(resync) => self.resync(resync),
            Task::ScenarioEvent(index) => self.apply(self.scenario.timeline[index].1.clone()),
            Task::FollowCurve(index) => self.follow_curve(index),
            Task::Sample => self.sample(),
            Task::Join(id) => self.join(&id),
            Task::End(id) => self.end_vm(&id),
            Task::Announce(interruption) => {
                let receipt = self.enqueue(interruption);
                self.deliver_interruption(receipt);
            }
            Task::PodStarts(id, uid) => self.start_pod(&id, &uid),
            Task::PodStops(id, uid) => drop(self.stop_pod(&id, &uid, Task::PodStops)),
            Task::PodCompletes(id, uid) => self.complete_pod(&id, &uid),
            Task::Start { is_warm } => self.start_controller(is_warm),
            Task::Watch(connection, event) => self.deliver(connection, *event),
            Task::Request(process_id, request) => self.receive(process_id, *request),
            Task::LoseLease(process_id)
            | Task::DeliverInterruption(process_id, _)
            | Task::Relist(process_id, _)
            | Task::Reply(process_id, _)
            | Task::Compute(process_id, _)
                if !self.is_running(process_id) => {}
            Task::DeliverInterruption(_, receipt) => self.deliver_interruption(receipt),
            Task::LoseLease(_) => self.lose_lease(),
            Task::Relist(_, kind) => self.relist(kind),
            Task::Reply(_, reply) => self.reply(*reply),
            Task::Compute(_, computation) => self.observe(Input::Computed(computation.run())),
        }
    }

    pub(crate) fn observe(&mut self, event: Input) {
        if let Some(process) = &mut self.process {
            process.observe(event, self.clock.now);
        }
    }

    pub(crate) fn resync_nodes(&mut self) {
        for name in self.server.cluster.nodes().keys() {
            self.clock.after(SignedDuration::ZERO, Task::Resync(Resync::Node(name.clone())));
        }
    }
}
