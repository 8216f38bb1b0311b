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

/// A pod with no controller stands for itself.
pub(crate) fn workload(cluster: &Cluster, pod: &Pod) -> String {
    match pod.provisioning_request() {
        Some(request) => format!("ProvisioningRequest {request}"),
        None => cluster.workload_name(pod).unwrap_or_else(|| format!("Pod {}", pod.id)),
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
