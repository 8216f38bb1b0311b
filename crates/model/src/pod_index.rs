//! Pods, filed so that a decision reads only those that concern it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::shared_ptr::DefaultSharedPtr;
use rustc_hash::FxBuildHasher;

use crate::pod_set::PodSet;
use crate::{AffinityTerm, Labels, Name, ObjectId, Phase, Pod, Resources, Selector, SharedMap, Timestamp};

/// Each value is a plain collection, which is quick to read, and is copied when a clone first edits it.
type Shelves<K, V> = SharedMap<K, Arc<V>>;

/// Pods that no selector can tell apart: one namespace, and the same labels.
type Lookalikes = (Name, Arc<Labels>);

/// Every index but `all` leaves out finished pods, as kube-scheduler does.
#[derive(Debug, Clone, Default)]
pub(crate) struct PodIndex {
    pub(crate) all: SharedMap<ObjectId, Arc<Pod>>,
    pub(crate) unbound: SharedMap<ObjectId, Arc<Pod>>,
    /// Never iterated, and read for every machine in every decision.
    pub(crate) by_node: imbl::GenericHashMap<Name, Arc<Tenants>, FxBuildHasher, DefaultSharedPtr>,
    pub(crate) by_anti_affinity: Shelves<AffinityTerm, PodSet>,
    pub(crate) with_host_ports: SharedMap<ObjectId, Arc<Pod>>,
    /// Oldest first.
    pub(crate) by_daemon_set: Shelves<ObjectId, BTreeMap<(Timestamp, Name), Arc<Pod>>>,
    by_labels: Shelves<Lookalikes, PodSet>,
    by_label: Shelves<(Name, Name), BTreeSet<Lookalikes>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Tenants {
    pub(crate) pods: PodSet,
    pub(crate) requests: Resources,
}

impl PodIndex {
    pub(crate) fn insert(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        let previous = self.remove(&pod.id);
        let file = |pods: &mut PodSet| pods.insert(pod.clone());
        self.all.insert(pod.id.clone(), pod.clone());
        if pod.phase == Phase::Finished {
            return previous;
        }
        if let Some(daemon_set) = daemon_set(&pod) {
            shelf(&mut self.by_daemon_set, daemon_set).insert((pod.created, pod.id.name.clone()), pod.clone());
        }
        let Some(node) = &pod.node else {
            self.unbound.insert(pod.id.clone(), pod.clone());
            return previous;
        };
        let tenants = Arc::make_mut(self.by_node.entry(node.clone()).or_default());
        tenants.requests += &pod.needs.requests;
        file(&mut tenants.pods);
        for term in &pod.needs.anti_affinity {
            file(shelf(&mut self.by_anti_affinity, term.clone()));
        }
        if !pod.needs.host_ports.is_empty() {
            self.with_host_ports.insert(pod.id.clone(), pod.clone());
        }
        let alike = shelf(&mut self.by_labels, lookalikes(&pod));
        if alike.is_empty() {
            for (key, value) in pod.labels.iter() {
                shelf(&mut self.by_label, (key.clone(), value.clone())).insert(lookalikes(&pod));
            }
        }
        file(alike);
        previous
    }

    pub(crate) fn remove(&mut self, id: &ObjectId) -> Option<Arc<Pod>> {
        let pod = self.all.remove(id)?;
        self.unbound.remove(id);
        self.with_host_ports.remove(id);
        let unfile = |pods: &mut PodSet| pods.remove(id) && pods.is_empty();
        if let Some(daemon_set) = daemon_set(&pod) {
            prune(&mut self.by_daemon_set, &daemon_set, |pods| {
                pods.remove(&(pod.created, id.name.clone())).is_some() && pods.is_empty()
            });
        }
        let Some(node) = pod.node.as_ref().filter(|_| pod.phase != Phase::Finished) else {
            return Some(pod);
        };
        if let Some(tenants) = self.by_node.get_mut(node).map(Arc::make_mut) {
            tenants.requests -= &pod.needs.requests;
            if unfile(&mut tenants.pods) {
                self.by_node.remove(node);
            }
        }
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
            Some(sets) => sets.into_iter().flat_map(|set| set.iter()).collect(),
            None if *selector == Selector::Nothing => Vec::new(),
            None => self.by_labels.keys().collect(),
        };
        candidates
            .into_iter()
            .filter(|(namespace, labels)| in_namespace(namespace) && selector.matches(&**labels))
            .filter_map(|lookalikes| self.by_labels.get(lookalikes))
            .flat_map(|pods| pods.iter())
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

fn shelf<K: Ord + Clone, V: Clone + Default>(map: &mut Shelves<K, V>, key: K) -> &mut V {
    Arc::make_mut(map.entry(key).or_default())
}

/// Edits the entry at `key`, and removes it if `edit` says that it is now empty.
fn prune<K: Ord + Clone, V: Clone>(map: &mut Shelves<K, V>, key: &K, edit: impl FnOnce(&mut V) -> bool) -> bool {
    map.get_mut(key).map(Arc::make_mut).is_some_and(edit) && map.remove(key).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Requirement;

    #[test]
    fn a_clone_does_not_see_later_edits() {
        let pod = |name: &str, node: &str| {
            let labels = Arc::new(Labels::from([("app".into(), "web".into())]));
            Arc::new(Pod { id: ObjectId::new("default", name), node: Some(node.into()), labels, ..Pod::default() })
        };
        let view = |index: &PodIndex| {
            let web = index.bound_matching(&Selector::AllOf(vec![Requirement::equals("app", "web")]), |_| true);
            let on_a = index.by_node["a"].pods.iter();
            web.into_iter().chain(on_a).map(|pod| pod.id.name.to_string()).collect::<Vec<_>>()
        };
        let mut index = PodIndex::default();
        index.insert(pod("old", "a"));
        let snapshot = index.clone();
        index.insert(pod("new", "a"));
        index.remove(&ObjectId::new("default", "old"));
        assert_eq!(view(&snapshot), ["old", "old"]);
        assert_eq!(view(&index), ["new", "new"]);
    }
}
