//! Node repair: a node that stays unhealthy is ended, unless so many are that the cause must lie elsewhere.

use std::fmt;

use dovetail_model::{Cluster, Condition, Kind, Machine, Name, Node, RepairPolicy, SignedDuration, Timestamp, keys};

use super::Memo;
use crate::DecisionKind;
use crate::context::Context;
use crate::time::{after, seconds};

/// The share of a pool that may be unhealthy, rounded up to whole nodes.
const MOST_UNHEALTHY_PERCENT: usize = 20;
/// No event on a node tells that others have recovered.
const RECHECK: SignedDuration = seconds(30);

/// What is wrong with a node, and what repair does about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnosis {
    /// Of the Node's conditions that are symptoms, the one whose toleration ends first.
    pub condition: Condition,
    /// When the node is repaired, or why it is not.
    pub repair: Result<Timestamp, NoRepair>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NoRepair {
    GateOff,
    Unreadable,
    /// The condition has no `lastTransitionTime`.
    Undated,
    /// Too many nodes of its pool are unhealthy or, if it has none, of the cluster.
    Widespread {
        pool: Option<Name>,
    },
}

/// `None` if the machine is healthy, or is not Dovetail's. `is_enabled` is the gate `NodeRepair`.
pub fn diagnose(
    cluster: &Cluster,
    machine: &Machine<'_>,
    symptoms: &[RepairPolicy],
    is_enabled: bool,
) -> Option<Diagnosis> {
    let (pool, (condition, due)) = (machine.claim?.pool(), first_symptom(machine.node?, symptoms)?);
    let repair = if !is_enabled {
        Err(NoRepair::GateOff)
    } else if machine.is_unreadable() {
        Err(NoRepair::Unreadable)
    } else if is_undated(condition) {
        Err(NoRepair::Undated)
    } else if is_widespread(cluster, pool, symptoms) {
        Err(NoRepair::Widespread { pool: pool.cloned() })
    } else {
        Ok(due)
    };
    Some(Diagnosis { condition: condition.clone(), repair })
}

/// Whether the machine is to be ended now.
pub(super) fn is_due(cx: &mut Context<'_>, memo: &mut Memo, machine: &Machine<'_>) -> bool {
    let symptoms = if cx.settings.gates.node_repair { cx.settings.cloud.symptoms } else { &[] };
    let (Some(claim), Some(node)) = (machine.claim, machine.node) else { return false };
    // Every node is unready as it starts, so the pool is counted only once the toleration is over.
    if !first_symptom(node, symptoms).is_some_and(|(_, due)| cx.reached(due)) {
        memo.told.retain(|what| !matches!(what, DecisionKind::RepairBlocked(_)));
        return false;
    }
    let Some(Diagnosis { repair, .. }) = diagnose(cx.cluster, machine, symptoms, true) else { return false };
    if let Err(why) = &repair {
        let what = DecisionKind::RepairBlocked(why.to_string());
        if !memo.told.contains(&what) {
            cx.tell(Kind::Node, &node.meta, what.clone());
        }
        memo.tell_once(cx, Kind::NodeClaim, &claim.meta, what);
        cx.poll(RECHECK);
    }
    repair.is_ok()
}

/// With the end of its toleration.
fn first_symptom<'a>(node: &'a Node, symptoms: &[RepairPolicy]) -> Option<(&'a Condition, Timestamp)> {
    let shown = symptoms.iter().filter_map(|symptom| {
        let condition = node.conditions.get(symptom.condition).filter(|each| each.status == symptom.status)?;
        Some((condition, after(condition.since, symptom.tolerated_for)))
    });
    shown.min_by_key(|(condition, due)| (is_undated(condition), *due))
}

fn is_undated(condition: &Condition) -> bool {
    condition.since == Timestamp::default()
}

/// Nodes that are still tolerated or already being deleted count too, so an outage is never repaired piecemeal.
fn is_widespread(cluster: &Cluster, pool: Option<&Name>, symptoms: &[RepairPolicy]) -> bool {
    let is_peer = |node: &&Node| pool.is_none() || node.meta.labels.get(keys::NODE_POOL) == pool;
    let (mut nodes, mut unhealthy) = (0, 0);
    for node in cluster.nodes().values().filter(is_peer) {
        nodes += 1;
        unhealthy += usize::from(first_symptom(node, symptoms).is_some());
    }
    unhealthy > (nodes * MOST_UNHEALTHY_PERCENT).div_ceil(100)
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Condition { kind, status, since, .. } = &self.condition;
        write!(f, "{kind} is {}", status.map_or("Unknown", |status| if status { "True" } else { "False" }))?;
        if !is_undated(&self.condition) {
            write!(f, " since {since}")?;
        }
        match &self.repair {
            Ok(due) => write!(f, "; unless that changes, the node is repaired at {due}"),
            Err(why) => write!(f, "; the node is not repaired: {why}"),
        }
    }
}

impl fmt::Display for NoRepair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let share = MOST_UNHEALTHY_PERCENT;
        match self {
            Self::GateOff => f.write_str("the feature gate NodeRepair is off"),
            Self::Unreadable => f.write_str("it or its NodeClaim cannot be read"),
            Self::Undated => f.write_str("its condition has no lastTransitionTime to tell how long it has lasted"),
            Self::Widespread { pool: Some(pool) } => {
                write!(f, "more than {share}% of the nodes of pool {pool} are unhealthy")
            }
            Self::Widespread { pool: None } => write!(f, "more than {share}% of the cluster's nodes are unhealthy"),
        }
    }
}
