//! What an instance's status checks and scheduled events call for.

use dovetail_model::InterruptionKind;
use jiff::{SignedDuration, Timestamp};

use crate::api::{Filter, InstanceStatus, ScheduledEvent, StatusCheck};

/// A check also fails for a moment during a reboot.
const FAILED_FOR: SignedDuration = SignedDuration::from_mins(2);
const EVENTS: [&str; 5] =
    ["instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"];

/// One for each call, since EC2 ANDs the filters of a call.
pub(super) fn filters() -> [Filter; 3] {
    [
        Filter::new("instance-status.status", ["impaired"]),
        Filter::new("system-status.status", ["impaired"]),
        Filter::new("event.code", EVENTS),
    ]
}

/// The most severe problem, and its category as metrics label it. Checks of EBS volumes are not read: a volume may be a
/// pod's.
pub(super) fn worst_problem(status: &InstanceStatus, now: Timestamp) -> Option<(InterruptionKind, &'static str)> {
    let has_failed = |check: &StatusCheck| {
        check.status == "failed" && check.impaired_since.is_some_and(|since| since <= now - FAILED_FOR)
    };
    // EC2 keeps listing an event for up to a week after it is over, and says so only in its description.
    let lies_ahead = |event: &ScheduledEvent| {
        let is_over = ["[Completed]", "[Canceled]"].iter().any(|mark| event.description.starts_with(mark));
        EVENTS.contains(&event.code.as_str()) && !is_over
    };
    if status.system_checks.iter().any(has_failed) {
        Some((InterruptionKind::StatusCheckFailed, "SystemStatus"))
    } else if status.instance_checks.iter().any(has_failed) {
        Some((InterruptionKind::StatusCheckFailed, "InstanceStatus"))
    } else {
        status.events.iter().any(lies_ahead).then_some((InterruptionKind::ScheduledChange, "EventStatus"))
    }
}
