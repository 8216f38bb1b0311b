//! Karpenter's metrics of interruptions.

use dovetail_model::InterruptionKind;
use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::messages::Notice;

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Debug)]
pub(crate) struct Metrics {
    received: Counters,
    deleted: Counter,
    queue_seconds: Histogram,
    unhealthy: Counters,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            received: Counters::default(),
            deleted: Counter::default(),
            queue_seconds: Histogram::new(exponential_buckets(0.05, 2.0, 14)),
            unhealthy: Counters::default(),
        }
    }
}

impl Metrics {
    pub(crate) fn register(&self, registry: &mut Registry) {
        let registry = registry.sub_registry_with_prefix("karpenter_interruption");
        registry.register("received_messages", "Messages read from the queue", self.received.clone());
        registry.register("deleted_messages", "Messages deleted from the queue", self.deleted.clone());
        let waited = "Time from an event until its message was read";
        registry.register("message_queue_duration_seconds", waited, self.queue_seconds.clone());
        let unhealthy = "Instances found with a failed status check or a scheduled event";
        registry.register("instance_status_unhealthy", unhealthy, self.unhealthy.clone());
    }

    pub(super) fn received(&self, notice: &Notice, now: Timestamp) {
        let kind = match notice.interruptions.first().map(|interruption| interruption.kind) {
            Some(InterruptionKind::SpotInterrupted) => "spot_interrupted",
            Some(InterruptionKind::RebalanceRecommended) => "rebalance_recommendation",
            Some(InterruptionKind::Stopping) => "instance_stopped",
            Some(InterruptionKind::Terminating) => "instance_terminated",
            Some(InterruptionKind::ReservationInterrupted) => "capacity_reservation_interrupted",
            Some(InterruptionKind::ScheduledChange) => "scheduled_change",
            _ => "no_op",
        };
        self.received.get_or_create(&[("message_type", kind)]).inc();
        if let Some(sent) = notice.sent {
            self.queue_seconds.observe(now.duration_since(sent).as_secs_f64().max(0.0));
        }
    }

    pub(super) fn deleted(&self) {
        self.deleted.inc();
    }

    pub(super) fn unhealthy(&self, category: &'static str) {
        self.unhealthy.get_or_create(&[("category", category)]).inc();
    }
}
