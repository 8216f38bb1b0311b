//! Random clusters and pods, as Kubernetes objects.
//!
//! The vocabulary is small, so that rules meet each other often. Amounts are round, so that pods often fit exactly.

mod dice;
mod machines;
mod pods;
mod requests;
mod rules;
mod volumes;

pub(super) use dice::Dice;
use serde_json::{Value, json};
use volumes::Storage;

/// With the team that each belongs to.
pub(super) const NAMESPACES: [(&str, &str); 3] = [("red", "a"), ("blue", "a"), ("green", "b")];
const APPS: [&str; 3] = ["web", "db", "cache"];
const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];
const RACK: &str = "example.com/rack";
const RACKS: [&str; 3] = ["r1", "r2", "r3"];
const TIER: &str = "example.com/tier";
const TIERS: [&str; 4] = ["1", "2", "3", "top"];
const GPU: &str = "example.com/gpu";
const HUGE_PAGES: &str = "hugepages-2Mi";
const DRIVERS: [&str; 2] = ["disk.example.com", "file.example.com"];
const RUNTIME_CLASS: &str = "sandbox";

pub(super) struct Scenario {
    /// In the format of `INSTANCE_TYPES_FILE_PATH`.
    pub(super) instance_types: Value,
    /// What pods and pools refer to: classes, volumes and their claims.
    pub(super) foundations: Vec<Value>,
    pub(super) pools: Vec<Value>,
    pub(super) daemon_sets: Vec<Value>,
    /// Nodes, with their CSINodes and VolumeAttachments.
    pub(super) nodes: Vec<Value>,
    /// Pods that are bound to those nodes, whether or not the scheduler would have put them there.
    pub(super) residents: Vec<Value>,
    /// Pending pods to ask about one by one.
    pub(super) probes: Vec<Value>,
    /// Pending pods to plan together.
    pub(super) batch: Vec<Value>,
}

impl Scenario {
    pub(super) fn new(dice: &Dice) -> Self {
        let names = dice.list(3..=7, |index| format!("node-{index}"));
        let mut storage = Storage::new(dice, &names);
        let mut workloads = |role: &str, count, replicas: usize, fussiness| -> Vec<Value> {
            let workload =
                |index| pods::workload(dice, &format!("{role}-{index}"), replicas, fussiness, &names, &mut storage);
            dice.list(count, workload).concat()
        };
        let mut residents = workloads("resident", 5..=9, 3, 0.8);
        residents.iter_mut().for_each(|pod| pods::settle(dice, pod, &dice.pick(&names)));
        let probes = workloads("probe", 24..=24, 1, 1.0);
        let batch = workloads("batch", 4..=7, 5, 0.8);

        let mut nodes: Vec<_> = names.iter().map(|name| machines::node(dice, name)).collect();
        nodes.extend(names.iter().flat_map(|name| storage.of_node(name)));
        let mut foundations = vec![machines::node_class(), pods::runtime_class(dice)];
        foundations.extend(storage.objects);
        Self {
            instance_types: machines::instance_types(dice),
            foundations,
            pools: dice.list(1..=3, |index| machines::pool(dice, index)),
            daemon_sets: dice.list(0..=3, |index| pods::daemon_set(dice, index)),
            nodes,
            residents,
            probes,
            batch,
        }
    }
}

pub(super) fn namespaces() -> Vec<Value> {
    let namespace = |(name, team)| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"team": team}}});
    NAMESPACES.map(namespace).into()
}

/// An object of those entries whose value is not null.
fn present<const N: usize>(entries: [(&str, Value); N]) -> Value {
    entries.into_iter().filter(|(_, value)| !value.is_null()).collect()
}
