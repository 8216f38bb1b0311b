//! Resource claims, in `plan`, `explain` and `simulate`.

use dovetail_testbed::devices::{claim_template, claiming, device_class, request, resource_slice, selector};
use dovetail_testbed::manifests::{app, daemon_set, with};
use serde_json::{Value, json};

use crate::support::{Workspace, assert_says};

pub(crate) const EXAMPLE: &str = include_str!("../../../../examples/gpu-batch.yaml.example");
const GPU: &str = "gpu.nvidia.com";
const DRIVERS: [&str; 3] = ["nvidia-dra-driver", "aws-dranet", "neuron-dra-driver"];

pub(crate) fn workspace(types: &[&str], drivers: &[&str], objects: &[Value]) -> Workspace {
    let pool = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "gpu"},
        "spec": {"template": {"spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
            "requirements": [
                {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": types},
                {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
            ],
        }}},
    });
    let classes = [GPU, "dra.net", "neuron.aws.com"].map(device_class);
    let drivers = drivers.iter().map(|name| daemon_set(name, "gpu", "10m", "10Mi"));
    let objects = [pool].into_iter().chain(classes).chain(drivers).chain(objects.iter().cloned());
    let class = EXAMPLE.split("\n---\n").next().unwrap_or_default().to_owned();
    let documents: Vec<_> = objects.map(|it| it.to_string()).chain([class]).collect();
    Workspace::new(&documents.iter().map(String::as_str).collect::<Vec<_>>())
}

/// A template, and a Deployment of the same name that uses it.
fn claimed(name: &str, replicas: usize, devices: Value) -> [Value; 2] {
    let app = with(app(name, "gpu", replicas, "100m", "100Mi"), "spec/template/spec/resourceClaims", claiming(name));
    [claim_template(name, devices), app]
}

fn gpus(count: usize, expression: &str) -> Value {
    json!({"requests": [with(request("gpu", GPU, count), "exactly/selectors", json!([selector(expression)]))]})
}

pub(crate) fn bought(types: &[&str], objects: &[Value]) -> Vec<String> {
    let plan = workspace(types, &DRIVERS, objects).json("plan");
    assert_eq!(plan["unplaced"], json!([]));
    let nodes = plan["newNodes"].as_array().unwrap().iter();
    let mut types: Vec<_> = nodes.map(|node| node["instanceType"].as_str().unwrap().to_owned()).collect();
    types.sort();
    types
}

#[test]
fn claims_get_the_cheapest_types_whose_devices_meet_their_selectors() {
    let types = ["m5.large", "g4dn.xlarge", "g4dn.12xlarge", "g5.xlarge", "g6.xlarge", "g6e.xlarge", "g7e.2xlarge"];
    let gpu = "device.attributes['gpu.nvidia.com']";
    for (expression, expected) in [
        ("true".to_owned(), "g4dn.xlarge"),
        (format!("{gpu}.productName.lowerAscii().matches('a10g')"), "g5.xlarge"),
        (format!("{gpu}.cudaComputeCapability.compareTo(semver('8.0.0')) >= 0"), "g6.xlarge"),
        (
            format!("cel.bind(g, {gpu}, g.architecture == 'Ampere' && g.cudaComputeCapability.major() == 8)"),
            "g5.xlarge",
        ),
        (format!("{gpu}.?driverVersion.hasValue() || !('x' in device.attributes['other.example'])"), "g4dn.xlarge"),
        ("device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('24Gi'))".to_owned(), "g6e.xlarge"),
        ("device.capacity['gpu.nvidia.com'].memory.sub(quantity('24Gi')).add(1).sign() > 0".to_owned(), "g6e.xlarge"),
        (format!("{gpu}.cudaComputeCapability.compareTo(semver('v8.06', true)) == 0"), "g5.xlarge"),
        (format!("{gpu}.architecture == 'Blackwell'"), "g7e.2xlarge"),
    ] {
        assert_eq!(bought(&types, &claimed("app", 8, gpus(1, &expression))), [expected; 8], "{expression}");
    }
    assert_eq!(bought(&types, &claimed("app", 3, gpus(2, "true"))), ["g4dn.12xlarge"; 2]);
}

#[test]
fn pods_that_ask_in_different_ways_do_not_count_on_the_same_devices() {
    let all = json!({"requests": [{"name": "gpu", "exactly": {"deviceClassName": GPU, "allocationMode": "All"}}]});
    let turing = gpus(3, "device.attributes['gpu.nvidia.com'].architecture == 'Turing'");
    let by_resource = |name: &str, resource: &str| {
        let container = json!([{"name": "main", "resources": {"limits": {resource: 3}}}]);
        vec![with(app(name, "gpu", 1, "1", "1Gi"), "spec/template/spec/containers", container)]
    };
    let served = with(device_class(GPU), "spec/extendedResourceName", json!("nvidia.com/gpu"));
    let ways = [
        claimed("any", 2, gpus(1, "true")).to_vec(),
        claimed("all", 1, all).to_vec(),
        claimed("turing", 1, turing).to_vec(),
        by_resource("plain", "nvidia.com/gpu"),
        by_resource("class", "deviceclass.resource.kubernetes.io/gpu.nvidia.com"),
    ];
    for (index, one) in ways.iter().enumerate() {
        for other in &ways[..index] {
            let objects = [&one[..], other, std::slice::from_ref(&served)].concat();
            assert_eq!(bought(&["g4dn.12xlarge"], &objects), ["g4dn.12xlarge"; 2], "{one:?} and {other:?}");
        }
    }
}

#[test]
fn admin_access_needs_a_node_with_the_device_and_takes_none() {
    let admin = json!({"requests": [with(request("gpu", GPU, 1), "exactly/adminAccess", json!(true))]});
    let (types, monitors) = (["m5.large", "g4dn.xlarge"], claimed("monitor", 3, admin));
    assert_eq!(bought(&types, &monitors), ["g4dn.xlarge"]);
    assert_eq!(bought(&types, &[monitors, claimed("app", 1, gpus(1, "true"))].concat()), ["g4dn.xlarge"]);
}

#[test]
fn a_new_node_keeps_the_devices_that_a_daemon_claims() {
    let daemon = with(daemon_set("probe", "gpu", "10m", "10Mi"), "spec/template/spec/resourceClaims", claiming("app"));
    let objects = [&[daemon][..], &claimed("app", 4, gpus(1, "true"))].concat();
    assert_eq!(bought(&["g4dn.12xlarge"], &objects), ["g4dn.12xlarge"; 2]);
}

#[test]
fn a_device_that_allows_several_allocations_serves_as_many_pods_as_its_capacity_holds() {
    const DRIVER: &str = "link.example";
    let range = json!({"default": "1G", "validRange": {"min": "1G", "step": "2G", "max": "7G"}});
    for (policy, asked, nodes) in [
        (json!(null), json!({"bandwidth": "2G"}), 3),
        (json!(null), json!({}), 12),
        (range.clone(), json!({}), 2),
        (range.clone(), json!({"bandwidth": "2G"}), 4),
        (range, json!({"bandwidth": "8G"}), 0),
        (json!({"default": "1G", "validValues": ["1G", "5G"]}), json!({"bandwidth": "2G"}), 6),
    ] {
        let [node, _] = full_node("gpu", "m5.xlarge", DRIVER, "", &[]);
        let capacity = json!({"bandwidth": {"value": "10G", "requestPolicy": policy}});
        let slice =
            resource_slice("full", DRIVER, vec![json!({"allowMultipleAllocations": true, "capacity": capacity})]);
        let devices = json!({"requests": [with(request("a", DRIVER, 1), "exactly/capacity/requests", asked.clone())]});
        let objects = [&[node, slice, device_class(DRIVER)][..], &claimed("app", 12, devices)].concat();
        let plan = workspace(&["m5.xlarge"], &[], &objects).json("plan");
        assert_eq!(plan["newNodes"].as_array().unwrap().len(), nodes, "{asked} under {policy}");
    }
}

/// A node with no room for pods, and what one driver publishes on it.
fn full_node(pool: &str, instance_type: &str, driver: &str, attribute: &str, values: &[&str]) -> [Value; 2] {
    let labels = json!({"karpenter.sh/nodepool": pool, "node.kubernetes.io/instance-type": instance_type});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "full", "labels": labels}});
    let devices = values.iter().map(|it| json!({"attributes": {attribute: {"string": it}}}));
    [node, resource_slice("full", driver, devices.collect())]
}

#[test]
fn the_partitions_of_another_pool_say_nothing_about_this_one() {
    let of_type = |kind: &str| claimed("app", 1, gpus(1, &format!("device.attributes['{GPU}'].type == '{kind}'")));
    for (pool, offered, absent) in [("other", "gpu", "mig"), ("gpu", "mig", "gpu")] {
        let node = full_node(pool, "p4d.24xlarge", GPU, "type", &["mig"; 56]);
        assert_eq!(bought(&["p4d.24xlarge"], &[node.clone(), of_type(offered)].concat()), ["p4d.24xlarge"]);
        let plan = workspace(&["p4d.24xlarge"], &DRIVERS, &[node, of_type(absent)].concat()).json("plan");
        assert_eq!(plan["newNodes"], json!([]), "{pool}");
    }
}

#[test]
fn a_node_that_was_launched_without_efas_hides_none() {
    let is_efa = selector("device.attributes['dra.net'].pciDevice == 'Elastic Fabric Adapter (EFA)'");
    let efa = json!({"requests": [with(request("efa", "dra.net", 1), "exactly/selectors", json!([is_efa]))]});
    let node = full_node("gpu", "g4dn.12xlarge", "dra.net", "pciDevice", &["Elastic Network Adapter (ENA)"; 2]);
    assert_eq!(bought(&["g4dn.12xlarge"], &[node, claimed("app", 2, efa)].concat()), ["g4dn.12xlarge"; 2]);
}

#[test]
fn an_alternative_is_taken_where_it_is_cheaper() {
    let of = |name: &str, count: usize| {
        let expression = format!("device.attributes['gpu.nvidia.com'].productName.contains('{name}')");
        json!({"name": name.to_lowercase(), "deviceClassName": GPU, "count": count, "selectors": [selector(&expression)]})
    };
    let devices = json!({"requests": [{"name": "gpu", "firstAvailable": [of("A100", 1), of("T4", 2)]}]});
    let types = ["g4dn.xlarge", "g4dn.12xlarge", "p4d.24xlarge"];
    assert_eq!(bought(&types, &claimed("app", 4, devices.clone())), ["g4dn.12xlarge"; 2]);
    assert_eq!(bought(&types[2..], &claimed("app", 8, devices)), ["p4d.24xlarge"]);
}

#[test]
fn devices_that_must_share_an_attribute_get_a_type_where_they_do() {
    let aligned = |class, count, efas, attribute: &str| json!({"requests": [request("a", class, count), request("b", "dra.net", efas)], "constraints": [{"matchAttribute": attribute}]});
    let (types, root) = (["g4dn.12xlarge", "p4d.24xlarge", "p5.48xlarge"], "resource.kubernetes.io/pcieRoot");
    assert_eq!(bought(&types, &claimed("app", 9, aligned(GPU, 1, 4, root))), ["p5.48xlarge"; 2]);
    assert_eq!(bought(&types, &claimed("app", 4, aligned(GPU, 2, 1, root))), ["p4d.24xlarge"]);
    let neurons = claimed("app", 3, aligned("neuron.aws.com", 8, 4, "resource.aws.com/devicegroup8_id"));
    assert_eq!(bought(&["trn1.2xlarge", "trn1.32xlarge"], &neurons), ["trn1.32xlarge"; 2]);
    let explained =
        workspace(&types, &DRIVERS, &claimed("app", 1, aligned(GPU, 1, 5, root))).text("explain pod default/app-0");
    assert_says(&explained, &["no node or type has devices that meet all counts and constraints of app"]);
}

#[test]
fn no_alternative_follows_a_request_for_all_devices_that_breaks_a_constraint() {
    let (all, one) = (
        json!({"name": "all", "deviceClassName": GPU, "allocationMode": "All"}),
        json!({"name": "one", "deviceClassName": GPU}),
    );
    let devices = json!({
        "requests": [{"name": "gpu", "firstAvailable": [all, one]}],
        "constraints": [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}],
    });
    assert_eq!(workspace(&["p5.48xlarge"], &DRIVERS, &claimed("app", 1, devices)).json("plan")["newNodes"], json!([]));
}

#[test]
fn explain_says_why_a_claim_gets_no_node() {
    let (memory, version) = (
        "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('80Gi')) >= 0",
        "device.attributes['gpu.nvidia.com'].driverVersion.major() > 500",
    );
    for (drivers, devices, expected) in [
        (
            &DRIVERS[..],
            gpus(1, memory),
            format!("devices of gpu.nvidia.com with `{memory}`; the most that is free is 0"),
        ),
        (&DRIVERS, gpus(1, "1 > 2"), "no node or type has a device of gpu.nvidia.com with `1 > 2`".into()),
        (&DRIVERS, gpus(1, version), "it reads driverVersion, which is not known".into()),
        (&DRIVERS, gpus(1, "device.("), "ResourceClaimTemplate default/app: `device.(` is not CEL".into()),
        (&DRIVERS, gpus(9, "true"), "the pod asks for 9 of the devices of gpu.nvidia.com".into()),
        (&DRIVERS, json!({"requests": [request("a", "other", 1)]}), "DeviceClass other does not exist".into()),
        (&DRIVERS[1..], gpus(1, "true"), "no DaemonSet of the driver gpu.nvidia.com would run on a new node".into()),
    ] {
        let workspace = workspace(&["p5.48xlarge"], drivers, &claimed("app", 1, devices));
        assert_says(&workspace.text("explain pod default/app-0"), &["cannot be placed", &expected]);
    }
}

#[test]
fn a_live_node_teaches_an_unknown_driver_but_not_its_serial_numbers() {
    let node = json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": "first", "labels": {"karpenter.sh/nodepool": "gpu", "node.kubernetes.io/instance-type": "m5.xlarge"}},
        "status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "20"}},
    });
    let devices = ["A", "B"].map(|it| json!({"attributes": {"uuid": {"string": it}}}));
    let known = [node, resource_slice("first", "card.example", devices.into()), device_class("card.example")];
    let (types, any) = (["m5.large", "m5.xlarge"], request("a", "card.example", 1));
    assert_eq!(
        bought(&types, &[&known[..], &claimed("app", 5, json!({"requests": [any]}))].concat()),
        ["m5.xlarge"; 2]
    );

    let one = with(any, "exactly/selectors", json!([selector("device.attributes['card.example'].uuid == 'A'")]));
    let plan =
        workspace(&types, &[], &[&known[..], &claimed("app", 2, json!({"requests": [one]}))].concat()).text("plan");
    assert_says(&plan, &["1 pod cannot be placed"]);
    assert!(!plan.contains("m5.xlarge"), "{plan}");
}

#[test]
fn the_pods_of_one_resource_claim_share_its_node_and_its_devices() {
    let claim = json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "shared"},
        "spec": {"devices": gpus(1, "true")},
    });
    let claims = json!([{"name": "gpu", "resourceClaimName": "shared"}]);
    let pods = with(app("app", "gpu", 3, "2", "1Gi"), "spec/template/spec/resourceClaims", claims);
    let types = ["m5.2xlarge", "g4dn.xlarge", "g4dn.2xlarge"];
    assert_eq!(bought(&types, &[claim.clone(), pods.clone()]), ["g4dn.2xlarge"]);

    // The pod that comes first by name cannot run.
    for (field, value) in [("schedulingGates", json!([{"name": "wait"}])), ("nodeSelector", json!({"no": "node"}))] {
        let spec = with(pods["spec"]["template"]["spec"].clone(), field, value);
        let first = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec});
        let plan = workspace(&types, &DRIVERS, &[claim.clone(), pods.clone(), first]).json("plan");
        let nodes = plan["newNodes"].as_array().unwrap().iter();
        assert_eq!(nodes.map(|it| &it["instanceType"]).collect::<Vec<_>>(), ["g4dn.2xlarge"], "{field}");
    }
}

#[test]
fn simulated_nodes_with_claimed_devices_are_bought_and_consolidated() {
    let workspace = workspace(&["g4dn.12xlarge"], &DRIVERS, &claimed("app", 12, gpus(1, "true")));
    let run = simulated(&workspace, json!({"timeline": [{"at": "10m", "scale": {"workload": "app", "replicas": 4}}]}));
    let (nodes, pending) = (&run["nodes"], &run["pending"]);
    assert_eq!((&nodes["launched"], &nodes["atEnd"], &pending["podsAtEnd"]), (&json!(3), &json!(1), &json!(0)));
}

/// An hour of the workspace, with these fields in the Scenario's spec.
pub(crate) fn simulated(workspace: &Workspace, spec: Value) -> Value {
    let spec = with(with(spec, "duration", json!("1h")), "files", json!(["in.yaml"]));
    let scenario =
        json!({"apiVersion": "dovetail.dev/v1alpha1", "kind": "Scenario", "metadata": {"name": "s"}, "spec": spec});
    workspace.write("scenario.yaml", &scenario.to_string());
    let mut command = crate::support::dovetail(&["simulate", "scenario.yaml", "-o", "json"]);
    let output = command.current_dir(workspace.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["runs"][0].take()
}

#[test]
fn a_scenario_sets_how_types_are_sized() {
    let workspace = workspace(&["m5.large"], &[], &[app("app", "gpu", 2, "100m", "2500Mi")]);
    let halved = json!({"vm-memory-overhead-percent": 0.5, "aws-feature-gates": "NodeClassCEL=true"});
    let launched =
        [json!({}), halved].map(|it| simulated(&workspace, json!({"settings": it}))["nodes"]["launched"].take());
    assert_eq!(launched, [1, 2]);
}
