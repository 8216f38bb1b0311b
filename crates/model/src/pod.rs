use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use crate::device::{ClaimSource, DeviceNeeds};
use crate::{
    AffinityTerm, Effect, LabelSource, Labels, Name, NodeFilter, NodeTerm, ObjectId, ObjectRef, Resources, Selector,
};
use crate::{
    FailedStarts, InlineDisk, OnDemandFloor, Reparenting, SignedDuration, Spread, Taint, Timestamp, Toleration,
    first_untolerated, keys,
};

/// A pod. Replicas share one `labels` and one `needs`, so comparing pointers is enough to recognize them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pod {
    pub id: ObjectId,
    pub uid: Name,
    pub labels: Arc<Labels>,
    pub needs: Arc<SchedulingSpec>,
    pub details: Arc<Details>,
    /// Names of its PersistentVolumeClaims, those of ephemeral volumes included.
    pub volume_claims: Vec<Name>,
    /// The claims whose steering taints the pod tolerates. These tolerations are not part of `needs`.
    pub tickets: Vec<Name>,
    /// The pod's controller. For a static pod, that is its Node. For a reparented pod, it is the recorded ReplicaSet.
    pub owner: Option<Owner>,
    /// Its PodGroup, or the ProvisioningRequest that it consumes. A pod with scheduling gates has none yet.
    pub group: Option<Arc<ObjectRef>>,
    /// Set while the pod's controller reference names its Deployment, so that its successor starts first.
    pub reparented: Option<Box<Reparenting>>,
    pub failed_starts: Option<FailedStarts>,
    /// Whether its `restartPolicy` is `Never` or `OnFailure`.
    pub runs_to_completion: bool,
    /// Set only by [`Cluster::assume_staying`](crate::Cluster::assume_staying).
    pub is_assumed_to_stay: bool,
    pub node: Option<Name>,
    pub nominated_node: Option<Name>,
    pub phase: Phase,
    /// Whether kube-scheduler tried and found no node. This is false for a pod with scheduling gates.
    pub unschedulable: bool,
    pub ready: bool,
    /// When the pod last became Ready, if it is Ready and says since when.
    pub ready_since: Option<Timestamp>,
    pub created: Timestamp,
    pub started: Option<Timestamp>,
    /// The `deletionTimestamp`: when its grace period ends.
    pub deleting: Option<Timestamp>,
    pub grace_period: SignedDuration,
    pub priority: i32,
    /// Whether the pod has one of the two `system-*` priority classes.
    pub critical: bool,
    /// The annotation [`keys::DELETION_COST`], whoever wrote it.
    pub deletion_cost: Option<i32>,
    pub own_deletion_cost: Option<i32>,
    pub disruption_cost: Option<i32>,
    pub do_not_disrupt: DoNotDisrupt,
    pub on_demand_floor: Option<OnDemandFloor>,
    /// Why the pod could not be read in full. No node is launched for such a pod, and its node is not disrupted.
    pub problem: Option<Name>,
}

impl Pod {
    pub fn is_daemon(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == "DaemonSet")
    }

    pub fn is_static(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == "Node")
    }

    /// The pod's controller, if it is of this kind.
    pub fn owner_of_kind(&self, kind: &str) -> Option<ObjectId> {
        let owner = self.owner.as_ref().filter(|owner| owner.kind == kind)?;
        Some(ObjectId::new(self.id.namespace.clone(), owner.name.clone()))
    }

    pub fn claim_ids(&self) -> impl Iterator<Item = ObjectId> {
        self.volume_claims.iter().map(|name| ObjectId::new(self.id.namespace.clone(), name.clone()))
    }

    /// The IDs of its claims and of its inline disks.
    pub fn volume_ids(&self) -> impl Iterator<Item = ObjectId> {
        self.claim_ids().chain(self.needs.disks.iter().map(|disk| disk.id.clone()))
    }

    pub fn has_volumes(&self) -> bool {
        !self.volume_claims.is_empty() || !self.needs.disks.is_empty()
    }

    /// Whether kube-scheduler may evict a pod of this priority to make room for it.
    pub fn can_preempt(&self, priority: i32) -> bool {
        self.priority > priority && !self.needs.never_preempts
    }

    /// The deletion cost, unless Dovetail wrote it.
    pub fn users_deletion_cost(&self) -> Option<i32> {
        self.deletion_cost.filter(|cost| self.own_deletion_cost != Some(*cost))
    }

    /// Whether the pod, or its replacement, needs another node when its own is removed.
    pub fn is_movable(&self) -> bool {
        // A StatefulSet makes the replacement only once the old pod is gone, so room is found while it terminates.
        let returns = self.deleting.is_none() || self.owner.as_ref().is_some_and(|owner| owner.kind == "StatefulSet");
        // The successor of a reparented pod exists already.
        let leaves = self.reparented.is_none() && !self.is_assumed_to_stay;
        self.phase != Phase::Finished && returns && leaves && !self.is_daemon() && !self.is_static()
    }

    /// Whether kube-scheduler has found no node for the pod, and one could be launched for it.
    pub fn is_unschedulable(&self) -> bool {
        self.node.is_none() && self.unschedulable && self.deleting.is_none() && self.is_movable()
    }

    /// Whether the pod tolerates the taint of a disrupted node, so that its successor could land on the same node.
    pub fn tolerates_disruption(&self) -> bool {
        Taint::new(keys::DISRUPTED_TAINT, "", Effect::NoSchedule).is_tolerated_by(&self.needs.tolerations)
            && !self.is_placeholder()
    }

    /// Whether the pod is meant to run until its node ends. One that only tolerates every taint has not asked for that.
    pub fn asks_to_stay(&self) -> bool {
        let names_taint = || self.needs.tolerations.iter().any(|it| it.key.as_deref() == Some(keys::DISRUPTED_TAINT));
        self.is_static() || (self.tolerates_disruption() && (self.is_daemon() || names_taint()))
    }
}

/// Fields of a pod that only metrics use.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Details {
    pub limits: Resources,
    /// The phase, as Kubernetes spells it.
    pub phase: Name,
    /// The API path of the pod's first owner.
    pub owner_path: Name,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub kind: Name,
    pub name: Name,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    /// Succeeded or Failed: it holds no resources.
    Finished,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DoNotDisrupt {
    #[default]
    Unset,
    Always,
    /// Protects the pod for this long after it starts.
    For(SignedDuration),
    /// Neither `true` nor a duration. It protects nothing.
    Invalid,
}

/// The parts of a pod's spec that decide where it can be scheduled.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SchedulingSpec {
    /// The requests as kube-scheduler adds them up, plus 1 of the resource `pods`.
    pub requests: Resources,
    /// The required node affinity, with the node selector added to each term.
    pub nodes: NodeFilter,
    pub tolerations: Vec<Toleration>,
    pub host_ports: Vec<HostPort>,
    pub disks: Vec<InlineDisk>,
    pub spread: Vec<Spread>,
    pub affinity: Vec<AffinityTerm>,
    pub anti_affinity: Vec<AffinityTerm>,
    pub preferences: Preferences,
    /// Set if the pod has resource claims.
    pub devices: Option<Box<DeviceNeeds>>,
    /// Its `preemptionPolicy` is `Never`.
    pub never_preempts: bool,
}

impl SchedulingSpec {
    pub fn resource_claims(&self) -> &[ClaimSource] {
        self.devices.as_ref().map_or(&[], |devices| &devices.claims)
    }

    pub fn device_problem(&self) -> Option<&Name> {
        self.devices.as_ref()?.problem.as_ref()
    }
}

/// A pod's preferred affinities and soft spread constraints.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Preferences {
    pub nodes: Vec<Weighted<NodeTerm>>,
    pub affinity: Vec<Weighted<AffinityTerm>>,
    pub anti_affinity: Vec<Weighted<AffinityTerm>>,
    /// The `ScheduleAnyway` constraints.
    pub spread: Vec<Spread>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Weighted<T> {
    pub weight: i32,
    pub term: T,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Name,
    /// `None` is every address.
    pub address: Option<IpAddr>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        let overlap = self.address.is_none() || other.address.is_none() || self.address == other.address;
        self.port == other.port && self.protocol == other.protocol && overlap
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.protocol)
    }
}

/// A DaemonSet, as the pod that it puts on a node. `needs` includes the tolerations that its controller adds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Daemon {
    pub id: ObjectId,
    pub labels: Arc<Labels>,
    pub needs: Arc<SchedulingSpec>,
    pub priority: i32,
}

impl Daemon {
    /// `name` is `None` for a node that does not exist yet.
    pub fn runs_on<'a>(
        &self,
        name: Option<&str>,
        labels: &impl LabelSource,
        taints: impl IntoIterator<Item = &'a Taint>,
    ) -> bool {
        first_untolerated(taints, &self.needs.tolerations).is_none() && self.needs.nodes.matches(name, labels)
    }
}

/// A PodDisruptionBudget.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PodBudget {
    pub id: ObjectId,
    /// A budget that cannot be read selects its whole namespace, and allows no disruption.
    pub selector: Selector,
    pub disruptions_allowed: i32,
    /// Whether a pod that is not Ready can be evicted now, whatever `disruptions_allowed` says.
    pub allows_unhealthy: bool,
}
