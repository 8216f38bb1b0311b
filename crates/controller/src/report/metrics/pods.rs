//! The metrics of pods that wait, start or are evicted.

use std::collections::BTreeSet;
use std::time::Instant;

use dovetail_model::{Cause, Cluster, ObjectId, Phase, Pod, Timestamp};
use dovetail_reconciler::DecisionKind;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

use crate::report::conditions::seconds_since;
use crate::report::series::{Gauge, Series, counters, gauge, gauges};
use crate::report::summary::Summary;

pub(super) struct PodMetrics {
    pending: Gauge,
    queue_depth: Series<Gauge>,
    pub(super) startup: Summary,
    /// The pods that have been seen pending, and not yet Ready.
    starting: BTreeSet<ObjectId>,
    steering_misses: Series<Counter>,
    evictions: Series<Counter>,
    oldest_reparenting: Gauge,
}

impl PodMetrics {
    pub(super) fn new(r: &mut Registry) -> Self {
        Self {
            pending: gauge(r, "dovetail_pending_pods", "Pods for which kube-scheduler has found no node"),
            queue_depth: gauges(r, "karpenter_scheduler_queue_depth", "Pending pods that no claim is planned for"),
            startup: Summary::new("karpenter_pods_startup_duration_seconds", "Time until a pod is Ready"),
            starting: BTreeSet::new(),
            steering_misses: counters(r, "dovetail_steering_misses", "Pods that did not reach their node as planned"),
            evictions: counters(r, "dovetail_evictions", "Pods evicted or deleted, by why their node goes"),
            oldest_reparenting: gauge(
                r,
                "dovetail_reparented_pod_oldest_seconds",
                "The longest that a pod has been reparented",
            ),
        }
    }

    pub(super) fn count(&mut self, what: &DecisionKind) {
        match what {
            DecisionKind::Evicted(why) => {
                self.evictions.with(&[("reason", why.map_or("deleted", Cause::as_str))]).inc();
            }
            DecisionKind::DeletedAtDeadline { .. } => drop(self.evictions.with(&[("reason", "deadline")]).inc()),
            DecisionKind::GateExpired { waiting } => self.count_misses("gate_expired", *waiting),
            DecisionKind::RoomTaken { pods } => self.count_misses("room_taken", *pods),
            DecisionKind::TicketRefused(_) => self.count_misses("ticket_refused", 1),
            DecisionKind::DidNotBind { .. } => self.count_misses("did_not_bind", 1),
            _ => {}
        }
    }

    fn count_misses(&mut self, cause: &str, pods: usize) {
        self.steering_misses.with(&[("cause", cause)]).inc_by(pods as u64);
    }

    pub(super) fn start(&mut self, cluster: &Cluster) {
        self.starting.extend(cluster.pods().values().filter(|it| it.phase == Phase::Pending).map(|it| it.id.clone()));
    }

    /// Times a pod that was seen pending, up to when it is first ready. `pod` is `None` once it is gone.
    pub(super) fn see(&mut self, id: &ObjectId, pod: Option<&Pod>, now: Timestamp) {
        match pod {
            Some(pod) if pod.phase == Phase::Pending => drop(self.starting.insert(id.clone())),
            Some(pod) if pod.ready => {
                if self.starting.remove(id) {
                    self.startup.observe(None, seconds_since(pod.created, now), Instant::now());
                }
            }
            Some(pod) if pod.phase == Phase::Running => {}
            _ => drop(self.starting.remove(id)),
        }
    }

    pub(super) fn measure(&mut self, cluster: &Cluster, now: Timestamp) {
        let pending = cluster.unbound_pods().filter(|pod| cluster.is_provisionable(pod)).count();
        let planned = cluster.machines().filter_map(|it| it.planning_claim()).flat_map(|it| cluster.planned_pods(it));
        let unplanned = pending.saturating_sub(planned.filter(|pod| cluster.is_provisionable(pod)).count());
        self.pending.set(pending as f64);
        self.queue_depth.with(&[("controller", "provisioner"), ("scheduling_id", "")]).set(unplanned as f64);
        let oldest = cluster.reparented_pods().filter_map(|pod| Some(pod.reparented.as_ref()?.since)).min();
        self.oldest_reparenting.set(oldest.map_or(0.0, |since| seconds_since(since, now)));
    }
}
