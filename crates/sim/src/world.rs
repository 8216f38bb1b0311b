//! The whole simulation, and the loop that runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Name, ObjectId, SignedDuration, Timestamp};
use dovetail_reconciler::Input;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::agenda::{Agenda, Chore, Task, seconds};
use crate::checks::Checks;
use crate::cloud::Cloud;
use crate::controls::{Interceptor, Log};
use crate::kubernetes::{Controlled, Kubelets};
use crate::ledger::Ledger;
use crate::process::Process;
use crate::server::Server;
use crate::{BugInjector, FaultRates, History, Scenario, Setup};

pub struct World {
    pub(crate) scenario: Scenario,
    /// The definitions now in force.
    pub(crate) setup: Arc<Setup>,
    pub(crate) mishaps: FaultRates,
    pub(crate) agenda: Agenda,
    pub(crate) rng: ChaCha8Rng,
    pub(crate) server: Server,
    pub(crate) cloud: Cloud,
    /// `None` between a crash and the restart.
    pub(crate) process: Option<Process>,
    pub(crate) workloads: BTreeMap<ObjectId, Controlled>,
    /// The Nodes that had no claim at the start, and so belong to someone else.
    pub(crate) foreign_nodes: BTreeSet<Name>,
    /// The PodDisruptionBudgets whose status may be out of date.
    pub(crate) doubted_budgets: BTreeSet<ObjectId>,
    /// The node at which the scheduler's next search begins.
    pub(crate) scheduled_up_to: Name,
    /// kube-scheduler refuses the pods of these owners.
    pub(crate) held_owners: BTreeSet<Name>,
    pub(crate) kubelets: Kubelets,
    pub(crate) interceptor: Option<Interceptor>,
    /// The longest that a crashed controller stays down, or a stale watch stays silent.
    pub(crate) longest_fault: SignedDuration,
    pub(crate) log: Log,
    pub(crate) last_write: Timestamp,
    pub(crate) ledger: Ledger,
    pub(crate) checks: Checks,
    pub(crate) tamper: Option<Box<dyn BugInjector>>,
}

impl World {
    pub fn new(mut scenario: Scenario) -> Self {
        scenario.settings.cloud.visibility_lag = seconds(60);
        let (start, setup) = (scenario.start, scenario.setup.clone());
        let cluster = setup.index.cluster();
        let foreign = cluster.machines().filter(|machine| machine.claim.is_none());
        let mut world = Self {
            mishaps: FaultRates::default(),
            agenda: Agenda::new(start),
            rng: ChaCha8Rng::seed_from_u64(scenario.seed),
            server: Server::new(setup.index.blank_copy().cluster().clone()),
            cloud: Cloud::default(),
            process: None,
            workloads: BTreeMap::new(),
            foreign_nodes: foreign.filter_map(|machine| machine.node_name().cloned()).collect(),
            doubted_budgets: BTreeSet::new(),
            scheduled_up_to: Name::default(),
            held_owners: BTreeSet::new(),
            kubelets: Kubelets::default(),
            interceptor: None,
            longest_fault: SignedDuration::MAX,
            log: Log::default(),
            last_write: start,
            ledger: Ledger::new(start),
            checks: Checks::default(),
            tamper: None,
            setup,
            scenario,
        };
        world.populate();
        world
    }

    pub fn tamper_with(&mut self, tamper: Box<dyn BugInjector>) {
        self.tamper = Some(tamper);
    }

    /// From now on `sink` gets a line for each request and each decision.
    pub fn trace_to(&mut self, sink: fn(&str)) {
        self.ledger.sink = Some(sink);
    }

    /// Runs up to this time from the start.
    pub fn run_until(&mut self, elapsed: SignedDuration) {
        self.run_to(self.scenario.start + elapsed);
    }

    pub fn run_for(&mut self, duration: SignedDuration) {
        self.run_to(self.agenda.now + duration);
    }

    /// Runs through the next moment at which anything happens, so that a caller can watch for a condition. If
    /// nothing happens by `limit`, runs up to that and returns false.
    pub fn advance(&mut self, limit: Timestamp) -> bool {
        self.spread_changes();
        let step_at = self.process.as_ref().and_then(Process::next_step);
        let due = self.agenda.next_time().into_iter().chain(step_at).min().filter(|due| *due <= limit);
        self.run_to(due.unwrap_or(limit).max(self.agenda.now));
        due.is_some()
    }

    /// Shows the API server's latest changes to all who watch it.
    fn spread_changes(&mut self) {
        while let Some((news, previous)) = self.server.changes.pop_front() {
            self.ledger.see(&news, previous.as_deref(), self.agenda.now);
            self.react(&news, previous.as_deref());
            self.publish(news);
        }
    }

    fn run_to(&mut self, end: Timestamp) {
        loop {
            self.spread_changes();
            let step_at = self.process.as_ref().and_then(Process::next_step).filter(|due| *due <= end);
            match self.agenda.next(step_at.unwrap_or(end)) {
                Some(task) => self.run(task),
                None if step_at.is_some() => self.step(),
                None => return,
            }
        }
    }

    pub fn finish(mut self) -> History {
        self.sample();
        self.ledger.close(self.agenda.now, self.checks.violations)
    }

    fn run(&mut self, task: Task) {
        match task {
            Task::Chore(chore) => self.do_chore(chore),
            Task::Happen(index) => self.happen(self.scenario.timeline[index].1.clone()),
            Task::FollowCurve(index) => self.follow_curve(index),
            Task::Sample => self.sample(),
            Task::Join(id) => self.join(&id),
            Task::End(id) => self.end_machine(&id),
            Task::Announce(interruption) => {
                let receipt = self.enqueue(interruption);
                self.deliver_interruption(receipt);
            }
            Task::PodStarts(id, uid) => self.start_pod(&id, &uid),
            Task::PodStops(id, uid) => drop(self.stop_pod(&id, &uid, Task::PodStops)),
            Task::PodCompletes(id, uid) => self.complete_pod(&id, &uid),
            Task::Start { is_warm } => self.start_controller(is_warm),
            Task::Watch(connection, news) => self.deliver(connection, *news),
            Task::Request(life, write) => self.receive(life, *write),
            Task::LoseLease(life)
            | Task::DeliverInterruption(life, _)
            | Task::Relist(life, _)
            | Task::Reply(life, _)
            | Task::Compute(life, _)
                if !self.is_running(life) => {}
            Task::DeliverInterruption(_, receipt) => self.deliver_interruption(receipt),
            Task::LoseLease(_) => self.lose_lease(),
            Task::Relist(_, kind) => self.relist(kind),
            Task::Reply(_, reply) => self.reply(*reply),
            Task::Compute(_, job) => self.tell(Input::Answered(job.run())),
        }
    }

    pub(crate) fn tell(&mut self, event: Input) {
        if let Some(process) = &mut self.process {
            process.observe(event, self.agenda.now);
        }
    }

    pub(crate) fn revisit_nodes(&mut self) {
        for name in self.server.cluster.nodes().keys() {
            self.agenda.after(SignedDuration::ZERO, Task::Chore(Chore::Node(name.clone())));
        }
    }
}
