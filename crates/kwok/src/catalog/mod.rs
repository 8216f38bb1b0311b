//! The simulated instance types: a built-in set, or those of a file in Karpenter's format.

mod file;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use dovetail_model::{Catalog, InstanceType, Labels, Name, Offering, Price, Resources, format_quantity, keys};

pub use file::{Error, parse};

const SIZE_LABEL: &str = "karpenter.kwok.sh/instance-size";
pub(crate) const FAMILY_LABEL: &str = "karpenter.kwok.sh/instance-family";
const CPU_LABEL: &str = "karpenter.kwok.sh/instance-cpu";
const MEMORY_LABEL: &str = "karpenter.kwok.sh/instance-memory";
const TYPE_LABELS: [&str; 4] = [SIZE_LABEL, FAMILY_LABEL, CPU_LABEL, MEMORY_LABEL];

const GIB: i64 = 1 << 30;
const RESERVED_MILLICORES: i64 = 100;
const RESERVED_BYTES: i64 = 10 << 20;

/// 144 types in four zones, on demand and as spot, with the names and prices of Karpenter's.
pub fn built_in() -> Catalog {
    let mut markets = Vec::new();
    for zone in ["test-zone-a", "test-zone-b", "test-zone-c", "test-zone-d"] {
        for (capacity_type, share) in [(keys::SPOT, 0.7), (keys::ON_DEMAND, 1.0)] {
            let labels = [(keys::ZONE.into(), zone.into()), (keys::CAPACITY_TYPE.into(), capacity_type.into())];
            markets.push((Arc::new(Labels::from(labels)), share));
        }
    }
    let mut types = Vec::new();
    for cpus in [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256] {
        for (family, gib_per_cpu) in [("c", 2), ("s", 4), ("m", 8)] {
            let mut capacity = Resources::new(cpus * 1000, cpus * gib_per_cpu * GIB, (cpus * 16).min(1024));
            capacity.set(keys::EPHEMERAL_STORAGE, 20 * GIB);
            let dollars = 0.025 * cpus as f64 + 0.001 * capacity.memory as f64 / 1e9;
            let offering = |(labels, share): &(Arc<Labels>, f64)| Offering {
                labels: labels.clone(),
                price: Price::from_dollars(dollars * share),
                available: true,
                ..Offering::default()
            };
            for (arch, os) in [("amd64", "linux"), ("arm64", "linux"), ("amd64", "windows"), ("arm64", "windows")] {
                let name = format!("{family}-{cpus}x-{arch}-{os}");
                let mut each = instance_type(&name, arch, capacity.clone(), markets.iter().map(offering).collect());
                each.labels.insert(keys::OS.into(), os.into());
                types.push(each);
            }
        }
    }
    Catalog::new(types, &TYPE_LABELS)
}

/// A type with its overhead, and every label but that of its operating system.
fn instance_type(name: &str, arch: &str, capacity: Resources, offerings: Vec<Offering>) -> InstanceType {
    let cpu = format_quantity(keys::CPU, capacity.cpu);
    let labels = [
        (keys::INSTANCE_TYPE, name),
        (keys::ARCH, arch),
        (FAMILY_LABEL, family(name)),
        (SIZE_LABEL, ec2_size(name).unwrap_or(&cpu)),
        (CPU_LABEL, &cpu),
        (MEMORY_LABEL, &format_quantity(keys::MEMORY, capacity.memory)),
    ]
    .map(|(key, value)| (Name::from(key), Name::from(value)));
    let mut allocatable = capacity.clone();
    allocatable.cpu = (capacity.cpu - RESERVED_MILLICORES).max(0);
    allocatable.memory = (capacity.memory - RESERVED_BYTES).max(0);
    InstanceType { name: name.into(), labels: labels.into(), capacity, allocatable, offerings, ..Default::default() }
}

/// `m5` of `m5.large`, `n2` of `n2-standard-4`, or else the first letter.
fn family(name: &str) -> &str {
    name.split_once(['.', '-']).map_or(&name[..name.ceil_char_boundary(1)], |(family, _)| family)
}

fn ec2_size(name: &str) -> Option<&str> {
    let (family, size) = name.split_once('.')?;
    let is_size = matches!(size, "nano" | "micro" | "small" | "medium" | "large" | "metal")
        || size.trim_start_matches(|c: char| c.is_ascii_digit()) == "xlarge";
    (is_size && !family.contains('-')).then_some(size)
}
