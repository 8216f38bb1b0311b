//! The part of a plan that concerns outdated nodes: why each is, and whether it is replaced or held.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use dovetail_model::KeepReason;
use dovetail_model::{Cluster, MachineId, Name, counted};
use dovetail_planner::{DisruptionPlan, Forecast, Outdated, OutdatedReason};
use serde::Serialize;

use super::names::machine_name;
use super::table::{MAX_ROWS, write_remainder};
use super::targets::launches;
use crate::output::table;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Replacing {
    pub(super) replacements: Replacements,
    outdated_nodes: OutdatedNodes,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Replacements {
    nodes: usize,
    evictions: usize,
    pub(super) waves: usize,
    waves_by_pool: BTreeMap<Name, usize>,
    #[serde(skip)]
    launches: String,
}

#[derive(Debug, Serialize)]
pub(crate) struct OutdatedNodes(Vec<OutdatedNode>);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct OutdatedNode {
    name: Name,
    pool: Name,
    #[serde(flatten)]
    why: Why,
    outcome: Outcome,
    blocker: Option<Blocker>,
    /// Only in a preview.
    #[serde(skip_serializing_if = "Option::is_none")]
    caused_by_edit: Option<bool>,
}

/// Why a node should be replaced.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Why {
    reason: &'static str,
    /// The reason of the condition `Drifted`.
    drift_reason: Option<Name>,
    pub(crate) detail: String,
    /// The same for all nodes that are outdated in one way.
    #[serde(skip)]
    summary: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Replaced,
    /// The node stays, and some of its pods move.
    MakesRoom,
    /// The node is not replaced, but repacking removes it.
    Consolidated,
    Held,
}

#[derive(Debug, Serialize)]
struct Blocker {
    cause: &'static str,
    reason: String,
    remedy: Option<String>,
}

impl Replacing {
    /// `caused` are the machines that the edits of a preview account for.
    pub(super) fn new(
        cluster: &Cluster,
        forecast: &Forecast,
        disruptions: &DisruptionPlan,
        caused: Option<&BTreeSet<MachineId>>,
    ) -> Self {
        let plans: Vec<_> = disruptions.replacements.iter().filter(|it| it.cause.replaces()).cloned().collect();
        let moves = || plans.iter().flat_map(|replacement| &replacement.moves);
        let waves_by_pool = forecast.replacement_waves(&plans);
        let replacements = Replacements {
            nodes: moves().map(|each| each.sources.len()).sum(),
            evictions: moves().map(|each| each.plan.placements.len()).sum(),
            waves: waves_by_pool.values().copied().max().unwrap_or(0),
            waves_by_pool,
            launches: launches(moves().flat_map(|each| &each.plan.new_nodes)),
        };
        Self { replacements, outdated_nodes: OutdatedNodes::new(cluster, disruptions, caused) }
    }
}

impl OutdatedNodes {
    pub(crate) fn new(cluster: &Cluster, disruptions: &DisruptionPlan, caused: Option<&BTreeSet<MachineId>>) -> Self {
        let repacked: BTreeSet<_> = disruptions.moves.iter().flat_map(|each| &each.sources).collect();
        let node = |Outdated { machine, reason, hold }: &Outdated| {
            let outcome = match hold {
                None if reason.cause().keeps_source() => Outcome::MakesRoom,
                None => Outcome::Replaced,
                Some(_) if repacked.contains(machine) => Outcome::Consolidated,
                Some(_) => Outcome::Held,
            };
            let blocker =
                |why: &KeepReason| Blocker { cause: why.cause(), reason: why.to_string(), remedy: why.remedy() };
            OutdatedNode {
                name: machine_name(cluster, machine),
                pool: cluster.machine(machine).and_then(|machine| machine.pool().cloned()).unwrap_or_default(),
                why: Why::new(reason),
                outcome,
                blocker: hold.as_ref().filter(|_| outcome == Outcome::Held).map(blocker),
                caused_by_edit: caused.map(|caused| caused.contains(machine)),
            }
        };
        Self(disruptions.outdated.iter().map(node).collect())
    }

    /// The nodes grouped by `key`, the largest group first.
    fn groups<'a, K: Ord>(&'a self, key: impl Fn(&'a OutdatedNode) -> Option<K>) -> Vec<Vec<&'a OutdatedNode>> {
        let mut groups = BTreeMap::<K, Vec<_>>::new();
        for (key, node) in self.0.iter().filter_map(|node| Some((key(node)?, node))) {
            groups.entry(key).or_default().push(node);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|nodes| std::cmp::Reverse(nodes.len()));
        groups
    }
}

impl Why {
    pub(crate) fn new(outdated: &OutdatedReason) -> Self {
        let (drift_reason, summary) = match outdated {
            OutdatedReason::Drifted(drift) => (Some(drift.reason.clone()), drift.to_string()),
            OutdatedReason::Unhealthy { condition } => (None, format!("unhealthy by its condition {condition}")),
            OutdatedReason::HarmsPods { .. } => (None, "pods do not become Ready on it".into()),
            OutdatedReason::Crowded { .. } => (None, "it stays, and pods move to make room on it".into()),
            OutdatedReason::BelowFloor { .. } => (None, "it stays, and pods leave spot for their floor".into()),
            OutdatedReason::Expiring { .. } => (None, "near or past expiry".into()),
            OutdatedReason::NoRoom { daemon, resource } => {
                (None, format!("too little {resource} free for DaemonSet {daemon}"))
            }
        };
        Self { reason: outdated.cause().as_str(), drift_reason, detail: outdated.to_string(), summary }
    }
}

impl fmt::Display for Replacing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.replacements.nodes > 0 {
            writeln!(f, "\nReplacing {}.", self.replacements)?;
        }
        write!(f, "{}", self.outdated_nodes)
    }
}

/// What follows "replacing" in a sentence.
impl fmt::Display for Replacements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (nodes, waves) = (counted(self.nodes, "outdated node"), counted(self.waves, "wave"));
        write!(f, "{nodes} takes {waves} and {}, and launches {}", counted(self.evictions, "eviction"), self.launches)
    }
}

impl fmt::Display for OutdatedNodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = self.groups(|node| Some((&node.pool, &node.why.summary, node.caused_by_edit)));
        if groups.is_empty() {
            return Ok(());
        }
        let rows = groups.iter().take(MAX_ROWS).map(|nodes| {
            let OutdatedNode { name, pool, why, caused_by_edit, .. } = nodes[0];
            let held = nodes.iter().filter(|node| node.outcome == Outcome::Held).count();
            let age = if *caused_by_edit == Some(false) { "already due: " } else { "" };
            let why = format!("{age}{}", why.summary);
            [pool.to_string(), nodes.len().to_string(), held.to_string(), name.to_string(), why]
        });
        writeln!(f, "\n{}", table(["POOL", ">OUTDATED", ">HELD", "SUCH AS", "WHY"], rows))?;
        write_remainder(f, groups.len())?;
        for nodes in self.groups(|node| Some(node.blocker.as_ref()?.cause)) {
            let Some(Blocker { reason, remedy, .. }) = &nodes[0].blocker else { continue };
            writeln!(f, "\nHeld: {}, such as {}: {reason}.", counted(nodes.len(), "node"), nodes[0].name)?;
            remedy.iter().try_for_each(|remedy| writeln!(f, "  to free it: {remedy}"))?;
        }
        Ok(())
    }
}
