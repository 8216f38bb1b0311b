//! What `/metrics` shows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use dovetail_cloud::ClassKind;
use dovetail_model::conditions::REBOOT_REQUESTED;
use dovetail_model::{Allowance, Cause, Claim, ConsolidationPolicy};
use dovetail_model::{Change, Cluster, DisruptionReason, Kind, Labels, ObjectId, Phase, Pod, Price, Timestamp, keys};
use dovetail_planner::{Rollout, allowance, is_expired};
use dovetail_reconciler::{Decision, DecisionKind};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::conditions::{Naming, Transitions, seconds_since};
use super::money::{BillGauges, Money};
use super::objects::Objects;
use super::reboots::Reboots;
use super::series::{Gauge, LabelSet, POOL_LABEL, Series, counters, family, gauge, gauges, single, timings};
use super::series::{in_units, label_set, resource_type};
use super::summary::Summary;

pub(crate) struct Metrics {
    claims_created: Series<Counter>,
    claims_disrupted: Series<Counter>,
    pods_disrupted: Series<Counter>,
    reboots: Reboots,
    claims_terminated: Series<Counter>,
    claim_termination: Series<Histogram>,
    nodes_created: Series<Counter>,
    nodes_terminated: Series<Counter>,
    disruption_decisions: Series<Counter>,
    undone_moves: Series<Counter>,
    eligible_nodes: Series<Gauge>,
    searches: Series<Histogram>,
    allowed_disruptions: Series<Gauge>,
    consuming_budgets: Series<Gauge>,
    halted_rollouts: Series<Gauge>,
    expired_claims: Series<Gauge>,
    oldest_reparenting: Gauge,
    instance_termination: Series<Histogram>,
    node_termination: Summary,
    pod_startup: Summary,
    queue_depth: Series<Gauge>,
    steps: Counter,
    step_time: Histogram,
    evictions: Series<Counter>,
    /// `None` if single objects are not observed.
    observers: Option<(Objects, Transitions)>,
    starting_pods: BTreeSet<ObjectId>,
    scheduling: Series<Histogram>,
    synced: Gauge,
    unsynced_time: Gauge,
    node_count: Gauge,
    pool_usage: Series<Gauge>,
    pool_limit: Series<Gauge>,
    money: Money,
    bill: BillGauges,
    pending_pods: Gauge,
    unreadable: Gauge,
    decisions: Histogram,
    steering_misses: Series<Counter>,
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
        let mut timeouts =
            counters(r, "karpenter_voluntary_disruption_consolidation_timeouts", "Always 0: a search has no deadline");
        for kind in ["multi", "single"] {
            timeouts.with(&[("consolidation_type", kind)]);
        }
        let observers = observes_objects.then(|| {
            let naming = Naming::new(class);
            (Objects::new(naming.clone()), Transitions::new(r, naming))
        });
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
        let planner = ("controller", "planner");
        let from_100_microseconds = Histogram::new(exponential_buckets(1e-4, 2.0, 18));
        Self {
            claims_created: counters(r, "karpenter_nodeclaims_created", "NodeClaims created"),
            claims_disrupted: counters(r, "karpenter_nodeclaims_disrupted", "NodeClaims deleted, by reason"),
            pods_disrupted: counters(r, "karpenter_pods_disruption_initiated", "Pods on nodes at their deletion"),
            reboots: Reboots::new(r),
            claims_terminated: counters(r, "karpenter_nodeclaims_terminated", "NodeClaims that have gone"),
            claim_termination,
            instance_termination,
            node_termination: Summary::new("karpenter_nodes_termination_duration_seconds", "Time to delete a Node"),
            nodes_created: counters(r, "karpenter_nodes_created", "Nodes registered"),
            nodes_terminated: counters(r, "karpenter_nodes_terminated", "Nodes that have gone"),
            disruption_decisions: counters(r, "karpenter_voluntary_disruption_decisions", "Decisions to remove a node"),
            undone_moves: counters(r, "karpenter_voluntary_disruption_queue_failures", "Moves that were undone"),
            eligible_nodes: gauges(r, "karpenter_voluntary_disruption_eligible_nodes", "Nodes that could be removed"),
            searches: timings(
                r,
                "karpenter_voluntary_disruption_decision_evaluation_duration_seconds",
                "Time of a search for moves",
            ),
            allowed_disruptions: gauges(r, "karpenter_nodepools_allowed_disruptions", "What a pool's budgets allow"),
            consuming_budgets: gauges(r, "karpenter_nodepools_nodes_consuming_budgets", "Nodes that hold a budget"),
            halted_rollouts: gauges(r, "dovetail_rollout_halted", "1 while a pool's rollout is halted"),
            expired_claims: gauges(r, "dovetail_nodeclaims_expired", "NodeClaims past their expiry, and not deleted"),
            oldest_reparenting: gauge(
                r,
                "dovetail_reparented_pod_oldest_seconds",
                "The longest that a pod has been reparented",
            ),
            pod_startup: Summary::new("karpenter_pods_startup_duration_seconds", "Time until a pod is Ready"),
            queue_depth: gauges(r, "karpenter_scheduler_queue_depth", "Pending pods that no claim is planned for"),
            steps: counters(r, "controller_runtime_reconcile", "Steps run").with(&[planner, ("result", "success")]),
            step_time: timings(r, "controller_runtime_reconcile_time_seconds", "Time of one step").with(&[planner]),
            evictions: counters(r, "dovetail_evictions", "Pods evicted or deleted, by why their node goes"),
            observers,
            starting_pods: BTreeSet::new(),
            scheduling: timings(r, "karpenter_scheduler_scheduling_duration_seconds", "Time to plan a batch of pods"),
            synced: gauge(r, "karpenter_cluster_state_synced", "1 while every watch is connected"),
            unsynced_time: gauge(r, "karpenter_cluster_state_unsynced_time_seconds", "How long a watch has been down"),
            node_count: gauge(r, "karpenter_cluster_state_node_count", "Machines, booting and unmanaged ones included"),
            pool_usage: gauges(r, "karpenter_nodepools_usage", "What a pool counts against its limits"),
            pool_limit: gauges(r, "karpenter_nodepools_limit", "A pool's limits"),
            money: Money::new(r),
            bill: BillGauges::new(r),
            pending_pods: gauge(r, "dovetail_pending_pods", "Pods for which kube-scheduler has found no node"),
            unreadable: gauge(r, "dovetail_unreadable_objects", "Objects that cannot be read in full"),
            decisions: single(r, "dovetail_decision_duration_seconds", "Time of one step", from_100_microseconds),
            steering_misses: counters(r, "dovetail_steering_misses", "Pods that did not reach their node as planned"),
            failed_writes: counters(r, "dovetail_failed_writes", "Calls to the API server or the cloud that failed"),
            dropped_events: single(r, "dovetail_dropped_events", "Events over the rate limit", Counter::default()),
        }
    }

    pub(crate) fn summaries(&self) -> Vec<Summary> {
        vec![self.node_termination.clone(), self.pod_startup.clone()]
    }

    /// The series of single objects. Writing them out holds no lock.
    pub(crate) fn of_objects(&self) -> Registry {
        let mut registry = Registry::default();
        self.observers.iter().for_each(|(objects, _)| registry.register_collector(Box::new(objects.clone())));
        registry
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
                if *why == Cause::Empty {
                    let labels = [("decision", "delete"), ("reason", "empty"), ("consolidation_type", "empty")];
                    self.disruption_decisions.with(&labels).inc();
                }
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
            DecisionKind::MoveStarted { cause, replacements, deletes_first, .. } => {
                let decision = if *deletes_first { "terminate-first" } else { replace_or_delete(*replacements > 0) };
                self.disruption_decisions.with(&of_move(*cause, decision)).inc();
            }
            DecisionKind::Reboot(condition) if condition.reason == REBOOT_REQUESTED => {
                self.disruption_decisions.with(&of_move(Cause::Unhealthy, "reboot")).inc();
            }
            DecisionKind::MoveUndone { cause, replaces, .. } => {
                self.undone_moves.with(&of_move(*cause, replace_or_delete(*replaces))).inc();
            }
            DecisionKind::Searched { eligible, empty, drifted, savings } => {
                self.money.show_savings(savings);
                self.eligible_nodes.with(&[("reason", "drifted")]).set(*drifted as f64);
                self.eligible_nodes.with(&[("reason", "underutilized")]).set(*eligible as f64);
                self.eligible_nodes.with(&[("reason", "empty")]).set(*empty as f64);
            }
            DecisionKind::Evicted(why) => {
                self.evictions.with(&[("reason", why.map_or("deleted", Cause::as_str))]).inc();
            }
            DecisionKind::DeletedAtDeadline { .. } => drop(self.evictions.with(&[("reason", "deadline")]).inc()),
            DecisionKind::GateExpired { waiting } => self.count_misses("gate_expired", *waiting),
            DecisionKind::RoomTaken { pods } => self.count_misses("room_taken", *pods),
            DecisionKind::TicketRefused(_) => self.count_misses("ticket_refused", 1),
            DecisionKind::DidNotBind { .. } => self.count_misses("did_not_bind", 1),
            DecisionKind::WriteFailed { action, .. } => drop(self.failed_writes.with(&[("action", action)]).inc()),
            _ => {}
        }
    }

    fn count_misses(&mut self, cause: &str, pods: usize) {
        self.steering_misses.with(&[("cause", cause)]).inc_by(pods as u64);
    }

    pub(super) fn count_dropped_event(&self) {
        self.dropped_events.inc();
    }

    pub(crate) fn time_step(&mut self, took: Duration, decisions: &[Decision]) {
        self.decisions.observe(took.as_secs_f64());
        self.step_time.observe(took.as_secs_f64());
        self.steps.inc();
        if decisions.iter().any(|decision| matches!(decision.what, DecisionKind::Planned { .. })) {
            self.scheduling.with(&[("controller", "provisioner")]).observe(took.as_secs_f64());
        }
    }

    pub(crate) fn time_search(&mut self, took: Duration) {
        self.searches.with(&of_move(Cause::Underutilized, "")[1..]).observe(took.as_secs_f64());
    }

    pub(crate) fn start(&mut self, cluster: &Cluster) {
        self.starting_pods
            .extend(cluster.pods().values().filter(|it| it.phase == Phase::Pending).map(|it| it.id.clone()));
        if let Some((_, transitions)) = &mut self.observers {
            transitions.start(cluster);
        }
    }

    pub(crate) fn see(&mut self, cluster: &Cluster, change: &Change, now: Timestamp) {
        let transitions = self.observers.as_mut().map(|(_, transitions)| transitions);
        match (change, transitions) {
            (Change::Pod { id, .. }, _) => self.see_pod(id, cluster.pods().get(id).map(|pod| &**pod), now),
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
                if let [Some(claim), None] = versions
                    && let Some((since, pool)) =
                        claim.status.conditions.true_since("InstanceTerminating").zip(claim.pool())
                {
                    self.instance_termination.with(&[(POOL_LABEL, pool)]).observe(seconds_since(since, now));
                }
            }
            (Change::Other(object), Some(transitions)) if matches!(object.kind, Kind::NodePool | Kind::NodeClass) => {
                transitions.see_pool_or_class(cluster, object.kind, &object.id.name, now);
            }
            _ => {}
        }
    }

    /// Times a pod that was seen pending, up to when it is first ready. `pod` is `None` once it is gone.
    fn see_pod(&mut self, id: &ObjectId, pod: Option<&Pod>, now: Timestamp) {
        match pod {
            Some(pod) if pod.phase == Phase::Pending => drop(self.starting_pods.insert(id.clone())),
            Some(pod) if pod.ready => {
                if self.starting_pods.remove(id) {
                    self.pod_startup.observe(None, seconds_since(pod.created, now), Instant::now());
                }
            }
            Some(pod) if pod.phase == Phase::Running => {}
            _ => drop(self.starting_pods.remove(id)),
        }
    }

    /// `None` while every watch is connected.
    pub(crate) fn set_unsynced_time(&self, time: Option<Duration>) {
        self.synced.set(if time.is_none() { 1.0 } else { 0.0 });
        self.unsynced_time.set(time.unwrap_or_default().as_secs_f64());
    }

    /// Sets the gauges, and drops the series of pools that are gone.
    pub(crate) fn measure(&mut self, cluster: &Cluster) {
        self.node_count.set(cluster.machines().count() as f64);
        let pending = cluster.unbound_pods().filter(|pod| cluster.is_provisionable(pod)).count();
        let planned = cluster.machines().filter_map(|it| it.planning_claim()).flat_map(|it| cluster.planned_pods(it));
        let unplanned = pending.saturating_sub(planned.filter(|pod| cluster.is_provisionable(pod)).count());
        self.pending_pods.set(pending as f64);
        self.queue_depth.with(&[("controller", "provisioner"), ("scheduling_id", "")]).set(unplanned as f64);
        self.unreadable.set(cluster.problems.len() as f64);

        let usage = cluster.pool_usage();
        let (mut used, mut limits) = (Vec::new(), Vec::new());
        for (name, pool) in &cluster.pools {
            let total = usage.get(name).cloned().unwrap_or_default();
            let always = [keys::CPU, keys::MEMORY, keys::PODS, keys::NODES].into_iter();
            let resources =
                always.chain(pool.limits.keys().map(|key| key.as_str())).chain(total.iter().map(|each| each.0));
            used.extend(resources.map(|resource| pool_resource(name, resource, total.get(resource))));
            limits.extend(pool.limits.iter().map(|(resource, limit)| pool_resource(name, resource, *limit)));
        }
        self.pool_usage.replace(used);
        self.pool_limit.replace(limits);
        let now = Timestamp::now();
        let allowances = allowances(cluster, now);
        let budget = |it: &Allowance| it.budget.min(i32::MAX as usize) as f64;
        self.allowed_disruptions.replace(allowances.iter().map(|(labels, it)| (labels.clone(), budget(it))));
        self.consuming_budgets.replace(allowances.into_iter().map(|(labels, it)| (labels, it.used as f64)));
        self.halted_rollouts.replace(halted_rollouts(cluster));
        self.expired_claims.replace(expired_claims(cluster, now));
        let oldest = cluster.reparented_pods().filter_map(|pod| Some(pod.reparented.as_ref()?.since)).min();
        self.oldest_reparenting.set(oldest.map_or(0.0, |since| seconds_since(since, now)));

        self.bill.show(&cluster.bill(now));
        let costs = costs_by_pool(cluster);
        self.money.show_costs(costs.iter().map(|(pool, cost)| (*pool, *cost)));
        let pools: BTreeSet<_> = costs.into_keys().collect();
        let claims = [&mut self.claims_created, &mut self.claims_disrupted, &mut self.claims_terminated];
        for series in
            claims.into_iter().chain([&mut self.pods_disrupted, &mut self.nodes_created, &mut self.nodes_terminated])
        {
            series.keep_pools(&pools);
        }
        self.claim_termination.keep_pools(&pools);
        self.instance_termination.keep_pools(&pools);
        self.node_termination.keep_pools(&pools);
        if let Some((objects, transitions)) = &mut self.observers {
            objects.show(cluster);
            transitions.keep_pools(&pools);
        }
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

/// 1 for each pool whose rollout is halted, and 0 for the others.
fn halted_rollouts(cluster: &Cluster) -> impl Iterator<Item = (LabelSet, f64)> {
    cluster.pools.iter().map(|(name, pool)| {
        let reason = Rollout::of(cluster, pool).and_then(|rollout| Some(format!("{:?}", rollout.halt()?.reason)));
        let labels = label_set(&[(POOL_LABEL, name), ("reason", reason.as_deref().unwrap_or_default())]);
        (labels, f64::from(reason.is_some()))
    })
}

/// The number for each pool, which is 0 for most.
fn expired_claims(cluster: &Cluster, now: Timestamp) -> impl Iterator<Item = (LabelSet, f64)> {
    let mut counts: BTreeMap<_, _> = cluster.pools.keys().map(|pool| (pool, 0.0)).collect();
    for pool in cluster.claims().values().filter(|claim| is_expired(claim, now)).filter_map(|claim| claim.pool()) {
        *counts.entry(pool).or_default() += 1.0;
    }
    counts.into_iter().map(|(pool, count)| (label_set(&[(POOL_LABEL, pool)]), count))
}

/// By pool and reason. Karpenter 1.14 capitalizes the reason and 1.15 does not, so each comes in both spellings.
fn allowances(cluster: &Cluster, now: Timestamp) -> Vec<(LabelSet, Allowance)> {
    let mut by_pool = BTreeMap::<_, Vec<_>>::new();
    cluster.machines().for_each(|machine| by_pool.entry(machine.pool()).or_default().push(machine));
    let mut series = Vec::new();
    for (name, pool) in &cluster.pools {
        for reason in DisruptionReason::ALL {
            let machines = by_pool.get(&Some(name)).into_iter().flatten().copied();
            let allowance = allowance(pool, machines, reason, now);
            let spellings = [reason.as_str(), &reason.as_str().to_lowercase()];
            series.extend(spellings.map(|reason| (label_set(&[(POOL_LABEL, name), ("reason", reason)]), allowance)));
        }
    }
    series
}

/// Every pool that exists or still has a claim. A machine is paid for until its claim is released.
fn costs_by_pool(cluster: &Cluster) -> BTreeMap<&str, Price> {
    let mut costs: BTreeMap<_, _> = cluster.pools.keys().map(|name| (name.as_str(), Price::ZERO)).collect();
    for (claim, pool) in cluster.machines().filter_map(|machine| machine.claim.zip(machine.pool())) {
        let catalog = cluster.catalogs.get(pool).filter(|_| claim.is_launched());
        let offering = catalog.and_then(|catalog| catalog.offering_of(&claim.meta.labels));
        let cost = costs.entry(pool).or_default();
        *cost = *cost + offering.map_or(Price::ZERO, |offering| offering.price);
    }
    costs
}

fn pool_resource(pool: &str, resource: &str, amount: i64) -> (LabelSet, f64) {
    (label_set(&[("resource_type", &resource_type(resource)), (POOL_LABEL, pool)]), in_units(resource, amount))
}
