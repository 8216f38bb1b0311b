//! Checks pools and classes against the built-in snapshot of EC2's instance types.

use std::sync::LazyLock;

use dovetail_api::TemplateSpec;
use dovetail_api::ec2::{Family, LABELS, Spec};
use dovetail_aws_catalog::{Settings, Sizing, Snapshot, type_labels};
use dovetail_model::{Labels, Operator, Requirement, keys};

use crate::Fault;

/// The labels of each type. The operating system is left out, since the class decides it.
static TYPES: LazyLock<Vec<Labels>> = LazyLock::new(|| {
    let of_type = |facts| {
        let mut labels = type_labels(facts, Family::Custom);
        labels.remove(keys::OS);
        labels
    };
    Snapshot::built_in().types.iter().map(of_type).collect()
});

/// Names the requirement that rules out the last type. A newer type may still meet it, so this is no error.
pub(super) fn unmet_requirement(template: &TemplateSpec) -> Option<Fault> {
    if template.node_class_ref.kind != "EC2NodeClass" {
        return None;
    }
    let mut left: Vec<&Labels> = TYPES.iter().collect();
    for (index, written) in template.requirements.iter().enumerate() {
        let key = LABELS.stable(&written.key);
        if !TYPES.iter().any(|labels| labels.contains_key(key)) {
            continue;
        }
        let rule = Requirement::new(key, Operator::parse(&written.operator)?, written.values.iter().flatten());
        let meets = |labels: &Labels| rule.matches(&LABELS.expected(&[labels]));
        left.retain(|labels| meets(labels));
        if left.is_empty() {
            let others = if TYPES.iter().any(meets) { " and the requirements above it" } else { "" };
            let cause = format!("no EC2 type in the snapshot of {} meets {rule}{others}", Snapshot::built_in().date);
            return Some((format!("spec.template.spec.requirements[{index}]"), cause));
        }
    }
    None
}

pub(super) fn unreadable_size(spec: &Spec) -> Option<Fault> {
    let error = Sizing::new(spec, Settings::default()).err()?;
    Some((error.field, format!("{}, so the class would launch nothing", error.message)))
}
