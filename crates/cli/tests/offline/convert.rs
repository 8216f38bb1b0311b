//! `dovetail convert`

use dovetail_manifest as manifest;
use serde_json::{Value, json};

use crate::support::{Workspace, assert_says};

const NETWORK: &str = "subnetSelector: {aws-ids: 'subnet-1, subnet-2'}, securityGroupSelector: {team: 'a,b', env: '*'}";

fn provisioner(name: &str, spec: &str) -> String {
    format!("{{apiVersion: karpenter.sh/v1alpha5, kind: Provisioner, metadata: {{name: {name}}}, spec: {{{spec}}}}}")
}

fn template(spec: &str) -> String {
    let head = "apiVersion: karpenter.k8s.aws/v1alpha1, kind: AWSNodeTemplate, metadata: {name: nodes}";
    format!("{{{head}, spec: {{{NETWORK}, {spec}}}}}")
}

fn beta_pool(node: &str, spec: &str) -> String {
    let template = format!("{{spec: {{nodeClassRef: {{name: nodes}}, requirements: [], {node}}}}}");
    format!(
        "{{apiVersion: karpenter.sh/v1beta1, kind: NodePool, metadata: {{name: a}}, spec: {{template: {template}, {spec}}}}}"
    )
}

/// The objects, which `validate` has accepted, and what was said beside them.
#[track_caller]
fn convert(documents: &[&str]) -> (Vec<Value>, String) {
    let output = Workspace::new(documents).command("convert").output().unwrap();
    let (text, said) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert!(output.status.success(), "{said}");
    assert!(!text.contains("{}") && !text.contains("null"), "{text}");
    assert_says(&Workspace::new(&[&text]).text("validate"), &["0 refused"]);
    let mut objects = Vec::new();
    manifest::read_str("out", &text, |document| document.to_value().map(|object| objects.push(object))).unwrap();
    (objects, said)
}

#[test]
fn a_bare_provisioner_gets_its_old_defaults_and_a_class_of_its_own() {
    let (objects, _) = convert(&[&provisioner("a", &format!("provider: {{{NETWORK}, instanceProfile: nodes}}"))]);
    let one_of = |key, values: &[&str]| json!({"key": key, "operator": "In", "values": values});
    let requirements = json!([
        one_of("kubernetes.io/os", &["linux"]),
        one_of("kubernetes.io/arch", &["amd64"]),
        one_of("karpenter.sh/capacity-type", &["on-demand"]),
        one_of("karpenter.k8s.aws/instance-category", &["c", "m", "r"]),
        {"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["2"]},
    ]);
    let reference = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "a-provider"});
    let node = json!({"expireAfter": "Never", "nodeClassRef": reference, "requirements": requirements});
    assert_eq!(objects[0]["spec"], json!({"disruption": {"consolidateAfter": "Never"}, "template": {"spec": node}}));
    assert_eq!(objects[1]["metadata"], json!({"name": "a-provider"}));
    let class = json!({
        "amiSelectorTerms": [{"alias": "al2@latest"}], "instanceProfile": "nodes",
        "metadataOptions": {"httpPutResponseHopLimit": 2},
        "subnetSelectorTerms": [{"id": "subnet-1"}, {"id": "subnet-2"}],
        "securityGroupSelectorTerms": [{"tags": {"env": "*", "team": "a"}}, {"tags": {"env": "*", "team": "b"}}],
    });
    assert_eq!(objects[1]["spec"], class);
}

#[test]
fn scaling_down_and_expiry_keep_their_meaning() {
    let spec = |fields: &str| {
        convert(&[&provisioner("a", &format!("providerRef: {{name: x}}, {fields}"))]).0[0]["spec"].take()
    };
    let emptied =
        spec("ttlSecondsAfterEmpty: 90, ttlSecondsUntilExpired: 604800, limits: {resources: {cpu: 8}}, weight: 3");
    assert_eq!(emptied["disruption"], json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1m30s"}));
    assert_eq!(emptied["template"]["spec"]["expireAfter"], "168h");
    assert_eq!((&emptied["limits"], &emptied["weight"]), (&json!({"cpu": 8}), &json!(3)));
    assert_eq!(spec("consolidation: {enabled: true}")["disruption"], Value::Null);
    let chosen = spec("requirements: [{key: beta.kubernetes.io/instance-type, operator: In, values: [t3.large]}]");
    assert_eq!(chosen["template"]["spec"]["requirements"].as_array().map(Vec::len), Some(4));

    let beta = |fields| convert(&[&beta_pool("resources: {}", fields)]).0[0]["spec"].take();
    assert_eq!(beta("").as_object().map(|spec| spec.len()), Some(1));
    let moved = beta("disruption: {consolidationPolicy: WhenUnderutilized, expireAfter: 1h, budgets: [{nodes: '1'}]}");
    let disruption = json!({"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s", "budgets": [{"nodes": "1"}]});
    assert_eq!((&moved["disruption"], &moved["template"]["spec"]["expireAfter"]), (&disruption, &json!("1h")));
}

#[test]
fn kubelet_settings_move_to_the_class_or_to_a_copy_of_it() {
    let pool =
        |name, kubelet| provisioner(name, &format!("providerRef: {{name: nodes}}, kubeletConfiguration: {kubelet}"));
    let (a, b) = (pool("a", "{maxPods: 20, systemReserved: {cpu: 1}, containerRuntime: containerd}"), pool("b", "{}"));
    let kubelet = json!({"maxPods": 20, "systemReserved": {"cpu": "1"}});
    assert_eq!(convert(&[&a, &template("")]).0[1]["spec"]["kubelet"], kubelet);

    let (objects, said) = convert(&[&a, &b, &template("")]);
    let class_of = |pool: usize| &objects[pool]["spec"]["template"]["spec"]["nodeClassRef"]["name"];
    assert_eq!([class_of(0), class_of(1), &objects[3]["metadata"]["name"]], ["nodes-a", "nodes", "nodes-a"]);
    assert_eq!([&objects[2]["spec"]["kubelet"], &objects[3]["spec"]["kubelet"]], [&Value::Null, &kubelet]);
    assert_says(&said, &["a class of its own, nodes-a"]);
    assert_says(&convert(&[&beta_pool("kubelet: {maxPods: 9}", "")]).1, &[r#"as spec.kubelet: {"maxPods":9}"#]);
}

#[test]
fn a_template_keeps_its_images_tokens_text_and_global_settings() {
    let user_data = "#!/bin/sh\n  echo 'a: b' # $HOME \n\n";
    let spec = format!(
        "amiSelector: {{built: 'yes'}}, metadataOptions: {{httpEndpoint: enabled}}, userData: {user_data:?}, \
         tags: {{a: own, octal: '010', switch: 'on'}}, blockDeviceMappings: [{{deviceName: x, ebs: {{volumeSize: 20481Mi}}}}]"
    );
    let globals = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: karpenter-global-settings}, data: {
        aws.defaultInstanceProfile: shared, aws.tags: '{"a": "global", "b": "global"}', batchIdleDuration: 2s,
        aws.enableENILimitedPodDensity: 'false'}}"#;
    let (objects, said) = convert(&[&template(&spec), globals]);
    let class = &objects[0]["spec"];
    let by = |owner| json!({"owner": owner, "tags": {"built": "yes"}});
    assert_eq!(class["amiSelectorTerms"], json!([by("self"), by("amazon")]));
    assert_eq!([&class["amiFamily"], &class["userData"], &class["instanceProfile"]], ["AL2", user_data, "shared"]);
    assert_eq!(class["metadataOptions"], json!({"httpEndpoint": "enabled", "httpTokens": "optional"}));
    assert_eq!(class["tags"], json!({"a": "own", "b": "global", "octal": "010", "switch": "on"}));
    assert_eq!(class["blockDeviceMappings"][0]["ebs"]["volumeSize"], "21Gi");
    assert_eq!((objects.len(), &class["kubelet"]), (1, &json!({"maxPods": 110})));
    assert_says(&said, &["chart values: batchIdleDuration"]);
    assert_says(&Workspace::new(&[&template("")]).text("convert --role nodes"), &["role: nodes"]);
}

#[test]
fn what_cannot_carry_over_is_named() {
    let pool = provisioner(
        "a",
        "providerRef: {name: nodes}, ttlSecondsAfterEmtpy: 3, kubeletConfiguration: {containerRuntime: dockerd}, \
         annotations: {karpenter.sh/do-not-consolidate: 'true'}, \
         requirements: [{key: karpenter.k8s.aws/instance-pods, operator: Gt, values: ['9']}]",
    );
    let class = template("launchTemplate: mine, amiFamily: Ubuntu, tags: {kubernetes.io/cluster/shop: owned}");
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {karpenter.sh/do-not-evict: 'true'}}}";
    let (objects, said) = convert(&[&pool, &class, pod]);
    let named = [
        "in.yaml:2: Provisioner a: spec.ttlSecondsAfterEmtpy: left out",
        "containerRuntime: left out",
        "instance-pods is left out",
        "became karpenter.sh/do-not-disrupt",
        "launchTemplate: left out",
        "no family Ubuntu",
        "replace ami-placeholder",
        "replace role-placeholder",
        "kubernetes.io/cluster/shop is left out",
        "Pod p: karpenter.sh/do-not-evict is now",
    ];
    assert_says(&said, &named);
    assert_eq!(objects[2]["metadata"]["annotations"]["karpenter.sh/do-not-evict"], "true");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let with_class = |spec: &str| provisioner("a", &format!("providerRef: {{name: x}}, {spec}"));
    for (document, cause) in [
        (provisioner("a", ""), "exactly one of provider and providerRef"),
        (with_class("ttlSecondsAfterEmpty: soon"), "spec.ttlSecondsAfterEmpty: invalid type"),
        (with_class("ttlSecondsAfterEmpty: 1, consolidation: {enabled: true}"), "rules out consolidation.enabled"),
        (with_class("weight: 101"), "v1 would refuse spec.weight"),
        (with_class("").replace("v1alpha5", "v1alpha4"), "is from before v1"),
        (template("amiSelector: {a: '1,2,3,4,5,6', b: '1,2,3,4,5,6'}"), "more than the 30 terms"),
    ] {
        assert_says(&Workspace::new(&[&document]).error("convert"), &[cause]);
    }
}
