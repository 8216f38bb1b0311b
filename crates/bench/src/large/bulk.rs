//! What real pods and Nodes carry besides the few fields that decisions read.

use serde_json::{Map, Value, json};

use crate::fleet::{LONG_AGO, conditions};

const HASH: &str = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";

/// Makes a pod about 8 kB long.
pub(super) fn pod(mut pod: Value) -> Value {
    let name = pod["metadata"]["labels"]["app"].clone();
    let env: Value = (0..15).map(|n| json!({"name": format!("SETTING_{n}"), "value": &HASH[n..n + 30]})).collect();
    let mounts = ["config", "secrets", "token"].map(|name| json!({"name": name, "mountPath": format!("/etc/{name}")}));
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10});
    let container = json!({
        "env": env, "volumeMounts": mounts, "readinessProbe": probe, "livenessProbe": probe,
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}], "args": ["serve", "--port=8080"],
        "resources": {"limits": {"memory": "32Gi"}}, "imagePullPolicy": "IfNotPresent",
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
    });
    json_patch::merge(&mut pod["spec"]["containers"][0], &container);
    if pod["spec"].get("tolerations").is_none() {
        let tolerate = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
        pod["spec"]["tolerations"] =
            json!(["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(tolerate));
    }
    let sources = json!([
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    ]);
    let more = json!({
        "metadata": {
            "labels": {
                "pod-template-hash": &HASH[..10], "app.kubernetes.io/instance": name,
                "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/version": "1.42.0",
            },
            "annotations": {"checksum/config": HASH, "prometheus.io/scrape": "true", "prometheus.io/port": "8080"},
        },
        "spec": {
            "volumes": [
                {"name": "config", "configMap": {"name": name, "defaultMode": 420}},
                {"name": "secrets", "secret": {"secretName": name, "defaultMode": 420}},
                {"name": "token", "projected": {"sources": sources, "defaultMode": 420}},
            ],
            "serviceAccountName": name, "restartPolicy": "Always", "dnsPolicy": "ClusterFirst",
            "schedulerName": "default-scheduler", "securityContext": {"runAsNonRoot": true},
        },
        "status": {
            "conditions": conditions(&["PodScheduled", "Initialized", "ContainersReady", "Ready"]),
            "hostIP": "10.0.0.1", "podIP": "10.1.0.1", "podIPs": [{"ip": "10.1.0.1"}], "qosClass": "Burstable",
            "containerStatuses": [{
                "name": "main", "ready": true, "restartCount": 0, "state": {"running": {"startedAt": LONG_AGO}},
                "image": "example.com/app:1", "imageID": format!("example.com/app@sha256:{HASH}"),
                "containerID": format!("containerd://{HASH}"), "volumeMounts": mounts,
            }],
        },
    });
    json_patch::merge(&mut pod, &more);
    managed(pod)
}

pub(super) fn node(mut node: Value) -> Value {
    let image = |n| json!({"names": [format!("example.com/app-{n}@sha256:{HASH}")], "sizeBytes": 123_456_789});
    node["status"]["images"] = (0..30).map(image).collect();
    let healthy = |kind| {
        json!({
            "type": kind, "status": if kind == "Ready" { "True" } else { "False" }, "reason": "KubeletIsWell",
            "message": "the kubelet has all that it needs", "lastTransitionTime": LONG_AGO,
        })
    };
    node["status"]["conditions"] = json!(["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(healthy));
    let more = json!({
        "beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux", "kwok.x-k8s.io/node": "fake",
        "topology.kubernetes.io/region": "test", "k8s.io/cloud-provider-aws": &HASH[..32],
    });
    json_patch::merge(&mut node["metadata"]["labels"], &more);
    managed(node)
}

/// Adds managed fields that name all that the object has.
pub(super) fn managed(mut object: Value) -> Value {
    let entry = |part: &str| {
        json!({
            "manager": part, "operation": "Update", "apiVersion": "v1", "time": LONG_AGO, "fieldsType": "FieldsV1",
            "fieldsV1": {format!("f:{part}"): fields(&object[part])},
        })
    };
    object["metadata"]["managedFields"] = json!(["metadata", "spec", "status"].map(entry));
    object
}

fn fields(value: &Value) -> Value {
    let key = |item: &Value| Some(format!("k:{}", json!({"name": item.get("name").or(item.get("type"))?})));
    let members: Map<_, _> = match value {
        Value::Object(members) => members.iter().map(|(name, each)| (format!("f:{name}"), fields(each))).collect(),
        Value::Array(items) => items.iter().filter_map(|each| Some((key(each)?, fields(each)))).collect(),
        _ => Map::new(),
    };
    members.into()
}
