//! When a node expires, and whether it is repaired.

use std::fmt;

use dovetail_model::{Machine, Name, Timestamp};
use dovetail_planner::diagnose;
use serde::Serialize;

use super::ExplainContext;
use crate::plan::report::machine_name;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Expiry {
    node: Name,
    pub(super) deadline: Timestamp,
    replacement_starts: Timestamp,
    postponed_until: Option<Timestamp>,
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
}

impl Expiry {
    pub(super) fn of(
        context @ &ExplainContext { cluster, now, .. }: &ExplainContext<'_>,
        machine: &Machine<'_>,
    ) -> Option<Self> {
        let dovetail_planner::Expiry { deadline, replacement_starts, postponed_until } =
            context.claim_forecast(machine)?.expiry?;
        Some(Self { node: machine_name(cluster, &machine.id()), deadline, replacement_starts, postponed_until, now })
    }
}

impl Repair {
    pub(super) fn of(
        &ExplainContext { cluster, gates, .. }: &ExplainContext<'_>,
        machine: &Machine<'_>,
    ) -> Option<Self> {
        let policies = machine.claim.filter(|_| !machine.is_deleting())?.spec.class.provider.repair_policies();
        let diagnosis = diagnose(cluster, machine, policies, gates.node_repair)?;
        Some(Self {
            node: machine_name(cluster, &machine.id()),
            condition: diagnosis.condition.kind.clone(),
            repaired_at: diagnosis.repair.as_ref().ok().copied(),
            detail: diagnosis.to_string(),
        })
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { node, deadline, replacement_starts: start, now, .. } = self;
        match self.postponed_until {
            Some(until) => write!(f, "Node {node} missed its expiry at {deadline}, which is put off until {until}.")?,
            None if deadline <= now => write!(f, "Node {node} expired at {deadline}.")?,
            None => write!(f, "Node {node} expires at {deadline}, whatever holds it.")?,
        }
        let verb = if start <= now { "has been due since" } else { "starts at" };
        writeln!(f, " Its replacement {verb} {start:.0}.")
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Node {} is unhealthy: {}.", self.node, self.detail)
    }
}
