//! Which parts need to know how a request ended.

use dovetail_model::{Claim, Kind, LaunchError, Name, ObjectId};
use dovetail_planner::timing::{after, whole_seconds};

use super::ReconcilerState;
use crate::decision::{About, DecisionKind};
use crate::request::{Outcome, Request};
use crate::runtime::{Context, Subject};

impl ReconcilerState {
    pub(super) fn finished(&mut self, cx: &mut Context<'_>, request: Request, outcome: Outcome) {
        cx.outbox.finish(&request, &outcome, cx.queue, cx.now);
        report_failure(cx, &request, &outcome);
        match (request, outcome) {
            (Request::CreateClaim { claim, .. }, outcome) => {
                self.provisioner.create_finished(cx, &claim.meta.name, &outcome)
            }
            (Request::SetClassStatus { class, fields: Some(fields), .. }, Outcome::Done) => {
                self.classes.fields_written(cx, &class, fields);
            }
            (Request::ReleaseClass { class }, Outcome::Done) => self.classes.released(&class),
            (Request::Reparent { pod, uid, .. }, outcome) => {
                self.disruptions.eviction_finished(cx, &pod, &uid, &outcome);
                if outcome == Outcome::Done {
                    cx.emit(About::pod(pod, uid), DecisionKind::Reparented);
                }
            }
            (Request::RestoreOwner { pod, uid, .. }, Outcome::Done) => {
                cx.emit(About::pod(pod, uid), DecisionKind::OwnerRestored)
            }
            (Request::SetDeletionCost { .. }, outcome) if outcome != Outcome::Done => {
                self.disruptions.deletion_cost_failed()
            }
            (Request::Evict { pod, uid }, outcome) => self.eviction_finished(cx, pod, uid, outcome),
            (Request::DeletePod { pod, uid, grace_period }, Outcome::Done) => {
                let deadline = whole_seconds(after(cx.now, grace_period));
                cx.emit(About::pod(pod, uid), DecisionKind::DeletedAtDeadline { deadline });
            }
            (request, outcome) => self.machines.finished(cx, &mut self.provisioner, request, outcome),
        }
    }

    fn eviction_finished(&mut self, cx: &mut Context<'_>, pod: ObjectId, uid: Name, outcome: Outcome) {
        self.disruptions.eviction_finished(cx, &pod, &uid, &outcome);
        let machine = cx.cluster.pods().get(&pod).and_then(|pod| cx.cluster.machine_of_pod(pod));
        match (outcome, machine.and_then(|machine| machine.node)) {
            (Outcome::Done, _) => {
                let cause =
                    |claim: &Claim| self.disruptions.cause_of(claim).or_else(|| self.machines.deletion_cause(claim));
                cx.emit(About::pod(pod, uid), DecisionKind::Evicted(machine.and_then(|it| cause(it.claim?))));
            }
            (Outcome::EvictionRefused(message), Some(node)) => {
                cx.emit_once(node, DecisionKind::FailedDraining(format!("pod {pod}: {message}")));
            }
            _ => {}
        }
    }
}

/// Conflicts and the like are routine, and are not reported.
fn report_failure(cx: &mut Context<'_>, request: &Request, outcome: &Outcome) {
    let error = match outcome {
        Outcome::Forbidden(_) if matches!(request, Request::AddTicket { .. }) => return,
        Outcome::Forbidden(error) | Outcome::Failed(error) => error.clone(),
        Outcome::LaunchFailed(LaunchError::OutOfCapacity(_) | LaunchError::NoRoom(_)) => return,
        Outcome::LaunchFailed(error) => error.to_string(),
        _ => return,
    };
    let about = match request.subject() {
        Subject::Object(object) => About::object(cx.cluster, object),
        Subject::InstanceOf(claim) => About::named(cx.cluster, Kind::NodeClaim, &claim),
        Subject::PodsOn(node) => About::named(cx.cluster, Kind::Node, &node),
        Subject::Instance(_) | Subject::Listing => About::nothing(),
    };
    cx.emit(about, DecisionKind::WriteFailed { action: request.action(), error });
}
