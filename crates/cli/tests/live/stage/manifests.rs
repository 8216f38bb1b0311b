//! The objects that tests apply. Each pool has a class of its own name, and an app stays in its pool.

use serde_json::{Value, json};

pub(crate) fn class(name: &str, boot_seconds: u32) -> Value {
    json!({
        "apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": name},
        "spec": {"nodeRegistrationDelay": format!("{boot_seconds}s")},
    })
}

/// It keeps its nodes, so that one too many would still be there to count.
pub(crate) fn pool(name: &str) -> Value {
    let only = |key: &str, value: &str| json!({"key": key, "operator": "In", "values": [value]});
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name},
        "spec": {
            "template": {"spec": {
                "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": name},
                "requirements": [
                    only("kubernetes.io/arch", "amd64"),
                    only("kubernetes.io/os", "linux"),
                    only("karpenter.sh/capacity-type", "on-demand"),
                ],
            }},
            "disruption": {"consolidateAfter": "Never"},
        },
    })
}

/// A Deployment whose pods are labelled `app=NAME` and `pool=POOL`.
pub(crate) fn app(name: &str, pool: &str, replicas: usize, cpu: &str, memory: &str) -> Value {
    let container = json!({"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu, "memory": memory}}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name, "pool": pool}},
                "spec": {"nodeSelector": {"karpenter.sh/nodepool": pool}, "containers": [container]},
            },
        },
    })
}

/// An app that needs exactly one node for each replica.
pub(crate) fn loners(name: &str, pool: &str, replicas: usize) -> Value {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    with(app(name, pool, replicas, "500m", "256Mi"), "spec/template/spec/affinity", affinity)
}

/// 300 pods of six shapes, some small enough to fill any gap.
pub(crate) fn crowd(pool: &str) -> Vec<Value> {
    let shapes = [("100m", "128Mi"), ("250m", "512Mi"), ("350m", "1Gi"), ("500m", "512Mi"), ("1", "3Gi"), ("2", "2Gi")];
    shapes.iter().enumerate().map(|(n, (cpu, memory))| app(&format!("crowd-{n}"), pool, 50, cpu, memory)).collect()
}

/// Sets the field at a path such as `spec/limits`.
pub(crate) fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('/').fold(&mut object, |parent, key| &mut parent[key]) = value;
    object
}
