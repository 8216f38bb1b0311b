//! Static pools.

use std::sync::Arc;

use dovetail_model::*;
use dovetail_planner::MinValuesPolicy;
use dovetail_planner::{DisruptionInputs, Revalidation, propose};
use dovetail_reconciler::{Outcome, Request};

use crate::support::*;

fn static_world(replicas: i64) -> World {
    let mut world = World::new();
    world.configure(|settings| settings.gates.static_capacity = true);
    scale(&mut world, replicas);
    world.restart();
    world
}

fn running(replicas: i64) -> World {
    let mut world = static_world(replicas);
    world.run(20);
    assert!(world.is_at_rest() && live(&world).len() == replicas as usize);
    world
}

fn scale(world: &mut World, replicas: i64) {
    world.edit_pool(|pool| pool.replicas = Some(replicas));
}

fn require(world: &mut World, key: &str, values: &[&str], min_values: Option<u32>) {
    let requirement = Requirement::new(key, Operator::In, values.iter().map(|value| Name::from(*value)));
    world.edit_pool(|pool| pool.template.requirements.push(PoolRequirement { requirement, min_values }));
}

fn live(world: &World) -> Vec<Claim> {
    world.cluster().claims().values().filter(|claim| claim.meta.deleting.is_none()).cloned().collect()
}

fn count_labelled(world: &World, key: &str, value: &str) -> usize {
    live(world).iter().filter(|claim| claim.meta.labels.label(key) == Some(value)).count()
}

/// Why the pool is short of its replicas, by its events.
fn complaints(world: &World) -> Vec<String> {
    world.events("FailedScaling").iter().map(|message| message.split_once(": ").unwrap().1.into()).collect()
}

fn creations(world: &World) -> usize {
    world.count_requests(|request| matches!(request, Request::CreateClaim { .. }))
}

fn bind(world: &mut World, claim: &Claim, template: Pod) {
    world.create_pod("Job", "job", Pod { node: claim.status.node_name.clone(), phase: Phase::Running, ..template });
}

#[test]
fn the_cheapest_nodes_are_spread_over_zones_and_stay_although_empty() {
    let mut world = running(4);
    world.run(120);
    assert_eq!((world.fleet(), count_labelled(&world, keys::ZONE, "a")), (vec!["small"; 4], 2));
    assert_eq!((world.launches().len(), world.removals()), (4, vec![]));
    assert!(world.pool().status.conditions.is_true("Ready"));
    assert_eq!(world.pool().status.nodes, Some(4));
}

#[test]
fn with_the_gate_off_the_pool_is_left_as_it_is_and_says_why() {
    let mut world = running(2);
    world.configure(|settings| settings.gates.static_capacity = false);
    for replicas in [5, 0] {
        scale(&mut world, replicas);
        world.run(30);
        assert_eq!(live(&world).len(), 2);
    }
    assert!(world.pool().status.conditions.get("ValidationSucceeded").unwrap().message.contains("StaticCapacity"));
}

#[test]
fn a_node_has_room_for_its_daemons() {
    let mut world = static_world(1);
    world.add_daemon(daemon("agent", 3000, &[]));
    world.run(20);
    assert_eq!((world.fleet(), world.first_claim().spec.requests.cpu), (vec!["medium"], 3000));

    world.add_daemon(daemon("giant", 6000, &[]));
    scale(&mut world, 2);
    world.run(30);
    assert_eq!(complaints(&world), ["no instance type that it allows has room for the DaemonSets"]);
}

#[test]
fn min_values_hold_unless_the_policy_relaxes_them() {
    let mut world = static_world(1);
    require(&mut world, keys::INSTANCE_TYPE, &["medium", "large", "unknown"], Some(3));
    world.run(20);
    assert_eq!(
        complaints(&world),
        ["minValues asks for 3 values of node.kubernetes.io/instance-type, and 2 are on offer"]
    );

    world.configure(|settings| settings.solver.min_values = MinValuesPolicy::BestEffort);
    world.run(20);
    assert_eq!(world.fleet(), ["medium"]);
    assert_eq!(world.first_claim().meta.annotations[keys::MIN_VALUES_RELAXED], "true");
}

#[test]
fn a_reservation_is_used_first_and_not_overdrawn() {
    let mut world = static_world(5);
    let reservation = Offering {
        labels: Arc::new(labels(&[(keys::ZONE, "b"), (keys::CAPACITY_TYPE, keys::RESERVED)])),
        available: true,
        reserved: Some(3),
        ..Offering::default()
    };
    world.edit_instance_types(|types| {
        types.iter_mut().find(|it| it.name == "large").unwrap().offerings.push(reservation)
    });
    world.run(20);
    assert_eq!(count_labelled(&world, keys::CAPACITY_TYPE, keys::RESERVED), 3);
    assert_eq!(count_labelled(&world, keys::ZONE, "a"), 2);
}

#[test]
fn a_zone_that_is_sold_out_is_passed_over() {
    let mut world = static_world(4);
    world.sell_out("", "a", 3600);
    world.run(40);
    assert_eq!((live(&world).len(), count_labelled(&world, keys::ZONE, "b")), (4, 4));
}

#[test]
fn pending_pods_use_its_room_but_buy_nothing() {
    let mut world = static_world(2);
    world.set_boot_time(|_| 20);
    world.deploy("web", 3, pod(2000));
    world.run(15);
    assert_eq!(live(&world).iter().map(|claim| claim.planned_pods.len()).collect::<Vec<_>>(), [1, 1]);
    world.run(60);
    assert_eq!((world.launches().len(), world.cluster().unbound_pods().count()), (2, 1));

    scale(&mut world, 3);
    world.run(15);
    assert!(live(&world).iter().any(|claim| claim.planned_pods.len() == 1));
    world.run_until(30, World::is_at_rest);
}

#[test]
fn the_limit_counts_a_node_that_is_still_draining() {
    let mut world = running(2);
    world.edit_pool(|pool| pool.limits = [(keys::NODES.into(), 2)].into());
    let claim = world.first_claim();
    bind(&mut world, &claim, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(100) });
    world.delete_claim(claim);
    world.run(60);
    assert_eq!(world.launches().len(), 2);
    assert!(matches!(&complaints(&world)[..], [why] if why.starts_with("spec.limits.nodes is 2")));

    let held = world.cluster().pods().keys().next().unwrap().clone();
    world.remove_pod(&held);
    world.run(30);
    assert_eq!((world.launches().len(), live(&world).len()), (3, 2));
}

#[test]
fn a_large_step_waits_for_its_launches() {
    let mut world = static_world(100_000);
    world.set_launch_interval(seconds(1));
    world.run(20);
    assert!((50..=50 + world.launches().len()).contains(&creations(&world)), "{}", creations(&world));
}

#[test]
fn claims_that_keep_failing_are_made_ever_more_slowly_until_an_edit() {
    let mut world = static_world(1);
    world.answer(|request| matches!(request, Request::CreateClaim { .. }), Outcome::Forbidden("no".into()));
    world.run(600);
    // Each claim is sent four times.
    assert!((12..=32).contains(&creations(&world)), "{}", creations(&world));
    assert!(matches!(&complaints(&world)[..], [why] if why.contains("keep failing")));

    world.stop_intercepting();
    world.edit_pool(|_| {});
    world.run_until(10, |world| world.launches().len() == 1);
}

#[test]
fn the_nodes_whose_loss_hurts_least_go_first_whatever_the_budget() {
    let mut world = running(5);
    world.edit_policy(|policy| policy.workloads.allow_lost_work = Some(true));
    let claims = live(&world);
    bind(&mut world, &claims[0], Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(100) });
    bind(&mut world, &claims[1], Pod { priority: 1_000_000_000, ..pod(100) });
    for index in [2, 2, 3] {
        bind(&mut world, &claims[index], pod(100));
    }
    world.answer(|request| matches!(request, Request::Launch { .. }), Outcome::Failed("busy".into()));
    world.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(0))]);
    scale(&mut world, 6);
    world.run(3);
    assert_eq!(live(&world).len(), 6);

    for replicas in (0..=5).rev() {
        scale(&mut world, replicas as i64);
        world.run(2);
        let names = |claims: &[Claim]| claims.iter().map(|claim| claim.meta.name.clone()).collect::<Vec<_>>();
        assert_eq!(names(&live(&world)), names(&claims[..replicas]));
    }
    world.run(60);
    assert_eq!(world.removals(), ["overprovisioned"; 6]);
    assert_eq!(world.instances().len(), 1, "do-not-disrupt holds the drain");
}

#[test]
fn a_node_that_is_wanted_again_before_its_deletion_gets_through_stays() {
    let mut world = running(3);
    world.answer(|request| matches!(request, Request::Delete { .. }), Outcome::Failed("busy".into()));
    scale(&mut world, 1);
    world.run(5);
    scale(&mut world, 2);
    world.run(1);
    world.stop_intercepting();
    world.run(60);
    assert_eq!((live(&world).len(), world.launches().len()), (2, 3));
}

#[test]
fn crashes_neither_overshoot_nor_remove_too_many() {
    for seed in 0..30 {
        let mut world = static_world(0);
        world.reseed(seed);
        for (replicas, allowed) in [(7, 0..=7), (3, 3..=7)] {
            world.start_faults(0.05, 0.1, 0.1);
            scale(&mut world, replicas);
            let check = |world: &World| {
                assert!(allowed.contains(&live(world).len()), "seed {seed}: {} claims", live(world).len())
            };
            world.run_checking(40, check);
            world.stop_faults();
            world.run_checking(60, check);
            assert!(world.is_at_rest(), "seed {seed}");
            assert_eq!((world.instances().len(), world.launches().len()), (replicas as usize, 7), "seed {seed}");
        }
    }
}

/// Nodes of the small type that one pod of `web` each fills, in a pool with no budget.
fn filled(replicas: i64) -> World {
    let mut world = static_world(0);
    require(&mut world, keys::INSTANCE_TYPE, &["small"], None);
    scale(&mut world, replicas);
    world.run(20);
    world.deploy("web", replicas as usize, labelled("web", pod(1500)));
    world.run(20);
    world.forget();
    world
}

#[test]
fn nothing_is_launched_for_a_drifted_node_while_a_pending_pod_would_take_the_room() {
    let mut world = filled(1);
    world.deploy("late", 1, pod(1500));
    world.run(20);
    world.set_image("new");
    world.run(3600);
    assert_eq!((world.launches().len(), world.evictions()), (0, 0));
    assert!(world.says_it_stays("would take the room on its replacement"));
    world.scale("late", 0);
    world.run_until(300, |world| world.has_rolled_to("new"));
}

#[test]
fn a_wave_does_not_wait_for_a_source_that_was_deleted_as_surplus() {
    let mut world = filled(2);
    world.answer(|request| matches!(request, Request::Evict { .. }), Outcome::EvictionRefused("no".into()));
    world.set_image("new");
    world.run_until(60, |world| world.disrupting() == 1);
    let mut source = live(&world).into_iter().find(|it| it.status.conditions.is_true("DisruptionReason")).unwrap();
    source.meta.annotations.insert(keys::DELETION_CAUSE.into(), "overprovisioned".into());
    world.delete_claim(source);
    world.run_until(300, |world| world.moves() == 2);
}

#[test]
fn a_node_with_a_workloads_last_pod_is_removed_last() {
    let mut world = filled(3);
    world.scale("web", 2);
    world.run(5);
    world.deploy_as(
        dovetail_sim::WorkloadKind::StatefulSet,
        "db",
        1,
        Pod { deletion_cost: Some(-1 << 26), ..pod(1500) },
    );
    world.run(5);
    scale(&mut world, 2);
    world.run(300);
    assert_eq!((live(&world).len(), world.ready_pods_of("db")), (2, 1));
}

#[test]
fn a_crash_just_after_the_deletion_leaves_a_scale_down_paced() {
    let mut world = running(1);
    world.deploy_as(dovetail_sim::WorkloadKind::Job, "job", 1, pod(100));
    world.run(5);
    scale(&mut world, 0);
    world.run_until(30, |world| world.first_claim().meta.deleting.is_some());
    // The pool no longer shows why the node goes.
    scale(&mut world, 1);
    world.restart();
    world.run(300);
    let causes: Vec<_> = world.cluster().claims().values().filter_map(Cause::stored_on).collect();
    assert_eq!((causes, world.evictions()), (vec![Cause::Overprovisioned], 0));
}

#[test]
fn a_node_that_is_wanted_again_before_its_deletion_loses_the_stored_cause() {
    let mut world = running(1);
    world.answer(|request| matches!(request, Request::Delete { .. }), Outcome::Failed("timed out".into()));
    scale(&mut world, 0);
    world.run_until(30, |world| Cause::stored_on(&world.first_claim()).is_some());
    scale(&mut world, 1);
    world.run(60);
    assert_eq!(Cause::stored_on(&world.first_claim()), None);
}

#[test]
fn a_planned_replacement_is_dropped_if_the_last_place_was_taken_during_the_search() {
    let mut world = filled(2);
    world.edit_pool(|pool| pool.limits = [(keys::NODES.into(), 3)].into());
    let (mut cluster, mut claim, now) = (world.snapshot(), world.first_claim(), world.now());
    claim.spec.expire_after = Some(seconds(1));
    cluster.insert_claim(claim.clone());
    let (mut inputs, options) = (DisruptionInputs::default(), Default::default());
    inputs.gates.static_capacity = true;
    let plan = propose(&cluster, &inputs, &options, now);
    let revalidation = Revalidation::new(&cluster, &plan, &inputs, &options, now);
    let moves =
        |cluster: &Cluster| revalidation.replacements(cluster, world.pool(), plan.replacements[0].clone()).len();
    let mut with_new_claim = cluster.clone();
    with_new_claim.insert_claim(Claim { meta: Meta { name: "new".into(), ..claim.meta }, ..Claim::default() });
    assert_eq!((moves(&cluster), moves(&with_new_claim)), (1, 0));
}

#[test]
fn a_pool_at_its_limit_names_the_annotation_that_keeps_an_expired_node() {
    let mut world = filled(2);
    world.deploy("guarded", 2, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(300) });
    world.edit_pool(|pool| pool.limits = [(keys::NODES.into(), 2)].into());
    world.edit_policy(|policy| policy.delete_first = Some(true));
    world.run(5);
    let mut claim = world.first_claim();
    claim.spec.expire_after = Some(seconds(1));
    world.put(claim);
    world.run(300);
    assert_eq!((world.count_events("ExpiryBlocked", "do-not-disrupt"), world.removals().len()), (1, 0));
}

#[test]
fn drift_and_expiry_together_keep_within_the_node_limit() {
    let mut world = filled(2);
    world.edit_pool(|pool| pool.limits = [(keys::NODES.into(), 3)].into());
    world.stop_controller();
    let mut claim = world.first_claim();
    claim.spec.expire_after = Some(seconds(1));
    world.put(claim);
    world.set_image("new");
    world.restart();
    world.run_checking(300, |world| assert!(world.cluster().claims().len() <= 3));
    assert!(world.has_rolled_to("new"));
}
