//! `dovetail explain node`

use std::fmt;

use dovetail_model::{Cluster, KeepReason, LabelSource, Machine, Name, ObjectId, Price, counted, keys};
use dovetail_planner::{MoveRole, NodeOutcome, price_of};

use serde::Serialize;

use super::ExplainContext;
use super::expiry_and_repair::{Expiry, Repair};
use super::pool_controls::PoolControls;
use crate::plan::repacking::Move;
use crate::plan::replacing;
use crate::plan::report::{NewNode, causes, machine_name, workload};

const HOURS_PER_DAY: f64 = 24.0;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    node: Name,
    node_claim: Option<&'a Name>,
    pool: Option<&'a Name>,
    instance_type: Option<Name>,
    capacity_type: Option<Name>,
    /// The pods that would need another node.
    pods: usize,
    cost_per_hour: Option<f64>,
    cost_per_day: Option<f64>,
    #[serde(flatten)]
    outcome: Outcome,
    /// Every reason to replace the node.
    outdated: Vec<replacing::Why>,
    expiry: Option<Expiry>,
    repair: Option<Repair>,
    #[serde(flatten)]
    pool_controls: PoolControls,
}

#[derive(Debug, Serialize)]
#[serde(tag = "outcome", rename_all = "camelCase")]
enum Outcome {
    Removed {
        r#move: Move,
    },
    Replaced {
        reason: String,
        r#move: Move,
    },
    /// The node goes without a move.
    Leaving {
        reason: String,
    },
    /// Something forbids removing the node.
    Blocked(WhyKept),
    /// Removing the node is allowed, but is not worth it or not possible.
    Stays(WhyKept),
}

#[derive(Debug, Serialize)]
struct WhyKept {
    cause: &'static str,
    reason: String,
    /// The pod that keeps the node, if one does, and its controller.
    pod: Option<String>,
    owner: Option<String>,
    remedy: Option<String>,
}

impl<'a> Report<'a> {
    pub(super) fn new(context: &ExplainContext<'a>, machine: &Machine<'a>, outcome: &NodeOutcome) -> Self {
        let cluster = context.cluster;
        let pool = machine.pool().and_then(|pool| cluster.pools.get(pool));
        let cost_per_hour = price_of(cluster, machine).map(Price::per_hour);
        let pods = machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node));
        Self {
            node: machine_name(cluster, &machine.id()),
            node_claim: machine.claim.map(|claim| &claim.meta.name),
            pool: machine.pool(),
            instance_type: machine.label(keys::INSTANCE_TYPE).map(Name::from),
            capacity_type: machine.label(keys::CAPACITY_TYPE).map(Name::from),
            pods: pods.filter(|pod| pod.is_movable()).count(),
            cost_per_hour,
            cost_per_day: cost_per_hour.map(|cost| cost * HOURS_PER_DAY),
            outcome: Outcome::of(cluster, outcome),
            outdated: context
                .claim_forecast(machine)
                .iter()
                .flat_map(|it| &it.outdated)
                .map(replacing::Why::new)
                .collect(),
            expiry: Expiry::of(context, machine),
            repair: Repair::of(context, machine),
            pool_controls: pool.map(|pool| PoolControls::new(context, pool)).unwrap_or_default(),
        }
    }
}

impl Outcome {
    fn of(cluster: &Cluster, outcome: &NodeOutcome) -> Self {
        match outcome {
            NodeOutcome::Replaced(reason, step) => Self::Replaced {
                reason: reason.to_string(),
                r#move: Move::new(cluster, step, &NewNode::all([&step.plan])),
            },
            NodeOutcome::Surplus => Self::Leaving { reason: "its static pool has more nodes than replicas".into() },
            NodeOutcome::Consolidated(step) => {
                Self::Removed { r#move: Move::new(cluster, step, &NewNode::all([&step.plan])) }
            }
            NodeOutcome::Kept(kept) if kept.is_going() => Self::Leaving { reason: kept.to_string() },
            NodeOutcome::InMove(each, MoveRole::Source) => {
                Self::Leaving { reason: format!("{} is removing it", each.record.id) }
            }
            NodeOutcome::InMove(..) => Self::Blocked(WhyKept::of(cluster, &KeepReason::Busy)),
            NodeOutcome::Kept(kept) if kept.is_search_result() => Self::Stays(WhyKept::of(cluster, kept)),
            NodeOutcome::Kept(kept) | NodeOutcome::Held(_, kept) => {
                Self::Blocked(WhyKept::new(kept.cause(), kept.to_string(), kept.remedy()).for_pod(cluster, kept.pod()))
            }
        }
    }
}

impl WhyKept {
    fn new(cause: &'static str, reason: String, remedy: Option<String>) -> Self {
        Self { cause, reason, pod: None, owner: None, remedy }
    }

    fn for_pod(self, cluster: &Cluster, id: Option<&ObjectId>) -> Self {
        let owned = id.and_then(|id| cluster.pods().get(id)).filter(|pod| pod.owner.is_some());
        Self { pod: id.map(ToString::to_string), owner: owned.map(|pod| workload(pod)), ..self }
    }

    fn of(cluster: &Cluster, why: &KeepReason) -> Self {
        let remedy = match why {
            KeepReason::PodUnschedulable { reason, .. } => causes(reason).into_iter().find_map(|cause| cause.remedy),
            _ => why.remedy(),
        };
        Self::new(why.cause(), why.to_string(), remedy).for_pod(cluster, why.pod())
    }
}

fn daily(price: Price) -> String {
    format!("${:.2} a day", price.per_hour() * HOURS_PER_DAY)
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Node {} ", self.node)?;
        match &self.outcome {
            Outcome::Removed { r#move: step } => {
                writeln!(f, "goes, in a move that saves {}.", daily(Price::from_dollars(step.saving_per_hour)))?;
                writeln!(f, "  removes: {}\n  launches: {}", step.removes(), step.launches)?;
                writeln!(f, "  evicts: {}", counted(step.evictions, "pod"))?;
            }
            Outcome::Replaced { reason, r#move: step } => {
                writeln!(f, "is replaced: {reason}.")?;
                writeln!(f, "  removes: {}\n  launches: {}", step.removes(), step.launches)?;
                writeln!(f, "  evicts: {}", counted(step.evictions, "pod"))?;
            }
            Outcome::Leaving { reason } => writeln!(f, "goes: {reason}.")?,
            Outcome::Blocked(why) | Outcome::Stays(why) => {
                writeln!(f, "stays: {}.", why.reason)?;
                why.owner.iter().try_for_each(|owner| writeln!(f, "  owner: {owner}"))?;
                why.remedy.iter().try_for_each(|remedy| writeln!(f, "  to free it: {remedy}"))?;
            }
        }
        let is_in_headline =
            |why: &&replacing::Why| matches!(&self.outcome, Outcome::Replaced { reason, .. } if *reason == why.detail);
        for why in self.outdated.iter().filter(|why| !is_in_headline(why)) {
            writeln!(f, "  outdated: {}", why.detail)?;
        }
        self.repair.iter().try_for_each(|repair| write!(f, "\n{repair}"))?;
        self.expiry.iter().try_for_each(|expiry| write!(f, "\n{expiry}"))?;
        write!(f, "{}", self.pool_controls)?;
        let facts = [
            self.instance_type.as_ref().map(ToString::to_string),
            self.capacity_type.as_ref().map(ToString::to_string),
            self.pool.map(|pool| format!("pool {pool}")),
            Some(format!("{} to move", counted(self.pods, "pod"))),
        ];
        let cost = self
            .cost_per_day
            .map_or("Its price is not known".into(), |cost| format!("Keeping it costs ${cost:.2} a day"));
        writeln!(f, "\n{cost} ({}).", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
