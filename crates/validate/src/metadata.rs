//! The rules that an API server applies to every object's metadata.

use dovetail_api::names::{is_label_key, is_label_value, is_subdomain};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::Fault;

const ANNOTATION_BYTES: usize = 256 << 10;
const LABEL_RULE: &str = "up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";

/// Why `text` cannot be the key of a label, if it cannot.
pub(crate) fn key_fault(text: &str) -> Option<String> {
    (!is_label_key(text)).then(|| format!("{text:?} is not a valid key: an optional domain and `/`, then {LABEL_RULE}"))
}

pub(crate) fn value_fault(text: &str) -> Option<String> {
    (!is_label_value(text)).then(|| format!("{text:?} is not a label value: {LABEL_RULE}"))
}

pub(crate) fn check(metadata: &Value) -> Vec<Fault> {
    let metadata = match serde_path_to_error::deserialize::<_, Option<ObjectMeta>>(metadata) {
        Ok(metadata) => metadata.unwrap_or_default(),
        // The schema reports metadata that is not a map.
        Err(_) if !metadata.is_object() => return Vec::new(),
        Err(error) => return vec![(format!("metadata.{}", error.path()), error.into_inner().to_string())],
    };
    let mut faults = Vec::new();
    let mut note =
        |field: &str, cause: Option<String>| faults.extend(cause.map(|cause| (format!("metadata.{field}"), cause)));

    note("name", name_fault(&metadata));
    for (key, value) in metadata.labels.iter().flatten() {
        note(&format!("labels.{key}"), key_fault(key).or_else(|| value_fault(value)));
    }
    let mut bytes = 0;
    for (key, value) in metadata.annotations.iter().flatten() {
        note(&format!("annotations.{key}"), key_fault(&key.to_lowercase()));
        bytes += key.len() + value.len();
    }
    note(
        "annotations",
        (bytes > ANNOTATION_BYTES).then(|| format!("hold {bytes} bytes, but may hold at most {ANNOTATION_BYTES}")),
    );
    for (index, finalizer) in metadata.finalizers.iter().flatten().enumerate() {
        note(&format!("finalizers[{index}]"), key_fault(finalizer));
    }
    let owners = metadata.owner_references.unwrap_or_default();
    for (index, owner) in owners.iter().enumerate() {
        let is_partial = [&owner.api_version, &owner.kind, &owner.name, &owner.uid].iter().any(|part| part.is_empty());
        note(&format!("ownerReferences[{index}]"), is_partial.then(|| "needs apiVersion, kind, name and uid".into()));
    }
    let controllers = owners.iter().filter(|owner| owner.controller == Some(true)).count();
    note("ownerReferences", (controllers > 1).then(|| "only one owner can be the controller".into()));
    faults
}

fn name_fault(metadata: &ObjectMeta) -> Option<String> {
    let given = |name: &Option<String>| name.clone().filter(|name| !name.is_empty());
    let Some(name) = given(&metadata.name).or_else(|| Some(given(&metadata.generate_name)? + "x")) else {
        return Some("required".into());
    };
    (!is_subdomain(&name)).then(|| {
        format!("{name:?} is not a valid name: up to 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzzed_names_agree_with_the_patterns_of_the_crds() {
        use dovetail_api::crd::{LABEL_NAME, SUBDOMAIN};

        let [domain, name] = [SUBDOMAIN, LABEL_NAME].map(|it| regex::Regex::new(&format!("^({it})$")).unwrap());
        let is_domain = |text: &str| text.len() <= 253 && domain.is_match(text);
        let is_name = |text: &str| text.len() <= 63 && name.is_match(text);
        dovetail_fuzz::mutations(&["karpenter.sh/capacity-type", "a-1.b2/C_d.9", "web", "m5.large"], 3000, |text| {
            let is_key = match text.rsplit_once('/') {
                Some((prefix, rest)) => is_domain(prefix) && is_name(rest),
                None => is_name(text),
            };
            assert_eq!(is_subdomain(text), is_domain(text));
            assert_eq!(key_fault(text).is_none(), is_key);
            assert_eq!(value_fault(text).is_none(), text.is_empty() || is_name(text));
        });
    }
}
