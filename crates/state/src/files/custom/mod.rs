//! The workloads of operators. Each object is one or more groups of equal pods.

mod cloud_native_pg;
mod generic;
mod leader_worker_set;
mod prometheus;
mod ray;
pub(super) mod rollout;
mod settings;
mod strimzi;
mod volcano;

use std::collections::{BTreeMap, BTreeSet};

use dovetail_api::VolcanoPodGroup;
use dovetail_manifest::{Document, Error};
use dovetail_model::{Name, ObjectId};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub(super) use strimzi::Kafkas;

use super::Scale;
use super::workload::{Membership, Pods, Workload, WorkloadKind, Workloads};
use crate::object::namespaced_id;

/// What an operator makes of one object.
#[derive(Default)]
pub(super) struct Custom {
    groups: Vec<Group>,
    /// What the names of its pods and of their controllers begin with, if not with its own name.
    stem: Option<String>,
    pub(super) pod_group: Option<VolcanoPodGroup>,
    /// What the groups may lack.
    pub(super) caveat: Option<&'static str>,
    /// The fields of its pod templates that Kubernetes does not have.
    pub(super) unknown_fields: Vec<String>,
}

struct Group {
    /// Follows the stem in the names of the pods. It may be empty.
    name: String,
    /// The path of the pod template.
    field: String,
    /// The labels that tell its pods from those of other groups.
    labels: BTreeMap<String, String>,
    pods: Pods,
}

impl Group {
    fn new(name: &str, field: String, template: PodTemplateSpec, count: usize) -> Self {
        Self {
            name: name.to_owned(),
            field,
            labels: BTreeMap::new(),
            pods: Pods { template, count, ..Pods::default() },
        }
    }

    /// Adds labels that the operator gives the pods.
    fn labelled(mut self, labels: &[(&str, &str)]) -> Self {
        self.labels.extend(labels.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())));
        self.also_labelled(labels)
    }

    /// Adds labels that rules may select, but that some releases of the operator do not give.
    fn also_labelled(mut self, labels: &[(&str, &str)]) -> Self {
        let all = self.pods.template.metadata.get_or_insert_default().labels.get_or_insert_default();
        all.extend(labels.iter().map(|(key, value)| ((*key).to_owned(), (*value).to_owned())));
        self
    }
}

impl Custom {
    /// `None` if no pod template with a count is found in the object.
    pub(super) fn read(document: &Document<'_>, scale: Scale) -> Result<Option<Self>, Error> {
        match (document.group(), document.kind.as_str()) {
            ("ray.io", "RayCluster" | "RayJob" | "RayService") => ray::read(document, scale).map(Some),
            ("leaderworkerset.x-k8s.io", "LeaderWorkerSet") => leader_worker_set::read(document).map(Some),
            ("batch.volcano.sh", "Job") => Ok(volcano::read(document)),
            _ => Ok(generic::read(document)),
        }
    }

    /// `None` unless the object is of an operator that takes settings in place of a pod template.
    pub(super) fn from_settings(document: &Document<'_>, kafkas: &mut Kafkas) -> Option<Result<Self, Error>> {
        let metadata = || document.parse::<WithMetadata>().map(|object| object.metadata);
        Some(match (document.group(), document.kind.as_str()) {
            ("postgresql.cnpg.io", "Cluster") => metadata().and_then(|it| cloud_native_pg::read(document, &it)),
            ("kafka.strimzi.io", "Kafka") => metadata().and_then(|it| kafkas.read_kafka(document, &it)),
            ("kafka.strimzi.io", "KafkaNodePool") => metadata().and_then(|it| kafkas.read_pool(document, &it)),
            ("kafka.strimzi.io", "KafkaBridge" | "KafkaConnect" | "KafkaMirrorMaker2") => {
                strimzi::read_service(document)
            }
            ("monitoring.coreos.com", "Alertmanager" | "Prometheus") => prometheus::read(document),
            _ => return None,
        })
    }

    /// Replaces the groups of an earlier object of the same kind and name.
    pub(super) fn add_to(
        self,
        workloads: &mut Workloads,
        metadata: &ObjectMeta,
        document: &Document<'_>,
    ) -> Result<(), Error> {
        let (kind, id) = (WorkloadKind::Custom(document.kind.as_str().into()), namespaced_id(metadata));
        let stem = self.stem.map_or_else(|| id.name.clone(), Name::from);
        let first = (kind.clone(), ObjectId::new(id.namespace.clone(), stem.clone()));
        let following = workloads.range(first..).take_while(|((other_kind, other), _)| {
            *other_kind == kind && other.namespace == id.namespace && other.name.starts_with(stem.as_str())
        });
        let earlier = following.filter(|(_, it)| it.membership.as_ref().is_some_and(|it| it.object == id.name));
        for key in earlier.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            workloads.remove(&key);
        }
        let is_idle = is_idle(&document.to_value()?);
        for Group { name, field, labels, pods } in self.groups {
            let pods = if is_idle { Pods { count: 0, ..pods } } else { pods };
            let workload = Workload::new(metadata, pods, &field, document.source.clone())
                .map_err(|problem| problem.in_document(document))?;
            let name = if name.is_empty() { stem.clone() } else { Name::from(format!("{stem}-{name}")) };
            let membership = Some(Membership { object: id.name.clone(), stem: stem.clone(), labels });
            workloads
                .insert((kind.clone(), ObjectId::new(id.namespace.clone(), name)), Workload { membership, ..workload });
        }
        Ok(())
    }
}

/// An object's groups cover the pods of the workloads that its operator has made for it.
pub(super) fn remove_children(workloads: &mut Workloads) {
    let objects = workloads.iter().filter_map(|((kind, id), workload)| {
        Some((
            kind.name().to_owned(),
            ObjectId::new(id.namespace.clone(), workload.membership.as_ref()?.object.clone()),
        ))
    });
    let objects: BTreeSet<_> = objects.collect();
    // Strimzi does not mark itself as the controller of its Deployments.
    let namesakes = workloads.iter().filter_map(|((_, id), group)| {
        let (wanted, key) = (&group.membership.as_ref()?.labels, (WorkloadKind::Deployment, id.clone()));
        let labels = workloads.get(&key)?.pods.template.metadata.as_ref()?.labels.as_ref()?;
        (!wanted.is_empty() && wanted.iter().all(|(key, value)| labels.get(key) == Some(value))).then_some(key)
    });
    for key in namesakes.collect::<Vec<_>>() {
        workloads.remove(&key);
    }
    workloads.retain(|_, workload| {
        let parent = workload.parent.as_ref().filter(|(kind, _)| matches!(kind, WorkloadKind::Custom(_)));
        parent.is_none_or(|(kind, id)| !objects.contains(&(kind.name().to_owned(), id.clone())))
    });
}

/// Whether the object is suspended or has ended, in the ways in which batch operators say so.
fn is_idle(object: &Value) -> bool {
    let (spec, status) = (&object["spec"], &object["status"]);
    let is_final = |state: &Value| {
        ["Aborted", "Complete", "Completed", "Failed", "Succeeded", "Terminated"].iter().any(|it| state == it)
    };
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    spec["suspend"] == true
        || spec["runPolicy"]["suspend"] == true
        || is_final(&status["jobDeploymentStatus"])
        || is_final(&status["state"]["phase"])
        || conditions.any(|condition| condition["status"] == "True" && is_final(&condition["type"]))
}

/// A `T` has only the fields that are read, so any other may be unknown to it.
fn unknown_in_templates<T: DeserializeOwned>(document: &Document<'_>) -> Vec<String> {
    let mut fields = document.unknown_fields::<T>();
    fields.retain(|field| ["emplate.spec.", "emplate.metadata."].iter().any(|part| field.contains(part)));
    fields
}

#[derive(serde::Deserialize)]
struct WithSpec<T> {
    spec: T,
}

#[derive(serde::Deserialize)]
pub(super) struct WithMetadata {
    #[serde(default)]
    pub(super) metadata: ObjectMeta,
}
