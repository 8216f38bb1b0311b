use std::sync::Arc;

use dovetail_model::*;
use dovetail_planner::{Cause, DecisionKind, Outcome, Request};

use crate::world::*;

fn running(template: Pod, grace_period: Option<i64>) -> (World, Name) {
    let mut world = World::new();
    world.edit_pool(|pool| pool.template.termination_grace_period = grace_period.map(SignedDuration::from_secs));
    world.deploy("web", 1, Pod { labels: Arc::new(labels(&[("app", "web")])), ..template });
    world.run_until(20, World::is_at_rest);
    let claim = world.first_claim().meta.name;
    (world, claim)
}

fn set_budget(world: &mut World, name: &str, disruptions_allowed: i32) {
    let (id, selector) = (ObjectId::new("default", name), Selector::AllOf(vec![Requirement::equals("app", "web")]));
    world
        .cluster
        .pod_budgets
        .insert(id.clone(), PodBudget { id, selector, disruptions_allowed, ..PodBudget::default() });
    world.touch(Kind::PodDisruptionBudget, name);
}

fn evictions(world: &World) -> usize {
    world.count_writes(|write| matches!(write, Request::Evict { .. }))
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
        let leaving = &world.cluster.nodes()[&node.meta.name];
        assert!(has_taint(leaving, keys::DISRUPTED_TAINT) && leaving.meta.deleting.is_some());
        assert_eq!(leaving.meta.labels[keys::EXCLUDE_FROM_LOAD_BALANCERS], "karpenter");

        world.run_until(20, |world| !world.cluster.claims().contains_key(&claim) && world.is_at_rest());
        assert_eq!((world.instances.len(), world.launches.len(), evictions(&world)), (1, 2, 1));
        assert_eq!(world.removals(), if by_node { vec![Cause::NodeDeleted] } else { vec![] });
        world.tick();
        assert_eq!(world.count_notices(|what| matches!(what, DecisionKind::Finalized { .. })), 2);
    }
}

#[test]
fn a_claim_follows_a_node_that_vanished() {
    let (mut world, claim) = running(pod(500), None);
    let mut node = world.first_node();
    node.meta.finalizers.clear();
    world.delete_node(node);
    world.run_until(20, |world| !world.cluster.claims().contains_key(&claim) && world.is_at_rest());
    assert_eq!(world.instances.len(), 1);
}

#[test]
fn drains_in_waves_and_skips_what_would_return() {
    let (mut world, claim) = running(pod(100), None);
    let on_node = Pod { node: Some(world.first_node().meta.name), ..pod(100) };
    world.create_pod("DaemonSet", "critical-daemon", Pod { critical: true, ..on_node.clone() });
    world.create_pod("Job", "critical", Pod { critical: true, ..on_node.clone() });
    world.create_pod("DaemonSet", "daemon", on_node.clone());
    world.create_pod("Node", "static", on_node.clone());
    let needs = pod_with(100, |needs| needs.tolerations = vec![Toleration::default()]).needs;
    world.create_pod("DaemonSet", "tolerant", Pod { needs, ..on_node });
    world.delete_claim(world.first_claim());
    world.run_until(30, |world| !world.cluster.claims().contains_key(&claim));

    let evicted = |(time, write): &(Timestamp, Request)| match write {
        Request::Evict { pod, .. } => Some((*time, pod.name.rsplit_once('-').unwrap().0.to_owned())),
        _ => None,
    };
    let (times, owners): (Vec<_>, Vec<_>) = world.writes.iter().filter_map(evicted).unzip();
    assert_eq!(owners, ["web", "daemon", "critical", "critical-daemon"]);
    assert!(times.windows(2).all(|pair| pair[1].duration_since(pair[0]).as_secs() >= 1));
}

#[test]
fn a_budget_holds_the_drain_and_the_replacement_waits() {
    let (mut world, claim) = running(pod(500), None);
    set_budget(&mut world, "web", 0);
    world.delete_claim(world.first_claim());
    world.run(300);
    assert!((25..=35).contains(&evictions(&world)), "{}", evictions(&world));
    assert_eq!(world.count_notices(|what| matches!(what, DecisionKind::FailedDraining(_))), 1);
    assert_eq!((world.instances.len(), world.launches.len()), (2, 2));

    set_budget(&mut world, "web", 1);
    world.run_until(20, |world| !world.cluster.claims().contains_key(&claim) && world.is_at_rest());
    assert_eq!(world.launches.len(), 2);
}

#[test]
fn both_budgets_of_a_pod_are_named() {
    let (mut world, _) = running(pod(500), None);
    set_budget(&mut world, "one", 1);
    set_budget(&mut world, "two", 1);
    world.delete_claim(world.first_claim());
    world.run(60);
    assert_eq!(world.count_notices(|what| what.to_string().ends_with("PodDisruptionBudgets: one, two")), 1);
    assert_eq!(evictions(&world), 0);
}

#[test]
fn do_not_disrupt_holds_until_it_runs_out_or_the_deadline_nears() {
    let protected = |do_not_disrupt| Pod { do_not_disrupt, ..pod(500) };
    let (mut world, _) = running(protected(DoNotDisrupt::For(SignedDuration::from_secs(100))), None);
    world.delete_claim(world.first_claim());
    assert!((97..=105).contains(&world.run_until(200, |world| evictions(world) == 1)));

    let (mut world, claim) = running(protected(DoNotDisrupt::Always), Some(100));
    world.delete_claim(world.first_claim());
    let is_deletion =
        |write: &Request| matches!(write, Request::DeletePod { grace_period, .. } if grace_period.as_secs() == 30);
    assert!((69..=70).contains(&world.run_until(200, |world| world.count_writes(is_deletion) == 1)));
    assert!(world.cluster.claims()[&claim].meta.annotations.contains_key(keys::TERMINATION_TIMESTAMP));
    world.run_until(10, |world| !world.cluster.claims().contains_key(&claim));
    assert_eq!(evictions(&world), 0);
}

#[test]
fn the_instance_outlasts_its_volume_attachments_up_to_the_deadline() {
    for grace_period in [None, Some(60)] {
        let (mut world, claim) = running(pod(500), grace_period);
        let attachment = VolumeAttachment { node: world.first_node().meta.name, volume: Some("disk".into()) };
        world.cluster.storage.attachments.insert("attachment".into(), attachment);
        world.touch(Kind::VolumeAttachment, "attachment");
        world.delete_claim(world.first_claim());
        world.run(55);
        assert_eq!(world.count_writes(|write| matches!(write, Request::Terminate { .. })), 0);
        if grace_period.is_none() {
            world.cluster.storage.attachments.clear();
            world.touch(Kind::VolumeAttachment, "attachment");
        }
        world.run_until(10, |world| !world.cluster.claims().contains_key(&claim));
    }
}

#[test]
fn a_launch_that_was_never_recorded_is_terminated() {
    let mut world = World::new();
    world.boot_time = |_| 60;
    world.intercept = Box::new(|write| matches!(write, Request::SetClaimStatus { .. }).then_some(Outcome::Conflict));
    world.deploy("web", 1, pod(500));
    world.run(5);
    assert!(world.instances.len() == 1 && !world.first_claim().is_launched());
    world.scale("web", 0);
    world.delete_claim(world.first_claim());
    world.restart();
    world.run_until(5, World::is_bare);
}
