//! The Node of an instance: what its kubelet registers, and what the cloud controller adds.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;

use super::boot::{self, Boot, Pairs};
use crate::aws::{Family, Instance, REGION};

/// A real Node does not show its DNS addresses, so the simulated one lists them here, joined by commas.
pub const CLUSTER_DNS_ANNOTATION: &str = "testbed.dovetail.dev/cluster-dns";
const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const MIB: f64 = 1024.0 * 1024.0;
const GIB: f64 = 1024.0 * MIB;
/// The share of a type's memory that the hypervisor and the kernel leave.
const USABLE_MEMORY: f64 = 0.94;
const WINDOWS_BUILDS: [(&str, &str); 2] = [("Server-2019", "10.0.17763"), ("Server-2022", "10.0.20348")];

pub(super) fn register(boot: &Boot, instance: &Instance) -> Result<Node> {
    let mut taints = boot.taints.clone();
    taints.push(boot::taint(&format!("{UNINITIALIZED}=true:NoSchedule"))?);

    let by_interfaces = instance.network_interfaces * (instance.addresses_per_interface - 1) + 2;
    let max_pods = boot.max_pods.unwrap_or(if instance.family == Family::Windows { 110 } else { by_interfaces });
    let by_cores = boot.pods_per_core.filter(|&pods| pods > 0).map_or(u64::MAX, |pods| pods * instance.vcpus);
    let pods = max_pods.min(by_cores).to_string();
    // Amazon Linux sizes its reserve by the type's own limit, whatever the kubelet is told.
    let reserved_pods = if matches!(instance.family, Family::Al2 | Family::Al2023) { by_interfaces } else { max_pods };

    let cores = instance.vcpus as f64;
    let memory = (instance.memory_mib as f64 * USABLE_MEMORY).floor() * MIB;
    let disk = disk_gib(instance) * GIB;
    let free = |resource: &str, capacity: f64, reserved: f64, (signal, threshold): (&str, f64)| -> Result<f64> {
        let kept =
            |pairs: &Pairs, key: &str, default| pairs.get(key).map_or(Ok(default), |text| amount(text, capacity));
        Ok(capacity
            - kept(&boot.kube_reserved, resource, reserved)?
            - kept(&boot.system_reserved, resource, 0.0)?
            - kept(&boot.eviction_hard, signal, threshold)?)
    };
    let resources = |cores: f64, memory: f64, disk: f64| {
        let [cpu, memory, disk] = [cores * 1000.0, memory, disk].map(|amount| amount.max(0.0).round());
        json!({"cpu": format!("{cpu}m"), "memory": memory.to_string(), "ephemeral-storage": disk.to_string(), "pods": pods})
    };
    let allocatable = resources(
        free("cpu", cores, reserved_cores(cores), ("", 0.0))?,
        free("memory", memory, (11 * reserved_pods + 255) as f64 * MIB, ("memory.available", 100.0 * MIB))?,
        free("ephemeral-storage", disk, GIB, ("nodefs.available", disk / 10.0))?,
    );

    Ok(serde_json::from_value(json!({
        "metadata": {
            "name": instance.private_dns_name,
            "labels": labels(boot, instance),
            "annotations": {CLUSTER_DNS_ANNOTATION: boot.cluster_dns.join(",")},
        },
        "spec": {"taints": taints},
        "status": {
            "capacity": resources(cores, memory, disk),
            "allocatable": allocatable,
            "addresses": [{"type": "InternalIP", "address": instance.private_ip}],
        },
    }))?)
}

pub(super) fn initialize(mut node: Node, instance: &Instance) -> Node {
    let labels = [
        ("node.kubernetes.io/instance-type", instance.instance_type.as_str()),
        ("topology.kubernetes.io/region", REGION),
        ("topology.kubernetes.io/zone", &instance.zone),
        ("topology.k8s.aws/zone-id", &instance.zone_id),
    ];
    node.labels_mut().extend(labels.map(|(key, value)| (key.into(), value.into())));
    let spec = node.spec.get_or_insert_default();
    spec.provider_id = Some(instance.provider_id());
    spec.taints.get_or_insert_default().retain(|taint| taint.key != UNINITIALIZED);
    node
}

/// A Node that the cloud controller has not seen yet counts too.
pub(super) fn is_on(node: &Node, instance: &Instance) -> bool {
    node.spec.as_ref().and_then(|spec| spec.provider_id.as_ref()).is_none_or(|id| *id == instance.provider_id())
}

fn labels(boot: &Boot, instance: &Instance) -> Pairs {
    let mut own = vec![
        ("kubernetes.io/hostname", instance.private_dns_name.as_str()),
        ("kubernetes.io/arch", if instance.architecture == "arm64" { "arm64" } else { "amd64" }),
        ("kubernetes.io/os", if instance.family == Family::Windows { "windows" } else { "linux" }),
    ];
    let build = WINDOWS_BUILDS.iter().find(|(release, _)| instance.image_name.contains(release));
    own.extend(build.map(|(_, build)| ("node.kubernetes.io/windows-build", *build)));
    own.into_iter().map(|(key, value)| (key.into(), value.into())).chain(boot.labels.clone()).collect()
}

/// The largest volume stands in for the one that holds the kubelet's files.
fn disk_gib(instance: &Instance) -> f64 {
    let mappings = instance.template_data["BlockDeviceMappings"].as_array().into_iter().flatten();
    mappings.filter_map(|mapping| mapping["Ebs"]["VolumeSize"].as_f64()).reduce(f64::max).unwrap_or(20.0)
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_cores(cores: f64) -> f64 {
    let bands = [(0.0, 1.0, 60.0), (1.0, 2.0, 10.0), (2.0, 4.0, 5.0), (4.0, f64::MAX, 2.5)];
    bands.map(|(from, to, millis)| ((cores.clamp(from, to) - from) * millis).floor()).iter().sum::<f64>() / 1000.0
}

/// A quantity, or a percentage of `whole`.
fn amount(text: &str, whole: f64) -> Result<f64> {
    let units = [
        ("Ki", 1024.0),
        ("Mi", MIB),
        ("Gi", GIB),
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("%", whole / 100.0),
    ];
    let with_unit = units.iter().find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, *unit)));
    let (number, unit) = with_unit.unwrap_or((text, 1.0));
    Ok(number.parse::<f64>().with_context(|| format!("{text:?} is not a quantity"))? * unit)
}
