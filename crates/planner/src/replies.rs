//! What is learnt from the way a write ended, beyond what the cluster now shows.

use dovetail_model::{Kind, LaunchError, MachineId, ObjectId, ObjectRef};

use crate::agenda::Task;
use crate::context::Context;
use crate::lifecycle::{launch_finished, memo_of};
use crate::memory::Memory;
use crate::outbox::Subject;
use crate::time::{after, whole_seconds};
use crate::{Cause, Decision, DecisionKind, Outcome, Purpose, Request, garbage};

pub(crate) fn finished(cx: &mut Context<'_>, memory: &mut Memory, write: Request, outcome: Outcome) {
    cx.outbox.finish(&write, &outcome, cx.agenda, cx.now);
    report_failure(cx, &write, &outcome);
    let tell_pod = |cx: &mut Context<'_>, id, uid, what| {
        cx.decisions.push(Decision { object: ObjectRef { kind: Kind::Pod, id }, uid, what });
    };
    if let Request::Evict { pod, uid } = &write {
        memory.mover.eviction_finished(cx, pod, uid, &outcome);
    }
    match (write, outcome) {
        (Request::CreateClaim { claim, .. }, outcome) => {
            memory.provisioner.create_finished(cx, &claim.meta.name, &outcome)
        }
        (Request::Launch { claim, attempt }, outcome) => launch_finished(cx, memory, &claim, attempt, outcome),
        (Request::TagInstance { claim }, Outcome::Done) => {
            if let Some(memo) = memo_of(cx, memory, &claim.meta.name, &claim.meta.uid) {
                memo.is_tagged = true;
            }
        }
        (Request::Terminate { claim, claim_uid: Some(uid), .. }, outcome) => {
            if let Some((memo, claim)) = memo_of(cx, memory, &claim, &uid).zip(cx.cluster.claims().get(&claim)) {
                memo.instance_gone |= memo.attempts.shows_end(cx, claim, &outcome);
            }
        }
        (
            Request::Terminate { claim_uid: None, provider_id: Some(id), .. },
            end @ (Outcome::Terminating | Outcome::Terminated | Outcome::NotFound),
        ) => {
            garbage::terminate_finished(cx, memory, &id, end != Outcome::Terminating);
        }
        (Request::SetClassStatus { class, fields: Some(fields), .. }, Outcome::Done) => {
            memory.classes.fields_written(cx, &class, fields);
        }
        (Request::ReleaseClass { class }, Outcome::Done) => memory.classes.released(&class),
        (Request::ReadPods { node, asked }, Outcome::Done) => {
            let machine = cx.cluster.nodes().get(&node).map(|node| cx.cluster.machine_of_node(node).id());
            if let Some(memo) = machine.and_then(|id| memory.machines.get_mut(&id)) {
                memo.pods_read = Some(asked);
            }
        }
        (Request::ListInstances, Outcome::Instances(instances)) => garbage::listed(cx, memory, instances),
        (Request::AddTicket { pod, uid, claim }, Outcome::Forbidden(error)) => {
            // The test of the UID fails with the same code as a policy's refusal.
            if cx.cluster.pods().get(&pod).is_some_and(|current| current.uid == uid)
                && let Some(memo) = memory.machines.get_mut(&MachineId::Claim(claim.clone()))
                && !std::mem::replace(&mut memo.steering.ticket_refused, true)
            {
                cx.agenda.wake(Task::claim(&claim));
                tell_pod(cx, pod, uid, DecisionKind::TicketRefused(error));
            }
        }
        (Request::Evict { pod, uid }, Outcome::Done) => {
            let why = removal_behind(cx, memory, &pod);
            tell_pod(cx, pod, uid, DecisionKind::Evicted(why));
        }
        (Request::Evict { pod, .. }, Outcome::EvictionRefused(message)) => eviction_refused(cx, memory, &pod, &message),
        (Request::DeletePod { pod, uid, grace_period }, Outcome::Done) => {
            let deadline = whole_seconds(after(cx.now, grace_period));
            tell_pod(cx, pod, uid, DecisionKind::DeletedAtDeadline { deadline });
        }
        _ => {}
    }
}

fn removal_behind(cx: &Context<'_>, memory: &Memory, pod: &ObjectId) -> Option<Cause> {
    let node = cx.cluster.pods().get(pod)?.node.as_ref()?;
    let machine = cx.cluster.machine_of_node(cx.cluster.nodes().get(node)?).id();
    let of_move = memory.mover.purpose_of(&machine).map(Purpose::removal);
    of_move.or_else(|| memory.machines.get(&machine).and_then(|memo| memo.removal.or(memo.deleted_for)))
}

fn eviction_refused(cx: &mut Context<'_>, memory: &mut Memory, pod: &ObjectId, message: &str) {
    let cluster = cx.cluster;
    let Some(node) = cluster.pods().get(pod).and_then(|pod| cluster.nodes().get(pod.node.as_ref()?)) else { return };
    if let Some(memo) = memory.machines.get_mut(&cluster.machine_of_node(node).id()) {
        memo.tell_once(cx, Kind::Node, &node.meta, DecisionKind::FailedDraining(format!("pod {pod}: {message}")));
    }
}

/// Conflicts and the like are routine, and not worth a word.
fn report_failure(cx: &mut Context<'_>, write: &Request, outcome: &Outcome) {
    let error = match outcome {
        Outcome::Forbidden(_) if matches!(write, Request::AddTicket { .. }) => return,
        Outcome::Forbidden(error) | Outcome::Failed(error) => error.clone(),
        Outcome::LaunchFailed(LaunchError::OutOfCapacity(_) | LaunchError::NoRoom(_)) => return,
        Outcome::LaunchFailed(error) => error.to_string(),
        _ => return,
    };
    let what = DecisionKind::WriteFailed { action: write.action(), error };
    cx.decisions.push(match write.subject() {
        Subject::Object(object) => Decision::about_object(cx.cluster, object, what),
        Subject::InstanceOf(claim) => {
            Decision::about_object(cx.cluster, ObjectRef::cluster_scoped(Kind::NodeClaim, claim), what)
        }
        Subject::PodsOn(node) => Decision::about_object(cx.cluster, ObjectRef::cluster_scoped(Kind::Node, node), what),
        Subject::Instance(_) | Subject::Listing => Decision::general(what),
    });
}
