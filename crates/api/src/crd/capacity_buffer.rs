use super::Definition;
use super::common::{conditions, resources};
use super::schema::{Schema, int32, int64, object, string};
use crate::CapacityBuffer;

pub(super) fn definition() -> Definition {
    let schema = object().required("spec", "The shape of the pods to keep room for, and how many.", spec()).optional(
        "status",
        "How many pods the spec comes to, and whether they have room.",
        status(),
    );
    Definition::of::<CapacityBuffer>("A CapacityBuffer keeps room free for pods that do not exist yet.", schema)
        .namespaced()
        .category("autoscaling")
        .short_names(&["cb"])
        .column("Strategy", "string", ".spec.provisioningStrategy")
        .column("PodTemplate", "string", ".status.podTemplateRef.name")
        .column("Replicas", "integer", ".status.replicas")
        .column("ConditionsType", "string", ".status.conditions[*].type")
        .column("ConditionsStatus", "string", ".status.conditions[*].status")
        .column("ConditionsReason", "string", ".status.conditions[*].reason")
        .column("Age", "date", ".metadata.creationTimestamp")
}

fn named() -> Schema {
    object().required("name", "Its name, in the buffer's namespace.", string().min(1))
}

fn spec() -> Schema {
    let workload = named().required("kind", "Deployment, StatefulSet or ReplicaSet.", string().min(1)).optional(
        "apiGroup",
        "Absent or empty means apps, which is the only group that is read.",
        string(),
    );
    object()
        .optional("podTemplateRef", "The PodTemplate that gives the pods their shape.", named())
        .optional("scalableRef", "The workload whose template gives the pods their shape.", workload)
        .optional("replicas", "How many pods. Beside a percentage, the greater number counts.", int32().min(0))
        .optional("percentage", "How many pods, in percent of the workload's replicas, rounded up.", int32().min(0))
        .optional(
            "limits",
            "The most that the pods may request together. With no replicas or percentage, there are as many as fit.",
            resources(),
        )
        .optional(
            "provisioningStrategy",
            "Absent means buffer.x-k8s.io/active-capacity: running nodes. Any other value acts the same.",
            string(),
        )
        .rule(
            "has(self.replicas) || has(self.limits) || !has(self.podTemplateRef)",
            "a buffer with a podTemplateRef needs replicas or limits",
        )
        .rule("!has(self.podTemplateRef) || !has(self.scalableRef)", "set podTemplateRef or scalableRef, not both")
}

fn status() -> Schema {
    object()
        .optional("conditions", "ReadyForProvisioning and Provisioning.", conditions().keyed_by("type"))
        .optional("replicas", "How many pods the spec comes to.", int32())
        .optional("podTemplateRef", "The PodTemplate in use.", named())
        .optional("podTemplateGeneration", "The generation of that PodTemplate.", int64())
        .optional("provisioningStrategy", "The spec's strategy, or the default.", string())
}
