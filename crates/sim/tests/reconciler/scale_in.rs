//! Scale-ins and deploys empty the nodes that should go.

use std::collections::BTreeMap;

use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request, sweep};

use crate::support::*;

/// Large nodes that eight pods of `web` fill, in a pool that removes only empty ones.
fn running(nodes: usize, template: Pod) -> World {
    let mut world = World::new();
    world.edit_pool(|pool| pool.disruption.policy = ConsolidationPolicy::WhenEmpty);
    world.deploy("web", 8 * nodes, labelled("web", template));
    world.run(60);
    world
}

fn writes(world: &World) -> usize {
    world.count_requests(|request| matches!(request, Request::SetDeletionCost { .. }))
}

fn with_our_cost(world: &World) -> usize {
    world.cluster().pods().values().filter(|pod| pod.own_deletion_cost.is_some()).count()
}

fn pods_by(world: &World, key: &str) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    for machine in world.cluster().machines() {
        *counts.entry(machine.label(key).map(Name::from)).or_default() +=
            world.cluster().movable_pods(&machine).count();
    }
    counts.into_values().collect()
}

#[test]
fn a_scale_in_empties_whole_nodes_and_keeps_the_last_replicas_apart() {
    for is_on in [true, false] {
        let mut world = running(6, pod(1000));
        world.configure(|settings| settings.steers_scale_in = is_on);
        world.run(20);
        assert_eq!(with_our_cost(&world) > 0, is_on);
        world.scale("web", 24);
        world.run(60);
        assert_eq!((world.fleet().len(), world.evictions()), (if is_on { 3 } else { 6 }, 0));
        world.scale("web", 2);
        world.run(60);
        assert_eq!(pods_by(&world, keys::HOSTNAME), [1, 1]);
    }
}

#[test]
fn a_scale_in_never_skews_a_spread() {
    let (key, selector) = (keys::ZONE.into(), app("web"));
    let spread = Spread { key, selector, max_skew: 1, min_domains: 1, honors_affinity: true, honors_taints: false };
    let mut world = running(6, pod_with(1000, |needs| needs.spread = vec![spread]));
    for replicas in [41, 32, 17, 4] {
        world.scale("web", replicas);
        world.run(30);
        let zones = pods_by(&world, keys::ZONE);
        assert!(zones.len() == 2 && zones[0].abs_diff(zones[1]) <= 1, "{zones:?}");
    }
}

#[test]
fn writes_are_bounded_and_come_to_rest() {
    let mut world = running(40, pod(1000));
    let times: Vec<_> = world
        .requests()
        .iter()
        .filter(|(_, it)| matches!(it, Request::SetDeletionCost { .. }))
        .map(|it| it.0)
        .collect();
    assert!(times.windows(201).all(|writes| writes[200].duration_since(writes[0]) >= seconds(5)));
    world.run(60);
    world.forget();
    world.restart();
    world.run(3600);
    assert_eq!((writes(&world), with_our_cost(&world)), (0, 319));
}

#[test]
fn a_users_cost_is_never_overwritten_or_outranked() {
    let mut world = running(2, pod(1000));
    let ours = world.cluster().pods().values().find(|pod| pod.own_deletion_cost.is_some()).unwrap();
    let (id, edited) = (ours.id.clone(), Pod { deletion_cost: Some(0), ..Pod::clone(ours) });
    world.put(edited);
    world.run(30);
    let costs = world.cluster().pods().values().filter_map(|pod| Some((&pod.id, pod.deletion_cost?)));
    assert_eq!((costs.collect::<Vec<_>>(), with_our_cost(&world)), (vec![(&id, 0)], 0));
}

#[test]
fn a_sweep_removes_our_costs() {
    let mut world = running(2, pod(1000));
    assert_eq!(with_our_cost(&world), 15);
    world.stop_controller();
    for request in sweep(world.cluster()) {
        assert_eq!(world.request(&request), Outcome::Done);
    }
    assert!(world.cluster().pods().values().all(|pod| (pod.deletion_cost, pod.own_deletion_cost) == (None, None)));
}

#[test]
fn refused_costs_back_off_and_hold_nothing_else() {
    let mut world = World::new();
    world.answer(|request| matches!(request, Request::SetDeletionCost { .. }), Outcome::Forbidden("no".into()));
    world.deploy("web", 16, pod(1000));
    world.run(60);
    world.scale("web", 2);
    world.run(240);
    assert_eq!((world.fleet(), writes(&world)), (vec!["small"], 15));
}

#[test]
fn new_pods_avoid_a_node_that_its_pool_could_do_without() {
    let mut world = running(2, pod(1000));
    world.scale("web", 6);
    world.run(30);
    let mut pods = pods_by(&world, keys::HOSTNAME);
    pods.sort();
    assert_eq!(pods, [1, 5]);
    world.deploy("api", 3, pod(1000));
    world.run(2);
    let mut pods = pods_by(&world, keys::HOSTNAME);
    pods.sort();
    assert_eq!(pods, [1, 8]);
}
