//! The cluster with a plan's room taken, and claims that stand in for its new nodes.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Claim, ClaimStatus, Cluster, MachineId, Meta, Name, NewNode, Plan, Pod, Resources, Target, keys};

/// No object's name can begin like this.
const STAND_IN: &str = "<pending>";

/// What stands for a plan's new node once its room is taken.
pub(crate) fn stand_in_id(index: usize) -> MachineId {
    MachineId::Claim(format!("{STAND_IN}{index}").into())
}

pub(crate) fn stand_in_index(machine: &MachineId) -> Option<usize> {
    let MachineId::Claim(name) = machine else { return None };
    name.strip_prefix(STAND_IN)?.parse().ok()
}

/// As the controller leaves it a moment later: pods are nominated to nodes or planned on claims in flight.
/// On an `outdated` machine they are bound, since its replacement would wait for that and then move them.
pub(crate) fn with_room_taken(before: &Cluster, plan: &Plan, outdated: &BTreeSet<MachineId>) -> Cluster {
    let mut cluster = before.clone();
    let mut launched: Vec<_> = plan.new_nodes.iter().zip(0..).map(|(node, at)| stand_in(before, node, at)).collect();
    let mut in_flight = BTreeMap::new();
    for placement in &plan.placements {
        let (pod, machine) = match &placement.target {
            Target::New(index) => {
                launched[*index].planned_pods.push(placement.pod.id.clone());
                continue;
            }
            Target::Existing(id) => (&placement.pod, before.machine(id)),
        };
        if let Some(node) = machine.filter(|it| outdated.contains(&it.id())).and_then(|it| it.node_name()) {
            cluster.insert_pod(Pod { node: Some(node.clone()), unschedulable: false, ..Pod::clone(pod) });
        } else if let Some(node) = machine.and_then(|machine| machine.node_name()) {
            cluster.insert_pod(Pod { node: None, nominated_node: Some(node.clone()), ..Pod::clone(pod) });
        } else if let Some(claim) = machine.and_then(|machine| machine.claim) {
            in_flight.entry(&claim.meta.name).or_insert_with(|| claim.clone()).planned_pods.push(pod.id.clone());
        }
    }
    for claim in launched.into_iter().chain(in_flight.into_values()) {
        cluster.insert_claim(claim);
    }
    cluster
}

/// A launched claim for a planned node, so that it counts against limits and in the rules between pods.
pub(crate) fn stand_in(cluster: &Cluster, node: &NewNode, index: usize) -> Claim {
    let name = Name::from(format!("{STAND_IN}{index}"));
    let catalog = cluster.catalogs.get(&node.pool);
    let types = || node.instance_types.iter().filter_map(|name| catalog?.instance_type(name));
    let mut labels = node.labels.clone();
    labels.extend(types().take(1).flat_map(|first| first.labels.clone()).chain(node.market.as_ref().clone()));
    labels.insert(keys::NODE_POOL.into(), node.pool.clone());
    let mut capacity = Resources::default();
    types().for_each(|each| capacity.raise_to(&each.capacity));
    let allocatable = node.allocatable.clone();
    let mut claim = Claim {
        status: ClaimStatus { provider_id: Some(name.clone()), capacity, allocatable, ..ClaimStatus::default() },
        meta: Meta { name, labels, ..Meta::default() },
        ..Claim::default()
    };
    claim.spec.taints = cluster.pools.get(&node.pool).map(|pool| pool.template.taints.clone()).unwrap_or_default();
    claim
}
