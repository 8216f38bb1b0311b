//! What the DRA drivers of NVIDIA, EFA and Neuron publish on each instance type.
//!
//! It follows from a type's labels and capacity, so it also works for the catalog of a snapshot. What only a running
//! node knows, such as a driver's version, is left out.

use dovetail_model::device::{Attribute, Device, DeviceSet, ExpectedDevices};
use dovetail_model::{InstanceType, LabelSource, Name};

use crate::keys;

pub const EFA_DRIVER: &str = "dra.net";
const NVIDIA_DRIVER: &str = "gpu.nvidia.com";
const NEURON_DRIVER: &str = "neuron.aws.com";
const PCIE_ROOT: &str = "resource.kubernetes.io/pcieRoot";

/// The value of the label for a GPU's name, then its `productName`, `architecture` and `cudaComputeCapability`.
const GPUS: [(&str, Option<&str>, &str, &str); 13] = [
    ("v100", None, "Volta", "7.0.0"),
    ("t4", Some("Tesla T4"), "Turing", "7.5.0"),
    ("t4g", Some("NVIDIA T4G"), "Turing", "7.5.0"),
    ("a10g", Some("NVIDIA A10G"), "Ampere", "8.6.0"),
    ("a100", None, "Ampere", "8.0.0"),
    ("l4", Some("NVIDIA L4"), "Ada Lovelace", "8.9.0"),
    ("l40s", Some("NVIDIA L40S"), "Ada Lovelace", "8.9.0"),
    ("h100", Some("NVIDIA H100 80GB HBM3"), "Hopper", "9.0.0"),
    ("h200", Some("NVIDIA H200"), "Hopper", "9.0.0"),
    ("b200", Some("NVIDIA B200"), "Blackwell", "10.0.0"),
    ("b300", None, "Blackwell", "10.3.0"),
    ("rtx-pro-4500", None, "Blackwell", "12.0.0"),
    ("rtx-pro-server-6000", Some("NVIDIA RTX PRO 6000 Blackwell Server Edition"), "Blackwell", "12.0.0"),
];

/// Far more than any type has. A file or a NodeOverlay can name any number.
const MOST_DEVICES: i64 = 1024;

pub fn expected_devices(instance_type: &InstanceType) -> Vec<ExpectedDevices> {
    let count = |resource| instance_type.capacity.get(resource).clamp(0, MOST_DEVICES);
    let [gpus, efas, neurons] = [keys::NVIDIA_GPU, keys::EFA, keys::NEURON].map(count);
    // The training types spread their EFAs evenly over the GPUs' PCIe roots. Of other types, that is not known.
    let roots = if instance_type.name.starts_with('p') { gpus.min(efas) } else { 0 };
    let root = |index: i64, count: i64| (roots > 0).then(|| (Name::from(PCIE_ROOT), unknown(index * roots / count)));
    let groups = |neuron: i64| {
        let sizes = [1, 4, 8, 16].into_iter().filter(move |size| *size <= neurons);
        sizes.map(move |size| (format!("resource.aws.com/devicegroup{size}_id").into(), unknown(neuron / size)))
    };
    let gpu = |index| {
        let mut device = gpu(instance_type);
        device.attributes.extend(root(index, gpus));
        device
    };
    let efa = |index| {
        let own = [("pciDevice", "Elastic Fabric Adapter (EFA)"), ("pciVendor", "Amazon.com, Inc.")];
        let mut device = with_texts(EFA_DRIVER, own);
        device.attributes.insert(format!("{EFA_DRIVER}/rdma").into(), Attribute::Bool(true));
        device.attributes.extend(root(index, efas).into_iter().chain(groups(index * neurons / efas)));
        device
    };
    let neuron = |index| {
        let mut device = with_texts(NEURON_DRIVER, [("instanceType", instance_type.name.as_str())]);
        device.attributes.extend(groups(index));
        device
    };
    let sets: [(_, _, _, Vec<Device>); 3] = [
        (NVIDIA_DRIVER, "nvidia", "type", (0..gpus).map(gpu).collect()),
        (EFA_DRIVER, "dranet", "pciDevice", (0..efas).map(efa).collect()),
        (NEURON_DRIVER, "neuron", "instanceType", (0..neurons).map(neuron).collect()),
    ];
    let expected = |(driver, daemon_word, kind, devices): (&str, _, &str, _)| ExpectedDevices {
        set: DeviceSet { driver: driver.into(), devices, ..DeviceSet::default() },
        daemon_word,
        kind_attribute: format!("{driver}/{kind}").into(),
        is_on_request: driver == EFA_DRIVER,
    };
    sets.into_iter().filter(|(.., devices)| !devices.is_empty()).map(expected).collect()
}

fn gpu(instance_type: &InstanceType) -> Device {
    let name = instance_type.labels.label(keys::GPU_NAME).unwrap_or_default();
    let mib = instance_type.labels.label(keys::GPU_MEMORY).and_then(|it| it.parse::<u32>().ok()).map_or(0, i64::from);
    let mut device = with_texts(NVIDIA_DRIVER, [("type", "gpu")]);
    let mut set = |key: &str, value| device.attributes.insert(format!("{NVIDIA_DRIVER}/{key}").into(), value);
    if let Some((_, product, architecture, capability)) = GPUS.iter().find(|(known, ..)| *known == name) {
        let by_memory = match name {
            "v100" => Some(format!("Tesla V100-SXM2-{}GB", mib >> 10)),
            "a100" => Some(format!("NVIDIA A100-SXM4-{}GB", mib >> 10)),
            _ => None,
        };
        if let Some(product) = product.map(String::from).or(by_memory) {
            set("productName", Attribute::Text(product.into()));
        }
        set("architecture", Attribute::Text((*architecture).into()));
        set("cudaComputeCapability", Attribute::Version((*capability).into()));
    }
    // The driver leaves out what the GPU keeps for itself. An estimate that is too high would buy a useless node.
    let published = match name {
        "t4" | "t4g" => 15_360,
        "h100" => 81_152,
        "v100" | "a10g" | "a100" | "l4" | "l40s" => mib,
        _ => mib * 99 / 100,
    };
    device.capacity.insert(format!("{NVIDIA_DRIVER}/memory").into(), (published << 20) * 1000);
    device
}

fn with_texts<const N: usize>(driver: &str, texts: [(&str, &str); N]) -> Device {
    let attributes = texts.map(|(key, text)| (format!("{driver}/{key}").into(), Attribute::Text(text.into())));
    Device { attributes: attributes.into(), ..Device::default() }
}

/// A value that is not known before the launch, and that the devices with the same number share.
fn unknown(number: i64) -> Attribute {
    Attribute::Text(format!("unknown-{number}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absurd_counts_and_sizes_are_bounded() {
        let mut instance_type = InstanceType::default();
        instance_type.capacity.set(keys::NVIDIA_GPU, i64::MAX);
        instance_type.labels.insert(keys::GPU_MEMORY.into(), i64::MAX.to_string().into());
        let devices = &expected_devices(&instance_type)[0].set.devices;
        assert_eq!((devices.len(), devices[0].capacity["gpu.nvidia.com/memory"]), (1024, 0));
    }
}
