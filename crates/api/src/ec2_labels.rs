//! The labels of EC2's nodes that mean something to Dovetail.

use dovetail_model::{ProviderLabels, ReservationLabels, TenancyLabel, keys};

pub const TENANCY: TenancyLabel = TenancyLabel { key: "karpenter.k8s.aws/instance-tenancy", shared: "default" };
pub const RESERVATION: ReservationLabels = ReservationLabels {
    id: "karpenter.k8s.aws/capacity-reservation-id",
    prefix: "karpenter.k8s.aws/capacity-reservation-",
};
pub const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";

pub const LABELS: ProviderLabels = ProviderLabels {
    // The EBS CSI driver sets this one.
    aliases: &[("topology.ebs.csi.aws.com/zone", keys::ZONE)],
    reservation: Some(RESERVATION),
    tenancy: Some(TENANCY),
    partition: Some(PARTITION),
    in_metrics: &[
        "topology.k8s.aws/zone-id",
        "karpenter.k8s.aws/instance-",
        RESERVATION.prefix,
        "karpenter.k8s.aws/placement-group-",
    ],
};
