//! Reads Kubernetes objects as JSON, so that tests share no types with the product.

use std::collections::BTreeMap;

use serde_json::Value;

/// The key of the taint that keeps a new node for its planned pods.
pub const GATE: &str = "dovetail.dev/reserved";
pub const REPARENTED: &str = "dovetail.dev/reparented";
pub const FAILED_STARTS: &str = "dovetail.dev/failed-starts";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// The string, or `""` for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The elements of an array, or none for any other value.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["annotations"][key])
}

pub fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["labels"][key])
}

/// The status condition of this type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|each| each["type"] == kind).unwrap_or(&Value::Null)
}

/// Whether a Service would send requests to the pod.
pub fn is_serving(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True" && pod["metadata"]["deletionTimestamp"].is_null()
}

/// The kind of the object's controller, or `""`.
pub fn controller_kind(object: &Value) -> &str {
    let controller = items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true);
    controller.map_or("", |owner| text(&owner["kind"]))
}

pub fn has_taint(node: &Value, key: &str) -> bool {
    items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == key)
}

/// The soft taint has the gate's key too, and a surplus node keeps that at rest.
pub fn is_gated(node: &Value) -> bool {
    items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == GATE && taint["effect"] == "NoSchedule")
}

/// The claims whose gates the pod may pass.
pub fn tickets(pod: &Value) -> Vec<&str> {
    let tolerations = items(&pod["spec"]["tolerations"]).iter();
    tolerations.filter(|each| each["key"] == GATE).map(|each| text(&each["value"])).collect()
}

/// How often each value occurs.
pub fn count_each<'a>(values: impl IntoIterator<Item = &'a str>) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    counts
}
