//! A node class of any provider.

use dovetail_api::field;
use dovetail_model::{ClassKind, ClassRef, FieldError, ParsedClass};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use serde::Deserialize;

/// The parts that every kind of class has, and what its provider makes of the rest.
#[derive(Debug, Clone)]
pub struct NodeClass {
    pub(crate) kind: ClassKind,
    pub(crate) metadata: ObjectMeta,
    pub(crate) conditions: Option<Vec<Condition>>,
    pub(crate) parsed: ParsedClass,
}

#[derive(Deserialize)]
struct Common {
    #[serde(default)]
    metadata: ObjectMeta,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

impl NodeClass {
    pub fn parse(kind: ClassKind, json: &str) -> Result<Self, FieldError> {
        let parsed = kind.provider.parse_class(json)?;
        let Common { metadata, status } = field::parse(json)?;
        Ok(Self { kind, metadata, conditions: status.and_then(|status| status.conditions), parsed })
    }

    pub(crate) fn class_ref(&self) -> ClassRef {
        self.kind.named(self.metadata.name.as_deref().unwrap_or_default())
    }
}
