//! Makes the pods that workloads want and the input does not hold, as their controllers would.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_manifest::Error;
use dovetail_model::{Cluster, Name, ObjectId, Owner, Phase, Pod, VolumeClaim};
use k8s_openapi::api::core::v1 as core;

use super::built_in::mark_unschedulable;
use super::default_class::DefaultClass;
use super::workload::{
    MAX_REPLICAS, Pods, ROLLOUT_HASH, TEMPLATE_HASH, Workload, WorkloadId, WorkloadKind, Workloads, token,
};
use super::{owners, present};
use crate::convert::{self, list};
use crate::problem::Faults;
use crate::{Index, admission};

const MAX_CLAIMS: usize = 2 * MAX_REPLICAS;
const REVISION_HASH: &str = "controller-revision-hash";
const CONTROLLER_UID: &str = "batch.kubernetes.io/controller-uid";

/// The pods that a workload already has in the input.
#[derive(Default)]
struct Present {
    /// How many, by the name of their controller.
    counts: BTreeMap<Name, usize>,
    newest: Option<Arc<Pod>>,
}

pub(super) fn add(
    mut workloads: Workloads,
    default_class: &DefaultClass,
    index: &mut Index,
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    let present = present::by_workload(&index.cluster, &workloads).into_iter();
    let present: BTreeMap<_, _> = present.map(|(id, pods)| (id, Present::of(&pods))).collect();
    for (id, present, workload) in present.iter().filter_map(|(id, it)| Some((id, it, workloads.get(id)?))) {
        for (owner, count) in &present.counts {
            owners::note(&mut index.cluster.workloads, id, &workload.pods, owner, *count);
        }
    }
    subtract_what_exists(&mut workloads, &present);
    check_limits(&workloads)?;
    for (id, workload) in workloads.into_iter().filter(|(_, workload)| workload.pods.count > 0) {
        let runtime_class = workload.pods.template.spec.as_ref().and_then(|spec| spec.runtime_class_name.as_deref());
        if let Some(name) = runtime_class.filter(|name| !index.runtime_classes.contains_key(*name)) {
            let cause = format!("RuntimeClass {name:?} is not in the input, so its overhead and rules are left out");
            warnings.push(error(&id, &workload, cause).to_string());
        }
        let node = workload.pods.template.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
        if let Some(name) = node.filter(|name| !name.is_empty() && !index.cluster.nodes().contains_key(*name)) {
            let cause = format!("its nodeName {name:?} is not a node of the input, so the plan leaves out its pods");
            warnings.push(error(&id, &workload, cause).to_string());
        }
        let present = present.get(&id);
        let sibling = present.and_then(|present| present.newest.as_deref());
        let owner = owners::of_new_pods(&index.cluster.workloads, &id, sibling);
        if let Some(Owner { name, .. }) = &owner {
            let count = workload.pods.count + present.and_then(|present| present.counts.get(name)).unwrap_or(&0);
            owners::note(&mut index.cluster.workloads, &id, &workload.pods, name, count);
        }
        Replicas::new(id, workload.pods, owner, sibling, default_class, index).add_to(&mut index.cluster);
    }
    Ok(())
}

impl Present {
    fn of(pods: &[Arc<Pod>]) -> Self {
        let mut present = Self::default();
        for (pod, owner) in pods.iter().filter_map(|pod| Some((pod, pod.owner.as_ref()?))) {
            // A ReplicaSet does not count a reparented pod.
            *present.counts.entry(owner.name.clone()).or_default() += usize::from(pod.reparented.is_none());
            if present.newest.as_ref().is_none_or(|newest| newest.created < pod.created) {
                present.newest = Some(pod.clone());
            }
        }
        present
    }
}

fn subtract_what_exists(workloads: &mut Workloads, present: &BTreeMap<WorkloadId, Present>) {
    // A Deployment's or Rollout's pods cover those of its ReplicaSets, and a running Job's cover those of its CronJob.
    let spoken_for: Vec<_> = (workloads.iter())
        .filter_map(|(id, workload)| {
            match workload.parent.as_ref().filter(|parent| workloads.contains_key(parent))? {
                (kind, _) if kind.has_replica_sets() => Some(id.clone()),
                parent @ (WorkloadKind::CronJob, _) if workload.pods.count > 0 => Some(parent.clone()),
                _ => None,
            }
        })
        .collect();
    for id in spoken_for {
        workloads.remove(&id);
    }
    // A StatefulSet's pods are told by their names instead.
    for (id, present) in present.iter().filter(|((kind, _), _)| *kind != WorkloadKind::StatefulSet) {
        if let Some(workload) = workloads.get_mut(id) {
            workload.pods.count = workload.pods.count.saturating_sub(present.counts.values().sum());
        }
    }
}

fn check_limits(workloads: &Workloads) -> Result<(), Error> {
    let (mut pods, mut claims) = (0_usize, 0_usize);
    for (id, workload) in workloads {
        let Pods { count, template, claim_templates, .. } = &workload.pods;
        let volumes = template.spec.as_ref().map_or(0, |spec| convert::volume_claims(spec, "").len());
        pods = pods.saturating_add(*count);
        claims = claims.saturating_add(count.saturating_mul(claim_templates.len() + volumes));
        if pods > MAX_REPLICAS || claims > MAX_CLAIMS {
            let cause = format!("the workloads together pass the limit of {MAX_REPLICAS} pods or {MAX_CLAIMS} volumes");
            return Err(error(id, workload, cause));
        }
    }
    Ok(())
}

fn error((kind, id): &WorkloadId, workload: &Workload, cause: String) -> Error {
    Error { source: workload.source.clone(), object: format!("{} {id}", kind.name()), field: String::new(), cause }
}

/// A template that has been converted once, and the ways in which its pods differ.
struct Replicas {
    kind: WorkloadKind,
    id: ObjectId,
    count: usize,
    first_index: usize,
    model: Pod,
    /// The labels whose value is each pod's name, and its index.
    name_label: Option<Name>,
    index_label: Option<Name>,
    /// Each pod's own claims, with what comes before and after the pod's name in theirs.
    claims: Vec<(String, String, VolumeClaim)>,
}

impl Replicas {
    fn new(
        (kind, id): WorkloadId,
        pods: Pods,
        owner: Option<Owner>,
        sibling: Option<&Pod>,
        default_class: &DefaultClass,
        index: &mut Index,
    ) -> Self {
        let mut pod = admission::from_template(&id, &pods.template);
        pod.metadata.labels.get_or_insert_default().extend(controller_labels(&kind, &id, sibling));
        let spec = pod.spec.get_or_insert_default();
        index.pod_defaults.apply(spec, &id.namespace);
        let claims = take_own_claims(spec, &pods.claim_templates, default_class);
        admission::admit(&mut pod, &index.runtime_classes);
        mark_unschedulable(&mut pod);
        if kind == WorkloadKind::Pod {
            pod.metadata.owner_references = pods.template.metadata.and_then(|metadata| metadata.owner_references);
        }

        let mut model = convert::pod(&pod, &mut index.shared, &mut Faults::default());
        model.owner = owner.or(model.owner);
        index.add_default_spread(&mut model);
        let (name_label, index_label) = match kind {
            WorkloadKind::StatefulSet => {
                (Some("statefulset.kubernetes.io/pod-name"), Some("apps.kubernetes.io/pod-index"))
            }
            _ => (None, pods.indexed.then_some("batch.kubernetes.io/job-completion-index")),
        };
        let (name_label, index_label) = (name_label.map(Name::from), index_label.map(Name::from));
        Self { kind, id, count: pods.count, first_index: pods.first_index, model, name_label, index_label, claims }
    }

    fn add_to(self, cluster: &mut Cluster) {
        // Most workloads have no pod in the input, and one look then shows that all their names are free.
        let first =
            if self.kind == WorkloadKind::Pod { self.id.name.clone() } else { format!("{}-", self.id.name).into() };
        let from_first = cluster.pods().range(ObjectId::new(self.id.namespace.clone(), first.clone())..).next();
        let may_clash =
            from_first.is_some_and(|(id, _)| id.namespace == self.id.namespace && id.name.starts_with(&*first));
        let mut wanted = self.count;
        for number in self.first_index.. {
            if wanted == 0 {
                break;
            }
            let name: Name = match self.kind {
                WorkloadKind::Pod => first.clone(),
                _ => [&first, number.to_string().as_str()].into_iter().collect(),
            };
            let id = ObjectId::new(self.id.namespace.clone(), name);
            let held = may_clash.then(|| cluster.pods().get(&id)).flatten();
            let is_ordinal = self.kind == WorkloadKind::StatefulSet;
            let is_free = held.is_none_or(|pod| is_ordinal && pod.phase == Phase::Finished);
            if is_free {
                self.add_one(id, number, cluster);
            }
            // Any other kind moves on to a name that is free.
            if is_free || is_ordinal || self.kind == WorkloadKind::Pod {
                wanted -= 1;
            }
        }
    }

    fn add_one(&self, id: ObjectId, number: usize, cluster: &mut Cluster) {
        let mut pod = Pod { id, ..self.model.clone() };
        if let Some(index_label) = &self.index_label {
            let labels = Arc::make_mut(&mut pod.labels);
            labels.insert(index_label.clone(), number.to_string().into());
            labels.extend(self.name_label.clone().map(|key| (key, pod.id.name.clone())));
        }
        for (prefix, suffix, claim) in &self.claims {
            let name = Name::from(format!("{prefix}{}{suffix}", pod.id.name));
            let id = ObjectId::new(pod.id.namespace.clone(), name.clone());
            cluster.storage.claims.entry(id).or_insert_with(|| claim.clone());
            pod.volume_claims.push(name);
        }
        cluster.insert_pod(pod);
    }
}

/// Hashes and UIDs are those of the workload's newest pod if there is one, and otherwise made up.
fn controller_labels(kind: &WorkloadKind, id: &ObjectId, sibling: Option<&Pod>) -> Vec<(String, String)> {
    let token = |key: &str| match sibling.and_then(|pod| pod.labels.get(key)) {
        Some(token) => token.to_string(),
        None => token(kind, id),
    };
    let labels = match kind {
        WorkloadKind::Deployment => vec![(TEMPLATE_HASH, token(TEMPLATE_HASH))],
        WorkloadKind::Rollout => vec![(ROLLOUT_HASH, token(ROLLOUT_HASH))],
        WorkloadKind::StatefulSet => vec![(REVISION_HASH, token(REVISION_HASH))],
        WorkloadKind::Job | WorkloadKind::CronJob => vec![
            ("batch.kubernetes.io/job-name", id.name.to_string()),
            ("job-name", id.name.to_string()),
            (CONTROLLER_UID, token(CONTROLLER_UID)),
            ("controller-uid", token(CONTROLLER_UID)),
        ],
        _ => Vec::new(),
    };
    labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// Takes the volumes that differ from pod to pod out of the spec: ephemeral ones, and those of claim templates.
fn take_own_claims(
    spec: &mut core::PodSpec,
    templates: &[core::PersistentVolumeClaim],
    default_class: &DefaultClass,
) -> Vec<(String, String, VolumeClaim)> {
    let admit = |claim: &core::PersistentVolumeClaim| {
        let mut admitted = convert::volume_claim(claim);
        if convert::requested_class(claim).is_none() {
            admitted.class = default_class.name().cloned();
        }
        admitted
    };
    let name_of = |claim: &core::PersistentVolumeClaim| claim.metadata.name.clone().unwrap_or_default();
    let mut claims: Vec<_> =
        templates.iter().map(|claim| (format!("{}-", name_of(claim)), String::new(), admit(claim))).collect();
    let is_replaced = |volume: &core::Volume| templates.iter().any(|claim| name_of(claim) == volume.name);
    for volume in list(&spec.volumes).iter().filter(|volume| !is_replaced(volume)) {
        if let Some(template) = volume.ephemeral.as_ref().and_then(|source| source.volume_claim_template.clone()) {
            let metadata = template.metadata.unwrap_or_default();
            let claim = core::PersistentVolumeClaim { metadata, spec: Some(template.spec), status: None };
            claims.push((
                String::new(),
                format!("-{}", volume.name),
                VolumeClaim { is_exclusive: false, ..admit(&claim) },
            ));
        }
    }
    spec.volumes.get_or_insert_default().retain(|volume| volume.ephemeral.is_none() && !is_replaced(volume));
    claims
}
