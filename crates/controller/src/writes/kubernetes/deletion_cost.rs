//! The patch that sets or removes a pod's deletion cost, and never touches one that its user wrote.

use dovetail_model::keys::{DELETION_COST, OWN_DELETION_COST};
use serde_json::{Value, json};

/// Takes the pod's metadata, and gives a merge patch of its annotations.
pub(super) fn annotations(metadata: &Value, cost: Option<i32>) -> Value {
    let (held, cost) = (&metadata["annotations"], cost.map(|cost| cost.to_string()));
    if held[DELETION_COST].is_null() || held[DELETION_COST] == held[OWN_DELETION_COST] {
        json!({DELETION_COST: cost, OWN_DELETION_COST: cost})
    } else {
        json!({OWN_DELETION_COST: null})
    }
}
