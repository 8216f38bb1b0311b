//! Nodes past their `expireAfter`. Budgets of zero keep moves from replacing a node ahead of it.

use dovetail_model::*;
use dovetail_reconciler::Request;
use dovetail_sim::WorkloadKind;

use crate::support::*;

fn fleet(nodes: usize, template: Pod, edit: impl FnOnce(&mut Template)) -> World {
    let mut world = World::new();
    world.edit_pool(|pool| {
        pool.disruption.budgets = vec![budget(BudgetSize::Nodes(0))];
        edit(&mut pool.template);
    });
    world.deploy("web", nodes, template);
    world.run(30);
    assert!(world.is_at_rest());
    world
}

fn expiring(nodes: usize, minutes: i64) -> World {
    let mut world =
        fleet(nodes, pod(8000), |template| template.expire_after = Some(SignedDuration::from_mins(minutes)));
    world.edit_pool(|pool| pool.template.expire_after = None);
    world
}

fn deleting(world: &World) -> usize {
    world.cluster().claims().values().filter(|claim| claim.meta.deleting.is_some()).count()
}

fn limit_nodes(world: &mut World, nodes: i64) {
    world.edit_pool(|pool| pool.limits = [(keys::NODES.into(), nodes)].into());
}

#[test]
fn do_not_disrupt_on_a_node_keeps_it_until_it_expires() {
    let mut world = expiring(1, 5);
    world.set_budget(1);
    let mut node = world.first_node();
    node.meta.annotations.insert(keys::DO_NOT_DISRUPT.into(), "true".into());
    world.put(node);
    world.run(260);
    assert_eq!(world.launches().len(), 1);
    world.run_until(120, |world| world.removed("expired") == 1);
}

#[test]
fn expired_nodes_go_in_turn_whatever_the_budget_and_each_replacement_comes_first() {
    let mut world = expiring(3, 5);
    world.run(260);
    assert_eq!(world.launches().len(), 3);
    world.run_checking(300, |world| assert!(deleting(world) <= 1 && !world.has_unschedulable_pods()));
    assert_eq!(world.removals(), ["expired"; 3]);
    assert!(world.is_at_rest());
}

#[test]
fn a_fleet_found_long_overdue_goes_in_turn_too() {
    let mut world = expiring(3, 60);
    world.stop_controller();
    world.run(1000 * 3600);
    world.restart();
    world.run_checking(300, |world| assert!(deleting(world) <= 1 && world.ready_pods() >= 2));
    assert_eq!(world.removals(), ["expired"; 3]);
}

#[test]
fn a_policy_has_them_deleted_at_their_deadline() {
    let mut world = expiring(3, 5);
    let deadline = world.first_claim().meta.created + SignedDuration::from_mins(5);
    world.edit_policy(|policy| policy.force_expiry = Some(true));
    world.run_until(300, |world| deleting(world) == 3);
    // One call stores the cause, and the next deletes.
    assert_eq!((world.now(), world.launches().len()), (deadline + SignedDuration::from_millis(45), 3));
}

#[test]
fn in_a_stock_out_they_stay_with_a_warning_and_go_once_it_is_over() {
    let mut world = expiring(3, 5);
    world.sell_out("", "", 3600);
    world.run(3500);
    assert_eq!((world.removed("expired"), world.evictions(), world.ready_pods()), (0, 0, 3));
    assert!(world.reports().any(|report| report.reason == "ExpiryBlocked" && report.is_warning));
    world.run_until(3 * 3600, |world| world.removed("expired") == 3);
    assert!(world.outages().is_empty());
}

#[test]
fn at_a_limit_one_is_deleted_first_and_the_next_waits_for_its_successor() {
    let mut world = expiring(3, 5);
    limit_nodes(&mut world, 3);
    world.set_boot_time(|_| 100);
    world.run_checking(900, |world| assert!(world.ready_pods() >= 2 && deleting(world) <= 1));
    assert_eq!((world.removals(), world.ready_pods()), (vec!["expired"; 3], 3));
}

#[test]
fn at_a_limit_a_node_stays_whose_deletion_would_take_a_workload_down() {
    let mut world = fleet(0, pod(1), |template| template.expire_after = Some(SignedDuration::from_mins(5)));
    limit_nodes(&mut world, 1);
    world.deploy_as(WorkloadKind::StatefulSet, "db", 1, pod(8000));
    world.run(3600);
    assert_eq!((world.removals(), world.count_events("ExpiryBlocked", "last Ready pod")), (vec![], 1));
}

#[test]
fn a_node_that_cannot_go_gives_up_its_turn() {
    let mut world = expiring(3, 5);
    let first = Pod::clone(world.cluster().pods().values().next().unwrap());
    let pinned = NodeFilter::all_of(vec![Requirement::equals(keys::HOSTNAME, first.node.clone().unwrap())]);
    world.put(Pod { needs: pod_with(8000, |needs| needs.nodes = pinned).needs, ..first });
    world.run(900);
    assert_eq!((world.removed("expired"), world.events("ExpiryBlocked").len()), (2, 1));
}

#[test]
fn with_a_grace_period_the_deadline_is_firm_even_in_a_stock_out() {
    let mut world = fleet(2, pod(8000), |template| {
        template.expire_after = Some(SignedDuration::from_mins(5));
        template.termination_grace_period = Some(SignedDuration::from_mins(20));
    });
    let firm = world.first_claim().meta.created + SignedDuration::from_mins(25);
    world.sell_out("", "", 7200);
    world.run(18 * 60);
    assert_eq!((world.removed("expired"), world.ready_pods()), (0, 2));
    world.run_until(600, |world| world.ready_pods() == 0);
    assert!(world.now() <= firm && world.now() >= firm - seconds(31), "{}", world.now());
}

#[test]
fn a_postponement_that_an_earlier_release_stored_still_holds() {
    let mut world = expiring(1, 5);
    let (mut claim, until) = (world.first_claim(), world.now() + SignedDuration::from_hours(1));
    claim.meta.annotations.insert(keys::EXPIRY_POSTPONED.into(), until.to_string().into());
    world.put(claim);
    assert!(world.run_until(3700, |world| world.removed("expired") == 1) >= 3600);
}

#[test]
fn only_a_grace_period_ends_a_protected_pod() {
    for grace in [None, Some(SignedDuration::from_mins(1))] {
        let mut world = fleet(1, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(8000) }, |template| {
            template.expire_after = Some(SignedDuration::from_mins(3));
            template.termination_grace_period = grace;
        });
        let name = world.first_claim().meta.name;
        world.run(220);
        assert_eq!((world.removed("expired"), world.evictions()), (1, 0));
        assert_eq!(
            world.count_requests(|request| matches!(request, Request::DeletePod { .. })),
            usize::from(grace.is_some())
        );
        assert_eq!(world.cluster().claims().contains_key(&name), grace.is_none());
        assert_eq!(world.launches().len(), 1 + usize::from(grace.is_some()), "only a pod that will leave gets room");
    }
}

#[test]
fn nodes_that_expire_before_they_join_are_not_bought_without_end() {
    let mut world = World::new();
    world.set_boot_time(|_| 60);
    world.edit_pool(|pool| pool.template.expire_after = Some(SignedDuration::from_secs(10)));
    world.deploy("web", 1, pod(1000));
    world.run(600);
    assert!((3..=8).contains(&world.launches().len()), "{} launches", world.launches().len());
}

#[test]
fn pods_that_are_pending_at_the_limit_do_not_keep_expired_nodes() {
    let mut world = expiring(3, 30);
    limit_nodes(&mut world, 3);
    world.scale("web", 6);
    world.run_checking(3 * 3600, |world| assert!(world.ready_pods() >= 2));
    assert_eq!((world.removed("expired"), world.ready_pods()), (3, 3));
}

#[test]
fn a_node_that_a_pod_disruption_budget_pins_stays_with_a_warning_and_nothing_is_launched() {
    let mut world = fleet(1, labelled("web", pod(8000)), |template| template.expire_after = Some(seconds(300)));
    world.limit_evictions("web", 0);
    world.run(3600);
    assert_eq!((world.launches().len(), world.count_events("ExpiryBlocked", "PodDisruptionBudget")), (1, 1));
}

#[test]
fn expired_nodes_keep_to_a_budget_while_earlier_drains_last() {
    let mut world = expiring(5, 5);
    // Their pods have room on a node that is there already, so no launch spaces the moves out.
    world.buffer("room", 5, pod(8000));
    world.set_pod_stop(seconds(100));
    world.edit_policy(|policy| (policy.paused, policy.workloads.pace_by_owner) = (true, Some(false)));
    world.run(265);
    world.set_budget(1);
    world.edit_policy(|policy| policy.paused = false);
    world.run_checking(1200, |world| assert!(world.disrupting() <= 2, "{}", world.disrupting()));
    assert_eq!(world.removed("expired"), 5);
}

#[test]
fn a_policy_ends_an_expired_node_although_its_workload_stays_degraded() {
    let mut world = expiring(3, 5);
    world.break_pods_on(Requirement::new("image", Operator::DoesNotExist, [""; 0]));
    let old: Vec<_> = world.cluster().claims().keys().cloned().collect();
    world.edit_policy(|policy| policy.force_expiry = Some(true));
    world.run_until(3 * 3600, |world| old.iter().all(|claim| !world.cluster().claims().contains_key(claim)));
}

#[test]
fn pods_that_tolerate_every_taint_move_before_their_expired_node_ends() {
    for replicas in [1, 3] {
        let mut world = fleet(1, pod(6000), |template| template.expire_after = Some(SignedDuration::from_mins(5)));
        world.edit_pool(|pool| pool.template.expire_after = None);
        let tolerant = pod_with(100, |needs| needs.tolerations = vec![Toleration::default()]);
        world.deploy("tolerant", replicas, labelled("tolerant", tolerant));
        world.run(10);
        world.set_start_time("tolerant", Some(30));
        world.run_checking(900, |world| assert!(world.ready_pods_of("tolerant") > 0));
        assert_eq!(world.removed("expired"), 1);
    }
}

#[test]
fn a_pod_that_names_the_disrupted_taint_runs_until_its_node_ends() {
    let toleration = Toleration { key: Some(keys::DISRUPTED_TAINT.into()), ..Toleration::default() };
    let template = pod_with(100, |needs| needs.tolerations = vec![toleration]);
    let mut world = fleet(1, template, |template| template.expire_after = Some(SignedDuration::from_mins(5)));
    world.run_until(600, |world| world.removed("expired") == 1);
    world.run(60);
    assert_eq!(world.count_requests(|it| matches!(it, Request::Evict { .. } | Request::Reparent { .. })), 0);
}

#[test]
fn a_held_pod_that_tolerates_every_taint_delays_no_other_pod() {
    for is_annotated in [true, false] {
        let mut world = fleet(2, pod(3000), |template| template.expire_after = Some(SignedDuration::from_mins(5)));
        world.edit_pool(|pool| pool.template.expire_after = None);
        world.edit_policy(|policy| policy.force_expiry = Some(true));
        let tolerant = pod_with(100, |needs| needs.tolerations = vec![Toleration::default()]);
        let do_not_disrupt = if is_annotated { DoNotDisrupt::Always } else { DoNotDisrupt::Unset };
        world.deploy("tolerant", 2, labelled("tolerant", Pod { do_not_disrupt, ..tolerant }));
        world.set_pod_budget("tolerant", "tolerant", i32::from(is_annotated));
        let node = world.first_node().meta.name;
        world.run(600);
        let left: Vec<_> = world.cluster().pods_on(&node).map(|pod| &pod.id.name[..3]).collect();
        assert_eq!(left, ["tol"; 2]);
    }
}

#[test]
fn a_policy_that_forces_expiry_takes_no_degraded_workload_down_before_the_expiry() {
    let mut world = expiring(3, 24 * 60);
    world.break_pods_on(Requirement::new("image", Operator::DoesNotExist, [""; 0]));
    world.edit_policy(|policy| policy.force_expiry = Some(true));
    // As if a replacement ahead of their expiry had left these nodes to termination.
    for mut claim in world.cluster().claims().values().cloned().collect::<Vec<_>>() {
        claim.meta.annotations.insert(keys::DELETION_CAUSE.into(), Cause::Expired.as_str().into());
        world.delete_claim(claim);
    }
    world.run(3600);
    assert_eq!(world.ready_pods(), 2);
}
