//! What is bought while the cheap types are out of stock.

use dovetail_reconciler::Request;

use crate::support::*;

#[test]
fn the_price_ceiling_rises_as_a_pod_waits_and_the_dear_node_goes_when_stock_returns() {
    let mut world = World::new();
    world.sell_out("", "", 10);
    ["small", "medium"].into_iter().for_each(|name| world.sell_out(name, "", 1800));
    world.deploy("web", 1, pod(1500));
    world.run(290);
    assert!(world.instances().is_empty());
    assert!(world.count_events("FailedScheduling", "out of capacity up to the price ceiling of $0.3240/h") > 0);
    world.run_until(120, World::all_run);
    assert_eq!(world.fleet(), ["large"]);
    // Stock returns after 1,800 s.
    world.run(1800);
    assert_eq!(world.fleet(), ["small"]);
}

#[test]
fn a_policy_fixes_the_ceiling_and_a_pod_runs_soon_after_stock_returns() {
    let mut world = World::new();
    world.edit_policy(|policy| policy.price_ceiling = Some(2.0));
    world.sell_out("", "", 10);
    ["small", "medium"].into_iter().for_each(|name| world.sell_out(name, "", 1800));
    world.deploy("web", 1, pod(1500));
    world.run(1800);
    let claims = world.count_requests(|request| matches!(request, Request::CreateClaim { .. }));
    assert!(world.instances().is_empty() && claims <= 3 * 30, "{claims} claims");
    world.run_until(100, World::all_run);
    assert_eq!(world.fleet(), ["small"]);
}

#[test]
fn a_first_claim_lists_no_type_above_the_ceiling() {
    let mut world = World::new();
    ["small", "medium"].into_iter().for_each(|name| world.sell_out(name, "", 600));
    world.deploy("web", 1, pod(1500));
    world.run(120);
    assert!(world.instances().is_empty());
}
