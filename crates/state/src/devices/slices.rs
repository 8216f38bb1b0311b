//! The devices that nodes publish in ResourceSlices, and which of them are allocated.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::device::{Attribute, Device, DeviceSet, RequestPolicy};
use dovetail_model::{Name, ObjectId};
use k8s_openapi::api::resource::v1 as resource;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::allocator::Matched;
use super::demand::qualified;
use super::expression::thousandths;
use crate::convert::list;

/// A driver, and one of its pools.
type PoolId = (Name, Name);
pub(super) type DeviceId = (PoolId, Name);

#[derive(Debug, Default)]
pub(super) struct Slices {
    /// By node, and then by name. Slices that serve several nodes are left out.
    by_node: BTreeMap<Name, BTreeMap<Name, resource::ResourceSliceSpec>>,
    node_of_slice: BTreeMap<Name, Name>,
    node_of_pool: BTreeMap<PoolId, Name>,
    /// What [`Self::publish`] has made of each node's slices.
    pub(super) published: BTreeMap<Name, Published>,
    /// The ResourceClaims that each device is allocated to.
    pub(super) holders: BTreeMap<DeviceId, BTreeSet<ObjectId>>,
}

/// The devices of a node's complete pools.
#[derive(Debug, Default)]
pub(super) struct Published {
    pub(super) sets: Vec<Arc<Matched>>,
    /// In the order of the sets' devices.
    pub(super) ids: Vec<DeviceId>,
}

impl Slices {
    /// Returns the nodes that are concerned.
    pub(super) fn set(&mut self, name: &Name, spec: Option<resource::ResourceSliceSpec>) -> Vec<Name> {
        let mut nodes = Vec::from_iter(self.node_of_slice.remove(name));
        for node in &nodes {
            self.by_node.get_mut(node).map(|slices| slices.remove(name));
        }
        if let Some((node, spec)) = spec.and_then(|spec| Some((Name::from(spec.node_name.as_deref()?), spec))) {
            self.node_of_slice.insert(name.clone(), node.clone());
            self.by_node.entry(node.clone()).or_default().insert(name.clone(), spec);
            nodes.push(node);
        }
        nodes.dedup();
        nodes.iter().for_each(|node| self.publish(node));
        nodes
    }

    pub(super) fn node_of(&self, (pool, _): &DeviceId) -> Option<&Name> {
        self.node_of_pool.get(pool)
    }

    fn publish(&mut self, node: &Name) {
        for (pool, _) in self.published.remove(node).unwrap_or_default().ids {
            self.node_of_pool.remove(&pool);
        }
        let mut pools = BTreeMap::<PoolId, Vec<_>>::new();
        for slice in self.by_node.get(node).into_iter().flat_map(BTreeMap::values) {
            pools.entry(((&slice.driver).into(), (&slice.pool.name).into())).or_default().push(slice);
        }
        if pools.is_empty() {
            self.by_node.remove(node);
            return;
        }
        let (mut sets, mut ids) = (BTreeMap::<Name, DeviceSet>::new(), Vec::new());
        for (id, mut slices) in pools {
            let generation = slices.iter().map(|slice| slice.pool.generation).max();
            slices.retain(|slice| Some(slice.pool.generation) == generation);
            if slices.iter().any(|slice| slice.pool.resource_slice_count > slices.len() as i64) {
                continue;
            }
            let (driver, _) = &id;
            let set = sets.entry(driver.clone()).or_insert(DeviceSet { driver: driver.clone(), ..Default::default() });
            for shared in slices.iter().flat_map(|slice| list(&slice.shared_counters)) {
                set.counters.extend(counters(&shared.name, &shared.counters));
            }
            let is_usable = |it: &&resource::Device| list(&it.taints).iter().all(|taint| taint.effect == "None");
            for written in slices.iter().flat_map(|slice| list(&slice.devices)).filter(is_usable) {
                set.devices.push(device(driver, written));
                ids.push((id.clone(), Name::from(&written.name)));
            }
            self.node_of_pool.insert(id, node.clone());
        }
        self.published.insert(node.clone(), Published { sets: sets.into_values().map(Matched::new).collect(), ids });
    }
}

fn device(driver: &str, written: &resource::Device) -> Device {
    let attribute = |it: &resource::DeviceAttribute| {
        let text = it.string.as_deref().map(|text| Attribute::Text(text.into()));
        let version = it.version.as_deref().map(|text| Attribute::Version(text.into()));
        text.or(version).or(it.int.map(Attribute::Int)).or(it.bool.map(Attribute::Bool))
    };
    let (attributes, capacity) = (written.attributes.iter().flatten(), written.capacity.iter().flatten());
    Device {
        attributes: attributes.filter_map(|(key, it)| Some((qualified(driver, key), attribute(it)?))).collect(),
        capacity: capacity
            .filter_map(|(key, it)| Some((qualified(driver, key), thousandths(&it.value.0).ok()?)))
            .collect(),
        counters: list(&written.consumes_counters)
            .iter()
            .flat_map(|it| counters(&it.counter_set, &it.counters))
            .collect(),
        allows_sharing: written.allow_multiple_allocations == Some(true),
        policies: (written.capacity.iter().flatten())
            .filter_map(|(key, it)| Some((qualified(driver, key), policy(it.request_policy.as_ref()?))))
            .collect(),
    }
}

fn policy(written: &resource::CapacityRequestPolicy) -> RequestPolicy {
    let (amount, range) = (|it: &Quantity| thousandths(&it.0).ok(), written.valid_range.as_ref());
    RequestPolicy {
        default: written.default.as_ref().and_then(amount),
        values: list(&written.valid_values).iter().filter_map(amount).collect(),
        min: range.and_then(|it| amount(&it.min)).unwrap_or(0),
        max: range.and_then(|it| amount(it.max.as_ref()?)),
        step: range.and_then(|it| amount(it.step.as_ref()?)),
    }
}

fn counters(set: &str, written: &BTreeMap<String, resource::Counter>) -> impl Iterator<Item = (Name, i64)> {
    written.iter().filter_map(move |(name, it)| Some((format!("{set}/{name}").into(), thousandths(&it.value.0).ok()?)))
}
