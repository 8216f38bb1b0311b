//! The moves that a controller has begun, as `plan` and `explain` show them.

use std::fmt;

use dovetail_model::{Cluster, MachineId, Name, counted};
use dovetail_planner::{MovePhase, RecordedMove};
use serde::Serialize;

use super::names::{machine_name, some_names};
use super::table::{MAX_ROWS, write_remainder};
use crate::output::table;

/// Nodes that are already being deleted are left out.
#[derive(Debug, Serialize)]
pub(crate) struct MoveUnderWay {
    id: Name,
    reason: &'static str,
    phase: MovePhase,
    sources: Vec<Name>,
    replacements: Vec<Name>,
}

#[derive(Debug, Serialize)]
pub(crate) struct MovesUnderWay(Vec<MoveUnderWay>);

impl MoveUnderWay {
    pub(crate) fn new(cluster: &Cluster, RecordedMove { record, sources, replacements }: &RecordedMove) -> Self {
        let name = |claim: &Name| machine_name(cluster, &MachineId::Claim(claim.clone()));
        Self {
            id: record.id.clone(),
            reason: record.cause.as_str(),
            phase: record.phase,
            sources: sources.iter().map(name).collect(),
            replacements: replacements.iter().map(name).collect(),
        }
    }
}

impl MovesUnderWay {
    pub(crate) fn new<'a>(cluster: &Cluster, moves: impl IntoIterator<Item = &'a RecordedMove>) -> Self {
        Self(moves.into_iter().map(|each| MoveUnderWay::new(cluster, each)).collect())
    }
}

pub(crate) fn phase_name(phase: MovePhase) -> &'static str {
    match phase {
        MovePhase::Launching => "launching",
        MovePhase::Draining => "draining",
    }
}

impl fmt::Display for MoveUnderWay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let activity = match self.phase {
            MovePhase::Launching => "waits for its replacements",
            MovePhase::Draining => "is draining its sources",
        };
        writeln!(f, "{} ({}) {activity}.", self.id, self.reason)?;
        writeln!(f, "  sources: {}\n  replacements: {}", some_names(&self.sources), some_names(&self.replacements))
    }
}

impl fmt::Display for MovesUnderWay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.0.len() {
            0 => return Ok(()),
            1 => "is",
            _ => "are",
        };
        writeln!(f, "\n{} {verb} under way.\n", counted(self.0.len(), "move"))?;
        let rows = self.0.iter().take(MAX_ROWS).map(|MoveUnderWay { id, reason, phase, sources, replacements }| {
            let [id, reason, phase] = [id.as_str(), reason, phase_name(*phase)].map(String::from);
            [id, reason, phase, some_names(sources), some_names(replacements)]
        });
        writeln!(f, "{}", table(["MOVE", "REASON", "PHASE", "SOURCES", "REPLACEMENTS"], rows))?;
        write_remainder(f, self.0.len())
    }
}
