//! Turns the reconciler's decisions into log lines, events and metrics.

mod cloud;
mod conditions;
mod events;
mod logs;
mod metrics;
mod money;
mod objects;
mod repeats;
mod series;
mod shadow;
mod summary;

use std::time::Instant;

use dovetail_cloud::ClassKind;
use dovetail_reconciler::{Decision, DecisionKind};

pub(crate) use cloud::CloudMetrics;
pub(crate) use events::Events;
pub(crate) use metrics::Metrics;
use repeats::Repeats;
pub(crate) use shadow::ShadowReport;
pub(crate) use summary::Summary;

use crate::api::Resource;

pub(crate) struct Reporter {
    pub(crate) metrics: Metrics,
    events: Events,
    repeats: Repeats,
    class_kind: ClassKind,
}

impl Reporter {
    pub(crate) fn new(metrics: Metrics, events: Events, class_kind: ClassKind) -> Self {
        Self { metrics, events, repeats: Repeats::default(), class_kind }
    }

    /// Every decision is counted, but one that repeats is reported only now and then.
    pub(crate) fn report(&mut self, decision: &Decision) {
        self.metrics.count(decision);
        let message = decision.what.to_string();
        match decision.what {
            DecisionKind::Planned { .. } => return logs::write(decision, "", &message),
            DecisionKind::Searched { .. } => return tracing::debug!("{message}"),
            _ => {}
        }
        let Some(occurrence) = self.repeats.admit((&decision.object, &decision.uid, &message), Instant::now()) else {
            return;
        };
        let resource = Resource::of(decision.object.kind, self.class_kind);
        logs::write(decision, resource.kind_name, &message);
        if !self.events.publish(resource, decision, message, occurrence) {
            self.metrics.count_dropped_event();
        }
    }
}
