//! From pending pods to claims.

use dovetail_model::*;
use dovetail_planner::pods_to_place;
use dovetail_reconciler::{Outcome, Request};
use dovetail_state::ModelObject;

use crate::support::*;

fn is_create(request: &Request) -> bool {
    matches!(request, Request::CreateClaim { .. })
}

#[test]
fn a_claim_records_the_whole_intent() {
    let mut world = World::new();
    let requirement = |key, operator, values: &[&str], min_values| PoolRequirement {
        requirement: Requirement::new(key, operator, values.iter().copied()),
        min_values,
    };
    world.edit_pool(|pool| {
        pool.template.annotations = labels(&[(keys::LAUNCH_ATTEMPT, "1"), ("note", "kept")]);
        pool.template.requirements = vec![
            requirement(keys::ARCH, Operator::In, &["amd64", "arm64"], None),
            requirement(keys::INSTANCE_TYPE, Operator::Exists, &[], Some(2)),
            requirement(keys::INSTANCE_TYPE, Operator::NotIn, &["gpu"], Some(1)),
            requirement("team", Operator::In, &["red", "blue"], None),
        ];
    });
    let blue = NodeFilter::all_of(vec![Requirement::equals("team", "blue")]);
    world.deploy("web", 2, pod_with(500, |needs| needs.nodes = blue));
    world.run_until(3, |world| world.count_requests(is_create) == 1);

    let claim = world.first_claim();
    assert!(claim.meta.name.starts_with("default-"));
    assert_eq!(claim.meta.finalizers, [keys::TERMINATION_FINALIZER]);
    let class = "karpenter.kwok.sh/kwoknodeclass";
    assert_eq!(claim.meta.labels, labels(&[(keys::NODE_POOL, "default"), (class, "default"), ("team", "blue")]));
    let stamps = [(keys::POOL_HASH, "1"), (keys::POOL_HASH_VERSION, "v3"), (keys::MIN_VALUES_RELAXED, "false")];
    assert_eq!(
        claim.meta.annotations,
        labels(&[&stamps[..], &[(keys::LAUNCH_ATTEMPT, "1"), (keys::POOL_CPU, "0"), ("note", "kept")]].concat())
    );
    assert_eq!((claim.spec.requests.cpu, claim.planned_pods.len()), (1000, 2));
    let on =
        |key: &str| claim.spec.requirements.iter().filter(|it| it.requirement.key == key).cloned().collect::<Vec<_>>();
    assert_eq!(
        on(keys::INSTANCE_TYPE),
        [requirement(keys::INSTANCE_TYPE, Operator::In, &["small", "medium"], Some(2))]
    );
    assert_eq!(on(keys::ZONE), [requirement(keys::ZONE, Operator::In, &["a"], None)]);
    assert_eq!(on(keys::ARCH), [requirement(keys::ARCH, Operator::In, &["amd64", "arm64"], None)]);
    assert_eq!(on("team"), [requirement("team", Operator::In, &["blue"], None)]);
    assert!(pods_to_place(world.cluster(), world.now()).is_empty());
}

#[test]
fn a_batch_closes_when_idle_or_at_its_limit() {
    let mut world = World::new();
    world.run(5);
    let start = world.now();
    for replicas in 1.. {
        world.deploy("web", replicas, pod(100));
        world.run_for(SignedDuration::from_millis(250));
        if world.count_requests(is_create) > 0 {
            break;
        }
    }
    assert_eq!(world.now().duration_since(start).as_secs(), 10);
    world.run_until(60, World::is_at_rest);

    world.deploy("large", 1, pod(8000));
    let created = world.count_requests(is_create);
    assert_eq!(world.run_until(5, |world| world.count_requests(is_create) > created), 1);
}

#[test]
fn late_pods_use_the_spare_room_of_a_node_in_flight() {
    let mut world = World::new();
    world.set_boot_time(|_| 20);
    world.deploy("web", 1, pod(500));
    world.run_until(3, |world| world.count_requests(is_create) == 1);
    world.scale("web", 3);
    world.run_until(5, |world| world.first_claim().planned_pods.len() == 3);
    world.run_until(30, World::is_at_rest);
    assert_eq!(world.launches().len(), 1);
}

#[test]
fn a_create_in_doubt_keeps_its_name_its_pods_and_its_share_of_the_limit() {
    let mut world = World::new();
    world.edit_pool(|pool| pool.limits = [(keys::NODES.into(), 1)].into());
    world.answer(is_create, Outcome::Failed("timed out".into()));
    world.deploy("first", 1, pod(8000));
    world.run(5);
    world.deploy("second", 1, pod(8000));
    world.run(40);
    let mut names: Vec<_> = (world.requests().iter())
        .filter_map(
            |(_, request)| if let Request::CreateClaim { claim, .. } = request { Some(&claim.meta.name) } else { None },
        )
        .collect();
    assert!(names.len() > 3);
    names.dedup();
    assert_eq!(names.len(), 1);

    world.stop_intercepting();
    world.run(60);
    assert_eq!((world.launches().len(), world.cluster().unbound_pods().count()), (1, 1));
    assert_eq!(world.count_messages("the pool's limit"), 1);
}

#[test]
fn a_later_batch_leaves_out_the_pods_of_a_create_in_doubt() {
    let mut world = World::new();
    world.answer(is_create, Outcome::Failed("timed out".into()));
    world.deploy("web", 1, pod(8000));
    world.run(5);
    world.scale("web", 2);
    world.run(5);
    assert_eq!(world.solves(), 2);
    world.stop_intercepting();
    world.run(60);
    assert_eq!(world.launches().len(), 2);
}

#[test]
fn a_refused_create_is_tried_again_briefly_and_then_seldom() {
    let mut world = World::new();
    world.answer(is_create, Outcome::Forbidden("exceeded quota".into()));
    world.deploy("web", 1, pod(500));
    world.run(60);
    assert_eq!(world.count_requests(is_create), 4);
    assert_eq!(world.count_messages("could not create the NodeClaim: exceeded quota"), 4);
    world.stop_intercepting();
    world.run_until(30, World::is_at_rest);
}

#[test]
fn a_claim_stays_within_the_schema() {
    let mut world = World::new();
    let name = "a-pool-with-a-name-so-long-that-it-would-not-fit-in-a-taint-value";
    let mut pool = Pool { meta: world.meta(name), ..world.pool().clone() };
    world.remove(ObjectRef::cluster_scoped(Kind::NodePool, "default"));
    pool.template.labels = (0..120).map(|index| (format!("label-{index}").into(), "set".into())).collect();
    world.put(pool);
    world.deploy("web", 1, pod(500));
    world.run_until(20, World::is_at_rest);
    let claim = world.first_claim();
    assert_eq!((claim.meta.name.len(), claim.spec.requirements.len()), (63, 100));
    assert!([keys::INSTANCE_TYPE, keys::ZONE].iter().all(|key| claim.requirements().any(|each| each.key == *key)));
    assert_eq!(world.first_node().meta.labels["label-99"], "set");
}

#[test]
fn pods_move_on_at_once_when_a_zone_is_sold_out() {
    let mut world = World::new();
    world.sell_out("", "a", 3600);
    world.deploy("web", 1, pod(8000));
    world.run_until(3, |world| world.count_requests(is_create) == 1);
    // The cloud takes one second to refuse the first launch.
    assert_eq!(world.run_until(3, |world| world.count_requests(is_create) == 2), 1);
    world.run_until(20, World::is_at_rest);
    assert_eq!(world.first_node().meta.labels[keys::ZONE], "b");
    assert_eq!(world.removals(), ["insufficient_capacity"]);
}

#[test]
fn a_sold_out_offering_is_tried_again_every_90_seconds() {
    let mut world = World::new();
    world.sell_out("", "", 8 * 60);
    world.deploy("web", 1, pod(8000));
    world.run(8 * 60);
    let in_zone_a =
        |request: &Request| matches!(request, Request::Launch { claim, .. } if claim.known_labels()[keys::ZONE] == "a");
    let times: Vec<_> =
        world.requests().iter().filter(|(_, request)| in_zone_a(request)).map(|(time, _)| *time).collect();
    assert_eq!(
        times.windows(2).map(|pair| pair[1].duration_since(pair[0]).as_secs()).collect::<Vec<_>>(),
        [61, 91, 91, 91, 91]
    );

    world.run_until(100, World::is_at_rest);
}

#[test]
fn a_stuck_launch_stalls_nothing_and_its_pods_get_another_chance() {
    let mut world = World::new();
    let mut stuck = None;
    world.intercept(move |request| match request {
        Request::Launch { claim, .. } if *stuck.get_or_insert(claim.meta.uid.clone()) == claim.meta.uid => {
            Some(Outcome::LaunchFailed(LaunchError::Other("internal error".into())))
        }
        _ => None,
    });
    world.deploy("first", 1, pod(8000));
    world.run(3);
    assert_eq!(world.first_claim().status.conditions.get("Launched").unwrap().message, "internal error");
    world.deploy("second", 1, pod(1000));
    world.run_until(6, |world| world.launches().len() == 1);
    world.run_until(75, World::is_at_rest);
    assert_eq!(world.removals(), ["launch_stalled"]);
}

#[test]
fn a_pod_that_never_binds_buys_ever_fewer_nodes_even_if_recreated() {
    let mut world = World::new();
    world.hold_pods("web", true);
    world.deploy("web", 1, pod(500));
    for _ in 0..30 {
        world.run(120);
        let id = world.cluster().unbound_pods().next().unwrap().id.clone();
        world.remove_pod(&id);
    }
    let gaps: Vec<_> = world.launches().windows(2).map(|pair| pair[1].0.duration_since(pair[0].0)).collect();
    assert!((2..=6).contains(&gaps.len()) && gaps.is_sorted(), "{gaps:?}");
    assert!(world.count_events("FailedScheduling", "did not bind") >= gaps.len());

    world.hold_pods("web", false);
    world.edit_pool(|pool| pool.weight = 1);
    world.run_until(20, World::all_run);
}

#[test]
fn a_pod_that_seems_to_fit_an_open_node_is_reported_and_gets_a_new_one_ever_more_seldom() {
    let mut world = World::new();
    world.deploy("web", 1, pod(500));
    world.run_until(20, World::is_at_rest);
    world.hold_pods("odd", true);
    world.deploy("odd", 1, pod(500));
    world.run(5 * 60);
    let events = world.events("FailedScheduling");
    let delays: Vec<_> = events.iter().filter_map(|message| Some(message.split_once("planned again in ")?.1)).collect();
    assert_eq!((&delays[..2], world.launches().len()), (&["1m", "2m"][..], 2));
    world.run(24 * 3600);
    assert!((12..=16).contains(&world.launches().len()), "{} launches", world.launches().len());
}

#[test]
fn an_unplaceable_pod_is_reported_once_and_left_out_until_the_pool_changes() {
    let mut world = World::new();
    let blue = NodeFilter::all_of(vec![Requirement::equals("team", "blue")]);
    world.deploy("picky", 3, pod_with(500, |needs| needs.nodes = blue));
    world.run(10);
    world.deploy("web", 1, pod(500));
    world.run(600);
    assert_eq!(world.count_events("FailedScheduling", "cannot be placed"), 3);
    assert_eq!(world.solves(), 1);
    assert_eq!((world.count_messages("planned 1 pods"), world.count_messages(" 0 pods without a place")), (1, 1));

    world.edit_pool(|pool| pool.template.labels = labels(&[("team", "blue")]));
    world.run_until(15, World::all_run);
}

#[test]
fn a_pod_is_solved_again_when_its_volume_claim_appears() {
    let mut world = World::new();
    world.hold_pods("db", true);
    world.deploy("db", 1, Pod { volume_claims: vec!["data".into()], ..pod(500) });
    world.run(20);
    assert_eq!(world.count_requests(is_create), 0);

    world.put(ModelObject::Volume("disk".into(), Volume::default()));
    let claim = VolumeClaim { volume: Some("disk".into()), ..VolumeClaim::default() };
    world.put(ModelObject::VolumeClaim(id("data"), claim));
    world.run_until(3, |world| world.count_requests(is_create) == 1);
}
