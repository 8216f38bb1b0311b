//! Pools that grow a pod at a time, and those that meet their limit that way.

use dovetail_model::*;

use crate::support::*;

#[test]
fn pods_that_come_one_by_one_share_nodes() {
    let mut world = World::new();
    world.deploy("web", 1, pod(1500));
    for replicas in 2..=60 {
        world.run(120);
        world.scale("web", replicas);
    }
    world.run(60);
    assert!(world.all_run());
    assert!(world.launches().len() <= 30 && world.evictions() <= 10, "{:?}, {}", world.fleet(), world.evictions());
    world.run(9 * 3600);
    assert!(world.fleet().len() <= 14 && world.evictions() <= 60, "{:?}, {}", world.fleet(), world.evictions());
}

#[test]
fn one_large_batch_is_no_trend() {
    let mut world = World::new();
    world.deploy("web", 100, pod(1500));
    world.run(60);
    world.scale("web", 101);
    world.run(60);
    assert_eq!(world.fleet(), [vec!["large"; 20], vec!["small"]].concat());
}

#[test]
fn a_pod_that_is_pending_at_a_limit_has_the_pool_repacked() {
    let mut world = World::fragmented(20);
    world.edit_pool(|pool| _ = pool.limits.insert(keys::CPU.into(), 40_000));
    world.run(30);
    world.scale("web", 21);
    let mut fewest = usize::MAX;
    world.run_checking(90, |world| fewest = fewest.min(world.ready_pods()));
    assert!(world.is_at_rest());
    assert_eq!((world.fleet(), world.evictions()), ([vec!["large"], vec!["small"; 16]].concat(), 4));
    assert!(fewest >= 16, "{fewest} pods were Ready");
}

#[test]
fn a_limit_that_no_repack_helps_moves_nothing() {
    let mut world = World::fragmented(2);
    world.edit_pool(|pool| _ = pool.limits.insert(keys::CPU.into(), 4000));
    world.deploy("db", 1, pod(1500));
    world.run(3600);
    assert_eq!((world.fleet(), world.evictions()), (vec!["small"; 2], 0));
}

#[test]
fn pods_that_cannot_share_a_node_get_no_spare_room() {
    let mut world = World::new();
    let port = HostPort { port: 80, protocol: "TCP".into(), address: None };
    world.deploy("web", 1, pod_with(1500, |needs| needs.host_ports = vec![port]));
    for replicas in 2..=30 {
        world.run(120);
        world.scale("web", replicas);
    }
    world.run(60);
    assert_eq!((world.fleet(), world.launches().len()), (vec!["small"; 30], 30));
}

#[test]
fn many_pending_replicas_do_not_prevent_the_repack_that_they_need() {
    let mut world = World::fragmented(12);
    world.edit_pool(|pool| _ = pool.limits.insert(keys::NODES.into(), 12));
    world.run(30);
    world.scale("web", 24);
    world.run_until(30 * 60, World::all_run);
}

#[test]
fn a_stock_out_ends_the_repacks_at_a_limit() {
    let mut world = World::fragmented(20);
    world.edit_pool(|pool| _ = pool.limits.insert(keys::CPU.into(), 40_000));
    world.run(30);
    world.sell_out("", "", 3600);
    world.scale("web", 21);
    world.run(50 * 60);
    assert_eq!((world.moves(), world.evictions(), world.ready_pods()), (1, 0, 20));
    world.run_until(40 * 60, World::all_run);
}

#[test]
fn at_a_limit_a_workload_that_is_short_of_pods_loses_no_more_for_a_saving() {
    // The pool has one zone, so this spread lets four pods run whatever the limit.
    let spread = Spread {
        key: keys::ZONE.into(),
        selector: Selector::AllOf(vec![Requirement::equals("app", "web")]),
        max_skew: 4,
        min_domains: 2,
        honors_affinity: true,
        honors_taints: false,
    };
    let mut world = World::full_with(0, |pool| {
        let requirement = Requirement::equals(keys::ZONE, "a");
        pool.template.requirements = vec![PoolRequirement { requirement, min_values: None }];
        pool.limits.insert(keys::CPU.into(), 16_000);
    });
    world.fill_sparsely("web", 2, pod_with(500, |needs| needs.spread = vec![spread]));
    world.scale("web", 8);
    world.run(20 * 60);
    world.consolidate();
    world.run(20 * 60);
    assert_eq!((world.ready_pods(), world.evictions(), world.fleet()), (4, 0, vec!["large"; 2]));
}
