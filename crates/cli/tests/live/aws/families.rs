//! From a pending pod to a Node, through each format of user data.

use anyhow::Result;
use dovetail_testbed::aws::{CLUSTER_DNS_ANNOTATION, Family, Instance};
use dovetail_testbed::manifests::{one_per_node, with};
use dovetail_testbed::objects::{INSTANCE_TYPE, ZONE, items, label, name_of, text};
use serde_json::{Value, json};

use super::manifests::{KUBE_DNS, class, pool, requiring};
use super::{AwsCluster, CAPACITY_TYPE, CLAIM_TAG, POOL_TAG};

const UNREGISTERED: &str = "karpenter.sh/unregistered";

struct Case {
    name: &'static str,
    /// What differs from the plain class.
    spec: Value,
    instance_type: &'static str,
    family: Family,
    image: &'static str,
    dns: &'static str,
    pods: &'static str,
    /// Of the user's own user data.
    kept: &'static str,
}

fn cases() -> [Case; 5] {
    let alias = |alias: &str| json!([{"alias": alias}]);
    let two_addresses = json!(["10.96.0.77", "10.96.0.78"]);
    let node_config = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config:\n      \
                       shutdownGracePeriod: 30s\n";
    [
        Case {
            name: "plain",
            spec: json!({}),
            instance_type: "m6g.large",
            family: Family::Al2023,
            image: "amazon-eks-node-al2023-arm64-standard-1.34-v20251103",
            dns: KUBE_DNS,
            pods: "29",
            kept: "",
        },
        Case {
            name: "al2023",
            spec: json!({
                "amiSelectorTerms": alias("al2023@v20251007"), "userData": node_config,
                "kubelet": {"maxPods": 21, "clusterDNS": two_addresses, "systemReserved": {"cpu": "130m"}},
            }),
            instance_type: "m5.xlarge",
            family: Family::Al2023,
            image: "amazon-eks-node-al2023-x86_64-standard-1.34-v20251007",
            dns: "10.96.0.77,10.96.0.78",
            pods: "21",
            kept: "shutdownGracePeriod: 30s",
        },
        Case {
            name: "al2",
            spec: json!({
                "amiFamily": "AL2", "amiSelectorTerms": [{"name": "amazon-eks-node-1.32-*"}],
                "userData": "#!/bin/bash\necho 'it is mine'\n",
                "kubelet": {"podsPerCore": 7, "clusterDNS": two_addresses, "evictionHard": {"memory.available": "5%"}},
            }),
            instance_type: "c5.large",
            family: Family::Al2,
            image: "amazon-eks-node-1.32-v20251103",
            dns: "10.96.0.77",
            pods: "14",
            kept: "echo 'it is mine'",
        },
        Case {
            name: "bottlerocket",
            spec: json!({
                "amiSelectorTerms": alias("bottlerocket@latest"), "userData": "[settings]\nmotd = \"it is mine\"\n",
                "kubelet": {"maxPods": 40, "clusterDNS": two_addresses, "kubeReserved": {"cpu": "200m"}},
            }),
            instance_type: "t3.medium",
            family: Family::Bottlerocket,
            image: "bottlerocket-aws-k8s-1.34-x86_64-v1.50.0",
            dns: "10.96.0.77",
            pods: "40",
            kept: "it is mine",
        },
        Case {
            name: "windows",
            spec: json!({"amiSelectorTerms": alias("windows2022@latest"), "userData": "Write-Host 'it is mine'"}),
            instance_type: "m5.large",
            family: Family::Windows,
            image: "Windows_Server-2022-English-Core-EKS_Optimized-1.34-20251103",
            dns: KUBE_DNS,
            pods: "110",
            kept: "Write-Host 'it is mine'",
        },
    ]
}

pub(super) async fn each_joins_as_its_claim_says(cloud: &AwsCluster) -> Result<()> {
    cloud.apply_all(&cases().iter().flat_map(objects).collect::<Vec<_>>()).await?;
    for case in cases() {
        let node = cloud.until_app_runs(case.name, 1).await?.remove(0);
        let is_named =
            async || Ok(cloud.instance_of(&node)?.tags.get("Name").is_some_and(|name| name == name_of(&node)));
        cloud.until("the instance to be named after its node", is_named).await?;
        let (claim, instance) = (cloud.in_pool("nodeclaims", case.name).await?.remove(0), cloud.instance_of(&node)?);
        assert_eq!(cloud.launched_for(case.name)?.len(), 1, "{}", case.name);
        check_instance(cloud, &case, &claim, &instance)?;
        check_kubelet(&case, &cloud.aws.registration(&instance)?);
        check_node(&case, &claim, &node);
    }
    Ok(())
}

fn taints() -> Value {
    json!([
        {"key": "example.com/dedicated", "value": "batch", "effect": "NoSchedule"},
        {"key": "bare", "effect": "NoExecute"},
    ])
}

fn objects(case: &Case) -> [Value; 3] {
    let name = case.name;
    let mut class = with(class(name), "spec/tags", json!({"cost centre": "R&D <1>"}));
    for (field, value) in case.spec.as_object().into_iter().flatten() {
        class["spec"][field] = value.clone();
    }
    let pool = requiring(pool(name, &["on-demand"]), INSTANCE_TYPE, &[case.instance_type]);
    // A kubelet may not give itself the second, so the controller must.
    let labels = json!({"example.com/team": "007", "node-restriction.kubernetes.io/tier": "gold"});
    let pool = with(with(pool, "spec/template/metadata/labels", labels), "spec/template/spec/taints", taints());
    let tolerations = json!(
        items(&taints()).iter().map(|taint| json!({"key": taint["key"], "operator": "Exists"})).collect::<Vec<_>>()
    );
    [class, pool, with(one_per_node(name, name, 1), "spec/template/spec/tolerations", tolerations)]
}

fn check_instance(cloud: &AwsCluster, case: &Case, claim: &Value, instance: &Instance) -> Result<()> {
    let (name, cluster) = (case.name, cloud.aws.cluster());
    assert_eq!((instance.family, instance.image_name.as_str()), (case.family, case.image));
    assert_eq!((instance.instance_type.as_str(), instance.lifecycle.as_str()), (case.instance_type, "on-demand"));
    assert_eq!(claim["status"]["imageID"], instance.image, "{name}");
    assert!(cluster.subnets.iter().any(|subnet| subnet.id == instance.subnet), "{instance:#?}");
    assert_eq!(sorted(&instance.security_groups), sorted(&cluster.security_groups), "{name}");
    assert!(instance.user_data()?.contains(case.kept), "{}", instance.user_data()?);
    assert_eq!(instance.template_data["MetadataOptions"]["HttpTokens"], "required", "{name}");
    let disks = items(&instance.template_data["BlockDeviceMappings"]);
    assert!(!disks.is_empty() && disks.iter().all(|disk| disk["Ebs"]["Encrypted"] == true), "{name}: {disks:?}");
    let tags = [
        ("kubernetes.io/cluster/testbed", "owned"),
        ("eks:eks-cluster-name", "testbed"),
        ("karpenter.k8s.aws/ec2nodeclass", name),
        (POOL_TAG, name),
        (CLAIM_TAG, name_of(claim)),
        ("cost centre", "R&D <1>"),
    ];
    for (key, value) in tags {
        assert_eq!(instance.tags.get(key).map(String::as_str), Some(value), "{name}: {key}");
    }
    Ok(())
}

/// `registered` is the Node from the user data alone, before the controller could put anything right.
fn check_kubelet(case: &Case, registered: &Value) {
    let name = case.name;
    assert_eq!(registered["metadata"]["annotations"][CLUSTER_DNS_ANNOTATION], case.dns, "{name}");
    assert_eq!(registered["status"]["capacity"]["pods"], case.pods, "{name}");
    for (key, value) in [("example.com/team", "007"), (POOL_TAG, name), (CAPACITY_TYPE, "on-demand")] {
        assert_eq!(label(registered, key), value, "{name}: {key}");
    }
    let found = items(&registered["spec"]["taints"]);
    for taint in items(&taints()).iter().chain([&json!({"key": UNREGISTERED, "effect": "NoExecute"})]) {
        assert!(found.contains(taint), "{name} lacks {taint}: {found:?}");
    }
}

fn check_node(case: &Case, claim: &Value, node: &Value) {
    let name = case.name;
    assert_eq!(label(node, "node-restriction.kubernetes.io/tier"), "gold", "{name}");
    assert_eq!(label(node, INSTANCE_TYPE), case.instance_type);
    assert!(text(&node["spec"]["providerID"]).contains(label(claim, ZONE)), "{name}");
    let (planned, real) = (&claim["status"]["allocatable"], &node["status"]["allocatable"]);
    assert_eq!((&planned["cpu"], &planned["pods"]), (&real["cpu"], &real["pods"]), "{name}");
    let (planned, real) = (bytes(&planned["memory"]), bytes(&real["memory"]));
    assert!(real * 0.95 < planned && planned <= real, "{name} was planned with {planned} bytes, and has {real}");
}

fn bytes(quantity: &Value) -> f64 {
    let units = [("Ki", 1024.0), ("Mi", 1024.0 * 1024.0), ("Gi", 1024.0 * 1024.0 * 1024.0), ("k", 1e3), ("", 1.0)];
    let parse = |(suffix, unit): &(&str, f64)| Some(text(quantity).strip_suffix(suffix)?.parse::<f64>().ok()? * unit);
    units.iter().find_map(parse).unwrap_or(f64::NAN)
}

fn sorted(ids: &[String]) -> std::collections::BTreeSet<&String> {
    ids.iter().collect()
}
