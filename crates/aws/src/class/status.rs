//! A class's status and conditions, from the parts of a lookup.

use dovetail_api::ec2::{SecurityGroup, Status, Subnet};
use dovetail_cloud::{Error, ProviderCondition};
use serde_json::{Map, Value};

use crate::api;
use crate::fault::Fault;

pub(crate) const AMIS: &str = "AMIsReady";
pub(super) const SUBNETS: &str = "SubnetsReady";
pub(super) const SECURITY_GROUPS: &str = "SecurityGroupsReady";
pub(super) const PROFILE: &str = "InstanceProfileReady";
pub(super) const PLACEMENT_GROUP: &str = "PlacementGroupReady";
pub(crate) const RESERVATIONS: &str = "CapacityReservationsReady";
pub(crate) const VALIDATION: &str = "ValidationSucceeded";

/// Sets a field of the status from its part. If AWS would not say, the field stays as it was.
pub(super) fn update<T, F>(field: &mut Option<F>, part: &Result<T, Fault>, entry: impl FnOnce(&T) -> Option<F>) {
    match part {
        Ok(found) => *field = entry(found),
        Err(Fault::Absent { .. }) => *field = None,
        Err(Fault::Refused { .. } | Fault::Passing(_)) => {}
    }
}

/// A transient fault fails the whole lookup, so that the last one stays in force.
pub(super) fn finding<T>(kind: &str, part: &Result<T, Fault>) -> Result<ProviderCondition, Error> {
    match part {
        Ok(_) => Ok(ProviderCondition::holds(kind)),
        Err(Fault::Passing(message)) => Err(Error::Unavailable(message.clone())),
        Err(Fault::Refused { reason, message } | Fault::Absent { reason, message }) => {
            Ok(ProviderCondition::fails(kind, reason, message))
        }
    }
}

/// Marks a condition as incomplete. The class still launches, and nothing drifts for what is missing.
pub(super) fn with_gap(finding: ProviderCondition, gap: Option<String>) -> ProviderCondition {
    match gap {
        Some(message) => ProviderCondition { reason: ProviderCondition::INCOMPLETE.into(), message, ..finding },
        None => finding,
    }
}

pub(super) fn subnet(subnet: &api::Subnet) -> Subnet {
    let zone_id = Some(subnet.zone_id.clone()).filter(|id| !id.is_empty());
    Subnet { id: subnet.id.clone(), zone: subnet.zone.clone(), zone_id }
}

pub(super) fn security_group(group: &api::SecurityGroup) -> SecurityGroup {
    SecurityGroup { id: group.id.clone(), name: Some(group.name.clone()).filter(|name| !name.is_empty()) }
}

pub(super) fn fields(status: Status) -> Option<Map<String, Value>> {
    match serde_json::to_value(Status { conditions: None, ..status }) {
        Ok(Value::Object(fields)) => Some(fields),
        _ => None,
    }
}
