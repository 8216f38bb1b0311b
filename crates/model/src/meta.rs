//! What objects of all kinds have in common.

use std::fmt;

use crate::{Labels, Name, Timestamp};

/// The name of a namespaced object.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct ObjectId {
    pub namespace: Name,
    pub name: Name,
}

impl ObjectId {
    pub fn new(namespace: impl Into<Name>, name: impl Into<Name>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Reads `namespace/name`.
    pub fn parse(text: &str) -> Option<Self> {
        text.split_once('/').map(|(namespace, name)| Self::new(namespace, name))
    }
}

/// By namespace, and then by name. Most comparisons are within a namespace, and equality is quicker to find than order.
impl Ord for ObjectId {
    #[inline]
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        if self.namespace == other.namespace {
            self.name.cmp(&other.name)
        } else {
            self.namespace.cmp(&other.namespace)
        }
    }
}

impl PartialOrd for ObjectId {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        [&self.namespace, slash, &self.name].into_iter().try_for_each(|part| f.write_str(part))
    }
}

/// The kinds of object that decisions depend on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Pod,
    Node,
    NodeClaim,
    NodePool,
    /// Whichever kind the provider has: see [`ClassKind`](crate::ClassKind).
    NodeClass,
    NodeOverlay,
    DisruptionPolicy,
    PricingPolicy,
    CapacityBuffer,
    ProvisioningRequest,
    /// This matters only as what a CapacityBuffer or a ProvisioningRequest refers to.
    PodTemplate,
    /// Kubernetes' own.
    PodGroup,
    VolcanoPodGroup,
    CoschedulingPodGroup,
    DeviceClass,
    ResourceSlice,
    ResourceClaim,
    ResourceClaimTemplate,
    Deployment,
    StatefulSet,
    ReplicaSet,
    Job,
    HorizontalPodAutoscaler,
    DaemonSet,
    Namespace,
    PodDisruptionBudget,
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    CsiNode,
    VolumeAttachment,
    CsiDriver,
    CsiStorageCapacity,
    RuntimeClass,
    /// This and `PriorityClass` matter only for a DaemonSet that has no pod yet.
    LimitRange,
    PriorityClass,
    /// This matters only for default spread constraints.
    Service,
}

/// Any object. The namespace of a cluster-scoped one is empty.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct ObjectRef {
    pub kind: Kind,
    pub id: ObjectId,
}

impl ObjectRef {
    pub fn cluster_scoped(kind: Kind, name: impl Into<Name>) -> Self {
        Self { kind, id: ObjectId::new("", name) }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.id)
    }
}

/// The metadata of a cluster-scoped object that Dovetail writes to.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Meta {
    pub name: Name,
    pub uid: Name,
    /// The `resourceVersion`, which a write names as its precondition.
    pub version: Name,
    pub generation: i64,
    pub created: Timestamp,
    pub deleting: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<Name>,
}

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub kind: Name,
    /// `None` is `Unknown`.
    pub status: Option<bool>,
    pub reason: Name,
    pub message: String,
    pub since: Timestamp,
    pub observed_generation: Option<i64>,
}

/// A condition as a provider reports it, with no time or generation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProviderCondition {
    pub kind: Name,
    /// `None` is `Unknown`.
    pub status: Option<bool>,
    /// One word in upper camel case.
    pub reason: Name,
    pub message: String,
}

impl ProviderCondition {
    pub fn holds(kind: &str) -> Self {
        Self { kind: kind.into(), status: Some(true), reason: kind.into(), message: String::new() }
    }

    pub fn fails(kind: &str, reason: &str, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), status: Some(false), reason: reason.into(), message: message.into() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// When the condition became true, if it is.
    pub fn true_since(&self, kind: &str) -> Option<Timestamp> {
        self.get(kind).filter(|condition| condition.status == Some(true)).map(|condition| condition.since)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.true_since(kind).is_some()
    }
}
