//! CreateLaunchTemplate.

use aws_sdk_ec2::Client as Ec2;
use aws_sdk_ec2::operation::create_launch_template::builders::CreateLaunchTemplateFluentBuilder;
use aws_sdk_ec2::types::{self as sdk, ResourceType};
use dovetail_aws::api::{Disk, Interface, ReservationUse, TemplateData, TemplateRequest};

use super::{new_client_token, tags, tags_for, unless_empty};

pub(crate) fn template(ec2: &Ec2, request: &TemplateRequest) -> CreateLaunchTemplateFluentBuilder {
    ec2.create_launch_template()
        .client_token(new_client_token())
        .launch_template_name(&request.name)
        .launch_template_data(template_data(&request.data))
        .set_tag_specifications(tags_for(&[ResourceType::LaunchTemplate], &request.tags))
}

fn template_data(data: &TemplateData) -> sdk::RequestLaunchTemplateData {
    let profile = sdk::LaunchTemplateIamInstanceProfileSpecificationRequest::builder().name(&data.instance_profile);
    let placement = sdk::LaunchTemplatePlacementRequest::builder()
        .set_tenancy((!data.tenancy.is_empty()).then(|| data.tenancy.as_str().into()))
        .set_group_id(data.placement_group_id.clone())
        .set_partition_number(data.partition.map(saturated));
    let cpu = data
        .nested_virtualization
        .as_deref()
        .map(|setting| sdk::LaunchTemplateCpuOptionsRequest::builder().nested_virtualization(setting.into()).build());
    let market = data
        .market_type
        .as_deref()
        .map(|market| sdk::LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(market.into()).build());
    sdk::RequestLaunchTemplateData::builder()
        .image_id(&data.image_id)
        .iam_instance_profile(profile.build())
        .set_user_data(data.user_data.clone())
        .set_block_device_mappings(unless_empty(data.disks.iter().map(disk)))
        .set_network_interfaces(unless_empty(data.interfaces.iter().map(interface)))
        .metadata_options(metadata_options(data))
        .monitoring(sdk::LaunchTemplatesMonitoringRequest::builder().enabled(data.detailed_monitoring).build())
        .enclave_options(sdk::LaunchTemplateEnclaveOptionsRequest::builder().enabled(data.enclaves).build())
        .placement(placement.build())
        .set_cpu_options(cpu)
        .set_capacity_reservation_specification(data.reservation.as_ref().map(reservation))
        .set_instance_market_options(market)
        .set_tag_specifications(tags_at_launch(data))
        .build()
}

fn disk(disk: &Disk) -> sdk::LaunchTemplateBlockDeviceMappingRequest {
    let volume = sdk::LaunchTemplateEbsBlockDeviceRequest::builder()
        .set_volume_size(disk.size_gib)
        .set_volume_type(disk.volume_type.as_deref().map(Into::into))
        .set_iops(disk.iops)
        .set_throughput(disk.throughput)
        .set_encrypted(disk.encrypted)
        .set_kms_key_id(disk.kms_key_id.clone())
        .set_snapshot_id(disk.snapshot_id.clone())
        .set_volume_initialization_rate(disk.initialization_rate)
        .set_delete_on_termination(disk.delete_on_termination);
    sdk::LaunchTemplateBlockDeviceMappingRequest::builder()
        .set_device_name(disk.device_name.clone())
        .ebs(volume.build())
        .build()
}

fn interface(interface: &Interface) -> sdk::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest {
    let tracking = interface.connection_tracking.as_ref().map(|tracking| {
        sdk::ConnectionTrackingSpecificationRequest::builder()
            .set_tcp_established_timeout(tracking.tcp_established_timeout)
            .set_udp_stream_timeout(tracking.udp_stream_timeout)
            .set_udp_timeout(tracking.udp_timeout)
            .build()
    });
    sdk::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder()
        .set_network_card_index(interface.network_card_index)
        .device_index(interface.device_index)
        .set_interface_type(interface.interface_type.clone())
        .set_groups(unless_empty(interface.security_group_ids.clone()))
        .set_associate_public_ip_address(interface.associate_public_ip_address)
        .set_ipv4_prefix_count(interface.ipv4_prefix_count)
        .set_ipv6_prefix_count(interface.ipv6_prefix_count)
        .set_ipv6_address_count(interface.ipv6_address_count)
        .set_primary_ipv6(interface.primary_ipv6)
        .set_connection_tracking_specification(tracking)
        .build()
}

fn metadata_options(data: &TemplateData) -> sdk::LaunchTemplateInstanceMetadataOptionsRequest {
    let options = &data.metadata_options;
    sdk::LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .set_http_endpoint(options.http_endpoint.as_deref().map(Into::into))
        .set_http_protocol_ipv6(options.http_protocol_ipv6.as_deref().map(Into::into))
        .set_http_put_response_hop_limit(options.http_put_response_hop_limit.map(saturated))
        .set_http_tokens(options.http_tokens.as_deref().map(Into::into))
        .instance_metadata_tags(sdk::LaunchTemplateInstanceMetadataTagsState::Disabled)
        .build()
}

fn reservation(reservation: &ReservationUse) -> sdk::LaunchTemplateCapacityReservationSpecificationRequest {
    let request = sdk::LaunchTemplateCapacityReservationSpecificationRequest::builder();
    match reservation {
        ReservationUse::Never => request.capacity_reservation_preference(sdk::CapacityReservationPreference::None),
        ReservationUse::Only(id) => request
            .capacity_reservation_preference(sdk::CapacityReservationPreference::CapacityReservationsOnly)
            .capacity_reservation_target(sdk::CapacityReservationTarget::builder().capacity_reservation_id(id).build()),
    }
    .build()
}

fn tags_at_launch(data: &TemplateData) -> Option<Vec<sdk::LaunchTemplateTagSpecificationRequest>> {
    let wanted = [
        (ResourceType::NetworkInterface, &data.interface_tags),
        (ResourceType::SpotInstancesRequest, &data.spot_request_tags),
    ];
    unless_empty(wanted.into_iter().filter(|(_, given)| !given.is_empty()).map(|(resource, given)| {
        sdk::LaunchTemplateTagSpecificationRequest::builder().resource_type(resource).set_tags(tags(given)).build()
    }))
}

/// Converts to `i32`. A number that is too large becomes the maximum, which EC2 still refuses.
fn saturated(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}
