//! What forbids the voluntary disruption of a node.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use dovetail_model::{Blocker, Cause, Cluster, DoNotDisrupt, KeepReason, Kind, LabelSource, Labels, Machine, Name};
use dovetail_model::{ObjectId, ObjectRef, Phase, Pod, PodBudget, Timestamp, keys};
use rustc_hash::FxHashMap;

use crate::timing::after;

/// What protects the machine or one of its pods. Of several blockers, this returns the one most likely to last.
pub fn blocker(cluster: &Cluster, machine: &Machine<'_>, now: Timestamp) -> Option<Blocker> {
    first_blocker(cluster, machine, now, |pod| pdbs_of(cluster, pod).collect(), |_| true)
}

/// As [`blocker`], leaving out the blockers that the cause overrides.
pub fn blocker_for(cluster: &Cluster, machine: &Machine<'_>, cause: Cause, now: Timestamp) -> Option<Blocker> {
    first_blocker(cluster, machine, now, |pod| pdbs_of(cluster, pod).collect(), |it| !is_overridden(it, machine, cause))
}

/// What keeps a source for good. A spent PodDisruptionBudget does not, since the move's own evictions spend it.
pub fn lasting_blocker(cluster: &Cluster, machine: &Machine<'_>, cause: Cause, now: Timestamp) -> Option<KeepReason> {
    let lasting = blocker_for(cluster, machine, cause, now).filter(|it| !matches!(it, Blocker::BudgetSpent { .. }));
    lasting.map(KeepReason::Blocked).or_else(|| {
        let pod = cluster.movable_pods(machine).find(|pod| !cause.replaces() && pod.tolerates_disruption())?;
        Some(KeepReason::ToleratesDisruption(pod.id.clone()))
    })
}

/// A drifted node with a `terminationGracePeriod` goes although its pods are protected: that period bounds the wait.
pub(crate) fn is_overridden(blocker: &Blocker, machine: &Machine<'_>, cause: Cause) -> bool {
    let has_deadline = machine.claim.is_some_and(|claim| claim.spec.termination_grace_period.is_some());
    cause == Cause::Drifted && has_deadline && yields_to_grace_period(blocker)
}

pub(crate) fn yields_to_grace_period(blocker: &Blocker) -> bool {
    matches!(blocker, Blocker::PodProtected { .. } | Blocker::BudgetSpent { .. } | Blocker::SeveralBudgets { .. })
}

/// PodDisruptionBudgets by namespace and a label that they require, for judging a whole cluster.
pub(crate) struct PdbIndex<'a> {
    cluster: &'a Cluster,
    by_label: BTreeMap<(&'a Name, &'a Name, &'a Name), Vec<&'a PodBudget>>,
    /// By namespace, the budgets whose selector requires no particular label value.
    others: BTreeMap<&'a Name, Vec<&'a PodBudget>>,
    /// A cache. Replicas share one copy of their labels.
    known: RefCell<FxHashMap<(&'a Name, *const Labels), Pdbs<'a>>>,
}

type Pdbs<'a> = Rc<[&'a PodBudget]>;

impl<'a> PdbIndex<'a> {
    pub(crate) fn new(cluster: &'a Cluster) -> Self {
        let mut index = Self { cluster, by_label: BTreeMap::new(), others: BTreeMap::new(), known: RefCell::default() };
        for budget in cluster.pod_budgets.values() {
            let namespace = &budget.id.namespace;
            // Budgets often share a label, such as the release's, so each is indexed by its least common one.
            let crowd = |key, value| index.by_label.get(&(namespace, key, value)).map_or(0, Vec::len);
            let anchors = budget.selector.anchors();
            match anchors.min_by_key(|each| each.values.iter().map(|value| crowd(&each.key, value)).sum::<usize>()) {
                Some(anchor) => anchor.values.iter().for_each(|value| {
                    index.by_label.entry((namespace, &anchor.key, value)).or_default().push(budget);
                }),
                None => index.others.entry(namespace).or_default().push(budget),
            }
        }
        index
    }

    /// As [`blocker`], among the blockers for which `counts` is true.
    pub(crate) fn blocker(
        &self,
        machine: &Machine<'_>,
        now: Timestamp,
        counts: impl Fn(&Blocker) -> bool,
    ) -> Option<Blocker> {
        first_blocker(self.cluster, machine, now, |pod| self.pdbs_of(pod), counts)
    }

    fn pdbs_of(&self, pod: &'a Pod) -> Pdbs<'a> {
        if pod.phase == Phase::Pending {
            return self.look_up(pod);
        }
        let key = (&pod.id.namespace, Arc::as_ptr(&pod.labels));
        self.known.borrow_mut().entry(key).or_insert_with(|| self.look_up(pod)).clone()
    }

    fn look_up(&self, pod: &'a Pod) -> Pdbs<'a> {
        let namespace = &pod.id.namespace;
        let filed = pod.labels.iter().filter_map(|(key, value)| self.by_label.get(&(namespace, key, value)));
        let near = filed.chain(self.others.get(namespace)).flatten().copied();
        let mut budgets: Vec<_> = near.filter(|budget| covers(budget, pod)).collect();
        budgets.sort_by_key(|budget| &budget.id);
        budgets.dedup_by_key(|budget| &budget.id);
        budgets.into()
    }
}

fn first_blocker<'a>(
    cluster: &'a Cluster,
    machine: &Machine<'_>,
    now: Timestamp,
    pdbs_of: impl Fn(&'a Pod) -> Pdbs<'a>,
    counts: impl Fn(&Blocker) -> bool,
) -> Option<Blocker> {
    let meta = machine.node.map(|node| &node.meta).or(machine.claim.map(|claim| &claim.meta));
    // A claim's annotations are copied to its Node, and a user who lifts the protection does it there.
    if meta.is_some_and(|meta| meta.annotations.label(keys::DO_NOT_DISRUPT) == Some("true")) {
        return Some(Blocker::NodeProtected);
    }
    let pods = cluster.pods_on(machine.node_name()?);
    pods.filter_map(|pod| pod_blocker(cluster, pod, &pdbs_of(pod), now)).filter(counts).min_by_key(rank)
}

fn pod_blocker(cluster: &Cluster, pod: &Pod, budgets: &[&PodBudget], now: Timestamp) -> Option<Blocker> {
    if pod.problem.is_some() {
        return Some(Blocker::UnreadablePod(pod.id.clone()));
    }
    if pod.deleting.is_some() {
        return None;
    }
    if pod.needs.uses_dra {
        return Some(Blocker::UsesDra(pod.id.clone()));
    }
    if let Some(blocker) = protection(pod, now) {
        return Some(blocker);
    }
    if pod.is_static() || pod.tolerates_disruption() {
        return None;
    }
    let is_unreadable = |id: &&ObjectId| {
        cluster.problems.contains_key(&ObjectRef { kind: Kind::PodDisruptionBudget, id: (*id).clone() })
    };
    if let Some(budget) = budgets.iter().map(|budget| &budget.id).find(is_unreadable) {
        return Some(Blocker::UnreadableBudget(budget.clone()));
    }
    overlap(pod, budgets).or_else(|| {
        let spent = budgets.iter().find(|budget| is_charged(budget, pod) && budget.disruptions_allowed <= 0)?;
        Some(Blocker::BudgetSpent { pod: pod.id.clone(), budget: spent.id.name.clone() })
    })
}

/// The pod's `do-not-disrupt`, while it holds.
pub fn protection(pod: &Pod, now: Timestamp) -> Option<Blocker> {
    let until = match pod.do_not_disrupt {
        DoNotDisrupt::Unset | DoNotDisrupt::Invalid => return None,
        DoNotDisrupt::Always => None,
        DoNotDisrupt::For(span) => pod.started.map(|started| after(started, span)),
    };
    until.is_none_or(|until| now < until).then(|| Blocker::PodProtected { pod: pod.id.clone(), until })
}

/// What forbids evicting the pod that the Eviction API does not know of, or would answer only with an internal error.
pub fn eviction_blocker(cluster: &Cluster, pod: &Pod, now: Timestamp) -> Option<Blocker> {
    protection(pod, now).or_else(|| overlap(pod, &pdbs_of(cluster, pod).collect::<Vec<_>>()))
}

fn overlap(pod: &Pod, budgets: &[&PodBudget]) -> Option<Blocker> {
    let names = || budgets.iter().map(|budget| budget.id.name.clone()).collect();
    (budgets.len() > 1).then(|| Blocker::SeveralBudgets { pod: pod.id.clone(), budgets: names() })
}

/// The Eviction API consults no budget for a pod that has not started.
fn covers(budget: &PodBudget, pod: &Pod) -> bool {
    pod.phase != Phase::Pending && budget.selector.matches(&*pod.labels)
}

/// Whether evicting a pod that the budget covers takes one of its disruptions.
pub(crate) fn is_charged(budget: &PodBudget, pod: &Pod) -> bool {
    pod.ready || !budget.allows_unhealthy
}

pub(crate) fn pdbs_of<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a PodBudget> {
    let from_namespace = cluster.pod_budgets.range(ObjectId::new(pod.id.namespace.clone(), "")..);
    from_namespace
        .take_while(|(id, _)| id.namespace == pod.id.namespace)
        .map(|(_, budget)| budget)
        .filter(|budget| covers(budget, pod))
}

/// A spent budget comes last. It ends by itself, and must not hide a blocker that does not.
fn rank(blocker: &Blocker) -> u8 {
    match blocker {
        Blocker::NodeProtected | Blocker::PodProtected { .. } => 0,
        Blocker::UnreadablePod(_) | Blocker::UsesDra(_) => 1,
        Blocker::UnreadableBudget(_) | Blocker::SeveralBudgets { .. } => 2,
        Blocker::BudgetSpent { .. } | Blocker::Reparented(_) => 3,
    }
}
