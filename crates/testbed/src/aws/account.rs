//! Changes that a test makes to the account.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};

use super::{ACCOUNT_ID, AwsMock, Family, Fault, Instance, Lags, Shortage};

/// An AMI. EKS's own are there from the start, in two releases, with their SSM parameters.
#[derive(Debug, Clone, Serialize)]
pub struct Image<'a> {
    pub name: &'a str,
    pub family: Family,
    /// `x86_64` or `arm64`.
    pub architecture: &'a str,
    pub owner: &'a str,
    pub tags: BTreeMap<&'a str, &'a str>,
    /// In RFC 3339, as is `deprecated`.
    pub created: &'a str,
    pub deprecated: Option<&'a str>,
}

impl<'a> Image<'a> {
    /// An image that the account owns, for `x86_64`.
    pub fn new(name: &'a str, family: Family) -> Self {
        let (architecture, created) = ("x86_64", "2025-01-01T00:00:00Z");
        Self { name, family, architecture, owner: ACCOUNT_ID, tags: BTreeMap::new(), created, deprecated: None }
    }
}

impl AwsMock {
    pub fn inject(&self, fault: Fault) -> Result<()> {
        self.control.ask("inject", json!(fault))
    }

    /// Takes a permission away, from every call that needs it: without `ec2:RunInstances`, CreateFleet fails too.
    pub fn deny(&self, action: &str) -> Result<()> {
        self.control.ask("deny", json!({"action": action}))
    }

    /// Allows these actions beyond the stock policy, in the place of any that were allowed before.
    pub fn allow(&self, actions: &[&str]) -> Result<()> {
        self.control.ask("allow", json!({"actions": actions}))
    }

    /// `API`, which it is at first, `API_AND_CONFIG_MAP` or `CONFIG_MAP`. Nodes join whatever this and the entries say.
    pub fn set_authentication_mode(&self, mode: &str) -> Result<()> {
        self.control.ask("set_authentication_mode", json!({"mode": mode}))
    }

    /// Replaces the cluster's access entries. Each is a principal's ARN, and a type such as `EC2_LINUX`.
    pub fn set_access_entries(&self, entries: &[(&str, &str)]) -> Result<()> {
        self.control.ask("set_access_entries", json!({"types": BTreeMap::from_iter(entries.iter().copied())}))
    }

    /// Sets what Service Quotas reports for a code such as `L-1216C47A`.
    pub fn set_quota(&self, code: &str, vcpus: u32) -> Result<()> {
        self.control.ask("set_quota", json!({"code": code, "vcpus": vcpus}))
    }

    pub fn run_short(&self, shortage: Shortage) -> Result<()> {
        self.control.ask("run_short", json!(shortage))
    }

    /// Ends every fault, denial and shortage.
    pub fn heal(&self) -> Result<()> {
        self.control.ask("heal", json!({}))
    }

    pub fn set_lags(&self, lags: Lags) -> Result<()> {
        let [unseen, pending, shutting_down] =
            [lags.unseen, lags.pending, lags.shutting_down].map(|lag| lag.as_secs_f64());
        self.control.ask("set_lags", json!({"unseen": unseen, "pending": pending, "shutting_down": shutting_down}))
    }

    /// In dollars an hour. Spot prices start at 30 to 50% of this, by type and zone, and do not follow it.
    pub fn set_on_demand_price(&self, instance_type: &str, price: f64) -> Result<()> {
        self.control.ask("set_on_demand_price", json!({"instance_type": instance_type, "price": price}))
    }

    pub fn set_spot_price(&self, instance_type: &str, zone: &str, price: f64) -> Result<()> {
        self.control.ask("set_spot_price", json!({"instance_type": instance_type, "zone": zone, "price": price}))
    }

    pub fn set_free_addresses(&self, subnet: &str, count: u32) -> Result<()> {
        self.control.ask("set_free_addresses", json!({"subnet": subnet, "count": count}))
    }

    /// Adds an AMI, and returns its ID.
    pub fn add_image(&self, image: &Image) -> Result<String> {
        self.control.ask("add_image", json!(image))
    }

    /// Sets an SSM parameter under `/aws/service/`.
    pub fn set_public_parameter(&self, name: &str, value: &str) -> Result<()> {
        self.control.ask("set_public_parameter", json!({"name": name, "value": value}))
    }

    /// Takes fields of EC2's `CapacityReservation`, at least `InstanceType`, `AvailabilityZone` and
    /// `TotalInstanceCount`, and returns its ID. By default it is active and open.
    pub fn add_reservation(&self, fields: Value) -> Result<String> {
        self.control.ask("add_reservation", json!({"fields": fields}))
    }

    /// With a `State` other than `active`, its instances run on without it.
    pub fn change_reservation(&self, id: &str, fields: Value) -> Result<()> {
        self.control.ask("change_reservation", json!({"id": id, "fields": fields}))
    }

    /// Takes a list of EC2's `ReservedInstances`, each with at least `InstanceType` and `InstanceCount`. By default they
    /// are active, for Linux, and regional. Their IDs start with their numbers, from `00000001`.
    pub fn add_reserved_instances(&self, purchases: Value) -> Result<()> {
        self.control.ask("add_reserved_instances", json!({"purchases": purchases}))
    }

    /// Takes fields of a `SavingsPlan`, at least `commitment`, and numbers it likewise. Each rate has at least
    /// `instanceType` and `rate`, with its properties among its fields. By default it is for Linux in this region.
    pub fn add_savings_plan(&self, fields: Value, rates: Value) -> Result<()> {
        self.control.ask("add_savings_plan", json!({"fields": fields, "rates": rates}))
    }

    /// Takes fields of EC2's `PlacementGroup`, at least `GroupName` and `Strategy`, and returns its ID.
    pub fn add_placement_group(&self, fields: Value) -> Result<String> {
        self.control.ask("add_placement_group", json!({"fields": fields}))
    }

    /// Takes fields of EC2's `InstanceStatus`, such as `SystemStatus` or `Events`. Those left out are healthy.
    pub fn set_instance_status(&self, id: &str, fields: Value) -> Result<()> {
        self.control.ask("set_instance_status", json!({"id": id, "fields": fields}))
    }

    /// Moves an instance's launch time back.
    pub fn backdate(&self, id: &str, by: Duration) -> Result<()> {
        self.control.ask("backdate", json!({"id": id, "seconds": by.as_secs_f64()}))
    }

    /// Starts a zonal shift of the cluster that lasts an hour, or with `None` ends it.
    pub fn shift_away_from(&self, zone_id: Option<&str>) -> Result<()> {
        self.control.ask("shift_away_from", json!({"zone_id": zone_id}))
    }

    /// Puts any text on the interruption queue.
    pub fn send_message(&self, body: &str) -> Result<()> {
        self.control.ask("send_message", json!({"body": body}))
    }

    /// Puts an event on the interruption queue, as EventBridge would.
    pub fn send_event(&self, source: &str, detail_type: &str, resources: &[&str], detail: Value) -> Result<()> {
        let event = json!({"source": source, "detail_type": detail_type, "resources": resources, "detail": detail});
        self.control.ask("send_event", event)
    }

    /// Sends the two-minute warning. The instance runs on until something terminates it.
    pub fn warn_of_spot_interruption(&self, instance: &Instance) -> Result<()> {
        let arn = format!("arn:aws:ec2:{}:instance/{}", instance.zone, instance.id);
        let detail = json!({"instance-id": instance.id, "instance-action": "terminate"});
        self.send_event("aws.ec2", "EC2 Spot Instance Interruption Warning", &[&arn], detail)
    }
}
