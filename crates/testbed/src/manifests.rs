//! The objects that tests apply. Each pool has a class of its own name, and an app stays in its pool.

use serde_json::{Value, json};

use crate::objects::{REPARENTED, name_of, text};

pub fn class(name: &str, boot_seconds: u32) -> Value {
    json!({
        "apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": name},
        "spec": {"nodeRegistrationDelay": format!("{boot_seconds}s")},
    })
}

/// A NodePool that never consolidates, so that a surplus node would still be there to count.
pub fn pool(name: &str) -> Value {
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
pub fn app(name: &str, pool: &str, replicas: usize, cpu: &str, memory: &str) -> Value {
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
pub fn one_per_node(name: &str, pool: &str, replicas: usize) -> Value {
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": name}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    with(app(name, pool, replicas, "500m", "256Mi"), "spec/template/spec/affinity", affinity)
}

/// 300 pods of six shapes, some small enough to fill any gap.
pub fn mixed_apps(pool: &str) -> Vec<Value> {
    let shapes = [("100m", "128Mi"), ("250m", "512Mi"), ("350m", "1Gi"), ("500m", "512Mi"), ("1", "3Gi"), ("2", "2Gi")];
    shapes.iter().enumerate().map(|(n, (cpu, memory))| app(&format!("mixed-{n}"), pool, 50, cpu, memory)).collect()
}

/// A DaemonSet for every node of the pool, with no tolerations and no priority.
pub fn daemon_set(name: &str, pool: &str, cpu: &str, memory: &str) -> Value {
    let template = with(app(name, pool, 0, cpu, memory), "spec/template/metadata/labels", json!({"app": name}));
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": template["metadata"],
        "spec": {"selector": template["spec"]["selector"], "template": template["spec"]["template"]},
    })
}

/// A PodDisruptionBudget with the name of the app that it covers.
pub fn pdb(app: &str, max_unavailable: u32) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app, "namespace": "default"},
        "spec": {"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": app}}},
    })
}

/// Sets the field at a path such as `spec/limits`.
pub fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('/').fold(&mut object, |parent, key| &mut parent[key]) = value;
    object
}

/// The merge patch with which Dovetail makes the Deployment the controller of this pod, which has no other owner.
pub fn reparenting(pod: &Value, deployment: &Value) -> Value {
    let set = &pod["metadata"]["ownerReferences"][0];
    let record =
        format!("replicaSet={},uid={},since=2026-01-01T00:00:00Z,awaited=1", text(&set["name"]), text(&set["uid"]));
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "name": name_of(deployment), "uid": deployment["metadata"]["uid"],
        "controller": true,
    });
    json!({"metadata": {"ownerReferences": [owner], "annotations": {REPARENTED: record}}})
}
