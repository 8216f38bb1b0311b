//! How many of a workload's pods are available.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use dovetail_model::{Cluster, Deployment, Name, ObjectId, Owner, Pod, SignedDuration, Timestamp};

use super::unfinished::is_deleted_by_choice;
use crate::timing::{LONGEST_POD_START, STUCK_POD_AGE, after};

/// What a workload asks for. A Deployment is one workload, however many ReplicaSets it has.
pub(super) struct Spec {
    /// The controllers of its pods.
    pub(super) owners: Vec<Owner>,
    /// `None` for an owner of another kind. It is taken to want the pods that it has.
    pub(super) replicas: Option<u32>,
    /// `None` is the default of a Deployment.
    max_unavailable: Option<u32>,
    min_ready: SignedDuration,
    /// How long a new pod may take to become Ready.
    pub(super) deadline: SignedDuration,
    /// Whether more than one of its ReplicaSets wants pods.
    pub(super) is_rolling: bool,
    /// Whether its ReplicaSet cannot create pods.
    pub(super) is_failing: bool,
}

impl Spec {
    pub(super) fn of(cluster: &Cluster, pod: &Pod, owner: &Owner) -> Self {
        let (workloads, namespace) = (&cluster.workloads, &pod.id.namespace);
        let replica_set = pod.owner_of_kind("ReplicaSet").and_then(|id| workloads.replica_sets.get(&id));
        let mut spec = Self {
            owners: vec![owner.clone()],
            replicas: replica_set.map(|set| set.replicas),
            max_unavailable: Some(1),
            min_ready: SignedDuration::ZERO,
            deadline: Deployment::DEFAULT_PROGRESS_DEADLINE,
            is_rolling: false,
            is_failing: replica_set.is_some_and(|set| set.is_failing),
        };
        if let Some((id, deployment)) = cluster.deployment_of(pod) {
            // A Deployment names its ReplicaSets after itself.
            let is_named_so = |name: &Name| name.starts_with(id.name.as_str());
            let (sets, mut active) = (workloads.replica_sets.range(id.clone()..), 0);
            let sets = sets.take_while(|(it, _)| it.namespace == *namespace && is_named_so(&it.name));
            for (other, set) in sets.filter(|(_, set)| set.deployment.as_ref().is_some_and(|it| it.name == id.name)) {
                if other.name != owner.name {
                    spec.owners.push(Owner { kind: owner.kind.clone(), name: other.name.clone() });
                }
                spec.is_failing |= set.is_failing && set.replicas > 0;
                active += usize::from(set.replicas > 0);
            }
            spec.is_rolling = active > 1;
            spec.replicas = Some(deployment.replicas);
            spec.max_unavailable = Some(deployment.rolling_update.map_or(1, |update| update.max_unavailable));
            (spec.min_ready, spec.deadline) = (deployment.min_ready, deployment.progress_deadline);
        } else if cluster.assumptions.has_default_owners && cluster.lacks_deployment_of(pod) {
            spec.max_unavailable = None;
        } else if owner.kind == "StatefulSet"
            && let Some(set) = workloads.stateful_sets.get(&ObjectId::new(namespace.clone(), owner.name.clone()))
        {
            (spec.replicas, spec.min_ready) = (Some(set.replicas), set.min_ready);
        }
        spec
    }
}

/// How long a new pod gets to become Ready, going by these pods of its workload: twice what the quickest took.
pub(crate) fn time_to_start<'a>(pods: impl Iterator<Item = &'a Pod>) -> SignedDuration {
    let times = pods.filter_map(|pod| Some(pod.ready_since?.duration_since(pod.started?)));
    times.min().filter(|time| *time <= LONGEST_POD_START).unwrap_or_default() * 2
}

pub(super) struct Health<'a> {
    pub(super) spec: Spec,
    pub(super) wanted: u32,
    /// The pods that are Ready, have been for `minReadySeconds`, and are not about to go.
    pub(super) available: BTreeSet<&'a Name>,
    /// Whether pods are starting or stopping, so that the figures will change by themselves.
    pub(super) is_changing: bool,
    /// How many pods have had no node for as long as a pod gets to become Ready.
    pub(super) unplaced: u32,

    /// By controller, its newest pod, if that is not Ready and no pod as new is. Each comes with whether it has had all the
    /// time that it gets, on a node that works.
    newest_unready: BTreeMap<&'a Owner, (&'a Pod, bool)>,
}

impl<'a> Health<'a> {
    pub(super) fn of(
        cluster: &'a Cluster,
        spec: Spec,
        pods: impl Iterator<Item = &'a Arc<Pod>>,
        departing: &BTreeSet<ObjectId>,
        now: Timestamp,
    ) -> Self {
        let is_late = |pod: &Pod| now >= after(pod.started.unwrap_or(pod.created), spec.deadline);
        let (mut available, mut newest) = (BTreeSet::new(), BTreeMap::<_, &Pod>::new());
        let (mut present, mut stopping, mut is_changing, mut has_late_pod) = (0, 0, false, false);
        let mut unplaced = 0;
        for pod in pods {
            if let Some(end) = pod.deleting {
                let is_stuck = now >= after(end, STUCK_POD_AGE);
                stopping += u32::from(!is_stuck);
                // Its successor has the same name, and so cannot be created.
                has_late_pod |= is_stuck && pod.owner_of_kind("StatefulSet").is_some();
                continue;
            }
            if pod.reparented.is_some() {
                is_changing = true;
                continue;
            }
            present += 1;
            if let Some(latest) = pod.owner.as_ref().map(|owner| newest.entry(owner).or_insert(pod))
                && (latest.created, latest.ready) < (pod.created, pod.ready)
            {
                *latest = pod;
            }
            let is_warm =
                || pod.ready_since.is_none_or(|since| spec.min_ready.is_zero() || now >= after(since, spec.min_ready));
            if pod.ready && is_warm() && !departing.contains(&pod.id) && !is_being_lost(cluster, pod) {
                available.insert(&pod.id.name);
            } else if pod.ready || !is_late(pod) {
                is_changing = true;
            } else {
                has_late_pod = true;
                unplaced += u32::from(pod.node.is_none());
            }
        }
        let is_replaced_at_once = spec.owners.iter().all(|owner| owner.kind == "ReplicaSet");
        let wanted = spec.replicas.unwrap_or(if is_replaced_at_once { present } else { present + stopping });
        // A StatefulSet creates no pod while an earlier one is not Ready.
        let is_scaling = present != wanted && !spec.is_failing && !has_late_pod;

        let is_on_working_node = |pod: &Pod| cluster.machine_of_pod(pod).is_some_and(|machine| machine.is_ready());
        let unready = newest.into_iter().filter(|(_, pod)| !pod.ready);
        let newest_unready =
            unready.map(|(owner, pod)| (owner, (pod, is_late(pod) && is_on_working_node(pod)))).collect();
        let is_changing = is_changing || is_scaling || (spec.replicas.is_none() && stopping > 0);
        Self { spec, wanted, available, is_changing, unplaced, newest_unready }
    }

    /// A pod's successor comes from its own ReplicaSet, so a failed rollout says nothing of the old pods' successors.
    pub(super) fn newest_unready(&self, pod: &Pod) -> Option<(&'a Pod, bool)> {
        self.newest_unready.get(pod.owner.as_ref()?).copied()
    }

    /// How many other pods stay available if this one goes. The owner may delete any that it has too many of.
    pub(super) fn others(&self, pod: &Pod) -> u32 {
        let others = self.available.len() - usize::from(self.available.contains(&pod.id.name));
        (others as u32).min(self.wanted.saturating_sub(1))
    }

    /// How many pods may be unavailable, where no PodDisruptionBudget says.
    pub(super) fn allowance(&self) -> u32 {
        let default = || Deployment::with_defaults(self.wanted).rolling_update.map(|update| update.max_unavailable);
        self.spec.max_unavailable.or_else(default).unwrap_or(0).max(1)
    }
}

/// A drain that Dovetail did not choose waits for no other pod.
fn is_being_lost(cluster: &Cluster, pod: &Pod) -> bool {
    cluster.machine_of_pod(pod).is_some_and(|it| it.is_deleting() && !it.claim.is_some_and(is_deleted_by_choice))
}
