//! The spec of a PodDisruptionBudget, from which its status is computed when there is no cluster to do that.

use dovetail_model::PodBudget;
use k8s_openapi::api::policy::v1::PodDisruptionBudgetSpec;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

#[derive(Debug, Clone, PartialEq)]
pub struct PdbSpec(pub(crate) PodDisruptionBudgetSpec);

impl PdbSpec {
    pub fn of_unavailable(pods: i32) -> Self {
        Self(PodDisruptionBudgetSpec { max_unavailable: Some(IntOrString::Int(pods)), ..Default::default() })
    }

    /// The budget, with the status that Kubernetes would give it.
    pub fn settle(&self, budget: PodBudget, expected: usize, healthy: usize) -> PodBudget {
        let (spec, expected, healthy) = (&self.0, expected as i64, healthy as i64);
        let in_pods = |amount: &IntOrString| match amount {
            IntOrString::Int(count) => Some(i64::from(*count)),
            IntOrString::String(text) => {
                Some((expected * i64::from(text.strip_suffix('%')?.parse::<u8>().ok()?) + 99) / 100)
            }
        };
        let desired = match (&spec.max_unavailable, &spec.min_available) {
            (Some(most), _) => in_pods(most).map(|most| (expected - most).max(0)),
            (None, least) => least.as_ref().and_then(in_pods),
        };
        PodBudget {
            disruptions_allowed: desired.map_or(0, |desired| (healthy - desired).clamp(0, healthy) as i32),
            allows_unhealthy: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
                || desired.is_some_and(|desired| desired > 0 && healthy >= desired),
            ..budget
        }
    }
}
