//! The objects that these tests apply.

use dovetail_testbed::manifests::{self, with};
use serde_json::{Value, json};

use super::CAPACITY_TYPE;

/// This is not the tenth address of the range, which is what a node assumes if it is told nothing.
pub(super) const KUBE_DNS: &str = "10.96.0.53";

pub(super) fn kube_dns() -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "kube-dns", "namespace": "kube-system"},
        "spec": {"clusterIP": KUBE_DNS, "ports": [{"port": 53}]},
    })
}

/// An EC2NodeClass as in Karpenter's guide to getting started.
pub(super) fn class(name: &str) -> Value {
    let discovery = json!([{"tags": {"karpenter.sh/discovery": "testbed"}}]);
    json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": name},
        "spec": {
            "role": "KarpenterNodeRole-testbed",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": discovery,
            "securityGroupSelectorTerms": discovery,
        },
    })
}

/// A NodePool that never consolidates, so that a surplus node would still be there to count.
pub(super) fn pool(name: &str, capacity_types: &[&str]) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name});
    let spec = json!({"nodeClassRef": class, "requirements": []});
    requiring(with(manifests::pool(name), "spec/template/spec", spec), CAPACITY_TYPE, capacity_types)
}

pub(super) fn requiring(mut pool: Value, key: &str, values: &[&str]) -> Value {
    let requirements = pool["spec"]["template"]["spec"]["requirements"].as_array_mut().expect("a pool has them");
    requirements.push(json!({"key": key, "operator": "In", "values": values}));
    pool
}
