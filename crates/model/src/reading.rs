//! What a provider found when it looked a class up.

use std::sync::Arc;

use crate::{Finding, Labels};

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
    pub annotations: Labels,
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
