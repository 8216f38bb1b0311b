//! What the nodes of one class have shown about their types. A provider can only estimate what is allocatable.

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Catalog, Claim, LabelSource, Name, Node, Resources, Timestamp, keys};

use super::is_huge_pages;

/// By instance type. An observation is kept after its node has gone, or the wrong estimate would be used again.
#[derive(Debug, Default)]
pub(super) struct ObservedAllocatable(BTreeMap<Name, Observation>);

#[derive(Debug)]
struct Observation {
    /// `None` once the provider's estimate has changed, until a newer node reports.
    build: Option<Build>,
    /// When the newest claim that was observed was created.
    latest: Timestamp,
    reports: Reports,
}

/// What the nodes of one build have reported as allocatable.
#[derive(Debug, Default)]
struct Reports {
    /// The lowest amount of each resource that the kubelet counts itself.
    least: Resources,
    devices: BTreeMap<Name, Devices>,
}

/// A plugin counts only healthy devices, so a low count may say nothing about the next node.
#[derive(Debug)]
struct Devices {
    most: i64,
    /// The only claim whose node has reported that many. `None` once a second node has too.
    only_reporter: Option<Name>,
}

/// What makes nodes of one type differ. The newest claim tells which build the next launch will get.
#[derive(Debug, PartialEq)]
struct Build {
    image: Option<Name>,
    class_hash: Option<Name>,
}

impl ObservedAllocatable {
    /// Returns whether the observations changed.
    pub(super) fn observe(&mut self, claim: &Claim, node: &Node) -> bool {
        let has_joined =
            [keys::REGISTERED, keys::INITIALIZED].iter().all(|key| node.meta.labels.label(key) == Some("true"));
        let is_sound = has_joined && claim.problem.is_none() && node.problem.is_none();
        let Some(instance_type) = node.meta.labels.get(keys::INSTANCE_TYPE).filter(|_| is_sound) else {
            return false;
        };
        let class_hash = claim.meta.annotations.get(format!("{}-hash", claim.spec.class.label_key()).as_str()).cloned();
        let build = Some(Build { image: claim.status.image_id.clone(), class_hash });
        let created = claim.meta.created;
        match self.0.get_mut(instance_type) {
            Some(observation) if observation.build == build => {
                observation.latest = observation.latest.max(created);
                observation.reports.add(&claim.meta.name, &node.allocatable)
            }
            Some(observation) if observation.latest >= created => false,
            _ => {
                let mut reports = Reports::default();
                reports.add(&claim.meta.name, &node.allocatable);
                self.0.insert(instance_type.clone(), Observation { build, latest: created, reports });
                true
            }
        }
    }

    /// A new estimate means new settings, such as another `maxPods`, of which older nodes know nothing.
    pub(super) fn forget_where_estimates_differ(&mut self, before: &Catalog, after: &Catalog) {
        for (name, observation) in &mut self.0 {
            if let (Some(before), Some(after)) = (before.instance_type(name), after.instance_type(name))
                && before.allocatable != after.allocatable
            {
                observation.build = None;
                observation.reports = Reports::default();
            }
        }
    }

    pub(super) fn correct(&self, catalog: &Arc<Catalog>) -> Arc<Catalog> {
        if self.0.is_empty() {
            return catalog.clone();
        }
        let mut types = catalog.types().to_vec();
        for each in &mut types {
            if let Some(observation) = self.0.get(&each.name) {
                observation.reports.correct(&mut each.allocatable);
            }
        }
        if types == catalog.types() { catalog.clone() } else { Arc::new(catalog.with_types(types)) }
    }
}

impl Reports {
    /// Returns whether anything changed. An absent resource is ignored, since its device plugin may not have run yet.
    fn add(&mut self, claim: &Name, allocatable: &Resources) -> bool {
        let mut changed = false;
        for (resource, amount) in allocatable.iter() {
            if is_device(resource) {
                changed |= self.add_devices(claim, resource, amount);
            } else if self.least.get(resource) == 0 || amount < self.least.get(resource) {
                self.least.set(resource, amount);
                changed = true;
            }
        }
        changed
    }

    fn add_devices(&mut self, claim: &Name, resource: &str, count: i64) -> bool {
        match self.devices.get_mut(resource) {
            Some(seen) if count < seen.most => false,
            Some(seen) if count == seen.most => seen.only_reporter.take_if(|reporter| *reporter != *claim).is_some(),
            _ => {
                self.devices.insert(resource.into(), Devices { most: count, only_reporter: Some(claim.clone()) });
                true
            }
        }
    }

    fn correct(&self, estimate: &mut Resources) {
        for (resource, least) in self.least.iter() {
            if estimate.get(resource) > 0 || is_huge_pages(resource) {
                estimate.set(resource, least);
            }
        }
        for (resource, seen) in &self.devices {
            // A device that the type is not known for may come from a DaemonSet that the next node does not get.
            let expected = estimate.get(resource);
            if expected > 0 && (seen.most > expected || seen.only_reporter.is_none()) {
                estimate.set(resource, seen.most);
            }
        }
    }
}

fn is_device(resource: &str) -> bool {
    ![keys::CPU, keys::MEMORY, keys::PODS, keys::EPHEMERAL_STORAGE].contains(&resource) && !is_huge_pages(resource)
}
