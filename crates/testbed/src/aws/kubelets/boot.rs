//! What user data tells a kubelet, whatever its format.

use std::collections::BTreeMap;
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Taint;

use crate::aws::Identity;

/// The labels of Kubernetes that a kubelet may set, beside all under `node.` and `kubelet.kubernetes.io`.
const KUBELET_LABELS: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];

/// Flags that a kubelet takes and that change nothing on a simulated Node.
const INERT_FLAGS: [&str; 7] = [
    "--cpu-cfs-quota",
    "--eviction-max-pod-grace-period",
    "--eviction-soft",
    "--eviction-soft-grace-period",
    "--image-gc-high-threshold",
    "--image-gc-low-threshold",
    "--v",
];

pub(super) type Pairs = BTreeMap<String, String>;

#[derive(Debug, Default)]
pub(super) struct Boot {
    pub(super) cluster_name: String,
    pub(super) endpoint: String,
    pub(super) certificate_authority: String,
    /// Set only for a system that cannot look it up.
    pub(super) service_cidr: Option<String>,
    pub(super) cluster_dns: Vec<String>,
    pub(super) labels: Pairs,
    pub(super) taints: Vec<Taint>,
    pub(super) max_pods: Option<u64>,
    pub(super) pods_per_core: Option<u64>,
    pub(super) kube_reserved: Pairs,
    pub(super) system_reserved: Pairs,
    pub(super) eviction_hard: Pairs,
}

impl Boot {
    /// Takes a kubelet's command line, which overrides its configuration file.
    pub(super) fn take_flags(&mut self, line: &str) -> Result<()> {
        let mut words = shlex::split(line).with_context(|| format!("unbalanced quotes in {line:?}"))?.into_iter();
        while let Some(word) = words.next() {
            let (flag, value) = match word.split_once('=') {
                Some((flag, value)) => (flag, value.to_owned()),
                None => (word.as_str(), words.next().with_context(|| format!("{word} lacks a value"))?),
            };
            match flag {
                "--node-labels" => self.labels.extend(pairs(&value, '=')?),
                "--register-with-taints" => self.taints = value.split(',').map(taint).collect::<Result<_>>()?,
                "--cluster-dns" => self.cluster_dns = value.split(',').map(String::from).collect(),
                "--max-pods" => self.max_pods = Some(value.parse().context("--max-pods")?),
                "--pods-per-core" => self.pods_per_core = Some(value.parse().context("--pods-per-core")?),
                "--kube-reserved" => self.kube_reserved.extend(pairs(&value, '=')?),
                "--system-reserved" => self.system_reserved.extend(pairs(&value, '=')?),
                "--eviction-hard" => self.eviction_hard.extend(pairs(&value, '<')?),
                _ => ensure!(INERT_FLAGS.contains(&flag), "the kubelet has no flag {flag}"),
            }
        }
        Ok(())
    }

    /// Fails if the kubelet would not start, or would not reach this cluster.
    pub(super) fn check(&self, cluster: &Identity) -> Result<()> {
        let told = [
            ("name", self.cluster_name.as_str(), cluster.cluster_name),
            ("endpoint", &self.endpoint, &cluster.endpoint),
            ("certificate authority", &self.certificate_authority, &cluster.certificate_authority),
            ("service CIDR", self.service_cidr.as_deref().unwrap_or(cluster.service_cidr), cluster.service_cidr),
        ];
        for (what, given, real) in told {
            ensure!(given == real, "the cluster's {what} is {real:?}, not {given:?}");
        }
        for address in &self.cluster_dns {
            address.parse::<IpAddr>().with_context(|| format!("the cluster's DNS address is given as {address:?}"))?;
        }
        if let Some(key) = self.labels.keys().find(|key| is_restricted(key)) {
            bail!("a kubelet refuses to start with the label {key}");
        }
        Ok(())
    }
}

/// From `key=value:Effect` or `key:Effect`.
pub(super) fn taint(text: &str) -> Result<Taint> {
    let (pair, effect) = text.split_once(':').with_context(|| format!("the taint {text:?} has no effect"))?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let value = (!value.is_empty()).then(|| value.to_owned());
    Ok(Taint { key: key.into(), value, effect: effect.into(), time_added: None })
}

fn pairs(text: &str, separator: char) -> Result<Pairs> {
    let split = |pair: &str| {
        let (key, value) = pair.split_once(separator).with_context(|| format!("{pair:?} lacks {separator:?}"))?;
        Ok((key.trim().to_owned(), value.trim().to_owned()))
    };
    text.split(',').filter(|pair| !pair.is_empty()).map(split).collect()
}

fn is_restricted(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under = |parent: &str| domain == parent || domain.ends_with(&format!(".{parent}"));
    let is_allowed =
        KUBELET_LABELS.contains(&key) || is_under("node.kubernetes.io") || is_under("kubelet.kubernetes.io");
    (is_under("kubernetes.io") || is_under("k8s.io")) && !is_allowed
}
