use dovetail_check::Problem;
use dovetail_model::*;

use crate::fixture::*;

/// The problem found in a plan with one new node, of type `small` or `large`, after `edit` has made it invalid.
#[track_caller]
fn problem_after(edit: impl FnOnce(&mut Fixture)) -> (Problem, Option<Name>) {
    let mut fixture = Fixture::new();
    let node = fixture.buy("a", &["small", "large"]);
    fixture.accept(plain("web"), &node);
    edit(&mut fixture);
    let fault = fixture.only_fault();
    assert_eq!((fault.new_node(), fault.pod), (Some(0), None));
    (fault.problem, fault.instance_type)
}

#[test]
fn the_pool_must_exist_and_be_usable() {
    assert_eq!(problem_after(|fixture| fixture.cluster.pools.clear()).0, Problem::UnknownPool("default".into()));
    let deleting = problem_after(|fixture| fixture.pool().meta.deleting = Some(Timestamp::UNIX_EPOCH));
    assert_eq!(deleting.0, Problem::PoolUnusable(PoolProblem::Deleting));
}

#[test]
fn every_listed_type_must_be_on_offer() {
    let not_offered = |name: &str| (Problem::NotOffered, Some(name.into()));
    assert_eq!(problem_after(|fixture| fixture.plan.new_nodes[0].instance_types.clear()).0, Problem::NoTypes);
    assert_eq!(
        problem_after(|fixture| fixture.plan.new_nodes[0].instance_types.push("huge".into())),
        not_offered("huge")
    );
    assert_eq!(problem_after(|fixture| fixture.plan.new_nodes[0].market = market("c")), not_offered("small"));
    let sold_out = problem_after(|fixture| fixture.edit_offerings("large", |offering| offering.available = false));
    assert_eq!(sold_out, not_offered("large"));
}

#[test]
fn every_listed_type_must_meet_the_pools_requirements() {
    let requirement = Requirement::equals(keys::INSTANCE_TYPE, "small");
    let required = PoolRequirement { requirement: requirement.clone(), min_values: None };
    let problem = problem_after(|fixture| fixture.pool().template.requirements.push(required));
    assert_eq!(problem, (Problem::PoolRequirement(requirement), Some("large".into())));
}

#[test]
fn a_node_has_its_pools_labels_and_no_others() {
    let team = || labels(&[("team", "red")]);
    assert_eq!(problem_after(|fixture| fixture.pool().template.labels = team()).0, Problem::PoolLabel("team".into()));
    assert_eq!(
        problem_after(|fixture| fixture.plan.new_nodes[0].labels.extend(team())).0,
        Problem::PoolLabel("team".into())
    );

    let mut fixture = Fixture::new();
    let requirement = Requirement::new("team", Operator::In, ["red", "blue"]);
    fixture.pool().template.requirements.push(PoolRequirement { requirement, min_values: None });
    let node = fixture.buy("a", &["small"]);
    fixture.plan.new_nodes[0].labels.extend(team());
    fixture.accept(pod("web", |needs| needs.nodes = only("team", "red")), &node);
}

#[test]
fn limits_count_the_largest_listed_type_and_nodes_in_flight() {
    let mut fixture = Fixture::new();
    fixture.pool().limits.insert(keys::CPU.into(), 10_000);
    fixture.buy("a", &["small"]);
    fixture.buy("a", &["small", "large"]);
    fixture.assert_valid();
    fixture.claim("starting", "a", |_| {});
    assert_eq!(fixture.only_fault().to_string(), "new node 1: it could take its pool past the cpu limit of 10");

    fixture.pool().limits = [(keys::NODES.into(), 3)].into();
    fixture.assert_valid();
    fixture.buy("b", &["small"]);
    assert_eq!(fixture.only_fault().problem, Problem::PoolLimit { resource: keys::NODES.into(), limit: 3 });
}

#[test]
fn a_reservation_counts_machines_that_run_or_are_about_to() {
    let mut fixture = Fixture::new();
    fixture.edit_offerings("small", |offering| offering.reserved = Some(3));
    fixture.claim("launched", "a", |_| {});
    fixture.claim("elsewhere", "b", |_| {});
    fixture.claim("unlaunched", "a", |claim| {
        claim.status = ClaimStatus::default();
        claim.meta.labels.remove(keys::INSTANCE_TYPE);
    });
    fixture.buy("a", &["small"]);
    fixture.assert_valid();
    fixture.buy("a", &["large", "small"]);
    assert_eq!(fixture.only_fault().to_string(), "new node 1 as small: it overdraws a reservation of 3");
}
