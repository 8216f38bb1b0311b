//! `dovetail plan --apply`: a plan for the cluster as some files would leave it.

use std::fmt;
use std::time::Duration;

use dovetail_model::{Name, Price, counted};
use dovetail_offline::preview::{Consolidation, Preview};
use dovetail_planner::Move;
use dovetail_state::Edit;
use serde::Serialize;

use super::report::{Report, machine_name};
use super::table::{MAX_ROWS, write_remainder};
use crate::output::table;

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
    changes: Vec<Change<'a>>,
    /// `None` if the edits cannot change what consolidation does.
    repacking: Option<Repacking>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Change<'a> {
    object: &'a str,
    new: bool,
    fields: &'a [String],
    note: Option<&'a str>,
    unknown_effect: &'a [String],
    nodes_at_stake: usize,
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
        let change = |edit: &'a Edit| Change {
            object: &edit.object,
            new: edit.is_new,
            fields: &edit.fields,
            note: edit.note.as_deref(),
            unknown_effect: &edit.unknown_effect,
            nodes_at_stake: edit.nodes_at_stake,
        };
        let mut changes: Vec<_> = edits.iter().map(change).collect();
        changes.sort_by_key(|change| !change.new && change.fields.is_empty());
        Self {
            would_roll: preview.would_roll(),
            nodes_going: impact.going,
            nodes_held: impact.held,
            no_longer_outdated: impact.no_longer_outdated.iter().map(|id| machine_name(input.cluster(), id)).collect(),
            changes,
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
        for Change { object, new, unknown_effect, nodes_at_stake, .. } in &self.changes {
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
        let Summary { changes, repacking, .. } = &self.preview;
        writeln!(f, "This is a preview. Nothing has been applied.\n")?;
        if !changes.is_empty() {
            let rows = changes.iter().take(MAX_ROWS).map(|change| [change.object.to_owned(), change.to_string()]);
            writeln!(f, "{}", table(["OBJECT", "CHANGE"], rows))?;
            write_remainder(f, changes.len())?;
            writeln!(f)?;
        }
        self.preview.write_verdict(f)?;
        write!(f, "\n{}{}{}", self.plan.fleets, self.plan.moves_under_way, self.plan.replacing)?;
        self.plan.write_pending(f, true)?;
        if let Some(Repacking { without, with }) = repacking.as_ref().filter(|it| it.with != it.without) {
            writeln!(f, "\nApart from that, repacking would {with}.\nWithout the files, it would {without}.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.new { "new".into() } else { self.fields.join(", ") };
        match (what.as_str(), self.note) {
            ("", None) => f.write_str("none"),
            (only, None) | ("", Some(only)) => f.write_str(only),
            (what, Some(note)) => write!(f, "{what}; {note}"),
        }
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
