//! A placeholder for DisruptionPolicies that may exist but cannot be listed.

use dovetail_model::{Change, Kind, Meta, ObjectRef, Policy, Selector};

use super::{Index, put};

const PLACEHOLDER: &str = "unlisted-policies";

impl Index {
    pub fn policies_are_unlisted(&self) -> bool {
        self.cluster.policies.get(PLACEHOLDER).is_some_and(|policy| policy.meta.uid.is_empty())
    }

    /// Says why DisruptionPolicies cannot be listed or, with `None`, that they can. Any of them could be a pause, so
    /// an invalid policy that selects every pool takes their place.
    pub fn set_policies_unlisted(&mut self, cause: Option<&str>) -> Vec<Change> {
        let object = ObjectRef::cluster_scoped(Kind::DisruptionPolicy, PLACEHOLDER);
        if let Some(cause) = cause {
            let problem =
                Some(format!("DisruptionPolicies cannot be listed, and any of them could be a pause: {cause}"));
            let stand_in = Policy {
                meta: Meta { name: PLACEHOLDER.into(), ..Meta::default() },
                selector: Selector::AllOf(Vec::new()),
                problem: problem.clone(),
                ..Policy::default()
            };
            put(&mut self.cluster.policies, PLACEHOLDER.into(), stand_in);
            self.set_problem(&object, problem);
        } else if self.policies_are_unlisted() {
            self.discard(&object);
        }
        self.finish_update()
    }
}
