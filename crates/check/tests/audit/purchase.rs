use dovetail_check::Problem;
use dovetail_model::*;

use crate::scene::*;

/// The problem of a plan that buys one node, `small` or else `large`, once `edit` has spoilt it.
#[track_caller]
fn problem_after(edit: impl FnOnce(&mut Scene)) -> (Problem, Option<Name>) {
    let mut scene = Scene::new();
    let node = scene.buy("a", &["small", "large"]);
    scene.accept(plain("web"), &node);
    edit(&mut scene);
    let fault = scene.only_fault();
    assert_eq!((fault.new_node(), fault.pod), (Some(0), None));
    (fault.problem, fault.instance_type)
}

#[test]
fn the_pool_must_exist_and_be_usable() {
    assert_eq!(problem_after(|scene| scene.cluster.pools.clear()).0, Problem::UnknownPool("default".into()));
    let deleting = problem_after(|scene| scene.pool().meta.deleting = Some(Timestamp::UNIX_EPOCH));
    assert_eq!(deleting.0, Problem::PoolUnusable(PoolProblem::Deleting));
}

#[test]
fn every_listed_type_must_be_on_offer() {
    let not_offered = |name: &str| (Problem::NotOffered, Some(name.into()));
    assert_eq!(problem_after(|scene| scene.plan.new_nodes[0].instance_types.clear()).0, Problem::NoTypes);
    assert_eq!(problem_after(|scene| scene.plan.new_nodes[0].instance_types.push("huge".into())), not_offered("huge"));
    assert_eq!(problem_after(|scene| scene.plan.new_nodes[0].market = market("c")), not_offered("small"));
    let sold_out = problem_after(|scene| scene.edit_offerings("large", |offering| offering.available = false));
    assert_eq!(sold_out, not_offered("large"));
}

#[test]
fn every_listed_type_must_meet_the_pools_requirements() {
    let requirement = Requirement::equals(keys::INSTANCE_TYPE, "small");
    let required = PoolRequirement { requirement: requirement.clone(), min_values: None };
    let problem = problem_after(|scene| scene.pool().template.requirements.push(required));
    assert_eq!(problem, (Problem::PoolRequirement(requirement), Some("large".into())));
}

#[test]
fn a_node_has_its_pools_labels_and_no_others() {
    let team = || labels(&[("team", "red")]);
    assert_eq!(problem_after(|scene| scene.pool().template.labels = team()).0, Problem::PoolLabel("team".into()));
    assert_eq!(
        problem_after(|scene| scene.plan.new_nodes[0].labels.extend(team())).0,
        Problem::PoolLabel("team".into())
    );

    let mut scene = Scene::new();
    let requirement = Requirement::new("team", Operator::In, ["red", "blue"]);
    scene.pool().template.requirements.push(PoolRequirement { requirement, min_values: None });
    let node = scene.buy("a", &["small"]);
    scene.plan.new_nodes[0].labels.extend(team());
    scene.accept(pod("web", |needs| needs.nodes = only("team", "red")), &node);
}

#[test]
fn limits_count_the_largest_listed_type_and_nodes_in_flight() {
    let mut scene = Scene::new();
    scene.pool().limits.insert(keys::CPU.into(), 10_000);
    scene.buy("a", &["small"]);
    scene.buy("a", &["small", "large"]);
    scene.assert_valid();
    scene.claim("starting", "a", |_| {});
    assert_eq!(scene.only_fault().to_string(), "new node 1: it could take its pool past the cpu limit of 10");

    scene.pool().limits = [(keys::NODES.into(), 3)].into();
    scene.assert_valid();
    scene.buy("b", &["small"]);
    assert_eq!(scene.only_fault().problem, Problem::PoolLimit { resource: keys::NODES.into(), limit: 3 });
}

#[test]
fn a_reservation_counts_machines_that_run_or_are_about_to() {
    let mut scene = Scene::new();
    scene.edit_offerings("small", |offering| offering.reserved = Some(3));
    scene.claim("launched", "a", |_| {});
    scene.claim("elsewhere", "b", |_| {});
    scene.claim("unlaunched", "a", |claim| {
        claim.status = ClaimStatus::default();
        claim.meta.labels.remove(keys::INSTANCE_TYPE);
    });
    scene.buy("a", &["small"]);
    scene.assert_valid();
    scene.buy("a", &["large", "small"]);
    assert_eq!(scene.only_fault().to_string(), "new node 1 as small: it overdraws a reservation of 3");
}
