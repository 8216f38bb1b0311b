use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use crate::{AffinityTerm, Effect, LabelSource, Labels, Name, NodeFilter, NodeTerm, ObjectId, Resources, Selector};
use crate::{SignedDuration, Spread, Taint, Timestamp, Toleration, first_untolerated, keys};

/// A pod. Replicas share one `labels` and one `needs`, so equal pointers spot them without a comparison.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Pod {
    pub id: ObjectId,
    pub uid: Name,
    pub labels: Arc<Labels>,
    pub needs: Arc<SchedulingSpec>,
    pub details: Arc<Details>,
    /// Names of its PersistentVolumeClaims, those of ephemeral volumes included.
    pub volume_claims: Vec<Name>,
    /// The claims whose gates it may pass. These tolerations are not part of `needs`.
    pub tickets: Vec<Name>,
    /// Its controller. A static pod's is its Node.
    pub owner: Option<Owner>,
    pub node: Option<Name>,
    pub nominated_node: Option<Name>,
    pub phase: Phase,
    /// kube-scheduler tried and found no node. False for a pod with scheduling gates.
    pub unschedulable: bool,
    pub ready: bool,
    pub created: Timestamp,
    pub started: Option<Timestamp>,
    /// The `deletionTimestamp`: when its grace period ends.
    pub deleting: Option<Timestamp>,
    pub grace_period: SignedDuration,
    pub priority: i32,
    /// It has one of the two `system-*` priority classes.
    pub critical: bool,
    pub deletion_cost: i32,
    pub do_not_disrupt: DoNotDisrupt,
    /// Why the pod could not be read in full. Such a pod launches nothing and keeps its node.
    pub problem: Option<Name>,
}

impl Pod {
    pub fn is_daemon(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == "DaemonSet")
    }

    pub fn is_static(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == "Node")
    }

    /// Whether it needs another node when its own goes.
    pub fn is_movable(&self) -> bool {
        // A StatefulSet makes the replacement only once the old pod is gone, so room is found while it terminates.
        let returns = self.deleting.is_none() || self.owner.as_ref().is_some_and(|owner| owner.kind == "StatefulSet");
        self.phase != Phase::Finished && returns && !self.is_daemon() && !self.is_static()
    }

    /// Whether it has no node and cannot get one without help. A nominated pod waits for a preemption instead.
    pub fn is_provisionable(&self) -> bool {
        self.node.is_none()
            && self.unschedulable
            && self.nominated_node.is_none()
            && self.deleting.is_none()
            && self.is_movable()
    }

    /// Whether a drain would be in vain, since its replacement could land on the same node.
    pub fn tolerates_disruption(&self) -> bool {
        Taint::new(keys::DISRUPTED_TAINT, "", Effect::NoSchedule).is_tolerated_by(&self.needs.tolerations)
            && !self.is_placeholder()
    }
}

/// What metrics show of a pod, and no decision reads.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Details {
    pub limits: Resources,
    /// As Kubernetes spells it.
    pub phase: Name,
    /// Where the API server keeps its first owner.
    pub owner_path: Name,
}

#[derive(Debug, Clone, PartialEq, Eq)]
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
    /// Counted from the pod's start.
    For(SignedDuration),
    /// Neither `true` nor a duration. It protects nothing.
    Invalid,
}

/// What a pod asks of a node.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SchedulingSpec {
    /// As kube-scheduler adds them up, with one of `pods`.
    pub requests: Resources,
    /// The required node affinity, with the node selector added to each term.
    pub nodes: NodeFilter,
    pub tolerations: Vec<Toleration>,
    pub host_ports: Vec<HostPort>,
    pub spread: Vec<Spread>,
    pub affinity: Vec<AffinityTerm>,
    pub anti_affinity: Vec<AffinityTerm>,
    pub preferences: Preferences,
    /// It has Dynamic Resource Allocation claims, which Dovetail does not model.
    pub uses_dra: bool,
}

/// What a pod would like of a node.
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
    /// One that cannot be read selects its whole namespace and allows nothing.
    pub selector: Selector,
    pub disruptions_allowed: i32,
    /// A pod that is not Ready can be evicted now, whatever `disruptions_allowed` says.
    pub allows_unhealthy: bool,
}
