use std::cell::OnceCell;

use dovetail_model::{Cluster, Daemon, Kind, Meta, Name, Pod, Pool, SignedDuration, Timestamp};
use dovetail_solver::Options;

use crate::agenda::{Agenda, Task};
use crate::index::Index;
use crate::job::Question;
use crate::outbox::Outbox;
use crate::time::after;
use crate::{Computation, Decision, DecisionKind, MetaPatch, Request, Settings};

/// What a task reads, and where it leaves what it decides.
pub(crate) struct Context<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) index: &'a Index,
    pub(crate) settings: &'a Settings,
    pub(crate) now: Timestamp,
    pub(crate) task: Task,
    pub(crate) agenda: &'a mut Agenda,
    pub(crate) outbox: &'a mut Outbox,
    pub(crate) decisions: &'a mut Vec<Decision>,
    pub(crate) jobs: &'a mut Vec<Computation>,
    /// Worked out once for a step, if any task asks.
    pub(crate) daemons: &'a OnceCell<Vec<Daemon>>,
}

impl<'a> Context<'a> {
    /// The write may have to wait. The task runs again when it has ended or can go, and then decides afresh.
    pub(crate) fn send(&mut self, write: Request) {
        self.outbox.offer(write, &self.task, self.cluster, self.agenda, self.now);
    }

    /// Hands out a job on the cluster as it is now.
    pub(crate) fn ask(&mut self, question: Question, options: Options) {
        self.ask_about(self.cluster.clone(), question, options);
    }

    pub(crate) fn ask_about(&mut self, cluster: Cluster, question: Question, options: Options) {
        self.jobs.push(Computation { cluster: Box::new(cluster), options, now: self.now, question });
    }

    /// Whether `time` has come. If not, the task runs again when it does.
    pub(crate) fn reached(&mut self, time: Timestamp) -> bool {
        if self.now < time {
            self.agenda.wake_at(self.task.clone(), time);
        }
        self.now >= time
    }

    /// Runs the task again, to look at what no event announces.
    pub(crate) fn poll(&mut self, interval: SignedDuration) {
        self.reached(after(self.now, interval));
    }

    pub(crate) fn tell(&mut self, kind: Kind, meta: &Meta, what: DecisionKind) {
        self.decisions.push(Decision::about(kind, meta, what));
    }

    pub(crate) fn tell_pod(&mut self, pod: &Pod, what: DecisionKind) {
        self.decisions.push(Decision::about_pod(pod, what));
    }

    /// Returns whether the pool shows that already. `None` removes the annotation.
    pub(crate) fn annotate_pool(&mut self, pool: &Pool, key: &str, value: Option<Name>) -> bool {
        let is_shown = pool.meta.annotations.get(key) == value.as_ref();
        if !is_shown {
            let meta = MetaPatch { annotations: [(key.into(), value)].into(), ..MetaPatch::default() };
            self.send(Request::PatchPool { pool: (&pool.meta).into(), meta });
        }
        is_shown
    }

    pub(crate) fn daemons(&self) -> &'a [Daemon] {
        self.daemons.get_or_init(|| self.cluster.daemons())
    }
}
