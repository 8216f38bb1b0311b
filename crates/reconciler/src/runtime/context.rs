//! What a task reads, and where it leaves what it decides.

use std::cell::OnceCell;
use std::mem::discriminant;

use dovetail_model::{Cluster, Daemon, KeepReason, Name, Pod, Pool, SignedDuration, Timestamp};
use dovetail_planner::timing::after;
use dovetail_planner::{Options, PacingInputs, PodStep, eviction_blocker};

use super::index::Index;
use super::outbox::Outbox;
use super::reported::Reported;
use super::work_queue::{Task, WorkQueue};
use crate::computation::{Computation, Query};
use crate::decision::{About, Decision, DecisionKind};
use crate::request::{MetaPatch, Request};
use crate::settings::Settings;

/// The part of the reconciler's state that every task shares.
#[derive(Debug, Default)]
pub(crate) struct Runtime {
    pub(crate) index: Index,
    pub(crate) queue: WorkQueue,
    pub(crate) outbox: Outbox,
    pub(crate) reported: Reported,
    pub(crate) decisions: Vec<Decision>,
    pub(crate) computations: Vec<Computation>,
}

pub(crate) struct Context<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) index: &'a Index,
    pub(crate) settings: &'a Settings,
    pub(crate) now: Timestamp,
    /// The task that is running, which timers and finished requests queue again.
    pub(crate) task: Task,
    pub(crate) queue: &'a mut WorkQueue,
    pub(crate) outbox: &'a mut Outbox,
    pub(crate) reported: &'a mut Reported,
    decisions: &'a mut Vec<Decision>,
    computations: &'a mut Vec<Computation>,
    /// Worked out once for a step, if any task asks.
    daemons: &'a OnceCell<Vec<Daemon>>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        runtime: &'a mut Runtime,
        cluster: &'a Cluster,
        settings: &'a Settings,
        daemons: &'a OnceCell<Vec<Daemon>>,
        now: Timestamp,
    ) -> Self {
        let (Runtime { index, queue, outbox, reported, decisions, computations }, task) = (runtime, Task::Provision);
        Self { cluster, index, settings, now, task, queue, outbox, reported, decisions, computations, daemons }
    }

    /// The request may have to wait. The task runs again when it has ended or can be sent, and then decides afresh.
    pub(crate) fn send(&mut self, request: Request) {
        self.outbox.offer(request, &self.task, self.cluster, self.queue, self.now);
    }

    /// Moves a pod off its node. Every eviction is made here, those of moves and those of termination alike.
    pub(crate) fn move_pod(&mut self, pod: &Pod, step: PodStep) -> Result<(), KeepReason> {
        if let Some(blocker) = eviction_blocker(self.cluster, pod, self.now) {
            return Err(KeepReason::Blocked(blocker));
        }
        let (pod, uid) = (pod.id.clone(), pod.uid.clone());
        self.send(match step {
            PodStep::Evict | PodStep::EvictLast(_) => Request::Evict { pod, uid },
            PodStep::Reparent { deployment, record } => Request::Reparent { pod, uid, deployment, record },
            PodStep::Wait(why) => return Err(why),
        });
        Ok(())
    }

    pub(crate) fn pacing(&self) -> PacingInputs {
        PacingInputs {
            departing: self.outbox.departing(self.now).cloned().collect(),
            no_pod_patches: !self.settings.steering,
            refused_in: self.outbox.refused_patches().delayed(self.now).cloned().collect(),
            ..PacingInputs::default()
        }
    }

    pub(crate) fn compute(&mut self, cluster: Cluster, query: Query, options: Options) {
        self.computations.push(Computation { cluster: Box::new(cluster), options, now: self.now, query });
    }

    /// Whether `time` has come. If not, the task is queued for then.
    pub(crate) fn due_or_requeue(&mut self, time: Timestamp) -> bool {
        if self.now < time {
            self.queue.add_at(self.task.clone(), time);
        }
        self.now >= time
    }

    pub(crate) fn requeue_after(&mut self, interval: SignedDuration) {
        self.due_or_requeue(after(self.now, interval));
    }

    pub(crate) fn emit(&mut self, about: impl Into<About>, what: DecisionKind) {
        let About { object, uid } = about.into();
        self.decisions.push(Decision { object, uid, what });
    }

    /// Emits the decision, unless the same one has been reported for the object.
    pub(crate) fn emit_once(&mut self, about: impl Into<About>, what: DecisionKind) {
        let about = about.into();
        if self.reported.add(&about, &what, self.now) {
            self.emit(about, what);
        }
    }

    /// Emits the decision, unless one of its kind has been reported for the object.
    pub(crate) fn emit_first(&mut self, about: impl Into<About>, what: DecisionKind) {
        let about = about.into();
        if self.reported.about(&about.object).all(|(earlier, _)| discriminant(earlier) != discriminant(&what)) {
            self.emit_once(about, what);
        }
    }

    /// Returns whether the pool has this value already. `None` removes the annotation.
    pub(crate) fn annotate_pool(&mut self, pool: &Pool, key: &str, value: Option<Name>) -> bool {
        let is_stored = pool.meta.annotations.get(key) == value.as_ref();
        if !is_stored {
            let meta = MetaPatch { annotations: [(key.into(), value)].into(), ..MetaPatch::default() };
            self.send(Request::PatchPool { pool: (&pool.meta).into(), meta });
        }
        is_stored
    }

    pub(crate) fn daemons(&self) -> &'a [Daemon] {
        self.daemons.get_or_init(|| self.cluster.daemons())
    }
}
