use super::Definition;
use super::common::{node_class_ref, node_spec, resources, terse_conditions};
use super::labels::UsedIn;
use super::schema::{object, string, time};
use crate::NodeClaim;

pub(super) fn definition() -> Definition {
    let needs = object().optional("requests", "The least that the node must offer to pods.", resources());
    let spec = node_spec(UsedIn::Claim, node_class_ref())
        .optional("resources", "What the node was planned to hold.", needs)
        .rule("self == oldSelf", "the spec of a NodeClaim cannot change");
    let status = object()
        .optional("conditions", "How far the node is in its life.", terse_conditions().keyed_by("type"))
        .optional("nodeName", "The Node that registered for this claim.", string())
        .optional("providerID", "The provider's name for the machine.", string())
        .optional("imageID", "The image that the machine runs.", string())
        .optional("capacity", "The machine's expected resources.", resources())
        .optional("allocatable", "The part of them that pods may use.", resources())
        .optional("lastPodEventTime", "When a pod last came to the node or left it.", time());
    let schema = object().required("spec", "The machine that is wanted.", spec).optional(
        "status",
        "The machine that was launched.",
        status,
    );
    Definition::of::<NodeClaim>("A NodeClaim is the request for one machine, and the record of its life.", schema)
        .column("Type", "string", r".metadata.labels.node\.kubernetes\.io/instance-type")
        .column("Capacity", "string", r".metadata.labels.karpenter\.sh/capacity-type")
        .column("Zone", "string", r".metadata.labels.topology\.kubernetes\.io/zone")
        .column("Node", "string", ".status.nodeName")
        .ready_and_age_columns()
        .wide_column("ImageID", "string", ".status.imageID")
        .wide_column("ID", "string", ".status.providerID")
        .wide_column("NodePool", "string", r".metadata.labels.karpenter\.sh/nodepool")
        .wide_column("NodeClass", "string", ".spec.nodeClassRef.name")
        .wide_column("Drifted", "string", r#".status.conditions[?(@.type=="Drifted")].status"#)
}
