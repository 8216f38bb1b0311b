//! What EC2 lists, other than instances and their types.

use aws_sdk_ec2::types as sdk;
use dovetail_aws::api::{Image, PlacementGroup, Reservation, SecurityGroup, SpotPrice, Subnet, Template, TypeOffering};

use super::{count, creation_time, tags, text, time};

pub(crate) fn offering(offering: sdk::InstanceTypeOffering) -> TypeOffering {
    TypeOffering { instance_type: text(offering.instance_type), zone: text(offering.location) }
}

pub(crate) fn spot_price(price: sdk::SpotPrice) -> SpotPrice {
    SpotPrice {
        instance_type: text(price.instance_type),
        zone: text(price.availability_zone),
        price: text(price.spot_price),
        since: time(price.timestamp).unwrap_or_default(),
    }
}

pub(crate) fn subnet(subnet: sdk::Subnet) -> Subnet {
    Subnet {
        id: text(subnet.subnet_id),
        vpc_id: text(subnet.vpc_id),
        zone: text(subnet.availability_zone),
        zone_id: text(subnet.availability_zone_id),
        free_addresses: count(subnet.available_ip_address_count),
        ipv6_only: subnet.ipv6_native == Some(true),
        tags: tags(subnet.tags),
    }
}

pub(crate) fn security_group(group: sdk::SecurityGroup) -> SecurityGroup {
    SecurityGroup {
        id: text(group.group_id),
        name: text(group.group_name),
        vpc_id: text(group.vpc_id),
        tags: tags(group.tags),
    }
}

pub(crate) fn image(image: sdk::Image) -> Image {
    Image {
        id: text(image.image_id),
        name: text(image.name),
        architecture: text(image.architecture),
        created: image.creation_date.and_then(|date| date.parse().ok()),
        deprecation: image.deprecation_time.and_then(|date| date.parse().ok()),
        tags: tags(image.tags),
    }
}

pub(crate) fn reservation(reservation: sdk::CapacityReservation) -> Reservation {
    Reservation {
        id: text(reservation.capacity_reservation_id),
        owner_id: text(reservation.owner_id),
        instance_type: text(reservation.instance_type),
        zone: text(reservation.availability_zone),
        state: text(reservation.state),
        instance_match_criteria: text(reservation.instance_match_criteria),
        capacity_block: reservation.reservation_type == Some(sdk::CapacityReservationType::CapacityBlock),
        interruptible: reservation.interruptible == Some(true),
        dedicated: reservation.tenancy == Some(sdk::CapacityReservationTenancy::Dedicated),
        available_instances: count(reservation.available_instance_count),
        end: time(reservation.end_date),
        tags: tags(reservation.tags),
    }
}

pub(crate) fn placement_group(group: sdk::PlacementGroup) -> PlacementGroup {
    PlacementGroup {
        id: text(group.group_id),
        name: text(group.group_name),
        state: text(group.state),
        strategy: text(group.strategy),
        partition_count: count(group.partition_count),
    }
}

pub(crate) fn template(template: sdk::LaunchTemplate) -> Template {
    Template {
        id: text(template.launch_template_id),
        name: text(template.launch_template_name),
        created: creation_time(template.create_time),
        tags: tags(template.tags),
    }
}
