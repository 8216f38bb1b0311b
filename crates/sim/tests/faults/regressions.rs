//! Bugs that seeds have found, as written days.

use dovetail_model::ObjectId;
use dovetail_sim::ScenarioEvent;
use dovetail_sim::faults::App;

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
