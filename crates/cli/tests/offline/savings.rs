//! `dovetail cost --savings`

use serde_json::{Value, json};

use crate::all_nodes::Groups;
use crate::fleet::Fleet;
use crate::support::{assert_says, dovetail};

/// Each edit as its kind, its subject and its cents an hour.
fn edits(report: &Value) -> Vec<String> {
    let edits = report["savings"]["edits"].as_array().unwrap().iter();
    let cents = |edit: &Value| (edit["savingPerHour"].as_f64().unwrap() * 100.0).round();
    edits
        .map(|it| format!("{} {} {}", it["kind"].as_str().unwrap(), it["subject"].as_str().unwrap(), cents(it)))
        .collect()
}

fn saved_by(fleet: &Fleet) -> Vec<String> {
    edits(&fleet.json("cost --savings"))
}

/// Four nodes at 12 cents, whose pods would fit on one. `edit` is applied to each pod.
fn four_nodes(edit: impl Fn(&mut Value)) -> Fleet {
    let mut fleet = Fleet::of_small_nodes(4, "400m");
    each_pod(&mut fleet, edit);
    fleet
}

fn each_pod(fleet: &mut Fleet, edit: impl Fn(&mut Value)) {
    (0..4).for_each(|index| edit(fleet.get("Pod", &format!("web-{index}"))));
}

#[test]
fn what_repacking_saves_by_itself_is_credited_to_no_edit() {
    let fleet = four_nodes(|pod| {
        let spread =
            json!({"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule"});
        pod["spec"]["topologySpreadConstraints"] = json!([spread]);
    });
    let report = fleet.json("cost --savings");
    assert_eq!((edits(&report), &report["savings"]["repacking"]["savingPerHour"]), (vec![], &json!(0.36)));
    assert_says(&fleet.text("cost --savings"), &["repacking saves $262.80 a month, or 75%", "Of 1 edit tried, none"]);
}

/// Cents an hour, once all that `plan` foresees has been done.
fn planned(plan: &Value) -> f64 {
    let later = plan["laterSaving"]["savingPerHour"].as_f64().unwrap_or_default();
    (plan["afterwards"]["costPerHour"].as_f64().unwrap() - later) * 100.0
}

/// Only `expected` is listed, in words that hold `words`. After `edit`, `plan` is cheaper by just as much.
#[track_caller]
fn assert_saves(mut fleet: Fleet, expected: &str, words: &str, edit: impl Fn(&mut Fleet)) {
    let (report, before) = (fleet.json("cost --savings"), planned(&fleet.json("plan")));
    assert_eq!(edits(&report), [expected]);
    assert_says(report["savings"]["edits"][0]["edit"].as_str().unwrap(), &[words]);
    edit(&mut fleet);
    assert_eq!((before - planned(&fleet.json("plan"))).round().to_string(), expected.rsplit_once(' ').unwrap().1);
    assert_eq!(saved_by(&fleet), [""; 0]);
}

fn without(part: &'static str, field: &'static str) -> impl Fn(&mut Fleet) {
    move |fleet| each_pod(fleet, |pod| drop(pod[part].as_object_mut().unwrap().remove(field)))
}

fn protect(object: &mut Value) {
    object["metadata"]["annotations"] = json!({"karpenter.sh/do-not-disrupt": "true"});
}

#[test]
fn each_rule_of_a_workload_is_priced() {
    let (selector, host) = (json!({"matchLabels": {"app": "web"}}), "kubernetes.io/hostname");
    let apart = four_nodes(|pod| {
        let terms = json!([{"topologyKey": host, "labelSelector": selector}]);
        pod["spec"]["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    });
    assert_says(&apart.text("cost --savings"), &["$262.80 a month (75%): ReplicaSet default/web"]);
    assert_saves(apart, "antiAffinity ReplicaSet default/web 36", "podAntiAffinity", without("spec", "affinity"));

    let (field, expected) = ("topologySpreadConstraints", "spread ReplicaSet default/web 36");
    let spread = four_nodes(|pod| {
        pod["spec"][field] = json!([{
            "maxSkew": 1, "minDomains": 4, "topologyKey": host, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector,
        }]);
    });
    assert_saves(spread, expected, field, without("spec", field));

    let expected = "doNotDisrupt ReplicaSet default/web 36";
    assert_saves(four_nodes(protect), expected, "karpenter.sh/do-not-disrupt", without("metadata", "annotations"));

    let mut guarded = four_nodes(|pod| pod["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]));
    guarded.budget("web", selector, 0);
    assert_saves(guarded, "budget PodDisruptionBudget default/web 36", "maxUnavailable: 1", |fleet| {
        fleet.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"] = 1.into();
    });
}

#[test]
fn workloads_that_keep_the_same_nodes_are_one_edit() {
    let mut fleet = four_nodes(protect);
    (0..4).for_each(|index| protect(fleet.pod(&format!("api-{index}"), "50m", "default", &format!("n{index}"))));
    let report = fleet.json("cost --savings");
    assert_eq!(edits(&report), ["doNotDisrupt 2 workloads, such as ReplicaSet default/api 36"]);
    assert_eq!(report["savings"]["edits"][0]["objects"], json!(["ReplicaSet default/api", "ReplicaSet default/web"]));

    // A second workload that adds nothing is not asked to change.
    let mut fleet = four_nodes(protect);
    protect(fleet.pod("api-0", "50m", "default", "n0"));
    assert_eq!(saved_by(&fleet), ["doNotDisrupt ReplicaSet default/web 36"]);
}

#[test]
fn what_holds_a_pool_or_its_nodes_is_priced() {
    for (field, value, words, edited) in [
        ("consolidationPolicy", json!("WhenEmpty"), "WhenEmptyOrUnderutilized", json!("WhenEmptyOrUnderutilized")),
        ("consolidateAfter", json!("Never"), "5m", json!("5m")),
        ("budgets", json!([{"nodes": "0"}]), "10%", json!([{"nodes": "10%"}])),
    ] {
        let mut fleet = four_nodes(|_| ());
        fleet.disruption()[field] = value;
        assert_saves(fleet, "consolidation NodePool default 36", words, |it| it.disruption()[field] = edited.clone());
    }
    let mut fleet = four_nodes(|_| ());
    fleet.policy("freeze", json!({"paused": true}));
    assert_saves(fleet, "consolidation DisruptionPolicy freeze 36", "spec.paused: false", |fleet| {
        fleet.get("DisruptionPolicy", "freeze")["spec"]["paused"] = false.into();
    });

    let mut fleet = four_nodes(|_| ());
    ["n0", "n1"].into_iter().for_each(|node| protect(fleet.get("Node", node)));
    assert_saves(fleet, "doNotDisrupt 2 nodes, such as Node n0 12", "do-not-disrupt", |fleet| {
        ["n0", "n1"].into_iter().for_each(|node| fleet.get("Node", node)["metadata"]["annotations"] = json!({}));
    });
}

#[test]
fn a_gate_that_hides_a_large_saving_behind_a_small_one_is_found() {
    let mut fleet = Fleet::bought_as("spot");
    (0..15).for_each(|index| fleet.offer(&format!("medium{index}"), 10, 0.64));
    for index in 0..10 {
        fleet.node(&format!("n{index}"), "default", "large");
        fleet.pod(&format!("web-{index}"), "9", "default", &format!("n{index}"));
    }
    fleet.node("spare", "default", "small");
    let shown = ["repacking saves $87.60 a month, or 1%", "$2628.00 a month (36%): Feature gate SpotToSpot"];
    assert_says(&fleet.text("cost --savings"), &shown);
    let gate = "--feature-gates SpotToSpotConsolidation=true";
    assert_says(&fleet.text("cost --savings"), &[gate]);
    assert_eq!((planned(&fleet.json("plan")) - planned(&fleet.json(&format!("plan {gate}")))).round(), 360.0);
    assert_eq!(edits(&fleet.json(&format!("cost --savings {gate}"))), [""; 0]);
}

#[test]
fn spot_and_arm64_are_priced_for_the_pool_or_the_workload_that_rules_them_out() {
    let savings = |groups: &Groups, pool: &str| groups.workspace(pool).json("cost --savings")["savings"].take();
    let hourly = |amount: &Value| amount["savingPerHour"].as_f64().unwrap();
    let assert_gains = |before: &Value, kind: &str, subject: &str, after: &Value| {
        let edit = before["edits"].as_array().unwrap().iter().find(|edit| edit["kind"] == kind).unwrap();
        let gain = hourly(&after["repacking"]) - hourly(&before["repacking"]);
        assert!(edit["subject"] == subject && gain > 0.01 && (gain - hourly(edit)).abs() < 1e-9, "{gain} {before:#}");
    };
    let starter = String::from_utf8(dovetail(&["init", "--cluster-name", "shop"]).output().unwrap().stdout).unwrap();
    let spot = starter.replace("[on-demand]", "[on-demand, spot]");
    let arm64 = starter.replace("[amd64]", "[amd64, arm64]");
    let free = Groups::of("web", 6, json!({}));
    let (before, on_spot, on_arm64) = (savings(&free, &starter), savings(&free, &spot), savings(&free, &arm64));
    assert_gains(&before, "spot", "NodePool default", &on_spot);
    assert_gains(&before, "arm64", "NodePool default", &on_arm64);

    let selecting =
        |key: &str, value| Groups::of("web", 6, json!({})).with("web", "Pod", "nodeSelector", json!({key: value}));
    let (amd64, on_demand) =
        (selecting("kubernetes.io/arch", "amd64"), selecting("karpenter.sh/capacity-type", "on-demand"));
    assert_gains(&savings(&amd64, &arm64), "arm64", "ReplicaSet web/web", &on_arm64);
    assert_gains(&savings(&on_demand, &spot), "spot", "ReplicaSet web/web", &on_spot);
    assert!(!savings(&amd64, &starter).to_string().contains("arm64"));
}

#[test]
fn nodes_that_are_not_dovetails_are_one_edit() {
    let mut fleet = four_nodes(|_| ());
    (1..4).for_each(|index| fleet.remove("NodeClaim", &format!("n{index}-claim")));
    assert_eq!(saved_by(&fleet), ["allNodes 3 nodes, such as Node n1 24"]);
    assert_eq!(fleet.json("cost --savings --all-nodes")["savings"]["repacking"]["savingPerHour"], 0.36);
}

/// Four full nodes. Each pod has a main container of 1.5 CPUs, and a sidecar of 0.5 that the autoscaler leaves alone.
fn recommending(cpu: Value) -> Fleet {
    let mut fleet = four_nodes(|pod| {
        let container = |name, cpu| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
        pod["spec"]["containers"] = json!([container("main", "1500m"), container("proxy", "500m")]);
        pod["metadata"]["labels"]["pod-template-hash"] = "5d9c".into();
        pod["metadata"]["ownerReferences"][0]["name"] = "web-5d9c".into();
    });
    let autoscaler = json!({
        "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
        "status": {"recommendation": {"containerRecommendations": [{"containerName": "main", "target": {"cpu": cpu}}]}},
    });
    fleet.add("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "web", autoscaler);
    fleet
}

#[test]
fn a_recommendation_changes_only_its_containers_in_files_clusters_and_snapshots() {
    let (fleet, expected) = (recommending(json!("400m")), ["requests Deployment default/web 24"]);
    let words = "request cpu: 400m for container main, as VerticalPodAutoscaler web";
    assert_saves(recommending(json!(0.4)), expected[0], words, |fleet| {
        each_pod(fleet, |pod| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "400m".into());
    });
    let live = |forbidden| serde_json::from_str(&fleet.live_text("cost --savings -o json", forbidden)).unwrap();
    assert_eq!(edits(&live(&[])), expected);
    assert_says(&live(&["verticalpodautoscalers"])["warnings"].to_string(), &["cannot list verticalpodautoscalers"]);
    assert_eq!(edits(&fleet.snapshot(&[]).json("cost --savings")), expected);
    assert!(edits(&fleet.snapshot(&["--replace-names"]).json("cost --savings"))[0].ends_with(" 24"));
}

#[test]
fn a_larger_or_unreadable_recommendation_saves_nothing() {
    assert_eq!(saved_by(&recommending(json!("3"))), [""; 0]);
    assert_eq!(saved_by(&recommending(json!("100"))), [""; 0]);
    let report = recommending(json!("plenty")).json("cost --savings");
    assert_eq!(edits(&report), [""; 0]);
    assert_says(&report["warnings"].to_string(), &["VerticalPodAutoscaler is left out: default/web"]);
}

#[test]
fn a_pool_that_rules_out_an_unused_commitment_is_priced() {
    let spot = json!({"karpenter.sh/capacity-type": "spot"});
    let more = "
{apiVersion: dovetail.dev/v1alpha1, kind: PricingPolicy, metadata: {name: default},
 spec: {savingsPlans: [{name: compute, perHour: '2', percent: 30}]}}
---
{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default}, spec: {role: a,
 amiSelectorTerms: [{alias: al2023@latest}], subnetSelectorTerms: [{id: subnet-a}], securityGroupSelectorTerms: [{id: sg-a}]}}
---
{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: default}, spec: {template: {spec: {
 nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default},
 requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]}}}}";
    let report = Groups::of("web", 3, spot).workspace(more).json("cost --savings");
    let best = &report["savings"]["edits"][0];
    assert_eq!([&best["kind"], &best["subject"]], ["commitment", "NodePool default"]);
    assert_says(best["edit"].as_str().unwrap(), &["allow on-demand for karpenter.sh/capacity-type", "compute is used"]);
    // The plan can hold every pod, so all that is left to pay is the plan and the disks.
    let saved = [&report["savings"]["repacking"], best].map(|it| it["savingPerHour"].as_f64().unwrap());
    let left = report["totalPerHour"].as_f64().unwrap() - saved[0] - saved[1];
    assert!((2.0..2.02).contains(&left), "{left}");
}

#[test]
fn a_node_that_repair_reboots_is_not_priced_as_replaced() {
    let mut fleet = Fleet::new();
    fleet.node("n0", "default", "large");
    fleet.pod("web-0", "400m", "default", "n0");
    fleet.disruption()["consolidateAfter"] = "Never".into();
    // Only EC2 reboots a node.
    let terms = json!([{"tags": {"cluster": "shop"}}]);
    let spec = json!({
        "role": "node",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": terms,
        "securityGroupSelectorTerms": terms,
    });
    fleet.add("karpenter.k8s.aws/v1", "EC2NodeClass", "gpu", json!({"spec": spec}));
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "gpu"});
    fleet.get("NodePool", "default")["spec"]["template"]["spec"]["nodeClassRef"] = class.clone();
    fleet.get("NodeClaim", "n0-claim")["spec"]["nodeClassRef"] = class;
    let status = &mut fleet.get("Node", "n0")["status"];
    status["nodeInfo"]["bootID"] = "1".into();
    status["conditions"].as_array_mut().unwrap().push(json!({
        "type": "AcceleratedHardwareReady",
        "status": "False",
        "reason": "NvidiaXID48Error",
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    }));

    let saving = |reboots: bool| {
        let gates = format!("--feature-gates NodeRepair=true --aws-feature-gates RebootForRepair={reboots}");
        fleet.json(&format!("cost --savings {gates}"))["savings"]["repacking"]["savingPerHour"].clone()
    };
    assert_eq!([saving(false), saving(true)], [0.88, 0.0]);
}
