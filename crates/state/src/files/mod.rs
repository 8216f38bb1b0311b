//! A cluster made from files: the objects of a dump as they are, and workloads as the pods that they would make.

mod daemon_pods;
mod edits;
mod owners;
mod policies;
mod replicas;
mod values;
mod workload;

use std::collections::BTreeMap;

use dovetail_api::{CapacityBuffer, DisruptionPolicy, NodeClaim, NodeOverlay, NodePool};
use dovetail_manifest::{Document, Error, Source};
use dovetail_model::{Cluster, Kind, Name, ObjectId, ObjectRef, Phase, Timestamp};
pub use edits::Edits;
use k8s_openapi::Metadata;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::core::v1::{Pod, PodCondition, PodTemplate, ReplicationController};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSINode, StorageClass, VolumeAttachment};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use policies::Policies;
use serde::de::DeserializeOwned;
use workload::{Workload, WorkloadId, WorkloadKind};

use crate::object::namespaced_id;
use crate::problem::{Faults, Problem};
use crate::{ClassKind, GatedKinds, Index, NodeClass, Object, PdbSpec, Scope};

/// Takes in documents one at a time. A later one replaces an earlier one of the same kind and name.
#[derive(Debug)]
pub struct Files {
    index: Index,
    /// Workloads are expanded last, because objects that change their pods at admission may come later in the input.
    workloads: BTreeMap<WorkloadId, Workload>,
    daemon_sets: BTreeMap<ObjectId, DaemonSet>,
    policies: Policies,
    pool_sources: BTreeMap<Name, Source>,
    tolerances: BTreeMap<ObjectId, PdbSpec>,
    warnings: Vec<String>,
    generated_names: usize,
}

#[derive(Debug)]
pub struct Loaded {
    /// The index has no catalogs yet.
    pub index: Index,
    /// Where each NodePool was written.
    pub pool_sources: BTreeMap<Name, Source>,
    /// By PodDisruptionBudget.
    pub tolerances: BTreeMap<ObjectId, PdbSpec>,
    /// What was left out, or could not be taken into account.
    pub warnings: Vec<String>,
    policies: Policies,
}

impl From<Index> for Loaded {
    fn from(index: Index) -> Self {
        let (pool_sources, tolerances, warnings, policies) = Default::default();
        Self { index, pool_sources, tolerances, warnings, policies }
    }
}

impl Files {
    /// Pools and classes of other kinds than `class_kinds` are left out.
    pub fn new(class_kinds: &[ClassKind], gated: GatedKinds) -> Self {
        Self {
            index: Index::new(Scope { class_kinds: class_kinds.to_vec(), gated }),
            workloads: BTreeMap::new(),
            daemon_sets: BTreeMap::new(),
            policies: Policies::default(),
            pool_sources: BTreeMap::new(),
            tolerances: BTreeMap::new(),
            warnings: Vec::new(),
            generated_names: 0,
        }
    }

    /// Objects of unrelated kinds are passed over.
    pub fn add(&mut self, document: &Document<'_>) -> Result<(), Error> {
        macro_rules! by_type {
            ($($($type:ty)|+ => $method:ident,)*) => {
                $($(if document.is::<$type>() {
                    let object: $type = self.parse(document)?;
                    return self.$method(object, document).map_err(|problem| document.error(&problem.field, problem.cause));
                })+)*
            };
        }
        by_type! {
            Pod => add_pod,
            Deployment | ReplicaSet | StatefulSet | Job => add_indexed_workload,
            ReplicationController | CronJob => add_workload,
            DaemonSet => add_daemon_set,
            NodePool => add_pool,
            PersistentVolumeClaim => add_volume_claim,
            StorageClass => add_storage_class,
            PriorityClass => add_priority_class,
            LimitRange => add_limit_range,
            NodeOverlay => add_overlay,
            CapacityBuffer => add_buffer,
            PodTemplate => add_pod_template,
            Node | NodeClaim | Namespace | HorizontalPodAutoscaler => add_object,
            PodDisruptionBudget => add_pod_budget,
            PersistentVolume | CSINode | VolumeAttachment | RuntimeClass | DisruptionPolicy => add_object,
        }
        if let Some(kind) = self.class_kind(document) {
            let class = self.parse_class(kind, document)?;
            return self.add_class(class, document).map_err(|problem| document.error(&problem.field, problem.cause));
        }
        if has_pod_template(document) {
            self.warn(document, "apiVersion", "this kind of workload is not read, so the plan leaves out its pods");
        }
        Ok(())
    }

    /// Adds an object as the controller would get it from an API server. No workload makes pods, and no pod is marked
    /// as unschedulable.
    pub fn add_as_stored(&mut self, document: &Document<'_>) {
        let class = self.class_kind(document);
        let Some(kind) = class.map(|_| Kind::NodeClass).or_else(|| Object::kind_named(&document.kind)) else { return };
        // A pool or claim whose class cannot be read is kept, under any kind that is in scope.
        let class = class.or(self.index.scope.class_kinds.first().copied()).unwrap_or_default();
        self.index.apply_json(kind, class, document.body);
        match kind {
            Kind::PodDisruptionBudget => document.parse().iter().for_each(|budget| self.note_pdb_spec(budget)),
            Kind::StorageClass => document.parse().iter().for_each(|class| self.policies.note_storage_class(class)),
            _ => {}
        }
    }

    pub fn set_kubernetes_minor(&mut self, minor: Option<u32>) {
        self.index.set_kubernetes_minor(minor);
    }

    pub fn set_policies_unlisted(&mut self, cause: &str) {
        self.index.set_policies_unlisted(Some(cause));
    }

    /// Makes the pods of the workloads. Each pod that has no node and no scheduling gate counts as pending.
    pub fn finish(self) -> Result<Loaded, Error> {
        let Self { mut index, workloads, daemon_sets, policies, pool_sources, tolerances, mut warnings, .. } = self;
        for (id, mut daemon_set) in daemon_sets {
            if let Some(spec) = daemon_set.spec.as_mut().and_then(|spec| spec.template.spec.as_mut()) {
                policies.admit(spec, &id.namespace);
            }
            index.store(daemon_set.into(), Faults::default());
            index.forget_changes();
        }
        policies.give_claims_the_default_class(&mut index.cluster.storage);
        warnings.extend(bound_to_missing_nodes(&index.cluster));
        replicas::add(workloads, &policies, &mut index, &mut warnings)?;
        index.finish_update();
        Ok(Loaded { index, pool_sources, tolerances, warnings, policies })
    }

    fn parse<T: DeserializeOwned + Metadata<Ty = ObjectMeta>>(&mut self, document: &Document<'_>) -> Result<T, Error> {
        let mut object: T = document.parse()?;
        self.generate_name(object.metadata_mut(), document)?;
        Ok(object)
    }

    fn class_kind(&self, document: &Document<'_>) -> Option<ClassKind> {
        self.index.scope.class_kind(&document.api_version, &document.kind)
    }

    fn parse_class(&mut self, kind: ClassKind, document: &Document<'_>) -> Result<NodeClass, Error> {
        let mut class = document.parse_with(|json| NodeClass::parse(kind, json))?;
        self.generate_name(&mut class.metadata, document)?;
        Ok(class)
    }

    /// Names an object that has only a `generateName`.
    fn generate_name(&mut self, metadata: &mut ObjectMeta, document: &Document<'_>) -> Result<(), Error> {
        if metadata.name.as_deref().is_none_or(str::is_empty) {
            let prefix =
                metadata.generate_name.as_ref().ok_or_else(|| document.error("metadata.name", "it is missing"))?;
            self.generated_names += 1;
            metadata.name = Some(format!("{prefix}{}", self.generated_names));
        }
        Ok(())
    }

    fn warn(&mut self, document: &Document<'_>, field: &str, cause: &str) {
        self.warnings.push(document.error(field, cause).to_string());
    }

    /// An object with a UID has been accepted by an API server, perhaps one of a newer release.
    fn check_spelling<T: DeserializeOwned + Metadata<Ty = ObjectMeta>>(&mut self, object: &T, document: &Document<'_>) {
        if object.metadata().uid.is_some() {
            return;
        }
        if let Some((first, others)) = document.unknown_fields::<T>().split_first() {
            let others =
                if others.is_empty() { String::new() } else { format!("; also unknown: {}", others.join(", ")) };
            self.warn(document, first, &format!("unknown field, which kubectl refuses and the plan ignores{others}"));
        }
    }
}

type Added = Result<(), Problem>;

impl Files {
    /// A problem is an error unless the object is from a cluster, where it blocks only what it touches.
    fn add_object(&mut self, object: impl Into<Object>, _: &Document<'_>) -> Added {
        let object = object.into();
        let is_from_cluster = object.metadata().uid.is_some();
        let problem = self.index.store(object, Faults::default());
        self.index.forget_changes();
        problem.filter(|_| !is_from_cluster).map_or(Ok(()), Err)
    }

    fn add_pod(&mut self, mut pod: Pod, document: &Document<'_>) -> Added {
        let id = namespaced_id(&pod.metadata);
        let is_bound =
            pod.spec.as_ref().is_some_and(|spec| spec.node_name.as_ref().is_some_and(|name| !name.is_empty()));
        let has_been_admitted =
            is_bound || pod.metadata.uid.is_some() || pod.status.as_ref().is_some_and(|it| it.phase.is_some());
        if !has_been_admitted {
            self.index.discard(&ObjectRef { kind: Kind::Pod, id });
            return self.add_workload(pod, document);
        }
        self.check_spelling(&pod, document);
        self.workloads.remove(&(WorkloadKind::Pod, id));
        if !is_bound {
            mark_unschedulable(&mut pod);
        }
        self.add_object(pod, document)
    }

    fn add_workload(&mut self, object: impl workload::Source + DeserializeOwned, document: &Document<'_>) -> Added {
        self.check_spelling(&object, document);
        let (id, workload) = Workload::read(object, document.source.clone())?;
        self.workloads.insert(id, workload);
        Ok(())
    }

    /// A workload of a kind that the index holds too.
    fn add_indexed_workload<T>(&mut self, object: T, document: &Document<'_>) -> Added
    where
        T: workload::Source + DeserializeOwned + Clone + Into<Object>,
    {
        self.add_object(object.clone(), document)?;
        self.add_workload(object, document)
    }

    fn add_pod_budget(&mut self, budget: PodDisruptionBudget, document: &Document<'_>) -> Added {
        self.note_pdb_spec(&budget);
        self.add_object(budget, document)
    }

    fn note_pdb_spec(&mut self, budget: &PodDisruptionBudget) {
        self.tolerances.insert(namespaced_id(&budget.metadata), PdbSpec(budget.spec.clone().unwrap_or_default()));
    }

    fn add_pod_template(&mut self, template: PodTemplate, document: &Document<'_>) -> Added {
        self.check_spelling(&template, document);
        self.add_object(template, document)
    }

    fn add_buffer(&mut self, buffer: CapacityBuffer, document: &Document<'_>) -> Added {
        if !self.index.scope.gated.buffers {
            self.warn(document, "", "it has no effect without --feature-gates CapacityBuffer=true");
        }
        self.add_object(buffer, document)
    }

    fn add_daemon_set(&mut self, daemon_set: DaemonSet, document: &Document<'_>) -> Added {
        self.check_spelling(&daemon_set, document);
        self.daemon_sets.insert(namespaced_id(&daemon_set.metadata), daemon_set.clone());
        self.add_object(daemon_set, document)
    }

    fn add_pool(&mut self, pool: NodePool, document: &Document<'_>) -> Added {
        self.note_pool(&pool, document);
        self.add_object(pool, document)
    }

    fn note_pool(&mut self, pool: &NodePool, document: &Document<'_>) {
        let class = &pool.spec.template.spec.node_class_ref;
        let supported = self.index.scope.class_kinds.iter().map(|known| format!("{}/{}", known.group, known.kind));
        let mut supported: Vec<_> = supported.collect();
        supported.sort();
        let (group, kind, supported) = (&class.group, &class.kind, supported.join(" and "));
        let cause = format!("the pool is left out: its class is {group}/{kind}, and only {supported} are supported");
        let pool = Object::from(pool.clone());
        if !self.index.is_in_scope(&pool) {
            self.warn(document, "spec.template.spec.nodeClassRef", &cause);
        }
        self.pool_sources.insert(pool.reference().id.name, document.source.clone());
    }

    fn add_overlay(&mut self, overlay: NodeOverlay, document: &Document<'_>) -> Added {
        let overlay = Object::from(overlay);
        if !self.index.is_in_scope(&overlay) {
            self.warn(document, "", "it has no effect without --feature-gates NodeOverlay=true");
        }
        self.add_object(overlay, document)
    }

    /// A class that no controller has looked at is taken to be ready.
    fn add_class(&mut self, mut class: NodeClass, document: &Document<'_>) -> Added {
        let ready = Condition {
            type_: "Ready".to_owned(),
            status: "True".to_owned(),
            reason: String::new(),
            message: String::new(),
            observed_generation: None,
            last_transition_time: Time(Timestamp::default()),
        };
        if class.parsed.needs_lookup {
            class.conditions.get_or_insert_with(|| vec![ready]);
        }
        self.add_object(class, document)
    }

    fn add_volume_claim(&mut self, claim: PersistentVolumeClaim, document: &Document<'_>) -> Added {
        self.policies.note_claim(&claim);
        self.add_object(claim, document)
    }

    fn add_storage_class(&mut self, class: StorageClass, document: &Document<'_>) -> Added {
        self.policies.note_storage_class(&class);
        self.add_object(class, document)
    }

    fn add_priority_class(&mut self, class: PriorityClass, _: &Document<'_>) -> Added {
        self.policies.add_priority_class(class);
        Ok(())
    }

    fn add_limit_range(&mut self, range: LimitRange, _: &Document<'_>) -> Added {
        self.policies.add_limit_range(range)
    }
}

/// Gives the pod kube-scheduler's verdict, for which the controller would wait.
fn mark_unschedulable(pod: &mut Pod) {
    pod.status.get_or_insert_default().conditions = Some(vec![PodCondition {
        type_: "PodScheduled".to_owned(),
        status: "False".to_owned(),
        reason: Some("Unschedulable".to_owned()),
        ..PodCondition::default()
    }]);
}

/// One warning for all, since a dump that lacks its nodes may hold many thousands.
fn bound_to_missing_nodes(cluster: &Cluster) -> Option<String> {
    let mut orphans = (cluster.pods().values().filter(|pod| pod.phase != Phase::Finished))
        .filter_map(|pod| Some((&pod.id, pod.node.as_ref().filter(|node| !cluster.nodes().contains_key(*node))?)));
    let (pod, node) = orphans.next()?;
    let others = match orphans.count() {
        0 => String::new(),
        count => format!(", and {count} more whose nodes are missing"),
    };
    Some(format!(
        "Pod {pod}: spec.nodeName: node {node:?} is not in the input, so the plan leaves out this pod{others}"
    ))
}

fn has_pod_template(document: &Document<'_>) -> bool {
    document.body.contains("\"containers\"")
        && document.to_value().is_ok_and(|object| object.pointer("/spec/template/spec/containers").is_some())
}
