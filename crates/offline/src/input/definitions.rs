//! The custom resources as the cluster has them, which an edit is checked against.

use std::collections::BTreeMap;

use dovetail_api::crd;
use serde_json::Value;

/// Whether users write objects of this kind, and Dovetail has its CRD.
pub(super) fn is_definition(api_version: &str, kind: &str) -> bool {
    crd::find(api_version, kind).is_some() && kind != "NodeClaim"
}

/// The objects, by kind and name.
#[derive(Default)]
pub(super) struct Definitions(BTreeMap<(String, String), Value>);

impl Definitions {
    pub(super) fn insert(&mut self, object: Value) {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
        self.0.insert((kind.into(), name.into()), object);
    }

    pub(super) fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.values().filter(move |object| object["kind"] == kind)
    }

    pub(super) fn get(&self, kind: &str, name: &str) -> Option<&Value> {
        self.0.get(&(kind.into(), name.into()))
    }
}
