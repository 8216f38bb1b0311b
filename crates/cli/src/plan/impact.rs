//! What edits cause, as against what would happen without them.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Cluster, MachineId};
use dovetail_planner::{DisruptionPlan, Due, Forecast, KeepReason, Outdated, PolicyBlock, PolicyBlockKind};
use dovetail_state::Edit;

/// A cluster's future, with the edits or without them.
pub(super) struct Course {
    pub(super) outlook: Forecast,
    pub(super) proposal: DisruptionPlan,
}

#[derive(Debug, Default)]
pub(super) struct Impact {
    /// The machines that the edits make outdated or surplus, or whose replacement they set going.
    pub(super) caused: BTreeSet<MachineId>,
    /// Of those, how many go, and how many go once something stops holding them.
    pub(super) going: usize,
    pub(super) held: usize,
    pub(super) no_longer_outdated: Vec<MachineId>,
}

impl Impact {
    pub(super) fn of(before: &Course, after: &Course) -> Self {
        let mut earlier: BTreeMap<_, _> = before.proposal.outdated.iter().map(|each| (&each.machine, each)).collect();
        let mut impact = Self::default();
        for each in &after.proposal.outdated {
            if earlier.remove(&each.machine).is_none_or(|was| is_set_going(was, each)) {
                impact.caused.insert(each.machine.clone());
                impact.going += usize::from(each.hold.is_none());
                impact.held += usize::from(each.hold.as_ref().is_some_and(|why| !is_exempt(why)));
            }
        }
        for id in &after.outlook.surplus {
            earlier.remove(id);
            if !before.outlook.surplus.contains(id) {
                impact.caused.insert(id.clone());
                impact.going += 1;
            }
        }
        Self { no_longer_outdated: earlier.into_keys().cloned().collect(), ..impact }
    }
}

/// As when an edit lifts a pause, resumes a halted rollout, or drifts a node that only lacked room for a daemon.
fn is_set_going(was: &Outdated, is: &Outdated) -> bool {
    let Some(why) = was.hold.as_ref().filter(|why| !why.is_passing()) else { return false };
    is.hold.as_ref().is_none_or(|now| is_exempt(why) && !is_exempt(now)) || was.due.purpose() != is.due.purpose()
}

/// These do not put a replacement off, but say that none is wanted.
fn is_exempt(why: &KeepReason) -> bool {
    matches!(
        why,
        KeepReason::NoResizing(_) | KeepReason::Braked(PolicyBlock { kind: PolicyBlockKind::NewNodesOnly, .. })
    )
}

/// Whether the edit may change what consolidation does with nodes that are not outdated.
pub(super) fn bears_on_repacking(edit: &Edit) -> bool {
    let is_rule = |field: &String| !is_hashed(field);
    ["NodePool", "NodeOverlay", "DisruptionPolicy", "PodDisruptionBudget"].contains(&edit.kind.as_str())
        && (edit.is_new || edit.fields.iter().any(is_rule))
}

fn is_hashed(field: &str) -> bool {
    field.starts_with("spec.template") && !field.ends_with("requirements")
}

/// A claim cannot tell what its pool's template has lost, such as a label, but the edit can.
pub(super) fn name_fields(cluster: &Cluster, outdated: &mut [Outdated], edits: &[Edit]) {
    for Outdated { machine, due, .. } in outdated {
        let (Due::Drifted(drift), Some(pool)) = (due, cluster.machine(machine).and_then(|it| it.pool())) else {
            continue;
        };
        if let Some(start) = drift.message.strip_suffix("spec.template") {
            let object = format!("NodePool {pool}");
            let fields = edits.iter().filter(|edit| edit.object == object).flat_map(|edit| &edit.fields);
            let fields: Vec<_> = fields.map(String::as_str).filter(|field| is_hashed(field)).collect();
            if !fields.is_empty() {
                drift.message = format!("{start}{}", fields.join(", "));
            }
        }
    }
}
