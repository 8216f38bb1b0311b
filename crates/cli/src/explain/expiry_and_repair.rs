//! When a node expires, and whether it is repaired.

use std::fmt;

use dovetail_model::{Machine, Name, Timestamp};
use dovetail_planner::{EffectivePolicy, diagnose, effective_expiry, firm_deadline};
use serde::Serialize;

use super::ExplainContext;
use crate::plan::names::machine_name;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Expiry {
    node: Name,
    pub(super) deadline: Timestamp,
    replacement_starts: Timestamp,
    postponed_until: Option<Timestamp>,
    /// When the node goes even if its pods have no other place.
    firm_deadline: Option<Timestamp>,
    #[serde(skip)]
    now: Timestamp,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Repair {
    node: Name,
    condition: Name,
    /// `None` if the node is not repaired.
    repaired_at: Option<Timestamp>,
    detail: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reboots: bool,
    #[serde(skip)]
    is_legacy: bool,
}

impl Expiry {
    pub(super) fn of(
        context @ &ExplainContext { cluster, now, .. }: &ExplainContext<'_>,
        machine: &Machine<'_>,
    ) -> Option<Self> {
        let dovetail_planner::Expiry { deadline, replacement_starts, postponed_until } =
            context.claim_forecast(machine)?.expiry?;
        let claim = machine.claim?;
        let is_forced = cluster.pool_of(claim).is_some_and(|pool| EffectivePolicy::of(cluster, pool).forces_expiry());
        let firm_deadline = if is_forced { effective_expiry(claim) } else { firm_deadline(claim) };
        let node = machine_name(cluster, &machine.id());
        Some(Self { node, deadline, replacement_starts, postponed_until, firm_deadline, now })
    }
}

impl Repair {
    pub(super) fn of(
        &ExplainContext { cluster, gates, now, .. }: &ExplainContext<'_>,
        machine: &Machine<'_>,
    ) -> Option<Self> {
        let policies = machine.claim.filter(|_| !machine.is_deleting())?.spec.class.provider.repair_policies();
        let diagnosis = diagnose(cluster, machine, policies, gates.node_repair)?;
        Some(Self {
            node: machine_name(cluster, &machine.id()),
            condition: diagnosis.condition.kind.clone(),
            repaired_at: diagnosis.repair.as_ref().ok().copied(),
            detail: diagnosis.to_string(),
            reboots: machine.is_rebooting() || diagnosis.calls_for_reboot(machine, gates, now),
            is_legacy: gates.legacy_node_repair,
        })
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { node, deadline, replacement_starts: start, now, .. } = self;
        match self.postponed_until {
            Some(until) => write!(f, "Node {node} missed its expiry at {deadline}, which is put off until {until}.")?,
            None if deadline <= now => write!(f, "Node {node} expired at {deadline}.")?,
            None => write!(f, "Node {node} expires at {deadline}.")?,
        }
        let verb = if start <= now { "has been due since" } else { "starts at" };
        writeln!(f, " Its replacement {verb} {start:.0}.")?;
        match self.firm_deadline {
            Some(end) => writeln!(f, "  past its expiry no budget holds it, and by {end} nothing does"),
            None => writeln!(f, "  past its expiry no budget holds it, but it stays until its pods have a place"),
        }
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Node {} is unhealthy: {}.", self.node, self.detail)?;
        match (self.repaired_at, self.is_legacy) {
            (None, _) => Ok(()),
            _ if self.reboots => writeln!(f, "  repair drains and reboots it, and replaces it only if that fails"),
            (Some(_), true) => writeln!(f, "  repair deletes it at once, with no replacement first and no drain"),
            (Some(_), false) => writeln!(f, "  repair launches any replacement first, and then drains it"),
        }
    }
}
