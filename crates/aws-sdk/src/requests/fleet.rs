//! CreateFleet.

use aws_sdk_ec2::Client as Ec2;
use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types::{
    FleetLaunchTemplateConfigRequest, FleetLaunchTemplateOverridesRequest, FleetLaunchTemplateSpecificationRequest,
    FleetType, OnDemandOptionsRequest, ReservedCapacityOptionsRequest, ResourceType, SpotOptionsRequest,
    TargetCapacitySpecificationRequest,
};
use dovetail_aws::api::{FleetOverride, FleetRequest, FleetTemplate, Market};

use super::{new_client_token, tags_for, unless_empty};

/// The version that we made. Anyone with the right could add a later one.
pub(super) const FIRST: &str = "1";

pub(crate) fn fleet(ec2: &Ec2, request: &FleetRequest) -> CreateFleetFluentBuilder {
    let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::Fleet];
    let fleet = ec2
        .create_fleet()
        .r#type(FleetType::Instant)
        .client_token(request.client_token.clone().unwrap_or_else(new_client_token))
        .set_dry_run(request.dry_run.then_some(true))
        .set_context(request.context.clone())
        .set_launch_template_configs(unless_empty(request.templates.iter().map(template_config)))
        .set_tag_specifications(tags_for(&tagged, &request.tags));
    let (capacity_type, fleet) = match request.market {
        Market::OnDemand(strategy) => {
            let options = OnDemandOptionsRequest::builder().allocation_strategy(strategy.as_str().into());
            ("on-demand", fleet.on_demand_options(options.build()))
        }
        Market::Spot(strategy) => {
            let options = SpotOptionsRequest::builder().allocation_strategy(strategy.as_str().into());
            ("spot", fleet.spot_options(options.build()))
        }
        Market::CapacityBlock => ("capacity-block", fleet),
        Market::InterruptibleReservation => {
            let options = ReservedCapacityOptionsRequest::builder()
                .reservation_types("interruptible-capacity-reservation".into());
            ("reserved-capacity", fleet.reserved_capacity_options(options.build()))
        }
    };
    let target = TargetCapacitySpecificationRequest::builder()
        .total_target_capacity(1)
        .default_target_capacity_type(capacity_type.into());
    fleet.target_capacity_specification(target.build())
}

fn template_config(template: &FleetTemplate) -> FleetLaunchTemplateConfigRequest {
    let version =
        FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(&template.name).version(FIRST);
    FleetLaunchTemplateConfigRequest::builder()
        .launch_template_specification(version.build())
        .set_overrides(unless_empty(template.overrides.iter().map(fleet_override)))
        .build()
}

fn fleet_override(choice: &FleetOverride) -> FleetLaunchTemplateOverridesRequest {
    FleetLaunchTemplateOverridesRequest::builder()
        .instance_type(choice.instance_type.as_str().into())
        .subnet_id(&choice.subnet_id)
        .availability_zone(&choice.zone)
        .image_id(&choice.image_id)
        .priority(choice.priority.into())
        .build()
}
