//! Turns the planner's notices into log lines, events and metrics.

mod events;
mod metrics;
mod repeats;
mod series;

use std::time::Instant;

use dovetail_cloud::ClassKind;
use dovetail_planner::{Notice, Severity, What};

pub(crate) use events::Events;
pub(crate) use metrics::{CloudMetrics, Metrics};
use repeats::Repeats;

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

    /// Every notice is counted, but one that repeats is told only now and then.
    pub(crate) fn tell(&mut self, notice: &Notice) {
        self.metrics.count(notice);
        let message = notice.what.to_string();
        match notice.what {
            What::Planned { .. } => return tracing::info!("{message}"),
            What::Searched { .. } => return tracing::debug!("{message}"),
            _ => {}
        }
        let Some(occurrence) = self.repeats.admit((&notice.object, &notice.uid, &message), Instant::now()) else {
            return;
        };
        let resource = Resource::of(notice.object.kind, self.class_kind);
        let object = Some(&notice.object.id).filter(|id| !id.name.is_empty()).map(tracing::field::display);
        let (kind, reason) = (object.is_some().then_some(resource.kind_name), notice.what.event_reason());
        match (notice.what.severity(), notice.pod()) {
            (Severity::Warning, _) => tracing::warn!(kind, object, reason, "{message}"),
            // There are as many of these as there are pods.
            (Severity::Normal, Some(_)) => tracing::debug!(kind, object, reason, "{message}"),
            (Severity::Normal, None) => tracing::info!(kind, object, reason, "{message}"),
        }
        if !self.events.publish(resource, notice, message, occurrence) {
            self.metrics.count_dropped_event();
        }
    }
}
