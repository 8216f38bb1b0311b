//! The controllers of Deployments and ReplicaSets.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Deployment, Name, ObjectId, Pod, RollingUpdate, Timestamp};
use rand::RngExt;

use super::REACTION;
use super::workloads::{Controlled, Pass, Pods, PodsByRevision, active};
use crate::World;
use crate::clock::{Resync, Task};

/// Kubernetes' default `revisionHistoryLimit`.
const HISTORY: u32 = 10;

/// One ReplicaSet of a Deployment.
pub(crate) struct Revision {
    pub(super) replicas: usize,
    pub(super) template: Arc<Pod>,
    /// Whether it lacks pods that it may not create.
    pub(super) is_failing: bool,
}

impl Revision {
    pub(super) fn new(template: Arc<Pod>) -> Self {
        Self { replicas: 0, template, is_failing: false }
    }
}

impl World {
    pub(super) fn reconcile_replica_sets(&mut self, id: &ObjectId) -> Option<Pass> {
        let pods = self.pods_by_revision(id);
        self.size_replica_sets(id, &pods)?;
        let mut pass = Pass::default();
        let workload = self.workloads.get_mut(id)?;
        let mut sizes = Vec::new();
        for (number, revision) in &mut workload.revisions {
            let own = active(pods.get(number));
            revision.is_failing = workload.is_over_quota && own.len() < revision.replicas;
            sizes.push((*number, revision.replicas, own));
        }
        for (number, replicas, own) in sizes {
            pass.created.extend((own.len()..replicas).map(|_| (self.generate_name(id), number)));
            pass.deleted.extend(self.surplus(own, replicas, &pods));
        }
        Some(pass)
    }

    pub(super) fn generate_name(&mut self, owner: &ObjectId) -> Name {
        format!("{}-{:x}", owner.name, self.server.next_serial()).into()
    }

    /// The pods to delete so that `wanted` remain, in a ReplicaSet's order. `related` are those of its Deployment.
    pub(super) fn surplus(&mut self, mut pods: Pods, wanted: usize, related: &PodsByRevision) -> Pods {
        if pods.len() <= wanted {
            return Vec::new();
        }
        let mut crowds = BTreeMap::<_, usize>::new();
        for pod in related.values().flatten().filter(|pod| pod.deleting.is_none()) {
            *crowds.entry(&pod.node).or_default() += 1;
        }
        // Newer pods go first. Ages count as equal within a power of two.
        let age = |since: Timestamp| self.clock.now.duration_since(since).as_nanos().max(1).ilog2();
        pods.sort_by_cached_key(|pod| {
            let age = age(if pod.ready { pod.ready_since.unwrap_or_default() } else { pod.created });
            let crowd = Reverse(crowds.get(&pod.node));
            (pod.node.is_some(), pod.ready, pod.deletion_cost.unwrap_or(0), crowd, age, self.rng.random::<u32>())
        });
        pods.truncate(pods.len() - wanted);
        pods
    }

    /// The Deployment's part: it shares its replicas among its ReplicaSets.
    fn size_replica_sets(&mut self, id: &ObjectId, pods: &PodsByRevision) -> Option<()> {
        let (deployment, now) = (self.deployment_for(id)?, self.clock.now);
        let Controlled { revisions, revision: current, wanted, spec, .. } = self.workloads.get_mut(id)?;
        let mut new = revisions.remove(current).unwrap_or_else(|| Revision::new(spec.template.clone()));
        new.template = spec.template.clone();
        let old_replicas = |old: &BTreeMap<u32, Revision>| old.values().map(|it| it.replicas).sum::<usize>();
        let before = old_replicas(revisions);
        match deployment.rolling_update {
            None => {
                revisions.values_mut().for_each(|old| old.replicas = 0);
                let is_clear = pods.iter().all(|(number, pods)| number == current || pods.is_empty());
                new.replicas = if is_clear { *wanted } else { new.replicas.min(*wanted) };
            }
            Some(_) if before == 0 => new.replicas = *wanted,
            Some(strategy) => {
                let is_available = |pod: &&Arc<Pod>| available_at(pod, &deployment).is_some_and(|time| time <= now);
                let available = |number: u32| active(pods.get(&number)).iter().filter(is_available).count();
                roll(strategy, *wanted, (*current, &mut new), revisions, available);
                let times = pods.values().flatten().filter_map(|pod| available_at(pod, &deployment));
                if let Some(time) = times.filter(|time| *time > now).min() {
                    self.clock.at(time, Task::Resync(Resync::Workload(id.clone())));
                }
            }
        }
        if old_replicas(revisions) != before {
            self.clock.resync_after(REACTION, Resync::Workload(id.clone()));
        }
        let is_in_use = |number: &u32| pods.get(number).is_some_and(|pods| !pods.is_empty());
        let forgotten = revisions
            .extract_if(.., |number, old| number + HISTORY < *current && old.replicas == 0 && !is_in_use(number));
        let forgotten: Vec<_> = forgotten.map(|(number, _)| number).collect();
        revisions.insert(*current, new);
        forgotten.into_iter().for_each(|number| self.remove_replica_set(id, number));
        Some(())
    }
}

/// `None` if the pod is not Ready.
fn available_at(pod: &Pod, deployment: &Deployment) -> Option<Timestamp> {
    pod.ready.then(|| pod.ready_since.unwrap_or_default() + deployment.min_ready)
}

/// One step of a rolling update. The old ReplicaSets lose their unavailable pods first.
fn roll(
    RollingUpdate { max_unavailable, max_surge }: RollingUpdate,
    wanted: usize,
    (current, new): (u32, &mut Revision),
    old: &mut BTreeMap<u32, Revision>,
    available: impl Fn(u32) -> usize,
) {
    let old_replicas: usize = old.values().map(|it| it.replicas).sum();
    new.replicas = (wanted + max_surge as usize).saturating_sub(old_replicas).max(new.replicas).min(wanted);
    let least = wanted.saturating_sub(max_unavailable.max(u32::from(max_surge == 0)) as usize);
    let mut spare = (old_replicas + available(current).min(new.replicas)).saturating_sub(least);
    for keeps_available in [true, false] {
        for (number, revision) in old.iter_mut() {
            let kept = if keeps_available { available(*number) } else { 0 };
            let removed = revision.replicas.saturating_sub(kept).min(spare);
            revision.replicas -= removed;
            spare -= removed;
        }
    }
}
