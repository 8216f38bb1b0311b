//! `dovetail explain pod`

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use dovetail_model::{
    Cluster, FilterFailure, MachineId, Name, Phase, Plan, Pod, PoolVerdict, Resources, Target, Timestamp,
    UnschedulableReason, counted,
};
use dovetail_planner::{Options, RecordedMove, recorded_moves};
use dovetail_solver::{machine_verdicts, pool_types, pool_verdicts};
use serde::Serialize;

use super::floor::Floor;
use crate::forecast_settings::ForecastSettings;
use crate::output::{percent, quantities, table};
use crate::plan::names::{PodName, machine_name};
use crate::plan::targets::NewNode;
use crate::plan::under_way::MoveUnderWay;
use crate::plan::unplaced::{Obstacle, obstacles};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    pod: PodName<'a>,
    #[serde(serialize_with = "quantities")]
    requests: &'a Resources,
    #[serde(flatten)]
    outcome: Outcome<'a>,
    /// The move that removes the pod's node.
    move_under_way: Option<MoveUnderWay>,
    on_demand_floor: Option<Floor>,
    /// Why existing nodes refuse the pod.
    existing_nodes: Vec<RefusingNodes>,
    pools: Vec<PoolFilters>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "outcome", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Outcome<'a> {
    Bound { node: &'a str },
    ExistingNode { node: Name },
    NewNode { new_node: Box<NewNode<'a>>, fallbacks: Vec<Fallback<'a>>, passed_over: Option<Fallback<'a>> },
    Unplaced { reason: String, causes: Vec<Obstacle> },
    NeedsNoNode { reason: String },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Fallback<'a> {
    instance_type: &'a str,
    price_per_hour: f64,
}

#[derive(Debug, Serialize)]
struct RefusingNodes {
    nodes: usize,
    rule: String,
}

/// How many of a pool's offerings each of the pod's rules removes.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct PoolFilters {
    pool: Name,
    offerings: usize,
    cuts: Vec<FilterStep>,
    remaining: usize,
    /// The rule that removed the last offering.
    decisive_rule: Option<String>,
    remedy: Option<String>,
}

#[derive(Debug, Serialize)]
struct FilterStep {
    rule: String,
    removed: usize,
}

/// The plan for all that is pending, since other pods decide what is bought for this one.
pub(super) fn plan_with(cluster: &Cluster, pod: &Arc<Pod>, settings: &ForecastSettings, now: Timestamp) -> Plan {
    if cluster.awaits_node(pod) { settings.forecast(cluster, now).pending } else { Plan::default() }
}

fn sources(recorded: &RecordedMove) -> impl Iterator<Item = MachineId> {
    recorded.sources.iter().cloned().map(MachineId::Claim)
}

fn planned_claim(cluster: &Cluster, pod: &Pod) -> Option<MachineId> {
    let mut staying = cluster.machines().filter(|machine| !machine.is_deleting());
    let lists_pod = |claim| cluster.planned_pods(claim).any(|planned| planned.id == pod.id);
    staying.find(|machine| machine.claim.is_some_and(lists_pod)).map(|machine| machine.id())
}

impl<'a> Report<'a> {
    pub(super) fn new(cluster: &'a Cluster, pod: &'a Arc<Pod>, plan: &'a Plan, options: &Options) -> Self {
        let reason = plan.unplaced.iter().find(|group| group.pods.contains(pod)).map(|group| &group.reason);
        let outcome = match reason {
            Some(reason) => Outcome::Unplaced { reason: reason.to_string(), causes: obstacles(reason) },
            None => Outcome::of(cluster, pod, plan, options),
        };
        let needs_new_node = matches!(outcome, Outcome::NewNode { .. } | Outcome::Unplaced { .. });
        let pools = match reason {
            // These verdicts allow for what the rest of the plan has used up.
            Some(UnschedulableReason::Pools(verdicts)) => verdicts.iter().map(PoolFilters::new).collect(),
            None if needs_new_node => pool_verdicts(cluster, pod, options).iter().map(PoolFilters::new).collect(),
            _ => Vec::new(),
        };
        let moves = recorded_moves(cluster);
        let host = pod.node.as_ref().filter(|_| matches!(outcome, Outcome::Bound { .. }));
        let host = host.and_then(|node| cluster.machine(&MachineId::Node(node.clone()))).map(|machine| machine.id());
        let removes_host = |recorded: &&RecordedMove| sources(recorded).any(|id| Some(id) == host);
        let move_under_way = moves.iter().find(removes_host).map(|recorded| MoveUnderWay::new(cluster, recorded));
        let existing_nodes = if needs_new_node { refusing_nodes(cluster, pod, &moves) } else { Vec::new() };
        Self {
            pod: PodName(&pod.id),
            requests: &pod.needs.requests,
            outcome,
            move_under_way,
            on_demand_floor: Floor::of(cluster, pod),
            existing_nodes,
            pools,
        }
    }
}

impl<'a> Outcome<'a> {
    fn of(cluster: &'a Cluster, pod: &'a Pod, plan: &'a Plan, options: &Options) -> Self {
        let placed = plan.placements.iter().find(|placement| placement.pod.id == pod.id);
        let planned = || planned_claim(cluster, pod).map(Target::Existing);
        match (placed.map(|placement| placement.target.clone()).or_else(planned), &pod.node) {
            (Some(Target::New(index)), _) => Self::NewNode {
                new_node: Box::new(NewNode::new(plan, index, &plan.pods_by_new_node()[index])),
                fallbacks: fallbacks(cluster, &plan.new_nodes[index]),
                passed_over: passed_over(cluster, &plan.new_nodes[index], options),
            },
            (Some(Target::Existing(id)), _) => Self::ExistingNode { node: machine_name(cluster, &id) },
            (None, Some(node)) if pod.phase != Phase::Finished => Self::Bound { node },
            (None, _) => Self::NeedsNoNode { reason: why_no_node(pod) },
        }
    }
}

fn why_no_node(pod: &Pod) -> String {
    match &pod.nominated_node {
        _ if pod.phase == Phase::Finished => "it has finished".to_owned(),
        _ if pod.deleting.is_some() => "it is being deleted".to_owned(),
        _ if !pod.is_movable() => "it belongs to one node, as the pod of a DaemonSet or a static pod".to_owned(),
        Some(node) => format!("kube-scheduler is making room for it on node {node}"),
        None => "it has a scheduling gate, or kube-scheduler has yet to find it unschedulable".to_owned(),
    }
}

fn fallbacks<'a>(cluster: &Cluster, node: &'a dovetail_model::NewNode) -> Vec<Fallback<'a>> {
    let fallbacks = node.instance_types.iter().skip(1).filter_map(|name| {
        let offerings = &cluster.catalogs.get(&node.pool)?.instance_type(name)?.offerings;
        let offering = offerings.iter().find(|offering| offering.labels == node.market)?;
        Some(Fallback { instance_type: name, price_per_hour: offering.price.per_hour() })
    });
    fallbacks.collect()
}

/// The cheapest metal or accelerated type of the pool that is as large as the node needs, if it costs less.
fn passed_over<'a>(cluster: &'a Cluster, node: &dovetail_model::NewNode, options: &Options) -> Option<Fallback<'a>> {
    let types = pool_types(cluster, cluster.pools.get(&node.pool)?, options);
    let chosen = types.iter().find(|each| node.instance_types.first() == Some(&each.name))?;
    let large_enough = types.iter().filter(|each| node.requests.exceeds(&each.allocatable).is_none());
    let priced = large_enough.filter(|each| each.is_last_resort && !chosen.is_last_resort).filter_map(|each| {
        let offering = each.offerings.iter().find(|offering| offering.available && offering.labels == node.market)?;
        Some((offering.price, &each.name))
    });
    let (price, instance_type) = priced.min().filter(|(price, _)| *price < node.price)?;
    Some(Fallback { instance_type, price_per_hour: price.per_hour() })
}

/// Nodes that are short of one resource share one row, which shows the most that any of them has free.
fn refusing_nodes(cluster: &Cluster, pod: &Arc<Pod>, moves: &[RecordedMove]) -> Vec<RefusingNodes> {
    let being_removed: BTreeSet<_> = moves.iter().flat_map(sources).collect();
    let verdicts = machine_verdicts(cluster, pod).unwrap_or_default();
    let mut most_free: BTreeMap<Name, i64> = BTreeMap::new();
    for (_, failure) in &verdicts {
        if let Some(FilterFailure::Resources { resource, free, .. }) = failure {
            let most = most_free.entry(resource.clone()).or_default();
            *most = (*most).max(*free);
        }
    }
    let mut nodes: BTreeMap<String, usize> = BTreeMap::new();
    for (id, mut failure) in verdicts {
        if let Some(FilterFailure::Resources { resource, free, .. }) = &mut failure {
            *free = most_free[resource];
        }
        let passed_over = || match being_removed.contains(&id) {
            true => "a move under way removes it".to_owned(),
            false => "it would fit, but the plan has other pods or a preference to serve".to_owned(),
        };
        *nodes.entry(failure.map_or_else(passed_over, |failure| failure.to_string())).or_default() += 1;
    }
    nodes.into_iter().map(|(rule, nodes)| RefusingNodes { nodes, rule }).collect()
}

impl PoolFilters {
    fn new(verdict: &PoolVerdict) -> Self {
        let rule = |failure: &FilterFailure| match failure {
            // `free` is that of the largest type, which is still left, so it does not describe the types removed.
            FilterFailure::Resources { resource, asked, free } if asked <= free => {
                match dovetail_model::device::devices_of(resource) {
                    Some(devices) => format!("too few {devices}"),
                    None => format!("too little {resource} for the pod"),
                }
            }
            _ => failure.to_string(),
        };
        Self {
            pool: verdict.pool.clone(),
            offerings: verdict.offerings,
            cuts: verdict
                .cuts
                .iter()
                .map(|cut| FilterStep { rule: rule(&cut.refusal), removed: cut.removed })
                .collect(),
            remaining: verdict.remaining(),
            decisive_rule: verdict.decisive().map(FilterFailure::to_string),
            remedy: verdict.decisive().map(FilterFailure::remedy),
        }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pod {} ", self.pod.0)?;
        match &self.outcome {
            Outcome::Bound { node } => match &self.move_under_way {
                Some(under_way) => {
                    write!(f, "is bound to node {node}, which a move under way removes.\n\n{under_way}")?
                }
                None => writeln!(f, "is bound to node {node}.")?,
            },
            Outcome::ExistingNode { node } => {
                writeln!(f, "goes to {node}, which has room for it: nothing is launched.")?
            }
            Outcome::NewNode { new_node, fallbacks, passed_over } => {
                write_new_node(f, new_node, fallbacks)?;
                if let Some(name) = new_node.commitment {
                    writeln!(f, "It uses commitment {name}, which is paid for already.")?;
                }
                if let Some(Fallback { instance_type, price_per_hour }) = passed_over {
                    let rule = "metal and accelerated types are bought only if no other type will do";
                    writeln!(f, "{instance_type} costs ${price_per_hour:.4} an hour, but {rule}.")?;
                }
            }
            Outcome::NeedsNoNode { reason } => writeln!(f, "launches nothing: {reason}.")?,
            Outcome::Unplaced { causes, .. } => {
                writeln!(f, "cannot be placed.")?;
                causes.iter().try_for_each(|cause| write!(f, "{cause}"))?;
            }
        }
        writeln!(f, "\nIt asks for {}.", self.requests.without_devices())?;
        for (resource, count) in self.requests.iter() {
            dovetail_model::device::devices_of(resource)
                .iter()
                .try_for_each(|it| writeln!(f, "It takes {count} of the {it}."))?;
        }
        self.on_demand_floor.iter().try_for_each(|floor| writeln!(f, "The annotation {floor}."))?;
        if !self.existing_nodes.is_empty() {
            let rows = self.existing_nodes.iter().map(|each| [each.nodes.to_string(), each.rule.clone()]);
            writeln!(f, "\nExisting nodes\n{}", table([">NODES", "WHY NOT"], rows))?;
        }
        self.pools.iter().try_for_each(|filters| write!(f, "\n{filters}"))
    }
}

fn write_new_node(f: &mut fmt::Formatter<'_>, node: &NewNode<'_>, fallbacks: &[Fallback<'_>]) -> fmt::Result {
    const SHOWN: usize = 5;
    let NewNode { pool, instance_type, zone, capacity_type, price_per_hour, requests, allocatable, .. } = node;
    writeln!(
        f,
        "goes to a new {instance_type} of pool {pool}: {capacity_type} in {zone}, ${price_per_hour:.4} an hour.\n"
    )?;
    let (cpu, memory) = (percent(requests.cpu, allocatable.cpu), percent(requests.memory, allocatable.memory));
    let pods = counted(node.pods.len(), "pod");
    writeln!(f, "With its daemons, the {pods} planned there take {cpu} of its CPU and {memory} of its memory.")?;
    if fallbacks.is_empty() {
        return writeln!(f, "No other type can stand in for it.");
    }
    writeln!(f, "It is the cheapest of the {} that the launch may use:", counted(fallbacks.len() + 1, "type"))?;
    for Fallback { instance_type, price_per_hour } in fallbacks.iter().take(SHOWN) {
        writeln!(f, "  {instance_type} costs ${price_per_hour:.4} an hour")?;
    }
    if fallbacks.len() > SHOWN { writeln!(f, "  and {} more", fallbacks.len() - SHOWN) } else { Ok(()) }
}

impl fmt::Display for PoolFilters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Pool {}: {} of {} would do", self.pool, self.remaining, counted(self.offerings, "offering"))?;
        let rows = self.cuts.iter().scan(self.offerings, |left, cut| {
            *left -= cut.removed;
            Some([cut.removed.to_string(), left.to_string(), cut.rule.clone()])
        });
        if self.cuts.is_empty() { Ok(()) } else { writeln!(f, "{}", table([">REMOVED", ">LEFT", "RULE"], rows)) }
    }
}
