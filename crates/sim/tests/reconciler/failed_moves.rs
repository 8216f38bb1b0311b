//! Moves that go wrong.

use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request};

use crate::support::*;

/// The seconds between the first few times that `count` goes up.
fn gaps(world: &mut World, count: fn(&World) -> usize) -> Vec<i64> {
    world.run_until(600, |world| count(world) > 0);
    (1..4).map(|seen| world.run_until(7200, |world| count(world) > seen)).collect()
}

#[test]
fn launches_that_always_fail_evict_nothing_and_are_tried_ever_less_often() {
    let failures: [fn(&mut World); 3] = [
        |world| ["small", "medium"].into_iter().for_each(|name| world.sell_out(name, "", 24 * 3600)),
        |world| world.set_boot_time(|_| 100_000),
        |world| {
            let failure = || Outcome::LaunchFailed(LaunchError::Other("no".into()));
            world.intercept(move |request| matches!(request, Request::Launch { .. }).then(failure));
        },
    ];
    for fail in failures {
        let mut world = World::oversized(1);
        fail(&mut world);
        world.run(1);
        // A node gets 15 min to join.
        world.run_until(905, |world| !world.undone().is_empty());
        let gaps = gaps(&mut world, |world| world.undone().len());
        assert!(gaps[0] >= 120 && gaps[1] >= gaps[0] + 100 && gaps[2] >= gaps[1] + 200, "{gaps:?}");
        world.run(30);
        world.assert_clean();
        assert_eq!((world.evictions(), world.fleet()), (0, vec!["large"]));
    }
}

#[test]
fn a_fallback_that_no_longer_repays_undoes_the_move() {
    for (price, is_undone) in [(0.1, false), (0.32, true)] {
        let mut world = World::oversized(1);
        world.set_price("medium", 0.1);
        world.sell_out("small", "", 3600);
        world.run_until(20, |world| world.moves() > 0);
        world.set_price("medium", price);
        world.run(60);
        world.assert_clean();
        assert_eq!(world.launches().len(), 1);
        assert_eq!(
            (world.evictions(), world.fleet()),
            if is_undone { (0, vec!["large"]) } else { (2, vec!["medium"]) }
        );
        assert_eq!(world.undone().iter().any(|why| why.contains("$0.3200/h")), is_undone);
    }
}

#[test]
fn a_protected_pod_that_binds_before_the_taint_undoes_the_move() {
    let mut world = World::oversized(1);
    let source = world.first_node();
    // The spare node must not wait for this.
    world.edit_pool(|pool| pool.disruption.consolidate_after = Some(SignedDuration::from_mins(10)));
    world.run_until(700, |world| world.disrupting() > 0);
    world.bind_unwatched(&source, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(100) });
    world.run(30);
    world.assert_clean();
    assert_eq!((world.evictions(), world.fleet()), (0, vec!["large"]));
    world.assert_undone(keys::DO_NOT_DISRUPT);
}

#[test]
fn a_pod_that_shows_only_in_the_last_list_of_pods_keeps_its_node() {
    let mut world = World::oversized(1);
    let source = world.first_node();
    world.run_until(30, |world| world.evictions() == 2);
    world.bind_unwatched(&source, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(100) });
    world.run(30);
    assert_eq!(world.cluster().nodes()[&source.meta.name].meta.deleting, None);
    assert_eq!(world.disrupting(), 0);
}

#[test]
fn a_source_whose_room_has_been_taken_is_released() {
    let mut world = World::oversized(1);
    world.run_until(30, |world| world.disrupting() > 0);
    world.deploy("rival", 1, pod(1900));
    world.run(60);
    world.assert_clean();
    assert_eq!(
        world.count_requests(|request| matches!(request, Request::Evict { pod, .. } if pod.name.starts_with("web"))),
        0
    );
    world.assert_undone("nowhere to go");
}

#[test]
fn a_drain_that_is_refused_for_minutes_is_given_up() {
    let mut world = World::oversized(8);
    world.answer(|request| matches!(request, Request::Evict { .. }), Outcome::Forbidden("no".into()));
    world.run_until(240, |world| !world.undone().is_empty());
    // The node that was to receive the pods would be tried next.
    world.edit_pool(|pool| pool.disruption.consolidate_after = None);
    world.run(30);
    world.assert_clean();
    assert_eq!(world.fleet().len(), 8);
}

#[test]
fn a_budget_that_closes_releases_the_sources_that_have_not_started() {
    let mut world = World::oversized(8);
    world.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(1))]);
    world.limit_evictions("web", 1);
    world.run_until(30, |world| world.evictions() > 0);
    world.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(0))]);
    world.run(30);
    world.assert_clean();
    assert_eq!((world.evictions(), world.fleet().len()), (2, 7));
}

#[test]
fn one_replica_that_cannot_bind_holds_back_the_others() {
    let mut world = World::oversized(8);
    world.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(1))]);
    world.hold_pods("web", true);
    assert!(world.run_until(600, |world| world.moves() == 2) >= 300);
    assert_eq!((world.evictions(), world.disrupting()), (2, 0));
    assert_eq!(world.count_events("ConsolidationBackingOff", "no node"), 1);
}

#[test]
fn a_load_that_rose_and_then_fell_further_is_no_lost_saving() {
    let mut world = World::oversized(1);
    world.run_until(60, |world| world.fleet() == ["small"]);
    world.deploy("filler", 1, pod(7000));
    world.run(15);
    let small = world.cluster().claims().values().find(|claim| claim.meta.labels[keys::INSTANCE_TYPE] == "small");
    world.delete_claim(small.unwrap().clone());
    world.run(15);
    assert_eq!(world.fleet(), ["large"]);
    world.scale("web", 1);
    world.scale("filler", 0);
    world.run_until(60, |world| world.fleet() == ["small"]);
}

#[test]
fn a_restart_finishes_a_whole_move_and_undoes_a_part_of_one() {
    for is_whole in [true, false] {
        let mut world = World::oversized(3);
        world.set_boot_time(|_| 20);
        world.run_until(20, |world| !world.launches().is_empty());
        if !is_whole {
            let mut source = world.cluster().machine_of_node(&world.first_node()).claim.unwrap().clone();
            assert!(source.meta.annotations.remove(keys::MOVE).is_some());
            world.put(source);
        }
        world.restart();
        world.run(90);
        world.assert_clean();
        assert_eq!((world.fleet(), world.evictions()), (vec!["medium"], 6));
        assert_eq!((world.launches().len(), world.undone().len()), if is_whole { (1, 0) } else { (2, 1) });
    }
}

#[test]
fn a_refused_eviction_gives_no_right_to_go_on_under_a_closed_budget() {
    let mut world = World::oversized(1);
    world.answer(|request| matches!(request, Request::Evict { .. }), Outcome::Forbidden("no".into()));
    world.run_until(30, |world| world.evictions() > 0);
    world.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(0))]);
    world.stop_intercepting();
    world.run(60);
    assert_eq!((world.events("Evicted").len(), world.disrupting()), (0, 0));
}

#[test]
fn a_replica_that_is_never_replaced_holds_back_the_others() {
    let mut world = World::oversized(8);
    world.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(1))]);
    world.fill_quota(&id("web"), true);
    world.run(360);
    assert_eq!(world.evictions(), 2);
    assert_eq!(world.count_events("ConsolidationBackingOff", "no pod has replaced"), 1);
}

#[test]
fn a_source_that_stays_blocked_is_given_up_while_other_moves_go_on() {
    let mut world = World::new();
    world.edit_pool(|pool| pool.disruption.consolidate_after = None);
    let db = world.add_tainted_pool("db", 400);
    world.fill_sparsely("db", 1, db);
    world.fill_sparsely("web", 8, pod(500));
    world.edit_pools(|pool| {
        pool.disruption.consolidate_after = Some(SignedDuration::ZERO);
        pool.disruption.budgets = vec![budget(BudgetSize::Nodes(1))];
    });
    world.restart();
    let mut tries = 0;
    world.intercept(move |request| {
        tries += usize::from(matches!(request, Request::Evict { .. }));
        (matches!(request, Request::Evict { .. }) && tries % 10 != 0)
            .then(|| Outcome::EvictionRefused("not yet".into()))
    });
    world.run_until(30, |world| world.moves() == 2);
    world.set_pod_budget("strict", "db", 0);
    world.run(340);
    world.assert_undone("PodDisruptionBudget strict");
    assert_eq!(world.cluster().machines().filter(|it| it.pool().is_some_and(|pool| pool == "db")).count(), 1);
    assert_eq!(world.disrupting(), 1, "the other move has ended");
}

#[test]
fn a_replica_set_that_is_scaled_down_owes_no_successor() {
    let mut world = World::oversized(2);
    world.fill_quota(&id("web"), true);
    world.run_until(60, |world| world.evictions() == 1);
    world.scale("web", 3);
    world.fill_quota(&id("web"), false);
    world.run(300);
    assert_eq!((world.fleet(), world.events("ConsolidationBackingOff").len()), (vec!["small"], 0));
}
