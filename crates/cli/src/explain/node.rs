//! `dovetail explain node`

use std::fmt;

use dovetail_model::{Cause, Cluster, KeepReason, LabelSource, Machine, Name, Price, counted, keys};
use dovetail_planner::{MoveRole, NodeOutcome, price_of};

use serde::Serialize;

use super::ExplainContext;
use super::expiry_and_repair::{Expiry, Repair};
use super::floor::Floor;
use super::pool_controls::PoolControls;
use crate::plan::kept::search_remedy;
use crate::plan::names::{machine_name, workload};
use crate::plan::repacking::Move;
use crate::plan::replacing;
use crate::plan::special_pods::SpecialPods;
use crate::plan::targets::NewNode;
use crate::plan::under_way::MoveUnderWay;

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
    /// The move that the node is a source or a replacement of.
    move_under_way: Option<MoveUnderWay>,
    #[serde(flatten)]
    special_pods: SpecialPods,
    on_demand_floors: Vec<Floor>,
    /// Every reason to replace the node.
    outdated: Vec<replacing::Why>,
    /// The position in `outdated` of the reason that the first line gives.
    #[serde(skip)]
    headline_reason: Option<usize>,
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
    /// The node stays, and some of its pods move.
    MakesRoom {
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
#[serde(rename_all = "camelCase")]
struct WhyKept {
    cause: &'static str,
    reason: String,
    /// The pod that keeps the node, if one does, and its controller.
    pod: Option<String>,
    owner: Option<String>,
    remedy: Option<String>,
    /// What removing the node would save if the reason were lifted, where that is known.
    blocked_saving_per_hour: Option<f64>,
}

impl<'a> Report<'a> {
    pub(super) fn new(context: &ExplainContext<'a>, machine: &Machine<'a>, outcome: &NodeOutcome) -> Self {
        let cluster = context.cluster;
        let pool = machine.pool().and_then(|pool| cluster.pools.get(pool));
        let cost_per_hour = price_of(cluster, machine).map(Price::per_hour);
        let pods = machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node));
        let outdated = context.claim_forecast(machine).map_or(&[][..], |claim| &claim.outdated);
        Self {
            node: machine_name(cluster, &machine.id()),
            node_claim: machine.claim.map(|claim| &claim.meta.name),
            pool: machine.pool(),
            instance_type: machine.label(keys::INSTANCE_TYPE).map(Name::from),
            capacity_type: machine.label(keys::CAPACITY_TYPE).map(Name::from),
            pods: pods.filter(|pod| pod.is_movable()).count(),
            cost_per_hour,
            cost_per_day: cost_per_hour.map(|cost| cost * HOURS_PER_DAY),
            outcome: Outcome::of(cluster, machine, outcome),
            move_under_way: match outcome {
                NodeOutcome::InMove(recorded, _) => Some(MoveUnderWay::new(cluster, recorded)),
                _ => None,
            },
            special_pods: SpecialPods::new(
                cluster,
                &context.forecast,
                cause_of(machine, outcome).map(|cause| (machine.id(), cause)),
            ),
            on_demand_floors: Floor::on(cluster, machine),
            outdated: outdated.iter().map(replacing::Why::new).collect(),
            headline_reason: outdated
                .iter()
                .position(|why| matches!(outcome, NodeOutcome::Replaced(reason, _) if reason == why)),
            expiry: Expiry::of(context, machine),
            repair: Repair::of(context, machine),
            pool_controls: pool.map(|pool| PoolControls::new(context, pool)).unwrap_or_default(),
        }
    }
}

/// Why the machine goes, if it does so by Dovetail's choice.
fn cause_of(machine: &Machine<'_>, outcome: &NodeOutcome) -> Option<Cause> {
    match outcome {
        NodeOutcome::InMove(recorded, MoveRole::Source) => Some(recorded.record.cause),
        NodeOutcome::Replaced(reason, _) => Some(reason.cause()),
        NodeOutcome::Surplus => Some(Cause::Overprovisioned),
        NodeOutcome::Consolidated(_) => Some(Cause::Underutilized),
        NodeOutcome::Kept(KeepReason::Deleting) => Cause::stored_on(machine.claim?).filter(|it| it.is_voluntary()),
        _ => None,
    }
    .filter(|cause| !cause.keeps_source())
}

impl Outcome {
    fn of(cluster: &Cluster, machine: &Machine<'_>, outcome: &NodeOutcome) -> Self {
        let shown = |step: &dovetail_planner::Move| Move::new(cluster, step, &NewNode::all([&step.plan]));
        let leaving = |reason: &str| Self::Leaving { reason: reason.into() };
        match outcome {
            NodeOutcome::InMove(recorded, MoveRole::Source) if recorded.record.cause.keeps_source() => {
                Self::Blocked(WhyKept::new(cluster, &KeepReason::Busy))
            }
            NodeOutcome::InMove(_, MoveRole::Source) => leaving("it is a source of a move under way"),
            NodeOutcome::InMove(_, MoveRole::Replacement) => Self::Blocked(WhyKept {
                reason: "it is a replacement in a move under way".into(),
                ..WhyKept::new(cluster, &KeepReason::Busy)
            }),
            NodeOutcome::Replaced(reason, step) if reason.cause().keeps_source() => {
                Self::MakesRoom { reason: reason.to_string(), r#move: shown(step) }
            }
            NodeOutcome::Replaced(reason, step) => Self::Replaced { reason: reason.to_string(), r#move: shown(step) },
            NodeOutcome::Surplus => leaving("its static pool has more nodes than replicas"),
            NodeOutcome::Consolidated(step) => Self::Removed { r#move: shown(step) },
            NodeOutcome::Kept(why @ KeepReason::Deleting)
                if let Some(cause) = machine.claim.and_then(Cause::stored_on) =>
            {
                leaving(&format!("{why}, because {cause}"))
            }
            NodeOutcome::Kept(why) if why.is_going() => leaving(&why.to_string()),
            NodeOutcome::Kept(why) if why.is_search_result() => {
                Self::Stays(WhyKept { remedy: search_remedy(why), ..WhyKept::new(cluster, why) })
            }
            NodeOutcome::Kept(why) | NodeOutcome::Held(_, why) => Self::Blocked(WhyKept::new(cluster, why)),
        }
    }
}

impl WhyKept {
    fn new(cluster: &Cluster, why: &KeepReason) -> Self {
        let owned = why.pod().and_then(|id| cluster.pods().get(id)).filter(|pod| pod.owner.is_some());
        Self {
            cause: why.cause(),
            reason: why.to_string(),
            pod: why.pod().map(ToString::to_string),
            owner: owned.map(|pod| workload(cluster, pod)),
            remedy: why.remedy(),
            blocked_saving_per_hour: why.blocked_saving().map(Price::per_hour),
        }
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
            Outcome::MakesRoom { reason, r#move: step } => {
                writeln!(f, "stays, and some pods move: {reason}.")?;
                writeln!(f, "  launches: {}\n  evicts: {}", step.launches, counted(step.evictions, "pod"))?;
            }
            Outcome::Leaving { reason } => writeln!(f, "goes: {reason}.")?,
            Outcome::Blocked(why) | Outcome::Stays(why) => {
                writeln!(f, "stays: {}.", why.reason)?;
                why.owner.iter().try_for_each(|owner| writeln!(f, "  owner: {owner}"))?;
                why.remedy.iter().try_for_each(|remedy| writeln!(f, "  to free it: {remedy}"))?;
            }
        }
        for (_, why) in self.outdated.iter().enumerate().filter(|(index, _)| Some(*index) != self.headline_reason) {
            writeln!(f, "  outdated: {}", why.detail)?;
        }
        self.on_demand_floors.iter().try_for_each(|floor| writeln!(f, "  floor: {floor}"))?;
        write!(f, "{}", self.special_pods)?;
        self.move_under_way.iter().try_for_each(|under_way| write!(f, "\n{under_way}"))?;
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
            .map_or("Its price is not known".into(), |cost| format!("Its instance costs ${cost:.2} a day"));
        writeln!(f, "\n{cost} ({}).", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
