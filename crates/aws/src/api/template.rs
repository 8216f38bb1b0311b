//! Launch templates.

use dovetail_api::ec2::{ConnectionTracking, MetadataOptions};
use jiff::Timestamp;
use serde::Serialize;

use super::Tags;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Template {
    pub id: String,
    pub name: String,
    pub created: Timestamp,
    pub tags: Tags,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TemplateRequest {
    pub name: String,
    /// For the template itself.
    pub tags: Tags,
    pub data: TemplateData,
}

/// `InstanceMetadataTags` is always sent as `disabled`: an account's default may be `enabled`, which refuses the
/// slashes in our tag keys. An empty list or `None` is not sent.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct TemplateData {
    pub image_id: String,
    /// The profile's name.
    pub instance_profile: String,
    /// In base64.
    pub user_data: Option<String>,
    pub disks: Vec<Disk>,
    pub interfaces: Vec<Interface>,
    pub metadata_options: MetadataOptions,
    pub detailed_monitoring: bool,
    pub enclaves: bool,
    /// `CpuOptions.NestedVirtualization`.
    pub nested_virtualization: Option<String>,
    /// `default` or `dedicated`.
    pub tenancy: String,
    pub placement_group_id: Option<String>,
    pub partition: Option<u32>,
    pub reservation: Option<ReservationUse>,
    /// `InstanceMarketOptions.MarketType`: `capacity-block` or `interruptible-capacity-reservation`.
    pub market_type: Option<String>,
    /// For the resource type `network-interface`.
    pub interface_tags: Tags,
    /// For the resource type `spot-instances-request`.
    pub spot_request_tags: Tags,
}

/// `CapacityReservationSpecification`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum ReservationUse {
    /// The preference `none`.
    Never,
    /// The preference `capacity-reservations-only`, with this ID as the target.
    Only(String),
}

/// An EBS block device mapping.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Disk {
    pub device_name: Option<String>,
    pub size_gib: Option<i32>,
    pub volume_type: Option<String>,
    pub iops: Option<i32>,
    pub throughput: Option<i32>,
    pub encrypted: Option<bool>,
    pub kms_key_id: Option<String>,
    pub snapshot_id: Option<String>,
    pub initialization_rate: Option<i32>,
    pub delete_on_termination: Option<bool>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Interface {
    pub network_card_index: Option<i32>,
    pub device_index: i32,
    /// `interface`, `efa` or `efa-only`.
    pub interface_type: Option<String>,
    pub security_group_ids: Vec<String>,
    pub associate_public_ip_address: Option<bool>,
    pub ipv4_prefix_count: Option<i32>,
    pub ipv6_prefix_count: Option<i32>,
    pub ipv6_address_count: Option<i32>,
    pub primary_ipv6: Option<bool>,
    pub connection_tracking: Option<ConnectionTracking>,
}
