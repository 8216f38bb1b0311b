//! DisruptionPolicies, sound and not.

use dovetail_api::DisruptionPolicy;
use dovetail_model::{
    BudgetSize, Change, DisruptionReason, Kind, Labels, ObjectRef, Policy, SignedDuration, Timestamp, WorkloadPolicy,
};

use crate::{KWOK, index, yaml};

fn read(spec: &str) -> Policy {
    let mut index = index();
    let changes = index.apply(yaml::<DisruptionPolicy>(&format!("{{metadata: {{name: a}}, spec: {{{spec}}}}}")));
    let (object, policy) = (ObjectRef::cluster_scoped(Kind::DisruptionPolicy, "a"), &index.cluster().policies["a"]);
    assert_eq!(index.cluster().problems.get(&object), policy.problem.as_ref());
    assert_eq!(changes, [Change::Other(object)]);
    policy.clone()
}

fn selects(policy: &Policy, tier: &str) -> bool {
    policy.selector.matches(&Labels::from([("tier".into(), tier.into())]))
}

#[test]
fn every_field_is_read() {
    let policy = read(
        "nodePoolSelector: {matchLabels: {tier: web}}, paused: true, nodesPerHour: 0, sharedBudget: 20%,
         savingPerEviction: 250%, resizeForDaemonSets: true, forceExpiry: true,
         workloads: {paceByOwner: false, passBlockingBudgets: true, allowLostWork: false},
         allowWindows: [{schedule: '@daily', duration: 2h, timeZone: Europe/Paris, reasons: [Drifted]},
           {schedule: '@hourly', duration: 5m}],
         rollout: {canaryNodes: 2, bakeTime: 0s, readyTimeout: 1h, newNodesOnly: true, deleteFirst: false}",
    );
    assert_eq!(policy.problem, None);
    assert!(selects(&policy, "web") && !selects(&policy, "batch") && policy.paused && policy.new_nodes_only);
    assert_eq!((policy.nodes_per_hour, policy.canary_nodes), (Some(0), Some(2)));
    assert_eq!((policy.shared_budget, policy.saving_per_eviction), (Some(BudgetSize::Percent(20)), Some(2.5)));
    assert_eq!([policy.bake_time, policy.ready_timeout], [0, 1].map(|hours| Some(SignedDuration::from_hours(hours))));
    assert_eq!((policy.delete_first, policy.resize_for_daemon_sets), (Some(false), Some(true)));
    let mut workloads = WorkloadPolicy {
        pace_by_owner: Some(false),
        pass_blocking_budgets: Some(true),
        allow_lost_work: Some(false),
        ..WorkloadPolicy::default()
    };
    assert_eq!((policy.workloads, policy.force_expiry), (workloads, Some(true)));
    workloads =
        WorkloadPolicy { start_before_stop: Some(false), allow_downtime: Some(true), ..WorkloadPolicy::default() };
    assert_eq!(read("workloads: {startBeforeStop: false, allowDowntime: true}").workloads, workloads);
    assert_eq!(policy.windows[0].reasons, Some(vec![DisruptionReason::Drifted]));

    let hours_east = |window: usize, time: &str| {
        policy.windows[window].zone.to_offset(time.parse::<Timestamp>().unwrap()).seconds() / 3600
    };
    assert_eq!([hours_east(0, "2027-01-01T00:00Z"), hours_east(0, "2027-07-01T00:00Z")], [1, 2]);
    assert_eq!(hours_east(1, "2027-07-01T00:00Z"), 0);
    assert_eq!(read("sharedBudget: 3").shared_budget, Some(BudgetSize::Nodes(3)));
    assert!(selects(&read(""), "any"));
}

#[test]
fn an_invalid_policy_names_its_field_and_keeps_to_its_pools() {
    for (spec, field) in [
        ("allowWindows: [{schedule: '@daily', duration: 1h, timeZone: Paris}]", "allowWindows[0].timeZone"),
        ("allowWindows: [{schedule: '@daily', duration: 0m}]", "allowWindows[0].duration"),
        ("allowWindows: [{schedule: '@daily', duration: 1h, reasons: []}]", "allowWindows[0].reasons"),
        ("allowWindows: [{schedule: '@daily', duration: 1h, reasons: [Old]}]", "allowWindows[0].reasons[0]"),
        ("allowWindows: [{schedule: '@daily', duration: 1h, reasons: [Unhealthy]}]", "allowWindows[0].reasons[0]"),
        ("nodesPerHour: 1001", "nodesPerHour"),
        ("sharedBudget: -1", "sharedBudget"),
        ("savingPerEviction: '2'", "savingPerEviction"),
        ("rollout: {canaryNodes: 0}", "rollout.canaryNodes"),
        ("rollout: {bakeTime: 99999999999999999999h}", "rollout.bakeTime"),
    ] {
        let policy = read(&format!("nodePoolSelector: {{matchLabels: {{tier: web}}}}, {spec}"));
        assert!(policy.problem.as_ref().is_some_and(|it| it.starts_with(&format!("spec.{field}: "))), "{policy:?}");
        assert!(selects(&policy, "web") && !selects(&policy, "batch"));
    }
    let policy = read("nodePoolSelector: {matchExpressions: [{key: tier, operator: In}]}");
    assert!(policy.problem.is_some() && selects(&policy, "batch"));
}

#[test]
fn an_unreadable_policy_keeps_its_selector_if_it_can() {
    for (selector, selects_others) in [("{matchLabels: {tier: web}}", false), ("web", true)] {
        let mut index = index();
        let json = yaml(&format!("{{metadata: {{name: a}}, spec: {{paused: 3, nodePoolSelector: {selector}}}}}"));
        index.apply_unreadable(Kind::DisruptionPolicy, KWOK, &json, "spec.paused: not a boolean");
        let policy = &index.cluster().policies["a"];
        assert_eq!(policy.problem.as_deref(), Some("spec.paused: not a boolean"));
        assert_eq!((selects(policy, "web"), selects(policy, "batch")), (true, selects_others));
    }
}

#[test]
fn a_stand_in_blocks_every_pool_while_policies_cannot_be_listed() {
    let mut index = index();
    assert_eq!(index.set_policies_unlisted(Some("forbidden")).len(), 1);
    assert_eq!(index.set_policies_unlisted(Some("forbidden")), []);
    let policy = index.cluster().policies.values().next().unwrap();
    assert!(selects(policy, "any") && policy.problem.as_ref().is_some_and(|problem| problem.ends_with("forbidden")));
    assert_eq!(index.set_policies_unlisted(None).len(), 1);
    assert!(index.cluster().policies.is_empty() && index.cluster().problems.is_empty());
}
