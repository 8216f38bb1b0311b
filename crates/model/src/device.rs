//! Dynamic Resource Allocation (DRA), as decisions see it.
//!
//! `state` turns a pod's resource claims into requests for resources with the prefixes below, and gives each node and
//! type its amounts of them. So the solver and the audit count devices as they count CPUs.

use std::collections::{BTreeMap, BTreeSet};

use crate::{AffinityTerm, Name, ObjectId, Resources, Selector};

/// All devices of the driver whose name follows.
pub const DRIVER_PREFIX: &str = "driver.dovetail.dev/";
/// The devices that meet the class and the selectors that follow.
pub const SELECTION_PREFIX: &str = "device.dovetail.dev/";
/// How many times a node can meet a pod's claims, if those are more than counts of devices.
pub const DEMAND_PREFIX: &str = "claims.dovetail.dev/";
/// A node with any device of the driver that follows has enough of this for every pod. A pod asks for it if it uses
/// devices and takes none from other pods.
pub const ACCESS_PREFIX: &str = "access.dovetail.dev/";
/// Starts the labels that a pod with resource claims has in memory, and that its rules for them select by.
pub const LABEL_PREFIX: &str = "dra.dovetail.dev/";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Attribute {
    Bool(bool),
    Int(i64),
    Text(Name),
    Version(Name),
}

/// Every key has its domain, as in `gpu.nvidia.com/memory`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Device {
    pub attributes: BTreeMap<Name, Attribute>,
    /// In thousandths.
    pub capacity: BTreeMap<Name, i64>,
    /// What it takes of its set's counters, as a partition of a GPU does.
    pub counters: BTreeMap<Name, i64>,
    /// Whether several claims can have it, each with a [`Share`].
    pub allows_sharing: bool,
    /// By capacity, what may be asked of it.
    pub policies: BTreeMap<Name, RequestPolicy>,
}

/// By capacity, what one allocation consumes of a device that allows several. In thousandths.
pub type Share = BTreeMap<Name, i64>;

/// In thousandths.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RequestPolicy {
    pub default: Option<i64>,
    /// In ascending order. If there are none, the range applies.
    pub values: Vec<i64>,
    pub min: i64,
    pub max: Option<i64>,
    pub step: Option<i64>,
}

impl RequestPolicy {
    /// The least valid amount that covers the request.
    pub fn round_up(&self, requested: i64) -> Option<i64> {
        if !self.values.is_empty() {
            return self.values.iter().copied().find(|value| *value >= requested);
        }
        let (above_min, step) = (requested.saturating_sub(self.min).max(0), self.step.unwrap_or(1).max(1));
        let amount = self.min.checked_add(above_min)?.checked_add((-above_min).rem_euclid(step))?;
        self.max.is_none_or(|max| amount <= max).then_some(amount)
    }
}

/// What one driver publishes on one node.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DeviceSet {
    pub driver: Name,
    pub devices: Vec<Device>,
    pub counters: BTreeMap<Name, i64>,
}

/// A provider's estimate of what a driver will publish on a new node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ExpectedDevices {
    pub set: DeviceSet,
    /// A word that the driver's DaemonSet has in its name or its labels.
    pub daemon_word: &'static str,
    /// The attribute that tells these devices from others of the driver, such as a GPU from its partitions.
    pub kind_attribute: Name,
    /// A node has these devices only if its claim names the driver.
    pub is_on_request: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceNeeds {
    pub claims: Vec<ClaimSource>,
    /// The part of the pod's requests that stands for the claims.
    pub requests: Resources,
    /// Why no node can be found for the claims.
    pub problem: Option<Name>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ClaimSource {
    /// A ResourceClaimTemplate. Each pod gets a ResourceClaim of its own.
    Template(ObjectId),
    /// A ResourceClaim, which all pods that name it share.
    Shared(ObjectId),
    /// This many devices of a DeviceClass, asked for as a resource. kube-scheduler makes the ResourceClaim.
    Class(ObjectId, i64),
}

impl ClaimSource {
    pub fn id(&self) -> &ObjectId {
        let (Self::Template(id) | Self::Shared(id) | Self::Class(id, _)) = self;
        id
    }

    pub fn shared(&self) -> Option<&ObjectId> {
        matches!(self, Self::Shared(_)).then(|| self.id())
    }
}

/// For people, what a resource with one of those prefixes counts.
pub fn devices_of(resource: &str) -> Option<String> {
    let devices = driver_of(resource).or(resource.strip_prefix(SELECTION_PREFIX));
    devices
        .map(|it| format!("devices of {it}"))
        .or(resource.strip_prefix(DEMAND_PREFIX).map(|it| format!("sets of devices for {it}")))
}

fn driver_of(resource: &str) -> Option<&str> {
    resource.strip_prefix(DRIVER_PREFIX).or(resource.strip_prefix(ACCESS_PREFIX))
}

impl Resources {
    /// Without the resources that stand for resource claims, which exist only in memory.
    pub fn without_devices(&self) -> Self {
        let is_real = |name: &str| {
            [DRIVER_PREFIX, SELECTION_PREFIX, DEMAND_PREFIX, ACCESS_PREFIX].iter().all(|it| !name.starts_with(it))
        };
        self.iter().filter(|(name, _)| is_real(name)).collect()
    }

    /// The drivers whose devices are among these resources.
    pub fn drivers(&self) -> impl Iterator<Item = &str> {
        self.iter().filter_map(|(name, _)| driver_of(name)).collect::<BTreeSet<_>>().into_iter()
    }
}

impl Selector {
    pub(crate) fn is_for_devices(&self) -> bool {
        self.requirements().iter().any(|each| each.key.starts_with(LABEL_PREFIX))
    }
}

impl AffinityTerm {
    /// Whether the term stands for the pod's resource claims, and is not one that its user wrote.
    pub fn is_for_devices(&self) -> bool {
        self.selector.is_for_devices()
    }
}
