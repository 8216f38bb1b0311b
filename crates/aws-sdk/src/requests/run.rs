//! RunInstances, which is only ever a dry run.

use aws_sdk_ec2::Client as Ec2;
use aws_sdk_ec2::operation::run_instances::builders::RunInstancesFluentBuilder;
use aws_sdk_ec2::types::builders::InstanceNetworkInterfaceSpecificationBuilder;
use aws_sdk_ec2::types::{self as sdk, ResourceType};
use dovetail_aws::api::{Disk, Interface, RunRequest, TemplateData};

use super::fleet::FIRST;
use super::{tags_for, unless_empty};

pub(crate) fn dry_run(ec2: &Ec2, request: &RunRequest) -> RunInstancesFluentBuilder {
    let template = sdk::LaunchTemplateSpecification::builder().launch_template_name(&request.template_name);
    let interfaces = request.interfaces.iter().map(|interface| in_subnet(interface, request).build());
    one_instance(ec2, request)
        .launch_template(template.version(FIRST).build())
        .set_network_interfaces(unless_empty(interfaces))
}

/// Sends the parts of the template that IAM policies commonly have conditions on.
pub(crate) fn dry_run_without_template(
    ec2: &Ec2,
    request: &RunRequest,
    data: &TemplateData,
) -> RunInstancesFluentBuilder {
    let interface = |interface: &Interface| {
        in_subnet(interface, request)
            .set_groups(unless_empty(interface.security_group_ids.clone()))
            .set_associate_public_ip_address(interface.associate_public_ip_address)
            .build()
    };
    let profile = sdk::IamInstanceProfileSpecification::builder().name(&data.instance_profile).build();
    let options = &data.metadata_options;
    let metadata = sdk::InstanceMetadataOptionsRequest::builder()
        .set_http_endpoint(options.http_endpoint.as_deref().map(Into::into))
        .set_http_put_response_hop_limit(options.http_put_response_hop_limit.and_then(|it| it.try_into().ok()))
        .set_http_tokens(options.http_tokens.as_deref().map(Into::into))
        .instance_metadata_tags(sdk::InstanceMetadataTagsState::Disabled);
    one_instance(ec2, request)
        .image_id(&data.image_id)
        .set_iam_instance_profile((!data.instance_profile.is_empty()).then_some(profile))
        .set_network_interfaces(unless_empty(request.interfaces.iter().map(interface)))
        .set_block_device_mappings(unless_empty(data.disks.iter().map(disk)))
        .metadata_options(metadata.build())
}

fn one_instance(ec2: &Ec2, request: &RunRequest) -> RunInstancesFluentBuilder {
    let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface];
    ec2.run_instances()
        .dry_run(true)
        .min_count(1)
        .max_count(1)
        .instance_type(request.instance_type.as_str().into())
        .set_tag_specifications(tags_for(&tagged, &request.tags))
}

fn in_subnet(interface: &Interface, request: &RunRequest) -> InstanceNetworkInterfaceSpecificationBuilder {
    sdk::InstanceNetworkInterfaceSpecification::builder()
        .set_network_card_index(interface.network_card_index)
        .device_index(interface.device_index)
        .set_interface_type(interface.interface_type.clone())
        .subnet_id(&request.subnet_id)
}

fn disk(disk: &Disk) -> sdk::BlockDeviceMapping {
    let volume = sdk::EbsBlockDevice::builder()
        .set_volume_size(disk.size_gib)
        .set_volume_type(disk.volume_type.as_deref().map(Into::into))
        .set_iops(disk.iops)
        .set_throughput(disk.throughput)
        .set_encrypted(disk.encrypted)
        .set_kms_key_id(disk.kms_key_id.clone())
        .set_snapshot_id(disk.snapshot_id.clone());
    sdk::BlockDeviceMapping::builder().set_device_name(disk.device_name.clone()).ebs(volume.build()).build()
}
