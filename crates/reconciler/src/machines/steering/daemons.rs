//! Keeping a new node's room for the daemons that come late.
//!
//! A DaemonSet gets its pod only once it tolerates every taint of the node. The write that removes the last one
//! also wakes every pending pod, and those are ahead in the queue. A cordon is the one barrier that every DaemonSet
//! passes and other pods do not.

use dovetail_model::{Daemon, Effect, Machine, Pod, Resources, Taint, Timestamp, first_untolerated, keys};
use dovetail_planner::free_room;
use dovetail_planner::timing::{REGISTRATION_TIMEOUT, after, whole_seconds};

use super::first_usable;
use crate::runtime::{Context, NodeDraft};
use crate::timing::{LONGEST_DAEMON_CORDON, STEERING_POLL, UNTRIED_POD_AGE};

/// Whether the pods that are pending now could, between them, take what a late daemon needs.
pub(super) fn are_at_risk(cx: &Context<'_>, machine: &Machine<'_>) -> bool {
    let late = late_daemons(cx, machine);
    if late.is_empty() {
        return false;
    }
    let room = free_room(cx.cluster, machine);
    let mut demand = Resources::default();
    let mut spare = room.clone();
    for daemon in &late {
        spare -= &daemon.needs.requests;
    }
    let is_needed = |resource: &str| late.iter().any(|daemon| daemon.needs.requests.get(resource) > 0);
    let takes_port = |pod: &Pod| {
        let mut ports = late.iter().flat_map(|daemon| &daemon.needs.host_ports);
        ports.any(|port| pod.needs.host_ports.iter().any(|other| other.clashes_with(port)))
    };
    let could_land = |pod: &Pod| {
        (pod.unschedulable || cx.now < after(pod.created, UNTRIED_POD_AGE))
            && pod.deleting.is_none()
            && !pod.is_daemon()
            && pod.needs.requests.exceeds(&room).is_none()
            && first_untolerated(machine.taints(), &pod.needs.tolerations).is_none()
            && pod.needs.nodes.matches(machine.node_name().map(|name| name.as_str()), machine)
    };
    cx.cluster.unbound_pods().filter(|pod| could_land(pod)).any(|pod| {
        demand += &pod.needs.requests;
        takes_port(pod) || demand.iter().any(|(resource, amount)| amount > spare.get(resource) && is_needed(resource))
    })
}

pub(super) fn are_late(cx: &Context<'_>, machine: &Machine<'_>) -> bool {
    !late_daemons(cx, machine).is_empty()
}

/// The daemons that have yet to come, but for those that no taint of a starting node keeps waiting.
fn late_daemons<'a>(cx: &Context<'a>, machine: &Machine<'_>) -> Vec<&'a Daemon> {
    let barriers = [keys::STEERING_TAINT, keys::NOT_READY_TAINT].map(|key| Taint::new(key, "", Effect::NoSchedule));
    let mut daemons = cx.cluster.awaited_daemons(machine, cx.daemons());
    daemons.retain(|daemon| first_untolerated(&barriers, &daemon.needs.tolerations).is_some());
    daemons
}

/// A cordon that someone else has set stays theirs.
pub(super) fn hold(node: &mut NodeDraft<'_>, now: Timestamp) {
    if !node.seen.cordoned {
        node.wanted.cordoned = true;
        node.wanted.meta.annotations.insert(keys::HELD_FOR_DAEMONS.into(), whole_seconds(now).to_string().into());
    }
}

pub(super) fn review_hold(cx: &mut Context<'_>, machine: &Machine<'_>, node: &mut NodeDraft<'_>) {
    let Some(annotation) = node.seen.meta.annotations.get(keys::HELD_FOR_DAEMONS) else {
        return watch_pending_pods(cx, machine, node);
    };
    let since = annotation.parse().unwrap_or(Timestamp::MIN);
    let deadline = first_usable(machine).map(|usable| after(usable.max(since), LONGEST_DAEMON_CORDON));
    if !node.seen.cordoned || !are_late(cx, machine) || deadline.is_some_and(|time| cx.due_or_requeue(time)) {
        release(node);
    }
}

/// Pods can still arrive between an ungated node's registration and its becoming Ready.
fn watch_pending_pods(cx: &mut Context<'_>, machine: &Machine<'_>, node: &mut NodeDraft<'_>) {
    // A node that is not Ready at the age at which a claim gives up is not about to be.
    let is_booting = first_usable(machine).is_none() && cx.now < after(node.seen.meta.created, REGISTRATION_TIMEOUT);
    if !is_booting || !are_late(cx, machine) {
        return;
    }
    if are_at_risk(cx, machine) {
        hold(node, cx.now);
    } else {
        cx.requeue_after(STEERING_POLL);
    }
}

pub(super) fn release(node: &mut NodeDraft<'_>) {
    if node.wanted.meta.annotations.remove(keys::HELD_FOR_DAEMONS).is_some() {
        node.wanted.cordoned = false;
        // Kubernetes would remove it a moment later, but a plan made in that moment would pass the node over.
        node.untaint(keys::UNSCHEDULABLE_TAINT);
    }
}
