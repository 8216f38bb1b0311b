//! What a provider found when it looked a class up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{Finding, Name, Requirement, Stamp};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Lookup {
    /// The class refers to nothing, so its spec alone says whether it is ready.
    #[default]
    NotNeeded,
    Awaited,
    Done(Arc<ClassReading>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClassReading {
    /// Of the spec that was looked up.
    pub generation: i64,
    /// The conditions but `Ready`.
    pub findings: Vec<Finding>,
    /// What `Ready` is whatever the findings say, since the lookup gave nothing to launch with.
    pub failure: Option<Finding>,
    /// The status without its conditions, as a JSON object with sorted keys. `None` leaves it as it is.
    pub fields: Option<String>,
    pub outline: Option<Outline>,
}

/// What a machine that was launched now would be. One that differs has drifted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Outline {
    pub stamp: Stamp,
    /// As the status will have it.
    pub blueprint: Blueprint,
    /// Its ID, which the status has no field for.
    pub placement_group: Option<Name>,
}

/// What a class's selectors match, by ID.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Blueprint {
    /// A type boots the first that fits it.
    pub images: Vec<BootImage>,
    /// Each with its zone.
    pub subnets: BTreeMap<Name, Name>,
    pub security_groups: BTreeSet<Name>,
    pub reservations: BTreeSet<Name>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BootImage {
    pub id: Name,
    pub requirements: Vec<Requirement>,
}

impl Finding {
    /// The reason of a finding that holds, though the cloud's answer had a gap. What is missing is not taken as gone.
    pub const INCOMPLETE: &str = "Incomplete";
}

impl ClassReading {
    pub const READY: &str = "Ready";

    /// The `Ready` condition. Its message repeats the causes, since pools and pods quote it.
    pub fn readiness(&self) -> Finding {
        let verdicts = [(Some(false), "UnhealthyDependents"), (None, "ReconcilingDependents")];
        let unready = verdicts.into_iter().find_map(|(status, reason)| {
            let causes: Vec<_> = self.findings.iter().filter(|each| each.status == status).map(cause).collect();
            let message = causes.join("; ");
            (!causes.is_empty()).then(|| Finding { kind: Self::READY.into(), status, reason: reason.into(), message })
        });
        unready.or_else(|| self.failure.clone()).unwrap_or_else(|| Finding::holds(Self::READY))
    }
}

fn cause(Finding { kind, reason, message, .. }: &Finding) -> String {
    format!("{kind}: {}", if message.is_empty() { reason.as_str() } else { message })
}
