//! `dovetail plan`

use std::process::Stdio;

use serde_json::json;

use crate::support::{CLASS, Workspace, assert_says, deployment, node, pool};

const ONE_PER_NODE: &str = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                            [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}},";

/// One type of 4 CPUs at $0.50 an hour.
const TYPES: &str = r#"[{"name": "only", "architecture": "amd64", "operatingSystems": ["linux"],
    "resources": {"cpu": "4", "memory": "8Gi"},
    "offerings": [{"Price": 0.5, "Requirements": [
        {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["north"]},
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]}]}]}]"#;

fn with_one_type(documents: &[&str]) -> Workspace {
    let workspace = Workspace::new(documents);
    workspace.write("types.json", TYPES);
    workspace
}

#[test]
fn prints_the_nodes_and_their_cost() {
    let workspace = with_one_type(&[CLASS, &pool("default", ""), &deployment("web", 2, "3", "")]);
    assert_says(
        &workspace.text("plan --instance-types types.json"),
        &[
            "Launch 2 nodes for 2 pods, at $1.0000 an hour or $730.00 a month.",
            "default only north on-demand 2 2 76% 0% 1.0000 730.00",
        ],
    );
    let plan = workspace.json("plan --instance-types types.json");
    let first = &plan["newNodes"][0];
    assert_eq!([&first["instanceType"], &first["zone"], &first["pool"]], ["only", "north", "default"]);
    assert_eq!((&first["pods"], &first["pricePerHour"]), (&json!(["default/web-0"]), &json!(0.5)));
    assert!(plan["solveSeconds"].as_f64().unwrap() > 0.0);
}

#[test]
fn uses_existing_nodes_first_and_counts_their_pods_once() {
    let running = "{apiVersion: v1, kind: Pod, metadata: {name: web-5d-x, labels: {pod-template-hash: 5d},
                     ownerReferences: [{kind: ReplicaSet, name: web-5d, controller: true}]},
                    spec: {nodeName: old, containers: [{resources: {requests: {cpu: 1}}}]}}";
    let workspace =
        Workspace::new(&[CLASS, &pool("default", ""), &node("old", 2), running, &deployment("web", 2, "1", "")]);
    let plan = workspace.json("plan");
    assert_eq!(plan["existingNodes"], json!([{"name": "old", "pods": ["default/web-0"]}]));
    assert_eq!(plan["newNodes"], json!([]));
    assert_says(
        &workspace.text("plan"),
        &["Launch no nodes.", "Place 1 pod on 1 existing node.", "old 1 default/web-0"],
    );
}

#[test]
fn says_what_cannot_be_placed_and_what_would_help() {
    let workspace =
        Workspace::new(&[CLASS, &pool("default", "limits: {nodes: 3},"), &deployment("web", 5, "1", ONE_PER_NODE)]);
    assert_says(
        &workspace.text("plan"),
        &[
            "Launch 3 nodes",
            "2 pods cannot be placed.",
            "Deployment default/web (2 pods)",
            "to fix: raise the pool's limits.nodes",
        ],
    );
    assert_eq!(workspace.json("plan")["unplaced"][0]["pods"].as_array().unwrap().len(), 2);
}

#[test]
fn a_large_plan_fits_a_screen() {
    let apps: Vec<_> = (1..=60).map(|cpus| deployment(&format!("app{cpus}"), 4, &cpus.to_string(), "")).collect();
    let pool = pool("default", "");
    let documents: Vec<_> = [CLASS, &pool].into_iter().chain(apps.iter().map(String::as_str)).collect();
    let text = Workspace::new(&documents).text("plan");
    assert_says(&text, &["for 240 pods"]);
    assert!(text.lines().count() < 30, "{text}");
}

#[test]
fn files_may_be_listed_or_repeated_and_the_last_word_counts() {
    let workspace = Workspace::new(&[&deployment("web", 1, "1", "")]);
    workspace.write("class.yaml", &format!("---\n{CLASS}"));
    workspace.write("pool.yaml", &format!("---\n{}\n---\n{}", pool("default", ""), deployment("web", 9, "1", "")));
    assert_says(&workspace.text("plan -f class.yaml pool.yaml"), &["Launch 1 node for 1 pod"]);
}

#[test]
fn settings_come_from_flags_or_the_environment() {
    let overlay = "{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: deal},
                    spec: {requirements: [], priceAdjustment: -50%}}";
    let workspace = with_one_type(&[CLASS, &pool("default", ""), overlay, &deployment("web", 1, "1", "")]);
    let without = workspace.json("plan --instance-types types.json");
    assert_eq!(without["costPerHour"], 0.5);
    assert_says(without["warnings"][0].as_str().unwrap(), &["NodeOverlay deal", "--feature-gates NodeOverlay=true"]);

    let mut command = workspace.command("plan --instance-types types.json");
    let output = command.env("FEATURE_GATES", "Unheard=true,NodeOverlay=true").output().unwrap();
    assert_says(&String::from_utf8(output.stdout).unwrap(), &["$0.2500 an hour"]);
    assert_eq!(workspace.command("plan --max-node-cpus many").output().unwrap().status.code(), Some(2));
}

#[test]
fn bad_input_is_named_with_its_field_and_cause() {
    let (good, web) = (pool("default", ""), deployment("web", 1, "1", ""));
    let ec2 = good.replace("karpenter.kwok.sh", "karpenter.k8s.aws").replace("KWOK", "EC2");
    let ec2_class = "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: default},
                      spec: {role: nodes, amiSelectorTerms: [{alias: al2023@latest}],
                        subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]}}";
    let cases: [(&[&str], &[&str]); 8] = [
        (&[CLASS, "a: [b"], &["in.yaml:"]),
        (
            &[&deployment("web", 1, "2cores", "")],
            &[
                "in.yaml:4: Deployment web: spec.template.spec.containers[0].resources.requests.cpu: \"2cores\" is not a quantity",
            ],
        ),
        (&[CLASS, &pool("default", "limits: {memory: 9GB},")], &["NodePool default: spec.limits.memory: \"9GB\""]),
        (
            &[&good, &web],
            &["in.yaml:2: NodePool default: spec.template.spec.nodeClassRef: KWOKNodeClass \"default\" does not exist"],
        ),
        (&[CLASS, &web], &["the input has no NodePool"]),
        (
            &[ec2_class, &ec2],
            &["EC2NodeClass \"default\" are not known; give them and their prices with --instance-types"],
        ),
        (&[&good.replace("KWOK", "AKS")], &["NodePool default", "its class is karpenter.kwok.sh/AKSNodeClass"]),
        (&[&deployment("web", 500_001, "1", "")], &["spec.replicas", "limit of 500000"]),
    ];
    for (documents, parts) in cases {
        assert_says(&Workspace::new(documents).error("plan"), parts);
    }
    assert_says(
        &Workspace::new(&[CLASS, &good]).error("plan --instance-types in.yaml"),
        &["in.yaml: ", "not valid JSON"],
    );
    assert_eq!(with_one_type(&[ec2_class, &ec2, &web]).json("plan --instance-types types.json")["costPerHour"], 0.5);
}

#[test]
fn what_is_left_out_is_a_warning() {
    let orphan = pool("orphan", "").replace("name: default", "name: gone");
    let rollout =
        deployment("canary", 1, "1", "").replace("apps/v1", "argoproj.io/v1alpha1").replace("Deployment", "Rollout");
    let workspace = Workspace::new(&[CLASS, &pool("default", ""), &orphan, &rollout, &deployment("web", 1, "1", "")]);
    let output = workspace.command("plan").output().unwrap();
    assert!(output.status.success());
    assert_says(
        &String::from_utf8(output.stderr).unwrap(),
        &["Rollout canary", "NodePool orphan", "\"gone\" does not exist"],
    );
    assert_says(&String::from_utf8(output.stdout).unwrap(), &["Launch 1 node for 1 pod"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let workspace = Workspace::new(&[CLASS, &pool("default", ""), &deployment("web", 1, "1", "")]);
    for arguments in ["plan", "plan -o json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = workspace.command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
}
