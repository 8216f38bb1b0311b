//! The nodes that a plan keeps, by cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use dovetail_model::{Cluster, KeepReason, MachineId, Name, Price, counted};
use dovetail_offline::preview::ForecastRun;
use dovetail_planner::price_of;
use serde::Serialize;

use super::names::machine_name;
use super::unplaced::obstacles;
use crate::output::table;

#[derive(Debug, Serialize)]
pub(super) struct KeptNodes {
    /// Something forbids removing these nodes, or holds their replacement.
    blocked: Vec<Group>,
    /// Nothing forbids removing these nodes, but the search met an obstacle other than price.
    staying: Vec<Group>,
}

/// The nodes that are kept for one cause.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    cause: &'static str,
    cost_per_hour: f64,
    cost_per_month: f64,
    blocked_saving_per_hour: Option<f64>,
    nodes: Vec<KeptNode>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct KeptNode {
    name: Name,
    price_per_hour: Option<f64>,
    blocked_saving_per_hour: Option<f64>,
    reason: String,
    /// The pod that keeps the node, if one does.
    pod: Option<String>,
    remedy: Option<String>,
    #[serde(skip)]
    is_for_workload: bool,
}

impl KeptNodes {
    /// Leaves out the nodes that go all the same, and the replacements of moves under way.
    pub(super) fn new(cluster: &Cluster, ForecastRun { forecast, disruptions }: &ForecastRun) -> Self {
        let removed = forecast.removals(cluster, disruptions).map(|(machine, _)| machine.id());
        let replacements = forecast.moves_under_way().iter().flat_map(|each| &each.replacements);
        let shown_elsewhere: BTreeSet<_> = removed.chain(replacements.cloned().map(MachineId::Claim)).collect();

        // For an outdated node, the reason to act on is the one that holds its replacement.
        let holds = disruptions.outdated.iter().filter_map(|each| Some((&each.machine, each.hold.as_ref()?)));
        let holds: BTreeMap<_, _> = holds.collect();
        let mut kept: BTreeMap<_, _> =
            disruptions.kept.iter().map(|(id, why)| (id, why)).chain(holds.clone()).collect();
        kept.retain(|id, why| !shown_elsewhere.contains(id) && !why.is_going());
        let (staying, blocked): (Vec<_>, Vec<_>) =
            kept.into_iter().partition(|(id, why)| why.is_search_result() && !holds.contains_key(id));
        Self { blocked: groups(cluster, blocked, KeepReason::remedy), staying: groups(cluster, staying, search_remedy) }
    }
}

/// What would let the search remove the node. For a pod with no place, that is what would place the pod.
pub(crate) fn search_remedy(why: &KeepReason) -> Option<String> {
    match why {
        KeepReason::PodUnschedulable { reason, .. } => obstacles(reason).into_iter().find_map(|cause| cause.remedy),
        _ => why.remedy(),
    }
}

/// The most expensive come first, both causes and nodes.
fn groups(
    cluster: &Cluster,
    kept: Vec<(&MachineId, &KeepReason)>,
    remedy: fn(&KeepReason) -> Option<String>,
) -> Vec<Group> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for (id, why) in kept {
        let price = cluster.machine(id).and_then(|machine| price_of(cluster, &machine));
        by_cause.entry(why.cause()).or_default().push((price, id, why));
    }
    let group = |(cause, mut nodes): (_, Vec<(Option<Price>, &MachineId, &KeepReason)>)| {
        nodes.sort_by_key(|(price, ..)| Reverse(*price));
        let cost: Price = nodes.iter().filter_map(|(price, ..)| *price).sum();
        let saving = nodes.iter().filter_map(|(.., why)| why.blocked_saving()).reduce(|sum, saving| sum + saving);
        let nodes = nodes.into_iter().map(|(price, id, why)| KeptNode {
            name: machine_name(cluster, id),
            price_per_hour: price.map(Price::per_hour),
            blocked_saving_per_hour: why.blocked_saving().map(Price::per_hour),
            reason: why.to_string(),
            pod: why.pod().map(ToString::to_string),
            remedy: remedy(why),
            is_for_workload: matches!(why, KeepReason::Workload(_)),
        });
        Group {
            cause,
            cost_per_hour: cost.per_hour(),
            cost_per_month: cost.per_month(),
            blocked_saving_per_hour: saving.map(Price::per_hour),
            nodes: nodes.collect(),
        }
    };
    let mut groups: Vec<_> = by_cause.into_iter().map(group).collect();
    groups.sort_by(|a, b| b.cost_per_hour.total_cmp(&a.cost_per_hour));
    groups
}

impl Group {
    /// The cause, the number of nodes, their cost and the most expensive of them.
    fn cells(&self) -> [String; 4] {
        let is_priced = self.nodes.iter().any(|node| node.price_per_hour.is_some());
        let cost = if is_priced { format!("{:.2}", self.cost_per_month) } else { "-".to_owned() };
        let example = self.nodes.first().map(|node| node.name.to_string()).unwrap_or_default();
        [self.cause.to_owned(), self.nodes.len().to_string(), cost, example]
    }
}

impl fmt::Display for KeptNodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |groups: &[Group]| counted(groups.iter().map(|group| group.nodes.len()).sum(), "node");
        if !self.blocked.is_empty() {
            let nodes = count(&self.blocked);
            writeln!(
                f,
                "\nRepacking may not remove {nodes}. `dovetail explain node NAME` says what would free one.\n"
            )?;
            writeln!(
                f,
                "{}",
                table(["CAUSE", ">NODES", ">$/MONTH", "SUCH AS"], self.blocked.iter().map(Group::cells))
            )?;
            // Nobody has marked these pods, so their owners may not know that they keep a node.
            examples(&self.blocked).filter(|node| node.is_for_workload).try_for_each(|node| write!(f, "\n{node}"))?;
        }
        if self.staying.is_empty() {
            return Ok(());
        }
        writeln!(f, "\nNothing protects {}, but no move is possible.\n", count(&self.staying))?;
        let rows = self.staying.iter().map(|group| {
            let [cause, nodes, cost, example] = group.cells();
            let saving = group.blocked_saving_per_hour.map(|saving| Price::from_dollars(saving).per_month());
            [cause, nodes, cost, saving.map_or("-".to_owned(), |saving| format!("{saving:.2}")), example]
        });
        writeln!(f, "{}", table(["CAUSE", ">NODES", ">$/MONTH", ">WOULD SAVE", "SUCH AS"], rows))?;
        examples(&self.staying).try_for_each(|node| write!(f, "\n{node}"))
    }
}

/// The most expensive node of each cause.
fn examples(groups: &[Group]) -> impl Iterator<Item = &KeptNode> {
    groups.iter().filter_map(|group| group.nodes.first())
}

impl fmt::Display for KeptNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Node {} stays: {}.", self.name, self.reason)?;
        self.remedy.iter().try_for_each(|remedy| writeln!(f, "  to free it: {remedy}"))
    }
}
