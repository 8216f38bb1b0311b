//! What `plan`, `explain` and snapshots say of the pods that are not simply evicted.

use serde_json::{Value, json};

use crate::fleet::{Fleet, each};
use crate::support::assert_says;

const ASSUMED: &str = "The input lacks the Deployment of ReplicaSet default/web, so one with Kubernetes' defaults";

/// The large node `a`, whose only pod, `web-0`, is Ready and would fit a small one.
fn oversized() -> Fleet {
    let mut fleet = Fleet::new();
    fleet.node("a", "default", "large");
    ready_pod(&mut fleet, "web-0");
    fleet
}

fn ready_pod<'a>(fleet: &'a mut Fleet, name: &str) -> &'a mut Value {
    let pod = fleet.pod(name, "100m", "default", "a");
    pod["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    pod
}

fn owner(kind: &str, name: &str) -> Value {
    let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": format!("{kind}-{name}"), "controller": true}])
}

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "secret-image"}]}})
}

/// Adds the Deployment of this name, of one replica, and its ReplicaSet. Returns the Deployment.
fn deploy<'a>(fleet: &'a mut Fleet, name: &str) -> &'a mut Value {
    let spec = json!({"replicas": 1, "template": template()});
    let metadata = json!({"ownerReferences": owner("Deployment", name)});
    fleet.add("apps/v1", "ReplicaSet", name, json!({"metadata": metadata, "spec": spec}));
    fleet.add("apps/v1", "Deployment", name, json!({"spec": spec}))
}

fn job_pod(fleet: &mut Fleet, name: &str) {
    let pod = ready_pod(fleet, &format!("{name}-0"));
    pod["metadata"]["ownerReferences"] = owner("Job", name);
    pod["spec"]["restartPolicy"] = "Never".into();
}

fn job(fleet: &mut Fleet, name: &str, backoff_limit: u32) {
    job_pod(fleet, name);
    fleet.add("batch/v1", "Job", name, json!({"spec": {"backoffLimit": backoff_limit, "template": template()}}));
}

/// On a drifted node, `web-0` starts first, `db-0` goes down and `report-0` is awaited.
fn one_of_each() -> Fleet {
    let mut fleet = oversized();
    deploy(&mut fleet, "web");
    ready_pod(&mut fleet, "db-0");
    deploy(&mut fleet, "db")["spec"]["strategy"] = json!({"type": "Recreate"});
    job(&mut fleet, "report", 0);
    fleet
}

/// Checks that `plan` and `explain node` both keep `a` for this pod. Returns the reason.
#[track_caller]
fn kept_for(fleet: &Fleet, flags: &str, cause: &str, pod: &str) -> String {
    let (plan, report) = (fleet.json(&format!("plan{flags}")), fleet.json(&format!("explain node a{flags}")));
    assert_eq!(plan["removedNodes"], json!([]));
    let kept = &plan["blocked"][0];
    assert_eq!([&kept["cause"], &kept["nodes"][0]["pod"]], [cause, pod], "{plan}");
    assert_eq!([&report["cause"], &report["pod"]], [cause, pod]);
    let reason = report["reason"].as_str().unwrap();
    assert_says(&fleet.text(&format!("plan{flags}")), &[&format!("Node a stays: {reason}."), "to free it: "]);
    reason.into()
}

#[test]
fn a_missing_deployment_or_job_is_assumed_and_that_is_said() {
    let mut fleet = oversized();
    assert_eq!(each(&fleet.json("plan")["podsStartingFirst"], "pod"), ["default/web-0"]);
    assert_says(&fleet.text("plan"), &[ASSUMED, "Pod default/web-0 is evicted only once its successor is Ready."]);
    assert_says(&fleet.text("explain node a"), &[ASSUMED]);
    assert_eq!(fleet.snapshot(&[]).text("plan").matches(ASSUMED).count(), 1);

    deploy(&mut fleet, "web");
    assert_eq!(fleet.json("plan")["assumptions"], json!([]));
    fleet.remove("ReplicaSet", "web");
    assert_eq!(fleet.json("plan")["assumptions"], json!([]), "the pod's owner is named after the Deployment");

    job_pod(&mut fleet, "report");
    job_pod(&mut fleet, "train");
    let assumed = "The input lacks 2 Jobs, such as default/report, so 6 retries are assumed.";
    assert_eq!(fleet.json("plan")["assumptions"], json!([assumed]));
}

#[test]
fn a_last_ready_pod_that_cannot_be_doubled_keeps_its_node() {
    let reason = |fleet: &Fleet, flags| kept_for(fleet, flags, "last Ready pod", "default/web-0");
    let mut fleet = oversized();
    deploy(&mut fleet, "web");
    assert_says(&reason(&fleet, " --steering off"), &["may not patch the pod"]);

    let metrics = json!([{"type": "Resource", "resource": {"name": "memory", "target": {"type": "Utilization"}}}]);
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 3, "metrics": metrics});
    fleet.add("autoscaling/v2", "HorizontalPodAutoscaler", "web", json!({"spec": spec}));
    assert_says(&reason(&fleet, ""), &["HorizontalPodAutoscaler on memory"]);
    fleet.remove("HorizontalPodAutoscaler", "web");

    fleet.get("Deployment", "web")["spec"]["strategy"] = json!({"type": "Recreate"});
    assert_says(&reason(&fleet, ""), &["the strategy Recreate"]);
    assert_says(&fleet.text("explain node a"), &["owner: Deployment default/web", "spec.workloads.allowDowntime"]);

    fleet.policy("cheap", json!({"workloads": {"allowDowntime": true}}));
    assert_eq!(each(&fleet.json("plan")["podsGoingDown"], "pod"), ["default/web-0"]);
    assert_says(&fleet.text("explain node a"), &["Node a goes", "default/web-0 a", "workloads.allowDowntime: true"]);
}

#[test]
fn work_that_does_not_come_back_keeps_its_node() {
    let mut fleet = oversized();
    ready_pod(&mut fleet, "debug")["metadata"]["ownerReferences"] = json!([]);
    kept_for(&fleet, "", "pod with no controller", "default/debug");
    fleet.remove("Pod", "debug");
    job(&mut fleet, "report", 0);
    kept_for(&fleet, "", "Job's last retry", "default/report-0");
}

#[test]
fn a_roll_lists_the_pods_that_go_down_start_first_or_are_awaited() {
    let mut fleet = one_of_each();
    let workspace = fleet.workspace();
    fleet.drift_all_but(&[]);
    workspace.write("edit.yaml", &fleet.get("NodePool", "default").to_string());
    let preview = "plan --apply edit.yaml --instance-types types.json";
    let pod = |name: &str, workload: &str| json!({"pod": format!("default/{name}-0"), "workload": format!("{workload} default/{name}"), "node": "a"});
    let mut down = pod("db", "Deployment");
    down["reason"] = "its Deployment has the strategy Recreate".into();
    for report in [workspace.json(preview), fleet.json("plan"), fleet.json("explain node a")] {
        assert_eq!(report["podsGoingDown"], json!([down]));
        assert_eq!(report["podsStartingFirst"], json!([pod("web", "Deployment")]));
        assert_eq!(report["podsAwaited"], json!([pod("report", "Job")]));
    }
    let plan = fleet.json("plan");
    assert_eq!([&plan["evictions"], &plan["replacements"]["evictions"]], [2, 2]);
    let said = ["default/db-0 a its Deployment has the strategy Recreate", "default/report-0 a Job default/report"];
    for text in [workspace.text(preview), fleet.text("plan"), fleet.text("explain node a")] {
        assert_says(&text, &said);
    }
}

#[test]
fn a_snapshot_keeps_what_workloads_say_and_loses_their_names() {
    let mut fleet = one_of_each();
    fleet.drift_all_but(&[]);
    fleet.node("b", "default", "small");
    let pod = fleet.pod("cart-0", "100m", "default", "b");
    pod["metadata"]["ownerReferences"] = owner("Deployment", "cart");
    pod["metadata"]["annotations"] = json!({
        "dovetail.dev/reparented": "replicaSet=cart,uid=ReplicaSet-cart,since=2020-01-01T00:00:00Z,awaited=1",
        "dovetail.dev/failed-starts": "count=1,last=2020-01-01T00:00:00Z",
    });
    deploy(&mut fleet, "cart");
    for flags in [&[][..], &["--replace-names"]] {
        let saved = fleet.snapshot(flags);
        let plan = saved.json("plan");
        assert_eq!(each(&plan["podsGoingDown"], "reason"), ["its Deployment has the strategy Recreate"]);
        assert_eq!(["podsStartingFirst", "podsAwaited"].map(|list| each(&plan[list], "pod").len()), [1, 1]);
        assert_eq!(plan["assumptions"], json!([]), "the reparented pod has lost its ReplicaSet");
        let text = std::fs::read_to_string(saved.path().join("in.yaml")).unwrap();
        assert_says(&text, &["since=2020-01-01T00:00:00Z,awaited=1", "count=1,last=2020-01-01T00:00:00Z"]);
        assert!(!text.contains("secret-image"));
        assert_eq!(["cart", "report", "web"].map(|name| text.contains(name)), [flags.is_empty(); 3]);
    }
}

#[test]
fn a_reader_who_may_not_list_workloads_gets_a_plan() {
    let mut fleet = oversized();
    deploy(&mut fleet, "web")["spec"]["strategy"] = json!({"type": "Recreate"});
    assert_says(&fleet.live_text("plan", &[]), &["the strategy Recreate"]);
    let forbidden = &["deployments", "replicasets", "statefulsets", "jobs", "horizontalpodautoscalers"];
    assert_says(&fleet.live_text("plan", forbidden), &["It removes 1 node", ASSUMED]);
}

#[test]
fn explain_suggests_passing_a_budget_that_blocks_for_ever() {
    let mut fleet = oversized();
    deploy(&mut fleet, "web");
    let budget = fleet.budget("one", json!({}), 0);
    (budget["spec"]["minAvailable"], budget["status"]["currentHealthy"]) = (1.into(), 1.into());
    assert_says(&fleet.text("explain node a"), &["PodDisruptionBudget one", "spec.workloads.passBlockingBudgets"]);
    fleet.policy("pass", json!({"workloads": {"passBlockingBudgets": true}}));
    assert_eq!(each(&fleet.json("plan")["podsStartingFirst"], "pod"), ["default/web-0"]);
}

#[test]
fn drift_starts_the_successor_first_despite_an_autoscaler_on_memory() {
    let mut fleet = oversized();
    deploy(&mut fleet, "web");
    let metrics = json!([{"type": "Resource", "resource": {"name": "memory", "target": {"type": "Utilization"}}}]);
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 3, "metrics": metrics});
    fleet.add("autoscaling/v2", "HorizontalPodAutoscaler", "web", json!({"spec": spec}));
    fleet.drift_all_but(&[]);
    let plan = fleet.json("plan");
    assert_eq!(each(&plan["podsStartingFirst"], "pod"), ["default/web-0"]);
    assert_eq!(plan["podsGoingDown"], json!([]));
}
