//! The patches that change a pod's controller from its ReplicaSet to its Deployment, and back.
//!
//! Each function takes the pod's metadata and gives a merge patch of it. The chart's admission policy admits just these.

use dovetail_model::{FailedStarts, OwnerRef, Reparenting, keys};
use serde_json::{Value, json};

const DEPLOYMENT: &str = "Deployment";
const REPLICA_SET: &str = "ReplicaSet";

/// `None` if the pod is terminating, or the recorded ReplicaSet is not its controller.
pub(super) fn reparent(metadata: &Value, deployment: &OwnerRef, record: &Reparenting) -> Option<Value> {
    let is_recorded = |owner: &Value| owner["kind"] == REPLICA_SET && owner["uid"] == record.replica_set.uid.as_str();
    let owners = replace_controller(metadata, is_recorded, DEPLOYMENT, deployment)?;
    let mut patch = json!({"ownerReferences": owners});
    if metadata["annotations"][keys::OWN_DELETION_COST].is_string() {
        patch["annotations"] = super::deletion_cost::annotations(metadata, None);
    }
    patch["annotations"][keys::REPARENTED] = json!(record.annotation());
    metadata["deletionTimestamp"].is_null().then_some(patch)
}

/// The reference is restored even if the ReplicaSet is gone. The garbage collector then deletes the pod, as it would have.
pub(super) fn restore(metadata: &Value, failed_starts: Option<FailedStarts>) -> Value {
    let failed_starts = failed_starts.map(|failed| failed.annotation());
    let mut patch = json!({"annotations": {keys::REPARENTED: null, keys::FAILED_STARTS: failed_starts}});
    let is_deployment = |owner: &Value| owner["kind"] == DEPLOYMENT;
    if let Some(record) = metadata["annotations"][keys::REPARENTED].as_str().and_then(Reparenting::parse)
        && let Some(owners) = replace_controller(metadata, is_deployment, REPLICA_SET, &record.replica_set)
    {
        patch["ownerReferences"] = owners;
    }
    patch
}

/// All of the pod's owner references with a new controller, or `None` if the present one is not as expected.
///
/// It sets no `blockOwnerDeletion`, which would need a right on the owner where OwnerReferencesPermissionEnforcement is on.
fn replace_controller(
    metadata: &Value,
    is_expected: impl Fn(&Value) -> bool,
    kind: &str,
    OwnerRef { name, uid }: &OwnerRef,
) -> Option<Value> {
    let mut owners = metadata["ownerReferences"].as_array()?.clone();
    let controller = owners.iter_mut().find(|owner| owner["controller"] == true && is_expected(owner))?;
    *controller = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true});
    Some(owners.into())
}
