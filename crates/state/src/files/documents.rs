//! Parsing a document into an object that has a name, and warning of its unknown fields.

use dovetail_manifest::{Document, Error};
use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;

use super::Files;
use super::custom::WithMetadata;
use crate::{ClassKind, NodeClass};

impl Files {
    pub(super) fn parse<T: DeserializeOwned + Metadata<Ty = ObjectMeta>>(
        &mut self,
        document: &Document<'_>,
    ) -> Result<T, Error> {
        let mut object: T = document.parse()?;
        self.generate_name(object.metadata_mut(), document)?;
        Ok(object)
    }

    pub(super) fn parse_metadata(&mut self, document: &Document<'_>) -> Result<ObjectMeta, Error> {
        let WithMetadata { mut metadata } = document.parse()?;
        self.generate_name(&mut metadata, document)?;
        Ok(metadata)
    }

    pub(super) fn class_kind(&self, document: &Document<'_>) -> Option<ClassKind> {
        self.index.scope.class_kind(&document.api_version, &document.kind)
    }

    pub(super) fn parse_class(&mut self, kind: ClassKind, document: &Document<'_>) -> Result<NodeClass, Error> {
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

    pub(super) fn warn(&mut self, document: &Document<'_>, field: &str, cause: &str) {
        self.warnings.push(document.error(field, cause).to_string());
    }

    pub(super) fn check_spelling<T: DeserializeOwned + Metadata<Ty = ObjectMeta>>(
        &mut self,
        object: &T,
        document: &Document<'_>,
    ) {
        self.warn_of_unknown(object.metadata(), || document.unknown_fields::<T>(), document);
    }

    /// An object with a UID has been accepted by an API server, perhaps one of a newer release.
    pub(super) fn warn_of_unknown(
        &mut self,
        metadata: &ObjectMeta,
        fields: impl FnOnce() -> Vec<String>,
        document: &Document<'_>,
    ) {
        if metadata.uid.is_some() {
            return;
        }
        if let Some((first, others)) = fields().split_first() {
            let others =
                if others.is_empty() { String::new() } else { format!("; also unknown: {}", others.join(", ")) };
            self.warn(document, first, &format!("unknown field, which kubectl refuses and the plan ignores{others}"));
        }
    }
}
