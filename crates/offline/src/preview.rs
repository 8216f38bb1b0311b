//! What applying some files would cause, compared with what would happen without them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{mem, panic, thread};

use anyhow::Result;
use dovetail_model::{Cluster, MachineId};
use dovetail_model::{KeepReason, PolicyBlock, PolicyBlockKind};
use dovetail_planner::{DisruptionPlan, Forecast, Move, Outdated, OutdatedReason};
use dovetail_state::Edit;

use crate::input::Input;

/// A cluster with some files applied to it in memory.
pub struct Preview {
    /// The cluster without the files.
    pub unedited: Cluster,
    /// The cluster with the files.
    pub input: Input,
    pub edits: Vec<Edit>,
    /// The plan with the files. It leaves consolidation out, so that files that change nothing have an empty plan.
    pub run: ForecastRun,
    /// The same with every window open. `None` unless that replaces more nodes.
    pub once_open: Option<ForecastRun>,
    pub impact: Impact,
    /// `None` if the edits cannot change what consolidation does.
    pub consolidation: Option<Consolidation>,
}

/// A forecast, and the disruptions that it plans.
pub struct ForecastRun {
    pub forecast: Forecast,
    pub disruptions: DisruptionPlan,
}

/// The moves that consolidation would make without the edits, and with them.
pub struct Consolidation {
    pub without: Vec<Move>,
    pub with: Vec<Move>,
}

#[derive(Debug, Default)]
pub struct Impact {
    /// The machines that the edits make outdated or surplus, or whose replacement they unblock.
    pub caused: BTreeSet<MachineId>,
    /// How many of those machines go.
    pub going: usize,
    /// How many of those machines go once nothing holds them.
    pub held: usize,
    pub no_longer_outdated: Vec<MachineId>,
}

impl Preview {
    /// `forecast` is called for the cluster with the files and without them, on two threads.
    pub fn new(input: Input, paths: &[PathBuf], forecast: impl Fn(&Cluster) -> Forecast + Sync) -> Result<Self> {
        let (unedited, had_working_pool) = (input.cluster().clone(), input.check_pools().is_ok());
        let (input, edits) = input.with_applied(paths)?;
        // An edit that breaks the last working pool is worth showing.
        if !had_working_pool {
            input.check_pools()?;
        }
        let consolidates = edits.iter().any(affects_consolidation);
        let run = |cluster: &Cluster| {
            let forecast = forecast(cluster);
            ForecastRun { disruptions: if consolidates { forecast.plan() } else { forecast.replacements() }, forecast }
        };
        let (mut after, mut before) = thread::scope(|scope| {
            let before = scope.spawn(|| run(&unedited));
            (run(input.cluster()), before.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
        });
        let consolidation = consolidates.then(|| Consolidation {
            without: mem::take(&mut before.disruptions.moves),
            with: mem::take(&mut after.disruptions.moves),
        });
        after.disruptions.kept.clear();
        let once_open = once_open(input.cluster(), &after, &forecast);
        name_drifted_fields(input.cluster(), &mut after.disruptions.outdated, &edits);
        Ok(Self { unedited, input, edits, impact: Impact::of(&before, &after), run: after, once_open, consolidation })
    }

    /// Whether applying the files would or may replace nodes.
    pub fn would_roll(&self) -> bool {
        self.impact.going + self.impact.held > 0 || self.edits.iter().any(|edit| edit.nodes_at_stake > 0)
    }
}

impl Impact {
    fn of(before: &ForecastRun, after: &ForecastRun) -> Self {
        let mut earlier: BTreeMap<_, _> =
            before.disruptions.outdated.iter().map(|each| (&each.machine, each)).collect();
        let mut impact = Self::default();
        for each in &after.disruptions.outdated {
            if earlier.remove(&each.machine).is_none_or(|before_edit| is_unblocked(before_edit, each)) {
                impact.caused.insert(each.machine.clone());
                if !each.reason.cause().keeps_source() {
                    impact.going += usize::from(each.hold.is_none());
                    impact.held += usize::from(each.hold.as_ref().is_some_and(|why| !is_exempt(why)));
                }
            }
        }
        for id in &after.forecast.surplus {
            earlier.remove(id);
            if !before.forecast.surplus.contains(id) {
                impact.caused.insert(id.clone());
                impact.going += 1;
            }
        }
        Self { no_longer_outdated: earlier.into_keys().cloned().collect(), ..impact }
    }
}

/// `now` is the plan under the windows and scheduled budgets as they stand.
fn once_open(cluster: &Cluster, now: &ForecastRun, forecast: impl Fn(&Cluster) -> Forecast) -> Option<ForecastRun> {
    let may_be_scheduled =
        |why: &KeepReason| matches!(why, KeepReason::PoolBudget { .. } | KeepReason::BlockedByPolicy(_));
    now.disruptions.outdated.iter().filter_map(|each| each.hold.as_ref()).find(|why| may_be_scheduled(why))?;
    let mut cluster = cluster.clone();
    cluster.assumptions.ignores_schedules = true;
    let forecast = forecast(&cluster);
    let open = ForecastRun { disruptions: forecast.replacements(), forecast };
    let replaced = |run: &ForecastRun| run.disruptions.outdated.iter().filter(|each| each.hold.is_none()).count();
    (replaced(&open) > replaced(now)).then_some(open)
}

/// Whether the edit unblocks a replacement that was already due. It may lift a pause, resume a halted rollout, or
/// drift a node that only lacked room for a daemon.
fn is_unblocked(before_edit: &Outdated, after_edit: &Outdated) -> bool {
    let Some(why) = before_edit.hold.as_ref().filter(|why| !why.is_transient()) else { return false };
    after_edit.hold.as_ref().is_none_or(|now| is_exempt(why) && !is_exempt(now))
        || before_edit.reason.cause() != after_edit.reason.cause()
}

/// Whether the reason says that no replacement is wanted, as opposed to putting one off.
fn is_exempt(why: &KeepReason) -> bool {
    matches!(
        why,
        KeepReason::NoResizing(_)
            | KeepReason::BlockedByPolicy(PolicyBlock { kind: PolicyBlockKind::NewNodesOnly, .. })
    )
}

/// Whether the edit may change what consolidation does with nodes that are not outdated.
fn affects_consolidation(edit: &Edit) -> bool {
    ["NodePool", "NodeOverlay", "DisruptionPolicy", "PricingPolicy", "PodDisruptionBudget"]
        .contains(&edit.kind.as_str())
        && (edit.is_new || edit.fields.iter().any(|field| !is_hashed(field)))
}

/// Whether a pool's hash covers the field, so that a change drifts its nodes.
fn is_hashed(field: &str) -> bool {
    field.starts_with("spec.template") && !field.ends_with("requirements")
}

/// Adds the edited fields to each drift. A claim cannot tell what its pool's template has lost, such as a label.
fn name_drifted_fields(cluster: &Cluster, outdated: &mut [Outdated], edits: &[Edit]) {
    for Outdated { machine, reason, .. } in outdated {
        let claim = cluster.machine(machine).and_then(|machine| machine.claim);
        let pool = claim.and_then(|claim| cluster.pools.get(claim.pool()?));
        if let (OutdatedReason::Drifted(drift), Some(claim), Some(pool)) = (reason, claim, pool) {
            let fields =
                edits.iter().filter(|edit| edit.pool.as_ref() == Some(&pool.meta.name)).flat_map(|edit| &edit.fields);
            let fields: Vec<_> = fields.map(String::as_str).filter(|field| is_hashed(field)).collect();
            drift.attribute_to(&fields, pool, claim);
        }
    }
}
