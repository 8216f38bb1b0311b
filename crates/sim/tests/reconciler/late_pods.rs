//! Pods that come to a source after its move was planned.

use dovetail_model::*;

use crate::support::*;

fn bind(world: &mut World, node: &Name, template: Pod) {
    world.create_pod("Job", "late", Pod { node: Some(node.clone()), ..template });
}

fn late_pods(world: &World) -> Vec<ObjectId> {
    let runs = |pod: &Pod| pod.id.name.starts_with("late") && pod.deleting.is_none();
    world.cluster().pods().values().filter(|pod| runs(pod)).map(|pod| pod.id.clone()).collect()
}

#[test]
fn an_ordinary_pod_is_not_evicted_on_the_terms_of_an_empty_node() {
    let only_when_empty: [fn(&mut Disruption); 2] = [
        |it| it.policy = ConsolidationPolicy::WhenEmpty,
        |it| {
            let reasons = Some(vec![DisruptionReason::Underutilized]);
            it.budgets.push(Budget { reasons, ..budget(BudgetSize::Nodes(0)) });
        },
    ];
    let reasons = ["no longer allows", "allows no disruption for the reason Underutilized"];
    for (restrict, why) in only_when_empty.into_iter().zip(reasons) {
        let mut world = World::new();
        world.edit_pool(|pool| pool.disruption.consolidate_after = None);
        world.fill_sparsely("web", 2, Pod { deletion_cost: Some(i32::MIN), ..pod(500) });
        world.edit_pool(|pool| {
            pool.disruption.consolidate_after = Some(SignedDuration::ZERO);
            restrict(&mut pool.disruption);
        });
        world.run_until(30, |world| world.disrupting() > 0);
        let is_chosen = |it: &Machine<'_>| it.claim.unwrap().status.conditions.is_true("DisruptionReason");
        let source = world.cluster().machines().find(is_chosen).unwrap().node.unwrap().clone();
        world.bind_unwatched(&source, pod(100));
        world.run(60);
        world.assert_clean();
        assert_eq!(late_pods(&world).len(), 1);
        world.assert_undone(why);
    }
}

/// One large node, whose move has just started, gains a pod.
fn gains_a_pod(consolidate_after: i64, template: Pod) -> World {
    let mut world = World::oversized(1);
    world.edit_policy(|policy| policy.workloads.allow_lost_work = Some(true));
    let source = world.first_node().meta.name;
    world.edit_pool(|pool| pool.disruption.consolidate_after = Some(SignedDuration::from_secs(consolidate_after)));
    world.run_until(consolidate_after + 30, |world| world.moves() > 0);
    bind(&mut world, &source, template);
    world
}

#[test]
fn a_source_that_gains_a_pod_waits_out_a_short_consolidate_after() {
    let mut world = gains_a_pod(60, pod(100));
    assert!((60..65).contains(&world.run_until(90, |world| world.evictions() > 0)));
    world.run(40);
    world.assert_clean();
    assert_eq!((world.fleet(), world.moves()), (vec!["small"], 1));
}

#[test]
fn a_source_that_gains_a_pod_is_released_under_a_long_consolidate_after() {
    let mut world = gains_a_pod(600, pod(100));
    world.run(60);
    world.assert_clean();
    assert_eq!((world.evictions(), world.fleet()), (0, vec!["large"]));
    world.assert_undone("consolidateAfter");
}

#[test]
fn no_pod_is_evicted_from_a_source_that_cannot_be_emptied() {
    let mut world = gains_a_pod(0, pod_with(100, |needs| needs.tolerations = vec![Toleration::default()]));
    world.run(60);
    world.assert_clean();
    assert_eq!((world.evictions(), world.fleet()), (0, vec!["large"]));
    world.assert_undone("tolerates");
}

#[test]
fn nodes_whose_pods_never_hold_still_do_not_stop_the_others() {
    let mut world = World::oversized(10);
    let churning: Vec<_> = world.cluster().nodes().keys().take(2).cloned().collect();
    world.run_acting(90, |world| {
        late_pods(world).iter().for_each(|pod| world.remove_pod(pod));
        churning.iter().for_each(|node| bind(world, node, pod(1)));
        assert!(!world.has_unschedulable_pods(), "a pod was evicted with no place to go");
    });
    assert!(churning.iter().all(|node| world.cluster().nodes().contains_key(node)));
    assert!(world.fleet().len() <= 4, "{:?}", world.fleet());
    assert_eq!(world.undone().len(), 0);
}
