//! A cluster as files or a snapshot define it.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Name, ObjectId, Owner, Phase, Pod};
use dovetail_state::{Index, PdbSpec};

pub(crate) const TEMPLATE_HASH: &str = "pod-template-hash";
/// Stands between a workload's name and the number of a later ReplicaSet. No real name has it.
const REVISION_MARK: char = '#';

#[derive(Debug)]
pub struct Setup {
    /// With its catalogs.
    pub index: Index,
    /// By the pods' owner.
    pub workloads: BTreeMap<ObjectId, Workload>,
    pub pdb_specs: BTreeMap<ObjectId, PdbSpec>,
}

/// What a controller of pods is taken to want: what it has.
#[derive(Debug, Clone, PartialEq)]
pub struct Workload {
    /// What a user calls it, which for a ReplicaSet is its Deployment.
    pub title: ObjectId,
    pub kind: WorkloadKind,
    /// Its newest pod.
    pub template: Arc<Pod>,
    pub replicas: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WorkloadKind {
    /// Pods are interchangeable.
    ReplicaSet,
    /// Each pod comes back under its name, with its volumes.
    StatefulSet,
    /// Like a ReplicaSet, but a load curve scales it only if the curve names it.
    Job,
}

impl Workload {
    /// The kind of the pods' controller.
    pub(crate) fn owner_kind(&self) -> &str {
        match self.kind {
            WorkloadKind::StatefulSet => "StatefulSet",
            WorkloadKind::Job => "Job",
            WorkloadKind::ReplicaSet => self.template.owner.as_ref().map_or("ReplicaSet", |owner| &owner.kind),
        }
    }
}

impl Setup {
    pub fn new(index: Index, pdb_specs: BTreeMap<ObjectId, PdbSpec>) -> Self {
        let mut workloads = BTreeMap::<_, Workload>::new();
        let counts = |pod: &&Arc<Pod>| pod.phase != Phase::Finished && pod.is_movable();
        for (pod, id) in index.cluster().pods().values().filter(counts).filter_map(|pod| Some((pod, workload_of(pod)?)))
        {
            let kind = match pod.owner.as_ref().map(|owner| owner.kind.as_str()) {
                Some("StatefulSet") => WorkloadKind::StatefulSet,
                Some("Job") => WorkloadKind::Job,
                _ => WorkloadKind::ReplicaSet,
            };
            let set = pod.owner_of_kind("ReplicaSet").and_then(|id| index.cluster().workloads.replica_sets.get(&id));
            let stem = set
                .and_then(|set| Some(set.deployment.as_ref()?.name.as_str()))
                .or_else(|| id.name.strip_suffix(pod.labels.get(TEMPLATE_HASH)?.as_str())?.strip_suffix('-'));
            let title = ObjectId::new(id.namespace.clone(), stem.unwrap_or(&id.name));
            let workload = workloads.entry(id).or_insert(Workload { title, kind, template: pod.clone(), replicas: 0 });
            workload.replicas += 1;
            if workload.template.created < pod.created {
                workload.template = pod.clone();
            }
        }
        Self { index, workloads, pdb_specs }
    }
}

pub(crate) fn workload_of(pod: &Pod) -> Option<ObjectId> {
    let owner = pod.owner.as_ref().filter(|_| !pod.is_daemon() && !pod.is_static())?;
    Some(ObjectId::new(pod.id.namespace.clone(), workload_name(owner)))
}

pub(crate) fn workload_name(owner: &Owner) -> &str {
    owner.name.split_once(REVISION_MARK).map_or(&owner.name, |(name, _)| name)
}

pub(crate) fn replica_set_name(workload: &Name, revision: u32) -> Name {
    if revision == 0 { workload.clone() } else { format!("{workload}{REVISION_MARK}{revision}").into() }
}
