//! The part of a plan that concerns consolidation.

use std::fmt;

use dovetail_model::{Cluster, Name, Price, Timestamp, counted};
use dovetail_offline::preview::ForecastRun;
use dovetail_planner::LaterSaving;
use serde::Serialize;

use super::names::{machine_name, some_names};
use super::table::{MAX_ROWS, write_remainder};
use super::targets::{NewNode, launches};
use crate::output::table;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Repacking {
    saving_per_hour: f64,
    saving_per_month: f64,
    moves: Vec<Move>,
    /// What more will be saved if the waste lasts.
    later_saving: Option<Later>,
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

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Later {
    saving_per_hour: f64,
    saving_per_month: f64,
    evictions: usize,
    due_by: Timestamp,
}

impl Repacking {
    /// `new_nodes` are those of the moves, in their order.
    pub(super) fn new(
        cluster: &Cluster,
        ForecastRun { forecast, disruptions }: &ForecastRun,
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
        let later_saving = forecast.later_saving(disruptions).map(|LaterSaving { saving, evictions, by }| Later {
            saving_per_hour: saving.per_hour(),
            saving_per_month: saving.per_month(),
            evictions,
            due_by: by,
        });
        Self {
            saving_per_hour: saving.per_hour(),
            saving_per_month: saving.per_month(),
            moves,
            later_saving,
            waves,
            today,
        }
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
        some_names(&self.removed_nodes)
    }
}

impl fmt::Display for Repacking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_moves(f)?;
        let Some(Later { saving_per_month: month, evictions, due_by, .. }) = &self.later_saving else { return Ok(()) };
        let evictions = counted(*evictions, "eviction");
        writeln!(f, "\nIf the load stays, another ${month:.2} a month comes due by {due_by}, for {evictions}.")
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
}
