//! A CSI provisioner for every WaitForFirstConsumer class, whatever driver it names.

use std::sync::Arc;

use http::Method;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim};
use kube::ResourceExt;
use serde_json::json;

use super::simulation::Write;

const ZONE: &str = "topology.kubernetes.io/zone";

/// Creates a volume in the zone of the node that the scheduler chose. The controller manager then binds it.
pub(super) fn provision(
    claim: &PersistentVolumeClaim,
    node_named: impl Fn(&str) -> Option<Arc<Node>>,
) -> Option<Write> {
    let spec = claim.spec.as_ref().filter(|spec| spec.volume_name.is_none())?;
    let driver = claim.annotations().get("volume.kubernetes.io/storage-provisioner")?;
    let node = node_named(claim.annotations().get("volume.kubernetes.io/selected-node")?)?;
    let affinity = node.labels().get(ZONE).map(|zone| {
        let in_zone = json!({"key": ZONE, "operator": "In", "values": [zone]});
        json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]}})
    });
    let name = format!("pvc-{}", claim.uid()?);
    let volume = json!({
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": driver}},
        "spec": {
            "accessModes": spec.access_modes,
            "capacity": spec.resources.as_ref()?.requests,
            "claimRef": {"namespace": claim.namespace(), "name": claim.name_any(), "uid": claim.uid()},
            "csi": {"driver": driver, "volumeHandle": name},
            "nodeAffinity": affinity,
            "storageClassName": spec.storage_class_name,
            "volumeMode": spec.volume_mode,
        },
    });
    Some(Write::new(&claim.metadata, Method::POST, "/api/v1/persistentvolumes".into(), volume))
}
