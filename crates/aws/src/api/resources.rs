//! What EC2's Describe actions return. Strings are spelled as EC2 spells them, and are empty where it gave none.

use jiff::Timestamp;

use super::Tags;

/// Matches a resource whose attribute `name` has any of the values, in which `*` and `?` are wildcards.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Filter {
    pub name: String,
    pub values: Vec<String>,
}

impl Filter {
    pub fn new(name: impl Into<String>, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { name: name.into(), values: values.into_iter().map(Into::into).collect() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TypeOffering {
    pub instance_type: String,
    pub zone: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SpotPrice {
    pub instance_type: String,
    pub zone: String,
    /// A decimal amount for one hour.
    pub price: String,
    pub since: Timestamp,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Subnet {
    pub id: String,
    pub vpc_id: String,
    pub zone: String,
    pub zone_id: String,
    /// IPv4 only.
    pub free_addresses: u32,
    /// `Ipv6Native`: the subnet has no IPv4 range.
    pub ipv6_only: bool,
    pub tags: Tags,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SecurityGroup {
    pub id: String,
    pub name: String,
    pub vpc_id: String,
    pub tags: Tags,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Image {
    pub id: String,
    pub name: String,
    /// Such as `x86_64` or `arm64`.
    pub architecture: String,
    pub created: Option<Timestamp>,
    pub deprecation: Option<Timestamp>,
    pub tags: Tags,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reservation {
    pub id: String,
    pub owner_id: String,
    pub instance_type: String,
    pub zone: String,
    /// Such as `active`.
    pub state: String,
    /// `open` or `targeted`.
    pub instance_match_criteria: String,
    /// `ReservationType` is `capacity-block`.
    pub capacity_block: bool,
    pub interruptible: bool,
    /// `Tenancy` is `dedicated`.
    pub dedicated: bool,
    pub available_instances: u32,
    pub end: Option<Timestamp>,
    pub tags: Tags,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PlacementGroup {
    pub id: String,
    pub name: String,
    /// Such as `available`.
    pub state: String,
    /// `cluster`, `partition` or `spread`.
    pub strategy: String,
    pub partition_count: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Instance {
    pub id: String,
    pub state: InstanceState,
    pub instance_type: String,
    pub image_id: String,
    pub zone: String,
    pub zone_id: Option<String>,
    pub subnet_id: String,
    pub security_group_ids: Vec<String>,
    pub launched: Timestamp,
    /// `InstanceLifecycle`: `spot`, `capacity-block` or `interruptible-capacity-reservation`.
    pub lifecycle: Option<String>,
    pub reservation_id: Option<String>,
    /// `CapacityReservationPreference`, such as `capacity-reservations-only`.
    pub reservation_preference: Option<String>,
    pub tenancy: Option<String>,
    pub placement_group_id: Option<String>,
    pub partition: Option<u32>,
    pub tags: Tags,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum InstanceState {
    #[default]
    Pending,
    Running,
    Stopping,
    Stopped,
    ShuttingDown,
    Terminated,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct InstanceStatus {
    pub instance_id: String,
    /// `InstanceStatus.Details`.
    pub instance_checks: Vec<StatusCheck>,
    /// `SystemStatus.Details`.
    pub system_checks: Vec<StatusCheck>,
    pub events: Vec<ScheduledEvent>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct StatusCheck {
    /// Such as `passed` or `failed`.
    pub status: String,
    pub impaired_since: Option<Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ScheduledEvent {
    /// Such as `instance-retirement`.
    pub code: String,
    pub description: String,
}
