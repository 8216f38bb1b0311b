//! The stand-in for policies that may exist, and may not be listed.

use dovetail_model::{Change, Kind, Meta, ObjectRef, Policy, Selector};

use super::{Index, put};

const STAND_IN: &str = "unlisted-policies";

impl Index {
    pub fn policies_are_unlisted(&self) -> bool {
        self.cluster.policies.get(STAND_IN).is_some_and(|policy| policy.meta.uid.is_empty())
    }

    /// Says why DisruptionPolicies cannot be listed or, with `None`, that they can. Any of them could be a pause, so
    /// an invalid policy of every pool stands in for them.
    pub fn set_policies_unlisted(&mut self, cause: Option<&str>) -> Vec<Change> {
        let object = ObjectRef::cluster_scoped(Kind::DisruptionPolicy, STAND_IN);
        if let Some(cause) = cause {
            let problem =
                Some(format!("DisruptionPolicies cannot be listed, and any of them could be a pause: {cause}"));
            let stand_in = Policy {
                meta: Meta { name: STAND_IN.into(), ..Meta::default() },
                selector: Selector::AllOf(Vec::new()),
                problem: problem.clone(),
                ..Policy::default()
            };
            put(&mut self.cluster.policies, STAND_IN.into(), stand_in);
            self.set_problem(&object, problem);
        } else if self.policies_are_unlisted() {
            self.discard(&object);
        }
        self.settle()
    }
}
