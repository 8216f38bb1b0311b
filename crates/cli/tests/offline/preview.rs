//! `dovetail plan --apply`, on a dump.

use serde_json::{Value, json};

use crate::fleet::{Fleet, each};
use crate::support::{assert_says, deployment, dovetail};

const WOULD_ROLL: i32 = 2;
const PREVIEW: &str = "plan --exit-code --apply edit.yaml --instance-types types.json";

/// Gives the exit code, and all that was printed.
fn run(fleet: &Fleet, documents: &[&dyn ToString], arguments: &str) -> (i32, String, String) {
    let workspace = fleet.workspace();
    workspace.write("edit.yaml", &documents.iter().map(|it| format!("---\n{}\n", it.to_string())).collect::<String>());
    let output = workspace.command(arguments).output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), out, errors)
}

#[track_caller]
fn text(fleet: &Fleet, documents: &[&dyn ToString], expected: i32) -> String {
    let (code, out, errors) = run(fleet, documents, PREVIEW);
    assert_eq!(code, expected, "{out}{errors}");
    out + &errors
}

#[track_caller]
fn json(fleet: &Fleet, documents: &[&dyn ToString], expected: i32) -> Value {
    let (code, out, errors) = run(fleet, documents, &format!("{PREVIEW} --feature-gates StaticCapacity=true -o json"));
    assert_eq!(code, expected, "{out}{errors}");
    serde_json::from_str(&out).unwrap()
}

/// The object as it is in its author's file.
fn manifest(fleet: &mut Fleet, kind: &str, name: &str) -> Value {
    let held = fleet.get(kind, name);
    json!({"apiVersion": held["apiVersion"], "kind": kind, "metadata": {"name": name}, "spec": held["spec"]})
}

fn relabelled(fleet: &mut Fleet) -> Value {
    let mut pool = manifest(fleet, "NodePool", "default");
    pool["spec"]["template"]["metadata"] = json!({"labels": {"team": "a"}});
    pool
}

fn policy(spec: Value) -> Value {
    json!({"apiVersion": "dovetail.dev/v1alpha1", "kind": "DisruptionPolicy", "metadata": {"name": "p"}, "spec": spec})
}

fn daemon_set(cpu: &str, priority_class: &str) -> Value {
    let containers = json!([{"name": "main", "resources": {"requests": {"cpu": cpu}}}]);
    let template = json!({"spec": {"containers": containers, "priorityClassName": priority_class}});
    let spec = json!({"selector": {}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec})
}

#[test]
fn an_edit_of_the_template_repacks_the_pool_in_growing_waves() {
    let mut fleet = Fleet::of_small_nodes(8, "900m");
    let pool = relabelled(&mut fleet);
    let plan = json(&fleet, &[&pool], WOULD_ROLL);
    assert_eq!(each(&plan["removedNodes"], "reason"), ["drifted"; 8]);
    assert_eq!(each(&plan["newNodes"], "instanceType"), ["small"; 4]);
    assert_eq!(each(&plan["outdatedNodes"], "causedByEdit"), [true; 8]);
    assert_eq!([&plan["evictions"], &plan["waves"]], [8, 4]);
    assert_eq!([&plan["today"]["costPerHour"], &plan["afterwards"]["costPerHour"]], [0.96, 0.48]);
    assert_says(
        &text(&fleet, &[&pool], WOULD_ROLL),
        &[
            "Nothing has been applied.",
            "would replace or remove 8 nodes.",
            "after applying 4 0.4800",
            "takes 4 waves and 8 evictions, and launches 4 × small",
            "default 8 0 n0 NodePool default changed spec.template.metadata.labels",
        ],
    );
    assert_eq!(run(&fleet, &[&pool], &PREVIEW.replace(" --exit-code", "")).0, 0);
    assert_eq!(json(&fleet, &[&pool, &policy(json!({"nodesPerHour": 1}))], WOULD_ROLL)["waves"], 8);
}

#[test]
fn each_changed_field_has_its_old_and_new_value() {
    let mut fleet = Fleet::of_small_nodes(1, "1");
    let requirement = |key: &str| json!({"key": key, "operator": "Exists"});
    let (kept, added) = (requirement("karpenter.sh/capacity-type"), requirement("topology.kubernetes.io/zone"));
    fleet.get("NodePool", "default")["spec"]["template"]["spec"]["requirements"] = json!([kept]);
    fleet.get("NodePool", "default")["metadata"]["annotations"] = json!({"karpenter.sh/nodepool-hash-version": "v3"});
    fleet.policy("p", json!({"nodesPerHour": 5, "paused": true}));
    let mut pool = relabelled(&mut fleet);
    pool["spec"]["template"]["spec"]["requirements"] = json!([kept, added]);
    pool["spec"]["disruption"]["consolidateAfter"] = "5m".into();
    pool["metadata"]["annotations"] = json!({"dovetail.dev/resume-rollout": "now"});
    let files: [&dyn ToString; 2] = [&pool, &policy(json!({"nodesPerHour": 5}))];

    let changes = &json(&fleet, &files, WOULD_ROLL)["preview"]["changes"];
    let expected = json!([
        {"field": "spec.template.metadata.labels.team", "old": null, "new": "a"},
        {"field": "spec.template.spec.requirements", "old": [kept], "new": [kept, added]},
        {"field": "spec.disruption.consolidateAfter", "old": "30s", "new": "5m"},
        {"field": "metadata.annotations.dovetail.dev/resume-rollout", "old": null, "new": "now"},
    ]);
    assert_eq!(each(changes, "values"), [&expected, &json!([{"field": "spec.paused", "old": true, "new": null}])]);
    let said = [
        "spec.disruption.consolidateAfter\n old: \"30s\"\n new: \"5m\"\n",
        &format!("requirements\n old: […]\n new: [{added},…]\n"),
        "DisruptionPolicy p\n spec.paused\n old: true\n new: (absent)\n",
    ];
    assert_says(&text(&fleet, &files, WOULD_ROLL), &said);
}

#[test]
fn a_label_that_is_taken_away_is_named() {
    let mut fleet = Fleet::of_small_nodes(1, "1");
    let bare = manifest(&mut fleet, "NodePool", "default");
    fleet.get("NodePool", "default")["spec"] = relabelled(&mut fleet)["spec"].clone();
    fleet.get("NodeClaim", "n0-claim")["metadata"]["labels"]["team"] = "a".into();
    assert_says(&text(&fleet, &[&bare], WOULD_ROLL), &["NodePool default changed spec.template.metadata.labels"]);
}

#[test]
fn a_file_that_changes_nothing_plans_nothing_although_the_fleet_could_be_repacked() {
    let mut fleet = Fleet::of_small_nodes(2, "500m");
    let written = manifest(&mut fleet, "NodePool", "default");
    // As Karpenter's CRD and `kubectl get` leave it.
    let held = fleet.get("NodePool", "default");
    held["spec"]["template"]["spec"]["expireAfter"] = "720h".into();
    held["metadata"]["resourceVersion"] = "8".into();
    let mut saved = held.clone();
    saved["metadata"]["resourceVersion"] = "7".into();
    let plan = json(&fleet, &[&written], 0);
    assert_eq!([&plan["removedNodes"], &plan["newNodes"], &plan["preview"]["changes"][0]["fields"]], [&json!([]); 3]);
    assert_says(&text(&fleet, &[&saved], 0), &["NodePool default none", "replace no node", "kubectl would refuse it"]);
    saved["spec"]["template"]["spec"]["expireAfter"] = "24h".into();
    assert_says(&text(&fleet, &[&saved], WOULD_ROLL), &["changed spec.template.spec.expireAfter"]);
}

#[test]
fn an_edit_that_unblocks_consolidation_says_so() {
    let mut fleet = Fleet::of_small_nodes(2, "500m");
    let pool = manifest(&mut fleet, "NodePool", "default");
    fleet.disruption()["consolidateAfter"] = "Never".into();
    assert_says(&text(&fleet, &[&pool], 0), &["repacking would remove 1 node", "it would remove no node"]);
}

#[test]
fn a_closed_window_does_not_hide_what_the_roll_takes() {
    let mut fleet = Fleet::of_small_nodes(4, "900m");
    let mut pool = relabelled(&mut fleet);
    // It is open for one minute in four years.
    let closed = policy(json!({"allowWindows": [{"schedule": "0 0 29 2 *", "duration": "1m"}]}));
    let plan = json(&fleet, &[&pool, &closed], WOULD_ROLL);
    assert_eq!([&plan["evictions"], &plan["preview"]["nodesHeld"]], [0, 4]);
    let open = json(&fleet, &[&pool], WOULD_ROLL);
    assert_eq!(open["preview"]["onceOpen"], Value::Null);
    for field in ["replacements", "afterwards"] {
        assert_eq!(plan["preview"]["onceOpen"][field], open[field]);
    }
    let said = ["replacing 4 outdated nodes takes 3 waves and 4 evictions", "has 2 nodes, at $0.2400 an hour"];
    assert_says(&text(&fleet, &[&pool, &closed], WOULD_ROLL), &said);

    pool["spec"]["disruption"]["budgets"] =
        json!([{"nodes": "100%"}, {"nodes": "0", "schedule": "@hourly", "duration": "2h"}]);
    assert_says(&text(&fleet, &[&pool], WOULD_ROLL), &said);
    pool["spec"]["disruption"]["budgets"] = json!([{"nodes": "0"}]);
    assert_eq!(json(&fleet, &[&pool], WOULD_ROLL)["preview"]["onceOpen"], Value::Null);
}

#[test]
fn a_node_that_is_drifted_but_held_still_counts() {
    let mut fleet = Fleet::of_small_nodes(1, "1");
    let pool = relabelled(&mut fleet);
    assert_says(&text(&fleet, &[&pool, &policy(json!({"paused": true}))], WOULD_ROLL), &["once no longer held"]);
    let exempt = policy(json!({"rollout": {"newNodesOnly": true}}));
    assert_says(&text(&fleet, &[&pool, &exempt], 0), &["applies changes to new nodes only"]);

    fleet.budget("strict", json!({}), 0);
    let plan = json(&fleet, &[&pool], WOULD_ROLL);
    assert_eq!(plan["removedNodes"], json!([]));
    assert_says(plan["blocked"][0]["nodes"][0]["reason"].as_str().unwrap(), &["PodDisruptionBudget strict"]);

    let mut looser = manifest(&mut fleet, "PodDisruptionBudget", "strict");
    looser["spec"]["maxUnavailable"] = "10%".into();
    fleet.get("Pod", "web-0")["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
    assert_eq!(each(&json(&fleet, &[&pool, &looser], WOULD_ROLL)["removedNodes"], "name"), ["n0"]);
}

#[test]
fn drift_that_was_due_counts_only_if_the_edit_unblocks_it() {
    let mut fleet = Fleet::of_small_nodes(2, "1500m");
    let reverted = manifest(&mut fleet, "NodePool", "default");
    fleet.drift_all_but(&["n1"]);
    let same = manifest(&mut fleet, "NodePool", "default");
    assert_says(&text(&fleet, &[&same], 0), &["replace no node", "default 1 0 n0 already due: "]);
    assert_says(&text(&fleet, &[&reverted], 0), &["1 node would no longer be outdated"]);
    let mut further = same.clone();
    further["spec"]["template"]["spec"]["expireAfter"] = "1h".into();
    assert_eq!(each(&json(&fleet, &[&further], WOULD_ROLL)["outdatedNodes"], "causedByEdit"), [false, true]);

    fleet.policy("p", json!({"paused": true}));
    text(&fleet, &[&same], 0);
    assert_says(&text(&fleet, &[&policy(json!({}))], WOULD_ROLL), &["DisruptionPolicy p spec.paused", "remove 1 node"]);
}

#[test]
fn limits_bound_the_replacements() {
    let mut fleet = Fleet::of_small_nodes(3, "1500m");
    let mut pool = relabelled(&mut fleet);
    pool["spec"]["limits"] = json!({"cpu": 8});
    assert_eq!(json(&fleet, &[&pool], WOULD_ROLL)["replacements"]["nodes"], 3);
    pool["spec"]["limits"] = json!({"cpu": 6});
    assert_says(&text(&fleet, &[&pool], WOULD_ROLL), &["Held: 3 nodes", "would have nowhere to go"]);
}

#[test]
fn a_new_daemon_set_moves_pods_or_resizes_or_preempts() {
    let mut fleet = Fleet::of_small_nodes(2, "1");
    fleet.pod("web-full", "1", "default", "n0");
    let (agent, resize) = (daemon_set("500m", ""), policy(json!({"resizeForDaemonSets": true})));
    assert_says(
        &text(&fleet, &[&agent], 0),
        &["without room: 1", "would replace no node", "n0 it stays, and pods move to make room on it"],
    );
    let plan = json(&fleet, &[&agent, &resize], WOULD_ROLL);
    assert_eq!([each(&plan["removedNodes"], "name"), each(&plan["removedNodes"], "reason")], [["n0"], ["resized"]]);
    assert_eq!(each(&plan["newNodes"], "requests"), [&json!({"cpu": "1500m", "pods": "2"}); 2]);
    let critical = daemon_set("500m", "system-node-critical");
    assert_says(&text(&fleet, &[&critical, &resize], 0), &["others preempted: 1", "Launch 1 node for 1 pod"]);
}

#[test]
fn an_edited_daemon_set_gives_its_room_back_and_grows_on_new_nodes_too() {
    let mut fleet = Fleet::of_small_nodes(1, "1500m");
    fleet.add("apps/v1", "DaemonSet", "agent", daemon_set("400m", ""));
    fleet.pod("agent-x", "400m", "default", "n0")["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet".into();
    let resize = policy(json!({"resizeForDaemonSets": true}));
    assert_says(&text(&fleet, &[&daemon_set("400m", ""), &resize], 0), &["asks the same of nodes"]);
    assert_says(&text(&fleet, &[&daemon_set("500m", ""), &resize], 0), &["pods made: 1\n"]);
    let plan = json(&fleet, &[&daemon_set("600m", ""), &resize], WOULD_ROLL);
    assert_eq!(plan["newNodes"][0]["requests"]["cpu"], "2100m");
}

#[test]
fn a_file_may_hold_all_kinds_at_once() {
    let mut fleet = Fleet::of_small_nodes(2, "1");
    let mut pool = relabelled(&mut fleet);
    pool["spec"]["template"]["spec"]["nodeClassRef"]["name"] = "next".into();
    let class = "{apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass, metadata: {name: next}}";
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web}}";
    let (policy, agent) = (policy(json!({"rollout": {"canaryNodes": 2}})), daemon_set("100m", ""));
    let plan = json(&fleet, &[&pool, &class, &policy, &agent, &deployment("web", 3, "800m", ""), &service], WOULD_ROLL);
    // The new replica goes to an outdated node, which is replaced all the same.
    assert_eq!(each(&plan["removedNodes"], "name"), ["n0", "n1"]);
    assert_eq!(each(&plan["newNodes"], "pods").iter().map(|pods| pods.as_array().unwrap().len()).sum::<usize>(), 3);
    assert_eq!([&plan["existingNodes"], &plan["warnings"]], [&json!([]); 2]);
    assert_eq!((&plan["waves"], each(&plan["preview"]["changes"], "object").len()), (&json!(1), 5));
}

#[test]
fn workloads_and_a_new_pool_launch_nodes_and_replace_none() {
    let mut fleet = Fleet::of_small_nodes(2, "2");
    let mut pool = manifest(&mut fleet, "NodePool", "default");
    pool["metadata"]["name"] = "batch".into();
    let job = deployment("job", 1, "2", "nodeSelector: {karpenter.sh/nodepool: batch},");
    assert_eq!(each(&json(&fleet, &[&pool, &job], 0)["newNodes"], "pool"), ["batch"]);
    assert_says(&text(&fleet, &[&deployment("web", 2, "2", "")], 0), &["pods added: 0; taken as they run: 2"]);
    assert_says(&text(&fleet, &[&deployment("web", 2, "3", "")], 0), &["larger requests: 2", "1 node for 2 pods"]);
}

#[test]
fn a_static_pool_is_scaled_and_replaced_one_for_one() {
    let mut fleet = Fleet::of_small_nodes(2, "500m");
    fleet.get("NodePool", "default")["spec"]["replicas"] = 2.into();
    let mut pool = manifest(&mut fleet, "NodePool", "default");
    pool["spec"]["replicas"] = 4.into();
    pool["spec"]["limits"] = json!({"nodes": 3});
    let grown = json(&fleet, &[&pool], 0);
    assert_eq!(grown["afterwards"]["nodes"], 3);
    assert_eq!(grown["shortfalls"]["default"], "spec.limits.nodes is 3");
    pool["spec"]["replicas"] = 1.into();
    assert_eq!(each(&json(&fleet, &[&pool], WOULD_ROLL)["removedNodes"], "reason"), ["overprovisioned"]);

    let mut pool = relabelled(&mut fleet);
    pool["spec"]["limits"] = json!({"nodes": 2});
    assert_eq!(each(&json(&fleet, &[&pool], WOULD_ROLL)["blocked"], "cause"), ["limits.nodes"]);
    let plan = json(&fleet, &[&pool, &policy(json!({"rollout": {"deleteFirst": true}}))], WOULD_ROLL);
    assert_eq!([&plan["replacements"]["nodes"], &plan["afterwards"]["nodes"]], [2, 2]);
}

#[test]
fn what_only_aws_can_tell_counts_as_a_roll() {
    let mut fleet = Fleet::of_small_nodes(1, "1");
    let class_ref = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "ec2"});
    fleet.get("NodePool", "default")["spec"]["template"]["spec"]["nodeClassRef"] = class_ref.clone();
    fleet.get("NodeClaim", "n0-claim")["spec"]["nodeClassRef"] = class_ref;
    let spec = json!({"role": "nodes", "amiSelectorTerms": [{"alias": "al2023@v20250101"}],
        "subnetSelectorTerms": [{"id": "subnet-1"}], "securityGroupSelectorTerms": [{"id": "sg-1"}]});
    fleet.add("karpenter.k8s.aws/v1", "EC2NodeClass", "ec2", json!({"spec": spec}));
    let mut class = manifest(&mut fleet, "EC2NodeClass", "ec2");
    assert_says(&text(&fleet, &[&class], 0), &["EC2NodeClass ec2 none"]);
    class["spec"]["amiSelectorTerms"][0]["alias"] = "al2023@v20250202".into();
    let said = ["MAY REPLACE", "Only AWS can tell what spec.amiSelectorTerms of EC2NodeClass ec2", "Up to 1 node"];
    assert_says(&text(&fleet, &[&class], WOULD_ROLL), &said);
    class["spec"]["role"] = "other".into();
    assert_says(&text(&fleet, &[&class], WOULD_ROLL), &["remove 1 node", "EC2NodeClass ec2 changed spec.role"]);
    class["spec"]["userData"] = "#!/bin/sh\nTOKEN=secret".into();
    let change = &json(&fleet, &[&class], WOULD_ROLL)["preview"]["changes"][0];
    assert_eq!(each(&change["values"], "field"), ["spec.role", "spec.amiSelectorTerms"]);
    assert_says(&change["fields"].to_string(), &["spec.userData"]);
}

#[test]
fn an_edit_that_would_be_refused_is_an_error_with_its_line() {
    let fleet = Fleet::of_small_nodes(1, "1");
    let pool = "apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default, uid: saved}
spec:
  template:
    spec:
      requirements: []
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}";
    for (edit, message) in [
        (format!("{pool}\n      expireAfter: 30d"), "edit.yaml:10: NodePool default: spec.template.spec.expireAfter"),
        (format!("{pool}\n  wieght: 1"), "edit.yaml:10: NodePool default: spec.wieght"),
        (format!("{pool}\n  replicas: 1"), "replicas cannot be added to a pool"),
        (format!("{pool}\n  disruption: {{consolidateAfter: 1d}}"), "spec.disruption.consolidateAfter: "),
        (pool.replace("KWOKNodeClass", "Other"), "edit.yaml:9: NodePool default: spec.template.spec.nodeClassRef"),
        (String::new(), "hold no objects"),
    ] {
        assert_says(&text(&fleet, &[&edit], 1), &[message]);
    }
}

#[test]
fn the_help_says_that_nothing_is_applied() {
    let help = dovetail(&["plan", "-h"]).output().unwrap().stdout;
    assert_says(&String::from_utf8(help).unwrap(), &["NOTHING IS APPLIED"]);
    assert_eq!(run(&Fleet::new(), &[], "plan --exit-code").0, 1);
    assert_says(&run(&Fleet::new(), &[], "plan --apply - -f -").2, &["cannot both read standard input"]);
}
