//! The part of a plan that concerns the nodes that run: their cost, the moves, and what is blocked.

use std::collections::BTreeMap;
use std::fmt;

use dovetail_model::{Cluster, LabelSource, MachineId, Name, Plan, Price, keys};
use dovetail_planner::{Kept, Proposal, price_of};
use serde::Serialize;

use super::report::{NewNode, PodName, machine_name};
use super::table::{MAX_ROWS, write_remainder};
use crate::output::{counted, table};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Repacking<'a> {
    today: Fleet,
    /// With what is launched for pending pods.
    afterwards: Fleet,
    saving_per_hour: f64,
    saving_per_month: f64,
    evictions: usize,
    waves: usize,
    moves: Vec<Move>,
    removed_nodes: Vec<RemovedNode<'a>>,
    blocked: Vec<Blocked>,
    #[serde(skip)]
    pending_price: Price,
}

/// Managed nodes that are not being deleted.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Fleet {
    nodes: usize,
    /// They count as costing nothing.
    unpriced_nodes: usize,
    cost_per_hour: f64,
    cost_per_month: f64,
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

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct RemovedNode<'a> {
    name: Name,
    pool: Option<&'a Name>,
    instance_type: Option<Name>,
    price_per_hour: f64,
    pods: Vec<PodName<'a>>,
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

impl<'a> Repacking<'a> {
    /// `new_nodes` are those of the moves, in their order.
    pub(super) fn new(
        cluster: &'a Cluster,
        pending: &Plan,
        proposal: &Proposal,
        mut new_nodes: &[NewNode<'_>],
        waves: usize,
    ) -> Self {
        let managed = cluster.machines().filter(|machine| machine.claim.is_some() && !machine.is_leaving());
        let prices: Vec<_> = managed.map(|machine| price_of(cluster, &machine)).collect();
        let unpriced_nodes = prices.iter().filter(|price| price.is_none()).count();
        let fleet = |nodes, price: Price| Fleet {
            nodes,
            unpriced_nodes,
            cost_per_hour: price.per_hour(),
            cost_per_month: price.per_month(),
        };
        let cost: Price = prices.iter().flatten().copied().sum();
        let saving: Price = proposal.moves.iter().map(dovetail_planner::Move::saving).sum();
        let sources = proposal.moves.iter().flat_map(|each| &each.sources);
        let removed_nodes: Vec<_> = sources.filter_map(|id| RemovedNode::new(cluster, id)).collect();
        let nodes_left = prices.len() + pending.new_nodes.len() + new_nodes.len() - removed_nodes.len();
        let moves = proposal
            .moves
            .iter()
            .map(|each| Move::new(cluster, each, new_nodes.split_off(..each.plan.new_nodes.len()).unwrap_or_default()));
        let mut moves: Vec<_> = moves.collect();
        moves.sort_by(|a, b| b.saving_per_hour.total_cmp(&a.saving_per_hour));
        Self {
            today: fleet(prices.len(), cost),
            afterwards: fleet(nodes_left, (cost + pending.price()).saturating_sub(saving)),
            saving_per_hour: saving.per_hour(),
            saving_per_month: saving.per_month(),
            evictions: moves.iter().map(|each| each.evictions).sum(),
            waves,
            moves,
            removed_nodes,
            blocked: blocked(cluster, &proposal.kept),
            pending_price: pending.price(),
        }
    }

    /// Whether the cluster has any managed node.
    pub(super) fn applies(&self) -> bool {
        self.today.nodes > 0
    }
}

impl Move {
    pub(crate) fn new(cluster: &Cluster, step: &dovetail_planner::Move, new_nodes: &[NewNode<'_>]) -> Self {
        let mut types = BTreeMap::<_, usize>::new();
        new_nodes.iter().for_each(|node| *types.entry(node.instance_type).or_default() += 1);
        let launches = match types.len() {
            0 => "nothing".to_owned(),
            1 | 2 => types.iter().map(|(name, count)| format!("{count} × {name}")).collect::<Vec<_>>().join(", "),
            _ => format!("{} nodes of {} types", new_nodes.len(), types.len()),
        };
        Self {
            removed_nodes: step.sources.iter().map(|id| machine_name(cluster, id)).collect(),
            new_nodes: new_nodes.iter().map(|node| node.name.clone()).collect(),
            evictions: step.plan.placements.len(),
            saving_per_hour: step.saving().per_hour(),
            saving_per_month: step.saving().per_month(),
            launches,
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

impl<'a> RemovedNode<'a> {
    fn new(cluster: &'a Cluster, id: &MachineId) -> Option<Self> {
        let machine = cluster.machine(id)?;
        let name = machine.node_name()?;
        Some(Self {
            name: name.clone(),
            pool: machine.pool(),
            instance_type: machine.label(keys::INSTANCE_TYPE).map(Name::from),
            price_per_hour: price_of(cluster, &machine)?.per_hour(),
            pods: cluster.pods_on(name).filter(|pod| pod.is_movable()).map(|pod| PodName(&pod.id)).collect(),
        })
    }
}

/// Dearest first, both the causes and their nodes. Nodes that are going anyway are not blocked.
fn blocked(cluster: &Cluster, kept: &[(MachineId, Kept)]) -> Vec<Blocked> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for (id, why) in kept.iter().filter(|(_, why)| !why.is_going()) {
        let price = cluster.machine(id).and_then(|machine| price_of(cluster, &machine));
        by_cause.entry(why.cause()).or_default().push((price, id, why));
    }
    let group = |(cause, mut nodes): (_, Vec<(Option<Price>, &MachineId, &Kept)>)| {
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

impl fmt::Display for Repacking<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |name: &str, fleet: &Fleet| {
            let Fleet { nodes, cost_per_hour, cost_per_month, .. } = fleet;
            [name.to_owned(), nodes.to_string(), format!("{cost_per_hour:.4}"), format!("{cost_per_month:.2}")]
        };
        let after = if self.pending_price > Price::ZERO { "after launching and repacking" } else { "after repacking" };
        let rows = [row("today", &self.today), row(after, &self.afterwards)];
        writeln!(f, "{}", table(["FLEET", ">NODES", ">$/HOUR", ">$/MONTH"], rows))?;
        if self.today.unpriced_nodes > 0 {
            let nodes = counted(self.today.unpriced_nodes, "node");
            writeln!(f, "\nThe costs leave out {nodes} whose price is not known. --instance-types gives prices.")?;
        }
        self.write_moves(f)?;
        self.write_blocked(f)
    }
}

impl Repacking<'_> {
    fn write_moves(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.moves.is_empty() {
            return writeln!(f, "\nNo move is allowed and worth its evictions.");
        }
        let share = 100.0 * self.saving_per_hour / self.today.cost_per_hour;
        let (month, evictions) = (self.saving_per_month, counted(self.evictions, "eviction"));
        writeln!(f, "\nRepacking saves ${month:.2} a month, or {share:.0}%, for {evictions}.")?;
        let (nodes, waves) = (counted(self.removed_nodes.len(), "node"), counted(self.waves, "wave"));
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
            let dearest = each.nodes.first().map(|node| node.name.to_string()).unwrap_or_default();
            [each.cause.to_owned(), each.nodes.len().to_string(), cost, dearest]
        });
        writeln!(f, "{}", table(["CAUSE", ">NODES", ">$/MONTH", "SUCH AS"], rows))
    }
}
