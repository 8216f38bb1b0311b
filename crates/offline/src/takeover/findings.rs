//! The findings that only a takeover has. Each says all there is to say in its detail.

use std::fmt::Display;

use crate::checks::{Findings, Topic};

impl Findings {
    pub(super) fn blocks(&mut self, topic: Topic, subject: impl Display, detail: impl Display) {
        self.fail(topic, subject, detail, "");
    }

    pub(super) fn differs(&mut self, topic: Topic, subject: impl Display, detail: impl Display) {
        self.warn(topic, subject, detail, "");
    }

    pub(super) fn unchecked(&mut self, topic: Topic, subject: impl Display, detail: impl Display) {
        self.unknown(topic, subject, detail, "");
    }
}
