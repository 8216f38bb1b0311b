//! The labels of EC2's nodes that mean something to Dovetail.

use dovetail_model::{ProviderLabels, TenancyLabel};

pub const TENANCY: TenancyLabel = TenancyLabel { key: "karpenter.k8s.aws/instance-tenancy", shared: "default" };
pub const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";

pub const LABELS: ProviderLabels = ProviderLabels {
    tenancy: Some(TENANCY),
    partition: Some(PARTITION),
    in_metrics: &[
        "topology.k8s.aws/zone-id",
        "karpenter.k8s.aws/instance-",
        "karpenter.k8s.aws/capacity-reservation-",
        "karpenter.k8s.aws/placement-group-",
    ],
};
