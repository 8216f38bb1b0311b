//! Node classes, as far as whether they can launch machines and whether those have drifted.

use dovetail_api::{Ec2NodeClass, KwokNodeClass, ec2};
use dovetail_model::{Class, Condition, Lookup};
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use serde_json::json;

use super::common::{conditions, list, meta, optional_duration};
use crate::problem::Faults;

/// It has nothing to look up, so it is ready unless its status says otherwise.
pub(crate) fn kwok_class(written: &KwokNodeClass, faults: &mut Faults) -> Class {
    if let Some(spec) = &written.spec {
        faults.absorb(optional_duration("spec.nodeRegistrationDelay", &spec.node_registration_delay));
    }
    let conditions = written.status.as_ref().map_or(&[][..], |status| list(&status.conditions));
    let mut class = class(&written.metadata, conditions, faults);
    let refusal = readiness(&class).filter(|ready| ready.status == Some(false)).map(describe);
    class.problem = class.problem.or(refusal);
    class
}

pub(crate) fn ec2_class(written: &Ec2NodeClass, faults: &mut Faults) -> Class {
    let conditions = written.status.as_ref().map_or(&[][..], |status| list(&status.conditions));
    let class = class(&written.metadata, conditions, faults);
    let unready = match readiness(&class) {
        Some(ready) => (ready.status != Some(true)).then(|| describe(ready)),
        None => Some("its spec has not been checked yet".to_owned()),
    };
    let mut fields = written.status.as_ref().map_or(json!({}), |status| json!(status));
    fields.as_object_mut().map(|fields| fields.remove("conditions"));
    fields.sort_all_objects();
    let blueprint = written.status.as_ref().map(ec2::Status::blueprint).unwrap_or_default();
    let digest = written.spec.as_ref().map(ec2::Spec::digest).unwrap_or_default();
    Class {
        fields: fields.to_string(),
        blueprint,
        digest,
        lookup: Lookup::Awaited,
        problem: class.problem.or(unready),
        ..class
    }
}

fn class(metadata: &meta::ObjectMeta, written: &[meta::Condition], faults: &Faults) -> Class {
    let deleting = metadata.deletion_timestamp.as_ref().map(|_| "it is being deleted".to_owned());
    let problem = faults.text().or(deleting);
    Class { meta: meta(metadata), conditions: conditions(written), problem, ..Class::default() }
}

/// A verdict on an earlier spec says nothing about this one.
fn readiness(class: &Class) -> Option<&Condition> {
    let is_current = |ready: &&Condition| ready.observed_generation.is_none_or(|seen| seen >= class.meta.generation);
    class.conditions.get("Ready").filter(is_current)
}

fn describe(condition: &Condition) -> String {
    if condition.message.is_empty() { condition.reason.to_string() } else { condition.message.clone() }
}
