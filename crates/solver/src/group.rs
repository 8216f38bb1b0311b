//! Pods that no rule can tell apart are solved as one group.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use dovetail_model::{
    Cluster, Daemon, Effect, Name, Pod, SchedulingSpec, Selector, Unplaced, UnschedulableReason, VolumeNeeds,
};
use rustc_hash::FxHashMap;

use crate::vector::{Axes, Vector};
use crate::wishes::{WishSet, Wishes};
use crate::{Interner, Options};

/// A pod to place, and the wishes that it has given up.
#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    pub(crate) pod: &'a Arc<Pod>,
    pub(crate) given_up: WishSet,
}

pub(crate) struct Group<'a> {
    /// Indexes of its applicants.
    pub(crate) members: Vec<usize>,
    /// Any one of them.
    pub(crate) pod: &'a Pod,
    pub(crate) size: Vector,
    pub(crate) volumes: VolumeNeeds<'a>,
    pub(crate) wishes: Wishes<'a>,
}

pub(crate) struct Grouping<'a> {
    pub(crate) axes: Axes<'a>,
    /// By priority; then those that have given up least; then the largest.
    pub(crate) groups: Vec<Group<'a>>,
    /// Pods that no node would help.
    pub(crate) hopeless: Vec<Unplaced>,
}

pub(crate) fn group<'a>(
    cluster: &'a Cluster,
    daemons: &'a [Daemon],
    applicants: &[Applicant<'a>],
    options: &Options,
) -> Grouping<'a> {
    let replicas = replicas(applicants);
    let pods = || replicas.iter().map(|members| &**applicants[members[0]].pod);
    let axes = Axes::of(pods().map(|pod| &pod.needs.requests));
    let selected_keys = selected_keys(cluster, daemons, pods());
    let limited_drivers: BTreeSet<&Name> = match pods().any(|pod| !pod.volume_claims.is_empty()) {
        true => cluster.storage.attach_limits.values().flat_map(|limits| limits.keys()).collect(),
        false => BTreeSet::new(),
    };
    let soft_taints = has_soft_taints(cluster);

    let mut kinds = Interner::default();
    let (mut groups, mut hopeless) = (Vec::<Group>::new(), Vec::new());
    for members in replicas {
        let Applicant { pod, given_up } = applicants[members[0]];
        let mut volumes = match volume_needs(cluster, pod) {
            Ok(volumes) => volumes,
            Err(reason) => {
                let pods = members.iter().map(|member| applicants[*member].pod.clone()).collect();
                hopeless.push(Unplaced { pods, reason });
                continue;
            }
        };
        volumes.attachments.retain(|attachment| limited_drivers.contains(attachment.driver));
        volumes.attachments.sort();
        volumes.attachments.dedup();
        let labels: Vec<_> = pod.labels.iter().filter(|(key, _)| selected_keys.contains(key)).collect();
        let storage = (volumes.filters.clone(), volumes.attachments.clone());
        match kinds.insert_full((&pod.needs, &pod.id.namespace, labels, storage, pod.priority, given_up)) {
            (index, false) => groups[index].members.extend(members),
            (_, true) => {
                let wishes = Wishes::of(&pod.needs, options.preferences, soft_taints, given_up);
                groups.push(Group { members, pod, size: axes.vector(&pod.needs.requests), volumes, wishes });
            }
        }
    }
    groups.sort_by(|a, b| {
        let rank = |group: &Group| (Reverse(group.pod.priority), applicants[group.members[0]].given_up.count_ones());
        rank(a).cmp(&rank(b)).then_with(|| b.size.cmp(&a.size))
    });
    Grouping { axes, groups, hopeless }
}

pub(crate) fn has_soft_taints(cluster: &Cluster) -> bool {
    cluster.pools.values().flat_map(|pool| &pool.template.taints).any(|taint| taint.effect == Effect::PreferNoSchedule)
}

/// The applicants that are plainly the same, found by pointer alone.
fn replicas(applicants: &[Applicant<'_>]) -> Vec<Vec<usize>> {
    let mut seen = FxHashMap::default();
    let mut replicas: Vec<Vec<usize>> = Vec::new();
    for (index, Applicant { pod, given_up }) in applicants.iter().enumerate() {
        let shared = (Arc::as_ptr(&pod.needs), Arc::as_ptr(&pod.labels));
        let key = (shared, &pod.id.namespace, &pod.volume_claims, &pod.problem, pod.priority, given_up);
        let set = *seen.entry(key).or_insert(replicas.len());
        if set == replicas.len() {
            replicas.push(Vec::new());
        }
        replicas[set].push(index);
    }
    replicas
}

/// Fails for a pod that no node would help.
pub(crate) fn volume_needs<'a>(cluster: &'a Cluster, pod: &Pod) -> Result<VolumeNeeds<'a>, UnschedulableReason> {
    match &pod.problem {
        Some(problem) => Err(UnschedulableReason::Unreadable(problem.clone())),
        None if pod.needs.uses_dra => Err(UnschedulableReason::UsesDra),
        None => cluster.storage.needs_of(pod).map_err(UnschedulableReason::Volume),
    }
}

/// The label keys that some rule reads. Others, such as a StatefulSet pod's index, do not split a group.
fn selected_keys<'a>(
    cluster: &'a Cluster,
    daemons: &'a [Daemon],
    pods: impl Iterator<Item = &'a Pod>,
) -> Interner<&'a Name> {
    let expected = crate::problem::expected_pods(cluster).map(|(_, pod)| &*pod.needs);
    let bystanders = expected.chain(daemons.iter().map(|daemon| &*daemon.needs)).flat_map(|needs| &needs.anti_affinity);
    let repelling = cluster.bound_anti_affinity().map(|(term, _)| term).chain(bystanders).map(|term| &term.selector);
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
