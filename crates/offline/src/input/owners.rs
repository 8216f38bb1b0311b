//! The controllers of pods that the input lacks, and what is assumed in their place.

use std::collections::BTreeSet;

use dovetail_model::{Cluster, ObjectId, counted};

/// As sentences. There are none if the input has no node that could be removed.
pub(super) fn assumptions(cluster: &Cluster) -> Vec<String> {
    if cluster.claims().is_empty() {
        return Vec::new();
    }
    let jobs = cluster.one_bound_pod_per_owner().filter_map(|pod| pod.owner_of_kind("Job"));
    let jobs = jobs.filter(|job| !cluster.workloads.jobs.contains_key(job)).collect();
    let replica_sets = some("ReplicaSet", &cluster.replica_sets_without_deployment()).map(|which| {
        format!("The input lacks the Deployment of {which}, so one with Kubernetes' defaults is assumed.")
    });
    let jobs = some("Job", &jobs).map(|which| format!("The input lacks {which}, so 6 retries are assumed."));
    replica_sets.into_iter().chain(jobs).collect()
}

fn some(kind: &str, objects: &BTreeSet<ObjectId>) -> Option<String> {
    let first = objects.first()?;
    Some(match objects.len() {
        1 => format!("{kind} {first}"),
        count => format!("{}, such as {first}", counted(count, kind)),
    })
}
