//! The condition `Drifted`, for what differs from the pool.

use dovetail_model::*;
use dovetail_planner::drift_of;
use dovetail_reconciler::Request;

use crate::support::*;

/// One `large` node in zone `a`, which its budget keeps whatever drifts.
pub(crate) fn one_node(mut world: World) -> World {
    world.edit_pool(|pool| pool.disruption.budgets = vec![budget(BudgetSize::Nodes(0))]);
    world.deploy("web", 1, pod(8000));
    world.run_until(30, World::is_at_rest);
    world
}

/// The reason and the message of the condition `Drifted`. Empty if the claim does not have it.
pub(crate) fn mark(world: &World) -> String {
    let claim = world.first_claim();
    claim.status.conditions.get("Drifted").map(|it| format!("{}: {}", it.reason, it.message)).unwrap_or_default()
}

/// The restart must write nothing to any claim, so that no mark comes or goes even for a moment.
#[track_caller]
pub(crate) fn restart_quietly(world: &mut World) {
    let count = |world: &World| {
        world.count_requests(|request| matches!(request, Request::SetClaimStatus { .. } | Request::PatchClaim { .. }))
    };
    let before = count(world);
    world.restart();
    world.run(5);
    assert_eq!(count(world), before);
}

fn edit(world: &mut World, edit: impl FnOnce(&mut Pool)) {
    world.edit_pool(edit);
    world.run(3);
}

fn label_team(pool: &mut Pool) {
    (pool.template.labels, pool.template_hash) = (labels(&[("team", "a")]), "2".into());
}

#[test]
fn an_edit_of_the_template_is_named_until_it_is_reverted() {
    let mut world = one_node(World::new());
    edit(&mut world, |pool| pool.weight = 5);
    assert_eq!(mark(&world), "");
    edit(&mut world, label_team);
    assert_eq!(mark(&world), "NodePoolDrifted: NodePool default changed spec.template.metadata.labels");
    edit(&mut world, |pool| (pool.template.labels, pool.template_hash) = (Labels::new(), "1".into()));
    assert_eq!(mark(&world), "");
}

#[test]
fn requirements_drift_only_the_nodes_that_fail_them() {
    let mut world = one_node(World::new());
    for (zones, is_drifted) in [(&["a", "b"][..], false), (&["b"], true), (&["a"], false)] {
        let requirement = Requirement::new(keys::ZONE, Operator::In, zones.iter().copied());
        edit(&mut world, |pool| pool.template.requirements = vec![PoolRequirement { requirement, min_values: None }]);
        let mark = mark(&world);
        assert_eq!(mark.starts_with("RequirementsDrifted: ") && mark.contains(keys::ZONE), is_drifted, "{mark}");
        assert_eq!(mark.is_empty(), !is_drifted);
    }
}

#[test]
fn a_type_that_is_gone_drifts_after_an_hour_and_only_by_a_whole_catalog() {
    let mut world = one_node(World::new());
    world.edit_instance_types(|types| types.retain(|each| each.name != "large"));
    restart_quietly(&mut world);

    let (mut offline, claim) = (world.snapshot(), world.first_claim());
    offline.classes.values_mut().for_each(|class| class.lookup = Lookup::Awaited);
    let later = world.now() + SignedDuration::from_hours(2);
    assert_eq!(drift_of(&offline, &offline.machine_of_claim(&claim), later), None);

    assert!(world.run_until(3600, |world| !mark(world).is_empty()) > 3500);
    assert_eq!(mark(&world), "InstanceTypeNotFound: its class no longer offers large in a");
}

#[test]
fn a_restart_neither_marks_nor_unmarks() {
    let mut world = one_node(World::new());
    restart_quietly(&mut world);
    edit(&mut world, label_team);
    restart_quietly(&mut world);
    assert!(mark(&world).starts_with("NodePoolDrifted"));
}
