//! Pending pods that must share a host with running ones, when other pods have filled it.

use dovetail_model::*;
use dovetail_sim::WorkloadKind;

use crate::support::*;

fn member(millicpus: i64) -> Pod {
    let (key, namespaces) = (keys::HOSTNAME.into(), vec!["default".into()]);
    let term = AffinityTerm { key, selector: app("group"), namespaces, namespace_selector: Selector::Nothing };
    labelled("group", pod_with(millicpus, |needs| needs.affinity.push(term)))
}

/// A node of 8 CPUs, of which two members take 2 and the pods that `add` creates take the rest.
fn full_host(member: Pod, add: impl FnOnce(&mut World)) -> World {
    let mut world = World::roomy(|world| world.deploy("group", 2, member));
    add(&mut world);
    world.run(30);
    world.consolidate();
    world.run(30);
    assert!(world.all_run());
    assert_eq!(world.fleet(), ["large"]);
    world.forget();
    world
}

fn with_web(member: Pod) -> World {
    full_host(member, |world| world.deploy("web", 6, labelled("web", pod(1000))))
}

#[test]
fn as_few_other_pods_move_as_make_room_and_the_host_stays() {
    let mut world = with_web(member(1000));
    let host = world.first_claim().meta.name;
    world.scale("group", 4);
    world.run_until(200, |world| {
        assert!(world.ready_pods_of("group") >= 2 && world.ready_pods_of("web") >= 4);
        world.all_run()
    });
    world.run(600);
    world.assert_clean();
    assert!(world.cluster().claims().contains_key(&host) && world.undone().is_empty());
    assert_eq!((world.evictions(), world.launches().len(), world.removals().len()), (2, 1, 0));
    assert_eq!(world.count_messages("pending pods can run nowhere else, and 2 other pods move"), 1);
}

#[test]
fn what_protects_the_members_does_not_keep_the_other_pods() {
    let mut world = with_web(Pod { do_not_disrupt: DoNotDisrupt::Always, ..member(1000) });
    world.set_pod_budget("group", "group", 0);
    world.scale("group", 3);
    world.run_until(200, World::all_run);
    assert_eq!(world.evictions(), 1);
}

#[test]
fn a_restart_at_any_time_deletes_no_host_and_leaves_no_taint() {
    for restart_after in (58..90).step_by(2) {
        let mut world = with_web(member(1000));
        world.scale("group", 4);
        world.run(restart_after);
        world.restart();
        world.run_until(900, World::all_run);
        world.run(600);
        world.assert_clean();
        assert_eq!((world.evictions(), world.removed("crowded")), (2, 0), "after {restart_after} s");
    }
}

#[test]
fn no_pod_moves_if_that_would_do_harm_or_would_not_help() {
    let protected = Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(6000) };
    let picky = |world: &mut World| {
        let mut needs = SchedulingSpec::clone(&member(1000).needs);
        needs.nodes = NodeFilter::all_of(vec![Requirement::equals(keys::ZONE, "b")]);
        world.deploy("late", 1, Pod { needs: needs.into(), ..member(1000) });
    };
    let mut worlds = [
        full_host(member(1000), |world| world.deploy("web", 1, protected)),
        full_host(member(1000), |world| world.deploy_as(WorkloadKind::StatefulSet, "db", 1, pod(6000))),
        full_host(member(1000), |world| world.deploy_as(WorkloadKind::Job, "batch", 2, pod(3000))),
        with_web(member(1000)),
        with_web(member(1000)),
    ];
    worlds[..3].iter_mut().for_each(|world| world.scale("group", 3));
    worlds[3].deploy("late", 1, member(6500));
    picky(&mut worlds[4]);
    for (index, world) in worlds.iter_mut().enumerate() {
        world.run(900);
        assert!(world.has_unschedulable_pods(), "{index}");
        assert_eq!((world.evictions(), world.launches().len()), (0, 0), "{index}");
    }
}

#[test]
fn a_pool_that_only_removes_empty_nodes_moves_no_pod_and_says_so() {
    let mut world = with_web(member(1000));
    world.edit_pool(|pool| pool.disruption.policy = ConsolidationPolicy::WhenEmpty);
    world.scale("group", 3);
    world.run(600);
    assert!(world.evictions() == 0 && world.says_it_stays("needs room on it"));
}

#[test]
fn no_pod_moves_for_a_daemon_that_an_anti_affinity_keeps_out() {
    for (key, repelled, evictions) in
        [(keys::HOSTNAME, "agent", 0), (keys::ZONE, "agent", 0), (keys::HOSTNAME, "other", 1)]
    {
        let (key, namespace_selector) = (key.into(), everything());
        let term = AffinityTerm { key, selector: app(repelled), namespaces: Vec::new(), namespace_selector };
        let wary = pod_with(1000, |needs| needs.anti_affinity.push(term));
        let mut world = with_web(Pod { do_not_disrupt: DoNotDisrupt::Always, ..wary });
        world.add_daemon(Daemon { labels: labels(&[("app", "agent")]).into(), ..daemon("agent", 500, &[]) });
        world.run(900);
        assert_eq!(world.evictions(), evictions, "{repelled}");
    }
}
