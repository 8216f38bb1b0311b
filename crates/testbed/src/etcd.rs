//! Writes objects straight to the testbed's etcd. The API server would give them new UIDs and creation times.

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::core::{ApiResource, GroupVersion};
use serde_json::{Value, json};

use crate::objects::{name_of, text};

/// The API server reads JSON from etcd for every kind, although it writes the built-in kinds as Protobuf.
pub(crate) fn put(etcd_url: &str, object: &Value) -> Result<()> {
    let key = key(object)?;
    let entry = json!({"key": BASE64_STANDARD.encode(&key), "value": BASE64_STANDARD.encode(object.to_string())});
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    agent.post(format!("{etcd_url}/v3/kv/put")).send_json(&entry).with_context(|| format!("cannot write {key}"))?;
    Ok(())
}

/// The key of a workload, a pod, a Node, a PodDisruptionBudget or a custom resource.
fn key(object: &Value) -> Result<String> {
    let version: GroupVersion = text(&object["apiVersion"]).parse()?;
    let ApiResource { group, plural, .. } = ApiResource::from_gvk(&version.with_kind(text(&object["kind"])));
    let collection = match (group.as_str(), plural.as_str()) {
        ("", "nodes") => "minions".to_owned(),
        ("" | "apps" | "batch" | "policy", _) => plural,
        _ => format!("{group}/{plural}"),
    };
    Ok(match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/registry/{collection}/{namespace}/{}", name_of(object)),
        None => format!("/registry/{collection}/{}", name_of(object)),
    })
}
