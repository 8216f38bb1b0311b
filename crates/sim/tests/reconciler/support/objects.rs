//! The objects that tests start from.

use std::sync::Arc;

use dovetail_model::*;

pub(crate) const GPU: &str = "nvidia.com/gpu";

/// An empty list of removals or messages.
pub(crate) const NONE: [&str; 0] = [];

pub(crate) fn id(name: &str) -> ObjectId {
    ObjectId::new("default", name)
}

pub(crate) fn everything() -> Selector {
    Selector::AllOf(Vec::new())
}

/// Selects the pods that [`labelled`] gives this label.
pub(crate) fn app(label: &str) -> Selector {
    Selector::AllOf(vec![Requirement::equals("app", label)])
}

pub(crate) fn labelled(app: &str, pod: Pod) -> Pod {
    Pod { labels: Arc::new(labels(&[("app", app)])), ..pod }
}

pub(crate) fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| (Name::from(*key), Name::from(*value))).collect()
}

/// Types of 2, 4 and 8 CPUs, and one with a GPU. Zone `a` is cheaper than `b`.
pub(super) fn catalog() -> Arc<Catalog> {
    let instance_type = |(name, cpus, gpus): (&str, i64, i64)| {
        let mut capacity = Resources::new(cpus * 1000, cpus << 32, 110);
        capacity.set(GPU, gpus);
        let offering = |(zone, markup): (&str, f64)| Offering {
            labels: Arc::new(labels(&[(keys::ZONE, zone), (keys::CAPACITY_TYPE, keys::ON_DEMAND)])),
            price: Price::from_dollars((0.01 + 0.04 * cpus as f64 + gpus as f64) * markup),
            available: true,
            ..Offering::default()
        };
        InstanceType {
            name: name.into(),
            labels: labels(&[(keys::INSTANCE_TYPE, name), (keys::ARCH, "amd64"), (keys::OS, "linux")]),
            allocatable: capacity.clone(),
            capacity,
            offerings: [("a", 1.0), ("b", 1.2)].map(offering).to_vec(),
            ..InstanceType::default()
        }
    };
    let types = [("small", 2, 0), ("medium", 4, 0), ("large", 8, 0), ("gpu", 4, 1)].map(instance_type);
    Arc::new(Catalog::new(types.to_vec(), &keys::PROVIDER_LABELS))
}

pub(super) fn class_ref() -> ClassRef {
    dovetail_kwok::CLASS_KIND.named("default")
}

pub(super) fn pool(meta: Meta) -> Pool {
    Pool {
        meta,
        template: Template { class: class_ref(), ..Template::default() },
        template_hash: "1".into(),
        disruption: Disruption { consolidate_after: Some(SignedDuration::ZERO), ..Disruption::default() },
        ..Pool::default()
    }
}

pub(crate) fn pod(millicpus: i64) -> Pod {
    pod_with(millicpus, |_| {})
}

pub(crate) fn pod_with(millicpus: i64, edit: impl FnOnce(&mut SchedulingSpec)) -> Pod {
    let mut needs = SchedulingSpec { requests: Resources::new(millicpus, 1 << 20, 1), ..SchedulingSpec::default() };
    edit(&mut needs);
    Pod { needs: Arc::new(needs), grace_period: SignedDuration::from_secs(30), ..Pod::default() }
}

/// A DaemonSet that tolerates a cordon, as all do, and these taints.
pub(crate) fn daemon(name: &str, millicpus: i64, tolerated: &[&str]) -> Daemon {
    let keys = tolerated.iter().chain(&[keys::UNSCHEDULABLE_TAINT]);
    let tolerations = keys.map(|key| Toleration { key: Some((*key).into()), ..Toleration::default() }).collect();
    let needs = pod_with(millicpus, |needs| needs.tolerations = tolerations).needs;
    Daemon { id: ObjectId::new("default", name), needs, ..Daemon::default() }
}

pub(crate) fn condition(kind: &str, status: bool, since: Timestamp) -> Condition {
    let (reason, message) = (kind.into(), String::new());
    Condition { kind: kind.into(), status: Some(status), reason, message, since, observed_generation: None }
}

pub(crate) fn budget(size: BudgetSize) -> Budget {
    Budget { size, reasons: None, window: None }
}

pub(crate) fn has_taint(node: &Node, key: &str) -> bool {
    node.taints.iter().any(|taint| taint.key == key)
}

/// A surplus node keeps the soft taint at rest, so this leaves that one out.
pub(crate) fn hard_taints(node: &Node) -> Vec<Taint> {
    node.taints.iter().filter(|taint| taint.effect != Effect::PreferNoSchedule).cloned().collect()
}

pub(crate) fn has_soft_taint(node: &Node) -> bool {
    node.taints.iter().any(|taint| taint.key == keys::STEERING_TAINT && taint.effect == Effect::PreferNoSchedule)
}
