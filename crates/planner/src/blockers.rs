//! What forbids the voluntary disruption of a node.

use dovetail_model::{Blocker, Cause, Cluster, DoNotDisrupt, KeepReason, Kind, LabelSource, Machine};
use dovetail_model::{ObjectId, ObjectRef, Pod, PodBudget, Timestamp, keys};

use crate::deadlines::is_expired;
use crate::pdbs::{PdbIndex, Pdbs, is_charged, pdbs_of};
use crate::timing::after;
use crate::workloads::{displaced_pods, may_pass_budget};

/// What protects the machine or one of its pods. Of several blockers, this returns the one most likely to last.
pub fn blocker(cluster: &Cluster, machine: &Machine<'_>, now: Timestamp) -> Option<Blocker> {
    first_blocker(cluster, machine, now, |pod| pdbs_of(cluster, pod).collect(), |_| true)
}

/// As [`blocker`], leaving out the blockers that the cause overrides.
pub fn blocker_for(cluster: &Cluster, machine: &Machine<'_>, cause: Cause, now: Timestamp) -> Option<Blocker> {
    first_blocker(
        cluster,
        machine,
        now,
        |pod| pdbs_of(cluster, pod).collect(),
        |it| !is_overridden(cluster, it, machine, cause, now),
    )
}

/// What keeps a source for good. A spent PodDisruptionBudget or a reparented pod does not, since the move causes those.
pub fn lasting_blocker(cluster: &Cluster, machine: &Machine<'_>, cause: Cause, now: Timestamp) -> Option<KeepReason> {
    let lasting = blocker_for(cluster, machine, cause, now)
        .filter(|it| !matches!(it, Blocker::BudgetSpent { .. } | Blocker::Reparented(_)));
    lasting.map(KeepReason::Blocked).or_else(|| {
        let must_move = !cause.replaces() && !cause.keeps_source();
        let pod = cluster.movable_pods(machine).find(|pod| must_move && pod.tolerates_disruption())?;
        Some(KeepReason::ToleratesDisruption(pod.id.clone()))
    })
}

/// Some nodes are deleted although their pods are protected. Termination still honours the protection, up to a deadline.
/// On a node that stays, what protects a pod matters only if that pod moves.
pub(crate) fn is_overridden(
    cluster: &Cluster,
    blocker: &Blocker,
    machine: &Machine<'_>,
    cause: Cause,
    now: Timestamp,
) -> bool {
    let Some(claim) = machine.claim else { return false };
    match cause {
        Cause::Drifted => claim.spec.termination_grace_period.is_some() && yields_to_grace_period(blocker),
        Cause::Expired => {
            is_expired(claim, now)
                && matches!(blocker, Blocker::NodeProtected | Blocker::PodProtected { .. } | Blocker::Gang { .. })
        }
        _ if cause.keeps_source() => match blocker {
            Blocker::PodProtected { pod, .. }
            | Blocker::BudgetSpent { pod, .. }
            | Blocker::SeveralBudgets { pod, .. } => !displaced_pods(cluster, machine, cause).contains(pod),
            _ => false,
        },
        cause => cause == Cause::Unhealthy,
    }
}

pub(crate) fn yields_to_grace_period(blocker: &Blocker) -> bool {
    matches!(blocker, Blocker::PodProtected { .. } | Blocker::BudgetSpent { .. } | Blocker::SeveralBudgets { .. })
}

/// As [`blocker`], among the blockers for which `counts` is true. The index makes it quick for a whole cluster.
pub(crate) fn indexed_blocker<'a>(
    cluster: &'a Cluster,
    pdbs: &PdbIndex<'a>,
    machine: &Machine<'_>,
    now: Timestamp,
    counts: impl Fn(&Blocker) -> bool,
) -> Option<Blocker> {
    first_blocker(cluster, machine, now, |pod| pdbs.pdbs_of(pod), counts)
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
    if meta.is_some_and(|meta| meta.annotations.label(keys::DO_NOT_DISRUPT) == Some("true"))
        && counts(&Blocker::NodeProtected)
    {
        return Some(Blocker::NodeProtected);
    }
    let pods = cluster.pods_on(machine.node_name()?);
    pods.filter_map(|pod| pod_blocker(cluster, machine, pod, &pdbs_of(pod), now, &counts))
        .filter(&counts)
        .min_by_key(rank)
}

fn pod_blocker(
    cluster: &Cluster,
    machine: &Machine<'_>,
    pod: &Pod,
    budgets: &[&PodBudget],
    now: Timestamp,
    counts: impl Fn(&Blocker) -> bool,
) -> Option<Blocker> {
    if pod.problem.is_some() {
        return Some(Blocker::UnreadablePod(pod.id.clone()));
    }
    if pod.deleting.is_some() {
        return None;
    }
    if let Some(blocker) = tie_to_node(cluster, pod).filter(counts).or_else(|| protection(pod, now)) {
        return Some(blocker);
    }
    if pod.reparented.is_some() {
        return Some(Blocker::Reparented(pod.id.clone()));
    }
    if pod.asks_to_stay() {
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
        let blocker = || Blocker::BudgetSpent { pod: pod.id.clone(), budget: spent.id.name.clone() };
        (!may_pass_budget(cluster, machine, pod)).then(blocker)
    })
}

/// What keeps a successor from taking the pod's place on another node.
fn tie_to_node(cluster: &Cluster, pod: &Pod) -> Option<Blocker> {
    if let Some(request) = pod.provisioning_request() {
        return Some(Blocker::Booked(request));
    }
    if let Some(gang) = cluster.gang_of(pod) {
        return Some(Blocker::Gang { pod: pod.id.clone(), gang: gang.clone() });
    }
    if let Some(claim) = pod.needs.resource_claims().iter().find_map(|claim| claim.shared()) {
        return Some(Blocker::SharedResourceClaim { pod: pod.id.clone(), claim: claim.name.clone() });
    }
    pod.needs.device_problem().map(|cause| Blocker::Devices { pod: pod.id.clone(), cause: cause.clone() })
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

/// A spent budget comes last. It ends by itself, and must not hide a blocker that does not.
fn rank(blocker: &Blocker) -> u8 {
    match blocker {
        Blocker::NodeProtected | Blocker::PodProtected { .. } => 0,
        Blocker::UnreadablePod(_) | Blocker::Devices { .. } | Blocker::SharedResourceClaim { .. } => 1,
        Blocker::Gang { .. } | Blocker::Booked(_) => 1,
        Blocker::UnreadableBudget(_) | Blocker::SeveralBudgets { .. } => 2,
        Blocker::BudgetSpent { .. } | Blocker::Reparented(_) => 3,
    }
}
