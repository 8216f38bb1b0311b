//! Why a pod stays, for the sake of its workload.

use std::fmt;

use crate::{Name, ObjectId, Timestamp, keys};

/// A variant that holds only an [`ObjectId`] names the pod that stays.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WorkloadHold {
    /// Other pods of its owner are starting, and must become Ready first.
    Starting(ObjectId),
    /// Its owner has as many unavailable pods as it allows, and none of them is starting.
    Unavailable {
        pod: ObjectId,
        unavailable: u32,
    },
    /// The newest pod of its owner has not become Ready in time.
    SuccessorNotReady {
        pod: ObjectId,
        successor: ObjectId,
    },
    /// Its successor was started first and did not become Ready, so the next try waits.
    FailedStart {
        pod: ObjectId,
        until: Timestamp,
    },
    LastReadyPod {
        pod: ObjectId,
        why: NoOverlap,
    },
    NoController(ObjectId),
    /// It is not restarted when it ends, so an eviction loses its work.
    RunsToCompletion(ObjectId),
    /// Evictions could take its Job's last retry.
    LastRetry(ObjectId),
    /// It shares this `ReadWriteOnce` claim, and kube-scheduler could part its successor from the other pods.
    SharedVolume {
        pod: ObjectId,
        claim: Name,
    },
}

/// Why a pod's successor cannot run beside it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NoOverlap {
    /// Its owner is of this kind, and is no Deployment.
    Owner(Name),
    Recreate,
    NoSurge,
    /// This PersistentVolumeClaim can be used on one node only.
    Volume(Name),
    MemoryAutoscaler,
    OptedOut,
    Policy,
    NoPatchRight,
    NoPlace,
}

impl WorkloadHold {
    pub fn pod(&self) -> &ObjectId {
        use WorkloadHold::*;
        match self {
            Starting(pod) | NoController(pod) | RunsToCompletion(pod) | LastRetry(pod) => pod,
            Unavailable { pod, .. } | SuccessorNotReady { pod, .. } => pod,
            FailedStart { pod, .. } | LastReadyPod { pod, .. } | SharedVolume { pod, .. } => pod,
        }
    }

    /// Whether waiting for the move's other pods cannot end the hold.
    pub fn is_lasting(&self) -> bool {
        matches!(
            self,
            Self::SuccessorNotReady { .. }
                | Self::LastReadyPod { .. }
                | Self::NoController(_)
                | Self::RunsToCompletion(_)
        )
    }

    pub(super) fn cause(&self) -> &'static str {
        match self {
            Self::Starting(_) => "pods starting",
            Self::Unavailable { .. } => "workload degraded",
            Self::SuccessorNotReady { .. } | Self::FailedStart { .. } => "successor not Ready",
            Self::LastReadyPod { .. } => "last Ready pod",
            Self::NoController(_) => "pod with no controller",
            Self::RunsToCompletion(_) => "unfinished work",
            Self::LastRetry(_) => "Job's last retry",
            Self::SharedVolume { .. } => "shared volume",
        }
    }

    pub(super) fn remedy(&self) -> String {
        let allow = |field| format!("set spec.workloads.{field} in a DisruptionPolicy");
        match self {
            Self::Starting(_) => "wait for them".into(),
            Self::Unavailable { pod, .. } => format!("find out why the owner of pod {pod} lacks Ready pods"),
            Self::SuccessorNotReady { successor, .. } => format!("find out why pod {successor} is not Ready"),
            Self::FailedStart { pod, until } => {
                format!("see the events of pod {pod} and its ReplicaSet. The next try is at {until}")
            }
            Self::LastReadyPod { why: NoOverlap::MemoryAutoscaler | NoOverlap::OptedOut, .. } => {
                format!("annotate its Deployment with {}=true, or {}", keys::START_BEFORE_STOP, allow("allowDowntime"))
            }
            Self::SharedVolume { .. } => {
                "move those pods yourself. With a required pod affinity to each other, they also move for drift and expiry. A terminationGracePeriod or forceExpiry ends an expired node regardless".into()
            }
            Self::LastReadyPod { .. } => format!("run a second replica, or {}", allow("allowDowntime")),
            Self::NoController(pod) | Self::RunsToCompletion(pod) | Self::LastRetry(pod) => {
                format!("wait for pod {pod} to end, or {}", allow("allowLostWork"))
            }
        }
    }
}

impl fmt::Display for WorkloadHold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starting(pod) => write!(f, "pod {pod} waits for other pods of its owner to become Ready"),
            Self::Unavailable { pod, unavailable } => {
                write!(f, "the owner of pod {pod} is short of Ready pods by {unavailable}, and allows no more")
            }
            Self::SuccessorNotReady { pod, successor } => {
                write!(f, "pod {successor} has not become Ready, so a successor of pod {pod} may not either")
            }
            Self::FailedStart { pod, until } => {
                write!(f, "the successor of pod {pod} did not become Ready, so it is not tried again until {until}")
            }
            Self::LastReadyPod { pod, why } => {
                write!(f, "pod {pod} is its workload's last Ready pod, and no successor can start first: {why}")
            }
            Self::SharedVolume { pod, claim } => write!(
                f,
                "pod {pod} shares the ReadWriteOnce claim {claim} with another pod, so they must stay on one node"
            ),
            Self::NoController(pod) => write!(f, "pod {pod} has no controller, so it would not come back"),
            Self::RunsToCompletion(pod) => write!(f, "pod {pod} runs to completion, and would lose its work"),
            Self::LastRetry(pod) => write!(f, "evicting pod {pod} could take its Job's last retry"),
        }
    }
}

impl fmt::Display for NoOverlap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owner(kind) => write!(f, "it belongs to a {kind}, and to no Deployment"),
            Self::Recreate => f.write_str("its Deployment has the strategy Recreate"),
            Self::NoSurge => f.write_str("its Deployment's maxSurge is 0"),
            Self::Volume(claim) => write!(f, "its PersistentVolumeClaim {claim} cannot be used on two nodes"),
            Self::MemoryAutoscaler => f.write_str("a HorizontalPodAutoscaler on memory would keep the extra replica"),
            Self::OptedOut => write!(f, "its Deployment has the annotation {}=false", keys::START_BEFORE_STOP),
            Self::Policy => f.write_str("a DisruptionPolicy turns startBeforeStop off"),
            Self::NoPatchRight => f.write_str("Dovetail may not patch the pod"),
            Self::NoPlace => f.write_str("the successor has no place while the pod runs"),
        }
    }
}
