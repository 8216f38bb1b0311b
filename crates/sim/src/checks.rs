//! What must hold whatever goes wrong. Nothing here asks the planner what it thinks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

use dovetail_model::{BudgetSize, Claim, Cluster, DoNotDisrupt, Kind, Machine, Name, ObjectId, Resources};
use dovetail_model::{SignedDuration, Timestamp, keys};
use dovetail_reconciler::Request;

use crate::World;
use crate::agenda::seconds;
use crate::kubernetes::suits;

/// A percentage may be of the pool as it was this long ago: no controller knows it any better.
const MEMORY: SignedDuration = seconds(120);
const CHOSEN: &str = "DisruptionReason";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    OneInstance,
    Budget,
    Protection,
    Slot,
    Limits,
    Ownership,
    /// These four hold once the faults have stopped.
    PodsRun,
    NoLeftInstance,
    NoLeftMark,
    AtRest,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    pub rule: Rule,
    pub time: Timestamp,
    pub detail: String,
}

#[derive(Default)]
pub(crate) struct Checks {
    pub(crate) violations: Vec<Violation>,
    /// When each claim that has gone lately went, and its pool.
    departures: VecDeque<(Timestamp, Name)>,
    pools: BTreeMap<Name, Name>,
    /// By claim, the budget under which it was last chosen.
    budgets: BTreeMap<Name, usize>,
    /// Chosen claims that have lost a pod or been deleted.
    disrupted: BTreeSet<Name>,
}

impl Checks {
    pub(crate) fn claim_changed(&mut self, name: &Name, claim: Option<&Claim>, now: Timestamp) {
        match claim {
            Some(claim) => self.pools.extend(claim.pool().map(|pool| (name.clone(), pool.clone()))),
            None => self.departures.extend(self.pools.remove(name).map(|pool| (now, pool))),
        }
        self.departures.retain(|(time, _)| now < *time + MEMORY);
    }
}

impl World {
    fn violate(&mut self, rule: Rule, detail: Option<String>) {
        self.checks.violations.extend(detail.map(|detail| Violation { rule, time: self.agenda.now, detail }));
    }

    pub(crate) fn check_launch(&mut self, claim: &Claim) {
        let (cluster, name) = (&self.server.cluster, &claim.meta.name);
        let own =
            self.cloud.machines.values().filter(|it| it.claim_uid == claim.meta.uid && it.ending.is_none()).count();
        let mut used = Resources::default();
        for machine in self.cloud.machines.values().filter(|machine| machine.ending.is_none()) {
            let holder = cluster.claims().get(&machine.instance.claim);
            if holder.is_some_and(|it| it.meta.deleting.is_none() && it.pool() == claim.pool()) {
                used += &machine.instance.capacity;
                used.set(keys::NODES, used.get(keys::NODES) + 1);
            }
        }
        let mut limits =
            claim.pool().and_then(|pool| cluster.pools.get(pool)).into_iter().flat_map(|pool| &pool.limits);
        let passed = limits.find(|(resource, limit)| used.get(resource) > **limit);
        let passed =
            passed.map(|(resource, limit)| format!("{name} takes {resource} to {}, past {limit}", used.get(resource)));
        self.violate(Rule::Limits, passed);
        self.violate(Rule::OneInstance, (own > 1).then(|| format!("{name} has {own} instances")));
    }

    /// By what the controller knew as it decided.
    pub(crate) fn check_decision(&mut self, write: &Request) {
        let (Request::Evict { pod, .. }, Some(process)) = (write, &self.process) else { return };
        let view = process.index.cluster();
        let Some((pod, home)) = view.pods().get(pod).zip(machine_of_pod(view, pod)) else { return };
        let is_in_service = |other: &Machine<'_>| other.id() != home.id() && !other.is_deleting();
        let has_slot =
            || view.machines().filter(is_in_service).filter_map(|it| it.node).any(|node| suits(view, pod, node, false));
        let is_homeless = !home.is_deleting() && pod.is_movable() && !has_slot();
        self.violate(Rule::Slot, is_homeless.then(|| format!("{} is evicted, and no node has room for it", pod.id)));
    }

    /// By the truth, as the write arrives.
    pub(crate) fn check_write(&mut self, write: &Request) {
        let cluster = &self.server.cluster;
        // A StatefulSet's pod comes back under its name, and the server refuses a write to the old one.
        if let Request::Evict { pod, uid } | Request::DeletePod { pod, uid, .. } = write
            && cluster.pods().get(pod).is_some_and(|held| held.uid != *uid)
        {
            return;
        }
        let node = match write {
            Request::PatchNode { node, .. } | Request::Delete { kind: Kind::Node, object: node } => Some(&node.name),
            Request::Evict { pod, .. } | Request::DeletePod { pod, .. } => {
                cluster.pods().get(pod).and_then(|pod| pod.node.as_ref())
            }
            Request::Terminate { provider_id: Some(id), .. } => {
                cluster.node_with_provider_id(id).map(|node| &node.meta.name)
            }
            _ => None,
        };
        let foreign =
            node.filter(|node| self.foreign_nodes.contains(*node)).map(|node| format!("{node} is not ours: {write:?}"));
        let current = |at: &dovetail_reconciler::Precondition| {
            cluster.claims().get(&at.name).filter(|it| it.meta.version == at.version)
        };
        let (mut protected, mut disrupted) = (None, None);
        match write {
            Request::Evict { pod: id, .. } => {
                let pod = cluster.pods().get(id).filter(|pod| pod.do_not_disrupt == DoNotDisrupt::Always);
                protected = pod.map(|pod| format!("{} is protected, and is evicted", pod.id));
                disrupted = machine_of_pod(cluster, id).and_then(|machine| Some(machine.claim?.meta.name.clone()));
            }
            Request::Delete { kind: Kind::NodeClaim, object } => {
                let claim = current(object).filter(|it| it.status.conditions.is_true(CHOSEN));
                let claim = claim.filter(|it| !self.is_interrupted(it));
                (protected, disrupted) =
                    (claim.and_then(|it| protection(cluster, it)), claim.map(|it| it.meta.name.clone()));
            }
            Request::SetClaimStatus { claim, status } => {
                let claim = current(claim).filter(|claim| !claim.status.conditions.is_true(CHOSEN));
                let reason = status.conditions.get(CHOSEN).filter(|it| it.status == Some(true));
                if let Some((claim, reason)) = claim.zip(reason) {
                    let budget = self.budget_of(claim, &reason.reason).unwrap_or(usize::MAX);
                    self.checks.budgets.insert(claim.meta.name.clone(), budget);
                    self.checks.disrupted.remove(&claim.meta.name);
                }
            }
            _ => {}
        }
        self.violate(Rule::Ownership, foreign);
        self.violate(Rule::Protection, protected);
        disrupted.iter().for_each(|claim| self.check_budget(claim));
    }

    /// Its removal is then no choice, even if it had been chosen.
    fn is_interrupted(&self, claim: &Claim) -> bool {
        let machine = claim.status.provider_id.as_ref().and_then(|id| self.cloud.machines.get(id));
        machine.is_some_and(|machine| machine.is_interrupted)
    }

    /// How many nodes of the claim's pool may go at once. Schedules are not read.
    fn budget_of(&self, claim: &Claim, reason: &str) -> Option<usize> {
        let (cluster, name) = (&self.server.cluster, claim.pool()?);
        let claims = cluster.claims().values().filter(|other| other.pool() == Some(name));
        let size = claims.count() + self.checks.departures.iter().filter(|(_, pool)| pool == name).count();
        let budgets = cluster.pools.get(name)?.disruption.budgets.iter().filter(|budget| {
            budget.window.is_none()
                && budget.reasons.as_ref().is_none_or(|all| all.iter().any(|it| format!("{it:?}") == reason))
        });
        let allowed = budgets.map(|budget| match budget.size {
            BudgetSize::Nodes(count) => count as usize,
            BudgetSize::Percent(percent) => (size * percent as usize).div_ceil(100),
        });
        allowed.min()
    }

    /// At the first eviction from a chosen node, or at its deletion: a choice alone harms nothing, and may be taken
    /// back. Only chosen nodes count, since the controller may not yet know of other losses.
    fn check_budget(&mut self, name: &Name) {
        let (cluster, Checks { budgets, disrupted, .. }) = (&self.server.cluster, &mut self.checks);
        let is_voluntary = |claim: &&Claim| {
            let (conditions, id) = (&claim.status.conditions, claim.status.provider_id.as_ref());
            conditions.is_true(CHOSEN)
                && !conditions.is_true("InstanceTerminating")
                && cluster.machine_of_claim(claim).node.is_some()
                && id.and_then(|id| self.cloud.machines.get(id)).is_some_and(|machine| !machine.is_interrupted)
        };
        disrupted.retain(|other| cluster.claims().get(other).filter(is_voluntary).is_some());
        let Some((claim, budget)) = cluster.claims().get(name).filter(is_voluntary).zip(budgets.get(name)) else {
            return;
        };
        let others = disrupted.iter().filter(|other| cluster.claims()[*other].pool() == claim.pool()).count();
        let detail = format!("{name} is disrupted beside {others} others, under a budget of {budget}");
        let is_overspent = disrupted.insert(name.clone()) && others >= *budget;
        self.violate(Rule::Budget, is_overspent.then_some(detail));
    }

    /// Whether nothing but listings has been asked for this long.
    pub fn has_rested(&self, span: SignedDuration) -> bool {
        self.agenda.now >= self.last_write + span
    }

    /// For a world in which only a limit on nodes can leave a pod out, and nothing has gone wrong for a while.
    pub fn check_rest(&mut self, span: SignedDuration) {
        let cluster = &self.server.cluster;
        let is_full = cluster
            .pools
            .values()
            .all(|pool| pool.limits.get(keys::NODES).is_some_and(|limit| cluster.claims().len() as i64 >= *limit));
        let mut placeable = cluster.pods().values().filter(|pod| !pod.is_daemon() && (pod.node.is_some() || !is_full));
        let waiting = placeable.find(|pod| !pod.ready || pod.deleting.is_some());
        let waiting = waiting.map(|pod| format!("{} does not run", pod.id));
        let is_in_service =
            |id: &Name| cluster.claim_with_provider_id(id).is_some() && cluster.node_with_provider_id(id).is_some();
        let stray =
            self.cloud.machines.keys().find(|id| !is_in_service(id)).map(|id| format!("{id} serves as no node"));
        let marked = cluster.machines().find(|machine| {
            let is_ours = |key: &Name| {
                [keys::STEERING_TAINT, keys::DISRUPTED_TAINT, keys::UNREGISTERED_TAINT].contains(&key.as_str())
            };
            machine.is_deleting()
                || machine.node.is_none_or(|node| node.cordoned || node.taints.iter().any(|taint| is_ours(&taint.key)))
                || machine.claim.is_some_and(|it| {
                    it.status.conditions.is_true(CHOSEN) || it.meta.annotations.contains_key(keys::MOVE)
                })
        });
        let marked = marked.map(|machine| format!("a taint, a finalizer or a record is left on {machine:?}"));
        let restless = (!self.has_rested(span)).then(|| format!("the last write was at {}", self.last_write));
        self.violate(Rule::PodsRun, waiting);
        self.violate(Rule::NoLeftInstance, stray);
        self.violate(Rule::NoLeftMark, marked);
        self.violate(Rule::AtRest, restless);
    }
}

fn machine_of_pod<'a>(cluster: &'a Cluster, pod: &ObjectId) -> Option<Machine<'a>> {
    Some(cluster.machine_of_node(cluster.nodes().get(cluster.pods().get(pod)?.node.as_ref()?)?))
}

/// A claim with a `terminationGracePeriod` may go for drift whatever its pods say.
fn protection(cluster: &Cluster, claim: &Claim) -> Option<String> {
    let node = cluster.machine_of_claim(claim).node_name().filter(|_| claim.spec.termination_grace_period.is_none())?;
    let pod = cluster.pods_on(node).find(|pod| pod.do_not_disrupt == DoNotDisrupt::Always && pod.deleting.is_none())?;
    Some(format!("{} is deleted under the protected pod {}", claim.meta.name, pod.id))
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {:.3}: {}", self.rule, self.time, self.detail)
    }
}
