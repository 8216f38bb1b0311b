//! A Deployment's last Ready pod, and the last Ready pods whose successors cannot start first.

use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request, sweep};
use dovetail_sim::{ScenarioEvent, WorkloadKind};
use dovetail_state::ModelObject;

use crate::support::*;

/// A large node with the one pod of `solo`, whose successors take 30 s to start.
fn single(template: Pod) -> World {
    let mut world = World::roomy(|world| world.deploy("solo", 1, labelled("solo", template)));
    world.set_start_time("solo", Some(30));
    world
}

fn reparentings(world: &World) -> usize {
    world.count_requests(|request| matches!(request, Request::Reparent { .. }))
}

fn until_reparented(world: &mut World) {
    world.consolidate();
    world.run_until(60, |world| world.cluster().reparented_pods().count() == 1);
}

#[track_caller]
fn assert_one_pod_and_no_outage(world: &World) {
    let pods: Vec<_> = world.cluster().pods().values().map(|pod| (pod.ready, pod.reparented.is_some())).collect();
    assert_eq!((pods, world.outages().len()), (vec![(true, false)], 0));
}

#[test]
fn the_successor_is_ready_before_the_pod_is_evicted() {
    let mut world = single(pod(100));
    world.consolidate();
    world.run(120);
    assert_one_pod_and_no_outage(&world);
    assert_eq!((world.fleet(), reparentings(&world), world.evictions()), (vec!["small"], 1, 1));
}

#[test]
fn only_a_policy_passes_a_budget_that_blocks_for_ever() {
    let mut world = single(pod(100));
    world.limit_evictions("solo", 0);
    world.consolidate();
    world.run(600);
    assert_eq!((world.fleet(), reparentings(&world)), (vec!["large"], 0));
    world.edit_policy(|policy| policy.workloads.pass_blocking_budgets = Some(true));
    world.run(120);
    assert_one_pod_and_no_outage(&world);
    assert_eq!(world.fleet(), ["small"]);
}

#[test]
fn a_successor_that_fails_is_taken_back_and_not_tried_again_for_an_hour() {
    for is_quota_full in [false, true] {
        let mut world = single(pod(100));
        world.set_start_time("solo", None);
        world.fill_quota(&id("solo"), is_quota_full);
        until_reparented(&mut world);
        world.run(700);
        world.restart();
        world.run(2800);
        assert_one_pod_and_no_outage(&world);
        assert_eq!((world.fleet(), reparentings(&world), world.evictions()), (vec!["large"], 1, 0));
        assert_eq!(world.events("SuccessorNotReady").len(), 1);

        world.set_start_time("solo", Some(0));
        world.fill_quota(&id("solo"), false);
        world.run_until(1200, |world| world.fleet() == ["small"]);
    }
}

#[test]
fn crashes_leave_one_pod_of_the_replica_set() {
    for seed in 0..20 {
        let mut world = single(pod(100));
        world.reseed(seed);
        world.start_faults(0.15, 0.1, 0.1);
        world.consolidate();
        world.run(120);
        world.stop_faults();
        world.run_until(3600, |world| world.fleet() == ["small"]);
        assert_one_pod_and_no_outage(&world);
    }
}

#[test]
fn a_rollout_or_a_scale_to_zero_takes_the_pod_back() {
    let mut world = single(pod(100));
    until_reparented(&mut world);
    world.apply(ScenarioEvent::Deploy(id("solo")));
    world.run(300);
    assert_one_pod_and_no_outage(&world);
    assert_eq!(world.cluster().pods().values().next().unwrap().owner.as_ref().unwrap().name, "solo#1");

    let mut world = single(pod(100));
    until_reparented(&mut world);
    world.scale("solo", 0);
    world.run_until(10, |world| world.cluster().pods().is_empty());
}

#[test]
fn a_sweep_gives_the_pod_back() {
    let mut world = single(pod(100));
    until_reparented(&mut world);
    world.stop_controller();
    for request in sweep(world.cluster()) {
        assert_eq!(world.request(&request), Outcome::Done);
    }
    world.run(10);
    assert_one_pod_and_no_outage(&world);
}

#[test]
fn a_pod_that_cannot_be_doubled_moves_for_drift_or_by_policy_but_not_for_a_saving() {
    type Prepare = fn(&mut World);
    let cases: [(&str, Prepare); 6] = [
        ("Recreate", |world| world.edit_deployment(&id("solo"), |it| it.rolling_update = None)),
        ("start-before-stop=false", |world| {
            world.edit_deployment(&id("solo"), |it| it.start_before_stop = Some(false))
        }),
        ("startBeforeStop", |world| world.edit_policy(|policy| policy.workloads.start_before_stop = Some(false))),
        ("may not patch", |world| world.configure(|settings| settings.steering = false)),
        ("StatefulSet", |world| {
            world.scale("solo", 0);
            world.deploy_as(WorkloadKind::StatefulSet, "db", 1, pod(100));
        }),
        ("PersistentVolumeClaim data", |world| {
            world.put(ModelObject::Volume("disk".into(), Volume::default()));
            let claim = VolumeClaim { volume: Some("disk".into()), is_exclusive: true, ..VolumeClaim::default() };
            world.put(ModelObject::VolumeClaim(id("data"), claim));
            let pod = Pod::clone(world.cluster().pods().values().next().unwrap());
            world.put(Pod { volume_claims: vec!["data".into()], ..pod });
        }),
    ];
    for (index, (words, prepare)) in cases.into_iter().enumerate() {
        let mut world = single(pod(100));
        prepare(&mut world);
        world.run(5);
        world.consolidate();
        world.run(600);
        assert_eq!((world.launches().len(), world.count_events("DisruptionBlocked", words)), (0, 1), "{words}");
        match index % 2 {
            0 => world.set_image("new"),
            _ => world.edit_policy(|policy| policy.workloads.allow_downtime = Some(true)),
        }
        world.run_until(300, |world| world.fleet() == ["small"]);
        assert_eq!((reparentings(&world), world.evictions()), (0, 1), "{words}");
    }
}

#[test]
fn a_refused_patch_keeps_the_node() {
    let mut world = single(pod(100));
    world.answer(|request| matches!(request, Request::Reparent { .. }), Outcome::Forbidden("no".into()));
    world.consolidate();
    world.run(540);
    assert_eq!((world.fleet(), reparentings(&world), world.evictions()), (vec!["large"], 1, 0));
}

#[test]
fn the_successor_of_a_pod_that_repels_it_is_planned_into_another_zone() {
    let namespaces = vec!["default".into()];
    let term = AffinityTerm {
        key: keys::ZONE.into(),
        selector: app("solo"),
        namespaces,
        namespace_selector: Selector::Nothing,
    };
    let template = pod_with(100, |needs| needs.anti_affinity.push(term));
    let mut world = single(template.clone());
    world.consolidate();
    world.run_until(120, |world| world.fleet() == ["small"]);
    world.run(1);
    assert_one_pod_and_no_outage(&world);
    assert_eq!((world.launches().len(), world.first_node().meta.labels.label(keys::ZONE)), (1, Some("b")));

    // With one zone, no successor can start first, and drift still moves the pod.
    let mut world = single(template);
    let requirement = Requirement::equals(keys::ZONE, "a");
    world.edit_pool(|pool| pool.template.requirements.push(PoolRequirement { requirement, min_values: None }));
    world.set_image("new");
    world.run_until(300, |world| world.has_rolled_to("new"));
    assert_eq!(reparentings(&world), 0);
}

#[test]
fn a_single_replica_that_is_still_starting_is_not_evicted_for_a_saving() {
    let mut world = World::roomy(|world| {
        world.set_start_time("db", Some(120));
        world.deploy_as(WorkloadKind::StatefulSet, "db", 1, pod(100));
    });
    world.consolidate();
    world.run(600);
    assert_eq!((world.evictions(), world.fleet(), world.ready_pods()), (0, vec!["large"], 1));
}
