//! Indexes that save a task a pass over the cluster. They hold nothing that the cluster does not.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_model::{Change, Claim, Cluster, Kind, Machine, Name, Node, ObjectId, Pod};

#[derive(Debug, Default)]
pub(crate) struct Index {
    claims_by_pool: Multimap<Name, Name>,
    claims_by_planned_pod: Multimap<ObjectId, Name>,
    /// The pods for which kube-scheduler keeps room on a node.
    nominees_by_node: Multimap<Name, ObjectId>,
    /// The claims whose machine is not in service yet, and can be expected to be.
    starting: BTreeSet<Name>,
    /// The label by which a Node shows that it is of our provider.
    class_labels: BTreeSet<Name>,
}

impl Index {
    pub(crate) fn of(cluster: &Cluster) -> Self {
        let mut index = Self::default();
        index.classes_changed(cluster);
        cluster.claims().values().for_each(|claim| index.claim_changed(cluster, None, Some(claim)));
        cluster.unbound_pods().for_each(|pod| index.pod_changed(None, Some(pod)));
        index
    }

    pub(crate) fn update(&mut self, cluster: &Cluster, change: &Change) {
        match change {
            Change::Pod { id, previous } => {
                self.pod_changed(previous.as_deref(), cluster.pods().get(id).map(|pod| &**pod));
            }
            Change::Claim { name, previous } => {
                self.claim_changed(cluster, previous.as_deref(), cluster.claims().get(name));
            }
            Change::Node { name, previous } => {
                for claim in claims_of_node(cluster, previous.as_deref(), cluster.nodes().get(name)) {
                    self.machine_changed(cluster, claim);
                }
            }
            Change::Other(object) if matches!(object.kind, Kind::NodePool | Kind::NodeClass) => {
                self.classes_changed(cluster);
            }
            _ => {}
        }
    }

    fn claim_changed(&mut self, cluster: &Cluster, previous: Option<&Claim>, current: Option<&Claim>) {
        for (claim, present) in [(previous, false), (current, true)] {
            let Some(claim) = claim else { continue };
            let name = &claim.meta.name;
            self.starting.remove(name);
            if let Some(pool) = claim.pool() {
                self.claims_by_pool.set(pool, name, present);
            }
            for pod in &claim.planned_pods {
                self.claims_by_planned_pod.set(pod, name, present);
            }
        }
        if let Some(claim) = current {
            self.class_labels.insert(claim.spec.class.label_key());
            self.machine_changed(cluster, claim);
        }
        for claim in claims_sharing_instance(cluster, previous, current) {
            self.machine_changed(cluster, claim);
        }
    }

    fn machine_changed(&mut self, cluster: &Cluster, claim: &Claim) {
        let machine = cluster.machine_of_claim(claim);
        if machine.is_in_service() || machine.is_deleting() || machine.is_unreadable() || claim.is_overdue() {
            self.starting.remove(&claim.meta.name);
        } else {
            self.starting.insert(claim.meta.name.clone());
        }
    }

    fn pod_changed(&mut self, previous: Option<&Pod>, current: Option<&Pod>) {
        for (pod, present) in [(previous, false), (current, true)] {
            if let Some(Pod { id, node: None, nominated_node: Some(node), .. }) = pod {
                self.nominees_by_node.set(node, id, present);
            }
        }
    }

    fn classes_changed(&mut self, cluster: &Cluster) {
        let classes = cluster.classes.keys().chain(cluster.pools.values().map(|pool| &pool.template.class));
        self.class_labels.extend(classes.map(|class| class.label_key()));
    }

    pub(crate) fn claims_of<'a>(
        &'a self,
        cluster: &'a Cluster,
        pool: &Name,
    ) -> impl Iterator<Item = &'a Claim> + use<'a> {
        self.claims_by_pool.get(pool).filter_map(|name| cluster.claims().get(name))
    }

    pub(crate) fn machines_of<'a>(
        &'a self,
        cluster: &'a Cluster,
        pool: &Name,
    ) -> impl Iterator<Item = Machine<'a>> + use<'a> {
        self.claims_by_pool.get(pool).filter_map(|name| cluster.machine_named(name))
    }

    pub(crate) fn claims_planning(&self, pod: &ObjectId) -> impl Iterator<Item = &Name> + use<'_> {
        self.claims_by_planned_pod.get(pod)
    }

    pub(crate) fn has_nominees(&self, node: &Name) -> bool {
        self.nominees_by_node.get(node).next().is_some()
    }

    pub(crate) fn starts_alone(&self, claim: &Name) -> bool {
        self.starting.iter().all(|other| other == claim)
    }

    pub(crate) fn is_ours(&self, node: &Node) -> bool {
        self.class_labels.iter().any(|key| node.meta.labels.contains_key(key))
    }
}

#[derive(Debug, Default)]
struct Multimap<K, V>(BTreeMap<K, BTreeSet<V>>);

impl<K: Ord + Clone, V: Ord + Clone> Multimap<K, V> {
    fn set(&mut self, key: &K, value: &V, present: bool) {
        if present {
            self.0.entry(key.clone()).or_default().insert(value.clone());
        } else if self.0.get_mut(key).is_some_and(|values| values.remove(value) && values.is_empty()) {
            self.0.remove(key);
        }
    }

    fn get(&self, key: &K) -> impl Iterator<Item = &V> + use<'_, K, V> {
        self.0.get(key).into_iter().flatten()
    }
}

/// The claims that a Node belonged to before and after a change.
pub(crate) fn claims_of_node<'a>(
    cluster: &'a Cluster,
    previous: Option<&Node>,
    current: Option<&Node>,
) -> Vec<&'a Claim> {
    let provider_ids = previous.into_iter().chain(current).filter_map(|node| node.provider_id.as_ref());
    provider_ids.filter_map(|id| cluster.claim_with_provider_id(id)).collect()
}

/// Where several claims name one instance, a change to one can make another the owner of the Node.
pub(crate) fn claims_sharing_instance<'a>(
    cluster: &'a Cluster,
    previous: Option<&Claim>,
    current: Option<&Claim>,
) -> Vec<&'a Claim> {
    let provider_ids = previous.into_iter().chain(current).filter_map(|claim| claim.status.provider_id.as_ref());
    provider_ids.flat_map(|id| cluster.claims_with_provider_id(id)).collect()
}
