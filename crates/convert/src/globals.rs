//! The controller's global settings from before v1beta1, which are now fields of each class.

use std::collections::BTreeMap;

use dovetail_manifest::{Document, Error};
use serde::Deserialize;

use crate::old::Draft;

/// The pod limit of a node when `enableENILimitedPodDensity` was off.
const FLAT_POD_LIMIT: u32 = 110;

#[derive(Default)]
pub(crate) struct Globals {
    profile: Option<String>,
    tags: BTreeMap<String, String>,
    has_flat_pod_limit: bool,
}

#[derive(Deserialize)]
struct ConfigMap {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl Globals {
    pub(crate) const NAME: &str = "karpenter-global-settings";

    /// Reads the ConfigMap. Returns a note on the settings that belong to no class.
    pub(crate) fn read(&mut self, document: &Document<'_>) -> Result<Vec<Error>, Error> {
        let ConfigMap { mut data } = document.parse()?;
        data.retain(|_, value| !value.is_empty());
        self.profile = data.remove("aws.defaultInstanceProfile");
        self.has_flat_pod_limit = data.remove("aws.enableENILimitedPodDensity").is_some_and(|value| value == "false");
        if let Some(tags) = data.remove("aws.tags") {
            self.tags =
                serde_json::from_str(&tags).map_err(|cause| document.error("data", format!("aws.tags: {cause}")))?;
        }
        let rest = data.into_keys().collect::<Vec<_>>().join(", ");
        let cause =
            format!("left out: no controller reads it. Those of these that still exist are chart values: {rest}");
        Ok(Vec::from_iter((!rest.is_empty()).then(|| document.error("", cause))))
    }

    pub(crate) fn apply(&self, class: &mut Draft, role: Option<&str>, notes: &mut Vec<Error>) {
        let spec = &mut class.object["spec"];
        for (key, value) in &self.tags {
            if spec["tags"].get(key).is_none() {
                spec["tags"][key] = value.as_str().into();
            }
        }
        if self.has_flat_pod_limit && spec["kubelet"].get("maxPods").is_none() {
            spec["kubelet"]["maxPods"] = FLAT_POD_LIMIT.into();
        }
        match (spec.get("instanceProfile"), role, &self.profile) {
            (Some(_), ..) => {}
            (None, Some(role), _) => spec["role"] = role.into(),
            (None, None, Some(profile)) => spec["instanceProfile"] = profile.as_str().into(),
            (None, None, None) => {
                spec["role"] = "role-placeholder".into();
                let cause = "it used the controller's default instance profile, which v1 lacks. Pass --role, or replace \
                             role-placeholder in the class";
                notes.push(class.note(cause.into()));
            }
        }
    }
}
