//! One object of a file.

use std::borrow::Cow;
use std::fmt;

use k8s_openapi::Resource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::objects::Stop;
use super::template::{Placeholder, placeholders};
use super::tree::Node;
use super::{Error, Source, yaml};
use crate::crd::{self, Definition};
use crate::{Ec2NodeClass, NodeClaim};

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
    /// Absent for JSON, where it is built only if it is needed.
    pub(super) tree: Option<&'a Node>,
}

impl<'a> Document<'a> {
    /// Whether the object has the API version and kind of `T`.
    pub fn is<T: Resource>(&self) -> bool {
        self.kind == T::KIND && self.api_version == T::API_VERSION
    }

    /// Reads the object as a `T`. An error names the file, the object, the field and the cause.
    ///
    /// A pool, class or overlay with no UID must have no unknown field, since a misspelt one changes its meaning.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        if let Some(definition) = crd::find(&self.api_version, &self.kind)
            && !self.is::<NodeClaim>()
        {
            self.check_spelling(definition)?;
        }
        serde_json::from_str(self.body).or_else(|_| self.parse_as_kubectl_sends_it())
    }

    /// The object as kubectl reads it: the last of repeated keys, and `2.0` as an integer.
    pub fn to_value(&self) -> Result<Value, Error> {
        serde_json::to_value(self.tree()?).map_err(|cause| self.error("", cause))
    }

    /// The fields that were written more than once.
    pub fn repeated_fields(&self) -> Vec<String> {
        let mut fields = Vec::new();
        if let Ok(tree) = self.tree() {
            tree.walk("", &mut |path, node| fields.extend(node.repeated.then(|| path.to_owned())));
        }
        fields
    }

    /// An error about a field of this object, such as `spec.containers[0].name`, at the field's line.
    pub fn error(&self, field: &str, cause: impl fmt::Display) -> Error {
        self.errors([(field.to_owned(), cause.to_string())]).remove(0)
    }

    /// An [`error`](Self::error) for each field and cause.
    pub fn errors(&self, faults: impl IntoIterator<Item = (String, String)>) -> Vec<Error> {
        let tree = self.tree();
        let located = faults.into_iter().map(|(field, mut cause)| {
            let node = tree.as_ref().ok().map(|tree| tree.nearest(&field));
            let placeholder = node.and_then(Node::as_str).and_then(Placeholder::find).map(|found| found.to_string());
            if let Some(placeholder) = placeholder.filter(|placeholder| *placeholder != cause) {
                cause = format!("{cause} ({placeholder})");
            }
            let line = node.map_or(self.source.line, |node| node.line);
            Error { source: Source { file: self.source.file.clone(), line }, object: self.to_string(), field, cause }
        });
        located.collect()
    }

    fn tree(&self) -> Result<Cow<'a, Node>, Error> {
        match self.tree {
            Some(tree) => Ok(Cow::Borrowed(tree)),
            None => yaml::tree_of(self.body, self.source.line).map(Cow::Owned).map_err(|stop| match stop {
                Stop::Fault { line, cause } => Error::new(Source { file: self.source.file.clone(), line }, cause),
                Stop::Asked => Error::new(self.source.clone(), "the object cannot be read"),
            }),
        }
    }

    fn check_spelling(&self, definition: &Definition) -> Result<(), Error> {
        let mut object = self.to_value()?;
        // An API server has accepted it, perhaps under a newer CRD.
        if object["metadata"]["uid"].is_string() {
            return Ok(());
        }
        // A newer controller may have written more there, and nobody misspells it.
        object.as_object_mut().map(|object| object.remove("status"));
        if let Some((field, cause)) = definition.unknown_fields(&object).into_iter().next() {
            return Err(self.error(&field, cause));
        }
        // The role and tags of an EC2NodeClass mean nothing until a machine is launched.
        match placeholders("spec", &object["spec"]).into_iter().next() {
            Some((field, placeholder)) if !self.is::<Ec2NodeClass>() => Err(self.error(&field, placeholder)),
            _ => Ok(()),
        }
    }

    /// The slow way, which accepts all that kubectl does and knows the field at fault.
    fn parse_as_kubectl_sends_it<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let mut object = self.to_value()?;
        drop_nulls(&mut object);
        serde_path_to_error::deserialize(object).map_err(|error| {
            let field = error.path().to_string();
            let cause = error.inner().to_string();
            let is_unquoted = cause.ends_with("expected a string")
                && ["boolean", "integer", "floating point"].iter().any(|found| cause.contains(&format!(": {found} `")));
            let advice = if is_unquoted { "; put it in quotes" } else { "" };
            self.error(field.trim_start_matches('.'), format_args!("{cause}{advice}"))
        })
    }
}

/// The kind and name, such as `Deployment shop/cart`.
impl fmt::Display for Document<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.as_ref().map_or_else(String::new, |namespace| format!("{namespace}/"));
        f.write_str(format!("{} {namespace}{}", self.kind, self.name).trim())
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(entries) => {
            entries.retain(|_, value| !value.is_null());
            entries.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
