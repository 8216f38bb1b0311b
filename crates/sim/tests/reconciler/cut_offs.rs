//! One wrong answer from the cloud must not drain a fleet.

use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request};

use crate::support::*;

fn instances(world: &World) -> Vec<Name> {
    world.instances().iter().map(|instance| instance.provider_id.clone()).collect()
}

#[test]
fn failed_status_checks_of_many_ready_nodes_remove_none() {
    let mut world = World::full(10);
    let (all, node) = (instances(&world), world.first_node().meta.name);
    all.iter().for_each(|id| world.interrupt(id, InterruptionKind::StatusCheckFailed));
    world.run(50);
    assert_eq!((world.removals(), world.events("RemovalBlocked").len()), (vec![], 10));
    world.fail_kubelet(&node);
    world.run(5);
    assert_eq!(world.removals(), ["instance_status"]);
}

#[test]
fn failed_status_checks_of_a_fifth_are_acted_on() {
    let mut world = World::full(10);
    instances(&world)[..2].iter().for_each(|id| world.interrupt(id, InterruptionKind::StatusCheckFailed));
    world.run(10);
    assert_eq!(world.removals(), ["instance_status"; 2]);
}

#[test]
fn a_listing_that_lacks_ready_nodes_counts_only_where_a_lookup_confirms_it() {
    let mut world = World::full(4);
    let gone = instances(&world).remove(0);
    world.intercept(move |request| match request {
        Request::ListInstances => Some(Outcome::Instances(Vec::new())),
        Request::LookUpInstance { provider_id } if *provider_id == gone => Some(Outcome::Terminated),
        Request::LookUpInstance { .. } => Some(Outcome::NotFound),
        _ => None,
    });
    world.run(600);
    assert_eq!(world.removals(), ["instance_gone"]);
}

#[test]
fn ready_nodes_with_pods_stay_when_many_have_lost_their_claims() {
    for (lost, evictions) in [(1, 2), (3, 0)] {
        let mut world = World::full(5);
        for name in world.cluster().claims().keys().take(lost).cloned().collect::<Vec<_>>() {
            world.remove(ObjectRef::cluster_scoped(Kind::NodeClaim, name));
        }
        world.run(600);
        assert_eq!((world.evictions(), world.events("RemovalBlocked").is_empty()), (evictions, lost == 1));
    }
}
