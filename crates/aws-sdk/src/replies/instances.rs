//! Instances, their health, and the fleets that launch them.

use aws_sdk_ec2::operation::create_fleet::CreateFleetOutput;
use aws_sdk_ec2::operation::describe_instances::DescribeInstancesOutput;
use aws_sdk_ec2::types as sdk;
use dovetail_aws::api::{
    Fleet, FleetError, FleetInstance, Instance, InstanceState, InstanceStatus, ScheduledEvent, StatusCheck,
};

use super::{creation_time, optional_text, tags, text, time};

pub(crate) fn page_of_instances(page: DescribeInstancesOutput) -> (Option<Vec<sdk::Instance>>, Option<String>) {
    let instances = page.reservations.into_iter().flatten().filter_map(|launch| launch.instances).flatten();
    (Some(instances.collect()), page.next_token)
}

pub(crate) fn instance(instance: sdk::Instance) -> Instance {
    let placement = instance.placement.unwrap_or_else(|| sdk::Placement::builder().build());
    let preference = instance.capacity_reservation_specification.and_then(|it| it.capacity_reservation_preference);
    Instance {
        id: text(instance.instance_id),
        state: instance_state(instance.state.as_ref()),
        instance_type: text(instance.instance_type),
        image_id: text(instance.image_id),
        zone: text(placement.availability_zone),
        zone_id: optional_text(placement.availability_zone_id),
        subnet_id: text(instance.subnet_id),
        security_group_ids: instance.security_groups.into_iter().flatten().filter_map(|group| group.group_id).collect(),
        launched: creation_time(instance.launch_time),
        lifecycle: optional_text(instance.instance_lifecycle),
        reservation_id: optional_text(instance.capacity_reservation_id),
        reservation_preference: optional_text(preference),
        tenancy: optional_text(placement.tenancy),
        placement_group_id: optional_text(placement.group_id),
        partition: placement.partition_number.and_then(|number| number.try_into().ok()),
        tags: tags(instance.tags),
    }
}

pub(crate) fn instance_state(state: Option<&sdk::InstanceState>) -> InstanceState {
    match state.and_then(|state| state.name()) {
        Some(sdk::InstanceStateName::Running) => InstanceState::Running,
        Some(sdk::InstanceStateName::Stopping) => InstanceState::Stopping,
        Some(sdk::InstanceStateName::Stopped) => InstanceState::Stopped,
        Some(sdk::InstanceStateName::ShuttingDown) => InstanceState::ShuttingDown,
        Some(sdk::InstanceStateName::Terminated) => InstanceState::Terminated,
        // An unknown state must not be mistaken for a terminated one.
        _ => InstanceState::Pending,
    }
}

pub(crate) fn instance_status(status: sdk::InstanceStatus) -> InstanceStatus {
    let event = |event: sdk::InstanceStatusEvent| ScheduledEvent {
        code: text(event.code),
        description: text(event.description),
    };
    InstanceStatus {
        instance_id: text(status.instance_id),
        instance_checks: checks(status.instance_status),
        system_checks: checks(status.system_status),
        events: status.events.into_iter().flatten().map(event).collect(),
    }
}

fn checks(summary: Option<sdk::InstanceStatusSummary>) -> Vec<StatusCheck> {
    let details = summary.and_then(|summary| summary.details).into_iter().flatten();
    details
        .map(|check| StatusCheck { status: text(check.status), impaired_since: time(check.impaired_since) })
        .collect()
}

pub(crate) fn fleet(fleet: CreateFleetOutput) -> Fleet {
    Fleet {
        instances: fleet.instances.into_iter().flatten().flat_map(fleet_instances).collect(),
        errors: fleet.errors.into_iter().flatten().map(fleet_error).collect(),
    }
}

fn fleet_instances(group: sdk::CreateFleetInstance) -> impl Iterator<Item = FleetInstance> {
    let choice = chosen(group.launch_template_and_overrides);
    let shared = FleetInstance {
        id: String::new(),
        instance_type: text(group.instance_type.or(choice.instance_type)),
        subnet_id: optional_text(choice.subnet_id.or(group.subnet_id)),
        zone: optional_text(choice.availability_zone.or(group.availability_zone)),
    };
    group.instance_ids.into_iter().flatten().map(move |id| FleetInstance { id, ..shared.clone() })
}

fn fleet_error(error: sdk::CreateFleetError) -> FleetError {
    let choice = chosen(error.launch_template_and_overrides);
    FleetError {
        code: text(error.error_code),
        message: text(error.error_message),
        instance_type: optional_text(choice.instance_type),
        subnet_id: optional_text(choice.subnet_id),
        zone: optional_text(choice.availability_zone),
    }
}

fn chosen(reply: Option<sdk::LaunchTemplateAndOverridesResponse>) -> sdk::FleetLaunchTemplateOverrides {
    reply.and_then(|reply| reply.overrides).unwrap_or_else(|| sdk::FleetLaunchTemplateOverrides::builder().build())
}
