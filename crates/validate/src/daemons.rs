//! DaemonSets that keep new nodes from being steered.

use dovetail_manifest::{Document, Error};
use dovetail_model::keys::STEERING_TAINT;
use serde_json::Value;

/// Remembers what the objects so far have shown.
#[derive(Default)]
pub(crate) struct Daemons {
    shut_out: Vec<Error>,
    needs_a_driver: bool,
}

impl Daemons {
    pub(crate) fn note(&mut self, document: &Document<'_>) {
        let has_pods =
            ["CronJob", "DaemonSet", "Deployment", "Job", "Pod", "StatefulSet"].contains(&document.kind.as_str());
        let Some(Ok(object)) = has_pods.then(|| document.to_value()) else { return };
        let specs = [&object["spec"], &object["spec"]["jobTemplate"]["spec"]].map(|spec| &spec["template"]["spec"]);
        if document.kind != "DaemonSet" {
            self.needs_a_driver |= items(&object["spec"]["volumeClaimTemplates"]).next().is_some()
                || specs.into_iter().chain([&object["spec"]]).any(has_volume_or_device);
        } else if !items(&specs[0]["tolerations"]).any(tolerates_the_gate) {
            let cause = format!(
                "it does not tolerate {STEERING_TAINT}, so new nodes for pods with volumes or devices get no gate, and \
                 other pods can take their room. Add that toleration, with `Exists`"
            );
            self.shut_out.push(document.error("spec.template.spec.tolerations", cause));
        }
    }

    pub(crate) fn warnings(self) -> Vec<Error> {
        if self.needs_a_driver { self.shut_out } else { Vec::new() }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn tolerates_the_gate(toleration: &Value) -> bool {
    let field = |name: &str| toleration[name].as_str().unwrap_or_default();
    field("operator") == "Exists"
        && ["", STEERING_TAINT].contains(&field("key"))
        && ["", "NoSchedule"].contains(&field("effect"))
}

fn has_volume_or_device(pod: &Value) -> bool {
    let limits = items(&pod["containers"]).filter_map(|container| container["resources"]["limits"].as_object());
    limits.flatten().any(|(resource, _)| resource.contains('/'))
        || items(&pod["volumes"]).any(|it| it["persistentVolumeClaim"].is_object() || it["ephemeral"].is_object())
}
