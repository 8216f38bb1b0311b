//! What a provider found when it looked a class up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{ClassHash, Name, ProviderCondition, Requirement};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Lookup {
    /// The class refers to nothing, so its spec alone says whether it is ready.
    #[default]
    NotNeeded,
    Awaited,
    Done(Arc<ResolvedClass>),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ResolvedClass {
    /// The generation of the spec that was looked up.
    pub generation: i64,
    /// The conditions other than `Ready`.
    pub findings: Vec<ProviderCondition>,
    /// The `Ready` condition if the lookup gave nothing to launch with, even though the other conditions hold.
    pub failure: Option<ProviderCondition>,
    /// The status without its conditions, as a JSON object with sorted keys. `None` leaves it as it is.
    pub fields: Option<String>,
    pub launch_spec: Option<LaunchSpec>,
}

/// What a machine would get if it were launched now. One that differs has drifted.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LaunchSpec {
    pub class_hash: ClassHash,
    /// What the selectors match, as the status will list it.
    pub selected: ResolvedSelectors,
    /// The ID of the placement group, which the status has no field for.
    pub placement_group: Option<Name>,
}

/// What a class's selectors match, by ID.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ResolvedSelectors {
    /// A type boots the first that fits it.
    pub images: Vec<BootImage>,
    /// The zone of each subnet.
    pub subnets: BTreeMap<Name, Name>,
    pub security_groups: BTreeSet<Name>,
    pub reservations: BTreeSet<Name>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BootImage {
    pub id: Name,
    pub requirements: Vec<Requirement>,
}

impl ProviderCondition {
    /// The reason of a condition that holds although the cloud's answer was incomplete. Nothing drifts for what is
    /// missing.
    pub const INCOMPLETE: &str = "Incomplete";
}

impl ResolvedClass {
    pub const READY: &str = "Ready";

    /// The `Ready` condition. Its message repeats the causes, since pools and pods quote it.
    pub fn readiness(&self) -> ProviderCondition {
        let verdicts = [(Some(false), "UnhealthyDependents"), (None, "ReconcilingDependents")];
        let unready = verdicts.into_iter().find_map(|(status, reason)| {
            let causes: Vec<_> = self.findings.iter().filter(|each| each.status == status).map(cause).collect();
            let message = causes.join("; ");
            (!causes.is_empty()).then(|| ProviderCondition {
                kind: Self::READY.into(),
                status,
                reason: reason.into(),
                message,
            })
        });
        unready.or_else(|| self.failure.clone()).unwrap_or_else(|| ProviderCondition::holds(Self::READY))
    }
}

fn cause(ProviderCondition { kind, reason, message, .. }: &ProviderCondition) -> String {
    format!("{kind}: {}", if message.is_empty() { reason.as_str() } else { message })
}
