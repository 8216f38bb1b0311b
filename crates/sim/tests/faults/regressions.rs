//! Bugs that seeds have found, as written days.

use dovetail_model::{ObjectId, Pool, PoolRequirement, Requirement, keys};
use dovetail_sim::ScenarioEvent;
use dovetail_sim::faults::{App, Manifests, endure};

use crate::support::{Day, minutes};

#[test]
fn a_failed_node_is_replaced_though_the_pod_of_a_stateful_set_is_stuck_on_it() {
    let app = App::new("db", 2500, 1).owned_by(Some("StatefulSet"));
    let mut day = Day::new(|it| it.apps = vec![app]).at(3, ScenarioEvent::NodeFailures(1, None)).drift_at(12);
    day.scenario.settings.gates.node_repair = false;
    let mut world = day.world();
    world.run_until(minutes(17));
    assert!(world.cluster().pods()[&ObjectId::new("default", "db-0")].ready);
    assert_eq!(world.finish().nodes_launched, 2);
}

#[test]
fn a_surplus_node_is_still_paced_if_the_controller_crashes_before_it_stores_the_cause() {
    let day = Day::new(|manifests| {
        manifests.pools.push(Pool { replicas: Some(1), ..Manifests::pool("static") });
        let requirement = Requirement::equals(keys::INSTANCE_TYPE, "t8");
        manifests.pools[1].template.requirements.push(PoolRequirement { requirement, min_values: None });
        manifests.apps = vec![App::new("db", 2500, 2).owned_by(Some("StatefulSet"))];
    });
    let mut world = day.edit_at(5, |manifests| manifests.pools[1].replicas = Some(0)).world();
    world.run_until(minutes(4));
    assert_eq!(world.cluster().claims().len(), 1);
    let end = world.now() + minutes(2);
    while world.cluster().claims().values().all(|claim| claim.meta.deleting.is_none()) {
        assert!(world.advance(end));
    }
    world.restart();
    let history = endure(world);
    assert_eq!((history.violations, history.outages), (vec![], vec![]));
    assert_eq!(history.evictions.values().sum::<usize>(), 2);
}
