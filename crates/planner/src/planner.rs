use std::cell::OnceCell;

use dovetail_model::{Change, Cluster, Daemon, Kind, SignedDuration, Timestamp};

use crate::agenda::{Agenda, Task};
use crate::context::Context;
use crate::index::Index;
use crate::memory::Memory;
use crate::outbox::Outbox;
use crate::{
    Computation, Decision, Input, Request, Settings, changes, garbage, interruption, lifecycle, replicas, replies,
};

/// What to do now.
#[derive(Debug, Default)]
pub struct Step {
    /// Most urgent first. They may run side by side.
    pub writes: Vec<Request>,
    pub decisions: Vec<Decision>,
    pub jobs: Vec<Computation>,
    /// The receipts of the interruptions whose consequences are now on the cluster's objects.
    pub acknowledged: Vec<u64>,
    /// When to step again if no event comes first.
    pub wake_at: Option<Timestamp>,
}

/// Its first step reads the whole cluster, which must be complete by then. Events before that are not needed.
#[derive(Debug)]
pub struct Reconciler {
    settings: Settings,
    has_started: bool,
    index: Index,
    agenda: Agenda,
    outbox: Outbox,
    decisions: Vec<Decision>,
    jobs: Vec<Computation>,
    memory: Memory,
}

impl Reconciler {
    /// Events that come this close together should share one step.
    pub const GATHERING: SignedDuration = SignedDuration::from_millis(15);
    /// How long to hold steps after a watch is back. It has yet to deliver what it missed, or to learn that it must
    /// list again.
    pub const CATCHING_UP: SignedDuration = SignedDuration::from_secs(1);

    /// `seed` names new claims, so each run of the controller needs a fresh one.
    pub fn new(settings: Settings, seed: u64) -> Self {
        Self {
            settings,
            has_started: false,
            index: Index::default(),
            agenda: Agenda::default(),
            outbox: Outbox::default(),
            decisions: Vec::new(),
            jobs: Vec::new(),
            memory: Memory::new(seed),
        }
    }

    /// Call it for every event, in order, each right after the cluster has taken that event in.
    ///
    /// That includes the change that the reply to a write makes, before that write's [`Input::Finished`].
    pub fn observe(&mut self, cluster: &Cluster, event: Input, now: Timestamp) {
        if !self.has_started {
            return;
        }
        if let Input::Changed(change) = &event {
            self.update_index(cluster, change);
        }
        let daemons = OnceCell::new();
        let (cx, memory) = &mut self.context(cluster, &daemons, now);
        match event {
            Input::Changed(change) => react(cx, memory, change),
            Input::Interrupted { interruption, receipt } => interruption::arrived(cx, memory, &interruption, receipt),
            Input::Answered(answer) => memory.mover.answered(cx, answer),
            Input::Finished { write, outcome } => replies::finished(cx, memory, write, outcome),
        }
    }

    pub fn step(&mut self, cluster: &Cluster, now: Timestamp) -> Step {
        let is_first = !std::mem::replace(&mut self.has_started, true);
        if is_first {
            self.index = Index::of(cluster);
        }
        let daemons = OnceCell::new();
        let (cx, memory) = &mut self.context(cluster, &daemons, now);
        if is_first {
            changes::start(cx, memory);
        }
        while let Some(task) = next_task(cx) {
            cx.task = task.clone();
            match task {
                Task::Machine(id) => lifecycle::reconcile(cx, memory, &id),
                Task::Create(claim) => memory.provisioner.create(cx, &claim),
                Task::Provision => {
                    memory.provisioner.run(cx, &memory.mover, &memory.machines);
                    if std::mem::take(&mut memory.provisioner.buffers.are_moved) {
                        memory.mover.changed(cx);
                    }
                }
                Task::Scale(pool) => replicas::reconcile(cx, memory, &pool),
                Task::RemoveEmpty(pool) => memory.empties.spend_budget(cx, &pool, &mut memory.mover),
                Task::Consolidate => memory.mover.run(cx, &memory.machines, &mut memory.provisioner, &memory.empties),
                Task::Pool(pool) => memory.pools.reconcile(cx, &pool),
                Task::Class(class) => memory.classes.reconcile(cx, &class),
                Task::Buffers => memory.provisioner.buffers.statuses.write(cx),
                Task::CollectGarbage => garbage::run(cx, memory),
            }
        }
        Step {
            writes: self.outbox.take(),
            decisions: std::mem::take(&mut self.decisions),
            jobs: std::mem::take(&mut self.jobs),
            acknowledged: self.memory.receipts.settle(cluster, now),
            wake_at: self.agenda.next_timer(),
        }
    }

    fn update_index(&mut self, cluster: &Cluster, change: &Change) {
        match change {
            Change::Pod { id, previous } => {
                self.index.pod_changed(previous.as_deref(), cluster.pods().get(id).map(|pod| &**pod));
            }
            Change::Claim { name, previous } => {
                self.index.claim_changed(cluster, previous.as_deref(), cluster.claims().get(name));
            }
            Change::Node { name, previous } => {
                for claim in changes::claims_of(cluster, previous.as_deref(), cluster.nodes().get(name)) {
                    self.index.machine_changed(cluster, claim);
                }
            }
            Change::Other(object) if matches!(object.kind, Kind::NodePool | Kind::NodeClass) => {
                self.index.classes_changed(cluster);
            }
            _ => {}
        }
    }

    fn context<'a>(
        &'a mut self,
        cluster: &'a Cluster,
        daemons: &'a OnceCell<Vec<Daemon>>,
        now: Timestamp,
    ) -> (Context<'a>, &'a mut Memory) {
        let Self { settings, index, agenda, outbox, decisions, jobs, memory, .. } = self;
        (
            Context { cluster, index, settings, now, task: Task::Provision, agenda, outbox, decisions, jobs, daemons },
            memory,
        )
    }
}

fn react(cx: &mut Context<'_>, memory: &mut Memory, change: Change) {
    match change {
        Change::Pod { id, previous } => changes::pod(cx, memory, id, previous.as_deref()),
        Change::Node { name, previous } => changes::node(cx, memory, name, previous.as_deref()),
        Change::Claim { name, previous } => changes::claim(cx, memory, name, previous.as_deref()),
        Change::Other(object) => changes::other(cx, memory, object),
        Change::Catalogs => {
            memory.provisioner.catalogs_changed(cx);
            for pool in cx.cluster.pools.keys() {
                memory.bases.review(cx, pool);
            }
            memory.mover.changed(cx);
        }
    }
}

/// Letting queued writes go can turn up outdated ones, whose tasks then run again.
fn next_task(cx: &mut Context<'_>) -> Option<Task> {
    cx.agenda.next(cx.now).or_else(|| {
        cx.outbox.release(cx.cluster, cx.agenda);
        cx.agenda.next(cx.now)
    })
}
