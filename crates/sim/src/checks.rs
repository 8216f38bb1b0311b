//! What must hold whatever goes wrong. Nothing here asks the planner what it thinks.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use dovetail_model::{BudgetSize, Claim, Cluster, DoNotDisrupt, Kind, Machine, Name, ObjectId, Resources};
use dovetail_model::{SignedDuration, Timestamp, keys};
use dovetail_planner::Write;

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
    pub(crate) fn check_decision(&mut self, write: &Write) {
        let (Write::Evict { pod, .. }, Some(process)) = (write, &self.process) else { return };
        let view = process.index.cluster();
        let Some((pod, home)) = view.pods().get(pod).zip(machine_of_pod(view, pod)) else { return };
        let is_open = |other: &Machine<'_>| other.id() != home.id() && !other.is_leaving();
        let has_slot =
            || view.machines().filter(is_open).filter_map(|it| it.node).any(|node| suits(view, pod, node, false));
        let is_homeless = !home.is_leaving() && pod.is_movable() && !has_slot();
        self.violate(Rule::Slot, is_homeless.then(|| format!("{} is evicted, and no node has room for it", pod.id)));
    }

    /// By the truth, as the write arrives.
    pub(crate) fn check_write(&mut self, write: &Write) {
        let cluster = &self.server.cluster;
        let node = match write {
            Write::PatchNode { node, .. } | Write::Delete { kind: Kind::Node, object: node } => Some(&node.name),
            Write::Evict { pod, .. } | Write::DeletePod { pod, .. } => {
                cluster.pods().get(pod).and_then(|pod| pod.node.as_ref())
            }
            Write::Terminate { provider_id: Some(id), .. } => {
                cluster.node_with_provider_id(id).map(|node| &node.meta.name)
            }
            _ => None,
        };
        let foreign =
            node.filter(|node| self.foreign_nodes.contains(*node)).map(|node| format!("{node} is not ours: {write:?}"));
        let current =
            |at: &dovetail_planner::Revision| cluster.claims().get(&at.name).filter(|it| it.meta.version == at.version);
        let (mut protected, mut overspent) = (None, None);
        match write {
            Write::Evict { pod, .. } => {
                let pod = cluster.pods().get(pod).filter(|pod| pod.do_not_disrupt == DoNotDisrupt::Always);
                protected = pod.map(|pod| format!("{} is protected, and is evicted", pod.id));
            }
            Write::Delete { kind: Kind::NodeClaim, object } => {
                protected = current(object)
                    .filter(|it| it.status.conditions.is_true(CHOSEN))
                    .and_then(|it| protection(cluster, it));
            }
            Write::SetClaimStatus { claim, status } => {
                let claim = current(claim).filter(|claim| !claim.status.conditions.is_true(CHOSEN));
                let reason = status.conditions.get(CHOSEN).filter(|it| it.status == Some(true));
                overspent = claim.zip(reason).and_then(|(claim, reason)| self.overspending(claim, &reason.reason));
            }
            _ => {}
        }
        self.violate(Rule::Ownership, foreign);
        self.violate(Rule::Protection, protected);
        self.violate(Rule::Budget, overspent);
    }

    /// Only what the controller chose is counted, since it may not yet know of other losses. Schedules are not read.
    fn overspending(&self, claim: &Claim, reason: &str) -> Option<String> {
        let (cluster, name) = (&self.server.cluster, claim.pool()?);
        let claims = || cluster.claims().values().filter(|other| other.pool() == Some(name));
        let size = claims().count() + self.checks.departures.iter().filter(|(_, pool)| pool == name).count();
        let budgets = cluster.pools.get(name)?.disruption.budgets.iter().filter(|budget| {
            budget.window.is_none()
                && budget.reasons.as_ref().is_none_or(|all| all.iter().any(|it| format!("{it:?}") == reason))
        });
        let allowed = budgets.map(|budget| match budget.size {
            BudgetSize::Nodes(count) => count as usize,
            BudgetSize::Percent(percent) => (size * percent as usize).div_ceil(100),
        });
        // An empty node that has gained a pod stays, though its condition may take a moment to say so.
        let is_reprieved = |it: &Claim| {
            let mut pods = cluster.machine_of_claim(it).node_name().into_iter().flat_map(|node| cluster.pods_on(node));
            let is_for_emptiness = it.status.conditions.get(CHOSEN).is_some_and(|chosen| chosen.reason == "Empty");
            is_for_emptiness && it.meta.deleting.is_none() && pods.any(|pod| pod.is_movable())
        };
        let is_going = |it: &&Claim| {
            let conditions = &it.status.conditions;
            conditions.is_true(CHOSEN) && !conditions.is_true("InstanceTerminating") && !is_reprieved(it)
        };
        let (allowed, going) = (allowed.min()?, claims().filter(is_going).count());
        (going >= allowed).then(|| {
            format!("{} is chosen as {reason} beside {going} others, under a budget of {allowed}", claim.meta.name)
        })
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
            machine.is_leaving()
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
