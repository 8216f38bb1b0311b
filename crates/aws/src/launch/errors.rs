//! What the errors of a fleet mean.

use std::collections::BTreeSet;

use dovetail_model::{Catalog, OfferingKey, keys};

use super::choices::Choice;
use crate::api::{FleetError, is_throttling};

/// These concern the type of the entry, or every listed type if it has none.
const SHORTAGES: &[&str] = &[
    "InsufficientCapacity",
    "InsufficientHostCapacity",
    "InsufficientInstanceCapacity",
    "InsufficientReservedInstanceCapacity",
    "ReservationCapacityExceeded",
    "SpotMaxPriceTooLow",
    "UnfulfillableCapacity",
    "Unsupported",
];
/// These say nothing about the type of the entry.
const SERVER_FAULTS: &[&str] = &["InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable"];

#[derive(Debug, Default)]
pub(super) struct Diagnosis {
    /// What EC2 said, if it throttled the fleet. Nothing else is then concluded.
    pub throttled: Option<String>,
    pub shortages: BTreeSet<OfferingKey>,
    /// Offerings that failed for a cause that may be the type's or the class's. EC2 puts a type on every entry.
    pub suspects: BTreeSet<OfferingKey>,
    /// EC2 may have given up on the types that it does not blame, without trying them.
    pub has_untried: bool,
    pub subnet_is_full: bool,
    /// A spread placement group has its seven instances in the zone.
    pub group_is_full: bool,
    pub template_is_missing: bool,
    /// The account cannot buy spot at all.
    pub spot_is_barred: bool,
    /// The first error that is not a lack of capacity.
    pub other: Option<String>,
}

/// `listed` is what the fleet was offered.
pub(super) fn diagnose(errors: &[FleetError], listed: &[Choice<'_>], catalog: &Catalog) -> Diagnosis {
    // The shape of such a reply follows those that AWS ParallelCluster recorded for fleets of many instances.
    if let Some(error) = errors.iter().find(|error| is_throttling(&error.code)) {
        return Diagnosis { throttled: Some(describe(error)), ..Diagnosis::default() };
    }
    let has_cause = !errors.iter().all(is_filler);
    let mut diagnosis = Diagnosis { has_untried: has_cause && errors.iter().any(is_filler), ..Diagnosis::default() };
    for error in errors.iter().filter(|error| !(has_cause && is_filler(error))) {
        let FleetError { code, message, instance_type, .. } = error;
        let named =
            listed.iter().filter(|choice| instance_type.as_ref().is_none_or(|it| choice.instance_type.name == it));
        match code.as_str() {
            "MaxSpotInstanceCountExceeded" | "VcpuLimitExceeded" => {
                diagnosis.shortages.extend(named.flat_map(|it| past_the_same_quota(it, catalog)));
            }
            // This quota is the account's, so no other type or zone would help.
            "MaxFleetCountExceeded" => diagnosis.shortages.extend(named.map(|it| all_of(it.capacity_type()))),
            // The zone does not sell the type that way, which says nothing of the other types.
            "InvalidFleetConfiguration" | "SpotMaxPriceTooLow" | "Unsupported" if instance_type.is_some() => {
                diagnosis.has_untried = true;
                diagnosis.shortages.extend(named.map(Choice::key));
            }
            code if SHORTAGES.contains(&code) => {
                diagnosis.group_is_full |= message.contains("spread placement group");
                diagnosis.shortages.extend(named.map(Choice::key));
            }
            "InsufficientFreeAddressesInSubnet" => diagnosis.subnet_is_full = true,
            "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => {
                diagnosis.spot_is_barred = true;
                diagnosis.shortages.insert(all_of(keys::SPOT));
            }
            code => {
                diagnosis.other.get_or_insert_with(|| describe(error));
                if is_missing_template(code) {
                    diagnosis.template_is_missing = true;
                } else if !SERVER_FAULTS.contains(&code) {
                    let mentioned = listed.iter().filter(|choice| mentions(message, &choice.instance_type.name));
                    diagnosis.shortages.extend(mentioned.map(Choice::key));
                    diagnosis.suspects.extend(named.filter(|_| instance_type.is_some()).map(Choice::key));
                }
            }
        }
    }
    diagnosis
}

/// When one type's error ends a fleet, each other type gets an entry that only points to it.
fn is_filler(error: &FleetError) -> bool {
    error.code == "UnfulfillableCapacity" && error.message.to_lowercase().contains("review errors")
}

fn describe(FleetError { code, message, .. }: &FleetError) -> String {
    format!("ec2:CreateFleet launched nothing: {code}: {}", crate::fault::without_encoded_reason(message))
}

fn mentions(message: &str, instance_type: &str) -> bool {
    let mut words = message.split(|letter: char| !letter.is_ascii_alphanumeric() && !".-".contains(letter));
    words.any(|word| word.trim_end_matches('.') == instance_type)
}

fn all_of(capacity_type: &str) -> OfferingKey {
    OfferingKey { instance_type: "".into(), zone: "".into(), capacity_type: capacity_type.into() }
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
