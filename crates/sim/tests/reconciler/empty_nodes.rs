//! The removal of empty nodes.

use dovetail_model::*;

use crate::support::*;

/// Nodes that have just lost their only pods.
fn emptied(nodes: usize, edit: impl FnOnce(&mut Disruption)) -> World {
    let mut world = World::new();
    world.edit_pool(|pool| edit(&mut pool.disruption));
    world.deploy("web", nodes, pod(7000));
    world.run(60);
    assert!(world.is_at_rest());
    world.scale("web", 0);
    world
}

fn is_tainted(world: &World) -> bool {
    has_taint(&world.first_node(), keys::DISRUPTED_TAINT)
}

fn is_marked(world: &World) -> bool {
    is_tainted(world) || world.first_claim().status.conditions.get("DisruptionReason").is_some()
}

#[test]
fn an_empty_node_goes_after_consolidate_after_whatever_its_daemons() {
    let mut world = emptied(1, |disruption| disruption.consolidate_after = Some(SignedDuration::from_secs(100)));
    world.add_daemon(daemon("agent", 100, &[]));
    assert_eq!(world.run_until(200, is_marked), 100);
    world.run_until(15, World::is_bare);
    assert_eq!(world.removals(), ["empty"]);

    let mut world = emptied(1, |disruption| disruption.consolidate_after = None);
    world.run(600);
    assert!(!is_marked(&world));
}

#[test]
fn the_smallest_budget_for_the_reason_sets_the_pace() {
    let for_drift = Budget { reasons: Some(vec![DisruptionReason::Drifted]), ..budget(BudgetSize::Nodes(0)) };
    let budgets = vec![budget(BudgetSize::Nodes(4)), budget(BudgetSize::Percent(21)), for_drift];
    let mut world = emptied(10, |disruption| disruption.budgets = budgets);
    let mut most = 0;
    world.run_checking(150, |world| most = most.max(world.disrupting()));

    assert!(world.is_bare());
    assert_eq!(most, 3);
}

#[test]
fn a_scheduled_budget_holds_for_its_window_and_a_bad_one_for_ever() {
    let window = |schedule: &str, size| Budget {
        window: Some((schedule.into(), SignedDuration::from_mins(10))),
        ..budget(BudgetSize::Nodes(size))
    };
    let mut world = emptied(1, |disruption| disruption.budgets = vec![window("0 12 * * mon", 0)]);
    assert_eq!(world.run_until(600, is_marked) / 60, 9);
    assert_eq!(world.count_events("DisruptionBlocked", "allows no disruption for the reason Empty"), 1);

    let mut world = emptied(1, |disruption| disruption.budgets = vec![window("0 25 * * *", 5)]);
    world.run(1200);
    assert!(!is_marked(&world));
    assert!(world.pool().status.conditions.get("ValidationSucceeded").unwrap().message.contains("budgets[0].schedule"));
}

#[test]
fn a_protected_or_awaited_node_stays() {
    fn daemon_on(world: &mut World, template: Pod) {
        world.create_pod("DaemonSet", "agent", Pod { node: Some(world.first_node().meta.name), ..template });
    }
    let protections: [fn(&mut World); 4] = [
        |world| {
            let mut node = world.first_node();
            node.meta.annotations.insert(keys::DO_NOT_DISRUPT.into(), "true".into());
            world.put(node);
        },
        |world| daemon_on(world, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(1) }),
        |world| daemon_on(world, Pod { problem: Some("spec: garbled".into()), ..pod(1) }),
        |world| {
            world.hold_pods("preemptor", true);
            world.create_pod("Job", "preemptor", Pod { nominated_node: Some(world.first_node().meta.name), ..pod(1) });
        },
    ];
    for (index, protect) in protections.into_iter().enumerate() {
        let mut world = emptied(1, |_| {});
        protect(&mut world);
        world.run(300);
        assert!(!is_marked(&world) && world.removals().is_empty(), "{index}");
    }
}

#[test]
fn a_pod_that_slips_in_undoes_the_removal_even_across_a_restart() {
    for restarts in [false, true] {
        let mut world = emptied(1, |_| {});
        world.run_until(10, is_tainted);
        world.create_pod("Job", "late", Pod { node: Some(world.first_node().meta.name), ..pod(7000) });
        if restarts {
            world.restart();
        }
        world.run(60);
        assert!(!is_marked(&world) && world.removals().is_empty());
    }
}

#[test]
fn a_protected_pod_that_binds_before_the_taint_keeps_the_node_although_no_watch_shows_it() {
    let mut world = emptied(1, |_| {});
    world.run_until(10, is_marked);
    assert!(!is_tainted(&world));
    world.bind_unwatched(&world.first_node(), Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(100) });
    world.run_until(5, is_tainted);
    world.run(60);
    assert!(!is_marked(&world) && world.removals().is_empty());
}

#[test]
fn a_removal_that_a_crash_cut_short_is_finished() {
    let mut world = emptied(1, |disruption| disruption.budgets = vec![budget(BudgetSize::Nodes(1))]);
    world.run_until(10, is_tainted);
    world.restart();
    world.run_until(30, World::is_bare);
}

#[test]
fn nodes_that_are_not_ready_do_not_use_up_the_budget_for_their_own_removal() {
    let mut world = emptied(3, |disruption| {
        disruption.consolidate_after = Some(seconds(60));
        disruption.budgets = vec![budget(BudgetSize::Percent(10))];
    });
    for node in world.cluster().nodes().keys().take(2).cloned().collect::<Vec<_>>() {
        world.fail_kubelet(&node);
    }
    world.run(600);
    assert_eq!(world.removals(), ["empty"; 3]);
}

#[test]
fn the_reason_that_an_empty_node_stays_is_kept_up_to_date() {
    let mut world = emptied(1, |disruption| disruption.budgets = vec![budget(BudgetSize::Nodes(0))]);
    world.edit_policy(|policy| policy.paused = true);
    world.run(60);
    world.edit_policy(|policy| policy.paused = false);
    world.run(60);
    let events = world.events("DisruptionBlocked");
    assert!(events.last().unwrap().ends_with("allows no disruption for the reason Empty"), "{events:?}");
}
