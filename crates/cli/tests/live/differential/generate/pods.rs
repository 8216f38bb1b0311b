//! Workloads and DaemonSets.

use serde_json::{Value, json};

use super::requests::{self, PORTS};
use super::rules::{self, PREFERRED, REQUIRED};
use super::{APPS, Dice, RUNTIME_CLASS, Storage, present};

/// Up to `replicas` pods of one template. `fussiness` scales the chance of each rule.
pub(super) fn workload(
    dice: &Dice,
    name: &str,
    replicas: usize,
    fussiness: f64,
    nodes: &[String],
    storage: &mut Storage<'_>,
) -> Vec<Value> {
    let (namespace, app) = (dice.pick(&["red", "red", "red", "red", "blue", "green"]), dice.pick(&APPS));
    let labels = present([("app", json!(app)), ("version", json!(dice.maybe(0.8, || dice.pick(&["v1", "v2"]))))]);
    let has = |probability: f64| dice.chance(probability * fussiness);
    let pod_rules = |probability| {
        let preferred = |_| json!({"weight": dice.between(1..=100), "podAffinityTerm": rules::pod_term(dice, app)});
        json!({
            REQUIRED: has(probability).then(|| dice.list(1..=2, |_| rules::pod_term(dice, app))),
            PREFERRED: has(0.1).then(|| dice.list(1..=2, preferred)),
        })
    };
    let preferred_nodes = |_| json!({"weight": dice.between(1..=100), "preference": rules::node_term(dice, nodes)});

    let mut spec = requests::spec(dice);
    spec["tolerations"] = json!(dice.maybe(0.4, || rules::tolerations(dice)));
    spec["runtimeClassName"] = json!(has(0.1).then_some(RUNTIME_CLASS));
    // It could contradict that of the RuntimeClass, and the pod would be refused.
    spec["nodeSelector"] = json!((spec["runtimeClassName"].is_null() && has(0.12)).then(|| rules::node_selector(dice)));
    spec["topologySpreadConstraints"] = json!(has(0.55).then(|| rules::spreads(dice, app)));
    spec["affinity"] = json!({
        "nodeAffinity": {
            REQUIRED: has(0.25).then(|| rules::node_terms(dice, nodes)),
            PREFERRED: has(0.15).then(|| dice.list(1..=2, preferred_nodes)),
        },
        "podAffinity": pod_rules(0.2),
        "podAntiAffinity": pod_rules(0.2),
    });
    if dice.chance(0.25) {
        requests::open_port(dice, &mut spec, dice.pick(&PORTS[..2]));
    }
    let volumes = if dice.chance(0.3) { dice.list(1..=2, |_| storage.template(namespace)) } else { Vec::new() };

    dice.list(1..=replicas, |index| {
        let name = format!("{name}-{index}");
        let mut spec = spec.clone();
        spec["volumes"] = storage.volumes(&volumes, namespace, &name);
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"namespace": namespace, "name": name, "labels": labels},
            "spec": spec,
        })
    })
}

/// Binds a pod, and may have it resizing, finished or terminating.
pub(super) fn settle(dice: &Dice, pod: &mut Value, node: &str) {
    pod["spec"]["nodeName"] = json!(node);
    match dice.between(0..=11) {
        0..=2 => pod["status"] = requests::resizing(dice, &pod["spec"]),
        3 => pod["status"] = json!({"phase": dice.pick(&["Succeeded", "Failed"])}),
        4..=5 => pod["metadata"]["deletionGracePeriodSeconds"] = json!(3600),
        _ => {}
    }
}

pub(super) fn daemon_set(dice: &Dice, index: usize) -> Value {
    let name = format!("daemon-{index}");
    let mut spec = json!({
        "containers": [{"name": "main", "image": "none", "resources": {"requests": requests::cpu_and_memory(dice)}}],
        "runtimeClassName": dice.maybe(0.1, || RUNTIME_CLASS),
        "tolerations": dice.maybe(0.6, || rules::tolerations(dice)),
        "affinity": {"nodeAffinity": {REQUIRED: dice.maybe(0.5, || rules::node_terms(dice, &[]))}},
    });
    if dice.chance(0.4) {
        requests::open_port(dice, &mut spec, PORTS[PORTS.len() - 1 - index]);
    }
    let labels = present([("daemon", json!(name)), ("app", json!(dice.maybe(0.1, || dice.pick(&APPS))))]);
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet",
        "metadata": {"namespace": dice.pick(&["red", "green"]), "name": name},
        "spec": {"selector": {"matchLabels": {"daemon": name}}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    })
}

pub(super) fn runtime_class(dice: &Dice) -> Value {
    json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass",
        "metadata": {"name": RUNTIME_CLASS},
        "handler": RUNTIME_CLASS,
        "overhead": {"podFixed": {"cpu": dice.pick(&["250m", "500m"]), "memory": "256Mi"}},
        "scheduling": {
            "nodeSelector": dice.maybe(0.3, || rules::node_selector(dice)),
            "tolerations": dice.maybe(0.3, || [json!({"key": "dedicated", "operator": "Exists"})]),
        },
    })
}
