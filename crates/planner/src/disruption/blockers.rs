//! What forbids the voluntary disruption of a node.

use std::fmt;

use dovetail_model::{
    Cluster, DoNotDisrupt, LabelSource, Machine, Name, ObjectId, Phase, Pod, PodBudget, Timestamp, keys,
};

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

/// The first thing that protects the machine or one of its pods.
pub fn blocker(cluster: &Cluster, machine: &Machine<'_>, now: Timestamp) -> Option<Blocker> {
    let meta = machine.node.map(|node| &node.meta).or(machine.claim.map(|claim| &claim.meta));
    // A claim's annotations are copied to its Node, and a user who lifts the protection does it there.
    if meta.is_some_and(|meta| meta.annotations.label(keys::DO_NOT_DISRUPT) == Some("true")) {
        return Some(Blocker::NodeProtected);
    }
    cluster.pods_on(machine.node_name()?).find_map(|pod| pod_blocker(cluster, pod, now))
}

fn pod_blocker(cluster: &Cluster, pod: &Pod, now: Timestamp) -> Option<Blocker> {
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
    overlapping_budgets(cluster, pod).or_else(|| {
        let allows =
            |budget: &PodBudget| budget.disruptions_allowed > 0 || (budget.always_allows_unhealthy && !pod.ready);
        let spent = budgets_of(cluster, pod).find(|budget| !allows(budget))?;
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
    let budgets: Vec<_> = budgets_of(cluster, pod).map(|budget| budget.id.name.clone()).collect();
    (budgets.len() > 1).then(|| Blocker::SeveralBudgets { pod: pod.id.clone(), budgets })
}

/// The Eviction API consults no budget for a pod that has not started.
fn budgets_of<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = &'a PodBudget> {
    let from_namespace = cluster.pod_budgets.range(ObjectId::new(pod.id.namespace.clone(), "")..);
    from_namespace
        .take_while(|(id, _)| id.namespace == pod.id.namespace && pod.phase != Phase::Pending)
        .map(|(_, budget)| budget)
        .filter(|budget| budget.selector.matches(&*pod.labels))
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
