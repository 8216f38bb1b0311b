//! Where a pod must go, and where it would like to.

use dovetail_model::keys::{ARCH, CAPACITY_TYPE, HOSTNAME, UNSCHEDULABLE_TAINT, ZONE};
use serde_json::{Value, json};

use super::machines::{ARCHITECTURES, CAPACITY_TYPES, CPUS};
use super::{APPS, Dice, NAMESPACES, RACK, RACKS, TIER, TIERS, ZONES};

pub(super) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(super) const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const NODE_LABELS: [(&str, &[&str]); 5] =
    [(ZONE, &ZONES), (RACK, &RACKS), (TIER, &TIERS), (ARCH, &ARCHITECTURES), (CAPACITY_TYPE, &CAPACITY_TYPES)];

pub(super) fn node_selector(dice: &Dice) -> Value {
    let (key, values) = dice.pick(&NODE_LABELS);
    json!({key: dice.pick(values)})
}

fn expression(dice: &Dice, key: &str, values: &[&str]) -> Value {
    let operator = dice.pick(&["In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist"]);
    json!({"key": key, "operator": operator, "values": operator.ends_with("In").then(|| dice.several(1..=2, values))})
}

/// With no `nodes`, it names none.
pub(super) fn node_term(dice: &Dice, nodes: &[String]) -> Value {
    let on_label = |_| {
        if dice.chance(0.25) {
            let bound = dice.pick(&["1", "2", "4"]);
            return json!({"key": dice.pick(&[TIER, CPUS]), "operator": dice.pick(&["Gt", "Lt"]), "values": [bound]});
        }
        let (key, values) = dice.pick(&NODE_LABELS);
        expression(dice, key, values)
    };
    let on_name =
        || json!([{"key": "metadata.name", "operator": dice.pick(&["In", "NotIn"]), "values": [dice.pick(nodes)]}]);
    json!({
        "matchExpressions": dice.maybe(0.9, || dice.list(1..=2, on_label)),
        "matchFields": (!nodes.is_empty() && dice.chance(0.2)).then(on_name),
    })
}

pub(super) fn node_terms(dice: &Dice, nodes: &[String]) -> Value {
    json!({"nodeSelectorTerms": dice.list(1..=3, |_| node_term(dice, nodes))})
}

pub(super) fn tolerations(dice: &Dice) -> Vec<Value> {
    dice.list(1..=2, |_| {
        let effect = dice.maybe(0.4, || dice.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]));
        match dice.between(0..=7) {
            0 => json!({"operator": "Exists", "effect": effect}),
            1 => json!({"key": UNSCHEDULABLE_TAINT, "operator": "Exists", "effect": effect}),
            2..=4 => json!({"key": "dedicated", "operator": "Exists", "effect": effect}),
            _ => json!({"key": "dedicated", "value": dice.pick(&[Some("a"), Some("b"), None]), "effect": effect}),
        }
    })
}

/// Most often it selects the pod's own app.
fn pod_selector(dice: &Dice, app: &str) -> Value {
    match dice.between(0..=19) {
        0 => Value::Null,
        1 => json!({}),
        2..=4 => json!({"matchExpressions": [expression(dice, "app", &APPS)]}),
        5..=8 => json!({"matchLabels": {"app": dice.pick(&APPS)}}),
        _ => json!({"matchLabels": {"app": app}}),
    }
}

fn topology_key(dice: &Dice) -> &'static str {
    dice.pick(&[HOSTNAME, HOSTNAME, HOSTNAME, ZONE, ZONE, ZONE, RACK, TIER, CAPACITY_TYPE, ARCH])
}

pub(super) fn pod_term(dice: &Dice, app: &str) -> Value {
    let teams = [json!({}), json!({"matchLabels": {"team": "a"}}), json!({"matchLabels": {"team": "b"}})];
    let mut term = json!({
        "topologyKey": topology_key(dice),
        "labelSelector": pod_selector(dice, app),
        "namespaces": dice.maybe(0.2, || dice.several(1..=2, &NAMESPACES.map(|(name, _)| name))),
        "namespaceSelector": dice.maybe(0.2, || dice.pick(&teams)),
    });
    if !term["labelSelector"].is_null() && dice.chance(0.2) {
        term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["version"]);
    }
    term
}

pub(super) fn spreads(dice: &Dice, app: &str) -> Vec<Value> {
    let mut keys = dice.list(1..=2, |_| topology_key(dice));
    keys.dedup();
    let spread = |key| {
        let (selector, is_hard) = (pod_selector(dice, app), dice.chance(0.8));
        let policy = || dice.maybe(0.5, || dice.pick(&["Honor", "Ignore"]));
        json!({
            "topologyKey": key,
            "maxSkew": dice.pick(&[1, 1, 1, 2]),
            "whenUnsatisfiable": if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" },
            "minDomains": (is_hard && dice.chance(0.25)).then(|| dice.between(2..=5)),
            "matchLabelKeys": (!selector.is_null() && dice.chance(0.25)).then_some(["version"]),
            "labelSelector": selector,
            "nodeAffinityPolicy": policy(),
            "nodeTaintsPolicy": policy(),
        })
    };
    keys.into_iter().map(spread).collect()
}
