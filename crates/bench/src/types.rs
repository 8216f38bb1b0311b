//! The instance types, in the file format that both KWOK providers read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use dovetail_aws_catalog::{Architecture, Snapshot, TypeFacts};
use serde_json::{Value, json};

pub(crate) const ZONES: [&str; 3] = ["test-zone-a", "test-zone-b", "test-zone-c"];
pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";

/// EC2's amd64 c, m and r types above generation 2, on demand, in three zones.
pub(crate) struct Types {
    pub(crate) all: PathBuf,
    /// The types of up to 32 CPUs.
    pub(crate) small: PathBuf,
    /// The resources of each type.
    pub(crate) sizes: BTreeMap<String, Value>,
}

impl Types {
    pub(crate) fn write(folder: &Path) -> Result<Self> {
        let snapshot = Snapshot::built_in();
        let priced = |facts: &'static TypeFacts| Some((facts, snapshot.on_demand.get(&facts.name)?.per_hour()));
        let on_sale: Vec<_> = snapshot.types.iter().filter(|facts| is_general(facts)).filter_map(priced).collect();
        let write = |name: &str, most_cpus| {
            let types = on_sale.iter().filter(|(facts, _)| facts.vcpus <= most_cpus);
            let types: Value = types.map(|(facts, price)| entry(facts, *price)).collect();
            std::fs::write(folder.join(name), types.to_string()).map(|()| folder.join(name))
        };
        Ok(Self {
            all: write("types.json", u32::MAX)?,
            small: write("small-types.json", 32)?,
            sizes: on_sale.iter().map(|(facts, _)| (facts.name.to_string(), resources(facts))).collect(),
        })
    }
}

fn is_general(facts: &TypeFacts) -> bool {
    facts.architecture == Architecture::Amd64 && matches!(facts.name.as_bytes(), [b'c' | b'm' | b'r', b'3'..=b'9', ..])
}

/// A tenth of the memory goes to the system, and each pod needs an address.
fn resources(facts: &TypeFacts) -> Value {
    let pods = facts.network_cards.first().unwrap_or(&1) * facts.ipv4_per_interface.saturating_sub(1) + 2;
    let memory = format!("{}Mi", facts.memory_mib / 10 * 9);
    json!({"cpu": facts.vcpus.to_string(), "memory": memory, "pods": pods.to_string(), "ephemeral-storage": "20Gi"})
}

fn entry(facts: &TypeFacts, price: f64) -> Value {
    let offering = |zone| {
        let is = |key, value| json!({"key": key, "operator": "In", "values": [value]});
        let requirements = [is("karpenter.sh/capacity-type", "on-demand"), is(ZONE, zone)];
        json!({"Price": price, "Available": true, "Requirements": requirements})
    };
    json!({
        "name": facts.name, "architecture": "amd64", "operatingSystems": ["linux"],
        "resources": resources(facts), "offerings": ZONES.map(offering),
    })
}
