//! What the cloud announces or shows of instances that run.

use dovetail_model::InterruptionKind::*;
use dovetail_model::*;
use dovetail_reconciler::{Outcome, Request};

use crate::support::*;

const RESERVATION: &str = "karpenter.kwok.sh/capacity-reservation-id";

/// One node, and the ID of its instance.
fn running() -> (World, Name) {
    let mut world = World::new();
    world.deploy("web", 1, labelled("web", pod(500)));
    world.run_until(20, World::is_at_rest);
    world.run(70);
    let id = world.first_claim().status.provider_id.unwrap();
    (world, id)
}

fn put_in_reservation(world: &mut World) {
    let reserved = labels(&[(keys::CAPACITY_TYPE, keys::RESERVED), (RESERVATION, "cr-1")]);
    let (mut claim, mut node) = (world.first_claim(), world.first_node());
    claim.meta.labels.extend(reserved.clone());
    node.meta.labels.extend(reserved.clone());
    world.edit_instances(|instance| instance.labels.extend(reserved.clone()));
    world.put(claim);
    world.put(node);
    world.restart();
    world.run(1);
}

fn runs(world: &World, id: &Name) -> bool {
    world.instances().into_iter().any(|instance| instance.provider_id == *id)
}

/// The kind of object that each event with this reason is about.
fn subjects(world: &World, reason: &str) -> Vec<Kind> {
    world.reports().filter(|report| report.reason == reason).map(|report| report.about).collect()
}

#[test]
fn each_kind_has_its_event_and_its_metric_label() {
    for (kind, reason, label) in [
        (SpotInterrupted, "SpotInterrupted", "spot_interrupted"),
        (Stopping, "InstanceStopping", "instance_stopped"),
        (Terminating, "InstanceTerminating", "instance_terminated"),
        (ReservationInterrupted, "CapacityReservationInstanceInterrupted", "capacity_reservation_interrupted"),
        (ScheduledChange, "InstanceUnhealthy", "scheduled_change"),
        (StatusCheckFailed, "InstanceUnhealthy", "instance_status"),
    ] {
        let (mut world, id) = running();
        world.interrupt(&id, kind);
        world.run_until(30, |world| !runs(world, &id) && world.is_at_rest());
        assert_eq!(subjects(&world, reason), [Kind::Node, Kind::NodeClaim]);
        assert_eq!(subjects(&world, "TerminatingOnInterruption"), [Kind::NodeClaim]);
        assert_eq!(world.removals(), [label]);
        assert_eq!(world.queued_interruptions(), 0);
    }
}

#[test]
fn a_spot_warning_launches_another_offering_while_the_pod_still_runs() {
    let (mut world, id) = running();
    world.set_pod_budget("web", "web", 0);
    world.interrupt(&id, SpotInterrupted);
    world.run_until(3, |world| world.launches().len() == 2);
    world.run(60);
    let offering = |each: &Instance| OfferingKey::new(&each.labels[keys::INSTANCE_TYPE], &each.labels).to_string();
    let offerings: Vec<_> = world.instances().into_iter().map(offering).collect();
    assert_eq!(offerings, ["on-demand small in a", "on-demand small in b"]);
    let node = world.cluster().node_with_provider_id(&id).unwrap();
    assert_eq!(world.cluster().pods_on(&node.meta.name).count(), 1);
}

#[test]
fn a_spot_warning_buys_room_for_a_protected_pod_too() {
    let (mut world, id) = running_protected();
    world.interrupt(&id, SpotInterrupted);
    world.run(10);
    assert_eq!((world.launches().len(), world.evictions()), (2, 0));
}

#[test]
fn a_message_is_acknowledged_for_a_deleted_claim_whose_node_is_unreadable() {
    let (mut world, id) = running_protected();
    world.delete_node(world.first_node());
    world.run(10);
    world.put(Node { problem: Some("odd".into()), ..world.first_node() });
    world.interrupt(&id, SpotInterrupted);
    world.run(10);
    assert_eq!(world.queued_interruptions(), 0);
}

fn running_protected() -> (World, Name) {
    let mut world = World::new();
    world.deploy("web", 1, Pod { do_not_disrupt: DoNotDisrupt::Always, ..pod(500) });
    world.run_until(20, World::is_at_rest);
    world.run(70);
    let id = world.first_claim().status.provider_id.unwrap();
    (world, id)
}

#[test]
fn a_restart_at_any_moment_of_a_spot_warning_still_buys_room_for_a_protected_pod() {
    for millis in (0..1500).step_by(10) {
        let (mut world, id) = running_protected();
        world.interrupt(&id, SpotInterrupted);
        world.run_for(SignedDuration::from_millis(millis));
        world.restart();
        world.run(30);
        let outcome = (world.launches().len(), world.evictions(), world.queued_interruptions());
        assert_eq!(outcome, (2, 0, 0), "restarted after {millis} ms");
    }
}

#[test]
fn a_spot_warning_buys_room_for_a_protected_pod_whose_node_is_draining_already() {
    let (mut world, id) = running_protected();
    world.edit_pool(|pool| pool.disruption.consolidate_after = None);
    let node = world.first_node();
    world.delete_node(node);
    world.run(60);
    assert_eq!(world.launches().len(), 1);
    world.interrupt(&id, SpotInterrupted);
    world.run(10);
    assert_eq!((world.launches().len(), world.queued_interruptions()), (2, 0));
}

#[test]
fn only_a_failed_status_check_overrides_a_budget_and_a_ready_node_gets_ten_minutes() {
    let (mut world, id) = running();
    world.edit_pool(|pool| pool.template.termination_grace_period = Some(SignedDuration::from_hours(1)));
    world.set_pod_budget("web", "web", 0);
    world.interrupt(&id, ScheduledChange);
    world.run(60);
    assert!(runs(&world, &id));
    world.interrupt(&id, StatusCheckFailed);
    world.run_until(5, |world| world.queued_interruptions() == 0);
    world.restart();
    let pod = world.cluster().pods().keys().next().unwrap().clone();
    let grace_period = world.cluster().pods()[&pod].grace_period.as_secs();
    let waited = world.run_until(620, |world| !world.cluster().pods().contains_key(&pod));
    assert!(waited >= 595 - grace_period, "{waited} s");
    world.run_until(60, |world| !runs(world, &id));
}

#[test]
fn a_node_with_a_failed_status_check_goes_at_once_when_it_stops_being_ready() {
    let (mut world, id) = running();
    let node = world.first_node().meta.name;
    world.set_pod_budget("web", "web", 0);
    world.interrupt(&id, StatusCheckFailed);
    world.run(60);
    assert!(runs(&world, &id));
    world.fail_kubelet(&node);
    world.run_until(90, |world| !runs(world, &id));
}

#[test]
fn what_calls_for_no_write_is_acknowledged_at_once() {
    let (mut world, id) = running();
    world.interrupt(&id, RebalanceRecommended);
    world.interrupt("i-of-another-cluster", SpotInterrupted);
    world.interrupt("a", ZonalShiftActive);
    world.interrupt("b", ZonalShiftActive);
    world.run(1);
    assert!(world.queued_interruptions() == 0 && world.is_at_rest() && world.removals().is_empty());
    assert_eq!(subjects(&world, "SpotRebalanceRecommendation"), [Kind::Node, Kind::NodeClaim]);
    assert_eq!(subjects(&world, "ZonalShiftActive"), [Kind::NodePool]);
}

#[test]
fn a_message_stays_until_its_claim_is_deleted() {
    let (mut world, id) = running();
    world.answer(|request| matches!(request, Request::Delete { .. }), Outcome::Failed("down".into()));
    world.interrupt(&id, SpotInterrupted);
    world.run(10);
    assert_eq!(world.queued_interruptions(), 1);
    world.stop_intercepting();
    world.restart();
    // The queue delivers the message again 2 s after the restart.
    assert_eq!(world.run_until(3, |world| world.queued_interruptions() == 0), 2);
    assert!(world.cluster().claim_with_provider_id(&id).unwrap().meta.deleting.is_some());
}

#[test]
fn no_crash_loses_a_forced_end() {
    for seed in 0..20 {
        let (mut world, id) = running();
        world.set_pod_budget("web", "web", 0);
        world.reseed(seed);
        world.start_faults(0.3, 0.1, 0.1);
        world.interrupt(&id, StatusCheckFailed);
        // Most controllers crash within the 2 s that the queue takes to deliver the message again.
        world.run_until(200, |world| world.queued_interruptions() == 0);
        world.stop_faults();
        world.restart();
        world.run_until(660, |world| !runs(world, &id) && world.is_at_rest());
    }
}

#[test]
fn an_expiring_reservation_ends_only_its_own_claims() {
    let (mut world, id) = running();
    put_in_reservation(&mut world);
    world.interrupt("cr-2", ReservationExpiring);
    world.run(30);
    assert!(runs(&world, &id));
    world.interrupt("cr-1", ReservationExpiring);
    world.run_until(30, |world| !runs(world, &id) && world.is_at_rest());
}

#[test]
fn a_lost_reservation_relabels_claim_and_node_across_a_crash() {
    let (mut world, _) = running();
    put_in_reservation(&mut world);
    let bought = |meta: Meta| (meta.labels[keys::CAPACITY_TYPE].to_string(), meta.labels.contains_key(RESERVATION));
    world.run(130);
    assert_eq!(bought(world.first_claim().meta), ("reserved".into(), true));

    world.edit_instances(|each| each.labels.extend(labels(&[(keys::CAPACITY_TYPE, "on-demand")])));
    world.answer(|request| matches!(request, Request::PatchNode { .. }), Outcome::Conflict);
    world.run_until(62, |world| bought(world.first_claim().meta) == ("on-demand".into(), false));
    world.answer(|request| matches!(request, Request::ListInstances), Outcome::Failed("no".into()));
    world.restart();
    world.run_until(2, |world| bought(world.first_node().meta) == ("on-demand".into(), false));
}
