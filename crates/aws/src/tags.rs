//! The tags that mark a resource as this cluster's. The stock IAM policy demands them at creation.

use dovetail_api::ec2::Spec;
use dovetail_model::keys;

use crate::api::{Filter, Tags};

pub(crate) const CLUSTER: &str = "eks:eks-cluster-name";
pub(crate) const CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub(crate) const CLAIM: &str = "karpenter.sh/nodeclaim";
pub(crate) const POOL: &str = keys::NODE_POOL;
pub(crate) const REGION: &str = keys::REGION;
pub(crate) const NAME: &str = "Name";

/// The class's own tags, and ours over them.
pub(crate) fn of_class(cluster: &str, class: &str, spec: &Spec) -> Tags {
    let mut tags = spec.tags.clone().unwrap_or_default();
    tags.insert(owner_key(cluster), "owned".into());
    tags.insert(CLUSTER.into(), cluster.into());
    tags.insert(CLASS.into(), class.into());
    tags
}

pub(crate) fn with(mut tags: Tags, key: &str, value: &str) -> Tags {
    tags.insert(key.into(), value.into());
    tags
}

pub(crate) fn filter(key: &str, value: &str) -> Filter {
    Filter::new(format!("tag:{key}"), [value])
}

pub(crate) fn has(tags: &Tags, key: &str, value: &str) -> bool {
    tags.get(key).is_some_and(|found| found == value)
}

pub(crate) fn is_owned_by(tags: &Tags, cluster: &str) -> bool {
    has(tags, &owner_key(cluster), "owned")
}

/// Whether a node class of this cluster made it. Node groups and EKS Auto Mode use the cluster's tag too.
pub(crate) fn is_ours(tags: &Tags, cluster: &str) -> bool {
    has(tags, CLUSTER, cluster) && tags.contains_key(CLASS) && tags.contains_key(POOL)
}

fn owner_key(cluster: &str) -> String {
    format!("kubernetes.io/cluster/{cluster}")
}
