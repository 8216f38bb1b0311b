//! Random clusters and pods, as Kubernetes objects.
//!
//! The vocabulary is small, so that rules meet each other often. Amounts are round, so that pods often fit exactly.

mod machines;
mod pods;
mod random;
mod requests;
mod rules;
mod volumes;

pub(super) use random::Random;
use serde_json::{Value, json};
use volumes::Storage;

/// The namespaces, with the team that each belongs to.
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
    pub(super) prerequisites: Vec<Value>,
    pub(super) pools: Vec<Value>,
    pub(super) daemon_sets: Vec<Value>,
    /// Nodes, with their CSINodes and VolumeAttachments.
    pub(super) nodes: Vec<Value>,
    /// Pods that are bound to those nodes, whether or not the scheduler would have put them there.
    pub(super) bound_pods: Vec<Value>,
    /// Pending pods to ask about one by one.
    pub(super) probes: Vec<Value>,
    /// Pending pods to plan together.
    pub(super) batch: Vec<Value>,
}

impl Scenario {
    pub(super) fn new(random: &Random) -> Self {
        let names = random.list(3..=7, |index| format!("node-{index}"));
        let mut storage = Storage::new(random, &names);
        let mut workloads = |role: &str, count, replicas: usize, rule_chance| -> Vec<Value> {
            let workload =
                |index| pods::workload(random, &format!("{role}-{index}"), replicas, rule_chance, &names, &mut storage);
            random.list(count, workload).concat()
        };
        let mut bound_pods = workloads("resident", 5..=9, 3, 0.8);
        bound_pods.iter_mut().for_each(|pod| pods::set_status(random, pod, &random.pick(&names)));
        let probes = workloads("probe", 24..=24, 1, 1.0);
        let batch = workloads("batch", 4..=7, 5, 0.8);

        let mut nodes: Vec<_> = names.iter().map(|name| machines::node(random, name)).collect();
        nodes.extend(names.iter().flat_map(|name| storage.of_node(name)));
        let mut prerequisites = vec![machines::node_class(), pods::runtime_class(random)];
        prerequisites.extend(storage.objects);
        Self {
            instance_types: machines::instance_types(random),
            prerequisites,
            pools: random.list(1..=3, |index| machines::pool(random, index)),
            daemon_sets: random.list(0..=3, |index| pods::daemon_set(random, index)),
            nodes,
            bound_pods,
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
