use super::Definition;
use super::common::{conditions, requirements, resources};
use super::labels::UsedIn;
use super::schema::{int32, matching, object};
use crate::NodeOverlay;

pub(super) fn definition() -> Definition {
    let price = matching(r"^[0-9]+(\.[0-9]+)?$", "a price, such as 0.25");
    let adjustment = matching(
        r"^([+-][0-9]*\.?[0-9]+|\+[0-9]*\.?[0-9]+%|-[0-9]{1,2}(\.[0-9]+)?%|-100%)$",
        "a signed amount or percentage no lower than -100%, such as +0.5 or -10%",
    );
    let capacity = resources().rule(
        "!self.exists(name, name in ['cpu', 'memory', 'ephemeral-storage', 'pods'])",
        "an overlay adds extended resources only, not cpu, memory, ephemeral-storage or pods",
    );
    let spec = object()
        .required("requirements", "Which instance types and offerings are changed.", requirements(UsedIn::Overlay))
        .optional("price", "The price per hour, in place of the provider's.", price)
        .optional("priceAdjustment", "A signed amount or percentage to add to the provider's price.", adjustment)
        .optional("capacity", "Extended resources to add.", capacity)
        .optional(
            "weight",
            "Where overlays overlap, the greatest weight wins. Absent means 0.",
            int32().min(1).max(10_000),
        )
        .rule("!(has(self.price) && has(self.priceAdjustment))", "set price or priceAdjustment, not both");
    let status = object().optional("conditions", "Whether the overlay is valid.", conditions().keyed_by("type"));
    let schema = object().required("spec", "What to change, and where.", spec).optional(
        "status",
        "Whether the overlay applies.",
        status,
    );
    Definition::of::<NodeOverlay>("A NodeOverlay corrects the price or capacity of instance types.", schema)
        .short_names(&["overlays"])
        .ready_and_age_columns()
        .wide_column("Weight", "integer", ".spec.weight")
}
