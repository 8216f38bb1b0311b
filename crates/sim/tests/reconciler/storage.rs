//! New nodes whose pods have volumes.

use dovetail_model::*;
use dovetail_state::ModelObject;

use crate::support::*;

const DRIVER: &str = "disks.example";

fn put_volume(world: &mut World, name: &str) {
    world.put(ModelObject::Volume(name.into(), Volume { driver: Some(DRIVER.into()), ..Volume::default() }));
    let claim = VolumeClaim { volume: Some(name.into()), is_exclusive: true, ..VolumeClaim::default() };
    world.put(ModelObject::VolumeClaim(id(name), claim));
}

fn register(world: &mut World, node: &str, limit: u32) {
    world.put(ModelObject::CsiNode(node.into(), [(DRIVER.into(), limit)].into()));
}

/// Tiny pods with a volume each. Their driver is known to have a limit, and registers only when a test says so.
fn with_databases(count: usize) -> World {
    let mut world = World::new();
    register(&mut world, "elsewhere", 9);
    for index in 0..count {
        let claim = format!("disk{index}");
        put_volume(&mut world, &claim);
        world.deploy(&format!("db{index}"), 1, Pod { volume_claims: vec![claim.into()], ..pod(10) });
    }
    world
}

#[test]
fn no_pod_binds_before_its_driver_has_registered() {
    // Nodes get gates only if several start together.
    for has_gate in [false, true] {
        let mut world = with_databases(5);
        if has_gate {
            world.deploy("web", 2, pod(7990));
        }
        world.run(90);
        let held: Vec<_> = world.cluster().nodes().values().filter(|node| node.cordoned).cloned().collect();
        let databases = |world: &World| {
            world.cluster().pods().values().filter(|it| it.ready && !it.volume_claims.is_empty()).count()
        };
        assert!(!held.is_empty());
        assert!(has_gate || databases(&world) == 0);
        held.iter().for_each(|node| register(&mut world, &node.meta.name, 2));
        world.run(10);
        for node in &held {
            let pods = world.cluster().pods_on(&node.meta.name).filter(|it| !it.volume_claims.is_empty());
            assert!((1..=2).contains(&pods.count()) && !world.cluster().nodes()[&node.meta.name].cordoned);
        }
        world.run_until(600, World::all_run);
    }
}

#[test]
fn a_driver_that_never_registers_is_waited_for_two_minutes_and_not_at_all_without_steering() {
    for (steering, wait) in [(true, 120..135), (false, 0..15)] {
        let mut world = with_databases(1);
        world.configure(|settings| settings.steering = steering);
        let took = world.run_until(200, |world| world.ready_pods() == 1);
        assert!(wait.contains(&took), "{took} s");
        world.run(60);
        world.assert_clean();
        assert_eq!(world.launches().len(), 1);
    }
}

#[test]
fn a_move_evicts_nothing_until_the_driver_has_registered_on_the_replacement() {
    let mut world = with_databases(1);
    world.run_until(200, World::all_run);
    let old = world.first_node().meta.name;
    world.set_image("new");
    world.run(90);
    assert_eq!((world.cluster().nodes().len(), world.evictions()), (2, 0));
    let new = world.cluster().nodes().keys().find(|name| **name != old).unwrap().clone();
    register(&mut world, &new, 9);
    world.run_until(10, |world| world.evictions() == 1);
}

#[test]
fn pods_that_share_a_volume_keep_their_node() {
    let mut world = World::roomy(|world| {
        put_volume(world, "data");
        world.deploy("web", 2, Pod { volume_claims: vec!["data".into()], ..pod(100) });
    });
    world.consolidate();
    world.set_image("new");
    world.run(3600);
    assert_eq!((world.evictions(), world.launches().len()), (0, 0));
    assert!(world.says_it_stays("shares the ReadWriteOnce claim data"));
}

#[test]
fn pods_that_share_a_volume_keep_an_expired_node_unless_expiry_is_forced() {
    let mut world = World::roomy(|world| {
        put_volume(world, "data");
        world.deploy("web", 2, Pod { volume_claims: vec!["data".into()], ..pod(100) });
    });
    let mut claim = world.first_claim();
    claim.spec.expire_after = Some(seconds(600));
    world.put(claim);
    world.run(3600);
    assert_eq!((world.evictions(), world.launches().len()), (0, 0));
    assert!(world.count_events("ExpiryBlocked", "shares the ReadWriteOnce claim data") > 0);
    world.edit_policy(|policy| policy.force_expiry = Some(true));
    world.run(600);
    assert_eq!((world.removals(), world.ready_pods()), (vec!["expired"], 2));
}

#[test]
fn a_pod_whose_volume_is_in_use_elsewhere_does_not_keep_an_expired_node() {
    let mut world = World::full(2);
    put_volume(&mut world, "data");
    let machines: Vec<_> = world.cluster().machines().map(|it| (it.node_name().cloned(), it.claim.cloned())).collect();
    world.set_start_time("stuck", None);
    for ((node, _), (name, ready)) in machines.iter().zip([("holder", true), ("stuck", false)]) {
        let user = Pod { node: node.clone(), ready, volume_claims: vec!["data".into()], ..labelled(name, pod(10)) };
        world.create_pod("ReplicaSet", name, user);
    }
    let mut claim = machines[1].1.clone().unwrap();
    claim.spec.expire_after = Some(seconds(100));
    world.put(claim);
    world.run_until(600, |world| world.removed("expired") == 1);
}

#[test]
fn a_pod_that_waits_for_a_read_write_once_pod_claim_gets_a_node_once_that_is_free() {
    let mut world = World::new();
    put_volume(&mut world, "data");
    let claim = VolumeClaim { volume: Some("data".into()), is_for_one_pod: true, ..VolumeClaim::default() };
    world.put(ModelObject::VolumeClaim(id("data"), claim));
    world.deploy("first", 1, Pod { volume_claims: vec!["data".into()], ..pod(100) });
    world.run(30);
    world.deploy("second", 1, Pod { volume_claims: vec!["data".into()], ..pod(7000) });
    world.run(600);
    assert_eq!(world.launches().len(), 1);
    world.scale("first", 0);
    world.run_until(60, |world| world.fleet() == ["large"] && world.ready_pods() == 1);
}

#[test]
fn a_pool_whose_nodes_bring_no_local_volume_is_not_tried_again_and_again() {
    let mut world = World::new();
    let class = r#"{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"},
        "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}"#;
    world.put_json(ObjectRef::cluster_scoped(Kind::StorageClass, "local"), class.into());
    world.put(ModelObject::VolumeClaim(
        id("data"),
        VolumeClaim { class: Some("local".into()), ..VolumeClaim::default() },
    ));
    world.deploy("db", 1, Pod { volume_claims: vec!["data".into()], ..pod(100) });
    world.run(5 * 3600);
    assert_eq!((world.launches().len(), world.fleet().len(), world.ready_pods()), (1, 0, 0));
}
