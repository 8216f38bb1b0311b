//! Which pods need a place, and an audited plan for them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_check::audit;
use dovetail_model::{Cause, Claim, Cluster, Machine, ObjectId, Placement, Plan, Pod, Target, Timestamp};
use dovetail_model::{Unplaced, UnschedulableReason, keys};
use dovetail_solver::{Options, solve};

use crate::blockers::protection;
use crate::deadlines::annotated_deadline;
use crate::pdbs::{is_charged, pdbs_of};
use crate::workloads::{is_awaited, is_deleted_by_choice};

/// Provisionable pods and the movable pods of machines that are being deleted, less those already planned on a live claim.
pub fn pods_to_place(cluster: &Cluster, now: Timestamp) -> Vec<Arc<Pod>> {
    let (mut planned, mut displaced) = (BTreeSet::new(), Vec::new());
    for machine in cluster.machines() {
        if machine.is_deleting() {
            displaced.extend(cluster.movable_pods(&machine).filter(|pod| !stays(cluster, &machine, pod, now)));
        } else if let Some(claim) = machine.planning_claim().filter(|_| !machine.is_unreadable()) {
            planned.extend(&claim.planned_pods);
        }
    }
    // A gang's scheduler may not mark the pods that fit, which wait unbound for the others. They need their room kept.
    let stuck: BTreeSet<_> =
        cluster.unbound_pods().filter(|it| it.unschedulable).filter_map(|it| cluster.gang_of(it)).collect();
    let waits_for_gang = |pod: &Pod| {
        pod.group.as_deref().is_some_and(|it| stuck.contains(it))
            && cluster.awaits_node(pod)
            && cluster.nominated_machine(pod).is_none()
    };
    let pending = cluster.unbound_pods().filter(|pod| cluster.is_provisionable(pod) || waits_for_gang(pod));
    pending.chain(displaced).filter(|pod| !planned.contains(&pod.id)).cloned().collect()
}

/// Whether the pod of a machine that is being deleted gets no other place for now.
fn stays(cluster: &Cluster, machine: &Machine<'_>, pod: &Pod, now: Timestamp) -> bool {
    // `do-not-disrupt` can keep a pod on its node with no end in sight. Room for it could idle for days.
    let must_leave = !machine.is_ready() || machine.claim.is_some_and(ends_regardless);
    let is_held =
        !must_leave && pod.deleting.is_none() && (protection(pod, now).is_some() || awaits_replica(cluster, pod));
    is_held || (machine.claim.is_some_and(is_deleted_by_choice) && is_awaited(cluster, machine, pod, now))
}

/// Whether the pod's PodDisruptionBudget waits for a pending replica, whose zone depends on where this pod is.
fn awaits_replica(cluster: &Cluster, pod: &Pod) -> bool {
    let mut rules = pod.needs.spread.iter().map(|it| &it.key).chain(pod.needs.anti_affinity.iter().map(|it| &it.key));
    let is_replica = |other: &Pod| other.owner == pod.owner && other.id.namespace == pod.id.namespace;
    rules.any(|key| key != keys::HOSTNAME)
        && pdbs_of(cluster, pod).any(|pdb| is_charged(pdb, pod) && pdb.disruptions_allowed <= 0)
        && cluster.unbound_pods().any(|other| is_replica(other) && cluster.is_provisionable(other))
}

/// The cluster, with the pods that stay on machines that are being deleted counted in the rules between pods.
pub(super) fn with_staying_pods(cluster: &Cluster, now: Timestamp) -> Cow<'_, Cluster> {
    let mut assumed = Cow::Borrowed(cluster);
    for machine in cluster.machines().filter(Machine::is_deleting) {
        let staying = cluster.movable_pods(&machine).filter(|pod| stays(cluster, &machine, pod, now));
        staying.for_each(|pod| assumed.to_mut().assume_staying(pod));
    }
    assumed
}

/// Whether a deleted claim's node ends whatever protects its pods. Only the claim tells, so a restart changes nothing.
pub fn ends_regardless(claim: &Claim) -> bool {
    claim.spec.termination_grace_period.is_some()
        || annotated_deadline(claim).is_some()
        || matches!(Cause::stored_on(claim), Some(Cause::Interrupted(_)))
}

/// Solves, then audits. A fault costs only the node or the placement that it concerns.
pub fn provision(cluster: &Cluster, pods: &[Arc<Pod>], options: &Options) -> Plan {
    match pods.iter().any(|pod| cluster.gang_of(pod).is_some()) {
        true => super::gangs::provision(cluster, pods, options),
        false => audited(cluster, solve(cluster, pods, options)),
    }
}

/// Drops what the audit finds faulty. What is left may have depended on that, so the audit is repeated.
pub fn audited(cluster: &Cluster, mut plan: Plan) -> Plan {
    loop {
        let faults = audit(cluster, &plan);
        if faults.is_empty() {
            return plan;
        }
        let (mut by_pod, mut by_target) = (BTreeMap::<ObjectId, String>::new(), BTreeMap::new());
        for fault in faults {
            let text = fault.problem.to_string();
            match fault.pod {
                Some(pod) => by_pod.entry(pod).or_insert(text),
                None => by_target.entry(fault.target).or_insert(text),
            };
        }
        let fault_of = |each: &Placement| by_pod.get(&each.pod.id).or_else(|| by_target.get(&each.target));
        let before = plan.new_nodes.len() + plan.placements.len();
        let mut dropped = withdraw(&mut plan, |each| fault_of(each).is_some());
        if plan.new_nodes.len() + plan.placements.len() == before {
            // The faults name nothing that can be dropped, so no part of the plan can be trusted.
            dropped = withdraw(&mut plan, |_| true);
        }
        let mut by_fault: BTreeMap<String, Vec<Arc<Pod>>> = BTreeMap::new();
        for each in dropped {
            let fault = fault_of(&each).or(by_pod.values().chain(by_target.values()).next());
            by_fault.entry(fault.cloned().unwrap_or_default()).or_default().push(each.pod);
        }
        let unplaced = by_fault
            .into_iter()
            .map(|(fault, pods)| Unplaced { pods, reason: UnschedulableReason::FailedAudit(fault) });
        plan.unplaced.extend(unplaced);
        if plan.placements.is_empty() {
            return plan;
        }
    }
}

/// Takes placements out of a plan, with the new nodes that are then empty.
pub fn withdraw(plan: &mut Plan, unwanted: impl Fn(&Placement) -> bool) -> Vec<Placement> {
    let dropped: Vec<_> = plan.placements.extract_if(.., |each| unwanted(each)).collect();
    for each in &dropped {
        if let Target::New(index) = each.target
            && let Some(node) = plan.new_nodes.get_mut(index)
        {
            node.requests -= &each.pod.needs.requests;
        }
    }
    let used: BTreeSet<_> = plan.placements.iter().map(|each| each.target.clone()).collect();
    let mut renumbered = BTreeMap::new();
    for (index, node) in std::mem::take(&mut plan.new_nodes).into_iter().enumerate() {
        if used.contains(&Target::New(index)) {
            renumbered.insert(Target::New(index), Target::New(plan.new_nodes.len()));
            plan.new_nodes.push(node);
        }
    }
    for each in &mut plan.placements {
        if let Some(target) = renumbered.get(&each.target) {
            each.target = target.clone();
        }
    }
    dropped
}

#[cfg(test)]
mod tests {
    use dovetail_model::{MachineId, Meta, NewNode, Node, Resources, SchedulingSpec};

    use super::*;

    fn placement(name: &str, cpu: i64, target: Target) -> Placement {
        let needs = Arc::new(SchedulingSpec { requests: Resources::new(cpu, 0, 1), ..SchedulingSpec::default() });
        Placement { pod: Arc::new(Pod { id: ObjectId::new("default", name), needs, ..Pod::default() }), target }
    }

    #[test]
    fn a_fault_costs_only_what_it_concerns() {
        let mut cluster = Cluster::default();
        for name in ["a", "b"] {
            let meta = Meta { name: name.into(), ..Meta::default() };
            cluster.insert_node(Node { meta, allocatable: Resources::new(1000, 0, 10), ..Node::default() });
        }
        let on = |name: &str| Target::Existing(MachineId::Node(name.into()));
        let sound = placement("sound", 500, on("a"));
        let placements =
            vec![placement("large", 2000, on("b")), sound.clone(), placement("poolless", 1, Target::New(0))];
        let plan = audited(&cluster, Plan { new_nodes: vec![NewNode::default()], placements, unplaced: Vec::new() });

        assert_eq!((plan.new_nodes, plan.placements), (vec![], vec![sound]));
        assert!(plan.unplaced.iter().all(|each| matches!(each.reason, UnschedulableReason::FailedAudit(_))));
        let dropped = plan.unplaced.iter().flat_map(|each| &each.pods).map(|pod| pod.id.name.as_str());
        assert_eq!(dropped.collect::<BTreeSet<_>>(), ["large", "poolless"].into());
    }

    #[test]
    fn the_nodes_that_remain_are_renumbered() {
        let node = |pool: &str| NewNode { pool: pool.into(), requests: Resources::new(30, 0, 2), ..NewNode::default() };
        let placements = [("x", 0), ("y", 1), ("x", 1)].map(|(name, node)| placement(name, 10, Target::New(node)));
        let mut plan =
            Plan { new_nodes: vec![node("a"), node("b")], placements: placements.to_vec(), unplaced: vec![] };
        assert_eq!(withdraw(&mut plan, |each| each.pod.id.name == "x").len(), 2);
        assert_eq!(plan.new_nodes, [NewNode { requests: Resources::new(20, 0, 1), ..node("b") }]);
        assert_eq!(plan.placements, [placement("y", 10, Target::New(0))]);
    }
}
