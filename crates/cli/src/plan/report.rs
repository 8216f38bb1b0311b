//! A plan as it is shown. The JSON is these structs, and the table is drawn from them.

use std::collections::BTreeMap;
use std::time::Duration;

use dovetail_model::{Cluster, Name, Price};
use dovetail_offline::input::Input;
use dovetail_offline::preview::{ForecastRun, Impact};
use serde::Serialize;

use super::fleet::Fleets;
use super::kept::KeptNodes;
use super::names::PodName;
use super::repacking::Repacking;
use super::replacing::Replacing;
use super::special_pods::SpecialPods;
use super::targets::{ExistingNode, NewNode, existing_nodes};
use super::under_way::MovesUnderWay;
use super::unplaced::{Unplaced, unplaced};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    /// The nodes for static pools and pending pods come first, then replacements, then the nodes of consolidation.
    new_nodes: Vec<NewNode<'a>>,
    existing_nodes: Vec<ExistingNode<'a>>,
    #[serde(skip)]
    nodes_for_pending: usize,
    /// The existing nodes that pending pods go to, leaving out evicted pods.
    #[serde(skip)]
    pub(super) hosts_of_pending: Vec<ExistingNode<'a>>,
    pub(super) unplaced: Vec<Unplaced<'a>>,
    /// Pods with no node that need none from this plan.
    pub(super) waiting: Vec<PodName<'a>>,
    cost_per_hour: f64,
    cost_per_month: f64,
    #[serde(flatten)]
    pub(super) fleets: Fleets<'a>,
    pub(super) moves_under_way: MovesUnderWay,
    waves: usize,
    #[serde(flatten)]
    pub(super) replacing: Replacing,
    #[serde(flatten)]
    pub(super) repacking: Repacking,
    #[serde(flatten)]
    pub(super) kept: KeptNodes,
    #[serde(flatten)]
    pub(super) special_pods: SpecialPods,
    /// By static pool, why it stays short of its replicas.
    pub(super) shortfalls: &'a BTreeMap<Name, String>,
    #[serde(skip)]
    pub(super) launches_replicas: bool,
    #[serde(skip)]
    pub(super) leaves_objects_out: bool,
    warnings: &'a [String],
    solve_seconds: f64,
}

impl<'a> Report<'a> {
    /// `preview` is the cluster without the edits, and what they cause.
    pub(super) fn new(
        input: &'a Input,
        run @ ForecastRun { forecast, disruptions }: &'a ForecastRun,
        preview: Option<(&Cluster, &Impact)>,
        solve_time: Duration,
    ) -> Self {
        let (cluster, pending) = (input.cluster(), &forecast.pending);
        let moves =
            disruptions.replacements.iter().flat_map(|replacement| &replacement.moves).chain(&disruptions.moves);
        let plans: Vec<_> = std::iter::once(pending).chain(moves.map(|each| &each.plan)).collect();
        let (new_nodes, nodes_for_pending) = (NewNode::all(plans.iter().copied()), pending.new_nodes.len());
        let of_moves = new_nodes.len() - disruptions.moves.iter().map(|each| each.plan.new_nodes.len()).sum::<usize>();
        let waiting = cluster.unbound_pods().filter(|pod| cluster.awaits_node(pod) && !cluster.is_provisionable(pod));
        let price: Price = plans.iter().map(|plan| plan.price()).sum();

        let removals = forecast.removals(cluster, disruptions).map(|(machine, cause)| (machine.id(), cause));
        let special_pods = SpecialPods::new(cluster, forecast, removals);
        let fleets = Fleets::new(preview.map(|(before, _)| before), cluster, run, &plans, &special_pods);
        let replacing = Replacing::new(cluster, forecast, disruptions, preview.map(|(_, impact)| &impact.caused));
        let (waves, today) = (forecast.rounds(&disruptions.moves), fleets.today.effective_cost_per_hour);
        let is_static = |pool| cluster.pools.get(pool).is_some_and(|pool| pool.replicas.is_some());
        Self {
            repacking: Repacking::new(cluster, run, &new_nodes[of_moves..], waves, today),
            waves: waves + replacing.replacements.waves,
            kept: KeptNodes::new(cluster, run),
            moves_under_way: MovesUnderWay::new(cluster, forecast.moves_under_way()),
            special_pods,
            fleets,
            replacing,
            shortfalls: &forecast.shortfalls,
            launches_replicas: pending.new_nodes.iter().any(|node| is_static(&node.pool)),
            new_nodes,
            existing_nodes: existing_nodes(cluster, plans),
            nodes_for_pending,
            hosts_of_pending: existing_nodes(cluster, [pending]),
            unplaced: unplaced(cluster, pending),
            waiting: waiting.map(|pod| PodName(&pod.id)).collect(),
            cost_per_hour: price.per_hour(),
            cost_per_month: price.per_month(),
            leaves_objects_out: !input.inventory().left_out.is_empty(),
            warnings: input.warnings(),
            solve_seconds: solve_time.as_secs_f64(),
        }
    }

    pub(super) fn nodes_for_pending(&self) -> &[NewNode<'a>] {
        &self.new_nodes[..self.nodes_for_pending]
    }
}
