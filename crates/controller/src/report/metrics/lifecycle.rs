//! The metrics of claims and Nodes that come and go.

use std::collections::BTreeSet;
use std::time::Instant;

use dovetail_model::conditions::INSTANCE_TERMINATING;
use dovetail_model::{Cause, Claim, Cluster, ConsolidationPolicy, Kind, Labels, Timestamp, keys};
use dovetail_reconciler::{Decision, DecisionKind};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::report::conditions::seconds_since;
use crate::report::series::{POOL_LABEL, Series, counters, family};
use crate::report::summary::Summary;

pub(super) struct LifecycleMetrics {
    claims_created: Series<Counter>,
    claims_disrupted: Series<Counter>,
    pods_disrupted: Series<Counter>,
    claims_terminated: Series<Counter>,
    claim_termination: Series<Histogram>,
    instance_termination: Series<Histogram>,
    nodes_created: Series<Counter>,
    nodes_terminated: Series<Counter>,
    pub(super) node_termination: Summary,
}

impl LifecycleMetrics {
    pub(super) fn new(r: &mut Registry) -> Self {
        let mut endings = |name, help, buckets| Series::new(family(r, name, help, buckets));
        let claim_termination =
            endings("karpenter_nodeclaims_termination_duration_seconds", "Time to delete a NodeClaim", || {
                Histogram::new(exponential_buckets(1.0, 2.0, 12))
            });
        let instance_termination = endings(
            "karpenter_nodeclaims_instance_termination_duration_seconds",
            "Time for an instance to end",
            || Histogram::new(exponential_buckets(1.0, 2.0, 11)),
        );
        Self {
            claims_created: counters(r, "karpenter_nodeclaims_created", "NodeClaims created"),
            claims_disrupted: counters(r, "karpenter_nodeclaims_disrupted", "NodeClaims deleted, by reason"),
            pods_disrupted: counters(r, "karpenter_pods_disruption_initiated", "Pods on nodes at their deletion"),
            claims_terminated: counters(r, "karpenter_nodeclaims_terminated", "NodeClaims that have gone"),
            claim_termination,
            instance_termination,
            nodes_created: counters(r, "karpenter_nodes_created", "Nodes registered"),
            nodes_terminated: counters(r, "karpenter_nodes_terminated", "Nodes that have gone"),
            node_termination: Summary::new("karpenter_nodes_termination_duration_seconds", "Time to delete a Node"),
        }
    }

    pub(super) fn count(&mut self, decision: &Decision, cluster: &Cluster) {
        let of = |labels: &Labels, key| labels.get(key).cloned().unwrap_or_default();
        match &decision.what {
            DecisionKind::Created { pool, cause, min_values_relaxed, .. } => {
                let relaxed = ("min_values_relaxed", if *min_values_relaxed { "true" } else { "false" });
                let reason = cause.map_or("provisioned", Cause::as_str);
                self.claims_created.with(&[("reason", reason), (POOL_LABEL, pool), relaxed]).inc();
            }
            DecisionKind::Registered { labels, .. } => {
                let (pool, zone) = (of(labels, keys::NODE_POOL), of(labels, keys::ZONE));
                self.nodes_created.with(&[(POOL_LABEL, &pool), ("zone", &zone)]).inc();
            }
            DecisionKind::Removed { why, labels } => {
                let (pool, bought) = (of(labels, keys::NODE_POOL), of(labels, keys::CAPACITY_TYPE));
                let labels = [("reason", why.as_str()), (POOL_LABEL, &pool), ("capacity_type", &bought)];
                let machine = cluster.machine_named(&decision.object.id.name);
                let labels = [&labels[..], &of_removal(cluster, machine.and_then(|it| it.claim), *why)].concat();
                self.claims_disrupted.with(&labels).inc();
                let pods = machine.map_or(0, |machine| cluster.movable_pods(&machine).count());
                self.pods_disrupted.with(&labels).inc_by(pods as u64);
            }
            DecisionKind::Finalized { labels, took } => {
                let [pool, zone, bought] =
                    [keys::NODE_POOL, keys::ZONE, keys::CAPACITY_TYPE].map(|key| of(labels, key));
                if decision.object.kind == Kind::Node {
                    self.nodes_terminated.with(&[(POOL_LABEL, &pool), ("zone", &zone)]).inc();
                    self.node_termination.observe(Some(&pool), took.as_secs_f64(), Instant::now());
                } else {
                    self.claims_terminated
                        .with(&[(POOL_LABEL, &pool), ("capacity_type", &bought), ("zone", &zone)])
                        .inc();
                    self.claim_termination.with(&[(POOL_LABEL, &pool)]).observe(took.as_secs_f64());
                }
            }
            _ => {}
        }
    }

    pub(super) fn see_gone(&mut self, claim: &Claim, now: Timestamp) {
        if let Some((since, pool)) = claim.status.conditions.true_since(INSTANCE_TERMINATING).zip(claim.pool()) {
            self.instance_termination.with(&[(POOL_LABEL, pool)]).observe(seconds_since(since, now));
        }
    }

    pub(super) fn keep_pools(&mut self, pools: &BTreeSet<&str>) {
        self.claims_created.keep_pools(pools);
        self.claims_disrupted.keep_pools(pools);
        self.pods_disrupted.keep_pools(pools);
        self.claims_terminated.keep_pools(pools);
        self.claim_termination.keep_pools(pools);
        self.instance_termination.keep_pools(pools);
        self.nodes_created.keep_pools(pools);
        self.nodes_terminated.keep_pools(pools);
        self.node_termination.keep_pools(pools);
    }
}

/// Only a consolidation has a policy.
fn of_removal(cluster: &Cluster, claim: Option<&Claim>, why: Cause) -> [(&'static str, &'static str); 2] {
    let pool = claim.filter(|_| matches!(why, Cause::Empty | Cause::Underutilized)).and_then(|it| cluster.pool_of(it));
    let policy = pool.map_or("", |pool| match pool.disruption.policy {
        ConsolidationPolicy::WhenEmpty => "when_empty",
        ConsolidationPolicy::WhenEmptyOrUnderutilized => "when_empty_or_underutilized",
        ConsolidationPolicy::Balanced => "balanced",
    });
    let mode = match claim.and_then(|claim| claim.spec.termination_grace_period) {
        None => "graceful",
        Some(period) if period.is_positive() => "eventual",
        Some(_) => "forceful",
    };
    [("consolidation_policy", policy), ("termination_mode", mode)]
}
