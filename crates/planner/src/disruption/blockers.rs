//! What forbids the voluntary disruption of a node.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use dovetail_model::{
    Cluster, DoNotDisrupt, Kind, LabelSource, Labels, Machine, Name, ObjectId, ObjectRef, Phase, Pod, PodBudget,
    Timestamp, keys,
};
use rustc_hash::FxHashMap;

use super::Purpose;
use crate::time::after;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Blocker {
    /// `do-not-disrupt` on the Node or, before there is one, on its claim.
    NodeProtected,
    /// `until` is set for a timed protection whose pod has started.
    PodProtected {
        pod: ObjectId,
        until: Option<Timestamp>,
    },
    UnreadablePod(ObjectId),
    UnreadableBudget(ObjectId),
    UsesDra(ObjectId),
    BudgetSpent {
        pod: ObjectId,
        budget: Name,
    },
    /// The Eviction API refuses a pod that several PodDisruptionBudgets select.
    SeveralBudgets {
        pod: ObjectId,
        budgets: Vec<Name>,
    },
}

/// What protects the machine or one of its pods. Of several, it is the one most likely to last.
pub fn blocker(cluster: &Cluster, machine: &Machine<'_>, now: Timestamp) -> Option<Blocker> {
    blocker_among(cluster, machine, now, |_| true)
}

pub(super) fn blocker_among(
    cluster: &Cluster,
    machine: &Machine<'_>,
    now: Timestamp,
    counts: impl Fn(&Blocker) -> bool,
) -> Option<Blocker> {
    first_blocker(cluster, machine, now, |pod| budgets_of(cluster, pod).collect(), counts)
}

/// A drifted node with a `terminationGracePeriod` goes although its pods are protected: that period bounds the wait.
pub(super) fn is_overridden(blocker: &Blocker, machine: &Machine<'_>, purpose: Purpose) -> bool {
    let has_deadline = machine.claim.is_some_and(|claim| claim.spec.termination_grace_period.is_some());
    purpose == Purpose::Drift && has_deadline && yields_to_grace_period(blocker)
}

pub(super) fn yields_to_grace_period(blocker: &Blocker) -> bool {
    matches!(blocker, Blocker::PodProtected { .. } | Blocker::BudgetSpent { .. } | Blocker::SeveralBudgets { .. })
}

/// PodDisruptionBudgets by namespace and a label that they require, for judging a whole cluster.
pub(super) struct BudgetIndex<'a> {
    cluster: &'a Cluster,
    by_label: BTreeMap<(&'a Name, &'a Name, &'a Name), Vec<&'a PodBudget>>,
    /// By namespace, those that require no one value.
    others: BTreeMap<&'a Name, Vec<&'a PodBudget>>,
    /// Replicas share their labels, and so their answer.
    known: RefCell<FxHashMap<(&'a Name, *const Labels), Budgets<'a>>>,
}

type Budgets<'a> = Rc<[&'a PodBudget]>;

impl<'a> BudgetIndex<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        let mut index = Self { cluster, by_label: BTreeMap::new(), others: BTreeMap::new(), known: RefCell::default() };
        for budget in cluster.pod_budgets.values() {
            let namespace = &budget.id.namespace;
            // Budgets often share a label, such as the release's, so each is filed under its least crowded one.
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

    /// The same answer as [`blocker_among`].
    pub(super) fn blocker(
        &self,
        machine: &Machine<'_>,
        now: Timestamp,
        counts: impl Fn(&Blocker) -> bool,
    ) -> Option<Blocker> {
        first_blocker(self.cluster, machine, now, |pod| self.budgets_of(pod), counts)
    }

    fn budgets_of(&self, pod: &'a Pod) -> Budgets<'a> {
        if pod.phase == Phase::Pending {
            return self.look_up(pod);
        }
        let key = (&pod.id.namespace, Arc::as_ptr(&pod.labels));
        self.known.borrow_mut().entry(key).or_insert_with(|| self.look_up(pod)).clone()
    }

    fn look_up(&self, pod: &'a Pod) -> Budgets<'a> {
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
    budgets_of: impl Fn(&'a Pod) -> Budgets<'a>,
    counts: impl Fn(&Blocker) -> bool,
) -> Option<Blocker> {
    let meta = machine.node.map(|node| &node.meta).or(machine.claim.map(|claim| &claim.meta));
    // A claim's annotations are copied to its Node, and a user who lifts the protection does it there.
    if meta.is_some_and(|meta| meta.annotations.label(keys::DO_NOT_DISRUPT) == Some("true")) {
        return Some(Blocker::NodeProtected);
    }
    let pods = cluster.pods_on(machine.node_name()?);
    pods.filter_map(|pod| pod_blocker(cluster, pod, &budgets_of(pod), now)).filter(counts).min_by_key(Blocker::rank)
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
pub(crate) fn protection(pod: &Pod, now: Timestamp) -> Option<Blocker> {
    let until = match pod.do_not_disrupt {
        DoNotDisrupt::Unset | DoNotDisrupt::Invalid => return None,
        DoNotDisrupt::Always => None,
        DoNotDisrupt::For(span) => pod.started.map(|started| after(started, span)),
    };
    until.is_none_or(|until| now < until).then(|| Blocker::PodProtected { pod: pod.id.clone(), until })
}

pub(crate) fn overlapping_budgets(cluster: &Cluster, pod: &Pod) -> Option<Blocker> {
    overlap(pod, &budgets_of(cluster, pod).collect::<Vec<_>>())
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
pub(super) fn is_charged(budget: &PodBudget, pod: &Pod) -> bool {
    pod.ready || !budget.allows_unhealthy
}

pub(super) fn budgets_of<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a PodBudget> {
    let from_namespace = cluster.pod_budgets.range(ObjectId::new(pod.id.namespace.clone(), "")..);
    from_namespace
        .take_while(|(id, _)| id.namespace == pod.id.namespace)
        .map(|(_, budget)| budget)
        .filter(|budget| covers(budget, pod))
}

impl Blocker {
    /// A spent budget comes last: it passes by itself, and must not hide what does not.
    fn rank(&self) -> u8 {
        match self {
            Self::NodeProtected | Self::PodProtected { .. } => 0,
            Self::UnreadablePod(_) | Self::UsesDra(_) => 1,
            Self::UnreadableBudget(_) | Self::SeveralBudgets { .. } => 2,
            Self::BudgetSpent { .. } => 3,
        }
    }

    pub(super) fn cause(&self) -> &'static str {
        match self {
            Self::NodeProtected => "do-not-disrupt on the node",
            Self::PodProtected { .. } => "do-not-disrupt on a pod",
            Self::UnreadablePod(_) => "unreadable pod",
            Self::UnreadableBudget(_) => "unreadable PodDisruptionBudget",
            Self::UsesDra(_) => "pod with resource claims",
            Self::BudgetSpent { .. } => "PodDisruptionBudget",
            Self::SeveralBudgets { .. } => "overlapping PodDisruptionBudgets",
        }
    }

    pub(super) fn pod(&self) -> Option<&ObjectId> {
        match self {
            Self::NodeProtected | Self::UnreadableBudget(_) => None,
            Self::UnreadablePod(pod) | Self::UsesDra(pod) => Some(pod),
            Self::PodProtected { pod, .. } | Self::BudgetSpent { pod, .. } | Self::SeveralBudgets { pod, .. } => {
                Some(pod)
            }
        }
    }

    pub(super) fn remedy(&self) -> String {
        let annotation = keys::DO_NOT_DISRUPT;
        match self {
            Self::NodeProtected => format!("remove the annotation {annotation} from the Node"),
            Self::PodProtected { pod, until: None } => format!("remove the annotation {annotation} from pod {pod}"),
            Self::PodProtected { pod, until: Some(until) } => {
                format!("wait until {until}, or remove the annotation from pod {pod}")
            }
            Self::UnreadablePod(pod) => format!("correct or delete pod {pod}"),
            Self::UnreadableBudget(budget) => format!("correct or delete PodDisruptionBudget {budget}"),
            Self::UsesDra(pod) => format!("move pod {pod} yourself, or wait for it to end"),
            Self::BudgetSpent { pod, budget } => {
                format!("loosen PodDisruptionBudget {}/{budget}, or give it more healthy pods", pod.namespace)
            }
            Self::SeveralBudgets { pod, .. } => format!("change their selectors so that only one matches pod {pod}"),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let annotation = keys::DO_NOT_DISRUPT;
        match self {
            Self::NodeProtected => write!(f, "it has the annotation {annotation}"),
            Self::PodProtected { pod, until: None } => write!(f, "pod {pod} has the annotation {annotation}"),
            Self::PodProtected { pod, until: Some(until) } => {
                write!(f, "{annotation} protects pod {pod} until {until}")
            }
            Self::UnreadablePod(pod) => write!(f, "pod {pod} cannot be read"),
            Self::UnreadableBudget(budget) => write!(f, "PodDisruptionBudget {budget} cannot be read"),
            Self::UsesDra(pod) => write!(f, "pod {pod} has Dynamic Resource Allocation claims"),
            Self::BudgetSpent { pod, budget } => {
                write!(f, "PodDisruptionBudget {budget} allows no eviction of pod {pod}")
            }
            Self::SeveralBudgets { pod, budgets } => {
                write!(f, "pod {pod} cannot be evicted, as it has several PodDisruptionBudgets: {}", budgets.join(", "))
            }
        }
    }
}
