//! The status of pools, and news of conditions that have turned.

use std::collections::{BTreeMap, VecDeque};

use dovetail_model::{Claim, Class, Cluster, Conditions, Kind, Name, Pool, PoolProblem, PoolStatus, Resources};
use dovetail_model::{ObjectRef, SignedDuration, Timestamp, keys};
use dovetail_solver::pool_types;

use crate::agenda::{Agenda, Task};
use crate::conditions::{AWAITING, CLASS_READY, Editor, REGISTRATION_HEALTHY, VALIDATED};
use crate::context::Context;
use crate::disruption::{bad_schedule, rollout};
use crate::time::{after, seconds};
use crate::{DecisionKind, Gates, Request, pool_hash};

/// A scale-up changes a pool's totals hundreds of times.
const DEBOUNCE: SignedDuration = seconds(5);
/// A pool is unhealthy when `FAILURES` of its last `HISTORY` nodes did not join.
const HISTORY: usize = 4;
const FAILURES: usize = 2;

#[derive(Debug, Default)]
pub(crate) struct Pools(BTreeMap<Name, PoolMemo>);

#[derive(Debug, Default)]
struct PoolMemo {
    counted: Timestamp,
    /// Whether each recent node joined.
    registrations: VecDeque<bool>,
    /// Those of the pool and its class, to which `registrations` belong.
    generations: Option<(i64, Option<i64>)>,
    /// The pool's generation and the size of its catalog, when its types were last matched.
    matched: Option<(i64, usize)>,
}

impl Pools {
    pub(crate) fn record_registration(&mut self, claim: &Claim, joined: bool) {
        if let Some(memo) = claim.pool().and_then(|pool| self.0.get_mut(pool)) {
            memo.registrations.truncate(HISTORY - 1);
            memo.registrations.push_front(joined);
        }
    }

    pub(crate) fn claims_changed(&self, pool: &Name, agenda: &mut Agenda) {
        if let Some(memo) = self.0.get(pool) {
            agenda.wake_at(Task::Pool(pool.clone()), after(memo.counted, DEBOUNCE));
        }
    }

    pub(crate) fn reconcile(&mut self, cx: &mut Context<'_>, name: &Name) {
        let Some(pool) = cx.cluster.pools.get(name) else {
            self.0.remove(name);
            return;
        };
        let memo = self.0.entry(name.clone()).or_default();
        if pool.problem.is_none() && !pool_hash::stamp(cx, pool) {
            return;
        }
        memo.match_types(cx, pool);
        let class = cx.cluster.classes.get(&pool.template.class);
        let mut status =
            PoolStatus { class_generation: class.map(|class| class.meta.generation), ..pool.status.clone() };
        let mut conditions = Editor::new(&mut status.conditions, &pool.meta, cx.now);
        set_readiness(&mut conditions, pool, class, cx.settings.gates);
        rollout::set_condition(&mut conditions, cx.cluster, pool);
        memo.set_health(&mut conditions, pool, class);

        let (resources, nodes) = totals(cx.index.claims_of(cx.cluster, name));
        let is_due = status != pool.status
            || ((&resources, nodes) != (&status.resources, status.nodes.unwrap_or(0))
                && cx.reached(after(memo.counted, DEBOUNCE)));
        if is_due || cx.now >= after(memo.counted, DEBOUNCE) {
            memo.counted = cx.now;
        }
        if is_due {
            let status = PoolStatus { resources, nodes: Some(nodes), ..status };
            cx.send(Request::SetPoolStatus { pool: (&pool.meta).into(), status });
        }
    }
}

fn set_readiness(conditions: &mut Editor<'_>, pool: &Pool, class: Option<&Class>, gates: Gates) {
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

impl PoolMemo {
    fn match_types(&mut self, cx: &mut Context<'_>, pool: &Pool) {
        let Ok(catalog) = cx.cluster.catalog_for(pool) else { return };
        let basis = (pool.meta.generation, catalog.types().len());
        if self.matched.replace(basis) == Some(basis) {
            return;
        }
        let mut alone = Cluster::default();
        alone.classes = cx.cluster.classes.clone();
        alone.catalogs.insert(pool.meta.name.clone(), catalog.clone());
        alone.pools.insert(pool.meta.name.clone(), Pool { limits: BTreeMap::new(), ..pool.clone() });
        if pool_types(&alone, pool, &cx.settings.solver).is_empty() {
            cx.tell(Kind::NodePool, &pool.meta, DecisionKind::NoInstanceTypes);
        }
    }

    /// An edit of the pool or its class may be the cure, so it wipes the record.
    fn set_health(&mut self, conditions: &mut Editor<'_>, pool: &Pool, class: Option<&Class>) {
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

/// By object: the verdicts that its owner last heard.
#[derive(Debug, Default)]
pub(crate) struct Verdicts(BTreeMap<ObjectRef, Conditions>);

impl Verdicts {
    /// Announces the conditions of a pool or class that have turned since it was last seen.
    pub(crate) fn announce(&mut self, cx: &mut Context<'_>, object: &ObjectRef) {
        let name = &object.id.name;
        let current = match object.kind {
            Kind::NodePool => cx.cluster.pools.get(name).map(|pool| (&pool.meta, &pool.status.conditions)),
            _ => cx
                .cluster
                .classes
                .values()
                .find(|each| each.meta.name == *name)
                .map(|each| (&each.meta, &each.conditions)),
        };
        let Some((meta, conditions)) = current else {
            self.0.remove(object);
            return;
        };
        let Some(before) = self.0.insert(object.clone(), conditions.clone()) else { return };
        for condition in &conditions.0 {
            if before.get(&condition.kind).and_then(|earlier| earlier.status) != condition.status {
                cx.tell(object.kind, meta, DecisionKind::Transition(condition.clone()));
            }
        }
    }
}
