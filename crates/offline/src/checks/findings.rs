//! What a check found.

use std::fmt::Display;

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    /// Dovetail would not start, would launch no working node, or would replace nodes that should stay.
    Failed,
    Warning,
    /// The check could not be made.
    Unknown,
    Passed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Topic {
    Version,
    Setting,
    Kind,
    Permission,
    Hash,
    Aws,
    UserData,
    Drift,
    Object,
    Iam,
    Queue,
    NodeAccess,
    Subnet,
    SecurityGroup,
    Quota,
    Launch,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub topic: Topic,
    pub subject: String,
    pub detail: String,
    /// What to do about it. It is empty if there is nothing to do.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remedy: String,
}

#[derive(Debug, Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    pub fn fail(&mut self, topic: Topic, subject: impl Display, detail: impl Display, remedy: impl Display) {
        self.add(Severity::Failed, topic, subject, detail, remedy);
    }

    pub fn warn(&mut self, topic: Topic, subject: impl Display, detail: impl Display, remedy: impl Display) {
        self.add(Severity::Warning, topic, subject, detail, remedy);
    }

    pub fn unknown(&mut self, topic: Topic, subject: impl Display, detail: impl Display, remedy: impl Display) {
        self.add(Severity::Unknown, topic, subject, detail, remedy);
    }

    pub fn pass(&mut self, topic: Topic, subject: impl Display, detail: impl Display) {
        self.add(Severity::Passed, topic, subject, detail, "");
    }

    pub fn add(
        &mut self,
        severity: Severity,
        topic: Topic,
        subject: impl Display,
        detail: impl Display,
        remedy: impl Display,
    ) {
        let [subject, detail, remedy] = [subject.to_string(), detail.to_string(), remedy.to_string()];
        self.0.push(Finding { severity, topic, subject, detail, remedy });
    }

    /// Runs the check, and adds a finding that it passed unless it added any.
    pub fn or_pass(
        &mut self,
        topic: Topic,
        subject: impl Display,
        detail: impl Display,
        check: impl FnOnce(&mut Self),
    ) {
        let before = self.0.len();
        check(self);
        if self.0.len() == before {
            self.pass(topic, subject, detail);
        }
    }

    /// The most severe come first.
    pub fn into_sorted(mut self) -> Vec<Finding> {
        self.0.sort_by_key(|finding| finding.severity);
        self.0
    }
}
