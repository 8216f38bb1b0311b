//! What the controller owes the workloads whose pods it chooses to move.

use std::collections::{BTreeMap, VecDeque};

use dovetail_model::{Claim, Deployment, DisruptionReason, Name, ObjectId, Pod, SignedDuration, Timestamp};
use dovetail_model::{Cluster, Policy};

use super::disruption::{chosen_for, policies_of};
use super::{CLOCK_SKEW, Rule, STALENESS, is_unfinished, machine_of_pod};
use crate::outages::serves;
use crate::setup::workload_of;
use crate::{WorkloadKind, World};

/// What has happened to workloads so lately that the controller may not know of it. Its own evictions it must know.
#[derive(Default)]
pub(crate) struct RecentEvents {
    /// By pod UID, the place of its latest eviction in the order of sending, and whether the pod was Ready then.
    sent: BTreeMap<Name, (u64, bool)>,
    requests: u64,
    events: VecDeque<(Timestamp, ObjectId, Event)>,
}

enum Event {
    Evicted {
        uid: Name,
        order: u64,
        is_chosen: bool,
    },
    /// A pod has stopped serving, for whatever reason.
    Lost {
        uid: Name,
        ready_since: Option<Timestamp>,
    },
    /// The workload wanted this until then.
    Resized(Size),
    /// So many pods of a Job have been counted as failed.
    Failed(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Size {
    wanted: usize,
    /// How many pods may be unavailable, where no PodDisruptionBudget says.
    allowance: usize,
}

impl RecentEvents {
    pub(super) fn note_sending(&mut self, uid: &Name, is_ready: bool) {
        self.requests += 1;
        self.sent.insert(uid.clone(), (self.requests, is_ready));
    }

    fn add(&mut self, now: Timestamp, workload: ObjectId, event: Event) {
        while self.events.pop_front_if(|(time, ..)| *time + STALENESS <= now).is_some() {}
        self.events.push_back((now, workload, event));
    }
}

/// What the checks are told.
impl World {
    pub(crate) fn note_pod_change(&mut self, before: Option<&Pod>, after: Option<&Pod>) {
        if let Some(pod) = before.filter(|pod| serves(pod) && !after.is_some_and(serves)) {
            self.note(workload_of(pod), Event::Lost { uid: pod.uid.clone(), ready_since: pod.ready_since });
        }
    }

    pub(crate) fn note_failures(&mut self, job: &ObjectId, failures: u32) {
        self.note(Some(job.clone()), Event::Failed(failures));
    }

    pub(crate) fn note_size(&mut self, id: &ObjectId, before: Size) {
        if self.size_of(id) != before {
            self.note(Some(id.clone()), Event::Resized(before));
        }
    }

    /// As the API server shows it.
    pub(crate) fn size_of(&self, id: &ObjectId) -> Size {
        let workloads = &self.server.cluster.workloads;
        match workloads.deployments.get(id) {
            Some(Deployment { replicas, rolling_update, .. }) => {
                let allowance = rolling_update.map_or(1, |strategy| strategy.max_unavailable.max(1));
                Size { wanted: *replicas as usize, allowance: allowance as usize }
            }
            None => Size { wanted: workloads.stateful_sets.get(id).map_or(0, |it| it.replicas as usize), allowance: 1 },
        }
    }

    fn note(&mut self, workload: Option<ObjectId>, event: Event) {
        if let Some(workload) = workload.filter(|_| self.checks.is_bad_day) {
            self.checks.recent.add(self.clock.now, workload, event);
        }
    }
}

/// The checks.
impl World {
    /// Judges an eviction that the API server is about to grant.
    pub(crate) fn check_workload(&mut self, pod: &Pod) {
        if !self.checks.is_bad_day || pod.is_daemon() {
            return;
        }
        let (order, was_ready) = self.checks.recent.sent.remove(&pod.uid).unwrap_or((u64::MAX, true));
        let claim = machine_of_pod(&self.server.cluster, pod).and_then(|machine| machine.claim);
        let claim = claim.filter(|claim| self.is_by_choice(claim) && !self.is_at_deadline(claim, pod));
        let mut findings = Vec::new();
        if let Some(claim) = claim {
            findings.push((Rule::Work, self.lost_work(pod, claim, order)));
            let id = workload_of(pod)
                .filter(|id| self.workloads.get(id).is_some_and(|it| it.spec.kind != WorkloadKind::Job));
            if let Some(id) = id.filter(|id| pod.ready && was_ready && !self.gives_way(pod, claim, id)) {
                findings.push((Rule::LastReadyPod, self.avoidable_outage(pod, claim, &id, order)));
                findings.push((
                    Rule::Allowance,
                    self.passed_allowance(pod, claim, &id, order).filter(|_| self.is_paced(claim)),
                ));
            }
        }
        self.note(workload_of(pod), Event::Evicted { uid: pod.uid.clone(), order, is_chosen: claim.is_some() });
        for (rule, why) in findings {
            self.violate(rule, why.map(|why| format!("{} is evicted, though {why}", pod.id)));
        }
    }

    pub(super) fn check_reparenting(&mut self, pod: &Pod) {
        let claim = machine_of_pod(&self.server.cluster, pod).and_then(|machine| machine.claim);
        let is_eligible = self.checks.is_bad_day && pod.deleting.is_none() && pod.reparented.is_none();
        let why = claim.filter(|_| is_eligible).and_then(|claim| self.overlap_prohibition(pod, claim));
        self.violate(Rule::Overlap, why.map(|why| format!("{} is reparented, though {why}", pod.id)));
    }

    fn lost_work(&self, pod: &Pod, claim: &Claim, order: u64) -> Option<String> {
        if !is_unfinished(pod)
            || self.may_be_expired(claim)
            || self.is_set(claim, |it| it.workloads.allow_lost_work, true)
        {
            return None;
        }
        let Some(job) = pod.owner_of_kind("Job") else { return Some("it would not come back".into()) };
        if !is_for_a_saving(claim) {
            return Some("its node could wait for it to finish".into());
        }
        let counted = self.recent(&job).map(|event| if let Event::Failed(pods) = event { *pods as usize } else { 0 });
        let retries = self.server.cluster.workloads.jobs.get(&job)?.retries_left? as usize + counted.sum::<usize>();
        let retries = retries.saturating_sub(self.known_evictions(&job, order).count());
        (retries <= 1).then(|| format!("its Job has {retries} retries left"))
    }

    fn avoidable_outage(&self, pod: &Pod, claim: &Claim, id: &ObjectId, order: u64) -> Option<String> {
        let wanted = self.recent_sizes(id).map(|size| size.wanted).min()?;
        let has_hard_rules = !(pod.needs.spread.is_empty() && pod.needs.anti_affinity.is_empty());
        let is_unpaced = self.recent_sizes(id).any(|size| size.wanted > 1) && !self.is_paced(claim);
        let why = if wanted == 0 || is_unpaced || self.other_available_pods(pod, id, order) > 0 {
            return None;
        } else if wanted > 1 {
            "the others could become Ready first"
        } else if pod.reparented.is_some() || (self.overlap_prohibition(pod, claim).is_none() && !has_hard_rules) {
            "its successor could become Ready first"
        } else if is_for_a_saving(claim) && !self.is_set(claim, |it| it.workloads.allow_downtime, true) {
            "its node goes only for a saving"
        } else {
            return None;
        };
        Some(format!("it is the last available pod of {wanted}, and {why}"))
    }

    /// The API server itself enforces a PodDisruptionBudget. A reparented pod has been replaced already.
    fn passed_allowance(&self, pod: &Pod, claim: &Claim, id: &ObjectId, order: u64) -> Option<String> {
        let has_budget = self.server.cluster.pod_budgets.values().any(|it| it.selector.matches(&*pod.labels));
        if pod.reparented.is_some() || (has_budget && pod.owner_of_kind("StatefulSet").is_none()) {
            return None;
        }
        let others = self.other_available_pods(pod, id, order);
        let least = self.recent_sizes(id).map(|size| size.wanted.saturating_sub(size.allowance)).min()?;
        let least = least.saturating_sub(if self.may_be_expired(claim) { self.unplaced_pods(id) } else { 0 });
        (others < least).then(|| format!("that leaves {others} available pods, where its owner needs {least}"))
    }

    /// The pods that have found no node by their progress deadline. They do not keep an expired node.
    fn unplaced_pods(&self, id: &ObjectId) -> usize {
        self.late_pods(id).filter(|pod| pod.started.is_none_or(|started| self.now() < started + STALENESS)).count()
    }

    /// The pods that are not Ready by their progress deadline.
    fn late_pods<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = &'a Pod> {
        let deployment = self.server.cluster.workloads.deployments.get(id);
        let deadline = deployment.map_or(SignedDuration::from_mins(10), |it| it.progress_deadline);
        self.pods_of_workload(id).filter(move |pod| !pod.ready && pod.created + deadline <= self.now() + CLOCK_SKEW)
    }

    /// Why no successor may run beside the pod.
    fn overlap_prohibition(&self, pod: &Pod, claim: &Claim) -> Option<&'static str> {
        let cluster = &self.server.cluster;
        let Some((id, deployment)) = cluster.deployment_of(pod) else { return Some("it has no Deployment") };
        let is_exclusive = |name: &Name| {
            let claim = cluster.storage.claims.get(&ObjectId::new(id.namespace.clone(), name.clone()));
            claim.is_some_and(|claim| claim.is_exclusive)
        };
        let mut policies = cluster.pool_of(claim).into_iter().flat_map(|pool| policies_of(cluster, pool));
        let prohibitions = [
            (deployment.rolling_update.is_none_or(|it| it.max_surge == 0), "its Deployment allows no surge"),
            (pod.volume_claims.iter().any(is_exclusive), "its volume serves one node"),
            (deployment.start_before_stop == Some(false), "its Deployment has opted out"),
            (!self.scenario.settings.steering, "the controller may not patch pods"),
            (policies.any(|it| it.workloads.start_before_stop == Some(false)), "a policy forbids it"),
        ];
        // A Deployment of no replicas has a surge of 0.
        let was_larger = deployment.replicas == 0 && deployment.rolling_update.is_some();
        prohibitions.into_iter().skip(usize::from(was_larger)).find_map(|(holds, why)| holds.then_some(why))
    }

    /// A static pool's node gives way to a pending pod, for which nothing else can be launched. A deleted node gives
    /// way to a pod that waits for its volume, and one whose expiry is forced to a workload that is degraded.
    fn gives_way(&self, pod: &Pod, claim: &Claim, id: &ObjectId) -> bool {
        let cluster = &self.server.cluster;
        let is_static = cluster.pool_of(claim).is_some_and(|pool| pool.replicas.is_some());
        let has_pending_pod = || cluster.unbound_pods().any(|pod| workload_of(pod).as_ref() == Some(id));
        let holds_volume = || cluster.volume_holders(pod).any(|(_, other)| other.node != pod.node);
        let is_forced =
            || self.may_be_expired(claim) && self.forces_expiry(claim) && self.late_pods(id).next().is_some();
        claim.meta.deleting.is_some() && ((is_static && has_pending_pod()) || holds_volume() || is_forced())
    }

    fn is_paced(&self, claim: &Claim) -> bool {
        !self.is_set(claim, |it| it.workloads.pace_by_owner, false)
    }

    /// Whether a policy of the claim's pool sets the field to `value`, and none sets it otherwise.
    pub(super) fn is_set(&self, claim: &Claim, field: fn(&Policy) -> Option<bool>, value: bool) -> bool {
        self.recent_definitions().any(|cluster: &Cluster| {
            let policies = cluster.pool_of(claim).into_iter().flat_map(|pool| policies_of(cluster, pool));
            let values: Vec<_> = policies.filter_map(field).collect();
            !values.is_empty() && values.iter().all(|set| *set == value)
        })
    }

    /// How many of the workload's other pods the controller could take for available as it sent the eviction.
    fn other_available_pods(&self, pod: &Pod, id: &ObjectId, order: u64) -> usize {
        let min_ready = self.min_ready(id);
        let present = self.pods_of_workload(id).filter(|pod| serves(pod)).map(|pod| (&pod.uid, pod.ready_since));
        let lost = self.recent(id).filter_map(|event| match event {
            Event::Lost { uid, ready_since } => Some((uid, *ready_since)),
            _ => None,
        });
        let is_available = |since: Option<Timestamp>| since.is_none_or(|it| it + min_ready <= self.now() + CLOCK_SKEW);
        let mut uids: Vec<_> = present.chain(lost).filter(|(_, since)| is_available(*since)).map(|it| it.0).collect();
        uids.retain(|uid| **uid != pod.uid && self.known_evictions(id, order).all(|evicted| evicted != *uid));
        uids.sort();
        uids.dedup();
        uids.len()
    }

    pub(super) fn pods_of_workload<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = &'a Pod> {
        let names = self.workloads.get(id).into_iter().flat_map(|workload| workload.pods.keys());
        let pods = self.server.cluster.pods();
        names.filter_map(|name| pods.get(&ObjectId::new(id.namespace.clone(), name.clone()))).map(|pod| &**pod)
    }

    fn min_ready(&self, id: &ObjectId) -> SignedDuration {
        let workloads = &self.server.cluster.workloads;
        let of_set = || workloads.stateful_sets.get(id).map(|set| set.min_ready);
        workloads.deployments.get(id).map(|deployment| deployment.min_ready).or_else(of_set).unwrap_or_default()
    }

    /// The UIDs of the recent evictions that this one must allow for: those sent before it, and all that were chosen.
    fn known_evictions<'a>(&'a self, id: &'a ObjectId, this: u64) -> impl Iterator<Item = &'a Name> {
        self.recent(id).filter_map(move |event| match event {
            Event::Evicted { uid, order, is_chosen } if *is_chosen || *order < this => Some(uid),
            _ => None,
        })
    }

    fn recent_sizes<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = Size> {
        let earlier =
            self.recent(id).filter_map(|event| if let Event::Resized(size) = event { Some(*size) } else { None });
        earlier.chain([self.size_of(id)])
    }

    fn recent<'a>(&'a self, id: &'a ObjectId) -> impl Iterator<Item = &'a Event> {
        let events = self.checks.recent.events.iter();
        events.filter(move |(time, workload, _)| workload == id && self.now() < *time + STALENESS).map(|it| &it.2)
    }
}

fn is_for_a_saving(claim: &Claim) -> bool {
    matches!(chosen_for(&claim.status), Some(DisruptionReason::Underutilized | DisruptionReason::Empty))
}
