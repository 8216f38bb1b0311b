//! Room for CapacityBuffers: bought, taken, refilled, moved and given back.

use std::sync::Arc;

use dovetail_model::KeepReason;
use dovetail_model::*;
use dovetail_planner::{Forecast, NodeOutcome};
use dovetail_reconciler::{Outcome, Request};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::*;

fn with_buffer(replicas: u32, millicpus: i64) -> World {
    let mut world = World::new();
    world.buffer("spare", replicas, pod(millicpus));
    world.run(60);
    assert!(world.buffers_are_full() && world.is_at_rest());
    world
}

/// Checks that nothing is written for a while, before a restart or after it.
#[track_caller]
fn assert_rests(world: &mut World) {
    assert!(world.buffers_are_full() && world.is_at_rest());
    // Claims record their steady load after a minute.
    world.run(90);
    world.forget();
    world.run(10 * 60);
    world.restart();
    world.run(10 * 60);
    let writes: Vec<_> = world.requests().iter().filter(|(_, request)| *request != Request::ListInstances).collect();
    assert!(writes.is_empty(), "{writes:#?}");
}

fn forecast(cluster: &Cluster, now: Timestamp) -> Forecast {
    Forecast::new(cluster, Default::default(), Default::default(), Default::default(), now)
}

fn spread_over_zones(millicpus: i64) -> Pod {
    let selector = Selector::AllOf(vec![Requirement::equals("app", "web")]);
    let spread = Spread {
        key: keys::ZONE.into(),
        selector,
        max_skew: 1,
        min_domains: 1,
        honors_affinity: true,
        honors_taints: false,
    };
    Pod { labels: Arc::new(labels(&[("app", "web")])), ..pod_with(millicpus, |needs| needs.spread = vec![spread]) }
}

#[test]
fn room_is_bought_kept_and_given_back_and_no_pod_is_written_to() {
    let mut world = with_buffer(6, 2000);
    assert_eq!(world.fleet(), ["large", "medium"]);
    let is_to_pod = |request: &Request| matches!(request, Request::AddTicket { .. } | Request::Evict { .. });
    assert_eq!(world.count_requests(is_to_pod), 0);
    assert!(world.reports().all(|report| report.about != Kind::Pod));
    assert_eq!(world.count_events("Unconsolidatable", "default/spare"), 2);
    let snapshot = world.snapshot();
    let outlook = forecast(&snapshot, world.now());
    let fate = outlook.outcome(&MachineId::Claim(world.first_claim().meta.name));
    assert_eq!(fate, Some(NodeOutcome::Kept(KeepReason::Buffer(ObjectId::new("default", "spare")))));
    assert_eq!(outlook.pending, Plan::default());
    assert_rests(&mut world);

    world.buffer("spare", 1, pod(2000));
    world.run(5 * 60);
    assert_eq!(world.fleet(), ["small"]);
    world.remove(ObjectRef { kind: Kind::CapacityBuffer, id: id("spare") });
    world.run_until(30, World::is_bare);
}

#[test]
fn real_pods_take_the_room_at_once_and_it_is_refilled() {
    let mut world = with_buffer(4, 2000);
    world.set_boot_time(|_| 30);
    world.deploy("web", 4, pod(2000));
    assert_eq!(world.run_until(1, World::all_run), 0);
    world.run(15);
    let condition = world.provisioning("spare").unwrap();
    assert_eq!(condition.reason, "RequiresNewCapacity");
    assert_eq!(condition.message, "there is room for 0 of 4 pods, and nodes are starting for 4 more");
    world.run(5 * 60);
    assert_eq!((world.fleet(), world.launches().len(), world.room_for_more(2000)), (vec!["large"; 2], 2, 4));
    assert_rests(&mut world);
}

#[test]
fn a_buffer_uses_what_is_left_of_the_nodes_for_pending_pods() {
    let mut world = World::new();
    world.deploy("web", 1, pod(5000));
    world.buffer("spare", 3, pod(1000));
    world.run(60);
    assert!(world.buffers_are_full());
    assert_eq!(world.launches().len(), 1);
}

#[test]
fn a_buffer_stays_within_limits_and_yields_them_to_real_pods() {
    let mut world = World::new();
    world.edit_pool(|pool| pool.limits = [(keys::CPU.into(), 8000)].into());
    world.buffer("spare", 1, pod(2000));
    world.run(60);
    world.buffer("spare", 10, pod(2000));
    world.run(10 * 60);
    assert_eq!(world.room_for_more(2000), 4);
    assert!(world.provisioning("spare").unwrap().message.contains("4 of 10 pods; the rest have no place"));

    // No node of the pool could hold this pod, so the buffer has no reason to give up its room.
    world.forget();
    world.deploy("huge", 1, pod(9000));
    world.run(5 * 60);
    assert!(world.removals().is_empty());
    world.scale("huge", 0);

    world.deploy("trainer", 1, pod_with(1000, |needs| needs.nodes = only(keys::INSTANCE_TYPE, "gpu")));
    world.run_until(120, |world| world.all_run() && world.fleet().contains(&"gpu"));
    world.run(10 * 60);
    assert_eq!(world.room_for_more(2000), 3);
    world.forget();
    world.run(20 * 60);
    assert!(world.launches().is_empty() && world.removals().is_empty());
}

#[test]
fn a_buffer_keeps_its_room_on_a_node_that_no_budget_lets_go() {
    let mut world = World::new();
    world.edit_pool(|pool| pool.limits = [(keys::CPU.into(), 8000)].into());
    world.set_budget(0);
    world.buffer("spare", 4, pod(2000));
    world.run(60);
    world.deploy("trainer", 1, pod_with(1000, |needs| needs.nodes = only(keys::INSTANCE_TYPE, "gpu")));
    world.run(10 * 60);
    assert!(world.buffers_are_full() && world.has_unschedulable_pods());
}

fn only(key: &str, value: &str) -> NodeFilter {
    NodeFilter(vec![NodeTerm { labels: vec![Requirement::equals(key, value)], names: Vec::new() }])
}

#[test]
fn consolidation_carries_the_room_along() {
    let mut world = World::oversized(5);
    world.buffer("spare", 5, pod(2000));
    // The restart gives the buffer its room before the first search.
    world.restart();
    world.run_checking(5 * 60, |world| {
        assert!(world.room_for_more(2000) >= 5);
    });
    assert_eq!((world.fleet(), world.launches().len()), (vec!["large"; 2], 0));
    assert_eq!(world.evictions(), 6);
    assert_rests(&mut world);
}

#[test]
fn a_placeholder_does_not_make_up_a_real_pods_spread() {
    let mut world = World::new();
    world.edit_pool(|pool| pool.disruption.consolidate_after = None);
    let Pod { labels, needs: spread, .. } = spread_over_zones(500);
    let web_in = |zone, millicpus| Pod {
        labels: labels.clone(),
        ..pod_with(millicpus, |needs| needs.nodes = only(keys::ZONE, zone))
    };
    world.deploy("fixed", 1, web_in("a", 7000));
    world.deploy("loose", 1, web_in("b", 7000));
    world.buffer("spare", 1, web_in("b", 7600));
    world.run(60);
    let loose = Pod::clone(world.cluster().pods().values().next_back().unwrap());
    let home = world.cluster().machine_of_node(&world.cluster().nodes()[loose.node.as_ref().unwrap()]).id();
    world.put(Pod { needs: spread, ..loose });
    world.edit_pool(|pool| pool.disruption.consolidate_after = Some(SignedDuration::ZERO));

    // The pod `loose` fits beside `fixed`, but zone b would then have a node and no pod of `web`.
    let snapshot = world.snapshot();
    let fate = forecast(&snapshot, world.now()).outcome(&home);
    assert_eq!(fate, Some(NodeOutcome::Kept(KeepReason::Buffer(ObjectId::new("default", "spare")))));
}

#[test]
fn a_node_is_removed_once_its_room_exists_elsewhere_even_under_when_empty() {
    let mut world = World::new();
    world.edit_pool(|pool| pool.disruption.policy = ConsolidationPolicy::WhenEmpty);
    world.deploy("web", 4, pod(2000));
    // Otherwise kube-scheduler would spread these pods onto the buffer's node.
    world.run_until(20, World::is_at_rest);
    world.buffer("spare", 2, pod(2000));
    world.run(5 * 60);
    assert_eq!(world.fleet(), ["large", "medium"]);
    world.scale("web", 2);
    world.run(5 * 60);
    assert_eq!((world.fleet(), world.evictions()), (vec!["large"], 0));
}

#[test]
fn a_drifted_node_is_replaced_before_its_room_goes() {
    let mut world = with_buffer(8, 2000);
    world.forget();
    world.set_boot_time(|_| 30);
    world.set_image("new");
    world.run_checking(10 * 60, |world| {
        assert!(world.room_for_more(2000) >= 8);
    });
    assert!(world.has_rolled_to("new"));
    assert_eq!(world.launches().len(), 2);
    assert_rests(&mut world);
}

#[test]
fn a_replacement_that_never_joins_costs_no_room() {
    let mut world = with_buffer(4, 2000);
    world.set_boot_time(|_| 1_000_000);
    world.set_image("bad");
    world.run(40 * 60);
    assert!(world.buffers_are_full() && !world.undone().is_empty());
    assert_eq!(world.room_for_more(2000), 4);
}

#[test]
fn a_restart_before_the_launch_buys_nothing_twice() {
    let mut world = World::new();
    world.answer(|request| matches!(request, Request::Launch { .. }), Outcome::Failed("slow".into()));
    world.buffer("spare", 4, pod(2000));
    world.run(10);
    world.restart();
    world.run(30);
    world.stop_intercepting();
    world.run_until(90, World::buffers_are_full);
    assert_eq!(world.count_requests(|request| matches!(request, Request::CreateClaim { .. })), 1);
}

#[test]
fn nodes_that_turn_out_useless_are_not_bought_for_ever() {
    let mut world = World::new();
    world.buffer("spare", 1, pod(2000));
    world.run_acting(60 * 60, |world| {
        let taint = Taint::new("surprise", "", Effect::NoSchedule);
        for mut node in
            world.cluster().nodes().values().filter(|it| !has_taint(it, "surprise")).cloned().collect::<Vec<_>>()
        {
            node.taints.push(taint.clone());
            world.put(node);
        }
    });
    assert!((3..=9).contains(&world.launches().len()), "{}", world.launches().len());
    assert!(world.provisioning("spare").unwrap().message.contains("backing off"));
}

#[test]
fn refused_claims_back_off() {
    let mut world = World::new();
    world.answer(|request| matches!(request, Request::CreateClaim { .. }), Outcome::Forbidden("no".into()));
    world.buffer("spare", 1, pod(2000));
    world.run(30 * 60);
    assert!(world.count_requests(|request| matches!(request, Request::CreateClaim { .. })) < 40);
    world.stop_intercepting();
    world.run_until(16 * 60, World::buffers_are_full);
}

#[test]
fn buffers_of_several_shapes_come_to_rest_beside_real_pods() {
    for seed in 0..10 {
        let (mut world, mut rng) = (World::new(), ChaCha8Rng::seed_from_u64(seed));
        world.reseed(seed);
        world.start_faults(0.02, 0.0, 0.02);
        world.deploy("web", rng.random_range(6..14), pod(rng.random_range(3..25) * 100));
        world.buffer("spread", rng.random_range(2..7), spread_over_zones(rng.random_range(5..35) * 100));
        for name in ["one", "two"] {
            world.buffer(name, rng.random_range(1..6), pod(rng.random_range(5..50) * 100));
        }
        world.run(2 * 60);
        world.scale("web", 3);
        world.run(2 * 60);
        world.stop_faults();
        // This outlasts every back-off. A restart would forget those, and then write.
        world.run(40 * 60);
        println!("seed {seed}: {} launches, {} moves", world.launches().len(), world.moves());
        assert_rests(&mut world);
    }
}

#[test]
fn with_no_steering_a_pod_is_not_evicted_into_a_buffers_room_again_and_again() {
    let mut world = World::full(0);
    world.configure(|settings| (settings.steering, settings.consolidation.saving_per_eviction) = (false, 0.05));
    // Each gets a node of its own, and `db` then leaves room for `web` but not for the buffer.
    for (name, millicpus) in [("db", 6800), ("filler", 1100), ("web", 1000)] {
        world.deploy(name, 1, pod(millicpus));
        world.run(600);
    }
    world.buffer("spare", 1, pod(1500));
    world.run(600);
    world.scale("filler", 0);
    world.edit_policy(|policy| policy.workloads.allow_downtime = Some(true));
    world.consolidate();
    world.run(12 * 3600);
    // One move in four hours, and the later two take both pods.
    assert_eq!(world.evictions(), 5);
}
