//! The condition `Drifted`, and when claims must be compared with their pool and class again.

use std::collections::BTreeMap;

use dovetail_model::conditions::DRIFTED;
use dovetail_model::{Class, Labels, Machine, Name};
use dovetail_planner::{Drift, ObservedInstance, drift};

use crate::runtime::{ClaimDraft, Context, Task};
use crate::status::annotate_claim;

pub(crate) fn mark_drift(
    cx: &mut Context<'_>,
    machine: &Machine<'_>,
    observed: Option<&ObservedInstance>,
    claim: &mut ClaimDraft<'_>,
) {
    cx.due_or_requeue(drift::types_checked_from(claim.seen));
    annotate_claim(cx, claim);
    match drift::judge(cx.cluster, machine, observed, cx.now) {
        Some(Drift { reason, message }) => claim.conditions().set(DRIFTED, Some(true), &reason, &message),
        None => claim.conditions().clear(DRIFTED),
    }
}

/// By pool, what its claims were last compared with.
#[derive(Debug, Default)]
pub(crate) struct DriftInputs(BTreeMap<Name, PoolDriftInputs>);

#[derive(Debug, PartialEq)]
struct PoolDriftInputs {
    annotations: Labels,
    class: Option<Class>,
    /// How many types and offerings the catalog has. Prices change far more often, and drift nothing.
    catalog: Option<(usize, usize)>,
}

impl DriftInputs {
    /// Queues the pool's claims if their drift may have changed, and returns whether it may.
    pub(crate) fn review(&mut self, cx: &mut Context<'_>, name: &Name) -> bool {
        let cluster = cx.cluster;
        let Some(pool) = cluster.pools.get(name) else { return self.0.remove(name).is_some() };
        let types = cluster.catalogs.get(name).map(|catalog| catalog.types());
        let inputs = PoolDriftInputs {
            annotations: drift::hash_annotations(pool),
            class: cluster.classes.get(&pool.template.class).cloned(),
            catalog: types.map(|types| (types.len(), types.iter().map(|each| each.offerings.len()).sum())),
        };
        let has_changed = self.0.get(name) != Some(&inputs);
        if has_changed {
            self.0.insert(name.clone(), inputs);
            cx.index.claims_of(cluster, name).for_each(|claim| cx.queue.add(Task::claim(&claim.meta.name)));
        }
        has_changed
    }
}
