//! The firm deadline. Budgets of zero keep moves from replacing a node ahead of it.

use dovetail_model::*;
use dovetail_reconciler::Request;

use crate::support::*;

fn fleet(nodes: usize, template: Pod, edit: impl FnOnce(&mut Template)) -> World {
    let mut world = World::new();
    world.edit_pool(|pool| {
        pool.disruption.budgets = vec![budget(BudgetSize::Nodes(0))];
        edit(&mut pool.template);
    });
    world.deploy("web", nodes, template);
    world.run(30);
    assert!(world.is_at_rest());
    world
}

fn expiring(nodes: usize, minutes: i64) -> World {
    fleet(nodes, pod(8000), |template| template.expire_after = Some(SignedDuration::from_mins(minutes)))
}

/// Stops the controller until this time.
fn return_at(world: &mut World, time: Timestamp) {
    world.stop_controller();
    world.run(time.duration_since(world.now()).as_secs());
    world.restart();
    world.run(5);
}

#[test]
fn claims_go_at_their_own_deadline_whatever_the_budget() {
    let mut world = expiring(3, 5);
    let deadline = world.first_claim().meta.created + SignedDuration::from_mins(5);
    world.edit_pool(|pool| pool.template.expire_after = None);
    world.run_until(300, |world| world.first_claim().meta.deleting.is_some());
    let arrival = deadline + SignedDuration::from_millis(10);
    assert_eq!((world.now(), world.launches().len()), (arrival, 3));
    world.run(600);
    assert_eq!(world.removals(), ["expired"; 3]);
    assert!(world.is_at_rest());
}

#[test]
fn only_a_grace_period_ends_a_protected_pod() {
    for grace in [None, Some(SignedDuration::from_mins(1))] {
        let mut world = fleet(1, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(8000) }, |template| {
            template.expire_after = Some(SignedDuration::from_mins(3));
            template.termination_grace_period = grace;
        });
        let name = world.first_claim().meta.name;
        world.run(220);
        assert_eq!((world.removals(), world.evictions()), (vec!["expired"], 0));
        assert_eq!(
            world.count_requests(|request| matches!(request, Request::DeletePod { .. })),
            usize::from(grace.is_some())
        );
        assert_eq!(world.cluster().claims().contains_key(&name), grace.is_none());
        assert_eq!(world.launches().len(), 1 + usize::from(grace.is_some()), "only a pod that will leave gets room");
    }
}

#[test]
fn a_short_absence_does_not_move_the_deadline() {
    let mut world = expiring(2, 60);
    let created = world.first_claim().meta.created;
    return_at(&mut world, created + SignedDuration::from_mins(69));
    assert_eq!(world.removals(), ["expired"; 2]);
}

#[test]
fn a_fleet_found_long_overdue_gets_a_day_which_restarts_do_not_prolong() {
    let mut world = expiring(3, 60);
    let start = world.first_claim().meta.created + SignedDuration::from_hours(1000);
    for minutes in [0, 12 * 60, 24 * 60 - 1] {
        return_at(&mut world, start + SignedDuration::from_mins(minutes));
        assert_eq!(world.removals(), NONE);
    }
    world.run(60);
    assert_eq!(world.removals(), ["expired"; 3]);
}

#[test]
fn a_postponed_deadline_that_is_missed_too_is_postponed_again() {
    let mut world = expiring(3, 60);
    let created = world.first_claim().meta.created;
    for hours in [1000, 2000] {
        let start = created + SignedDuration::from_hours(hours);
        return_at(&mut world, start);
        let until = (start + SignedDuration::from_hours(24)).to_string();
        assert_eq!(world.first_claim().meta.annotations[keys::EXPIRY_POSTPONED], until);
    }
    assert_eq!(world.removals(), NONE);
}

#[test]
fn nodes_that_expire_before_they_join_are_not_bought_without_end() {
    let mut world = World::new();
    world.set_boot_time(|_| 60);
    world.edit_pool(|pool| pool.template.expire_after = Some(SignedDuration::from_secs(10)));
    world.deploy("web", 1, pod(1000));
    world.run(600);
    assert!((3..=8).contains(&world.launches().len()), "{} launches", world.launches().len());
}
