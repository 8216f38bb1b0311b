//! CapacityBuffers in files.

use serde_json::json;

use crate::fleet::Fleet;
use crate::support::{CLASS, Workspace, assert_says, deployment, pool};

const GATE: &str = "--feature-gates CapacityBuffer=true";
const API_VERSION: &str = "autoscaling.x-k8s.io/v1beta1";

fn buffer(spec: &str) -> String {
    format!("{{apiVersion: {API_VERSION}, kind: CapacityBuffer, metadata: {{name: spare}}, spec: {{{spec}}}}}")
}

#[test]
fn plan_buys_for_a_buffer_only_with_the_gate_on() {
    let buffer = buffer("scalableRef: {kind: Deployment, name: web}, percentage: 50");
    let files = Workspace::new(&[CLASS, &pool("default", ""), &buffer, &deployment("web", 4, "3", "")]);
    let placeholders =
        |arguments: &str| files.json(arguments)["newNodes"].to_string().matches("default/spare#").count();
    assert_eq!((placeholders("plan"), placeholders(&format!("plan {GATE}"))), (0, 2));
    assert_says(
        &files.json("plan")["warnings"].to_string(),
        &["no effect without --feature-gates CapacityBuffer=true"],
    );
    assert_says(&files.text(&format!("plan {GATE}")), &["for 6 pods"]);
}

#[test]
fn plan_says_why_a_buffer_gets_no_room() {
    let plan = |spec: &str| {
        let files = Workspace::new(&[CLASS, &pool("default", ""), &buffer(spec), &deployment("web", 0, "9000", "")]);
        files.json(&format!("plan {GATE}"))
    };
    let warnings = plan("podTemplateRef: {name: lost}, replicas: 1")["warnings"].to_string();
    assert_says(
        &warnings,
        &["CapacityBuffer default/spare: spec.podTemplateRef: PodTemplate default/lost does not exist"],
    );
    let unplaced = &plan("scalableRef: {kind: Deployment, name: web}, replicas: 1")["unplaced"];
    assert_eq!(unplaced[0]["workload"], "CapacityBuffer default/spare");
}

#[test]
fn explain_names_the_buffer_that_keeps_an_empty_node() {
    let mut fleet = Fleet::new();
    fleet.node("idle", "default", "small");
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "1"}}});
    fleet.add("v1", "PodTemplate", "shape", json!({"template": {"spec": {"containers": [container]}}}));
    fleet.add(
        API_VERSION,
        "CapacityBuffer",
        "spare",
        json!({"spec": {"podTemplateRef": {"name": "shape"}, "replicas": 2}}),
    );
    assert_says(
        &fleet.text(&format!("explain node idle {GATE}")),
        &["CapacityBuffer default/spare counts on its room"],
    );
    assert_eq!(fleet.json(&format!("plan {GATE}"))["removedNodes"], json!([]));
    assert_ne!(fleet.json("plan")["removedNodes"], json!([]));
}

#[test]
fn validate_warns_of_a_buffer_that_would_not_do_what_it_says() {
    for (spec, warning) in [
        ("podTemplateRef: {name: a}, replicas: 1", "1 accepted, 0 refused, 0 warnings"),
        ("replicas: 1", "neither a podTemplateRef nor a scalableRef"),
        ("scalableRef: {kind: Job, name: a}, replicas: 1", r#"spec.scalableRef.kind: "Job" is not one of"#),
        ("scalableRef: {kind: Deployment, name: a}", "it keeps no room"),
        ("podTemplateRef: {name: a}, replicas: 1, percentage: 5", "spec.percentage: it has no effect"),
        ("podTemplateRef: {name: a}, replicas: 1, provisioningStrategy: standby", "keeps nodes running"),
    ] {
        assert_says(&Workspace::new(&[&buffer(spec)]).text("validate"), &[warning]);
    }
}
