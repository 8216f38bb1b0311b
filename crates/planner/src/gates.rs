//! Where a new node's gate would do more harm than good, because it keeps out a DaemonSet that is needed.

use dovetail_model::{Cluster, Daemon, Effect, Pod, Taint, keys};

/// A daemon that is allowed on a node that is not ready may be what makes it ready.
pub fn may_start_the_node(daemon: &Daemon, startup_taints: &[Taint]) -> bool {
    let not_ready = Taint::new(keys::NOT_READY_TAINT, "", Effect::NoSchedule);
    startup_taints.iter().chain([&not_ready]).any(|taint| taint.is_tolerated_by(&daemon.needs.tolerations))
}

/// Nothing says which DaemonSet supplies a device or a CSI driver, so any that is shut out might.
pub fn may_depend_on(cluster: &Cluster, pod: &Pod, daemon: &Daemon) -> bool {
    pod.needs.requests.iter().any(|(resource, _)| resource.contains('/'))
        || cluster.storage.attachments_of(pod).next().is_some()
        || pod.needs.affinity.iter().any(|term| term.selector.matches(&*daemon.labels))
}

/// Each DaemonSet that leaves some new nodes of this cluster without a gate, with what follows from that.
pub fn daemons_that_limit_steering(cluster: &Cluster) -> impl Iterator<Item = (&Daemon, String)> {
    let gate = Taint::new(keys::STEERING_TAINT, "", Effect::NoSchedule);
    let shut_out = cluster.daemon_sets.values().filter(move |daemon| !gate.is_tolerated_by(&daemon.needs.tolerations));
    shut_out.filter_map(|daemon| {
        let starts_nodes = cluster.pools.values().any(|pool| may_start_the_node(daemon, &pool.template.startup_taints));
        let mut pods = cluster.pods().values().filter(|pod| pod.is_movable());
        let nodes = match starts_nodes {
            true => "its new nodes".to_owned(),
            false => format!("new nodes for pods such as {}", pods.find(|pod| may_depend_on(cluster, pod, daemon))?.id),
        };
        let effect = format!("so {nodes} get no gate, and other pods can take their room");
        Some((
            daemon,
            format!("it does not tolerate {}, {effect}. Add that toleration, with `Exists`", keys::STEERING_TAINT),
        ))
    })
}
