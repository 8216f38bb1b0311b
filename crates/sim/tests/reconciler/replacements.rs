//! Expiry ahead of the deadline, room for daemons, static pools, and what blocks a replacement.

use std::sync::Arc;

use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request};

use crate::support::*;

fn protect_a_pod(world: &mut World) -> Pod {
    let pod =
        Pod { do_not_disrupt: DoNotDisrupt::Always, ..Pod::clone(world.cluster().pods().values().next().unwrap()) };
    world.put(pod.clone());
    pod
}

fn static_pool(replicas: i64, limit: Option<i64>) -> World {
    let mut world = World::new();
    world.configure(|settings| settings.gates.static_capacity = true);
    world.edit_pool(|pool| {
        pool.replicas = Some(replicas);
        pool.limits.extend(limit.map(|limit| (keys::NODES.into(), limit)));
        pool.disruption.budgets = vec![budget(BudgetSize::Percent(100))];
    });
    world.restart();
    world.run(15);
    world.deploy("web", 2, pod(500));
    world.run(30);
    assert_eq!(world.fleet(), vec!["small"; replicas as usize]);
    world.forget();
    world
}

#[test]
fn ten_nodes_of_one_age_are_replaced_one_at_a_time_before_their_deadline() {
    let life = SignedDuration::from_hours(6);
    let mut world = World::full_with(10, |pool| pool.template.expire_after = Some(life));
    world.set_budget(1);
    let (first, born) =
        (world.cluster().claims().keys().cloned().collect::<Vec<_>>(), world.first_claim().meta.created);
    world.run(3 * 3600 + 60);
    assert!(world.launches().is_empty());
    world.run_until(3 * 3600, |world| {
        assert!(world.disrupting() <= 1 && world.instances().len() >= 10 && !world.has_unschedulable_pods());
        first.iter().all(|name| !world.cluster().claims().contains_key(name))
    });
    assert!(world.now() < born + life);
    assert_eq!((world.removals(), world.evictions(), world.moves()), (vec!["expired"; 10], 20, 10));
    let mut gaps = world.launches().windows(2).map(|pair| pair[1].0.duration_since(pair[0].0));
    assert!(gaps.all(|gap| gap >= SignedDuration::from_mins(14)), "they were not spread out");
}

#[test]
fn a_blocker_holds_an_expiring_node_until_its_deadline() {
    let mut world = World::full_with(1, |pool| pool.template.expire_after = Some(SignedDuration::from_mins(20)));
    protect_a_pod(&mut world);
    world.run(18 * 60);
    assert!(world.launches().is_empty() && world.says_it_stays("do-not-disrupt"));
    world.run(2 * 60);
    assert_eq!(world.removals(), ["expired"]);
}

#[test]
fn a_full_node_is_reported_for_a_new_daemon_and_replaced_if_the_policy_asks() {
    let mut world = World::full(1);
    world.add_daemon(daemon("agent", 500, &[]));
    world.run(600);
    let node = world.first_node().meta.name;
    assert_eq!(world.count_events("NoRoomForDaemonSet", &format!("node {node} has too little cpu")), 1);
    assert!(world.launches().is_empty() && world.says_it_stays("no DisruptionPolicy resizes"));

    world.edit_policy(|policy| policy.resize_for_daemon_sets = Some(true));
    world.run(600);
    world.assert_clean();
    assert_eq!((world.removals(), world.evictions()), (vec!["resized"], 2));
    assert!(!world.has_unschedulable_pods());
    assert!(world.cluster().nodes().keys().all(|node| world.cluster().pods_on(node).any(|pod| pod.is_daemon())));
}

#[test]
fn pods_move_to_make_room_for_a_new_daemon_unless_they_may_preempt_it() {
    for (priority, evictions) in [(0, 3), (-1, 0)] {
        let mut world = World::full(3);
        world.edit_pool(|pool| pool.disruption.consolidate_after = Some(SignedDuration::from_hours(24)));
        world.add_daemon(Daemon { priority, ..daemon("agent", 500, &[]) });
        world.run(3600);
        world.assert_clean();
        let daemons = world.cluster().pods().values().filter(|pod| pod.is_daemon() && pod.node.is_none()).count();
        assert_eq!((world.evictions(), daemons, world.removals()), (evictions, 3 - evictions, vec![]));
        assert!(world.outages().is_empty());
    }
}

#[test]
fn no_pod_moves_for_a_daemon_whose_host_port_is_taken() {
    let with_port = |name, millicpus| {
        let Daemon { needs, .. } = daemon(name, millicpus, &[]);
        let host_ports = vec![HostPort { address: None, port: 9100, protocol: "TCP".into() }];
        Daemon {
            needs: Arc::new(SchedulingSpec { host_ports, ..SchedulingSpec::clone(&needs) }),
            ..daemon(name, 0, &[])
        }
    };
    let mut world = World::full(2);
    world.edit_pool(|pool| pool.disruption.consolidate_after = Some(SignedDuration::from_hours(24)));
    world.add_daemon(with_port("first", 100));
    world.run(10);
    world.add_daemon(with_port("second", 500));
    world.run(3600);
    assert_eq!((world.evictions(), world.launches().len(), world.has_unschedulable_pods()), (0, 0, true));
}

#[test]
fn a_static_pool_at_its_limit_says_why_it_waits_and_may_delete_first() {
    let mut world = static_pool(2, Some(2));
    world.set_image("new");
    world.run(600);
    assert!(world.launches().is_empty() && world.says_it_stays("spec.limits.nodes"));

    world.edit_policy(|policy| policy.delete_first = Some(true));
    world.run_until(600, |world| {
        let claims = world.cluster().claims();
        assert!(claims.len() <= 2 && world.cluster().machines().any(|it| it.is_in_service() && !it.is_deleting()));
        world.has_rolled_to("new") && claims.len() == 2
    });
    assert_eq!(world.removals(), ["drifted"; 2]);
}

#[test]
fn a_static_pool_counts_a_replacement_whose_creation_is_being_retried() {
    let mut world = static_pool(5, Some(6));
    const POLICIES: &[RepairPolicy] = &[RepairPolicy::after("KernelReady", Some(false), 1)];
    world.configure(|settings| (settings.gates.node_repair, settings.cloud.repair_policies) = (true, POLICIES));
    world.answer(|it| matches!(it, Request::CreateClaim { .. }), Outcome::Failed("too many requests".into()));
    world.set_image("new");
    world.run_until(30, |world| world.moves() == 1);
    let is_source = |claim: &&Claim| claim.meta.annotations.contains_key(keys::MOVE);
    world.run(1);
    let other = world.cluster().claims().values().find(|claim| !is_source(claim)).unwrap();
    let mut node = world.cluster().machine_of_claim(other).node.unwrap().clone();
    node.conditions.0.push(condition("KernelReady", false, world.now() - seconds(60)));
    world.put(node);
    world.run(20);
    world.stop_intercepting();
    world.run_checking(600, |world| assert!(world.cluster().claims().len() <= 6));
    assert_eq!(world.removed("unhealthy"), 1);
}

#[test]
fn the_gate_lets_a_static_pool_delete_first_unless_a_policy_forbids_it() {
    for (of_policy, removed) in [(None, 2), (Some(false), 0)] {
        let mut world = static_pool(2, Some(2));
        world.configure(|settings| settings.gates.terminate_first = true);
        world.restart();
        world.edit_policy(|policy| policy.delete_first = of_policy);
        world.set_image("new");
        world.run(1200);
        assert_eq!(world.removed("drifted"), removed);
    }
}

#[test]
fn a_limit_below_a_static_pools_replicas_halts_no_rollout() {
    let mut world = static_pool(2, Some(2));
    world.edit_policy(|policy| policy.delete_first = Some(true));
    world.set_image("new");
    world.run_until(60, |world| world.removed("drifted") == 1);
    world.edit_pool(|pool| pool.replicas = Some(3));
    world.run(3600);
    assert_eq!((world.halt(), world.cluster().nodes().len()), (None, 2));
}

#[test]
fn a_static_pool_that_deletes_first_loses_one_node_to_a_bad_image() {
    let mut world = static_pool(3, Some(3));
    world.edit_policy(|policy| policy.delete_first = Some(true));
    world.set_boot_time(|_| 100_000);
    world.set_image("bad");
    world.run(3600);
    assert_eq!((world.halt().is_some(), world.removed("drifted"), world.cluster().nodes().len()), (true, 1, 2));
}

#[test]
fn a_static_pool_is_replaced_one_for_one_within_its_limit_and_keeps_its_zones() {
    let mut world = static_pool(6, Some(8));
    let zones = |world: &World| world.instances().into_iter().filter(|each| each.labels[keys::ZONE] == "b").count();
    let before = zones(&world);
    world.set_image("new");
    world.run_until(900, |world| {
        let in_service = world.cluster().machines().filter(|it| it.is_in_service() && !it.is_deleting()).count();
        assert!(world.cluster().claims().len() <= 8 && in_service >= 6 && !world.has_unschedulable_pods());
        world.has_rolled_to("new")
    });
    world.run(120);
    assert_eq!((world.removals(), world.launches().len(), zones(&world)), (vec!["drifted"; 6], 6, before));
}

#[test]
fn a_static_pool_that_is_paused_in_a_wave_keeps_its_old_nodes() {
    let mut world = static_pool(2, None);
    world.scale("web", 0);
    world.set_image("new");
    world.run_until(60, |world| world.nodes_with_image("new") == 1);
    world.edit_policy(|policy| policy.paused = true);
    world.run(300);
    assert_eq!((world.instances().len(), world.nodes_with_image("new")), (2, 0));
}

#[test]
fn a_protected_pod_keeps_a_drifted_node_and_no_other() {
    let mut world = World::full(3);
    protect_a_pod(&mut world);
    world.set_image("new");
    world.run(900);
    world.assert_clean();
    assert!(world.nodes_with_image("new") == 2 && world.says_it_stays("do-not-disrupt"));
}

#[test]
fn a_termination_grace_period_bounds_what_a_pod_can_hold_up() {
    let grace = SignedDuration::from_mins(10);
    let mut world = World::full_with(1, |pool| pool.template.termination_grace_period = Some(grace));
    let protected = protect_a_pod(&mut world);
    world.set_image("new");
    world.run(9 * 60);
    assert!(world.cluster().pods()[&protected.id].deleting.is_none());
    world.run_until(120, |world| world.has_rolled_to("new"));
    assert_eq!((world.launches().len(), world.removals()), (1, vec!["drifted"]));
}

#[test]
fn a_spent_pod_budget_holds_a_drifted_node_unless_it_has_a_grace_period() {
    for grace in [None, Some(SignedDuration::from_mins(2))] {
        let mut world = World::full_with(1, |pool| pool.template.termination_grace_period = grace);
        world.limit_evictions("web", 0);
        world.set_image("new");
        world.run(900);
        assert_eq!(
            (world.has_rolled_to("new"), world.launches().len()),
            (grace.is_some(), usize::from(grace.is_some()))
        );
    }
}

#[test]
fn a_pod_that_tolerates_every_taint_does_not_keep_a_drifted_node_if_a_policy_allows_downtime() {
    let mut world = World::full(1);
    world.edit_policy(|policy| policy.workloads.allow_downtime = Some(true));
    let tolerant = pod_with(100, |needs| needs.tolerations = vec![Toleration::default()]);
    world.deploy("tolerant", 1, tolerant);
    world.run(30);
    world.set_image("new");
    world.run_until(120, |world| world.has_rolled_to("new"));
    assert_eq!(world.launches().len(), 1);
}

#[test]
fn a_pod_with_nowhere_to_go_keeps_its_node_and_the_others_roll() {
    let mut world = World::full(3);
    let first = world.cluster().pods_on(&world.first_node().meta.name).next().unwrap().clone();
    let nodes = NodeFilter::all_of(vec![Requirement::new("image", Operator::DoesNotExist, [""; 0])]);
    world.put(Pod {
        needs: Arc::new(SchedulingSpec { nodes, ..SchedulingSpec::clone(&first.needs) }),
        ..Pod::clone(&first)
    });
    world.set_image("new");
    world.run(900);
    assert!(world.nodes_with_image("new") == 2 && world.says_it_stays(&format!("pod {} would have nowhere", first.id)));
}

#[test]
fn a_pool_at_its_limit_rolls_through_the_room_that_it_has() {
    let mut world = World::oversized(4);
    world.edit_pool(|pool| {
        pool.disruption.consolidate_after = None;
        pool.limits.insert(keys::CPU.into(), 32_000);
    });
    world.set_image("new");
    world.run_until(900, |world| {
        assert!(world.cluster().pool_usage()["default"].cpu <= 32_000);
        world.has_rolled_to("new")
    });
}

#[test]
fn an_empty_drifted_node_goes_though_the_pool_never_consolidates() {
    let mut world = World::full(3);
    world.scale("web", 0);
    world.set_image("new");
    world.run_until(60, World::is_bare);
    assert_eq!((world.removals(), world.launches().len()), (vec!["drifted"; 3], 0));
}

#[test]
fn a_pod_whose_own_drain_is_held_does_not_keep_the_drifted_node_that_waits_for_it() {
    let mut world = World::full_with(1, |pool| pool.disruption.consolidate_after = Some(SignedDuration::ZERO));
    world.set_pod_budget("web", "web", 0);
    world.delete_claim(world.first_claim());
    world.run(60);
    assert_eq!(world.fleet().len(), 2);
    world.set_image("new");
    world.run(900);
    assert_eq!((world.removed("drifted"), world.nodes_with_image("new"), world.fleet().len()), (1, 1, 2));
}
