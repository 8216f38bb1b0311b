//! What the errors of a fleet mean.

use std::collections::BTreeSet;

use dovetail_model::{OfferingKey, keys};

use super::choices::Choice;
use crate::api::FleetError;

#[derive(Debug, Default)]
pub(super) struct Diagnosis {
    pub shortages: BTreeSet<OfferingKey>,
    pub subnet_is_full: bool,
    /// A spread placement group has its seven instances in the zone.
    pub group_is_full: bool,
    pub template_is_missing: bool,
    /// The account cannot buy spot at all.
    pub spot_is_barred: bool,
    /// The first error that is not a lack of capacity.
    pub other: Option<String>,
}

/// `listed` is what the fleet was offered. An error that names no type concerns all of them.
pub(super) fn diagnose(errors: &[FleetError], listed: &[Choice<'_>]) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    for FleetError { code, message, instance_type, .. } in errors {
        match code.as_str() {
            "InsufficientInstanceCapacity"
            | "MaxSpotInstanceCountExceeded"
            | "VcpuLimitExceeded"
            | "UnfulfillableCapacity"
            | "Unsupported"
            | "MaxFleetCountExceeded"
            | "ReservationCapacityExceeded" => {
                diagnosis.group_is_full |= message.contains("spread placement group");
                let is_named =
                    |choice: &&Choice<'_>| instance_type.as_ref().is_none_or(|t| choice.instance_type.name == t);
                diagnosis.shortages.extend(listed.iter().filter(is_named).map(Choice::key));
            }
            "InsufficientFreeAddressesInSubnet" => diagnosis.subnet_is_full = true,
            "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => {
                diagnosis.spot_is_barred = true;
                let all_spot =
                    OfferingKey { instance_type: "".into(), zone: "".into(), capacity_type: keys::SPOT.into() };
                diagnosis.shortages.insert(all_spot);
            }
            _ => {
                diagnosis.template_is_missing |= is_missing_template(code);
                let message = crate::fault::without_encoded_reason(message);
                diagnosis.other.get_or_insert_with(|| format!("ec2:CreateFleet launched nothing: {code}: {message}"));
            }
        }
    }
    diagnosis
}

pub(crate) fn is_missing_template(code: &str) -> bool {
    code.starts_with("InvalidLaunchTemplate") && code.contains("NotFound")
}
