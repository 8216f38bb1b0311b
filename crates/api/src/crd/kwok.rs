use serde_json::json;

use super::Definition;
use super::common::{conditions, duration};
use super::schema::object;
use crate::KwokNodeClass;

pub(super) fn definition() -> Definition {
    let spec = object().optional(
        "nodeRegistrationDelay",
        "How long a machine takes to register. Absent means 0s.",
        duration(),
    );
    // There is nothing to resolve, so the class is ready without a controller.
    let ready = json!({"conditions": [{
        "type": "Ready",
        "status": "True",
        "reason": "Ready",
        "message": "",
        "lastTransitionTime": "2024-01-01T01:01:01Z",
    }]});
    let status = object().optional("conditions", "Whether the class is ready.", conditions()).status_default(ready);
    let schema = object().optional("spec", "How the machines behave.", spec).optional(
        "status",
        "Whether the class can be used.",
        status,
    );
    Definition::of::<KwokNodeClass>("A KWOKNodeClass describes simulated machines.", schema)
        .short_names(&["kwoknc", "kwokncs"])
}
