//! Pending pods that can run only on a node that is full, and which of its other pods move to make room for them.
//!
//! A new node is of no use to a DaemonSet's pod, nor to one that must share a host or a `ReadWriteOnce` volume with a pod
//! that runs. Replacing that host would take all such pods down at once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_check::audit;
use dovetail_model::{AffinityTerm, Cluster, Machine, Name, Node, ObjectId, Placement, Plan, Pod};
use dovetail_model::{DoNotDisrupt, LabelSource, Phase, Resources, SchedulingSpec, Target, keys};

use super::overlap::obstacle;
use crate::pdbs::pdbs_of;
use crate::policy::EffectivePolicy;

/// Each audit reads the whole cluster. The nodes after this many have their turn once the first have made room.
const MOST_AUDITS: usize = 16;

#[derive(Debug)]
pub(crate) struct Crowding<'a> {
    /// The pending pod that has waited longest for the room.
    pub(crate) waiting: &'a Pod,
    /// The pods that move, with those that are leaving already.
    pub(crate) displaced: BTreeSet<&'a ObjectId>,
}

/// Whether the pod's spec could tie it to the node of another pod.
pub fn may_be_tied(pod: &Pod) -> bool {
    host_terms(pod).next().is_some() || !pod.volume_claims.is_empty()
}

/// By node. A pending pod counts on one node only. The result holds while the node is tainted and its pods leave, so
/// no move has to record it.
pub(crate) fn crowded_nodes(cluster: &Cluster) -> BTreeMap<&Name, Crowding<'_>> {
    let mut by_node = BTreeMap::<_, Vec<_>>::new();
    for pod in cluster.unbound_pods().filter(|pod| may_be_tied(pod) && cluster.is_provisionable(pod)) {
        hosts_of(cluster, pod).into_iter().for_each(|node| by_node.entry(node).or_default().push(pod));
    }
    if by_node.is_empty() {
        return BTreeMap::new();
    }
    let mut served: BTreeSet<_> = cluster.claims().values().flat_map(|claim| &claim.planned_pods).collect();
    let (mut crowded, mut audits) = (BTreeMap::new(), 0..MOST_AUDITS);
    for (name, mut waiting) in by_node {
        let Some(machine) =
            cluster.nodes().get(name).map(|node| cluster.machine_of_node(node)).filter(may_give_up_pods)
        else {
            continue;
        };
        waiting.retain(|pod| !served.contains(&pod.id));
        waiting.sort_by_key(|pod| (Reverse(pod.priority), pod.created));
        let host = Host::new(cluster, machine, &waiting);
        let mut waiting = host.within_room(waiting);
        if waiting.is_empty() || audits.next().is_none() {
            continue;
        }
        host.retain_admitted(&mut waiting);
        served.extend(waiting.iter().map(|pod| &pod.id));
        let Some(first) = waiting.iter().min_by_key(|pod| pod.created) else { continue };
        crowded.insert(name, Crowding { waiting: first, displaced: host.displaced_by(&waiting) });
    }
    crowded
}

/// The DaemonSets' pods that kube-scheduler has refused and that preempt nothing, each with its node.
pub(crate) fn refused_daemons(cluster: &Cluster) -> impl Iterator<Item = (&Name, &Arc<Pod>)> {
    let is_refused = |pod: &&Arc<Pod>| {
        pod.is_daemon() && pod.unschedulable && pod.nominated_node.is_none() && pod.deleting.is_none()
    };
    let refused = cluster.unbound_pods().filter(is_refused);
    refused.filter_map(|pod| Some((pod.needs.nodes.0.first()?.names.first()?.only_value()?, pod)))
}

/// What makes room on the machine for those of its refused DaemonSets' pods that it could hold.
pub(crate) fn crowding_by_daemons<'a>(
    cluster: &'a Cluster,
    machine: Machine<'a>,
    mut waiting: Vec<&'a Arc<Pod>>,
) -> Option<Crowding<'a>> {
    // An audit for each node of a fleet would take too long, so no pod moves for one that may lack more than room.
    let bound = || machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node));
    let is_taken = |port| bound().flat_map(|it| &it.needs.host_ports).any(|other| other.clashes_with(port));
    let is_repelled = |pod: &Pod| {
        let mut terms = cluster.bound_anti_affinity().filter(|(term, _)| selects(cluster, term, pod));
        terms.any(|(term, mut others)| {
            let domain = machine.label(&term.key);
            domain.is_some()
                && others.any(|other| cluster.machine_of_pod(other).is_some_and(|it| it.label(&term.key) == domain))
        })
    };
    waiting.retain(|pod| {
        let SchedulingSpec { host_ports, affinity, anti_affinity, spread, .. } = &*pod.needs;
        let has_rules = !(affinity.is_empty() && anti_affinity.is_empty() && spread.is_empty());
        !has_rules && pod.volume_claims.is_empty() && !host_ports.iter().any(is_taken) && !is_repelled(pod)
    });
    waiting.sort_by_key(|pod| (Reverse(pod.priority), pod.created));
    let host = Host::new(cluster, Some(machine).filter(may_give_up_pods)?, &waiting);
    let waiting = host.within_room(waiting);
    let first = waiting.iter().min_by_key(|pod| pod.created)?;
    Some(Crowding { waiting: first, displaced: host.displaced_by(&waiting) })
}

impl Crowding<'_> {
    /// Whether a pod has yet to be evicted.
    pub(crate) fn needs_move(&self, cluster: &Cluster) -> bool {
        self.displaced.iter().filter_map(|id| cluster.pods().get(*id)).any(|pod| !is_leaving(pod))
    }
}

/// The pods that a move takes off a crowded machine.
pub(super) fn making_room_on<'a>(cluster: &'a Cluster, machine: &Machine<'a>) -> BTreeSet<&'a ObjectId> {
    let crowding = machine.node_name().and_then(|node| {
        let waiting = || refused_daemons(cluster).filter(|(it, _)| *it == node).map(|(_, pod)| pod).collect();
        let by_daemons = || crowding_by_daemons(cluster, *machine, waiting());
        crowded_nodes(cluster).remove(node).or_else(by_daemons)
    });
    crowding.map(|it| it.displaced).unwrap_or_default()
}

struct Host<'a> {
    cluster: &'a Cluster,
    machine: Machine<'a>,
    leaving: Vec<&'a Pod>,
    /// The pods that can go with no harm, those that are best moved first.
    spare: Vec<&'a Pod>,
    /// What the pods that stay in any case leave free.
    room: Resources,
}

impl<'a> Host<'a> {
    fn new(cluster: &'a Cluster, machine: Machine<'a>, waiting: &[&'a Arc<Pod>]) -> Self {
        let pods: Vec<_> = machine.node_name().into_iter().flat_map(|node| cluster.pods_on(node)).collect();
        let policy = EffectivePolicy::of_machine(cluster, &machine);
        let terms: BTreeSet<_> = pods.iter().chain(waiting).flat_map(|pod| host_terms(pod)).collect();
        let is_tied = |pod: &Pod| {
            host_terms(pod).next().is_some()
                || terms.iter().any(|term| selects(cluster, term, pod))
                || pod.claim_ids().any(|claim| cluster.users_of(&claim).any(|other| other.id != pod.id))
        };
        let replicas = |pod: &Pod| pod.owner.iter().flat_map(|it| cluster.bound_pods_of(&pod.id.namespace, it)).count();
        // A pod that may preempt the DaemonSet's could do the same on its next node.
        let outranks_daemon = |pod: &Pod| waiting.iter().any(|it| it.is_daemon() && it.priority < pod.priority);
        let is_spare = |pod: &Pod| {
            pod.is_movable()
                && !outranks_daemon(pod)
                && !is_tied(pod)
                && !super::is_unfinished_work(pod)
                && !pod.tolerates_disruption()
                && !pod.is_placeholder()
                && matches!(pod.do_not_disrupt, DoNotDisrupt::Unset | DoNotDisrupt::Invalid)
                && (replicas(pod) > 1 || obstacle(cluster, &policy, pod).is_none() || policy.allows_downtime())
        };
        let mut host =
            Self { cluster, machine, leaving: Vec::new(), spare: Vec::new(), room: machine.allocatable().into_owned() };
        for pod in pods.iter().filter(|pod| pod.phase != Phase::Finished) {
            if is_leaving(pod) {
                host.leaving.push(pod);
            } else if is_spare(pod) {
                host.spare.push(pod);
            } else {
                host.room -= &pod.needs.requests;
            }
        }
        // Nothing here changes as pods leave, so a move goes on with the pods that it began with.
        host.spare.sort_by_cached_key(|pod| {
            let has_budget = pdbs_of(cluster, pod).next().is_some();
            (!pod.volume_claims.is_empty(), has_budget, Reverse(pod.needs.requests.clone()), pod.id.clone())
        });
        host
    }

    /// The pods that the node's resources could hold, once every spare pod has gone.
    fn within_room(&self, mut waiting: Vec<&'a Arc<Pod>>) -> Vec<&'a Arc<Pod>> {
        let mut room = self.room.clone();
        waiting.retain(|pod| {
            let fits = pod.needs.requests.exceeds(&room).is_none();
            if fits {
                room -= &pod.needs.requests;
            }
            fits
        });
        waiting
    }

    /// Keeps the pods that lack nothing but room on the node.
    fn retain_admitted(&self, waiting: &mut Vec<&'a Arc<Pod>>) {
        let mut assumed = self.cluster.clone();
        self.leaving.iter().chain(&self.spare).for_each(|pod| drop(assumed.remove_pod(&pod.id)));
        if let Some(node) = self.machine.node {
            let taints = node.taints.iter().filter(|taint| taint.key != keys::DISRUPTED_TAINT).cloned().collect();
            assumed.insert_node(Node { taints, ..node.clone() });
        }
        let place = |pod: &&Arc<Pod>| Placement { pod: Arc::clone(pod), target: Target::Existing(self.machine.id()) };
        let faults = audit(&assumed, &Plan { placements: waiting.iter().map(place).collect(), ..Plan::default() });
        waiting.retain(|pod| faults.iter().all(|fault| fault.pod.as_ref().is_some_and(|id| *id != pod.id)));
    }

    /// Keeps as many spare pods as fit beside the waiting ones, starting with those that are worst to move.
    fn displaced_by(&self, waiting: &[&'a Arc<Pod>]) -> BTreeSet<&'a ObjectId> {
        let mut room = self.room.clone();
        waiting.iter().for_each(|pod| room -= &pod.needs.requests);
        let mut displaced: BTreeSet<_> = self.leaving.iter().map(|pod| &pod.id).collect();
        for pod in self.spare.iter().rev() {
            match pod.needs.requests.exceeds(&room) {
                None => room -= &pod.needs.requests,
                Some(_) => drop(displaced.insert(&pod.id)),
            }
        }
        displaced
    }
}

/// The nodes that the pod is tied to. There are none if a new node could serve it, as with an affinity to a daemon.
fn hosts_of<'a>(cluster: &'a Cluster, pod: &'a Pod) -> BTreeSet<&'a Name> {
    let selected = host_terms(pod).map(|term| {
        cluster.bound_pods_matching(&term.selector, |namespace| cluster.term_covers_namespace(term, namespace))
    });
    let neighbours = selected.filter(|pods| pods.iter().all(|it| !it.is_daemon())).flatten().map(|it| &**it);
    let holders = cluster.volume_holders(pod).map(|(_, holder)| holder);
    neighbours.chain(holders).filter_map(|other| other.node.as_ref()).collect()
}

fn host_terms(pod: &Pod) -> impl Iterator<Item = &AffinityTerm> {
    pod.needs.affinity.iter().filter(|term| term.key == keys::HOSTNAME)
}

fn selects(cluster: &Cluster, term: &AffinityTerm, pod: &Pod) -> bool {
    term.selector.matches(&*pod.labels) && cluster.term_covers_namespace(term, &pod.id.namespace)
}

pub(super) fn may_give_up_pods(machine: &Machine<'_>) -> bool {
    machine.claim.is_some() && machine.is_in_service() && machine.is_ready() && !machine.is_deleting()
}

fn is_leaving(pod: &Pod) -> bool {
    pod.deleting.is_some() || pod.reparented.is_some()
}
