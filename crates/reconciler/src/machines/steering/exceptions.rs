//! Where a gate would do more harm than good.

use dovetail_model::{Claim, Daemon, Effect, Machine, Pod, Taint, keys};

use crate::runtime::Context;

/// Before this version, each retry of a pod waits out kube-scheduler's back-off, and spread pods need many.
const FIRST_MINOR_WITH_QUICK_RETRIES: u32 = 33;

pub(super) fn apply(cx: &Context<'_>, machine: &Machine<'_>, claim: &Claim, gate: &Taint, pods: &[&Pod]) -> bool {
    let is_slow = cx.cluster.kubernetes_minor.is_some_and(|minor| minor < FIRST_MINOR_WITH_QUICK_RETRIES);
    // A spread that honours taints does not count gated nodes.
    if pods.iter().flat_map(|pod| &pod.needs.spread).any(|spread| is_slow || spread.honors_taints) {
        return true;
    }
    let awaited = cx.cluster.awaited_daemons(machine, cx.daemons());
    let mut shut_out = awaited.into_iter().filter(|daemon| !gate.is_tolerated_by(&daemon.needs.tolerations));
    shut_out.any(|daemon| may_start_the_node(daemon, claim) || pods.iter().any(|pod| may_depend_on(cx, pod, daemon)))
}

/// A daemon that is allowed on a node that is not ready may be what makes it ready.
fn may_start_the_node(daemon: &Daemon, claim: &Claim) -> bool {
    let not_ready = Taint::new(keys::NOT_READY_TAINT, "", Effect::NoSchedule);
    claim.spec.startup_taints.iter().chain([&not_ready]).any(|taint| taint.is_tolerated_by(&daemon.needs.tolerations))
}

/// Nothing says which DaemonSet supplies a device or a CSI driver, so any that is shut out might.
fn may_depend_on(cx: &Context<'_>, pod: &Pod, daemon: &Daemon) -> bool {
    pod.needs.requests.iter().any(|(resource, _)| resource.contains('/'))
        || cx.cluster.storage.attachments_of(pod).next().is_some()
        || pod.needs.affinity.iter().any(|term| term.selector.matches(&*daemon.labels))
}
