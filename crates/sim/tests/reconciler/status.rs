//! The status and the hash of a pool.

use dovetail_model::*;
use dovetail_reconciler::Request;

use crate::support::*;

fn stamp(meta: &Meta) -> (&str, &str) {
    (&meta.annotations[keys::POOL_HASH_VERSION], &meta.annotations[keys::POOL_HASH])
}

fn with_claims(count: usize) -> World {
    let mut world = World::new();
    world.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(0))]);
    world.deploy("web", count, pod(8000));
    world.run(30);
    world
}

#[test]
fn a_scale_up_is_summed_up_in_a_few_writes() {
    let mut world = World::new();
    world.set_boot_time(|nth| nth as i64 / 2);
    world.deploy("web", 30, pod(8000));
    world.run(40);
    let PoolStatus { conditions, resources, nodes, .. } = &world.pool().status;
    assert_eq!((*nodes, resources.cpu, resources.get(keys::NODES)), (Some(30), 240_000, 30));
    for kind in ["ValidationSucceeded", "NodeClassReady", "NodeRegistrationHealthy", "Ready"] {
        assert!(conditions.is_true(kind), "{kind}");
    }
    assert!(world.cluster().classes.values().all(|class| class.conditions.is_true("Ready")));
    assert!(world.count_requests(|request| matches!(request, Request::SetPoolStatus { .. })) <= 4);
}

#[test]
fn a_pool_says_that_its_class_is_missing() {
    let mut world = with_claims(0);
    world.remove(ObjectRef::cluster_scoped(Kind::NodeClass, "default"));
    world.run(2);
    let conditions = &world.pool().status.conditions;
    assert_eq!(conditions.get("Ready").unwrap().status, Some(false));
    assert_eq!(conditions.get("NodeClassReady").unwrap().reason, "NodeClassNotFound");
    assert_eq!(world.count_messages(" is False"), 2);
}

#[test]
fn an_edit_restamps_the_pool_and_not_its_claims() {
    let mut world = with_claims(1);
    world.edit_pool(|pool| pool.template_hash = "2".into());
    world.run(2);
    assert_eq!((stamp(&world.pool().meta), stamp(&world.first_claim().meta)), (("v3", "2"), ("v3", "1")));
}

#[test]
fn a_new_hash_version_restamps_all_but_drifted_claims() {
    // A claim's version, hash and reason for `Drifted`; and the hash that it ends with.
    let cases = [
        ("v2", "old", None, "1"),
        ("v2", "older", None, "older"),
        ("v2", "old", Some("AMIDrift"), "1"),
        ("v1", "oldest", None, "1"),
        ("v1", "oldest", Some("NodePoolDrifted"), "oldest"),
    ];
    let stamped = |version, hash| labels(&[(keys::POOL_HASH_VERSION, version), (keys::POOL_HASH, hash)]);
    for (version, hash, reason, expected) in cases {
        let mut world = with_claims(1);
        let (mut claim, now) = (world.first_claim(), world.now());
        claim.meta.annotations = stamped(version, hash);
        let marked = |reason: &str| Condition { reason: reason.into(), ..condition("Drifted", true, now) };
        claim.status.conditions.0.extend(reason.map(marked));
        world.put(claim);
        world.edit_pool(|pool| pool.meta.annotations = stamped("v2", "old"));
        world.restart();
        world.run_until(3, |world| stamp(&world.pool().meta) == ("v3", "1"));
        world.run(1);
        let claim = world.first_claim();
        assert_eq!(stamp(&claim.meta), ("v3", expected), "{version} {hash} {reason:?}");
        assert_eq!(claim.status.conditions.is_true("Drifted"), expected != "1", "{version} {hash} {reason:?}");
    }
}

#[test]
fn an_edit_that_no_controller_saw_outlasts_a_new_hash_version() {
    let mut world = with_claims(1);
    let old = labels(&[(keys::POOL_HASH_VERSION, "v2"), (keys::POOL_HASH, "old")]);
    let mut claim = world.first_claim();
    claim.meta.annotations = old.clone();
    world.put(claim);
    world.edit_pool(|pool| (pool.meta.annotations, pool.template.labels) = (old, labels(&[("team", "a")])));
    world.restart();
    world.run(3);
    assert_eq!(stamp(&world.first_claim().meta), ("v3", "old"));
    assert!(world.first_claim().status.conditions.is_true("Drifted"));
}

#[test]
fn a_hash_that_we_do_not_reproduce_is_never_passed_off_as_karpenters() {
    let mut world = with_claims(1);
    world.put(Pool { template_hash: "ours".into(), ..world.pool().clone() });
    world.restart();
    world.run(3);
    let private = ("dovetail-v1", "ours");
    assert_eq!((stamp(&world.pool().meta), stamp(&world.first_claim().meta)), (private, private));
}
