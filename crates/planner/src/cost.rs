//! What a node costs, and what disturbing its pods costs.

use dovetail_model::{Cluster, DisruptionReason, Machine, Pod, Price, Resources};

/// The price of the offering that a managed machine was launched from.
pub fn price_of(cluster: &Cluster, machine: &Machine<'_>) -> Option<Price> {
    let catalog = cluster.catalogs.get(machine.pool()?)?;
    let metas = machine.node.map(|node| &node.meta).into_iter().chain(machine.claim.map(|claim| &claim.meta));
    let offering = metas.filter_map(|meta| catalog.offering_of(&meta.labels)).next()?;
    (!offering.awaits_price).then_some(offering.price)
}

/// The reason whose budgets cover consolidating the machine. A node whose pods all cost nothing counts as empty.
pub fn budget_reason(cluster: &Cluster, machine: &Machine<'_>) -> DisruptionReason {
    if cluster.movable_pods(machine).all(|pod| pod_cost(pod) == 0.0) {
        DisruptionReason::Empty
    } else {
        DisruptionReason::Underutilized
    }
}

/// Karpenter's disruption cost, in which an ordinary pod is 1.
pub(crate) fn pod_cost(pod: &Pod) -> f64 {
    (1.0 + f64::from(pod.deletion_cost) / f64::from(1 << 27) + f64::from(pod.priority) / f64::from(1 << 25))
        .clamp(0.0, 10.0)
}

/// The share of the node's allocatable that pods request, for its scarcest resource.
pub fn fullness(cluster: &Cluster, machine: &Machine<'_>) -> f64 {
    let (requests, room) = (machine.node_name().and_then(|node| cluster.requests_on(node)), machine.allocatable());
    let shares = requests.into_iter().flat_map(|it| it.iter()).map(|(name, used)| used as f64 / room.get(name) as f64);
    shares.fold(0.0, f64::max).min(1.0)
}

/// What the machine has that no pod requests.
pub fn free_room(cluster: &Cluster, machine: &Machine<'_>) -> Resources {
    let mut room = machine.allocatable().into_owned();
    if let Some(requests) = machine.node_name().and_then(|node| cluster.requests_on(node)) {
        room -= requests;
    }
    room
}
