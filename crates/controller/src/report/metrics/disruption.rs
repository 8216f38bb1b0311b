//! The metrics of searches for moves, and of what they lead to.

use std::collections::BTreeSet;
use std::time::Duration;

use dovetail_model::conditions::REBOOT_REQUESTED;
use dovetail_model::{Cause, Claim, Cluster, keys};
use dovetail_reconciler::{Decision, DecisionKind};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::report::series::{Gauge, POOL_LABEL, Series, counters, gauges, timings};

pub(super) struct DisruptionMetrics {
    decisions: Series<Counter>,
    deleted_first: Series<Counter>,
    undone_moves: Series<Counter>,
    eligible_nodes: Series<Gauge>,
    searches: Series<Histogram>,
}

impl DisruptionMetrics {
    pub(super) fn new(r: &mut Registry) -> Self {
        let mut timeouts =
            counters(r, "karpenter_voluntary_disruption_consolidation_timeouts", "Always 0: a search has no deadline");
        for kind in ["multi", "single"] {
            timeouts.with(&[("consolidation_type", kind)]);
        }
        Self {
            decisions: counters(r, "karpenter_voluntary_disruption_decisions", "Decisions to remove a node"),
            deleted_first: counters(
                r,
                "karpenter_voluntary_disruption_terminate_first_decisions",
                "Moves that delete before they launch",
            ),
            undone_moves: counters(r, "karpenter_voluntary_disruption_queue_failures", "Moves that were undone"),
            eligible_nodes: gauges(r, "karpenter_voluntary_disruption_eligible_nodes", "Nodes that could be removed"),
            searches: timings(
                r,
                "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
                "Time of a search for moves",
            ),
        }
    }

    pub(super) fn count(&mut self, decision: &Decision, cluster: &Cluster) {
        match &decision.what {
            DecisionKind::Removed { why: Cause::Empty, .. } => {
                let labels = [("decision", "delete"), ("reason", "empty"), ("consolidation_type", "empty")];
                self.decisions.with(&labels).inc();
            }
            DecisionKind::MoveStarted { cause, sources, replacements, deletes_first, .. } => {
                let decision = if *deletes_first { "terminate-first" } else { replace_or_delete(*replacements > 0) };
                self.decisions.with(&of_move(*cause, decision)).inc();
                if *deletes_first && let Some(source) = sources.iter().find_map(|name| cluster.claims().get(name)) {
                    let pool = (POOL_LABEL, source.pool().map_or("", |pool| pool.as_str()));
                    let why = ("terminate_first_reason", why_deleted_first(cluster, source));
                    self.deleted_first.with(&[pool, ("reason", cause.as_str()), why]).inc();
                }
            }
            DecisionKind::Reboot(condition) if condition.reason == REBOOT_REQUESTED => {
                self.decisions.with(&of_move(Cause::Unhealthy, "reboot")).inc();
            }
            DecisionKind::MoveUndone { cause, replaces, .. } => {
                self.undone_moves.with(&of_move(*cause, replace_or_delete(*replaces))).inc();
            }
            DecisionKind::Searched { eligible, empty, drifted, .. } => {
                self.eligible_nodes.with(&[("reason", "drifted")]).set(*drifted as f64);
                self.eligible_nodes.with(&[("reason", "underutilized")]).set(*eligible as f64);
                self.eligible_nodes.with(&[("reason", "empty")]).set(*empty as f64);
            }
            _ => {}
        }
    }

    pub(super) fn time_search(&mut self, took: Duration) {
        self.searches.with(&of_move(Cause::Underutilized, "")[1..]).observe(took.as_secs_f64());
    }

    pub(super) fn keep_pools(&mut self, pools: &BTreeSet<&str>) {
        self.deleted_first.keep_pools(pools);
    }
}

/// Every consolidation comes from one search over many nodes, which is what Karpenter calls `multi`.
fn of_move(cause: Cause, decision: &'static str) -> [(&'static str, &'static str); 3] {
    let kind = if cause.replaces() { "" } else { "multi" };
    [("decision", decision), ("reason", cause.as_str()), ("consolidation_type", kind)]
}

fn replace_or_delete(replaces: bool) -> &'static str {
    if replaces { "replace" } else { "delete" }
}

/// Karpenter has only the first two reasons, since it deletes no other node first.
fn why_deleted_first(cluster: &Cluster, source: &Claim) -> &'static str {
    if cluster.pool_of(source).is_some_and(|pool| pool.replicas.is_some()) {
        "static-at-limit"
    } else if source.meta.labels.get(keys::CAPACITY_TYPE).is_some_and(|bought| bought == keys::RESERVED) {
        "no-reserved-capacity"
    } else {
        "no-room"
    }
}

#[cfg(test)]
mod tests {
    use dovetail_model::{Kind, ObjectRef, Pool, Price};

    use super::*;

    #[test]
    fn a_move_that_deletes_first_is_counted_with_its_pool_and_its_reason() {
        let (mut registry, mut cluster) = (Registry::default(), Cluster::default());
        let mut metrics = DisruptionMetrics::new(&mut registry);
        for (name, replicas, bought, deletes_first) in [
            ("a", Some(1), keys::RESERVED, true),
            ("b", None, keys::RESERVED, true),
            ("c", None, keys::SPOT, true),
            ("d", None, keys::SPOT, false),
        ] {
            let mut claim = Claim::default();
            claim.meta.name = name.into();
            claim.meta.labels =
                [(keys::NODE_POOL.into(), name.into()), (keys::CAPACITY_TYPE.into(), bought.into())].into();
            cluster.insert_claim(claim);
            cluster.pools.insert(name.into(), Pool { replicas, ..Pool::default() });
            let what = DecisionKind::MoveStarted {
                id: name.into(),
                cause: Cause::Drifted,
                sources: vec![name.into()],
                replacements: 0,
                evictions: 0,
                saving: Price::ZERO,
                deletes_first,
            };
            let object = ObjectRef::cluster_scoped(Kind::NodeClaim, name);
            metrics.count(&Decision { object, uid: name.into(), what }, &cluster);
        }

        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        let name = "karpenter_voluntary_disruption_terminate_first_decisions_total";
        let series: BTreeSet<_> = text.lines().filter_map(|line| line.strip_prefix(name)).collect();
        let expected = [
            r#"{nodepool="a",reason="drifted",terminate_first_reason="static-at-limit"} 1"#,
            r#"{nodepool="b",reason="drifted",terminate_first_reason="no-reserved-capacity"} 1"#,
            r#"{nodepool="c",reason="drifted",terminate_first_reason="no-room"} 1"#,
        ];
        assert_eq!(series, expected.into());
    }
}
