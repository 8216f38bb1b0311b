//! Pods, filed so that a decision reads only those that concern it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{AffinityTerm, Labels, Name, ObjectId, Phase, Pod, Resources, Selector, Timestamp};

pub(crate) type Pods = BTreeMap<ObjectId, Arc<Pod>>;

/// Pods that no selector can tell apart: one namespace, and the same labels.
type Lookalikes = (Name, Arc<Labels>);

/// Every index but `all` leaves out finished pods, as kube-scheduler does.
#[derive(Debug, Clone, Default)]
pub(crate) struct PodIndex {
    pub(crate) all: Pods,
    pub(crate) unbound: Pods,
    pub(crate) by_node: BTreeMap<Name, Tenants>,
    pub(crate) by_anti_affinity: BTreeMap<AffinityTerm, Pods>,
    pub(crate) with_host_ports: Pods,
    /// Oldest first.
    pub(crate) by_daemon_set: BTreeMap<ObjectId, BTreeMap<(Timestamp, Name), Arc<Pod>>>,
    by_labels: BTreeMap<Lookalikes, Pods>,
    by_label: BTreeMap<(Name, Name), BTreeSet<Lookalikes>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Tenants {
    pub(crate) pods: Pods,
    pub(crate) requests: Resources,
}

impl PodIndex {
    pub(crate) fn insert(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        let previous = self.remove(&pod.id);
        let file = |pods: &mut Pods| drop(pods.insert(pod.id.clone(), pod.clone()));
        file(&mut self.all);
        if pod.phase == Phase::Finished {
            return previous;
        }
        if let Some(daemon_set) = daemon_set(&pod) {
            self.by_daemon_set.entry(daemon_set).or_default().insert((pod.created, pod.id.name.clone()), pod.clone());
        }
        let Some(node) = &pod.node else {
            file(&mut self.unbound);
            return previous;
        };
        let tenants = self.by_node.entry(node.clone()).or_default();
        tenants.requests += &pod.needs.requests;
        file(&mut tenants.pods);
        for term in &pod.needs.anti_affinity {
            file(self.by_anti_affinity.entry(term.clone()).or_default());
        }
        if !pod.needs.host_ports.is_empty() {
            file(&mut self.with_host_ports);
        }
        file(self.by_labels.entry(lookalikes(&pod)).or_insert_with(|| {
            for (key, value) in pod.labels.iter() {
                self.by_label.entry((key.clone(), value.clone())).or_default().insert(lookalikes(&pod));
            }
            Pods::new()
        }));
        previous
    }

    pub(crate) fn remove(&mut self, id: &ObjectId) -> Option<Arc<Pod>> {
        let pod = self.all.remove(id)?;
        self.unbound.remove(id);
        self.with_host_ports.remove(id);
        let unfile = |pods: &mut Pods| pods.remove(id).is_some() && pods.is_empty();
        if let Some(daemon_set) = daemon_set(&pod) {
            prune(&mut self.by_daemon_set, &daemon_set, |pods| {
                pods.remove(&(pod.created, id.name.clone())).is_some() && pods.is_empty()
            });
        }
        let Some(node) = pod.node.as_ref().filter(|_| pod.phase != Phase::Finished) else {
            return Some(pod);
        };
        prune(&mut self.by_node, node, |tenants| {
            tenants.requests -= &pod.needs.requests;
            unfile(&mut tenants.pods)
        });
        for term in &pod.needs.anti_affinity {
            prune(&mut self.by_anti_affinity, term, unfile);
        }
        let lookalikes = lookalikes(&pod);
        if prune(&mut self.by_labels, &lookalikes, unfile) {
            for (key, value) in pod.labels.iter() {
                prune(&mut self.by_label, &(key.clone(), value.clone()), |sets| {
                    sets.remove(&lookalikes) && sets.is_empty()
                });
            }
        }
        Some(pod)
    }

    pub(crate) fn bound_matching(&self, selector: &Selector, in_namespace: impl Fn(&Name) -> bool) -> Vec<&Arc<Pod>> {
        let narrowest = selector
            .anchors()
            .map(|anchor| {
                let values: BTreeSet<_> = anchor.values.iter().collect();
                values
                    .into_iter()
                    .filter_map(|value| self.by_label.get(&(anchor.key.clone(), value.clone())))
                    .collect::<Vec<_>>()
            })
            .min_by_key(|sets| sets.iter().map(|set| set.len()).sum::<usize>());
        let candidates: Vec<_> = match narrowest {
            Some(sets) => sets.into_iter().flatten().collect(),
            None if *selector == Selector::Nothing => Vec::new(),
            None => self.by_labels.keys().collect(),
        };
        candidates
            .into_iter()
            .filter(|(namespace, labels)| in_namespace(namespace) && selector.matches(&**labels))
            .filter_map(|lookalikes| self.by_labels.get(lookalikes))
            .flat_map(Pods::values)
            .collect()
    }
}

fn lookalikes(pod: &Pod) -> Lookalikes {
    (pod.id.namespace.clone(), pod.labels.clone())
}

fn daemon_set(pod: &Pod) -> Option<ObjectId> {
    let owner = pod.owner.as_ref().filter(|_| pod.is_daemon() && pod.problem.is_none())?;
    Some(ObjectId::new(pod.id.namespace.clone(), owner.name.clone()))
}

/// Edits the entry at `key`, and removes it if `edit` says that it is now empty.
fn prune<K: Ord, V>(map: &mut BTreeMap<K, V>, key: &K, edit: impl FnOnce(&mut V) -> bool) -> bool {
    map.get_mut(key).is_some_and(edit) && map.remove(key).is_some()
}
