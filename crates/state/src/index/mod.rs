mod buffers;
mod daemons;
mod modelled;
mod policies;
mod relists;

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Catalog, Claim, ClassRef, Cluster, Kind, Name, Node, ObjectId, ObjectRef};
use dovetail_model::{Class, ClassReading, Lookup, Pod, Pool, SharedMap};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::api::node::v1::RuntimeClass;
pub use modelled::Modelled;
use serde_json::Value;

use crate::catalogs::{Catalogs, Overlay};
use crate::convert::{self, Shared};
use crate::problem::{Faults, Problem};
use crate::revisions::{Epoch, Revisions};
use crate::{ClassKind, Object, object, salvage};

/// What an index is for.
#[derive(Debug, Clone)]
pub struct Scope {
    /// Pools and claims whose class is of another kind belong to another controller, and are left out.
    pub class_kinds: Vec<ClassKind>,
    pub gated: GatedKinds,
}

/// Whether to read the kinds that are behind a feature gate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct GatedKinds {
    /// The gate `NodeOverlay`.
    pub overlays: bool,
    /// The gate `CapacityBuffer`, which also covers the kinds that a buffer can refer to.
    pub buffers: bool,
}

/// What an edit did. The cluster already shows it; `previous` is what it showed before.
#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    Pod {
        id: ObjectId,
        previous: Option<Arc<Pod>>,
    },
    Node {
        name: Name,
        previous: Option<Box<Node>>,
    },
    Claim {
        name: Name,
        previous: Option<Box<Claim>>,
    },
    /// An object of any other kind came, changed or went.
    Other(ObjectRef),
    /// A pool's catalog changed.
    Catalogs,
}

/// Keeps a [`Cluster`] up to date, from watch events and replies to writes in any order.
///
/// Each edit returns what it changed, which is nothing if decisions could not tell the difference.
#[derive(Debug)]
pub struct Index {
    pub(crate) scope: Scope,
    pub(crate) cluster: Cluster,
    pub(crate) shared: Shared,
    pub(crate) runtime_classes: BTreeMap<Name, RuntimeClass>,
    /// Kept because a RuntimeClass may come or change after the DaemonSet that names it.
    daemon_templates: BTreeMap<ObjectId, PodTemplateSpec>,
    buffers: buffers::Buffers,
    revisions: Revisions,
    relists: BTreeMap<Kind, relists::Relist>,
    catalogs: Catalogs,
    changes: Vec<Change>,
}

impl Index {
    pub fn new(scope: Scope) -> Self {
        Self {
            scope,
            cluster: Cluster::default(),
            shared: Shared::default(),
            runtime_classes: BTreeMap::new(),
            daemon_templates: BTreeMap::new(),
            buffers: Default::default(),
            revisions: Revisions::default(),
            relists: BTreeMap::new(),
            catalogs: Catalogs::default(),
            changes: Vec::new(),
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Takes in an object, unless it has been removed or a later version of it is held.
    pub fn apply(&mut self, object: impl Into<Object>) -> Vec<Change> {
        let object = object.into();
        if self.revisions.admit(&object.reference(), object.metadata()) {
            self.store(object, Faults::default());
        }
        self.settle()
    }

    /// Takes in an object as an API server sent it.
    pub fn apply_json(&mut self, kind: Kind, class: ClassKind, json: &str) -> Vec<Change> {
        match Object::parse(kind, class, json) {
            Ok(object) => self.apply(object),
            Err(cause) => self.unreadable(kind, &serde_json::from_str(json).unwrap_or_default(), &cause),
        }
    }

    /// Takes in what can be salvaged from an object that did not deserialize. `cause` should name the field.
    pub fn unreadable(&mut self, kind: Kind, json: &Value, cause: &str) -> Vec<Change> {
        let metadata = salvage::metadata(json);
        let reference = object::reference(kind, &metadata);
        if self.revisions.admit(&reference, &metadata) {
            let faults = Faults(Some(Problem::new("", cause)));
            match self.scope.class_kinds.first().and_then(|ours| salvage::stand_in(kind, json, *ours)) {
                Some(stand_in) => drop(self.store(stand_in, faults)),
                None => self.set_problem(&reference, faults.text()),
            }
        }
        self.settle()
    }

    /// Removes an object for good: nothing with its UID is taken in again.
    ///
    /// Give the `uid` where it is known, so that late news of a removal spares a successor of the same name.
    pub fn remove(&mut self, object: &ObjectRef, uid: Option<&str>) -> Vec<Change> {
        if self.revisions.remove(object, uid) {
            self.discard(object);
        }
        self.settle()
    }

    /// The objects of one kind, with their UIDs.
    ///
    /// For a relist, take them *before* the list is requested, and afterwards [`remove`](Self::remove) those that it
    /// lacked. Taken later, they could include an object that is newer than the list.
    pub fn keys(&self, kind: Kind) -> BTreeMap<ObjectId, Name> {
        self.revisions.uids(kind)
    }

    /// Call it before a list is requested.
    pub fn begin_epoch(&mut self) -> Epoch {
        self.revisions.begin_epoch()
    }

    /// Lets an object of that list outrank what was known before it, a removal included. After etcd is restored from
    /// a backup, the truth has the lower version.
    pub fn forget_before(&mut self, epoch: Epoch, object: &ObjectRef, uid: &str) {
        self.revisions.forget_before(epoch, object, uid);
    }

    /// Sets the instance types of a class, as its provider knows them.
    pub fn set_catalog(&mut self, class: ClassRef, catalog: Arc<Catalog>) -> Vec<Change> {
        self.catalogs.set(class, catalog);
        self.settle()
    }

    /// What [`set_catalog`](Self::set_catalog) was given.
    pub fn provided_catalogs(&self) -> impl Iterator<Item = (&ClassRef, &Arc<Catalog>)> {
        self.catalogs.provided()
    }

    /// Sets what the provider found for a class, if that is of a kind that needs a lookup.
    pub fn set_reading(&mut self, class: &ClassRef, reading: Arc<ClassReading>) -> Vec<Change> {
        let lookup = Lookup::Done(reading);
        if let Some(held) = self.cluster.classes.get_mut(class)
            && held.lookup != Lookup::NotNeeded
            && held.lookup != lookup
        {
            held.lookup = lookup;
            self.report(&ObjectRef::cluster_scoped(Kind::NodeClass, class.name.clone()));
        }
        self.settle()
    }

    pub fn set_kubernetes_minor(&mut self, minor: Option<u32>) {
        self.cluster.kubernetes_minor = minor;
    }

    /// Brings the catalogs up to date, and hands over the changes.
    pub(crate) fn settle(&mut self) -> Vec<Change> {
        if let Some(rebuilt) = self.catalogs.rebuild(&self.cluster.pools) {
            for (overlay, conflict) in rebuilt.conflicts {
                self.set_problem(&ObjectRef::cluster_scoped(Kind::NodeOverlay, overlay), conflict);
            }
            if self.cluster.catalogs != rebuilt.by_pool {
                self.cluster.catalogs = rebuilt.by_pool;
                self.changes.push(Change::Catalogs);
            }
        }
        std::mem::take(&mut self.changes)
    }

    /// For a bulk load, where nobody follows the changes.
    pub(crate) fn forget_changes(&mut self) {
        self.changes.clear();
    }

    /// Converts and files an object, and returns its problem.
    pub(crate) fn store(&mut self, object: Object, mut faults: Faults) -> Option<Problem> {
        let reference = object.reference();
        if !self.is_in_scope(&object) {
            self.discard(&reference);
            return None;
        }
        let (id, name) = (reference.id.clone(), reference.id.name.clone());
        let (cluster, found) = (&mut self.cluster, &mut faults);
        let changed = match object {
            Object::Pod(pod) => {
                let pod = convert::pod(&pod, &mut self.shared, found);
                self.put_pod(pod);
                false
            }
            Object::Node(node) => {
                self.put_node(convert::node(&node, found));
                false
            }
            Object::NodeClaim(claim) => {
                self.put_claim(convert::claim(&claim, found));
                false
            }
            Object::NodePool(pool) => self.put_pool(convert::pool(&pool, found)),
            Object::KwokNodeClass(class) => {
                put(&mut cluster.classes, ClassKind::KWOK.named(name), convert::kwok_class(&class, found))
            }
            Object::Ec2NodeClass(class) => {
                self.put_class(ClassKind::EC2.named(name), convert::ec2_class(&class, found))
            }
            Object::NodeOverlay(overlay) => {
                self.catalogs.set_overlay(name, found.absorb(Overlay::read(&overlay.spec).map(Some)));
                false
            }
            Object::DisruptionPolicy(policy) => put(&mut cluster.policies, name, convert::policy(&policy, found)),
            Object::CapacityBuffer(buffer) => {
                // Its problem depends on what it refers to, which may come later, so it is no fault of its own.
                self.put_buffer(&id, *buffer);
                return None;
            }
            Object::PodTemplate(_) | Object::Deployment(_) | Object::StatefulSet(_) | Object::ReplicaSet(_) => {
                self.put_referent(object);
                false
            }
            Object::DaemonSet(set) => {
                let template = set.spec.map(|spec| spec.template).unwrap_or_default();
                self.daemon_templates.insert(id.clone(), template);
                self.refresh_daemon(&id, found)
            }
            Object::RuntimeClass(class) => {
                found.absorb(convert::check_runtime_class(&class));
                self.runtime_classes.insert(name, *class);
                self.refresh_daemons();
                self.refresh_shapes();
                false
            }
            Object::Namespace(namespace) => put_shared(&mut cluster.namespaces, name, convert::namespace(&namespace)),
            Object::PodDisruptionBudget(budget) => {
                put_shared(&mut cluster.pod_budgets, id, convert::pod_budget(&budget, found))
            }
            Object::PersistentVolumeClaim(claim) => {
                put_shared(&mut cluster.storage.claims, id, convert::volume_claim(&claim))
            }
            Object::PersistentVolume(volume) => {
                put_shared(&mut cluster.storage.volumes, name, convert::volume(&volume, found))
            }
            Object::StorageClass(class) => put(&mut cluster.storage.classes, name, convert::storage_class(&class)),
            Object::CsiNode(node) => {
                put_shared(&mut cluster.storage.attach_limits, name, convert::attach_limits(&node))
            }
            Object::VolumeAttachment(attachment) => {
                put_shared(&mut cluster.storage.attachments, name, convert::attachment(&attachment))
            }
        };
        if changed {
            self.report(&reference);
        }
        // The problem of a readable overlay is its conflict, which the rebuild of the catalogs decides.
        if reference.kind != Kind::NodeOverlay || faults.0.is_some() {
            self.set_problem(&reference, faults.text());
        }
        faults.0
    }

    pub(crate) fn discard(&mut self, object: &ObjectRef) {
        let (id, name) = (&object.id, &object.id.name);
        let cluster = &mut self.cluster;
        let changed = match object.kind {
            Kind::Pod => {
                let previous = cluster.remove_pod(id);
                self.changes.extend(previous.is_some().then(|| Change::Pod { id: id.clone(), previous }));
                false
            }
            Kind::Node => {
                let previous = cluster.remove_node(name).map(Box::new);
                self.changes.extend(previous.is_some().then(|| Change::Node { name: name.clone(), previous }));
                false
            }
            Kind::NodeClaim => {
                let previous = cluster.remove_claim(name).map(Box::new);
                self.changes.extend(previous.is_some().then(|| Change::Claim { name: name.clone(), previous }));
                false
            }
            Kind::NodePool => {
                self.catalogs.invalidate();
                cluster.pools.remove(name).is_some()
            }
            Kind::NodeClass => cluster.classes.extract_if(.., |class, _| class.name == *name).count() > 0,
            Kind::NodeOverlay => {
                self.catalogs.set_overlay(name.clone(), None);
                false
            }
            Kind::DisruptionPolicy => cluster.policies.remove(name).is_some(),
            Kind::CapacityBuffer => self.discard_buffer(id),
            Kind::PodTemplate | Kind::Deployment | Kind::StatefulSet | Kind::ReplicaSet => {
                self.discard_referent(object);
                false
            }
            Kind::DaemonSet => {
                self.daemon_templates.remove(id);
                cluster.daemon_sets.remove(id).is_some()
            }
            Kind::RuntimeClass => {
                self.runtime_classes.remove(name);
                self.refresh_daemons();
                self.refresh_shapes();
                false
            }
            Kind::Namespace => cluster.namespaces.remove(name).is_some(),
            Kind::PodDisruptionBudget => cluster.pod_budgets.remove(id).is_some(),
            Kind::PersistentVolumeClaim => cluster.storage.claims.remove(id).is_some(),
            Kind::PersistentVolume => cluster.storage.volumes.remove(name).is_some(),
            Kind::StorageClass => cluster.storage.classes.remove(name).is_some(),
            Kind::CsiNode => cluster.storage.attach_limits.remove(name).is_some(),
            Kind::VolumeAttachment => cluster.storage.attachments.remove(name).is_some(),
        };
        if changed {
            self.report(object);
        }
        self.set_problem(object, None);
    }

    pub(crate) fn widen_scope(&mut self, class_kinds: &[ClassKind]) {
        self.scope.class_kinds.extend(class_kinds);
    }

    pub(crate) fn is_in_scope(&self, object: &Object) -> bool {
        let is_ours = |class| self.scope.class_kinds.iter().any(|kind| kind.includes(&convert::class_ref(class)));
        match object {
            Object::NodePool(pool) => is_ours(&pool.spec.template.spec.node_class_ref),
            Object::NodeClaim(claim) => is_ours(&claim.spec.node_class_ref),
            Object::NodeOverlay(_) => self.scope.gated.overlays,
            Object::CapacityBuffer(_) | Object::PodTemplate(_) => self.scope.gated.buffers,
            Object::Deployment(_) | Object::StatefulSet(_) | Object::ReplicaSet(_) => self.scope.gated.buffers,
            _ => true,
        }
    }

    fn put_pod(&mut self, pod: Pod) {
        if self.cluster.pods().get(&pod.id).is_none_or(|held| **held != pod) {
            self.changes.push(Change::Pod { id: pod.id.clone(), previous: self.cluster.insert_pod(pod) });
        }
    }

    fn put_node(&mut self, node: Node) {
        let name = node.meta.name.clone();
        if self.cluster.nodes().get(&name) != Some(&node) {
            self.catalogs.learn(self.cluster.machine_of_node(&node));
            self.changes.push(Change::Node { name, previous: self.cluster.insert_node(node).map(Box::new) });
        }
    }

    fn put_claim(&mut self, claim: Claim) {
        let name = claim.meta.name.clone();
        if self.cluster.claims().get(&name) != Some(&claim) {
            self.catalogs.learn(self.cluster.machine_of_claim(&claim));
            self.changes.push(Change::Claim { name, previous: self.cluster.insert_claim(claim).map(Box::new) });
        }
    }

    /// A reading outlasts changes to its class, but not the class.
    fn put_class(&mut self, reference: ClassRef, mut class: Class) -> bool {
        if let Some(held) = self.cluster.classes.get(&reference).filter(|held| held.meta.uid == class.meta.uid) {
            class.lookup = held.lookup.clone();
        }
        put(&mut self.cluster.classes, reference, class)
    }

    fn put_pool(&mut self, pool: Pool) -> bool {
        if self.cluster.pools.get(&pool.meta.name).is_none_or(|held| held.template != pool.template) {
            self.catalogs.invalidate();
        }
        put(&mut self.cluster.pools, pool.meta.name.clone(), pool)
    }

    fn set_problem(&mut self, object: &ObjectRef, problem: Option<String>) {
        let changed = match problem {
            Some(problem) => put(&mut self.cluster.problems, object.clone(), problem),
            None => self.cluster.problems.remove(object).is_some(),
        };
        // These three carry their problem, so their own change has been reported.
        if changed && !matches!(object.kind, Kind::Pod | Kind::Node | Kind::NodeClaim) {
            self.report(object);
        }
    }

    fn report(&mut self, object: &ObjectRef) {
        let change = Change::Other(object.clone());
        if !self.changes.contains(&change) {
            self.changes.push(change);
        }
    }
}

/// Says whether the map changed.
fn put<K: Ord, V: PartialEq>(map: &mut BTreeMap<K, V>, key: K, value: V) -> bool {
    let changed = map.get(&key) != Some(&value);
    if changed {
        map.insert(key, value);
    }
    changed
}

fn put_shared<K: Ord + Clone, V: PartialEq + Clone>(map: &mut SharedMap<K, V>, key: K, value: V) -> bool {
    let changed = map.get(&key) != Some(&value);
    if changed {
        map.insert(key, value);
    }
    changed
}
