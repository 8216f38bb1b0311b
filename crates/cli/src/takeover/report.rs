//! The findings of the check and Dovetail's first moves, as they are printed.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use dovetail_model::{Name, counted};
use dovetail_offline::checks::{Finding, Findings, Severity, Topic};
use dovetail_planner::{Costs, Shadow};
use serde::Serialize;

use crate::output::table;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub(super) ready: bool,
    findings: Vec<Listed>,
    first_moves: FirstMoves,
}

/// A finding in the words of a takeover, with its remedy at the end of its detail.
#[derive(Debug, Serialize)]
struct Listed {
    severity: Verdict,
    topic: Topic,
    subject: String,
    detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Verdict {
    Blocks,
    Differs,
    Unchecked,
}

impl Listed {
    /// `None` for a check that passed.
    fn of(Finding { severity, topic, subject, detail, remedy }: Finding) -> Option<Self> {
        let severity = match severity {
            Severity::Failed => Verdict::Blocks,
            Severity::Warning => Verdict::Differs,
            Severity::Unknown => Verdict::Unchecked,
            Severity::Passed => return None,
        };
        let detail = if remedy.is_empty() { detail } else { format!("{detail}. {remedy}") };
        Some(Self { severity, topic, subject, detail })
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct FirstMoves {
    removed_nodes: Vec<Removed>,
    new_nodes: Vec<Launched>,
    evictions: usize,
    cost_per_hour_today: f64,
    cost_per_hour_afterwards: f64,
}

#[derive(Debug, Serialize)]
struct Removed {
    name: Name,
    pool: Name,
    reason: &'static str,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Launched {
    instance_type: Name,
    pool: Name,
    reason: &'static str,
}

impl Report {
    pub(super) fn new(findings: Findings, shadow: &Shadow) -> Self {
        let findings: Vec<_> = findings.into_sorted().into_iter().filter_map(Listed::of).collect();
        let Costs { today, planned } = shadow.total();
        let removed = shadow.removals.iter().map(|each| Removed {
            name: each.node.as_ref().unwrap_or(&each.claim).clone(),
            pool: each.pool.clone(),
            reason: each.why.as_str(),
        });
        let launched = shadow.launches.iter().map(|(node, reason)| Launched {
            instance_type: node.instance_types.first().cloned().unwrap_or_default(),
            pool: node.pool.clone(),
            reason,
        });
        let first_moves = FirstMoves {
            removed_nodes: removed.collect(),
            new_nodes: launched.collect(),
            evictions: shadow.evictions,
            cost_per_hour_today: today.per_hour(),
            cost_per_hour_afterwards: planned.per_hour(),
        };
        Self { ready: findings.iter().all(|finding| finding.severity != Verdict::Blocks), findings, first_moves }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for alike in self.findings.chunk_by(|a, b| a.severity == b.severity) {
            let heading = match alike[0].severity {
                Verdict::Blocks => "Put these right first",
                Verdict::Differs => "These would differ",
                Verdict::Unchecked => "Not checked",
            };
            writeln!(f, "{heading}:")?;
            alike.iter().try_for_each(|Listed { subject, detail, .. }| writeln!(f, "  {subject}: {detail}"))?;
            writeln!(f)?;
        }
        writeln!(f, "{}", self.first_moves)?;
        writeln!(f, "{}", if self.ready { "Nothing that was checked stands in the way." } else { "NOT READY." })
    }
}

impl Display for FirstMoves {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut counts = BTreeMap::<_, [usize; 2]>::new();
        self.removed_nodes.iter().for_each(|it| counts.entry((&it.pool, it.reason)).or_default()[0] += 1);
        self.new_nodes.iter().for_each(|it| counts.entry((&it.pool, it.reason)).or_default()[1] += 1);
        let (today, afterwards) = (self.cost_per_hour_today, self.cost_per_hour_afterwards);
        if counts.is_empty() {
            return writeln!(f, "Dovetail would launch and remove no node. The fleet costs ${today:.4} an hour.");
        }
        let evictions = counted(self.evictions, "eviction");
        writeln!(
            f,
            "Its first moves would take the fleet from ${today:.4} to ${afterwards:.4} an hour, for {evictions}:"
        )?;
        let rows = counts.into_iter().map(|((pool, reason), [removed, launched])| {
            [pool.to_string(), reason.to_owned(), removed.to_string(), launched.to_string()]
        });
        writeln!(f, "{}", table(["POOL", "REASON", ">REMOVES", ">LAUNCHES"], rows))?;
        writeln!(f, "`dovetail plan` has the details. A DisruptionPolicy with `paused: true` holds them back.")
    }
}
