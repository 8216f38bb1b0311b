//! Bugs that seeds have found, as written days.

use dovetail_model::{Claim, ObjectId, Pool, PoolRequirement, Requirement, keys};
use dovetail_planner::{Rollout, RolloutPhase};
use dovetail_reconciler::{Outcome, Request};
use dovetail_sim::ScenarioEvent;
use dovetail_sim::faults::{App, Manifests, endure};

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
