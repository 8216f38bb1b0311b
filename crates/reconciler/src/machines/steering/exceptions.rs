//! Where a gate would do more harm than good.

use dovetail_model::{Claim, Machine, Pod, Taint};
use dovetail_planner::{may_depend_on, may_start_the_node};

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
    shut_out.any(|daemon| {
        may_start_the_node(daemon, &claim.spec.startup_taints)
            || pods.iter().any(|pod| may_depend_on(cx.cluster, pod, daemon))
    })
}
