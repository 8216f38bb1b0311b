//! The AWS calls that the provider makes: one method for each action. Those of [`Aws`] are all within Karpenter's
//! stock IAM policy.

mod billing;
mod diagnostics;
mod error;
mod fleet;
mod resources;
mod services;
mod template;

use std::collections::BTreeMap;
use std::time::Duration;

use dovetail_aws_catalog::TypeFacts;
use prometheus_client::registry::Registry;

pub use billing::{Billing, PlanRate, ReservedInstances, SavingsPlan};
pub use diagnostics::{Diagnostics, DryRun, Queue, Rule};
pub use error::{Action, Error, is_throttling};
pub use fleet::{
    Fleet, FleetError, FleetInstance, FleetOverride, FleetRequest, FleetTemplate, Market, RunRequest, Strategy,
};
pub use resources::{
    Filter, Image, Instance, InstanceState, InstanceStatus, PlacementGroup, Reservation, ScheduledEvent, SecurityGroup,
    SpotPrice, StatusCheck, Subnet, TypeOffering,
};
pub use services::{Cluster, InstanceProfile, Message, ZonalShift};
pub use template::{Disk, Interface, ReservationUse, Template, TemplateData, TemplateRequest};

pub type Tags = BTreeMap<String, String>;

/// The outcome of a call.
pub trait Reply<T>: Future<Output = Result<T, Error>> + Send {}

impl<T, F: Future<Output = Result<T, Error>> + Send> Reply<T> for F {}

/// One region of one account.
///
/// An implementation pages, retries, batches and keeps to AWS's request rates. A listing is whole or an error. Filters
/// are ANDed, and no two in a call have the same name. Errors keep AWS's codes, "not found" included, unless the method
/// says otherwise.
pub trait Aws: Send + Sync + 'static {
    fn region(&self) -> &str;

    /// Adds the metrics of requests. The registry has no prefix.
    fn register_metrics(&self, _registry: &mut Registry) {}

    fn describe_instance_types(&self) -> impl Reply<Vec<TypeFacts>>;

    /// By zone name: `LocationType` is `availability-zone`.
    fn describe_instance_type_offerings(&self) -> impl Reply<Vec<TypeOffering>>;

    /// The prices in force now, for Linux.
    fn describe_spot_price_history(&self) -> impl Reply<Vec<SpotPrice>>;

    fn describe_subnets(&self, filters: &[Filter]) -> impl Reply<Vec<Subnet>>;

    fn describe_security_groups(&self, filters: &[Filter]) -> impl Reply<Vec<SecurityGroup>>;

    /// Deprecated images included. No owners means every owner.
    fn describe_images(&self, owners: &[String], filters: &[Filter]) -> impl Reply<Vec<Image>>;

    /// No IDs means every reservation.
    fn describe_capacity_reservations(&self, ids: &[String], filters: &[Filter]) -> impl Reply<Vec<Reservation>>;

    /// One of the two lists is empty.
    fn describe_placement_groups(&self, ids: &[String], names: &[String]) -> impl Reply<Vec<PlacementGroup>>;

    fn describe_launch_templates(&self, filters: &[Filter]) -> impl Reply<Vec<Template>>;

    fn create_launch_template(&self, request: &TemplateRequest) -> impl Reply<Template>;

    fn delete_launch_template(&self, id: &str) -> impl Reply<()>;

    /// An `instant` fleet of one instance. A dry run that would have succeeded gives an empty fleet. A reply
    /// whose errors say to slow down is returned as it is, and slows the fleets that follow.
    fn create_fleet(&self, request: &FleetRequest) -> impl Reply<Fleet>;

    /// RunInstances for one instance, always with `DryRun`. `Ok` means that it would have succeeded.
    fn dry_run_instances(&self, request: &RunRequest) -> impl Reply<()>;

    fn describe_instances(&self, filters: &[Filter]) -> impl Reply<Vec<Instance>>;

    /// DescribeInstances by ID, which may be batched. `None` means that EC2 does not know the ID, or not yet.
    fn describe_instance(&self, id: &str) -> impl Reply<Option<Instance>>;

    /// Running instances only.
    fn describe_instance_status(&self, filters: &[Filter]) -> impl Reply<Vec<InstanceStatus>>;

    /// TerminateInstances, which may be batched. Gives the new state, or `None` if EC2 does not know the ID.
    fn terminate_instance(&self, id: &str) -> impl Reply<Option<InstanceState>>;

    fn reboot_instance(&self, id: &str) -> impl Reply<()>;

    fn create_tags(&self, instance_id: &str, tags: &Tags) -> impl Reply<()>;

    /// The value of an SSM parameter.
    fn get_parameter(&self, name: &str) -> impl Reply<String>;

    /// The JSON price list of each `AmazonEC2` product that matches every `(field, value)` exactly.
    fn get_products(&self, terms: &[(&str, &str)]) -> impl Reply<Vec<String>>;

    fn describe_cluster(&self, name: &str) -> impl Reply<Cluster>;

    /// The zonal shifts and autoshifts of a resource.
    fn get_managed_resource(&self, arn: &str) -> impl Reply<Vec<ZonalShift>>;

    fn get_instance_profile(&self, name: &str) -> impl Reply<InstanceProfile>;

    /// IAM leaves tags out of this listing.
    fn list_instance_profiles(&self, path_prefix: &str) -> impl Reply<Vec<InstanceProfile>>;

    /// With tags, this also needs `iam:TagInstanceProfile`.
    fn create_instance_profile(&self, name: &str, path: &str, tags: &Tags) -> impl Reply<()>;

    /// This also needs `iam:PassRole`.
    fn add_role_to_instance_profile(&self, profile: &str, role: &str) -> impl Reply<()>;

    fn remove_role_from_instance_profile(&self, profile: &str, role: &str) -> impl Reply<()>;

    fn delete_instance_profile(&self, name: &str) -> impl Reply<()>;

    fn get_queue_url(&self, name: &str) -> impl Reply<String>;

    /// Up to ten messages. Waits up to `wait` for the first, and hides them from other readers for `visibility`.
    fn receive_message(&self, queue_url: &str, wait: Duration, visibility: Duration) -> impl Reply<Vec<Message>>;

    fn delete_message(&self, queue_url: &str, receipt_handle: &str) -> impl Reply<()>;
}
