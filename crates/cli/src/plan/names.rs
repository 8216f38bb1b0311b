//! How reports name pods, workloads and machines.

use dovetail_model::{Cluster, MachineId, Name, ObjectId, Pod};
use serde::{Serialize, Serializer};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PodName<'a>(pub(crate) &'a ObjectId);

impl Serialize for PodName<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self.0)
    }
}

/// The name of the Node, or of the claim while there is no Node.
pub(crate) fn machine_name(cluster: &Cluster, id: &MachineId) -> Name {
    cluster.machine(id).and_then(|machine| machine.node_name().cloned()).unwrap_or_else(|| id.to_string().into())
}

/// The pod's Deployment if that is known, and otherwise its controller.
pub(crate) fn workload(cluster: &Cluster, pod: &Pod) -> String {
    match (cluster.deployment_of(pod), &pod.owner) {
        _ if let Some(request) = pod.provisioning_request() => format!("ProvisioningRequest {request}"),
        (Some((deployment, _)), _) => format!("Deployment {deployment}"),
        (None, Some(owner)) => format!("{} {}/{}", owner.kind, pod.id.namespace, owner.name),
        (None, None) => format!("Pod {}", pod.id),
    }
}

/// One or two names, or the first and how many more there are.
pub(super) fn some_names(names: &[Name]) -> String {
    match names {
        [] => "none".to_owned(),
        [first, rest @ ..] if rest.len() > 1 => format!("{first} and {} more", rest.len()),
        few => few.join(", "),
    }
}
