//! The old object that fields are taken from, and the draft of the v1 object that they go into.

use std::fmt::Display;

use dovetail_api::field;
use dovetail_manifest::{Document, Error};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub(crate) type Fields = Map<String, Value>;

/// The metadata fields that an API server or a controller sets.
const GENERATED: [&str; 7] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink", "finalizers"];

pub(crate) struct OldObject<'a> {
    document: &'a Document<'a>,
    /// The fields that have not been taken yet.
    rest: Value,
    notes: Vec<Error>,
}

#[derive(Clone)]
pub(crate) struct Draft {
    pub(crate) object: Value,
    pub(crate) is_converted: bool,
    /// A pool's kubelet settings, until they are moved to its class.
    pub(crate) kubelet: Fields,
    /// Whether this is a class from before v1beta1, which needs the controller's global settings.
    pub(crate) uses_globals: bool,
    origin: Error,
}

impl<'a> OldObject<'a> {
    pub(crate) fn new(document: &'a Document<'a>) -> Result<Self, Error> {
        let mut old = Self { document, rest: document.to_value()?, notes: Vec::new() };
        for path in ["apiVersion", "kind", "status"] {
            old.take::<Value>(path)?;
        }
        for field in document.repeated_fields() {
            old.note(&field, "written more than once; only the last counts");
        }
        Ok(old)
    }

    pub(crate) fn convert(
        mut self,
        convert: fn(&mut Self) -> Result<Vec<Draft>, Error>,
    ) -> Result<(Vec<Draft>, Vec<Error>), Error> {
        let drafts = convert(&mut self)?;
        let mut left = Vec::new();
        leaves("", &self.rest, &mut left);
        left.iter().for_each(|field| self.note(field, "left out: v1 has no such field"));
        self.notes.sort_by_key(|note| note.source.line);
        Ok((drafts, self.notes))
    }

    pub(crate) fn name(&self) -> &'a str {
        &self.document.name
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        !path.split('.').fold(&self.rest, |parent, key| &parent[key]).is_null()
    }

    /// Removes and parses the field at `path`, which is keys joined by dots.
    pub(crate) fn take<T: DeserializeOwned>(&mut self, path: &str) -> Result<Option<T>, Error> {
        let found = self.rest.pointer_mut(&format!("/{}", path.replace('.', "/"))).map(Value::take);
        serde_json::from_value(found.unwrap_or_default()).map_err(|cause| self.error(path, cause))
    }

    /// Removes and returns those of `keys` that are present under `path`.
    pub(crate) fn take_each(&mut self, path: &str, keys: &[&str]) -> Result<Fields, Error> {
        let mut fields = Fields::new();
        for &key in keys {
            set(&mut fields, key, self.take::<Value>(&format!("{path}.{key}"))?);
        }
        Ok(fields)
    }

    pub(crate) fn error(&self, field: &str, cause: impl Display) -> Error {
        self.document.error(field, cause)
    }

    pub(crate) fn note(&mut self, field: &str, cause: impl Display) {
        self.notes.push(self.error(field, cause));
    }

    /// Adds a note that applies to every object of this kind and version.
    pub(crate) fn general_note(&mut self, cause: &str) {
        self.notes.push(Error { object: String::new(), ..self.error("", cause) });
    }

    pub(crate) fn metadata(&mut self) -> Result<Fields, Error> {
        self.take_each("metadata", &GENERATED)?;
        if self.take::<Value>("metadata.namespace")?.is_some() {
            self.note("metadata.namespace", "left out: the kind has no namespace");
        }
        let mut annotations: Fields = self.take("metadata.annotations")?.unwrap_or_default();
        annotations.retain(|key, _| {
            let is_hash = key.starts_with("karpenter.") && (key.ends_with("-hash") || key.ends_with("-hash-version"));
            !is_hash && key != "kubectl.kubernetes.io/last-applied-configuration"
        });
        let mut metadata = self.take_each("metadata", &["name", "labels"])?;
        set(&mut metadata, "annotations", annotations);
        Ok(metadata)
    }

    pub(crate) fn draft(&self, api_version: &str, kind: &str, metadata: Fields, spec: Fields) -> Draft {
        let object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        Draft { object, is_converted: true, kubelet: Fields::new(), uses_globals: false, origin: self.error("", "") }
    }
}

impl Draft {
    pub(crate) fn unchanged(document: &Document<'_>) -> Result<Self, Error> {
        let (object, origin) = (document.to_value()?, document.error("", ""));
        Ok(Self { object, is_converted: false, kubelet: Fields::new(), uses_globals: false, origin })
    }

    pub(crate) fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub(crate) fn note(&self, cause: String) -> Error {
        Error { cause, ..self.origin.clone() }
    }
}

/// Sets the field, unless the value is null or empty.
pub(crate) fn set(fields: &mut Fields, key: &str, value: impl Into<Value>) {
    match value.into() {
        Value::Null => {}
        Value::Object(entries) if entries.is_empty() => {}
        Value::Array(items) if items.is_empty() => {}
        value => drop(fields.insert(key.into(), value)),
    }
}

fn leaves(path: &str, value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Object(entries) => {
            entries.iter().for_each(|(key, value)| leaves(&field::child(path, key), value, found))
        }
        _ => found.push(path.into()),
    }
}
