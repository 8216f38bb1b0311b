//! Builds request bodies for the API server from the model's values.

use dovetail_model::{BufferStatus, Claim, ClaimStatus, Conditions, ObjectId, PoolRequirement, PoolStatus, Resources};
use dovetail_model::{SignedDuration, Taint, Timestamp, format_duration, format_quantity, keys};
use dovetail_reconciler::{MetaPatch, Precondition};
use serde_json::{Value, json};

use crate::api::Resource;

pub(super) fn new_claim(Claim { meta, spec, planned_pods, .. }: &Claim, pool: &Precondition) -> Value {
    let mut annotations = json!(meta.annotations);
    annotations[keys::PLANNED_PODS] = pod_list(planned_pods);
    without_nulls(json!({
        "apiVersion": Resource::CLAIM.api_version(),
        "kind": Resource::CLAIM.kind_name,
        "metadata": {
            "name": meta.name,
            "labels": meta.labels,
            "annotations": annotations,
            "finalizers": meta.finalizers,
            "ownerReferences": [owner(Resource::POOL, pool)],
        },
        "spec": {
            "nodeClassRef": {"group": spec.class.group, "kind": spec.class.kind, "name": spec.class.name},
            "requirements": spec.requirements.iter().map(requirement).collect::<Value>(),
            "resources": {"requests": quantities(&spec.requests)},
            "taints": (!spec.taints.is_empty()).then(|| taints(&spec.taints)),
            "startupTaints": (!spec.startup_taints.is_empty()).then(|| taints(&spec.startup_taints)),
            "expireAfter": spec.expire_after.map_or("Never".into(), format_duration),
            "terminationGracePeriod": spec.termination_grace_period.map(format_duration),
        },
    }))
}

/// A merge patch that applies only if the object's `resourceVersion` is unchanged.
pub(super) fn metadata_patch(object: &Precondition, patch: &MetaPatch) -> Value {
    let mut metadata = json!({"resourceVersion": object.version});
    for (field, changes) in [("labels", &patch.labels), ("annotations", &patch.annotations)] {
        if !changes.is_empty() {
            metadata[field] = json!(changes);
        }
    }
    if let Some(finalizers) = &patch.finalizers {
        metadata["finalizers"] = json!(finalizers);
    }
    json!({"metadata": metadata})
}

/// A JSON patch that replaces the status, since a merge patch would keep fields that the new status lacks. It sets the
/// `resourceVersion` so that a stale write gets a 409. A `test` operation would give an unspecific 422.
pub(super) fn status_replacement(object: &Precondition, status: Value) -> Value {
    json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": object.version},
        {"op": "add", "path": "/status", "value": without_nulls(status)},
    ])
}

pub(super) fn claim_status(status: &ClaimStatus) -> Value {
    let unless_empty = |resources: &Resources| resources.iter().next().map(|_| quantities(resources));
    json!({
        "conditions": conditions(&status.conditions),
        "providerID": status.provider_id,
        "nodeName": status.node_name,
        "imageID": status.image_id,
        "capacity": unless_empty(&status.capacity),
        "allocatable": unless_empty(&status.allocatable),
        "lastPodEventTime": status.last_pod_event.map(time),
    })
}

pub(super) fn pool_status(status: &PoolStatus) -> Value {
    let mut resources = quantities(&status.resources);
    // An empty pool shows zeros in kubectl's columns, not blanks.
    for name in [keys::CPU, keys::MEMORY, keys::PODS, keys::EPHEMERAL_STORAGE, keys::NODES] {
        resources[name] = format_quantity(name, status.resources.get(name)).into();
    }
    json!({
        "conditions": conditions(&status.conditions),
        "resources": resources,
        "nodes": status.nodes,
        "nodeClassObservedGeneration": status.class_generation,
    })
}

pub(super) fn buffer_status(status: &BufferStatus) -> Value {
    json!({
        "conditions": conditions(&status.conditions),
        "replicas": status.replicas,
        "podTemplateRef": status.template.as_ref().map(|(name, _)| json!({"name": name})),
        "podTemplateGeneration": status.template.as_ref().map(|(_, generation)| generation),
        "provisioningStrategy": status.strategy,
    })
}

pub(super) fn conditions(conditions: &Conditions) -> Value {
    let each = conditions.0.iter().map(|condition| {
        without_nulls(json!({
            "type": condition.kind,
            "status": condition.status.map_or("Unknown", |status| if status { "True" } else { "False" }),
            "reason": condition.reason,
            "message": condition.message,
            "lastTransitionTime": time(condition.since),
            "observedGeneration": condition.observed_generation,
        }))
    });
    each.collect()
}

pub(super) fn taints(taints: &[Taint]) -> Value {
    let each = taints.iter().map(|taint| {
        without_nulls(json!({
            "key": taint.key,
            "value": (!taint.value.is_empty()).then_some(&taint.value),
            "effect": taint.effect.as_str(),
            "timeAdded": taint.added.map(time),
        }))
    });
    each.collect()
}

pub(super) fn owner(resource: Resource, owner: &Precondition) -> Value {
    json!({
        "apiVersion": resource.api_version(),
        "kind": resource.kind_name,
        "name": owner.name,
        "uid": owner.uid,
        "blockOwnerDeletion": true,
    })
}

/// The value of the planned pods annotation. It is null for no pods, which removes the annotation.
pub(super) fn pod_list(pods: &[ObjectId]) -> Value {
    (!pods.is_empty()).then(|| pods.iter().map(ObjectId::to_string).collect::<Vec<_>>().join(",")).into()
}

pub(super) fn ticket(claim: &str) -> Value {
    json!({"key": keys::STEERING_TAINT, "operator": "Equal", "value": claim, "effect": "NoSchedule"})
}

/// At least one second. A grace period of zero would delete the Pod object while its containers still run.
pub(super) fn grace_seconds(grace_period: SignedDuration) -> i64 {
    grace_period.as_secs().max(1)
}

/// Kubernetes keeps whole seconds.
pub(crate) fn time(timestamp: Timestamp) -> String {
    format!("{timestamp:.0}")
}

fn requirement(PoolRequirement { requirement, min_values }: &PoolRequirement) -> Value {
    without_nulls(json!({
        "key": requirement.key,
        "operator": requirement.operator.as_str(),
        "values": (!requirement.values.is_empty()).then_some(&requirement.values),
        "minValues": min_values,
    }))
}

fn quantities(resources: &Resources) -> Value {
    resources.iter().map(|(name, amount)| (name, format_quantity(name, amount))).collect()
}

fn without_nulls(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(|field| *field = without_nulls(field.take()));
    }
    value
}
