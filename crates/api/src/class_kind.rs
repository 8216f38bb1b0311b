use dovetail_model::{ClassKind, OfflineProvider};
use k8s_openapi::Resource;

/// The kind of class whose objects are `T`.
pub const fn class_kind<T: Resource>(provider: &'static dyn OfflineProvider) -> ClassKind {
    ClassKind { group: T::GROUP, version: T::VERSION, kind: T::KIND, plural: T::URL_PATH_SEGMENT, provider }
}
