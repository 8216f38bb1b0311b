//! The controllers of pods, as far as they decide how a pod may be moved.

use std::collections::BTreeSet;
use std::str::FromStr;

use crate::{Cluster, Name, ObjectId, Pod, SharedMap, SignedDuration, Timestamp};

#[derive(Debug, Clone, Default)]
pub struct Workloads {
    pub replica_sets: SharedMap<ObjectId, ReplicaSet>,
    pub deployments: SharedMap<ObjectId, Deployment>,
    pub stateful_sets: SharedMap<ObjectId, StatefulSet>,
    pub jobs: SharedMap<ObjectId, Job>,
    /// By HorizontalPodAutoscaler, the Deployment that it scales on memory. Other autoscalers are left out.
    pub memory_autoscalers: SharedMap<ObjectId, Name>,
}

/// The name and UID of an owner reference.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct OwnerRef {
    pub name: Name,
    pub uid: Name,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ReplicaSet {
    pub uid: Name,
    pub replicas: u32,
    /// Its controller, if that is a Deployment.
    pub deployment: Option<OwnerRef>,
    /// Whether it has the condition `ReplicaFailure`, as when a quota refuses its pods.
    pub is_failing: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deployment {
    pub replicas: u32,
    /// `None` is the strategy `Recreate`.
    pub rolling_update: Option<RollingUpdate>,
    pub min_ready: SignedDuration,
    pub progress_deadline: SignedDuration,
    /// The annotation [`START_BEFORE_STOP`](crate::keys::START_BEFORE_STOP), on the Deployment or its pod template.
    pub start_before_stop: Option<bool>,
}

/// In pods, rounded as the Deployment's controller rounds percentages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RollingUpdate {
    pub max_unavailable: u32,
    pub max_surge: u32,
}

impl Deployment {
    pub const DEFAULT_PROGRESS_DEADLINE: SignedDuration = SignedDuration::from_mins(10);

    /// A Deployment that sets nothing but its replicas.
    pub fn with_defaults(replicas: u32) -> Self {
        Self {
            replicas,
            rolling_update: Some(RollingUpdate { max_unavailable: replicas / 4, max_surge: replicas.div_ceil(4) }),
            min_ready: SignedDuration::ZERO,
            progress_deadline: Self::DEFAULT_PROGRESS_DEADLINE,
            start_before_stop: None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StatefulSet {
    pub replicas: u32,
    pub min_ready: SignedDuration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    /// How many more of its pods can fail before the Job does. It is 0 if a `podFailurePolicy` may fail the Job for an
    /// eviction, and `None` if one ignores evictions.
    pub retries_left: Option<u32>,
}

impl Default for Job {
    /// A new Job with Kubernetes' default `backoffLimit`.
    fn default() -> Self {
        Self { retries_left: Some(6) }
    }
}

/// The record on a pod whose controller reference has been changed from its ReplicaSet to its Deployment.
///
/// The ReplicaSet no longer counts such a pod, and starts its successor. The pod keeps its labels, so it keeps serving.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reparenting {
    pub replica_set: OwnerRef,
    pub since: Timestamp,
    /// How many other pods of the Deployment must be available before this one is evicted.
    pub awaited: u32,
}

/// The record on a pod whose successors were started first, and did not become Ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FailedStarts {
    pub count: u32,
    pub last: Timestamp,
}

impl Reparenting {
    pub fn annotation(&self) -> String {
        let Self { replica_set: OwnerRef { name, uid }, since, awaited } = self;
        format!("replicaSet={name},uid={uid},since={since},awaited={awaited}")
    }

    pub fn parse(text: &str) -> Option<Self> {
        let replica_set = OwnerRef { name: field(text, "replicaSet")?, uid: field(text, "uid")? };
        Some(Self { replica_set, since: field(text, "since")?, awaited: field(text, "awaited")? })
    }
}

impl FailedStarts {
    pub fn annotation(&self) -> String {
        format!("count={},last={}", self.count, self.last)
    }

    pub fn parse(text: &str) -> Option<Self> {
        Some(Self { count: field(text, "count")?, last: field(text, "last")? })
    }
}

fn field<T: FromStr>(text: &str, name: &str) -> Option<T> {
    text.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?.parse().ok()
}

impl Cluster {
    /// The Deployment that controls the pod's ReplicaSet.
    pub fn deployment_of(&self, pod: &Pod) -> Option<(ObjectId, &Deployment)> {
        let owner = self.workloads.replica_sets.get(&pod.owner_of_kind("ReplicaSet")?)?.deployment.as_ref()?;
        let id = ObjectId::new(pod.id.namespace.clone(), owner.name.clone());
        self.workloads.deployments.get(&id).map(|deployment| (id, deployment))
    }

    /// The pod's Deployment if that is known, and otherwise its controller, such as `StatefulSet shop/db`.
    pub fn workload_name(&self, pod: &Pod) -> Option<String> {
        Some(match (self.deployment_of(pod), pod.owner.as_ref()?) {
            (Some((deployment, _)), _) => format!("Deployment {deployment}"),
            (None, owner) => format!("{} {}/{}", owner.kind, pod.id.namespace, owner.name),
        })
    }

    /// Whether the cluster lacks the pod's ReplicaSet, or the Deployment that the ReplicaSet names.
    pub fn lacks_deployment_of(&self, pod: &Pod) -> bool {
        pod.owner_of_kind("ReplicaSet").is_some_and(|id| {
            let is_bare = self.workloads.replica_sets.get(&id).is_some_and(|set| set.deployment.is_none());
            !is_bare && self.deployment_of(pod).is_none()
        })
    }

    /// The ReplicaSets of bound pods for which a what-if assumes a default Deployment.
    pub fn replica_sets_without_deployment(&self) -> BTreeSet<ObjectId> {
        let pods = self.one_bound_pod_per_owner().filter(|pod| self.lacks_deployment_of(pod));
        pods.filter_map(|pod| pod.owner_of_kind("ReplicaSet")).collect()
    }
}
