//! What `/metrics` shows. This file has the metrics of the controller itself, and passes on what the others need.

mod disruption;
mod lifecycle;
mod pods;
mod pools;

use std::collections::BTreeSet;
use std::time::Duration;

use dovetail_cloud::ClassKind;
use dovetail_model::{Change, Cluster, Kind, Timestamp};
use dovetail_reconciler::{Decision, DecisionKind};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::conditions::{Naming, Transitions};
use super::money::{BillGauges, Money, costs_by_pool};
use super::objects::Objects;
use super::reboots::Reboots;
use super::series::{Gauge, Series, counters, gauge, gauges, single, timings};
use super::summary::Summary;
use disruption::DisruptionMetrics;
use lifecycle::LifecycleMetrics;
use pods::PodMetrics;
use pools::PoolGauges;

pub(crate) struct Metrics {
    lifecycle: LifecycleMetrics,
    disruption: DisruptionMetrics,
    reboots: Reboots,
    pods: PodMetrics,
    pools: PoolGauges,
    money: Money,
    bill: BillGauges,
    /// `None` if single objects are not observed.
    observers: Option<(Objects, Transitions)>,

    steps: Counter,
    step_time: Histogram,
    /// The same times, in buckets that are fine enough for them.
    fine_step_time: Histogram,
    scheduling: Series<Histogram>,
    synced: Gauge,
    unsynced_time: Gauge,
    node_count: Gauge,
    unreadable: Gauge,
    failed_writes: Series<Counter>,
    dropped_events: Counter,
}

impl Metrics {
    /// The registry adds `_total` to the names of counters.
    pub(crate) fn new(r: &mut Registry, class: ClassKind, observes_objects: bool) -> Self {
        let arch = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let build = [("version", env!("CARGO_PKG_VERSION")), ("goversion", ""), ("goarch", arch), ("commit", "")];
        gauges(r, "karpenter_build_info", "Always 1, labelled with the build").with(&build).set(1.0);
        let observers = observes_objects.then(|| {
            let naming = Naming::new(class);
            (Objects::new(naming.clone()), Transitions::new(r, naming))
        });
        let planner = ("controller", "planner");
        let from_100_microseconds = Histogram::new(exponential_buckets(1e-4, 2.0, 18));
        Self {
            lifecycle: LifecycleMetrics::new(r),
            disruption: DisruptionMetrics::new(r),
            reboots: Reboots::new(r),
            pods: PodMetrics::new(r),
            pools: PoolGauges::new(r),
            money: Money::new(r),
            bill: BillGauges::new(r),
            observers,
            steps: counters(r, "controller_runtime_reconcile", "Steps run").with(&[planner, ("result", "success")]),
            step_time: timings(r, "controller_runtime_reconcile_time_seconds", "Time of one step").with(&[planner]),
            fine_step_time: single(r, "dovetail_decision_duration_seconds", "Time of one step", from_100_microseconds),
            scheduling: timings(r, "karpenter_scheduler_scheduling_duration_seconds", "Time to plan a batch of pods"),
            synced: gauge(r, "karpenter_cluster_state_synced", "1 while every watch is connected"),
            unsynced_time: gauge(r, "karpenter_cluster_state_unsynced_time_seconds", "How long a watch has been down"),
            node_count: gauge(r, "karpenter_cluster_state_node_count", "Machines, booting and unmanaged ones included"),
            unreadable: gauge(r, "dovetail_unreadable_objects", "Objects that cannot be read in full"),
            failed_writes: counters(r, "dovetail_failed_writes", "Calls to the API server or the cloud that failed"),
            dropped_events: single(r, "dovetail_dropped_events", "Events over the rate limit", Counter::default()),
        }
    }

    pub(crate) fn summaries(&self) -> Vec<Summary> {
        vec![self.lifecycle.node_termination.clone(), self.pods.startup.clone()]
    }

    /// The series of single objects. Writing them out holds no lock.
    pub(crate) fn of_objects(&self) -> Registry {
        let mut registry = Registry::default();
        self.observers.iter().for_each(|(objects, _)| registry.register_collector(Box::new(objects.clone())));
        registry
    }

    pub(super) fn count(&mut self, decision: &Decision, cluster: &Cluster) {
        self.lifecycle.count(decision, cluster);
        self.disruption.count(decision, cluster);
        self.pods.count(&decision.what);
        match &decision.what {
            DecisionKind::Searched { savings, .. } => self.money.show_savings(savings),
            DecisionKind::WriteFailed { action, .. } => drop(self.failed_writes.with(&[("action", action)]).inc()),
            _ => {}
        }
    }

    pub(super) fn count_dropped_event(&self) {
        self.dropped_events.inc();
    }

    pub(crate) fn time_step(&mut self, took: Duration, decisions: &[Decision]) {
        self.fine_step_time.observe(took.as_secs_f64());
        self.step_time.observe(took.as_secs_f64());
        self.steps.inc();
        if decisions.iter().any(|decision| matches!(decision.what, DecisionKind::Planned { .. })) {
            self.scheduling.with(&[("controller", "provisioner")]).observe(took.as_secs_f64());
        }
    }

    pub(crate) fn time_search(&mut self, took: Duration) {
        self.disruption.time_search(took);
    }

    pub(crate) fn start(&mut self, cluster: &Cluster) {
        self.pods.start(cluster);
        if let Some((_, transitions)) = &mut self.observers {
            transitions.start(cluster);
        }
    }

    pub(crate) fn see(&mut self, cluster: &Cluster, change: &Change, now: Timestamp) {
        let transitions = self.observers.as_mut().map(|(_, transitions)| transitions);
        match (change, transitions) {
            (Change::Pod { id, .. }, _) => self.pods.see(id, cluster.pods().get(id).map(|pod| &**pod), now),
            (Change::Node { name, previous }, Some(transitions)) => {
                let versions = [previous.as_deref(), cluster.nodes().get(name)];
                let [before, after] = versions.map(|node| node.map(|node| (&node.meta, &node.conditions)));
                transitions.see(Kind::Node, before, after, now);
            }
            (Change::Claim { name, previous }, transitions) => {
                let versions = [previous.as_deref(), cluster.claims().get(name)];
                self.reboots.see(name, versions[0], versions[1], now);
                let [before, after] = versions.map(|claim| claim.map(|claim| (&claim.meta, &claim.status.conditions)));
                transitions.into_iter().for_each(|it| it.see(Kind::NodeClaim, before, after, now));
                if let [Some(claim), None] = versions {
                    self.lifecycle.see_gone(claim, now);
                }
            }
            (Change::Other(object), Some(transitions)) if matches!(object.kind, Kind::NodePool | Kind::NodeClass) => {
                transitions.see_pool_or_class(cluster, object.kind, &object.id.name, now);
            }
            _ => {}
        }
    }

    /// `None` while every watch is connected.
    pub(crate) fn set_unsynced_time(&self, time: Option<Duration>) {
        self.synced.set(if time.is_none() { 1.0 } else { 0.0 });
        self.unsynced_time.set(time.unwrap_or_default().as_secs_f64());
    }

    /// Sets the gauges, and drops the series of pools that are gone.
    pub(crate) fn measure(&mut self, cluster: &Cluster) {
        let now = Timestamp::now();
        self.node_count.set(cluster.machines().count() as f64);
        self.unreadable.set(cluster.problems.len() as f64);
        self.pods.measure(cluster, now);
        self.pools.measure(cluster, now);
        self.bill.show(&cluster.bill(now));
        let costs = costs_by_pool(cluster);
        self.money.show_costs(costs.iter().map(|(pool, cost)| (*pool, *cost)));

        let pools: BTreeSet<_> = costs.into_keys().collect();
        self.lifecycle.keep_pools(&pools);
        self.disruption.keep_pools(&pools);
        if let Some((objects, transitions)) = &mut self.observers {
            objects.show(cluster);
            transitions.keep_pools(&pools);
        }
    }
}
