//! CapacityBuffers, and how many pods they come to.

use std::sync::Arc;

use dovetail_api::{CapacityBuffer, CapacityBufferSpec, CapacityBufferStatus};
use dovetail_model::{
    Buffer, BufferDemand, BufferStatus, Kind, Labels, ObjectId, ObjectRef, SchedulingSpec, Unresolved,
};

use super::common::{amounts, conditions, list, meta, text};
use crate::object::namespaced_id;
use crate::problem::{Problem, Result};

/// The pods of a PodTemplate or a workload.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Shape {
    pub(crate) labels: Arc<Labels>,
    pub(crate) needs: Arc<SchedulingSpec>,
    pub(crate) problem: Option<Problem>,
    /// A PodTemplate has none.
    pub(crate) replicas: Option<i32>,
    pub(crate) generation: i64,
}

/// `shape` is that of the object that [`referent`] names, if it exists.
pub(crate) fn buffer(written: &CapacityBuffer, shape: Option<&Shape>) -> Buffer {
    let strategy = written.spec.provisioning_strategy.as_deref().unwrap_or(CapacityBufferSpec::ACTIVE_CAPACITY);
    Buffer {
        id: namespaced_id(&written.metadata),
        meta: meta(&written.metadata),
        strategy: strategy.into(),
        demand: demand(written, shape),
        status: written.status.as_ref().map(status).unwrap_or_default(),
    }
}

/// The object that gives the buffer's pods their shape.
pub(crate) fn referent(written: &CapacityBuffer) -> Result<ObjectRef> {
    let (kind, name) = match (&written.spec.pod_template_ref, &written.spec.scalable_ref) {
        (Some(template), _) => (Kind::PodTemplate, &template.name),
        (None, Some(workload)) => {
            let group = text(&workload.api_group);
            if !matches!(group, "" | "apps") {
                return Err(Problem::new("spec.scalableRef.apiGroup", format_args!("{group:?} is not apps")));
            }
            let kind = match workload.kind.as_str() {
                "Deployment" => Kind::Deployment,
                "StatefulSet" => Kind::StatefulSet,
                "ReplicaSet" => Kind::ReplicaSet,
                other => {
                    let kinds = "Deployment, StatefulSet and ReplicaSet";
                    return Err(Problem::not_one_of("spec.scalableRef.kind", other, kinds));
                }
            };
            (kind, &workload.name)
        }
        (None, None) => return Err(Problem::new("spec", "it has neither a podTemplateRef nor a scalableRef")),
    };
    Ok(ObjectRef { kind, id: ObjectId::new(namespaced_id(&written.metadata).namespace, name) })
}

/// The field that keeps the buffer from working whatever else exists, and the cause.
pub fn buffer_fault(written: &CapacityBuffer) -> Option<(String, String)> {
    let problem = referent(written).err().or_else(|| amounts("spec.limits", &written.spec.limits).err())?;
    Some((problem.field, problem.cause))
}

fn demand(written: &CapacityBuffer, shape: Option<&Shape>) -> std::result::Result<BufferDemand, Unresolved> {
    let failed = |problem: Problem| Unresolved { reason: "ResolutionFailed", message: problem.to_string() };
    let referent = referent(written).map_err(failed)?;
    let is_template = referent.kind == Kind::PodTemplate;
    let (field, reason) = match is_template {
        true => ("spec.podTemplateRef", "PodTemplateNotFound"),
        false => ("spec.scalableRef", "ScalableRefNotFound"),
    };
    let shape = shape.ok_or_else(|| Unresolved { reason, message: format!("{field}: {referent} does not exist") })?;
    if let Some(problem) = &shape.problem {
        return Err(failed(Problem::new(field, format_args!("{referent} cannot be read: {problem}"))));
    }
    Ok(BufferDemand {
        labels: shape.labels.clone(),
        needs: shape.needs.clone(),
        replicas: replicas(&written.spec, shape).map_err(failed)?,
        template: is_template.then_some((referent.id.name, shape.generation)),
    })
}

fn replicas(spec: &CapacityBufferSpec, shape: &Shape) -> Result<u32> {
    let natural = |number: i32| u64::try_from(number).unwrap_or(0);
    let share = spec.percentage.zip(shape.replicas).map(|(percent, of)| (natural(percent) * natural(of)).div_ceil(100));
    let asked = spec.replicas.map(natural).max(share);
    let fitting = amounts("spec.limits", &spec.limits)?
        .into_iter()
        .filter_map(|(resource, limit)| limit.checked_div(shape.needs.requests.get(resource)))
        .map(i64::unsigned_abs);
    Ok(asked.into_iter().chain(fitting).min().unwrap_or(0).min(natural(i32::MAX)) as u32)
}

fn status(written: &CapacityBufferStatus) -> BufferStatus {
    let template = written.pod_template_ref.as_ref();
    BufferStatus {
        conditions: conditions(list(&written.conditions)),
        replicas: written.replicas.and_then(|replicas| replicas.try_into().ok()),
        template: template.map(|each| ((&each.name).into(), written.pod_template_generation.unwrap_or_default())),
        strategy: written.provisioning_strategy.clone(),
    }
}
