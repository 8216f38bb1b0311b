//! Pods that no rule can tell apart are solved as one group.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use dovetail_model::{
    Cluster, Daemon, Effect, Name, Pod, SchedulingSpec, Selector, Unplaced, UnschedulableReason, VolumeNeeds,
};
use rustc_hash::FxHashMap;

use crate::preferences::{ActivePreferences, PreferenceSet};
use crate::vector::{Axes, Vector};
use crate::{Interner, Options};

/// A pod to place, and the preferences that have been relaxed for it.
#[derive(Clone, Copy)]
pub(crate) struct PodToPlace<'a> {
    pub(crate) pod: &'a Arc<Pod>,
    pub(crate) relaxed: PreferenceSet,
}

pub(crate) struct Group<'a> {
    /// The group's pods, as indexes into the pods to place.
    pub(crate) members: Vec<usize>,
    /// One of the pods, which represents them all.
    pub(crate) pod: &'a Pod,
    pub(crate) size: Vector,
    pub(crate) volumes: VolumeNeeds<'a>,
    pub(crate) preferences: ActivePreferences<'a>,
}

pub(crate) struct Grouping<'a> {
    pub(crate) axes: Axes<'a>,
    /// Sorted by highest priority, then fewest relaxed preferences, then largest requests.
    pub(crate) groups: Vec<Group<'a>>,
    /// Pods that cannot run on any node, such as those with a missing PersistentVolumeClaim.
    pub(crate) unplaceable: Vec<Unplaced>,
}

pub(crate) fn group<'a>(
    cluster: &'a Cluster,
    daemons: &'a [Daemon],
    pods_to_place: &[PodToPlace<'a>],
    options: &Options,
) -> Grouping<'a> {
    let replicas = replicas(pods_to_place);
    let pods = || replicas.iter().map(|members| &**pods_to_place[members[0]].pod);
    let axes = Axes::of(pods().map(|pod| &pod.needs.requests));
    let selected_keys = selected_keys(cluster, daemons, pods());
    let limited_drivers: BTreeSet<&Name> = match pods().any(|pod| !pod.volume_claims.is_empty()) {
        true => cluster.storage.attach_limits.values().flat_map(|limits| limits.keys()).collect(),
        false => BTreeSet::new(),
    };
    let soft_taints = has_soft_taints(cluster);

    let mut kinds = Interner::default();
    let (mut groups, mut unplaceable) = (Vec::<Group>::new(), Vec::new());
    for members in replicas {
        let PodToPlace { pod, relaxed } = pods_to_place[members[0]];
        let mut volumes = match volume_needs(cluster, pod) {
            Ok(volumes) => volumes,
            Err(reason) => {
                let pods = members.iter().map(|member| pods_to_place[*member].pod.clone()).collect();
                unplaceable.push(Unplaced { pods, reason });
                continue;
            }
        };
        volumes.attachments.retain(|attachment| limited_drivers.contains(attachment.driver));
        volumes.attachments.sort();
        volumes.attachments.dedup();
        let labels: Vec<_> = pod.labels.iter().filter(|(key, _)| selected_keys.contains(key)).collect();
        let storage = (volumes.filters.clone(), volumes.attachments.clone());
        match kinds.insert_full((&pod.needs, &pod.id.namespace, labels, storage, pod.priority, relaxed)) {
            (index, false) => groups[index].members.extend(members),
            (_, true) => {
                let preferences = ActivePreferences::of(&pod.needs, options.preferences, soft_taints, relaxed);
                groups.push(Group { members, pod, size: axes.vector(&pod.needs.requests), volumes, preferences });
            }
        }
    }
    groups.sort_by(|a, b| {
        let rank = |group: &Group| (Reverse(group.pod.priority), pods_to_place[group.members[0]].relaxed.count_ones());
        rank(a).cmp(&rank(b)).then_with(|| b.size.cmp(&a.size))
    });
    Grouping { axes, groups, unplaceable }
}

pub(crate) fn has_soft_taints(cluster: &Cluster) -> bool {
    cluster.pools.values().flat_map(|pool| &pool.template.taints).any(|taint| taint.effect == Effect::PreferNoSchedule)
}

/// Sorts the pods into sets of identical replicas. Replicas share their spec and labels, so comparing pointers is
/// enough.
fn replicas(pods_to_place: &[PodToPlace<'_>]) -> Vec<Vec<usize>> {
    let mut seen = FxHashMap::default();
    let mut replicas: Vec<Vec<usize>> = Vec::new();
    for (index, PodToPlace { pod, relaxed }) in pods_to_place.iter().enumerate() {
        let shared = (Arc::as_ptr(&pod.needs), Arc::as_ptr(&pod.labels));
        let key = (shared, &pod.id.namespace, &pod.volume_claims, &pod.problem, pod.priority, relaxed);
        let set = *seen.entry(key).or_insert(replicas.len());
        if set == replicas.len() {
            replicas.push(Vec::new());
        }
        replicas[set].push(index);
    }
    replicas
}

/// What the pod's volumes require of a node. Fails if the pod cannot run on any node.
pub(crate) fn volume_needs<'a>(cluster: &'a Cluster, pod: &Pod) -> Result<VolumeNeeds<'a>, UnschedulableReason> {
    match &pod.problem {
        Some(problem) => Err(UnschedulableReason::Unreadable(problem.clone())),
        None if pod.needs.uses_dra => Err(UnschedulableReason::UsesDra),
        None => cluster.storage.needs_of(pod).map_err(UnschedulableReason::Volume),
    }
}

/// The label keys that some selector reads. Other labels, such as a StatefulSet pod's index, do not split a group.
fn selected_keys<'a>(
    cluster: &'a Cluster,
    daemons: &'a [Daemon],
    pods: impl Iterator<Item = &'a Pod>,
) -> Interner<&'a Name> {
    let expected = crate::problem::expected_pods(cluster).map(|(_, pod)| &*pod.needs);
    let others = expected.chain(daemons.iter().map(|daemon| &*daemon.needs)).flat_map(|needs| &needs.anti_affinity);
    let repelling = cluster.bound_anti_affinity().map(|(term, _)| term).chain(others).map(|term| &term.selector);
    pods.flat_map(|pod| selectors(&pod.needs))
        .chain(repelling)
        .flat_map(Selector::requirements)
        .map(|requirement| &requirement.key)
        .collect()
}

fn selectors(needs: &SchedulingSpec) -> impl Iterator<Item = &Selector> {
    let SchedulingSpec { spread, affinity, anti_affinity, preferences, .. } = needs;
    let preferred = preferences.affinity.iter().chain(&preferences.anti_affinity).map(|weighted| &weighted.term);
    let terms = affinity.iter().chain(anti_affinity).chain(preferred).map(|term| &term.selector);
    terms.chain(spread.iter().chain(&preferences.spread).map(|spread| &spread.selector))
}
