//! Follows each pod whose successor was started first, until the pod is evicted or given back to its ReplicaSet.
//!
//! The pod holds all of the state, so this is also how a restart resumes.

use dovetail_model::{Cause, FailedStarts, Halt, HaltReason, KeepReason, ObjectId, Pod, WorkloadHold};
use dovetail_planner::timing::whole_seconds;
use dovetail_planner::{Pacer, PodStep, Progress, drift};

use super::DisruptionExecutor;
use super::operation::Source;
use crate::decision::DecisionKind;
use crate::request::Request;
use crate::runtime::Context;
use crate::timing::QUICK_POLL;

impl DisruptionExecutor {
    pub(super) fn follow_reparented_pods(&mut self, cx: &mut Context<'_>) {
        let cluster = cx.cluster;
        let mut pods = cluster.reparented_pods().filter(|pod| pod.deleting.is_none()).peekable();
        if pods.peek().is_none() {
            return;
        }
        let pacing = cx.pacing();
        let pacer = Pacer::new(cluster, &pacing, cx.now);
        for (pod, record) in pods.filter_map(|pod| Some((pod, pod.reparented.as_ref()?))) {
            let machine = cluster.machine_of_pod(pod);
            let is_source = |source: &Source| source.is_admitted() && machine.is_some_and(|it| it.id() == source.id());
            let must_leave = machine.is_some_and(|it| it.is_deleting()) || self.move_sources().any(is_source);
            let mut failed_starts = pod.failed_starts;
            match pacer.progress(pod, record) {
                Progress::Starting if must_leave => continue,
                Progress::Available if must_leave && cx.move_pod(pod, PodStep::Evict).is_ok() => continue,
                Progress::Failed(successor) => {
                    let count = failed_starts.map_or(1, |earlier| earlier.count.saturating_add(1));
                    failed_starts = Some(FailedStarts { count, last: whole_seconds(cx.now) });
                    self.start_failed(cx, pod, successor);
                }
                _ => {}
            }
            cx.send(Request::RestoreOwner { pod: pod.id.clone(), uid: pod.uid.clone(), failed_starts });
        }
        cx.requeue_after(QUICK_POLL);
    }

    fn start_failed(&mut self, cx: &mut Context<'_>, pod: &Pod, successor: Option<ObjectId>) {
        let cluster = cx.cluster;
        cx.emit_once(pod, DecisionKind::SuccessorNotReady(successor.clone()));
        let Some(claim) = cluster.machine_of_pod(pod).and_then(|machine| machine.claim) else { return };
        let host = successor.as_ref().and_then(|id| cluster.machine_of_pod(cluster.pods().get(id)?));
        let is_of_new_revision = host.is_some_and(|it| it.pool() == claim.pool() && drift::recorded(&it).is_none());
        let why = match successor {
            Some(successor) => KeepReason::Workload(WorkloadHold::SuccessorNotReady { pod: pod.id.clone(), successor }),
            None => KeepReason::SuccessorMissing(pod.id.clone()),
        };
        if let Some(pool) = claim.pool().filter(|_| is_of_new_revision && self.cause_of(claim) == Some(Cause::Drifted))
        {
            self.rollouts.node_failed(
                cluster,
                pool,
                Halt { reason: HaltReason::PodsNotReady, evidence: why.to_string() },
            );
        }
        self.release(cx, &claim.meta.name, why);
    }
}
