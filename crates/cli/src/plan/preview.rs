//! `dovetail plan --apply`: a plan for the cluster as some files would leave it.

use std::fmt;
use std::time::Duration;

use dovetail_model::{Name, Price, counted};
use dovetail_offline::preview::{Consolidation, ForecastRun, Preview};
use dovetail_planner::Move;
use serde::Serialize;

use super::changes::{Change, Changes};
use super::fleet::Fleet;
use super::names::machine_name;
use super::replacing::Replacements;
use super::report::Report;
use super::special_pods::SpecialPods;

#[derive(Debug, Serialize)]
pub(super) struct PreviewReport<'a> {
    preview: Summary<'a>,
    #[serde(flatten)]
    plan: Report<'a>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary<'a> {
    would_roll: bool,
    nodes_going: usize,
    nodes_held: usize,
    no_longer_outdated: Vec<Name>,
    changes: Changes<'a>,
    /// `None` unless a schedule holds replacements back.
    once_open: Option<OnceOpen>,
    /// `None` if the edits cannot change what consolidation does.
    repacking: Option<Repacking>,
}

/// The replacements as they will be when every window is open.
#[derive(Debug, Serialize)]
struct OnceOpen {
    replacements: Replacements,
    afterwards: Fleet,
    #[serde(flatten)]
    special_pods: SpecialPods,
}

/// What consolidation would go on to do, which is not part of the preview's plan.
#[derive(Debug, Serialize)]
struct Repacking {
    without: Moves,
    with: Moves,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Moves {
    nodes: usize,
    evictions: usize,
    saving_per_month: f64,
}

impl<'a> PreviewReport<'a> {
    pub(super) fn new(preview: &'a Preview, solve_time: Duration) -> Self {
        let Preview { unedited, input, run, impact, .. } = preview;
        Self { preview: Summary::new(preview), plan: Report::new(input, run, Some((unedited, impact)), solve_time) }
    }
}

impl<'a> Summary<'a> {
    fn new(preview: &'a Preview) -> Self {
        let Preview { input, edits, impact, consolidation, .. } = preview;
        Self {
            would_roll: preview.would_roll(),
            nodes_going: impact.going,
            nodes_held: impact.held,
            no_longer_outdated: impact.no_longer_outdated.iter().map(|id| machine_name(input.cluster(), id)).collect(),
            changes: Changes::new(edits),
            once_open: preview.once_open.as_ref().map(|run| OnceOpen::new(preview, run)),
            repacking: consolidation.as_ref().map(Repacking::new),
        }
    }

    fn write_verdict(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (going, held) = (counted(self.nodes_going, "node"), self.nodes_held);
        match (self.nodes_going, held) {
            (0, 0) if self.would_roll => writeln!(f, "Applying this MAY REPLACE nodes."),
            (0, 0) => writeln!(f, "Applying this would replace no node."),
            (0, _) => writeln!(f, "Applying this would replace {}, once no longer held.", counted(held, "node")),
            (_, 0) => writeln!(f, "Applying this would replace or remove {going}."),
            _ => writeln!(f, "Applying this would replace or remove {going}, and {held} more once no longer held."),
        }?;
        for Change { object, new, unknown_effect, nodes_at_stake, .. } in &self.changes.0 {
            let nodes = counted(*nodes_at_stake, "node");
            let cause = match unknown_effect {
                [] => continue,
                _ if *new => format!("The input has no {object} to compare with"),
                fields => format!("Only AWS can tell what {} of {object} would select", fields.join(" and ")),
            };
            writeln!(f, "{cause}. Up to {nodes} may be replaced for that, which the figures below leave out.")?;
        }
        if !self.no_longer_outdated.is_empty() {
            writeln!(f, "{} would no longer be outdated.", counted(self.no_longer_outdated.len(), "node"))?;
        }
        Ok(())
    }
}

impl OnceOpen {
    fn new(Preview { unedited, input, impact, .. }: &Preview, run: &ForecastRun) -> Self {
        let plan = Report::new(input, run, Some((unedited, impact)), Duration::ZERO);
        Self {
            replacements: plan.replacing.replacements,
            afterwards: plan.fleets.afterwards,
            special_pods: plan.special_pods,
        }
    }
}

impl Repacking {
    fn new(Consolidation { without, with }: &Consolidation) -> Self {
        let [without, with] = [without, with].map(|moves| Moves {
            nodes: moves.iter().map(|each| each.sources.len()).sum(),
            evictions: moves.iter().map(|each| each.plan.placements.len()).sum(),
            saving_per_month: moves.iter().map(Move::saving).sum::<Price>().per_month(),
        });
        Self { without, with }
    }
}

impl fmt::Display for PreviewReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { changes, once_open, repacking, .. } = &self.preview;
        write!(f, "This is a preview. Nothing has been applied.\n\n{changes}")?;
        self.preview.write_verdict(f)?;
        write!(f, "\n{}{}{}", self.plan.fleets, self.plan.moves_under_way, self.plan.replacing)?;
        match once_open {
            Some(once_open) => write!(f, "{once_open}")?,
            None => write!(f, "{}", self.plan.special_pods)?,
        }
        self.plan.write_pending(f, true)?;
        if let Some(Repacking { without, with }) = repacking.as_ref().filter(|it| it.with != it.without) {
            writeln!(f, "\nApart from that, repacking would {with}.\nWithout the files, it would {without}.")?;
        }
        Ok(())
    }
}

impl fmt::Display for OnceOpen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fleet { nodes, cost_per_hour, cost_per_month, .. } = self.afterwards;
        writeln!(f, "\nOnce no schedule holds it back, replacing {}.", self.replacements)?;
        let nodes = counted(nodes, "node");
        writeln!(f, "The fleet then has {nodes}, at ${cost_per_hour:.4} an hour or ${cost_per_month:.2} a month.")?;
        write!(f, "{}", self.special_pods)
    }
}

impl fmt::Display for Moves {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nodes == 0 {
            return f.write_str("remove no node");
        }
        let (nodes, evictions) = (counted(self.nodes, "node"), counted(self.evictions, "eviction"));
        write!(f, "remove {nodes} and save ${:.2} a month, for {evictions}", self.saving_per_month)
    }
}
