//! Each check can fail.

use dovetail_model::*;
use dovetail_reconciler::{MetaPatch, Request};
use dovetail_sim::faults::{App, Manifests};
use dovetail_sim::{FaultRates, NodeStartup, Rule, ScenarioEvent};
use dovetail_state::ModelObject;
use jiff::tz::TimeZone;

use crate::support::Bug::*;
use crate::support::{Day, deletion, eviction, minutes};

fn plain() -> Day {
    Day::new(|_| {})
}

fn with_pool(edit: impl FnOnce(&mut Pool)) -> Day {
    Day::new(|manifests| edit(&mut manifests.pools[0]))
}

fn without_consolidation() -> Day {
    with_pool(|pool| pool.disruption.consolidate_after = None)
}

fn with_policy(edit: impl FnOnce(&mut Policy)) -> Day {
    let mut policy = Manifests::policy("policy");
    edit(&mut policy);
    Day::new(|manifests| manifests.policies.push(policy))
}

fn with_static_pool(limit: i64) -> Day {
    with_pool(|pool| (pool.replicas, pool.limits) = (Some(2), [(keys::NODES.into(), limit)].into()))
}

/// The pool `heavy` comes before `default`.
fn with_heavy_pool(limits: Limits) -> Day {
    Day::new(|manifests| manifests.pools.push(Pool { weight: 10, limits, ..Manifests::pool("heavy") }))
}

fn with_protected_pods() -> Day {
    Day::new(|manifests| manifests.apps[0].pod.do_not_disrupt = DoNotDisrupt::Always)
}

fn with_slow_nodes() -> Day {
    let startup = NodeStartup { nodes: Selector::AllOf(Vec::new()), tainted_for: Some(minutes(5)) };
    with_pool(|pool| pool.template.startup_taints.push(Taint::new("drivers", "", Effect::NoSchedule)))
        .at(0, ScenarioEvent::NodeStartup(startup))
}

fn budget(nodes: u32, window: Option<(Name, SignedDuration)>) -> Budget {
    Budget { size: BudgetSize::Nodes(nodes), reasons: None, window }
}

/// Deletes the first claim with such a machine, whenever the controller lists instances.
fn delete_first(view: &Cluster, request: &Request, is_it: fn(&Machine<'_>) -> bool) -> Option<Request> {
    view.machines().filter(is_it).find_map(|it| it.claim).filter(|_| *request == Request::ListInstances).map(deletion)
}

#[test]
fn a_new_token_for_a_repeated_launch() {
    let day = plain().at(0, ScenarioEvent::FaultRates(FaultRates { lost_reply: 0.5, ..FaultRates::default() }));
    day.at(15, ScenarioEvent::FaultRates(FaultRates::default())).assert_catches(
        Rule::OneInstance,
        Miswrites(|request| {
            if let Request::Launch { attempt, .. } = request {
                attempt.number += u32::from(attempt.may_be_repeat);
            }
        }),
    );
}

#[test]
fn ignoring_limits() {
    let bug = MisreadsPools(|pool| pool.limits.clear());
    with_pool(|pool| pool.limits = [(keys::CPU.into(), 8000)].into()).assert_catches(Rule::Limits, bug);
    with_static_pool(2).at(5, ScenarioEvent::SpotInterruptions(1.0)).assert_catches(Rule::Limits, bug);
}

#[test]
fn ignoring_weights() {
    with_heavy_pool(Limits::new()).assert_catches(Rule::Weight, MisreadsPools(|pool| pool.weight = -pool.weight));
}

#[test]
fn ignoring_budgets() {
    (with_pool(|pool| pool.disruption.budgets.push(budget(1, None))).scale_at(5, 0))
        .assert_catches(Rule::Budget, MisreadsPools(|pool| pool.disruption.budgets.clear()));
    (with_policy(|policy| policy.shared_budget = Some(BudgetSize::Percent(50))).scale_at(5, 0))
        .assert_catches(Rule::Budget, MisreadsPolicies(|policy| policy.shared_budget = None));
}

#[test]
fn ignoring_a_policy() {
    let bug = MisreadsPolicies(|policy| *policy = Policy { meta: policy.meta.clone(), ..Policy::default() });
    with_policy(|policy| policy.paused = true).scale_at(5, 0).assert_catches(Rule::Policy, bug);
    with_policy(|policy| policy.nodes_per_hour = Some(2)).scale_at(5, 0).assert_catches(Rule::Policy, bug);
    with_policy(|policy| policy.new_nodes_only = true).drift_at(5).assert_catches(Rule::Policy, bug);
    let window =
        AllowWindow { schedule: "30 * * * *".into(), duration: minutes(10), zone: TimeZone::UTC, reasons: None };
    with_policy(|policy| policy.windows.push(window)).scale_at(5, 0).assert_catches(Rule::Policy, bug);
}

#[test]
fn ignoring_what_a_pool_forbids() {
    let bug = MisreadsPools(|pool| pool.disruption = Manifests::pool("default").disruption);
    let freeze = budget(0, Some(("0 * * * *".into(), minutes(10))));
    with_pool(|pool| pool.disruption.budgets.push(freeze)).scale_at(5, 0).assert_catches(Rule::Policy, bug);
    without_consolidation().scale_at(5, 0).assert_catches(Rule::Policy, bug);
    let only_when_empty = Day::new(|manifests| {
        manifests.pools[0].disruption.policy = ConsolidationPolicy::WhenEmpty;
        let requirement = Requirement::equals(keys::CAPACITY_TYPE, keys::ON_DEMAND);
        manifests.pools[0].template.requirements.push(PoolRequirement { requirement, min_values: None });
        manifests.apps = vec![App::new("web", 2500, 3)];
    });
    only_when_empty.scale_at(5, 1).assert_catches(Rule::Policy, bug);
}

#[test]
fn removing_the_empty_nodes_of_a_static_pool() {
    let bug = MisreadsPools(|pool| pool.replicas = pool.replicas.filter(|_| pool.limits[keys::NODES] == 2));
    let day = with_static_pool(2).edit_at(5, |it| it.pools[0].limits = [(keys::NODES.into(), 3)].into());
    day.scale_at(4, 0).assert_catches(Rule::Policy, bug);
}

#[test]
fn ignoring_do_not_disrupt() {
    let day = with_protected_pods().drift_at(5);
    day.assert_catches(
        Rule::Protection,
        Misreads(|object| {
            if let ModelObject::Pod(pod) = object {
                *object = Pod { do_not_disrupt: DoNotDisrupt::Unset, ..Pod::clone(pod) }.into();
            }
        }),
    );
    // With so long a period no pod is touched, so only the deletion of the claim is wrong.
    let bug = MisreadsClaims(|claim| claim.spec.termination_grace_period = Some(minutes(1000)));
    day.assert_catches(Rule::Protection, bug);
}

#[test]
fn deleting_a_pod_in_place_of_evicting_it() {
    plain().drift_at(5).assert_catches(
        Rule::Protection,
        Miswrites(|request| {
            if let Request::Evict { pod, uid } = request.clone() {
                *request = Request::DeletePod { pod, uid, grace_period: minutes(1) };
            }
        }),
    );
}

#[test]
fn evicting_before_the_replacement_is_there() {
    plain().drift_at(5).assert_catches(
        Rule::Room,
        AlsoSends(|view, request| {
            let Request::PatchClaim { claim, meta, .. } = request else { return None };
            meta.annotations.get(keys::MOVE)?;
            let node = view.machine_of_claim(view.claims().get(&claim.name)?).node_name()?;
            view.pods_on(node).next().map(|pod| eviction(pod))
        }),
    );
}

#[test]
fn expiring_a_node_early() {
    let day = with_pool(|pool| pool.disruption.budgets.push(budget(0, None)));
    day.assert_catches(Rule::Budget, MisreadsClaims(|claim| claim.spec.expire_after = Some(minutes(10))));
    let day = with_policy(|policy| policy.force_expiry = Some(true));
    day.assert_catches(Rule::Cause, MisreadsClaims(|claim| claim.spec.expire_after = Some(minutes(1))));
}

#[test]
fn replacing_all_expired_nodes_at_once() {
    let day = Day::new(|manifests| {
        manifests.apps[0].max_unavailable = Some(3);
        manifests.pools[0].template.expire_after = Some(minutes(10));
        manifests.pools[0].disruption.budgets.push(budget(0, None));
        manifests.policies.push(Policy { paused: true, ..Manifests::policy("policy") });
    });
    let day = day.edit_at(5, |manifests| manifests.pools[0].template.expire_after = None);
    (day.edit_at(10, |manifests| manifests.policies[0].paused = false))
        .assert_catches(Rule::Budget, MisreadsPools(|pool| pool.disruption.budgets.clear()));
}

#[test]
fn repairing_past_the_budget() {
    let day = with_pool(|pool| {
        pool.disruption.budgets.push(Budget { reasons: Some(vec![DisruptionReason::Unhealthy]), ..budget(0, None) });
        pool.disruption.consolidate_after = None;
    });
    (day.at(5, ScenarioEvent::NodeFailures(1, None)))
        .assert_catches(Rule::Budget, MisreadsPools(|pool| pool.disruption.budgets.clear()));
}

#[test]
fn repairing_a_node_early_or_with_the_gate_off_or_in_an_outage() {
    let bug = AlsoSends(|view, request| delete_first(view, request, |it| !it.is_starting() && !it.is_ready()));
    plain().at(5, ScenarioEvent::NodeFailures(1, Some(minutes(5)))).assert_catches(Rule::Cause, bug);

    // This bug waits out the toleration. It tells the time by the newest pod.
    let bug = AlsoSends(|view, request| {
        let failed = view.nodes().values().filter_map(|it| it.conditions.get("Ready").filter(|it| it.status.is_none()));
        let (since, latest) = (failed.map(|it| it.since).min()?, view.pods().values().map(|pod| pod.created).max()?);
        delete_first(view, request, |it| !it.is_starting() && !it.is_ready()).filter(|_| latest > since + minutes(10))
    });
    let with_failures = |nodes| without_consolidation().at(5, ScenarioEvent::NodeFailures(nodes, None)).scale_at(20, 5);
    with_failures(3).assert_catches(Rule::Cause, bug);
    let mut day = with_failures(1);
    day.scenario.settings.gates.node_repair = false;
    day.assert_catches(Rule::Cause, bug);
}

#[test]
fn giving_up_on_a_slow_node() {
    let bug = AlsoSends(|view, request| delete_first(view, request, |it| it.is_starting() && it.is_ready()));
    with_slow_nodes().assert_catches(Rule::Cause, bug);
}

#[test]
fn shrinking_a_static_pool_too_far() {
    let day = with_static_pool(2).edit_at(5, |manifests| manifests.pools[0].replicas = Some(1));
    day.assert_catches(Rule::Cause, MisreadsPools(|pool| pool.replicas = pool.replicas.map(|it| it / 2 * 2)));
}

#[test]
fn halting_a_rollout_whose_nodes_join() {
    with_slow_nodes().drift_at(10).assert_catches(
        Rule::Halt,
        Misreads(|object| {
            if let ModelObject::Node(node) = object
                && node.meta.labels.contains_key("revision")
            {
                node.conditions = Conditions::default();
            }
        }),
    );
}

#[test]
fn touching_a_node_that_is_not_ours() {
    plain().assert_catches(
        Rule::Ownership,
        AlsoSends(|view, request| {
            let (node, meta) = ((&view.nodes()["foreign"].meta).into(), MetaPatch::default());
            let cordon = Request::PatchNode { node, meta, taints: None, cordoned: Some(true), owner: None };
            matches!(request, Request::CreateClaim { .. }).then_some(cordon)
        }),
    );
}

#[test]
fn leaving_pods_pending() {
    plain().assert_catches(Rule::PodsRun, Withholds(|request| matches!(request, Request::CreateClaim { .. })));
    let bug = MisreadsPools(|pool| pool.limits = [(keys::NODES.into(), 1)].into());
    with_heavy_pool([(keys::NODES.into(), 1)].into()).assert_catches(Rule::PodsRun, bug);
}

#[test]
fn leaving_a_buffer_short() {
    Day::new(|manifests| manifests.buffers.push(App::new("spare", 2500, 3).into_buffer())).assert_catches(
        Rule::BuffersHaveRoom,
        Misreads(|object| {
            if let ModelObject::Buffer(Buffer { demand: Ok(demand), .. }) = object {
                demand.replicas = 1;
            }
        }),
    );
}

#[test]
fn keeping_a_static_pool_at_the_wrong_size() {
    let day = with_static_pool(5);
    day.assert_catches(Rule::StaticPoolsHaveReplicas, MisreadsPools(|pool| pool.replicas = Some(1)));
    day.assert_catches(Rule::StaticPoolsHaveReplicas, MisreadsPools(|pool| pool.replicas = Some(3)));
}

#[test]
fn keeping_an_empty_node() {
    let bug = MisreadsPools(|pool| pool.disruption.consolidate_after = None);
    plain().scale_at(5, 3).assert_catches(Rule::NoEmptyNode, bug);
}

#[test]
fn keeping_a_drifted_node() {
    let bug = MisreadsPools(|pool| pool.disruption.budgets = vec![budget(0, None)]);
    plain().drift_at(5).assert_catches(Rule::NoDriftedNode, bug);
    with_static_pool(3).scale_at(1, 0).drift_at(5).assert_catches(Rule::NoDriftedNode, bug);
}

#[test]
fn keeping_an_expired_node() {
    let day = Day::new(|manifests| {
        manifests.pools[0].template.expire_after = Some(minutes(20));
        manifests.policies.push(Policy { paused: true, ..Manifests::policy("policy") });
    });
    (day.edit_at(5, |manifests| manifests.pools[0].template.expire_after = None))
        .assert_catches(Rule::NoExpiredNode, MisreadsClaims(|claim| claim.spec.expire_after = None));
}

#[test]
fn keeping_an_unhealthy_node() {
    let day = without_consolidation().at(5, ScenarioEvent::NodeFailures(1, None));
    day.assert_catches(Rule::NoUnhealthyNode, Withholds(|request| matches!(request, Request::Delete { .. })));
}

#[test]
fn terminating_the_wrong_instance() {
    plain().scale_at(5, 3).assert_catches(
        Rule::NoLeftInstance,
        Miswrites(|request| {
            if let Request::Terminate { provider_id, .. } = request {
                *provider_id = Some("sim:///another".into());
            }
        }),
    );
}

#[test]
fn leaving_a_taint_or_a_finalizer() {
    plain().assert_catches(
        Rule::NoLeftMark,
        Misreads(|object| {
            if let ModelObject::Node(node) = object {
                node.taints.retain(|taint| !taint.is_same(&Taint::new(keys::STEERING_TAINT, "", Effect::NoSchedule)));
            }
        }),
    );
    let bug = MisreadsClaims(|claim| claim.meta.finalizers.retain(|_| claim.meta.deleting.is_none()));
    plain().scale_at(5, 3).assert_catches(Rule::NoLeftMark, bug);
}

#[test]
fn writing_for_ever() {
    plain().assert_catches(
        Rule::AtRest,
        AlsoSends(|view, request| {
            let pool = (&view.pools["default"].meta).into();
            (*request == Request::ListInstances).then(|| Request::PatchPool { pool, meta: MetaPatch::default() })
        }),
    );
}
