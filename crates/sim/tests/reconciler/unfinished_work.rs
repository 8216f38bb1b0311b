//! Pods that have no controller, and pods that run to completion.

use dovetail_model::*;
use dovetail_sim::WorkloadKind;

use crate::support::*;

fn with_job(pods: usize, retries: Option<u32>) -> World {
    World::roomy(|world| {
        world.deploy_as(WorkloadKind::Job, "job", pods, pod(100));
        world.edit_job(&id("job"), |job| job.retries_left = retries);
    })
}

fn bare_pod() -> Pod {
    Pod { id: id("bare"), ..pod(100) }
}

#[test]
fn consolidation_evicts_no_bare_pod_unless_a_policy_allows_it() {
    let mut world = World::roomy(|world| world.put(bare_pod()));
    world.consolidate();
    world.run(600);
    assert_eq!(
        (world.launches().len(), world.count_events("DisruptionBlocked", "default/bare has no controller")),
        (0, 1)
    );
    world.edit_policy(|policy| policy.workloads.allow_lost_work = Some(true));
    world.run_until(60, |world| world.evictions() == 1);
}

#[test]
fn consolidation_never_spends_a_jobs_last_retry() {
    for (pods, retries, evictions) in [(1, Some(0), 0), (1, Some(1), 0), (3, Some(3), 0), (3, Some(4), 3), (3, None, 3)]
    {
        let mut world = with_job(pods, retries);
        world.consolidate();
        world.run(300);
        assert_eq!((world.evictions(), world.failed_jobs().len()), (evictions, 0), "{pods} pods, {retries:?}");
    }
}

#[test]
fn work_that_would_be_lost_is_priced() {
    let mut world = with_job(1, None);
    // The pod has an eightieth of the node, so after 80 hours it has cost more than the node does in one.
    world.run(80 * 3600);
    world.consolidate();
    world.run(300);
    assert_eq!((world.moves(), world.fleet()), (0, vec!["large"]));
}

#[test]
fn drift_moves_the_rest_and_waits_without_holding_a_budget_or_a_wave() {
    let mut world = World::full(3);
    world.set_budget(1);
    let nodes: Vec<_> = world.cluster().nodes().keys().cloned().collect();
    for node in &nodes {
        world.put(Pod { id: id(node), node: Some(node.clone()), ..pod(100) });
    }
    world.set_image("new");
    world.run(600);
    world.restart();
    world.run(3600);
    assert_eq!((world.evictions(), world.launches().len(), world.instances().len()), (6, 3, 6));
    assert!(nodes.iter().all(|node| has_taint(&world.cluster().nodes()[node], keys::DISRUPTED_TAINT)));
    nodes.iter().for_each(|node| world.finish_pod(&id(node)));
    world.run_until(30, |world| world.has_rolled_to("new"));
}

#[test]
fn drift_waits_for_a_job_up_to_expiry_or_the_grace_period() {
    let limits: [fn(&mut ClaimSpec); 2] = [
        |spec| spec.expire_after = Some(SignedDuration::from_hours(1)),
        |spec| spec.termination_grace_period = Some(SignedDuration::from_hours(1)),
    ];
    for limit in limits {
        let (mut world, pod) = (with_job(1, Some(0)), |world: &World| world.ready_pods_of("job"));
        let mut claim = world.first_claim();
        limit(&mut claim.spec);
        world.put(claim);
        world.set_image("new");
        world.run(3400);
        assert_eq!((pod(&world), world.launches().len(), world.removals()), (1, 0, vec!["drifted"]));
        world.run_until(300, |world| pod(world) == 0);
    }
}

#[test]
fn a_node_that_waits_within_its_grace_period_holds_no_budget() {
    let mut world = World::full_with(0, |pool| pool.template.termination_grace_period = Some(seconds(3600)));
    world.deploy_as(WorkloadKind::Job, "job", 4, pod(7000));
    world.run(60);
    world.set_budget(1);
    world.set_image("new");
    world.run(3000);
    assert_eq!((world.removals(), world.ready_pods()), (vec!["drifted"; 4], 4));
}

#[test]
fn a_replacement_ahead_of_expiry_leaves_a_job_all_its_time() {
    let mut world = World::full_with(0, |pool| {
        (pool.template.expire_after, pool.template.termination_grace_period) = (Some(seconds(3600)), Some(seconds(60)));
    });
    world.deploy_as(WorkloadKind::Job, "job", 1, pod(7000));
    world.run(3500);
    assert_eq!((world.removals(), world.launches().len(), world.ready_pods()), (vec!["expired"], 1, 1));
}

#[test]
fn a_job_that_tolerates_every_taint_is_waited_for_too() {
    let mut world = World::roomy(|world| {
        let tolerations = vec![Toleration::default()];
        world.deploy_as(WorkloadKind::Job, "job", 1, pod_with(100, |needs| needs.tolerations = tolerations));
        world.deploy("web", 2, labelled("web", pod(100)));
    });
    world.set_image("new");
    world.run(3600);
    assert_eq!((world.launches().len(), world.evictions(), world.instances().len()), (1, 2, 2));
}

#[test]
fn a_job_that_starts_just_before_expiry_gets_as_long_as_an_earlier_one() {
    let mut world = World::full_with(1, |pool| {
        (pool.template.expire_after, pool.limits) = (Some(seconds(3600)), [(keys::CPU.into(), 8000)].into());
    });
    world.run(3500);
    world.deploy_as(WorkloadKind::Job, "job", 1, pod(100));
    world.edit_job(&id("job"), |job| job.retries_left = Some(0));
    world.run(14 * 60);
    assert_eq!((world.removals(), world.failed_jobs().len()), (vec!["expired"], 0));
    world.run_until(4 * 60, |world| world.failed_jobs().len() == 1);
}

#[test]
fn a_pod_that_a_deleted_node_waits_for_still_counts_in_the_rules_between_pods() {
    let term = AffinityTerm {
        key: keys::ZONE.into(),
        selector: Selector::AllOf(vec![Requirement::equals("app", "job")]),
        namespaces: vec!["default".into()],
        namespace_selector: Selector::Nothing,
    };
    let template = labelled("job", pod_with(100, |needs| needs.anti_affinity = vec![term]));
    let mut world = World::roomy(|world| world.deploy_as(WorkloadKind::Job, "job", 1, template.clone()));
    world.set_image("new");
    world.run(120);
    assert_eq!(world.removals(), ["drifted"]);
    world.create_pod("Job", "second", template);
    world.run(25);
    assert_eq!((world.ready_pods(), world.launches().len()), (2, 1));
}

#[test]
fn a_deleted_node_that_only_waits_for_a_protected_job_uses_no_budget() {
    let mut world = World::new();
    world.set_budget(1);
    world.deploy_as(WorkloadKind::Job, "job", 1, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(7000) });
    world.run(30);
    world.delete_claim(world.first_claim());
    world.deploy("web", 1, pod(7000));
    world.run(60);
    world.scale("web", 0);
    world.run(120);
    assert_eq!((world.removed("empty"), world.evictions(), world.ready_pods()), (1, 0, 1));
}
