//! Request metrics, under the names and labels that Karpenter's dashboards query.

use std::time::Duration;

use dovetail_aws::api::Action;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets, linear_buckets};
use prometheus_client::registry::Registry;

type RequestLabels = [(&'static str, String); 3];
type BatchLabels = [(&'static str, &'static str); 1];

/// Clones share their series.
#[derive(Clone)]
pub(crate) struct Metrics {
    requests: Family<RequestLabels, Counter>,
    request_times: Family<RequestLabels, Histogram>,
    retries: Family<RequestLabels, Histogram>,
    attempts: Family<RequestLabels, Counter>,
    attempt_times: Family<RequestLabels, Histogram>,
    batch_sizes: Family<BatchLabels, Histogram>,
    batch_times: Family<BatchLabels, Histogram>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let times: fn() -> Histogram = || Histogram::new(exponential_buckets(0.01, 2.0, 13));
        let retries: fn() -> Histogram = || Histogram::new(linear_buckets(0.0, 1.0, 8));
        let sizes: fn() -> Histogram = || Histogram::new([1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0]);
        Self {
            requests: Family::default(),
            request_times: Family::new_with_constructor(times),
            retries: Family::new_with_constructor(retries),
            attempts: Family::default(),
            attempt_times: Family::new_with_constructor(times),
            batch_sizes: Family::new_with_constructor(sizes),
            batch_times: Family::new_with_constructor(times),
        }
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        let Self { requests, request_times, retries, attempts, attempt_times, batch_sizes, batch_times } = self.clone();
        registry.register("aws_sdk_go_request", "Requests to AWS", requests);
        registry.register("aws_sdk_go_request_duration_seconds", "Time of a request, waits included", request_times);
        registry.register("aws_sdk_go_request_retry_count", "Retries of a request", retries);
        registry.register("aws_sdk_go_request_attempt", "HTTP attempts of requests to AWS", attempts);
        registry.register("aws_sdk_go_request_attempt_duration_seconds", "Time of an HTTP attempt", attempt_times);
        registry.register("karpenter_cloudprovider_batcher_batch_size", "Calls in a batch", batch_sizes);
        registry.register("karpenter_cloudprovider_batcher_batch_time_seconds", "Time to gather a batch", batch_times);
    }

    pub(crate) fn record_attempt(&self, action: Action, status: u16, took: Duration) {
        let labels = labels(action, status);
        self.attempts.get_or_create(&labels).inc();
        self.attempt_times.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub(crate) fn record_request(&self, action: Action, status: u16, took: Duration, retries: u32) {
        let labels = labels(action, status);
        self.requests.get_or_create(&labels).inc();
        self.request_times.get_or_create(&labels).observe(took.as_secs_f64());
        self.retries.get_or_create(&labels).observe(retries.into());
    }

    pub(crate) fn record_batch(&self, batcher: &'static str, size: usize, took: Duration) {
        let labels = [("batcher", batcher)];
        self.batch_sizes.get_or_create(&labels).observe(size as f64);
        self.batch_times.get_or_create(&labels).observe(took.as_secs_f64());
    }
}

fn labels(action: Action, status: u16) -> RequestLabels {
    // The SDKs' service IDs.
    let service = match action.service() {
        "pricing" => "Pricing".into(),
        "arc-zonal-shift" => "ARC Zonal Shift".into(),
        initials => initials.to_uppercase(),
    };
    [("service", service), ("action", action.name().into()), ("code", status.to_string())]
}
