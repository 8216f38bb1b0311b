//! What the takeover check found.

use std::fmt::Display;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    Blocks,
    Differs,
    Unchecked,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Topic {
    Setting,
    Kind,
    Permission,
    Hash,
    Aws,
    UserData,
    Drift,
    Object,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub topic: Topic,
    pub subject: String,
    pub detail: String,
}

#[derive(Debug, Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    /// Dovetail would not start, launch nothing, or replace nodes that Karpenter keeps.
    pub fn blocks(&mut self, topic: Topic, subject: impl Display, detail: impl Display) {
        self.add(Severity::Blocks, topic, &subject, &detail);
    }

    pub fn differs(&mut self, topic: Topic, subject: impl Display, detail: impl Display) {
        self.add(Severity::Differs, topic, &subject, &detail);
    }

    pub fn unchecked(&mut self, topic: Topic, subject: impl Display, detail: impl Display) {
        self.add(Severity::Unchecked, topic, &subject, &detail);
    }

    /// The most severe come first.
    pub fn into_sorted(mut self) -> Vec<Finding> {
        self.0.sort_by_key(|finding| finding.severity);
        self.0
    }

    fn add(&mut self, severity: Severity, topic: Topic, subject: &dyn Display, detail: &dyn Display) {
        self.0.push(Finding { severity, topic, subject: subject.to_string(), detail: detail.to_string() });
    }
}
