//! The objects through which a cluster gives defaults to new pods and claims.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use dovetail_api::ResourceList;
use dovetail_model::{Name, ObjectId, Storage, Timestamp};
use k8s_openapi::api::core::v1::{LimitRange, PersistentVolumeClaim, PodSpec};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use k8s_openapi::api::storage::v1::StorageClass;

use crate::convert::{amounts, annotation, requested_class};
use crate::object::namespaced_id;
use crate::problem::{Result, each};

const DEFAULT_CLASS_MARKS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

#[derive(Debug, Default)]
pub(super) struct Policies {
    priority_classes: BTreeMap<String, PriorityClass>,
    /// By namespace and LimitRange: the requests of a container that states none.
    default_requests: BTreeMap<Name, BTreeMap<Name, ResourceList>>,
    /// The default classes, each with its creation time.
    default_storage_classes: BTreeMap<Name, Option<Timestamp>>,
    /// The claims that leave the choice of class to the cluster.
    classless_claims: BTreeSet<ObjectId>,
}

impl Policies {
    pub(super) fn add_priority_class(&mut self, class: PriorityClass) {
        self.priority_classes.insert(class.metadata.name.clone().unwrap_or_default(), class);
    }

    pub(super) fn add_limit_range(&mut self, range: LimitRange) -> Result<()> {
        let ObjectId { namespace, name } = namespaced_id(&range.metadata);
        let mut requests = ResourceList::new();
        let items = range.spec.iter().flat_map(|spec| &spec.limits);
        each("spec.limits", items, |item| {
            // An absent value defaults to the one before it.
            let lists = [
                ("min", &item.min),
                ("max", &item.max),
                ("default", &item.default),
                ("defaultRequest", &item.default_request),
            ];
            for (field, list) in lists.into_iter().filter(|_| item.type_ == "Container") {
                amounts(field, list)?;
                requests.extend(list.clone().unwrap_or_default());
            }
            Ok(())
        })?;
        self.default_requests.entry(namespace).or_default().insert(name, requests);
        Ok(())
    }

    pub(super) fn note_storage_class(&mut self, class: &StorageClass) {
        let name = Name::from(class.metadata.name.as_deref().unwrap_or_default());
        self.default_storage_classes.remove(&name);
        if DEFAULT_CLASS_MARKS.iter().any(|mark| annotation(&class.metadata, mark) == Some("true")) {
            self.default_storage_classes.insert(name, class.metadata.creation_timestamp.as_ref().map(|time| time.0));
        }
    }

    pub(super) fn note_claim(&mut self, claim: &PersistentVolumeClaim) {
        let id = namespaced_id(&claim.metadata);
        match requested_class(claim) {
            None => self.classless_claims.insert(id),
            Some(_) => self.classless_claims.remove(&id),
        };
    }

    /// The newest of the default classes. One that has not been applied yet is newer than any other.
    pub(super) fn default_storage_class(&self) -> Option<&Name> {
        let classes = self.default_storage_classes.iter();
        classes.min_by_key(|(_, created)| Reverse(created.unwrap_or(Timestamp::MAX))).map(|(name, _)| name)
    }

    pub(super) fn give_claims_the_default_class(&self, storage: &mut Storage) {
        for id in &self.classless_claims {
            if let Some(claim) = storage.claims.get_mut(id).filter(|claim| claim.volume.is_none()) {
                claim.class = self.default_storage_class().cloned();
            }
        }
    }

    pub(super) fn admit(&self, spec: &mut PodSpec, namespace: &Name) {
        spec.priority = self.priority(spec.priority_class_name.as_deref()).or(spec.priority);
        let defaults = self.default_requests.get(namespace).into_iter().flat_map(BTreeMap::values).flatten();
        for (resource, quantity) in defaults {
            for container in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
                let written = container.resources.get_or_insert_default();
                // A limit becomes the request before a LimitRange is applied.
                if !written.limits.as_ref().is_some_and(|limits| limits.contains_key(resource)) {
                    written
                        .requests
                        .get_or_insert_default()
                        .entry(resource.clone())
                        .or_insert_with(|| quantity.clone());
                }
            }
        }
    }

    fn priority(&self, class: Option<&str>) -> Option<i32> {
        match class {
            Some("system-node-critical") => Some(2_000_001_000),
            Some("system-cluster-critical") => Some(2_000_000_000),
            None | Some("") => {
                let defaults = self.priority_classes.values().filter(|class| class.global_default == Some(true));
                defaults.map(|class| class.value).min()
            }
            Some(name) => self.priority_classes.get(name).map(|class| class.value),
        }
    }
}
