//! From the deletion of a claim or a Node to the end of its instance.

use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request};

use crate::support::*;

fn running(template: Pod, grace_period: Option<i64>) -> (World, Name) {
    let mut world = World::new();
    world.edit_pool(|pool| pool.template.termination_grace_period = grace_period.map(SignedDuration::from_secs));
    world.deploy("web", 1, labelled("web", template));
    world.run_until(20, World::is_at_rest);
    let claim = world.first_claim().meta.name;
    (world, claim)
}

#[test]
fn either_object_takes_the_other_and_the_instance_with_it() {
    for by_node in [false, true] {
        let (mut world, claim) = running(pod(500), None);
        let node = world.first_node();
        if by_node {
            world.delete_node(node.clone())
        } else {
            world.delete_claim(world.first_claim())
        }
        world.run(2);
        let leaving = &world.cluster().nodes()[&node.meta.name];
        assert!(has_taint(leaving, keys::DISRUPTED_TAINT) && leaving.meta.deleting.is_some());
        assert_eq!(leaving.meta.labels[keys::EXCLUDE_FROM_LOAD_BALANCERS], "karpenter");

        world.run_until(20, |world| !world.cluster().claims().contains_key(&claim) && world.is_at_rest());
        assert_eq!((world.instances().len(), world.launches().len(), world.evictions()), (1, 2, 1));
        assert_eq!(world.removals(), if by_node { vec!["node_deleted"] } else { vec![] });
        world.run(1);
        assert_eq!(world.events("Finalized").len(), 2);
    }
}

#[test]
fn a_claim_follows_a_node_that_vanished() {
    let (mut world, claim) = running(pod(500), None);
    let mut node = world.first_node();
    node.meta.finalizers.clear();
    world.delete_node(node);
    world.run_until(20, |world| !world.cluster().claims().contains_key(&claim) && world.is_at_rest());
    assert_eq!(world.instances().len(), 1);
}

#[test]
fn a_drain_goes_tier_by_tier_and_skips_what_would_return() {
    let (mut world, claim) = running(pod(100), None);
    let on_node = Pod { node: Some(world.first_node().meta.name), ..pod(100) };
    world.create_pod("DaemonSet", "critical-daemon", Pod { critical: true, ..on_node.clone() });
    world.create_pod("Job", "critical", Pod { critical: true, ..on_node.clone() });
    world.create_pod("DaemonSet", "daemon", on_node.clone());
    world.create_pod("Node", "static", on_node.clone());
    let needs = pod_with(100, |needs| needs.tolerations = vec![Toleration::default()]).needs;
    world.create_pod("DaemonSet", "tolerant", Pod { needs, ..on_node });
    world.delete_claim(world.first_claim());
    world.run_until(30, |world| !world.cluster().claims().contains_key(&claim));

    let evicted = |(time, request): &(Timestamp, Request)| match request {
        Request::Evict { pod, .. } => Some((*time, pod.name.rsplit_once('-').unwrap().0.to_owned())),
        _ => None,
    };
    let (times, owners): (Vec<_>, Vec<_>) = world.requests().iter().filter_map(evicted).unzip();
    assert_eq!(owners, ["web", "daemon", "critical", "critical-daemon"]);
    assert!(times.windows(2).all(|pair| pair[1].duration_since(pair[0]).as_secs() >= 1));
}

#[test]
fn a_budget_holds_the_drain_and_the_replacement_waits() {
    let (mut world, claim) = running(pod(500), None);
    world.set_pod_budget("web", "web", 0);
    world.delete_claim(world.first_claim());
    world.run(300);
    assert!((25..=35).contains(&world.evictions()), "{}", world.evictions());
    assert_eq!(world.events("FailedDraining").len(), 1);
    assert_eq!((world.instances().len(), world.launches().len()), (2, 2));

    world.set_pod_budget("web", "web", 1);
    world.run_until(20, |world| !world.cluster().claims().contains_key(&claim) && world.is_at_rest());
    assert_eq!(world.launches().len(), 2);
}

#[test]
fn both_budgets_of_a_pod_are_named() {
    let (mut world, _) = running(pod(500), None);
    world.set_pod_budget("one", "web", 1);
    world.set_pod_budget("two", "web", 1);
    world.delete_claim(world.first_claim());
    world.run(60);
    assert_eq!(world.count_messages("PodDisruptionBudgets: one, two"), 1);
    assert_eq!(world.evictions(), 0);
}

#[test]
fn do_not_disrupt_holds_until_it_runs_out_or_the_deadline_nears() {
    let protected = |do_not_disrupt| Pod { do_not_disrupt, ..pod(500) };
    let (mut world, _) = running(protected(DoNotDisrupt::For(SignedDuration::from_secs(100))), None);
    world.delete_claim(world.first_claim());
    assert!((97..=105).contains(&world.run_until(200, |world| world.evictions() == 1)));

    let (mut world, claim) = running(protected(DoNotDisrupt::Always), Some(100));
    world.delete_claim(world.first_claim());
    let is_deletion =
        |request: &Request| matches!(request, Request::DeletePod { grace_period, .. } if grace_period.as_secs() == 30);
    assert!((69..=70).contains(&world.run_until(200, |world| world.count_requests(is_deletion) == 1)));
    assert!(world.cluster().claims()[&claim].meta.annotations.contains_key(keys::TERMINATION_TIMESTAMP));
    world.run_until(10, |world| !world.cluster().claims().contains_key(&claim));
    assert_eq!(world.evictions(), 0);
}

#[test]
fn the_instance_outlasts_its_volume_attachments_up_to_the_deadline() {
    for grace_period in [None, Some(60)] {
        let (mut world, claim) = running(pod(500), grace_period);
        let attachment = ObjectRef::cluster_scoped(Kind::VolumeAttachment, "attachment");
        let json = r#"{"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "attachment"},
            "spec": {"attacher": "csi", "nodeName": "NODE", "source": {"persistentVolumeName": "disk"}}}"#;
        let json = json.replace("NODE", &world.first_node().meta.name);
        world.put_json(attachment.clone(), json);
        world.delete_claim(world.first_claim());
        world.run(55);
        assert_eq!(world.count_requests(|request| matches!(request, Request::Terminate { .. })), 0);
        if grace_period.is_none() {
            world.remove(attachment);
        }
        world.run_until(10, |world| !world.cluster().claims().contains_key(&claim));
    }
}

#[test]
fn a_launch_that_was_never_recorded_is_terminated() {
    let mut world = World::new();
    world.set_boot_time(|_| 60);
    world.answer(|request| matches!(request, Request::SetClaimStatus { .. }), Outcome::Conflict);
    world.deploy("web", 1, pod(500));
    world.run(5);
    assert!(world.instances().len() == 1 && !world.first_claim().is_launched());
    world.scale("web", 0);
    world.delete_claim(world.first_claim());
    world.restart();
    world.run_until(5, World::is_bare);
}

#[test]
fn a_pod_that_its_budget_holds_on_a_deleted_node_counts_in_the_spread_of_a_pending_replica() {
    let (key, selector) = (keys::ZONE.into(), app("web"));
    let spread = Spread { key, selector, max_skew: 1, min_domains: 2, honors_affinity: true, honors_taints: false };
    let mut world = World::new();
    world.deploy("web", 1, labelled("web", pod_with(7000, |needs| needs.spread = vec![spread])));
    world.run_until(30, World::is_at_rest);
    world.set_pod_budget("web", "web", 0);
    world.stop_controller();
    world.delete_claim(world.first_claim());
    world.scale("web", 2);
    world.run(5);
    world.forget();
    world.restart();
    world.run_until(5, |world| !world.launches().is_empty());
    let planned = world.cluster().claims().values().filter(|claim| claim.meta.deleting.is_none());
    let zones: Vec<_> = planned.filter_map(|claim| claim.known_labels().remove(keys::ZONE)).collect();
    assert_eq!(zones, ["b"]);
    world.run_until(30, |world| world.ready_pods() == 2);
}
