//! The Rollout of Argo Rollouts, as it is between two updates.

use std::collections::BTreeMap;

use dovetail_manifest::{Document, Error};
use dovetail_model::ObjectId;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use super::{WithSpec, unknown_in_templates};
use crate::files::workload::{Pods, Workload, WorkloadKind, Workloads};
use crate::object::namespaced_id;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    replicas: Option<usize>,
    #[serde(default)]
    template: PodTemplateSpec,
    workload_ref: Option<WorkloadRef>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadRef {
    kind: String,
    name: String,
    scale_down: Option<String>,
}

/// The pod templates that Rollouts take from other objects, which may come later in the input.
#[derive(Debug, Default)]
pub(in crate::files) struct Rollouts {
    /// By Rollout, each with the place of its `workloadRef`.
    references: BTreeMap<ObjectId, (WorkloadRef, Error)>,
    pub(in crate::files) pod_templates: BTreeMap<ObjectId, PodTemplateSpec>,
}

impl Rollouts {
    /// Returns the fields of its template that Kubernetes does not have.
    pub(in crate::files) fn add(
        &mut self,
        workloads: &mut Workloads,
        metadata: &ObjectMeta,
        document: &Document<'_>,
    ) -> Result<Vec<String>, Error> {
        let WithSpec { spec: Spec { replicas, template, workload_ref } } = document.parse()?;
        let (id, source) = (namespaced_id(metadata), document.source.clone());
        let pods = Pods { template, count: replicas.unwrap_or(1), ..Pods::default() };
        self.references.remove(&id);
        let workload = match workload_ref {
            Some(reference) => {
                self.references.insert(id.clone(), (reference, document.error("spec.workloadRef", "")));
                Workload::unchecked(metadata, pods, source)
            }
            None => Workload::new(metadata, pods, "spec.template", source)
                .map_err(|problem| problem.in_document(document))?,
        };
        workloads.insert((WorkloadKind::Rollout, id), workload);
        Ok(unknown_in_templates::<WithSpec<Spec>>(document))
    }

    /// Gives each Rollout the template that it names. Removes those that name nothing, and returns a warning for each.
    pub(in crate::files) fn resolve(&mut self, workloads: &mut Workloads) -> Vec<Error> {
        let mut missing = Vec::new();
        for (id, (WorkloadRef { kind, name, scale_down }, place)) in std::mem::take(&mut self.references) {
            let named = ObjectId::new(id.namespace.clone(), name);
            let template = match workloads.get_mut(&(WorkloadKind::parse(&kind), named.clone())) {
                Some(workload) => {
                    // By default the Deployment keeps its own replicas, beside those of the Rollout.
                    if matches!(scale_down.as_deref(), Some("onsuccess" | "progressively")) {
                        workload.pods.count = 0;
                    }
                    Some(workload.pods.template.clone())
                }
                None => self.pod_templates.get(&named).filter(|_| kind == "PodTemplate").cloned(),
            };
            let key = (WorkloadKind::Rollout, id);
            match template.zip(workloads.get_mut(&key)) {
                Some((template, rollout)) => rollout.pods.template = template,
                None => {
                    workloads.remove(&key);
                    let cause = format!("{kind} {named} is not in these files, so the plan adds no pods for it");
                    missing.push(Error { cause, ..place });
                }
            }
        }
        missing
    }
}
