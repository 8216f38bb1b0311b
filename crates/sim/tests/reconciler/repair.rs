//! The replacement of unhealthy nodes.

use dovetail_model::*;
use dovetail_planner::{NoRepair, diagnose};
use dovetail_reconciler::{Outcome, Request};

use crate::support::*;

const KERNEL: &str = "KernelReady";
const TOLERATION: SignedDuration = SignedDuration::from_secs(60);
const REPAIR_POLICIES: &[RepairPolicy] =
    &[RepairPolicy { condition: KERNEL, status: Some(false), tolerated_for: TOLERATION }];

/// Each node holds one pod that nothing else may disrupt.
fn fleet(count: usize) -> (World, Vec<Name>) {
    let mut world = World::new();
    world.configure(|settings| settings.gates.node_repair = true);
    world.configure(|settings| settings.cloud.repair_policies = REPAIR_POLICIES);
    world.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(0))]);
    world.restart();
    world.deploy("web", count, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(8000) });
    world.run(30);
    let nodes = world.cluster().nodes().keys().cloned().collect();
    (world, nodes)
}

fn report(world: &mut World, name: &Name, is_well: bool, since: Timestamp) {
    let mut node = world.cluster().nodes()[name].clone();
    node.conditions.0.retain(|each| each.kind != KERNEL);
    node.conditions.0.push(condition(KERNEL, is_well, since));
    world.put(node);
}

fn set_health(world: &mut World, nodes: &[Name], is_well: bool) {
    nodes.iter().for_each(|name| report(world, name, is_well, world.now()));
}

fn verdict(world: &World, node: &Name, is_gate_on: bool) -> Option<Result<Timestamp, NoRepair>> {
    let machine = world.cluster().machine_of_node(&world.cluster().nodes()[node]);
    diagnose(world.cluster(), &machine, REPAIR_POLICIES, is_gate_on).map(|each| each.repair)
}

#[test]
fn a_node_is_ended_after_its_toleration_whatever_protects_it() {
    let (mut world, nodes) = fleet(3);
    set_health(&mut world, &nodes[..1], false);
    assert_eq!(
        (verdict(&world, &nodes[0], true), verdict(&world, &nodes[1], true)),
        (Some(Ok(world.now() + TOLERATION)), None)
    );
    assert_eq!(world.run_until(70, |world| !world.removals().is_empty()), 60);
    world.run(30);
    assert_eq!(world.removals(), ["unhealthy"]);
    assert!(world.is_at_rest() && !world.cluster().nodes().contains_key(&nodes[0]));
    assert_eq!(world.fleet(), ["large"; 3]);
}

#[test]
fn too_many_unhealthy_nodes_stop_repair_until_some_recover() {
    // A fifth of six, rounded up, is two. The third counts although it is still tolerated.
    let (mut world, nodes) = fleet(6);
    set_health(&mut world, &nodes[..2], false);
    world.run(50);
    set_health(&mut world, &nodes[2..3], false);
    world.run(300);
    assert_eq!(world.removals(), NONE);
    assert_eq!(verdict(&world, &nodes[0], true), Some(Err(NoRepair::Widespread { pool: Some("default".into()) })));
    assert_eq!(world.events("NodeRepairBlocked").len(), 6, "once on each Node and claim");

    set_health(&mut world, &nodes[2..3], true);
    world.run(60);
    assert_eq!(world.removals(), ["unhealthy"; 2]);
}

#[test]
fn nothing_is_repaired_with_the_gate_off_or_on_an_undated_condition() {
    for (is_on, why) in [(false, NoRepair::GateOff), (true, NoRepair::Undated)] {
        let (mut world, nodes) = fleet(1);
        world.configure(|settings| settings.gates.node_repair = is_on);
        let since = if is_on { Timestamp::default() } else { world.now() };
        report(&mut world, &nodes[0], false, since);
        world.run(120);
        assert_eq!((world.removals(), verdict(&world, &nodes[0], is_on)), (vec![], Some(Err(why))));
    }
}

#[test]
fn a_node_that_recovers_before_its_deletion_gets_through_keeps_no_deadline() {
    let (mut world, nodes) = fleet(1);
    world.answer(|request| matches!(request, Request::Delete { .. }), Outcome::Failed("busy".into()));
    set_health(&mut world, &nodes, false);
    world.run(70);
    set_health(&mut world, &nodes, true);
    world.stop_intercepting();
    world.run(60);
    assert_eq!(world.removals(), NONE);
    assert!(!world.first_claim().meta.annotations.contains_key(keys::TERMINATION_TIMESTAMP));
}

#[test]
fn a_drain_that_is_held_ends_once_its_node_is_due_for_repair() {
    let (mut world, nodes) = fleet(1);
    world.delete_claim(world.first_claim());
    set_health(&mut world, &nodes, false);
    assert!(world.run_until(90, |world| !world.cluster().nodes().contains_key(&nodes[0])) >= 60);
}

#[test]
fn a_repair_is_finished_across_crashes() {
    for seed in 0..20 {
        let (mut world, nodes) = fleet(3);
        world.reseed(seed);
        set_health(&mut world, &nodes[..1], false);
        world.start_faults(0.3, 0.1, 0.1);
        world.run(80);
        world.stop_faults();
        world.run(90);
        let kept: Vec<_> = nodes.iter().map(|name| world.cluster().nodes().contains_key(name)).collect();
        assert!(kept == [false, true, true] && world.all_run(), "seed {seed}");
    }
}
