//! Jobs, and what an eviction does to them.

use dovetail_model::Job;
use k8s_openapi::api::batch::v1::{JobSpec, JobStatus, PodFailurePolicyRule};

use super::common::list;
use crate::problem::Faults;

const DEFAULT_BACKOFF_LIMIT: i32 = 6;
/// An evicted container ends by SIGTERM or, after its grace period, by SIGKILL.
const EVICTED_EXIT_CODES: [i32; 2] = [143, 137];
const EVICTED_CONDITIONS: [(&str, &str); 5] = [
    ("DisruptionTarget", "True"),
    ("PodScheduled", "True"),
    ("Initialized", "True"),
    ("Ready", "False"),
    ("ContainersReady", "False"),
];

/// What a failed pod does to its Job, from the least harm to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    Ignore,
    Count,
    Fail,
}

/// One with a fault has no retries.
pub(crate) fn job(spec: Option<&JobSpec>, status: Option<&JobStatus>, faults: &Faults) -> Job {
    let no_spec = JobSpec::default();
    let spec = spec.unwrap_or(&no_spec);
    let rules = spec.pod_failure_policy.as_ref().map_or(&[][..], |policy| &policy.rules);
    let [terminated, killed] = EVICTED_EXIT_CODES.map(|exit_code| action(rules, exit_code));
    let retries_left = match if faults.0.is_some() { Action::Fail } else { terminated.max(killed) } {
        Action::Ignore => None,
        Action::Count => Some(limit(spec).saturating_sub(status.map_or(0, failures))),
        Action::Fail => Some(0),
    };
    Job { retries_left }
}

/// The first rule that matches decides.
fn action(rules: &[PodFailurePolicyRule], exit_code: i32) -> Action {
    let matches = |rule: &&PodFailurePolicyRule| match &rule.on_exit_codes {
        Some(codes) => codes.values.contains(&exit_code) == (codes.operator == "In"),
        None => list(&rule.on_pod_conditions).iter().any(|pattern| {
            let status = Some(pattern.status.as_str()).filter(|status| !status.is_empty());
            EVICTED_CONDITIONS.contains(&(pattern.type_.as_str(), status.unwrap_or("True")))
        }),
    };
    match rules.iter().find(matches).map(|rule| rule.action.as_str()) {
        Some("Ignore") => Action::Ignore,
        None | Some("Count") => Action::Count,
        // `FailIndex` fails the Job too, once its other indexes have ended.
        Some(_) => Action::Fail,
    }
}

/// A Job's status does not say which indexes its failures were of, so they all count against the limit of one.
fn limit(spec: &JobSpec) -> u32 {
    let limits = [spec.backoff_limit, spec.backoff_limit_per_index].into_iter().flatten();
    limits.min().unwrap_or(DEFAULT_BACKOFF_LIMIT).try_into().unwrap_or_default()
}

fn failures(status: &JobStatus) -> u32 {
    let uncounted = status.uncounted_terminated_pods.as_ref().map_or(0, |pods| list(&pods.failed).len());
    let counted = u32::try_from(status.failed.unwrap_or_default()).unwrap_or_default();
    counted.saturating_add(uncounted.try_into().unwrap_or(u32::MAX))
}
