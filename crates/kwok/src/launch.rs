//! Which machine a claim gets.

use dovetail_model::{Catalog, Claim, Instance, InstanceType, Labels, LaunchError, OfferingKey};
use dovetail_model::{Timestamp, keys};

use crate::class::{Class, LAUNCH_FAILS};
use crate::node;

/// The instance of the cheapest offering that the claim allows and the class has in stock.
pub(crate) fn choose(catalog: &Catalog, claim: &Claim, class: &Class, now: Timestamp) -> Result<Instance, LaunchError> {
    let mut tried = Vec::new();
    for (instance_type, offering) in catalog.offerings_for(claim) {
        let key = OfferingKey::new(&instance_type.name, &offering.labels);
        let labels = node::labels(instance_type, offering);
        if class.out_of_stock.include(&labels) {
            tried.push(key);
        } else if class.launch_fails.include(&labels) {
            return Err(LaunchError::Other(format!("the class's annotation {LAUNCH_FAILS} covers {key}")));
        } else {
            return Ok(instance(claim, instance_type, labels, now));
        }
    }
    Err(LaunchError::OutOfCapacity(tried))
}

fn instance(claim: &Claim, instance_type: &InstanceType, labels: Labels, now: Timestamp) -> Instance {
    let (mut capacity, mut allocatable) = (instance_type.capacity.clone(), instance_type.allocatable.clone());
    // An overlay promises a resource that something on the node will supply, and nothing runs on this one.
    if claim.meta.annotations.contains_key(keys::CAPACITY_OVERLAY_APPLIED) {
        for (name, amount) in claim.spec.requests.iter().filter(|(name, _)| instance_type.capacity.get(name) == 0) {
            capacity.set(name, amount);
            allocatable.set(name, amount);
        }
    }
    let provider_id = node::provider_id(&claim.meta.name, &claim.meta.uid);
    Instance {
        provider_id,
        claim: claim.meta.name.clone(),
        labels,
        capacity,
        allocatable,
        launched: now,
        ..Instance::default()
    }
}

#[cfg(test)]
mod tests {
    use dovetail_model::{Operator, PoolRequirement, Requirement};
    use serde_json::{Value, json};

    use super::*;
    use crate::catalog::built_in;

    fn claim() -> Claim {
        let mut claim = Claim::default();
        claim.spec.requirements = [
            Requirement::new(keys::INSTANCE_TYPE, Operator::In, ["m-2x-amd64-linux", "s-2x-amd64-linux"]),
            Requirement::equals(keys::ZONE, "test-zone-b"),
            Requirement::equals(keys::CAPACITY_TYPE, keys::ON_DEMAND),
            Requirement::equals("example.com/team", "a"),
        ]
        .map(|requirement| PoolRequirement { requirement, min_values: None })
        .into();
        claim
    }

    fn class(annotations: Value) -> Result<Class, dovetail_cloud::Error> {
        Class::read(&json!({"metadata": {"annotations": annotations}}).to_string(), &built_in())
    }

    fn launch(claim: &Claim, annotations: Value) -> Result<String, LaunchError> {
        let instance = choose(&built_in(), claim, &class(annotations).unwrap(), Timestamp::UNIX_EPOCH)?;
        Ok(OfferingKey::new(&instance.labels[keys::INSTANCE_TYPE], &instance.labels).to_string())
    }

    #[test]
    fn takes_the_cheapest_offering_in_stock() {
        let without = |offerings: &str| launch(&claim(), json!({"dovetail.dev/out-of-stock": offerings}));
        assert_eq!(without("").unwrap(), "on-demand s-2x-amd64-linux in test-zone-b");
        assert_eq!(without("s/spot, test-zone-a").unwrap(), "on-demand s-2x-amd64-linux in test-zone-b");
        assert_eq!(without("s / test-zone-b").unwrap(), "on-demand m-2x-amd64-linux in test-zone-b");
        assert!(matches!(without("*"), Err(LaunchError::OutOfCapacity(tried)) if tried.len() == 2));
    }

    #[test]
    fn repeats_a_half_recorded_launch() {
        let mut claim = claim();
        claim.meta.labels.insert(keys::INSTANCE_TYPE.into(), "m-2x-amd64-linux".into());
        assert_eq!(launch(&claim, json!({})).unwrap(), "on-demand m-2x-amd64-linux in test-zone-b");
    }

    #[test]
    fn fails_where_the_class_says_so() {
        assert!(matches!(launch(&claim(), json!({LAUNCH_FAILS: "test-zone-b"})), Err(LaunchError::Other(_))));
    }

    #[test]
    fn a_word_that_names_nothing_is_noticed() {
        let class = class(json!({LAUNCH_FAILS: "*, c, spot/zone-b"})).unwrap();
        assert_eq!(class.launch_fails.unknown_word(&built_in()).unwrap(), "zone-b");
    }
}
