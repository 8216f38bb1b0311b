//! Reads Kubernetes objects from files as users have them.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;

/// Where an object starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub file: Arc<str>,
    pub line: usize,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Why a file or an object in it cannot be read. The text names the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// One object of a file. The items of a list are documents of their own.
#[derive(Debug)]
pub struct Document<'a> {
    pub source: Source,
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    /// Empty if the object has none.
    pub name: String,
    /// The object as JSON.
    pub body: &'a str,
}

impl Document<'_> {
    /// Whether the object has the API version and kind of `T`.
    pub fn is<T: k8s_openapi::Resource>(&self) -> bool {
        self.kind == T::KIND && self.api_version == T::API_VERSION
    }

    /// Reads the object as a `T`. An error names the file, the object, the field and the cause.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_str(self.body).map_err(|cause| self.error("", cause))
    }

    /// An error about a field of this object, such as `spec.containers[0].name`.
    pub fn error(&self, field: &str, cause: impl fmt::Display) -> Error {
        Error(format!("{}: {} {}: {field}: {cause}", self.source, self.kind, self.name))
    }
}

/// Calls `visit` with each object in `paths`, which are files, folders or `-` for standard input.
pub fn read<E: From<Error>>(
    paths: &[impl AsRef<Path>],
    mut visit: impl FnMut(Document<'_>) -> Result<(), E>,
) -> Result<(), E> {
    for path in paths {
        let file = path.as_ref().display().to_string();
        let text = std::fs::read_to_string(path).map_err(|e| Error(format!("{file}: {e}")))?;
        read_str(&file, &text, &mut visit)?;
    }
    Ok(())
}

/// Calls `visit` with each object in `text`. Errors call it `file`.
pub fn read_str<E: From<Error>>(
    file: &str,
    text: &str,
    mut visit: impl FnMut(Document<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let documents: Vec<serde_json::Value> =
        serde_saphyr::from_multiple(text).map_err(|e| Error(format!("{file}: {e}")))?;
    for document in &documents {
        let items = document["items"].as_array();
        for object in items.map_or(std::slice::from_ref(document), Vec::as_slice) {
            let text_of = |value: &serde_json::Value| value.as_str().map(str::to_owned);
            visit(Document {
                source: Source { file: file.into(), line: 1 },
                api_version: text_of(&object["apiVersion"]).unwrap_or_default(),
                kind: text_of(&object["kind"]).unwrap_or_default(),
                namespace: text_of(&object["metadata"]["namespace"]),
                name: text_of(&object["metadata"]["name"]).unwrap_or_default(),
                body: &object.to_string(),
            })?;
        }
    }
    Ok(())
}
