//! Dynamic Resource Allocation, turned into [resources](dovetail_model::device) that the solver can count.

mod allocator;
mod demand;
mod expected;
mod expression;
mod pods;
mod resources;
mod slices;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use allocator::Allocator;
use demand::{Classes, qualified};
use dovetail_model::device::Share;
use dovetail_model::{Catalog, Claim, Cluster, Name, Node, ObjectId, Pool, Resources, keys};
use expected::Expected;
use expression::thousandths;
use k8s_openapi::api::resource::v1 as resource;
use resources::DeviceResources;
use slices::{DeviceId, Slices};

use crate::convert::list;

/// By pool and type, what devices add to a new node's allocatable.
pub(crate) type TypeRooms = BTreeMap<Name, BTreeMap<Name, Resources>>;

#[derive(Debug, Default)]
pub(crate) struct Devices {
    pub(crate) pending: Pending,
    classes: Classes,
    templates: BTreeMap<ObjectId, resource::DeviceClaim>,
    claims: BTreeMap<ObjectId, ResourceClaim>,
    slices: Slices,
    expected: Expected,
    resources: DeviceResources,
}

/// What has to be worked out again.
#[derive(Debug, Default)]
pub(crate) struct Pending {
    pub(crate) everything: bool,
    /// The room of every node and type.
    pub(crate) all_rooms: bool,
    /// The pods that name these ResourceClaims and templates.
    pub(crate) users_of: BTreeSet<ObjectId>,
    pub(crate) nodes: BTreeSet<Name>,
}

#[derive(Debug, Default, PartialEq)]
struct ResourceClaim {
    /// What it asks for, until it is allocated.
    unallocated: Option<resource::DeviceClaim>,
    is_tied_to_nodes: bool,
    devices: Vec<(DeviceId, Share)>,
    /// The names of the pods that it is reserved for.
    pods: Vec<Name>,
}

impl Devices {
    pub(crate) fn is_in_use(&self) -> bool {
        !self.classes.written.is_empty()
    }

    pub(crate) fn serves_extended_resources(&self) -> bool {
        !self.resources.extended.is_empty()
    }

    pub(crate) fn set_class(&mut self, name: &Name, spec: Option<resource::DeviceClassSpec>) {
        if self.classes.written.get(name) == spec.as_ref() {
            return;
        }
        self.classes.written.remove(name);
        self.classes.written.extend(spec.map(|spec| (name.clone(), spec)));
        self.classes.selections.clear();
        let published = self.slices.published.values().flat_map(|it| &it.sets);
        published.chain(self.expected.sets()).for_each(|set| set.forget_matches());
        self.pending.everything = true;
    }

    pub(crate) fn set_slice(&mut self, name: &Name, spec: Option<resource::ResourceSliceSpec>) {
        self.pending.nodes.extend(self.slices.set(name, spec));
    }

    pub(crate) fn set_template(&mut self, id: &ObjectId, template: Option<resource::ResourceClaimTemplate>) {
        self.templates.remove(id);
        self.templates.extend(template.map(|it| (id.clone(), it.spec.spec.devices.unwrap_or_default())));
        self.pending.users_of.insert(id.clone());
    }

    pub(crate) fn set_claim(&mut self, id: &ObjectId, written: Option<resource::ResourceClaim>) {
        let (previous, claim) = (self.claims.remove(id).unwrap_or_default(), written.map(ResourceClaim::read));
        for (device, _) in &previous.devices {
            if self.slices.holders.get_mut(device).is_some_and(|claims| claims.remove(id) && claims.is_empty()) {
                self.slices.holders.remove(device);
            }
        }
        let held = || claim.iter().flat_map(|claim| &claim.devices);
        for (device, _) in held() {
            self.slices.holders.entry(device.clone()).or_default().insert(id.clone());
        }
        let nodes = previous.devices.iter().chain(held()).filter_map(|(device, _)| self.slices.node_of(device));
        self.pending.nodes.extend(nodes.cloned());
        self.pending.users_of.insert(id.clone());
        self.claims.extend(claim.map(|claim| (id.clone(), claim)));
    }

    /// Call it when a Node or one of its pods changes.
    pub(crate) fn touch(&mut self, node: &Name) {
        if self.slices.published.contains_key(node) {
            self.pending.nodes.insert(node.clone());
        }
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Name> {
        self.slices.published.keys()
    }

    /// Takes in what the pending nodes publish.
    pub(crate) fn observe_nodes(&mut self, cluster: &Cluster) {
        for name in &self.pending.nodes {
            let learned = cluster.nodes().get(name).is_some_and(|node| self.expected.learn(node, &self.slices));
            let observed = self.slices.published.get(name).is_some_and(|it| self.resources.observe(&it.sets));
            self.pending.everything |= (learned || observed) && !self.classes.written.is_empty();
        }
    }

    /// Every pod must be resolved again after this.
    pub(crate) fn start_over<'a>(&mut self, cluster: &Cluster, catalog_of: impl Fn(&Pool) -> Option<&'a Arc<Catalog>>) {
        let is_in_use = self.is_in_use();
        self.expected.rebuild(cluster, |pool| catalog_of(pool).filter(|_| is_in_use));
        self.resources = DeviceResources::default();
        for (name, class) in self.classes.written.clone() {
            let Ok(selection) = self.classes.select(&name, &[], None) else { continue };
            self.resources.extended.extend(class.extended_resource_name.map(|resource| (resource.into(), selection)));
        }
    }

    pub(crate) fn type_rooms(&self) -> TypeRooms {
        let room = |sets| self.resources.room(sets, &Allocator::new(sets));
        let pools = self.expected.offered.iter();
        pools
            .map(|(pool, types)| {
                (pool.clone(), types.iter().map(|(name, it)| (name.clone(), room(&it.sets))).collect())
            })
            .collect()
    }

    /// What a launched claim's Node will have.
    pub(crate) fn room_of_claim(&self, claim: &Claim) -> Resources {
        let offered = || self.expected.offered.get(claim.pool()?)?.get(claim.meta.labels.get(keys::INSTANCE_TYPE)?);
        let Some(offered) = offered().filter(|_| claim.is_launched()) else { return Resources::default() };
        let is_there =
            |driver: &Name| !offered.on_request.contains(driver) || claim.requested_drivers().any(|it| it == driver);
        let sets: Vec<_> = offered.sets.iter().filter(|it| is_there(&it.set.driver)).cloned().collect();
        self.resources.room(&sets, &Allocator::new(&sets))
    }

    /// A node's room is what is free, plus what its pods request, since decisions subtract that again.
    pub(crate) fn fill_in(&self, cluster: &Cluster, node: &mut Node) {
        (node.device_room, node.device_drivers) = Default::default();
        let Some(published) = self.slices.published.get(&node.meta.name) else { return };
        let mut allocator = Allocator::new(&published.sets);
        let whole = self.resources.room(&published.sets, &allocator);
        // kube-scheduler allocates before it binds, and a pod that is still to bind has its room kept already.
        let settled = |id: &ObjectId| {
            let is_unbound = |pod: &Name| {
                let pod = cluster.pods().get(&ObjectId::new(id.namespace.clone(), pod.clone()));
                pod.is_some_and(|it| it.node.is_none())
            };
            self.claims.get(id).filter(|claim| claim.pods.is_empty() || !claim.pods.iter().all(is_unbound))
        };
        for (index, id) in published.ids.iter().enumerate() {
            let claims = self.slices.holders.get(id).into_iter().flatten().filter_map(settled);
            for (_, share) in claims.flat_map(|claim| &claim.devices).filter(|(device, _)| device == id) {
                allocator.take(index, share.clone());
            }
        }
        let mut free = self.resources.room(&published.sets, &allocator);
        cluster.requests_on(&node.meta.name).inspect(|requests| free += requests);
        node.device_room = whole.iter().map(|(resource, amount)| (resource, amount.min(free.get(resource)))).collect();
        node.device_drivers = published.sets.iter().map(|it| it.set.driver.clone()).collect();
    }
}

impl ResourceClaim {
    fn read(written: resource::ResourceClaim) -> Self {
        let status = written.status.unwrap_or_default();
        let Some(allocation) = &status.allocation else {
            return Self { unallocated: Some(written.spec.devices.unwrap_or_default()), ..Self::default() };
        };
        let results =
            allocation.devices.iter().flat_map(|it| list(&it.results)).filter(|it| it.admin_access != Some(true));
        let device = |it: &resource::DeviceRequestAllocationResult| {
            let consumed = it.consumed_capacity.iter().flatten();
            let share =
                consumed.filter_map(|(key, amount)| Some((qualified(&it.driver, key), thousandths(&amount.0).ok()?)));
            ((((&it.driver).into(), (&it.pool).into()), (&it.device).into()), share.collect())
        };
        Self {
            unallocated: None,
            is_tied_to_nodes: allocation.node_selector.is_some(),
            devices: results.map(device).collect(),
            pods: list(&status.reserved_for).iter().map(|consumer| (&consumer.name).into()).collect(),
        }
    }
}
