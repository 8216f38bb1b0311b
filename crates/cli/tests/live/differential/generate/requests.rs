//! Containers, with the resources and the ports that they ask for.

use serde_json::{Value, json};

use super::{Dice, GPU, HUGE_PAGES, present};

pub(super) const PORTS: [u16; 3] = [80, 443, 53];

/// A pod's spec, with nothing but its containers and its resources.
pub(super) fn spec(dice: &Dice) -> Value {
    // A pod's own amounts may not be less than its containers' sum.
    let has_own_amounts = dice.chance(0.15);
    let container = |name: String| {
        let resources = if has_own_amounts { small_resources(dice) } else { resources(dice) };
        json!({"name": name, "image": "none", "resources": resources})
    };
    let init_container = |index| {
        let mut container = container(format!("init-{index}"));
        container["restartPolicy"] = json!(dice.maybe(0.5, || "Always"));
        container
    };
    json!({
        "containers": dice.list(1..=2, |index| container(format!("main-{index}"))),
        "initContainers": dice.maybe(0.3, || dice.list(1..=3, init_container)),
        "resources": has_own_amounts.then(|| pod_resources(dice)),
    })
}

pub(super) fn cpu_and_memory(dice: &Dice) -> Value {
    present([
        ("cpu", json!(dice.maybe(0.8, || dice.pick(&["0", "250m", "250m", "0.5", "500m", "1"])))),
        ("memory", json!(dice.maybe(0.7, || dice.pick(&["256Mi", "512Mi", "0.5Gi", "1Gi", "1G"])))),
    ])
}

fn resources(dice: &Dice) -> Value {
    let mut resources = match dice.between(0..=4) {
        0 => json!({"limits": cpu_and_memory(dice)}),
        1 => json!({"requests": cpu_and_memory(dice), "limits": {"cpu": "1"}}),
        _ => json!({"requests": cpu_and_memory(dice)}),
    };
    if dice.chance(0.08) {
        resources[dice.pick(&["requests", "limits"])]["ephemeral-storage"] = json!(dice.pick(&["2Gi", "4Gi"]));
    }
    if dice.chance(0.04) {
        resources["limits"][GPU] = json!(dice.pick(&["1", "2"]));
    }
    if dice.chance(0.04) {
        resources["limits"][HUGE_PAGES] = json!(dice.pick(&["64Mi", "128Mi"]));
        resources["limits"]["cpu"] = json!("1");
    }
    resources
}

fn small_resources(dice: &Dice) -> Value {
    let amounts = present([("cpu", json!(dice.maybe(0.3, || "250m"))), ("memory", json!(dice.maybe(0.3, || "256Mi")))]);
    json!({dice.pick(&["requests", "limits"]): amounts})
}

fn pod_resources(dice: &Dice) -> Value {
    let amounts =
        dice.several(1..=2, &[("cpu", dice.pick(&["1250m", "2"])), ("memory", dice.pick(&["1280Mi", "3Gi"]))]);
    let mut resources = json!({dice.pick(&["requests", "limits"]): Value::from_iter(amounts)});
    if dice.chance(0.15) {
        resources["limits"][HUGE_PAGES] = json!("128Mi");
    }
    resources
}

/// Opens a host port on any one container, be it a sidecar or one that ends before the pod runs.
pub(super) fn open_port(dice: &Dice, spec: &mut Value, port: u16) {
    let on_host_network = dice.chance(0.2);
    let list = if spec["initContainers"].is_array() && dice.chance(0.6) { "initContainers" } else { "containers" };
    spec["hostNetwork"] = json!(on_host_network);
    spec[list][0]["ports"] = json!([{
        "containerPort": port,
        "hostPort": (!on_host_network).then_some(port),
        "protocol": dice.maybe(0.3, || dice.pick(&["TCP", "UDP"])),
        "hostIP": dice.maybe(0.4, || dice.pick(&["0.0.0.0", "::", "192.0.2.1", "192.0.2.2"])),
    }]);
}

/// The status of a pod whose containers are on their way to the size in its spec.
pub(super) fn resizing(dice: &Dice, spec: &Value) -> Value {
    let statuses = |list: &str| -> Vec<Value> {
        let status = |container: &Value| {
            json!({
                "name": container["name"], "image": "none", "imageID": "", "ready": true, "restartCount": 0,
                "resources": dice.maybe(0.9, || json!({"requests": cpu_and_memory(dice)})),
                "allocatedResources": cpu_and_memory(dice),
            })
        };
        spec[list].as_array().into_iter().flatten().map(status).collect()
    };
    let pending =
        || json!([{"type": "PodResizePending", "status": "True", "reason": dice.pick(&["Deferred", "Infeasible"])}]);
    json!({
        "phase": "Running",
        "containerStatuses": statuses("containers"),
        "initContainerStatuses": statuses("initContainers"),
        "conditions": dice.maybe(0.6, pending),
    })
}
