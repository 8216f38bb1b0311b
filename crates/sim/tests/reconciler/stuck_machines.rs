//! Machines that stop halfway, and objects that make no sense. No pod waits for ever, and no instance is lost.

use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request};

use crate::support::*;

fn refuse(world: &mut World, is_refused: impl Fn(&Request) -> bool + 'static) {
    world.answer(is_refused, Outcome::Forbidden("a policy says no".into()));
}

fn reason(world: &World, claim: &Name, kind: &str) -> Name {
    world.cluster().claims()[claim].status.conditions.get(kind).unwrap().reason.clone()
}

fn terminations(world: &World) -> usize {
    world.count_requests(|request| matches!(request, Request::Terminate { .. }))
}

fn evictions(world: &World) -> usize {
    world.events("Evicted").len()
}

fn fail_kubelets(world: &mut World) {
    for node in world.cluster().nodes().values().cloned().collect::<Vec<_>>() {
        assert!(node.meta.labels.contains_key(keys::INITIALIZED));
        world.fail_kubelet(&node.meta.name);
    }
}

fn has_removed(world: &World) -> bool {
    !world.removals().is_empty()
}

#[test]
fn a_gated_node_that_stops_being_ready_lets_its_pods_go() {
    let mut world = World::new();
    world.hold_pods("web", true);
    world.deploy("web", 2, pod(7000));
    world.run(10);
    assert_eq!(world.cluster().nodes().values().filter(|node| node.is_gated()).count(), 2);
    fail_kubelets(&mut world);
    world.hold_pods("web", false);
    // The nodes were initialized 5 s ago.
    assert_eq!(world.run_until(60, |world| listed_pods(world) == 0), 25);
    world.run_until(15, World::all_run);
    assert_eq!(world.launches().len(), 4);
}

#[test]
fn a_node_that_stops_being_ready_does_not_stay_cordoned_for_its_daemons() {
    let mut world = World::new();
    world.edit_pool(|pool| pool.limits = [(keys::NODES.into(), 1)].into());
    world.add_daemon(daemon("cni", 1000, &[keys::NOT_READY_TAINT]));
    world.hold_pods("cni", true);
    world.deploy("web", 30, pod(500));
    world.run(10);
    assert!(world.first_node().is_held_for_daemons());
    fail_kubelets(&mut world);
    world.run(12);
    assert!(!world.first_node().cordoned);
    world.run(15);
    assert_eq!((world.first_node().cordoned, listed_pods(&world)), (false, 0));
}

#[test]
fn a_node_that_cannot_be_registered_is_overdue_and_then_removed() {
    let mut world = World::new();
    refuse(&mut world, |request| matches!(request, Request::PatchNode { .. }));
    world.deploy("web", 1, pod(500));
    world.run(290);
    let Meta { name, uid, .. } = world.first_claim().meta;
    assert_eq!(reason(&world, &name, "Registered"), "NodeNotPatched");
    world.run(20);
    assert!(world.first_claim().is_overdue());
    world.run(580);
    assert_eq!(world.removals(), NONE);
    world.run(30);
    assert_eq!(world.removals(), ["registration_timeout"]);
    assert!(!world.has_instance_for(&uid) && !world.cluster().claims().contains_key(&name));
    assert_eq!((world.cluster().nodes().len(), world.launches().len()), (1, 2));
}

#[test]
fn a_node_that_cannot_be_registered_stays_while_it_runs_pods() {
    let mut world = World::new();
    refuse(&mut world, |request| matches!(request, Request::PatchNode { .. }));
    world.deploy("web", 1, pod(500));
    world.run(10);
    let node = Some(world.first_node().meta.name);
    world.create_pod("Job", "early", Pod { node, ..pod(100) });
    world.run(16 * 60);
    assert_eq!((world.removals(), world.launches().len()), (vec![], 2));
}

#[test]
fn a_node_that_joined_while_the_controller_was_away_is_registered() {
    let mut world = World::new();
    world.set_boot_time(|_| 60);
    world.deploy("web", 1, pod(500));
    world.run(10);
    world.stop_controller();
    world.run(20 * 60);
    world.restart();
    world.run_until(10, World::is_at_rest);
    assert_eq!((world.removals(), world.launches().len()), (vec![], 1));
}

#[test]
fn a_launch_that_cannot_be_recorded_is_given_up() {
    for (pods_wait, removal, limit) in [(true, "launch_stalled", 60), (false, "launch_timeout", 300)] {
        let mut world = World::new();
        refuse(&mut world, |request| matches!(request, Request::SetClaimStatus { .. }));
        world.deploy("web", 1, pod(500));
        world.run_until(5, |world| world.instances().len() == 1);
        let uid = world.first_claim().meta.uid;
        world.scale("web", pods_wait.into());
        let took = world.run_until(310, has_removed);
        assert!((limit - 1..=limit).contains(&took), "{took}");
        assert_eq!(world.removals(), [removal]);
        world.run(5);
        assert!(!world.has_instance_for(&uid));
    }
}

#[test]
fn an_unrecorded_instance_that_runs_pods_is_kept() {
    let mut world = World::new();
    refuse(&mut world, |request| matches!(request, Request::SetClaimStatus { .. }));
    world.deploy("web", 1, pod(500));
    world.run(10);
    world.put(Node { taints: Vec::new(), ..world.first_node() });
    world.run(400);
    assert_eq!((world.all_run(), terminations(&world)), (true, 0));
}

#[test]
fn a_claim_that_cannot_get_its_finalizer_times_out() {
    let mut world = World::new();
    refuse(&mut world, |request| matches!(request, Request::PatchClaim { .. }));
    world.create_claim("foreign");
    assert_eq!(world.run_until(310, World::is_bare), 300);
    assert_eq!(world.launches().len(), 0);
}

#[test]
fn a_busy_node_that_never_initializes_stays_and_lets_its_pods_go() {
    let mut world = World::new();
    world.deploy("training", 1, pod_with(500, |needs| needs.requests.set(GPU, 1)));
    world.deploy("web", 1, pod(500));
    world.run(29 * 60);
    let name = world.first_claim().meta.name;
    assert_eq!((world.launches().len(), world.cluster().unbound_pods().count()), (1, 1));
    assert_eq!(reason(&world, &name, "Initialized"), "ResourceNotRegistered");

    world.run(2 * 60);
    let claim = &world.cluster().claims()[&name];
    assert_eq!(reason(&world, &name, "Initialized"), Claim::NODE_OVERDUE);
    assert!(claim.planned_pods.is_empty() && !world.cluster().machine_of_claim(claim).takes_pods());
    assert_eq!((world.removals(), world.launches().len()), (vec![], 2));

    world.add_daemon(daemon("device-plugin", 100, &[]));
    world.run_until(10, World::is_at_rest);
    assert!(!world.cluster().claims()[&name].is_overdue());
}

#[test]
fn a_node_that_cannot_be_labelled_as_initialized_times_out() {
    let mut world = World::new();
    refuse(
        &mut world,
        |it| matches!(it, Request::PatchNode { meta, .. } if meta.labels.contains_key(keys::INITIALIZED)),
    );
    world.hold_pods("web", true);
    world.deploy("web", 1, pod(500));
    world.run(29 * 60);
    assert_eq!(reason(&world, &world.first_claim().meta.name, "Initialized"), "NodeNotPatched");
    world.run(2 * 60);
    assert_eq!(world.removals(), ["initialization_timeout"]);
}

#[test]
fn a_drain_finds_the_pod_that_the_watch_has_missed() {
    let mut world = World::running();
    world.scale("web", 0);
    world.run(2);
    world.bind_unwatched(&world.first_node(), pod(100));
    world.delete_claim(world.first_claim());
    world.run_until(20, |world| terminations(world) > 0);
    assert_eq!(evictions(&world), 1);
}

#[test]
fn pods_that_cannot_be_read_hold_a_termination_up_to_its_deadline() {
    for grace_period in [None, Some(SignedDuration::from_secs(60))] {
        let mut world = World::new();
        world.edit_pool(|pool| pool.template.termination_grace_period = grace_period);
        world.deploy("web", 1, pod(500));
        world.run_until(20, World::is_at_rest);
        refuse(&mut world, |request| matches!(request, Request::ReadPods { .. }));
        world.delete_claim(world.first_claim());
        world.run(58);
        assert_eq!((evictions(&world), terminations(&world)), (1, 0));
        world.run(3);
        assert_eq!(terminations(&world) > 0, grace_period.is_some());
    }
}

fn copy_of(world: &World, meta: &Meta) -> Meta {
    Meta { name: "a-copy".into(), uid: "copy".into(), created: world.now(), ..meta.clone() }
}

#[test]
fn the_oldest_of_two_holders_of_a_provider_id_is_linked_and_then_the_survivor() {
    let world = World::running();
    let (claim, node) = (world.first_claim(), world.first_node());
    let second_claim = Claim { meta: copy_of(&world, &claim.meta), ..claim.clone() };
    let second_node = Node { meta: copy_of(&world, &node.meta), ..node.clone() };
    let links = |cluster: &Cluster| -> Vec<_> {
        cluster.machines().map(|machine| (machine.id().to_string(), machine.node_name().cloned())).collect()
    };
    let original = (claim.meta.name.to_string(), Some(node.meta.name.clone()));
    let copies = ("a-copy".to_owned(), Some(Name::from("a-copy")));

    let mut cluster = world.cluster().clone();
    cluster.insert_claim(second_claim);
    cluster.insert_node(second_node);
    let both = [("a-copy".to_owned(), None), original.clone(), copies.clone()];
    assert_eq!(links(&cluster), both);
    cluster.insert_claim(claim.clone());
    cluster.insert_node(node.clone());
    assert_eq!(links(&cluster), both);

    for (gone_claim, gone_node, left) in [("a-copy", "a-copy", original), (&claim.meta.name, &node.meta.name, copies)] {
        let mut cluster = cluster.clone();
        cluster.remove_claim(gone_claim);
        cluster.remove_node(gone_node);
        assert_eq!(links(&cluster), [left]);
    }
}

#[test]
fn a_second_claim_of_an_instance_is_removed_and_the_instance_stays() {
    let mut world = World::running();
    let claim = world.first_claim();
    world.put(Claim { meta: copy_of(&world, &claim.meta), ..claim.clone() });
    world.run(30);
    assert_eq!(world.cluster().claims().keys().collect::<Vec<_>>(), [&claim.meta.name]);
    assert_eq!((terminations(&world), evictions(&world), world.is_at_rest()), (0, 0, true));
    assert_eq!(world.count_messages("has the same provider ID"), 1);
}

#[test]
fn deleting_either_node_of_an_instance_leaves_it_to_the_other() {
    for deletes_copy in [false, true] {
        let mut world = World::running();
        let node = world.first_node();
        let copy = Node { meta: copy_of(&world, &node.meta), ..node.clone() };
        world.put(copy.clone());
        world.run(5);
        assert_eq!(world.count_messages("have the same provider ID"), 1);
        let (deleted, left) = if deletes_copy { (copy, node) } else { (node, copy) };
        world.delete_node(deleted);
        world.run(30);
        assert_eq!(world.cluster().nodes().keys().collect::<Vec<_>>(), [&left.meta.name]);
        assert_eq!(world.first_claim().status.node_name, Some(left.meta.name));
        assert_eq!((terminations(&world), world.is_at_rest()), (0, true));
    }
}

#[test]
fn an_instance_outlasts_the_drain_of_both_its_nodes() {
    let mut world = World::running();
    let (claim, node) = (world.first_claim(), world.first_node());
    world.put(Node { meta: copy_of(&world, &node.meta), ..node });
    let do_not_disrupt = DoNotDisrupt::For(SignedDuration::from_secs(60));
    let (node, started) = (Some("a-copy".into()), Some(world.now()));
    world.create_pod("Job", "slow", Pod { node, started, do_not_disrupt, ..pod(100) });
    world.delete_claim(claim.clone());
    world.run(58);
    assert_eq!(terminations(&world), 0);
    world.run_until(20, |world| !world.cluster().claims().contains_key(&claim.meta.name));
    assert_eq!((evictions(&world), world.has_instance_for(&claim.meta.uid)), (2, false));
}

#[test]
fn an_unreadable_claim_is_left_alone_until_it_is_deleted() {
    let mut world = World::running();
    world.put(Claim { problem: Some("spec.expireAfter: odd".into()), ..world.first_claim() });
    let claim = world.first_claim();
    world.run(60);
    assert_eq!(world.first_claim(), claim);

    world.forget();
    world.delete_claim(claim.clone());
    world.run_until(20, |world| !world.cluster().claims().contains_key(&claim.meta.name) && world.is_at_rest());
    assert_eq!((evictions(&world), world.has_instance_for(&claim.meta.uid)), (1, false));
    let sets_status =
        |request: &Request| matches!(request, Request::SetClaimStatus { claim: at, .. } if at.uid == claim.meta.uid);
    assert_eq!(world.count_requests(sets_status), 0);
}

#[test]
fn pods_do_not_wait_for_an_unreadable_claim_or_node() {
    for spoils_claim in [true, false] {
        let mut world = World::new();
        refuse(&mut world, |request| matches!(request, Request::PatchNode { .. }));
        world.deploy("web", 1, pod(500));
        world.run(10);
        let problem = Some("odd".to_owned());
        if spoils_claim {
            world.put(Claim { problem, ..world.first_claim() });
        } else {
            world.put(Node { problem, ..world.first_node() });
        }
        refuse(&mut world, |_| false);
        world.run_until(15, World::all_run);
        assert_eq!(world.launches().len(), 2);
    }
}

#[test]
fn the_node_of_an_unreadable_claim_loses_its_gate() {
    let mut world = World::new();
    world.hold_pods("web", true);
    world.deploy("web", 2, pod(7000));
    world.run(10);
    world.put(Claim { problem: Some("odd".into()), ..world.first_claim() });
    world.run(1);
    assert_eq!(world.cluster().nodes().values().filter(|node| node.is_gated()).count(), 1);
}

/// Ready nodes with a pod planned on each, of which the scheduler then binds one every 10 s.
fn with_slow_scheduler(pods: usize, steering: bool) -> World {
    let mut world = World::new();
    world.configure(|settings| settings.steering = steering);
    for name in (0..pods).map(|index| format!("web{index:02}")) {
        world.deploy(&name, 1, pod(7000));
        world.hold_pods(&name, true);
    }
    world.run_until(10, |world| world.cluster().nodes().values().any(|node| node.ready_since().is_some()));
    world
}

fn release(world: &mut World, index: usize) {
    world.hold_pods(&format!("web{index:02}"), false);
}

fn bind_slowly(world: &mut World, pods: usize) {
    for index in 0..pods {
        release(world, index);
        world.run(10);
    }
}

fn listed_pods(world: &World) -> usize {
    world.cluster().claims().values().flat_map(|claim| world.cluster().planned_pods(claim)).count()
}

#[test]
fn pods_keep_their_nodes_while_a_slow_scheduler_binds_others() {
    for steering in [true, false] {
        let mut world = with_slow_scheduler(10, steering);
        bind_slowly(&mut world, 10);
        assert_eq!((world.is_at_rest(), world.launches().len()), (true, 10));
        assert_eq!([world.events("FailedSteering"), world.events("FailedScheduling")].concat(), NONE);
        assert_eq!(world.solves(), 1);
    }
}

#[test]
fn the_wait_for_a_slow_scheduler_ends_when_it_is_idle_or_after_three_minutes() {
    for (bound, seconds_left) in [(6, 5), (18, 0)] {
        let mut world = with_slow_scheduler(20, true);
        bind_slowly(&mut world, bound - 1);
        release(&mut world, bound - 1);
        world.run(9);
        assert_eq!(listed_pods(&world), 20 - bound);
        world.run(seconds_left + 2);
        assert_eq!(listed_pods(&world), 0);
        assert_eq!(world.count_events("FailedSteering", "opened at the deadline"), 20 - bound);
    }
}
