//! Why a node is left alone, and what would change that.

use std::fmt;

use dovetail_model::{DisruptionReason, Name, ObjectId, Timestamp, UnschedulableReason, keys};

use super::{Allowance, Blocker, Halt, PolicyBlock};

#[derive(Debug, Clone, PartialEq)]
pub enum KeepReason {
    NotManaged,
    Leaving,
    /// It is part of a move under way.
    Busy,
    /// The Node or its claim, with the field and the cause.
    Unreadable(String),
    NotInitialized,
    NotReady,
    PoolMissing(Name),
    PoolInvalid {
        pool: Name,
        problem: String,
    },
    StaticPool(Name),
    /// The pool's `consolidateAfter` is `Never`.
    Never(Name),
    /// The pool's policy is `WhenEmpty`, and the node is not.
    OnlyWhenEmpty(Name),
    Blocked(Blocker),
    /// Once evicted, this pod could land on the same node again.
    ToleratesDisruption(ObjectId),
    /// This pod is planned on it or nominated to it.
    AwaitsPod(ObjectId),
    /// This CapacityBuffer counts on its room.
    Buffer(ObjectId),
    /// The pool's `consolidateAfter` has not passed since the node's pods last changed.
    Settling {
        pool: Name,
        until: Timestamp,
    },
    PoolBudget {
        pool: Name,
        reason: DisruptionReason,
        allowance: Allowance,
    },
    /// It goes without a move.
    Empty,
    BackingOff,
    UnknownPrice,
    /// The move that would remove it saves too little for this pool's policy, `Balanced`.
    Unbalanced(Name),
    /// The move that would remove it has this fault.
    FailedAudit(String),
    Braked(PolicyBlock),
    Halted {
        pool: Name,
        halt: Halt,
    },
    /// The pool's canary has yet to show that its new nodes work.
    OnTrial(Name),
    /// A plan's replacements count on it, or on the same room.
    AfterRenewals,
    /// A later wave replaces it.
    Queued,
    Homeless {
        pod: ObjectId,
        reason: UnschedulableReason,
    },
    /// No policy of the pool asks for room to be made for daemons.
    NoResizing(Name),
    StaticGateOff(Name),
    /// The static pool's `limits.nodes` leaves no room for a replacement.
    AtNodeLimit(Name),
    /// The static pool is not at its `replicas`.
    Scaling(Name),
    /// Why the static pool can launch nothing.
    NoReplica(String),
}

impl KeepReason {
    /// A few words that are the same for every node kept in this way.
    pub fn cause(&self) -> &'static str {
        match self {
            Self::NotManaged => "not managed",
            Self::Leaving => "being deleted",
            Self::Busy => "move under way",
            Self::Unreadable(_) => "unreadable node",
            Self::NotInitialized => "not initialized",
            Self::NotReady => "not Ready",
            Self::PoolMissing(_) => "missing NodePool",
            Self::PoolInvalid { .. } => "invalid NodePool",
            Self::StaticPool(_) => "static NodePool",
            Self::Never(_) => "consolidateAfter Never",
            Self::OnlyWhenEmpty(_) => "policy WhenEmpty",
            Self::Blocked(blocker) => blocker.cause(),
            Self::ToleratesDisruption(_) => "pod tolerates disruption",
            Self::AwaitsPod(_) => "pods on their way",
            Self::Buffer(_) => "CapacityBuffer",
            Self::Settling { .. } => "within consolidateAfter",
            Self::PoolBudget { .. } => "NodePool budget",
            Self::Empty => "empty",
            Self::BackingOff => "backing off",
            Self::UnknownPrice => "unknown price",
            Self::Unbalanced(_) => "policy Balanced",
            Self::FailedAudit(_) => "failed audit",
            Self::Braked(_) => "DisruptionPolicy",
            Self::Halted { .. } => "rollout halted",
            Self::OnTrial(_) => "canary on trial",
            Self::AfterRenewals => "replacements first",
            Self::Queued => "waiting for its wave",
            Self::Homeless { .. } => "pod has no other place",
            Self::NoResizing(_) => "resizing is off",
            Self::StaticGateOff(_) => "StaticCapacity is off",
            Self::AtNodeLimit(_) => "limits.nodes",
            Self::Scaling(_) => "pool is scaling",
            Self::NoReplica(_) => "nothing to launch",
        }
    }

    /// Whether the node is on its way out all the same.
    pub fn is_going(&self) -> bool {
        matches!(self, Self::Leaving | Self::Empty)
    }

    /// Whether it ends by itself, as a matter of course.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Leaving | Self::Busy | Self::Empty | Self::NotInitialized | Self::AwaitsPod(_) => true,
            Self::Settling { .. } | Self::BackingOff | Self::OnTrial(_) | Self::Queued | Self::Scaling(_) => true,
            Self::AfterRenewals => true,
            Self::PoolBudget { allowance, .. } => allowance.budget > 0,
            Self::Braked(brake) => brake.is_passing(),
            _ => false,
        }
    }

    /// The pod that keeps the node, if one does.
    pub fn pod(&self) -> Option<&ObjectId> {
        match self {
            Self::Blocked(blocker) => blocker.pod(),
            Self::ToleratesDisruption(pod) | Self::AwaitsPod(pod) | Self::Homeless { pod, .. } => Some(pod),
            _ => None,
        }
    }

    /// What would lift this reason, as an instruction. `None` if there is nothing to do.
    pub fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::Leaving | Self::Busy | Self::Empty | Self::Queued => return None,
            Self::NotManaged => "drain and remove it with whatever launched it".into(),
            Self::Unreadable(_) => "correct that field".into(),
            Self::NotInitialized => "wait for it to initialize".into(),
            Self::NotReady => "repair the node, or delete its NodeClaim".into(),
            Self::PoolMissing(pool) => format!("create NodePool {pool}, or delete the NodeClaim"),
            Self::PoolInvalid { pool, .. } => format!("correct NodePool {pool}"),
            Self::StaticPool(_) => "delete its NodeClaim".into(),
            Self::Never(pool) => format!("set spec.disruption.consolidateAfter of NodePool {pool} to a duration"),
            Self::OnlyWhenEmpty(pool) | Self::Unbalanced(pool) => {
                format!("set spec.disruption.consolidationPolicy of NodePool {pool} to WhenEmptyOrUnderutilized")
            }
            Self::Blocked(blocker) => blocker.remedy(),
            Self::ToleratesDisruption(pod) => {
                format!("narrow the tolerations of pod {pod} so that they leave out {}", keys::DISRUPTED_TAINT)
            }
            Self::Buffer(buffer) => format!("shrink or delete CapacityBuffer {buffer}"),
            Self::AwaitsPod(pod) => format!("wait for pod {pod} to bind"),
            Self::Settling { pool, until } => {
                format!("wait until {until}, or shorten spec.disruption.consolidateAfter of NodePool {pool}")
            }
            Self::PoolBudget { pool, allowance, .. } if allowance.budget > 0 => {
                format!("wait for those nodes, or raise spec.disruption.budgets of NodePool {pool}")
            }
            Self::PoolBudget { pool, .. } => {
                format!("raise spec.disruption.budgets of NodePool {pool}, or wait for a scheduled budget to end")
            }
            Self::BackingOff => "wait for the next attempt".into(),
            Self::UnknownPrice => "add its instance type, zone and capacity type to the provider's catalog".into(),
            Self::FailedAudit(_) => "report this as a bug in Dovetail".into(),
            Self::Braked(brake) => brake.remedy(),
            Self::Halted { pool, .. } => format!(
                "correct NodePool {pool} or its class, or give the pool's annotation {} a new value",
                keys::RESUME_ROLLOUT
            ),
            Self::AfterRenewals => "ask again once those are done".into(),
            Self::OnTrial(_) => "wait for the bake time to end".into(),
            Self::Homeless { pod, .. } => format!("let a NodePool launch a node for pod {pod}, beside this one"),
            Self::NoResizing(pool) => {
                format!("set spec.resizeForDaemonSets in a DisruptionPolicy that selects NodePool {pool}")
            }
            Self::StaticGateOff(_) => "set --feature-gates StaticCapacity=true".into(),
            Self::AtNodeLimit(pool) => format!(
                "raise spec.limits.nodes of NodePool {pool}, or set spec.rollout.deleteFirst in a DisruptionPolicy"
            ),
            Self::Scaling(_) => "wait for the pool to reach its replicas".into(),
            Self::NoReplica(_) => "correct its NodePool or the class".into(),
        })
    }
}

impl fmt::Display for KeepReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotManaged => f.write_str("it has no NodeClaim that Dovetail manages"),
            Self::Leaving => f.write_str("it is being deleted"),
            Self::Busy => f.write_str("it is part of a move that is under way"),
            Self::Unreadable(problem) => write!(f, "it cannot be read: {problem}"),
            Self::NotInitialized => f.write_str("it is not initialized"),
            Self::NotReady => f.write_str("it is not Ready"),
            Self::PoolMissing(pool) => write!(f, "NodePool {pool} does not exist"),
            Self::PoolInvalid { pool, problem } => write!(f, "NodePool {pool} is invalid: {problem}"),
            Self::StaticPool(pool) => write!(f, "NodePool {pool} is static"),
            Self::Never(pool) => write!(f, "NodePool {pool} has consolidateAfter: Never"),
            Self::OnlyWhenEmpty(pool) => write!(f, "it has pods, and NodePool {pool} has the policy WhenEmpty"),
            Self::Blocked(blocker) => blocker.fmt(f),
            Self::ToleratesDisruption(pod) => {
                write!(f, "pod {pod} tolerates the taint {}, so it could come straight back", keys::DISRUPTED_TAINT)
            }
            Self::Buffer(buffer) => write!(f, "CapacityBuffer {buffer} counts on its room"),
            Self::AwaitsPod(pod) => write!(f, "pod {pod} is on its way to it"),
            Self::Settling { pool, until } => {
                write!(f, "its pods changed lately, and consolidateAfter of NodePool {pool} holds it until {until}")
            }
            Self::PoolBudget { pool, reason, allowance: Allowance { budget: 0, .. } } => {
                write!(f, "a budget of NodePool {pool} allows no disruption for the reason {reason:?}")
            }
            Self::PoolBudget { pool, reason, allowance: Allowance { budget, .. } } => write!(
                f,
                "nodes that are leaving or not Ready use up the {reason:?} budget of NodePool {pool}, which is {budget}"
            ),
            Self::Empty => f.write_str("it is empty, so it is removed without a move"),
            Self::BackingOff => f.write_str("a move failed lately, so it is left alone for a while"),
            Self::UnknownPrice => f.write_str("its price is not known"),
            Self::Unbalanced(pool) => {
                write!(f, "removing it saves too little for the policy Balanced of NodePool {pool}")
            }
            Self::FailedAudit(fault) => write!(f, "the move that would remove it failed its audit: {fault}"),
            Self::Braked(brake) => brake.fmt(f),
            Self::Halted { pool, halt } => write!(f, "the rollout of NodePool {pool} is halted: {halt}"),
            Self::OnTrial(pool) => write!(f, "the canary of NodePool {pool} has yet to show that its new nodes work"),
            Self::AfterRenewals => f.write_str("the replacements of outdated nodes need it, or the same room"),
            Self::Queued => f.write_str("it waits for its turn to be replaced"),
            Self::Homeless { pod, reason } => write!(f, "pod {pod} would have nowhere to go: {reason}"),
            Self::NoResizing(pool) => {
                write!(f, "no DisruptionPolicy resizes the nodes of NodePool {pool} for DaemonSets")
            }
            Self::StaticGateOff(pool) => {
                write!(f, "NodePool {pool} is static, and the feature gate StaticCapacity is off")
            }
            Self::AtNodeLimit(pool) => {
                write!(f, "spec.limits.nodes of NodePool {pool} leaves no room to launch its replacement first")
            }
            Self::Scaling(pool) => write!(f, "NodePool {pool} is not at its replicas"),
            Self::NoReplica(why) => write!(f, "its pool can launch no replacement: {why}"),
        }
    }
}
