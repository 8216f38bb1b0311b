//! The replies of the services other than EC2.

use aws_sdk_arczonalshift::operation::get_managed_resource::GetManagedResourceOutput;
use aws_sdk_arczonalshift::types::{AppliedStatus, AutoshiftAppliedStatus};
use dovetail_aws::api::{Cluster, InstanceProfile, Message, ZonalShift};

use super::{creation_time, optional_text, text, time};

pub(crate) fn cluster(cluster: aws_sdk_eks::types::Cluster) -> Cluster {
    let network = cluster.kubernetes_network_config.as_ref();
    Cluster {
        arn: text(cluster.arn),
        endpoint: optional_text(cluster.endpoint),
        certificate_authority: optional_text(cluster.certificate_authority.and_then(|authority| authority.data)),
        version: optional_text(cluster.version),
        service_ipv4_cidr: optional_text(network.and_then(|network| network.service_ipv4_cidr())),
        service_ipv6_cidr: optional_text(network.and_then(|network| network.service_ipv6_cidr())),
        vpc_id: optional_text(cluster.resources_vpc_config.and_then(|vpc| vpc.vpc_id)),
        authentication_mode: optional_text(cluster.access_config.and_then(|access| access.authentication_mode)),
    }
}

pub(crate) fn zonal_shifts(resource: GetManagedResourceOutput) -> Vec<ZonalShift> {
    let manual = resource.zonal_shifts.into_iter().map(|shift| ZonalShift {
        away_from: shift.away_from,
        applied: shift.applied_status == AppliedStatus::Applied,
        expiry: time(Some(shift.expiry_time)),
    });
    let automatic = resource.autoshifts.into_iter().flatten().map(|shift| ZonalShift {
        away_from: shift.away_from,
        applied: shift.applied_status == AutoshiftAppliedStatus::Applied,
        expiry: None,
    });
    manual.chain(automatic).collect()
}

pub(crate) fn instance_profile(profile: aws_sdk_iam::types::InstanceProfile) -> InstanceProfile {
    InstanceProfile {
        name: profile.instance_profile_name,
        path: profile.path,
        // The SDK fills in a missing date with the Unix epoch.
        created: creation_time(Some(profile.create_date).filter(|date| date.secs() != 0)),
        role: profile.roles.into_iter().next().map(|role| role.role_name),
        tags: profile.tags.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect(),
    }
}

pub(crate) fn message(message: aws_sdk_sqs::types::Message) -> Message {
    Message { body: text(message.body), receipt_handle: text(message.receipt_handle) }
}
