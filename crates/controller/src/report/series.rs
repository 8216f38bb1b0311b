//! Families of series that can be dropped again.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::atomic::AtomicU64;

use dovetail_model::keys;
use prometheus_client::encoding::EncodeMetric;
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

pub(super) type Gauge = prometheus_client::metrics::gauge::Gauge<f64, AtomicU64>;
pub(super) type LabelSet = Vec<(&'static str, String)>;

pub(super) const POOL_LABEL: &str = "nodepool";

/// The buckets are Karpenter's, so that a dashboard's quantiles keep their meaning.
const DURATION_BUCKETS: [f64; 45] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5,
    1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0, 120.0,
    150.0, 300.0, 450.0, 600.0,
];

pub(super) fn durations() -> Histogram {
    Histogram::new(DURATION_BUCKETS)
}

pub(super) fn label_set(labels: &[(&'static str, &str)]) -> LabelSet {
    labels.iter().map(|(key, value)| (*key, (*value).to_owned())).collect()
}

pub(super) fn family<M>(registry: &mut Registry, name: &str, help: &str, new: fn() -> M) -> Family<LabelSet, M>
where
    M: EncodeMetric + TypedMetric + Debug + Send + Sync + 'static,
{
    let family = Family::new_with_constructor(new);
    registry.register(name, help, family.clone());
    family
}

pub(super) fn counters(registry: &mut Registry, name: &str, help: &str) -> Series<Counter> {
    Series::new(family(registry, name, help, Counter::default))
}

pub(super) fn gauges(registry: &mut Registry, name: &str, help: &str) -> Series<Gauge> {
    Series::new(family(registry, name, help, Gauge::default))
}

pub(super) fn timings(registry: &mut Registry, name: &str, help: &str) -> Series<Histogram> {
    Series::new(family(registry, name, help, durations))
}

pub(super) fn single<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

pub(super) fn gauge(registry: &mut Registry, name: &str, help: &str) -> Gauge {
    single(registry, name, help, Gauge::default())
}

/// A resource's name, as Karpenter's metrics spell it.
pub(super) fn resource_type(resource: &str) -> String {
    resource.to_lowercase().replace('-', "_")
}

/// A quantity in cores, bytes or units.
pub(super) fn in_units(resource: &str, amount: i64) -> f64 {
    amount as f64 / if resource == keys::CPU { 1000.0 } else { 1.0 }
}

/// A family of gauges that remembers its label sets, so that they can be dropped.
pub(super) struct Series<M> {
    family: Family<LabelSet, M>,
    members: BTreeSet<LabelSet>,
}

impl<M: Clone> Series<M> {
    pub(super) fn new(family: Family<LabelSet, M>) -> Self {
        Self { family, members: BTreeSet::new() }
    }

    pub(super) fn with(&mut self, labels: &[(&'static str, &str)]) -> M {
        let labels = label_set(labels);
        let metric = self.family.get_or_create_owned(&labels);
        self.members.insert(labels);
        metric
    }

    pub(super) fn keep_pools(&mut self, pools: &BTreeSet<&str>) {
        self.retain(|labels| {
            let mut named = labels.iter().filter(|(key, _)| [POOL_LABEL, super::conditions::POOL_LABEL].contains(key));
            named.all(|(_, pool)| pool.is_empty() || pools.contains(&**pool))
        });
    }

    fn retain(&mut self, keep: impl Fn(&LabelSet) -> bool) {
        for labels in self.members.extract_if(.., |labels| !keep(labels)) {
            self.family.remove(&labels);
        }
    }
}

impl Series<Gauge> {
    /// Sets these series and drops all others, with no moment at which a scrape would find none.
    pub(super) fn replace(&mut self, values: impl IntoIterator<Item = (LabelSet, f64)>) {
        let mut current = BTreeSet::new();
        for (labels, value) in values {
            self.family.get_or_create(&labels).set(value);
            current.insert(labels);
        }
        self.retain(|labels| current.contains(labels));
        self.members = current;
    }
}
