//! Pieces that several definitions share.

use std::fmt::Display;

use super::labels::{UsedIn, qualified_name, requirement_key};
use super::schema::{Schema, int64, integer, list, map, matching, object, one_of, string, time};

pub(super) fn cel_list(items: impl IntoIterator<Item = impl Display>) -> String {
    let quoted: Vec<String> = items.into_iter().map(|item| format!("'{item}'")).collect();
    format!("[{}]", quoted.join(", "))
}

/// The regular expression of a quantity, unanchored.
pub(super) fn quantity_regex() -> String {
    let number = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)";
    format!("{number}([KMGTPE]i|[numkMGTPE]|[eE]{number})?")
}

pub(super) fn quantity_string() -> Schema {
    matching(format!("^{}$", quantity_regex()), "a quantity, such as 100, 500m, 64Gi or 1T")
}

pub(super) fn resources() -> Schema {
    map(quantity_string().or_integer())
}

pub(super) fn duration() -> Schema {
    matching("^([0-9]+[smh])+$", "a duration in h, m and s, such as 48h or 1m30s")
}

pub(super) fn duration_or_never() -> Schema {
    matching("^(([0-9]+[smh])+|Never)$", "`Never` or a duration in h, m and s, such as 720h or 1m30s")
}

pub(super) fn budget_size() -> Schema {
    matching("^([0-9]+|([0-9]{1,2}|100)%)$", "a whole number or a percentage up to 100%")
}

pub(super) fn schedule() -> Schema {
    matching(
        r"^@(annually|yearly|monthly|weekly|daily|midnight|hourly)|.+([\t\n\f\r ].+){4}$",
        "a cron schedule of five fields, or a name such as @daily",
    )
}

pub(super) fn window_duration() -> Schema {
    matching("^([0-9]+h|[0-9]+m|[0-9]+h[0-9]+m)(0s)?$", "a duration in hours and minutes, such as 8h or 1h30m")
}

pub(super) fn not_empty(schema: Schema) -> Schema {
    schema.rule("self != ''", "must not be empty")
}

pub(super) fn node_class_ref() -> Schema {
    let group = matching("^[^/]*$", "an API group without a version, such as karpenter.k8s.aws");
    object()
        .required("group", "The API group of the class, without a version.", not_empty(group))
        .required("kind", "The kind of the class.", not_empty(string()))
        .required("name", "The name of the class.", not_empty(string()))
}

pub(super) fn requirements(used_in: UsedIn) -> Schema {
    let operator = one_of(&["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]);
    let requirement = object()
        .required("key", "The node label to test.", requirement_key(used_in))
        .required("operator", "How the label is compared with the values.", operator)
        .optional("values", "The values for In and NotIn, or one integer for a comparison.", list(string()).atomic());
    let needs_values =
        |operator| format!("self.all(r, r.operator != '{operator}' || (has(r.values) && size(r.values) > 0))");
    let requirements = if used_in == UsedIn::Overlay {
        list(requirement).rule(needs_values("NotIn"), "the operator NotIn needs at least one value")
    } else {
        let about = "The fewest distinct values of this label that a launch must be able to choose from.";
        list(requirement.optional("minValues", about, integer().min(1).max(50))).rule(
            "self.all(r, r.operator != 'In' || !has(r.minValues) || !has(r.values) || r.minValues <= size(r.values))",
            "minValues is greater than the number of values",
        )
    };
    requirements.max(100).atomic().rule(needs_values("In"), "the operator In needs at least one value").rule(
        "self.all(r, !(r.operator in ['Gt', 'Lt', 'Gte', 'Lte']) || \
         (has(r.values) && size(r.values) == 1 && int(r.values[0]) >= 0))",
        "the operators Gt, Lt, Gte and Lte take exactly one value, a whole number that is not negative",
    )
}

/// The fields that a NodeClaim takes from its pool's template.
pub(super) fn node_spec(used_in: UsedIn, class_ref: Schema) -> Schema {
    let taint = object()
        .required("key", "The taint's key.", qualified_name().min(1))
        .optional("value", "The taint's value. Leave it out for none.", qualified_name())
        .required(
            "effect",
            "What happens to pods that do not tolerate it.",
            one_of(&["NoSchedule", "PreferNoSchedule", "NoExecute"]),
        )
        .optional("timeAdded", "When the taint was added.", time());
    let taints = list(taint).atomic();
    object()
        .required("nodeClassRef", "The node class that holds the provider's settings.", class_ref)
        .required("requirements", "What the node's labels must satisfy.", requirements(used_in))
        .optional("taints", "Taints that stay on the node.", taints.clone())
        .optional(
            "startupTaints",
            "Taints that something else removes once the node is set up. Pods need not tolerate them.",
            taints,
        )
        .optional("expireAfter", "How long the node may live, or Never. Absent means 720h.", duration_or_never())
        .optional(
            "terminationGracePeriod",
            "How long a drain may take before pods are deleted outright. Absent means no limit.",
            duration(),
        )
}

const REASON: &str = "[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?";

pub(super) fn conditions() -> Schema {
    let reason = matching(format!("^{REASON}$"), "one word in CamelCase").min(1);
    list(condition(reason, Schema::required))
}

/// A NodeClaim's conditions may lack a reason and a message.
pub(super) fn terse_conditions() -> Schema {
    list(condition(matching(format!("^({REASON})?$"), "one word in CamelCase"), Schema::optional))
}

fn condition(reason: Schema, add: fn(Schema, &'static str, &'static str, Schema) -> Schema) -> Schema {
    let condition = object()
        .required("type", "What the condition is about.", qualified_name().max(316))
        .required("status", "Whether it holds.", one_of(&["True", "False", "Unknown"]))
        .required("lastTransitionTime", "When the status last changed.", time())
        .optional("observedGeneration", "The generation of the object that was judged.", int64().min(0));
    let condition = add(condition, "reason", "The cause, for programs.", reason.max(1024));
    add(condition, "message", "The cause, for people.", string().max(32768))
}
