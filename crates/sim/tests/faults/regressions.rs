//! Bugs that seeds have found, as written days.

use std::sync::Arc;

use dovetail_model::{
    Budget, BudgetSize, Claim, Effect, Kind, NodeFilter, ObjectId, OfferingKey, Pool, PoolRequirement,
};
use dovetail_model::{Policy, Requirement, Taint, keys};
use dovetail_planner::{Rollout, RolloutPhase};
use dovetail_reconciler::{Outcome, Request};
use dovetail_sim::faults::{App, Manifests, endure};
use dovetail_sim::{Job, ScenarioEvent};

use crate::support::{Day, minutes};

#[test]
fn a_failed_node_is_replaced_though_the_pod_of_a_stateful_set_is_stuck_on_it() {
    let app = App::new("db", 2500, 1).owned_by(Some("StatefulSet"));
    let mut day = Day::new(|it| it.apps = vec![app]).at(3, ScenarioEvent::NodeFailures(1, None)).drift_at(12);
    day.scenario.settings.gates.node_repair = false;
    let mut world = day.world();
    world.run_until(minutes(17));
    assert!(world.cluster().pods()[&ObjectId::new("default", "db-0")].ready);
    assert_eq!(world.finish().nodes_launched, 2);
}

#[test]
fn a_surplus_node_is_still_paced_if_the_controller_crashes_as_it_is_deleted() {
    let day = Day::new(|manifests| {
        manifests.pools.push(Pool { replicas: Some(1), ..Manifests::pool("static") });
        let requirement = Requirement::equals(keys::INSTANCE_TYPE, "t8");
        manifests.pools[1].template.requirements.push(PoolRequirement { requirement, min_values: None });
        manifests.apps = vec![App::new("db", 2500, 2).owned_by(Some("StatefulSet"))];
    });
    let mut world = day.edit_at(5, |manifests| manifests.pools[1].replicas = Some(0)).world();
    world.run_until(minutes(4));
    assert_eq!(world.cluster().claims().len(), 1);
    let end = world.now() + minutes(2);
    while world.cluster().claims().values().all(|claim| claim.meta.deleting.is_none()) {
        assert!(world.advance(end));
    }
    world.restart();
    let history = endure(world);
    assert_eq!((history.violations, history.outages), (vec![], vec![]));
    assert_eq!(history.evictions.values().sum::<usize>(), 2);
}

#[test]
fn a_rollout_begins_with_the_failed_node_that_keeps_a_stateful_set_short() {
    let app = App::new("db", 2500, 4).one_per_node().owned_by(Some("StatefulSet"));
    let mut day = Day::new(|it| it.apps = vec![app]).at(3, ScenarioEvent::NodeFailures(1, None)).drift_at(12);
    day.scenario.settings.gates.node_repair = false;
    let history = endure(day.world());
    assert_eq!((history.violations, history.nodes_launched), (vec![], 8));
}

#[test]
fn drift_passes_a_blocking_budget_though_the_successors_belong_in_another_zone() {
    for (millicpus, replicas) in [(500, 4), (500, 5), (1500, 4), (1500, 5), (2500, 5), (900, 7)] {
        let app = App { max_unavailable: Some(0), ..App::new("web", millicpus, replicas).spread() };
        let day = Day::new(|manifests| {
            manifests.apps = vec![app];
            manifests.pools[0].disruption.consolidate_after = None;
            manifests.policies.push(Manifests::policy("pass"));
            manifests.policies[0].workloads.pass_blocking_budgets = Some(true);
        });
        let mut world = day.drift_at(5).world();
        world.start_log();
        world.run_until(minutes(60));
        let undone = world.log().decisions.iter().filter(|(_, it)| it.what.to_string().contains("has no place"));
        assert_eq!(undone.count(), 0, "{replicas} of {millicpus}m");
        assert_eq!(endure(world).violations, []);
    }
}

#[test]
fn a_canary_whose_deleted_node_is_held_by_a_workload_does_not_keep_its_wave_moving() {
    let mut world = Day::new(|_| {}).drift_at(5).world();
    let end = world.now() + minutes(10);
    let is_chosen = |claim: &&Claim| claim.status.conditions.is_true("DisruptionReason");
    while !world.cluster().claims().values().any(|it| is_chosen(&it)) {
        assert!(world.advance(end));
    }
    // The workload stays degraded from before the first eviction.
    world.hold_pods("web", true);
    world.apply(ScenarioEvent::Scale(ObjectId::new("default", "web"), 6));
    world.intercept(|it| matches!(it, Request::Evict { .. }).then(|| Outcome::EvictionRefused("not yet".into())));
    world.run_for(minutes(1));
    world.intercept(|_| None);
    let mut source = world.cluster().claims().values().find(is_chosen).unwrap().clone();
    source.meta.deleting = Some(world.now());
    world.put(source);
    world.run_until(minutes(40));
    assert!(world.cluster().claims().values().any(|claim| claim.meta.deleting.is_some()));
    let rollout = Rollout::recorded(&world.cluster().pools["default"]).unwrap();
    assert_ne!(rollout.phase, RolloutPhase::Moving);
}

#[test]
fn a_scale_down_stays_paced_while_another_pool_could_take_the_successors() {
    let day = Day::new(|manifests| {
        manifests.pools.push(Pool { replicas: Some(1), ..Manifests::pool("static") });
        let requirement = Requirement::equals(keys::INSTANCE_TYPE, "t8");
        manifests.pools[1].template.requirements.push(PoolRequirement { requirement, min_values: None });
        manifests.apps = vec![App::new("web", 2500, 3)];
    });
    let mut world = day.edit_at(5, |manifests| manifests.pools[1].replicas = Some(0)).world();
    world.run_until(minutes(4));
    assert_eq!(world.cluster().claims().len(), 1);
    world.hold_pods("web", true);
    world.run_until(minutes(30));
    assert_eq!(world.cluster().pods().values().filter(|pod| pod.ready).count(), 2);
    world.hold_pods("web", false);
    let history = endure(world);
    assert_eq!((history.violations, history.outages), (vec![], vec![]));
}

#[test]
fn a_pause_stops_a_source_whose_only_eviction_timed_out() {
    let day = Day::new(|manifests| {
        manifests.apps = vec![App::new("db", 2500, 1).owned_by(Some("StatefulSet"))];
        manifests.policies.push(Manifests::policy("pause"));
    });
    let mut world = day.drift_at(3).edit_at(5, |manifests| manifests.policies[0].paused = true).world();
    world.intercept(|it| matches!(it, Request::Evict { .. }).then(|| Outcome::Failed("timed out".into())));
    world.start_log();
    world.run_until(minutes(6));
    assert!(world.log().requests.iter().any(|(_, it)| matches!(it, Request::Evict { .. })));
    world.intercept(|_| None);
    let history = endure(world);
    assert_eq!((history.violations, history.evictions.values().sum::<usize>()), (vec![], 0));
}

#[test]
fn a_buffer_keeps_a_node_that_no_budget_would_let_go_for_a_pending_pod() {
    let day = Day::new(|manifests| {
        manifests.apps = vec![App::new("db", 2500, 1).owned_by(Some("StatefulSet"))];
        manifests.pools[0].limits.insert(keys::NODES.into(), 2);
        let budget = Budget { size: BudgetSize::Nodes(1), reasons: None, window: None };
        manifests.pools[0].disruption.budgets.push(budget);
    });
    let mut day = day
        .at(2, ScenarioEvent::NodeFailures(1, None))
        .edit_at(4, |manifests| manifests.buffers.push(App::new("spare", 2500, 1).into_buffer()))
        .at(8, ScenarioEvent::BarePod(Arc::new(App::new("large", 6000, 1).owned_by(None).pod)));
    day.scenario.settings.gates.node_repair = false;
    let mut world = day.world();
    world.run_until(minutes(30));
    let claims = world.cluster().claims();
    let with_room = claims.values().filter(|claim| claim.meta.annotations.contains_key(keys::BUFFER_ROOM));
    assert_eq!((claims.len(), with_room.count()), (2, 1));
}

#[test]
fn making_room_in_vain_is_tried_less_and_less_often() {
    let confined = |mut app: App, key, value| {
        app.needs().nodes = NodeFilter::all_of(vec![Requirement::equals(key, value)]);
        app
    };
    let job = |name, millicpus, zone| {
        let pod = Arc::new(confined(App::new(name, millicpus, 1).owned_by(None), keys::ZONE, zone).pod);
        ScenarioEvent::Job(Job { pod, pods: 1, runs: minutes(4) })
    };
    // The Jobs leave a large node in one zone and a small one in another, and the spread then wants the small one.
    let day = Day::new(|manifests| {
        let web = confined(App::new("web", 1500, 1).spread(), keys::NODE_POOL, "default");
        manifests.apps = vec![web, confined(App::new("cache", 1500, 1).protected(), keys::ZONE, "b")];
        manifests.pools[0].limits.insert(keys::CPU.into(), 10_000);
    });
    let day = day.at(0, job("large", 4000, "b")).scale_at(5, 2).at(6, job("small", 100, "c"));
    let mut world = day.scale_at(8, 3).scale_at(9, 4).world();
    world.start_log();
    world.run_until(minutes(8 * 60));
    let deletions =
        world.log().requests.iter().filter(|it| matches!(it.1, Request::Delete { kind: Kind::NodeClaim, .. }));
    let times: Vec<_> = deletions.map(|(time, _)| *time).collect();
    let gaps: Vec<_> = times.windows(2).map(|pair| pair[1].duration_since(pair[0]).as_mins()).collect();
    assert!(gaps.len() < 10 && gaps.ends_with(&[32, 64, 128]), "{gaps:?}");
}

#[test]
fn an_expired_node_that_still_has_its_steering_taint_is_replaced_first() {
    let day = Day::new(|manifests| {
        manifests.apps = vec![App::new("web", 2500, 1)];
        manifests.pools[0].template.expire_after = Some(minutes(20));
    });
    let mut world = day.edit_at(15, |manifests| manifests.pools[0].template.expire_after = None).world();
    world.run_until(minutes(3));
    world.stop_controller();
    let machine = world.cluster().machines().find(|it| it.claim.is_some()).unwrap();
    let (claim, mut node) = (machine.claim.unwrap().meta.name.clone(), machine.node.unwrap().clone());
    node.taints.push(Taint::new(keys::STEERING_TAINT, claim, Effect::NoSchedule));
    world.put(node);
    world.run_until(minutes(21));
    world.restart();
    let history = endure(world);
    assert_eq!((history.violations, history.outages, history.nodes_launched), (vec![], vec![], 2));
}

#[test]
fn a_node_that_blocks_its_replacement_finishes_its_drain_while_other_pools_are_out_of_stock() {
    let only = |key, value| PoolRequirement { requirement: Requirement::equals(key, value), min_values: None };
    let day = Day::new(|manifests| {
        let limits = [(keys::NODES.into(), 2)].into();
        manifests.pools.insert(0, Pool { replicas: Some(2), limits, ..Manifests::pool("static") });
        manifests.pools[0].template.requirements =
            vec![only(keys::INSTANCE_TYPE, "t4"), only(keys::CAPACITY_TYPE, keys::ON_DEMAND)];
        manifests.pools[1].template.requirements = vec![only(keys::CAPACITY_TYPE, keys::SPOT)];
        manifests.policies.push(Policy { delete_first: Some(true), ..Manifests::policy("first") });
        manifests.apps = vec![App::new("web", 1900, 4)];
        manifests.apps[0].needs().nodes = NodeFilter::all_of(vec![Requirement::equals(keys::INSTANCE_TYPE, "t4")]);
    });
    let spot = OfferingKey { instance_type: "".into(), zone: "".into(), capacity_type: keys::SPOT.into() };
    let mut world = day.at(0, ScenarioEvent::StockOut(spot, minutes(600))).drift_at(10).world();
    world.run_until(minutes(9));
    let old: Vec<_> = world.cluster().claims().values().map(|claim| claim.meta.name.clone()).collect();
    world.run_until(minutes(60));
    assert!(old.len() == 2 && !old.iter().any(|name| world.cluster().claims().contains_key(name)));
    assert_eq!(world.cluster().pods().values().filter(|pod| pod.ready).count(), 4);
    assert_eq!(world.outages(), []);
}
