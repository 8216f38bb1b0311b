//! The nodes, new and existing, that a plan's pods go to.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Cluster, MachineId, Name, ObjectId, Plan, Pod, Resources, Target, keys};
use serde::Serialize;

use super::names::{PodName, machine_name};
use crate::output::quantities;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NewNode<'a> {
    pub(crate) name: String,
    pub(crate) pool: &'a str,
    pub(crate) instance_type: &'a str,
    pub(crate) zone: &'a str,
    pub(crate) capacity_type: &'a str,
    pub(crate) fallback_types: &'a [Name],
    pub(crate) price_per_hour: f64,
    #[serde(serialize_with = "quantities")]
    pub(crate) requests: &'a Resources,
    #[serde(serialize_with = "quantities")]
    pub(crate) allocatable: &'a Resources,
    min_values_relaxed: bool,
    /// The unused commitment for which the type was chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) commitment: Option<&'a Name>,
    pub(crate) pods: Vec<PodName<'a>>,
}

#[derive(Debug, Serialize)]
pub(super) struct ExistingNode<'a> {
    pub(super) name: Name,
    pub(super) pods: Vec<PodName<'a>>,
}

impl<'a> NewNode<'a> {
    /// The new nodes of several plans, numbered in one sequence.
    pub(crate) fn all(plans: impl IntoIterator<Item = &'a Plan>) -> Vec<Self> {
        let mut nodes = Vec::new();
        for plan in plans {
            for (index, pods) in plan.pods_by_new_node().iter().enumerate() {
                let node = Self::new(plan, index, pods);
                nodes.push(Self { name: new_node_name(node.pool, nodes.len()), ..node });
            }
        }
        nodes
    }

    pub(crate) fn new(plan: &'a Plan, index: usize, pods: &[&'a Arc<Pod>]) -> Self {
        let node = &plan.new_nodes[index];
        let label = |key| node.market.get(key).map_or("", Name::as_str);
        let mut pods: Vec<_> = pods.iter().map(|pod| PodName(&pod.id)).collect();
        pods.sort();
        Self {
            name: new_node_name(&node.pool, index),
            pool: &node.pool,
            instance_type: node.instance_types.first().map_or("", Name::as_str),
            zone: label(keys::ZONE),
            capacity_type: label(keys::CAPACITY_TYPE),
            fallback_types: node.instance_types.get(1..).unwrap_or_default(),
            price_per_hour: node.price.per_hour(),
            requests: &node.requests,
            allocatable: &node.allocatable,
            min_values_relaxed: node.min_values_relaxed,
            commitment: node.annotations.get(keys::COMMITMENT),
            pods,
        }
    }
}

/// The types of new nodes, in words.
pub(crate) fn launches<'a>(nodes: impl IntoIterator<Item = &'a dovetail_model::NewNode>) -> String {
    let mut types = BTreeMap::<_, usize>::new();
    nodes.into_iter().filter_map(|node| node.instance_types.first()).for_each(|it| *types.entry(it).or_default() += 1);
    match types.len() {
        0 => "nothing".to_owned(),
        1 | 2 => types.iter().map(|(name, count)| format!("{count} × {name}")).collect::<Vec<_>>().join(", "),
        _ => format!("{} nodes of {} types", types.values().sum::<usize>(), types.len()),
    }
}

fn new_node_name(pool: &str, index: usize) -> String {
    format!("{pool}-new-{}", index + 1)
}

/// Pods that an earlier plan put on a claim in flight arrive there too.
pub(super) fn existing_nodes<'a>(
    cluster: &'a Cluster,
    plans: impl IntoIterator<Item = &'a Plan>,
) -> Vec<ExistingNode<'a>> {
    let mut targets: BTreeMap<&ObjectId, MachineId> = BTreeMap::new();
    for claim in cluster.claims().values().filter(|claim| claim.meta.deleting.is_none()) {
        let target = MachineId::Claim(claim.meta.name.clone());
        targets.extend(cluster.planned_pods(claim).map(|pod| (&pod.id, target.clone())));
    }
    for placement in plans.into_iter().flat_map(|plan| &plan.placements) {
        match &placement.target {
            Target::Existing(id) => targets.insert(&placement.pod.id, id.clone()),
            Target::New(_) => targets.remove(&placement.pod.id),
        };
    }
    let mut arrivals: BTreeMap<Name, Vec<PodName<'_>>> = BTreeMap::new();
    for (pod, target) in targets {
        arrivals.entry(machine_name(cluster, &target)).or_default().push(PodName(pod));
    }
    arrivals.into_iter().map(|(name, pods)| ExistingNode { name, pods }).collect()
}
