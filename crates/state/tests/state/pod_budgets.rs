use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use crate::{id, index, yaml};

#[test]
fn an_unhealthy_pod_may_go_when_the_eviction_api_would_let_it() {
    // The policy; the healthy pods and those desired; the generation that the status is of.
    for (policy, healthy, desired, seen, is_allowed) in [
        ("IfHealthyBudget", 2, 2, 2, true),
        ("IfHealthyBudget", 1, 2, 2, false),
        ("IfHealthyBudget", 0, 0, 2, false),
        ("IfHealthyBudget", 2, 2, 1, false),
        ("null", 2, 2, 2, true),
        ("null", 1, 2, 2, false),
        ("AlwaysAllow", 0, 2, 1, true),
    ] {
        let mut index = index();
        index.apply(yaml::<PodDisruptionBudget>(&format!(
            "{{metadata: {{name: web, generation: 2}}, spec: {{selector: {{}}, unhealthyPodEvictionPolicy: {policy}}},
               status: {{currentHealthy: {healthy}, desiredHealthy: {desired}, disruptionsAllowed: 0, expectedPods: 3,
                         observedGeneration: {seen}}}}}"
        )));
        let budget = &index.cluster().pod_budgets[&id("web")];
        assert_eq!(budget.allows_unhealthy, is_allowed, "{policy}: {healthy} of {desired} at generation {seen}");
    }
}
