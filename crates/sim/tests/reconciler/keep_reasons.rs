//! The event of a node that stays gives the real reason.

use std::sync::Arc;

use dovetail_model::*;

use crate::support::*;

/// One large node with two small pods, which a small node would hold. `prepare` runs before it is launched.
fn events_of_oversized_node(prepare: impl FnOnce(&mut World), then: impl FnOnce(&mut World)) -> Vec<String> {
    let mut world = World::new();
    world.edit_pool(|pool| pool.disruption.consolidate_after = None);
    prepare(&mut world);
    world.fill_sparsely("web", 1, pod(500));
    then(&mut world);
    world.edit_pool(|pool| pool.disruption.consolidate_after = Some(SignedDuration::ZERO));
    world.run(300);
    assert_eq!(world.fleet(), ["large"]);
    world.events("Unconsolidatable")
}

fn require(world: &mut World, requirement: Requirement, min_values: Option<u32>) {
    world.edit_pool(|pool| pool.template.requirements.push(PoolRequirement { requirement, min_values }));
}

#[test]
fn the_spot_gate_is_named_with_what_it_would_save() {
    let sell_only_spot = |world: &mut World| {
        world.edit_instance_types(|types| {
            for offering in types.iter_mut().flat_map(|each| &mut each.offerings) {
                Arc::make_mut(&mut offering.labels).insert(keys::CAPACITY_TYPE.into(), keys::SPOT.into());
            }
        });
    };
    // A large node costs $0.33 an hour, and a small one $0.09.
    let why = "other spot capacity would save $5.76 a day, but the feature gate SpotToSpotConsolidation is off";
    assert_eq!(events_of_oversized_node(sell_only_spot, |_| {}), [format!("the node is not consolidated: {why}")]);
}

#[test]
fn min_values_are_named() {
    let any_type = Requirement::new(keys::INSTANCE_TYPE, Operator::Exists, Vec::<Name>::new());
    let events = events_of_oversized_node(|_| {}, |world| require(world, any_type, Some(3)));
    assert!(matches!(&events[..], [event] if event.contains("less varied than the pool's minValues")), "{events:?}");
}

#[test]
fn a_pod_with_no_other_place_is_named() {
    let at_limit = |world: &mut World| world.edit_pool(|pool| pool.limits = [(keys::NODES.into(), 1)].into());
    let events = events_of_oversized_node(|_| {}, at_limit);
    let is_right = |event: &str| event.contains("pod default/web-") && event.contains("the pool's limit is 1 nodes");
    assert!(matches!(&events[..], [event] if is_right(event)), "{events:?}");
}

#[test]
fn a_node_that_is_only_not_worth_its_evictions_says_that() {
    let only_large = |world: &mut World| require(world, Requirement::equals(keys::INSTANCE_TYPE, "large"), None);
    let why = "the node is not consolidated: removing it would not save enough to repay its evictions";
    assert_eq!(events_of_oversized_node(only_large, |_| {}), [why]);
}
