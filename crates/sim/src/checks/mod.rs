//! What must hold whatever goes wrong. Nothing here asks the planner what it thinks.
//!
//! The figures in these files are the manual's. Sharing the controller's constants would hide a wrong one.

mod causes;
mod disruption;
mod launches;
mod places;
mod rest;
mod workloads;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use dovetail_model::{Claim, Cluster, Kind, Machine, Name, ObjectId, Pod, SignedDuration, Timestamp, keys};
use dovetail_reconciler::{Precondition, Request};

use crate::clock::seconds;
use crate::{Setup, World};

/// A controller may act on the cluster as it was this long ago, since watches lag and requests are retried.
const STALENESS: SignedDuration = seconds(120);
/// The most by which a controller's clock is off.
pub(crate) const CLOCK_SKEW: SignedDuration = seconds(60);
/// The condition of a claim that has been chosen for voluntary disruption.
const CHOSEN: &str = "DisruptionReason";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// No claim has two instances.
    OneInstance,
    /// No launch passes a pool's limits.
    Limits,
    /// No pending pod gets a node of a lighter pool when a heavier one could launch the same.
    Weight,
    /// No more nodes are disrupted at once than a pool's budget or a policy's shared budget allows. Expired ones take turns.
    Budget,
    /// No disruption begins that a pool or a DisruptionPolicy forbids.
    Policy,
    /// `do-not-disrupt` holds, and no pod is deleted outright, until a drain's deadline.
    Protection,
    /// No pod is evicted by choice unless the controller sees room for it.
    Room,
    /// No eviction by choice takes a workload's last available pod, where that can be avoided.
    LastReadyPod,
    /// No eviction by choice leaves a workload with more unavailable pods than it allows.
    Allowance,
    /// No eviction by choice loses work that could be waited for, or takes a Job's last retry.
    Work,
    /// No successor is started beside a pod that must run alone.
    Overlap,
    /// No working node is deleted without a cause.
    Cause,
    /// No rollout halts for nodes that failed to join, unless some did.
    Halt,
    /// No node of another owner is touched.
    Ownership,

    // The others hold once the faults have stopped.
    PodsRun,
    BuffersHaveRoom,
    StaticPoolsHaveReplicas,
    NoEmptyNode,
    NoDriftedNode,
    NoExpiredNode,
    NoUnhealthyNode,
    NoReparentedPod,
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
    /// Turns on the rules that assume that only the scenario's timeline changes the cluster.
    pub(crate) is_bad_day: bool,
    /// Each setup that an edit has replaced, with the time of the edit.
    pub(crate) earlier_setups: Vec<(Timestamp, Arc<Setup>)>,
    /// When each claim that has gone lately went, and its pool.
    departures: VecDeque<(Timestamp, Name)>,
    /// By claim, its pool.
    pools: BTreeMap<Name, Name>,
    /// By claim, the budgets under which it was last chosen. `None` if none applies.
    budgets: BTreeMap<Name, Option<Vec<disruption::Budget>>>,
    /// Chosen claims that have lost a pod or been deleted.
    disrupted: BTreeSet<Name>,
    /// Deleted claims that have said that they only wait for pods to end.
    waited: BTreeSet<Name>,
    /// By claim, when an expired one lost its first pod or was deleted.
    turns: BTreeMap<Name, Timestamp>,
    /// Claims that the controller has seen due for repair. A repair goes on even if the node then recovers.
    repairable: BTreeSet<Name>,
    recent: workloads::RecentEvents,
    /// By claim.
    deletions: BTreeMap<Name, causes::Deletion>,
}

impl Checks {
    pub(crate) fn claim_changed(&mut self, name: &Name, claim: Option<&Claim>, now: Timestamp) {
        self.waited.extend(claim.is_some_and(Claim::awaits_completion).then(|| name.clone()));
        match claim {
            Some(claim) => self.pools.extend(claim.pool().map(|pool| (name.clone(), pool.clone()))),
            None => self.departures.extend(self.pools.remove(name).map(|pool| (now, pool))),
        }
        self.departures.retain(|(time, _)| now < *time + STALENESS);
    }
}

impl World {
    /// Judges a request by what the controller knew as it decided.
    pub(crate) fn check_decision(&mut self, request: &Request) {
        match request {
            Request::Evict { pod, uid } => {
                self.checks.recent.note_sending(uid, self.server.cluster.pods().get(pod).is_some_and(|it| it.ready));
                self.check_room(pod, uid);
            }
            Request::Delete { kind: Kind::NodeClaim, object: claim } | Request::PatchClaim { claim, .. } => {
                self.note_repair(&claim.name)
            }
            _ => {}
        }
    }

    /// Judges a request by the truth, as it arrives.
    pub(crate) fn check_write(&mut self, request: &Request) {
        let cluster = &self.server.cluster;
        // The server refuses a request with a stale precondition, such as one for a StatefulSet's earlier pod.
        let pod_at = |id: &ObjectId, uid: &Name| cluster.pods().get(id).filter(|pod| pod.uid == *uid).cloned();
        let claim_at =
            |at: &Precondition| cluster.claims().get(&at.name).filter(|it| it.meta.version == at.version).cloned();
        match request {
            Request::CreateClaim { claim, .. } if !cluster.claims().contains_key(&claim.meta.name) => {
                self.check_creation(claim)
            }
            Request::SetClaimStatus { claim, status } => {
                claim_at(claim).iter().for_each(|claim| self.note_choice(claim, status))
            }
            Request::Delete { kind: Kind::NodeClaim, object } => {
                if let Some(claim) = claim_at(object).filter(|claim| claim.meta.deleting.is_none()) {
                    self.check_deletion(&claim);
                }
            }
            Request::Evict { pod, uid } => {
                if let Some(pod) = pod_at(pod, uid) {
                    self.check_ownership(pod.node.as_ref(), request);
                    self.check_eviction(&pod);
                }
            }
            Request::DeletePod { pod, uid, .. } => {
                if let Some(pod) = pod_at(pod, uid) {
                    self.check_ownership(pod.node.as_ref(), request);
                    self.check_pod_deletion(&pod);
                }
            }
            Request::Reparent { pod, uid, .. } => {
                if let Some(pod) = pod_at(pod, uid) {
                    self.check_ownership(pod.node.as_ref(), request);
                    self.check_reparenting(&pod);
                    self.check_move_of(&pod);
                }
            }
            Request::PatchNode { node, .. } | Request::Delete { kind: Kind::Node, object: node } => {
                self.check_ownership(Some(&node.name), request)
            }
            Request::Terminate { provider_id: Some(id), .. } => {
                let node = cluster.node_with_provider_id(id).map(|node| node.meta.name.clone());
                self.check_ownership(node.as_ref(), request);
            }
            Request::SetPoolStatus { pool, status } => self.check_halt(&pool.name, status),
            _ => {}
        }
    }

    fn check_ownership(&mut self, node: Option<&Name>, request: &Request) {
        let foreign = node.filter(|node| self.foreign_nodes.contains(*node));
        self.violate(Rule::Ownership, foreign.map(|node| format!("{node} is not ours: {request:?}")));
    }

    fn violate(&mut self, rule: Rule, detail: Option<String>) {
        self.checks.violations.extend(detail.map(|detail| Violation { rule, time: self.clock.now, detail }));
    }

    /// The pools and policies in force, and those that the controller may still take to be.
    fn recent_definitions(&self) -> impl Iterator<Item = &Cluster> {
        let recent = self.checks.earlier_setups.iter().filter(|(edited, _)| self.clock.now < *edited + STALENESS);
        recent.map(|(_, setup)| setup.index.cluster()).chain([&self.server.cluster])
    }
}

fn machine_of_pod<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<Machine<'a>> {
    Some(cluster.machine_of_node(cluster.nodes().get(pod.node.as_ref()?)?))
}

fn pods_of<'a>(cluster: &'a Cluster, claim: &'a Claim) -> impl Iterator<Item = &'a Arc<Pod>> {
    cluster.machine_of_claim(claim).node_name().into_iter().flat_map(|node| cluster.pods_on(node))
}

fn claims_of<'a>(cluster: &'a Cluster, pool: &'a Name) -> impl Iterator<Item = &'a Claim> {
    cluster.claims().values().filter(move |claim| claim.pool() == Some(pool))
}

/// Whether evicting the pod would lose its work.
fn is_unfinished(pod: &Pod) -> bool {
    pod.owner.is_none() || pod.runs_to_completion
}

/// Whether the machine has been deleted, and all the pods that it has yet to evict are unfinished.
fn only_waits(cluster: &Cluster, machine: &Machine<'_>) -> bool {
    let mut pods = cluster.movable_pods(machine).filter(|pod| pod.deleting.is_none()).peekable();
    machine.is_deleting() && pods.peek().is_some() && pods.all(|pod| is_unfinished(pod))
}

fn is_replacement(claim: &Claim) -> bool {
    claim.meta.annotations.get(keys::MOVE).is_some_and(|record| record.contains("role=replacement"))
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} at {:.3}: {}", self.rule, self.time, self.detail)
    }
}
