//! Waste that lasts goes, and waste that passes moves nothing.

use std::sync::Arc;

use dovetail_model::*;
use dovetail_planner::{Forecast, NodeOutcome};
use dovetail_sim::ScenarioEvent;

use crate::support::*;

const MINUTE: i64 = 60;

fn forecast(world: &World) -> Forecast {
    Forecast::new(&world.snapshot(), Default::default(), Default::default(), Default::default(), world.now())
}

/// One large node saves 39% of a pod's cost for each eviction, so it is due at the step of 25%.
#[test]
fn a_small_saving_is_made_once_its_waste_has_lasted_through_a_restart() {
    let mut world = World::fragmented(5);
    world.run(10 * MINUTE);
    world.restart();
    let (ahead, id) = (forecast(&world), MachineId::Claim(world.first_claim().meta.name));
    let Some(NodeOutcome::Kept(KeepReason::NotYetWorthEvictions { due, saving })) = ahead.outcome(&id) else {
        panic!("{:?}", ahead.outcome(&id));
    };
    let later = ahead.later_saving(&ahead.plan()).unwrap();
    assert_eq!((saving, later.saving, later.evictions), (Price::from_dollars(0.12), saving, 5));

    world.run_until(9 * MINUTE, |world| world.moves() == 1);
    assert!((due..due + seconds(15)).contains(&world.now()), "it was due at {due}");
    world.run(8 * 60 * MINUTE);
    assert_eq!((world.fleet(), world.evictions()), (vec!["large"], 5));
}

#[test]
fn a_passing_dip_moves_nothing_however_old_the_nodes_are() {
    let mut world = World::new();
    world.deploy("web", 10, pod(1500));
    world.run(8 * 60 * MINUTE);
    for _ in 0..6 {
        world.scale("web", 8);
        world.run(4 * MINUTE);
        world.scale("web", 10);
        world.run(4 * MINUTE);
    }
    assert_eq!((world.fleet(), world.evictions()), (vec!["large"; 2], 0));
    world.scale("web", 8);
    world.run(20 * MINUTE);
    assert_eq!((world.fleet(), world.evictions()), (vec!["large", "medium", "small"], 5));
}

#[test]
fn short_jobs_do_not_keep_a_fleet_from_shrinking() {
    for steering in [true, false] {
        let mut world = World::oversized(3);
        world.edit_pool(|pool| pool.disruption.consolidate_after = Some(seconds(2 * MINUTE)));
        world.configure(|settings| settings.steering = steering);
        let owner = Some(Owner { kind: "Job".into(), name: "tick".into() });
        let tick = Arc::new(Pod { id: id("tick"), owner, runs_to_completion: true, ..pod(100) });
        for _ in 0..20 {
            world.apply(ScenarioEvent::Job(dovetail_sim::Job { pod: tick.clone(), pods: 3, runs: seconds(20) }));
            world.run(MINUTE);
        }
        assert_eq!(
            (world.cluster().pool_usage()["default"].cpu, world.failed_jobs()),
            (4000, &[][..]),
            "steering: {steering}"
        );
    }
}
