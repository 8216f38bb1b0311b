use dovetail_model::{ClassRef, Name};
use k8s_openapi::Resource;

use crate::{Ec2NodeClass, KwokNodeClass};

/// The custom resource that holds a provider's node classes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClassKind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl ClassKind {
    pub const KWOK: Self = Self::of::<KwokNodeClass>();
    pub const EC2: Self = Self::of::<Ec2NodeClass>();

    const fn of<T: Resource>() -> Self {
        Self { group: T::GROUP, version: T::VERSION, kind: T::KIND, plural: T::URL_PATH_SEGMENT }
    }

    pub fn named(self, name: impl Into<Name>) -> ClassRef {
        ClassRef { group: self.group.into(), kind: self.kind.into(), name: name.into() }
    }

    pub fn includes(self, class: &ClassRef) -> bool {
        class.group == self.group && class.kind == self.kind
    }
}
