//! How a decision reads as an event or a log line.

use std::fmt;

use dovetail_model::conditions::{REBOOT_FAILED, ROLLOUT_HALTED};
use dovetail_model::{Cause, Condition, Interruption, InterruptionKind, OfferingKey, counted, format_duration, keys};
use dovetail_model::{KeepReason, OnDemandFloor, WorkloadHold};

use super::operation::{Phase, SourceState};
use super::{CloudReport, DecisionKind, Severity};

impl DecisionKind {
    /// The reason of the Kubernetes event, which is Karpenter's where that has one. `None` is for logs and metrics only.
    pub fn event_reason(&self) -> Option<&str> {
        Some(match self {
            Self::Created { cause: Some(_), .. } => "DisruptionLaunching",
            Self::Planned { .. } | Self::Created { .. } | Self::OrphanTerminated { .. } => return None,
            Self::WriteFailed { .. } | Self::Searched { .. } => return None,
            Self::MoveDone(_) | Self::PhaseChanged { .. } | Self::SourceChanged { .. } => return None,
            Self::Nominated { .. } => "Nominated",
            Self::FailedScheduling(_) | Self::DidNotBind { .. } => "FailedScheduling",
            Self::TicketRefused(_) | Self::GateExpired { .. } | Self::RoomTaken { .. } => "FailedSteering",
            Self::Launched { .. } => "Launched",
            Self::OutOfCapacity { .. } | Self::NoRoom(_) => "InsufficientCapacityError",
            Self::Registered { .. } => "Registered",
            Self::UnregisteredTaintMissing => "UnregisteredTaintMissing",
            Self::Initialized { .. } => "Initialized",
            Self::Inconsistent(_) => "FailedConsistencyCheck",
            Self::Interrupted(interruption) => interruption.kind.event_reason(),
            Self::AwaitingClaims(_) => "WaitingOnNodeClaimTermination",
            Self::Removed { why: Cause::Interrupted(_), .. } => "TerminatingOnInterruption",
            Self::Removed { .. } => "DisruptionTerminating",
            Self::DisruptionBlocked(_) => "DisruptionBlocked",
            Self::Unconsolidatable(_) => "Unconsolidatable",
            Self::RepairBlocked(_) => "NodeRepairBlocked",
            Self::Reboot(condition) => &condition.reason,
            Self::ExpiryBlocked(_) => "ExpiryBlocked",
            Self::RemovalBlocked(_) => "RemovalBlocked",
            Self::Reparented => "Reparented",
            Self::OwnerRestored => "OwnerRestored",
            Self::SuccessorNotReady(_) => "SuccessorNotReady",
            Self::ScalingBlocked(_) => "FailedScaling",
            Self::NotReplaced { .. } => "DisruptionBlocked",
            Self::NoRoomForDaemon { .. } => "NoRoomForDaemonSet",
            Self::MoveStarted { cause, .. } if cause.replaces() => "ReplacementStarted",
            Self::MoveUndone { cause, .. } if cause.replaces() => "ReplacementUndone",
            Self::MoveStarted { .. } => "ConsolidationApproved",
            Self::MoveUndone { .. } => "ConsolidationRejected",
            Self::BackingOff { .. } => "ConsolidationBackingOff",
            Self::Chosen(_) => "ConsolidationCandidate",
            Self::AwaitedByMove => "DisruptionWaitingReadiness",
            Self::ProtectedUntil(_) => "DoNotDisruptUntil",
            Self::ProtectionElapsed => "DoNotDisruptGracePeriodElapsed",
            Self::InvalidProtection => "InvalidDoNotDisruptAnnotation",
            Self::InvalidFloor => "InvalidMinOnDemandAnnotation",
            Self::NoInstanceTypes => "NoCompatibleInstanceTypes",
            Self::Evicted(_) => "Evicted",
            Self::DeletedAtDeadline { .. } => "Disrupted",
            Self::FailedDraining(_) => "FailedDraining",
            Self::AwaitingVolumes(_) => "AwaitingVolumeDetachment",
            Self::TerminationDeadline(_) => "TerminationGracePeriodExpiring",
            Self::Finalized { .. } => "Finalized",
            Self::Transition(condition) => &condition.kind,
            Self::Unreadable(_) => "Unreadable",
            Self::PriceHidden(_) => "PriceHidden",
            Self::UnknownField(_) => "UnknownField",
        })
    }

    pub fn severity(&self) -> Severity {
        match self {
            Self::DisruptionBlocked(KeepReason::Workload(WorkloadHold::SuccessorNotReady { .. })) => Severity::Warning,
            Self::Planned { .. }
            | Self::Reparented
            | Self::OwnerRestored
            | Self::Nominated { .. }
            | Self::Created { .. }
            | Self::Launched { .. }
            | Self::Registered { .. }
            | Self::Initialized { .. }
            | Self::Removed { why: Cause::NodeDeleted, .. }
            | Self::Unconsolidatable(_)
            | Self::Searched { .. }
            | Self::MoveStarted { .. }
            | Self::MoveDone(_)
            | Self::DisruptionBlocked(_)
            | Self::NotReplaced { .. }
            | Self::Interrupted(Interruption {
                kind: InterruptionKind::RebalanceRecommended | InterruptionKind::ZonalShiftCleared,
                ..
            })
            | Self::AwaitingClaims(_)
            | Self::Evicted(_)
            | Self::PhaseChanged { .. }
            | Self::SourceChanged { .. }
            | Self::Chosen(_)
            | Self::AwaitedByMove
            | Self::ProtectedUntil(_)
            | Self::ProtectionElapsed
            | Self::AwaitingVolumes(_)
            | Self::Finalized { .. } => Severity::Normal,
            Self::Removed { why, .. } if why.is_voluntary() => Severity::Normal,
            Self::Reboot(condition) if condition.reason != REBOOT_FAILED => Severity::Normal,
            Self::Transition(Condition { kind, status, .. }) if *status != Some(kind == ROLLOUT_HALTED) => {
                Severity::Normal
            }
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
            Self::Created { pool, pods, cause, instance_type, price, commitment, .. } => {
                write!(f, "created in pool {pool}")?;
                if *pods > 0 {
                    write!(
                        f,
                        " for {pods} pods that {}",
                        if cause.is_some() { "are to move" } else { "have no room" }
                    )?;
                }
                write!(f, ": {instance_type} at {price}")?;
                commitment.iter().try_for_each(|name| write!(f, ", to use commitment {name}"))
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
            Self::Inconsistent(text) | Self::Unreadable(text) | Self::PriceHidden(text) | Self::UnknownField(text) => {
                f.write_str(text)
            }
            Self::RoomTaken { pods } => {
                write!(f, "other pods took the room of {pods} planned pods, which are planned again")
            }
            Self::GateExpired { waiting } => write!(f, "opened at the deadline, with {waiting} planned pods missing"),
            Self::Interrupted(Interruption { subject, kind }) => write!(f, "{subject}: {}", kind.description()),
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
            Self::NotReplaced { outdated, why } => write!(f, "the node stays, although {outdated}: {why}"),
            Self::NoRoomForDaemon { node, resource } => {
                write!(f, "node {node} has too little {resource} free for the pod; see `dovetail explain node {node}`")
            }
            Self::RepairBlocked(why) => write!(f, "the node is not repaired: {why}"),
            Self::ExpiryBlocked(why) => write!(f, "the node is past its expireAfter, and stays: {why}"),
            Self::RemovalBlocked(report) => write!(
                f,
                "the node stays, although {}: it is Ready, and the same holds for more than 20% of its pool",
                match report {
                    CloudReport::StatusCheckFailed => "its instance fails a status check",
                    CloudReport::NoClaim => "no NodeClaim owns its instance",
                }
            ),
            Self::Reparented => f.write_str("its successor starts first, and it is evicted once that is Ready"),
            Self::OwnerRestored => f.write_str("it belongs to its ReplicaSet again, and is not evicted"),
            Self::SuccessorNotReady(Some(pod)) => write!(f, "its successor {pod} has not become Ready, so it stays"),
            Self::SuccessorNotReady(None) => f.write_str("it has no successor that could take over, so it stays"),
            Self::ScalingBlocked(why) => write!(f, "the pool is short of its replicas: {why}"),
            Self::Searched { eligible, .. } => write!(f, "searched for moves among {eligible} nodes"),
            Self::MoveStarted { id, cause, sources, replacements, evictions, saving, deletes_first } => {
                const NAMED: usize = 5;
                let more = if sources.len() > NAMED { ", ..." } else { "" };
                let (count, names) = (counted(sources.len(), "node"), sources[..sources.len().min(NAMED)].join(", "));
                let verb = match cause {
                    Cause::Crowded => "makes room on",
                    Cause::BelowFloor => "takes pods off",
                    _ => "removes",
                };
                write!(f, "{id} {verb} {count} ({names}{more}) and launches {replacements}: ")?;
                match cause {
                    Cause::Drifted => write!(f, "they have drifted, and {evictions} pods move"),
                    Cause::Expired => write!(f, "their expireAfter is running out, and {evictions} pods move"),
                    Cause::Unhealthy => write!(f, "they are unhealthy, and {evictions} pods move"),
                    Cause::RolledBack => write!(f, "pods do not become Ready on them, and {evictions} pods move"),
                    Cause::Resized => write!(f, "they have no room for a DaemonSet, and {evictions} pods move"),
                    Cause::Crowded => write!(f, "pending pods can run nowhere else, and {evictions} other pods move"),
                    Cause::BelowFloor => {
                        write!(f, "{} is not met, and {evictions} pods leave spot", keys::MIN_ON_DEMAND)
                    }
                    _ if *deletes_first => {
                        write!(f, "pods are pending at the pool's limit, and {evictions} pods move to make room")
                    }
                    _ => write!(f, "it should save {saving} for {}", counted(*evictions, "eviction")),
                }
            }
            Self::MoveUndone { id, why, .. } => write!(f, "{id} is undone: {why}"),
            Self::MoveDone(result) => write!(f, "{result}"),
            Self::BackingOff { why, delay, workload } => {
                let of = workload.as_ref().map(|workload| format!(" of the nodes of {workload}")).unwrap_or_default();
                write!(f, "consolidation{of} rests for {}: {why}", format_duration(*delay))
            }
            Self::PhaseChanged { id, phase } => write!(
                f,
                "the disruption {id} {}",
                match phase {
                    Phase::Launching => "launches its replacements".into(),
                    Phase::Draining => "may drain its sources".into(),
                    Phase::Committed => "can no longer be undone".into(),
                    Phase::Done => "is done".into(),
                    Phase::Aborted(why) => format!("is undone: {why}"),
                }
            ),
            Self::SourceChanged { id, state } => write!(
                f,
                "as a source of {id}, it {}",
                match state {
                    SourceState::Queued => "waits for its budget again".into(),
                    SourceState::Admitted => "has its share of the budget".into(),
                    SourceState::Evicting => "has lost its first pod".into(),
                    SourceState::Deleted => "is deleted".into(),
                    SourceState::MadeRoom => "has made room".into(),
                    SourceState::Released(why) => format!("is released: {why}"),
                }
            ),
            Self::Chosen(id) => write!(f, "{id} is to remove it"),
            Self::AwaitedByMove => f.write_str("a move waits for its node to be ready"),
            Self::ProtectedUntil(end) => write!(f, "{} keeps its node until {end}", keys::DO_NOT_DISRUPT),
            Self::ProtectionElapsed => write!(f, "its {} has run out", keys::DO_NOT_DISRUPT),
            Self::InvalidProtection => {
                write!(f, "{} is neither true nor a duration, so it protects nothing", keys::DO_NOT_DISRUPT)
            }
            Self::InvalidFloor => write!(f, "{} has no effect: {}", keys::MIN_ON_DEMAND, OnDemandFloor::ADVICE),
            Self::NoInstanceTypes => {
                f.write_str("no instance type meets its requirements; see `dovetail explain nodepool`")
            }
            Self::Evicted(None) => f.write_str("evicted, because its node is being removed"),
            Self::Evicted(Some(why)) if why.keeps_source() => {
                write!(f, "evicted from a node that stays, because {why}")
            }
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
            Self::Reboot(condition) => f.write_str(&condition.message),
            Self::WriteFailed { action, error } => write!(f, "could not {action}: {error}"),
        }
    }
}
