//! Looking up capacity reservations.

use std::collections::BTreeMap;
use std::ops::Range;

use dovetail_api::ec2::{self, Spec};
use dovetail_model::keys;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::selectors::{self, given};
use crate::Ec2;
use crate::api::{Aws, Reservation};
use crate::fault::{Fault, optional};
use crate::instances::capacity_type;

/// How the names of the types that make up UltraServers begin.
const ULTRASERVERS: [&str; 2] = ["p6e-", "trn2u"];

/// EC2 begins to end a block's instances 30 minutes before its end, or an UltraServer's 60. Ten more are for the drain.
fn drain_time(reservation: &Reservation) -> Option<Timestamp> {
    let is_ultraserver = ULTRASERVERS.iter().any(|start| reservation.instance_type.starts_with(start));
    let notice = SignedDuration::from_mins(if is_ultraserver { 70 } else { 40 });
    reservation.end.filter(|_| reservation.capacity_block)?.checked_sub(notice).ok()
}

#[derive(Debug, Clone)]
pub(super) struct Reserved {
    reservation: Reservation,
    /// How many of the reservation's places this cluster's instances fill.
    ours: u32,
}

impl Reserved {
    pub(super) fn for_status(&self, now: Timestamp) -> ec2::Reservation {
        let reservation = self.reservation.clone();
        ec2::Reservation {
            id: reservation.id,
            owner_id: reservation.owner_id,
            availability_zone: reservation.zone,
            instance_type: reservation.instance_type,
            instance_match_criteria: reservation.instance_match_criteria,
            end_time: reservation.end.map(Time),
            interruptible: Some(reservation.interruptible),
            reservation_type: Some(self.kind().into()),
            state: Some(if self.is_expiring(now) { "expiring" } else { "active" }.into()),
        }
    }

    pub(super) fn for_catalog(&self, now: Timestamp) -> dovetail_aws_catalog::Reservation {
        let Reservation { id, instance_type, zone, interruptible, available_instances, end, .. } = &self.reservation;
        dovetail_aws_catalog::Reservation {
            id: id.into(),
            instance_type: instance_type.into(),
            zone: zone.into(),
            kind: self.kind().into(),
            interruptible: *interruptible,
            dedicated: self.reservation.dedicated,
            places: available_instances.saturating_add(self.ours),
            expiring: self.is_expiring(now) || end.is_some_and(|end| end <= now),
        }
    }

    fn kind(&self) -> &'static str {
        if self.reservation.capacity_block { "capacity-block" } else { "default" }
    }

    fn is_expiring(&self, now: Timestamp) -> bool {
        drain_time(&self.reservation).is_some_and(|time| time <= now)
    }
}

/// The time from the drain to the end of each capacity block that a class has selected, by ID.
#[derive(Debug, Default)]
pub(crate) struct Blocks(BTreeMap<String, Range<Timestamp>>);

impl Blocks {
    pub(crate) fn expiring(&mut self, now: Timestamp) -> Vec<String> {
        self.0.retain(|_, drain| now < drain.end);
        self.0.iter().filter(|(_, drain)| drain.start <= now).map(|(id, _)| id.clone()).collect()
    }
}

impl<A: Aws> Ec2<A> {
    /// The active reservations, by ID. Finding none is no fault, since reservations come and go.
    pub(super) async fn find_reservations(&self, spec: &Spec) -> Result<Vec<Reserved>, Fault> {
        if !self.settings.reserved_capacity {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        for term in spec.capacity_reservation_selector_terms.iter().flatten() {
            // One ID at a time, as an unknown one fails the call.
            if let Some(id) = given(&term.id) {
                let answer = self.aws.describe_capacity_reservations(&[id.into()], &[]).await;
                found.extend(optional(answer)?.unwrap_or_default());
            } else if let Some(query) = selectors::reservations(term) {
                let answer = self.aws.describe_capacity_reservations(&[], &query.filters).await?;
                found.extend(answer.into_iter().filter(|each| query.admits(&each.tags)));
            }
        }
        // The status's schema takes no other criteria.
        found.retain(|each| each.state == "active" && matches!(&*each.instance_match_criteria, "open" | "targeted"));
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|a, b| a.id == b.id);
        if found.is_empty() {
            return Ok(Vec::new());
        }
        self.blocks
            .lock()
            .0
            .extend(found.iter().filter_map(|each| Some((each.id.clone(), drain_time(each)?..each.end?))));
        let mut instances = self.our_instances(None).await?;
        // An instance that EC2 put in an open reservation by itself is on demand to the planner, which counts no place
        // for it.
        instances.retain(|instance| capacity_type(instance) == keys::RESERVED);
        let reserved = |reservation: Reservation| {
            let ours = instances.iter().filter(|each| each.reservation_id.as_ref() == Some(&reservation.id)).count();
            Reserved { reservation, ours: ours.try_into().unwrap_or(u32::MAX) }
        };
        Ok(found.into_iter().map(reserved).collect())
    }
}
