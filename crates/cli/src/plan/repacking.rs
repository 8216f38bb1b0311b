//! The part of a plan that concerns consolidation: the moves, and what is blocked.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use dovetail_model::KeepReason;
use dovetail_model::{Cluster, MachineId, Name, Price, counted};
use dovetail_planner::{DisruptionPlan, price_of};
use serde::Serialize;

use super::report::{NewNode, launches, machine_name};
use super::table::{MAX_ROWS, write_remainder};
use crate::output::table;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Repacking {
    saving_per_hour: f64,
    saving_per_month: f64,
    moves: Vec<Move>,
    blocked: Vec<Blocked>,
    #[serde(skip)]
    waves: usize,
    /// What the fleet costs an hour today.
    #[serde(skip)]
    today: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Move {
    pub(crate) removed_nodes: Vec<Name>,
    new_nodes: Vec<String>,
    pub(crate) evictions: usize,
    pub(crate) saving_per_hour: f64,
    pub(crate) saving_per_month: f64,
    /// The types of the new nodes, in words.
    #[serde(skip)]
    pub(crate) launches: String,
}

/// The nodes that are kept for one cause.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Blocked {
    cause: &'static str,
    cost_per_hour: f64,
    cost_per_month: f64,
    nodes: Vec<BlockedNode>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct BlockedNode {
    name: Name,
    price_per_hour: Option<f64>,
    reason: String,
    remedy: Option<String>,
}

impl Repacking {
    /// `removed` is all that the plan removes. `new_nodes` are those of the moves, in their order.
    pub(super) fn new(
        cluster: &Cluster,
        disruptions: &DisruptionPlan,
        removed: &BTreeSet<MachineId>,
        mut new_nodes: &[NewNode<'_>],
        waves: usize,
        today: f64,
    ) -> Self {
        let saving: Price = disruptions.moves.iter().map(dovetail_planner::Move::saving).sum();
        let moves = disruptions
            .moves
            .iter()
            .map(|each| Move::new(cluster, each, new_nodes.split_off(..each.plan.new_nodes.len()).unwrap_or_default()));
        let mut moves: Vec<_> = moves.collect();
        moves.sort_by(|a, b| b.saving_per_hour.total_cmp(&a.saving_per_hour));
        // For an outdated node, the reason to act on is the one that holds its replacement.
        let holds = disruptions.outdated.iter().filter_map(|each| Some((&each.machine, each.hold.as_ref()?)));
        let mut kept: BTreeMap<_, _> = disruptions.kept.iter().map(|(id, why)| (id, why)).chain(holds).collect();
        kept.retain(|id, _| !removed.contains(id));
        let blocked = blocked(cluster, kept);
        Self { saving_per_hour: saving.per_hour(), saving_per_month: saving.per_month(), moves, blocked, waves, today }
    }
}

impl Move {
    pub(crate) fn new(cluster: &Cluster, step: &dovetail_planner::Move, new_nodes: &[NewNode<'_>]) -> Self {
        Self {
            removed_nodes: step.sources.iter().map(|id| machine_name(cluster, id)).collect(),
            new_nodes: new_nodes.iter().map(|node| node.name.clone()).collect(),
            evictions: step.plan.placements.len(),
            saving_per_hour: step.saving().per_hour(),
            saving_per_month: step.saving().per_month(),
            launches: launches(&step.plan.new_nodes),
        }
    }

    /// The nodes to remove, in words.
    pub(crate) fn removes(&self) -> String {
        match &self.removed_nodes[..] {
            [first, rest @ ..] if rest.len() > 1 => format!("{first} and {} more", rest.len()),
            few => few.join(", "),
        }
    }
}

/// The most expensive come first, both causes and nodes. Nodes that are going anyway are not blocked.
fn blocked(cluster: &Cluster, kept: BTreeMap<&MachineId, &KeepReason>) -> Vec<Blocked> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for (id, why) in kept.into_iter().filter(|(_, why)| !why.is_going()) {
        let price = cluster.machine(id).and_then(|machine| price_of(cluster, &machine));
        by_cause.entry(why.cause()).or_default().push((price, id, why));
    }
    let group = |(cause, mut nodes): (_, Vec<(Option<Price>, &MachineId, &KeepReason)>)| {
        nodes.sort_by_key(|(price, ..)| std::cmp::Reverse(*price));
        let cost: Price = nodes.iter().filter_map(|(price, ..)| *price).sum();
        let nodes = nodes.into_iter().map(|(price, id, why)| BlockedNode {
            name: machine_name(cluster, id),
            price_per_hour: price.map(Price::per_hour),
            reason: why.to_string(),
            remedy: why.remedy(),
        });
        Blocked { cause, cost_per_hour: cost.per_hour(), cost_per_month: cost.per_month(), nodes: nodes.collect() }
    };
    let mut groups: Vec<_> = by_cause.into_iter().map(group).collect();
    groups.sort_by(|a, b| b.cost_per_hour.total_cmp(&a.cost_per_hour));
    groups
}

impl fmt::Display for Repacking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_moves(f)?;
        self.write_blocked(f)
    }
}

impl Repacking {
    fn write_moves(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.moves.is_empty() {
            return writeln!(f, "\nNo move is allowed and worth its evictions.");
        }
        let share = 100.0 * self.saving_per_hour / self.today;
        let evictions = counted(self.moves.iter().map(|each| each.evictions).sum(), "eviction");
        let (month, removed) = (self.saving_per_month, self.moves.iter().map(|each| each.removed_nodes.len()).sum());
        writeln!(f, "\nRepacking saves ${month:.2} a month, or {share:.0}%, for {evictions}.")?;
        let (nodes, waves) = (counted(removed, "node"), counted(self.waves, "wave"));
        writeln!(f, "It removes {nodes}, which takes {waves} under the pools' budgets.\n")?;
        let rows = self.moves.iter().take(MAX_ROWS).map(|each| {
            let (hour, month) = (format!("{:.4}", each.saving_per_hour), format!("{:.2}", each.saving_per_month));
            [each.removes(), each.launches.clone(), each.evictions.to_string(), hour, month]
        });
        writeln!(f, "{}", table(["REMOVE", "LAUNCH", ">EVICTIONS", ">SAVES $/HOUR", ">$/MONTH"], rows))?;
        write_remainder(f, self.moves.len())
    }

    fn write_blocked(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.blocked.is_empty() {
            return Ok(());
        }
        let nodes = counted(self.blocked.iter().map(|each| each.nodes.len()).sum(), "node");
        writeln!(f, "\nRepacking may not remove {nodes}. `dovetail explain node NAME` says what would free one.\n")?;
        let rows = self.blocked.iter().map(|each| {
            let is_priced = each.nodes.iter().any(|node| node.price_per_hour.is_some());
            let cost = if is_priced { format!("{:.2}", each.cost_per_month) } else { "-".to_owned() };
            let most_expensive = each.nodes.first().map(|node| node.name.to_string()).unwrap_or_default();
            [each.cause.to_owned(), each.nodes.len().to_string(), cost, most_expensive]
        });
        writeln!(f, "{}", table(["CAUSE", ">NODES", ">$/MONTH", "SUCH AS"], rows))
    }
}
