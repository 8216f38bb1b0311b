//! The values that an edit changes.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::ChangedValue;

/// A script may hold secrets, and a preview often ends up in a log.
const HIDDEN: &str = "spec.userData";
const ANNOTATIONS: &str = "metadata.annotations";

/// The innermost fields that differ at or below `fields`. A list counts as one value.
pub(super) fn changed(fields: &[String], held: &Value, edited: &Value) -> Vec<ChangedValue> {
    let mut found = Vec::new();
    for field in fields.iter().filter(|field| *field != HIDDEN) {
        let [old, new] = [held, edited].map(|object| field.split('.').fold(object, |value, key| &value[key]));
        compare(field, old, new, &mut found);
    }
    // Applying a file leaves the annotations that controllers have written.
    found.retain(|value| !(value.field.starts_with(ANNOTATIONS) && value.new.is_null()));
    found
}

fn compare(field: &str, old: &Value, new: &Value, found: &mut Vec<ChangedValue>) {
    if old == new {
        return;
    }
    let keys: BTreeSet<_> = [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    if keys.is_empty() {
        found.push(ChangedValue { field: field.into(), old: old.clone(), new: new.clone() });
    }
    for key in keys {
        compare(&format!("{field}.{key}"), &old[key], &new[key], found);
    }
}
