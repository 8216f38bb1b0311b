//! DisruptionPolicies that the controller would call invalid, or that concern no pool.

use dovetail_api::{Budget, DisruptionPolicy, NodePool};
use dovetail_manifest::{Document, Error};
use dovetail_model::{Labels, Selector};
use dovetail_state::read_policy;
use serde::Deserialize;
use serde_json::Value;

use super::budgets::has_bad_schedule;
use crate::Fault;

pub(super) fn check(policy: &DisruptionPolicy) -> Vec<Fault> {
    let windows = policy.spec.allow_windows.iter().flatten().enumerate();
    let schedules = windows.filter_map(|(index, window)| {
        let budget =
            Budget { schedule: Some(window.schedule.clone()), duration: Some("1h".into()), ..Budget::default() };
        let field = format!("spec.allowWindows[{index}].schedule");
        has_bad_schedule(&budget).then(|| (field, "not a cron schedule".to_owned()))
    });
    let blocks =
        |(field, cause)| (field, format!("{cause}, so the policy blocks all voluntary disruption of its pools"));
    read_policy(policy).1.into_iter().chain(schedules).map(blocks).collect()
}

/// The pools and policies of one input.
#[derive(Default)]
pub(crate) struct PolicySelectors {
    pools: Vec<Labels>,
    /// Each policy's selector, with the warning to give if it selects no pool.
    policies: Vec<(Selector, Error)>,
}

impl PolicySelectors {
    pub(crate) fn note(&mut self, document: &Document<'_>, object: &Value) {
        if document.is::<NodePool>() {
            self.pools.push(Labels::deserialize(&object["metadata"]["labels"]).unwrap_or_default());
        } else if document.is::<DisruptionPolicy>()
            && let Ok(policy) = DisruptionPolicy::deserialize(object)
        {
            let cause = "it selects no NodePool in these files; it reads a pool's own labels, not its template's";
            self.policies.push((read_policy(&policy).0.selector, document.error("spec.nodePoolSelector", cause)));
        }
    }

    /// The warnings for policies that select no pool. There are none if the input has no pools, since those must be
    /// defined elsewhere.
    pub(crate) fn unmatched_policies(self) -> Vec<Error> {
        let Self { pools, policies } = self;
        let is_unmatched =
            |selector: &Selector| !pools.is_empty() && !pools.iter().any(|labels| selector.matches(labels));
        policies.into_iter().filter(|(selector, _)| is_unmatched(selector)).map(|(_, warning)| warning).collect()
    }
}
