//! The managed nodes before and after a plan, and those that it removes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use dovetail_model::Cause;
use dovetail_model::{Cluster, LabelSource, Machine, Name, Plan, Price, Timestamp, Usage, counted, keys};
use dovetail_offline::preview::ForecastRun;
use dovetail_planner::price_of;
use serde::Serialize;

use super::names::{PodName, machine_name};
use super::special_pods::SpecialPods;
use crate::output::table;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Fleets<'a> {
    pub(super) today: Fleet,
    pub(super) afterwards: Fleet,
    removed_nodes: Vec<RemovedNode<'a>>,
    evictions: usize,
    /// The steps that lead from today's fleet to the later one, in words.
    #[serde(skip)]
    steps: String,
}

/// Managed nodes that are not being deleted.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Fleet {
    pub(super) nodes: usize,
    /// Nodes with no known price count as costing nothing.
    unpriced_nodes: usize,
    pub(super) cost_per_hour: f64,
    pub(super) cost_per_month: f64,
    list_cost_per_hour: f64,
    pub(super) effective_cost_per_hour: f64,
    unused_commitment_per_hour: f64,
    /// By commitment, from 0 to 1.
    commitments_used: BTreeMap<Name, f64>,
    #[serde(skip)]
    pub(super) has_policy: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct RemovedNode<'a> {
    name: Name,
    pool: Option<&'a Name>,
    instance_type: Option<Name>,
    price_per_hour: Option<f64>,
    reason: &'static str,
    #[serde(skip)]
    is_surplus: bool,
    /// The ID of the move, if the node is a source of one that has begun.
    move_under_way: Option<&'a Name>,
    pods: Vec<PodName<'a>>,
}

impl<'a> Fleets<'a> {
    /// `before` is the cluster without the edits of a preview, which may change prices.
    pub(super) fn new(
        before: Option<&Cluster>,
        cluster: &'a Cluster,
        ForecastRun { forecast, disruptions }: &'a ForecastRun,
        plans: &[&Plan],
        special_pods: &SpecialPods,
    ) -> Self {
        let earlier = before.unwrap_or(cluster);
        let price = |machine: &Machine<'_>| price_of(cluster, machine).or_else(|| price_of(earlier, machine));
        let removals: Vec<_> = forecast.removals(cluster, disruptions).collect();
        let removed: BTreeSet<_> = removals.iter().map(|(machine, _)| machine.id()).collect();
        let staying = managed(cluster).filter(|machine| !removed.contains(&machine.id()));
        let launched = plans.iter().flat_map(|plan| &plan.new_nodes).map(|node| cluster.usage_of_new(node));
        let usage = |machine: Machine<'_>| cluster.usage_of(&machine).or_else(|| earlier.usage_of(&machine));
        let under_way = forecast.moves_under_way().iter();
        let move_of: BTreeMap<_, _> =
            under_way.flat_map(|each| each.sources.iter().map(|claim| (claim, &each.record.id))).collect();
        let move_of = |machine: &Machine<'_>| move_of.get(&machine.claim?.meta.name).copied();
        let mut removed_nodes: Vec<_> = removals
            .iter()
            .map(|(machine, why)| RemovedNode::new(cluster, machine, price(machine), *why, move_of(machine)))
            .collect();
        let awaited: BTreeSet<_> = special_pods.awaited().collect();
        removed_nodes.iter_mut().for_each(|node| node.pods.retain(|pod| !awaited.contains(pod.0)));
        let steps = [
            (!forecast.surplus.is_empty(), "scaling"),
            (!forecast.pending.new_nodes.is_empty(), "launching"),
            (!forecast.moves_under_way().is_empty(), "moves under way"),
            (disruptions.replacements.iter().any(|each| each.cause.replaces()), "replacing"),
            (disruptions.displacements().next().is_some(), "making room"),
        ];
        let steps: Vec<_> = steps.into_iter().filter_map(|(applies, step)| applies.then_some(step)).collect();
        let displaced = disruptions.displacements().map(|each| each.plan.placements.len());
        Self {
            today: Fleet::of(managed(earlier).map(|it| earlier.usage_of(&it)), earlier, forecast.now()),
            afterwards: Fleet::of(staying.map(usage).chain(launched), cluster, forecast.now()),
            evictions: removed_nodes.iter().map(|node| node.pods.len()).chain(displaced).sum(),
            removed_nodes,
            steps: match before {
                Some(_) => "applying".into(),
                None if steps.is_empty() => "repacking".into(),
                None => format!("{} and repacking", steps.join(", ")),
            },
        }
    }
}

fn managed(cluster: &Cluster) -> impl Iterator<Item = Machine<'_>> {
    cluster.machines().filter(|machine| machine.claim.is_some() && !machine.is_deleting())
}

impl Fleet {
    fn of(nodes: impl Iterator<Item = Option<Usage>>, cluster: &Cluster, now: Timestamp) -> Self {
        let nodes: Vec<_> = nodes.collect();
        let priced: Vec<_> = nodes.iter().flatten().cloned().collect();
        let (cost, pricing) = (priced.iter().map(|usage| usage.price).sum::<Price>(), &cluster.pricing);
        let bill = pricing.bill_beside(&priced, &cluster.usage_of_others(), now);
        Self {
            nodes: nodes.len(),
            unpriced_nodes: nodes.len() - priced.len(),
            cost_per_hour: cost.per_hour(),
            cost_per_month: cost.per_month(),
            list_cost_per_hour: bill.list.per_hour(),
            effective_cost_per_hour: bill.effective.per_hour(),
            unused_commitment_per_hour: bill.unused.per_hour(),
            commitments_used: bill.use_by_name().into_iter().map(|(name, used)| (name.clone(), used)).collect(),
            has_policy: !pricing.policies.is_empty(),
        }
    }

    /// In words.
    pub(super) fn bill(&self) -> String {
        let monthly = |per_hour| Price::from_dollars(per_hour).per_month();
        let mut text = format!("${:.2} a month", monthly(self.effective_cost_per_hour));
        if self.list_cost_per_hour != self.effective_cost_per_hour {
            text += &format!(", against ${:.2} at list cost", monthly(self.list_cost_per_hour));
        }
        if self.unused_commitment_per_hour > 0.0 {
            text += &format!(", with ${:.2} of unused commitment", monthly(self.unused_commitment_per_hour));
        }
        text
    }
}

impl<'a> RemovedNode<'a> {
    fn new(
        cluster: &'a Cluster,
        machine: &Machine<'a>,
        price: Option<Price>,
        why: Cause,
        move_under_way: Option<&'a Name>,
    ) -> Self {
        let pods = machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node));
        Self {
            name: machine_name(cluster, &machine.id()),
            pool: machine.pool(),
            instance_type: machine.label(keys::INSTANCE_TYPE).map(Name::from),
            price_per_hour: price.map(Price::per_hour),
            reason: why.as_str(),
            move_under_way,
            is_surplus: why == Cause::Overprovisioned,
            pods: pods.filter(|pod| pod.is_movable()).map(|pod| PodName(&pod.id)).collect(),
        }
    }
}

impl fmt::Display for Fleets<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |name: String, fleet: &Fleet| {
            let Fleet { nodes, cost_per_hour, cost_per_month, .. } = fleet;
            [name, nodes.to_string(), format!("{cost_per_hour:.4}"), format!("{cost_per_month:.2}")]
        };
        let rows = [row("today".into(), &self.today), row(format!("after {}", self.steps), &self.afterwards)];
        writeln!(f, "{}", table(["FLEET", ">NODES", ">$/HOUR", ">$/MONTH"], rows))?;
        if [&self.today, &self.afterwards].iter().any(|it| it.effective_cost_per_hour != it.cost_per_hour) {
            writeln!(f, "\nThose are the instances' prices. The whole bill is {}.", self.today.bill())?;
            writeln!(f, "Afterwards it is {}.", self.afterwards.bill())?;
        }
        if self.today.unpriced_nodes > 0 {
            let nodes = counted(self.today.unpriced_nodes, "node");
            writeln!(f, "\nThe costs leave out {nodes} whose price is not known. --instance-types gives prices.")?;
        }
        let surplus = self.removed_nodes.iter().filter(|node| node.is_surplus);
        if let surplus @ [first, ..] = &surplus.collect::<Vec<_>>()[..] {
            let nodes = counted(surplus.len(), "node");
            let evictions = counted(surplus.iter().map(|node| node.pods.len()).sum(), "eviction");
            writeln!(f, "\nStatic pools lose {nodes} beyond their replicas, such as {}, for {evictions}.", first.name)?;
        }
        Ok(())
    }
}
