use super::Definition;
use super::common::{budget_size, duration, schedule, window_duration};
use super::schema::{Schema, boolean, int32, list, map, matching, object, one_of, string};
use crate::DisruptionPolicy;

pub(super) fn definition() -> Definition {
    let schema = object().required("spec", "Which pools are concerned, and what holds for them.", spec());
    let about = "A DisruptionPolicy says when and how fast the nodes of some NodePools may be replaced or removed.";
    Definition::of::<DisruptionPolicy>(about, schema)
        .without_status()
        .column("Paused", "boolean", ".spec.paused")
        .column("Budget", "string", ".spec.sharedBudget")
        .column("PerHour", "integer", ".spec.nodesPerHour")
        .column("Age", "date", ".metadata.creationTimestamp")
        .wide_column("Canary", "integer", ".spec.rollout.canaryNodes")
        .wide_column("BakeTime", "string", ".spec.rollout.bakeTime")
        .wide_column("NewNodesOnly", "boolean", ".spec.rollout.newNodesOnly")
}

fn spec() -> Schema {
    let mut size = budget_size().or_integer();
    (size.minimum, size.maximum) = (Some(0), Some(i32::MAX.into()));
    let share = || matching(r"^[0-9]{1,9}(\.[0-9]+)?%$", "a percentage, such as 150%");
    object()
        .optional("nodePoolSelector", "Selects NodePools by their own labels. Absent means every pool.", selector())
        .optional("paused", "Stops all voluntary disruption of the selected pools.", boolean())
        .optional(
            "allowWindows",
            "A reason that some window names is allowed only while one of those windows is open.",
            list(window()).max(50).atomic(),
        )
        .optional(
            "nodesPerHour",
            "The most nodes to disrupt in an hour, over all the selected pools. Absent means no limit.",
            int32().min(0).max(1000),
        )
        .optional(
            "sharedBudget",
            "The most nodes to disrupt at once, over all the selected pools: a count, or a percentage of their nodes.",
            size,
        )
        .optional(
            "savingPerEviction",
            "What consolidation must save for each pod that it evicts, as a percentage of what an average pod costs. \
             Absent means the controller's setting.",
            share(),
        )
        .optional(
            "priceCeiling",
            "The most that a node may cost while cheaper types are out of stock, as a percentage of the on-demand \
             price of the best fit. Absent means 300%, which rises as pods wait.",
            share(),
        )
        .optional("rollout", "How drifted nodes are replaced.", rollout())
        .optional("resizeForDaemonSets", "Replaces a node that has no room for a DaemonSet's pod.", boolean())
        .optional("workloads", "How the pods on the selected pools' nodes are moved.", workloads())
        .optional(
            "forceExpiry",
            "Deletes a node as soon as its expireAfter runs out, whether or not its pods have another place.",
            boolean(),
        )
}

fn workloads() -> Schema {
    object()
        .optional(
            "paceByOwner",
            "Evicts only as many Ready pods of one owner at once as it allows. Absent means true.",
            boolean(),
        )
        .optional(
            "startBeforeStop",
            "Starts the successor of a Deployment's last Ready pod before that pod is evicted. Absent means true.",
            boolean(),
        )
        .optional(
            "passBlockingBudgets",
            "Also starts a successor first where a PodDisruptionBudget allows no eviction although every pod is Ready.",
            boolean(),
        )
        .optional(
            "allowDowntime",
            "Lets consolidation evict a workload's last Ready pod when no successor can start first.",
            boolean(),
        )
        .optional(
            "allowLostWork",
            "Evicts pods that have no controller or run to completion as any other pod.",
            boolean(),
        )
}

fn selector() -> Schema {
    let expression = object()
        .required("key", "The label to test.", string().min(1))
        .required("operator", "How the label is tested.", one_of(&["In", "NotIn", "Exists", "DoesNotExist"]))
        .optional("values", "The values for In and NotIn.", list(string()).atomic())
        .rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "In and NotIn need at least one value, and Exists and DoesNotExist take none",
        );
    object()
        .optional("matchLabels", "Labels that a pool must have.", map(string()))
        .optional("matchExpressions", "Tests that a pool's labels must all pass.", list(expression).max(100).atomic())
        .atomic()
}

fn window() -> Schema {
    // A policy does not hold repair back, so `Unhealthy` is not among them.
    let reasons = list(one_of(&["Underutilized", "Empty", "Drifted"])).max(50).set().min(1);
    object()
        .required("schedule", "When the window opens, as cron.", schedule())
        .required("duration", "How long it stays open.", window_duration())
        .optional("timeZone", "The IANA zone of the schedule, such as Europe/Paris. Absent means UTC.", string().min(1))
        .optional("reasons", "The kinds of disruption that it is for. Absent means all.", reasons)
}

fn rollout() -> Schema {
    object()
        .optional("canaryNodes", "How many nodes the first wave replaces. Absent means 1.", int32().min(1))
        .optional("bakeTime", "How long moved pods must be Ready before the next wave. Absent means 1m.", duration())
        .optional(
            "readyTimeout",
            "How long moved pods may take to become Ready before the rollout halts. Absent means 10m.",
            duration(),
        )
        .optional("newNodesOnly", "Leaves drifted nodes in place, so that only new nodes get a change.", boolean())
        .optional(
            "deleteFirst",
            "Lets a node go before its replacement, where a limit leaves no room for both.",
            boolean(),
        )
}
