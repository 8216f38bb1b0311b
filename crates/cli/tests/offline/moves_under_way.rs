//! `plan`, `explain` and `top` on a cluster that is in the middle of a move.

use serde_json::{Value, json};

use crate::fleet::{Fleet, each};
use crate::support::assert_says;

/// The move `move-k7` replaces the large node `a` by the small node `b`, which is Ready and still empty.
fn mid_move(phase: &str, more_fields: &str) -> Fleet {
    let mut fleet = Fleet::new();
    fleet.node("a", "default", "large");
    fleet.node("b", "default", "small");
    fleet.pod("web-0", "1", "default", "a");
    for (claim, role) in [("a-claim", "source"), ("b-claim", "replacement")] {
        let record =
            format!("id=move-k7,role={role},phase={phase},sources=1,replacements=1,before=1,toll=0.01{more_fields}");
        fleet.get("NodeClaim", claim)["metadata"]["annotations"] = json!({"dovetail.dev/move": record});
    }
    fleet
}

fn the_move(reason: &str, phase: &str) -> Value {
    json!({"id": "move-k7", "reason": reason, "phase": phase, "sources": ["a"], "replacements": ["b"]})
}

/// The only node that goes is the source of the move under way.
#[track_caller]
fn assert_plans_no_more(plan: &Value) {
    assert_eq!(each(&plan["removedNodes"], "moveUnderWay"), each(&plan["movesUnderWay"], "id"));
    assert_eq!(each(&plan["removedNodes"], "instanceType"), ["large"]);
    for list in ["newNodes", "moves", "blocked", "staying"] {
        assert_eq!(plan[list], json!([]), "{list}");
    }
}

#[test]
fn plan_shows_the_move_and_leaves_its_nodes_alone() {
    for phase in ["launching", "draining"] {
        let fleet = mid_move(phase, "");
        let plan = fleet.json("plan");
        assert_plans_no_more(&plan);
        assert_eq!(plan["movesUnderWay"], json!([the_move("underutilized", phase)]));
        assert_eq!([&plan["today"]["costPerHour"], &plan["afterwards"]["costPerHour"]], [1.12, 0.12]);
        assert_says(&fleet.text("plan"), &["1 move is under way", &format!("move-k7 underutilized {phase} a b")]);
    }
}

#[test]
fn a_replacement_that_has_no_node_yet_is_not_bought_again() {
    let mut fleet = mid_move("launching", "");
    fleet.remove("Node", "b");
    fleet.get("NodeClaim", "b-claim")["status"] = json!({});
    let plan = fleet.json("plan");
    assert_plans_no_more(&plan);
    assert_eq!(plan["movesUnderWay"][0]["replacements"], json!(["b-claim"]));
}

#[test]
fn a_drifted_source_is_not_replaced_again() {
    let mut fleet = mid_move("draining", ",purpose=drifted");
    fleet.drift_all_but(&["b"]);
    let plan = fleet.json("plan");
    assert_plans_no_more(&plan);
    assert_eq!(plan["movesUnderWay"], json!([the_move("drifted", "draining")]));
    assert!(!fleet.text("plan").contains("Held"));
    let node = fleet.json("explain node a");
    assert_eq!((&node["outcome"], &node["moveUnderWay"]), (&json!("leaving"), &the_move("drifted", "draining")));
}

#[test]
fn the_room_on_a_replacement_is_kept_for_the_pods_that_move_there() {
    let mut fleet = mid_move("launching", "");
    fleet.node("c", "default", "small");
    fleet.pod("db-0", "1500m", "default", "c");
    // `a` is about to be removed, and `b` cannot hold both pods.
    assert_eq!(each(&fleet.json("plan")["removedNodes"], "name"), ["a"]);
}

#[test]
fn a_source_that_has_gained_a_protected_pod_stays() {
    let mut fleet = mid_move("launching", "");
    fleet.get("Pod", "web-0")["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
    assert_says(&fleet.text("explain node a"), &["Node a stays", "karpenter.sh/do-not-disrupt"]);
    assert_eq!(each(&fleet.json("plan")["removedNodes"], "name"), ["b"]);
}

#[test]
fn a_move_that_has_lost_its_replacement_is_planned_anew() {
    let mut fleet = mid_move("launching", "");
    fleet.remove("Node", "b");
    fleet.remove("NodeClaim", "b-claim");
    let plan = fleet.json("plan");
    assert_eq!((&plan["movesUnderWay"], &plan["afterwards"]["costPerHour"]), (&json!([]), &json!(0.12)));
}

#[test]
fn the_room_that_a_pending_pod_takes_on_a_replacement_is_not_counted_twice() {
    let mut fleet = mid_move("launching", "");
    fleet.pod("late-0", "1500m", "default", "");
    let plan = fleet.json("plan");
    assert_eq!((&plan["movesUnderWay"], &plan["afterwards"]["nodes"]), (&json!([]), &json!(2)));
}

#[test]
fn a_deleted_node_gives_its_cause_which_decides_whether_a_protected_pod_gets_room() {
    let mut fleet = Fleet::of_small_nodes(1, "1");
    fleet.pod("db-0", "500m", "default", "n0")["metadata"]["annotations"] =
        json!({"karpenter.sh/do-not-disrupt": "true"});
    fleet.get("NodeClaim", "n0-claim")["metadata"]["deletionTimestamp"] = "2020-01-01T00:00:00Z".into();
    let has_room = |fleet: &Fleet| fleet.json("plan")["newNodes"].to_string().contains("default/db-0");
    assert!(!has_room(&fleet));
    fleet.get("NodeClaim", "n0-claim")["metadata"]["annotations"] =
        json!({"dovetail.dev/deletion-cause": "spot_interrupted"});
    assert!(has_room(&fleet));
    assert_says(&fleet.text("explain node n0"), &["it is being deleted, because"]);
    assert_says(&fleet.text("top"), &["Leaving: SpotInterrupted"]);
}

#[test]
fn a_pending_pod_does_not_go_to_a_source() {
    let mut fleet = mid_move("launching", "");
    fleet.pod("late-0", "8", "default", "");
    assert_eq!(each(&fleet.json("plan")["newNodes"], "pods"), [&json!(["default/late-0"])]);
    assert_says(&fleet.text("explain pod late-0"), &["goes to a new large", "1 a move under way removes it"]);
}

#[test]
fn the_rest_of_the_cluster_is_still_planned() {
    let mut fleet = mid_move("draining", "");
    fleet.pool("other");
    fleet.node("c", "other", "large");
    fleet.pod("db-0", "1", "other", "c");
    let plan = fleet.json("plan");
    assert_eq!(each(&plan["removedNodes"], "name"), ["a", "c"]);
    assert_eq!(each(&plan["moves"], "removedNodes"), [&json!(["c"])]);
    assert_eq!(plan["afterwards"]["costPerHour"], 0.24);
    assert_eq!(fleet.json("explain nodepool other")["movesUnderWay"], json!([]));
    assert_eq!(fleet.json("explain node c")["moveUnderWay"], Value::Null);
    assert_eq!(fleet.json("explain pod db-0")["moveUnderWay"], Value::Null);
}

#[test]
fn explain_shows_the_move_of_a_node_a_pod_and_a_pool() {
    let (fleet, the_move) = (mid_move("draining", ""), the_move("underutilized", "draining"));
    for (node, outcome) in [("a", "leaving"), ("b", "blocked")] {
        let report = fleet.json(&format!("explain node {node}"));
        assert_eq!((&report["outcome"], &report["moveUnderWay"]), (&json!(outcome), &the_move));
    }
    assert_eq!(fleet.json("explain pod web-0")["moveUnderWay"], the_move);
    assert_eq!(fleet.json("explain nodepool default")["movesUnderWay"], json!([the_move]));

    let details = "move-k7 (underutilized) is draining its sources.\n sources: a\n replacements: b";
    assert_says(&fleet.text("explain node a"), &["Node a goes: it is a source of a move under way.", details]);
    assert_says(&fleet.text("explain node b"), &["Node b stays: it is a replacement in a move under way.", details]);
    assert_says(&fleet.text("explain pod web-0"), &["is bound to node a, which a move under way removes.", details]);
    assert_says(
        &fleet.text("explain nodepool default"),
        &["1 move is under way", "move-k7 underutilized draining a b"],
    );
}

#[test]
fn top_shows_the_move_and_does_not_count_its_saving_as_open() {
    let top = mid_move("launching", "").text("top");
    let rows = ["Chosen: Underutilized, move-k7 launching", "Ready: Replacement, move-k7 launching"];
    assert_says(&top, &[&["Saving open $0.00/h", "Moving 2"], &rows[..]].concat());
}

#[test]
fn a_snapshot_keeps_the_move() {
    let fleet = mid_move("draining", "");
    let snapshot = fleet.snapshot(&[]);
    assert_plans_no_more(&snapshot.json("plan"));
    assert_eq!(snapshot.json("plan")["movesUnderWay"], json!([the_move("underutilized", "draining")]));
    for command in ["top", "explain node a", "explain node b", "explain pod web-0"] {
        assert_eq!(snapshot.text(command), fleet.text(command));
    }
}

#[test]
fn a_snapshot_keeps_the_move_when_names_are_replaced() {
    let snapshot = mid_move("draining", "").snapshot(&["--replace-names"]);
    let plan = snapshot.json("plan");
    assert_plans_no_more(&plan);
    assert_eq!(each(&plan["movesUnderWay"], "phase"), ["draining"]);
    let renamed = &plan["movesUnderWay"][0];
    for (field, original, instance_type) in [("sources", "a", "large"), ("replacements", "b", "small")] {
        let name = renamed[field][0].as_str().unwrap();
        let node = snapshot.json(&format!("explain node {name}"));
        assert_ne!(name, original);
        assert_eq!((&node["instanceType"], &node["moveUnderWay"]), (&json!(instance_type), renamed));
    }
    assert_ne!(renamed["id"], "move-k7");
    assert_says(&snapshot.text("top"), &["Saving open $0.00/h", "Moving 2"]);
}

#[test]
fn a_snapshot_with_replaced_names_keeps_why_a_claim_was_deleted() {
    let mut fleet = Fleet::of_small_nodes(1, "1");
    fleet.get("NodeClaim", "n0-claim")["metadata"]["annotations"] = json!({"dovetail.dev/deletion-cause": "drifted"});
    let saved = std::fs::read_to_string(fleet.snapshot(&["--replace-names"]).path().join("in.yaml")).unwrap();
    assert!(saved.contains(r#""dovetail.dev/deletion-cause":"drifted""#), "{saved}");
}
