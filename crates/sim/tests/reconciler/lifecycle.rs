//! A machine from its launch to its initialization, and the collection of garbage.

use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request};

use dovetail_sim::{NodeStartup, ScenarioEvent};

use crate::support::*;

fn add_stray(world: &mut World, claim: &str) {
    let instance =
        Instance { provider_id: claim.into(), claim: claim.into(), launched: world.now(), ..Instance::default() };
    world.add_instance("", instance);
}

#[test]
fn a_pending_pod_gets_a_node_and_then_nothing_more_is_written() {
    let mut world = World::running();
    world.run(30);
    let (claim, node) = (world.first_claim(), world.first_node());
    for kind in ["Launched", "Registered", "Initialized", "Ready", "ConsistentStateFound", "Consolidatable"] {
        assert!(claim.status.conditions.is_true(kind), "{kind}");
    }
    assert_eq!(claim.status.node_name.as_ref(), Some(&node.meta.name));
    assert!(claim.status.last_pod_event.is_some());
    assert_eq!(claim.meta.labels[keys::INSTANCE_TYPE], "small");
    for (key, value) in [(keys::NODE_POOL, "default"), (keys::REGISTERED, "true"), (keys::INITIALIZED, "true")] {
        assert_eq!(node.meta.labels[key], value);
    }
    assert_eq!(node.meta.finalizers, [keys::TERMINATION_FINALIZER]);
    assert_eq!(node.taints, []);

    // The claim records its steady load after a minute.
    world.run(90);
    world.forget();
    world.restart();
    world.run(600);
    assert_eq!(world.count_requests(|request| *request != Request::ListInstances), 0);
}

#[test]
fn registration_gives_a_node_the_labels_that_its_kubelet_did_not() {
    let mut world = World::new();
    world.edit_pool(|pool| pool.template.labels = labels(&[("team", "a")]));
    world.deploy("web", 1, pod(500));
    world.run_until(10, |world| !world.cluster().nodes().is_empty());
    let mut node = world.first_node();
    node.meta.labels.retain(|key, _| key != "team" && key != keys::NODE_POOL);
    world.put(node);
    world.run_until(10, World::is_at_rest);
    let labels = world.first_node().meta.labels;
    assert_eq!((labels.label("team"), labels.label(keys::NODE_POOL)), (Some("a"), Some("default")));
}

#[test]
fn a_startup_taint_holds_back_initialization() {
    let mut world = World::new();
    world.edit_pool(|pool| pool.template.startup_taints = vec![Taint::new("cni", "", Effect::NoSchedule)]);
    world.deploy("web", 1, pod(500));
    world.run(120);
    assert_eq!(world.first_claim().status.conditions.get("Initialized").unwrap().reason, "StartupTaintsExist");

    world.put(Node { taints: Vec::new(), ..world.first_node() });
    world.run_until(5, World::is_at_rest);
    assert_eq!(world.launches().len(), 1);
}

#[test]
fn a_node_may_take_twelve_minutes_to_lose_its_startup_taint() {
    let mut world = World::new();
    world.apply(ScenarioEvent::NodeStartup(NodeStartup { nodes: everything(), tainted_for: Some(seconds(720)) }));
    world.edit_pool(|pool| pool.template.startup_taints = vec![Taint::new("cni", "", Effect::NoSchedule)]);
    world.deploy("web", 1, pod(500));
    world.run_until(10, |world| world.cluster().nodes().values().any(|node| node.ready_since().is_some()));
    assert_eq!(world.run_until(800, |world| world.first_claim().status.conditions.is_true("Initialized")), 720);
    world.run_until(2, World::is_at_rest);
    assert_eq!(world.launches().len(), 1);
}

#[test]
fn a_node_that_never_becomes_usable_is_given_up() {
    let mut world = World::new();
    world.deploy("training", 1, pod_with(500, |needs| needs.requests.set(GPU, 1)));
    world.run(29 * 60);
    assert_eq!(world.first_claim().status.conditions.get("Initialized").unwrap().reason, "ResourceNotRegistered");
    world.run(2 * 60);
    assert_eq!(world.removals(), ["initialization_timeout"]);
}

#[test]
fn a_node_with_too_little_capacity_is_reported() {
    let mut world = World::running();
    let mut node = world.first_node();
    node.capacity.cpu = 1700;
    world.put(node);
    world.run(5);
    assert_eq!(world.first_claim().status.conditions.get("ConsistentStateFound").unwrap().status, Some(false));
    assert_eq!(world.events("FailedConsistencyCheck").len(), 1);
}

#[test]
fn nodes_that_never_join_are_removed_and_bought_less_often() {
    let mut world = World::new();
    world.set_boot_time(|_| 1_000_000);
    world.deploy("web", 1, pod(500));
    world.run(65 * 60);
    assert_eq!(world.removals(), ["registration_timeout"; 4]);
    let gaps: Vec<_> = world.launches().windows(2).map(|pair| pair[1].0.duration_since(pair[0].0).as_secs()).collect();
    assert_eq!(gaps.iter().map(|gap| (gap + 30) / 60).collect::<Vec<_>>(), [15, 15, 16, 17]);
    assert_eq!(world.pool().status.conditions.get("NodeRegistrationHealthy").unwrap().status, Some(false));
    assert_eq!(world.instances().len(), 1);
}

#[test]
fn an_overdue_node_takes_no_more_pods() {
    let mut world = World::new();
    world.set_boot_time(|nth| if nth == 0 { 1_000_000 } else { 2 });
    world.deploy("first", 1, pod(500));
    world.run(310);
    world.deploy("second", 1, pod(500));
    world.run_until(15, World::all_run);
}

#[test]
fn a_node_that_is_deleted_before_it_registers_takes_its_claim_with_it() {
    let mut world = World::new();
    world.answer(|request| matches!(request, Request::PatchNode { .. }), Outcome::Conflict);
    world.deploy("web", 1, pod(500));
    world.run(6);
    world.delete_node(world.first_node());
    world.run(12);
    assert_eq!(world.removals(), ["node_deleted"]);
}

#[test]
fn a_claim_made_by_another_is_launched_or_times_out() {
    let mut world = World::new();
    world.intercept(|request| {
        matches!(request, Request::Launch { claim, .. } if claim.meta.name == "unlucky")
            .then(|| Outcome::Failed("no".into()))
    });
    world.create_claim("lucky");
    world.create_claim("unlucky");
    // After the timeout, the cloud takes a second to say that the claim has no instance.
    assert_eq!(world.run_until(310, World::is_at_rest), 301);
    assert_eq!(world.removals(), ["launch_timeout"]);
    assert_eq!(world.first_claim().meta.finalizers, [keys::TERMINATION_FINALIZER]);
}

#[test]
fn an_instance_with_no_claim_is_collected_once_it_is_old_enough() {
    let mut world = World::new();
    add_stray(&mut world, "gone");
    add_stray(&mut world, "garbled");
    let garbled = r#"{"metadata": {"name": "garbled", "uid": "garbled"}, "spec": 1}"#;
    world.put_json(ObjectRef::cluster_scoped(Kind::NodeClaim, "garbled"), garbled.into());
    world.restart();
    world.run(100);
    assert_eq!(world.instances().len(), 2);
    world.run(600);
    assert_eq!(world.instances().into_iter().map(|instance| &instance.claim).collect::<Vec<_>>(), ["garbled"]);
    assert_eq!(world.count_messages("which no NodeClaim owns"), 1);
    assert_eq!(world.events("Unreadable").len(), 1);
}

#[test]
fn a_node_whose_claim_was_forced_out_is_drained_before_it_ends() {
    let mut world = World::running();
    let (mut claim, node) = (world.first_claim(), world.first_node());
    claim.meta.finalizers.clear();
    world.delete_claim(claim);
    world.run_until(200, |world| !world.cluster().nodes().contains_key(&node.meta.name) && world.is_at_rest());
    assert_eq!(world.events("Evicted").len(), 1);
    assert_eq!(world.instances().len(), 1);
}

#[test]
fn a_claim_whose_instance_is_gone_is_collected_but_not_after_a_failed_listing() {
    let mut world = World::running();
    world.answer(|request| *request == Request::ListInstances, Outcome::Failed("throttled".into()));
    // The claim would otherwise go because its Node is deleted, or because Kubernetes has emptied that Node.
    world.edit_pool(|pool| pool.disruption.consolidate_after = None);
    world.stop_cloud_controller_manager();
    let id = world.first_claim().status.provider_id.unwrap();
    world.remove_instance(&id);
    world.run(600);
    assert_eq!(world.removals(), NONE);

    world.stop_intercepting();
    world.run(60);
    assert_eq!(world.removals(), ["instance_gone"]);
    assert!(world.is_at_rest());
}

#[test]
fn a_listing_does_not_remove_a_young_claim_or_a_ready_node() {
    let mut world = World::new();
    world.set_boot_time(|_| 45);
    world.answer(|request| *request == Request::ListInstances, Outcome::Instances(Vec::new()));
    world.run(100);
    world.deploy("web", 1, pod(500));
    world.run(600);
    assert_eq!((world.removals(), world.launches().len()), (vec![], 1));
}
