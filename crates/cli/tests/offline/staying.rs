//! `plan` and `explain node` say why a node stays although nothing forbids removing it.

use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::support::assert_says;

/// The large node `a`, whose only pod would fit a small one.
fn oversized(capacity_type: &'static str) -> Fleet {
    let mut fleet = Fleet::bought_as(capacity_type);
    fleet.node("a", "default", "large");
    fleet.pod("web-0", "1", "default", "a");
    fleet
}

/// Checks that `plan` and `explain node` give this cause for `a`, with the same reason. Returns the plan's entry.
#[track_caller]
fn stays_for(fleet: &Fleet, cause: &str) -> Value {
    let (plan, report) = (fleet.json("plan"), fleet.json("explain node a"));
    assert_eq!((&report["outcome"], &report["cause"]), (&json!("stays"), &json!(cause)));
    assert_eq!((&plan["removedNodes"], &plan["blocked"]), (&json!([]), &json!([])));
    assert_eq!(plan["staying"][0]["cause"], cause);
    let node = &plan["staying"][0]["nodes"][0];
    assert_eq!(node["name"], "a");
    for field in ["reason", "remedy", "blockedSavingPerHour"] {
        assert_eq!(node[field], report[field], "{field}");
    }
    plan["staying"][0].clone()
}

#[test]
fn the_spot_to_spot_gate_is_named_with_the_saving_that_it_blocks() {
    let mut fleet = oversized("spot");
    (1..20).for_each(|index| fleet.offer(&format!("small{index}"), 2, 0.12 + f64::from(index) / 1000.0));
    let entry = stays_for(&fleet, "spot to spot is off");
    assert_eq!([&entry["blockedSavingPerHour"], &entry["nodes"][0]["blockedSavingPerHour"]], [0.88, 0.88]);
    assert_says(&fleet.text("plan"), &["spot to spot is off 1 730.00 642.40 a", "SpotToSpotConsolidation=true"]);
    assert_says(&fleet.text("explain node a"), &["would save $21.12 a day", "SpotToSpotConsolidation=true"]);
    assert_eq!(fleet.json("plan --feature-gates SpotToSpotConsolidation=true")["savingPerHour"], 0.88);
}

#[test]
fn min_values_is_named() {
    let mut fleet = oversized("on-demand");
    let requirement = json!({"key": "node.kubernetes.io/instance-type", "operator": "Exists", "minValues": 2});
    fleet.get("NodePool", "default")["spec"]["template"]["spec"]["requirements"] = json!([requirement]);
    stays_for(&fleet, "minValues");
    assert_says(&fleet.text("plan"), &["minValues 1 730.00", "--min-values-policy BestEffort"]);
    assert_says(&fleet.text("explain node a"), &["less varied than the pool's minValues"]);
}

#[test]
fn a_pod_with_no_other_place_is_named() {
    let mut fleet = oversized("on-demand");
    fleet.get("Node", "a")["metadata"]["labels"]["disk"] = "local".into();
    fleet.get("Pod", "web-0")["spec"]["nodeSelector"]["disk"] = "local".into();
    let entry = stays_for(&fleet, "pod has no other place");
    assert_eq!(entry["blockedSavingPerHour"], Value::Null);
    let reason = "pod default/web-0 would have nowhere to go";
    assert_says(&fleet.text("plan"), &["pod has no other place 1 730.00 - a", reason]);
    assert_says(&fleet.text("explain node a"), &[reason, "disk=local", "owner: ReplicaSet default/web"]);
}
