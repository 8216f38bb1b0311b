//! `dovetail plan` and `dovetail explain`, on a dump whose nodes are drifted, old, full or unhealthy.

use dovetail_model::{SignedDuration, Timestamp};
use serde_json::json;

use crate::fleet::{Fleet, each};
use crate::support::assert_says;

#[test]
fn a_plan_replaces_what_has_drifted_and_repacks_the_rest() {
    let mut fleet = Fleet::of_small_nodes(2, "2");
    fleet.node("big", "default", "large");
    fleet.pod("api-0", "2", "default", "big");
    fleet.drift_all_but(&["big"]);
    fleet.get("Node", "n1")["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
    fleet.pool("other");
    fleet.node("idle", "other", "small");

    let plan = fleet.json("plan");
    assert_eq!(each(&plan["removedNodes"], "name"), ["n0", "idle"]);
    assert_eq!(each(&plan["removedNodes"], "reason"), ["drifted", "empty"]);
    assert_eq!(each(&plan["outdatedNodes"], "outcome"), ["replaced", "held"]);
    assert_eq!(each(&plan["existingNodes"], "name"), ["big"]);
    assert_eq!([&plan["savingPerHour"], &plan["afterwards"]["costPerHour"]], [0.12, 1.12]);
    assert_says(
        &fleet.text("plan"),
        &["after replacing and repacking 2", "default 2 1 n0", "Held: 1 node, such as n1"],
    );

    let drift = "it has drifted: spec.template.spec.requirements of NodePool default ask for";
    assert_says(&fleet.text("explain node n0"), &["Node n0 is replaced: ", drift, "has not begun"]);
    assert_says(&fleet.text("explain node n1"), &["Node n1 stays: ", "do-not-disrupt", "outdated: ", drift]);
    assert_eq!(fleet.json("explain node big")["cause"], "replacements first");
    assert_eq!(fleet.json("explain nodepool default")["rollout"]["driftedNodes"], 2);
    assert_eq!(fleet.json("explain nodepool other")["outdatedNodes"], json!([]));
}

#[test]
fn a_node_is_replaced_ahead_of_its_deadline_even_if_it_has_no_price() {
    let mut fleet = Fleet::of_small_nodes(2, "2");
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let at = |hours| (now + SignedDuration::from_hours(hours)).to_string();
    for (claim, age) in [("n0-claim", 99), ("n1-claim", 10)] {
        fleet.get("NodeClaim", claim)["metadata"]["creationTimestamp"] = at(-age).into();
        fleet.get("NodeClaim", claim)["spec"]["expireAfter"] = "100h".into();
    }
    for (kind, name) in [("Node", "n0"), ("NodeClaim", "n0-claim")] {
        fleet.get(kind, name)["metadata"]["labels"]["karpenter.sh/capacity-type"] = "spot".into();
    }
    let plan = fleet.json("plan");
    assert_eq!([each(&plan["removedNodes"], "reason"), each(&plan["newNodes"], "pool")], [["expired"], ["default"]]);
    let future = format!("expires at {}. Its replacement starts at {}.", at(90), at(85));
    assert_says(&fleet.text("explain node n1"), &[&future, "it stays until its pods have a place"]);
    assert_says(&fleet.text("explain nodepool default"), &["Node n0 expires", &format!("due since {}", at(-4))]);

    assert_eq!(fleet.json("explain node n1")["expiry"]["firmDeadline"], json!(null));
    fleet.get("NodeClaim", "n1-claim")["spec"]["terminationGracePeriod"] = "2h".into();
    assert_says(&fleet.text("explain node n1"), &[&format!("by {} nothing does", at(92))]);
    fleet.policy("force", json!({"forceExpiry": true}));
    assert_eq!(fleet.json("explain node n1")["expiry"]["firmDeadline"], at(90));
}

#[test]
fn repair_needs_its_feature_gate() {
    let mut fleet = Fleet::of_small_nodes(1, "2");
    fleet.get("Node", "n0")["status"]["conditions"][0]["status"] = "False".into();
    assert_says(&fleet.text("explain node n0"), &["Ready is False since 2020", "NodeRepair is off"]);
    let pool = fleet.json("explain nodepool default --feature-gates NodeRepair=true");
    assert_eq!(each(&pool["unhealthyNodes"], "repairedAt"), ["2020-01-01T00:10:00Z"]);
}

#[test]
fn repair_launches_first_unless_it_is_the_legacy_one_or_the_node_opts_out() {
    const GATE: &str = "--feature-gates NodeRepair=true";
    let mut fleet = Fleet::of_small_nodes(1, "2");
    fleet.get("Node", "n0")["status"]["conditions"][0]["status"] = "False".into();
    let plan = fleet.json(&format!("plan {GATE}"));
    assert_eq!([each(&plan["removedNodes"], "reason"), each(&plan["newNodes"], "pool")], [["unhealthy"], ["default"]]);
    assert_says(&fleet.text(&format!("plan {GATE}")), &["n0 unhealthy by its condition Ready"]);
    assert_says(&fleet.text(&format!("explain node n0 {GATE}")), &["n0 is replaced", "launches any replacement first"]);

    assert_eq!(fleet.json(&format!("plan {GATE} --legacy-node-repair"))["newNodes"], json!([]));
    assert_says(&fleet.text(&format!("explain node n0 {GATE} --legacy-node-repair")), &["deletes it at once"]);

    fleet.get("Node", "n0")["metadata"]["annotations"] = json!({"karpenter.sh/do-not-repair": "true"});
    assert_says(&fleet.text(&format!("explain node n0 {GATE}")), &["n0 stays", "karpenter.sh/do-not-repair"]);
}

#[test]
fn a_static_pool_says_why_it_waits() {
    let mut fleet = Fleet::of_small_nodes(2, "2");
    fleet.drift_all_but(&[]);
    let spec = &mut fleet.get("NodePool", "default")["spec"];
    (spec["replicas"], spec["limits"]) = (2.into(), json!({"nodes": 2}));
    assert_says(&fleet.text("explain node n0"), &["StaticCapacity is off"]);
    assert_says(
        &fleet.text("explain nodepool default --feature-gates StaticCapacity=true"),
        &["matches 2 of", "2 nodes for replicas: 2", "leaves no room to launch its replacement first", "deleteFirst"],
    );
}

#[test]
fn a_daemon_without_room_is_named() {
    let mut fleet = Fleet::of_small_nodes(1, "2");
    let pod = fleet.pod("agent-x", "500m", "default", "");
    pod["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet".into();
    pod["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
    let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n0"]}]}]);
    pod["spec"]["affinity"] =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    assert_says(
        &fleet.text("explain node n0"),
        &["n0 stays, and some pods move", "cpu free for DaemonSet default/agent"],
    );
    fleet.get("NodePool", "default")["spec"]["disruption"]["consolidationPolicy"] = "WhenEmpty".into();
    assert_says(&fleet.text("explain node n0"), &["cpu free for DaemonSet default/agent", "spec.resizeForDaemonSets"]);
    fleet.policy("resize", json!({"resizeForDaemonSets": true}));
    assert_eq!(fleet.json("explain node n0")["outcome"], "replaced");
}

#[test]
fn the_policies_in_force_are_listed_and_an_invalid_one_has_its_cause() {
    let mut fleet = Fleet::of_small_nodes(1, "2");
    fleet.policy("slow", json!({"nodesPerHour": 3, "rollout": {"bakeTime": "5m"}}));
    fleet.policy("elsewhere", json!({"paused": true, "nodePoolSelector": {"matchLabels": {"a": "b"}}}));
    fleet.policy("broken", json!({"allowWindows": [{"schedule": "0 25 * * *", "duration": "1h"}]}));
    assert_eq!(each(&fleet.json("explain nodepool default")["policies"], "name"), ["broken", "slow"]);
    let said = ["nodesPerHour: 3", "rollout.bakeTime: 5m", "broken is invalid: spec.allowWindows[0].schedule"];
    assert_says(&fleet.text("explain node n0"), &said);
}

#[test]
fn a_rollout_shows_its_progress_its_halt_and_how_to_resume() {
    let mut fleet = Fleet::of_small_nodes(3, "2");
    fleet.drift_all_but(&["n0"]);
    let mut record = json!({"revision": fleet.revision(), "phase": "baking", "wave": 1, "total": 3});
    fleet.get("NodePool", "default")["metadata"]["annotations"]["dovetail.dev/rollout"] = record.to_string().into();
    assert_says(&fleet.text("explain nodepool default"), &["pods of wave 1 to prove Ready", "1 of 3 drifted nodes"]);
    assert!(!fleet.text("top").contains("HALTED"));

    record["phase"] = json!({"halted": {"reason": "PodsNotReady", "evidence": "pod default/web-0 is not Ready"}});
    fleet.get("NodePool", "default")["metadata"]["annotations"]["dovetail.dev/rollout"] = record.to_string().into();
    let resume = "kubectl annotate nodepool default --overwrite dovetail.dev/resume-rollout=";
    for subject in ["explain nodepool default", "explain node n1"] {
        assert_says(&fleet.text(subject), &["HALTED in wave 1", "evidence: pod default/web-0 is not Ready", resume]);
    }
    assert_says(&fleet.text("top"), &["\nThe rollout of pool default is HALTED: pod default/web-0 is not Ready\n"]);
    assert_eq!(fleet.json("plan")["removedNodes"], json!([]));

    let (workspace, mut pool) = (fleet.workspace(), fleet.get("NodePool", "default").clone());
    let replaced = |edit: &str| {
        workspace.write("edit.yaml", edit);
        workspace.json("plan --apply edit.yaml --instance-types types.json")["preview"]["nodesGoing"].clone()
    };
    assert_eq!(replaced(&format!("{}\n---\n{pool}", crate::support::CLASS)), 0);
    pool["metadata"]["annotations"]["dovetail.dev/resume-rollout"] = "now".into();
    assert_eq!(replaced(&format!("---\n{pool}")), 2);
}
