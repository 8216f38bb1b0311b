//! Bottlerocket, whose user data is its settings in TOML.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::boot::{self, Boot, Pairs};

#[derive(Deserialize)]
struct UserData {
    settings: Settings,
}

#[derive(Deserialize)]
struct Settings {
    kubernetes: Kubernetes,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", default)]
struct Kubernetes {
    cluster_name: String,
    api_server: String,
    cluster_certificate: String,
    cluster_dns_ip: Option<OneOrMany>,
    node_labels: Pairs,
    /// Each is `value:Effect`.
    node_taints: BTreeMap<String, OneOrMany>,
    max_pods: Option<u64>,
    kube_reserved: Pairs,
    system_reserved: Pairs,
    eviction_hard: Pairs,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    fn into_vec(self) -> Vec<String> {
        match self {
            Self::One(one) => vec![one],
            Self::Many(many) => many,
        }
    }
}

pub(super) fn read(user_data: &str) -> Result<Boot> {
    let settings = toml::from_str::<UserData>(user_data).context("Bottlerocket's settings")?.settings.kubernetes;
    let mut taints = Vec::new();
    for (key, values) in settings.node_taints {
        for value in values.into_vec() {
            taints.push(boot::taint(&format!("{key}={value}"))?);
        }
    }
    Ok(Boot {
        cluster_name: settings.cluster_name,
        endpoint: settings.api_server,
        certificate_authority: settings.cluster_certificate,
        service_cidr: None,
        cluster_dns: settings.cluster_dns_ip.map(OneOrMany::into_vec).unwrap_or_default(),
        labels: settings.node_labels,
        taints,
        max_pods: settings.max_pods,
        pods_per_core: None,
        kube_reserved: settings.kube_reserved,
        system_reserved: settings.system_reserved,
        eviction_hard: settings.eviction_hard,
    })
}
