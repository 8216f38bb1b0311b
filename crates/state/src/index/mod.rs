mod buffers;
mod daemons;
mod filing;
mod modelled;
mod policies;
mod relists;

use std::collections::BTreeMap;
use std::sync::Arc;

use dovetail_model::{Catalog, Change, ClassRef, Cluster, Kind, Lookup, Name, ObjectId, ObjectRef, ResolvedClass};
use filing::put;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::api::node::v1::RuntimeClass;
pub use modelled::ModelObject;
use serde_json::Value;

use crate::catalogs::Catalogs;
use crate::convert::{self, Shared};
use crate::problem::{Faults, Problem};
use crate::revisions::Revisions;
use crate::{ClassKind, Object, lean, object, salvage};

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
        match lean::parse(kind, json).map_or_else(|| Object::parse(kind, class, json), Ok) {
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
    pub fn set_reading(&mut self, class: &ClassRef, reading: Arc<ResolvedClass>) -> Vec<Change> {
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
