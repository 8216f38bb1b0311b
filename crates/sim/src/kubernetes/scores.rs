//! kube-scheduler's default scores, with its weights. Preferred affinities to other pods are left out.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, Effect, Name, Node, Pod, keys};

/// Returns one score for each node. `siblings` are the nodes of the other pods of the pod's workload.
pub(super) fn of<'a>(
    cluster: &'a Cluster,
    pod: &Pod,
    nodes: &[&Node],
    siblings: impl Iterator<Item = &'a Name>,
) -> Vec<i64> {
    let soft_taints = |node: &&Node| {
        let soft = node.taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
        soft.filter(|taint| !taint.is_tolerated_by(&pod.needs.tolerations)).count() as f64
    };
    let preferred = |node: &&Node| {
        let met = pod
            .needs
            .preferences
            .nodes
            .iter()
            .filter(|it| it.term.first_unmet(Some(&node.meta.name), &node.meta.labels).is_none());
        met.map(|each| f64::from(each.weight)).sum()
    };
    let (soft_taints, preferred) =
        (shares(nodes.iter().map(soft_taints).collect()), shares(nodes.iter().map(preferred).collect()));
    let crowding = crowding(cluster, pod, nodes, siblings);
    let (least, most) = crowding.iter().fold((f64::MAX, 0.0), |(least, most), each| (each.min(least), each.max(most)));
    let score = |(index, node): (usize, &&Node)| {
        let used = cluster.requests_on(&node.meta.name);
        let [cpu, memory] = [keys::CPU, keys::MEMORY].map(|resource| {
            let requested = used.map_or(0, |used| used.get(resource)) + pod.needs.requests.get(resource);
            requested as f64 / node.allocatable.get(resource).max(1) as f64
        });
        let spread = if most > 0.0 { (most + least - crowding[index]) / most } else { 1.0 };
        let (free, balance) = (1.0 - (cpu + memory) / 2.0, 1.0 - (cpu - memory).abs() / 2.0);
        let weighted = [(3, 1.0 - soft_taints[index]), (2, preferred[index]), (2, spread), (1, free), (1, balance)];
        weighted.into_iter().map(|(weight, share)| weight * (share * 100.0) as i64).sum()
    };
    nodes.iter().enumerate().map(score).collect()
}

fn shares(values: Vec<f64>) -> Vec<f64> {
    let most = values.iter().copied().fold(0.0, f64::max);
    values.into_iter().map(|value| if most > 0.0 { value / most } else { 0.0 }).collect()
}

/// A pod with no spread of its own gets the cluster's default ones, over hosts and zones.
fn crowding<'a>(
    cluster: &'a Cluster,
    pod: &Pod,
    nodes: &[&Node],
    siblings: impl Iterator<Item = &'a Name>,
) -> Vec<f64> {
    let mut rules: Vec<_> = pod.needs.preferences.spread.iter().map(|it| (it.key.as_str(), it.max_skew)).collect();
    if rules.is_empty() && pod.needs.spread.is_empty() {
        rules = vec![(keys::HOSTNAME, 3), (keys::ZONE, 5)];
    }
    let mut crowding = vec![0.0; nodes.len()];
    let sibling_nodes: Vec<_> =
        siblings.take_while(|_| !rules.is_empty()).filter_map(|name| cluster.nodes().get(name)).collect();
    for (key, max_skew) in rules {
        let mut counts = BTreeMap::<_, f64>::new();
        sibling_nodes.iter().for_each(|home| *counts.entry(home.meta.labels.get(key)).or_default() += 1.0);
        let domains: Vec<_> = nodes.iter().map(|node| node.meta.labels.get(key)).collect();
        let weight = (domains.iter().collect::<BTreeSet<_>>().len() as f64 + 2.0).ln();
        for (total, domain) in crowding.iter_mut().zip(domains) {
            *total += counts.get(&domain).unwrap_or(&0.0) * weight + f64::from(max_skew) - 1.0;
        }
    }
    crowding.into_iter().map(f64::round).collect()
}
