//! The status of pools.

use std::collections::{BTreeMap, VecDeque};

use dovetail_model::conditions::{CLASS_READY, REGISTRATION_HEALTHY, ROLLOUT_HALTED, VALIDATED};
use dovetail_model::{Claim, Class, Halt, Name, Pool, PoolProblem, PoolStatus, Resources, Timestamp, keys};
use dovetail_planner::timing::after;
use dovetail_planner::{Gates, Rollout, bad_schedule, has_instance_types};

use super::pool_hash;
use crate::decision::DecisionKind;
use crate::request::Request;
use crate::runtime::{AWAITING, ConditionEditor, Context, Task, WorkQueue};
use crate::timing::POOL_STATUS_DEBOUNCE;

/// A pool is unhealthy when `FAILURES` of its last `HISTORY` nodes did not join.
const HISTORY: usize = 4;
const FAILURES: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct PoolStatuses(BTreeMap<Name, PoolState>);

#[derive(Debug, Default)]
struct PoolState {
    counted: Timestamp,
    /// Whether each recent node joined.
    registrations: VecDeque<bool>,
    /// The generations of the pool and its class that `registrations` are for.
    generations: Option<(i64, Option<i64>)>,
    /// The pool's generation and the size of its catalog, when its types were last matched.
    matched: Option<(i64, usize)>,
}

impl PoolStatuses {
    pub(crate) fn record_registration(&mut self, claim: &Claim, joined: bool) {
        if let Some(state) = claim.pool().and_then(|pool| self.0.get_mut(pool)) {
            state.registrations.truncate(HISTORY - 1);
            state.registrations.push_front(joined);
        }
    }

    pub(crate) fn claims_changed(&self, pool: &Name, queue: &mut WorkQueue) {
        if let Some(state) = self.0.get(pool) {
            queue.add_at(Task::Pool(pool.clone()), after(state.counted, POOL_STATUS_DEBOUNCE));
        }
    }

    pub(crate) fn reconcile(&mut self, cx: &mut Context<'_>, name: &Name) {
        let Some(pool) = cx.cluster.pools.get(name) else {
            self.0.remove(name);
            return;
        };
        let state = self.0.entry(name.clone()).or_default();
        if pool.problem.is_none() && !pool_hash::stamp(cx, pool) {
            return;
        }
        state.match_types(cx, pool);
        let class = cx.cluster.classes.get(&pool.template.class);
        let mut status =
            PoolStatus { class_generation: class.map(|class| class.meta.generation), ..pool.status.clone() };
        let mut conditions = ConditionEditor::new(&mut status.conditions, &pool.meta, cx.now);
        set_readiness(&mut conditions, pool, class, cx.settings.gates);
        match Rollout::of(cx.cluster, pool).as_ref().and_then(Rollout::halt) {
            Some(Halt { reason, evidence }) => {
                conditions.set(ROLLOUT_HALTED, Some(true), &format!("{reason:?}"), evidence)
            }
            None => conditions.clear(ROLLOUT_HALTED),
        }
        state.set_health(&mut conditions, pool, class);

        let (resources, nodes) = totals(cx.index.claims_of(cx.cluster, name));
        let is_due = status != pool.status
            || ((&resources, nodes) != (&status.resources, status.nodes.unwrap_or(0))
                && cx.due_or_requeue(after(state.counted, POOL_STATUS_DEBOUNCE)));
        if is_due || cx.now >= after(state.counted, POOL_STATUS_DEBOUNCE) {
            state.counted = cx.now;
        }
        if is_due {
            let status = PoolStatus { resources, nodes: Some(nodes), ..status };
            cx.send(Request::SetPoolStatus { pool: (&pool.meta).into(), status });
        }
    }
}

fn set_readiness(conditions: &mut ConditionEditor<'_>, pool: &Pool, class: Option<&Class>, gates: Gates) {
    const GATE_OFF: &str = "spec.replicas: the feature gate StaticCapacity is off, so the pool is not scaled";
    let is_idle = pool.replicas.is_some() && !gates.static_capacity;
    match pool.problem.clone().or_else(|| is_idle.then(|| GATE_OFF.into())) {
        Some(problem) => conditions.set(VALIDATED, Some(false), "NodePoolValidationFailed", &problem),
        // A bad schedule stops disruption only, so the pool stays Ready.
        None => conditions.set(VALIDATED, Some(true), VALIDATED, &bad_schedule(pool).unwrap_or_default()),
    }
    let class_ref = || pool.template.class.clone();
    let fault = match class {
        None => Some(("NodeClassNotFound", PoolProblem::ClassMissing(class_ref()))),
        Some(Class { meta, problem: Some(problem), .. }) => {
            let reason = if meta.deleting.is_some() { "NodeClassTerminating" } else { "NodeClassNotReady" };
            Some((reason, PoolProblem::ClassNotReady(class_ref(), problem.clone())))
        }
        Some(_) => None,
    };
    match fault {
        Some((reason, problem)) => conditions.set(CLASS_READY, Some(false), reason, &problem.to_string()),
        None => conditions.affirm(CLASS_READY),
    }
    conditions.sum_up(&[VALIDATED, CLASS_READY]);
}

impl PoolState {
    fn match_types(&mut self, cx: &mut Context<'_>, pool: &Pool) {
        let Ok(catalog) = cx.cluster.catalog_for(pool) else { return };
        let basis = (pool.meta.generation, catalog.types().len());
        if self.matched.replace(basis) == Some(basis) {
            return;
        }
        if !has_instance_types(cx.cluster, pool, &cx.settings.solver) {
            cx.emit(pool, DecisionKind::NoInstanceTypes);
        }
    }

    /// An edit of the pool or its class may correct the failures, so it resets the record.
    fn set_health(&mut self, conditions: &mut ConditionEditor<'_>, pool: &Pool, class: Option<&Class>) {
        let generations = (pool.meta.generation, class.map(|class| class.meta.generation));
        if self.generations.replace(generations).is_some_and(|earlier| earlier != generations) {
            self.registrations.clear();
        }
        let recorded = pool.status.conditions.get(REGISTRATION_HEALTHY).and_then(|each| each.observed_generation);
        if self.registrations.iter().filter(|joined| !**joined).count() >= FAILURES {
            conditions.set(REGISTRATION_HEALTHY, Some(false), "RegistrationFailed", "recent nodes did not join");
        } else if self.registrations.contains(&true) {
            conditions.affirm(REGISTRATION_HEALTHY);
        } else if recorded.map(|generation| (generation, pool.status.class_generation)) != Some(generations) {
            conditions.set(REGISTRATION_HEALTHY, None, AWAITING, "");
        }
    }
}

fn totals<'a>(claims: impl Iterator<Item = &'a Claim>) -> (Resources, i64) {
    let (mut resources, mut nodes) = (Resources::default(), 0);
    for claim in claims.filter(|claim| claim.is_launched() && claim.meta.deleting.is_none()) {
        resources += &claim.status.capacity;
        nodes += 1;
    }
    resources.set(keys::NODES, nodes);
    (resources, nodes)
}
