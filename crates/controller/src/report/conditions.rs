//! The `operator_*` metrics: how conditions change, and how long deletions take.

use std::collections::{BTreeMap, BTreeSet};

use dovetail_cloud::ClassKind;
use dovetail_model::{Cluster, Conditions, Kind, LabelSource, Meta, Name, Timestamp, keys};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::series::{Series, counters, family};

pub(super) const KINDS: [Kind; 4] = [Kind::NodeClaim, Kind::Node, Kind::NodePool, Kind::NodeClass];
pub(super) const POOL_LABEL: &str = "karpenter_sh_nodepool";

pub(crate) type Subject<'a> = (&'a Meta, &'a Conditions);

/// How the series of each kind are named and labelled.
#[derive(Debug, Clone)]
pub(super) struct Naming {
    class_kind: String,
    class_key: String,
    class_label: &'static str,
    /// The prefixes of the provider's labels that a node's series repeat.
    pub(super) node_labels: &'static [&'static str],
}

impl Naming {
    pub(super) fn new(class: ClassKind) -> Self {
        let class_kind = class.kind.to_lowercase();
        let class_key = format!("{}/{class_kind}", class.group);
        let node_labels = class.provider.labels().in_metrics;
        // These are made once for each process.
        Self { class_label: class_key.replace(['.', '/'], "_").leak(), class_kind, class_key, node_labels }
    }

    pub(super) fn metric(&self, kind: Kind, name: &str) -> String {
        let kind = if kind == Kind::NodeClass { self.class_kind.clone() } else { format!("{kind:?}").to_lowercase() };
        format!("operator_{kind}_{name}")
    }

    pub(super) fn labels<'a>(&self, kind: Kind, meta: &'a Meta) -> Vec<(&'static str, &'a str)> {
        let keys = [
            (self.class_label, self.class_key.as_str()),
            (POOL_LABEL, keys::NODE_POOL),
            ("karpenter_sh_initialized", keys::INITIALIZED),
        ];
        let count = match kind {
            Kind::Node => 3,
            Kind::NodeClaim => 2,
            _ => 0,
        };
        keys[..count].iter().map(|(label, key)| (*label, meta.labels.label(key).unwrap_or_default())).collect()
    }
}

pub(super) fn subjects(cluster: &Cluster, kind: Kind) -> Box<dyn Iterator<Item = Subject<'_>> + '_> {
    match kind {
        Kind::NodeClaim => Box::new(cluster.claims().values().map(|it| (&it.meta, &it.status.conditions))),
        Kind::Node => Box::new(cluster.nodes().values().map(|it| (&it.meta, &it.conditions))),
        Kind::NodePool => Box::new(cluster.pools.values().map(|it| (&it.meta, &it.status.conditions))),
        _ => Box::new(cluster.classes.values().map(|it| (&it.meta, &it.conditions))),
    }
}

pub(super) fn status_text(status: Option<bool>) -> &'static str {
    status.map_or("Unknown", |status| if status { "True" } else { "False" })
}

pub(super) fn seconds_since(time: Timestamp, now: Timestamp) -> f64 {
    now.duration_since(time).as_secs_f64().max(0.0)
}

pub(crate) struct Transitions {
    naming: Naming,
    by_kind: BTreeMap<Kind, OfKind>,
    /// Pools and classes as last seen, since their changes come with no earlier version.
    seen: BTreeMap<(Kind, Name), (Meta, Conditions)>,
}

struct OfKind {
    count: Series<Counter>,
    duration: Series<Histogram>,
    termination: Series<Histogram>,
}

impl Transitions {
    pub(super) fn new(registry: &mut Registry, naming: Naming) -> Self {
        let mut of_kind = |kind| {
            let mut timings = |name, help| {
                let buckets = || Histogram::new(exponential_buckets(0.5, 2.0, 15));
                Series::new(family(registry, &naming.metric(kind, name), help, buckets))
            };
            OfKind {
                duration: timings("status_condition_transition_seconds", "How long a condition had its last status"),
                termination: timings("termination_duration_seconds", "Time to delete an object"),
                count: counters(registry, &naming.metric(kind, "status_condition_transitions"), "Changes of status"),
            }
        };
        Self { by_kind: KINDS.map(|kind| (kind, of_kind(kind))).into(), naming, seen: BTreeMap::new() }
    }

    pub(crate) fn see(&mut self, kind: Kind, before: Option<Subject<'_>>, after: Option<Subject<'_>>, now: Timestamp) {
        let Some(series) = self.by_kind.get_mut(&kind) else { return };
        let Some((meta, conditions)) = after else {
            if let Some((meta, deleted)) = before.and_then(|(meta, _)| Some((meta, meta.deleting?))) {
                series.termination.with(&self.naming.labels(kind, meta)).observe(seconds_since(deleted, now));
            }
            return;
        };
        for condition in &conditions.0 {
            let earlier = before.and_then(|(_, conditions)| conditions.get(&condition.kind));
            if earlier.and_then(|earlier| earlier.status) == condition.status {
                continue;
            }
            let labels = |status| {
                [self.naming.labels(kind, meta), vec![("type", &*condition.kind), ("status", status_text(status))]]
                    .concat()
            };
            series.count.with(&[labels(condition.status), vec![("reason", &*condition.reason)]].concat()).inc();
            if let Some(earlier) = earlier {
                series.duration.with(&labels(earlier.status)).observe(seconds_since(earlier.since, condition.since));
            }
        }
    }

    pub(crate) fn see_pool_or_class(&mut self, cluster: &Cluster, kind: Kind, name: &Name, now: Timestamp) {
        let after = subjects(cluster, kind).find(|(meta, _)| meta.name == *name);
        let before = match after {
            Some((meta, conditions)) => self.seen.insert((kind, name.clone()), (meta.clone(), conditions.clone())),
            None => self.seen.remove(&(kind, name.clone())),
        };
        self.see(kind, before.as_ref().map(|(meta, conditions)| (meta, conditions)), after, now);
    }

    /// The conditions that exist when this replica begins to lead are not counted as changes.
    pub(crate) fn start(&mut self, cluster: &Cluster) {
        for kind in [Kind::NodePool, Kind::NodeClass] {
            let entry =
                |(meta, conditions): Subject<'_>| ((kind, meta.name.clone()), (meta.clone(), conditions.clone()));
            self.seen.extend(subjects(cluster, kind).map(entry));
        }
    }

    pub(super) fn keep_pools(&mut self, pools: &BTreeSet<&str>) {
        for series in self.by_kind.values_mut() {
            series.count.keep_pools(pools);
            series.duration.keep_pools(pools);
            series.termination.keep_pools(pools);
        }
    }
}
