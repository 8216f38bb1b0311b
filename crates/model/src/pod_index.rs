//! Indexes of the pods, so that a decision reads only those that concern it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::shared_ptr::DefaultSharedPtr;
use rustc_hash::FxBuildHasher;

use crate::pod_set::PodSet;
use crate::{
    AffinityTerm, Labels, Name, ObjectId, ObjectRef, Owner, Phase, Pod, Resources, Selector, SharedMap, Timestamp,
};

/// An index whose clones share their values. A value is a plain collection, which is quick to read, and is copied on
/// its first edit after a clone.
type SharedIndex<K, V> = SharedMap<K, Arc<V>>;

/// A namespace and a set of labels. No selector can tell apart the pods that have them.
type LabelGroup = (Name, Arc<Labels>);

/// Every index but `all` and `by_group` leaves out finished pods, as kube-scheduler does.
#[derive(Debug, Clone, Default)]
pub(crate) struct PodIndex {
    pub(crate) all: SharedMap<ObjectId, Arc<Pod>>,
    pub(crate) unbound: SharedMap<ObjectId, Arc<Pod>>,
    /// A hash map, because every decision looks up every machine in it. Nothing iterates over it, so its order cannot
    /// matter.
    pub(crate) by_node: imbl::GenericHashMap<Name, Arc<NodePods>, FxBuildHasher, DefaultSharedPtr>,
    pub(crate) by_anti_affinity: SharedIndex<AffinityTerm, PodSet>,
    pub(crate) with_host_ports: SharedMap<ObjectId, Arc<Pod>>,
    /// The pods of each DaemonSet, oldest first.
    pub(crate) by_daemon_set: SharedIndex<ObjectId, BTreeMap<(Timestamp, Name), Arc<Pod>>>,
    /// By namespace and controller, the bound pods that are not a DaemonSet's.
    pub(crate) by_owner: SharedIndex<(Name, Owner), PodSet>,
    pub(crate) reparented: SharedMap<ObjectId, Arc<Pod>>,
    pub(crate) by_volume_claim: SharedIndex<ObjectId, PodSet>,
    /// By the name of a ResourceClaim or of a template.
    pub(crate) by_resource_claim: SharedIndex<ObjectId, PodSet>,
    pub(crate) by_group: SharedIndex<ObjectRef, PodSet>,
    by_label_group: SharedIndex<LabelGroup, PodSet>,
    by_label: SharedIndex<(Name, Name), BTreeSet<LabelGroup>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct NodePods {
    pub(crate) pods: PodSet,
    pub(crate) requests: Resources,
}

impl PodIndex {
    pub(crate) fn insert(&mut self, pod: Arc<Pod>) -> Option<Arc<Pod>> {
        let previous = self.all.insert(pod.id.clone(), pod.clone()).inspect(|previous| self.unindex(previous));
        let add = |pods: &mut PodSet| pods.insert(pod.clone());
        if let Some(group) = &pod.group {
            add(entry_mut(&mut self.by_group, ObjectRef::clone(group)));
        }
        if pod.phase == Phase::Finished {
            return previous;
        }
        for claim in pod.needs.resource_claims() {
            add(entry_mut(&mut self.by_resource_claim, claim.id().clone()));
        }
        if let Some(daemon_set) = daemon_set(&pod) {
            entry_mut(&mut self.by_daemon_set, daemon_set).insert((pod.created, pod.id.name.clone()), pod.clone());
        }
        for claim in pod.volume_ids() {
            add(entry_mut(&mut self.by_volume_claim, claim));
        }
        let Some(node) = &pod.node else {
            self.unbound.insert(pod.id.clone(), pod.clone());
            return previous;
        };
        let on_node = Arc::make_mut(self.by_node.entry(node.clone()).or_default());
        on_node.requests += &pod.needs.requests;
        add(&mut on_node.pods);
        for term in &pod.needs.anti_affinity {
            add(entry_mut(&mut self.by_anti_affinity, term.clone()));
        }
        if !pod.needs.host_ports.is_empty() {
            self.with_host_ports.insert(pod.id.clone(), pod.clone());
        }
        if let Some(owner) = owner(&pod) {
            add(entry_mut(&mut self.by_owner, owner));
        }
        if pod.reparented.is_some() {
            self.reparented.insert(pod.id.clone(), pod.clone());
        }
        let group_pods = entry_mut(&mut self.by_label_group, label_group(&pod));
        if group_pods.is_empty() {
            for (key, value) in pod.labels.iter() {
                entry_mut(&mut self.by_label, (key.clone(), value.clone())).insert(label_group(&pod));
            }
        }
        add(group_pods);
        previous
    }

    pub(crate) fn remove(&mut self, id: &ObjectId) -> Option<Arc<Pod>> {
        self.all.remove(id).inspect(|pod| self.unindex(pod))
    }

    /// Takes the pod out of every index but `all`.
    fn unindex(&mut self, pod: &Pod) {
        let id = &pod.id;
        self.unbound.remove(id);
        self.with_host_ports.remove(id);
        let remove_last = |pods: &mut PodSet| pods.remove(id) && pods.is_empty();
        if let Some(daemon_set) = daemon_set(pod) {
            prune(&mut self.by_daemon_set, &daemon_set, |pods| {
                pods.remove(&(pod.created, id.name.clone())).is_some() && pods.is_empty()
            });
        }
        if let Some(group) = &pod.group {
            prune(&mut self.by_group, &**group, remove_last);
        }
        for claim in pod.needs.resource_claims() {
            prune(&mut self.by_resource_claim, claim.id(), remove_last);
        }
        for claim in pod.volume_ids() {
            prune(&mut self.by_volume_claim, &claim, remove_last);
        }
        let Some(node) = pod.node.as_ref().filter(|_| pod.phase != Phase::Finished) else { return };
        if let Some(on_node) = self.by_node.get_mut(node).map(Arc::make_mut) {
            on_node.requests -= &pod.needs.requests;
            if remove_last(&mut on_node.pods) {
                self.by_node.remove(node);
            }
        }
        for term in &pod.needs.anti_affinity {
            prune(&mut self.by_anti_affinity, term, remove_last);
        }
        if let Some(owner) = owner(pod) {
            prune(&mut self.by_owner, &owner, remove_last);
        }
        self.reparented.remove(id);
        let label_group = label_group(pod);
        if prune(&mut self.by_label_group, &label_group, remove_last) {
            for (key, value) in pod.labels.iter() {
                prune(&mut self.by_label, &(key.clone(), value.clone()), |sets| {
                    sets.remove(&label_group) && sets.is_empty()
                });
            }
        }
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
            None => self.by_label_group.keys().collect(),
        };
        candidates
            .into_iter()
            .filter(|(namespace, labels)| in_namespace(namespace) && selector.matches(&**labels))
            .filter_map(|label_group| self.by_label_group.get(label_group))
            .flat_map(|pods| pods.iter())
            .collect()
    }
}

fn label_group(pod: &Pod) -> LabelGroup {
    (pod.id.namespace.clone(), pod.labels.clone())
}

fn owner(pod: &Pod) -> Option<(Name, Owner)> {
    pod.owner.as_ref().filter(|_| !pod.is_daemon()).map(|owner| (pod.id.namespace.clone(), owner.clone()))
}

fn daemon_set(pod: &Pod) -> Option<ObjectId> {
    let owner = pod.owner.as_ref().filter(|_| pod.is_daemon() && pod.problem.is_none())?;
    Some(ObjectId::new(pod.id.namespace.clone(), owner.name.clone()))
}

fn entry_mut<K: Ord + Clone, V: Clone + Default>(map: &mut SharedIndex<K, V>, key: K) -> &mut V {
    Arc::make_mut(map.entry(key).or_default())
}

/// Edits the entry at `key`, and removes it if `edit` says that it is now empty.
fn prune<K: Ord + Clone, V: Clone>(map: &mut SharedIndex<K, V>, key: &K, edit: impl FnOnce(&mut V) -> bool) -> bool {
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
