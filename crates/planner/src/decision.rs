//! What the planner has to tell. Events, log lines and metrics are all rendered from these.

use std::fmt;
use std::sync::Arc;

use dovetail_model::{Cluster, Kind, Meta, Pod, SignedDuration, Timestamp, format_duration, keys};
use dovetail_model::{
    Condition, Labels, MachineId, Name, ObjectId, ObjectRef, OfferingKey, Price, UnschedulableReason,
};
use dovetail_model::{Interruption, InterruptionKind};

use crate::disruption::rollout::HALTED;
use crate::interruption::words;
use crate::{Cause, Purpose, Savings};

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    /// Its name is empty if the notice concerns no one object.
    pub object: ObjectRef,
    /// Empty where the model does not keep it.
    pub uid: Name,
    pub what: DecisionKind,
}

/// `labels` are those of the claim or Node: pool, zone, capacity type and instance type among them.
#[derive(Debug, Clone, PartialEq)]
pub enum DecisionKind {
    /// A batch was solved. It concerns no one object.
    Planned {
        pods: usize,
        new_nodes: usize,
        unplaced: usize,
        price: Price,
    },
    Nominated {
        machine: MachineId,
    },
    FailedScheduling(Arc<UnschedulableReason>),
    /// The pod is still pending, although the machine that was planned for it has been open for a while.
    DidNotBind {
        machine: MachineId,
        retry_in: SignedDuration,
    },
    TicketRefused(String),
    /// A claim was created for these many pods: pending ones or those of a move with this `purpose`.
    Created {
        pool: Name,
        pods: usize,
        purpose: Option<Purpose>,
        instance_type: Name,
        price: Price,
        min_values_relaxed: bool,
    },
    Launched {
        provider_id: Name,
        labels: Labels,
    },
    OutOfCapacity {
        offerings: Vec<OfferingKey>,
    },
    NoRoom(String),
    Registered {
        node: Name,
        labels: Labels,
    },
    UnregisteredTaintMissing,
    Initialized {
        node: Name,
        took: SignedDuration,
    },
    Inconsistent(String),
    /// A gate was lifted at its deadline, while these many of its pods had not come.
    GateExpired {
        waiting: usize,
    },
    Interrupted(Interruption),
    /// A claim was deleted.
    Removed {
        why: Cause,
        labels: Labels,
    },
    DisruptionBlocked(String),
    Unconsolidatable(String),
    /// The node is drifted, near its expiry or too full for a daemon, and is not replaced.
    NotReplaced {
        due: String,
        why: String,
    },
    /// A DaemonSet's pod does not fit on its node.
    NoRoomForDaemon {
        node: Name,
        resource: Name,
    },
    RepairBlocked(String),
    /// A static pool cannot reach its `replicas`.
    ScalingBlocked(String),
    /// A search for moves has ended. It could choose among `eligible` nodes, and left the `empty` ones alone.
    Searched {
        eligible: usize,
        empty: usize,
        drifted: usize,
        savings: Savings,
    },
    /// It is a source of this consolidation.
    Chosen(Name),
    /// It has been launched for a move, which waits for its node.
    AwaitedByMove,
    MoveStarted {
        id: Name,
        purpose: Purpose,
        sources: Vec<Name>,
        replacements: usize,
        evictions: usize,
        saving: Price,
    },
    /// It ended with no node removed.
    MoveUndone {
        id: Name,
        purpose: Purpose,
        replaces: bool,
        why: String,
    },
    /// A pool is left out of consolidation for a while.
    BackingOff {
        why: String,
        delay: SignedDuration,
    },
    /// `None` if someone else has deleted its node.
    Evicted(Option<Cause>),
    /// The pod has `do-not-disrupt` with a duration, and keeps its node.
    ProtectedUntil(Timestamp),
    ProtectionElapsed,
    InvalidProtection,
    /// No type of the pool's class meets its requirements.
    NoInstanceTypes,
    /// The pod was deleted outright, so that it ends by its node's deadline.
    DeletedAtDeadline {
        deadline: Timestamp,
    },
    FailedDraining(String),
    AwaitingVolumes(Vec<Name>),
    TerminationDeadline(Timestamp),
    /// A claim or Node was released, this long after it was deleted.
    Finalized {
        labels: Labels,
        took: SignedDuration,
    },
    /// An instance that no claim owns was told to end.
    OrphanTerminated {
        provider_id: Name,
    },
    /// A deleted class stays for as long as these claims do.
    AwaitingClaims(Vec<Name>),
    /// A pool's or a class's condition changed.
    Transition(Condition),
    /// The object cannot be read in full.
    Unreadable(String),
    WriteFailed {
        action: &'static str,
        error: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Normal,
    Warning,
}

impl Decision {
    /// The pod that it is about, if it is about one.
    pub fn pod(&self) -> Option<&ObjectId> {
        (self.object.kind == Kind::Pod).then_some(&self.object.id)
    }

    pub(crate) fn about(kind: Kind, meta: &Meta, what: DecisionKind) -> Self {
        Self { object: ObjectRef::cluster_scoped(kind, meta.name.clone()), uid: meta.uid.clone(), what }
    }

    pub(crate) fn about_pod(pod: &Pod, what: DecisionKind) -> Self {
        Self { object: ObjectRef { kind: Kind::Pod, id: pod.id.clone() }, uid: pod.uid.clone(), what }
    }

    pub(crate) fn about_object(cluster: &Cluster, object: ObjectRef, what: DecisionKind) -> Self {
        let name = &object.id.name;
        let uid = match object.kind {
            Kind::Pod => cluster.pods().get(&object.id).map(|pod| &pod.uid),
            Kind::Node => cluster.nodes().get(name).map(|node| &node.meta.uid),
            Kind::NodeClaim => cluster.claims().get(name).map(|claim| &claim.meta.uid),
            Kind::NodePool => cluster.pools.get(name).map(|pool| &pool.meta.uid),
            Kind::CapacityBuffer => cluster.buffers.get(&object.id).map(|buffer| &buffer.meta.uid),
            Kind::DisruptionPolicy => cluster.policies.get(name).map(|policy| &policy.meta.uid),
            Kind::NodeClass => cluster.classes.values().find(|each| each.meta.name == *name).map(|each| &each.meta.uid),
            _ => None,
        };
        Self { uid: uid.cloned().unwrap_or_default(), object, what }
    }

    /// About no object: the name is empty.
    pub(crate) fn general(what: DecisionKind) -> Self {
        Self { object: ObjectRef::cluster_scoped(Kind::NodeClaim, ""), uid: Name::default(), what }
    }
}

impl DecisionKind {
    /// The reason of its Kubernetes event: Karpenter's, where that has one. `None` is for logs and metrics only.
    pub fn event_reason(&self) -> Option<&str> {
        Some(match self {
            Self::Created { purpose: Some(_), .. } => "DisruptionLaunching",
            Self::Planned { .. } | Self::Created { .. } | Self::OrphanTerminated { .. } => return None,
            Self::WriteFailed { .. } | Self::Searched { .. } => return None,
            Self::Nominated { .. } => "Nominated",
            Self::FailedScheduling(_) | Self::DidNotBind { .. } => "FailedScheduling",
            Self::TicketRefused(_) | Self::GateExpired { .. } => "FailedSteering",
            Self::Launched { .. } => "Launched",
            Self::OutOfCapacity { .. } | Self::NoRoom(_) => "InsufficientCapacityError",
            Self::Registered { .. } => "Registered",
            Self::UnregisteredTaintMissing => "UnregisteredTaintMissing",
            Self::Initialized { .. } => "Initialized",
            Self::Inconsistent(_) => "FailedConsistencyCheck",
            Self::Interrupted(interruption) => words(interruption.kind).event_reason,
            Self::AwaitingClaims(_) => "WaitingOnNodeClaimTermination",
            Self::Removed { why: Cause::Interrupted(_), .. } => "TerminatingOnInterruption",
            Self::Removed { .. } => "DisruptionTerminating",
            Self::DisruptionBlocked(_) => "DisruptionBlocked",
            Self::Unconsolidatable(_) => "Unconsolidatable",
            Self::RepairBlocked(_) => "NodeRepairBlocked",
            Self::ScalingBlocked(_) => "FailedScaling",
            Self::NotReplaced { .. } => "DisruptionBlocked",
            Self::NoRoomForDaemon { .. } => "NoRoomForDaemonSet",
            Self::MoveStarted { purpose, .. } if purpose.is_renewal() => "ReplacementStarted",
            Self::MoveUndone { purpose, .. } if purpose.is_renewal() => "ReplacementUndone",
            Self::MoveStarted { .. } => "ConsolidationApproved",
            Self::MoveUndone { .. } => "ConsolidationRejected",
            Self::BackingOff { .. } => "ConsolidationBackingOff",
            Self::Chosen(_) => "ConsolidationCandidate",
            Self::AwaitedByMove => "DisruptionWaitingReadiness",
            Self::ProtectedUntil(_) => "DoNotDisruptUntil",
            Self::ProtectionElapsed => "DoNotDisruptGracePeriodElapsed",
            Self::InvalidProtection => "InvalidDoNotDisruptAnnotation",
            Self::NoInstanceTypes => "NoCompatibleInstanceTypes",
            Self::Evicted(_) => "Evicted",
            Self::DeletedAtDeadline { .. } => "Disrupted",
            Self::FailedDraining(_) => "FailedDraining",
            Self::AwaitingVolumes(_) => "AwaitingVolumeDetachment",
            Self::TerminationDeadline(_) => "TerminationGracePeriodExpiring",
            Self::Finalized { .. } => "Finalized",
            Self::Transition(condition) => &condition.kind,
            Self::Unreadable(_) => "Unreadable",
        })
    }

    pub fn severity(&self) -> Severity {
        match self {
            Self::Planned { .. }
            | Self::Nominated { .. }
            | Self::Created { .. }
            | Self::Launched { .. }
            | Self::Registered { .. }
            | Self::Initialized { .. }
            | Self::Removed { why: Cause::NodeDeleted, .. }
            | Self::Unconsolidatable(_)
            | Self::Searched { .. }
            | Self::MoveStarted { .. }
            | Self::DisruptionBlocked(_)
            | Self::NotReplaced { .. }
            | Self::Interrupted(Interruption {
                kind: InterruptionKind::RebalanceRecommended | InterruptionKind::ZonalShiftCleared,
                ..
            })
            | Self::AwaitingClaims(_)
            | Self::Evicted(_)
            | Self::Chosen(_)
            | Self::AwaitedByMove
            | Self::ProtectedUntil(_)
            | Self::ProtectionElapsed
            | Self::AwaitingVolumes(_)
            | Self::Finalized { .. } => Severity::Normal,
            Self::Removed { why, .. } if why.is_voluntary() => Severity::Normal,
            Self::Transition(Condition { kind, status, .. }) if *status != Some(kind == HALTED) => Severity::Normal,
            _ => Severity::Warning,
        }
    }
}

impl fmt::Display for DecisionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Planned { pods, new_nodes, unplaced, price } => {
                write!(f, "planned {pods} pods: {new_nodes} new nodes at {price}, {unplaced} pods without a place")
            }
            Self::Nominated { machine } => write!(f, "the pod has room on {machine}"),
            Self::FailedScheduling(reason) => write!(f, "the pod cannot be placed: {reason}"),
            Self::DidNotBind { machine, retry_in } => write!(
                f,
                "kube-scheduler did not bind the pod to {machine}, where it seems to fit; see the scheduler's own \
                 events for its reason. The pod is planned again in {}",
                format_duration(*retry_in)
            ),
            Self::TicketRefused(error) => write!(f, "the pod could not be steered, so its node opens to all: {error}"),
            Self::Created { pool, pods: 0, instance_type, price, .. } => {
                write!(f, "created in pool {pool}: {instance_type} at {price}")
            }
            Self::Created { pool, pods, purpose, instance_type, price, .. } => {
                let which = if purpose.is_some() { "are to move" } else { "have no room" };
                write!(f, "created in pool {pool} for {pods} pods that {which}: {instance_type} at {price}")
            }
            Self::Launched { provider_id, labels } => match labels.get(keys::INSTANCE_TYPE) {
                Some(instance_type) => write!(f, "launched {provider_id}: {}", OfferingKey::new(instance_type, labels)),
                None => write!(f, "launched {provider_id}"),
            },
            Self::OutOfCapacity { offerings } => match offerings.as_slice() {
                [] => f.write_str("out of capacity"),
                [only] => write!(f, "out of capacity for {only}"),
                [first, rest @ ..] => write!(f, "out of capacity for {first} and {} other offerings", rest.len()),
            },
            Self::NoRoom(cause) => f.write_str(cause),
            Self::Registered { node, .. } => write!(f, "node {node} joined"),
            Self::UnregisteredTaintMissing => {
                f.write_str("the node joined without the taint karpenter.sh/unregistered, so pods may have come early")
            }
            Self::Initialized { node, took } => write!(f, "node {node} is ready after {}", format_duration(*took)),
            Self::Inconsistent(text) | Self::Unreadable(text) => f.write_str(text),
            Self::GateExpired { waiting } => write!(f, "opened at the deadline, with {waiting} planned pods missing"),
            Self::Interrupted(Interruption { subject, kind }) => write!(f, "{subject}: {}", words(*kind).text),
            Self::AwaitingClaims(claims) => match claims.as_slice() {
                [only] => write!(f, "waiting for the NodeClaim {only} to go"),
                _ => write!(
                    f,
                    "waiting for {} NodeClaims to go, such as {}",
                    claims.len(),
                    claims[..claims.len().min(2)].join(" and ")
                ),
            },
            Self::Removed { why, .. } => write!(f, "removing it, because {why}"),
            Self::DisruptionBlocked(blocker) => write!(f, "the node stays: {blocker}"),
            Self::Unconsolidatable(why) => write!(f, "the node is not consolidated: {why}"),
            Self::NotReplaced { due, why } => write!(f, "the node stays, although {due}: {why}"),
            Self::NoRoomForDaemon { node, resource } => {
                write!(f, "node {node} has too little {resource} free for the pod; see `dovetail explain node {node}`")
            }
            Self::RepairBlocked(why) => write!(f, "the node is not repaired: {why}"),
            Self::ScalingBlocked(why) => write!(f, "the pool is short of its replicas: {why}"),
            Self::Searched { eligible, .. } => write!(f, "searched for moves among {eligible} nodes"),
            Self::MoveStarted { id, purpose, sources, replacements, evictions, saving } => {
                const NAMED: usize = 5;
                let more = if sources.len() > NAMED { ", ..." } else { "" };
                let (count, names) = (sources.len(), sources[..sources.len().min(NAMED)].join(", "));
                write!(f, "{id} removes {count} nodes ({names}{more}) and launches {replacements}: ")?;
                match purpose {
                    Purpose::Drift => write!(f, "they have drifted, and {evictions} pods move"),
                    Purpose::Expiry => write!(f, "they expire soon, and {evictions} pods move"),
                    Purpose::Resizing => write!(f, "they have no room for a DaemonSet, and {evictions} pods move"),
                    _ => write!(f, "it should save {saving} for {evictions} evictions"),
                }
            }
            Self::MoveUndone { id, why, .. } => write!(f, "{id} is undone: {why}"),
            Self::BackingOff { why, delay } => write!(f, "consolidation rests for {}: {why}", format_duration(*delay)),
            Self::Chosen(id) => write!(f, "{id} is to remove it"),
            Self::AwaitedByMove => f.write_str("a move waits for its node to be ready"),
            Self::ProtectedUntil(end) => write!(f, "{} keeps its node until {end}", keys::DO_NOT_DISRUPT),
            Self::ProtectionElapsed => write!(f, "its {} has run out", keys::DO_NOT_DISRUPT),
            Self::InvalidProtection => {
                write!(f, "{} is neither true nor a duration, so it protects nothing", keys::DO_NOT_DISRUPT)
            }
            Self::NoInstanceTypes => {
                f.write_str("no instance type meets its requirements; see `dovetail explain nodepool`")
            }
            Self::Evicted(None) => f.write_str("evicted, because its node is being removed"),
            Self::Evicted(Some(why)) => write!(f, "evicted, because its node is being removed as {}", why.as_str()),
            Self::DeletedAtDeadline { deadline } => write!(f, "deleted, because its node must end by {deadline}"),
            Self::FailedDraining(cause) => write!(f, "the drain is waiting: {cause}"),
            Self::AwaitingVolumes(attachments) => write!(f, "waiting for {} to detach", attachments.join(", ")),
            Self::TerminationDeadline(deadline) => write!(f, "every pod will be gone by {deadline}"),
            Self::Finalized { took, .. } => write!(f, "released {} after its deletion", format_duration(*took)),
            Self::OrphanTerminated { provider_id } => write!(f, "terminating {provider_id}, which no NodeClaim owns"),
            Self::Transition(Condition { kind, status, message, .. }) => {
                let status = status.map_or("Unknown", |status| if status { "True" } else { "False" });
                write!(f, "{kind} is {status}{}{message}", if message.is_empty() { "" } else { ": " })
            }
            Self::WriteFailed { action, error } => write!(f, "could not {action}: {error}"),
        }
    }
}
