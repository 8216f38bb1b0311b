//! The built-in EC2 types agree with Karpenter's reference, and public users' pools plan with them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use dovetail_api::ec2::{Family, Spec};
use dovetail_api::{Ec2NodeClass, NodePool};
use dovetail_aws_catalog::{Settings, Sizing, Snapshot, TypeFacts, type_labels};
use dovetail_manifest as manifest;
use dovetail_model::keys;
use serde_json::{Value, json};

use crate::crds::karpenter_directory;

fn manifest_path(name: &str) -> PathBuf {
    karpenter_directory().join("manifests").join(name)
}

/// What Dovetail would write in a column of the reference.
fn cell(facts: &TypeFacts, sizing: &Sizing, column: &str) -> Option<String> {
    let (labels, allocatable) = (type_labels(facts, Family::Al2023), sizing.allocatable(facts));
    let label = |key: &str| labels.get(key).map(ToString::to_string);
    match column {
        "name" => label(keys::INSTANCE_TYPE),
        "arch" => label(keys::ARCH),
        "on_demand_usd_per_hour" => Some(Snapshot::built_in().on_demand.get(&facts.name)?.per_hour().to_string()),
        "allocatable_millicpu" => Some(allocatable.cpu.to_string()),
        "allocatable_memory_mib" => Some((allocatable.memory >> 20).to_string()),
        "pods" => Some(allocatable.pods.to_string()),
        resource if resource.contains('/') => Some(allocatable.get(resource)).filter(|n| *n > 0).map(|n| n.to_string()),
        name => label(&format!("karpenter.k8s.aws/instance-{name}")),
    }
}

#[test]
fn labels_allocatable_and_prices_agree_with_the_reference() -> Result<()> {
    let table = std::fs::read_to_string(karpenter_directory().join("../data/ec2-us-east-1.csv"))?;
    let mut rows = table.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let columns = rows.next().context("no heading")?;
    let sizing = Sizing::new(&Spec { ami_family: Some("AL2023".into()), ..Spec::default() }, Settings::default())?;
    let (mut differences, mut compared) = (BTreeSet::new(), 0);
    for row in rows {
        let facts = Snapshot::built_in().facts(row[0]).with_context(|| format!("{} is missing", row[0]))?;
        for (column, theirs) in columns.iter().zip(&row) {
            let ours = cell(facts, &sizing, column).unwrap_or_default();
            if ours != *theirs && !ours.parse::<f64>().is_ok_and(|ours| theirs.parse() == Ok(ours)) {
                let is_of_family = *column == "cpu-sustained-clock-speed-mhz";
                let subject = facts.name.split('.').next().filter(|_| is_of_family).unwrap_or(&facts.name);
                differences.insert(format!("{subject} {column}: {ours}, not {theirs}"));
            }
        }
        compared += 1;
    }
    assert!(compared > 1300);
    assert_eq!(Vec::from_iter(differences), EXPLAINED);
    Ok(())
}

/// The two recordings of DescribeInstanceTypes differ in these. The controller reads that API itself, so only offline
/// plans are affected. In ours, the largest `i7ie` and `i8ge` have their interfaces on two network cards. Only the
/// default card's hold pods, and with fewer pods they reserve less memory.
const EXPLAINED: [&str; 14] = [
    "c9g cpu-sustained-clock-speed-mhz: 3300, not 2800",
    "c9gd cpu-sustained-clock-speed-mhz: 3300, not 2800",
    "i7i cpu-sustained-clock-speed-mhz: 3200, not 2400",
    "i7ie cpu-sustained-clock-speed-mhz: 3200, not 3600",
    "i7ie.48xlarge allocatable_memory_mib: 1450210, not 1446437",
    "i7ie.48xlarge pods: 394, not 737",
    "i7ie.metal-48xl allocatable_memory_mib: 1450210, not 1446437",
    "i7ie.metal-48xl pods: 394, not 737",
    "i8ge.48xlarge allocatable_memory_mib: 1447995, not 1441527",
    "i8ge.48xlarge pods: 590, not 1178",
    "i8ge.metal-48xl allocatable_memory_mib: 1447995, not 1441527",
    "i8ge.metal-48xl pods: 590, not 1178",
    "m9g cpu-sustained-clock-speed-mhz: 3300, not 2800",
    "m9gd cpu-sustained-clock-speed-mhz: 3300, not 2800",
];

fn dovetail(arguments: &[&str], files: &[&Path]) -> Result<Value> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_dovetail"));
    let output = command.env_clear().args(arguments).args(["-o", "json", "-f"]).args(files).output()?;
    ensure!(output.status.success(), "{files:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

#[test]
fn the_terraform_example_places_every_pod_of_the_shop() -> Result<()> {
    let files = ["real/terraform-aws-eks-example.yaml", "apps/google-microservices-demo.yaml"].map(manifest_path);
    let plan = dovetail(&["plan"], &[&files[0], &files[1]])?;
    let nodes = plan["newNodes"].as_array().context("no nodes")?;
    let placed: usize = nodes.iter().filter_map(|node| node["pods"].as_array()).map(Vec::len).sum();
    assert_eq!((placed, &plan["unplaced"], &plan["warnings"]), (12, &json!([]), &json!([])));
    for node in nodes {
        let facts =
            node["instanceType"].as_str().and_then(|name| Snapshot::built_in().facts(name)).context("no type")?;
        assert!(facts.name.starts_with(['c', 'm', 'r']) && [4, 8, 16, 32].contains(&facts.vcpus), "{node}");
    }
    Ok(())
}

/// Many files hold only one half of a pair, so each gets the other half, and one pod for each pool.
#[test]
fn every_accepted_pool_and_class_plans() -> Result<()> {
    let index = std::fs::read_to_string(manifest_path("index.csv"))?;
    let accepted = index.lines().filter_map(|line| Some(line.strip_prefix("real/")?.split_once(",accept,")?.0));
    let scratch = tempfile::tempdir()?;
    let (mut idle, mut placed) = (BTreeMap::new(), 0);
    for name in accepted {
        let (file, rest) = (manifest_path(&format!("real/{name}")), scratch.path().join("rest.json"));
        std::fs::write(&rest, json!({"apiVersion": "v1", "kind": "List", "items": complement(&file)?}).to_string())?;
        let plan = dovetail(&["plan", "--feature-gates", "NodeOverlay=true"], &[&file, &rest])?;
        placed += plan["newNodes"].as_array().map_or(0, Vec::len);
        for unplaced in plan["unplaced"].as_array().into_iter().flatten() {
            idle.insert(
                format!("{name} {}", unplaced["pods"][0].as_str().unwrap_or_default()),
                unplaced["reason"].clone(),
            );
        }
    }
    assert!(placed > 40, "{placed}");
    assert_eq!(idle.keys().collect::<Vec<_>>(), IDLE, "{idle:#?}");
    Ok(())
}

/// Two pools have the classes of other providers, and two are static.
const IDLE: [&str; 4] = [
    "auto-mode-budgets.yaml default/production-nodepool",
    "blueprints-static-nodepool.yaml default/gpu-static",
    "cncf-oci-nodepool.yaml default/karpenter-np",
    "kit-ai-ml-training-large.yaml default/ai-ml-training-large-us-east-1a",
];

fn complement(file: &Path) -> Result<Vec<Value>> {
    let (mut pools, mut classes) = (Vec::new(), BTreeSet::new());
    manifest::read(&[file.to_owned()], |document| -> Result<()> {
        if document.is::<NodePool>() {
            pools.push(document.to_value()?);
        } else if document.is::<Ec2NodeClass>() {
            classes.extend(document.parse::<Ec2NodeClass>()?.metadata.name);
        }
        Ok(())
    })?;
    let mut objects = Vec::new();
    // With a pool of its own for each class, no file is left with none that can launch.
    for class in classes.iter().map(String::as_str).chain(["plain"]) {
        let class_ref = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": class});
        let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": format!("for-{class}")},
            "spec": {"template": {"spec": {"nodeClassRef": class_ref, "requirements": []}}}});
        objects.push(pool.clone());
        pools.push(pool);
    }
    for pool in &pools {
        let (name, template) = (&pool["metadata"]["name"], &pool["spec"]["template"]);
        let class = template["spec"]["nodeClassRef"]["name"].as_str().context("no class")?;
        if classes.insert(class.to_owned()) {
            let is_windows = template["spec"]["requirements"].to_string().contains("\"windows\"");
            let alias = if is_windows { "windows2022@latest" } else { "al2023@latest" };
            objects.push(
                json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": class},
                "spec": {"role": "nodes", "amiSelectorTerms": [{"alias": alias}],
                    "subnetSelectorTerms": [{"id": "subnet-1"}], "securityGroupSelectorTerms": [{"id": "sg-1"}]}}),
            );
        }
        objects.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
            "nodeSelector": {keys::NODE_POOL: name}, "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "main", "resources": {"requests": {"cpu": "100m"}}}]}}));
    }
    Ok(objects)
}
