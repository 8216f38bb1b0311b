//! How an object of each of Kubernetes' and Karpenter's kinds is added.

use dovetail_api::{CapacityBuffer, DisruptionPolicy, NodeClaim, NodeOverlay, NodePool, PricingPolicy};
use dovetail_api::{CoschedulingPodGroup, PodGroup, ProvisioningRequest, VolcanoPodGroup};
use dovetail_manifest::{Document, Error};
use dovetail_model::{Kind, ObjectRef, Timestamp};
use k8s_openapi::Metadata;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Service};
use k8s_openapi::api::core::v1::{Pod, PodCondition, PodTemplate, ReplicationController};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::{CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use serde::de::DeserializeOwned;

use super::Files;
use super::workload::{self, Workload, WorkloadKind};
use crate::object::namespaced_id;
use crate::problem::{Faults, Problem};
use crate::{NodeClass, Object, PdbSpec};

type Added = Result<(), Problem>;

impl Files {
    /// Says whether the object is of one of Kubernetes' or Karpenter's kinds that are read.
    pub(super) fn add_built_in(&mut self, document: &Document<'_>) -> Result<bool, Error> {
        macro_rules! by_type {
            ($($($type:ty)|+ => $method:ident,)*) => {
                $($(if document.is::<$type>() {
                    let object: $type = self.parse(document)?;
                    self.$method(object, document).map_err(|problem| problem.in_document(document))?;
                    return Ok(true);
                })+)*
            };
        }
        by_type! {
            Pod => add_pod,
            Deployment | ReplicaSet | StatefulSet | Job => add_indexed_workload,
            ReplicationController | CronJob => add_workload,
            DaemonSet => add_spelled_object,
            NodePool => add_pool,
            PersistentVolumeClaim => add_volume_claim,
            StorageClass => add_storage_class,
            PriorityClass | LimitRange | CSIDriver | CSIStorageCapacity => add_object,
            NodeOverlay => add_overlay,
            CapacityBuffer => add_buffer,
            PodTemplate => add_pod_template,
            ProvisioningRequest | PodGroup | VolcanoPodGroup | CoschedulingPodGroup | ResourceSlice => add_object,
            DeviceClass | ResourceClaim | ResourceClaimTemplate => add_spelled_object,
            Node | NodeClaim | Namespace | HorizontalPodAutoscaler => add_object,
            PodDisruptionBudget => add_pod_budget,
            PersistentVolume => add_volume,
            CSINode | VolumeAttachment | RuntimeClass | DisruptionPolicy | PricingPolicy => add_object,
        }
        if self.index.scope.scheduler.has_default_spread() {
            by_type! { Service => add_object, }
        }
        let Some(kind) = self.class_kind(document) else { return Ok(false) };
        let class = self.parse_class(kind, document)?;
        self.add_class(class, document).map_err(|problem| problem.in_document(document))?;
        Ok(true)
    }

    /// A problem is an error unless the object is from a cluster, where it blocks only what it touches.
    pub(super) fn add_object(&mut self, object: impl Into<Object>, document: &Document<'_>) -> Added {
        let object = object.into();
        self.index.note_newer_fields(&object, document.body);
        let is_from_cluster = object.metadata().uid.is_some();
        let problem = self.index.store(object, Faults::default());
        self.index.forget_changes();
        problem.filter(|_| !is_from_cluster).map_or(Ok(()), Err)
    }

    fn add_pod(&mut self, mut pod: Pod, document: &Document<'_>) -> Added {
        crate::convert::keep_scheduling_group(&mut pod, document.body);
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

    pub(super) fn note_pdb_spec(&mut self, budget: &PodDisruptionBudget) {
        self.pdb_specs.insert(namespaced_id(&budget.metadata), PdbSpec(budget.spec.clone().unwrap_or_default()));
    }

    fn add_pod_template(&mut self, template: PodTemplate, document: &Document<'_>) -> Added {
        self.check_spelling(&template, document);
        self.rollouts
            .pod_templates
            .insert(namespaced_id(&template.metadata), template.template.clone().unwrap_or_default());
        self.add_object(template, document)
    }

    fn add_buffer(&mut self, buffer: CapacityBuffer, document: &Document<'_>) -> Added {
        if !self.index.scope.gated.buffers {
            self.warn(document, "", "it has no effect without --feature-gates CapacityBuffer=true");
        }
        self.add_object(buffer, document)
    }

    fn add_spelled_object<T>(&mut self, object: T, document: &Document<'_>) -> Added
    where
        T: DeserializeOwned + Metadata<Ty = ObjectMeta> + Into<Object>,
    {
        self.check_spelling(&object, document);
        self.add_object(object, document)
    }

    fn add_pool(&mut self, pool: NodePool, document: &Document<'_>) -> Added {
        self.note_pool(&pool, document);
        self.add_object(pool, document)
    }

    pub(super) fn note_pool(&mut self, pool: &NodePool, document: &Document<'_>) {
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
        self.default_class.note_claim(&claim);
        self.unapplied.note_claim(&claim);
        self.add_object(claim, document)
    }

    fn add_volume(&mut self, volume: PersistentVolume, document: &Document<'_>) -> Added {
        self.unapplied.note_volume(&volume);
        self.add_object(volume, document)
    }

    fn add_storage_class(&mut self, class: StorageClass, document: &Document<'_>) -> Added {
        self.default_class.note_storage_class(&class);
        self.add_object(class, document)
    }
}

/// Gives the pod kube-scheduler's verdict, for which the controller would wait.
pub(super) fn mark_unschedulable(pod: &mut Pod) {
    pod.status.get_or_insert_default().conditions = Some(vec![PodCondition {
        type_: "PodScheduled".to_owned(),
        status: "False".to_owned(),
        reason: Some("Unschedulable".to_owned()),
        ..PodCondition::default()
    }]);
}
