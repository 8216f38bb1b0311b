//! The next step for each pod that is to leave its node by choice.

use std::cell::{OnceCell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use dovetail_model::{Blocker, Cause, Cluster, Job, KeepReason, Machine, Name, NoOverlap, ObjectId, Owner, OwnerRef};
use dovetail_model::{Pod, Reparenting, SignedDuration, Timestamp, WorkloadHold};
use rustc_hash::FxHashMap;

use super::health::{Health, Spec, time_to_start};
use super::overlap::{obstacle, retry_time};
use super::unfinished::{is_unfinished_work, pods_to_move};
use crate::deadlines::effective_expiry;
use crate::pdbs::{PdbIndex, pdbs_of};
use crate::policy::EffectivePolicy;
use crate::timing::{after, whole_seconds};

/// What pacing depends on besides the cluster and the time.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PacingInputs {
    /// The pods whose eviction or reparenting has been sent, and does not show yet.
    pub departing: BTreeSet<ObjectId>,
    pub no_pod_patches: bool,
    /// The namespaces in which a patch of a pod has been refused lately.
    pub refused_in: BTreeSet<Name>,
    /// The pools in which nodes are deleted first, so that pods which are pending at a limit can run.
    pub making_room: BTreeSet<Name>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum PodStep {
    Evict,
    /// Evict the pod, although its workload then has no Ready pod for a while.
    EvictLast(NoOverlap),
    /// Start its successor first.
    Reparent {
        deployment: OwnerRef,
        record: Reparenting,
    },
    Wait(KeepReason),
}

/// How far the successor of a reparented pod has come.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Progress {
    Starting,
    /// The pod may be evicted.
    Available,
    /// The Deployment is rolling out, or wants the pod no longer, so its ReplicaSet must have the pod back.
    Overtaken,
    /// The successor, if there is one, has not become Ready in time.
    Failed(Option<ObjectId>),
}

/// A namespace, and the kind and name of a workload.
type WorkloadKey<'a> = (&'a Name, &'a str, &'a Name);

type PodsByOwner<'a> = BTreeMap<(&'a Name, &'a Owner), Vec<&'a Arc<Pod>>>;

/// Counts each owner's unavailable pods, whichever move or drain has taken them.
pub struct Pacer<'a> {
    cluster: &'a Cluster,
    inputs: &'a PacingInputs,
    now: Timestamp,
    /// A cache, which also holds what has been [taken](Self::take).
    workloads: RefCell<FxHashMap<WorkloadKey<'a>, Health<'a>>>,
    /// The workload of each controller.
    keys: RefCell<FxHashMap<WorkloadKey<'a>, WorkloadKey<'a>>>,
    unbound: OnceCell<PodsByOwner<'a>>,
    pdbs: Option<Rc<PdbIndex<'a>>>,
    taken: BTreeSet<&'a ObjectId>,
}

impl<'a> Pacer<'a> {
    pub fn new(cluster: &'a Cluster, inputs: &'a PacingInputs, now: Timestamp) -> Self {
        Self {
            cluster,
            inputs,
            now,
            workloads: RefCell::default(),
            keys: RefCell::default(),
            unbound: OnceCell::new(),
            pdbs: None,
            taken: BTreeSet::new(),
        }
    }

    /// For judging a whole cluster, where reading a namespace's budgets for each pod would take seconds.
    pub(crate) fn with_index(self, pdbs: Rc<PdbIndex<'a>>) -> Self {
        Self { pdbs: Some(pdbs), ..self }
    }

    /// For a pod that the node does not [wait for](super::is_awaited).
    pub fn step(&self, machine: &Machine<'_>, pod: &'a Pod, cause: Cause) -> PodStep {
        let (policy, saves) = (EffectivePolicy::of_machine(self.cluster, machine), cause == Cause::Underutilized);
        if is_unfinished_work(pod) {
            let hold = (saves && !policy.allows_lost_work()).then(|| self.lost_work_hold(pod, false)).flatten();
            return hold.map_or(PodStep::Evict, wait);
        }
        let may_stay = saves || cause.keeps_source();
        let is_paced = cause.is_voluntary() && (pod.ready || may_stay) && pod.is_movable() && !pod.is_placeholder();
        let Some(health) = is_paced.then(|| self.health(pod)).flatten().filter(|it| it.wanted > 0) else {
            return PodStep::Evict;
        };
        if !pod.ready {
            // A pod that is starting may be Ready by the time that its eviction arrives.
            let may_start = health.is_changing && policy.paces_by_owner();
            return if may_start { wait(WorkloadHold::Starting(pod.id.clone())) } else { PodStep::Evict };
        }
        // Its successor, or that of another user of the volume, cannot start until it has gone.
        if machine.is_deleting() && self.cluster.volume_holders(pod).any(|(_, other)| other.node != pod.node) {
            return PodStep::Evict;
        }
        let (id, others, paces) = (|| pod.id.clone(), health.others(pod), policy.paces_by_owner());
        // Pods that find no node, as at a pool's limit, would otherwise keep an expired node for good.
        let is_overdue =
            cause == Cause::Expired && machine.claim.and_then(effective_expiry).is_some_and(|it| it <= self.now);
        // Nor may they prevent the repack that would make room for them.
        let makes_room = saves && machine.pool().is_some_and(|pool| self.inputs.making_room.contains(pool));
        let ignores_unplaced = is_overdue || makes_room;
        let unavailable =
            (health.wanted - 1 - others).saturating_sub(if ignores_unplaced { health.unplaced } else { 0 });
        let short = || match health.is_changing {
            true => wait(WorkloadHold::Starting(id())),
            false => wait(WorkloadHold::Unavailable { pod: id(), unavailable: unavailable.max(1) }),
        };
        if let Some((successor, _)) = health.newest_unready(pod).filter(|(_, is_stuck)| *is_stuck && paces) {
            return wait(WorkloadHold::SuccessorNotReady { pod: id(), successor: successor.id.clone() });
        }
        if others > 0 && unavailable == 0 && !policy.passes_blocking_budgets() {
            return PodStep::Evict;
        }
        let pdb = match &self.pdbs {
            Some(index) => index.pdbs_of(pod).first().copied(),
            None => pdbs_of(self.cluster, pod).next(),
        };
        let no_overlap = || match may_stay {
            true => obstacle(self.cluster, &policy, pod).or(self.lacks_right(pod)),
            false => self.no_overlap(machine, pod),
        };
        if let Some(pdb) = pdb.filter(|pdb| pdb.disruptions_allowed <= 0) {
            return if health.is_changing {
                short()
            } else if unavailable == 0 && policy.passes_blocking_budgets() && no_overlap().is_none() {
                self.reparent(pod, &health, others + 1)
            } else {
                PodStep::Wait(KeepReason::Blocked(Blocker::BudgetSpent { pod: id(), budget: pdb.id.name.clone() }))
            };
        }
        if others > 0 {
            let is_up_to_pdb = pdb.is_some() && pod.owner_of_kind("StatefulSet").is_none();
            return if !paces || is_up_to_pdb || unavailable < health.allowance() { PodStep::Evict } else { short() };
        }
        let is_alone = health.wanted == 1 && !health.is_changing;
        match no_overlap() {
            _ if !paces && health.wanted > 1 => PodStep::Evict,
            None if health.is_changing => short(),
            None => self.reparent(pod, &health, 1),
            Some(_) if !is_alone => short(),
            Some(why) if may_stay && !policy.allows_downtime() => wait(WorkloadHold::LastReadyPod { pod: id(), why }),
            Some(why) => PodStep::EvictLast(why),
        }
    }

    /// Counts the pod as gone, for the steps of later ones.
    pub fn take(&mut self, pod: &'a Pod) {
        self.taken.insert(&pod.id);
        if let Some(mut health) = self.health(pod) {
            health.is_changing |= health.available.remove(&pod.id.name);
        }
    }

    /// Why the machine should not be a source. A wait for pods that are starting is no reason, since it ends soon.
    pub fn hold(&self, machine: &Machine<'a>, cause: Cause) -> Option<KeepReason> {
        let policy = EffectivePolicy::of_machine(self.cluster, machine);
        pods_to_move(self.cluster, machine, cause, self.now).filter(|pod| pod.deleting.is_none()).find_map(|pod| {
            match self.step(machine, pod, cause) {
                // The blockers judge a PodDisruptionBudget that no policy passes.
                PodStep::Wait(KeepReason::Blocked(_)) if !policy.passes_blocking_budgets() => None,
                PodStep::Wait(why) => Some(why).filter(|why| !why.is_transient()),
                _ => None,
            }
        })
    }

    /// As [`Self::hold`], for a consolidation that has yet to be planned, and may take any number of a Job's pods.
    /// The pods whose successors would start first are added to `overlapping`.
    pub(crate) fn hold_for_saving(&self, machine: &Machine<'a>, overlapping: &mut Vec<ObjectId>) -> Option<KeepReason> {
        self.hold(machine, Cause::Underutilized).or_else(|| {
            let allows_lost_work = EffectivePolicy::of_machine(self.cluster, machine).allows_lost_work();
            self.cluster.movable_pods(machine).find_map(|pod| {
                let has_rules = !pod.needs.spread.is_empty() || !pod.needs.anti_affinity.is_empty();
                if has_rules && matches!(self.step(machine, pod, Cause::Underutilized), PodStep::Reparent { record, .. } if record.awaited == 1) {
                    overlapping.push(pod.id.clone());
                }
                let is_at_risk = is_unfinished_work(pod) && !allows_lost_work;
                is_at_risk.then(|| self.lost_work_hold(pod, true)).flatten().map(KeepReason::Workload)
            })
        })
    }

    /// A Ready pod of the machine whose workload has no available pod on any other node.
    pub(crate) fn last_pods(&self, machine: &Machine<'_>) -> impl Iterator<Item = &'a Arc<Pod>> {
        let is_last = |pod: &&'a Arc<Pod>| {
            let is_elsewhere = |name: &&Name| {
                let other = self.cluster.pods().get(&ObjectId::new(pod.id.namespace.clone(), (*name).clone()));
                other.is_some_and(|other| other.node != pod.node)
            };
            self.health(pod).is_some_and(|health| !health.available.iter().any(is_elsewhere))
        };
        let pods = self.cluster.movable_pods(machine);
        pods.filter(|pod| pod.ready && pod.deleting.is_none() && !is_unfinished_work(pod)).filter(is_last)
    }

    /// Why the successor of a pod that must go cannot start first. An extra replica is then better than an outage.
    pub(crate) fn no_overlap(&self, machine: &Machine<'_>, pod: &Pod) -> Option<NoOverlap> {
        let obstacle = obstacle(self.cluster, &EffectivePolicy::of_machine(self.cluster, machine), pod);
        obstacle.filter(|it| *it != NoOverlap::MemoryAutoscaler).or(self.lacks_right(pod))
    }

    /// How many pods the pod's workload wants.
    pub(crate) fn replicas(&self, pod: &'a Pod) -> u32 {
        self.health(pod).map_or(1, |health| health.wanted)
    }

    /// How long a new pod of this pod's workload may take to become Ready.
    pub(crate) fn deadline(&self, pod: &'a Pod) -> Option<SignedDuration> {
        self.health(pod).map(|health| health.spec.deadline)
    }

    /// The pods of the pod's workload that have no node.
    pub fn unbound_siblings(&self, pod: &'a Pod) -> Vec<&'a Arc<Pod>> {
        let owners = self.health(pod).map(|health| health.spec.owners.clone()).unwrap_or_default();
        owners.iter().flat_map(|owner| self.unbound_of(&pod.id.namespace, owner)).collect()
    }

    pub fn progress(&self, pod: &'a Pod, record: &Reparenting) -> Progress {
        let set = pod.owner_of_kind("ReplicaSet").and_then(|id| self.cluster.workloads.replica_sets.get(&id));
        let is_wanted = set.is_some_and(|set| set.uid == record.replica_set.uid && set.replicas > 0);
        let Some(health) = self.health(pod).filter(|it| is_wanted && it.wanted > 0 && !it.spec.is_rolling) else {
            return Progress::Overtaken;
        };
        let is_available = !pod.ready || health.available.len() as u32 >= record.awaited.min(health.wanted);
        // A PodDisruptionBudget can still refuse the eviction, and gets as long again.
        let time = health.spec.deadline.saturating_mul(if is_available { 2 } else { 1 });
        if self.now >= after(record.since, time) || (health.spec.is_failing && !is_available) {
            Progress::Failed(health.newest_unready(pod).map(|(successor, _)| successor.id.clone()))
        } else if is_available {
            Progress::Available
        } else {
            Progress::Starting
        }
    }

    fn reparent(&self, pod: &Pod, health: &Health<'_>, awaited: u32) -> PodStep {
        if let Some(until) = retry_time(pod).filter(|until| self.now < *until) {
            return wait(WorkloadHold::FailedStart { pod: pod.id.clone(), until });
        }
        if health.spec.is_rolling || health.spec.is_failing {
            return wait(WorkloadHold::Unavailable { pod: pod.id.clone(), unavailable: 1 });
        }
        // Only a what-if gets here without the ReplicaSet.
        let name = pod.owner.as_ref().map(|owner| owner.name.clone()).unwrap_or_default();
        let set = self.cluster.workloads.replica_sets.get(&ObjectId::new(pod.id.namespace.clone(), name.clone()));
        let set = set.cloned().unwrap_or_default();
        let record =
            Reparenting { replica_set: OwnerRef { name, uid: set.uid }, since: whole_seconds(self.now), awaited };
        PodStep::Reparent { deployment: set.deployment.unwrap_or_default(), record }
    }

    fn lacks_right(&self, pod: &Pod) -> Option<NoOverlap> {
        (self.inputs.no_pod_patches || self.inputs.refused_in.contains(&pod.id.namespace))
            .then_some(NoOverlap::NoPatchRight)
    }

    /// Each evicted pod costs its Job a retry. `all_may_go` counts all the Job's pods, and not only those that are going.
    fn lost_work_hold(&self, pod: &Pod, all_may_go: bool) -> Option<WorkloadHold> {
        let (cluster, id) = (self.cluster, pod.id.clone());
        let Some(owner) = &pod.owner else { return Some(WorkloadHold::NoController(id)) };
        let Some(job) = pod.owner_of_kind("Job") else { return Some(WorkloadHold::RunsToCompletion(id)) };
        let unknown = if cluster.assumptions.has_default_owners { Job::default().retries_left } else { Some(0) };
        let retries = cluster.workloads.jobs.get(&job).map_or(unknown, |job| job.retries_left)? as usize;
        let goes = |it: &&Arc<Pod>| {
            all_may_go
                || it.id == pod.id
                || it.deleting.is_some()
                || self.inputs.departing.contains(&it.id)
                || self.taken.contains(&it.id)
        };
        let evictions = cluster.bound_pods_of(&pod.id.namespace, owner).filter(goes).take(retries).count();
        (evictions >= retries).then_some(WorkloadHold::LastRetry(id))
    }

    fn health(&self, pod: &'a Pod) -> Option<RefMut<'_, Health<'a>>> {
        let (cluster, namespace, owner) = (self.cluster, &pod.id.namespace, pod.owner.as_ref()?);
        let key = *self.keys.borrow_mut().entry((namespace, &owner.kind, &owner.name)).or_insert_with(|| {
            let set = pod.owner_of_kind("ReplicaSet").and_then(|id| cluster.workloads.replica_sets.get(&id));
            match set.and_then(|set| set.deployment.as_ref()).filter(|_| !cluster.lacks_deployment_of(pod)) {
                Some(deployment) => (namespace, "Deployment", &deployment.name),
                None => (namespace, owner.kind.as_str(), &owner.name),
            }
        });
        let count = || {
            let mut spec = Spec::of(cluster, pod, owner);
            let pods_of = |owner| cluster.bound_pods_of(namespace, owner).chain(self.unbound_of(namespace, owner));
            let pods: Vec<_> = spec.owners.iter().flat_map(pods_of).collect();
            spec.deadline = spec.deadline.max(time_to_start(pods.iter().map(|pod| &***pod)));
            Health::of(cluster, spec, pods.into_iter(), &self.inputs.departing, self.now)
        };
        Some(RefMut::map(self.workloads.borrow_mut(), |workloads| workloads.entry(key).or_insert_with(count)))
    }

    fn unbound_of(&self, namespace: &Name, owner: &Owner) -> Vec<&'a Arc<Pod>> {
        let by_owner = self.unbound.get_or_init(|| {
            let mut by_owner = BTreeMap::<_, Vec<_>>::new();
            for pod in self.cluster.unbound_pods() {
                pod.owner.iter().for_each(|owner| by_owner.entry((&pod.id.namespace, owner)).or_default().push(pod));
            }
            by_owner
        });
        by_owner.get(&(namespace, owner)).cloned().unwrap_or_default()
    }
}

fn wait(hold: WorkloadHold) -> PodStep {
    PodStep::Wait(KeepReason::Workload(hold))
}
