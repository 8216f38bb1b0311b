//! What a DisruptionPolicy holds back.

use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request};
use jiff::tz::{TimeZone, offset};

use crate::support::*;

/// Three loaded nodes and an empty one, which have all just drifted.
fn drifted_under(edit: impl FnOnce(&mut Policy)) -> World {
    let mut world = World::full(3);
    world.deploy("batch", 1, pod(7000));
    world.run(40);
    world.forget();
    world.edit_policy(edit);
    world.scale("batch", 0);
    world.edit_pool(|pool| pool.disruption.consolidate_after = Some(SignedDuration::ZERO));
    world.set_image("new");
    world
}

fn window(schedule: &str, zone: TimeZone, reasons: Option<Vec<DisruptionReason>>) -> AllowWindow {
    AllowWindow { schedule: schedule.into(), duration: SignedDuration::from_hours(1), zone, reasons }
}

#[test]
fn a_paused_or_invalid_policy_blocks_everything_and_says_why() {
    type Edit = fn(&mut Policy);
    let cases: [(Edit, &str); 4] = [
        (|policy| policy.paused = true, "DisruptionPolicy brake is paused"),
        (|policy| policy.problem = Some("spec.x: wrong".into()), "is invalid: spec.x: wrong"),
        (|policy| policy.windows = vec![window("nightly", TimeZone::UTC, None)], "\"nightly\" is not a cron schedule"),
        (|policy| policy.windows = vec![window("0 0 30 2 *", TimeZone::UTC, None)], "no window that ever opens"),
    ];
    for (edit, words) in cases {
        let mut world = drifted_under(edit);
        world.run(300);
        assert!(world.removals().is_empty() && world.launches().is_empty() && world.says_it_stays(words), "{words}");
        world.edit_policy(|policy| policy.selector = Selector::AllOf(vec![Requirement::equals("team", "other")]));
        world.run_until(400, |world| world.has_rolled_to("new"));
    }
}

#[test]
fn a_window_opens_by_the_clock_of_its_zone_and_only_for_its_reasons() {
    let zone = TimeZone::fixed(offset(-5));
    let mut world =
        drifted_under(|it| it.windows = vec![window("30 7 * * *", zone, Some(vec![DisruptionReason::Drifted]))]);
    world.run_until(1800, |world| !world.launches().is_empty());
    assert_eq!((world.now().strftime("%H:%M").to_string().as_str(), world.removals()), ("12:30", vec!["empty"]));
    assert!(world.says_it_stays("no window open until 2026-01-05T12:30:00Z"));
}

#[test]
fn new_nodes_only_leaves_drifted_nodes_to_consolidation() {
    let mut world = drifted_under(|policy| policy.new_nodes_only = true);
    world.run(600);
    assert_eq!((world.removals(), world.launches().len()), (vec!["empty"], 0));
    assert!(world.says_it_stays("new nodes only"));
}

#[test]
fn nodes_per_hour_count_every_reason_and_outlast_a_restart() {
    let mut world = drifted_under(|policy| policy.nodes_per_hour = Some(2));
    for _ in 0..5 {
        world.run(700);
        assert_eq!((world.removals().len(), world.launches().len()), (2, 1));
        world.restart();
    }
    world.run_until(600, |world| world.has_rolled_to("new"));
}

#[test]
fn a_removal_counts_after_a_restart_though_its_pool_could_not_be_patched() {
    let mut world = World::full(2);
    world.edit_policy(|policy| policy.nodes_per_hour = Some(1));
    world.answer(|request| matches!(request, Request::PatchPool { .. }), Outcome::Failed("timed out".into()));
    world.scale("web", 0);
    world.consolidate();
    world.run(120);
    world.restart();
    world.stop_intercepting();
    world.run(600);
    assert_eq!((world.removals().len(), world.cluster().claims().len()), (1, 1));
}

#[test]
fn a_limit_that_comes_during_a_drain_does_not_keep_the_claim() {
    let mut world = World::full(1);
    world.scale("web", 0);
    world.consolidate();
    world.run_until(60, |world| world.first_claim().meta.deleting.is_some());
    world.run(1);
    world.edit_policy(|policy| policy.nodes_per_hour = Some(1));
    world.run_until(60, |world| world.cluster().claims().is_empty());
    assert!(world.pool().meta.annotations.contains_key(keys::RECENT_DISRUPTIONS));
}

#[test]
fn a_shared_budget_spans_pools() {
    let mut world = World::full(4);
    let other = world.add_tainted_pool("other", 7000);
    world.deploy("other", 4, other);
    world.run(60);
    world.edit_policy(|policy| (policy.shared_budget, policy.canary_nodes) = (Some(BudgetSize::Percent(25)), Some(4)));
    world.set_image("new");
    world.restart();
    let mut most = 0;
    world.run_checking(400, |world| {
        most = most.max(world.disrupting());
    });
    // Replacements count as nodes, so a quarter can come to three.
    assert!(world.has_rolled_to("new") && (2..=3).contains(&most), "{most}");
}

#[test]
fn a_policy_sets_the_canary_and_the_bake_time() {
    let mut world = World::full(5);
    world
        .edit_policy(|policy| (policy.canary_nodes, policy.bake_time) = (Some(2), Some(SignedDuration::from_mins(20))));
    world.set_image("new");
    world.run(20 * 60);
    assert_eq!(world.nodes_with_image("new"), 2);
    world.run_until(90, |world| world.has_rolled_to("new"));
}

#[test]
fn a_policy_prices_evictions_for_its_pools() {
    let mut world = World::oversized(3);
    world.edit_policy(|policy| policy.saving_per_eviction = Some(50.0));
    world.run(120);
    assert_eq!((world.moves(), world.events("Unconsolidatable").len()), (0, 3));
    world.edit_policy(|policy| policy.saving_per_eviction = None);
    world.run_until(120, |world| world.fleet() == ["medium"]);
}
