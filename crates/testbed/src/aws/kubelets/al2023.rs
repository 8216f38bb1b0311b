//! Amazon Linux 2023, where nodeadm merges every NodeConfig in the user data.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Taint;
use serde::Deserialize;
use serde_json::{Value, json};

use super::boot::{Boot, Pairs};
use super::mime;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Cluster {
    name: String,
    api_server_endpoint: String,
    certificate_authority: String,
    cidr: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct KubeletConfig {
    #[serde(rename = "clusterDNS")]
    cluster_dns: Vec<String>,
    register_with_taints: Vec<Taint>,
    max_pods: Option<u64>,
    pods_per_core: Option<u64>,
    kube_reserved: Pairs,
    system_reserved: Pairs,
    eviction_hard: Pairs,
}

pub(super) fn read(user_data: &str) -> Result<Boot> {
    let (mut spec, mut flags) = (json!({"kubelet": {"config": {}}}), Vec::<String>::new());
    for part in mime::parts(user_data, "application/node.eks.aws")? {
        let mut config: Value = serde_saphyr::from_str(&part).context("a NodeConfig is not YAML")?;
        let is_node_config = config["apiVersion"] == "node.eks.aws/v1alpha1" && config["kind"] == "NodeConfig";
        ensure!(is_node_config, "a part is not a NodeConfig of node.eks.aws/v1alpha1");
        // Flags add up, where any other list replaces the one before.
        flags.extend(Option::<Vec<String>>::deserialize(&config["spec"]["kubelet"]["flags"])?.unwrap_or_default());
        merge(&mut spec, config["spec"].take());
    }
    let cluster = Cluster::deserialize(&spec["cluster"]).context("spec.cluster")?;
    let kubelet = KubeletConfig::deserialize(&spec["kubelet"]["config"]).context("spec.kubelet.config")?;
    let mut boot = Boot {
        cluster_name: cluster.name,
        endpoint: cluster.api_server_endpoint,
        certificate_authority: cluster.certificate_authority,
        service_cidr: Some(cluster.cidr),
        cluster_dns: kubelet.cluster_dns,
        labels: Pairs::new(),
        taints: kubelet.register_with_taints,
        max_pods: kubelet.max_pods,
        pods_per_core: kubelet.pods_per_core,
        kube_reserved: kubelet.kube_reserved,
        system_reserved: kubelet.system_reserved,
        eviction_hard: kubelet.eviction_hard,
    };
    boot.take_flags(&flags.join(" "))?;
    Ok(boot)
}

fn merge(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            for (key, value) in later {
                merge(earlier.entry(key).or_insert(Value::Null), value);
            }
        }
        (_, Value::Null) => {}
        (earlier, later) => *earlier = later,
    }
}
