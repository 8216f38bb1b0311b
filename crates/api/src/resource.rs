//! What the custom resources have in common.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// Quantities by resource name.
pub type ResourceList = BTreeMap<String, Quantity>;

/// Makes a struct with `metadata`, `spec` and `status` a cluster-scoped Kubernetes resource.
macro_rules! cluster_resource {
    ($type:ty, $spec:ty, $($name:literal),+) => {
        $crate::resource::resource!($type, $spec, ClusterResourceScope, $($name),+; status);
    };
}
pub(crate) use cluster_resource;

/// Makes a struct a Kubernetes resource of any scope. The field that holds the status, if there is one, follows a
/// semicolon.
macro_rules! resource {
    (
        $type:ty, $spec:ty, $scope:ident, $group:literal, $version:literal, $kind:literal, $plural:literal
        $(; $status:ident)?
    ) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &'static str = concat!($group, "/", $version);
            const GROUP: &'static str = $group;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::$scope;
        }

        impl k8s_openapi::ListableResource for $type {
            const LIST_KIND: &'static str = concat!($kind, "List");
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

            fn metadata(&self) -> &Self::Ty {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut Self::Ty {
                &mut self.metadata
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap;

                let mut object = serializer.serialize_map(None)?;
                object.serialize_entry("apiVersion", concat!($group, "/", $version))?;
                object.serialize_entry("kind", $kind)?;
                object.serialize_entry("metadata", &self.metadata)?;
                if let Some(spec) = Option::<&$spec>::from(&self.spec) {
                    object.serialize_entry("spec", spec)?;
                }
                $(if let Some(status) = &self.$status {
                    object.serialize_entry("status", status)?;
                })?
                object.end()
            }
        }
    };
}
pub(crate) use resource;
