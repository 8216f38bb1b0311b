//! What the errors of a fleet mean.

use std::collections::BTreeSet;

use dovetail_model::{Catalog, OfferingKey, keys};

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
pub(super) fn diagnose(errors: &[FleetError], listed: &[Choice<'_>], catalog: &Catalog) -> Diagnosis {
    let mut diagnosis = Diagnosis::default();
    for FleetError { code, message, instance_type, .. } in errors {
        let is_named = |choice: &&Choice<'_>| instance_type.as_ref().is_none_or(|t| choice.instance_type.name == t);
        match code.as_str() {
            "MaxSpotInstanceCountExceeded" | "VcpuLimitExceeded" => {
                diagnosis
                    .shortages
                    .extend(listed.iter().filter(is_named).flat_map(|it| past_the_same_quota(it, catalog)));
            }
            "InsufficientInstanceCapacity"
            | "UnfulfillableCapacity"
            | "Unsupported"
            | "MaxFleetCountExceeded"
            | "ReservationCapacityExceeded" => {
                diagnosis.group_is_full |= message.contains("spread placement group");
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

/// A quota counts the vCPUs of a group of families in the whole region, for one capacity type. A smaller type may still
/// fit in what is left of it.
fn past_the_same_quota<'a>(refused: &Choice<'a>, catalog: &'a Catalog) -> impl Iterator<Item = OfferingKey> + use<'a> {
    let (own, capacity_type) = (refused.instance_type, refused.key().capacity_type);
    let types =
        catalog.types().iter().filter(|it| it.capacity.cpu >= own.capacity.cpu && quota(&it.name) == quota(&own.name));
    types.map(move |it| OfferingKey {
        instance_type: it.name.clone(),
        zone: "".into(),
        capacity_type: capacity_type.clone(),
    })
}

/// The group of families that shares a type's quota, as Service Quotas names it.
fn quota(instance_type: &str) -> &str {
    match instance_type.split(|letter: char| !letter.is_ascii_alphabetic()).next().unwrap_or_default() {
        own @ ("dl" | "hpc" | "inf" | "mac" | "trn") => own,
        "vt" => "g",
        series if series.starts_with(['a', 'c', 'd', 'h', 'i', 'm', 'r', 't', 'z']) => "standard",
        series => series.get(..1).unwrap_or_default(),
    }
}

pub(crate) fn is_missing_template(code: &str) -> bool {
    code.starts_with("InvalidLaunchTemplate") && code.contains("NotFound")
}
